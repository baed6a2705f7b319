"""Number the codes in their order on the claim."""

from icdserve.rules.code_attributes import EXTERNAL, STATUS
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState

_MAX_CHAIN_LENGTH = 4


def apply(state: CodingState, document: Document) -> None:
    """Set `sequence`: the principal, other diagnoses, statuses, then external causes.

    Within that order, a code follows its combination code and those that its code-first note names.
    """
    visited = {state.principal} if state.principal else set()
    ordered = list(visited)
    combinations = {
        part: each
        for each in state.iterate_coded()
        for flag in each.flags
        if flag.rule == "combination"
        for part in flag.codes
    }

    def append_after_causes(assignment: CodeAssignment, depth: int = 0) -> None:
        visited.add(assignment)
        attributes = assignment.attributes
        causes = state.find_in_ranges(attributes.code_first or attributes.adds_to)
        for cause in filter(None, (combinations.get(attributes.code), *causes)):
            is_pending = cause not in visited and not cause.attributes.flags & EXTERNAL
            if is_pending and depth < _MAX_CHAIN_LENGTH:
                append_after_causes(cause, depth + 1)
        ordered.append(assignment)

    for assignment in sorted(state.coded.values(), key=_compute_sort_key):
        if assignment not in visited:
            append_after_causes(assignment)
    for sequence, assignment in enumerate(ordered, 1):
        assignment.sequence = sequence


def _compute_sort_key(assignment: CodeAssignment) -> tuple[int, int, tuple[int, int]]:
    flags = assignment.attributes.flags
    return flags & EXTERNAL, flags & STATUS, assignment.principal_rank
