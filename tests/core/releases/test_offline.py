"""The default model before any `icdserve update`."""

import random
from datetime import date

import pytest
from tests.accuracy.score import load_english_coder
from tests.support.releases import CASES, IN_2026, IN_2027, get_codes
from tests.support.servers import Gateway
from typer.testing import CliRunner

from icdserve.releases.installed import load_default_code_set
from icdserve_cli.main import app


@pytest.fixture(scope="module")
def coder():
    return load_english_coder()


@pytest.fixture(scope="module")
def code_set():
    return load_default_code_set()


def set_today(monkeypatch, today):
    class FixedDate(date):
        @classmethod
        def today(cls):
            return today

    monkeypatch.setattr("icdserve.note.date", FixedDate)


@pytest.mark.parametrize(("text", "expected_2026", "expected_2027"), CASES)
def test_the_service_date_selects_the_release(coder, text, expected_2026, expected_2027):
    assert get_codes(coder, text, IN_2026) == expected_2026
    assert get_codes(coder, text, IN_2027) == expected_2027
    assert get_codes(coder, text) == expected_2027


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Non-familial dilated cardiomyopathy.", "I42.09"),
        ("Dilated cardiomyopathy genetic testing sent.", "I42.00"),
        ("Dilated cardiomyopathy, familial hypercholesterolemia.", "I42.00"),
    ],
)
def test_a_cue_that_is_denied_or_about_something_else_is_ignored(coder, text, expected):
    assert expected in get_codes(coder, text, IN_2027).split()


def test_every_retired_code_has_successors_in_the_official_release(code_set, billable_in_2027):
    old, new = code_set.releases
    retired = {e.code for e in old.codes.entries if e.billable} - billable_in_2027
    assert len(retired) == 30
    assert new.replacements.keys() == retired
    assert all(new.replacements.values())
    assert {e.code for e in new.codes.entries if e.billable} <= billable_in_2027
    assert new.replacements["S23.420D"] == [("S43.60XD", "")]


def test_no_result_has_a_code_of_another_release(coder, code_set, billable_in_2027):
    old, new = code_set.releases
    billable_in_2026 = {entry.code for entry in old.codes.entries if entry.billable}
    titles = [code_set.by_code[code].name for code in [*old.replacements, *new.replacements]]
    generator = random.Random(0)
    prefixes = ["", "No ", "Right ", "History of ", "Follow-up of ", "Possible "]
    for title in titles:
        text = f"{title}. {generator.choice(prefixes)}{generator.choice(titles)}."
        for day, billable in ((IN_2026, billable_in_2026), (IN_2027, billable_in_2027)):
            result = coder.code(text, service_date=day, top=20)
            codes = [code.code for code in result.codes + result.candidates]
            assert len(codes) == len(set(codes))
            assert {*codes, *(code.code for code in result.excluded)} <= billable


def test_a_successor_says_what_it_replaces_and_what_update_brings(coder):
    (code,) = coder.code("Dilated cardiomyopathy.", service_date=IN_2027).codes
    (flag,) = (flag for flag in code.flags if flag.rule == "release")
    assert flag.codes == ["I42.0"]
    assert "`icdserve update` brings" in flag.reason
    assert code.evidence[0].text == "Dilated cardiomyopathy"


def test_today_is_read_for_each_note(coder, monkeypatch):
    for today, expected, expected_rules in (
        (date(2026, 9, 30), "I42.0", []),
        (date(2026, 10, 1), "I42.00", []),
        (date(2027, 9, 30), "I42.00", []),
        (date(2027, 10, 1), "I42.00", ["service_date"]),
    ):
        set_today(monkeypatch, today)
        result = coder.code("Dilated cardiomyopathy.")
        assert [code.code for code in result.codes] == [expected]
        assert [flag.rule for flag in result.flags] == expected_rules


def test_one_gateway_serves_both_sides_of_1_october():
    with Gateway() as gateway, gateway.client() as client:
        assert get_codes(client, "Dilated cardiomyopathy.", date(2026, 9, 30)) == "I42.0"
        assert get_codes(client, "Dilated cardiomyopathy.", date(2026, 10, 1)) == "I42.00"
        response = gateway.post(json={"text": "Gout.", "service_date": "2040-01-01"})
        assert [flag["rule"] for flag in response.json()["flags"]] == ["service_date"]


@pytest.mark.parametrize("output_format", ["table", "jsonl", "csv", "fhir"])
@pytest.mark.parametrize("text", ["Gout.", "Feels well."])
def test_every_format_flags_a_date_beyond_the_known_releases(tmp_path, output_format, text):
    (path := tmp_path / "note.txt").write_text(text)
    for day, is_flagged in (("2027-09-30", False), ("2040-01-01", True)):
        arguments = ["code", str(path), "--format", output_format, "--service-date", day]
        output = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
        assert ("The service date is outside" in output) == is_flagged
