"""Apply each cue's flags to the tokens in its scope, as the ConText algorithm does."""

from icdserve.context.checkboxes import ANSWER, EDGE, ITEM
from icdserve.context.flags import (
    ADMISSION_LABEL,
    AFFIRMING,
    AFTER,
    AFTER_ADMISSION,
    ASSESSED,
    BEFORE,
    CLOSING,
    CUE,
    DESCRIBING,
    DETAIL,
    ENDS,
    FAMILY,
    FIELD_LABEL,
    HEADING,
    HOLD,
    HYPOTHETICAL,
    JOINS,
    MASKS,
    MAX_SCOPE,
    NEGATED,
    ONGOING,
    PREDICATE,
    PREVENTABLE,
    PSEUDO,
    RESOLVED,
    SPREAD,
    TITLE,
    TREATED,
    UNCERTAIN,
    VACCINE,
)
from icdserve.context.orders import find_hold_parameters, flag_vaccines, is_visit_purpose
from icdserve.context.sections import (
    MAX_ITEM_LENGTH,
    PAUSE,
    TokenShapes,
    detect_sections,
    is_list_item,
)
from icdserve.text.tokenizer import (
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
    SECTION,
    SENTENCE,
    SERIES,
    UPPER,
)
from icdserve.utils.jit import Array, jit, jit_inline

_CLAUSE, _RUN, _LIST, _SENTENCE, _PRECAUTION = range(2, 7)
_MAX_TOKENS_BY_SCOPE = (1, 4, 80, 80, 80, 80)
"""By `max_scope`."""
_MAX_CLAUSE_LENGTH = 12
_MAX_CHINESE_ITEM_LENGTH = 4


@jit
def apply_scopes(
    roles: Array, cue_ids: Array, ends: Array, tokens: TokenShapes, named_types: Array
) -> Array:
    """Return each token's context flags. `named_types` has each section's type by its name."""
    size = len(cue_ids)
    contexts = detect_sections(roles, cue_ids, ends, tokens, named_types)
    token_flags = tokens.token_flags
    listed = 0
    affirmed = -_MAX_TOKENS_BY_SCOPE[_LIST]
    for token in range(size):
        cue, end = cue_ids[token], ends[token]
        if cue < 0 or token_flags[token] & ANSWER:
            continue
        before, after, max_scope = roles[cue, BEFORE], roles[cue, AFTER], roles[cue, MAX_SCOPE]
        pause = SENTENCE if end == size else token_flags[end] & PAUSE
        detail_roles = roles[cue, DETAIL]
        next_cell = CELL | NUMBER * (roles[cue, CLOSING] & RESOLVED != 0)
        if roles[cue, CLOSING] and not pause and token_flags[end] & next_cell:
            pause = COMMA  # A table's status, before its date.
        if (
            not (max_scope or pause)
            and end + 1 < size
            and before & NEGATED
            and (roles[cue_ids[end + 1], JOINS] or token_flags[end + 1] & COMMA)
        ):
            max_scope = _CLAUSE  # "Not confused or agitated".
        if detail_roles & TREATED and contexts[token] & ASSESSED:
            after = ONGOING  # This encounter's treatment resolved it.
        elif detail_roles & TITLE and end < size and not token_flags[token] & UPPER:
            contexts[end] |= PSEUDO * (token_flags[end] & (LINE | COMMA) == 0)  # "Dr. Parkinson"
        elif detail_roles & PREVENTABLE and token >= listed:
            listed = flag_vaccines(roles, cue_ids, ends, token_flags, contexts, token)
        elif detail_roles & VACCINE and pause and not token_flags[token] & PAUSE:
            contexts[token - 1] |= HYPOTHETICAL
            contexts[token] |= CUE
        elif detail_roles & HOLD:
            start = find_hold_parameters(roles, cue_ids, token_flags, end)
            if start:
                apply_forward_scope(
                    roles, cue_ids, token_flags, contexts, start, HYPOTHETICAL, _LIST
                )
        elif detail_roles & AFFIRMING and pause & COLON:
            affirmed = token
        if max_scope == _PRECAUTION:
            max_scope = _SENTENCE
            if is_visit_purpose(roles, cue_ids, token_flags, end):
                before = 0
        elif pause & COLON and (before | after) & NEGATED and max_scope < _CLAUSE:
            # "Neg: fever, cough" is a label, and "flu negative: viral illness" is none.
            headed = roles[cue_ids[token - 1], HEADING] or contexts[token - 1] & PSEUDO
            if (
                token_flags[token] & PAUSE
                or headed
                or token - affirmed < _MAX_TOKENS_BY_SCOPE[_LIST]
            ):
                before, after, max_scope = NEGATED, 0, _LIST
            elif roles[cue, CLOSING]:
                before = 0
        if pause and not (before and pause & COLON) and roles[cue, CLOSING]:
            before, after = 0, after | roles[cue, CLOSING]
        elif pause & (SENTENCE | BRACKET) and token_flags[token] & (COLON | QUESTION | BRACKET):
            after |= before & (NEGATED | FAMILY)  # "Fever: no", "breast cancer (mother)".
        if before:
            # The cue "no change in vision" holds the first item of its list.
            start = end - (
                max_scope == _RUN and end > token + 2 and not token_flags[token] & IDEOGRAPH
            )
            apply_forward_scope(roles, cue_ids, token_flags, contexts, start, before, max_scope)
        follows_subject = token_flags[token] & QUESTION or detail_roles & FIELD_LABEL
        if after and (
            not token_flags[token] & SENTENCE
            or (follows_subject and not token_flags[token] & SECTION)
        ):
            apply_backward_scope(roles, cue_ids, token_flags, contexts, token, after)
        for each in range(token, end):
            contexts[each] |= CUE if before or after else PSEUDO * roles[cue, MASKS]
            # "History of polyps" is a phrase, and is denied in "no history of polyps".
            contexts[each] |= before & ~SPREAD if each > token else 0
    return contexts


