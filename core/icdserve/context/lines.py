"""Rebuild a section's logical lines, before any cue or phrase is matched.

The tokenizer ends a sentence at every line break. A break is removed here if the words around it
cannot end or start a line, or if the next word would not have fitted the text's wrap width.
"""

from typing import NamedTuple

import numpy as np

from icdserve.context.cues import Cues, find_word_cue
from icdserve.context.flags import BEFORE, DETAIL, FUNCTION_WORD, INCOMPLETE, JOINS, NEGATED, TITLE
from icdserve.context.sections import PAUSE
from icdserve.text.tokenizer import (
    BARE_BREAK,
    BRACKET,
    BRACKETED,
    CELL,
    COLON,
    COMMA,
    IDEOGRAPH,
    LINE,
    NUMBER,
    PARAGRAPH,
    QUESTION,
    SENTENCE,
    UPPER,
)
from icdserve.utils.jit import Array, jit, jit_inline

# In columns. An ideograph takes two.
_MIN_WIDTH, _LONG_LINE, _MAX_WIDTH = 30, 50, 135
_WIDTH_TOLERANCE = 12
_MIN_CERTAIN_WRAPS = 2
_MAX_LABEL_LENGTH = 4
_CAPITALS_RUN = 3
_MIN_DOUBLE_SPACED_BREAKS = 2
# Columns of the table of lines: the first token, the width, the width of the first word, the line
# breaks before it, whether it has cells, and whether a sentence ends in it.
_FIRST, _WIDTH, _WORD_WIDTH, _BREAKS, _HAS_CELLS, _HAS_STOP = range(6)
# What the words around a line break indicate.
_HARD, _UNKNOWN, _CASELESS, _LOWERCASE, _CONTINUED = range(5)
_LIST_MARKERS = tuple(map(ord, ".)．、）"))
_DASHES = tuple(map(ord, "-–—="))


class SectionTokens(NamedTuple):
    points: Array
    """The section's code points. The other arrays have an item for each of its tokens."""
    starts: Array
    ends: Array
    terms: Array
    flags: Array


@jit
def join_wrapped_lines(cues: Cues, section: SectionTokens) -> None:
    """Clear the line and sentence flags of each token that only wrapping moved to a new line."""
    flags = section.flags
    lines = _measure_lines(section)
    if len(lines) < 2:
        return
    kinds = np.zeros(len(lines), np.int32)
    width = max_width = certain_count = 0
    is_double_spaced = False
    for line in range(1, len(lines)):
        kinds[line] = _classify_break(cues, section, lines[line - 1, _FIRST], lines[line, _FIRST])
        line_width = lines[line - 1, _WIDTH]
        if kinds[line] >= _LOWERCASE and _MIN_WIDTH <= line_width <= _MAX_WIDTH:
            width, certain_count = max(width, line_width), certain_count + 1
        is_double_spaced |= kinds[line] == _CONTINUED or flags[lines[line, _FIRST]] & COLON != 0
    for line_width in lines[:, _WIDTH]:
        if not width or line_width <= width + _WIDTH_TOLERANCE:
            max_width = max(max_width, line_width)
    spacing = lines[1:, _BREAKS].min()
    is_double_spaced |= lines[1:, _BREAKS].max() > spacing or certain_count >= _MIN_CERTAIN_WRAPS
    is_double_spaced &= len(lines) > _MIN_DOUBLE_SPACED_BREAKS

    for line in range(1, len(lines)):
        previous, token, kind = lines[line - 1], lines[line, _FIRST], kinds[line]
        if is_double_spaced and lines[line, _BREAKS] == spacing:
            flags[token] &= ~PARAGRAPH
        is_full = (
            _MIN_WIDTH <= max_width <= _MAX_WIDTH
            and previous[_WIDTH] + 1 + lines[line, _WORD_WIDTH] > max_width
            and not previous[_HAS_CELLS]
        )
        # Unlike a list's items, the lines of a paragraph lead to the end of a sentence.
        is_prose = lines[line, _HAS_STOP] or (previous[_HAS_STOP] and kind == _CASELESS)
        if kind == _LOWERCASE:
            is_wrapped = is_full or previous[_WIDTH] >= _LONG_LINE
            is_wrapped = is_wrapped or (is_prose and _starts_capitalized(section, token - 1))
        elif kind in (_CONTINUED, _HARD):
            is_wrapped = kind == _CONTINUED
        else:
            is_wrapped = is_full and (
                certain_count >= _MIN_CERTAIN_WRAPS or (is_prose and kind == _CASELESS)
            )
        if is_wrapped and not flags[token] & PARAGRAPH:
            _remove_break(flags, token)


@jit
def clear_incidental_capitals(cues: Cues, section: SectionTokens) -> None:
    """In text that is all capitals, clear UPPER from words that are no abbreviation: AS, MR."""
    flags = section.flags
    for token in range(len(flags) - _CAPITALS_RUN):
        if not flags[token] & flags[token + 1] & UPPER:
            continue
        detail_roles, following = (
            cues.roles[_find_cue(cues, section, token), DETAIL],
            flags[token + 1],
        )
        is_title = detail_roles & TITLE and following & (SENTENCE | LINE) == SENTENCE
        if (is_title and flags[token] & SENTENCE) or (
            detail_roles & FUNCTION_WORD and not following & PAUSE
        ):
            in_capitals = True
            for other in range(token + 2, token + 1 + _CAPITALS_RUN):
                in_capitals &= flags[other] & (UPPER | NUMBER) != 0
            flags[token] &= ~(UPPER * in_capitals)


