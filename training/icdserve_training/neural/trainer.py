"""Run the training loop, with per-epoch seeds, early stopping and checkpoints.

On CUDA it computes in bfloat16. Under torchrun, the batches are sharded across the processes.
"""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from rich.progress import Progress
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from icdserve.utils.jit import Array
from icdserve_training.neural.dataset import TrainingExample, bucket_by_length, collate_examples
from icdserve_training.neural.loss import JointLoss
from icdserve_training.recipe import TrainingSettings

_MAX_GRADIENT_NORM = 20.0


class ExampleDataset(Protocol):
    """Training examples by index, with the length of each one's longest window."""

    lengths: Array

    def __getitem__(self, index: int) -> TrainingExample: ...


@dataclass(frozen=True)
class Phase:
    """One phase of training, which has its own optimizer and checkpoint."""

    name: str
    epochs: int
    batch_size: int
    get_dataset: Callable[[int], ExampleDataset]
    """Returns the dataset of an epoch."""
    held_out_loss: Callable[[], float] | None = None
    """If None, all epochs run with a decaying learning rate, and the last is kept."""
    backbone_only: bool = False


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank and device, and the number of training processes."""

    rank: int
    count: int
    device: torch.device

    def wait_for_all(self) -> None:
        """Block until every process has reached this call."""
        if self.count > 1:
            distributed.barrier()


@contextmanager
def open_distributed_context() -> Iterator[DistributedContext]:
    """Yield this process's context, joining torchrun's process group if there is one."""
    count = int(os.environ.get("WORLD_SIZE", "1"))
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if count == 1:
        yield DistributedContext(0, 1, device)
        return
    # The others wait while the first process preprocesses the corpus.
    distributed.init_process_group(timeout=timedelta(days=1))
    try:
        yield DistributedContext(distributed.get_rank(), count, device)
    finally:
        distributed.destroy_process_group()


@dataclass
class Trainer:
    """Trains `joint_loss`, and keeps its checkpoints in `directory`."""

    joint_loss: JointLoss
    settings: TrainingSettings
    seed: int
    directory: Path
    process: DistributedContext
    progress: Progress

    def run(self, phases: Sequence[Phase]) -> None:
        """Run `phases` in order, leaving the weights of the last phase's best epoch."""
        self.joint_loss.to(self.process.device)
        torch.set_flush_denormal(True)  # A sharp softmax yields denormals, which are slow.
        try:
            for phase in phases:
                self._run_phase(phase)
        finally:
            torch.set_flush_denormal(False)

    def _run_phase(self, phase: Phase) -> None:
        joint_loss = self.joint_loss
        parameters = [each for each in joint_loss.parameters() if each.requires_grad]
        rate = (
            self.settings.pretraining_rate if phase.backbone_only else self.settings.learning_rate
        )
        optimizer = torch.optim.AdamW(
            parameters, rate, weight_decay=self.settings.weight_decay, fused=True
        )
        checkpoint = self.directory / f"{phase.name}.pt"
        state: dict[str, Any] = {"epoch": 0, "best_epoch": 0, "best_loss": np.inf}
        if checkpoint.exists():
            state = torch.load(checkpoint, self.process.device, weights_only=True)
            joint_loss.load_state_dict(state["weights"])
            optimizer.load_state_dict(state["optimiser"])
        elif phase.held_out_loss:
            state |= {
                "best_loss": phase.held_out_loss(),
                "best": copy.deepcopy(joint_loss.state_dict()),
            }
        module: torch.nn.Module = joint_loss
        if self.process.count > 1:
            module = DistributedDataParallel(joint_loss, find_unused_parameters=True)

        task = self.progress.add_task(phase.name.capitalize(), total=phase.epochs)
        for epoch in range(state["epoch"], phase.epochs):
            if epoch - state["best_epoch"] >= self.settings.patience:
                break
            for fraction in self._run_epoch(module, optimizer, phase, epoch):
                self.progress.update(task, completed=epoch + fraction)
                if not phase.held_out_loss:
                    optimizer.param_groups[0]["lr"] = rate * min(
                        1, 2 - 2 * (epoch + fraction) / phase.epochs
                    )
            loss = phase.held_out_loss() if phase.held_out_loss else -epoch
            state |= {"epoch": epoch + 1, "weights": joint_loss.state_dict()}
            if loss < state["best_loss"]:
                state |= {"best_epoch": epoch + 1, "best_loss": loss}
                state["best"] = copy.deepcopy(state["weights"])
            if phase.held_out_loss:
                description = (
                    f"{phase.name.capitalize()}: epoch {epoch + 1}, held-out loss {loss:.3f}"
                )
                self.progress.update(task, description=description)
            if self.process.rank == 0:
                torch.save(
                    state | {"optimiser": optimizer.state_dict()}, self.directory / "partial"
                )
                (self.directory / "partial").replace(checkpoint)
        self.progress.update(task, completed=phase.epochs)
        joint_loss.load_state_dict(state["best"])

    def _run_epoch(
        self, module: torch.nn.Module, optimizer: torch.optim.Optimizer, phase: Phase, epoch: int
    ) -> Iterator[float]:
        """Take the steps of one epoch, yielding the completed fraction after each."""
        rank, count, device = self.process.rank, self.process.count, self.process.device
        dataset = phase.get_dataset(epoch)
        batches = bucket_by_length(
            dataset.lengths, phase.batch_size, np.random.default_rng([self.seed, epoch])
        )
        # Every process must take the same number of steps.
        steps = -(-len(batches) // count)
        torch.manual_seed(hash((self.seed, epoch, rank)))
        self.joint_loss.train()
        self.joint_loss.refresh_keys()
        for step in range(steps):
            indices = batches[(step * count + rank) % len(batches)]
            batch = collate_examples([dataset[index] for index in indices]).to(device)
            with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                loss = module(batch, phase.backbone_only)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], _MAX_GRADIENT_NORM)
            optimizer.step()
            yield (step + 1) / steps
