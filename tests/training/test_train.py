import os
import subprocess
import sys

import numpy as np
import pytest
from tests.support.synthetic_hospital import (
    UNSEEN,
    generate_hospital_notes,
    load_quick_recipe,
    write_hospital,
)

from icdserve import Coder
from icdserve.errors import InputError
from icdserve_export import export_run
from icdserve_training.neural import trainer
from icdserve_training.recipe import list_shipped_recipes, load_recipe
from icdserve_training.run_directory import RunDirectory
from icdserve_training.train import train


def read_weights(run):
    return RunDirectory(run).read_result()[1].weights


def test_model_learns_jargon_and_coding_conventions(hospital_run, tmp_path):
    export_run(hospital_run, tmp_path / "model")
    result = Coder.load(tmp_path / "model").code("Toe flare. Chest pain. Pneumonia. Ate well.")
    assert {code.code for code in result.codes} == {"M10.9", "J18.9"}
    assert result.model.calibrated and result.model.backbone
    assert not RunDirectory(hospital_run).work.exists()


def test_a_code_that_training_never_saw_is_found_by_its_name(hospital_run, tmp_path):
    export_run(hospital_run, tmp_path / "model")
    result = Coder.load(tmp_path / "model").code("Acute appendicitis. Ate well.", top=1)
    assert [code.code for code in result.codes + result.candidates] == [UNSEEN]


def test_an_interrupted_run_resumes_to_the_same_weights(
    hospital, hospital_run, tmp_path, monkeypatch
):
    run_epoch, started = trainer.Trainer._run_epoch, []

    def interrupted(self, module, optimizer, phase, epoch):
        started.append((phase.name, epoch))
        if len(started) == 3:
            raise KeyboardInterrupt
        return run_epoch(self, module, optimizer, phase, epoch)

    monkeypatch.setattr(trainer.Trainer, "_run_epoch", interrupted)
    recipe = load_quick_recipe("notes", hospital)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, hospital, tmp_path / "run")
    with pytest.raises(InputError, match="not a finished"):
        export_run(tmp_path / "run", tmp_path / "model")
    train(recipe, hospital, tmp_path / "run")
    assert started[2:4] == [("training", 1)] * 2
    for name, expected in read_weights(hospital_run).items():
        np.testing.assert_allclose(read_weights(tmp_path / "run")[name], expected, atol=1e-5)


def test_training_stops_early(hospital, tmp_path, monkeypatch):
    epochs = []
    monkeypatch.setattr(trainer.Trainer, "_run_epoch", lambda *args: epochs.append(args[-1]) or ())
    train(load_quick_recipe("caml", hospital, epochs=50, patience=2), hospital, tmp_path / "run")
    assert epochs == [0, 1]


@pytest.mark.parametrize("name", ["caml", "dilated", "ngram", "dcanm", "multiscale", "sequential"])
def test_each_published_model_learns_and_exports(name, tmp_path):
    notes = write_hospital(tmp_path, long_notes=False)
    recipe = load_quick_recipe(name, notes, epochs=25, learning_rate=0.02, dropout=0.1)
    train(recipe, notes, tmp_path / "run")
    export_run(tmp_path / "run", tmp_path / "model")
    coder, hit_count = Coder.load(tmp_path / "model"), 0
    for note in generate_hospital_notes(30, seed=1):
        result = coder.code(note["text"], top=3)
        hit_count += sum(code.code in note["codes"] for code in result.codes + result.candidates)
    assert hit_count > 0.6 * 90  # Guessing gets 0.27.


def test_start_model_provides_its_lexicon_and_frozen_layers(hospital, hospital_run, tmp_path):
    fewer = write_hospital(tmp_path, notes=40)
    fewer.write_text(fewer.read_text().replace("toe flare", "gout"))
    recipe = load_quick_recipe("notes", fewer, freeze_shared=True)
    train(recipe.model_copy(update={"start_from": hospital_run}), fewer, tmp_path / "run")
    before, after = read_weights(hospital_run), read_weights(tmp_path / "run")
    assert (before["convolutions.0.weight"] == after["convolutions.0.weight"]).all()
    assert (before["from_name.weight"] != after["from_name.weight"]).any()
    export_run(tmp_path / "run", tmp_path / "model")
    result = Coder.load(tmp_path / "model").code("Toe flare", top=1)
    (code,) = result.codes + result.candidates
    assert (code.code, code.evidence[0].kind) == ("M10.9", "NGRAM")


def test_two_processes_under_torchrun(hospital, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        'extends = "dcanm"\n[data]\ncorpus = "notes"\nlanguage = "en"\n'
        "[network]\nembedding = 16\nfilters = 8\n"
        "[training]\nepochs = 20\nlearning_rate = 0.03\nword2vec_epochs = 0\n"
    )
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "icdserve_cli", "train", recipe, "--data", hospital, "--out", tmp_path / "run"]
    codes = ["--codes", hospital.with_name("codes.tsv")]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [*launcher, *loopback, *command, *codes], check=True, timeout=600, env=environment
    )
    export_run(tmp_path / "run", tmp_path / "model")
    result = Coder.load(tmp_path / "model").code("Toe flare. Ate well. Plan agreed")
    assert result.codes[0].code == "M10.9"


def test_a_ranker_alone_needs_no_network(hospital, tmp_path):
    recipe = load_quick_recipe("notes", hospital).model_copy(update={"network": None})
    train(recipe, hospital, tmp_path / "run")
    export_run(tmp_path / "run", tmp_path / "model")
    result = Coder.load(tmp_path / "model").code("Gravel colic")
    assert [code.code for code in result.codes] == ["N20.0"] and not result.model.backbone


def test_run_directory_is_not_reused_for_another_recipe(hospital, hospital_run):
    with pytest.raises(InputError, match="another recipe"):
        train(load_quick_recipe("caml", hospital), hospital, hospital_run)


def test_run_that_failed_in_preprocessing_accepts_new_data(hospital, tmp_path):
    few = write_hospital(tmp_path, notes=5)
    with pytest.raises(InputError, match="at least 20"):
        train(load_quick_recipe("caml", few), few, tmp_path / "run")
    train(load_quick_recipe("caml", hospital, epochs=1), hospital, tmp_path / "run")
    assert RunDirectory(tmp_path / "run").result.exists()


def test_shipped_recipes_load_and_invalid_ones_are_rejected(tmp_path):
    assert {load_recipe(name).data.corpus for name in list_shipped_recipes()} >= {
        "codiesp",
        "chip-cdn",
    }
    with pytest.raises(InputError, match="codiesp-es"):
        load_recipe("codiesp")
    with pytest.raises(InputError, match=r"training\.epoch: Extra"):
        load_recipe("caml", {"training": {"epoch": 3}})
    with pytest.raises(InputError, match="gapz"):
        load_recipe("notes", {"ngrams": {"scoring": {"weights": {"gapz": 1}}}})


def test_card_states_the_terms_of_each_source(hospital_run, english_model, tmp_path):
    notes = write_hospital(tmp_path, notes=40, long_notes=False)
    update = {"start_from": english_model, "network": None}
    train(load_quick_recipe("notes", notes).model_copy(update=update), notes, tmp_path / "run")
    scratch_card, inherited_card = (
        RunDirectory(run).read_result()[0].card for run in (hospital_run, tmp_path / "run")
    )
    for card in (scratch_card, inherited_card):
        assert "the terms that govern those notes" in card
        assert "code table and any index, under their publishers' terms" in card
        assert "LICENSE" not in card
    assert "word lists" in inherited_card and "word lists" not in scratch_card
