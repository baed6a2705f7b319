"""Gradient-boosted trees as arrays."""

from typing import NamedTuple

from icdserve.scoring.tree_ranker import evaluate_trees
from icdserve.utils.jit import Array


class Forest(NamedTuple):
    """The fields have the layout of those of `tree_ranker.Trees`."""

    splits: Array
    thresholds: Array
    leaves: Array

    def compute_logits(self, features: Array) -> Array:
        """Return the logit of each row of float32 `features`."""
        return evaluate_trees(features, *self)
