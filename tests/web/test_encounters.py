"""Several notes with one list of codes."""

import json

from playwright.sync_api import expect
from tests.web.pages import slice_spans

STAY = {
    "Admission note": "😀 Pneumonia. Heart failure. Possible gout.",
    "Progress note": "Developed atrial fibrillation today. Gout was ruled out.",
    "Discharge summary": "Discharge diagnosis: pneumonia, heart failure, atrial fibrillation.",
}


def enter_stay(coder):
    for _ in range(len(STAY) - 1):
        coder["#add-note"].click()
    for article, (note_type, text) in zip(coder["article"].all(), STAY.items(), strict=True):
        article.locator('[name="note_type"]').fill(note_type)
        article.locator("textarea").fill(text)
    return coder.code_draft()


def test_typed_notes_make_an_encounter_with_one_editable_claim(coder):
    result = enter_stay(coder)
    claim = sorted(result["codes"], key=lambda code: code["sequence"])
    expect(coder['[value="inpatient"]']).to_be_checked()
    expect(coder['[data-group="codes"] .code']).to_have_text([code["code"] for code in claim])
    expect(coder.get_row("J18.9").locator(".tag")).to_contain_text(["Principal diagnosis", "POA Y"])
    expect(coder.get_row("I48.91").locator(".indicator")).to_have_text("POA N")
    expect(coder['[data-group="excluded"] .code']).to_have_text(["M10.9"])
    expect(coder["#text .note-title"]).to_contain_text(list(STAY))
    assert coder.get_highlights() == ["Pneumonia", "pneumonia"]

    coder.select_code("I50.9")
    coder["text=Make principal"].click()
    expect(coder.get_row("I50.9")).to_have_attribute("data-position", "1")
    coder.select_code("I48.91")
    coder["#codes select"].select_option("W")
    coder["#accept-rest"].click()
    [record] = coder.download_records()
    assert record["codes"] == ["I50.9", "J18.9", "I48.91"]
    assert record["present_on_admission"] == {"I50.9": "Y", "J18.9": "Y", "I48.91": "W"}
    assert [section["text"] for section in record["sections"]] == list(STAY.values())
    assert {(code, text.lower()) for code, text in slice_spans(record)} == {
        ("I50.9", "heart failure"),
        ("J18.9", "pneumonia"),
        ("I48.91", "atrial fibrillation"),
    }


def test_a_question_for_the_clinician_shows_its_evidence(coder):
    questions = enter_stay(coder)["questions"]
    expect(coder[".question p"]).to_have_text([each["text"] for each in questions])
    coder[".question .quote button"].first.click()
    emphasized = "".join(coder["#text [data-target]"].all_text_contents())
    assert emphasized == questions[0]["evidence"][0]["text"]


def test_decisions_and_evidence_survive_the_removal_of_another_note(coder):
    enter_stay(coder)
    coder.press("Shift+A", "e")
    coder.page.once("dialog", lambda dialog: dialog.accept())
    coder["article"].first.get_by_label("Remove this note").click()
    coder.code_draft()
    [record] = coder.download_records()
    assert set(record["codes"]) == {"I50.9", "J18.9", "I48.91"}
    assert ("J18.9", "pneumonia") in slice_spans(record)
    assert len(record["sections"]) == 2


def test_imported_notes_are_grouped_by_their_encounter_or_by_the_coder(coder):
    notes = [("stay-1", "Gout."), ("stay-2", "Asthma."), ("stay-1", "Hypertension.")]
    lines = [json.dumps({"encounter": encounter, "text": text}) for encounter, text in notes]
    coder.wait_for_result(lambda: coder.open_files({"notes.jsonl": "\n".join(lines).encode()}))
    expect(coder["#note-id"]).to_have_value("stay-1")
    expect(coder["#text p"]).to_have_text(["Gout.", "Hypertension."])
    expect(coder["#notes option"].last).to_contain_text("Asthma.")

    coder.open_files({"a.txt": b"Pneumonia.", "b.txt": b"Kidney stone."})
    coder.wait_for_result(coder["#grouping-dialog >> text=One encounter"].click)
    assert set(coder['[data-group="codes"] .code'].all_text_contents()) == {"J18.9", "N20.0"}


def test_hl7_messages_supply_the_encounter_its_setting_and_its_patient(coder):
    def build_message(number, note_type, text):
        visit = "PV1|1|I" + "|" * 17 + "V7"
        return (
            f"MSH|^~\\&|||||2027010{number}||MDM^T02|m{number}|P|2.5\rPID|1||P1||||19600101|F\r"
            f"{visit}\rTXA|1|{note_type}||2027010{number}0800\rOBX|1|TX|||{text}\r"
        )

    content = build_message(1, "HP", "Pneumonia.") + build_message(3, "PR", "Pneumonia. Gout.")
    with coder.page.expect_request("**/v1/code/encounter") as request:
        coder.wait_for_result(lambda: coder.open_files({"stay.hl7": content.encode()}))
    note = request.value.post_data_json["notes"][0]
    assert (note["sex"], note["birth_date"]) == ("female", "1960-01-01")
    expect(coder["#note-id"]).to_have_value("V7")
    expect(coder['[value="inpatient"]']).to_be_checked()
    expect(coder["#text .note-title"]).to_contain_text(["2027-01-01", "2027-01-03"])
