import io
import json
from dataclasses import replace
from datetime import date, datetime

import pytest

from icdserve import NoteContext, Options
from icdserve.formats.readers.dispatch import ReaderOptions, read_stream
from icdserve.note_types import NoteType, classify_note

EXPECTED = NoteContext(
    birth_date="1950-02-03",
    sex="female",
    written_at="2026-11-06T14:30",
    admission_date="2026-11-02",
    discharge_date="2026-11-06",
)
HL7 = (
    "MSH|^~\\&|||||||MDM^T02|1\rPID|1||7||||19500203|F\r"
    f"PV1|1|I{'|' * 42}202611020800|20261106\rTXA|1|DS||202611061430\rOBX|1|TX|||Gout."
)
FHIR = [
    {"resourceType": "Patient", "id": "7", "gender": "female", "birthDate": "1950-02-03"},
    {
        "resourceType": "Encounter",
        "id": "9",
        "class": {"code": "IMP"},
        "period": {"start": "2026-11-02T08:00:00Z", "end": "2026-11-06"},
    },
    {
        "resourceType": "DocumentReference",
        "type": {"coding": [{"code": "18842-5"}]},
        "date": "2026-11-06T14:30:00",
        "subject": {"reference": "Patient/7"},
        "context": {"encounter": [{"reference": "Encounter/9"}]},
        "content": [{"attachment": {"data": "R291dC4="}}],
    },
]
CDA = """<ClinicalDocument xmlns="urn:hl7-org:v3"><code code="18842-5"/>
<effectiveTime value="202611061430"/><recordTarget><patientRole><patient>
<administrativeGenderCode code="F"/><birthTime value="19500203"/></patient></patientRole>
</recordTarget><componentOf><encompassingEncounter><code code="IMP"/><effectiveTime>
<low value="20261102"/><high value="20261106"/></effectiveTime></encompassingEncounter>
</componentOf><component><nonXMLBody><text>Gout.</text></nonXMLBody></component>
</ClinicalDocument>"""
CSV = (
    "id,text,DOB,Gender,Note Type,Note Date,Admit Date,Discharge Date,Setting\n"
    "1,Gout.,1950-02-03,F,Discharge Summary,2026/11/06 2:30 PM,20261102,2026-11-06,inpatient\n"
)
BUNDLE = json.dumps({"resourceType": "Bundle", "entry": [{"resource": each} for each in FHIR]})


def read_document(text, name):
    [document] = read_stream(io.BytesIO(text.encode()), name, ReaderOptions())
    return document


@pytest.mark.parametrize(
    ("text", "name"), [(HL7, "a.hl7"), (BUNDLE, "a.json"), (CDA, "a.xml"), (CSV, "a.csv")]
)
def test_each_format_gives_the_context_and_an_option_wins(text, name):
    document = read_document(text, name)
    assert (replace(document.context, note_type=""), document.warnings) == (EXPECTED, [])
    assert classify_note(document.note) is NoteType.DISCHARGE
    assert document.resolve_options(Options()).setting == "inpatient"
    assert document.resolve_options(Options("outpatient")).setting == "outpatient"


@pytest.mark.parametrize(
    ("age", "expected"), [(71, 71), ("71 years", 71), ("6 months", 0.5), ("0 days", 0.001)]
)
def test_json_fields(age, expected):
    note = {"text": "Gout.", "age": age, "written_at": "2026-11-06", "setting": "inpatient"}
    document = read_document(json.dumps(note | {"procedure_codes": ["0src0j9"]}), "a.json")
    assert document.context.age == pytest.approx(expected, abs=0.005)
    assert (document.context.written_at, document.procedures) == (
        datetime(2026, 11, 6),
        ["0SRC0J9"],
    )
    assert document.resolve_options(Options("outpatient")).setting == "inpatient"


def test_an_ambiguous_value_gives_a_warning_and_the_rest_is_used():
    document = read_document(
        "id,text,sex,dob,admit_date\n1,Gout.,1,01/02/1950,2026-11-02\n", "a.csv"
    )
    assert document.context == NoteContext(admission_date=date(2026, 11, 2))
    assert [each.split()[1] for each in document.warnings] == ["sex", "birth_date"]
