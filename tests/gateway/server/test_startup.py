"""Test the errors that stop the gateway at start-up."""

import socket
import subprocess

import pytest

from icdserve_loadtest.gateway_process import PROGRAM


@pytest.mark.parametrize("fault", ["missing", "damaged", "port", "certificate"])
def test_a_failed_start_reports_its_cause(tmp_path, fault):
    (tmp_path / "model/1").mkdir(parents=True)
    (tmp_path / "model/1/manifest.json").write_text("{")
    # Like another gateway's port, this one allows SO_REUSEPORT and could be shared silently.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as occupied_socket:
        arguments, expected_message = {
            "missing": (["--model", tmp_path / "none"], "There is no model in"),
            "damaged": (["--model", tmp_path / "model"], "is damaged"),
            "port": ([f"--grpc-port={occupied_socket.getsockname()[1]}"], "already in use"),
            "certificate": (["--tls-cert", __file__, "--tls-key", __file__], "must be PEM"),
        }[fault]
        command = [*PROGRAM, "serve", "--grpc-port=0", "--http-port=0", *arguments]
        run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.returncode == 1
    assert expected_message in run.stderr.splitlines()[-1]
    assert "Traceback" not in run.stderr
