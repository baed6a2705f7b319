"""Test that invalid input is rejected with its cause, and fails no other note."""

import gzip
import socket
import sys

import grpc
import pytest
from tests.support.servers import Gateway

from icdserve import Note
from icdserve.errors import LimitError
from icdserve.rpc.messages import MAX_MESSAGE_BYTES
from icdserve.v1 import coder_pb2 as pb

INVALID = grpc.StatusCode.INVALID_ARGUMENT


def serialize_message(kind=pb.CodeRequest, **fields):
    """Return the serialized message, with each ¿ replaced by invalid UTF-8."""
    return kind(**fields).SerializeToString().replace("¿".encode(), b"\xff\xfe")


@pytest.mark.parametrize(
    ("message", "expected_message"),
    [
        (serialize_message(), "empty"),
        (serialize_message(note={"text": "x" * 1_000_001}), "limit is 1,000,000"),
        (serialize_message(note={"sections": [{"text": "x"}] * 257}), "limit is 256"),
        (serialize_message(note={"id": "x" * 1025, "text": "x"}), "limit of 1,024"),
        (serialize_message(note={"text": "x", "sections": [{"text": "x"}]}), "both"),
        (serialize_message(note={"text": "¿"}), "UTF-8"),
        (serialize_message(note={"text": "x"}, options={"top": 0}), "from 1 to 1,000"),
        (serialize_message(note={"text": "x"}, options={"setting": 9}), "setting"),
        (serialize_message(note={"text": "x"}, options={"service_date": "3/4/26"}), "YYYY-MM-DD"),
        (serialize_message(note={"sections": [{}] * 100_000}), "limit is 256"),
        (b"\x0a\x00" * 8_000_000, "limit is 256"),
        (b"\x0a\xff", "not valid protobuf"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_grpc_requests_are_rejected(in_process, message, expected_message):
    with in_process.open_raw_call("Code") as call, pytest.raises(grpc.RpcError) as rejection:
        call(message)
    assert rejection.value.code() == INVALID
    assert expected_message in rejection.value.details()


@pytest.mark.parametrize(
    ("body", "status", "expected_message"),
    [
        (b"", 400, "not valid JSON"),
        (b"{}", 400, "empty"),
        (b'"Gout"', 400, "JSON object"),
        (b'{"text": "\xff"}', 400, "UTF-8"),
        (b'{"text": "\\ud800"}', 400, "surrogate"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (b'{"text": "x", "seting": "inpatient"}', 400, "only these fields"),
        (b'{"text": "x", "top": true}', 400, "whole number"),
        (b'{"text": "x", "setting": "icu"}', 400, "'outpatient' or 'inpatient'"),
        (b'{"sections": "x"}', 400, "list"),
        (b'{"sections": [%b{}]}' % (b"{}," * 256), 413, "limit is 256"),
        (b'{"text": "%b"}' % (b"x" * 1_000_001), 413, "limit is 1,000,000"),
        (b" " * (MAX_MESSAGE_BYTES + 1), 413, "16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_http_requests_are_rejected(in_process, body, status, expected_message):
    reply = in_process.post(content=body)
    assert reply.status_code == status
    assert expected_message in reply.json()["error"]


def test_the_client_rejects_a_long_note_without_sending_it(in_process):
    with in_process.client() as client:
        with pytest.raises(LimitError, match="1,000,000"):
            client.code("x" * MAX_MESSAGE_BYTES)
        results = client.code_batch(["Gout.", Note.of("x" * MAX_MESSAGE_BYTES, "big"), "Fever."])
    assert [(r.id, bool(r.error)) for r in results] == [("", False), ("big", True), ("", False)]


def test_a_batch_has_a_limit(in_process):
    with (
        in_process.open_raw_call("CodeBatch") as call,
        pytest.raises(grpc.RpcError, match="limit is 256"),
    ):
        call(serialize_message(pb.CodeBatchRequest, notes=[{"text": "x"}] * 257))
    assert in_process.post("/v1/code/batch", json={"notes": [{}] * 257}).status_code == 413


def test_size_is_limited_after_decompression_and_without_inflating_it_all(in_process):
    (worker,) = in_process.list_workers()

    def read_peak_memory():
        with open(f"/proc/{worker.pid}/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))

    inflated, before = bytes(20 * MAX_MESSAGE_BYTES), read_peak_memory()
    reply = in_process.post(
        content=gzip.compress(inflated, 1), headers={"content-encoding": "gzip"}
    )
    assert reply.status_code == 413
    with in_process.open_raw_call("Code") as call, pytest.raises(grpc.RpcError) as rejection:
        call(inflated, compression=grpc.Compression.Gzip)
    assert rejection.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert read_peak_memory() - before < len(inflated) / 2
    truncated = gzip.compress(b'{"text": "Gout."}')[:-4]
    assert (
        in_process.post(content=truncated, headers={"content-encoding": "gzip"}).status_code == 400
    )


def test_oversized_headers_are_rejected(in_process):
    host, port = in_process.http.removeprefix("http://").split(":")
    with socket.create_connection((host, port), 30) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nx: " + b"x" * 66_000)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    "text", ["Gout\0.\0" * 1000, "x" * 999_000, "gout. " * 100_000], ids=["NULs", "token", "phrase"]
)
def test_pathological_notes_are_coded(on_triton, text):
    with on_triton.client() as client:
        result = client.code(f"{text} . Fever.")
    assert "R50.9" in [code.code for code in result.codes]
    assert len(str(result.to_dict())) < 100_000 + len(text) * ("gout" not in text)


MIXED_NOTES = [
    {"id": "good", "text": "Gout."},
    {"id": "bytes", "text": "¿"},
    {"id": "empty"},
    {"id": "crash", "text": "CRASH-MATCHING"},
    {"id": "CRASH-WRITING", "text": "Gout."},
    {"id": "long", "text": "x" * 1_000_001},
    {"id": "also good", "text": "Fever."},
]


def test_an_invalid_note_fails_no_other_note(gateway):
    with gateway.open_raw_call("CodeBatch") as call:
        batch = pb.CodeBatchResponse.FromString(
            call(serialize_message(pb.CodeBatchRequest, notes=MIXED_NOTES))
        )
    with gateway.open_raw_call("CodeStream", "stream_stream") as call:
        replies = call(serialize_message(pb.CodeStreamRequest, note=note) for note in MIXED_NOTES)
        streamed = [pb.CodeStreamResponse.FromString(reply).result for reply in replies]
    for results in (batch.results, streamed):
        assert [result.id for result in results] == [note["id"] for note in MIXED_NOTES]
        assert [result.id for result in results if result.codes] == ["good", "also good"]
        assert all(result.error for result in results[1:-1])


def test_a_note_that_fails_its_backbone_batch_fails_alone(in_process):
    with in_process.client() as client:
        results = client.code_batch(["Gout.", "gout " * 13, "Fever."])
    assert [bool(result.error) for result in results] == [False, True, False]


SHORT_TIMEOUT_PROGRAM = """
from icdserve_cli.main import main
from icdserve_gateway.http import routing, server
routing._UPLOAD_TIMEOUT_SECONDS = server._IDLE_TIMEOUT_SECONDS = 1
main()
"""


def test_incomplete_headers_or_bodies_time_out(english_model):
    start = b"POST /v1/code HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    replies = []
    with Gateway(
        "--model", english_model, program=(sys.executable, "-c", SHORT_TIMEOUT_PROGRAM)
    ) as gateway:
        port = int(gateway.http.rpartition(":")[2])
        for sent in (start, start + b'Content-Length: 99\r\n\r\n{"text":'):
            with socket.create_connection(("127.0.0.1", port), 30) as connection:
                connection.sendall(sent)
                replies.append(connection.recv(12))
        assert gateway.get_metric("in_flight_requests") == 0
    assert replies == [b"", b"HTTP/1.1 504"]
