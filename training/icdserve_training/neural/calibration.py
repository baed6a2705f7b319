"""Fit the gate, the calibration and the threshold on held-out notes."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from icdserve.backbone.weights import OPEN_GATE
from icdserve.utils.jit import Array
from icdserve_training.neural.dataset import WindowDataset, iterate_batches
from icdserve_training.neural.loss import JointLoss

_BATCH_SIZE = 32
_MAX_NOTES = 4_000
# The log loss of a label that neither the n-gram model nor the backbone scores.
_MISSED_LABEL_LOSS = 12.0
# Regularizes each weight towards its initial value, since held-out notes may be few.
_L2_PENALTY = 1.0
_MIN_TOP_SAMPLES = 30


class CalibrationSamples(NamedTuple):
    """One sample for each scored pair of note and code, from the code's best window."""

    is_candidate: Array
    ngram: Array
    backbone: Array
    targets: Array
    label_count: float
    """The total number of labels, including those that were not scored."""


class CalibrationResult(NamedTuple):
    """The fitted gate, scale and shift, with the threshold and the held-out metrics."""

    gate: Array
    calibration: tuple[float, float]
    threshold: float
    f1: float
    loss: float
    """The mean log loss per label."""


@torch.no_grad()
def collect_samples(joint_loss: JointLoss, dataset: WindowDataset) -> CalibrationSamples:
    """Return the n-gram and backbone logits of the served codes for the notes of `dataset`."""
    joint_loss.eval()
    joint_loss.refresh_keys()
    columns, label_count = [], 0.0
    for _, batch in zip(
        range(_MAX_NOTES // _BATCH_SIZE), iterate_batches(dataset, _BATCH_SIZE), strict=False
    ):
        batch = batch.to(joint_loss.mixing.device)
        codes, is_candidate, ngram, backbone = joint_loss.compute_served_logits(batch)
        matches = codes[:, :, None] == batch.labels[batch.notes, None]
        targets = (matches * batch.targets[batch.notes, None]).sum(2)
        pairs = codes * len(batch.labels) + batch.notes[:, None]
        table = torch.stack(
            [t[codes >= 0].double() for t in (pairs, is_candidate, ngram, backbone, targets)]
        )
        rows = table.cpu().numpy()
        rows = rows[:, np.argsort(-rows[2] - rows[3], kind="stable")]
        columns.append(rows[1:, np.unique(rows[0], return_index=True)[1]])
        label_count += float(batch.targets.sum())
    candidate_flags, ngrams, backbones, hits = np.concatenate(columns, axis=1)
    return CalibrationSamples(candidate_flags, ngrams, backbones, hits, label_count)


def collect_ngram_samples(dataset: WindowDataset) -> CalibrationSamples:
    """Return the n-gram logits for the notes of `dataset`, for a model with no backbone."""
    logits, targets, label_count = [], [], 0
    for index in range(min(len(dataset), _MAX_NOTES)):
        windows, gold, _ = dataset[index]
        codes = np.concatenate([window.codes for window in windows])
        values = np.concatenate([window.values[:, 0] for window in windows])
        order = np.argsort(-values, kind="stable")
        best = order[np.unique(codes[order], return_index=True)[1]]
        logits.append(values[best])
        targets.append(np.isin(codes[best], gold))
        label_count += len(gold)
    ngram = np.concatenate(logits).astype(float)
    return CalibrationSamples(
        np.ones(len(ngram)), ngram, 0 * ngram, np.concatenate(targets) * 1.0, label_count
    )


def fit_sum(samples: CalibrationSamples) -> CalibrationResult:
    """Fit a scale and shift to the summed logits, for jointly trained or single components."""
    summed = samples.ngram + samples.backbone
    (scale, shift), metrics = _fit_logistic(samples, [summed, np.ones_like(summed)], [1, 0])
    return CalibrationResult(np.array(OPEN_GATE), (scale, shift), *metrics)


def fit_gate(samples: CalibrationSamples, unmatched: float) -> CalibrationResult:
    """Fit the backbone's gain and offset, separately for candidates and for unmatched codes.

    `unmatched` is the n-gram logit of a code with no match.
    """
    is_candidate, other = samples.is_candidate, 1 - samples.is_candidate
    columns = [
        samples.ngram,
        np.ones(len(is_candidate)),
        other * samples.backbone,
        other,
        is_candidate * samples.backbone,
    ]
    weights, metrics = _fit_logistic(samples, columns, [1, 0, 0.5, -4 - unmatched, 0])
    scale, shift, other_gain, other_offset, gain = weights
    gate = np.array(OPEN_GATE)
    # Matches beyond the candidate slots get no backbone logit, so the correction is centred on 0.
    centre = gain * float(
        np.average(samples.backbone, weights=is_candidate * expit(samples.ngram - 2) + 1e-12)
    )
    gate[:, :2] = np.array([[other_gain, other_offset - centre], [gain, -centre]]) / scale
    gate[0, 2] = max(
        (_estimate_max_unmatched_logit(samples) - shift - centre) / scale - unmatched, 0
    )
    return CalibrationResult(gate, (scale, shift + centre), *metrics)


def _estimate_max_unmatched_logit(samples: CalibrationSamples) -> float:
    """Return the empirical log odds of the unmatched codes with the highest backbone logits.

    This caps the logit of unmatched codes, because the fit has no data above it.
    """
    others = np.flatnonzero(samples.is_candidate == 0)
    top_indices = others[
        np.argsort(-samples.backbone[others])[
            : max(_MIN_TOP_SAMPLES, int(samples.label_count / 100))
        ]
    ]
    correct_count = samples.targets[top_indices].sum()
    return float(np.log((correct_count + 0.5) / (len(top_indices) - correct_count + 0.5)))


def _fit_logistic(
    samples: CalibrationSamples, columns: list[Array], initial_weights: list[float]
) -> tuple[list[float], tuple[float, float, float]]:
    """Return weights for `columns`, the first positive, and the threshold, F1 and loss."""
    features, targets = np.transpose(columns), samples.targets

    def compute_loss(weights: Array) -> tuple[float, Array]:
        logits, deltas = features @ weights, weights - initial_weights
        value = (
            np.logaddexp(0, logits) - targets * logits
        ).sum() + _L2_PENALTY * deltas @ deltas / 2
        return value, (expit(logits) - targets) @ features + _L2_PENALTY * deltas

    bounds = [(0.05, None)] + [(None, None)] * (len(initial_weights) - 1)
    solution = minimize(
        compute_loss, np.array(initial_weights, float), jac=True, method="L-BFGS-B", bounds=bounds
    )
    label_count = max(samples.label_count, 1)
    missed_loss = _MISSED_LABEL_LOSS * (samples.label_count - targets.sum())
    hits = np.cumsum(targets[np.argsort(-features @ solution.x)])
    f1 = float(np.max(2 * hits / (label_count + np.arange(1, len(hits) + 1)), initial=0))
    # For calibrated probabilities the best threshold is half the best F1, which varies far less
    # between samples of notes than the argmax does.
    return solution.x.tolist(), (
        max(f1 / 2, 0.05),
        f1,
        float(solution.fun + missed_loss) / label_count,
    )
