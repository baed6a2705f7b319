"""Run `icdserve bench-gpu`: the PyTorch backbone against dense DCANM, on a GPU if there is one."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from icdserve.backbone.engine import (
    MAX_BATCH,
    stack_windows,
)
from icdserve.coder import Coder
from icdserve.model.model import Model
from icdserve.note import Note, Options
from icdserve_loadtest.benchmarks.dense_baseline import BASELINE, BASELINE_WORDS
from icdserve_loadtest.benchmarks.fixtures import join_notes
from icdserve_loadtest.benchmarks.torch_engine import TorchEngine


class DenseDcanm(nn.Module):
    """DCANM's backbone as usually implemented: every code attends every token."""

    def __init__(self, code_count: int, word_count: int = BASELINE_WORDS) -> None:
        super().__init__()
        size, filters = BASELINE.embedding, BASELINE.filters
        self.embedding = nn.Embedding(word_count, size)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(size, filters, taps, padding="same", dilation=rate)
            for taps, rate in BASELINE.convolutions
        )
        self.queries = nn.Parameter(torch.randn(BASELINE.branches, code_count, filters) / 10)
        self.outputs = nn.Parameter(torch.randn(BASELINE.branches, code_count, filters) / 10)

    def forward(self, tokens: Tensor, fused: bool = False) -> Tensor:
        """Return logits [notes, codes]. `fused` uses FlashAttention, which yields no evidence."""
        embedded = self.embedding(tokens).transpose(1, 2)
        terms = []
        for index, convolution in enumerate(self.convolutions):
            features, queries = convolution(embedded).tanh().transpose(1, 2), self.queries[index]
            if fused:
                padding = 0, -features.shape[2] % 8
                keys = functional.pad(features, padding)[:, None].contiguous()
                padded_queries = functional.pad(queries, padding).expand(len(tokens), 1, -1, -1)
                attended = functional.scaled_dot_product_attention(
                    padded_queries, keys, keys, scale=1
                )
                attended = attended[:, 0, :, : features.shape[2]]
            else:
                attended = (queries @ features.transpose(1, 2)).softmax(2) @ features
            terms.append((attended * self.outputs[index]).sum(2))
        return torch.stack(terms).sum(0)


def report_gpu(directory: Path, texts: Sequence[str]) -> Iterator[str]:
    """Yield Markdown lines on the throughput and fp16 accuracy of the model in `directory`."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = Model.load(directory)
    engine = TorchEngine(model, device)
    name = torch.cuda.get_device_name() if device.type == "cuda" else "No GPU: this is the CPU"
    yield f"{name}; PyTorch {torch.__version__}, fp16, {len(model.codes):,} codes, 1,000 tokens.\n"
    yield "| batch | ours, notes/s | dense, notes/s | speed-up | fused, notes/s | speed-up |"
    yield "|---|---|---|---|---|---|"
    dense = DenseDcanm(len(model.codes)).to(device, torch.half)
    fastest = 0.0
    for size in (MAX_BATCH, 256) if device.type == "cuda" else (1,):
        notes = join_notes(texts, 1000, size)
        inputs = stack_windows(
            [model.preprocess(Note.of(note), Options()).windows[0] for note in notes]
        )
        tensors = engine.copy_to_device(inputs)
        served_rate = size / _time_call(partial(engine.forward, *tensors), device)
        words = tensors[0][:, :1000] % BASELINE_WORDS
        rates = [size / _time_call(partial(dense, words, fused), device) for fused in (False, True)]
        cells = (f"{rate:,.0f} | {served_rate / rate:.1f}" for rate in rates)
        yield f"| {size} | {served_rate:,.0f} | {' | '.join(cells)} |"
        fastest = fastest or served_rate

    exact = Coder(model)
    full, half = (coder.code_batch(texts) for coder in (exact, Coder(model, engine)))
    expected, actual = (
        {(note, code.code) for note, result in enumerate(results) for code in result.codes}
        for results in (full, half)
    )
    yield (
        f"\n- fp16 against fp32 on {len(texts):,} notes: {len(expected & actual):,} of "
        f"{len(expected | actual):,} accepted codes are the same; "
        f"{'no NaN or infinity' if engine.finite else 'SOME OUTPUTS ARE NOT FINITE'}."
    )
    timings = [exact.code(note).timings for note in join_notes(texts, 1000, 100)]
    gateway = float(np.mean([sum(each.values()) - each["backbone"] for each in timings]))
    yield (
        f"- Tokenizing, matching and merging take {gateway * 1e3:.2f} ms of a core here, so at the "
        f"first batch size this device keeps up with {fastest * gateway:,.0f} such cores."
    )


@torch.no_grad()
def _time_call(run: Callable[[], object], device: torch.device) -> float:
    """Return the median seconds of `run`, replayed as a CUDA graph if `device` is a GPU."""
    wait: Callable[[], None] = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    if device.type == "cuda":
        for _ in range(3):
            run()
        wait()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        run = graph.replay
    times = []
    for _ in range(50 if device.type == "cuda" else 3):
        wait()
        started = time.perf_counter()
        run()
        wait()
        times.append(time.perf_counter() - started)
    return float(np.median(times))
