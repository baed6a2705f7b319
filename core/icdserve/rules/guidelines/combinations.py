"""Add combination codes, and the additional codes that they require."""

from icdserve.result import Flag
from icdserve.rules import exclusion_reasons
from icdserve.rules.code_attributes import CombinationPart
from icdserve.rules.code_ranges import CATEGORY_LENGTH
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState

_MAX_UNLINKED_MENTIONS = 16


def apply(state: CodingState, document: Document) -> None:
    state.unlinked_pairs |= _find_unlinked_pairs(state, document)
    pending = {index for each in state.coded.values() for index in each.attributes.combinations}
    while pending:
        pending.remove(index := min(pending))
        if combined := _apply_combination(state, *state.table.combinations[index]):
            pending.update(later for later in combined.attributes.combinations if later > index)


def _find_unlinked_pairs(state: CodingState, document: Document) -> set[frozenset[str]]:
    """Return the pairs of categories that the note says are unrelated (guideline I.A.15)."""
    pairs = set()
    for code, token in state.unlinked[:_MAX_UNLINKED_MENTIONS]:
        sentence = document.find_sentence(token)
        # "This is unrelated to hypertension" refers to the sentence before.
        for tokens in (sentence, document.find_sentence(max(sentence.start - 1, 0))):
            others = {
                each.code[:CATEGORY_LENGTH]
                for each in state.iterate_coded()
                if any(mention.first in tokens for mention in each.mentions)
            } - {code[:CATEGORY_LENGTH]}
            pairs |= {frozenset((code[:CATEGORY_LENGTH], other)) for other in others}
            if others:
                break
    return pairs


def _apply_combination(
    state: CodingState,
    code: str,
    required_parts: list[CombinationPart],
) -> CodeAssignment | None:
    """Derive `code` if `state` satisfies all `required_parts`, and return its assignment."""
    parts, replaced = [], []
    # The first part is known to have been coded, so the others are likelier to fail.
    for ranges, is_replaced, must_be_absent in reversed(required_parts):
        matches = state.find_in_ranges(ranges)
        if bool(matches) == must_be_absent:
            return None
        if is_replaced:
            replaced += [each for each in matches if each.code != code]
        parts += matches[:1]
    parts.reverse()
    if any(
        pair <= {part.code[:CATEGORY_LENGTH] for part in parts} for pair in state.unlinked_pairs
    ):
        return None
    *earlier, last = (part.code for part in parts)
    listing = f"{', '.join(earlier)} and {last}" if earlier else last
    if len(parts) == 1:
        derived = state.derive(
            code, parts, "additional_code", f"{listing} needs this code with it."
        )
        priority, token = derived.principal_rank
        derived.principal_rank = priority, token + 1
    elif code in state.coded and not replaced:
        return None
    else:
        derived = state.derive(code, parts, "combination", f"A combination code for {listing}.")
    for assignment in replaced:
        flag = Flag("combination", f"{code} includes it.", [code])
        state.exclude(assignment, exclusion_reasons.COMBINED, flag)
    return derived
