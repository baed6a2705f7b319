"""Gate accuracy on both the development splits and the held-out splits.

If a held-out floor fails, look for the cause on the development split: do not read held-out errors.
"""

from pathlib import Path

import pytest
from tests.accuracy.chinese_negation import load_passages, score_negation
from tests.accuracy.codiesp import score_codiesp
from tests.accuracy.score import (
    LANGUAGES,
    compute_micro_f1,
    load_coder,
    load_english_coder,
    read_cases,
    score_cases,
)

from icdserve.matching.resources import KNOWLEDGE
from icdserve_training.pretrained.labelled_notes import read_labelled_notes
from icdserve_training.pretrained.measure import code_notes, read_aci_bench
from icdserve_training.pretrained.scores import score_claims

MIN_MICRO_F1 = {
    ("short-en", "fixing"): 0.95,
    ("short-en", "heldout"): 0.97,
    ("short-zh", "fixing"): 0.92,
    ("short-zh", "heldout"): 0.88,
    # These four are labelled with every history and chronic condition, which selection leaves out.
    ("aci", "fixing"): 0.57,
    ("aci", "heldout"): 0.52,
    ("discharge-zh", "fixing"): 0.82,
    ("discharge-zh", "heldout"): 0.84,
}
LABELLED_NOTES = Path(__file__).parents[2] / "labelled_notes"


@pytest.mark.parametrize(("name", "half"), MIN_MICRO_F1)
def test_micro_f1_meets_its_floor(name, half, shared_data):
    coder = load_coder(LANGUAGES[name], shared_data)
    f1 = compute_micro_f1(score_cases(coder, read_cases(name, half, shared_data)))
    assert f1 >= MIN_MICRO_F1[name, half]


@pytest.mark.parametrize(
    ("language", "min_f1", "min_principal_accuracy"), [("en", 0.74, 0.73), ("zh", 0.78, 0.6)]
)
def test_held_out_notes_are_accurate_and_calibrated(
    language, min_f1, min_principal_accuracy, shared_data
):
    notes = read_labelled_notes(LABELLED_NOTES, language, shared_data)
    held_out = [note for note in notes if note.is_held_out and note.is_whole]
    scores = score_claims(code_notes(load_coder(language, shared_data), held_out))
    assert scores.f1 >= min_f1
    assert scores.principal_accuracy >= min_principal_accuracy
    assert abs(scores.mean_probability - scores.precision) <= 0.1


def test_f1_on_expert_labelled_visit_notes(shared_data):
    assert score_claims(code_notes(load_english_coder(), read_aci_bench(shared_data))).f1 >= 0.52


def test_category_f1_on_codiesp_train(shared_data):
    _, by_category = score_codiesp(load_english_coder(), shared_data, "train")
    assert by_category >= 0.50


def test_f1_on_codiesp_dev(shared_data):
    by_code, by_category = score_codiesp(load_english_coder(), shared_data, "dev")
    assert by_code >= 0.37
    assert by_category >= 0.48


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_manual_gives_the_cards_figures(language):
    manual = Path(__file__).parents[2] / "docs" / "accuracy.md"
    assert (KNOWLEDGE / language / "accuracy.txt").read_text("utf-8") in manual.read_text("utf-8")


def test_the_default_models_card_has_its_release_and_figures():
    model = load_english_coder().model
    assert model.manifest.release in model.card
    assert "CodiEsp" in model.card


def test_chinese_negation_on_the_heldout_half(shared_data):
    f1, counts = score_negation(
        load_coder("zh", shared_data), load_passages(shared_data, "heldout")
    )
    assert counts.total() > 1000
    assert f1 >= 0.97
