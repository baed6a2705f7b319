"""Detect checkboxes and yes-or-no answers, the item of each, and whether it is affirmed.

`flag_form_items` records them in spare bits of the token flags, which the scopes respect.
`resolve_form_items` then converts those bits to context flags and sentence breaks.
"""

import numpy as np

from icdserve.context.flags import (
    ADMISSION_LABEL,
    AFTER_ADMISSION,
    DETAIL,
    ENDS,
    NEGATED,
    SECTION_SHIFT,
    UNCERTAIN,
    SectionType,
)
from icdserve.text.tokenizer import (
    CELL,
    COLON,
    COMMA,
    IDEOGRAPH,
    LINE,
    PARAGRAPH,
    QUESTION,
    SECTION,
    SENTENCE,
    SPACE,
)
from icdserve.utils.jit import Array, jit, jit_inline

EDGE = 1 << 24
"""An item starts at this token, or has ended before it."""
ITEM = 1 << 25
ANSWER = 1 << 26
"""The token is a box's "x", or a "yes" or "no", and so is no cue."""
_DENIED = 1 << 27
_ASKED = 1 << 28

_MAX_ITEM_LENGTH = 32
_MAX_ANSWER_LENGTH = 8
_MAX_GAP = 40
_MAX_ROW_WIDTH = 256
_TASK_SECTIONS = (int(SectionType.ASSESSMENT), int(SectionType.PLAN))

# Columns of the table of answers. An answer is a box, a pair of boxes or a word.
_FIRST, _END, _YES, _OPENS, _CLOSES, _WORDED = range(6)


def _encode_characters(characters: str) -> tuple[int, ...]:
    return tuple(map(ord, characters))


def _compute_word_key(word: str) -> int:
    return sum((ord(each) | 32) << 7 * index for index, each in enumerate(word))


_OPENING, _CLOSING = _encode_characters("[(（【［"), _encode_characters("])）】］")
_EMPTY = _encode_characters("☐□◻▢❏❑⬜")
_TICKS = _encode_characters("☑☒⊠■✓✔√✅")
_CROSSES = _encode_characters("xX×✗✘")
_BLANKS = _encode_characters(" \t\u00a0\u3000\ufe0f")
_BULLETS = _encode_characters("*-|•")
_BREAKS = _encode_characters("\n\r.;。；")
_YES_WORDS = tuple(map(_compute_word_key, ("y", "yes", "pos", "positive", "是", "有")))
_NO_WORDS = tuple(map(_compute_word_key, ("n", "no", "neg", "negative", "否", "无")))
_FIRST_SYMBOL = min(_EMPTY + _TICKS)


@jit
def flag_form_items(points: Array, starts: Array, ends: Array, token_flags: Array) -> bool:
    """Flag the form items of a section with code `points`, and return whether it has any."""
    answers = _find_boxes(points, starts, ends, token_flags)
    low = 0
    for high in range(1, len(answers) + 1):
        if high == len(answers) or _are_in_different_rows(
            token_flags, answers[high - 1], answers[high]
        ):
            _flag_row(token_flags, answers[low:high])
            low = high
    has_items = _flag_grids(points, starts, ends, token_flags) or len(answers) > 0
    token = 0
    while True:
        token, polarity = _find_next_answer(points, starts, ends, token_flags, token + 1)
        if not polarity:
            return has_items
        if _is_whole_answer(points, starts, ends, token_flags, token):
            _flag_preceding_item(token_flags, token, token + 1, polarity > 0)
            has_items = True


@jit
def _flag_grids(points: Array, starts: Array, ends: Array, token_flags: Array) -> bool:
    """Flag the rows under column headings "Yes" and "No", and return whether there are any."""
    size, has_grid = len(starts), False
    token = 0
    while token + 1 < size:
        token += 1
        if token_flags[token] & (LINE | ANSWER) or not token_flags[token] & (CELL | SPACE):
            continue
        polarity = _get_polarity(points, starts, ends, token)
        if not polarity or _get_polarity(points, starts, ends, token - 1) != -polarity:
            continue
        yes_column = _get_column(points, starts[token - (polarity < 0)])
        no_column = _get_column(points, starts[token - (polarity > 0)])
        header, row = token, _find_next_line(token_flags, token)
        while row < size:
            end = _find_next_line(token_flags, row)
            tick = _find_tick(points, ends[row])
            if tick <= 0 and (not tick or token_flags[row] & PARAGRAPH):
                break
            column = _get_column(points, tick) if tick > 0 else no_column
            if abs(column - yes_column) == abs(column - no_column):
                break
            token_flags[row:end] &= ~(_DENIED | EDGE)
            _flag_item(token_flags, row, end, abs(column - yes_column) < abs(column - no_column))
            token_flags[header] |= ANSWER  # Its "No" answers nothing.
            has_grid, token, row = True, end - 1, end
    return has_grid


