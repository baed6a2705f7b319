"""Score how well the words of one mention read as a single finding."""

from typing import NamedTuple

from icdserve.context.flags import (
    CUE,
    FAMILY,
    HYPOTHETICAL,
    NEGATED,
    PSEUDO,
    SPREAD,
    UNCERTAIN,
    UNLINKED,
)
from icdserve.rules.word_classes import CONJUNCTION, FILLER, NAME_END, ORGAN, SIDE, STOP
from icdserve.text.tokenizer import BRACKET, COLON, COMMA, IDEOGRAPH, NUMBER, SENTENCE, SERIES
from icdserve.utils.jit import Array, jit

MIN_ACCEPTED_SCORE = 1.4
NEAR_MISS = -1.5
OUTRANKED = -3.3
"""These keep their distance from the threshold, since a backbone moves a logit by about 1."""
DROPPED = -100.0
USER_WEIGHT = 3.4
"""The entry weight of a phrase from the user's own list, which outranks all others."""
LINK_OFFSET = 1.0
"""Added to a mention's learned logit, so that one of probability 0.27 reaches the guidelines."""

# Rows of the `tokens` array, which has a column for each token of the window.
TERM, WORD_CLASS, TOKEN_FLAGS, CONTEXT = range(4)
BY_CONJUNCTION, BY_COMMA = 1, 2
MAX_SPAN_LENGTH = 30

_ASSERTION_FLAGS = NEGATED | HYPOTHETICAL | FAMILY | UNCERTAIN | UNLINKED
# What stands between a phrase's words is counted in gaps; another word is one.
_SMALL_GAP, _PAUSE_GAP, _SPLIT_GAP = 0.25, 0.5, 0.75
_PER_GAP = 0.45
_PER_INVERSION = 0.04
_PER_CORRECTION = 0.6
_PER_RAGGED_END = 0.1


class Span(NamedTuple):
    first: int
    last: int
    bits: int
    """Bit i is set if token `first + i` is one of the phrase's words."""
    words: float
    inversions: float
    corrected: float
    ragged: float


@jit
def _contains_token(span: Span, token: int) -> bool:
    return token >= span.first and span.bits >> token - span.first & 1 != 0


@jit
def compute_gap_penalty(tokens: Array, span: Span) -> tuple[float, int]:
    """Return the weighted gap count, or -1 if `span` is not one finding, and its split flags."""
    if span.last - span.first > MAX_SPAN_LENGTH:
        return -1.0, 0
    gap, split, stops = 0.0, 0, 0
    for token in range(span.first, span.last + 1):
        word_class, token_flags = tokens[WORD_CLASS, token], tokens[TOKEN_FLAGS, token]
        inner = token > span.first
        # 直肠癌肝转移 has neither 直肠转移 nor 直肠转移癌.
        if (
            inner
            and token < span.last
            and word_class & NAME_END
            and (span.inversions or not _contains_token(span, token))
        ):
            return -1.0, 0
        if inner and token_flags & SERIES:
            gap, split = gap + _SPLIT_GAP, split | BY_CONJUNCTION
            if not _contains_token(span, token - 1):
                return -1.0, 0
        elif inner and token_flags & COMMA:
            gap, split = gap + _SPLIT_GAP, split | BY_COMMA
        elif inner and token_flags & (COLON | BRACKET):
            gap += _PAUSE_GAP
        if _contains_token(span, token):
            # A number belongs to the word beside it, or to the one before "of".
            if token_flags & NUMBER and span.words > 1:
                back = _contains_token(span, token - 1) or (
                    inner and tokens[WORD_CLASS, token - 1] & STOP
                )
                on = _contains_token(span, token + 1) and not tokens[TOKEN_FLAGS, token + 1] & (
                    COMMA | BRACKET
                )
                if not on and (not back or token_flags & (COMMA | BRACKET)):
                    return -1.0, 0
        elif word_class & CONJUNCTION:
            gap, split = gap + _SPLIT_GAP, split | BY_CONJUNCTION
            # One of the joined words must be the phrase's: "knee and hip pain".
            beside = (
                _contains_token(span, token - 1)
                or _contains_token(span, token + 1)
                or _contains_token(span, token + 2)
            )
            if (
                span.words == 2
                and _contains_token(span, token - 1)
                and _contains_token(span, token + 1)
            ):
                return -1.0, 0  # "Blood and urine" is two things.
            if not beside and not tokens[WORD_CLASS, token + 1] & FILLER:
                return -1.0, 0
        elif word_class & tokens[WORD_CLASS, token - 1] & ORGAN and token - 1 == span.first:
            gap, split = gap + _SPLIT_GAP, split | BY_CONJUNCTION  # 肝肾囊肿
        elif word_class & (FILLER | SIDE):
            gap += _SMALL_GAP
        elif word_class & STOP:
            stops += 1
        else:
            gap += 1
    if split and (split & BY_COMMA or span.inversions) and _starts_next_finding(tokens, span.last):
        return -1.0, 0
    return gap + _SMALL_GAP * max(0, stops - 2), split


