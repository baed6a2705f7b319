"""Finds the lexicon's phrases in a window of tokens, in any order and with gaps, in one pass."""

from typing import NamedTuple

import numpy as np

from icdserve.matching.lexicon import COMPANIONS, Lexicon
from icdserve.matching.phrases import CAPITALS, MAX_PHRASE_LENGTH, OPTIONAL
from icdserve.text.tokenizer import BRACKET, COLON, COMMA, SENTENCE, UPPER, WORD_START
from icdserve.utils.jit import Array, jit, jit_inline

# Columns of Mentions.measures.
MATCHED = 0  # Weight of the required words that were found.
MISSING = 1  # Weight of those that were not.
EXTRA = 2  # Weight of the optional words that were found.
WORDS = 3
MISSING_WORDS = 4
GAPS = 5  # Other words inside the mention, stop words aside.
BREAKS = 6  # Commas, colons and brackets inside it.
INVERSIONS = 7  # Words that stand before the one that they follow in the phrase.
CORRECTED = 8  # Words found by mending their spelling.
RAGGED = 9  # Ends that fall inside a Chinese word.
STOPS = 10  # Stop words inside it.
ADJACENT = 11  # Words that stand right after the one that they follow in the phrase.
QUALITY = 12  # Matched weight less the penalties.
LAG = 13  # How far it trails the best mention, at the word where it trails least.
SHARE = 14  # Its share of the weight of its clauses.
MEASURE_NAMES = (
    *("matched", "missing", "extra", "words", "missing_words", "gaps", "breaks", "inversions"),
    *("corrected", "ragged", "stops", "adjacent", "quality", "lag", "share"),
)
MEASURES = len(MEASURE_NAMES)

MAX_KEY_DISTANCE = 31
"""Tokens each side of a phrase's key; a mention's tokens then fit the bits of one integer."""
MAX_CONTEXT_DISTANCE = 80
_BREAK = COMMA | COLON | BRACKET
_BREAK_DISTANCE = 4
_MAX_OPTIONAL_DISTANCE = 2


class Matching(NamedTuple):
    """The limits on a mention, and the penalties on its quality."""

    min_coverage: float = 1.0
    max_gaps: int = 4
    max_inversions: int = MAX_PHRASE_LENGTH
    max_lag: float = 2.0
    missing: float = 1.0
    gap: float = 0.12
    cut: float = 0.35
    """For each of BREAKS."""
    inversion: float = 0.02
    correction: float = 0.15
    ragged: float = 0.1


class Window(NamedTuple):
    terms: Array
    corrected: Array
    token_flags: Array
    contexts: Array


class Mentions(NamedTuple):
    phrases: Array
    firsts: Array
    lasts: Array
    tokens: Array
    """Bit i is set if token `first + i` is one of the phrase's words."""
    keys: Array
    """The token of the phrase's rarest word."""
    measures: Array


