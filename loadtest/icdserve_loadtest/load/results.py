"""Aggregate a load test's measurements, and check them against the SLO."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from icdserve_loadtest.load.config import SINGLE_CALLS, LoadTestConfig
from icdserve_loadtest.load.load_shapes import Step
from icdserve_loadtest.load.stats import NOT_SENT, RequestStats, compute_percentile_ms

TARGET_UTILIZATION = 0.7
_MAX_GENERATOR_CPU = 0.85
_MAX_LAG_MS = 5
_MIN_CALLS = 100
_PERCENTILES = {"p50_ms": 0.5, "p90_ms": 0.9, "p99_ms": 0.99, "max_ms": 1.0}


@dataclass
class StepResult:
    """The statistics of one step."""

    step: Step
    start: float
    """The seconds of load that precede this step."""
    slices: dict[tuple[float, str], RequestStats] = field(
        default_factory=lambda: defaultdict(RequestStats)
    )
    """By the start of the slice, and the kind of call."""
    generator_cpu: float = 0.0
    elapsed_seconds: float = 0.0
    """The seconds until the last reply, which exceed the step's duration under overload."""


class LoadTestResults:
    """The results of all the steps of the test that `config` describes."""

    def __init__(self, config: LoadTestConfig) -> None:
        self.config = config
        self.steps: list[StepResult] = []
        self.lengths: list[int] = []
        self.models: list[str] = []
        self.skipped_note_count = 0
        self.stopped = "The test was stopped before its end."
        kinds = list(config.parse_call_fractions())
        # Batches are not interactive, so their latency counts only if there are no single calls.
        self._slo_kinds = [kind for kind in kinds if kind in SINGLE_CALLS] or kinds

    def add_step(self, step: Step) -> int:
        """Append an empty result for `step`, and return its index."""
        self.steps.append(StepResult(step, sum(each.step.seconds for each in self.steps)))
        return len(self.steps) - 1

    def summarize_step(self, step_result: StepResult) -> dict[str, Any]:
        """Return the report's entry for `step_result`, with whether it met the SLO."""
        by_kind = {
            kind: RequestStats.merge_all(
                stats for (_, slice_kind), stats in step_result.slices.items() if slice_kind == kind
            )
            for kind in self.config.parse_call_fractions()
        }
        total_stats = RequestStats.merge_all(by_kind.values())
        slo_stats = RequestStats.merge_all(by_kind[kind] for kind in self._slo_kinds)
        summary = _summarize_outcomes(total_stats) | _compute_percentiles(slo_stats)
        p99, lag = summary["p99_ms"], compute_percentile_ms(total_stats.lag, 0.99) or 0.0
        is_lagging = lag > max(_MAX_LAG_MS, (p99 or 0) / 2) or NOT_SENT in total_stats.outcomes
        seconds = max(step_result.step.seconds, step_result.elapsed_seconds)
        if self.stopped and not step_result.elapsed_seconds:  # The step may be incomplete.
            seconds = min(seconds, 1 + max((start for start, _ in step_result.slices), default=0))
        return {
            "rate": round(step_result.step.rate, 2),
            "seconds": step_result.step.seconds,
            "coded": total_stats.notes["coded"],
            "coded_per_second": round(total_stats.notes["coded"] / seconds, 2),
            **summary,
            "met": p99 is not None
            and p99 <= self.config.p99_ms
            and summary["error_ratio"] <= self.config.error_budget,
            "stage_ms": {
                stage: round(1000 * seconds / slo_stats.notes["timed"], 4)
                for stage, seconds in slo_stats.stages.items()
            },
            "by_kind": {
                kind: _summarize_outcomes(each) | _compute_percentiles(each)
                for kind, each in by_kind.items()
            },
            "generator": {
                "cpu": round(step_result.generator_cpu, 2),
                "lag_p99_ms": lag,
                "overloaded": is_lagging or step_result.generator_cpu > _MAX_GENERATOR_CPU,
            },
        }

    def build_report(self) -> dict[str, Any]:
        """Return the content of `report.json`."""
        steps = [
            self.summarize_step(each) for each in self.steps if each.slices or not self.stopped
        ]
        combine = any if self.config.shape == "search" else all
        return {
            "plan": asdict(self.config),
            "met": not self.stopped and combine(step["met"] for step in steps),
            "stopped": self.stopped,
            "latency_of": self._slo_kinds,
            "models": self.models,
            "notes": {
                "count": len(self.lengths),
                "median_characters": round(statistics.median(self.lengths)),
                "mean_characters": round(statistics.mean(self.lengths)),
                "max_characters": max(self.lengths),
            },
            "sizing": None if self.stopped else self._estimate_replicas(steps),
            "warnings": list(self._list_warnings(steps)),
            "steps": steps,
            "timeline": [point for each in self.steps for point in self._build_timeline(each)],
        }

    def _build_timeline(self, step_result: StepResult) -> Iterable[dict[str, Any]]:
        for start in sorted({start for start, _ in step_result.slices}):
            all_stats = {
                kind: each
                for (slice_start, kind), each in step_result.slices.items()
                if slice_start == start
            }
            slo_stats = RequestStats.merge_all(
                all_stats[kind] for kind in self._slo_kinds if kind in all_stats
            )
            point = {"second": round(step_result.start + start, 3), "rate": step_result.step.rate}
            yield (
                point
                | _summarize_outcomes(RequestStats.merge_all(all_stats.values()))
                | _compute_percentiles(slo_stats)
            )

    def _estimate_replicas(self, steps: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
        """Return the report's sizing, from the highest rate below all that missed the SLO."""
        missed = min((step["rate"] for step in steps if not step["met"]), default=math.inf)
        sustained = max((step["rate"] for step in steps if step["rate"] < missed), default=0)
        if not sustained:
            return None
        config = self.config
        peak = config.notes_per_day / 86_400 * config.peak_factor
        limits = (step for step in steps if step["rate"] == missed)
        return {
            "sustained_rate": sustained,
            "limit_found": any(not step["generator"]["overloaded"] for step in limits),
            "peak_rate": round(peak, 2),
            "replicas": math.ceil(peak / (TARGET_UTILIZATION * sustained / config.replicas)) + 1,
        }

    def _list_warnings(self, steps: Sequence[dict[str, Any]]) -> Iterable[str]:
        if overloaded := [step for step in steps if step["generator"]["overloaded"]]:
            first = min(overloaded, key=lambda step: step["rate"])
            yield (
                f"The generator was a bottleneck at {first['rate']:,.0f} notes/s: it used "
                f"{first['generator']['cpu']:.0%} of a core, and its sends were "
                f"{first['generator']['lag_p99_ms']:,.1f} ms late at p99, which latency includes. "
                "Give it more --workers, or cores of its own."
            )
        if any(sum(s["by_kind"][k]["calls"] for k in self._slo_kinds) < _MIN_CALLS for s in steps):
            yield f"A step had under {_MIN_CALLS} timed calls, too few for a p99. Run longer."
        if self.skipped_note_count:
            yield f"{self.skipped_note_count:,} of your notes were empty or unreadable: skipped."


def _summarize_outcomes(stats: RequestStats) -> dict[str, Any]:
    ratio = sum(stats.failures.values()) / max(stats.calls, 1)
    return {"calls": stats.calls, "failures": stats.failures, "error_ratio": ratio}


def _compute_percentiles(stats: RequestStats) -> dict[str, Any]:
    return {
        name: compute_percentile_ms(stats.latency, fraction)
        for name, fraction in _PERCENTILES.items()
    }
