"""Derive a finding's assertion status from its mentions' context flags, and record it."""

from typing import NamedTuple

from icdserve.context import flags as context
from icdserve.context.flags import SECTION_SHIFT, SectionType
from icdserve.result import Flag
from icdserve.rules import exclusion_reasons
from icdserve.rules.code_attributes import (
    CANCER,
    CONFIRMED_ONLY,
    EPISODE,
    FAMILY_CODE,
    REACTION,
    STATUS,
    SYMPTOM,
    CodeAttributes,
)
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState
from icdserve.scoring.merge import Finding, Mention

# Assertion statuses. Among sections of equal priority, the lowest value prevails.
PRESENT, UNCERTAIN, HISTORICAL, RULED_OUT, NEGATED, FAMILY, OTHER_PERSON, HYPOTHETICAL = range(8)
_EXCLUSION_REASONS = {
    UNCERTAIN: exclusion_reasons.UNCERTAIN,
    HISTORICAL: exclusion_reasons.PAST,
    RULED_OUT: exclusion_reasons.RULED_OUT,
    NEGATED: exclusion_reasons.NEGATED,
    FAMILY: exclusion_reasons.FAMILY,
    OTHER_PERSON: exclusion_reasons.OTHER_PERSON,
    HYPOTHETICAL: exclusion_reasons.HYPOTHETICAL,
}
# By section type. Where sections disagree, the lowest value prevails.
_SECTION_PRIORITIES = tuple(
    {SectionType.DISCHARGE: 0, SectionType.ASSESSMENT: 1, SectionType.ADMISSION: 3}.get(section, 2)
    for section in SectionType
)
_HISTORY_PRIORITY = 4
_MAX_MENTIONS = 8
_QUALIFYING_FLAGS = context.ALL_FLAGS & ~context.ASSESSED


class _Assertion(NamedTuple):
    status: int
    context: int
    mention: Mention


def add_finding(state: CodingState, document: Document, finding: Finding, min_logit: float) -> None:
    """Add `finding` to `state`; as a candidate if none of its mentions reaches `min_logit`."""
    attributes = state.table.get_by_index(finding.code)
    assertions, weak_mentions = [], []
    for mention in finding.mentions:
        flags = _get_mention_context(document.contexts, mention)
        if flags & context.ALLERGEN and attributes.flags & (SYMPTOM | REACTION):
            continue  # The reaction, as in "penicillin (rash)".
        status = _compute_status(flags, attributes.flags, document)
        if mention.logit >= min_logit:
            assertions.append(_Assertion(status, flags, mention))
            if flags & context.UNLINKED:
                state.unlinked.append((attributes.code, mention.first))
        elif _is_codable(status, attributes, document):
            weak_mentions.append(mention)
    if assertions:
        _add_assertions(state, document, attributes, assertions, finding.attention)
    elif weak_mentions or not finding.mentions:
        logit = weak_mentions[0].logit if weak_mentions else finding.logit
        state.demote(CodeAssignment(attributes, logit, weak_mentions, finding.attention))


def _is_codable(status: int, attributes: CodeAttributes, document: Document) -> bool:
    if status == UNCERTAIN:
        return document.is_inpatient and not attributes.flags & CONFIRMED_ONLY
    return status == PRESENT


def _add_assertions(
    state: CodingState,
    document: Document,
    attributes: CodeAttributes,
    assertions: list[_Assertion],
    attention: list[tuple[int, float]],
) -> None:
    status = _resolve_status(assertions, attributes.flags)
    assignment = _create_assignment(attributes, assertions, status, attention)
    if _is_codable(status, attributes, document):
        if status == UNCERTAIN:
            reason = "The diagnosis is uncertain; for an inpatient it is coded as if certain."
            assignment.flags.append(Flag("uncertain", reason))
        state.accept(assignment)
    else:
        if status == HISTORICAL and attributes.history:
            reason = f"The note puts {attributes.code} in the patient's past."
            state.derive(attributes.history[0], [assignment], "personal_history", reason)
        state.exclude(assignment, _EXCLUSION_REASONS[status])
    if attributes.family and any(each.status == FAMILY for each in assertions):
        reason = f"The note says that a relative has had {attributes.code}."
        of_relatives = _create_assignment(attributes, assertions, FAMILY, [])
        state.derive(attributes.family[0], [of_relatives], "family_history", reason)


