"""Test the number of workers, and the replacement of dead or hung ones."""

import os
import signal

import pytest
from tests.support.servers import BackgroundLoad, Gateway, is_running, wait_until

from icdserve.utils.cpu_count import count_usable_cpus


def test_workers_share_the_load_and_a_dead_one_is_replaced(english_model):
    with Gateway("--model", english_model, "--workers=2") as gateway:
        with gateway.client(connections=32) as client:
            for _ in range(64):
                client.code("Gout.")
            first, second = gateway.list_workers()
            ports = [
                {c.raddr.port for c in w.net_connections() if c.raddr} for w in (first, second)
            ]
            assert all(ports)
            first.kill()
            wait_until(lambda: gateway.get_metric("restarts_total", process="worker") == 1)
            assert gateway.get_metric("requests_total", status="OK") == 64
            with BackgroundLoad(lambda _: client.code("Gout.")) as load:
                load.wait_for_results()
                second.kill()
                wait_until(lambda: gateway.get_metric("restarts_total", process="worker") == 2)
                load.wait_for_results()
        assert not load.errors
        assert len(gateway.list_workers()) == 2
        assert (
            gateway.get_metric("in_flight_requests") == gateway.get_metric("admitted_tokens") == 0
        )


def test_a_hung_worker_is_replaced(english_model):
    with Gateway("--model", english_model, "--timeout-seconds=5") as gateway:
        (worker,) = gateway.list_workers()
        worker.suspend()
        assert gateway.post(json={"text": "Gout."}).json()["codes"]
        assert not is_running(worker)
        assert len(gateway.get_events("worker_hung")) == 1


def test_nothing_outlives_a_killed_supervisor(english_model):
    with Gateway("--model", english_model, "--triton=local") as gateway:
        _, *children = gateway.list_processes()
        assert len(children) >= 3
        os.kill(gateway.process.pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, children)))


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_the_containers_cpu_limit_is_followed(tmp_path, monkeypatch, files, limit):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert count_usable_cpus(tmp_path) == (limit or 64)
