"""Accumulate mergeable request statistics, in memory that does not grow with the call count."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

OK = "OK"
TIMED_OUT = "DEADLINE_EXCEEDED"
NOT_SENT = "NOT_SENT"
# A histogram's buckets are each 1% wider than the last.
_BUCKET_GROWTH = 1.01
_MIN_SECONDS = 1e-6


@dataclass
class RequestStats:
    """Outcome counts and latency histograms of a set of calls."""

    outcomes: Counter[str] = field(default_factory=Counter)
    latency: Counter[int] = field(default_factory=Counter)
    lag: Counter[int] = field(default_factory=Counter)
    """The delay from each scheduled send to the actual one."""
    stages: dict[str, float] = field(default_factory=dict)
    """The gateway's own seconds, summed over `notes["timed"]` notes."""
    notes: Counter[str] = field(default_factory=Counter)

    @classmethod
    def merge_all(cls, all_stats: Iterable[Self]) -> Self:
        """Return the sum of `all_stats`."""
        total = cls()
        for stats in all_stats:
            total.merge(vars(stats))
        return total

    def merge(self, counts: Mapping[str, Mapping[Any, float]]) -> None:
        """Add `counts`, the `vars()` of another instance, which is how generators send one."""
        for name, other in counts.items():
            own = getattr(self, name)
            for key, count in other.items():
                own[key] = own.get(key, 0) + count

    def record_call(self, outcome: str, note_count: int, latency: float, lag: float) -> None:
        """Record a call of `note_count` notes, with its `latency` and send `lag` in seconds."""
        self.outcomes[outcome] += 1
        self.lag[compute_bucket(lag)] += 1
        self.notes["coded"] += note_count * (outcome == OK)
        # Counting fast rejections, or omitting timeouts, would bias the percentiles downwards.
        if outcome in (OK, TIMED_OUT, NOT_SENT):
            self.latency[compute_bucket(latency)] += 1

    def record_stages(self, stages: Mapping[str, float]) -> None:
        """Record the gateway's seconds by stage for one note."""
        self.notes["timed"] += 1
        self.merge({"stages": stages})

    @property
    def calls(self) -> int:
        """The number of calls recorded."""
        return self.outcomes.total()

    @property
    def failures(self) -> dict[str, int]:
        """The number of calls by outcome, except OK."""
        return {outcome: n for outcome, n in self.outcomes.most_common() if outcome != OK}


def compute_percentile_ms(histogram: Counter[int], fraction: float) -> float | None:
    """Return the upper edge of the bucket at the quantile `fraction`, or None if there is none."""
    remaining = fraction * histogram.total()
    for bucket in sorted(histogram):
        remaining -= histogram[bucket]
        if remaining <= 0:
            return round(1000 * _BUCKET_GROWTH**bucket, 3)
    return None


def compute_bucket(seconds: float) -> int:
    """Return the index of the histogram bucket that contains `seconds`."""
    return math.ceil(math.log(max(seconds, _MIN_SECONDS), _BUCKET_GROWTH))
