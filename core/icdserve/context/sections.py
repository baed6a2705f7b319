"""Find a note's headings, and the extent of each one's section."""

from typing import NamedTuple

import numpy as np

from icdserve.context.flags import (
    ALLERGEN,
    ASSESSED,
    BEFORE,
    CLOSING,
    ENDS,
    FAMILY,
    HEADING,
    HYPOTHETICAL,
    NEGATED,
    ONGOING,
    PAST,
    PREDICATE,
    PSEUDO,
    SECTION_SHIFT,
    SUBJECT,
    UNCERTAIN,
    SectionType,
)
from icdserve.text.tokenizer import (
    BRACKET,
    COLON,
    COMMA,
    IDEOGRAPH,
    LINE,
    PARAGRAPH,
    SECTION,
    SENTENCE,
    UPPER,
)
from icdserve.utils.jit import Array, jit

MAX_ITEM_LENGTH = 6
PAUSE = SENTENCE | COMMA | COLON | BRACKET
_FLAGS_BY_SECTION = {
    SectionType.ASSESSMENT: ASSESSED,
    SectionType.DISCHARGE: ASSESSED,
    SectionType.PAST: PAST,
    SectionType.FAMILY: FAMILY,
    SectionType.ALLERGIES: ALLERGEN,
    SectionType.MEDICATIONS: ONGOING,
    SectionType.DIFFERENTIAL: UNCERTAIN,
    SectionType.VACCINES: HYPOTHETICAL,
}
_SECTION_CONTEXTS = tuple(
    section_type << SECTION_SHIFT | _FLAGS_BY_SECTION.get(section_type, 0)
    for section_type in SectionType
)
_FIRST_LIST_SECTION = int(SectionType.REVIEW)
_DIFFERENTIAL, _VACCINES = int(SectionType.DIFFERENTIAL), int(SectionType.VACCINES)


class TokenShapes(NamedTuple):
    token_flags: Array
    lengths: Array
    sections: Array


@jit
def detect_sections(
    roles: Array, cue_ids: Array, ends: Array, tokens: TokenShapes, named_types: Array
) -> Array:
    """Return each token's section type and section flags; remove headings from `cue_ids`."""
    size, token_flags = len(cue_ids), tokens.token_flags
    contexts = np.empty(size, np.int32)
    section_type = outer = body = 0
    inline = closed = commas = False
    for token in range(size):
        preceding, cue, end = token_flags[token], cue_ids[token], ends[token]
        if preceding & SECTION:
            section_type = outer = named_types[tokens.sections[token]]
            body, inline = size + 1, False  # A named section lasts to its end.
        if roles[cue, HEADING] and _is_heading(tokens, token, end):
            if section_type < _FIRST_LIST_SECTION:
                outer = (
                    section_type if not preceding & LINE else named_types[tokens.sections[token]]
                )
            section_type, body, closed, commas = roles[cue, HEADING], end, False, False
            inline = end < size and not token_flags[end] & LINE
            cue_ids[token] = -1
        elif section_type >= _FIRST_LIST_SECTION and token > body and preceding & SENTENCE:
            label = _find_label_flags(token_flags, token) if preceding & LINE else 0
            # A Chinese differential argues each diagnosis in whole sentences.
            if section_type == _DIFFERENTIAL and token_flags[body - 1] & IDEOGRAPH:
                has_ended = preceding & PARAGRAPH
            elif section_type == _FIRST_LIST_SECTION:
                has_ended = inline and preceding & PARAGRAPH
            elif inline:
                closed |= section_type == _VACCINES or (commas and preceding & LINE != 0)
                has_ended = (
                    closed
                    or label
                    or preceding & PARAGRAPH
                    or not is_list_item(roles, cue_ids, token_flags, token)
                )
            else:
                has_ended = preceding & PARAGRAPH or (
                    label & LINE and not roles[cue, BEFORE] & FAMILY
                )
            section_type = outer if has_ended else section_type
        # After "Allergies: none" or "Family history: mother with asthma", a new subject follows.
        opened = roles[cue_ids[token], BEFORE] | roles[cue_ids[token], CLOSING]
        closed |= opened & (FAMILY | NEGATED) != 0
        commas |= preceding & COMMA != 0 and token > body
        contexts[token] = PSEUDO if token < body <= size else _SECTION_CONTEXTS[section_type]
    return contexts


@jit
def _is_heading(tokens: TokenShapes, start: int, end: int) -> bool:
    preceding = tokens.token_flags[start]
    follows = LINE if end == len(tokens.token_flags) else tokens.token_flags[end]
    if end == start + 1 and tokens.lengths[start] <= 2:  # "PE" and "A" are other things too.
        return bool(preceding & SENTENCE and follows & COLON)
    if follows & COLON:
        return bool(preceding & (PAUSE | UPPER | IDEOGRAPH))
    return bool(preceding & LINE and follows & (LINE | BRACKET) and not follows & COMMA)


@jit
def _find_label_flags(token_flags: Array, start: int) -> int:
    """Return the flags of the token after a short "label:" at `start`, or 0 if there is none."""
    for token in range(start + 1, min(start + MAX_ITEM_LENGTH, len(token_flags))):
        if token_flags[token] & (COLON | SENTENCE):
            return int(token_flags[token]) if token_flags[token] & COLON else 0
    return 0


@jit
def is_list_item(roles: Array, cue_ids: Array, token_flags: Array, start: int) -> bool:
    """Return whether the sentence at token `start` is only the next item of a list."""
    max_length = MAX_ITEM_LENGTH * (2 if token_flags[start] & IDEOGRAPH else 1)
    if roles[cue_ids[start], SUBJECT] or roles[cue_ids[start], ENDS] & PAST:
        return False
    for token in range(start + 1, min(start + max_length, len(token_flags))):
        if token_flags[token] & (SENTENCE | COMMA):
            return True
        if roles[cue_ids[token], PREDICATE]:
            return False
    return start + max_length >= len(token_flags)
