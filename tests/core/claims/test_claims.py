from dataclasses import replace

import pytest
from tests.accuracy.score import load_english_coder

from icdserve import claims

SUMMARY = "Discharge summary\nPneumonia. Gout. Hyponatremia. Acute hypoxic respiratory failure."


def code_stay(text=SUMMARY, **keywords):
    keywords = {"age": 70, "sex": "male", "discharge_date": "2026-11-06"} | keywords
    return load_english_coder().code_encounter([text], **keywords)


@pytest.mark.parametrize(("day", "version"), [("2026-09-30", "43.1"), ("2026-10-01", "44.0")])
def test_a_stay_is_grouped_in_the_release_of_its_discharge(day, version):
    result = code_stay(discharge_date=day)
    drg = result.claim.drg
    assert (drg.code, drg.version) == ("193", version)
    assert drg.assumptions == ["no procedures", "discharged home"]
    severities = {code.code: code.severity for code in result.codes}
    assert [severities[code] for code in ("M10.9", "E87.1", "J96.01")] == ["", "CC", "MCC"]
    assert [(each.category, each.codes) for each in result.claim.hccs] == [("213", ["J96.01"])]


def test_procedures_change_the_drg():
    text = "Discharge summary\nPrimary osteoarthritis of right knee."
    assert code_stay(text).claim.drg.code == "554"
    drg = code_stay(text, procedures=["0src0j9"]).claim.drg
    assert (drg.code, drg.assumptions) == ("470", ["discharged home"])


def test_an_age_edit_needs_an_age():
    text = "Discharge summary\nBenign prostatic hyperplasia."
    assert code_stay(text, age=5).claim.edits == ["AGE_CONFLICT"]
    assert code_stay(text, age=None, sex=None).claim.edits == []


def test_a_date_without_a_grouper_is_flagged():
    result = code_stay(discharge_date="2019-01-01")
    assert result.claim.drg is None
    assert "drg_unavailable" in [flag.rule for flag in result.flags]


def test_the_codes_are_the_same_without_the_extra(monkeypatch):
    expected = [replace(code, severity="") for code in code_stay().codes]
    monkeypatch.setattr(claims, "_is_installed", lambda: False)
    result = code_stay()
    assert (result.codes, result.claim) == (expected, None)
