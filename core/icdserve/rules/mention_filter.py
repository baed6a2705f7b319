"""Filter and rescore a window's mentions.

The matcher finds a phrase wherever its words are near one another. A mention is dropped here if
those words belong to different statements, and demoted if a better mention covers them.
"""

from typing import NamedTuple, Self

import numpy as np

from icdserve.matching.code_matches import CodeMatches
from icdserve.matching.lexicon import Lexicon
from icdserve.matching.matcher import CORRECTED, INVERSIONS, RAGGED, WORDS, Mentions, Window
from icdserve.rules import mention_score
from icdserve.rules.code_attributes import RuleTables
from icdserve.rules.mention_score import DROPPED, MAX_SPAN_LENGTH, NEAR_MISS, OUTRANKED, Span
from icdserve.rules.word_classes import STOP
from icdserve.scoring.heads import WindowMatches
from icdserve.utils.jit import Array, as_readonly_array, jit

BARE_WORD = 64.0
"""A link's weight is this plus n if its phrase counts only under context flag n, as "penicillin"
does among allergies."""
_BARE_WEIGHT = 2.4

# Columns of the table of mentions that are left once each has been judged alone.
_ROW, _KEY, _FIRST, _LAST, _BITS, _WORDS, _SPLIT, _CATEGORY, _INVERSIONS = range(9)


class MentionFilter(NamedTuple):
    word_classes: Array
    """By term: the flags of `word_classes`."""
    categories: Array
    """By code: the index of its three-character category."""

    @classmethod
    def from_tables(cls, tables: RuleTables, lexicon: Lexicon) -> Self:
        """Return the filter of the model that has these `tables` and `lexicon`."""
        word_classes = np.where(lexicon.term_weights == 0, STOP, 0).astype(np.int32)
        for term, word_class in tables["words"]:
            word_classes[term] |= word_class
        sizes = tables["category_sizes"]
        categories = np.arange(len(sizes)).repeat(sizes)
        return cls(as_readonly_array(word_classes), as_readonly_array(categories, np.int32))

    def filter_mentions(self, window: WindowMatches) -> WindowMatches:
        """Return `window` with only the code matches that read as findings, rescored."""
        return window._replace(code_matches=_filter_matches(self, *window))


@jit
def _filter_matches(
    mention_filter: MentionFilter,
    lexicon: Lexicon,
    window: Window,
    mentions: Mentions,
    matches: CodeMatches,
) -> CodeMatches:
    """Return the code matches whose mentions pass the filter, with new scores."""
    tokens = np.empty((4, len(window.terms)), np.int32)
    for token, term in enumerate(window.terms):
        tokens[mention_score.TERM, token], tokens[mention_score.WORD_CLASS, token] = (
            term,
            mention_filter.word_classes[term],
        )
        tokens[mention_score.TOKEN_FLAGS, token] = window.token_flags[token]
        tokens[mention_score.CONTEXT, token] = window.contexts[token]
    count, left = len(mentions.phrases), 0
    table = np.empty((count, 9), np.int64)
    scores, gaps = np.empty(count, np.float32), np.empty(count, np.float32)
    best_weights = np.empty(count, np.float32)
    measures = mentions.measures
    for row, phrase in enumerate(mentions.phrases):
        first, last, bits = mentions.firsts[row], mentions.lasts[row], mentions.tokens[row]
        best, code = DROPPED, 0
        for link in range(lexicon.link_offsets[phrase], lexicon.link_offsets[phrase + 1]):
            weight = _resolve_weight(lexicon.link_weights[link], window.contexts[last])
            if weight > best:
                best, code = weight, lexicon.link_codes[link]
                best_weights[row] = lexicon.link_weights[link]
        if best == DROPPED:
            continue
        words, inversions = measures[row, WORDS], measures[row, INVERSIONS]
        span = Span(
            first, last, bits, words, inversions, measures[row, CORRECTED], measures[row, RAGGED]
        )
        gap, split = mention_score.compute_gap_penalty(tokens, span)
        terms = lexicon.word_terms[lexicon.word_offsets[phrase] :]
        if (
            gap >= 0
            and mention_score.has_single_assertion(tokens, span, terms)
            and mention_score.has_consistent_side(tokens, span)
        ):
            scores[left], gaps[left] = (
                mention_score.score_mention(tokens, span, best, gap, split),
                gap,
            )
            table[left, _ROW], table[left, _KEY] = row, mentions.keys[row]
            table[left, _FIRST], table[left, _LAST], table[left, _BITS] = first, last, bits
            table[left, _WORDS], table[left, _SPLIT] = words, split
            table[left, _CATEGORY], table[left, _INVERSIONS] = (
                mention_filter.categories[code],
                inversions,
            )
            left += scores[left] != DROPPED
    ranked = _demote_outranked(table[:left], _drop_loose_overlaps(table[:left], scores, gaps))
    scores[:] = DROPPED
    for index in range(left):
        scores[table[index, _ROW]] = ranked[index]
    return _rescore_matches(matches, lexicon.link_weights, best_weights, scores)


