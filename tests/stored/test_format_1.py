"""Models and training runs of format 1 open, and give the results that release 0.1.0 gave."""

import json
import shutil

import pytest
from tests.support.models import write_model
from tests.support.synthetic_notes import write_lines

from icdserve import Coder
from icdserve_export import export_run
from icdserve_training.recipe import load_recipe
from icdserve_training.train import train


def read_rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def summarize_codes(result):
    return [
        (
            group,
            code["code"],
            code["principal"],
            code.get("reason"),
            [(each["start"], each["end"]) for each in code["evidence"] if each["kind"] == "NGRAM"],
        )
        for group in ("codes", "candidates", "excluded")
        for code in result[group]
    ]


def assert_stored_results(stored_directory, name, model_directory):
    coder = Coder.load(model_directory)
    notes = read_rows(stored_directory / "inputs" / f"check-{coder.model.manifest.language}.jsonl")
    expected_results = read_rows(stored_directory / "results" / f"{name}.jsonl")
    assert any(expected["codes"] for expected in expected_results)
    for note, expected in zip(notes, expected_results, strict=True):
        actual = coder.code(note["text"]).to_dict()
        assert summarize_codes(actual) == summarize_codes(expected)
        assert [code["probability"] for code in actual["codes"]] == pytest.approx(
            [code["probability"] for code in expected["codes"]], abs=1e-4
        )


@pytest.mark.parametrize("name", ["built_zh", "built_backbone", "trees", "dcanm"])
def test_stored_model_gives_stored_results(format_1, name):
    assert_stored_results(format_1, name, format_1 / "models" / name)


@pytest.mark.parametrize("name", ["trees", "dcanm"])
def test_stored_run_exports_an_equivalent_version(format_1, name):
    directory = format_1 / "models" / name
    assert export_run(format_1 / "runs" / name, directory) == 2
    assert_stored_results(format_1, name, directory / "2")
    assert_stored_results(format_1, name, directory / "1")


def test_stored_model_with_rules_is_adapted(format_1, tmp_path):
    start = format_1 / "models" / "built_backbone"
    model = Coder.load(start).model
    (tmp_path / "codes.tsv").write_text(f"{model.codes[0]}\t{model.names[0]}\n")
    notes = ({"id": index, "text": "Zorblax.", "codes": model.codes[:1]} for index in range(20))
    others = ({"id": index, "text": "Seen today.", "codes": []} for index in range(20, 40))
    path = write_lines(tmp_path / "notes.jsonl", [*notes, *others])
    recipe = load_recipe("notes", {"start_from": start, "data": {"codes": "codes.tsv"}})
    train(recipe, path, tmp_path / "run")
    export_run(tmp_path / "run", start)
    assert [code.code for code in Coder.load(start).code("Zorblax.").codes] == model.codes[:1]


def test_stored_directory_accepts_a_new_version(format_1):
    directory = format_1 / "models" / "trees"
    assert write_model(directory) == 2
    assert [code.code for code in Coder.load(directory).code("Gout.").codes] == ["M10.9"]
    shutil.rmtree(directory / "2")
    assert_stored_results(format_1, "trees", directory)
