from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.accuracy.score import load_english_coder
from tests.accuracy.stays import read_stays

from icdserve import Coder, Note
from icdserve.errors import InputError, LimitError

ADMISSION = "H&P\nAssessment: pulmonary embolism. Heart failure. Hypertension."
PROGRESS = (
    "Progress note\nAssessment: pulmonary embolism ruled out. Chronic systolic heart failure."
)
SUMMARY = "Discharge summary\nDischarge diagnoses: pneumonia. Heart failure. CKD stage 3a."


@pytest.fixture(scope="module")
def coder():
    return load_english_coder()


def get_codes(result):
    return [code.code for code in result.sort_by_sequence()]


def get_reasons(result):
    return {code.code: code.reason for code in result.excluded}


def test_a_stay_gives_one_claim(coder):
    result = coder.code_encounter([ADMISSION, PROGRESS, SUMMARY], "stay-1")
    assert (result.id, result.setting, result.notes) == ("stay-1", "inpatient", ["1", "2", "3"])
    assert set(get_codes(result)) == {"J18.9", "I13.0", "I50.22", "N18.31"}
    assert get_codes(result)[:2] == ["J18.9", "I13.0"]
    assert [code.code for code in result.codes if code.principal] == ["J18.9"]
    assert get_reasons(result)["I26.99"] == "ruled out"
    [combination] = [code for code in result.codes if code.code == "I13.0"]
    assert {each.note for each in combination.evidence} == {"1", "2", "3"}


def test_a_combination_is_dropped_with_a_part_that_is_ruled_out(coder):
    notes = ["H&P\nAssessment: hypertension. CKD.", "Progress note\nCKD was ruled out."]
    assert get_codes(coder.code_encounter(notes, setting="inpatient")) == ["I10"]


@pytest.mark.parametrize(("summary", "is_coded"), [("", False), (" Probable sepsis.", True)])
def test_an_uncertain_diagnosis_counts_only_at_discharge(coder, summary, is_coded):
    notes = ["H&P\nAssessment: possible sepsis.", f"Discharge summary\nCellulitis.{summary}"]
    assert ("A41.9" in get_codes(coder.code_encounter(notes))) == is_coded


def test_the_summary_puts_a_cancer_in_the_past(coder):
    notes = ["H&P\nGout. Prostate cancer.", "Discharge summary\nGout. History of prostate cancer."]
    assert get_codes(coder.code_encounter(notes)) == ["M10.9", "Z85.46"]


def test_a_repeated_contradiction_gives_one_question(coder):
    result = coder.code_encounter(["Pneumonia.", "Pneumonia ruled out."] * 200 + ["Pneumonia."])
    assert get_codes(result) == ["J18.9"]
    assert [each.rule for each in result.questions] == ["contradiction"]


def test_a_complication_on_the_first_day(coder):
    result = coder.code_encounter(["Appendicitis. Developed hypokalemia."], setting="inpatient")
    assert [code.present_on_admission for code in result.sort_by_sequence()] == ["Y", "N"]


@pytest.mark.parametrize(
    ("diagnoses", "expected"),
    [
        ("Type 2 diabetes with ketoacidosis. CKD stage 3a.", "E11.10"),
        ("Acute systolic heart failure. CKD stage 3a. Hypertension.", "I13.0"),
    ],
)
def test_a_combination_leads_only_for_its_own_condition(coder, diagnoses, expected):
    result = coder.code_encounter([f"Discharge summary\nDischarge diagnoses: {diagnoses}"])
    assert get_codes(result)[0] == expected


def test_a_symptom_is_not_cancelled_by_its_later_absence(coder):
    notes = ["ED note\nImpression: syncope.", "Progress note\nNo syncope."]
    assert get_codes(coder.code_encounter(notes)) == ["R55"]


@pytest.mark.parametrize(
    ("earlier", "later", "expected", "superseded"),
    [
        ("CKD stage 4", "CKD stage 3a", "N18.31", "N18.4"),
        ("Cellulitis of left leg", "Cellulitis of right leg", "L03.115", "L03.116"),
    ],
)
def test_the_summary_decides_a_contradiction(coder, earlier, later, expected, superseded):
    result = coder.code_encounter([f"Progress note\n{earlier}.", f"Discharge summary\n{later}."])
    assert get_codes(result) == [expected]
    assert get_reasons(result)[superseded] == "superseded by another note"
    [question] = result.questions
    assert (question.rule, question.code) == ("contradiction", expected)
    assert question.options == [superseded]
    assert {each.note for each in question.evidence} == {"1", "2"}


