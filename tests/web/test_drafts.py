"""Typed text is never lost, and an edit never duplicates a note."""

from playwright.sync_api import expect


def test_a_draft_survives_another_note_an_example_and_a_file(coder):
    coder.code_text("Gout.")
    coder.press("n")
    coder["#whole"].fill("Asthma, not coded")
    coder.open_note("Gout")
    coder["#edit"].click()
    coder.press("Control+End")
    coder.insert_text(" Fever.")
    coder.wait_for_result(lambda: coder.open_files({"file.txt": b"Pneumonia."}))
    coder.open_note("Asthma, not coded")
    coder.open_files({"empty.txt": b"\r\n"})
    expect(coder["#error:visible"]).to_contain_text("empty")
    expect(coder["#whole"]).to_have_value("Asthma, not coded")
    coder.wait_for_result(coder["text=Clinic visit"].click)
    for label, text in (("Gout", "Gout. Fever."), ("Asthma", "Asthma, not coded")):
        coder.open_note(label)
        expect(coder["#whole"]).to_have_value(text)


def test_sections_survive_the_other_layout_and_a_file(coder):
    coder['[value="sections"]'].check()
    coder['[name="admissionSituation"]'].fill("Fever.\n\nCough.")
    coder['[name="dischargeDiagnosis"]'].fill("Gout.")
    coder['[value="whole"]'].check()
    expect(coder["#whole"]).to_have_value(
        "Admission situation:\nFever.\n\nCough.\n\nDischarge diagnosis:\nGout."
    )
    coder.wait_for_result(lambda: coder.open_files({"file.txt": b"Pneumonia."}))
    coder.open_note("Fever")
    coder['[value="sections"]'].check()
    texts = [each.input_value() for each in coder["#editor textarea"].all()]
    assert texts == ["Fever.\n\nCough.", "", "", "Gout."]


def test_reloading_with_a_draft_asks_first_and_nothing_is_stored(open_page):
    coder = open_page()
    assert not coder.warns_on_unload()
    coder["#whole"].click()
    coder.insert_text("Gout.")
    with coder.page.expect_event("dialog") as dialog:
        coder.page.evaluate("setTimeout(() => location.reload())")
    assert dialog.value.type == "beforeunload"
    dialog.value.dismiss()
    expect(coder["#whole"]).to_have_value("Gout.")
    coder.code_draft()
    coder.press("a")
    stored = coder.page.evaluate(
        """async () => [Object.keys(sessionStorage), Object.keys(localStorage), document.cookie,
            await indexedDB.databases()]"""
    )
    assert stored == [["icdserve.key"], [], "", []]


def test_every_change_after_a_download_warns_on_unload(coder):
    coder.code_text("Gout.")
    coder.press("a")
    assert coder.warns_on_unload()
    coder.download_records()
    assert not coder.warns_on_unload()
    coder.decide_code("M10.9", "rejected")
    assert coder.warns_on_unload()
    coder.download_records()
    coder.press("e", "Control+End")
    coder.insert_text(" Asthma.")
    assert coder.warns_on_unload()

    coder["#download"].click()
    expect(coder["#unfinished"]).to_contain_text("edits are not coded")
    coder.press("Escape")
    assert [record["text"] for record in coder.download_records("Download")] == ["Gout."]
    assert coder.warns_on_unload()


def test_deleting_all_text_and_undoing_it_keeps_one_note(coder):
    coder.code_text("Gout. Asthma.")
    coder.press("Shift+A", "e", "Control+a", "Delete", "Control+z")
    coder.code_draft()
    expect(coder["#notes"]).to_be_hidden()
    assert [set(each["codes"]) for each in coder.download_records()] == [{"M10.9", "J45.909"}]


def test_overwriting_the_text_starts_a_note_without_the_old_decisions(coder):
    coder.code_text("Gout. Asthma.")
    first_id = coder["#note-id"].input_value()
    coder.press("Shift+A")
    coder.edit_and_code("Gout. Seen today.", "Control+a")
    assert coder.get_decisions() == {}
    assert coder["#note-id"].input_value() != first_id

    coder.page.once("dialog", lambda dialog: dialog.accept())
    coder["#discard"].click()
    [record] = coder.download_records()
    assert (record["id"], record["text"], len(record["codes"])) == (first_id, "Gout. Asthma.", 2)


def test_other_notes_and_the_download_dialog_name_each_note_by_its_first_words(coder):
    coder.code_text("Gout since May. Asthma.")
    coder.decide_code("M10.9", "accepted")
    coder.press("n")
    coder["#whole"].fill("Fever " * 20)
    coder.wait_for_result(lambda: coder.open_files({"0042.txt": b"Pneumonia."}))
    expect(coder["#notes option"]).to_have_text(
        [
            "Other notes (2)",
            "Gout since May. Asthma. · 1 of 2 decided",
            f"{('Fever ' * 20)[:40]}… · not coded",
        ]
    )
    coder.press("d")
    expect(coder["#unfinished li"]).to_have_text(
        ["Gout since May. Asthma.Undecided: J45.909", "0042: Pneumonia.Undecided: J18.9"]
    )
