"""Test that metrics, logs and traces record each request, and never its text."""

import base64
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from tests.support.servers import FAULT_INJECTING_PROGRAM, Gateway, wait_until

from icdserve.v1 import coder_pb2 as pb
from icdserve_gateway.observability.metrics import STAGES

MARKER = "Zebulon4711"


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def temporary_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def traced(english_model, collector, temporary_directory):
    variables = {"TMPDIR": str(temporary_directory), "OTEL_BSP_SCHEDULE_DELAY": "100"}
    settings = [
        "--triton=local",
        "--log-level=debug",
        f"--otlp-endpoint=http://127.0.0.1:{collector.server_port}",
    ]
    with Gateway(
        "--model", english_model, *settings, environment=variables, program=FAULT_INJECTING_PROGRAM
    ) as gateway:
        yield gateway


def collect_spans(collector, trace_id):
    """Return (id, parent id) by span name. The gateway exports protobuf, and Triton JSON."""
    found = {}
    for body in list(collector.bodies):
        if body.startswith(b"{"):
            export, to_hex = json.loads(body), str
        else:
            export = MessageToDict(ExportTraceServiceRequest.FromString(body))
            to_hex = _decode_base64_id
        for scope in (s for resource in export["resourceSpans"] for s in resource["scopeSpans"]):
            for span in scope["spans"]:
                if to_hex(span["traceId"]) == trace_id:
                    found[span["name"]] = (
                        to_hex(span["spanId"]),
                        to_hex(span.get("parentSpanId", "")),
                    )
    return found


def _decode_base64_id(text):
    return base64.b64decode(text).hex()


def test_a_callers_trace_continues_through_the_gateway_into_triton(traced, collector):
    sent = {}

    def send():
        trace_id, request_id = uuid.uuid4().hex, str(uuid.uuid4())
        headers = {"traceparent": f"00-{trace_id}-{'ab' * 8}-01", "x-request-id": request_id}
        reply = traced.post(json={"text": "Gout."}, headers=headers)
        assert reply.headers["x-request-id"] == request_id
        sent[trace_id] = request_id

    def find_complete_trace():
        # On a busy machine, Triton's spans of a few calls never arrive.
        if len(sent) < 20:
            send()
        whole = (
            each
            for each in sent
            if {"Code", "InferRequest"} <= collect_spans(collector, each).keys()
        )
        return next(whole, None)

    trace_id = wait_until(find_complete_trace)
    named = collect_spans(collector, trace_id)
    assert named["Code"][1] == "ab" * 8
    assert named["InferRequest"][1] == named["Code"][0]
    assert any(b"icdserve.backbone_seconds" in body for body in collector.bodies)
    assert sent.items() <= {(e["trace_id"], e["request_id"]) for e in traced.get_events("audit")}


def test_note_text_reaches_no_log_error_metric_trace_or_file(
    traced, collector, temporary_directory
):
    notes = [
        {"id": MARKER, "text": f"{MARKER} has gout."},
        {"id": MARKER, "sections": [{"name": MARKER, "text": f"Gout, {MARKER}"}]},
        {"id": MARKER, "text": MARKER, "sections": [{"text": MARKER}]},
        {"id": MARKER, "text": MARKER * 100_000},
        {"id": MARKER * 100, "text": MARKER},
        {"id": MARKER, "text": f"CRASH-MATCHING {MARKER}"},
        {"id": f"CRASH-READING {MARKER}", "text": MARKER},
        {"id": f"CRASH-WRITING {MARKER}", "text": MARKER},
    ]
    labels = dict.fromkeys(("x-request-id", "traceparent", "tracestate", "baggage"), MARKER)
    errors = []

    def send_to_every_endpoint(note, options):
        message = pb.CodeRequest(note=note, options=options).SerializeToString()
        for body in (message, message.replace(b"4711", b"4711\xff")[: len(message)]):
            for method in ("Code", "CodeBatch", "CodeStream", MARKER):
                with traced.open_raw_call(method, "stream_stream") as call:
                    try:
                        for reply in call(iter([body]), metadata=list(labels.items())):
                            errors.append(pb.CodeResponse.FromString(reply).result.error)
                    except grpc.RpcError as error:
                        errors.append(f"{error.details()} {error.trailing_metadata()}")
        for path, body in (("code", note), ("code/batch", {"notes": [note]}), (MARKER, note)):
            reply = traced.post(f"/v1/{path}?{MARKER}", json=body | options, headers=labels).json()
            errors.extend(each.get("error", "") for each in reply.get("results", [reply]))

    for note in notes:
        send_to_every_endpoint(note, {})
    for options in ({"model": MARKER}, {"service_date": MARKER}):
        send_to_every_endpoint(notes[0], options)
    for body in (f'{{"text": {MARKER}}}', json.dumps({MARKER: 1}), json.dumps({"setting": MARKER})):
        errors.append(traced.post(content=body).text)
    (triton,) = [each for each in traced.list_processes() if each.name() == "tritonserver"]
    triton.kill()
    send_to_every_endpoint(notes[0], {})
    last = traced.get_events("audit")[-1]["trace_id"]
    wait_until(lambda: collect_spans(collector, last))

    assert len(traced.get_events("crash")) >= 10 and traced.get_events("library")
    assert sum("failed" in error for error in errors) >= 9
    files = [path.read_bytes() for path in temporary_directory.rglob("*") if path.is_file()]
    assert files
    texts = [text.encode() for text in (traced.log, traced.fetch_metrics_text(), *errors)]
    for content in (*texts, *files, *collector.bodies):
        assert MARKER.lower().encode() not in content.lower()
    assert "Traceback" not in traced.log


def test_metrics_and_the_audit_line_count_what_was_served(repository):
    with Gateway("--model", repository, "--log-level=info") as gateway, gateway.client() as client:
        results = client.code_batch(["Gout and qwzx", "", "Fever"])
        gateway.post(json={"text": ""})
        metric, (batch, rejected) = gateway.get_metric, gateway.get_events("audit")
        assert metric("requests_total", protocol="grpc", method="CodeBatch", status="OK") == 1
        assert metric("requests_total", protocol="http", status="INVALID_ARGUMENT") == 1
        assert metric("request_duration_seconds_count") == 1
        assert [metric("notes_total", outcome=o) for o in ("coded", "invalid")] == [2, 1]
        assert metric("note_tokens_sum", model="small_en") == 4
        assert 1 <= metric("unknown_tokens_total") <= 2
        assert metric("note_codes_sum") == sum(len(result.codes) for result in results)
        for stage in STAGES:
            seconds = sum(result.timings.get(stage, 0) for result in results)
            assert metric("stage_duration_seconds_sum", stage=stage) == pytest.approx(seconds)
            assert seconds > 0
        assert metric("model_version") == metric("model_ready") == 2
    assert (
        batch.items()
        >= {"caller": "anonymous", "models": ["small_en/1"], "notes": 3, "failed_notes": 1}.items()
    )
    assert rejected["status"] == "INVALID_ARGUMENT"


def test_the_manual_lists_every_metric():
    root = Path(__file__).parents[3]
    source = (root / "gateway/icdserve_gateway/observability/metrics.py").read_text()
    defined = {
        f"icdserve_{name}{'_total' * (kind == 'counter')}"
        for kind, name in re.findall(r'= _create_(counter|gauge|histogram)\(\s*"(\w+)"', source)
    }
    manual = (root / "docs/observability.md").read_text()
    assert set(re.findall(r"^\| `(icdserve_\w+)`", manual, re.MULTILINE)) == defined
