"""Define every setting of `icdserve serve` once: each field is a flag and a variable."""

# ruff: noqa: RUF009  (`_define_setting` makes a dataclass field)

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from icdserve.errors import InputError

LOCAL_TRITON = "local"
_PORT_RANGE = (0, 65_535)


def _define_setting(
    default: object, group: str, help: str, bounds: tuple[float | None, float | None] = (None, None)
) -> Any:
    return field(default=default, metadata={"group": group, "help": help, "bounds": bounds})


@dataclass(frozen=True)
class Settings:
    model: list[Path] | None = _define_setting(
        None,
        "Models",
        "A model directory, a version directory, or a repository of models. Repeat it to serve "
        "several; a note's language then selects one. Without it, the default English model.",
    )
    poll_seconds: float = _define_setting(
        1.0, "Models", "How often to poll for new versions and Triton replicas.", (0.05, 5)
    )
    triton: str | None = _define_setting(
        None,
        "Triton",
        "HOST:PORT of Triton's gRPC service, several joined by commas, or 'local' to start "
        "Triton here. Without it, models run in process.",
    )
    triton_tls: bool = _define_setting(
        False, "Triton", "Use TLS; implied by the three files below."
    )
    triton_tls_ca: Path | None = _define_setting(None, "Triton", "The CA of Triton's certificate.")
    triton_tls_cert: Path | None = _define_setting(
        None, "Triton", "The client certificate for Triton."
    )
    triton_tls_key: Path | None = _define_setting(None, "Triton", "That certificate's key.")

    host: str = _define_setting("127.0.0.1", "Listening", "The IP address to listen on.")
    grpc_port: int = _define_setting(
        50051, "Listening", "The gRPC port; 0 takes a free one.", _PORT_RANGE
    )
    http_port: int = _define_setting(
        8080, "Listening", "The HTTP port; 0 takes a free one.", _PORT_RANGE
    )
    admin_port: int | None = _define_setting(
        None, "Listening", "A plain HTTP port with only probes and metrics.", _PORT_RANGE
    )
    max_connection_age: int = _define_setting(
        300, "Listening", "Seconds until a client reconnects, and so finds new replicas.", (1, None)
    )
    drain_seconds: int = _define_setting(
        2, "Listening", "How long to keep serving after SIGTERM, while unready.", (0, None)
    )
    grace_seconds: int = _define_setting(
        20, "Listening", "How long calls in flight then have to finish.", (1, None)
    )

    api_keys_file: Path | None = _define_setting(
        None, "Access", "A file with one NAME:KEY on each line."
    )
    api_keys: str | None = _define_setting(None, "Access", "NAME:KEY pairs, joined by commas.")
    tls_cert: Path | None = _define_setting(
        None, "Access", "The certificate for gRPC and HTTP, as PEM."
    )
    tls_key: Path | None = _define_setting(None, "Access", "That certificate's key.")
    tls_client_ca: Path | None = _define_setting(
        None, "Access", "Require client certificates that this CA signed."
    )
    allow_unauthenticated: bool = _define_setting(
        False, "Access", "Listen beyond loopback with neither keys nor client certificates."
    )

    workers: int | None = _define_setting(
        None, "Load", "Worker processes. By default, one for each CPU allowed.", (1, 256)
    )
    max_tokens: int = _define_setting(
        250_000, "Load", "Interactive tokens that a worker holds before it sheds.", (1, None)
    )
    max_bulk_tokens: int = _define_setting(
        1_000_000, "Load", "Bulk tokens that a worker holds before it sheds.", (1, None)
    )
    max_streams: int = _define_setting(64, "Load", "Open streams for each worker.", (1, None))
    timeout_seconds: float = _define_setting(
        60.0, "Load", "The timeout of one note, including its time in the queue.", (0.001, 3600)
    )

    log_level: Literal["debug", "info", "warning", "error"] = _define_setting(
        "info", "Observability", "The minimum level that is logged."
    )
    audit: bool = _define_setting(
        True, "Observability", "Log one line for each call, at any level."
    )
    otlp_endpoint: str | None = _define_setting(
        None, "Observability", "Send traces to this OTLP/HTTP collector, as http://HOST:4318."
    )
    trace_ratio: float = _define_setting(
        1.0,
        "Observability",
        "The fraction of calls traced, unless the caller made the sampling decision.",
        (0, 1),
    )

    def __post_init__(self) -> None:
        if not (self.address.is_loopback or self.authenticates or self.allow_unauthenticated):
            raise InputError(
                f"Listening on {self.host} would let anyone on the network send notes. Set "
                "--api-keys-file or --tls-client-ca, or else --allow-unauthenticated."
            )
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise InputError("TLS needs both --tls-cert and --tls-key.")
        if self.triton == LOCAL_TRITON and self.uses_triton_tls:
            raise InputError("A local Triton listens on loopback without TLS. Drop --triton-tls*.")
        if self.otlp_endpoint and not self.otlp_endpoint.startswith(("http://", "https://")):
            raise InputError("--otlp-endpoint is a URL, such as http://collector:4318.")
        if self.triton and self.triton != LOCAL_TRITON:
            split_addresses(self.triton)

    @property
    def address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        try:
            return ipaddress.ip_address("127.0.0.1" if self.host == "localhost" else self.host)
        except ValueError:
            raise InputError(f"--host is {self.host!r}; it must be an IP address.") from None

    @property
    def authenticates(self) -> bool:
        return bool(self.api_keys or self.api_keys_file or self.tls_client_ca)

    @property
    def uses_triton_tls(self) -> bool:
        files = (self.triton_tls_ca, self.triton_tls_cert, self.triton_tls_key)
        return self.triton_tls or any(files)

    @property
    def traces_url(self) -> str | None:
        base = (self.otlp_endpoint or "").rstrip("/").removesuffix("/v1/traces")
        return f"{base}/v1/traces" if base else None


def split_addresses(addresses: str) -> list[tuple[str, int]]:
    """Parse the comma-separated HOST:PORT `addresses` into pairs. Raises InputError."""
    pairs = [address.strip().rpartition(":") for address in addresses.split(",")]
    if not all(
        host and "/" not in host and port.isdecimal() and int(port) <= _PORT_RANGE[1]
        for host, _, port in pairs
    ):
        raise InputError(f"--triton is {addresses!r}; it must be HOST:PORT or '{LOCAL_TRITON}'.")
    return [(host.strip("[]"), int(port)) for host, _, port in pairs]


def join_address(host: object, port: int) -> str:
    """Format `host` and `port` as HOST:PORT, with brackets around an IPv6 address."""
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"
