"""Fit the ranker's two passes, logistic regression and boosted trees, and store them as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, vstack
from scipy.special import expit

from icdserve.scoring.features import (
    HASH_BITS,
    Statistics,
    compute_dense_features,
    hash_word_features,
)
from icdserve.scoring.heads import WindowMatches
from icdserve.scoring.tree_ranker import DEPTH, evaluate_trees, score_first_pass, select_ranked_rows
from icdserve.utils.jit import Array, as_readonly_array
from icdserve_training.recipe import NgramSettings


class WindowSample(NamedTuple):
    """The features and labels of a training window, matched by a lexicon built without its fold."""

    note: int
    fold: int
    matched: WindowMatches
    dense: Array
    words: tuple[Array, Array]
    labels: Array


class RankerWeights(NamedTuple):
    """The fitted fields of `tree_ranker.Trees`."""

    dense_weights: Array
    word_weights: Array
    splits: Array
    thresholds: Array
    leaves: Array


def build_window_sample(
    note: int, fold: int, matched: WindowMatches, statistics: Statistics, gold: list[int]
) -> WindowSample:
    """Return the features of the `matched` window, labelled by the code indices in `gold`."""
    features = (
        compute_dense_features(*matched, statistics),
        hash_word_features(*matched, statistics),
    )
    labels = np.isin(matched.code_matches.codes, gold)
    # Dropping the lexicon lets each fold's be freed.
    return WindowSample(note, fold, matched._replace(lexicon=None), *features, labels)  # type: ignore[arg-type]


def fit_passes(
    windows: Sequence[WindowSample], categories: Array, settings: NgramSettings, seed: int
) -> tuple[RankerWeights, list[Array]]:
    """Return the weights fitted on all `windows`, and each window's out-of-fold logits."""
    sizes = [len(window.labels) for window in windows]
    groups = np.array([window.fold % 5 for window in windows])
    linear = _LogisticRegression(windows, settings.word_penalty)
    weights = {group: linear.fit(np.repeat(groups != group, sizes)) for group in set(groups)}
    scores = [
        score_first_pass(window.dense, *window.words, *weights[group])
        for window, group in zip(windows, groups, strict=True)
    ]

    ranked = [
        select_ranked_rows(window.matched, categories, window.dense, score)
        for window, score in zip(windows, scores, strict=True)
    ]
    rows = np.concatenate([features for _, features in ranked])
    labels = np.concatenate([w.labels[kept] for w, (kept, _) in zip(windows, ranked, strict=True)])
    initial_scores = np.concatenate([s[kept] for s, (kept, _) in zip(scores, ranked, strict=True)])
    row_groups = np.repeat(groups, [len(kept) for kept, _ in ranked])
    for group in weights:
        others = row_groups != group
        trees = _fit_trees(rows[others], labels[others], initial_scores[others], settings, seed)
        for index in np.flatnonzero(groups == group):
            kept, features = ranked[index]
            scores[index][kept] += evaluate_trees(features, *trees)
    all_rows = np.ones(sum(sizes), bool)
    return RankerWeights(
        *linear.fit(all_rows), *_fit_trees(rows, labels, initial_scores, settings, seed)
    ), scores


class _LogisticRegression:
    """Logistic regression with the strong L2 `word_penalty` on the word features only."""

    def __init__(self, windows: Sequence[WindowSample], word_penalty: float) -> None:
        dense = np.concatenate([window.dense for window in windows])
        self._mean, self._std = dense.mean(0), dense.std(0) + 1e-3
        self._dense = np.hstack(((dense - self._mean) / self._std, np.ones_like(dense[:, :1])))
        words = vstack(
            [
                csr_array(
                    (np.ones(len(indices), np.float32), indices, offsets),
                    (len(offsets) - 1, 1 << HASH_BITS),
                )
                for offsets, indices in (window.words for window in windows)
            ]
        )
        self._labels = np.concatenate([window.labels for window in windows]).astype(np.float32)
        self._used = np.flatnonzero(np.bincount(words.indices, minlength=1 << HASH_BITS) > 1)
        self._words = words[:, self._used]
        self._penalties = np.repeat([1.0, word_penalty], [self._dense.shape[1], len(self._used)])

    def fit(self, rows: Array) -> tuple[Array, Array]:
        """Return the dense and word weights fitted on the samples that the mask `rows` selects."""
        dense, words, labels = self._dense[rows], self._words[rows], self._labels[rows]
        width = dense.shape[1]
        # Scaling each weight by its curvature lets L-BFGS converge in a few dozen steps.
        use_counts = np.concatenate((np.full(width, len(labels)), words.sum(0)))
        scale = 1 / np.sqrt(self._penalties + 0.02 * use_counts)

        def compute_loss(scaled: Array) -> tuple[float, Array]:
            weights = (scaled * scale).astype(np.float32)
            logits = dense @ weights[:width] + words @ weights[width:]
            errors = expit(logits) - labels
            value = (np.logaddexp(0, logits) - labels * logits).sum(dtype=np.float64)
            gradient = np.concatenate((errors @ dense, errors @ words)) + self._penalties * weights
            return value + self._penalties @ weights**2 / 2, gradient * scale

        solution = minimize(
            compute_loss, 0 * scale, jac=True, method="L-BFGS-B", options={"maxiter": 80}
        )
        weights = solution.x * scale
        slopes = weights[: width - 1] / self._std
        word_weights = np.zeros(1 << HASH_BITS, np.float32)
        word_weights[self._used] = weights[width:]
        intercept = weights[width - 1] - slopes @ self._mean
        return as_readonly_array([*slopes, intercept], np.float32), as_readonly_array(word_weights)


def _fit_trees(
    rows: Array, labels: Array, initial_scores: Array, settings: NgramSettings, seed: int
) -> tuple[Array, Array, Array]:
    parameters = {
        "objective": "binary",
        "max_depth": DEPTH,
        "num_leaves": 40,
        "learning_rate": settings.learning_rate,
        "min_sum_hessian_in_leaf": 3.0,
        "lambda_l2": 10.0,
        "feature_fraction": 0.5,
        "max_bin": 63,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    trees = []
    if len(labels) > 1:
        data = lightgbm.Dataset(rows, labels, init_score=initial_scores)
        trees = lightgbm.train(parameters, data, settings.trees).dump_model()["tree_info"]
    return convert_trees_to_arrays([tree["tree_structure"] for tree in trees])


def convert_trees_to_arrays(trees: list[dict[str, Any]]) -> tuple[Array, Array, Array]:
    """Return the splits, thresholds and leaves of LightGBM's `trees`, padded to full depth.

    Below a leaf, every row goes left.
    """
    shape = len(trees), 1 << DEPTH
    splits, leaves = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
    thresholds = np.full(shape, np.inf, np.float32)

    def store_node(tree: int, node: dict[str, Any], position: int) -> None:
        if "leaf_value" in node:
            leaves[tree, (position << DEPTH + 1 - position.bit_length()) - shape[1]] = node[
                "leaf_value"
            ]
        else:
            splits[tree, position], thresholds[tree, position] = (
                node["split_feature"],
                node["threshold"],
            )
            store_node(tree, node["left_child"], 2 * position)
            store_node(tree, node["right_child"], 2 * position + 1)

    for index, tree in enumerate(trees):
        store_node(index, tree, 1)
    return as_readonly_array(splits), as_readonly_array(thresholds), as_readonly_array(leaves)
