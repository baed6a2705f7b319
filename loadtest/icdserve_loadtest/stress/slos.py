"""Check the stress test's measurements against the gateway's SLOs, and format the results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from icdserve_loadtest.stress.client import RunStats

_REJECTED = "RESOURCE_EXHAUSTED"


@dataclass(frozen=True)
class SloResult:
    """One row of the report: an SLO, its measurement as text, and whether it is met."""

    slo: str
    measured: str
    is_met: bool | None = None
    """None for a reference measurement, which has no target."""


def check_tail_latency(arrivals: str, idle: RunStats, loaded: RunStats) -> SloResult:
    """Compare the p99 of `loaded`, with the pattern `arrivals`, to the median of `idle`."""
    p99 = loaded.compute_latency_ms(0.99)
    ratio = p99 / idle.compute_latency_ms(0.5)
    return _create_result(
        f"At 70% of capacity, {arrivals} arrivals, p99 is at most 5 times the idle median",
        f"{p99:.1f} ms, {ratio:.1f} times, at {loaded.compute_goodput():,.0f} calls/s",
        ratio <= 5,
        loaded.count_errors(),
    )


def check_priority(workload: str, idle: RunStats, busy: RunStats, bulk: RunStats) -> SloResult:
    """Compare the p99 of `busy`, measured during the `bulk` run named `workload`, to `idle`."""
    p99 = busy.compute_latency_ms(0.99)
    ratio = p99 / idle.compute_latency_ms(0.99)
    return _create_result(
        f"Beside {workload}, p99 is under 2 times idle",
        f"{p99:.1f} ms, {ratio:.2f} times; bulk at {bulk.compute_goodput():,.1f} notes/s",
        ratio < 2,
        busy.count_errors() + bulk.count_errors(),
    )


def check_goodput(token_count: int, rounds: Sequence[tuple[RunStats, RunStats]]) -> SloResult:
    """Compare the goodput in `rounds`, each a run at capacity and a run at three times that."""
    ratios = [overload.compute_goodput() / peak.compute_goodput() for peak, overload in rounds]
    offered = median(overload.offered_rate / peak.compute_goodput() for peak, overload in rounds)
    ratio = median(ratios)
    return _create_result(
        f"At 3 times capacity in {token_count:,}-token notes, goodput is above 90% of it",
        f"{ratio:.0%} ({min(ratios):.0%} to {max(ratios):.0%}), with {offered:.1f} times offered",
        ratio > 0.9 and offered > 2.9,
        sum(overload.count_errors(_REJECTED) for _, overload in rounds),
    )


def check_rejections(overload: RunStats) -> SloResult:
    """Check the latency of the calls that the gateway rejected in `overload`."""
    slo = "The excess is rejected at once (p99 under 100 ms)"
    if not (count := overload.count_calls(_REJECTED)):
        return SloResult(slo, "not measured: the run did not fill the queue")
    p50, p99 = (overload.compute_latency_ms(quantile, _REJECTED) for quantile in (0.5, 0.99))
    measured = f"{count:,} rejected: median {p50:.1f} ms, p99 {p99:.1f} ms"
    return _create_result(slo, measured, p99 < 100, overload.count_errors(_REJECTED))


def check_memory_growth(
    workload: str, before_mb: float, after_mb: float, error_count: int = 0
) -> SloResult:
    """Compare the worker's private memory before and after `workload`."""
    return _create_result(
        f"Memory is flat {workload} (within 10%)",
        f"{before_mb:.0f} MB after warm-up, {after_mb:.0f} MB at the end",
        after_mb < 1.1 * before_mb,
        error_count,
    )


def check_length_scaling(runs: Mapping[str, tuple[RunStats, RunStats]]) -> SloResult:
    """Compare the minimum latencies in `runs`: by input, a note and one ten times as long."""
    ratios = {
        name: long.compute_latency_ms(0) / short.compute_latency_ms(0)
        for name, (short, long) in runs.items()
    }
    return _create_result(
        "A worst-case note 10 times as long takes under 20 times as long",
        ", ".join(f"{name} {ratio:.1f}" for name, ratio in ratios.items()),
        all(ratio < 20 for ratio in ratios.values()),
        sum(stats.count_errors() for pair in runs.values() for stats in pair),
    )


def check_failure_detection(seconds: float) -> SloResult:
    """Check the `seconds` that the gateway took to report a suspended Triton as unready."""
    return SloResult("Unready within 10 s of Triton freezing", f"{seconds:.1f} s", seconds < 10)


def check_worker_memory(one_worker_mb: float, two_workers_mb: float, speedup: float) -> SloResult:
    """Check the memory that a second worker adds, and report its `speedup`."""
    added_mb = two_workers_mb - one_worker_mb
    return SloResult(
        "A second worker (in process) adds at most 150 MB",
        f"{added_mb:.0f} MB on {one_worker_mb:.0f} MB, and {speedup:.2f} times the notes/s",
        added_mb <= 150,
    )


def format_results(setup: str, results: Sequence[SloResult]) -> str:
    """Return the paragraph `setup`, followed by `results` as a Markdown table."""
    verdicts = {True: "yes", False: "**no**", None: ""}
    rows = [f"| {each.slo} | {each.measured} | {verdicts[each.is_met]} |" for each in results]
    return "\n".join([setup, "", "| SLO | measured | met |", "|---|---|---|", *rows])


def _create_result(slo: str, measured: str, is_on_target: bool, error_count: int) -> SloResult:
    """Return a result that is met only if `is_on_target` and no call failed unexpectedly."""
    suffix = f"; {error_count:,} errors" if error_count else ""
    return SloResult(slo, measured + suffix, is_on_target and not error_count)
