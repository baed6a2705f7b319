"""Run one worker process: gRPC and HTTP on an event loop, from start-up to graceful shutdown."""

import asyncio
import os
import signal
import ssl
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import uvloop

from icdserve_gateway.grpc.server import GrpcServer
from icdserve_gateway.http.app import create_admin_app, create_public_app
from icdserve_gateway.http.server import HttpServer
from icdserve_gateway.models.registry import ModelRegistry
from icdserve_gateway.observability.logs import log_crash
from icdserve_gateway.observability.metrics import Metrics
from icdserve_gateway.scheduling.scheduler import BatchScheduler
from icdserve_gateway.server.sockets import ListeningSockets
from icdserve_gateway.service.auth import ApiKeys
from icdserve_gateway.service.service import Service
from icdserve_gateway.settings import Settings
from icdserve_gateway.web import create_web_routes

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# How long a thread that loads a model may keep the GIL from the event loop; the default is 5 ms.
_SWITCH_INTERVAL_SECONDS = 0.0002
_FLUSH_TIMEOUT_SECONDS = 2.0
_HEARTBEAT_INTERVAL_SECONDS = 0.2


@dataclass
class Worker:
    """The state that the supervisor prepares, and each forked worker inherits."""

    settings: Settings
    api_keys: ApiKeys
    ssl_context: ssl.SSLContext | None
    metrics: Metrics
    registry: ModelRegistry
    sockets: ListeningSockets

    def run(self, send_heartbeat: Callable[[], object]) -> None:
        """Serve, then exit the process. The event loop calls `send_heartbeat` once it listens."""
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        try:
            uvloop.run(self._serve(send_heartbeat))
        except BaseException as error:
            log_crash(error)
        os._exit(1)

    async def _serve(self, send_heartbeat: Callable[[], object]) -> None:
        settings, loop = self.settings, asyncio.get_running_loop()
        stop_signals: asyncio.Queue[int] = asyncio.Queue()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, stop_signals.put_nowait, number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        supervisor_pid = os.getppid()
        service = await self._create_service()
        grpc_server = GrpcServer(service, self.sockets.grpc_port)
        await grpc_server.start()
        app = create_public_app(service, create_web_routes(service))
        http_server = HttpServer(app, self.sockets.http, settings, self.ssl_context)
        if admin_socket := self.sockets.admin:
            self._admin_server = HttpServer(create_admin_app(service), admin_socket, settings, None)

        def repeat_heartbeat() -> None:
            send_heartbeat()
            loop.call_later(_HEARTBEAT_INTERVAL_SECONDS, repeat_heartbeat)

        repeat_heartbeat()

        async def poll_until_orphaned() -> None:
            while os.getppid() == supervisor_pid:
                await asyncio.sleep(settings.poll_seconds)
                try:
                    await self.registry.refresh()
                except Exception as error:
                    log_crash(error)
                await grpc_server.update_health()
            stop_signals.put_nowait(signal.SIGINT)

        self._poll_task = asyncio.create_task(poll_until_orphaned())
        should_drain = await stop_signals.get() == signal.SIGTERM
        await _shut_down(service, grpc_server, http_server, should_drain)
        if service.tracer:
            service.tracer.close()
        os._exit(0)  # A normal exit would wait for threads that are in a kernel or a DNS lookup.

    async def _create_service(self) -> Service:
        settings, tracer = self.settings, None
        await self.registry.refresh()
        if settings.traces_url:
            from icdserve_gateway.observability.tracing import Tracer

            tracer = Tracer(settings.traces_url, settings.trace_ratio)
        scheduler = BatchScheduler(self.registry, settings, self.metrics)
        return Service(settings, self.api_keys, self.registry, scheduler, self.metrics, tracer)


async def _shut_down(
    service: Service, grpc_server: GrpcServer, http_server: HttpServer, should_drain: bool
) -> None:
    """Fail readiness, close the ports, and wait for the requests in flight.

    With `should_drain`, the ports stay open for `drain_seconds` first, for load balancers to react.
    """
    grace_seconds = service.settings.grace_seconds
    drain_seconds = service.settings.drain_seconds if should_drain else 0
    service.is_draining = True
    await grpc_server.update_health()
    http_stop = asyncio.create_task(http_server.stop(drain_seconds))
    await asyncio.sleep(drain_seconds)
    grpc_stop = asyncio.create_task(grpc_server.stop(grace_seconds + _FLUSH_TIMEOUT_SECONDS))
    close_time = time.monotonic()
    while service.open_request_count and (elapsed := time.monotonic() - close_time) < grace_seconds:
        if not should_drain or elapsed > grace_seconds / 2:
            for stop_reading in list(service.stream_cancellers):
                stop_reading()
        await asyncio.sleep(0.02)
    # Health `Watch` streams never end, so gRPC is not awaited for its whole grace period.
    await asyncio.wait([grpc_stop], timeout=_FLUSH_TIMEOUT_SECONDS)
    await http_stop
