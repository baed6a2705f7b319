import gzip
import io
import json
from base64 import b64encode

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from fhir.resources.R4B.bundle import Bundle
from tests.support.binary_documents import build_pdf
from typer.testing import CliRunner

from icdserve.backfill import workers
from icdserve.client import Client
from icdserve.errors import UnavailableError
from icdserve_cli.main import app

EXCEL = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
HL7 = b"MSH|^~\\&|||||||MDM^T02|007\nPID|1||p1\nOBX|1|TX|||Has gout."
FHIR = json.dumps(
    {
        "resourceType": "DocumentReference",
        "id": "007",
        "subject": {"reference": "Patient/p1"},
        "content": [
            {
                "attachment": {
                    "contentType": "text/html",
                    "data": b64encode(b"Has <s>asthma</s> gout.").decode(),
                }
            }
        ],
    }
).encode()


def create_workbook(far_cell=False):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["id", "text"])
    book.active.append(["007", "Has gout."])
    if far_cell:
        book.active["BZ1000000"] = "x"
    book.save(buffer)
    return buffer.getvalue()


def create_parquet():
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"id": ["007"], "text": ["Has gout."]}), buffer)
    return buffer.getvalue()


@pytest.fixture
def post(in_process):
    def post(body, media_type="", headers=None, **query):
        headers = {"content-type": media_type, **(headers or {})}
        query = {"model": "small_en", **query}
        return in_process.post("/v1/code/documents", content=body, headers=headers, params=query)

    return post


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        (FHIR, "application/fhir+json"),
        (FHIR + b"\n", "application/fhir+ndjson"),
        (HL7, "x-application/hl7-v2+er7"),
        (HL7, "application/x-www-form-urlencoded"),
        ("Text;ID\r\nHas gout.;007".encode("utf-16"), "text/csv; charset=utf-16"),
        (create_workbook(), EXCEL),
        (create_parquet(), "application/vnd.apache.parquet"),
    ],
    ids=["fhir", "ndjson", "hl7", "unspecified", "csv", "excel", "parquet"],
)
def test_each_format_is_coded(post, body, media_type):
    (result,) = post(body, media_type).json()["results"]
    assert (result["id"], [code["code"] for code in result["codes"]]) == ("007", ["M10.9"])
    for evidence in result["codes"][0]["evidence"]:
        text = result.get("text", "Has gout.")
        assert text[evidence["start"] : evidence["end"]] == evidence["text"]


def test_the_reply_has_the_requested_format(post):
    headers = {"accept": "application/fhir+json", "content-encoding": "gzip"}
    reply = post(gzip.compress(FHIR), headers=headers)
    assert reply.headers["content-type"] == "application/fhir+json"
    (entry,) = Bundle.model_validate_json(reply.text).entry
    assert entry.resource.subject.reference == "Patient/p1"
    assert post(HL7, format="csv").text.splitlines()[1].startswith("007,M10.9,")


def test_notes_keep_their_order_whatever_their_options_and_errors(post):
    notes = [{"text": "Gout"}, {"text": "Asthma", "setting": "inpatient"}, {}, {"text": "Gout"}]
    reply = post("\n".join(map(json.dumps, notes)), "application/x-ndjson", format="jsonl")
    results = [json.loads(line) for line in reply.text.splitlines()]
    firsts = [each["codes"][0]["code"] if "codes" in each else "error" for each in results]
    assert firsts == ["M10.9", "J45.909", "error", "M10.9"]


@pytest.mark.parametrize(
    ("body", "media_type", "query", "status", "message"),
    [
        (b"II*", "image/tiff", {}, 400, "Content-Type"),
        (b"a,b\n1,secret", "text/csv", {}, 400, "with text_column"),
        (b"secret \xff", "text/plain", {}, 400, "charset"),
        (b'{"resourceType": "Patient"}', "application/fhir+json", {}, 400, "no note"),
        (b"secret", EXCEL, {}, 400, "workbook"),
        (HL7, "", {"seting": "inpatient"}, 400, "only these parameters"),
        (HL7, "", {"top": "many"}, 400, "whole number"),
        (b"text" + b"\n" * 1_000_001, "text/csv", {}, 413, "1,000,000 lines"),
        (b"text\n" + b"Gout\n" * 257, "text/csv", {}, 413, "over 256 notes"),
        (create_workbook(far_cell=True), EXCEL, {}, 413, "could not be unpacked"),
    ],
    ids=range(10),
)
def test_an_invalid_body_is_rejected_with_its_cause(post, body, media_type, query, status, message):
    reply = post(body, media_type, **query)
    assert reply.status_code == status
    assert message in reply.json()["error"]
    assert "secret" not in reply.text


def run_backfill(*arguments):
    notes = "".join(f'{{"id": "{n}", "text": "{"Gout" if n % 7 else " "}"}}\n' for n in range(200))
    result = CliRunner().invoke(app, ["code", "-", "--format=csv", *arguments], input=notes)
    return result.exit_code, result.stdout


def test_a_backfill_on_a_server_survives_an_outage(in_process, english_model, monkeypatch):
    code_batch, outages = Client.code_batch, [UnavailableError("restarting")]

    def code_batch_or_fail(*arguments):
        if outages:
            raise outages.pop()
        return code_batch(*arguments)

    monkeypatch.setattr(Client, "code_batch", code_batch_or_fail)
    on_server = ("--server", in_process.grpc, "--server-model", "small_en")
    status, output = run_backfill(*on_server)
    assert (status, output) == run_backfill("--model", str(english_model))
    assert len(output.splitlines()) == 201
    monkeypatch.setattr(workers, "_RETRY_TIMEOUT_SECONDS", -1)
    outages += [UnavailableError("down")] * 10
    assert run_backfill(*on_server) == (1, "")


def test_workbook_metadata_and_warnings_reach_the_result(post):
    workbook = openpyxl.Workbook()
    workbook.active.append(["text", "service_date", "remarks"])
    workbook.active.append(["Gout", "2026-05-01", "She was seen for a cough that began last week"])
    workbook.save(buffer := io.BytesIO())
    (result,) = post(buffer.getvalue(), EXCEL).json()["results"]
    assert result["flags"][-1]["reason"] == "The text in 'remarks' was not read. See text_column."


def test_a_pdf_is_read_alone_and_attached_with_its_context(post):
    pdf = build_pdf("Gout.")
    message = (
        "MSH|^~\\&|||||||MDM^T02|1\rPID|1||7||||19500203|F\rTXA|1|DS||202611061430-0500\r"
        f"OBX|1|ED|||^application^pdf^Base64^{b64encode(pdf).decode()}"
    )
    for body, media_type, setting in (
        (pdf, "application/pdf", "outpatient"),
        (message, "", "inpatient"),
    ):
        [result] = post(body, media_type).json()["results"]
        assert (result["codes"][0]["code"], result["setting"]) == ("M10.9", setting)
