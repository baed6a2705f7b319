"""Test the Triton process of `--triton local`."""

import os
import shlex
from pathlib import Path

from tests.support.servers import (
    Gateway,
    is_running,
    wait_until,
)

from icdserve_gateway.local_triton.installer import find_triton_command


def test_a_local_triton_is_restarted_and_stops_with_the_gateway(english_model):
    with Gateway("--model", english_model, "--triton=local") as gateway:
        (triton,) = [each for each in gateway.list_processes() if each.name() == "tritonserver"]
        regions = set(Path("/dev/shm").glob(f"icdserve-{gateway.process.pid}-*"))
        backends = triton.children()
        for backend in backends:
            backend.suspend()  # A hung backend would not notice that Triton exited.
        triton.kill()
        wait_until(lambda: gateway.get_metric("restarts_total", process="triton") == 1)
        wait_until(lambda: backends and not any(map(is_running, backends)))
        wait_until(lambda: gateway.post(json={"text": "Gout."}).status_code == 200)
        assert regions and not any(region.exists() for region in regions)
        processes = gateway.list_processes()
        gateway.process.terminate()
        assert gateway.process.wait(60) == 0
    wait_until(lambda: not any(map(is_running, processes)))


def test_a_tritonserver_on_the_path_is_preferred(english_model, tmp_path):
    command, environment = find_triton_command()
    settings = [f"{name}={environment[name]}" for name in ("PATH", "LD_LIBRARY_PATH")]
    script = tmp_path / "tritonserver"
    script.write_text(f'#!/bin/sh\nexec env {shlex.join([*settings, *command])} "$@"\n')
    script.chmod(0o755)
    cache = tmp_path / "cache"
    own = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "ICDSERVE_CACHE": str(cache)}
    with Gateway("--model", english_model, "--triton=local", environment=own) as gateway:
        assert gateway.post(json={"text": "Gout."}).json()["model"]["backbone"]
    assert not cache.exists()
