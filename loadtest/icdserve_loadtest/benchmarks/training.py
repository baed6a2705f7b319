"""Time a training epoch against dense DCANM in plain PyTorch, on the same notes and sizes."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn import functional

from icdserve.coder import Coder
from icdserve.note import Note
from icdserve.utils.progress import create_progress_bar
from icdserve_loadtest.benchmarks.dense_baseline import BASELINE
from icdserve_loadtest.benchmarks.gpu import DenseDcanm
from icdserve_training.corpora import Example
from icdserve_training.neural.dataset import WindowDataset, iterate_batches
from icdserve_training.neural.loss import JointLoss
from icdserve_training.neural.network import Network
from icdserve_training.neural.trainer import Phase, Trainer, open_distributed_context
from icdserve_training.ngram.builder import NgramModel
from icdserve_training.ngram.dcanm import build_dcanm_scorer
from icdserve_training.recipe import load_recipe


def report_training_epoch(model: Path, texts: Sequence[str], directory: Path) -> str:
    """Return a Markdown line with both epoch times on `texts`, working in `directory`.

    `model` supplies the code set, vocabulary and labels.
    """
    coder, settings = Coder.load(model), load_recipe("dcanm").training
    artifacts = coder.model.artifacts
    scorer = build_dcanm_scorer(artifacts.manifest.language, artifacts.names)
    ngram_model = NgramModel(replace(artifacts, scorer=scorer, rules={}), scorer)
    ngram_model.set_embedded_stems(artifacts.scorer.vocabulary.embedded)
    examples = (
        Example(Note.of(text), tuple(code.code for code in coder.code(text).codes))
        for text in texts
    )
    WindowDataset.write(
        directory / "epoch", (ngram_model.build_example(*each) for each in enumerate(examples))
    )
    dataset = WindowDataset(directory / "epoch")

    with open_distributed_context() as process, create_progress_bar(disable=True) as progress:
        vocabulary = ngram_model.artifacts.scorer.vocabulary
        network = Network(BASELINE, vocabulary, artifacts.codes, artifacts.names, artifacts.codes)
        joint_loss = JointLoss(network, "ngram_matrix", 0.0, settings.sampled_codes)
        trainer = Trainer(joint_loss, settings, 0, directory, process, progress)
        dense = DenseDcanm(len(artifacts.codes), network.embedding.num_embeddings).to(
            process.device
        )
        optimizer = torch.optim.Adam(dense.parameters())
        seconds = {}
        for name in ("warm-up", "timed"):
            started = time.perf_counter()
            trainer.run([Phase(name, 1, settings.batch, lambda _: dataset)])
            seconds["ours"], started = time.perf_counter() - started, time.perf_counter()
            for batch in iterate_batches(dataset, settings.batch):
                batch = batch.to(process.device)
                logits = dense(batch.tokens)
                targets = torch.zeros_like(logits).scatter_(
                    1, batch.labels[batch.notes].clamp(0), 1
                )
                loss = functional.binary_cross_entropy_with_logits(logits, targets)
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
                loss.item()  # Waits for the device.
                if name == "warm-up":
                    break
            seconds["dense"] = time.perf_counter() - started
    return (
        f"- An epoch of DCANM on {len(dataset):,} notes and {len(artifacts.codes):,} codes "
        f"({process.device.type}): {seconds['ours']:.2f} s, and {seconds['dense']:.2f} s dense in "
        f"plain PyTorch; {seconds['dense'] / seconds['ours']:.1f} times faster."
    )
