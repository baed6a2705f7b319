from playwright.sync_api import expect
from tests.support.models import NAMES

from icdserve_training.corpora import DataSettings, load_corpus


def test_a_review_by_keyboard_alone_is_read_for_training(coder, tmp_path):
    text = "😀 Gout. 𠮷 Asthma. Hypertension."
    coder.page.keyboard.insert_text(text)
    result = coder.code_draft()
    first, second, third = coder['[data-group="codes"] .code'].all_text_contents()
    for code in result["codes"]:
        shown = f"{code['code']}{code['name']}{code['probability']:.0%}"
        expect(coder.get_row(code["code"])).to_contain_text(shown)
    coder.press("a", "a", "r", "ArrowUp", "a")
    assert coder.get_decisions() == {first: "accepted", third: "rejected"}
    coder.press("Shift+A")
    coder.add_code("kidney sto", "N20.0")

    coder.press("n")
    coder['[value="sections"]'].check()
    coder['[value="outpatient"]'].check()
    coder['[name="admissionSituation"]'].fill("Came in by ambulance.")
    coder['[name="dischargeDiagnosis"]'].fill("🫁 Pneumonia")
    coder.code_draft()
    coder.press("a")
    whole, sectioned = coder.download_records()
    assert (whole["text"], whole["codes"]) == (text, [first, second, "N20.0"])
    assert sectioned == {
        "id": coder["#note-id"].input_value(),
        "sections": [
            {"name": "Admission situation", "text": "Came in by ambulance."},
            {"name": "Discharge diagnosis", "text": "🫁 Pneumonia"},
        ],
        "setting": "outpatient",
        "rejected": [],
        "codes": ["J18.9"],
        "spans": [{"code": "J18.9", "section": 1, "start": 2, "end": 11}],
    }

    table, file = tmp_path / "codes.tsv", tmp_path / "reviewed.jsonl"
    table.write_text("".join(f"{code}\t{name}\n" for code, name in NAMES["en"].items()))
    file.write_bytes(coder.files["reviewed-small_en.jsonl"])
    corpus = load_corpus(DataSettings(corpus="notes", codes=table, dev_share=0), file, tmp_path)
    read = {example.note.id: example for example in corpus.train}
    assert {id: set(example.codes) for id, example in read.items()} == {
        note["id"]: set(note["codes"]) for note in (whole, sectioned)
    }
    words = {"M10.9": "Gout", "J45.909": "Asthma", "I10": "Hypertension", "J18.9": "Pneumonia"}
    assert {
        span.code: example.note.sections[span.section].text[slice(*span.ranges[0])]
        for example in read.values()
        for span in example.spans
    } == {code: words[code] for code in (first, second, "J18.9")}
