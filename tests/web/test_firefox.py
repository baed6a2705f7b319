"""The main flows in Firefox."""

import json

import pytest
from tests.web.firefox import launch_firefox
from tests.web.pages import GET_WORDS_BOX, KEY, slice_spans


@pytest.fixture(scope="module")
def logged_in_firefox(gateway, tmp_path_factory):
    with launch_firefox(tmp_path_factory.mktemp("firefox")) as firefox:
        firefox.open_url(gateway.http)
        firefox.wait_for_element("#key-dialog[open]")
        firefox.press(*KEY, "Enter")
        firefox.wait_for_element("#model option")
        yield firefox


@pytest.fixture
def firefox(logged_in_firefox, gateway):
    logged_in_firefox.open_url(gateway.http)
    logged_in_firefox.wait_for_element("#model option")
    yield logged_in_firefox
    assert logged_in_firefox.errors == []


def wait_for_review(firefox):
    firefox.wait_for_element('body[data-view="review"][aria-busy="false"]')


def download_records(firefox):
    return [json.loads(line) for line in firefox.read_download().splitlines()]


def test_a_note_is_coded_corrected_edited_and_downloaded(firefox):
    firefox.press(*"Pneumonia. Gout. Passed grit.", "Control+Enter")
    wait_for_review(firefox)
    firefox.press("Shift+A")
    box = firefox.evaluate(f"({GET_WORDS_BOX})(document.querySelector('#text p'), 'grit')")
    y = round(box["top"] + box["height"] / 2)
    firefox.drag_mouse({"x": round(box["left"]) + 1, "y": y}, {"x": int(box["right"]), "y": y})
    firefox.click("#query")
    firefox.press(*"n20", "Enter")
    firefox.wait_for_element('[data-code="N20.0"][data-decision="accepted"]')

    firefox.press("e", "Control+a", "Delete", "Control+z", "Control+Home", *"😀 No ")
    firefox.press("Control+Enter")
    wait_for_review(firefox)
    assert firefox.get_texts("#reopened") == ["Your edit reopened J18.9. Decide again."]
    firefox.press("r", "d")
    [record] = download_records(firefox)
    assert record["text"] == "😀 No Pneumonia. Gout. Passed grit."
    assert slice_spans(record) == [("M10.9", "Gout"), ("N20.0", "grit")]
    assert record["rejected"] == ["J18.9"]


def test_files_open_as_an_encounter_and_the_draft_is_kept(firefox, tmp_path):
    admission, discharge = tmp_path / "admission.txt", tmp_path / "discharge.rtf"
    admission.write_text("Pneumonia.")
    discharge.write_text(r"{\rtf1 Discharge summary\par Pneumonia. Gout.}")
    firefox.press(*"A draft.")
    firefox.choose_files("#file", admission, discharge)
    firefox.click('#grouping-dialog[open] [value="encounter"]')
    wait_for_review(firefox)
    assert firefox.get_texts("#notes option")[1:] == ["A draft. · not coded"]
    firefox.press("d")
    firefox.click("#unfinished-dialog[open] #accept-undecided")
    [record] = download_records(firefox)
    assert record["codes"] == ["J18.9", "M10.9"]
    assert record["present_on_admission"]["J18.9"] == "Y"
    assert [section["note"] for section in record["sections"]] == ["admission", "discharge"]
