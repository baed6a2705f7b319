"""Fit the correction of the claim logits: a calibration, sparse offsets, and perhaps trees.

Each part keeps its previous value unless the notes give enough evidence against it.
"""

from dataclasses import replace
from typing import NamedTuple

import lightgbm
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from icdserve.rules.adaptation import Adaptation
from icdserve.rules.code_ranges import CATEGORY_LENGTH
from icdserve.rules.selector import MIN_CLAIM_LOGIT
from icdserve.scoring.forest import Forest
from icdserve.scoring.tree_ranker import DEPTH
from icdserve.utils.jit import Array
from icdserve_training.ngram.boosting import convert_trees_to_arrays
from icdserve_training.recipe import NgramSettings

MIN_ERROR_COUNT = 20
"""Wrong decisions needed to fit a calibration or trees. Templated notes have almost none, and a
fit to them would only be overconfident."""
_MAX_ERRORS_PER_CODE = 2
"""More are evidence for that code's offset, and not for a change to every code."""
_WEIGHT_PENALTY = 10.0
_MIN_SCALE = 0.05
_OFFSET_PENALTY = 1 / 25
_MIN_OFFSET_GAIN = 4.0
"""In log likelihood, net of the penalty: a convention gets a large offset, and noise gets none."""
_MIN_OFFSET_NOTES = 3
_MAX_OFFSET = 16.0
_BISECTION_STEPS = 16
_MIN_STANDARD_ERRORS = 2.0


class Samples(NamedTuple):
    """One row for each code that the model assigned to a note, coded or not."""

    notes: Array
    folds: Array
    codes: Array
    is_list: Array
    inputs: Array
    """From `local_conventions.compute_inputs`."""
    features: Array
    """From `compute_selection_features`."""
    targets: Array

    def select(self, mask: Array) -> Samples:
        """Return the rows where `mask` is true."""
        return Samples(*(column[mask] for column in self))


def fit_correction(
    samples: Samples, previous: Adaptation, settings: NgramSettings, seed: int
) -> tuple[Adaptation, Array]:
    """Return `previous` updated by `samples`, and each sample's cross-validated logit."""
    linear_logits, tree_logits = np.zeros((2, len(samples.targets)))
    for fold in np.unique(samples.folds):
        is_held_out = samples.folds == fold
        train, held_out = samples.select(~is_held_out), samples.select(is_held_out)
        linear = _fit_linear(train, previous)
        linear_logits[is_held_out] = compute_logits(linear, held_out)
        tree_logits[is_held_out] = compute_logits(
            _add_trees(train, linear, settings, seed), held_out
        )
    linear = _fit_linear(samples, previous)
    gains = _compute_losses(linear_logits, samples.targets)
    gains -= _compute_losses(tree_logits, samples.targets)
    gains_by_note = np.bincount(samples.notes, gains)
    if gains.sum() > _MIN_STANDARD_ERRORS * np.linalg.norm(gains_by_note):
        return _add_trees(samples, linear, settings, seed), tree_logits
    return linear, linear_logits


def compute_logits(adaptation: Adaptation, samples: Samples) -> Array:
    """Return the logit of each of `samples` under `adaptation`."""
    weights = np.where(samples.is_list[:, None], adaptation.list_weights, adaptation.note_weights)
    logits: Array = (samples.inputs * weights).sum(1)
    logits += adaptation.compute_offsets(samples.codes.tolist())
    if adaptation.forest is not None:
        logits += adaptation.forest.compute_logits(samples.features) * ~samples.is_list
    return logits


def _compute_losses(logits: Array, targets: Array) -> Array:
    losses: Array = np.logaddexp(0, logits) - targets * logits
    return losses


def _count_errors(logits: Array, samples: Samples) -> int:
    is_wrong = (logits >= MIN_CLAIM_LOGIT) != samples.targets
    _, counts = np.unique(samples.codes[is_wrong], return_counts=True)
    return int(counts.clip(max=_MAX_ERRORS_PER_CODE).sum())


def _fit_linear(samples: Samples, previous: Adaptation) -> Adaptation:
    """Fit the weights and offsets twice, so that no convention distorts the calibration."""
    first = _fit_offsets(samples, _fit_weights(samples, previous))
    codes = samples.codes.tolist()
    is_ordinary = first.compute_offsets(codes) == previous.compute_offsets(codes)
    return _fit_offsets(samples, _fit_weights(samples.select(is_ordinary), previous))


