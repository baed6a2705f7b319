"""What a model learned from its owner's notes, as a correction of each code's claim logit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from icdserve.rules.code_ranges import CATEGORY_LENGTH
from icdserve.scoring.forest import Forest
from icdserve.utils.jit import Array

IDENTITY_WEIGHTS = (1.0, 0.0, 0.0)
"""The weights of an assignment's inputs: its logit, a constant, and whether it is not coded."""


@dataclass(frozen=True)
class Adaptation:
    note_weights: Sequence[float] = IDENTITY_WEIGHTS
    list_weights: Sequence[float] = IDENTITY_WEIGHTS
    """For a list of diagnoses, whose logits are those of the links."""
    code_offsets: dict[str, float] = field(default_factory=dict)
    category_offsets: dict[str, float] = field(default_factory=dict)
    replacements: dict[str, str] = field(default_factory=dict)
    """The code that the owner's coders use in place of each key."""
    is_calibrated: bool = False
    forest: Forest | None = None
    """Reads `selection_features`; not applied to a list of diagnoses."""

    def compute_offsets(self, codes: Sequence[str]) -> Array:
        """Return the sum of the code's and the category's offset for each of `codes`."""
        by_code, by_category = self.code_offsets.get, self.category_offsets.get
        return np.array(
            [by_code(code, 0) + by_category(code[:CATEGORY_LENGTH], 0) for code in codes]
        )
