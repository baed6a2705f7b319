"""The learned head. A linear first pass scores each matched code; boosted trees rerank the best."""

from typing import NamedTuple

import numpy as np

from icdserve.scoring.features import (
    Statistics,
    compute_competition_features,
    compute_dense_features,
    hash_word_features,
)
from icdserve.scoring.heads import WindowMatches
from icdserve.utils.jit import Array, jit

DEPTH = 6
FIRST_PASS_FLOOR = -6.0
MAX_RANKED = 160


class Trees(NamedTuple):
    unmatched: Array
    link_counts: Array
    code_facts: Array
    categories: Array
    name_phrases: Array
    term_hashes: Array
    dense_weights: Array
    """The first pass's weight for each dense feature, then its intercept."""
    word_weights: Array
    splits: Array
    """[trees, 2**DEPTH]: the feature that each node tests. Node n has children 2n and 2n + 1."""
    thresholds: Array
    leaves: Array
    """[trees, 2**DEPTH]: added to the first pass's score."""

    def compute_logits(self, matched: WindowMatches) -> Array:
        statistics = Statistics(*self[1:6])
        dense = compute_dense_features(*matched, statistics)
        words = hash_word_features(*matched, statistics)
        scores = score_first_pass(dense, *words, self.dense_weights, self.word_weights)
        kept, rows = select_ranked_rows(matched, self.categories, dense, scores)
        scores[kept] += evaluate_trees(rows, self.splits, self.thresholds, self.leaves)
        return scores


def select_ranked_rows(
    matched: WindowMatches, categories: Array, dense: Array, scores: Array
) -> tuple[Array, Array]:
    """Return the indices of the matched codes that the trees rerank, and their features."""
    kept = np.flatnonzero(scores > FIRST_PASS_FLOOR)
    if len(kept) > MAX_RANKED:
        kept = np.argsort(-scores, kind="stable")[:MAX_RANKED].copy()
    rivals = compute_competition_features(
        matched.mentions, matched.code_matches, categories, scores, kept
    )
    return kept, np.hstack((dense[kept], rivals))


@jit
def score_first_pass(
    dense: Array, offsets: Array, indices: Array, dense_weights: Array, word_weights: Array
) -> Array:
    """Return the linear score of each row of `dense` with its hashed word features."""
    scores = np.empty(len(dense), np.float32)
    for row in range(len(dense)):
        score = dense_weights[-1]
        for feature in range(dense.shape[1]):
            score += dense[row, feature] * dense_weights[feature]
        for index in range(offsets[row], offsets[row + 1]):
            score += word_weights[indices[index]]
        scores[row] = score
    return scores


@jit
def evaluate_trees(rows: Array, splits: Array, thresholds: Array, leaves: Array) -> Array:
    """Return the sum of the leaves for each of `rows`. Equal depths leave no branch to predict."""
    sums = np.zeros(len(rows), np.float32)
    for tree in range(len(splits)):
        for row in range(len(rows)):
            node = np.uint64(1)
            for _ in range(DEPTH):
                right = rows[row, splits[tree, node]] > thresholds[tree, node]
                node += node + np.uint64(right)
            sums[row] += leaves[tree, node - np.uint64(1 << DEPTH)]
    return sums
