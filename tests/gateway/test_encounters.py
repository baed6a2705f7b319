"""Each interface codes an encounter as `Coder` does."""

import asyncio

import grpc
import pytest
from tests.support.servers import assert_same_result

from icdserve import AsyncClient, Note
from icdserve.errors import InputError
from icdserve.v1 import coder_pb2 as pb

NOTES = [
    {
        "id": "s",
        "text": "Heart failure. Pneumonia was ruled out.",
        "note_type": "Discharge summary",
    },
    {"id": "a", "text": "Pneumonia. Gout. " + "The ward was quiet. " * 300, "note_type": "H&P"},
]
PATIENT = {"birth_date": "1950-02-03", "sex": "F", "discharge_date": "2026-11-06"}


def code_stay(coder):
    notes = [Note.of(each["text"], each["id"], note_type=each["note_type"]) for each in NOTES]
    return coder.code_encounter(notes, "stay", procedures=["02703DZ"], **PATIENT)


def test_grpc(client, coder):
    served, local = code_stay(client), code_stay(coder)
    assert_same_result(served, local)
    assert [code.code for code in served.sort_by_sequence()] == ["I50.9", "M10.9"]
    assert (served.setting, served.notes) == ("inpatient", ["a", "s"])
    assert served.claim.drg and served.claim == local.claim
    assert served.questions and served.questions == local.questions
    for one, other in zip(served.sort_by_sequence(), local.sort_by_sequence(), strict=True):
        assert (one.severity, one.present_on_admission) == (other.severity, "Y")
        assert one.present_on_admission_evidence == other.present_on_admission_evidence


def test_the_async_client(in_process, coder):
    async def call():
        async with AsyncClient(in_process.grpc) as client:
            return await code_stay(client)

    assert_same_result(asyncio.run(call()), code_stay(coder))


def test_http(in_process, coder):
    body = {"id": "stay", "notes": NOTES, "procedures": ["02703DZ"], **PATIENT}
    served, local = in_process.post("/v1/code/encounter", json=body).json(), code_stay(coder)
    for key in ("id", "setting", "notes", "questions", "claim"):
        assert served[key] == local.to_dict()[key]
    assert [code["code"] for code in served["codes"]] == [code.code for code in local.codes]


def test_the_context_of_one_note_reaches_the_server(in_process):
    with in_process.client() as client:
        assert client.code("Gout.", note_type="DS", age=0.5).setting == "inpatient"
        assert client.code("Discharge summary\nGout.", setting="outpatient").setting == "outpatient"
    assert (
        in_process.post(json={"text": "Gout.", "note_type": "DS"}).json()["setting"] == "inpatient"
    )


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 400, "no notes"),
        ({"notes": [{"text": "Gout."}, {}]}, 400, "Note 2"),
        ({"notes": [{}] * 1001}, 413, "1,001 notes"),
        ({"notes": NOTES, "age": "old"}, 400, "age must be a number"),
        ({"notes": NOTES, "procedures": ["0"] * 26}, 400, "at most 25"),
        ({"notes": [{"text": "Gout.", "written_at": "noon"}]}, 400, "written_at must be"),
    ],
)
def test_invalid_http_requests(in_process, body, status, message):
    reply = in_process.post("/v1/code/encounter", json=body)
    assert reply.status_code == status and message in reply.json()["error"]


def test_invalid_grpc_requests(in_process):
    with in_process.client() as client, pytest.raises(InputError, match="no notes"):
        client.code_encounter([])
    request = pb.CodeEncounterRequest(notes=[pb.Note(text="Gout.", context={"sex": "?"})])
    raises = pytest.raises(grpc.RpcError, match="sex must be")
    with in_process.open_raw_call("CodeEncounter") as call, raises:
        call(request.SerializeToString(), timeout=30)
