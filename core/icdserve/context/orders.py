"""Detect orders that name a condition hypothetically: hold parameters and vaccines."""

from icdserve.context.flags import (
    CUE,
    DETAIL,
    DUE,
    HOLD,
    HYPOTHETICAL,
    JOINS,
    LINK,
    PARAMETER,
    PREVENTABLE,
    PURPOSE,
    VACCINE,
    VISIT,
)
from icdserve.context.sections import PAUSE
from icdserve.text.tokenizer import COLON, COMMA, NUMBER, SENTENCE
from icdserve.utils.jit import Array, jit

_MAX_DRUG_LENGTH = 8
_MAX_REASON_LENGTH = 6
_MAX_DISEASES = 12


@jit
def is_visit_purpose(roles: Array, cue_ids: Array, token_flags: Array, start: int) -> bool:
    """Return whether a visit purpose follows `start`, as in "return for diabetes follow-up"."""
    for token in range(start, min(start + _MAX_REASON_LENGTH, len(cue_ids))):
        if token > start and (token_flags[token] & PAUSE or roles[cue_ids[token], JOINS]):
            break
        if roles[cue_ids[token], DETAIL] & VISIT:
            return True
    return False


@jit
def find_hold_parameters(roles: Array, cue_ids: Array, token_flags: Array, start: int) -> int:
    """Return the first token of a hold order's parameters, or 0 if it gives a reason: "for AKI"."""
    purpose = 0
    for token in range(start, min(start + _MAX_DRUG_LENGTH + _MAX_REASON_LENGTH, len(cue_ids))):
        detail_roles = roles[cue_ids[token], DETAIL]
        if token_flags[token] & SENTENCE or detail_roles & HOLD:
            break
        if not purpose:
            purpose = (
                token + 1 if detail_roles & PURPOSE and token < start + _MAX_DRUG_LENGTH else 0
            )
        elif roles[cue_ids[token], JOINS] or (detail_roles & PARAMETER and token <= purpose + 1):
            return purpose
    return 0


@jit
def flag_vaccines(
    roles: Array, cue_ids: Array, ends: Array, token_flags: Array, contexts: Array, start: int
) -> int:
    """Flag the disease list at token `start` if it names vaccines, and return the list's end."""
    size = len(cue_ids)
    last = after_comma = start
    count, joined = 1, False
    while count < _MAX_DISEASES:
        step = ends[last]
        skips = step + 1 < size and _is_connector(roles, cue_ids, token_flags, step)
        step += skips
        if step == size or token_flags[step] & (SENTENCE | COLON):
            break
        if not roles[cue_ids[step], DETAIL] & PREVENTABLE:
            break
        after_comma = step if token_flags[ends[last]] & COMMA else after_comma
        last, count, joined = step, count + 1, joined or skips
    end = ends[last]
    before = 0
    for token in range(start - 1, max(start - 5, -1), -1):
        if (
            cue_ids[token] >= 0
            and ends[token] == start
            and not token_flags[start] & (SENTENCE | COMMA)
        ):
            before = roles[cue_ids[token], DETAIL] & (VACCINE | DUE)
    named_types = (
        end < size and roles[cue_ids[end], DETAIL] & VACCINE and not token_flags[end] & PAUSE
    )
    due = _is_due(roles, cue_ids, ends, token_flags, ends[end] if named_types else end)
    if before or named_types or due:
        # "Pneumonia, flu shot given" has one vaccine.
        first = start if before or count > 2 or joined else after_comma
        contexts[first:end] |= HYPOTHETICAL
        if named_types:
            contexts[end] |= CUE | (HYPOTHETICAL if due or before & DUE else 0)
    return int(end)


@jit
def _is_connector(roles: Array, cue_ids: Array, token_flags: Array, token: int) -> bool:
    links = roles[cue_ids[token], JOINS] or roles[cue_ids[token], DETAIL] & LINK
    return bool(links and not token_flags[token] & SENTENCE)


@jit
def _is_due(roles: Array, cue_ids: Array, ends: Array, token_flags: Array, token: int) -> bool:
    if token == len(cue_ids) or token_flags[token] & (SENTENCE | COMMA):
        return False
    end = ends[token]
    closes = end == len(cue_ids) or token_flags[end] & (PAUSE | NUMBER)
    return bool(roles[cue_ids[token], DETAIL] & DUE and closes)
