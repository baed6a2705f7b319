"""Run real gateways and Tritons on loopback, and generate load on them."""

import itertools
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import httpx
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import InferenceServerClient

from icdserve import Client, IcdserveError
from icdserve_gateway.local_triton import python_backend
from icdserve_gateway.local_triton.installer import find_triton_command
from icdserve_gateway.local_triton.process import LocalTriton
from icdserve_gateway.ports import find_free_port
from icdserve_loadtest.gateway_process import GatewayProcess

FAULT_INJECTING_PROGRAM = (sys.executable, str(Path(__file__).with_name("fault_injection.py")))


def wait_until(condition, timeout=45):
    """Poll `condition` for up to `timeout` seconds, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.03)
    return value


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Gateway(GatewayProcess):
    """A context manager that runs `icdserve serve ARGUMENTS` at `grpc` and `http`."""

    def __init__(self, *arguments, **options):
        super().__init__("--poll-seconds=0.2", *arguments, **options)

    def client(self, **options):
        return Client(self.grpc, **options)

    def post(self, path="/v1/code", **options):
        return httpx.post(self.http + path, **{"timeout": 60, "trust_env": False} | options)

    def get_admin_status(self, path):
        return httpx.get(self.admin + path, timeout=60, trust_env=False).status_code

    @contextmanager
    def open_raw_call(self, method, kind="unary_unary"):
        """Yield a callable that sends and receives bytes, with no validation or retries."""
        with grpc.insecure_channel(self.grpc, [("grpc.max_receive_message_length", -1)]) as channel:
            yield getattr(channel, kind)(f"/icdserve.v1.CoderService/{method}")

    def is_serving(self):
        with grpc.insecure_channel(self.grpc) as channel:
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        return reply.status == health_pb2.HealthCheckResponse.SERVING


class Triton(LocalTriton):
    """A context manager that serves a model repository at `address`."""

    def get_statistics(self, model):
        with InferenceServerClient(self.address) as client:
            return client.get_inference_statistics(model).model_stats

    def count_windows(self, model):
        return sum(version.inference_count for version in self.get_statistics(model))

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def suspend(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class GatedTriton(Triton):
    """A Triton whose backend can be blocked, so that requests accumulate in its queue."""

    def __init__(self, repository, backend_directory):
        installed = Path(find_triton_command()[0][0]).parents[1] / "backends"
        (backend_directory / "python").symlink_to(installed / "python")
        self._backend = backend_directory / "onnxruntime"
        self._backend.mkdir()
        shutil.copy(Path(python_backend.__file__).with_name("model.py"), self._backend / "real.py")
        shutil.copy(Path(__file__).with_name("gated_backend.py"), self._backend / "model.py")
        self._metrics_address = f"127.0.0.1:{find_free_port()}"
        host, port = self._metrics_address.split(":")
        metrics_flags = [
            "--allow-metrics=true",
            f"--metrics-address={host}",
            f"--metrics-port={port}",
        ]
        super().__init__(
            repository,
            f"--backend-directory={backend_directory}",
            "--allow-gpu-metrics=false",
            *metrics_flags,
        )

    def count_queued_requests(self):
        """Return the number of requests in Triton's queues."""
        lines = httpx.get(
            f"http://{self._metrics_address}/metrics", trust_env=False
        ).text.splitlines()
        return sum(
            float(line.split()[-1]) for line in lines if line.startswith("nv_inference_pend")
        )

    def count_blocked_instances(self):
        """Return how many of the model's two instances are blocked by the gate file."""
        return len(list(self._backend.glob("waiting-*")))

    @contextmanager
    def close_gate(self):
        for stale in self._backend.glob("waiting-*"):
            stale.unlink()
        (self._backend / "gate").touch()
        try:
            yield
        finally:
            (self._backend / "gate").unlink()

    @contextmanager
    def stall_instances(self, gateway):
        """Block both model instances on a note from `gateway` inside the context."""
        blocked_calls = []
        with ThreadPoolExecutor() as pool, self.close_gate():
            while len(blocked_calls) < 2:
                blocked_calls.append(pool.submit(gateway.post, json={"text": "Gout."}))
                wait_until(lambda: self.count_blocked_instances() == len(blocked_calls))
            yield
        assert all(call.result().status_code == 200 for call in blocked_calls)


class BackgroundLoad:
    """A context manager that repeats `call(n)` on threads, collecting results and errors."""

    def __init__(self, call, threads=3):
        self.results, self.errors = [], []
        self._call, self._numbers, self._stop = call, itertools.count(), threading.Event()
        self._threads = [threading.Thread(target=self._repeat_calls) for _ in range(threads)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def wait_for_results(self, count=30):
        target = len(self.results) + count
        wait_until(lambda: len(self.results) >= target or self.errors)

    def _repeat_calls(self):
        while not self._stop.wait(0.002):
            try:
                self.results.append(self._call(next(self._numbers)))
            except (IcdserveError, httpx.HTTPError) as error:
                self.errors.append(error)


def assert_same_result(served, local):
    """Assert that codes and evidence are equal, and probabilities within 1e-4."""
    assert (served.id, served.error, served.model) == (local.id, local.error, local.model)
    assert served.flags == local.flags
    for field in ("codes", "candidates", "excluded"):
        served_codes, local_codes = (
            {code.code: code for code in getattr(r, field)} for r in (served, local)
        )
        assert served_codes.keys() == local_codes.keys()
        for name, code in served_codes.items():
            assert abs(code.probability - local_codes[name].probability) <= 1e-4
            assert _get_comparable_fields(code) == _get_comparable_fields(local_codes[name])


def _get_comparable_fields(code):
    matched = [(e.section, e.start, e.end, e.text) for e in code.evidence if e.kind == "NGRAM"]
    return code.name, code.principal, code.reason, code.flags, matched
