"""Features of a code assignment, from which the selection model decides on the claim."""

from collections.abc import Sequence

import numpy as np

from icdserve.backbone import tagger
from icdserve.backbone.engine import TAG_COUNT
from icdserve.context.flags import PAST, SECTION_SHIFT, SectionType
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment
from icdserve.text.tokenizer import LINE, NUMBER, SENTENCE
from icdserve.utils.jit import Array, jit

CODED, EXPLAINED, CANDIDATE = range(3)
"""An assignment's state before selection."""

_RULE_BITS = {
    "combination": 1,
    "additional_code": 2,
    "personal_history": 4,
    "family_history": 8,
    "uncertain": 16,
}
_CODE_FLAG_COUNT = 11
_SECTION_COUNT = 15
# The columns of a row. Those before _CODE_FLAGS are copied from the assignment.
(
    _STATE, _LINK_LOGIT, _CHAPTER, _CATEGORY, _RULES, _PRIORITY, _IS_UNSPECIFIED, _IS_INPATIENT,
    _LOG_TOKEN_COUNT, _HAS_CONCLUSION, _ASSIGNMENT_COUNT, _MENTION_COUNT, _FIRST_POSITION,
    _LAST_POSITION, _ALL_PAST, _HEADING_COUNT, _MIN_SENTENCE_EXTRA, _CONCLUSION_POSITION,
    _ATTENDED_CLAIM, _MEAN_CLAIM, _BEST_LINK_CLAIM, _CLAIM_DEFICIT, _CLAIM_RANK, _PRINCIPAL_DEFICIT,
    _CONCLUSION_RANK, _SAME_CATEGORY_MARGIN, _SAME_CHAPTER_MARGIN, _CONCLUSION_COUNT,
    _FIRST_POSITION_RANK, _MENTION_COUNT_RANK, _CATEGORY_MENTION_COUNT, _CATEGORY_LINK_MARGIN,
    _CODE_FLAGS,
) = range(33)  # fmt: skip
_SECTIONS = _CODE_FLAGS + _CODE_FLAG_COUNT
_MAX_TAGS = _SECTIONS + _SECTION_COUNT
SELECTION_FEATURE_COUNT = _MAX_TAGS + TAG_COUNT
_CONCLUSIONS = 1 << SectionType.ASSESSMENT | 1 << SectionType.DISCHARGE
_MISSING = -12.0
_MAX_SENTENCE_EXTRA = 30
_MAX_COMPARED = 64
"""Each assignment is compared with the strongest ones only, which keeps the time linear."""


def compute_selection_features(
    assignments: Sequence[CodeAssignment], states: Sequence[int], document: Document
) -> Array:
    """Return float32 [assignments, SELECTION_FEATURE_COUNT]; `states` has CODED and the like."""
    tokenized = document.tokenized
    properties, mentions, attention = [], [], []
    for row, (each, state) in enumerate(zip(assignments, states, strict=True)):
        document.yielder.maybe_yield()
        code, name, code_flags = each.attributes[:3]
        rules = 0
        for flag in each.flags:
            rules |= _RULE_BITS.get(flag.rule, 0)
        chapter = ord(code[0]) - ord("A")
        category = chapter * 100 + int(code[1:3]) if code[1:3].isdecimal() else chapter * 100
        logit = each.mentions[0].logit if state == CANDIDATE else each.logit
        is_unspecified = "nspecified" in name
        properties.append(
            (
                state,
                logit,
                chapter,
                category,
                rules,
                each.principal_rank[0],
                is_unspecified,
                code_flags,
            )
        )
        mentions += [(row, mention.first, mention.last) for mention in each.mentions]
        attention += [(row, *pair) for pair in each.attention]
    tags = tokenized.tags
    return document.yielder.run_blocking(
        lambda: _fill_features(
            np.array(properties, np.float32).reshape(-1, 8),
            np.array(mentions, np.int64).reshape(-1, 3),
            np.array(attention, np.float64).reshape(-1, 3),
            np.zeros((len(tokenized.contexts), TAG_COUNT), np.float32) if tags is None else tags,
            tokenized.contexts,
            tokenized.tokens.flags,
            document.is_inpatient,
        )
    )


