"""Run Locust as a child process, since importing it would patch this one's sockets and threads."""

import importlib.util
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from icdserve.errors import InputError
from icdserve_gateway.ports import find_free_port
from icdserve_gateway.settings import split_addresses
from icdserve_loadtest.gateway_process import GatewayProcess
from icdserve_loadtest.load.config import LOCUST_PREFIX, LoadTestConfig, format_flag

LOCUSTFILE = Path(__file__).parents[1] / "locustfile.py"
_JOIN_TIMEOUT_SECONDS = 600


def run_load_test(
    config: LoadTestConfig, workers: int, listen: str, serve_flags: Sequence[str]
) -> int:
    """Run the test with `workers` generators, and return its exit status.

    With `listen`, remote generators join at that address. If `config` has no server address, a
    local gateway is started with `serve_flags`.
    """
    command = [*_get_locust_command(), "--headless", "--only-summary"]
    if listen:
        host, port = _parse_address(listen, "--listen")
        command += ["--master", f"--master-bind-host={host}", f"--master-bind-port={port}"]
        command += [
            f"--expect-workers={workers}",
            f"--expect-workers-max-wait={_JOIN_TIMEOUT_SECONDS}",
        ]
    elif workers > 1:
        port = find_free_port()
        command += [f"--processes={workers}", "--master-bind-host=127.0.0.1"]
        command += [f"--master-bind-port={port}", f"--master-port={port}"]
    with ExitStack() as cleanup:
        if not (config.server or config.http):
            if listen or config.tls or config.tls_ca or config.tls_cert or config.tls_key:
                raise InputError("--listen and the TLS options need --server or --http.")
            print("Starting a gateway on this machine.", file=sys.stderr, flush=True)
            gateway = cleanup.enter_context(GatewayProcess(*serve_flags))
            config = replace(config, server=gateway.grpc, http=gateway.http)
        elif serve_flags:
            raise InputError("--serve starts a gateway, so it cannot go with --server or --http.")
        config.check_addresses()
        for name, value in asdict(config).items():
            flag = format_flag(LOCUST_PREFIX + name)
            if value is not False and value != "":
                command.append(flag if value is True else f"{flag}={value}")
        return _run_locust(command)


def run_worker(master: str) -> int:
    """Generate load for the coordinator at the address `master`, and return the exit status."""
    host, port = _parse_address(master, "--join")
    return _run_locust(
        [*_get_locust_command(), "--worker", f"--master-host={host}", f"--master-port={port}"]
    )


def _get_locust_command() -> list[str]:
    if not importlib.util.find_spec("locust"):
        raise InputError(
            "Load tests need Locust. Install it with: pip install 'icdserve[loadtest]'"
        )
    return [sys.executable, "-m", "locust", f"--locustfile={LOCUSTFILE}", "--skip-log-setup"]


def _parse_address(text: str, flag: str) -> tuple[str, int]:
    try:
        return split_addresses(text)[0]
    except InputError:
        raise InputError(f"{flag} is {text!r}; it must be HOST:PORT.") from None


def _run_locust(command: list[str]) -> int:
    """Run `command` in its own session, forwarding termination signals as a single SIGINT.

    Locust reports its partial results only on SIGINT.
    """
    children: list[subprocess.Popen[bytes]] = []

    def interrupt(*_: object) -> None:
        for child in children:
            child.send_signal(signal.SIGINT)

    # Set first, so that the child does not inherit an ignored SIGINT.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As in nohup.
            signal.signal(number, interrupt)
    children.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True))
    return children[0].wait()
