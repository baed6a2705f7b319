import json
import subprocess
import sys
from pathlib import Path

import pytest
from tests.support.synthetic_notes import generate_labelled_notes, write_corpus

from icdserve.errors import InputError
from icdserve_training.baselines.compare import MODELS, plan_tasks
from icdserve_training.baselines.table import format_comparison
from icdserve_training.evaluation.evaluate import BENCHMARKS

TINY = ["training.epochs=2", "training.word2vec_epochs=0", "network.hidden=16"]


def plan_benchmark(corpus="codiesp-en", **options):
    return plan_tasks(BENCHMARKS[corpus], Path("data"), Path("mesh"), **options)


def test_plan_has_every_model_at_two_sizes_and_five_pretraining_tasks():
    tasks = plan_benchmark()
    assert [(task.name, task.top_code_count) for task in tasks] == [
        (name, size) for size in (None, 50) for name in MODELS
    ]
    assert all(task.recipe.data.seen_only and task.recipe.data.language == "en" for task in tasks)
    sources = {task.pretraining.key: task.pretraining for task in tasks if task.pretraining}
    assert [each.recipe.data.share for each in sources.values()] == [0.01, 0.1, 0.5, 0.75, 1]
    frozen = {task.name for task in tasks if task.recipe.training.freeze_shared}
    assert frozen == {name for name in MODELS if name.startswith("frozen")}


def test_changed_settings_change_the_task_key():
    changed = plan_benchmark(overrides={"training": {"epochs": 1}})
    same = {
        old.name for old, new in zip(plan_benchmark(), changed, strict=True) if old.key == new.key
    }
    assert same == {"flat-svm", "hierarchy-svm"}


@pytest.mark.parametrize("corpus", ["codiesp-es", "chip-cdn"])
def test_transfer_requires_an_english_corpus(corpus):
    assert not any(task.pretraining for task in plan_benchmark(corpus))
    with pytest.raises(InputError, match="English"):
        plan_benchmark(corpus, models=["frozen-100"])


def test_transfer_conclusion_follows_the_paired_interval(tmp_path):
    samples = {
        "frozen-1": [0.10, 0.20, 0.30],
        "frozen-10": [0.25, 0.31, 0.35],
        "frozen-50": [0.21, 0.31, 0.41],
        "multiscale": [0.20, 0.30, 0.40],
    }
    tasks = plan_benchmark(models=[*samples, "caml"], sizes=[None])
    for task, values in zip(tasks, samples.values(), strict=False):
        result = {"notes": 9, "metrics": {"micro_f1": values[1]}, "samples": {"micro_f1": values}}
        (tmp_path / task.key).mkdir()
        (tmp_path / task.key / "result.json").write_text(json.dumps(result))
    table = format_comparison(tasks, tmp_path)
    assert "| CAML | not finished |" in table
    conclusions = [line.split("|")[-2].strip() for line in table.splitlines()[-3:]]
    assert conclusions == ["hurts", "does not measurably help", "helps"]


def test_comparison_resumes_after_a_failure(tmp_path):
    recipe, abstracts = write_corpus(tmp_path / "data"), tmp_path / "abstracts.json"
    command = [Path(sys.executable).with_name("icdserve"), "compare", recipe, "--codes=all"]
    command += ["--data", recipe.parent, "--out", tmp_path / "out", "--mesh", abstracts, "--jobs=2"]
    command += ["--only=flat-svm", "--only=frozen-100", *(f"--set={each}" for each in TINY)]
    abstracts.write_text('{"articles": [')
    first = subprocess.run(command, capture_output=True, text=True)
    assert first.returncode == 1 and "1 of 3 models did not finish" in first.stderr
    assert "not valid JSON" in next(tmp_path.glob("out/mesh-100*/log.txt")).read_text()
    articles = [
        {"pmid": note["id"], "abstractText": note["text"], "meshMajor": note["codes"]}
        for note in generate_labelled_notes(60, seed=2)
    ]
    abstracts.write_text(json.dumps({"articles": articles}))
    second = subprocess.run(command, capture_output=True, text=True, check=True)
    done = [line.partition(".")[0] for line in second.stderr.splitlines() if " took " in line]
    assert done == ["mesh-100", "frozen-100"]
    table = (tmp_path / "out" / "comparison.md").read_text()
    assert "(20 dev notes)" in table and "not finished" not in table
    assert "| frozen from 100% of MeSH |" in table
