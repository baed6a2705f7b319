"""Run `icdserve serve`: load the models once, fork the workers, and replace any that fail.

Workers share the loaded models' memory. This process opens no gRPC channel and keeps no thread,
which makes forking safe.
"""

import logging
import multiprocessing
import os
import resource
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from icdserve.building.builtin import get_builtin_model_directory
from icdserve.errors import UnavailableError
from icdserve.utils.cpu_count import count_usable_cpus
from icdserve.utils.gc_tuning import freeze_gc
from icdserve_gateway.backends.onnx import OnnxProvider
from icdserve_gateway.backends.triton import TritonReplicaPool
from icdserve_gateway.local_triton.process import LocalTriton, build_trace_arguments
from icdserve_gateway.local_triton.repository import LocalRepository
from icdserve_gateway.models.registry import ModelRegistry
from icdserve_gateway.models.versions import find_model_sources
from icdserve_gateway.observability.logs import configure_logging, log_event
from icdserve_gateway.observability.metrics import Metrics
from icdserve_gateway.ports import get_port
from icdserve_gateway.server.sockets import ListeningSockets
from icdserve_gateway.server.worker import STOP_SIGNALS, Worker
from icdserve_gateway.service.auth import ApiKeys
from icdserve_gateway.service.tls import create_ssl_context
from icdserve_gateway.settings import LOCAL_TRITON, Settings, join_address

_FORK = multiprocessing.get_context("fork")
_TICK_SECONDS = 0.25
_RESTART_DELAY_SECONDS = 1.0
_EXIT_TIMEOUT_SECONDS = 5
_MIN_HEARTBEAT_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class ServerInfo:
    """The addresses and contents of a started gateway: the fields of the `listening` event."""

    grpc: str
    http: str
    admin: str | None
    triton: str | None
    workers: int
    models: list[str]


def serve(settings: Settings, on_listening: Callable[[ServerInfo], None]) -> None:
    """Serve until SIGTERM or SIGINT. Calls `on_listening` once every worker accepts requests."""
    # A core file would hold the notes that were in flight.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    api_keys, ssl_context = ApiKeys(settings), create_ssl_context(settings)
    sockets = ListeningSockets(settings)
    sources = find_model_sources(settings.model or [get_builtin_model_directory()])
    configure_logging(settings.log_level)
    # Until there are workers to drain, SIGTERM unwinds as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        temporary_directory = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="icdserve-"))
        )
        metrics = Metrics(temporary_directory)
        address, triton, repository = settings.triton, None, None
        if address == LOCAL_TRITON:
            repository = LocalRepository(temporary_directory / "models", sources)
            triton = LocalTriton(repository.directory, *build_trace_arguments(settings))
            address = cleanup.enter_context(triton).address
        provider = TritonReplicaPool(address, settings, metrics) if address else OnnxProvider()
        registry = ModelRegistry(sources, provider, metrics)
        sockets.listen()
        freeze_gc()
        worker = Worker(settings, api_keys, ssl_context, metrics, registry, sockets)
        _Supervisor(worker, triton, repository).run(on_listening)


class _WorkerProcess:
    """A forked worker, and the shared flag in which its event loop sets a heartbeat."""

    def __init__(self, worker: Worker) -> None:
        self._heartbeat = _FORK.RawValue("b", False)
        self._missed_tick_count = 0
        self.process = _FORK.Process(target=worker.run, args=[self._send_heartbeat])
        # Signals stay pending until the worker has installed its own handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        self.process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    @property
    def has_heartbeat(self) -> bool:
        return bool(self._heartbeat.value)

    def kill_if_unresponsive(self, timeout: float) -> None:
        """Kill the worker after `timeout` seconds with no heartbeat. Call it once per tick.

        Ticks are counted instead of reading a clock, which jumps when a suspended machine resumes.
        """
        self._missed_tick_count = 0 if self.has_heartbeat else self._missed_tick_count + 1
        self._heartbeat.value = False
        if self._missed_tick_count * _TICK_SECONDS > timeout:
            log_event(logging.ERROR, "worker_hung", seconds=timeout)
            self.process.kill()
            self._missed_tick_count = 0

    def _send_heartbeat(self) -> None:
        self._heartbeat.value = True