@jit_inline
def _find_next_line(token_flags: Array, token: int) -> int:
    token += 1
    while token < len(token_flags) and not token_flags[token] & LINE:
        token += 1
    return token


@jit_inline
def _get_column(points: Array, offset: int) -> int:
    """Return the column of `offset`: by the tabs or bars before it if any, else in characters."""
    width = separator_count = 0
    while width < min(offset, _MAX_ROW_WIDTH) and points[offset - width - 1] not in (10, 13):
        width += 1
        separator_count += points[offset - width] in (9, 124)
    return separator_count * _MAX_ROW_WIDTH or width


@jit_inline
def _find_tick(points: Array, start: int) -> int:
    """Return the offset of the line's tick after `start`; -1 if it has only empty cells, else 0."""
    result = 0
    for offset in range(start, min(start + _MAX_ROW_WIDTH, len(points))):
        point, previous = points[offset], points[offset - 1]
        if point in (10, 13):
            break
        is_isolated = (previous in _BLANKS or previous in (40, 91, 124)) and (
            offset + 1 == len(points) or points[offset + 1] in (9, 10, 13, 32, 41, 93, 124)
        )
        if point in _TICKS or (point in _CROSSES and is_isolated):
            return offset
        result = -1 if point in (9, 124) or point in _EMPTY else result
    return result


@jit_inline
def _find_next_answer(
    points: Array, starts: Array, ends: Array, token_flags: Array, start: int
) -> tuple[int, int]:
    """Return the next yes or no after a colon, a question or a wide gap, and its polarity."""
    for token in range(start, len(token_flags)):
        preceding = token_flags[token]
        led = preceding & (COLON | QUESTION) or starts[token] - ends[token - 1] > 1
        if (led or points[starts[token] - 1] == 9) and not preceding & (LINE | COMMA | ANSWER):
            polarity = _get_polarity(points, starts, ends, token)
            if polarity and (preceding & QUESTION or not preceding & SENTENCE):
                return token, polarity
    return 0, 0


@jit
def _find_boxes(points: Array, starts: Array, ends: Array, token_flags: Array) -> Array:
    answers = np.empty((8, 6), np.int32)
    count = end = 0
    while True:
        start, end, ticked = _find_next_box(points, end)
        if not end:
            break
        first, after = np.searchsorted(starts, start), np.searchsorted(starts, end)
        if count == len(answers):
            answers = np.concatenate((answers, answers))
        answer = answers[count]
        answer[_FIRST], answer[_END], answer[_YES], answer[_WORDED] = first, after, ticked, False
        answer[_OPENS] = _reaches_sentence_break(points, start - 1, -1)
        answer[_CLOSES] = _reaches_sentence_break(points, end, 1)
        if not (
            count and _merge_box_pair(points, starts, ends, token_flags, answers[count - 1], answer)
        ):
            count += 1
    # Alone, "Hypertension ()" is a template's unfilled field.
    lone = count == 1 and answers[0, _CLOSES] and not answers[0, _WORDED]
    return answers[: 0 if lone and _is_unfilled_field(points, ends, answers[0]) else count]


@jit_inline
def _find_next_box(points: Array, start: int) -> tuple[int, int, bool]:
    """Return the next box's start, its end or 0 if there is none, and whether it is ticked."""
    for index, point in enumerate(points[start:]):
        if point == 40 or point == 91 or point >= _FIRST_SYMBOL:
            end, ticked = _parse_box(points, start + index)
            if end:
                return start + index, end, ticked
    return 0, 0, False


