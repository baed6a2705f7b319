"""Rank a stay's codes for the choice of its principal diagnosis, which `sequencing` makes."""

from icdserve.note_types import NoteType
from icdserve.rules.code_ranges import contains_code
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState

_RANK_STEP = 1 << 40
"""More than any priority that a section, a note or a model gives."""
_MAX_LABEL_DISTANCE = 6


def apply(state: CodingState, document: Document) -> None:
    """Move `principal_rank` up or down by a label, the lists of `reporting.txt` and the onset."""
    if not document.is_inpatient:
        return
    labels = _find_labels(document)
    labelled = _find_next(state, labels["principal"]) if "principal" in labels else []
    for assignment in labelled:
        assignment.principal_rank = -1, 0
    if document.notes:
        _rank_combinations_by_last_part(state)
    secondary_label = None if labelled else labels.get("secondary")
    ranges = document.reporting.ranges
    for assignment in state.iterate_coded():
        code = assignment.code
        if contains_code(ranges["not_principal"], code):
            steps = 3
        elif assignment.present_on_admission == "N":
            steps = 2
        elif contains_code(ranges["last_choice"], code):
            steps = 1
        elif contains_code(ranges["principal"], code):
            steps = -1
        elif secondary_label is not None and _follows_label(assignment, secondary_label, document):
            steps = 1
        else:
            continue
        priority, token = assignment.principal_rank
        assignment.principal_rank = priority + steps * _RANK_STEP, token


def _rank_combinations_by_last_part(state: CodingState) -> None:
    """Keep diabetes with kidney disease from leading a stay that is for another complication.

    A combination that a code-first note puts before the principal still precedes it.
    """
    for assignment in state.coded.values():
        for flag in assignment.flags:
            if flag.rule == "combination" and not assignment.sections:
                parts = filter(None, map(state.coded.get, flag.codes))
                ranks = (part.principal_rank for part in parts if part.sections)
                assignment.principal_rank = max([assignment.principal_rank, *ranks])


def _find_labels(document: Document) -> dict[str, int]:
    """Return the last token of the last label of each role; an earlier note's do not count."""
    return {
        cue.role: cue.last
        for cue in document.reporting.principal_cues.find_cues(document.tokenized.tokens)
        if (note := document.get_note(cue.first)) is None or note.note_type is NoteType.DISCHARGE
    }


def _find_next(state: CodingState, label: int) -> list[CodeAssignment]:
    """Return the assignments whose mention is the first one shortly after the token `label`."""
    distances = [
        (distance, assignment)
        for assignment in state.iterate_coded()
        for mention in assignment.mentions
        if 0 < (distance := mention.first - label) <= _MAX_LABEL_DISTANCE
    ]
    nearest = min((distance for distance, _ in distances), default=0)
    return [assignment for distance, assignment in distances if distance == nearest]


def _follows_label(assignment: CodeAssignment, label: int, document: Document) -> bool:
    """Return whether the note that has the token `label` mentions `assignment` only after it."""
    start = note.first_token if (note := document.get_note(label)) else 0
    tokens = (each.first for each in assignment.mentions if each.first >= start)
    return min(tokens, default=label) > label
