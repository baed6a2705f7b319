"""Choose an injury's seventh character from the sentences that mention it."""

from icdserve.context.flags import FOLLOW_UP
from icdserve.result import Flag
from icdserve.rules import word_classes
from icdserve.rules.code_attributes import (
    get_seventh_character,
)
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState

_ADJACENT_DISTANCE = 4
# In order of precedence.
_CHARACTERS_BY_WORD_CLASS = (
    (word_classes.SEQUELA, "S", "a sequela"),
    (word_classes.NONUNION, "K", "nonunion"),
    (word_classes.MALUNION, "P", "malunion"),
    (word_classes.DELAYED, "G", "delayed healing"),
)


def apply(state: CodingState, document: Document) -> None:
    for assignment in list(state.coded.values()):
        if get_seventh_character(assignment.code) != "A":
            continue
        document.yielder.maybe_yield()
        for character, description in _list_choices(assignment, document):
            if state.table.is_billable(code := assignment.code[:-1] + character):
                reason = f"The seventh character is {character}: the note describes {description}."
                state.recode(assignment, code, "seventh_character", reason)
                break
        else:
            reason = (
                "The seventh character is A: the note does not say that this is a later encounter."
            )
            assignment.flags.append(Flag("seventh_character", reason))


def _list_choices(assignment: CodeAssignment, document: Document) -> list[tuple[str, str]]:
    """Return the characters that the note supports, with descriptions, by precedence."""
    in_sentence = adjacent = 0
    for mention in assignment.mentions:
        sentence = document.find_sentence(mention.first)
        in_sentence |= document.get_affirmed_classes(sentence)
        start = max(sentence.start, mention.first + 1 - _ADJACENT_DISTANCE)
        adjacent |= document.get_affirmed_classes(
            range(start, min(sentence.stop, mention.last + 2))
        )
    choices = [
        (character, description)
        for word_class, character, description in _CHARACTERS_BY_WORD_CLASS
        if in_sentence & word_class
    ]
    if assignment.context & FOLLOW_UP:
        choices.append(("D", "a subsequent encounter"))
    if adjacent & word_classes.OPEN:
        choices.append(("B", "an open fracture"))
    return choices
