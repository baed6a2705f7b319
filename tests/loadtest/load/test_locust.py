"""Test `icdserve loadtest` and plain Locust against a real gateway."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from tests.support.servers import Gateway, wait_until

from icdserve_gateway.ports import find_free_port
from icdserve_loadtest.gateway_process import PROGRAM
from icdserve_loadtest.load.launcher import LOCUSTFILE

KEY = "0123456789abcdef"


@pytest.fixture(scope="module")
def gateway(english_model, chinese_model):
    with Gateway("--model", english_model, "--model", chinese_model, "--api-keys", KEY) as served:
        yield served


@contextmanager
def run_process(*command, key=KEY):
    environment = os.environ | {"ICDSERVE_API_KEY": key}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, command)), env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def start_load_test(output_directory, *flags, **options):
    return run_process(
        *PROGRAM, "loadtest", "--warm-up=0", f"--out={output_directory}", *flags, **options
    )


def wait_for_report(process, output_directory, status):
    output = process.communicate(timeout=120)[0]
    assert process.returncode == status and "Traceback" not in output, output
    return json.loads((output_directory / "report.json").read_text()), output


def test_a_freeze_shows_in_p99_and_does_not_slow_the_arrivals(gateway, tmp_path):
    before = gateway.get_metric("notes_total")
    flags = [f"--server={gateway.grpc}", f"--http={gateway.http}", "--calls=grpc,http"]
    with start_load_test(tmp_path, *flags, "--rate=60", "--duration=4", "--p99-ms=1000") as process:
        wait_until(lambda: gateway.get_metric("notes_total") > before)
        (worker,) = gateway.list_workers()
        worker.suspend()
        time.sleep(2)
        worker.resume()
        report, _ = wait_for_report(process, tmp_path, 3)

    (step,) = report["steps"]
    assert (
        step["calls"] == gateway.get_metric("notes_total") - before == pytest.approx(240, rel=0.2)
    )
    assert step["failures"] == {} and report["sizing"] is None
    # A generator that waited for replies would have had one slow call, not a fifth of them.
    for kind in step["by_kind"].values():
        assert kind["p99_ms"] > 1700 and kind["p90_ms"] > 1000


def test_workers_share_a_spike_of_every_kind_of_call_with_the_users_notes(gateway, tmp_path):
    notes = tmp_path / "notes.csv"
    notes.write_text(
        "\ufeffID;Body\r\nMRN-7;😀 Gout and fever, Zanzibar.\r\nMRN-8;Asthma.\r\nMRN-9; \r\n"
    )
    before = gateway.get_metric("notes_total")
    with start_load_test(
        tmp_path,
        *(f"--server={gateway.grpc}", f"--http={gateway.http}", "--workers=2", "--shape=spike"),
        *("--calls=grpc,http,batch,stream,http-batch", "--batch-size=2", "--duration=2"),
        *("--rate=60", "--p99-ms=10000", f"--notes={notes}", "--text-column=body"),
    ) as process:
        report, output = wait_for_report(process, tmp_path, 0)

    steps = report["steps"]
    assert [step["rate"] for step in steps] == [60, 300, 60]
    coded = sum(step["coded"] for step in steps)
    assert coded == gateway.get_metric("notes_total") - before == pytest.approx(216, rel=0.25)
    assert all(kind["calls"] for kind in steps[1]["by_kind"].values())
    assert "1 of your notes were empty" in output
    page = (tmp_path / "report.html").read_text()
    assert page.count('<img src="data:image/svg+xml') == 3
    for private in ("Zanzibar", "MRN-7", KEY):
        assert private not in page + output + json.dumps(report)


def test_lagging_generator_is_reported(gateway, tmp_path):
    flags = [f"--server={gateway.grpc}", "--rate=200000", "--duration=0.05", "--timeout=0.05"]
    with start_load_test(tmp_path, *flags) as process:
        report, output = wait_for_report(process, tmp_path, 3)
    assert report["steps"][0]["failures"]["NOT_SENT"]
    assert "The generator was a bottleneck" in output


def test_a_wrong_key_stops_the_test_before_any_load(gateway, tmp_path):
    with start_load_test(tmp_path, f"--server={gateway.grpc}", key="wrong") as process:
        assert "API key is missing or wrong" in process.communicate(timeout=120)[0]
    assert process.returncode == 1 and not list(tmp_path.iterdir())


def test_interrupted_soak_reports_partial_results_and_fails(gateway, tmp_path):
    before = gateway.get_metric("notes_total")
    with start_load_test(
        tmp_path, f"--server={gateway.grpc}", "--shape=soak", "--duration=60"
    ) as process:
        wait_until(lambda: gateway.get_metric("notes_total") > before + 80)
        process.send_signal(signal.SIGINT)
        report, _ = wait_for_report(process, tmp_path, 1)
    assert report["stopped"] and not report["met"] and report["steps"][0]["calls"]


def test_the_web_ui_runs_a_test_and_then_another(gateway, tmp_path):
    port = find_free_port()
    web = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)

    def get_state():
        with suppress(httpx.TransportError):
            return web.get("/stats/requests").json()["state"]

    locust = [sys.executable, "-m", "locust", "-f", LOCUSTFILE, "--web-host=127.0.0.1"]
    with web, run_process(*locust, f"--web-port={port}", "--icd-warm-up=0", "--icd-duration=0.5"):
        wait_until(get_state)
        for rate in (40, 80):
            output_directory = tmp_path / str(rate)
            web.post(
                "/swarm",
                data={"host": gateway.grpc, "icd_rate": rate, "icd_out": str(output_directory)},
            )
            wait_until((output_directory / "report.html").exists)
            (step,) = json.loads((output_directory / "report.json").read_text())["steps"]
            assert step["rate"] == rate and step["calls"] and not step["failures"]
            assert f"icdserve,grpc,{step['calls']},0," in web.get("/stats/requests/csv").text
