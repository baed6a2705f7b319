"""Generate one process's part of the load: open-loop arrivals, timed from their scheduled send.

A call is sent on schedule whether or not earlier ones were answered. A generator that waited would
send the fewest calls while the server is slowest, and hide its latency (coordinated omission).
"""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gevent
from gevent.pool import Group

from icdserve_loadtest.load.clients import MAX_IN_FLIGHT, GrpcLoadClient, HttpLoadClient, Reply
from icdserve_loadtest.load.config import LoadTestConfig, is_http_call
from icdserve_loadtest.load.samples import Sample, load_samples
from icdserve_loadtest.load.stats import NOT_SENT, OK, TIMED_OUT, RequestStats

StatsKey = tuple[int, float, str]
"""A call's step index, the start of its time slice within that step, and its kind."""
StepSummary = tuple[int, float, float]
"""A step's index, the generator's CPU utilization, and the seconds until its last reply."""


class LoadGenerator:
    """The load generator with the given `index`.

    `on_call` receives each call's kind, outcome and latency in seconds.
    """

    def __init__(
        self, config: LoadTestConfig, index: int, on_call: Callable[[str, str, float], None]
    ) -> None:
        self._config, self._on_call = config, on_call
        self._random = random.Random(f"{config.seed}/{index}")
        self._calls_per_note = {
            k: fraction / config.get_notes_per_call(k)
            for k, fraction in config.parse_call_fractions().items()
        }
        self._clients: dict[bool, GrpcLoadClient | HttpLoadClient] = {
            http: HttpLoadClient(config) if http else GrpcLoadClient(config)
            for http in set(map(is_http_call, self._calls_per_note))
        }
        model_languages = [client.fetch_languages() for client in self._clients.values()]
        self.samples, self.skipped_note_count = load_samples(config, model_languages[0])
        by_model = defaultdict(list)
        for sample in self._random.sample(self.samples, len(self.samples)):
            by_model[sample.model].append(sample)
        # A batch names one model, so the models are used in round-robin order.
        self._sample_cycles = itertools.cycle(list(map(itertools.cycle, by_model.values())))
        self._in_flight = Group()
        self._stats_by_key: dict[StatsKey, RequestStats] = defaultdict(RequestStats)
        self._last_replies: dict[int, float] = {}

    def run(self, steps: Sequence[Sequence[Any]], slice_seconds: float) -> list[StepSummary]:
        """Run `steps`, each an index, this process's notes per second and a duration in seconds."""
        start, finished_steps = time.perf_counter(), []
        for step_index, rate, seconds in steps:
            cpu, step_start = time.process_time(), time.perf_counter()
            for offset, kind in self._generate_arrivals(rate, seconds):
                _sleep_until(start + offset)
                key = (step_index, offset // slice_seconds * slice_seconds, kind)
                self._in_flight.spawn(self._send_call, key, start + offset)
            _sleep_until(start + seconds)
            cpu_fraction = (time.process_time() - cpu) / (time.perf_counter() - step_start)
            finished_steps.append((step_index, cpu_fraction, start))
            start += seconds
        self._in_flight.join()
        return [
            (n, cpu_fraction, self._last_replies.get(n, step_start) - step_start)
            for n, cpu_fraction, step_start in finished_steps
        ]

    def drain_stats(self) -> list[tuple[StatsKey, dict[str, Any]]]:
        """Return the statistics since the last call, as serializable pairs, and reset them."""
        drained, self._stats_by_key = self._stats_by_key, defaultdict(RequestStats)
        return [(key, vars(stats)) for key, stats in drained.items()]

    def close(self) -> None:
        """Cancel the calls in flight and close the clients."""
        self._in_flight.kill()
        for client in self._clients.values():
            client.close()

    def _generate_arrivals(self, rate: float, seconds: float) -> Iterator[tuple[float, str]]:
        """Yield the time offset and kind of each call of a Poisson process at `rate` notes/s."""
        kinds, weights = list(self._calls_per_note), list(self._calls_per_note.values())
        offset, calls_per_second = 0.0, rate * sum(weights)
        while (offset := offset + self._random.expovariate(calls_per_second)) < seconds:
            yield offset, self._random.choices(kinds, weights)[0]

    def _send_call(self, key: StatsKey, scheduled_time: float) -> None:
        kind, timeout = key[2], self._config.timeout
        samples: list[Sample] = list(
            itertools.islice(next(self._sample_cycles), self._config.get_notes_per_call(kind))
        )
        lag = time.perf_counter() - scheduled_time
        if lag >= timeout or len(self._in_flight) > MAX_IN_FLIGHT:
            reply, latency = Reply(NOT_SENT), timeout
        else:
            reply = self._clients[is_http_call(kind)].call(kind, samples, timeout - lag)
            latency = time.perf_counter() - scheduled_time
        outcome = TIMED_OUT if reply.outcome == OK and latency > timeout else reply.outcome
        self._last_replies[key[0]] = time.perf_counter()
        stats = self._stats_by_key[key]
        stats.record_call(outcome, len(samples), latency, lag)
        for stages in reply.timings:
            stats.record_stages(stages)
        self._on_call(kind, outcome, latency)


def _sleep_until(deadline: float) -> None:
    """Sleep until `deadline`, yielding even if late. A gevent timer may wake early, so loop."""
    gevent.sleep(max(deadline - time.perf_counter(), 0))
    while (remaining := deadline - time.perf_counter()) > 0:
        gevent.sleep(remaining)