@jit
def _is_unfilled_field(points: Array, ends: Array, answer: Array) -> bool:
    start = ends[answer[_FIRST] - 1] if answer[_FIRST] else 0
    return bool((points[start : start + 2] == 40).any())


@jit_inline
def _parse_box(points: Array, start: int) -> tuple[int, bool]:
    """Return the end of the box at offset `start` or 0, and whether it is ticked."""
    point = points[start]
    follows = points[start + 1] if start + 1 < len(points) else points[start]
    if point in _EMPTY:
        return (start + 2, True) if follows in _TICKS else (start + 1, False)
    if point in _TICKS:
        return start + (2 if follows in _EMPTY else 1), True
    if point not in _OPENING:
        return 0, False
    ticked = False
    for offset in range(start + 1, min(start + 6, len(points))):
        inner = points[offset]
        if inner in _CLOSING:
            return offset + 1, ticked
        # "(+)" and "(-)" are signs, which are about a whole clause.
        if not ticked and (inner in _TICKS or inner in _CROSSES or (point == 91 and inner == 43)):
            ticked = True
        elif inner not in _BLANKS and not (
            point == 91 and inner in (45, 95) and offset == start + 1
        ):
            break
    return 0, False


@jit_inline
def _reaches_sentence_break(points: Array, start: int, step: int) -> bool:
    """Return whether a sentence break precedes any word, from `start` in direction `step`."""
    for offset in range(start, start + step * _MAX_GAP, step):
        if not 0 <= offset < len(points) or points[offset] in _BREAKS:
            return True
        if points[offset] not in _BLANKS and points[offset] not in _BULLETS:
            break
    return False


@jit_inline
def _get_polarity(points: Array, starts: Array, ends: Array, token: int) -> int:
    """Return 1 if `token` is a yes, -1 if it is a no, and 0 otherwise."""
    if not 0 <= token < len(starts) or ends[token] - starts[token] > _MAX_ANSWER_LENGTH:
        return 0
    key = 0
    for index in range(ends[token] - starts[token]):
        key += int(np.int64(points[starts[token] + index]) | 32) << 7 * index
    return int(key in _YES_WORDS) - int(key in _NO_WORDS)


@jit
def _merge_box_pair(
    points: Array, starts: Array, ends: Array, token_flags: Array, one: Array, other: Array
) -> bool:
    """Merge `other` into `one` if they form a pair, "[ ] Yes [x] No"; return whether they do."""
    between = one[_END]
    if one[_WORDED] or other[_FIRST] != between + 1:
        return False
    polarity = _get_polarity(points, starts, ends, between)
    if not polarity:
        return False
    if _get_polarity(points, starts, ends, one[_FIRST] - 1) == -polarity and not one[_OPENS]:
        one[_YES] = other[_YES] if polarity > 0 else one[_YES]
        one[_FIRST], one[_END] = one[_FIRST] - 1, other[_END]
        one[_OPENS] = token_flags[one[_FIRST]] & LINE != 0
        one[_CLOSES] = other[_CLOSES]
    elif _get_polarity(points, starts, ends, other[_END]) == -polarity:
        one[_YES] = one[_YES] if polarity > 0 else other[_YES]
        one[_END] = other[_END] + 1
        one[_CLOSES] = _reaches_sentence_break(points, ends[other[_END]], 1)
    else:
        return False
    one[_WORDED] = True
    return True


@jit
def _are_in_different_rows(token_flags: Array, one: Array, other: Array) -> bool:
    """Return whether two answers are in different sentences."""
    if one[_CLOSES] or other[_OPENS] or one[_WORDED] != other[_WORDED]:
        return True
    for token in range(one[_END] + 1, other[_FIRST]):
        if token_flags[token] & SENTENCE and not token_flags[token] & QUESTION:
            return True
    return False


@jit
def _flag_row(token_flags: Array, row: Array) -> None:
    """Flag the items of `row`, whose boxes either all precede or all follow their items."""
    opens, closes = row[0, _OPENS], row[-1, _CLOSES]
    leading = not closes and (opens or not row[0, _WORDED])
    for index in range(len(row)):
        first, end, yes = row[index, _FIRST], row[index, _END], row[index, _YES] != 0
        if not leading:
            _flag_preceding_item(token_flags, first, end, yes)
            continue
        limit = row[index + 1, _FIRST] if index + 1 < len(row) else len(token_flags)
        stop = end
        while stop < min(limit, end + _MAX_ITEM_LENGTH) and not (
            stop > end and token_flags[stop] & SENTENCE
        ):
            stop += 1
        token_flags[first:end] |= ANSWER
        _flag_item(token_flags, first, stop, yes)


