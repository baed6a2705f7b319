"""Configure gRPC channels: from a client to the gateway, and from the gateway to Triton."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import grpc

from icdserve.errors import InputError
from icdserve.rpc.messages import KEEPALIVE_SECONDS

CHANNEL_OPTIONS: list[tuple[str, int | str]] = [
    # Otherwise an http_proxy variable would send patient data through that proxy.
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", KEEPALIVE_SECONDS * 1000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


@dataclass(frozen=True, slots=True)
class Tls:
    """Paths of PEM files for a TLS connection.

    Without `ca`, public certificate authorities are trusted. `cert` and `key` enable mutual TLS.
    """

    ca: Path | str | None = None
    cert: Path | str | None = None
    key: Path | str | None = None

    @classmethod
    def from_options(cls, enabled: bool, *files: Path | str | None) -> Self | None:
        """Return the settings for `files` (ca, cert, key), or None for a plaintext connection.

        TLS is used if `enabled` is true or any file is given.
        """
        return cls(*(file or None for file in files)) if enabled or any(files) else None

    def credentials(self) -> grpc.ChannelCredentials:
        """Load the files as channel credentials. Raise `InputError` if one is invalid."""
        if (self.cert is None) != (self.key is None):
            raise InputError("Mutual TLS needs both a certificate and its key.")
        files = (self.ca, self.key, self.cert)
        contents = [Path(file).read_bytes() if file else None for file in files]
        self._check_files()
        return grpc.ssl_channel_credentials(*contents)

    def _check_files(self) -> None:
        """Validate the files, since gRPC reports an invalid one only as a failed connection."""
        context, problem = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ""
        try:
            if self.ca:
                problem = f"{self.ca} holds no PEM certificate."
                context.load_verify_locations(self.ca)
            if self.cert:
                problem = (
                    f"{self.cert} and {self.key} are not a PEM certificate and its unencrypted key."
                )
                context.load_cert_chain(self.cert, self.key, password="")
        except ssl.SSLError:
            raise InputError(problem) from None
