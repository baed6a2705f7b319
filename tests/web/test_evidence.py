import random

from playwright.sync_api import expect

AWKWARD = ["😀", "👩🏽‍⚕️", "𠮷", "é", "e\u0301", "<b>", "&amp;", "\u202e", "\n", "\t", "  "]
FINDINGS = ["hypertension", "gout", "asthma", "atrial fibrillation", "kidney stone"]


def get_spans(code, kind):
    return [each for each in code["evidence"] if each["kind"] == kind]


def test_highlights_are_the_evidence_whatever_comes_before(coder):
    seeded = random.Random(0)
    text = " ".join(
        f"{''.join(seeded.choices(AWKWARD, k=4))}. {finding}." for finding in FINDINGS * 2
    )
    text += " No fever." * 10  # Otherwise the note has too few known words to count as English.
    result = coder.code_text(text)
    assert coder["#text"].text_content() == text
    assert len(result["codes"]) == len(FINDINGS)
    for code in result["codes"]:
        coder.select_code(code["code"])
        assert coder.get_highlights() == [each["text"] for each in get_spans(code, "NGRAM")]


def test_attention_levels_rise_with_weight(coder):
    def vary_weights(route):
        """Random weights attend to all words alike."""
        result = route.fetch().json()
        for code in result["codes"]:
            for rank, each in enumerate(get_spans(code, "ATTENTION"), 1):
                each["weight"] = 0.5 / rank
        route.fulfill(json=result)

    coder.page.route("**/v1/code", vary_weights)
    result = coder.code_text("😀 Gout, fever, asthma.")
    code = max(result["codes"], key=lambda code: len(get_spans(code, "ATTENTION")))
    attended = sorted(get_spans(code, "ATTENTION"), key=lambda each: each["weight"])
    coder.select_code(code["code"])
    expect(coder["#text [data-level]"]).to_have_count(0)
    coder.press("v")
    levels = dict(
        coder["#text [data-level]"].evaluate_all(
            "words => words.map(word => [word.textContent, +word.dataset.level])"
        )
    )
    assert levels.keys() == {each["text"] for each in attended}
    rising = [levels[each["text"]] for each in attended]
    assert rising == sorted(rising)
    assert rising[0] < rising[-1] == 5

    coder["#text [data-level]"].first.click()
    expect(coder["#words-codes .code"].first).to_have_text(code["code"])
    coder.press("v")
    expect(coder["#text [data-level]"]).to_have_count(0)


def test_highlighted_words_show_their_codes(coder):
    coder.code_text("Gout. Pain in left and right knee. Asthma.")
    coder["#text mark"].last.click()
    expect(coder["#words-codes .code"]).to_have_text(["J45.909"])
    expect(coder["#codes .selected .code"]).to_have_text("J45.909")

    coder.select_words("Gout. Pain in left")
    shown = set(coder["#words-codes .code"].all_text_contents())
    assert shown == {"M10.9", "M25.561", "M25.562"}

    coder["#text mark"].first.focus()
    coder.press("Enter", "Enter", "a")
    assert coder.get_decisions() == {"M10.9": "accepted"}
    expect(coder["#words-codes"]).to_be_hidden()


def test_the_rules_show_in_words_and_in_lines_in_both_languages(coder):
    coder['[value="inpatient"]'].check()
    result = coder.code_text(
        "Denies fever.\nAdmission diagnosis: asthma.\nDischarge diagnosis: likely pneumonia. Gout."
    )
    [pneumonia] = [code for code in result["codes"] if code["principal"]]
    assert pneumonia["code"] == "J18.9"
    first, fever = coder["#codes li"].first, coder['[data-group="excluded"] [data-code="R50.9"]']
    expect(first.locator(".tag:not(.indicator)")).to_have_text(["Principal diagnosis", "Uncertain"])
    expect(first.locator(".why")).to_have_text([flag["reason"] for flag in pneumonia["flags"]])
    expect(fever.locator(".tag")).to_have_text("Negated")
    expect(coder["mark:has-text('fever')"]).to_have_css("text-decoration-line", "line-through")
    expect(coder["mark:has-text('Gout')"]).to_have_css("border-bottom-style", "solid")
    expect(coder['[data-group="candidates"] .code']).to_have_text(["J45.909"])
    expect(coder["mark:has-text('asthma')"]).to_have_css("border-bottom-style", "dotted")

    coder["#language"].click()
    expect(first.locator(".tag:not(.indicator)")).to_have_text(["主要诊断", "疑似诊断"])
    coder["#codes header >> text=已排除的描述"].first.click()
    expect(coder["#codes .selected .tag"]).to_have_text("否定描述")
    coder.press("Shift+A")
    assert set(coder.download_records()[0]["codes"]) == {code["code"] for code in result["codes"]}


def test_markup_in_a_note_stays_text(coder):
    text = '<img src="x" onerror="document.title=1"> gout <script>document.title=1</script>'
    coder.code_text(text)
    assert coder["#text"].text_content() == text
    assert coder["#text img, #text script"].count() == 0
    assert coder.page.title() == "icdserve"


def test_every_mention_is_marked_unless_it_is_negated(coder):
    coder.code_text("Hypertension today. " * 9 + "HTN. Mother has hypertension. No hypertension.")
    coder.select_code("I10")
    assert coder.get_highlights() == ["Hypertension"] * 9 + ["HTN"]


def test_an_uncertain_finding_names_the_setting_and_marks_its_cue(coder):
    coder.code_text("Denies fever. 😀 Possible gout.")
    coder.select_code("M10.9")
    expect(coder.get_row("M10.9").locator(".why")).to_contain_text("The setting is Outpatient")
    expect(coder["#text [data-cue]"]).to_have_text(["Possible"])


def test_evidence_far_down_a_long_note_is_scrolled_to(coder):
    coder.code_text("Gout.\n" + "Slept well.\n" * 200 + "Asthma.")
    for code in ("J45.909", "M10.9"):
        coder.select_code(code)
        expect(coder['#text [data-style="selected"]']).to_be_in_viewport()
