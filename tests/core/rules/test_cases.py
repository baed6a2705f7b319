"""Short notes that release 0.1.0 coded wrongly. They are model-labelled, and read in place."""

import json

import pytest
from tests.accuracy.score import load_coder

CASE_COUNT = 104
KNOWN_FAILURES = {
    1: "The mention forest accepts OA, a fetal position here, as osteoarthritis.",
    30: "The tagger takes the words of an unknown heading for a finding.",
}
"""The cause, by line number."""


@pytest.fixture(scope="module")
def cases(shared_data):
    lines = (shared_data.parent / "cases" / "notes.jsonl").read_text("utf-8").splitlines()
    assert len(lines) == CASE_COUNT
    return dict(enumerate(map(json.loads, lines), 1))


@pytest.mark.parametrize(
    "line_number",
    [
        pytest.param(number, marks=pytest.mark.xfail(reason=KNOWN_FAILURES[number], strict=True))
        if number in KNOWN_FAILURES
        else number
        for number in range(1, CASE_COUNT + 1)
    ],
)
def test_case(cases, shared_data, line_number):
    case = cases[line_number]
    result = load_coder(case["language"], shared_data).code(case["text"], setting=case["setting"])
    codes = [each.code for each in result.codes]
    missing = [
        prefix for prefix in case["expected"] if not any(c.startswith(prefix) for c in codes)
    ]
    forbidden = [code for code in codes if code.startswith(tuple(case["forbidden"]))]
    assert (missing, forbidden) == ([], []), case["text"]
    if "principal" in case:
        (principal,) = [each.code for each in result.codes if each.principal]
        assert principal.startswith(case["principal"]), case["text"]
