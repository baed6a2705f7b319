"""`icdserve train notes` adjusts a model with coding rules, and never replaces it."""

import json
import logging

import numpy as np
import pytest
from tests.support.synthetic_hospital import generate_hospital_notes, write_hospital
from tests.support.synthetic_notes import write_lines
from typer.testing import CliRunner

from icdserve import Coder
from icdserve.errors import InputError
from icdserve_cli.main import app
from icdserve_export import export_run
from icdserve_training import train as training
from icdserve_training.recipe import load_recipe
from icdserve_training.run_directory import RunDirectory

TABLE = {
    "E78.2": "Mixed hyperlipidemia",
    "E78.5": "Hyperlipidemia, unspecified",
    "I10": "Essential (primary) hypertension",
    "J45.909": "Unspecified asthma, uncomplicated",
    "K35.80": "Unspecified acute appendicitis",
    "M10.9": "Gout, unspecified",
    "M25.561": "Pain in right knee",
}


def list_codes(coder, text):
    return {code.code for code in coder.code(text).codes}


@pytest.fixture(scope="module")
def adapted_model(adapted_run):
    export_run(adapted_run, adapted_run.with_name("model"))
    return adapted_run.with_name("model")


@pytest.fixture(scope="module")
def adapted(adapted_model):
    return Coder.load(adapted_model)


@pytest.fixture
def adapt(tmp_path):
    def adapt(notes, *overrides, name="run", table=TABLE):
        table_path = tmp_path / f"{name}.tsv"
        table_path.write_text("".join(f"{code}\t{title}\n" for code, title in table.items()))
        numbered = ({"id": f"n{index}"} | note for index, note in enumerate(notes))
        path = write_lines(tmp_path / f"{name}.jsonl", numbered)
        data = {"data": {"codes": table_path, "dev_share": 0}}
        training.train(load_recipe("notes", data, *overrides), path, tmp_path / name)
        export_run(tmp_path / name, tmp_path / f"{name}-model")
        return Coder.load(tmp_path / f"{name}-model")

    return adapt


def repeat_note(count, text, *codes):
    return [{"text": text, "codes": codes}] * count


def mark_span(text, words, code):
    start = text.index(words)
    span = {"code": code, "start": start, "end": start + len(words)}
    return {"text": text, "codes": [code], "spans": [span]}


def test_templated_notes_leave_the_rules_in_force(adapted):
    result = adapted.code("Denies asthma. Mother had gout.")
    assert not {code.code for code in result.codes} & {"J45.909", "M10.9"}
    assert {code.code for code in result.excluded} == {"J45.909", "M10.9"}
    assert result.model.backbone


def test_jargon_and_an_uncoded_symptom_are_learned(adapted):
    assert list_codes(adapted, "Toe flare. Twitchy airways.") == {"M10.9", "J45.909"}
    assert not list_codes(adapted, "Denies toe flare.")
    assert list_codes(Coder.load(), "Chest pain") == {"R07.9"}
    result = adapted.code("Chest pain")
    assert not result.codes
    (candidate,) = (each for each in result.candidates if each.code == "R07.9")
    assert [flag.rule for flag in candidate.flags] == ["local_convention"]


def test_codes_outside_the_training_notes_are_unchanged(adapted):
    text = "Acute appendicitis. CKD stage 4. Osteoarthritis of the left hip. Hypothyroidism."
    expected, actual = (
        {code.code: code.probability for code in coder.code(text).codes}
        for coder in (Coder.load(), adapted)
    )
    assert len(expected) == 4
    assert actual == pytest.approx(expected, abs=0.01)


def test_adapted_run_is_evaluated_on_its_dev_split(adapted_run, adapted_model):
    paths = [adapted_run, "--data", adapted_run.with_name("notes.jsonl"), "--model", adapted_model]
    result = CliRunner().invoke(app, ["evaluate", *map(str, paths), "--json", "--resamples=0"])
    assert json.loads(result.stdout)["metrics"]["micro_f1"]["value"] > 0.9


def test_label_of_another_release_is_learned_as_its_successor(tmp_path):
    table = Coder.load().model.decider.table
    retired, ((successor, _), *_) = next(
        pair for pair in table.releases[-1]["replacements"].items() if pair[1]
    )
    notes = [
        *generate_hospital_notes(20),
        mark_span("Zorblax disease.", "Zorblax disease", retired),
    ]
    path = write_lines(tmp_path / "notes.jsonl", notes)
    training.train(load_recipe("notes", {"data": {"dev_share": 0}}), path, tmp_path / "run")
    export_run(tmp_path / "run", tmp_path / "model")
    assert list_codes(Coder.load(tmp_path / "model"), "Zorblax disease") == {successor}