@jit
def apply_forward_scope(
    roles: Array,
    cue_ids: Array,
    token_flags: Array,
    contexts: Array,
    start: int,
    flags: int,
    max_scope: int,
) -> None:
    """Add `flags` to `contexts` from token `start` until a terminator or the end of `max_scope`."""
    item = start
    for token in range(start, min(start + _MAX_TOKENS_BY_SCOPE[max_scope], len(cue_ids))):
        preceding = token_flags[token]
        if preceding & EDGE and token_flags[start - 1] & ITEM:
            return
        if flags & NEGATED and _starts_affirming_label(roles, cue_ids, token_flags, token):
            return
        if preceding & SENTENCE:
            # "Denies:" may head a list of lines.
            headed = (
                token_flags[start] & COLON and token_flags[start] & LINE and not preceding & SECTION
            )
            listed = (
                preceding & LINE
                and not preceding & PARAGRAPH
                and is_list_item(roles, cue_ids, token_flags, token)
            )
            if not headed or (token > start and (not listed or contexts[token] & PSEUDO)):
                return
            item = token
        if token_flags[start - 1] & BRACKETED and not preceding & BRACKETED:
            return
        if roles[cue_ids[token], ENDS] & flags and (token > start or flags & FAMILY):
            return
        # "Avoid NSAIDs given CKD": the reason is a fact.
        if max_scope == _CLAUSE and flags & HYPOTHETICAL and roles[cue_ids[token], ENDS] & RESOLVED:
            return
        if max_scope != _SENTENCE:
            if preceding & COMMA:
                if token == start and not flags & FAMILY:
                    return
                if not _continues_list(roles, cue_ids, token_flags, token, flags, max_scope):
                    return
                item = token
            elif roles[cue_ids[token], JOINS]:
                item = token
            elif preceding & COLON and token > start + 1 and max_scope == _CLAUSE:
                return
            if token - item >= _MAX_CLAUSE_LENGTH * (2 if preceding & IDEOGRAPH else 1):
                return
        contexts[token] |= flags


