"""Demote a manifestation or secondary code whose underlying diagnosis is not coded."""

from icdserve.result import Flag
from icdserve.rules.code_attributes import (
    MANIFESTATION,
)
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState


def apply(state: CodingState, document: Document) -> None:
    for assignment in state.iterate_coded():
        if assignment.attributes.flags & MANIFESTATION:
            _check_manifestation(state, assignment)
    for assignment in [each for each in state.coded.values() if each.attributes.adds_to]:
        if not state.find_in_ranges(assignment.attributes.adds_to):
            reason = "It only adds to a diagnosis, and the note has none that it could add to."
            state.demote(assignment, Flag("secondary", reason))


def _check_manifestation(state: CodingState, assignment: CodeAssignment) -> None:
    attributes = assignment.attributes
    causes = [
        each.code
        for each in state.find_in_ranges(attributes.adds_to or attributes.code_first)
        if not each.attributes.flags & MANIFESTATION
    ]
    if causes:
        assignment.flags.append(Flag("manifestation", f"Code {causes[0]} first.", causes[:1]))
    else:
        reason = "An asterisk (manifestation) code cannot stand alone: code its cause first."
        state.demote(assignment, Flag("manifestation", reason))
