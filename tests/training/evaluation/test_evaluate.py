import json
import subprocess
import sys

import pytest
from selectolax.lexbor import LexborHTMLParser
from tests.support.models import NAMES, write_model
from tests.support.servers import Gateway
from tests.support.synthetic_notes import generate_labelled_notes, write_corpus, write_lines
from typer.testing import CliRunner

from icdserve import Coder
from icdserve.building.builder import build_artifacts
from icdserve.code_set import ICD10CM, CodeSet, Entry
from icdserve.errors import InputError
from icdserve.model import repository
from icdserve.model.artifacts import write_version
from icdserve.note import Note
from icdserve_cli.main import app
from icdserve_training.corpora import Example
from icdserve_training.evaluation.evaluate import (
    MetricChange,
    Split,
    evaluate_model,
    find_regressions,
)
from icdserve_training.recipe import load_recipe
from icdserve_training.run_directory import RunDirectory

MARKUP = "<script>alert(1)</script>"
ROWS = [
    {
        "text": "Gout. Pneumonia.",
        "codes": ["m109", "J18.9"],
        "spans": [{"code": "M10.9", "start": 0, "end": 4}, {"code": "j189", "start": 0, "end": 4}],
    },
    {"id": MARKUP, "text": f"Essential hypertension. {MARKUP} Smith", "codes": ["z998", "Z99.8"]},
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Return a model with all the test's codes, and one with gout alone."""
    directory = tmp_path_factory.mktemp("models")
    write_model(directory / "good", backbone=False)
    artifacts = build_artifacts(CodeSet([Entry("M10.9", NAMES["en"]["M10.9"])], ICD10CM), "en")
    repository.publish_version(
        directory / "poor", lambda version: write_version(version, artifacts, None)
    )
    return directory / "good", directory / "poor"


def run_evaluate(*arguments):
    arguments = ["evaluate", "--resamples=50", *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def parse_metric_values(invocation):
    return {name: each["value"] for name, each in json.loads(invocation.stdout)["metrics"].items()}


def test_labels_are_normalized_to_the_models_code_format(models, tmp_path):
    notes = write_lines(tmp_path / "notes.jsonl", ROWS)
    train = write_lines(tmp_path / "train.jsonl", [{"text": "Gout.", "codes": ["M109"]}])
    scored = run_evaluate(notes, "--model", models[0], "--train", train, "--json")
    # Two right, I10 wrong, and Z99.8, which the model lacks, missed.
    expected = {"micro_f1": 2 / 3, "map": 1 / 2, "evidence_f1": 1 / 2, "unseen_recall": 1 / 2}
    assert {name: parse_metric_values(scored)[name] for name in expected} == pytest.approx(expected)
    assert "cannot output: 1 of 3" in scored.stderr
    assert "micro F1 0.667" in " ".join(run_evaluate(notes, "--model", models[0]).stdout.split())


def test_report_escapes_or_omits_note_text(models, tmp_path):
    notes, report = write_lines(tmp_path / "notes.jsonl", ROWS), tmp_path / "report.html"
    run_evaluate(notes, "--model", models[0], "--baseline", models[1], "--report", report)
    page = LexborHTMLParser(report.read_text())
    assert not page.css("script, [src], [href]")
    assert [len(svg.css("polyline.model, polyline.baseline")) for svg in page.css("svg")] == [2, 2]
    assert {title.text().split()[0] for title in page.css("h3")} == {"I10", "Z99.8"}
    assert page.css_first("mark").text() == "Essential hypertension"
    assert f"{MARKUP} Smith" in page.css_first("li").text()
    assert report.stat().st_mode & 0o077 == 0
    run_evaluate(notes, "--model", models[0], "--report", report, "--no-quotes")
    assert "Smith" not in report.read_text() and "alert" not in report.read_text()


def test_release_gate_sets_the_exit_status(models, tmp_path):
    good, poor = models
    notes = write_lines(tmp_path / "notes.jsonl", generate_labelled_notes(30))
    assert run_evaluate(notes, "--model", good, "--baseline", poor).exit_code == 0
    assert run_evaluate(notes, "--model", poor, "--baseline", good, "--tolerance=1").exit_code == 0
    failed = run_evaluate(notes, "--model", poor, "--baseline", good, "--json")
    assert (failed.exit_code, json.loads(failed.stdout)["regressions"]) == (4, ["map", "micro_f1"])
    same = run_evaluate(notes, "--model", poor, "--baseline", poor, "--json", "--tolerance=0")
    assert same.exit_code == 0
    assert json.loads(same.stdout)["changes"]["map"] == {"value": 0, "interval": [0, 0]}
    with pytest.raises(InputError, match="give no evidence_f1"):
        run_evaluate(notes, "--model", good, "--baseline", poor, "--gate=evidence_f1")


def test_a_larger_calibration_error_is_a_regression():
    changed = {"ece": MetricChange(0.02, None), "map": MetricChange(0.02, None)}
    assert find_regressions(changed, ["ece", "map"], 0.01) == ["ece"]


def test_the_dev_split_of_a_recipe_or_a_run(models, tmp_path):
    scored = run_evaluate(
        write_corpus(tmp_path), "--data", tmp_path, "--model", models[0], "--json"
    )
    assert json.loads(scored.stdout)["notes"] == 20
    RunDirectory(tmp_path / "run").initialize(load_recipe(str(tmp_path / "own.toml")), tmp_path)
    of_run = run_evaluate(tmp_path / "run", "--data", tmp_path, "--model", models[0], "--json")
    assert parse_metric_values(of_run) == parse_metric_values(scored)


def test_rejected_note_counts_as_a_miss_when_scoring_by_name(models):
    examples = [Example(Note.of(text), ("own",)) for text in ("Gout.", " ")]
    split = Split("names", examples, names={"own": NAMES["en"]["M10.9"]}, by_name=True)
    scored = evaluate_model(Coder.load(models[0]), split, resamples=0)
    assert scored.scores.compute_metrics()["micro_recall"] == 0.5
    assert scored.warnings[0].startswith("Refused notes, whose codes are misses: 1.")


def test_server_and_local_model_get_the_same_scores(english_model, tmp_path):
    notes = write_lines(tmp_path / "notes.jsonl", generate_labelled_notes(20))
    with Gateway("--model", english_model, "--workers=1") as gateway:
        served = parse_metric_values(run_evaluate(notes, "--server", gateway.grpc, "--json"))
    assert served == pytest.approx(
        parse_metric_values(run_evaluate(notes, "--model", english_model, "--json")), abs=1e-3
    )


def test_evaluate_runs_without_the_train_extra(models, tmp_path):
    blocked_modules = "torch", "sklearn", "lightgbm"
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules})); "
    script += "from icdserve_cli.main import main; main()"
    arguments = [write_corpus(tmp_path), "--data", tmp_path, "--model", models[0], "--resamples=1"]
    command = [sys.executable, "-c", script, "evaluate", *arguments]
    assert "micro F1" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
