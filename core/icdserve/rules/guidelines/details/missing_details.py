"""Flag a code whose side or stage the note does not state."""

from icdserve.result import Flag
from icdserve.rules.code_attributes import (
    UNSTAGED,
    add_seventh_character,
    get_seventh_character,
)
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState


def apply(state: CodingState, document: Document) -> None:
    for assignment in state.iterate_coded():
        if stems := assignment.attributes.lateral_variants:
            character = get_seventh_character(assignment.code)
            codes = [add_seventh_character(stem, character) for stem in stems if stem]
            assignment.flags.append(
                Flag("missing_side", "The note does not say which side.", codes)
            )
        if assignment.attributes.flags & UNSTAGED:
            reason = "The note does not give the stage in full."
            assignment.flags.append(Flag("missing_stage", reason))
