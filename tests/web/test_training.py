"""A download trains a model that repeats the coder's corrections."""

import json

from tests.support.models import NAMES
from tests.web.test_encounters import enter_stay

from icdserve import Coder
from icdserve_export import export_run
from icdserve_training.recipe import load_recipe
from icdserve_training.train import train

REJECTION_COUNT = 10
# As the page of release 0.1.0 wrote it: no `setting` and no `rejected`.
OLD_DOWNLOAD = (
    '{"id":"note-1x9","sections":[{"name":"Discharge diagnosis","text":"🫁 Twitchy airways."}],'
    '"codes":["J45.909"],"spans":[{"code":"J45.909","section":0,"start":2,"end":17}]}\n'
) + "".join(
    f'{{"id":"{n}","text":"Gout.","codes":["M10.9"],'
    '"spans":[{"code":"M10.9","section":0,"start":0,"end":4}]}\n'
    for n in range(10)
)


def test_a_model_trained_on_downloads_repeats_the_corrections(coder, english_model, tmp_path):
    enter_stay(coder)
    coder.press("Shift+A", "n")
    coder.code_text("Has a belly bomb.")
    coder.select_words("belly bomb")
    coder.add_code("K35", "K35.80")
    lines = [json.dumps({"text": f"Hypertension. Seen {n} times."}) for n in range(REJECTION_COUNT)]
    coder.open_files({"notes.jsonl": "\n".join(lines).encode()})
    coder.wait_for_result(coder["text=Separate notes"].click)
    for _ in range(REJECTION_COUNT - 1):
        coder.wait_for_result(lambda: coder.press("r", "n"))
    coder.press("r")
    coder.download_records()

    data_directory, table = tmp_path / "data", tmp_path / "codes.tsv"
    data_directory.mkdir()
    (data_directory / "new.jsonl").write_bytes(coder.files["reviewed-small_en.jsonl"])
    (data_directory / "old.jsonl").write_bytes(OLD_DOWNLOAD.encode())
    table.write_text("".join(f"{code}\t{name}\n" for code, name in NAMES["en"].items()))
    recipe = load_recipe("notes", {"data": {"codes": table, "dev_share": 0}})
    train(recipe, data_directory, tmp_path / "run")
    export_run(tmp_path / "run", tmp_path / "model")

    text = "Belly bomb. Twitchy airways. Hypertension. Gout."
    before, after = (
        {code.code for code in Coder.load(directory).code(text).codes}
        for directory in (english_model, tmp_path / "model")
    )
    assert before == {"I10", "M10.9"}
    assert after == {"K35.80", "J45.909", "M10.9"}
