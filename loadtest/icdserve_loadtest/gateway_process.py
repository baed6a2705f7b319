"""Run `icdserve serve` as a child process on free loopback ports, for measurements and tests."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
from prometheus_client.parser import text_string_to_metric_families

from icdserve.errors import UnavailableError

PROGRAM = (sys.executable, "-m", "icdserve_cli")
_STARTUP_TIMEOUT_SECONDS = 600  # The first use compiles the model and installs Triton.
_PROXYLESS_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class GatewayProcess:
    """A context manager that runs a gateway with the command-line `arguments`.

    Inside it, `grpc` is the gateway's HOST:PORT, and `http` and `admin` are its URLs.
    """

    def __init__(
        self,
        *arguments: object,
        environment: Mapping[str, str] | None = None,
        program: Sequence[str] = PROGRAM,
    ) -> None:
        defaults = ["--grpc-port=0", "--http-port=0", "--admin-port=0", "--workers=1"]
        self._command = [*program, "serve", *defaults, "--drain-seconds=0", *map(str, arguments)]
        # The caller's own serving settings must not open this gateway to the network.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("ICDSERVE_") or name == "ICDSERVE_CACHE"
        } | dict(environment or {})

    def __enter__(self) -> Self:
        self._directory = tempfile.TemporaryDirectory(prefix="icdserve-log-")
        self._log = Path(self._directory.name) / "log"
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, stdout=log, stderr=log
            )
        try:
            listening = self._wait_until_listening()
        except BaseException:
            self.__exit__()
            raise
        self.grpc, self.http, self.admin = (listening[port] for port in ("grpc", "http", "admin"))
        self.triton = listening["triton"]
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.process.kill()
        self.process.wait()
        self._directory.cleanup()

    @property
    def log(self) -> str:
        """The gateway's output so far."""
        return self._log.read_text(errors="replace")

    def get_events(self, name: str) -> list[dict[str, Any]]:
        """Return the parsed log records of the event `name`."""
        complete_lines = self.log.split("\n")[:-1]
        return [json.loads(line) for line in complete_lines if f'"event":"{name}"' in line]

    def fetch_metrics_text(self) -> str:
        """Return the response body of `/metrics`."""
        with _PROXYLESS_OPENER.open(f"{self.admin}/metrics", timeout=30) as reply:
            return str(reply.read().decode())

    def get_metric(self, name: str, **labels: str) -> float:
        """Return the sum of the series of `icdserve_{name}` that have all of `labels`."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.fetch_metrics_text())
            for sample in family.samples
            if sample.name == f"icdserve_{name}" and labels.items() <= sample.labels.items()
        )

    def list_processes(self) -> list[psutil.Process]:
        """Return the supervisor, its workers, and any local Triton with its backends."""
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def list_workers(self) -> list[psutil.Process]:
        """Return the worker processes."""
        supervisor, *others = self.list_processes()
        return [process for process in others if process.name() == supervisor.name()]

    def get_cpu_seconds(self) -> float:
        """Return the total user and system time of all the processes."""
        return sum(sum(process.cpu_times()[:2]) for process in self.list_processes())

    def _wait_until_listening(self) -> dict[str, Any]:
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            if events := self.get_events("listening"):
                return events[0]
            time.sleep(0.05)
        raise UnavailableError(f"The gateway did not start:\n{self.log[-2000:]}")
