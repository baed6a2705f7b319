import numpy as np
import pytest
from scipy.special import expit

from icdserve.rules.adaptation import IDENTITY_WEIGHTS, Adaptation
from icdserve_training.adaptation.correction import Samples, compute_logits, fit_correction
from icdserve_training.recipe import NgramSettings

ROW_COUNT = 2000


def fit(compute_true_logits):
    """Fit samples whose labels are drawn from `compute_true_logits(samples)`."""
    random = np.random.default_rng(0)
    notes = np.arange(ROW_COUNT) // 10
    codes = [f"A{index % 40:02}.{index % 3}" for index in range(ROW_COUNT)]
    inputs = np.stack((random.normal(0, 2, ROW_COUNT), np.ones(ROW_COUNT), 0 * notes), 1)
    features = random.normal(size=(ROW_COUNT, 3)).astype(np.float32)
    samples = Samples(notes, notes % 4, np.array(codes), notes < 0, inputs, features, notes < 0)
    samples = samples._replace(
        targets=random.random(ROW_COUNT) < expit(compute_true_logits(samples))
    )
    return fit_correction(samples, Adaptation(), NgramSettings(), 0)[0], samples


def test_calibrated_logits_are_left_nearly_unchanged():
    adaptation, _ = fit(lambda samples: samples.inputs[:, 0])
    assert adaptation.note_weights == pytest.approx(IDENTITY_WEIGHTS, abs=0.15)
    assert adaptation.forest is None
    assert len(adaptation.code_offsets) + len(adaptation.category_offsets) <= 1


def test_overconfident_logits_are_recalibrated():
    adaptation, _ = fit(lambda samples: samples.inputs[:, 0] / 2 - 1)
    assert adaptation.note_weights == pytest.approx((0.5, -1, 0), abs=0.15)
    assert adaptation.list_weights == IDENTITY_WEIGHTS


def test_separable_samples_do_not_sharpen_the_probabilities():
    adaptation, _ = fit(lambda samples: 1e3 * (samples.inputs[:, 0] + 0.4))
    assert adaptation.note_weights == IDENTITY_WEIGHTS


def test_a_code_that_is_never_labelled_gets_an_offset():
    adaptation, _ = fit(
        lambda samples: np.where(samples.codes == "A01.1", -99, samples.inputs[:, 0])
    )
    assert adaptation.code_offsets["A01.1"] < -3


def test_trees_are_added_where_a_feature_predicts_the_labels():
    adaptation, samples = fit(lambda each: each.inputs[:, 0] - 4 * (each.features[:, 1] > 0))
    changes = compute_logits(adaptation, samples) - samples.inputs[:, 0]
    is_affected = samples.features[:, 1] > 0
    assert changes[is_affected].mean() < changes[~is_affected].mean() - 1.5