@jit_inline
def _starts_affirming_label(roles: Array, cue_ids: Array, token_flags: Array, token: int) -> bool:
    """Return whether a label such as "Pos:" or 阳性： starts at `token`."""
    end = token + (2 if token_flags[token] & IDEOGRAPH else 1)
    return bool(
        roles[cue_ids[token], DETAIL] & AFFIRMING
        and end < len(cue_ids)
        and token_flags[end] & COLON
    )


@jit_inline
def _continues_list(
    roles: Array, cue_ids: Array, token_flags: Array, start: int, flags: int, max_scope: int
) -> bool:
    """Return whether the words after the comma at `start` are a list item, not a new statement."""
    if token_flags[start] & SERIES:
        return not token_flags[start - 1] & NUMBER  # That would number the next diagnosis.
    if roles[cue_ids[start], BEFORE] and not flags & FAMILY:
        return False
    max_length = MAX_ITEM_LENGTH + (2 if token_flags[start] & IDEOGRAPH else 0)
    item, plain = start, max_scope >= _RUN
    for token in range(start, min(start + _MAX_TOKENS_BY_SCOPE[_LIST], len(cue_ids))):
        cue = cue_ids[token]
        stops = roles[cue, ENDS] & flags or _starts_affirming_label(
            roles, cue_ids, token_flags, token
        )
        if token > start and (token_flags[token] & (SENTENCE | COMMA) or stops):
            # "No chest pain, dyspnea for 2 weeks": what has a duration is there.
            timed = (
                not token_flags[token] & PAUSE
                and token + 1 < len(token_flags)
                and token_flags[token + 1] & NUMBER
            )
            if max_scope == _RUN and timed:
                return False
            if plain or token_flags[token] & SENTENCE or not token_flags[token] & COMMA:
                break
            item = token
        if roles[cue, JOINS]:
            return True
        # "No fever, mild cough": who describes a finding has it, unless an "or" follows.
        if max_scope == _RUN and (roles[cue, DETAIL] & DESCRIBING or token_flags[token] & NUMBER):
            plain = False
        # A Chinese comma also separates statements, which are longer than a finding's name.
        if (
            max_scope == _RUN
            and token_flags[start] & IDEOGRAPH
            and token - item >= _MAX_CHINESE_ITEM_LENGTH
        ):
            plain = False
        counted = (
            token_flags[token] & NUMBER and token_flags[start] & IDEOGRAPH and not flags & FAMILY
        )
        if roles[cue, PREDICATE] & flags or token_flags[token] & COLON or counted:
            return False
        if token - item >= max_length or (token == item and roles[cue, BEFORE] & flags):
            return False
    return plain


@jit
def apply_backward_scope(
    roles: Array, cue_ids: Array, token_flags: Array, contexts: Array, end: int, flags: int
) -> None:
    """Add `flags` to `contexts` from the start of the clause that ends before token `end`."""
    for token in range(end - 1, max(end - 1 - 2 * _MAX_CLAUSE_LENGTH, -1), -1):
        if token + 1 < len(token_flags) and token_flags[token + 1] & EDGE:
            return
        if roles[cue_ids[token], ENDS] & flags and token < end - 2:
            return
        preceding, detail_roles = token_flags[token], roles[cue_ids[token], DETAIL]
        if (
            detail_roles & ADMISSION_LABEL and not preceding & SECTION
        ):  # "POA: no" answers the label, not the diagnosis.
            flags = AFTER_ADMISSION * (flags & NEGATED)
            continue
        contexts[token] |= flags
        # A status applies to its whole row: "Otitis | 2019 | status: resolved".
        is_field = detail_roles & FIELD_LABEL or (preceding & NUMBER and not preceding & SENTENCE)
        if flags & RESOLVED and is_field and not preceding & SECTION:
            continue
        if preceding & (SENTENCE | COMMA | COLON) and not (
            preceding & SERIES and not flags & UNCERTAIN
        ):
            return
        if preceding & BRACKET and preceding & BRACKETED:
            return
        if end - token >= _MAX_CLAUSE_LENGTH and not preceding & IDEOGRAPH:
            return