@jit
def _measure_lines(section: SectionTokens) -> Array:
    points, starts, ends, _, flags = section
    firsts = np.flatnonzero(flags & LINE)
    lines = np.zeros((len(firsts), 6), np.int32)
    for index, first in enumerate(firsts):
        line = lines[index]
        stop = firsts[index + 1] if index + 1 < len(firsts) else len(flags)
        start, end = starts[first], ends[stop - 1]
        while start and points[start - 1] != 10 and points[start - 1] != 13:
            start -= 1
        line[_FIRST], line[_WIDTH] = first, _find_blank(points, end, len(points)) - start
        word_end = _find_blank(points, starts[first], end) if not flags[first] & IDEOGRAPH else 0
        line[_WORD_WIDTH] = max(word_end - starts[first], 3 * (flags[first] & IDEOGRAPH != 0))
        for offset in range(ends[first - 1] if first else start, start):
            line[_BREAKS] += points[offset] == 10
        for token in range(first, stop):
            line[_WIDTH] += flags[token] & IDEOGRAPH != 0
            line[_HAS_CELLS] |= flags[token] & CELL != 0
            # The period of a list's number ends no sentence.
            line[_HAS_STOP] |= token > first + 1 and flags[token] & SENTENCE != 0
        line[_HAS_STOP] |= end < len(points) and points[end] in (46, 0x3002)
    return lines


@jit_inline
def _find_blank(points: Array, start: int, stop: int) -> int:
    while start < stop and points[start] > 32:
        start += 1
    return start


@jit_inline
def _classify_break(cues: Cues, section: SectionTokens, line_start: int, token: int) -> int:
    """Return what the words around the line break before `token` indicate."""
    points, starts, ends, _, flags = section
    last = token - 1
    if not flags[token] & BARE_BREAK or flags[token] & COLON:
        return _HARD
    is_numbered = ends[token] + 1 < len(points) and points[ends[token]] in _LIST_MARKERS
    if flags[token] & NUMBER and is_numbered and not 48 <= points[ends[token] + 1] <= 57:
        return _HARD
    is_lowercase = _is_lowercase(section, token)
    label_length = _MAX_LABEL_LENGTH * (2 if flags[token] & IDEOGRAPH else 1)
    for other in range(token + 1, min(token + 1 + label_length, len(flags))):
        if flags[other] & COLON and not flags[other - 1] & NUMBER and not is_lowercase:
            return _HARD
        if flags[other] & (SENTENCE | COMMA):
            break
    if flags[token] & COMMA and points[ends[last]] > 32:
        return _CONTINUED
    # The last word of "Fever: no" and "Fever - denies" is an answer.
    if flags[last] & (COLON | QUESTION | CELL) or (
        last > line_start and points[starts[last] - 2] in _DASHES
    ):
        if cues.roles[_find_cue(cues, section, last), BEFORE] & NEGATED:
            return _HARD
    elif last > line_start or is_lowercase:
        roles = cues.roles[_find_cue(cues, section, last)]
        preceding = cues.roles[_find_cue(cues, section, max(last - 1, line_start)), DETAIL]
        # A capital makes "hepatitis A" and "to the OR" something else.
        in_capitals = ends[last] - starts[last] > 1 and flags[last - 1] & flags[token] & UPPER
        if (roles[DETAIL] & FUNCTION_WORD or roles[JOINS]) and (
            _is_lowercase(section, last) or in_capitals
        ):
            return _CONTINUED
        is_inside_clause = is_lowercase or preceding & FUNCTION_WORD or flags[last] & SENTENCE
        if roles[DETAIL] & INCOMPLETE and is_inside_clause:
            return _CONTINUED
        if is_lowercase and flags[last] & NUMBER and preceding & INCOMPLETE:
            return _CONTINUED
    if is_lowercase:
        return _CONTINUED if cues.roles[_find_cue(cues, section, token), JOINS] else _LOWERCASE
    caseless = UPPER | NUMBER | IDEOGRAPH
    return _CASELESS if flags[token] & caseless and flags[last] & caseless else _UNKNOWN


@jit_inline
def _find_cue(cues: Cues, section: SectionTokens, token: int) -> int:
    return find_word_cue(cues, section.terms[token], section.ends[token] - section.starts[token])


@jit_inline
def _is_lowercase(section: SectionTokens, token: int) -> bool:
    """Return whether `token` starts with a lower-case letter of Latin-1."""
    point = section.points[section.starts[token]]
    return bool(97 <= point <= 122 or 0xDF <= point <= 0xFF)


@jit_inline
def _starts_capitalized(section: SectionTokens, token: int) -> bool:
    """Return whether the sentence of `token` starts with a capital, within one line's length."""
    first = max(token - _LONG_LINE, 0)
    while token > first and not section.flags[token] & SENTENCE:
        token -= 1
    return not _is_lowercase(section, token)


@jit_inline
def _remove_break(flags: Array, token: int) -> None:
    flags[token] &= ~(LINE | SENTENCE)
    # The tokenizer closed any open bracket at the line break.
    while (
        token < len(flags)
        and flags[token - 1] & BRACKETED
        and not flags[token] & (BRACKET | SENTENCE)
    ):
        flags[token] |= BRACKETED
        token += 1
