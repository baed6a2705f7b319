"""The word lists name real codes, and their phrases lead to them."""

import re

import pytest
from tests.accuracy.score import SERVICE_DATE

from icdserve.context.flags import FLAG_NAMES
from icdserve.matching.resources import KNOWLEDGE, load_synonyms, load_word_list
from icdserve.rules.code_ranges import parse_ranges, select_in_ranges


def synonyms(language):
    names = ["synonyms", *(f"bare/{flag}" for flag in FLAG_NAMES)]
    return [line for name in names for line in load_synonyms(language, name)]


def test_english_lists_cover_1500_billable_codes(english):
    listed = {synonym.code for _, synonym in synonyms("en")}
    assert listed - set(english.model.codes) == set()
    assert len(listed) >= 1500


def test_chinese_lists_cover_500_codes_under_their_names(chinese):
    names = dict(zip(chinese.model.codes, chinese.model.names, strict=True))
    listed = {synonym.code: name for name, synonym in synonyms("zh")}
    assert {code: name for code, name in listed.items() if names.get(code) != name} == {}
    assert len(listed) >= 500


def test_each_english_phrase_gives_its_code(english):
    missed = []
    for _, synonym in load_synonyms("en", "synonyms"):
        if len(synonym.context) > 1 or synonym.code[0] in "VWXY":
            continue
        text = re.sub(r"\([^)]*\)", "", synonym.text) + ". " + " ".join(synonym.context)
        result = english.code(text, setting="inpatient", service_date=SERVICE_DATE)
        held_back = [code for code in result.candidates if code.flags]
        if synonym.code not in {code.code for code in result.codes + held_back}:
            missed.append(text)
    assert not missed, missed


def test_the_rules_give_only_billable_codes(english, chinese):
    for coder, directory in ((english, "icd10cm"), (chinese, "icd10who")):
        lines = [
            line
            for n in ("history", "family", "combinations")
            for line in load_word_list(directory, n)
        ]
        assert {code for code, _ in lines} - set(coder.model.codes) == set()


@pytest.mark.parametrize("directory", ["icd10", "icd10cm", "icd10who"])
def test_each_range_of_the_rules_holds_a_code(directory, english, chinese):
    coders = {"icd10": (english, chinese), "icd10cm": (english,), "icd10who": (chinese,)}[directory]
    codes = sorted(code for coder in coders for code in coder.model.codes)
    empty = []
    for path in (KNOWLEDGE / directory).glob("*.txt"):
        for left, rights in load_word_list(directory, path.stem):
            if path.stem in ("patient_codes", "questions"):  # See test_reporting.py.
                continue
            is_named = path.stem in ("kinds", "reporting", "conventions")
            patterns = " ".join(rights if is_named else [left, *rights]).split()
            for pattern in {each.lstrip("!-") for each in patterns} - {"no", "none"}:
                if not select_in_ranges(parse_ranges([pattern]), codes):
                    empty.append(f"{path.stem}: {pattern}")
    assert not empty, empty


def test_every_list_says_that_a_model_wrote_it():
    lists = [path for path in KNOWLEDGE.rglob("*.txt") if path.name != "accuracy.txt"]
    assert [p.name for p in lists if "model-written" not in p.read_text("utf-8").lower()] == []
