"""Choose the codes for a newborn, a child, an adult, or the patient's sex."""

from icdserve.note_context import DAYS_PER_YEAR
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState

_MAX_NEWBORN_AGE = 29 / DAYS_PER_YEAR
_MIN_ADULT_AGE = 18
_NATIONAL_EXTENSION = "00"


def apply(state: CodingState, document: Document) -> None:
    """Recode the assignments of `state` for each group that the patient of `document` is in."""
    for group in _list_groups(document):
        for entry in document.reporting.patient_codes[group]:
            code = entry.code
            if not state.table.is_billable(code):
                code += _NATIONAL_EXTENSION
            if not state.table.is_billable(code):
                continue
            for assignment in state.find_in_ranges(entry.ranges):
                reason = f"{code} is the code for {assignment.code} in this patient ({group})."
                state.recode(assignment, code, "patient_context", reason)


def _list_groups(document: Document) -> list[str]:
    age, sex = document.age, document.tokenized.note.context.sex
    groups: list[str] = [sex] if sex else []
    if age is not None:
        # An age of exactly 0 may be that of any infant.
        is_newborn = 0 < age < _MAX_NEWBORN_AGE
        groups.append("newborn" if is_newborn else "child" if age < _MIN_ADULT_AGE else "adult")
    return groups
