"""Flag both codes of each Excludes1 conflict."""

from collections import defaultdict

from icdserve.result import Flag
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState

_MAX_CONFLICTS = 10


def apply(state: CodingState, document: Document) -> None:
    conflicts: dict[str, set[str]] = defaultdict(set)
    for code, assignment in state.coded.items():
        for other in state.find_in_ranges(assignment.attributes.excludes1)[:_MAX_CONFLICTS]:
            if other is not assignment:
                conflicts[code].add(other.code)
                conflicts[other.code].add(code)
    for code, others in conflicts.items():
        document.yielder.maybe_yield()
        listed = sorted(others)[:_MAX_CONFLICTS]
        reason = (
            f"Excludes1: not to be coded with {' or '.join(listed)}, unless they are unrelated."
        )
        state.coded[code].flags.append(Flag("excludes1", reason, listed))
