"""The terms of each code's name, to measure how much of the name a passage contains."""

from typing import NamedTuple

import numpy as np

from icdserve.text.tokenizer import BRACKETED, tokenize
from icdserve.text.vocabulary import Vocabulary
from icdserve.utils.jit import Array, as_readonly_array, jit_inline

_MAX_CODE_FRACTION = 0.3
"""A term in more of the names, such as "unspecified" or "encounter", says nothing of a note."""


class NameTerms(NamedTuple):
    """Code i has the terms `terms[offsets[i]:offsets[i + 1]]`."""

    offsets: Array
    terms: Array


def compute_name_terms(names: list[str], vocabulary: Vocabulary) -> NameTerms:
    """Return the informative terms of `names`; those in brackets are optional, and left out."""
    # One text is tokenized many times faster than a text for each name.
    tokens = tokenize(["\n\n".join(names)])
    terms = vocabulary.lookup_ids(tokens).terms
    is_kept = np.bincount(terms)[terms] <= max(_MAX_CODE_FRACTION * len(names), 10)
    is_kept &= tokens.flags & BRACKETED == 0
    starts = np.cumsum([0, *(len(name) + 2 for name in names)])
    offsets = tokens.starts[is_kept].searchsorted(starts)
    return NameTerms(as_readonly_array(offsets, np.int32), as_readonly_array(terms[is_kept]))


@jit_inline
def compute_missing_weight(
    names: NameTerms, code: int, term_weights: Array, terms: Array
) -> tuple[float, float]:
    """Return the weight of the terms of the name of `code` that `terms` lacks, and of all."""
    missing, total = 0.0, 1e-6
    for index in range(names.offsets[code], names.offsets[code + 1]):
        name_term, is_present = names.terms[index], False
        for position in range(len(terms)):
            is_present |= terms[position] == name_term
        total += term_weights[name_term]
        missing += term_weights[name_term] * (not is_present)
    return missing, total
