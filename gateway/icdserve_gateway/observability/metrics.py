"""Define the Prometheus metrics, aggregated over workers. No label value comes from a request."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from prometheus_client import Counter, Gauge, Histogram, generate_latest, multiprocess, values
from prometheus_client.registry import CollectorRegistry

from icdserve.result import Result

STAGES = ("queue", "segment", "match", "backbone", "merge")
_LATENCY_BUCKETS = (
    *(0.0005, 0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.075),
    *(0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
)
_INITIALIZED_STATUSES = ("OK", "RESOURCE_EXHAUSTED", "UNAVAILABLE", "DEADLINE_EXCEEDED", "INTERNAL")


class Metrics:
    """Each metric attribute is a function from label values to that time series."""

    def __init__(self, directory: Path) -> None:
        """Store the workers' values in files under `directory`, so that they outlive a worker."""
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = self._directory = str(directory)
        get_pid = cache(os.getpid)  # Called at every metric update.
        os.register_at_fork(after_in_child=get_pid.cache_clear)
        values.ValueClass = values.MultiProcessValue(get_pid)  # type: ignore[no-untyped-call]
        request_labels = ["protocol", "method"]
        self.requests = _create_counter("requests", "Finished calls.", [*request_labels, "status"])
        self.request_seconds = _create_histogram(
            "request_duration_seconds",
            "Time of successful calls.",
            request_labels,
            _LATENCY_BUCKETS,
        )
        self.in_flight = _create_gauge("in_flight_requests", "Open calls.", ["protocol"], "livesum")
        self.admitted_tokens = _create_gauge(
            "admitted_tokens", "Tokens queued or being coded.", ["lane"], "livesum"
        )
        self.shed = _create_counter("shed", "Calls rejected for overload.", ["lane"])
        self.notes = _create_counter("notes", "Notes by outcome.", ["model", "outcome"])
        self.stage_seconds = _create_histogram(
            "stage_duration_seconds",
            "A note's time in each stage.",
            ["lane", "stage"],
            (0.0001, 0.00025, *_LATENCY_BUCKETS),
        )
        self.note_tokens = _create_histogram(
            "note_tokens", "Tokens in a note.", ["model"], [4**n for n in range(2, 11)]
        )
        self.unknown_tokens = _create_counter(
            "unknown_tokens", "Tokens not in the vocabulary.", ["model"]
        )
        self.note_codes = _create_histogram(
            "note_codes", "Accepted codes of a note.", ["model"], (0, 1, 2, 4, 8, 16, 32, 64)
        )
        self.batch_windows = _create_histogram(
            "batch_windows", "Windows in a backbone call.", ["model"], (1, 2, 4, 8, 16, 32)
        )
        self.model_ready = _create_gauge(
            "model_ready", "1 if the model can serve requests.", ["model"], "livemin"
        )
        self.model_version = _create_gauge(
            "model_version", "The version served.", ["model"], "livemin"
        )
        self.target_version = _create_gauge(
            "model_wanted_version", "The newest or pinned version on disk.", ["model"], "livemax"
        )
        self.mismatches = _create_counter(
            "version_mismatches", "Triton responses with an unexpected weights digest.", ["model"]
        )
        self.replicas = _create_gauge(
            "triton_replicas", "Triton replicas.", ["state"], "livemostrecent"
        )
        self.triton_failures = _create_counter(
            "triton_failures", "Failed calls to Triton.", ["status"]
        )
        self.restarts = _create_counter("restarts", "Processes replaced after dying.", ["process"])

    def initialize_request_counters(self, protocol: str, method: str) -> None:
        """Create the request counters at 0, so that `rate()` sees their first increment."""
        for status in _INITIALIZED_STATUSES:
            self.requests(protocol, method, status)

    def record_coded_note(
        self, model: str, lane: str, result: Result, token_count: int, unknown_count: int
    ) -> None:
        """Count a coded note, with its length, unknown tokens, codes and stage durations."""
        self.notes(model, "coded").inc()
        self.note_tokens(model).observe(token_count)
        self.unknown_tokens(model).inc(unknown_count)
        self.note_codes(model).observe(len(result.codes))
        for stage in STAGES:
            self.stage_seconds(lane, stage).observe(result.timings.get(stage, 0.0))

    def mark_process_dead(self, pid: int) -> None:
        """Remove the live gauges of the exited worker `pid`."""
        multiprocess.mark_process_dead(pid, self._directory)  # type: ignore[no-untyped-call]

    def render_text(self) -> bytes:
        """Return all workers' metrics in Prometheus's text format."""
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry, self._directory)  # type: ignore[no-untyped-call]
        return generate_latest(registry)


def _create_metric(
    metric_type: Any, name: str, help: str, labels: list[str], **options: Any
) -> Any:
    return cache(metric_type(f"icdserve_{name}", help, labels, registry=None, **options).labels)


def _create_counter(name: str, help: str, labels: list[str]) -> Any:
    return _create_metric(Counter, name, help, labels)


def _create_gauge(name: str, help: str, labels: list[str], multiprocess_mode: str) -> Any:
    return _create_metric(Gauge, name, help, labels, multiprocess_mode=multiprocess_mode)


def _create_histogram(name: str, help: str, labels: list[str], buckets: Sequence[float]) -> Any:
    return _create_metric(Histogram, name, help, labels, buckets=buckets)
