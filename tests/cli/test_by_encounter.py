import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from fhir.resources.R4B.bundle import Bundle
from tests.support.servers import Gateway
from typer.testing import CliRunner

from icdserve.errors import InputError
from icdserve_cli.main import app

PAGE = Path(__file__).parents[2] / "docs" / "encounters.md"
NOTES = [("H&P", "Pneumonia. Gout."), ("Discharge summary", "Asthma. Pneumonia was ruled out.")]


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write_stays(path, count):
    """Write `count` stays to `path`, with the two notes of each far apart."""
    with path.open("w", newline="") as file:
        rows = [
            (f"{kind[0]}{n}", f"E{n}", kind, text) for kind, text in NOTES for n in range(count)
        ]
        csv.writer(file).writerows([("id", "encounter_id", "note_type", "text"), *rows])
    return path


@pytest.fixture
def code(english_model):
    model = ("--model", english_model, "--workers=1", "--by-encounter")
    return lambda *arguments: run_command("code", *arguments, *model)


def test_the_documented_example(tmp_path, monkeypatch):
    page = PAGE.read_text("utf-8")
    messages, command = re.findall(r"```\w+\n(.*?)```", page, re.S)
    monkeypatch.chdir(tmp_path)
    Path("stay.hl7").write_text(messages)
    assert run_command(*shlex.split(command)[1:]).exit_code == 0
    claim = Bundle.model_validate_json(Path("claim.json").read_text()).entry[-1].resource
    assert [
        (str(d.sequence), d.diagnosisCodeableConcept.coding[0].code, d.onAdmission.coding[0].code)
        for d in claim.diagnosis
    ] == re.findall(r"^\| (\d) \| (\S+) \| (\w) \|", page, re.M)
    assert claim.patient.identifier.value == "123456"


def test_unsorted_notes_give_one_result_for_each_encounter(code, tmp_path):
    notes = write_stays(tmp_path / "notes.csv", 3)
    results = [json.loads(line) for line in code(notes, "--format=jsonl").stdout.splitlines()]
    assert [(each["id"], each["notes"]) for each in results] == [
        (f"E{n}", [f"H{n}", f"D{n}"]) for n in range(3)
    ]
    rows = list(csv.DictReader(code(notes, "--format=csv").stdout.splitlines()))
    assert [(r["code"], r["sequence"], r["present_on_admission"]) for r in rows[:2]] == [
        ("J45.909", "1", "Y"),
        ("M10.9", "2", "Y"),
    ]
    assert "principal, present on admission: Y" in code(notes).stdout


def test_a_backfill_resumes_unless_a_written_encounter_changed(code, tmp_path):
    notes, out = write_stays(tmp_path / "notes.csv", 40), tmp_path / "out.jsonl"
    code(notes, "--out", out)
    assert "40 of them in an earlier run" in code(write_stays(notes, 50), "--out", out).stderr
    assert out.read_text() == code(notes, "--format=jsonl").stdout
    with notes.open("a") as file:
        file.write("P0,E0,Progress note,Fever.\n")
    with pytest.raises(InputError, match="other notes than these"):
        code(notes, "--out", out)


def test_a_server_gives_the_same_claims(code, english_model, tmp_path):
    notes = write_stays(tmp_path / "notes.csv", 3)
    expected = code(notes, "--format=hl7").stdout_bytes
    assert expected.count(b"\rDG1|") == 6
    with Gateway("--model", english_model) as gateway:
        served = run_command(
            "code", notes, "--by-encounter", "--format=hl7", "--server", gateway.grpc
        )
        reply = gateway.post(
            "/v1/code/documents?by_encounter=true&format=hl7",
            content=notes.read_bytes(),
            headers={"content-type": "text/csv"},
        )
    assert served.stdout_bytes == reply.content == expected
