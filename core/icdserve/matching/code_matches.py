"""Score the lexicon entries of each mention, and group them by code."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from icdserve.matching.config import Scoring
from icdserve.matching.lexicon import Lexicon
from icdserve.matching.matcher import MEASURE_NAMES, MEASURES, Mentions
from icdserve.utils.jit import Array, as_readonly_array, jit


class CodeMatches(NamedTuple):
    """Code i's matches are rows `offsets[i]:offsets[i + 1]` of the other arrays, best first."""

    codes: Array
    """Ascending."""
    offsets: Array
    mentions: Array
    links: Array
    scores: Array


def build_weight_vector(by_measure: Mapping[str, float]) -> Array:
    """Return the weights of `by_measure` in the order of MEASURE_NAMES."""
    return as_readonly_array([by_measure.get(name, 0) for name in MEASURE_NAMES], np.float32)


def score_code_matches(
    lexicon: Lexicon, mentions: Mentions, weights: Array, scoring: Scoring, owned: tuple[int, int]
) -> CodeMatches:
    """Score each lexicon entry of each mention whose key token is in the range `owned`."""
    codes, rows, links, scores = _score_entries(lexicon, mentions, weights, scoring.floor, *owned)
    order = np.argsort(_compute_sort_keys(codes, scores))
    code_matches = _group_by_code(order, codes, rows, links, scores)
    if len(code_matches.codes) <= scoring.most_codes:
        return code_matches
    kept = np.zeros(len(code_matches.codes), np.bool_)
    best = code_matches.scores[code_matches.offsets[:-1]]
    kept[np.argsort(-best, kind="stable")[: scoring.most_codes]] = True
    return _group_by_code(
        order[kept.repeat(np.diff(code_matches.offsets))], codes, rows, links, scores
    )


def group_matches(codes: Array, mentions: Array, entries: Array, scores: Array) -> CodeMatches:
    """Group parallel arrays of matches by code, each code's best first."""
    order = np.argsort(_compute_sort_keys(codes, scores))
    return _group_by_code(order, codes, mentions, entries, scores)


@jit
def _compute_sort_keys(codes: Array, scores: Array) -> Array:
    """Pack code, descending score and index into one integer, which sorts faster."""
    keys = np.empty(len(codes), np.int64)
    for match in range(len(codes)):
        rank = min(max(int((128 - scores[match]) * 4096), 0), (1 << 20) - 1)
        keys[match] = (np.int64(codes[match]) << 20 | rank) << 22 | match & (1 << 22) - 1
    return keys


@jit
def _score_entries(
    lexicon: Lexicon, mentions: Mentions, weights: Array, floor: float, low: int, high: int
) -> tuple[Array, Array, Array, Array]:
    offsets = lexicon.link_offsets
    max_count = 0
    for phrase in mentions.phrases:
        max_count += offsets[phrase + 1] - offsets[phrase]
    codes = np.empty(max_count, np.int32)
    rows = np.empty(max_count, np.int32)
    links = np.empty(max_count, np.int32)
    scores = np.empty(max_count, np.float32)
    count = 0
    for row, phrase in enumerate(mentions.phrases):
        if not low <= mentions.keys[row] < high:
            continue
        score = 0.0
        for measure in range(MEASURES):
            score += weights[measure] * mentions.measures[row, measure]
        for link in range(offsets[phrase], offsets[phrase + 1]):
            scores[count] = score + lexicon.link_weights[link]
            if scores[count] >= floor:
                codes[count], rows[count], links[count] = lexicon.link_codes[link], row, link
                count += 1
    return codes[:count], rows[:count], links[:count], scores[:count]


@jit
def _group_by_code(
    order: Array, codes: Array, rows: Array, links: Array, scores: Array
) -> CodeMatches:
    distinct = np.empty(len(order), np.int32)
    offsets = np.empty(len(order) + 1, np.int32)
    count = 0
    for position, match in enumerate(order):
        if count == 0 or codes[match] != distinct[count - 1]:
            distinct[count], offsets[count] = codes[match], position
            count += 1
    offsets[count] = len(order)
    return CodeMatches(
        distinct[:count], offsets[: count + 1], rows[order], links[order], scores[order]
    )
