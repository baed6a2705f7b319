"""Run Uvicorn as one of several servers on a worker's event loop."""

import asyncio
import socket
import ssl
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from icdserve_gateway.settings import Settings

MAX_HEADER_BYTES = 64 * 1024
# Longer than the idle timeout of common proxies, so that they close first.
_IDLE_TIMEOUT_SECONDS = 75


class HttpServer(uvicorn.Server):
    """Serves `app` on `listener` from its construction until `stop`."""

    def __init__(
        self,
        app: ASGIApp,
        listener: socket.socket,
        settings: Settings,
        ssl_context: ssl.SSLContext | None,
    ) -> None:
        config = uvicorn.Config(
            app,
            http=_Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_TIMEOUT_SECONDS,
            limit_connection_max_age=settings.max_connection_age,
            timeout_graceful_shutdown=settings.grace_seconds,
            ssl_context_factory=(lambda *_: ssl_context) if ssl_context else None,
        )
        super().__init__(config)
        self._serve_task = asyncio.create_task(self.serve([listener]))

    async def stop(self, drain_seconds: int = 0) -> None:
        """Serve for `drain_seconds` more, closing each connection after its next reply."""
        self.config.timeout_lame_duck = drain_seconds
        self.should_exit = True
        await self._serve_task

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield  # The worker installs the signal handlers.


class _Protocol(HttpToolsProtocol):
    """Adds header size and time limits, the client certificate's name and a disconnect hook."""

    _header_bytes = 0
    _in_body = False
    _header_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_header_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._start_header_timer()

    def data_received(self, data: bytes | memoryview) -> None:
        if not self._in_body:
            self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES:
            self.send_400_response(f"The headers are over {MAX_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._header_bytes, self._in_body = 0, True
        self._stop_header_timer()
        if certificate := self.transport.get_extra_info("peercert"):
            subject = dict(pair for name in certificate["subject"] for pair in name)
            alternative_names = [name for _, name in certificate.get("subjectAltName", ())]
            self._scope["certificate"] = subject.get("commonName") or next(
                iter(alternative_names), None
            )
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._in_body = False
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_header_timer()
        if self.scope and (cancel := self._scope.pop("on_disconnect", None)):
            cancel()

    def _start_header_timer(self) -> None:
        self._stop_header_timer()
        self._header_timer = self.loop.call_later(_IDLE_TIMEOUT_SECONDS, self.transport.close)

    def _stop_header_timer(self) -> None:
        if self._header_timer:
            self._header_timer.cancel()

    @property
    def _scope(self) -> dict[str, Any]:
        return cast(dict[str, Any], self.scope)
