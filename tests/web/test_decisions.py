"""Decisions and their evidence follow edits, settings and models."""

import pytest
from playwright.sync_api import expect
from tests.web.pages import slice_spans


def test_selected_evidence_follows_edits_and_a_change_of_layout(coder):
    coder.code_text("😀😀 Gout. Passed some grit today.")
    coder.select_words("grit")
    coder.add_code("n20", "N20.0")
    coder.edit_and_code("Has true grit and 𠮷 integrity. ", "Control+Home")
    coder["#edit"].click()
    coder['[value="sections"]'].check()
    coder.code_draft()
    [record] = coder.download_records("Leave them out")
    start = record["sections"][0]["text"].index("grit today")
    assert record["spans"] == [{"code": "N20.0", "section": 0, "start": start, "end": start + 4}]


def test_decisions_stand_when_a_code_is_mentioned_again(coder):
    coder.code_text("Hypertension. Gout.")
    coder.decide_code("I10", "accepted")
    coder.decide_code("M10.9", "rejected")
    coder.edit_and_code(" HTN is controlled. Gout flare.", "Control+End")
    assert coder.get_decisions() == {"I10": "accepted", "M10.9": "rejected"}
    expect(coder["#reopened"]).to_be_empty()
    [record] = coder.download_records()
    assert sorted(slice_spans(record)) == [("I10", "HTN"), ("I10", "Hypertension")]


def test_decisions_survive_a_change_of_setting(coder):
    coder.code_text("Possible pneumonia. Fever. Gout.")
    decisions = {"J18.9": "rejected", "R50.9": "accepted", "M10.9": "accepted"}
    for code, decision in decisions.items():
        coder.decide_code(code, decision)
    for setting, group in (("inpatient", "codes"), ("outpatient", "excluded")):
        coder.choose_setting(setting)
        expect(coder[f'[data-group="{group}"] [data-code="J18.9"]']).to_be_visible()
        assert coder.get_decisions() == decisions


def test_decisions_survive_a_change_of_model(coder):
    coder.code_text("Gout. Asthma. Fever. Heart failure. 高血压。")
    coder.decide_code("M10.9", "accepted")
    coder.choose_model("second_en")
    assert coder.get_decisions() == {"M10.9": "accepted"}
    coder.choose_model("small_zh")
    assert coder.get_decisions() == {}
    assert coder.warns_on_unload()
    coder.decide_code("I10.x00", "accepted")
    records = coder.download_records("Leave them out")
    assert sorted(map(slice_spans, records)) == [[("I10.x00", "高血压")], [("M10.9", "Gout")]]
    assert coder.files.keys() == {"reviewed-second_en.jsonl", "reviewed-small_zh.jsonl"}


@pytest.mark.parametrize(
    ("words", "code", "prefix", "cause"),
    [
        ("pneumonia", "J18.9", "No ", "now negates"),
        ("grit", "N20.0", "Denies ", "now negates"),
        ("grit", "N20.0", "Mother had ", "someone else"),
        ("grit", "N20.0", "inte", "no longer in the note"),
    ],
)
def test_an_edit_that_undermines_the_evidence_reopens_the_decision(
    coder, words, code, prefix, cause
):
    coder.code_text(f"{words} today. Gout.")
    coder.select_words(words)
    coder.add_code(code, code)
    coder.press("Shift+A")
    coder.edit_and_code(prefix, "Control+Home")
    assert coder.get_decisions() == {"M10.9": "accepted"}
    expect(coder["#reopened"]).to_contain_text(code)
    expect(coder.get_row(code).locator(".why").first).to_contain_text(cause)
    [record] = coder.download_records("Leave them out")
    assert (record["codes"], slice_spans(record)) == (["M10.9"], [("M10.9", "Gout")])
    coder.decide_code(code, "rejected")
    expect(coder["#reopened"]).to_be_empty()


def test_an_edit_that_affirms_a_rejected_finding_reopens_it(coder):
    coder.code_text("No gout.")
    coder.decide_code("M10.9", "rejected")
    coder["#edit"].click()
    coder.press("Control+Home", "Delete", "Delete", "Delete")
    coder.code_draft()
    expect(coder.get_row("M10.9").locator(".why").first).to_contain_text("now affirms")


def test_removed_and_negated_mentions_are_not_downloaded(coder):
    coder.code_text("Hypertension. HTN. Denies fever.")
    coder.press("Shift+A")
    coder.get_row("I10").get_by_label("Remove the evidence “HTN”").click()
    coder.decide_code("R50.9", "accepted")
    coder.edit_and_code("Seen today. ", "Control+Home")
    [record] = coder.download_records()
    assert (record["codes"], slice_spans(record)) == (["I10", "R50.9"], [("I10", "Hypertension")])


def test_words_selected_before_a_click_in_the_search_become_evidence(coder):
    coder.code_text("Passed some grit today.")
    coder.select_words("grit")
    coder["#query"].click()
    coder.page.keyboard.type("kidney sto")
    expect(coder["#found-hint"]).to_have_text("Evidence: “grit”")
    coder["#found li"].first.click()
    assert slice_spans(coder.download_records()[0]) == [("N20.0", "grit")]


def test_evidence_is_added_and_removed_by_keyboard(coder):
    coder.code_text("Gout. Toe is red, and the other toe is hot.")
    coder.press("a", "f")
    coder.page.keyboard.type("toe is")
    expect(coder["#found li"]).to_have_count(2)
    coder.press("ArrowDown", "Enter")
    expect(coder['#text [data-style="selected"]']).to_have_text(["Gout", "toe is"])
    coder.press(*["Tab"] * 6, "Enter")
    assert slice_spans(coder.download_records()[0]) == [("M10.9", "toe is")]


def test_rejections_and_a_note_without_codes_are_downloaded(coder):
    coder.code_text("Slept well.")
    coder.press("n")
    coder.code_text("Gout.")
    coder.press("r", "n")
    records = coder.download_records()
    assert [(each["text"], each["codes"], each["rejected"]) for each in records] == [
        ("Slept well.", [], []),
        ("Gout.", [], ["M10.9"]),
    ]
