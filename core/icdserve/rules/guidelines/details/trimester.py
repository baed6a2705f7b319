"""Replace a code of unspecified trimester by the one that the note's weeks or words give."""

from itertools import product

import numpy as np

from icdserve.context.flags import PAST
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState

_TRIMESTERS = ("first", "second", "third")
_ORDINALS = dict(zip((*_TRIMESTERS, "1st", "2nd", "3rd"), _TRIMESTERS * 2, strict=True))
_FIRST_DIGIT = len("O00.")
_UNSPECIFIED = "unspecified trimester"


def apply(state: CodingState, document: Document) -> None:
    pregnancy_codes = state.find_in_ranges(document.conventions.ranges["trimester"])
    unspecified = [each for each in pregnancy_codes if _UNSPECIFIED in each.attributes.name]
    if not unspecified or not (trimester := _find_trimester(state, document)):
        return
    for assignment in unspecified:
        document.yielder.maybe_yield()
        name = assignment.attributes.name.replace(_UNSPECIFIED, f"{trimester} trimester")
        # The trimester's digit is the last one, or precedes a character for the fetus.
        for index, digit in product(range(_FIRST_DIGIT, len(assignment.code)), "0123"):
            code = assignment.code[:index] + digit + assignment.code[index + 1 :]
            if state.table.is_billable(code) and state.table[code].name == name:
                reason = f"The note is of the {trimester} trimester."
                state.recode(assignment, code, "trimester", reason)


def _find_trimester(state: CodingState, document: Document) -> str:
    for assignment in state.find_in_ranges(document.conventions.ranges["gestation_weeks"]):
        if not assignment.context & PAST and (weeks := int(assignment.code[-2:])):
            return _TRIMESTERS[(weeks >= 14) + (weeks >= 28)]
    tokens, terms = document.tokenized.tokens, document.tokenized.ids.terms
    for token in np.flatnonzero(terms[1:] == document.vocabulary.terms.get("trimest", -1)).tolist():
        trimester = _ORDINALS.get(tokens.get_word(token).lower())
        if (
            trimester
            and document.is_affirmed_for_patient(token)
            and not document.contexts[token] & PAST
        ):
            return trimester
    return ""
