"""Replace a right-sided and a left-sided code by their bilateral code."""

from icdserve.rules.document import Document
from icdserve.rules.state import CodingState


def apply(state: CodingState, document: Document) -> None:
    for right in [each for each in state.coded.values() if each.attributes.contralateral_variants]:
        left_code, bilateral_code = right.attributes.contralateral_variants
        if left_code in state.coded and state.table.is_billable(bilateral_code):
            parts = [right, state.coded[left_code]]
            for part in parts:
                state.withdraw(part)
            state.derive(bilateral_code, parts, "side", "The note names both sides.")
