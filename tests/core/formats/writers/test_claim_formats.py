import json

import pytest
from fhir.resources.R4B.bundle import Bundle
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from icdserve import Coder, Result
from icdserve.formats.document import Document, build_reference
from icdserve.formats.encounter_groups import build_encounter, group_by_encounter
from icdserve.formats.writers.writer import Writer
from icdserve.note import Section

NOTES = ["H&P\nPneumonia.", "Discharge summary\nPneumonia. Hospital-acquired fever. Gout."]


@pytest.fixture(scope="module")
def code_stay(english_model):
    coder = Coder.load(english_model)

    def code(texts, encounter="V1"):
        references = {
            "subject": build_reference("Patient", "7", "urn:oid:1.2.3"),
            "encounter": build_reference("Encounter", encounter),
        }
        notes = (Document(str(n), (Section(text),), **references) for n, text in enumerate(texts))
        [group] = group_by_encounter(notes)
        notes = build_encounter(group).notes
        return group, coder.code_encounter(notes, group.id, discharge_date="2026-11-06")

    return code


def write_transaction(*pairs):
    text = Writer("fhir-transaction").format_all(pairs)
    assert Bundle.model_validate_json(text).type == "transaction"
    return {each["request"]["url"]: each for each in json.loads(text).get("entry", [])}


def test_the_claim_has_the_diagnoses_in_sequence(code_stay):
    document, result = code_stay([NOTES[0], NOTES[1].replace("fever", "heart failure")])
    entries = write_transaction((document, result), (Document("bad"), Result("bad", error="Bad.")))
    assert {each["request"]["method"] for each in entries.values()} == {"PUT"}
    *conditions, claim = (each["resource"] for each in entries.values())
    assert (claim["resourceType"], claim["status"]) == ("Claim", "draft")
    assert [
        (
            each["sequence"],
            each["diagnosisCodeableConcept"]["coding"][0]["code"],
            each["onAdmission"]["coding"][0]["code"],
            "type" in each,
        )
        for each in claim["diagnosis"]
    ] == [(1, "J18.9", "y", True), (2, "M10.9", "y", False), (3, "I50.9", "n", False)]
    assert claim["diagnosis"][0]["packageCode"]["coding"][0]["code"] == result.claim.drg.code
    assert [len(each["category"]) for each in conditions] == [2, 1, 1]


def test_an_encounter_keeps_its_resource_ids(code_stay):
    urls = write_transaction(code_stay(NOTES)).keys()
    assert write_transaction(code_stay(NOTES[:1])).keys() < urls
    assert write_transaction(code_stay(NOTES, "V2")).keys().isdisjoint(urls)
    assert write_transaction() == {}


def test_dg1_segments(code_stay):
    text = Writer("hl7").format_all([code_stay(NOTES, "V|1\rDG1")])
    message = parse_message(text.strip(), validation_level=VALIDATION_LEVEL.STRICT)
    assert message.validate()
    segments = [line.split("|") for line in text.strip().split("\r")]
    assert [each[0] for each in segments] == ["MSH", "EVN", "PID", "PV1", "DG1", "DG1", "DRG"]
    assert (segments[2][3], segments[3][19]) == ("7^^^&1.2.3&ISO", "V\\F\\1\\X0D\\DG1")
    assert [(each[3][:5], each[15], each[26]) for each in segments[4:6]] == [
        ("J18.9", "1", "Y"),
        ("M10.9", "2", "Y"),
    ]
