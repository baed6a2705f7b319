"""The coding guidelines. To add one, write a module with `apply` and list it in GUIDELINES."""

from typing import Protocol

from icdserve.rules.document import Document
from icdserve.rules.guidelines import (
    bare_diagnoses,
    combinations,
    dependent_codes,
    excludes,
    explained_symptoms,
    local_conventions,
    poisoning,
    pregnancy,
    releases,
    selection,
    sequencing,
    specificity,
    unassessed,
)
from icdserve.rules.guidelines.details import (
    bilateral,
    diabetes,
    laterality,
    missing_details,
    seventh_character,
    trimester,
)
from icdserve.rules.reporting import (
    claim_order,
    conflicts,
    patient_codes,
    present_on_admission,
    principal_rank,
    questions,
)
from icdserve.rules.state import CodingState


class Guideline(Protocol):
    def apply(self, state: CodingState, document: Document) -> None:
        """Update `state`, given the note in `document`."""


GUIDELINES: tuple[Guideline, ...] = (
    bare_diagnoses,
    releases,
    unassessed,
    poisoning,
    diabetes,
    laterality,
    seventh_character,
    bilateral,
    combinations,
    patient_codes,
    pregnancy,
    trimester,
    releases,  # Again, for the codes that the guidelines above derived.
    specificity,
    explained_symptoms,
    selection,
    local_conventions,
    dependent_codes,
    excludes,
    missing_details,
    present_on_admission,
    principal_rank,
    sequencing,
    claim_order,
    conflicts,
    questions,
)
NOTE_GUIDELINES = GUIDELINES[: GUIDELINES.index(dependent_codes)]
"""Those that run on each note of an encounter; the others need the encounter's final codes."""
_WORDING_GUIDELINES = (
    bare_diagnoses,
    unassessed,
    poisoning,
    laterality,
    seventh_character,
    selection,
    local_conventions,
)
ENCOUNTER_GUIDELINES = tuple(each for each in GUIDELINES if each not in _WORDING_GUIDELINES)
"""Those that run on the merged state of an encounter's notes."""