def _get_mention_context(contexts: memoryview, mention: Mention) -> int:
    """Return the mention's context flags: its cue's if it has one, as "migraine without aura"."""
    first = mention.first
    for token in range(first, mention.last + 1):
        if contexts[token] & context.CUE and mention.tokens >> token - first & 1:
            return contexts[token]
    return contexts[first] | contexts[mention.last] & (context.ALL_FLAGS | context.AFTER_ADMISSION)


def _compute_status(flags: int, code_flags: int, document: Document) -> int:
    """Return the status of one mention with context `flags`, of a code with `code_flags`."""
    if not flags & _QUALIFYING_FLAGS:
        return PRESENT
    if flags & context.NEGATED:
        return RULED_OUT if flags & context.RULED_OUT else NEGATED
    if flags & context.FAMILY and not code_flags & FAMILY_CODE:
        return OTHER_PERSON if flags & context.UNRELATED else FAMILY
    if flags & context.HYPOTHETICAL:
        return HYPOTHETICAL
    if flags & context.UNCERTAIN:
        return UNCERTAIN
    if flags & context.ONGOING:
        return PRESENT
    if flags & context.RESOLVED:
        # A condition that began and resolved during a stay was treated in it.
        treated = document.is_inpatient and not flags & context.PAST and not code_flags & CANCER
        return PRESENT if treated or code_flags & STATUS else HISTORICAL
    return HISTORICAL if flags & context.PAST and code_flags & EPISODE else PRESENT


def _resolve_status(assertions: list[_Assertion], code_flags: int) -> int:
    """Return the status that prevails among the `assertions` of one code."""
    if len(assertions) == 1:
        return assertions[0].status
    of_patient = [
        (_SECTION_PRIORITIES[flags >> SECTION_SHIFT], status)
        for status, flags, _ in assertions
        if status <= NEGATED
    ]
    if not of_patient:
        return min(each.status for each in assertions)
    priority, status = min(of_patient)
    if status <= UNCERTAIN and (priority, RULED_OUT) in of_patient:
        conflicting = (each for each in assertions if each.status in (status, RULED_OUT))
        return max((each.mention.first, each.status) for each in conflicting)[1]
    if status == NEGATED and any(each.status == PRESENT for each in assertions):
        return PRESENT  # "No fever today" does not cancel a fever in the history.
    # Once a cancer is stated as history, later mentions omit the cue.
    if code_flags & CANCER and not any(each.context & context.ONGOING for each in assertions):
        resolved = any(
            each.context & context.RESOLVED and each.status == HISTORICAL for each in assertions
        )
        return HISTORICAL if resolved or (priority, HISTORICAL) in of_patient else status
    return status


def _create_assignment(
    attributes: CodeAttributes,
    assertions: list[_Assertion],
    status: int,
    attention: list[tuple[int, float]],
) -> CodeAssignment:
    """Return the assignment that has those mentions of `assertions` whose status is `status`."""
    mentions = []
    rank = (_HISTORY_PRIORITY + 1, 0)
    all_flags = sections = 0
    for mention_status, flags, mention in assertions:
        if mention_status == status:
            mentions.append(mention)
            all_flags |= flags
            section = flags >> SECTION_SHIFT
            sections |= 1 << section
            priority = _HISTORY_PRIORITY if flags & context.PAST else _SECTION_PRIORITIES[section]
            rank = min(rank, (priority, mention.first))
    logit = mentions[0].logit
    return CodeAssignment(
        attributes, logit, mentions[:_MAX_MENTIONS], attention, rank, all_flags, sections
    )
