from datetime import date

import pytest

from icdserve import Note, NoteContext, Options
from icdserve.errors import InputError
from icdserve.note_types import resolve_options


@pytest.mark.parametrize(
    ("text", "context", "expected"),
    [
        ("DISCHARGE SUMMARY\nPneumonia.", {}, "inpatient"),
        ("Mercy Hospital\nDischarge Summary:\nPneumonia.", {}, "inpatient"),
        ("Name: X\nHospital Course: improved.\nDischarge Diagnoses: pneumonia", {}, "inpatient"),
        ("出院记录\n肺炎", {}, "inpatient"),
        ("Pneumonia.", {"note_type": "18842-5"}, "inpatient"),
        ("Pneumonia.", {"setting": "inpatient"}, "inpatient"),
        ("Discharge summary\nSprain.", {"setting": "outpatient"}, "outpatient"),
        ("ED Discharge Summary\nSprain.", {}, "outpatient"),
        ("Physical therapy discharge note\nSprain.", {}, "outpatient"),
        ("Reviewed discharge summary. Pneumonia has resolved.", {}, "outpatient"),
        ("Vaginal discharge noted.", {}, "outpatient"),
        ("Discharge: purulent. Conjunctivitis.", {}, "outpatient"),
        ("Discharge diagnosis: ankle sprain", {}, "outpatient"),
    ],
)
def test_the_setting_is_inferred_unless_it_is_given(text, context, expected):
    note = Note.of(text, **context)
    assert resolve_options(note, Options()).setting == expected
    for setting in ("inpatient", "outpatient"):
        assert resolve_options(note, Options(setting)).setting == setting


def test_age_is_counted_on_admission():
    context = NoteContext(birth_date="2008-11-05", admission_date="2026-11-04")
    assert context.compute_age(date(2026, 11, 9)) == 17
    assert NoteContext(birth_date="2008-11-05").compute_age(date(2026, 11, 5)) == 18


@pytest.mark.parametrize(
    "values",
    [
        {"age": -1},
        {"age": "5"},
        {"age": True},
        {"age": float("nan")},
        {"sex": "Jane"},
        {"birth_date": "01/02/1950"},
        {"note_type": 3},
        {"admission_date": "2026-11-04", "discharge_date": "2026-11-03"},
    ],
)
def test_an_invalid_field_is_named_and_not_quoted(values):
    with pytest.raises(InputError, match=next(iter(values))) as caught:
        NoteContext(**values)
    assert "Jane" not in str(caught.value) and "1950" not in str(caught.value)
