"""Test graceful shutdown and connection replacement under load."""

import itertools
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from tests.support.servers import (
    FAULT_INJECTING_PROGRAM,
    BackgroundLoad,
    Gateway,
    wait_until,
)

from icdserve import Client, Note
from icdserve.errors import UnavailableError
from icdserve_gateway.ports import find_free_port


def test_sigterm_fails_readiness_and_finishes_calls_in_flight(english_model, tmp_path):
    gate = tmp_path / "gate"
    with Gateway(
        "--model", english_model, "--drain-seconds=1", program=FAULT_INJECTING_PROGRAM
    ) as gateway:
        with gateway.client(retry=False) as client, ThreadPoolExecutor() as pool:
            calls = [
                pool.submit(client.code, f"HOLD {gate} . Gout."),
                pool.submit(
                    lambda: wait_until(gate.exists) and gateway.post(json={"text": "Gout."})
                ),
                pool.submit(
                    lambda: wait_until(gate.exists) and list(client.code_stream(["Gout."] * 99))
                ),
            ]
            wait_until(lambda: gateway.get_metric("in_flight_requests") == 3)
            gateway.process.terminate()
            wait_until(lambda: gateway.get_admin_status("/readyz") == 503)
            wait_until(lambda: _is_refusing_connections(gateway))
            gate.unlink()
            single, http, streamed = (call.result() for call in calls)
        assert single.codes and http.json()["codes"] and len(streamed) == 99
        assert gateway.process.wait(60) == 0


def _is_refusing_connections(gateway):
    try:
        httpx.get(f"{gateway.http}/healthz", trust_env=False)
    except httpx.TransportError as error:
        return isinstance(error, httpx.ConnectError)


def test_stopping_one_of_two_gateways_under_load_loses_nothing(english_model, in_process):
    finished = []
    notes = (
        Note.of("Gout.", str(n))
        for n in itertools.takewhile(lambda _: not finished, itertools.count())
    )
    with Gateway("--model", english_model, "--grace-seconds=2") as stopping_gateway:
        # The stream is pinned to the gateway that stops; its successor binds the same port.
        pinned = stopping_gateway.client()
        both = Client(f"ipv4:{stopping_gateway.grpc},{in_process.grpc}")
        with pinned, both, ThreadPoolExecutor() as pool:
            try:
                stream = pool.submit(lambda: [result.id for result in pinned.code_stream(notes)])
                with BackgroundLoad(lambda _: both.code("Gout.")) as load:
                    wait_until(
                        lambda: stopping_gateway.get_metric("requests_total", method="Code") > 20
                    )
                    stopping_gateway.process.send_signal(signal.SIGTERM)
                    assert stopping_gateway.process.wait(60) == 0
                    load.wait_for_results()
                port = stopping_gateway.grpc.rpartition(":")[2]
                with Gateway("--model", english_model, f"--grpc-port={port}") as successor:
                    wait_until(lambda: successor.get_metric("notes_total") > 20)
                    finished.append(True)
                    ids = stream.result()
            finally:
                finished.append(True)
        statuses = Counter(
            line["status"]
            for line in stopping_gateway.get_events("audit")
            if line["method"] == "CodeStream"
        )
    assert not load.errors
    assert ids == [str(n) for n in range(len(ids))]
    assert statuses == {"UNAVAILABLE": 1}


def test_old_connections_are_replaced_without_a_failed_call(english_model):
    with Gateway("--model", english_model, "--max-connection-age=1") as gateway:
        with gateway.client(connections=1) as client, httpx.Client(trust_env=False) as http:
            closing = []

            def call(_):
                reply = http.post(f"{gateway.http}/v1/code", json={"text": "Gout."})
                closing.append(reply.raise_for_status().headers.get("connection"))
                return client.code("Gout.")

            def list_grpc_peers():
                return {e["peer"] for e in gateway.get_events("audit") if e["protocol"] == "grpc"}

            with BackgroundLoad(call, threads=1) as load:
                wait_until(lambda: len(list_grpc_peers()) > 1 and "close" in closing)
    assert not load.errors


def test_an_unreachable_server_gives_a_clear_error():
    address = f"127.0.0.1:{find_free_port()}"
    with Client(address, timeout=0.3) as client:
        for call in (client.code, lambda note: list(client.code_stream([note]))):
            with pytest.raises(UnavailableError, match=f"The server at {address}"):
                call("Gout.")
