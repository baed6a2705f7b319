"""Start, restart and stop a Triton server as a child process."""

import ctypes
import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from icdserve.errors import UnavailableError
from icdserve.rpc.messages import KEEPALIVE_SECONDS
from icdserve_gateway.local_triton.installer import find_triton_command
from icdserve_gateway.ports import find_free_port
from icdserve_gateway.settings import Settings

_START_TIMEOUT_SECONDS = 900  # TensorRT may have an engine to build.
_STOP_TIMEOUT_SECONDS = 10
_SET_PARENT_DEATH_SIGNAL = 1

ARGUMENTS = (
    "--model-control-mode=poll",
    "--repository-poll-secs=1",
    # A damaged version must not stop the server, nor make it unready for the valid ones.
    "--exit-on-error=false",
    "--strict-readiness=false",
    "--disable-auto-complete-config",
    f"--grpc-http2-min-recv-ping-interval-without-data={KEEPALIVE_SECONDS * 500}",
)


class LocalTriton:
    """A context manager that serves `repository` on loopback. `arguments` override flags."""

    def __init__(self, repository: Path, *arguments: str, port: int | None = None) -> None:
        command, self._environment = find_triton_command()
        self.port = port or find_free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._shared_memory_prefix = f"icdserve-{os.getpid()}-{self.port}-"
        self._command = [
            *command,
            f"--model-repository={repository}",
            *ARGUMENTS,
            "--grpc-address=127.0.0.1",
            f"--grpc-port={self.port}",
            "--allow-http=false",
            "--allow-metrics=false",
            "--exit-timeout-secs=5",
            "--log-info=false",
            "--log-warning=false",
            f"--backend-config=python,shm-region-prefix-name={self._shared_memory_prefix}",
            *arguments,
        ]

    def restart(self) -> None:
        self.stop()  # A crash leaves the backends' processes behind.
        self._start_process()

    def _start_process(self) -> None:
        self._remove_shared_memory()
        # A separate session shields Triton from Ctrl-C while the gateway drains. The parent-death
        # signal stops it if this process is killed.
        stop_with_parent = partial(
            ctypes.CDLL(None).prctl, _SET_PARENT_DEATH_SIGNAL, signal.SIGTERM
        )
        self.process = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=stop_with_parent,
        )

    def __enter__(self) -> Self:
        self._start_process()
        try:
            self._wait_until_listening()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_TIMEOUT_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._remove_shared_memory()

    def _remove_shared_memory(self) -> None:
        """Remove the regions in which a killed Triton leaves its last requests' token ids."""
        for region in Path("/dev/shm").glob(f"{self._shared_memory_prefix}*"):
            region.unlink(missing_ok=True)

    def _wait_until_listening(self) -> None:
        """Wait for the gRPC port, which Triton opens once it has loaded the models."""
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
                return
            time.sleep(0.05)
        raise UnavailableError("Triton did not start. See its error messages above.")


def build_trace_arguments(settings: Settings) -> list[str]:
    """Return the flags that make Triton export spans to the collector in `settings`."""
    if not settings.traces_url:
        return []
    # At a rate of 0, Triton traces just the calls that the gateway traces.
    config = ("mode=opentelemetry", "level=TIMESTAMPS", "rate=0")
    return [
        f"--trace-config={option}"
        for option in (*config, f"opentelemetry,url={settings.traces_url}")
    ]
