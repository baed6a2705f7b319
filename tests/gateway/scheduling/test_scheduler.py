"""Test admission, priority, batching and deadlines. `icdserve stress` measures their timing."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import httpx
import pytest
from tests.support.servers import (
    FAULT_INJECTING_PROGRAM,
    Gateway,
    wait_until,
)

from icdserve import AsyncClient
from icdserve.v1 import coder_pb2 as pb
from icdserve.wire_errors import DeadlineError, OverloadedError
from icdserve_gateway.grpc.server import STREAM_WINDOW

GOUT = pb.CodeRequest(note={"text": "Gout."}).SerializeToString()


@pytest.fixture(scope="module")
def limited_gateway(english_model):
    limits = ["--max-tokens=1000", "--max-bulk-tokens=20000", "--max-streams=1"]
    with Gateway("--model", english_model, *limits, program=FAULT_INJECTING_PROGRAM) as gateway:
        yield gateway


@contextmanager
def block_queue(gateway, gate, bulk=False, padding=0):
    """Block the only task of the interactive or bulk queue inside the context."""
    with ThreadPoolExecutor() as pool:
        blocked_call = pool.submit(
            gateway.post, json={"text": f"HOLD {gate} {'x' * padding}", "bulk": bulk}
        )
        wait_until(gate.exists)
        try:
            yield
        finally:
            gate.unlink()
        assert blocked_call.result().status_code == 200


def wait_for_open_calls(gateway, count):
    wait_until(lambda: gateway.get_metric("in_flight_requests") == count)


def test_a_full_queue_sheds_requests_with_a_retry_delay(limited_gateway, tmp_path):
    with block_queue(limited_gateway, tmp_path / "gate", padding=4000):
        with (
            limited_gateway.open_raw_call("Code") as call,
            pytest.raises(grpc.RpcError) as rejection,
        ):
            call(GOUT)
        reply = limited_gateway.post(json={"text": "Gout."})
        with limited_gateway.client(retry=False) as client, pytest.raises(OverloadedError):
            client.code("Gout.")
    assert rejection.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert int(dict(rejection.value.trailing_metadata())["grpc-retry-pushback-ms"]) > 0
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
    assert limited_gateway.get_metric("admitted_tokens") == 0


def test_tiny_notes_are_bounded_too(limited_gateway, tmp_path):
    with limited_gateway.open_raw_call("Code") as call:
        with block_queue(limited_gateway, tmp_path / "gate"):
            calls = [call.future(GOUT) for _ in range(20)]
            wait_until(lambda: sum(each.done() for each in calls) == 13)
        assert sum(each.exception() is None for each in calls) == 7


def test_the_client_retries_after_being_shed(limited_gateway, tmp_path):
    shed = limited_gateway.get_metric("shed_total")
    with limited_gateway.client() as client, ThreadPoolExecutor() as pool:
        with block_queue(limited_gateway, tmp_path / "gate", padding=4000):
            future = pool.submit(client.code, "Gout.")
            wait_until(lambda: limited_gateway.get_metric("shed_total") > shed)
        assert future.result().codes


def test_a_full_bulk_queue_sheds_only_batches_and_long_notes(limited_gateway, tmp_path):
    with block_queue(limited_gateway, tmp_path / "gate", bulk=True, padding=80_000):
        assert (
            limited_gateway.post("/v1/code/batch", json={"notes": [{"text": "Gout."}]}).status_code
            == 429
        )
        assert limited_gateway.post(json={"text": "Gout. " * 11_000}).status_code == 429
        assert limited_gateway.post(json={"text": "Gout."}).json()["codes"]


def test_bulk_work_is_not_starved_by_interactive_work(limited_gateway, tmp_path):
    with block_queue(limited_gateway, tmp_path / "gate"), limited_gateway.client() as client:
        assert all(result.codes for result in client.code_batch(["Gout."] * 3))


def test_a_stream_is_read_no_faster_than_it_is_answered(limited_gateway, tmp_path):
    read_count, stop_requests = itertools.count(), []

    def notes():
        while not stop_requests:
            next(read_count)
            yield "Gout." + " " * 20_000

    with limited_gateway.client() as client, ThreadPoolExecutor() as pool:
        with block_queue(limited_gateway, tmp_path / "gate", bulk=True):
            results = pool.submit(list, client.code_stream(notes()))
            wait_until(lambda: limited_gateway.get_metric("admitted_tokens") > 10_000)
            with (
                limited_gateway.client(retry=False) as other,
                pytest.raises(OverloadedError, match="streams"),
            ):
                list(other.code_stream(["Gout."]))
            assert limited_gateway.get_metric("admitted_tokens") < 11_000
            stop_requests.append(True)
        assert len(results.result()) == next(read_count) < 2000


def test_a_stream_has_a_window_of_unanswered_notes(in_process, tmp_path):
    with in_process.client() as client, ThreadPoolExecutor() as pool:
        with block_queue(in_process, tmp_path / "gate", bulk=True):
            results = pool.submit(list, client.code_stream(["Gout."] * 500))
            wait_until(
                lambda: in_process.get_metric("admitted_tokens") >= 128 * (STREAM_WINDOW + 1)
            )
            assert in_process.post(json={"text": "Gout."}).status_code == 200
            assert in_process.get_metric("admitted_tokens") == 128 * (STREAM_WINDOW + 1)
        assert len(results.result()) == 500


def test_calls_of_mixed_lengths_share_a_batch(in_process, tmp_path):
    batches = in_process.get_metric("batch_windows_count")
    with in_process.client() as client, ThreadPoolExecutor(8) as pool:
        with block_queue(in_process, tmp_path / "gate"):
            futures = [pool.submit(client.code, "Gout " * length) for length in range(20, 60, 5)]
            wait_until(lambda: in_process.get_metric("admitted_tokens") == 128 * 9)
        assert all(future.result().codes for future in futures)
    assert in_process.get_metric("batch_windows_count") - batches == 2


def test_triton_batches_calls_of_mixed_lengths(on_triton, triton):
    (before,) = triton.get_statistics("small_en")
    with on_triton.client() as client, ThreadPoolExecutor(12) as pool:
        with triton.stall_instances(on_triton):
            futures = [pool.submit(client.code, "Gout " * length) for length in range(20, 56, 3)]
            wait_until(lambda: on_triton.get_metric("admitted_tokens") == 128 * 14)
        assert all(future.result().codes for future in futures)
    (after,) = triton.get_statistics("small_en")
    assert after.inference_count - before.inference_count == 14
    assert after.execution_count - before.execution_count <= 7


def test_expired_and_abandoned_notes_are_not_run(in_process, tmp_path):
    coded, dropped = (in_process.get_metric("notes_total", outcome=o) for o in ("coded", "dropped"))
    with block_queue(in_process, tmp_path / "gate"), in_process.open_raw_call("Code") as call:
        with in_process.client(timeout=1) as client, pytest.raises(DeadlineError):
            client.code("Gout.")
        with pytest.raises(httpx.ReadTimeout):
            in_process.post(json={"text": "Gout."}, timeout=httpx.Timeout(30, read=0.5))
        cancelled = call.future(GOUT)
        wait_until(lambda: in_process.get_metric("admitted_tokens") == 128 * 4)
        cancelled.cancel()
        wait_for_open_calls(in_process, 1)
    wait_until(lambda: in_process.get_metric("notes_total", outcome="dropped") == dropped + 3)
    assert in_process.get_metric("notes_total", outcome="coded") == coded + 1
    assert in_process.get_metric("requests_total", protocol="http", status="CANCELLED") >= 1


@pytest.mark.parametrize("ending", ["deadline", "cancel"])
def test_deadlines_and_cancellation_reach_triton(on_triton, triton, ending):
    before, dropped = (
        triton.count_windows("small_en"),
        on_triton.get_metric("notes_total", outcome="dropped"),
    )
    with on_triton.open_raw_call("Code") as call:
        with triton.stall_instances(on_triton):
            queued = call.future(GOUT, timeout=1.5 if ending == "deadline" else None)
            wait_until(lambda: triton.count_queued_requests() == 1)
            if ending == "cancel":
                queued.cancel()
            wait_until(
                lambda: on_triton.get_metric("notes_total", outcome="dropped") == dropped + 1
            )
            triton.get_statistics("small_en")  # This round trip follows the cancellation.
        assert call(GOUT)
    assert triton.count_windows("small_en") == before + 3


def test_a_note_times_out_after_timeout_seconds(english_model):
    with Gateway("--model", english_model, "--timeout-seconds=0.001") as gateway:
        reply = gateway.post(json={"text": "Gout. " * 100_000})
    assert reply.status_code == 504


def test_an_abandoned_async_stream_frees_the_server(in_process):
    async def abandon():
        async with AsyncClient(in_process.grpc) as client:
            results = client.code_stream(itertools.repeat("Gout."))
            assert (await anext(results)).codes
            await results.aclose()

    crashes = len(in_process.get_events("crash"))
    asyncio.run(abandon())
    wait_for_open_calls(in_process, 0)
    wait_until(lambda: in_process.get_metric("admitted_tokens") == 0)
    assert len(in_process.get_events("crash")) == crashes
