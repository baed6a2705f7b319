"""Propose the principal diagnosis: the best-ranked code that the sequencing rules allow first."""

from icdserve.context.flags import ADMISSION_REASON, AFTER_ADMISSION
from icdserve.result import Flag
from icdserve.rules.code_attributes import (
    DRUG_EFFECT,
    EXTERNAL,
    FINDING,
    MANIFESTATION,
    STATUS,
    SYMPTOM,
)
from icdserve.rules.code_ranges import contains_code
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState

_MAX_PREDECESSORS = 4
"""The length of a chain such as heart failure, hypertensive heart disease, pregnancy."""


def apply(state: CodingState, document: Document) -> None:
    eligible = [each for each in state.iterate_coded() if _is_eligible(each, document)]
    on_admission = [
        each
        for each in eligible
        if not each.context & AFTER_ADMISSION and each.present_on_admission != "N"
    ] or eligible
    if not on_admission:
        return
    principal = min(on_admission, key=_compute_sort_key)
    allowed = set(on_admission)
    reason = "Proposed as principal: the likeliest reason for the encounter."
    for _ in range(_MAX_PREDECESSORS):
        predecessors = [
            each
            for each in _find_predecessors(state, document, principal)
            if each in allowed and each is not principal
        ]
        if not predecessors:
            break
        reason = f"Proposed as principal: it is sequenced before {principal.code}."
        principal = min(predecessors, key=_compute_sort_key)
    state.principal = principal
    principal.flags.append(Flag("principal", reason))


def _is_eligible(assignment: CodeAssignment, document: Document) -> bool:
    attributes = assignment.attributes
    return not (
        attributes.flags & (MANIFESTATION | EXTERNAL | DRUG_EFFECT)
        or attributes.adds_to
        or contains_code(document.conventions.ranges["additional_only"], attributes.code)
    )


def _find_predecessors(
    state: CodingState, document: Document, assignment: CodeAssignment
) -> list[CodeAssignment]:
    """Return the coded assignments that a code-first note or a guideline puts before this one."""
    predecessors = state.find_in_ranges(assignment.attributes.code_first)
    for first, later in document.conventions.precedence:
        if contains_code(later, assignment.code):
            predecessors += state.find_in_ranges(first)
    return predecessors


def _compute_sort_key(assignment: CodeAssignment) -> tuple[int, int, bool, int, bool]:
    """Sort by priority, code class (diagnosis, symptom, status), stated reason and token."""
    flags = assignment.attributes.flags
    priority, token = assignment.principal_rank
    code_class = 2 if flags & STATUS else 1 if flags & (SYMPTOM | FINDING) else 0
    # A combination has the same rank as the parts that remain coded, and precedes them.
    is_combination = any(flag.rule == "combination" for flag in assignment.flags)
    return (
        priority,
        code_class,
        not assignment.context & ADMISSION_REASON,
        token,
        not is_combination,
    )
