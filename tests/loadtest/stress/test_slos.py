"""Test each SLO check just inside its target, just outside it, and with a failed call."""

import pytest

from icdserve_loadtest.stress import slos
from icdserve_loadtest.stress.client import RunStats


def create_stats(latency_ms, call_count=100, offered_rate=0, **counts_by_status):
    stats = RunStats(seconds=1, offered_rate=offered_rate)
    for status, count in {"OK": call_count, **counts_by_status}.items():
        for _ in range(count):
            stats.record_call(status, latency_ms / 1000)
    return stats


IDLE = create_stats(10)
FAILING = create_stats(10, RESOURCE_EXHAUSTED=5, INTERNAL=1, offered_rate=300)


@pytest.mark.parametrize(
    ("check", "arguments", "expected"),
    [
        (slos.check_tail_latency, ("even", IDLE, create_stats(49)), True),
        (slos.check_tail_latency, ("even", IDLE, create_stats(51)), False),
        (slos.check_tail_latency, ("even", IDLE, create_stats(10, call_count=0)), False),
        (slos.check_tail_latency, ("even", IDLE, FAILING), False),
        (slos.check_priority, ("bulk", IDLE, create_stats(19), IDLE), True),
        (slos.check_priority, ("bulk", IDLE, create_stats(21), IDLE), False),
        (slos.check_priority, ("bulk", IDLE, IDLE, FAILING), False),
        (slos.check_goodput, (1000, [(IDLE, create_stats(10, 91, 300))]), True),
        (slos.check_goodput, (1000, [(IDLE, create_stats(10, 89, 300))]), False),
        (slos.check_goodput, (1000, [(IDLE, create_stats(10, 100, 280))]), False),
        (slos.check_goodput, (1000, [(IDLE, FAILING)]), False),
        (slos.check_rejections, (create_stats(98, RESOURCE_EXHAUSTED=5),), True),
        (slos.check_rejections, (create_stats(101, RESOURCE_EXHAUSTED=5),), False),
        (slos.check_rejections, (FAILING,), False),
        (slos.check_rejections, (IDLE,), None),
        (slos.check_memory_growth, ("idle", 100, 109), True),
        (slos.check_memory_growth, ("idle", 100, 111), False),
        (slos.check_memory_growth, ("idle", 100, 100, 1), False),
        (slos.check_length_scaling, ({"text": (IDLE, create_stats(190))},), True),
        (slos.check_length_scaling, ({"text": (IDLE, create_stats(210))},), False),
        (slos.check_length_scaling, ({"text": (IDLE, FAILING)},), False),
        (slos.check_failure_detection, (9.9,), True),
        (slos.check_failure_detection, (10.1,), False),
        (slos.check_worker_memory, (300, 449, 2), True),
        (slos.check_worker_memory, (300, 451, 2), False),
    ],
)
def test_verdict_follows_the_target(check, arguments, expected):
    assert check(*arguments).is_met is expected