def _fit_weights(samples: Samples, previous: Adaptation) -> Adaptation:
    def fit_group(group: Samples, initial: Array) -> tuple[float, ...]:
        initial_logits = compute_logits(previous, group)
        if _count_errors(initial_logits, group) < MIN_ERROR_COUNT:
            return tuple(initial.tolist())

        def compute_loss(deltas: Array) -> tuple[float, Array]:
            logits = initial_logits + group.inputs @ deltas
            loss = _compute_losses(logits, group.targets).sum()
            gradient = (expit(logits) - group.targets) @ group.inputs
            return loss + _WEIGHT_PENALTY * deltas @ deltas / 2, gradient + _WEIGHT_PENALTY * deltas

        bounds = [(_MIN_SCALE - initial[0], None)] + [(None, None)] * (len(initial) - 1)
        solution = minimize(compute_loss, 0 * initial, jac=True, method="L-BFGS-B", bounds=bounds)
        return tuple((initial + solution.x).tolist())

    return replace(
        previous,
        note_weights=fit_group(samples.select(~samples.is_list), np.array(previous.note_weights)),
        list_weights=fit_group(samples.select(samples.is_list), np.array(previous.list_weights)),
    )


def _fit_offsets(samples: Samples, previous: Adaptation) -> Adaptation:
    """Add offsets for single codes, and then for categories, from their other codes."""
    code_deltas = _select_offsets(samples.codes, samples, previous)
    others = samples.select(~np.isin(samples.codes, list(code_deltas)))
    categories = others.codes.astype(f"U{CATEGORY_LENGTH}")
    category_deltas = _select_offsets(categories, others, previous)
    for code in code_deltas:  # Its own offset is already the whole correction.
        code_deltas[code] -= category_deltas.get(code[:CATEGORY_LENGTH], 0)

    def add_deltas(offsets: dict[str, float], deltas: dict[str, float]) -> dict[str, float]:
        return offsets | {key: offsets.get(key, 0) + delta for key, delta in deltas.items()}

    return replace(
        previous,
        code_offsets=add_deltas(previous.code_offsets, code_deltas),
        category_offsets=add_deltas(previous.category_offsets, category_deltas),
    )


def _select_offsets(keys: Array, samples: Samples, adaptation: Adaptation) -> dict[str, float]:
    """Return the penalized maximum-likelihood offset of each of `keys` that gains enough by it."""
    names, groups = np.unique(keys, return_inverse=True)
    logits, targets = compute_logits(adaptation, samples), samples.targets
    offsets, step = np.zeros(len(names)), _MAX_OFFSET
    for _ in range(_BISECTION_STEPS):
        slopes = np.bincount(groups, expit(logits + offsets[groups]) - targets)
        step /= 2
        offsets -= step * np.sign(slopes + _OFFSET_PENALTY * offsets)
    gains = _compute_losses(logits, targets) - _compute_losses(logits + offsets[groups], targets)
    net_gains = np.bincount(groups, gains) - _OFFSET_PENALTY * offsets**2 / 2
    # One or two confident errors can have a large gain, and may be errors of the labels.
    supporting = np.unique(np.stack((groups, samples.notes))[:, gains > 0], axis=1)
    note_counts = np.bincount(supporting[0], minlength=len(names))
    is_kept = (net_gains >= _MIN_OFFSET_GAIN) & (note_counts >= _MIN_OFFSET_NOTES)
    return dict(zip(names[is_kept].tolist(), offsets[is_kept].tolist(), strict=True))


def _add_trees(
    samples: Samples, adaptation: Adaptation, settings: NgramSettings, seed: int
) -> Adaptation:
    """Return `adaptation` with trees that are boosted from its logits on the whole notes."""
    samples = samples.select(~samples.is_list)
    logits = compute_logits(adaptation, samples)
    if _count_errors(logits, samples) < MIN_ERROR_COUNT:
        return adaptation
    parameters = {
        "objective": "binary",
        "max_depth": DEPTH,
        "num_leaves": 8,
        "learning_rate": settings.learning_rate,
        "min_data_in_leaf": 20,
        "lambda_l2": 20.0,
        "feature_fraction": 0.4,
        "max_bin": 63,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }
    dataset = lightgbm.Dataset(samples.features, samples.targets, init_score=logits)
    trees = lightgbm.train(parameters, dataset, settings.trees).dump_model()["tree_info"]
    forest = Forest(*convert_trees_to_arrays([tree["tree_structure"] for tree in trees]))
    if adaptation.forest is not None:
        forest = Forest(*map(np.concatenate, zip(adaptation.forest, forest, strict=True)))
    return replace(adaptation, forest=forest)
