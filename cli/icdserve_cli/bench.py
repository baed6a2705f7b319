"""Define `icdserve bench` and `icdserve bench-gpu`."""

from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from icdserve.errors import InputError
from icdserve_cli.train import require_training


def bench(
    notes: Annotated[list[Path], Argument(help="Real notes, in any format that `code` reads.")],
    model: Annotated[
        Path | None, Option(help="Without it, the default model, at 6,200 codes and at all.")
    ] = None,
    full: Annotated[
        bool, Option(help="Also other lengths, the command, gRPC and HTTP, Triton, and memory.")
    ] = False,
    also: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL=NOTES",
            help="With --full, time this model too; the first, through every interface.",
        ),
    ] = None,
    backfill: Annotated[bool, Option(help="Also backfills of 10,000 and 100,000 notes.")] = False,
    count: Annotated[int, Option(min=10, help="Notes of 1,000 tokens for each figure.")] = 200,
) -> None:
    """Time the whole path against a network that attends every code; print Markdown."""
    from icdserve_loadtest.benchmarks.backfill import report_backfill
    from icdserve_loadtest.benchmarks.fixtures import read_texts
    from icdserve_loadtest.benchmarks.runner import BenchmarkRunner

    pairs = [each.partition("=") for each in also or ()]
    if not all(path for _, _, path in pairs):
        raise InputError("--also takes a model directory and its notes, as MODEL=NOTES.")
    others = [(Path(directory), read_texts([Path(path)])) for directory, _, path in pairs]
    texts = read_texts(notes)
    with TemporaryDirectory() as directory:
        runner = BenchmarkRunner(texts, Path(directory), model, count)
        sections = [runner.report_in_process(), runner.report_recall()]
        if full:
            sections = [
                runner.report_in_process(),
                runner.report_other_paths(others),
                runner.report_recall(),
                runner.report_resources(),
            ]
        for line in chain(*sections):
            print(line, flush=True)
    if backfill:
        print("\n" + report_backfill(texts, model))


def bench_gpu(
    notes: Annotated[list[Path], Argument(help="Real notes, in any format that `code` reads.")],
    model: Annotated[
        Path | None, Option(help="Without it, the default model at 6,200 codes.")
    ] = None,
) -> None:
    """Time the backbone and a training epoch in PyTorch against dense DCANM; check fp16."""
    require_training()
    from icdserve.coder import Coder
    from icdserve_loadtest.benchmarks.fixtures import (
        HOSPITAL_CODE_COUNT,
        read_texts,
        write_subset_model,
    )
    from icdserve_loadtest.benchmarks.gpu import report_gpu
    from icdserve_loadtest.benchmarks.training import report_training_epoch

    texts = read_texts(notes)
    with TemporaryDirectory() as directory:
        if model is None:
            model = Path(directory, "model")
            write_subset_model(Coder.load(), texts, HOSPITAL_CODE_COUNT, model)
        for line in report_gpu(model, texts):
            print(line, flush=True)
        print(report_training_epoch(model, texts, Path(directory)))
