import csv
import io
import json

import pytest
from fhir.resources.R4B.bundle import Bundle

from icdserve.code_set import ICD10CM
from icdserve.formats.document import Document, build_reference
from icdserve.formats.writers.writer import Writer
from icdserve.note import Section
from icdserve.result import Code, Evidence, Flag, ModelRef, Result


def build_result(id="n1", text="gout", **fields):
    code = Code("M10.9", "Gout", 0.9, [Evidence(0, 0, len(text), text, "NGRAM", 1.0)])
    near = Code("M10.00", "Idiopathic gout", 0.2, [])
    result = Result(id, [code], [near], model=ModelRef("m", "1", ICD10CM))
    return Document(id, (Section(text),), **fields), result


FAILED = (Document("n2", error="No text."), Result("n2", error="No text."))
UNCODED = (Document("n3", (Section("well"),)), Result("n3", model=ModelRef("m", "1")))


def test_json_lines_carry_the_text_only_where_it_was_extracted():
    output = Writer("jsonl").format_all(
        [build_result(), build_result(text="a\u2028b", extracted=True)]
    )
    sent, extracted = map(json.loads, output.splitlines())
    assert "text" not in sent
    assert extracted["text"] == extracted["sections"][0]["text"] == "a\u2028b"


def test_csv_has_a_row_for_every_note():
    rows = csv.DictReader(io.StringIO(Writer("csv").format_all([build_result(), FAILED, UNCODED])))
    assert [(row["id"], row["code"], row["status"], row["evidence"]) for row in rows] == [
        ("n1", "M10.9", "accepted", "gout"),
        ("n2", "", "error", ""),
        ("n3", "", "no codes", ""),
    ]
    assert "M10.00" in Writer("csv", candidates=True).format_all([build_result()])


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", " =1", "a;=1", "a\n=1"])
@pytest.mark.parametrize("separator", ",;")
def test_no_cell_is_a_formula(text, separator):
    output = Writer("csv").format_all([build_result(id=text, text=text)])
    cells = [cell for row in csv.reader(io.StringIO(output), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_the_table_shows_text_as_text():
    output = Writer("table").format_all(
        [build_result(id="[bold]x", text="[red]gout\x1b[2J"), FAILED]
    )
    assert "\x1b" not in output
    assert all(each in output for each in ("[bold]x", "[red]gout", "M10.9", "0.90", "No text."))


def test_fhir_conditions():
    known = build_result(
        subject=build_reference("Patient", "Patient/1"),
        encounter=build_reference("Encounter", "007"),
        source={"reference": "DocumentReference/n1"},
    )
    notes = [UNCODED, known, build_result(), build_result(text="gouty"), UNCODED, FAILED]
    output = Writer("fhir").format_all(notes)
    condition, bare, other, outcome = (e.resource for e in Bundle.model_validate_json(output).entry)
    assert (condition.code.coding[0].system, condition.code.coding[0].code) == (ICD10CM, "M10.9")
    assert condition.verificationStatus.coding[0].code == "provisional"
    assert condition.subject.reference == "Patient/1"
    assert condition.encounter.identifier.value == "007"
    assert condition.evidence[0].code[0].text == "gout"
    assert condition.evidence[0].detail[0].reference == "DocumentReference/n1"
    assert outcome.issue[0].diagnostics == "n2: No text."
    assert len({condition.id, bare.id, other.id}) == 3
    assert condition.id in Writer("fhir").format_all([known])


def test_a_bundle_without_conditions_has_no_empty_list():
    assert json.loads(Writer("fhir").format_all([UNCODED])) == {
        "resourceType": "Bundle",
        "type": "collection",
    }


def test_fhir_output_has_the_flags_of_the_note():
    document, result = build_result()
    result.flags.append(Flag("service_date", "The date is outside the release."))
    output = Writer("fhir").format_all([(document, result)])
    condition, outcome = (entry.resource for entry in Bundle.model_validate_json(output).entry)
    assert condition.note[-1].text == "The date is outside the release."
    assert (outcome.issue[0].severity, outcome.issue[0].details.text) == ("warning", "service_date")
