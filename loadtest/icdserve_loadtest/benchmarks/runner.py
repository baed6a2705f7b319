"""Run `icdserve bench`: CPU time per note against the dense baseline, one factor at a time."""

import os
import platform
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
from onnx import TensorProto

from icdserve.backbone.config import Architecture, TaggerArchitecture
from icdserve.backbone.engine import CANDIDATES, SHORTLIST, TAG_COUNT, open_session
from icdserve.backbone.onnx_graph import GraphBuilder
from icdserve.building.builtin import get_builtin_model_directory
from icdserve.coder import Coder
from icdserve.model.model import Model
from icdserve_loadtest.benchmarks import serving
from icdserve_loadtest.benchmarks.fixtures import (
    HOSPITAL_CODE_COUNT,
    join_notes,
    write_subset_model,
)
from icdserve_loadtest.benchmarks.recall import measure_shortlist_recall

NOTE_TOKEN_COUNT = 1000
_STAGES = ("segment", "match", "backbone", "merge")
_time_dense_baseline = cache(serving.time_dense_baseline)


@dataclass
class BenchmarkRunner:
    """Benchmarks `model`, or the default model, on `texts`. Each method yields Markdown lines."""

    texts: Sequence[str]
    directory: Path
    """Where the subset models are built."""
    model: Path | None = None
    note_count: int = 200

    def __post_init__(self) -> None:
        self._full_model = self.model or get_builtin_model_directory()
        self._models = (
            [self._full_model]
            if self.model
            else [self._build_subset_model(HOSPITAL_CODE_COUNT), self._full_model]
        )

    def report_in_process(self) -> Iterator[str]:
        """Yield the table's header, and a row for the Python API with each model."""
        processor = _get_processor_name()
        yield f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}."
        yield f"Backbone: {_describe_backbone(Model.load(self._full_model))}."
        yield ""
        yield _format_row("path", "codes", "tokens", "CPU ms", "dense ms", "speed-up", *_STAGES)
        yield _format_row(*["---"] * (6 + len(_STAGES)))
        for model in self._models:
            yield self._report_python_api("Python", model, self.texts, NOTE_TOKEN_COUNT)

    def report_other_paths(self, others: Sequence[tuple[Path, Sequence[str]]]) -> Iterator[str]:
        """Yield rows for other lengths and interfaces, and for the models and notes in `others`."""
        if not self.model:
            yield self._report_python_api(
                "Python", self._build_subset_model(50), self.texts, NOTE_TOKEN_COUNT
            )
        for token_count in (100, 10_000, 100_000):
            yield self._report_python_api("Python", self._full_model, self.texts, token_count)
        for model, texts in others:
            yield self._report_python_api(f"Python, {model.name}", model, texts, NOTE_TOKEN_COUNT)
        for model in self._models:
            yield from self._report_interfaces(model, self.texts, NOTE_TOKEN_COUNT)
        for token_count in (100, 100_000):
            yield from self._report_interfaces(self._full_model, self.texts, token_count)
        for model, texts in others[:1]:
            yield from self._report_interfaces(model, texts, NOTE_TOKEN_COUNT, f", {model.name}")

    def report_recall(self) -> Iterator[str]:
        """Yield the recall of the candidates and the shortlist for each model that has one."""
        yield ""
        for directory in self._models:
            model = Model.load(directory)
            if (
                isinstance(model.manifest.backbone, Architecture)
                and model.manifest.backbone.attention
            ):
                notes = join_notes(self.texts, NOTE_TOKEN_COUNT, self.note_count // 2)
                accepted, kept, shortlisted = measure_shortlist_recall(model, notes)
                yield (
                    f"- {len(model.codes):,} codes: attending all accepts {accepted:,}. Candidates "
                    f"and shortlist keep {kept / max(accepted, 1):.2%}; the shortlist alone has "
                    f"{shortlisted / max(accepted, 1):.1%}."
                )

    def report_resources(self) -> Iterator[str]:
        """Yield the backbone's FLOP rate, worker scaling, memory and start-up times."""
        model, notes = self._full_model, join_notes(self.texts, NOTE_TOKEN_COUNT, self.note_count)
        if network := Model.load(model).manifest.backbone:
            seconds = serving.time_in_process(model, notes[:20], notes).stages["backbone"]
            operations = _count_flops(network, len(Model.load(model).codes))
            yield (
                f"- The backbone does {operations / 1e6:.0f} MFLOP a window at "
                f"{operations / seconds / 1e9:.0f} GFLOP/s; one large matrix product here runs at "
                f"{_measure_peak_flops() / 1e9:.0f}."
            )
        one, two = (serving.time_code_command(model, 50 * notes, workers)[1] for workers in (1, 2))
        yield f"- `icdserve code`: {1 / one:,.0f} notes/s on one worker, {one / two:.2f}× on two."
        first, more = serving.measure_worker_memory(model, notes)
        yield f"- A gateway worker holds {first / 1e6:.0f} MB; a second adds {more / 1e6:.0f} MB."
        (note := self.directory / "note.txt").write_text(notes[0], "utf-8")
        model_flags = ("--model", model) if self.model else ()
        for label, arguments in (
            ("--help", ["--help"]),
            ("code note.txt", ["code", note, *model_flags]),
        ):
            seconds = median(serving.time_command(*arguments)[1] for _ in range(5))
            yield f"- `icdserve {label}` answers in {seconds:.2f} s."

    def _report_interfaces(
        self, model: Path, texts: Sequence[str], token_count: int, suffix: str = ""
    ) -> Iterator[str]:
        notes = join_notes(
            texts,
            token_count,
            max(serving.CONCURRENCY, 3 * self.note_count * NOTE_TOKEN_COUNT // (token_count + 200)),
        )
        seconds, _ = serving.time_code_command(model, 6 * notes)
        yield _format_timing_row(f"icdserve code{suffix}", model, token_count, seconds)
        for triton in (False, True) if Model.load(model).graph else (False,):
            for name, seconds in serving.time_gateway(model, triton, notes).items():
                yield _format_timing_row(
                    name + ", Triton" * triton + suffix, model, token_count, seconds
                )

    def _build_subset_model(self, size: int) -> Path:
        directory = self.directory / f"codes_{size}"
        write_subset_model(
            Coder.load(self._full_model),
            join_notes(self.texts, NOTE_TOKEN_COUNT, self.note_count),
            size,
            directory,
        )
        return directory

    def _report_python_api(
        self, name: str, model: Path, texts: Sequence[str], token_count: int
    ) -> str:
        count = max(3, self.note_count * NOTE_TOKEN_COUNT // token_count)
        warm_up = max(1, count // 4)
        notes = join_notes(texts, token_count, warm_up + count)
        seconds, stages = serving.time_in_process(model, notes[:warm_up], notes[warm_up:])
        return _format_timing_row(name, model, token_count, seconds, stages)


def _format_timing_row(
    name: str, model: Path, token_count: int, seconds: float, stages: dict[str, float] | None = None
) -> str:
    code_count = len(Model.load(model).codes)
    comparison = ["", ""]
    if token_count == NOTE_TOKEN_COUNT:
        comparison = [
            f"{_time_dense_baseline(code_count) * 1e3:.1f}",
            f"{_time_dense_baseline(code_count) / seconds:.1f}",
        ]
    by_stage = (f"{stages[stage] * 1e3:.2f}" if stages else "" for stage in _STAGES)
    return _format_row(
        name, f"{code_count:,}", f"{token_count:,}", f"{seconds * 1e3:.2f}", *comparison, *by_stage
    )


def _format_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _get_processor_name() -> str:
    cpu_info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    return match[1] if match else platform.processor()


def _describe_backbone(model: Model) -> str:
    if (network := model.manifest.backbone) is None:
        return "none"
    words = len(model.artifacts.scorer.vocabulary.embedded)
    if isinstance(network, TaggerArchitecture):
        return (
            f"{words:,} words, {len(network.dilations)} residual convolutions of "
            f"{network.channels} filters, {CANDIDATES} codes attended"
        )
    shapes = " and ".join(f"{taps} taps at rate {rate}" for taps, rate in network.convolutions)
    return (
        f"{words:,} words, embeddings of {network.embedding}, "
        f"{network.filters} filters of {shapes}, a shortlist head of rank {network.hidden}, "
        f"{CANDIDATES + SHORTLIST} codes attended"
    )


def _count_flops(network: Architecture | TaggerArchitecture, code_count: int) -> int:
    """Return the floating-point operations of the matrix products for one window."""
    if isinstance(network, TaggerArchitecture):
        per_channel = 3 * network.channels * len(network.dilations) + network.key_size + TAG_COUNT
        return (
            2 * NOTE_TOKEN_COUNT * (network.channels * per_channel + network.key_size * CANDIDATES)
        )
    convolving = network.embedding * sum(taps for taps, _ in network.convolutions)
    attending = 2 * network.branches * (CANDIDATES + SHORTLIST) * network.attention
    return 2 * (
        NOTE_TOKEN_COUNT * network.filters * (convolving + attending) + network.hidden * code_count
    )


def _measure_peak_flops(size: int = 1024) -> float:
    op, square = GraphBuilder(), np.ones((size, size), np.float32)
    op("MatMul", "left", square, to_name="product")
    port = TensorProto.FLOAT, [size, size]
    session = open_session(op.serialize({"left": port}, {"product": port}))
    times = []
    for _ in range(20):
        started = time.process_time()
        session.run(None, {"left": square})
        times.append(time.process_time() - started)
    return 2 * size**3 / median(times)
