"""The tagger: a backbone that marks findings, their assertion status and their claim relevance.

It sums embeddings of each token's word and features, applies residual dilated convolutions, and
outputs one logit for each token and tag. Each candidate code attends the tokens.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from icdserve.backbone.config import TaggerArchitecture
from icdserve.backbone.engine import TAG_COUNT
from icdserve.backbone.weights_file import read_weights, write_weights
from icdserve.utils.jit import Array

# Columns of the `tags` output. The statuses are conditional on FINDING.
(
    FINDING, BEGIN, PRESENT, PAST, FAMILY, UNCERTAIN, NEGATED, HYPOTHETICAL, CLAIM, PRINCIPAL,
) = range(TAG_COUNT)  # fmt: skip
CATEGORY_COUNT = 2601
"""A letter and two digits, and index 0 for none."""


@dataclass
class Tagger:
    """With W channels and K key dimensions, `weights` holds:

    embedding [rows, W], features.N [ids, W]
    convolutions.N.weight [W, W, 3], convolutions.N.bias [W]
    tags.weight [TAG_COUNT, W], tags.bias [TAG_COUNT]
    keys.weight [K, W], queries [CATEGORY_COUNT, K]
    """

    architecture: TaggerArchitecture
    embedded: list[str]
    """The stems of the embedding's rows from FIRST_ROW on."""
    weights: dict[str, Array]

    def save(self, path: Path) -> None:
        """Write the weights to `path` as safetensors."""
        fields = {"architecture": self.architecture.model_dump(), "embedded": self.embedded}
        write_weights(path, self.weights, fields)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the file that `save` wrote at `path`."""
        weights, fields = read_weights(path)
        return cls(TaggerArchitecture(**fields["architecture"]), fields["embedded"], weights)


def compute_category_ids(codes: list[str]) -> Array:
    """Return an id below CATEGORY_COUNT for the first three characters of each of `codes`."""
    points = np.array(codes, "U3").view(np.uint32).reshape(-1, 3).astype(np.int32)
    letters, tens, units = (points - [ord("A"), ord("0"), ord("0")]).T
    ids: Array = 1 + letters % 26 * 100 + tens % 10 * 10 + units % 10
    return ids.astype(np.int32)
