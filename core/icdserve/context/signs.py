"""Find punctuation that acts as a cue, and apply its scope."""

import re

import numpy as np

from icdserve.context.flags import (
    NEGATED,
    PAST,
    RESOLVED,
    SCOPE_NAMES,
    UNCERTAIN,
)
from icdserve.context.scopes import apply_backward_scope, apply_forward_scope
from icdserve.utils.jit import Array, jit

# Punctuation that is a cue: "肺炎？", "?UTI", "(-) fever", "+cough, -fever", "Fever - no".
_SIGN = re.compile(
    r"[?？]|[(（][-－][)）]|-(?<![^\s:]-)(?=[A-Za-z])|\+(?<![^\s:]\+)(?=[A-Za-z])"
    r"|- (?:[Nn]o|NO)(?= {0,40}(?:[\r\n.,;]|$))"
)
_SIGN_STARTS = ("?", "？", "(-)", "（", " -", " +", "-ve", "- no", "- N")
# A period that has ended: "1965 - 1988", "3/2001 to 5/2010".
_PERIOD = re.compile(
    r"([12](?<!\d\d)[09]\d\d)\s{0,3}(?:-|–|to|until|through|TO|UNTIL|THROUGH)\s{0,3}"
    r"(?:\d\d?/){0,2}(19\d\d|20[0-4]\d)\b(?!\s?(?i:m[gl]|cc|kcal|cal|units|iu|hours|hrs))"
)
_PLUS = re.compile(r"(?:^|[\s:])\+[A-Za-z]")
_MAX_PLUS_DISTANCE = 80
_CLAUSE, _LIST = map(SCOPE_NAMES.index, ("clause", "list"))
_MAX_SIGN_LENGTH = 48
_CLAUSE_START = re.compile(r"(?:^|[\n.,;:。，；：、])[ \t]*$")


def find_signs(text: str, step: slice) -> list[tuple[int, int, int]]:
    """Return each sign that starts in `step` as (offset, flag, forward scope or 0 for backward)."""
    stop = step.stop + _MAX_SIGN_LENGTH
    signs = [
        (match.start(), PAST | RESOLVED, 0)
        for match in _PERIOD.finditer(text, step.start, stop)
        if match.start() < step.stop and match[1] < match[2]
    ]
    if not any(map(text[step.start : stop].__contains__, _SIGN_STARTS)):
        return signs
    for match in _SIGN.finditer(text, step.start, stop):
        start, end = match.span()
        if start >= step.stop:
            break
        if match[0] == "+":
            signs.append((start, 0, _CLAUSE))  # It only ends the sign before it.
        elif match[0] == "-":
            if text.startswith("-ve for ", start):
                signs.append((start, NEGATED, _LIST))
            elif _is_minus(text, start):
                signs.append((start, NEGATED, _CLAUSE))
        elif match[0][0] == "-":
            signs.append((start, NEGATED, 0))
        elif len(match[0]) > 1:
            opens = bool(_CLAUSE_START.search(text[max(start - 4, 0) : start]))
            signs.append((start, NEGATED, _CLAUSE * opens))
        else:
            opens = not text[max(start - 1, 0) : start].strip() and text[end : end + 1].isalpha()
            signs.append((start, UNCERTAIN, _CLAUSE * opens))
    return sorted(signs)


def _is_minus(text: str, offset: int) -> bool:
    """Return whether the hyphen at `offset` negates a word, and is not a bullet or a dash."""
    before = text[max(offset - _MAX_PLUS_DISTANCE, 0) : offset].rpartition("\n")[2]
    after = text[offset : offset + _MAX_PLUS_DISTANCE].partition("\n")[0]
    if before.endswith(", "):
        return True
    # It is a bullet in "-cellulitis with +warmth" and "-Pneumonia -CXR +infiltrate".
    several = before.strip() or " -" in after
    return bool(several and after[1].islower() and _PLUS.search(before + after))


@jit
def apply_signs(
    roles: Array, cue_ids: Array, token_flags: Array, starts: Array, contexts: Array, signs: Array
) -> None:
    """Add the flags of `signs`, an array of `find_signs` results, to `contexts`."""
    for sign in range(len(signs)):
        token = int(np.searchsorted(starts, signs[sign, 0]))
        if not signs[sign, 2]:
            apply_backward_scope(roles, cue_ids, token_flags, contexts, token, signs[sign, 1])
        elif token < len(starts):
            contexts[token] |= signs[sign, 1]
            ended = sign + 1 < len(signs) and signs[sign + 1, 2]
            end = np.searchsorted(starts, signs[sign + 1, 0]) if ended else len(starts)
            apply_forward_scope(
                roles,
                cue_ids[:end],
                token_flags,
                contexts,
                token + 1,
                signs[sign, 1],
                signs[sign, 2],
            )
