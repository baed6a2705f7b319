"""Measure the time and memory of `icdserve code` as a backfill grows."""

import json
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from icdserve.errors import IcdserveError
from icdserve.utils.cpu_count import count_usable_cpus
from icdserve_loadtest.gateway_process import PROGRAM

SIZES = (10_000, 100_000)
_SAMPLE_SECONDS = 0.2


class _Cost(NamedTuple):
    seconds: float
    largest_process: int
    all_processes: int


def report_backfill(
    texts: Sequence[str], model: Path | None = None, sizes: Sequence[int] = SIZES
) -> str:
    """Return a Markdown table for backfills of `texts` repeated to each of `sizes`."""
    lines = [
        "| notes | seconds | notes/s | largest process, MiB | all processes, MiB |",
        "|---|---|---|---|---|",
    ]
    _measure_backfill(
        texts, 1, model
    )  # Compiling and caching happen once, on a machine's first run.
    for size in sizes:
        cost = _measure_backfill(texts, size, model)
        lines.append(
            f"| {size:,} | {cost.seconds:,.1f} | {size / cost.seconds:,.0f} "
            f"| {cost.largest_process >> 20:,} | {cost.all_processes >> 20:,} |"
        )
    length = sum(map(len, texts)) / len(texts)
    method = (
        f"JSON Lines to JSON Lines on {count_usable_cpus()} cores, start-up included: "
        f"{len(texts):,} notes of {length:,.0f} characters on average, repeated under new ids. "
        f"Memory is the peak resident size, sampled every {_SAMPLE_SECONDS} s; the sum counts "
        "shared pages repeatedly."
    )
    return "\n".join([*lines, "", method, ""])


def _measure_backfill(texts: Sequence[str], size: int, model: Path | None) -> _Cost:
    with TemporaryDirectory() as directory:
        notes, output_path = Path(directory, "notes.jsonl"), Path(directory, "codes.jsonl")
        with notes.open("w") as file:
            for number, text in enumerate(islice(cycle(texts), size)):
                print(json.dumps({"id": str(number), "text": text}), file=file)
        arguments = [notes, "--out", output_path, *(["--model", model] if model else [])]
        with Path(directory, "log").open("w+") as log:
            cost, status = _run_and_sample_memory(
                [*PROGRAM, "code", *map(str, arguments)], log.fileno()
            )
            if status:
                log.seek(0)
                raise IcdserveError(f"The backfill failed: {log.read().strip()}")
        with output_path.open("rb") as results_file:
            ids = (json.loads(line)["id"] for line in results_file)
            if list(ids) != list(map(str, range(size))):
                raise IcdserveError("The backfill did not give each note once and in order.")
        return cost


def _run_and_sample_memory(command: list[str], log: int) -> tuple[_Cost, int]:
    started = time.monotonic()
    largest = total = 0
    with subprocess.Popen(command, stderr=log) as run:
        process = psutil.Process(run.pid)
        while run.returncode is None:
            with suppress(psutil.NoSuchProcess):
                sizes = [each.memory_info().rss for each in (process, *process.children(True))]
                largest, total = max(largest, *sizes), max(total, sum(sizes))
            with suppress(subprocess.TimeoutExpired):
                run.wait(_SAMPLE_SECONDS)
    return _Cost(time.monotonic() - started, largest, total), run.returncode
