"""Replace a code of unspecified side by the one for the side that the note states."""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from icdserve.context.flags import CUE
from icdserve.context.sections import PAUSE
from icdserve.rules import word_classes
from icdserve.rules.code_attributes import (
    add_seventh_character,
    get_seventh_character,
)
from icdserve.rules.code_ranges import contains_code
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState
from icdserve.text.tokenizer import BRACKET, COMMA, NUMBER, SENTENCE, SLASH, UPPER, tokenize

_SIDE_NAMES = {
    word_classes.RIGHT: "the right side",
    word_classes.LEFT: "the left side",
    word_classes.BOTH: "both sides",
}
_ABBREVIATIONS = ("r", "l", "od", "os", "ou")
_MAX_DISTANCE = 4
_MIN_SIDE_FRACTION = 0.75


def apply(state: CodingState, document: Document) -> None:
    finder = _SideFinder(document)
    for assignment in [each for each in state.coded.values() if each.attributes.lateral_variants]:
        document.yielder.maybe_yield()
        side = finder.find_adjacent_side(assignment) or finder.find_body_part_side(assignment)
        if not side:
            continue
        side = side if side in _SIDE_NAMES else word_classes.BOTH
        right, left, both = assignment.attributes.lateral_variants
        stem = {word_classes.RIGHT: right, word_classes.LEFT: left}.get(side, both)
        for each in [stem] if stem else (right, left):
            code = add_seventh_character(each, get_seventh_character(assignment.code))
            if state.table.is_billable(code):
                state.recode(assignment, code, "side", f"The note names {_SIDE_NAMES[side]}.")


class _SideFinder:
    """Each method returns a union of the flags RIGHT, LEFT and BOTH, or 0."""

    def __init__(self, document: Document) -> None:
        self._document = document

    def find_adjacent_side(self, assignment: CodeAssignment) -> int:
        """Look in each mention and next to it: "R knee pain", "otalgia, on the left"."""
        document, sides = self._document, 0
        flags, classes = document.token_flags, document.word_classes
        for mention in assignment.mentions:
            start = mention.first
            while (
                start > max(mention.first - _MAX_DISTANCE, 0)
                and not flags[start] & (SENTENCE | COMMA)
                and classes[start - 1] & (word_classes.SIDE | word_classes.FILLER)
            ):
                start -= 1
            for token in range(start, mention.last + 1):
                sides |= self._get_token_side(token)
            for token in range(mention.last + 1, min(mention.last + 1 + _MAX_DISTANCE, len(flags))):
                if flags[token] & SENTENCE or classes[token] & word_classes.CONJUNCTION:
                    break
                if side := self._get_token_side(token):
                    if document.is_affirmed_for_patient(token) < document.is_affirmed_for_patient(
                        mention.last
                    ):
                        break
                    following = token + 1
                    if (
                        following == len(flags)
                        or flags[following] & (SENTENCE | COMMA | BRACKET)
                        or classes[following] & word_classes.POSITION
                        or document.contexts[following] & CUE
                    ):
                        sides |= side
                    break
        return sides

    def find_body_part_side(self, assignment: CodeAssignment) -> int:
        """Look for the side that the whole note nearly always gives to the code's body part."""
        if not self._sides_by_term:
            return 0
        document, counts = self._document, Counter[int]()
        regions = [
            words
            for words, codes in document.conventions.regions
            if contains_code(codes, assignment.code)
        ]
        ids = document.vocabulary.lookup_ids(
            tokenize([" ".join([assignment.attributes.name, *regions])])
        )
        for term in self._sides_by_term.keys() & ids.terms.tolist():
            if not document.term_classes[term] & (word_classes.VAGUE | word_classes.FILLER):
                counts += self._sides_by_term[term]
        min_count = _MIN_SIDE_FRACTION * counts.total()
        return next((side for side, count in counts.items() if count >= min_count), 0)

    def _get_token_side(self, token: int) -> int:
        side: int = self._document.word_classes[token] & word_classes.SIDE
        flags, tokens = self._document.token_flags, self._document.tokenized.tokens
        if side and (word := tokens.get_word(token).lower()) in _ABBREVIATIONS:
            # Not the liters of "2 L" or "mg/L", nor "r/o", "cervical os" or "1 od".
            following_flags = flags[token + 1] if token + 1 < len(flags) else 0
            follows_number = token and flags[token - 1] & NUMBER and not flags[token] & PAUSE
            if (flags[token] | following_flags) & SLASH or (follows_number and word != "r"):
                return 0
            if len(word) > 1 and not flags[token] & UPPER:
                return 0
        return side

    @cached_property
    def _sides_by_term(self) -> dict[int, Counter[int]]:
        """How often each side precedes each term in the note."""
        document = self._document
        flags, classes = document.token_flags, document.word_classes
        terms = document.tokenized.ids.terms.data
        sides: dict[int, Counter[int]] = defaultdict(Counter)
        for token in np.flatnonzero(np.asarray(classes) & word_classes.SIDE).tolist():
            noun = token + 1
            while noun < len(flags) and classes[noun] & word_classes.POSITION:
                noun += 1
            if (
                noun < len(flags)
                and not flags[noun] & (SENTENCE | COMMA)
                and not classes[noun] & word_classes.STOP
                and document.is_affirmed_for_patient(token)
                and (side := self._get_token_side(token))
            ):
                sides[terms[noun]][side] += 1
        return sides
