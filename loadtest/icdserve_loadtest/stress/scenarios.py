"""Run the stress scenarios against real gateway processes: latency, overload and memory."""

import asyncio
import itertools
import math
import os
import random
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path

import uvloop

from icdserve.building.builtin import get_builtin_model_directory
from icdserve.errors import InputError
from icdserve.model.model import Model
from icdserve.note import MAX_CHARACTERS, Note, Options
from icdserve.utils.cpu_count import count_usable_cpus
from icdserve.utils.gc_tuning import freeze_gc
from icdserve_loadtest.gateway_process import GatewayProcess
from icdserve_loadtest.stress import slos
from icdserve_loadtest.stress.client import RunStats, StressClient, open_client, serialize_request
from icdserve_loadtest.stress.slos import SloResult

_NOTE_TOKENS = 1000
_LONG_NOTE_TOKENS = 8000
_SOAK_CALLS = 100_000
_SOAK_PERCENT_BY_TOKEN_COUNT = {10: 60, 50: 30, 200: 8, 1000: 1.9, 10_000: 0.1}
_ROUNDS = 5
_FILLER = "The patient was seen this morning and the plan was discussed at the bedside. "


class StressTest:
    """Stresses `model`, or the default model, with the .txt files in `notes` or generated text.

    With `triton`, the backbone runs on a local Triton. `scale` multiplies the length of every run;
    below 1, there are too few calls for reliable percentiles.
    """

    def __init__(self, model: Path | None, notes: Path | None, triton: bool, scale: float) -> None:
        directory = model or get_builtin_model_directory()
        loaded = Model.load(directory)
        triton = triton and loaded.graph is not None
        self._model_flags, self._triton, self._scale = ["--model", directory], triton, scale
        self._text = _read_text(notes) if notes else _generate_text(loaded)
        sample = Note.of(self._slice_text(50_000, 0))
        token_count = loaded.preprocess(sample, Options()).token_count
        self._characters_per_token = sample.characters / token_count
        self._requests = self._cycle_requests(_NOTE_TOKENS)
        self.setup = (
            f"{loaded.ref.name} ({len(loaded.codes):,} codes), one worker, "
            f"{'Triton on the CPU' if triton else 'in process'}, "
            f"{'given' if notes else 'generated'} text in notes of about {_NOTE_TOKENS:,} tokens; "
            f"{count_usable_cpus()} CPUs shared with the load generator, "
            f"load average {os.getloadavg()[0]:.1f} at the start."
        )

    def run(self) -> list[SloResult]:
        """Run every scenario, and return the results in order."""
        freeze_gc()  # A full collection in this process would count as the gateway's latency.
        return uvloop.run(self._run_scenarios())

    async def _run_scenarios(self) -> list[SloResult]:
        results = []
        with GatewayProcess(*self._model_flags, *["--triton=local"] * self._triton) as gateway:
            async with open_client(gateway.grpc) as client:
                results += [result async for result in self._run_latency(gateway, client)]
                results += [result async for result in self._run_overload(gateway, client)]
                results.append(await self._run_worst_case_inputs(client))
                results.append(await self._run_soak(gateway, client))
            if self._triton:
                results.append(_run_triton_freeze(gateway))
        return [*results, await self._run_worker_scaling()]

    async def _run_latency(
        self, gateway: GatewayProcess, client: StressClient
    ) -> AsyncIterator[SloResult]:
        seconds = 15 * self._scale
        await client.run_closed_loop(self._requests, 4, 2 * self._scale)
        idle = await client.run_open_loop(self._requests, 50, seconds)
        p50, p99 = map(idle.compute_latency_ms, (0.5, 0.99))
        yield SloResult("Idle, 50 calls/s", f"median {p50:.1f} ms, p99 {p99:.1f} ms")
        for arrivals, poisson in (("even", False), ("random", True)):
            rounds = await self._run_paired_rounds(client, self._requests, 32, 0.7, poisson)
            yield slos.check_tail_latency(arrivals, idle, _merge_loaded_runs(rounds))
        longest = itertools.repeat(serialize_request(self._slice_text(MAX_CHARACTERS, 0)))
        async with open_client(gateway.grpc) as bulk_client:
            workloads = {
                "a backfill": partial(bulk_client.run_stream, self._requests),
                "1,000,000-character notes": partial(bulk_client.run_closed_loop, longest, 1),
            }
            for name, run_bulk in workloads.items():
                busy, bulk = await asyncio.gather(
                    client.run_open_loop(self._requests, 50, seconds), run_bulk(seconds)
                )
                yield slos.check_priority(name, idle, busy, bulk)

    async def _run_overload(
        self, gateway: GatewayProcess, client: StressClient
    ) -> AsyncIterator[SloResult]:
        cpu_seconds = gateway.get_cpu_seconds()
        peak = await client.run_closed_loop(self._requests, 32, 8 * self._scale)
        cpu_ms = (gateway.get_cpu_seconds() - cpu_seconds) / peak.count_calls() * 1000
        capacity = peak.compute_goodput()
        yield SloResult(
            "Capacity, 32 callers", f"{capacity:,.0f} notes/s, {cpu_ms:.2f} ms of CPU each"
        )
        await client.run_open_loop(self._requests, 3 * capacity, 4 * self._scale)
        before_mb = _measure_worker_mb(gateway)
        rounds = await self._run_paired_rounds(client, self._requests, 32, 3)
        after_mb = _measure_worker_mb(gateway)
        yield slos.check_goodput(_NOTE_TOKENS, rounds)
        yield slos.check_rejections(_merge_loaded_runs(rounds))
        yield slos.check_memory_growth("under overload", before_mb, after_mb)
        # A rejection has a fixed cost, so it reduces the goodput of long notes less.
        long_requests = self._cycle_requests(_LONG_NOTE_TOKENS)
        rounds = await self._run_paired_rounds(client, long_requests, 8, 3)
        yield slos.check_goodput(_LONG_NOTE_TOKENS, rounds)

    async def _run_paired_rounds(
        self,
        client: StressClient,
        requests: Iterator[bytes],
        concurrency: int,
        load_factor: float,
        poisson: bool = False,
    ) -> list[tuple[RunStats, RunStats]]:
        """Alternate runs at capacity and at `load_factor` times it, since CPU speed drifts."""
        rounds = []
        for _ in range(_ROUNDS):
            peak = await client.run_closed_loop(requests, concurrency, 2 * self._scale)
            rate = load_factor * peak.compute_goodput()
            loaded = await client.run_open_loop(requests, rate, 4 * self._scale, poisson)
            rounds.append((peak, loaded))
        return rounds

    async def _run_worst_case_inputs(self, client: StressClient) -> SloResult:
        units = {"NULs": "a\0", "one token": "x", "one phrase": "fever, ", "text": self._text}
        max_length = int(MAX_CHARACTERS * max(self._scale, 0.1))
        runs = {name: (RunStats(), RunStats()) for name in units}
        for name, unit in units.items():
            text = unit * math.ceil(max_length / len(unit))
            for length, stats in zip((max_length // 10, max_length), runs[name], strict=True):
                request = serialize_request(text[:length])
                for _ in range(3):
                    await client.send_call(request, stats)
        return slos.check_length_scaling(runs)

    async def _run_soak(self, gateway: GatewayProcess, client: StressClient) -> SloResult:
        call_count, mix = int(_SOAK_CALLS * self._scale), _SOAK_PERCENT_BY_TOKEN_COUNT
        token_counts = random.Random(0).choices([*mix], [*mix.values()], k=call_count)
        cycles = {token_count: self._cycle_requests(token_count) for token_count in mix}
        requests = (next(cycles[token_count]) for token_count in token_counts)
        warm_up = itertools.islice(requests, call_count // 10)
        stats = await client.run_closed_loop(warm_up, 32, math.inf, cancel_fraction=0.1)
        before_mb = _measure_worker_mb(gateway)
        stats.merge(await client.run_closed_loop(requests, 32, math.inf, cancel_fraction=0.1))
        return slos.check_memory_growth(
            f"over {call_count:,} mixed calls, {stats.count_calls('CANCELLED'):,} cancelled",
            before_mb,
            _measure_worker_mb(gateway),
            stats.count_errors("CANCELLED"),
        )

    async def _run_worker_scaling(self) -> SloResult:
        rates, sizes_mb = [], []
        for worker_count in (1, 2):
            with GatewayProcess(*self._model_flags, f"--workers={worker_count}") as gateway:
                async with open_client(gateway.grpc, 32) as client:
                    await client.run_closed_loop(self._requests, 32, 2 * self._scale)
                    stats = await client.run_closed_loop(self._requests, 32, 5 * self._scale)
                rates.append(stats.compute_goodput())
                pss = sum(process.memory_full_info().pss for process in gateway.list_processes())
                sizes_mb.append(pss / 1e6)
        return slos.check_worker_memory(sizes_mb[0], sizes_mb[1], rates[1] / rates[0])

    def _slice_text(self, length: int, start: int) -> str:
        repeats = math.ceil((start + length) / len(self._text))
        return (self._text * repeats)[start : start + length]

    def _cycle_requests(self, token_count: int) -> Iterator[bytes]:
        length = int(token_count * self._characters_per_token)
        starts = random.Random(token_count).choices(range(len(self._text)), k=100)
        return itertools.cycle([serialize_request(self._slice_text(length, s)) for s in starts])


def _merge_loaded_runs(rounds: list[tuple[RunStats, RunStats]]) -> RunStats:
    total = RunStats()
    for _, loaded in rounds:
        total.merge(loaded)
    return total


def _run_triton_freeze(gateway: GatewayProcess) -> SloResult:
    """Suspend Triton, the slowest failure to detect because it still accepts connections."""
    triton = next(
        process for process in gateway.list_processes() if process.name() == "tritonserver"
    )
    triton.suspend()
    started = time.monotonic()
    try:
        while gateway.get_metric("model_ready") and time.monotonic() - started < 20:
            time.sleep(0.05)
    finally:
        triton.resume()
    return slos.check_failure_detection(time.monotonic() - started)


def _measure_worker_mb(gateway: GatewayProcess) -> float:
    return sum(worker.memory_full_info().uss for worker in gateway.list_workers()) / 1e6


def _read_text(directory: Path) -> str:
    paths = sorted(directory.glob("*.txt"))
    text = "\n".join(path.read_text("utf-8", "replace") for path in paths)
    if not text.strip():
        raise InputError(f"{directory} has no .txt file with text.")
    return text[: 2 * MAX_CHARACTERS]


def _generate_text(model: Model) -> str:
    """Return 1,000 lines, each a code name of `model` and some sentences with no diagnosis."""
    names = random.Random(0).choices(model.names, k=1000)
    return "".join(f"{name}. {_FILLER * 4}\n" for name in names)