@jit
def _resolve_weight(weight: float, context: int) -> float:
    if weight < BARE_WORD:
        return weight
    return _BARE_WEIGHT if context >> int(weight - BARE_WORD) & 1 else DROPPED


@jit
def _compute_shared_bits(bits: int, first: int, other_bits: int, other_first: int) -> int:
    """Return those of a mention's token `bits` that another mention also has."""
    shift = other_first - first
    if abs(shift) > MAX_SPAN_LENGTH:
        return 0
    return bits & (other_bits << shift if shift >= 0 else other_bits >> -shift)


@jit
def _find_neighbors(table: Array, mention: int) -> tuple[int, int]:
    """Return the range of mentions that could overlap `mention`; they are sorted by key token."""
    low = high = mention
    while low > 0 and table[low - 1, _KEY] >= table[mention, _FIRST] - MAX_SPAN_LENGTH:
        low -= 1
    while high < len(table) and table[high, _KEY] <= table[mention, _LAST] + MAX_SPAN_LENGTH:
        high += 1
    return low, high


@jit
def _drop_loose_overlaps(table: Array, scores: Array, gaps: Array) -> Array:
    """Return `scores` without the mentions with gaps that share words with tighter mentions."""
    kept = scores.copy()
    for one in range(len(table)):
        bits, first, split = table[one, _BITS], table[one, _FIRST], table[one, _SPLIT]
        if gaps[one] < 1 and not split:
            continue
        covered, overlaps_other = 0, False
        for other in range(*_find_neighbors(table, one)):
            if scores[other] <= 0 or table[other, _SPLIT] or gaps[other] >= gaps[one]:
                continue
            other_bits, other_first = table[other, _BITS], table[other, _FIRST]
            shared = _compute_shared_bits(bits, first, other_bits, other_first)
            covered |= shared
            extends_beyond = (
                _compute_shared_bits(other_bits, other_first, bits, first) != other_bits
            )
            if shared and extends_beyond and table[other, _CATEGORY] != table[one, _CATEGORY]:
                overlaps_other |= split != mention_score.BY_CONJUNCTION
        # "Asthma, exacerbation" and "stenosis, aortic" are findings; "blood, urine" is a list.
        listed = (
            split & mention_score.BY_COMMA
            and table[one, _WORDS] == 2
            and not table[one, _INVERSIONS]
        )
        if overlaps_other or (split and covered == bits) or (listed and not covered):
            kept[one] = DROPPED
    return kept


@jit
def _demote_outranked(table: Array, scores: Array) -> Array:
    """Return `scores`, lowered for each mention that longer or better mentions cover."""
    ranked = scores.copy()
    for one in range(len(table)):
        bits, first, covered = table[one, _BITS], table[one, _FIRST], 0
        for other in range(*_find_neighbors(table, one)):
            if other == one or scores[other] <= 0:
                continue
            shared = _compute_shared_bits(bits, first, table[other, _BITS], table[other, _FIRST])
            if table[other, _WORDS] > table[one, _WORDS]:
                covered |= shared
            elif shared == bits and (scores[other], -other) > (scores[one], -one):
                ranked[one] = min(ranked[one], NEAR_MISS)
        if covered == bits:
            ranked[one] = min(ranked[one], OUTRANKED)
    return ranked


@jit
def _rescore_matches(
    matches: CodeMatches, link_weights: Array, best_weights: Array, scores: Array
) -> CodeMatches:
    """Give a mention's score to the codes of its best entries, and NEAR_MISS to its others."""
    codes, offsets = np.empty_like(matches.codes), np.zeros_like(matches.offsets)
    rows, links = np.empty_like(matches.mentions), np.empty_like(matches.links)
    kept = np.empty_like(matches.scores)
    size = code_count = 0
    for row, code in enumerate(matches.codes):
        for match in range(matches.offsets[row], matches.offsets[row + 1]):
            mention, link = matches.mentions[match], matches.links[match]
            score, weight = scores[mention], link_weights[link]
            if score != DROPPED and weight != best_weights[mention]:
                score = DROPPED if weight >= BARE_WORD else min(score, NEAR_MISS, weight)
            if score == DROPPED:
                continue
            index = size
            while index > offsets[code_count] and kept[index - 1] < score:
                rows[index], links[index] = rows[index - 1], links[index - 1]
                kept[index] = kept[index - 1]
                index -= 1
            rows[index], links[index], kept[index] = mention, link, score
            size += 1
        if size > offsets[code_count]:
            codes[code_count] = code
            code_count += 1
            offsets[code_count] = size
    return CodeMatches(
        codes[:code_count], offsets[: code_count + 1], rows[:size], links[:size], kept[:size]
    )