def test_notes_with_no_code_teach_a_rejection(adapt):
    coder = adapt(repeat_note(10, "Hypertension.") + repeat_note(10, "Asthma.", "J45.909"))
    assert list_codes(coder, "Hypertension. Asthma. Gout.") == {"J45.909", "M10.9"}


def test_an_undecided_suggestion_is_not_a_rejection(adapt):
    coder = adapt(
        [{"text": "Hypertension. Asthma. Gout.", "codes": ["M10.9"], "rejected": ["I10"]}] * 20
    )
    assert list_codes(coder, "Hypertension. Asthma. Gout.") == {"J45.909", "M10.9"}


def test_only_spans_that_hold_without_their_context_become_phrases(adapt):
    notes = [
        mark_span("Has a belly bomb.", "belly bomb", "K35.80"),
        mark_span("On the right: a bad hinge.", "bad hinge", "M25.561"),
        mark_span("Has a flare.", "flare", "M10.9"),
        *repeat_note(20, "Asthma. Flare of temper.", "J45.909"),
    ]
    coder = adapt(notes)
    assert list_codes(coder, "Belly bomb. Bad hinge. Flare.") == {"K35.80"}


def test_second_run_keeps_what_the_first_learned_and_may_reverse_it(adapt, tmp_path):
    notes = repeat_note(10, "Hypertension. Asthma.", "J45.909")
    notes += repeat_note(10, "Hyperlipidemia.", "E78.2")
    notes.append(mark_span("Has a belly bomb.", "belly bomb", "K35.80"))
    text = "Belly bomb. Hypertension. Hyperlipidemia."
    assert list_codes(adapt(notes), text) == {"K35.80", "E78.2"}
    start = {"start_from": tmp_path / "run-model"}
    larger_table = TABLE | {"N20.0": "Calculus of kidney"}
    kept = adapt(repeat_note(20, "Gout.", "M10.9"), start, name="kept", table=larger_table)
    assert list_codes(kept, f"{text} Calculus of kidney.") == {"K35.80", "E78.2", "N20.0"}
    start = {"start_from": tmp_path / "run"}
    reversed_ = adapt(repeat_note(20, "Hypertension.", "I10"), start, name="reversed")
    assert list_codes(reversed_, text) == {"K35.80", "I10", "E78.2"}


def test_language_without_weights_keeps_its_rules_and_is_not_called_calibrated(adapt):
    table = {"M10.9": "Gota", "J45.909": "Asma", "I10": "Hipertensión"}
    notes = repeat_note(10, "Asma. Hipertensión.", "J45.909")
    notes += repeat_note(10, "Podagra aguda.", "M10.9")
    coder = adapt(notes, {"data": {"language": "es"}}, table=table)
    assert list_codes(coder, "Podagra aguda. Hipertensión. Niega asma.") == {"M10.9"}
    assert not coder.model.ref.calibrated and not coder.model.ref.backbone


def test_network_false_drops_the_tagger(english_model, adapt):
    overrides = {"start_from": english_model, "network": False}
    table = {code: TABLE[code] for code in ("I10", "M10.9")}
    coder = adapt(repeat_note(20, "Gout. Hypertension.", "M10.9"), overrides, table=table)
    assert list_codes(coder, "Gout. Hypertension. Fever.") == {"M10.9", "R50.9"}
    assert not coder.model.ref.backbone


def test_start_model_without_rules_is_trained_further_without_rules(hospital_run, tmp_path):
    notes = write_hospital(tmp_path, 40, long_notes=False)
    overrides = {"start_from": hospital_run, "network": False, "ngrams": {"folds": 2, "trees": 5}}
    recipe = load_recipe("notes", overrides, {"data": {"codes": "codes.tsv"}})
    training.train(recipe, notes, tmp_path / "run")
    assert RunDirectory(tmp_path / "run").read_result()[0].manifest.head == "trees"


def test_interrupted_run_resumes_to_the_same_model(adapt, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    notes = repeat_note(10, "Hypertension.") + repeat_note(10, "Toe flare.", "M10.9")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "write_version", interrupt)
        adapt(notes)
    with pytest.raises(InputError, match="not a finished"):
        export_run(tmp_path / "run", tmp_path / "model")
    resumed, direct = (adapt(notes, name=name).model.artifacts for name in ("run", "direct"))
    assert resumed.adaptation == direct.adaptation and resumed.adaptation.code_offsets
    np.testing.assert_equal(tuple(resumed.scorer.lexicon), tuple(direct.scorer.lexicon))
    assert not RunDirectory(tmp_path / "run").work.exists()


def test_keys_that_adaptation_does_not_use_are_named(adapt, caplog):
    with caplog.at_level(logging.WARNING):
        adapt(repeat_note(20, "Gout.", "M10.9"), {"training": {"epochs": 5}})
    assert "does not use training.epochs." in caplog.text