def test_onset_follows_the_dates_of_the_notes(coder):
    notes = [
        Note.of("Diagnosis: pneumonia.", "a", note_type="H&P", written_at="2026-11-02T09:00"),
        Note.of("Assessment: hypokalemia. COPD.", "b", written_at="2026-11-05T09:00Z"),
        Note.of(
            "Pneumonia. Hypokalemia. Constipation.", "c", note_type="DS", written_at="2026-11-06"
        ),
    ]
    result = coder.code_encounter(notes)
    codes = {code.code: code for code in result.codes}
    expected = {"J18.9": "Y", "J44.0": "Y", "E87.6": "N", "K59.00": "U"}
    assert {code: codes[code].present_on_admission for code in expected} == expected
    assert [each.note for each in codes["E87.6"].present_on_admission_evidence] == ["b"]
    assert ("present_on_admission", "K59.00") in [(q.rule, q.code) for q in result.questions]


@given(st.data())
def test_the_order_of_dated_notes_is_irrelevant_and_evidence_quotes_them(coder, data):
    notes, _ = data.draw(st.sampled_from(list(read_stays("fixing"))))
    result = coder.code_encounter(data.draw(st.permutations(notes)))
    assert result == coder.code_encounter(notes)
    sequences = sorted(code.sequence for code in result.codes)
    assert sequences == list(range(1, len(sequences) + 1))
    by_id = {note.id: note for note in notes}
    for item in (*result.codes, *result.candidates, *result.excluded, *result.questions):
        for each in (*item.evidence, *getattr(item, "present_on_admission_evidence", ())):
            assert by_id[each.note].sections[each.section].text[each.start : each.end] == each.text


def test_evidence_counts_sections_within_its_note(coder):
    result = coder.code_encounter([{"HPI": "Well.", "Plan": "None."}, {"A": "", "Dx": "😀 Gout."}])
    evidence = result.codes[0].evidence[0]
    assert (evidence.note, evidence.section, evidence.start, evidence.text) == ("2", 1, 2, "Gout")
    assert (result.setting, result.codes[0].present_on_admission) == ("outpatient", None)


def test_the_discharge_date_selects_the_release(coder):
    notes = ["Discharge summary\nDilated cardiomyopathy."]
    assert get_codes(coder.code_encounter(notes, discharge_date=date(2026, 9, 30))) == ["I42.0"]
    assert get_codes(coder.code_encounter(notes, discharge_date=date(2026, 10, 1))) != ["I42.0"]


def test_a_chinese_stay(chinese_model):
    notes = ["入院记录\n初步诊断：甲状腺结节", "出院记录\n出院诊断：高血压。排除甲状腺结节。"]
    result = Coder.load(chinese_model).code_encounter(notes)
    assert result.setting == "inpatient"
    assert [code.code[:3] for code in result.codes if code.principal] == ["I10"]
    assert "E04.101" in get_reasons(result)


def test_a_model_without_rules(english_model):
    coder = Coder.load(english_model)
    coder.model.decider = object()  # Any decider that is not a RuleEngine.
    notes = ["H&P\nPneumonia. Gout.", "Discharge summary\nHypertension. Pneumonia was ruled out."]
    assert get_codes(coder.code_encounter(notes)) == ["I10", "M10.9"]


@pytest.mark.parametrize(
    ("notes", "keywords", "error", "message"),
    [
        ("Gout.", {}, InputError, "list of notes"),
        ([], {}, InputError, "no notes"),
        (["Gout.", " "], {}, InputError, "Note 2 of the encounter: The note is empty"),
        ([Note.of("Gout.", "a")] * 2, {}, InputError, "its own id"),
        (["Gout."] * 1001, {}, LimitError, "1,001 notes"),
        (["x" * 600_000] * 2, {}, LimitError, "1,200,000 characters"),
        (["Gout."], {"procedures": ["47562"]}, InputError, "ICD-10-PCS"),
        (["Gout."], {"agee": 5}, InputError, "'agee' is not a context field"),
        (
            [Note.of("Gout.", birth_date="1950-01-01"), Note.of("Gout.", birth_date="1960-01-01")],
            {},
            InputError,
            "different birth dates",
        ),
    ],
)
def test_invalid_encounters_are_rejected(coder, notes, keywords, error, message):
    with pytest.raises(error, match=message):
        coder.code_encounter(notes, **keywords)