@jit
def find_mentions(lexicon: Lexicon, matching: Matching, window: Window) -> Mentions:
    """Return the mentions of the phrases of `lexicon` in `window`, in order of their key tokens."""
    terms, token_flags = window.terms, window.token_flags
    key_offsets, key_phrases = lexicon.key_offsets, lexicon.key_phrases
    companions = lexicon.key_companions
    word_offsets, word_terms = lexicon.word_offsets, lexicon.word_terms
    word_roles, word_weights = lexicon.word_roles, lexicon.word_weights
    size = len(terms)
    clauses = np.empty(size, np.int32)
    clause_weights = np.zeros(size + 2, np.float32)  # A running sum, by clause.
    clause = 0
    for token in range(size):
        if token == 0 or token_flags[token] & (_BREAK | SENTENCE):
            clause += 1
            clause_weights[clause] = clause_weights[clause - 1]
        clauses[token] = clause
        clause_weights[clause] += lexicon.term_weights[terms[token]]

    spans = np.empty((2048, 5), np.int64)
    measures = np.empty((2048, MEASURES), np.float32)
    positions = np.empty(MAX_PHRASE_LENGTH, np.int64)
    best = np.full(size, -np.inf, np.float32)
    near_key = np.full(len(lexicon.term_weights), -1, np.int16)
    count = start = end = 0
    for key in range(size):
        if key == end:
            start, end = key, key + 1
            while end < size and not token_flags[end] & SENTENCE:
                end += 1
        first_entry, last_entry = key_offsets[terms[key]], key_offsets[terms[key] + 1]
        if first_entry == last_entry:
            continue
        low, high = max(start, key - MAX_KEY_DISTANCE), min(end, key + MAX_KEY_DISTANCE + 1)
        for token in range(low, high):
            near_key[terms[token]] = key
        while count + last_entry - first_entry > len(spans):
            spans, measures = _grow_rows(spans, count), _grow_rows(measures, count)
        for entry in range(first_entry, last_entry):
            has_companion = False
            for position in range(COMPANIONS):
                has_companion |= near_key[np.uint32(companions[entry, position])] == key
            if not has_companion:
                continue
            phrase = key_phrases[entry]
            absent = total = 0.0
            for word in range(word_offsets[phrase], word_offsets[phrase + 1]):
                weight = word_weights[word] * (word_roles[word] != OPTIONAL)
                total += weight
                absent += weight * (near_key[word_terms[word]] != key)
            if absent > total * (1 - matching.min_coverage) + 1e-5:
                continue
            if _align_words(lexicon, matching, window, clauses, entry, key, low, high, positions):
                first, last, tokens = _measure_mention(
                    lexicon, matching, window, clauses, phrase, positions, measures, count
                )
                if tokens and _has_context_word(lexicon, terms, phrase, key):
                    spans[count, 0], spans[count, 1], spans[count, 2] = phrase, first, last
                    spans[count, 3], spans[count, 4] = tokens, key
                    for token in range(first, last + 1):
                        if tokens >> token - first & 1:
                            best[token] = max(best[token], measures[count, QUALITY])
                    count += 1

    kept = 0
    for mention in range(count):
        first, last, tokens = spans[mention, 1], spans[mention, 2], spans[mention, 3]
        lag = np.inf
        for token in range(first, last + 1):
            if tokens >> token - first & 1:
                lag = min(lag, best[token] - measures[mention, QUALITY])
        if lag <= matching.max_lag:
            around = clause_weights[clauses[last]] - clause_weights[clauses[first] - 1]
            found = measures[mention, MATCHED] + measures[mention, EXTRA]
            measures[mention, LAG] = lag
            measures[mention, SHARE] = found / max(around, found)
            for column in range(5):
                spans[kept, column] = spans[mention, column]
            for column in range(MEASURES):
                measures[kept, column] = measures[mention, column]
            kept += 1
    columns = spans[:kept].T.copy()
    return Mentions(columns[0], columns[1], columns[2], columns[3], columns[4], measures[:kept])


@jit
def _grow_rows(rows: Array, filled: int) -> Array:
    larger = np.empty((2 * rows.shape[0], rows.shape[1]), rows.dtype)
    for row in range(filled):
        for column in range(rows.shape[1]):
            larger[row, column] = rows[row, column]
    return larger


@jit_inline
def _align_words(
    lexicon: Lexicon,
    matching: Matching,
    window: Window,
    clauses: Array,
    entry: int,
    key: int,
    low: int,
    high: int,
    positions: Array,
) -> bool:
    """Write each word's token, or -1, into `positions`; return whether coverage suffices."""
    terms, token_flags = window.terms, window.token_flags
    word_terms, roles, weights = lexicon.word_terms, lexicon.word_roles, lexicon.word_weights
    phrase, key_word = lexicon.key_phrases[entry], np.int64(lexicon.key_words[entry])
    base = lexicon.word_offsets[phrase]
    length = lexicon.word_offsets[phrase + 1] - base
    slack = 1e-6
    for word in range(base, base + length):
        if roles[word] != OPTIONAL:
            slack += weights[word] * (1 - matching.min_coverage)
    used = 0
    previous = key
    # Outwards from the key, so that each word is looked for beside its neighbour.
    for step in range(length):
        forward = key_word + step < length
        index = key_word + step if forward else length - 1 - step
        if index == key_word - 1:
            previous = key
        word = base + index
        expected = previous + 1 if forward else previous - 1
        position, min_distance = -1, 1 << 30
        for token in range(low if step else key, high if step else key + 1):
            if terms[token] != word_terms[word] or used >> token - low & 1:
                continue
            is_in_order = index > 0 and token > low and terms[token - 1] == word_terms[word - 1]
            if roles[word] == CAPITALS and not (token_flags[token] & UPPER or is_in_order):
                continue
            distance = abs(token - expected) + _BREAK_DISTANCE * abs(clauses[token] - clauses[key])
            if distance < min_distance:
                position, min_distance = token, distance
        positions[index] = position
        if position >= 0:
            used |= 1 << position - low
            if roles[word] != OPTIONAL:
                previous = position
                rarer = weights[word] - weights[base + key_word]
                if rarer > 0 or (rarer == 0 and index < key_word):
                    return False  # That word's own key finds this mention.
        elif roles[word] != OPTIONAL:
            slack -= weights[word]
            if slack < 0 or step == 0:
                return False
    return True


