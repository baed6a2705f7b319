"""Find the spans of a window that may name a finding, and how much of each the lexicon covers."""

from typing import NamedTuple

import numpy as np

from icdserve.backbone.tagger import BEGIN, FINDING
from icdserve.context.flags import ASSESSED, CUE, HYPOTHETICAL, NEGATED, PSEUDO
from icdserve.rules.mention_score import MAX_SPAN_LENGTH
from icdserve.scoring.heads import WindowMatches
from icdserve.text.tokenizer import BRACKET, COLON, COMMA, NUMBER, SENTENCE
from icdserve.utils.jit import Array, jit, jit_inline

DENIED = NEGATED | HYPOTHETICAL
_CLAUSE_START = SENTENCE | COMMA | COLON | BRACKET
_MAX_CLAUSE_LENGTH = 10
_MAX_UNTAGGED_TOKENS = 6


class Spans(NamedTuple):
    """The tagged spans, and after them the statements: short sentences around such spans."""

    firsts: Array
    lasts: Array
    coverages: Array
    """For each tagged span: the greatest fraction of its term weight in one accepted mention."""
    needs_link: Array
    """Whether it is affirmed, and either assessed or not covered by one accepted mention."""
    by_token: Array
    """For each token of the window: its span, or -1."""


@jit
def tag_clauses(token_flags: Array, tag_count: int) -> Array:
    """Return tags that mark each short clause as a finding, for a model without a tagger."""
    tags = np.zeros((len(token_flags), tag_count), np.float32)
    start = 0
    for end in range(1, len(token_flags) + 1):
        if end == len(token_flags) or token_flags[end] & _CLAUSE_START:
            if end - start <= _MAX_CLAUSE_LENGTH and (
                end - start > 1 or not token_flags[start] & NUMBER
            ):
                tags[start, BEGIN] = 1
                for token in range(start, end):
                    tags[token, FINDING] = 1
            start = end
    return tags


@jit
def find_spans(matched: WindowMatches, contexts: Array, tags: Array, low: int, high: int) -> Spans:
    """Return the runs of FINDING tokens that start in the range from `low` to `high`."""
    lexicon, window, mentions, matches = matched
    size = len(contexts)
    firsts, lasts = np.empty(2 * size, np.int64), np.empty(2 * size, np.int64)
    by_token = np.full(size, -1, np.int64)
    count = 0
    for token in range(low, size):
        if tags[token, FINDING] <= 0:
            continue
        is_continuation = (
            token > 0
            and tags[token - 1, FINDING] > 0
            and tags[token, BEGIN] <= 0
            and not window.token_flags[token] & SENTENCE
            # A sign changes the status with no cue word between: "-fever +cough".
            and (
                (contexts[token] ^ contexts[token - 1]) & DENIED == 0
                or (contexts[token] | contexts[token - 1]) & CUE != 0
            )
        )
        if not is_continuation and token < high:
            firsts[count] = lasts[count] = token
            by_token[token] = count
            count += 1
        elif (
            is_continuation
            and by_token[token - 1] >= 0
            and token - firsts[count - 1] < MAX_SPAN_LENGTH
        ):
            lasts[count - 1], by_token[token] = token, count - 1

    totals = np.full(count, 1e-6, np.float32)
    for token in range(size):
        if by_token[token] >= 0:
            totals[by_token[token]] += lexicon.term_weights[window.terms[token]]
    coverages = np.zeros(count, np.float32)
    for match, mention in enumerate(matches.mentions):
        span = by_token[mentions.keys[mention]]
        if span >= 0 and matches.scores[match] > 0:
            covered = compute_covered_weight(matched, mention, firsts[span], lasts[span])
            coverages[span] = max(coverages[span], covered / totals[span])
    needs_link = np.ones(2 * size, np.bool_)
    is_affirmed = np.empty(count, np.bool_)
    for span in range(count):
        is_affirmed[span] = contexts[firsts[span]] & contexts[lasts[span]] & (DENIED | PSEUDO) == 0
        needs_link[span] = is_affirmed[span] and (
            coverages[span] < 0.999 or contexts[firsts[span]] & ASSESSED != 0
        )
    total = _append_statements(firsts, lasts, is_affirmed, window.token_flags)
    return Spans(firsts[:total], lasts[:total], coverages, needs_link[:total], by_token)


@jit
def _append_statements(firsts: Array, lasts: Array, is_affirmed: Array, token_flags: Array) -> int:
    """Append each short sentence that is mostly affirmed spans, and return the new count.

    Its other words may select a more specific code: "Opioid use disorder, severe".
    """
    count = len(is_affirmed)
    span = 0
    while span < len(is_affirmed):
        start, end = firsts[span], lasts[span] + 1
        while start > 0 and not token_flags[start] & (SENTENCE | COLON):
            start -= 1
        while end < len(token_flags) and not token_flags[end] & SENTENCE:
            end += 1
        tagged_count, first_span = 0, span
        while span < len(is_affirmed) and firsts[span] < end:
            tagged_count += lasts[span] - firsts[span] + 1
            span += 1
        is_single_span = span == first_span + 1 and tagged_count == end - start
        max_length = min(MAX_SPAN_LENGTH, tagged_count + _MAX_UNTAGGED_TOKENS, 3 * tagged_count)
        if end - start <= max_length and not is_single_span and is_affirmed[first_span:span].all():
            firsts[count], lasts[count] = start, end - 1
            count += 1
    return count


@jit_inline
def compute_covered_weight(matched: WindowMatches, mention: int, first: int, last: int) -> float:
    """Return the term weight of those tokens from `first` to `last` that are words of `mention`."""
    mentions, weight = matched.mentions, 0.0
    start = mentions.firsts[mention]
    for token in range(max(first, start), min(last, mentions.lasts[mention]) + 1):
        if mentions.tokens[mention] >> token - start & 1:
            weight += matched.lexicon.term_weights[matched.window.terms[token]]
    return weight
