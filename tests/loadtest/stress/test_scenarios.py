import subprocess

import pytest
from typer.testing import CliRunner

from icdserve_cli.main import app
from icdserve_loadtest.gateway_process import PROGRAM
from icdserve_loadtest.stress.scenarios import StressTest
from icdserve_loadtest.stress.slos import SloResult


def test_gateway_meets_the_memory_slos_and_fails_no_call(english_model):
    """Latency verdicts are not asserted: at this scale a p99 comes from a handful of calls."""
    command = [*PROGRAM, "stress", "--model", english_model, "--scale=0.01", "--in-process"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    _, *rows = (line for line in run.stdout.splitlines() if line.startswith("| "))
    assert len(rows) == 13, run.stderr
    assert "1,000 mixed calls" in run.stdout
    assert "errors" not in run.stdout and "nan" not in run.stdout.split()
    memory_rows = [row for row in rows if " MB " in row]
    assert [row.endswith("| yes |") for row in memory_rows] == [True] * 3, run.stdout


@pytest.mark.parametrize(("is_met", "exit_status"), [(True, 0), (None, 0), (False, 1)])
def test_missed_slo_sets_the_exit_status(english_model, monkeypatch, is_met, exit_status):
    results = [SloResult("First", "1 ms", True), SloResult("Second", "2 ms", is_met)]
    monkeypatch.setattr(StressTest, "run", lambda self: results)
    invocation = CliRunner().invoke(app, ["stress", "--model", str(english_model)])
    assert invocation.exit_code == exit_status
    assert invocation.stdout.count("**no**") == exit_status