@jit_inline
def _measure_mention(
    lexicon: Lexicon,
    matching: Matching,
    window: Window,
    clauses: Array,
    phrase: int,
    positions: Array,
    measures: Array,
    row: int,
) -> tuple[int, int, int]:
    """Fill a row of `measures`; return the first token, last token and bits (0 if rejected)."""
    roles, weights, token_flags = lexicon.word_roles, lexicon.word_weights, window.token_flags
    base = lexicon.word_offsets[phrase]
    length = lexicon.word_offsets[phrase + 1] - base
    first, last = 1 << 30, -1
    for index in range(length):
        if positions[index] >= 0 and roles[base + index] != OPTIONAL:
            first, last = min(first, positions[index]), max(last, positions[index])
    low, high = first, last
    for index in range(length):
        position = positions[index]
        if position >= 0 and roles[base + index] == OPTIONAL:
            near = low - _MAX_OPTIONAL_DISTANCE <= position <= high + _MAX_OPTIONAL_DISTANCE
            if near and clauses[low] <= clauses[position] <= clauses[high]:
                first, last = min(first, position), max(last, position)
            else:
                positions[index] = -1

    for column in range(MEASURES):
        measures[row, column] = 0
    tokens, previous = 0, -1
    for index in range(length):
        position, optional = positions[index], roles[base + index] == OPTIONAL
        if position >= 0:
            tokens |= 1 << position - first
            measures[row, EXTRA if optional else MATCHED] += weights[base + index]
            measures[row, WORDS] += 1
            measures[row, CORRECTED] += window.corrected[position]
            measures[row, INVERSIONS] += position < previous
            measures[row, ADJACENT] += previous >= 0 and position == previous + 1
            previous = position
        elif not optional:
            measures[row, MISSING] += weights[base + index]
            measures[row, MISSING_WORDS] += 1
    for token in range(first, last + 1):
        if not tokens >> token - first & 1:
            measures[row, GAPS if lexicon.term_weights[window.terms[token]] else STOPS] += 1
    if (
        measures[row, GAPS] > matching.max_gaps
        or measures[row, INVERSIONS] > matching.max_inversions
    ):
        return first, last, 0
    measures[row, BREAKS] = clauses[last] - clauses[first]
    measures[row, RAGGED] = (token_flags[first] & WORD_START == 0) + (
        last + 1 < len(token_flags) and token_flags[last + 1] & WORD_START == 0
    )
    measures[row, QUALITY] = (
        measures[row, MATCHED]
        + measures[row, EXTRA]
        - matching.missing * measures[row, MISSING]
        - matching.gap * measures[row, GAPS]
        - matching.cut * measures[row, BREAKS]
        - matching.inversion * measures[row, INVERSIONS]
        - matching.correction * measures[row, CORRECTED]
        - matching.ragged * measures[row, RAGGED]
    )
    return first, last, tokens


@jit_inline
def _has_context_word(lexicon: Lexicon, terms: Array, phrase: int, key: int) -> bool:
    start, end = lexicon.context_offsets[phrase], lexicon.context_offsets[phrase + 1]
    word = start
    for last in range(start, end):
        if lexicon.context_terms[last] < 0:
            continue
        length = last + 1 - word
        stop = min(len(terms) + 1 - length, key + MAX_CONTEXT_DISTANCE)
        for token in range(max(0, key - MAX_CONTEXT_DISTANCE), stop):
            count = 0
            while count < length and terms[token + count] == abs(
                lexicon.context_terms[word + count]
            ):
                count += 1
            if count == length and not token <= key < token + length:
                return True
        word = last + 1
    return bool(start == end)
