"""Generate the sequence of request rates for each load shape."""

from collections.abc import Callable
from typing import NamedTuple

from icdserve_loadtest.load.config import LoadTestConfig

_RAMP_STEPS = 8
_SOAK_STEPS = 12
_SPIKE_FACTOR = 5
_SEARCH_TRIALS = 12
_SEARCH_PRECISION = 1.06
_MIN_RATE = 1.0


class Step(NamedTuple):
    """A constant `rate` in notes per second, held for `seconds`."""

    rate: float
    seconds: float


def run_shape(config: LoadTestConfig, run_steps: Callable[[list[Step]], bool]) -> None:
    """Run the steps of `config.shape`.

    `run_steps` runs steps back to back, and returns whether the last one met the SLO.
    """
    rate, seconds = config.rate, config.seconds
    match config.shape:
        case "steady":
            run_steps([Step(rate, seconds)])
        case "ramp":
            rates = (rate * (n + 1) / _RAMP_STEPS for n in range(_RAMP_STEPS))
            run_steps([Step(each, seconds / _RAMP_STEPS) for each in rates])
        case "spike":
            base = Step(rate, seconds * 0.4)
            run_steps([base, Step(rate * _SPIKE_FACTOR, seconds * 0.2), base])
        case "soak":
            run_steps([Step(rate, seconds / _SOAK_STEPS)] * _SOAK_STEPS)
        case "search":
            _search_capacity(rate, lambda trial: run_steps([Step(trial, seconds)]))


def _search_capacity(rate: float, meets_slo: Callable[[float], bool]) -> None:
    """Double or halve `rate` until two rates bracket the capacity, then bisect them."""
    passing_rate = failing_rate = 0.0
    for _ in range(_SEARCH_TRIALS):
        passing_rate, failing_rate = (
            (rate, failing_rate) if meets_slo(rate) else (passing_rate, rate)
        )
        if passing_rate and failing_rate:
            if failing_rate / passing_rate <= _SEARCH_PRECISION:
                return
            rate = (passing_rate * failing_rate) ** 0.5
        elif (rate := rate * 2 if passing_rate else rate / 2) < _MIN_RATE:
            return
