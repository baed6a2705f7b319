"""Compute the tagger's `features` input: one embedding id for each token and feature."""

import numpy as np

from icdserve.backbone.engine import FEATURE_COUNT
from icdserve.context import flags as context
from icdserve.context.flags import SECTION_SHIFT, SectionType
from icdserve.scoring.heads import WindowMatches
from icdserve.scoring.scorer import TokenizedNote
from icdserve.text import tokenizer
from icdserve.text.tokenizer import IDEOGRAPH, get_code_points
from icdserve.utils.jit import Array, jit, jit_inline
from icdserve.utils.yielding import Yielder

PREFIX, SUFFIX, PUNCTUATION, CUES, STRUCTURE, CATEGORY = range(FEATURE_COUNT)
AFFIX_BUCKETS = 4096
# Letter case is no feature, so that a note in capitals gets the same tags.
PUNCTUATION_FLAGS = (
    tokenizer.SENTENCE, tokenizer.LINE, tokenizer.COMMA, tokenizer.COLON, tokenizer.BRACKET,
    tokenizer.QUESTION, tokenizer.SLASH, tokenizer.SERIES, tokenizer.WORD_START, tokenizer.NUMBER,
    tokenizer.BRACKETED,
)  # fmt: skip
CUE_FLAGS = (
    context.NEGATED, context.HYPOTHETICAL, context.FAMILY, context.PAST, context.UNCERTAIN,
    context.RESOLVED, context.FOLLOW_UP, context.ONGOING, context.ALLERGEN, context.PSEUDO,
    context.CUE,
)  # fmt: skip
# A STRUCTURE id has the section type in its low bits, and then these.
SECTION_BITS = 5
_INPATIENT, _HAS_ASSESSMENT, _HAS_DISCHARGE, _MATCHED, _ACCEPTED, _MATCH_START = (
    1 << SECTION_BITS + bit for bit in range(6)
)
STRUCTURE_BITS = SECTION_BITS + 6
_AFFIX_LENGTH = 4
_ASSESSMENT, _DISCHARGE = int(SectionType.ASSESSMENT), int(SectionType.DISCHARGE)


def compute_note_features(tokenized: TokenizedNote, is_inpatient: bool, yielder: Yielder) -> Array:
    """Return int32 [FEATURE_COUNT, tokens], without the features of phrase matches."""
    tokens = tokenized.tokens
    section_points = [get_code_points(text, yielder) for text in tokens.texts]
    section_starts = np.cumsum([0, *map(len, section_points)])
    points, starts = np.concatenate(section_points), tokens.starts + section_starts[tokens.sections]
    return yielder.run_blocking(
        lambda: _encode_tokens(
            points, starts, tokens.lengths, tokens.flags, tokenized.contexts, is_inpatient
        )
    )


def compute_window_features(
    note_features: Array, start: int, matched: WindowMatches, category_ids: Array
) -> Array:
    """Return the features of the window at token `start`, with those of its `matched` phrases."""
    features = note_features[:, start : start + len(matched.window.terms)].copy()
    _add_match_features(features, matched, category_ids)
    return features


@jit_inline
def _hash_points(points: Array, start: int, stop: int) -> int:
    value = 0
    for index in range(start, stop):
        # Setting bit 5 lower-cases ASCII letters.
        value = (value * 31 + int(points[index] | 32 * (points[index] < 128))) & 0xFFFFFFFF
    return (value * 0x9E3779B1 >> 16) % AFFIX_BUCKETS


@jit
def _encode_tokens(
    points: Array, starts: Array, lengths: Array, flags: Array, contexts: Array, is_inpatient: bool
) -> Array:
    features = np.zeros((FEATURE_COUNT, len(starts)), np.int32)
    structure = _INPATIENT * is_inpatient
    for token_context in contexts:
        structure |= _HAS_ASSESSMENT * (token_context >> SECTION_SHIFT == _ASSESSMENT)
        structure |= _HAS_DISCHARGE * (token_context >> SECTION_SHIFT == _DISCHARGE)
    for token in range(len(starts)):
        start, end = starts[token], starts[token] + lengths[token]
        if flags[token] & IDEOGRAPH:  # The bigrams that start and end with it.
            prefix_end, suffix_start = min(end + 1, len(points)), max(start - 1, 0)
        else:
            prefix_end, suffix_start = (
                min(start + _AFFIX_LENGTH, end),
                max(end - _AFFIX_LENGTH, start),
            )
        features[PREFIX, token] = _hash_points(points, start, prefix_end)
        features[SUFFIX, token] = _hash_points(points, suffix_start, end)
        for bit, flag in enumerate(PUNCTUATION_FLAGS):
            features[PUNCTUATION, token] |= (flags[token] & flag != 0) << bit
        for bit, flag in enumerate(CUE_FLAGS):
            features[CUES, token] |= (contexts[token] & flag != 0) << bit
        section = contexts[token] >> SECTION_SHIFT & (1 << SECTION_BITS) - 1
        features[STRUCTURE, token] = structure | section
    return features


@jit
def _add_match_features(features: Array, matched: WindowMatches, category_ids: Array) -> None:
    """Give each token the category and the flags of the best match that includes it."""
    _, _, mentions, matches = matched
    best_scores = np.full(features.shape[1], -np.inf, np.float32)
    for row, code in enumerate(matches.codes):
        for match in range(matches.offsets[row], matches.offsets[row + 1]):
            mention, score = matches.mentions[match], matches.scores[match]
            first = mentions.firsts[mention]
            for token in range(first, mentions.lasts[mention] + 1):
                if mentions.tokens[mention] >> token - first & 1 and score > best_scores[token]:
                    best_scores[token] = score
                    features[CATEGORY, token] = category_ids[code]
                    features[STRUCTURE, token] &= _MATCHED - 1
                    features[STRUCTURE, token] |= (
                        _MATCHED | _ACCEPTED * (score > 0) | _MATCH_START * (token == first)
                    )
