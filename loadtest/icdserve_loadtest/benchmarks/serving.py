"""Measure the CPU seconds per note of each interface, summed over all of icdserve's processes."""

import gc
import http.client
import json
import resource
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np

from icdserve.client import Client
from icdserve.coder import Coder
from icdserve_loadtest.benchmarks.dense_baseline import BASELINE_WORDS, DenseGraph
from icdserve_loadtest.gateway_process import PROGRAM, GatewayProcess

CONCURRENCY = 4
_BATCH_SIZE = 16
_BATCH_CHARACTERS = 500_000
_ROUNDS = 3


class InProcessTiming(NamedTuple):
    """The mean CPU seconds per note, and the mean seconds by stage."""

    seconds: float
    stages: dict[str, float]
    """In wall-clock time."""


def time_dense_baseline(code_count: int, token_count: int = 1000, seconds: float = 3.0) -> float:
    """Return the median CPU seconds of dense DCANM on one note, sampled for `seconds`."""
    graph = DenseGraph.create_baseline(code_count)
    rows = np.random.default_rng(0).integers(1, BASELINE_WORDS, token_count, np.int32)
    graph.compute_logits(rows)
    times: list[float] = []
    while sum(times) < seconds or len(times) < 3:
        started = time.process_time()
        graph.compute_logits(rows)
        times.append(time.process_time() - started)
    return median(times)


def time_in_process(model: Path, warm_up: Sequence[str], notes: Sequence[str]) -> InProcessTiming:
    """Return the mean timing of `notes`, each coded once, after coding the `warm_up` notes."""
    coder = Coder.load(model)
    for note in warm_up:
        coder.code(note)
    gc.collect()  # Keeps the collection that loading a model triggers out of the timing.
    stages: Counter[str] = Counter()
    started = time.process_time()
    for note in notes:
        stages.update(coder.code(note).timings)
    seconds = (time.process_time() - started) / len(notes)
    return InProcessTiming(seconds, {stage: total / len(notes) for stage, total in stages.items()})


def time_command(*arguments: object) -> tuple[float, float]:
    """Return the CPU and wall-clock seconds of `icdserve` with `arguments`."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run([*PROGRAM, *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), time.monotonic() - started


def time_code_command(model: Path, notes: Sequence[str], workers: int = 1) -> tuple[float, float]:
    """Return the CPU and wall-clock seconds per note of `icdserve code`, without start-up.

    Start-up is removed by subtracting a run on a tenth of `notes`.
    """
    costs, small_count = [], max(len(notes) // 10, 1)
    for count in (small_count, len(notes)):
        with TemporaryDirectory() as directory:
            lines = (json.dumps({"id": str(n), "text": notes[n]}) + "\n" for n in range(count))
            (source := Path(directory, "notes.jsonl")).write_text("".join(lines))
            out = Path(directory, "codes.jsonl")
            costs.append(
                time_command("code", source, "--model", model, "--out", out, "--workers", workers)
            )
    cpu, clock = (np.subtract(costs[1], costs[0]) / (len(notes) - small_count)).tolist()
    return cpu, clock


def time_gateway(model: Path, triton: bool, notes: Sequence[str]) -> dict[str, float]:
    """Return the median CPU seconds per note by interface, of one gateway worker."""
    arguments = "--model", model, *(("--triton", "local") if triton else ())
    with GatewayProcess(*arguments) as gateway, Client(gateway.grpc) as client:

        def send_single(shard: Sequence[str]) -> list[str]:
            return [client.code(note).error for note in shard]

        def send_batches(shard: Sequence[str]) -> list[str]:
            size = max(1, min(_BATCH_SIZE, _BATCH_CHARACTERS // len(notes[0])))
            batches = (shard[start : start + size] for start in range(0, len(shard), size))
            return [result.error for batch in batches for result in client.code_batch(batch)]

        def send_stream(shard: Sequence[str]) -> list[str]:
            return [result.error for result in client.code_stream(shard)]

        def send_http(shard: Sequence[str]) -> list[str]:
            connection = http.client.HTTPConnection(urlsplit(gateway.http).netloc, timeout=60)
            errors = []
            for note in shard:
                body = json.dumps({"text": note}).encode()
                connection.request("POST", "/v1/code", body, {"Content-Type": "application/json"})
                reply = connection.getresponse()
                errors.append("" if reply.read() and reply.status == 200 else str(reply.status))
            connection.close()
            return errors

        def measure_cpu(call: Callable[[Sequence[str]], list[str]], sent: Sequence[str]) -> float:
            before = gateway.get_cpu_seconds()
            with ThreadPoolExecutor(CONCURRENCY) as pool:
                replies = list(
                    pool.map(call, (sent[start::CONCURRENCY] for start in range(CONCURRENCY)))
                )
            if failed := [error for errors in replies for error in errors if error]:
                raise RuntimeError(f"{len(failed)} calls failed: {failed[0]}")
            return (gateway.get_cpu_seconds() - before) / len(sent)

        calls = {"gRPC single": send_single, "gRPC batch": send_batches, "gRPC stream": send_stream}
        calls["HTTP"] = send_http
        measure_cpu(send_single, notes)
        rounds = [
            {name: measure_cpu(call, notes) for name, call in calls.items()} for _ in range(_ROUNDS)
        ]
    return {name: median(each[name] for each in rounds) for name in calls}


def measure_worker_memory(model: Path, notes: Sequence[str]) -> tuple[int, int]:
    """Return one gateway worker's RSS, and the PSS that a second worker adds, in bytes."""
    resident, pss_totals = [], []
    for workers in (1, 2):
        with GatewayProcess("--model", model, "--workers", workers) as gateway:
            for _ in range(8):  # A connection stays with one worker.
                with Client(gateway.grpc) as client:
                    client.code_batch(notes)
            resident.append(max(each.memory_info().rss for each in gateway.list_workers()))
            pss_totals.append(sum(each.memory_full_info().pss for each in gateway.list_processes()))
    return resident[0], pss_totals[1] - pss_totals[0]
