"""Heads, which compute one n-gram logit for each matched code. Each is a tuple of stored arrays."""

from typing import NamedTuple

import numpy as np

from icdserve.matching.code_matches import CodeMatches
from icdserve.matching.lexicon import Lexicon
from icdserve.matching.matcher import WORDS, Mentions, Window
from icdserve.utils.jit import Array, jit

MAX_NGRAM_LENGTH = 5


class WindowMatches(NamedTuple):
    lexicon: Lexicon
    window: Window
    mentions: Mentions
    code_matches: CodeMatches


class BestMention(NamedTuple):
    """A code's logit is the score of its best mention: for a model with no training data."""

    unmatched: Array
    """By code: the logit where no phrase of it is found."""

    def compute_logits(self, matched: WindowMatches) -> Array:
        logits: Array = matched.code_matches.scores[matched.code_matches.offsets[:-1]]
        return logits


class NgramMatrix(NamedTuple):
    """DCANM's head: each code weighs its row of the n-gram matrix."""

    unmatched: Array
    weights: Array
    """[codes, LONGEST_NGRAM]"""

    def compute_logits(self, matched: WindowMatches) -> Array:
        rows = compute_ngram_rows(matched.mentions, matched.code_matches)
        logits: Array = (rows * self.weights[matched.code_matches.codes]).sum(1)
        return logits


@jit
def compute_ngram_rows(mentions: Mentions, code_matches: CodeMatches) -> Array:
    """Return [matched codes, MAX_NGRAM_LENGTH]: each code's summed n-gram weights by length."""
    rows = np.zeros((len(code_matches.codes), MAX_NGRAM_LENGTH), np.float32)
    for row in range(len(rows)):
        for match in range(code_matches.offsets[row], code_matches.offsets[row + 1]):
            length = int(mentions.measures[code_matches.mentions[match], WORDS])
            rows[row, length - 1] += code_matches.scores[match]
    return rows
