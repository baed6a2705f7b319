"""Give diabetes of no stated type the type that the note states elsewhere."""

from icdserve.rules import word_classes
from icdserve.rules.code_ranges import CATEGORY_LENGTH, parse_ranges
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState


def apply(state: CodingState, document: Document) -> None:
    for assignment in [each for each in state.coded.values() if each.attributes.typed_variants]:
        typed_codes = [
            code
            for code in assignment.attributes.typed_variants
            if state.find_in_ranges(parse_ranges([code[:CATEGORY_LENGTH]]))
        ]
        if typed_codes and not any(
            document.word_classes[token] & word_classes.TYPE_2
            for mention in assignment.mentions
            for token in range(mention.first, mention.last + 1)
        ):
            reason = "The note gives the type of diabetes elsewhere."
            state.recode(assignment, typed_codes[0], "diabetes_type", reason)