@jit
def _starts_next_finding(tokens: Array, last: int) -> bool:
    """Return whether token `last` starts another finding: "hypertension, chronic gout"."""
    if last + 1 == tokens.shape[1]:
        return False
    word_class, token_flags = tokens[WORD_CLASS, last + 1], tokens[TOKEN_FLAGS, last + 1]
    if token_flags & (SENTENCE | COMMA | COLON | BRACKET | NUMBER) or word_class & (
        STOP | CONJUNCTION
    ):
        return False
    if tokens[CONTEXT, last + 1] & CUE:
        return False
    return bool(tokens[WORD_CLASS, last] & (FILLER | SIDE) or not word_class & FILLER)


@jit
def has_single_assertion(tokens: Array, span: Span, phrase_terms: Array) -> bool:
    """Return whether the words of `span` share one assertion status, apart from its own cue."""
    some, every, denial = 0, -1, -1
    for token in range(span.first, span.last + 1):
        context = tokens[CONTEXT, token]
        if context & CUE and not context & NEGATED:
            denial = (
                _find_term(phrase_terms, tokens[TERM, token])
                if _contains_token(span, token)
                else -1
            )
        if _contains_token(span, token):
            some |= context
            every &= context
            # "Migraine without aura" is a phrase; "migraine, no aura" is not "migraine with aura".
            denied = context & ~tokens[CONTEXT, span.first] & NEGATED
            if denied and not 0 <= denial < _find_term(phrase_terms, tokens[TERM, token]):
                return False
    mixed = some & ~every
    return not (some & PSEUDO or mixed & SPREAD or (mixed & _ASSERTION_FLAGS and not some & CUE))


@jit
def _find_term(phrase_terms: Array, term: int) -> int:
    index = 0
    while phrase_terms[index] != term:
        index += 1
    return index


@jit
def has_consistent_side(tokens: Array, span: Span) -> bool:
    """Return false if the side in `span` belongs to other words: "right knee, left hip"."""
    side = -1
    for token in range(span.first, span.last + 1):
        if tokens[WORD_CLASS, token] & SIDE and _contains_token(span, token):
            side = token
    if side < 0 or (side > span.first and _contains_token(span, side + 1)):
        return True
    for token in range(max(span.first - 1, 0), span.last + 1):
        distance = abs(token - side)
        joined = distance == 2 and tokens[WORD_CLASS, (token + side) // 2] & CONJUNCTION
        if (
            tokens[WORD_CLASS, token] & SIDE
            and not _contains_token(span, token)
            and distance > 1
            and not joined
        ):
            return False
    return True


@jit
def _is_start_of_denial(tokens: Array, span: Span) -> bool:
    """Return whether `span` is a negation cue and part of the denied word: 无尿 in 无尿频."""
    following = span.last + 1
    return bool(
        tokens[CONTEXT, span.first] & CUE
        and following < tokens.shape[1]
        and tokens[CONTEXT, following] & NEGATED
        and tokens[TOKEN_FLAGS, following] & (IDEOGRAPH | COMMA | BRACKET) == IDEOGRAPH
    )


@jit
def score_mention(tokens: Array, span: Span, weight: float, gap: float, split: int) -> float:
    """Return the logit of a mention with entry `weight`. Longer phrases may have more gaps."""
    words, inversions, ragged = span.words, span.inversions, span.ragged
    if (tokens[TOKEN_FLAGS, span.first] | tokens[TOKEN_FLAGS, span.last]) & IDEOGRAPH:
        # A character means little alone, so a short name must stand as it is.
        if (words <= 2 and (inversions or ragged >= (1 if gap else words))) or (
            inversions and ragged
        ):
            return DROPPED
        if words <= 2 and _is_start_of_denial(tokens, span):
            return DROPPED
        allowed = max(0.5, 0.6 * (words - 2)) - 1.5 * max(0, inversions - 1)
        if split == BY_CONJUNCTION and words > 2 and not inversions:
            allowed += 1.5  # 肝、肾囊肿
    else:
        for token in range(span.first, span.last + 1):
            if tokens[WORD_CLASS, token] & SIDE and _contains_token(span, token):
                words -= 1
        allowed = 0.75 + 0.6 * words - (0.3 if words <= 2 and inversions else 0)
        if split == BY_CONJUNCTION:
            allowed += 0.5
    if gap > allowed + 1.5 or (span.corrected and gap >= 1):
        return DROPPED
    if gap > allowed:
        return min(weight, NEAR_MISS - 0.1 * gap) if gap < allowed + 1 else OUTRANKED
    if weight < 0:
        return weight
    weight -= _PER_GAP * gap + _PER_INVERSION * inversions
    weight -= _PER_CORRECTION * span.corrected + _PER_RAGGED_END * ragged
    return max(weight, MIN_ACCEPTED_SCORE + 0.01 * weight)