@jit
def _flag_preceding_item(token_flags: Array, first: int, end: int, yes: bool) -> None:
    asked = first < len(token_flags) and token_flags[first] & QUESTION
    start = first
    while start > max(first - _MAX_ITEM_LENGTH, 0) and not token_flags[start - 1] & ITEM:
        start -= 1
        if token_flags[start] & (SENTENCE | COLON) or (token_flags[start] & COMMA and not asked):
            break
    token_flags[first:end] |= ANSWER
    _flag_item(token_flags, start, end, yes)
    if asked:
        token_flags[start:end] |= _ASKED


@jit
def _flag_item(token_flags: Array, start: int, end: int, yes: bool) -> None:
    if start < end:
        token_flags[start:end] |= ITEM if yes else ITEM | _DENIED
        token_flags[start] |= EDGE
        token_flags[end : end + 1] |= EDGE


@jit
def _is_whole_answer(
    points: Array, starts: Array, ends: Array, token_flags: Array, token: int
) -> bool:
    """Return whether a yes or no is a whole answer, unlike in "GI: N/V" and "Lungs: no rales"."""
    if token_flags[token - 1] & ANSWER:
        return False
    led = token_flags[token] & (COLON | QUESTION)
    if token + 1 == len(token_flags) or token_flags[token + 1] & (
        LINE | (SENTENCE | COMMA if led else 0)
    ):
        # A wrapped line may end with the "no" of a denial.
        return bool(token + 1 == len(token_flags) or token_flags[token + 1] & (SENTENCE | COMMA))
    if not token_flags[token + 1] & SPACE or token_flags[token + 1] & COLON:
        return False
    wide = starts[token + 1] - ends[token] > 1 or points[ends[token]] == 9
    capital = not 97 <= points[starts[token + 1]] <= 122
    if led and ((wide and capital) or token_flags[token] & IDEOGRAPH):
        return True
    for other in range(token + 2, min(token + 7, len(token_flags))):
        if token_flags[other] & (COLON | QUESTION | SENTENCE | COMMA) or (wide and not led):
            if _get_polarity(points, starts, ends, other):
                return bool(not led or token_flags[other] & (COLON | QUESTION))
            if led or token_flags[other] & SENTENCE:
                break
    # The last "Asthma: N" of a row, with a remark after it.
    return bool(led and ends[token] - starts[token] == 1 and token_flags[token - 1] & EDGE)


@jit
def resolve_form_items(roles: Array, cue_ids: Array, token_flags: Array, contexts: Array) -> None:
    """Negate the unticked items in `contexts`, and make each item a sentence in `token_flags`."""
    section_type, denying = 0, False
    for token in range(len(token_flags)):
        preceding = token_flags[token]
        if preceding & (EDGE | SECTION):
            section_type, denying = contexts[token] >> SECTION_SHIFT, preceding & _DENIED != 0
            # "Diabetes: [x] type 1" is one phrase.
            if denying or not preceding & COLON:
                preceding |= SENTENCE
        # In a plan, "[ ] echo for heart failure" is a task.
        task = section_type in _TASK_SECTIONS and roles[cue_ids[token], ENDS] & NEGATED
        denying &= contexts[token] >> SECTION_SHIFT == section_type and not task
        if denying and roles[cue_ids[token], DETAIL] & ADMISSION_LABEL:
            denying = False  # "POA: No" answers the label, not the diagnosis before it.
            for other in range(token - 1, max(token - _MAX_ITEM_LENGTH, 0) - 1, -1):
                contexts[other] = contexts[other] & ~NEGATED | AFTER_ADMISSION
                if token_flags[other] & SENTENCE:
                    break
        elif denying and not preceding & ANSWER:
            contexts[token] |= NEGATED
        elif preceding & _ASKED:
            contexts[token] &= ~UNCERTAIN
        token_flags[token] = preceding & EDGE - 1
