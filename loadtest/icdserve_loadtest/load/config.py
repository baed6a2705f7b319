"""Define each setting of a load test once, as a flag of both `icdserve loadtest` and Locust."""

import math
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import urlsplit

from icdserve.errors import InputError

DEFAULT_SECONDS_BY_SHAPE = {
    "steady": 60.0,
    "ramp": 120.0,
    "spike": 60.0,
    "soak": 3600.0,
    "search": 10.0,
}
"""Each shape's default duration."""
SINGLE_CALLS = ("grpc", "http")
CALLS = (*SINGLE_CALLS, "batch", "stream", "http-batch")
LOCUST_PREFIX = "icd_"
SLO_MISSED_EXIT_STATUS = 3
"""The exit status of a test that ran and missed its SLO."""


def _define_flag(default: object, help: str, minimum: float = 0, maximum: float = 1e6) -> Any:
    return field(default=default, metadata={"help": help, "range": (minimum, maximum)})


@dataclass(frozen=True)
class LoadTestConfig:
    """The validated settings of a load test. Each field is a command-line flag."""

    server: str = _define_flag("", "HOST:PORT of the gateway's gRPC service.")
    http: str = _define_flag("", "The URL of its HTTP service, for HTTP calls.")
    server_model: str = _define_flag("", "Send every note to this one of its models.")
    tls: bool = _define_flag(False, "Use TLS for gRPC; implied by the three files below.")
    tls_ca: str = _define_flag("", "Trust this authority's PEM file.")
    tls_cert: str = _define_flag("", "A client certificate, for mutual TLS.")
    tls_key: str = _define_flag("", "Its key.")
    connections: int = _define_flag(
        8, "gRPC connections of each generator to each gateway.", 1, 256
    )

    shape: str = _define_flag("steady", f"One of: {', '.join(DEFAULT_SECONDS_BY_SHAPE)}.")
    rate: float = _define_flag(
        50.0, "Notes per second: a ramp's maximum, a spike's base or a search's start.", 0.1
    )
    duration: float = _define_flag(
        0.0, "Seconds; for a search, of each trial. 0 means the shape's default."
    )
    warm_up: float = _define_flag(2.0, "Seconds of load that come first and are not counted.")
    calls: str = _define_flag(
        "grpc", f"Weights of the call kinds, such as grpc=8,stream=2. Kinds: {', '.join(CALLS)}."
    )
    batch_size: int = _define_flag(16, "Notes in a batch or a stream.", 1, 256)
    timeout: float = _define_flag(
        10.0, "Seconds after its scheduled send at which a call fails.", 0.001
    )
    notes: str = _define_flag(
        "", "A file or directory of your own notes, as `icdserve code` reads them."
    )
    text_column: str = _define_flag("", "Their column or JSON field of text.")
    encoding: str = _define_flag("", "Their encoding, if not UTF-8.")
    seed: int = _define_flag(0, "Seeds the arrival times and the order of notes.", 0, 2**32)

    p99_ms: float = _define_flag(250.0, "The objective for the p99 of single notes.", 0.001)
    error_budget: float = _define_flag(
        0.001, "The fraction of calls that may fail, from 0 to 1.", 0, 1
    )
    notes_per_day: int = _define_flag(1_000_000, "The volume to count replicas for.", 1, 1e12)
    peak_factor: float = _define_flag(4.0, "The busiest hour's rate over the day's mean.", 1, 24)
    replicas: int = _define_flag(1, "Gateway replicas under test.", 1)
    out: str = _define_flag(
        "", "The directory for report.json and report.html; by default under runs/."
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, (minimum, maximum) = getattr(self, setting.name), setting.metadata["range"]
            if setting.type in (int, float) and not minimum <= value <= maximum:
                name = format_flag(setting.name)
                raise InputError(f"{name} is {value}; it must be from {minimum} to {maximum:,.0f}.")
        if self.shape not in DEFAULT_SECONDS_BY_SHAPE:
            shapes = ", ".join(DEFAULT_SECONDS_BY_SHAPE)
            raise InputError(f"--shape is {self.shape!r}; it must be one of {shapes}.")
        if self.http and not _is_root_url(self.http):
            raise InputError("--http is a URL with no path, such as http://localhost:8080.")
        if "://" in self.server and not self.server.startswith("dns:"):
            raise InputError("--server is gRPC's HOST:PORT. A URL goes in --http.")
        self.parse_call_fractions()

    @property
    def seconds(self) -> float:
        """The test's duration, which defaults to that of its shape."""
        return self.duration or DEFAULT_SECONDS_BY_SHAPE[self.shape]

    def parse_call_fractions(self) -> dict[str, float]:
        """Return the fraction of the notes that each kind of call sends, parsed from `calls`."""
        weights = {}
        for entry in self.calls.lower().replace(" ", "").split(","):
            kind, _, weight = entry.partition("=")
            try:
                weights[kind] = float(weight or 1)
            except ValueError:
                weights[kind] = math.nan
            if kind not in CALLS or not 0 < weights[kind] < math.inf:
                raise InputError(
                    f"--calls has {entry!r}. Write KIND or KIND=WEIGHT, with a weight above 0 and "
                    f"one of these kinds: {', '.join(CALLS)}."
                )
        return {kind: weight / sum(weights.values()) for kind, weight in weights.items()}

    def get_notes_per_call(self, kind: str) -> int:
        """Return the number of notes in one call of `kind`."""
        return 1 if kind in SINGLE_CALLS else self.batch_size

    def check_addresses(self) -> None:
        """Raise InputError if a kind of call lacks its server address."""
        for kind in self.parse_call_fractions():
            flag = "http" if is_http_call(kind) else "server"
            if not getattr(self, flag):
                raise InputError(f"Calls of the kind {kind} need {format_flag(flag)}.")


def is_http_call(kind: str) -> bool:
    """Return whether calls of `kind` use HTTP."""
    return kind.startswith("http")


def format_flag(name: str) -> str:
    """Return the command-line flag of the setting `name`."""
    return "--" + name.replace("_", "-")


def _is_root_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return is_valid and url.path in ("", "/") and not url.username
