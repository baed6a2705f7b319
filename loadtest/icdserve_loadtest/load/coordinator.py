"""Coordinate a load test: divide each step among the generators, and merge their statistics."""

import sys
from collections.abc import Callable
from typing import Any

from gevent.queue import Empty, Queue

from icdserve.errors import UnavailableError
from icdserve_loadtest.load import load_shapes
from icdserve_loadtest.load.config import LoadTestConfig
from icdserve_loadtest.load.load_shapes import Step
from icdserve_loadtest.load.results import LoadTestResults

_WARM_UP_STEP = -1
_TIMELINE_POINTS = 240
# Long enough for a generator to read its notes.
_GENERATOR_TIMEOUT_SECONDS = 120


class LoadCoordinator:
    """Drives `generator_count` generators, to which `send` broadcasts a command."""

    def __init__(
        self, config: LoadTestConfig, generator_count: int, send: Callable[[dict[str, Any]], None]
    ) -> None:
        self.results = LoadTestResults(config)
        self._config, self._generator_count, self._send = config, generator_count, send
        self._messages: Queue[dict[str, Any]] = Queue()

    def run(self) -> None:
        """Wait for the generators, then run the configured shape into `results`."""
        results = self.results
        for ready in self._wait_for_generators(_GENERATOR_TIMEOUT_SECONDS):
            results.lengths, results.models = ready["lengths"], ready["models"]
            results.skipped_note_count = ready["skipped_note_count"]
        load_shapes.run_shape(self._config, self._run_steps)
        results.stopped = ""

    def handle_message(self, message: dict[str, Any]) -> None:
        """Merge a statistics `message`, or queue any other, which means that its sender is idle."""
        if "all_stats" not in message:
            self._messages.put(message)
        for (step_index, start, kind), counts in message.get("all_stats", ()):
            if step_index != _WARM_UP_STEP:
                self.results.steps[step_index].slices[start, kind].merge(counts)

    def _run_steps(self, steps: list[Step]) -> bool:
        config, results = self._config, self.results
        numbered = []
        if config.warm_up and not results.steps:
            numbered.append((_WARM_UP_STEP, Step(steps[0].rate, config.warm_up)))
        numbered += [(results.add_step(step), step) for step in steps]
        seconds = sum(step.seconds for _, step in numbered)
        generator_steps = [
            (n, step.rate / self._generator_count, step.seconds) for n, step in numbered
        ]
        rates = ", ".join(dict.fromkeys(f"{step.rate:,.0f}" for step in steps))
        print(f"Offering {rates} notes/s for {seconds:,.0f} s.", file=sys.stderr, flush=True)
        self._send({"steps": generator_steps, "slice_seconds": max(1, seconds // _TIMELINE_POINTS)})
        for done in self._wait_for_generators(
            seconds + config.timeout + _GENERATOR_TIMEOUT_SECONDS
        ):
            for step_index, cpu_fraction, elapsed_seconds in done["summaries"]:
                if step_index != _WARM_UP_STEP:
                    step_result = results.steps[step_index]
                    step_result.generator_cpu = max(step_result.generator_cpu, cpu_fraction)
                    step_result.elapsed_seconds = max(step_result.elapsed_seconds, elapsed_seconds)
        return bool(results.summarize_step(results.steps[-1])["met"])

    def _wait_for_generators(self, timeout: float) -> list[dict[str, Any]]:
        messages = []
        for _ in range(self._generator_count):
            try:
                messages.append(self._messages.get(timeout=timeout))
            except Empty:
                raise UnavailableError(
                    "A load generator stopped responding. See its log."
                ) from None
            if "error" in messages[-1]:
                raise UnavailableError(messages[-1]["error"])
        return messages