@jit
def _fill_features(
    properties: Array,
    mentions: Array,
    attention: Array,
    tags: Array,
    contexts: Array,
    token_flags: Array,
    is_inpatient: bool,
) -> Array:
    size = len(contexts)
    rows = np.zeros((len(properties), SELECTION_FEATURE_COUNT), np.float32)
    note_sections = 0
    for context in contexts:
        note_sections |= 1 << (context >> SECTION_SHIFT)
    for index in range(len(rows)):
        row = rows[index]
        for column in range(_IS_INPATIENT):
            row[column] = properties[index, column]
        for bit in range(_CODE_FLAG_COUNT):
            row[_CODE_FLAGS + bit] = int(properties[index, _IS_INPATIENT]) >> bit & 1
        for tag in range(TAG_COUNT):
            row[_MAX_TAGS + tag] = _MISSING
        row[_IS_INPATIENT], row[_LOG_TOKEN_COUNT] = is_inpatient, np.log(size)
        row[_HAS_CONCLUSION], row[_ASSIGNMENT_COUNT] = note_sections & _CONCLUSIONS, len(rows)
        row[_FIRST_POSITION] = row[_CONCLUSION_POSITION] = row[_ALL_PAST] = 1
        row[_MIN_SENTENCE_EXTRA] = _MAX_SENTENCE_EXTRA

    for mention in range(len(mentions)):
        row, first, last = rows[mentions[mention, 0]], mentions[mention, 1], mentions[mention, 2]
        for tag in range(TAG_COUNT):
            mean = 0.0
            for token in range(first, last + 1):
                mean += tags[token, tag] / (last - first + 1)
            row[_MAX_TAGS + tag] = max(row[_MAX_TAGS + tag], mean)
            if tag == tagger.CLAIM:
                row[_MEAN_CLAIM] += (mean - row[_MEAN_CLAIM]) / (row[_MENTION_COUNT] + 1)
                row[_BEST_LINK_CLAIM] += mean * (row[_MENTION_COUNT] == 0)
        row[_MENTION_COUNT] += 1
        section = contexts[first] >> SECTION_SHIFT
        row[_SECTIONS + min(section, _SECTION_COUNT - 1)] += 1
        row[_FIRST_POSITION] = min(row[_FIRST_POSITION], first / size)
        row[_LAST_POSITION] = max(row[_LAST_POSITION], last / size)
        row[_ALL_PAST] *= contexts[first] & PAST != 0
        start, end = first, last + 1
        while first - start < _MAX_SENTENCE_EXTRA and not token_flags[start] & SENTENCE:
            start -= 1
        while end < min(size, last + _MAX_SENTENCE_EXTRA) and not token_flags[end] & SENTENCE:
            end += 1
        row[_MIN_SENTENCE_EXTRA] = min(row[_MIN_SENTENCE_EXTRA], first - start + end - last - 1)
        if _CONCLUSIONS >> section & 1:
            row[_CONCLUSION_POSITION] = min(row[_CONCLUSION_POSITION], first / size)
            is_numbered = (
                start > 0 and token_flags[start - 1] & NUMBER and token_flags[start - 1] & SENTENCE
            )
            row[_HEADING_COUNT] += first - start <= 3 and bool(
                token_flags[start] & LINE or is_numbered
            )

    for index in range(len(attention)):
        claim = tags[int(attention[index, 1]), tagger.CLAIM]
        rows[int(attention[index, 0]), _ATTENDED_CLAIM] += attention[index, 2] * claim
    _add_relative_features(rows)
    return rows


@jit
def _add_relative_features(rows: Array) -> None:
    """Compare each row with the note's other coded rows; they come first, best link first."""
    claim, principal = _MAX_TAGS + tagger.CLAIM, _MAX_TAGS + tagger.PRINCIPAL
    for index in range(len(rows)):
        row = rows[index]
        best_claim = best_principal = best_in_category = best_in_chapter = _MISSING
        for other_index in range(min(len(rows), _MAX_COMPARED)):
            other = rows[other_index]
            if other_index == index or other[_STATE] != CODED:
                continue
            best_claim = max(best_claim, other[claim])
            best_principal = max(best_principal, other[principal])
            row[_CLAIM_RANK] += other[claim] > row[claim]
            row[_CONCLUSION_RANK] += (
                other[_CONCLUSION_POSITION] < row[_CONCLUSION_POSITION] and other[claim] > 0
            )
            row[_CONCLUSION_COUNT] += other[_CONCLUSION_POSITION] < 1
            row[_FIRST_POSITION_RANK] += (
                other[_FIRST_POSITION] < row[_FIRST_POSITION] and other[claim] > 0
            )
            row[_MENTION_COUNT_RANK] += other[_MENTION_COUNT] > row[_MENTION_COUNT]
            if other[_CHAPTER] == row[_CHAPTER]:
                best_in_chapter = max(best_in_chapter, other[claim])
            if other[_CATEGORY] == row[_CATEGORY]:
                row[_CATEGORY_LINK_MARGIN] = min(
                    row[_CATEGORY_LINK_MARGIN], row[_LINK_LOGIT] - other[_LINK_LOGIT]
                )
                row[_CATEGORY_MENTION_COUNT] += other[_MENTION_COUNT]
                best_in_category = max(best_in_category, other[claim])
        row[_CLAIM_DEFICIT] = best_claim - row[claim]
        row[_PRINCIPAL_DEFICIT] = best_principal - row[principal]
        row[_SAME_CHAPTER_MARGIN] = row[claim] - best_in_chapter
        row[_SAME_CATEGORY_MARGIN] = (
            row[claim] - best_in_category if best_in_category > _MISSING else -2 * _MISSING
        )
