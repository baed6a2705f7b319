"""Where the note has a conclusion, demote findings that it only records."""

from icdserve.context.flags import ONGOING, SectionType
from icdserve.result import Flag
from icdserve.rules import exclusion_reasons, word_classes
from icdserve.rules.code_attributes import (
    CANCER,
    ENCOUNTER,
    EPISODE,
    FINDING,
    STATUS,
    SYMPTOM,
)
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState

_OBSERVATION_SECTIONS = 1 << SectionType.EXAM | 1 << SectionType.REVIEW
_TREATMENT_SECTIONS = 1 << SectionType.MEDICATIONS | 1 << SectionType.PLAN


def apply(state: CodingState, document: Document) -> None:
    if document.selector and not document.is_diagnosis_list:
        return  # `selection` decides instead.
    stated = [each for each in state.coded.values() if each.sections]
    all_sections = 0
    for assignment in stated:
        all_sections |= assignment.sections
    discharge = all_sections & 1 << SectionType.DISCHARGE
    is_complete = bool(discharge) and document.conventions.complete_discharge_list
    conclusions = discharge or 1 << SectionType.ADMISSION
    if not is_complete:
        conclusions |= 1 << SectionType.ASSESSMENT
    if not all_sections & conclusions:
        return
    for assignment in stated:
        document.yielder.maybe_yield()
        flags, sections = assignment.attributes.flags, assignment.sections
        if sections & conclusions or (flags & STATUS and not flags & (ENCOUNTER | FINDING)):
            continue
        has_history_code = any(code in state.coded for code in assignment.attributes.history)
        if has_history_code and flags & EPISODE and not assignment.context & ONGOING:
            state.exclude(assignment, exclusion_reasons.PAST)
            continue
        incidental = _OBSERVATION_SECTIONS | _TREATMENT_SECTIONS * bool(flags & SYMPTOM)
        if is_complete or (discharge and sections == 1 << SectionType.ADMISSION):
            reason = "It is not among the discharge diagnoses."
        elif flags & FINDING or not sections & ~incidental or _is_test_result(assignment, document):
            reason = "It is recorded, but not assessed."
        elif flags & ENCOUNTER and not sections & 1 << SectionType.COMPLAINT:
            reason = "It is not given as a reason for the visit."
        elif flags & (EPISODE | CANCER | SYMPTOM) == EPISODE and not document.is_inpatient:
            reason = "The assessment does not name it, so it may be over."
        else:
            continue
        state.demote(assignment, Flag("not_assessed", reason))


def _is_test_result(assignment: CodeAssignment, document: Document) -> bool:
    """Return whether a word such as "showed" precedes the only mention of `assignment`."""
    first = assignment.mentions[0].first
    preceding = range(document.find_sentence(first).start, first)
    is_result = document.get_affirmed_classes(preceding) & word_classes.RESULT
    return len(assignment.mentions) == 1 and bool(is_result)