class _Supervisor:
    def __init__(
        self, worker: Worker, triton: LocalTriton | None, repository: LocalRepository | None
    ) -> None:
        self._worker, self._triton, self._repository = worker, triton, repository
        self._children: list[_WorkerProcess] = []
        self._stop_signals: list[int] = []

    def run(self, on_listening: Callable[[ServerInfo], None]) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, lambda number, _: self._stop_signals.append(number))
        for process_name in ("worker", "triton"):
            self._worker.metrics.restarts(process_name)
        try:
            self._start_workers(self._worker.settings.workers or count_usable_cpus())
            if not self._stop_signals:
                info = self._describe_server()
                log_event(logging.INFO, "listening", **vars(info))
                on_listening(info)
            while not self._stop_signals:
                if self._repository:
                    self._repository.update_links()
                has_restarted = self._restart_dead_processes()
                time.sleep(_RESTART_DELAY_SECONDS if has_restarted else _TICK_SECONDS)
        finally:
            self._stop_workers()

    def _start_workers(self, count: int) -> None:
        children = self._children
        children += (_WorkerProcess(self._worker) for _ in range(count))
        while not self._stop_signals and not all(child.has_heartbeat for child in children):
            time.sleep(_TICK_SECONDS / 10)
            if not self._stop_signals and not all(child.process.is_alive() for child in children):
                raise UnavailableError("A worker could not start; see the `crash` event above.")

    def _restart_dead_processes(self) -> bool:
        """Restart dead or hung workers and a dead local Triton; return whether there were any."""
        timeout = max(self._worker.settings.timeout_seconds, _MIN_HEARTBEAT_TIMEOUT_SECONDS)
        exits = []
        for index, child in enumerate(self._children):
            child.kill_if_unresponsive(timeout)
            process = child.process
            if process.pid and not process.is_alive() and not self._stop_signals:
                exits.append(("worker", process.exitcode))
                self._worker.metrics.mark_process_dead(process.pid)
                self._children[index] = _WorkerProcess(self._worker)
        if self._triton and (status := self._triton.process.poll()) is not None:
            exits.append(("triton", status))
            self._triton.restart()
        for process_name, status in exits:
            log_event(logging.ERROR, "restarted", process=process_name, exit_status=status)
            self._worker.metrics.restarts(process_name).inc()
        return bool(exits)

    def _stop_workers(self) -> None:
        settings = self._worker.settings
        log_event(logging.INFO, "stopping")
        # Once the workers close their copies too, connections are refused instead of queued.
        self._worker.sockets.http.close()
        processes = [child.process for child in self._children]
        for process in processes:
            if process.pid and process.is_alive():
                os.kill(process.pid, self._stop_signals[0] if self._stop_signals else signal.SIGINT)
        timeout = settings.drain_seconds + settings.grace_seconds + _EXIT_TIMEOUT_SECONDS
        deadline = time.monotonic() + timeout
        for process in processes:
            while process.is_alive() and time.monotonic() < deadline:
                if signal.SIGINT in self._stop_signals[1:]:  # A second Ctrl-C skips the wait.
                    break
                process.join(_TICK_SECONDS)
            process.kill()
            process.join()

    def _describe_server(self) -> ServerInfo:
        worker = self._worker
        host, sockets = worker.settings.address, worker.sockets
        scheme = "https" if worker.ssl_context else "http"
        return ServerInfo(
            join_address(host, sockets.grpc_port),
            f"{scheme}://{join_address(host, get_port(sockets.http))}",
            f"http://{join_address(host, get_port(sockets.admin))}" if sockets.admin else None,
            self._triton.address if self._triton else worker.settings.triton,
            len(self._children),
            list(worker.registry.models),
        )
