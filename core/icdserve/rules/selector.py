"""The selection model: which codes belong on the claim, and which is the principal."""

from typing import NamedTuple

from icdserve.scoring.forest import Forest

MIN_CLAIM_LOGIT = -0.4
"""A probability of 0.4. For calibrated probabilities, F1 is highest at half its own maximum."""


class Selector(NamedTuple):
    """Both forests read the features of `selection_features`."""

    claim: Forest
    principal: Forest
