"""Exclude a code when a more specific one, or the current condition, is coded too."""

from collections import defaultdict

from icdserve.context.flags import ADMISSION_REASON
from icdserve.result import Flag
from icdserve.rules import exclusion_reasons
from icdserve.rules.code_attributes import (
    CodeAttributes,
    strip_seventh_character,
)
from icdserve.rules.code_ranges import CATEGORY_LENGTH, contains_code
from icdserve.rules.conventions import Conventions
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState


def apply(state: CodingState, document: Document) -> None:
    index = _NameIndex(state, document.conventions)
    for assignment in state.iterate_coded():
        for other in index.find_candidates(assignment.attributes):
            if other is not assignment and is_more_specific(
                other.attributes, assignment.attributes, document.conventions
            ):
                other.principal_rank = min(other.principal_rank, assignment.principal_rank)
                other.context |= assignment.context & ADMISSION_REASON
                _exclude_for(state, assignment, other, f"{other.code} says the same and more.")
                break
    for assignment in [each for each in state.coded.values() if each.attributes.history]:
        history = state.coded.get(assignment.attributes.history[0])
        if history and not contains_code(document.conventions.ranges["recurrent"], assignment.code):
            categories = {code[:CATEGORY_LENGTH] for flag in history.flags for code in flag.codes}
            if categories == {assignment.code[:CATEGORY_LENGTH]}:
                _exclude_for(state, history, assignment, "The note has it as present.")


class _NameIndex:
    """Indexes coded names by character, so that a name is not compared with its whole block."""

    def __init__(self, state: CodingState, conventions: Conventions) -> None:
        self._state, self._ignored = state, conventions.ignored_name_characters
        self._codes: dict[tuple[str, str], set[str]] = defaultdict(set)
        for assignment in state.iterate_coded() if self._ignored else ():
            for key in self._list_keys(assignment.attributes):
                self._codes[key].add(assignment.code)

    def find_candidates(self, attributes: CodeAttributes) -> list[CodeAssignment]:
        """Return the coded assignments that may be more specific than `attributes`, by code."""
        state, ranges = self._state, attributes.more_specific_candidates
        keys = self._list_keys(attributes) if self._ignored else []
        if not keys or attributes.lateral_variants:
            return state.find_in_ranges(ranges)
        codes = set.intersection(*sorted((self._codes[key] for key in keys), key=len))
        codes.update(each.code for each in state.find_in_ranges(attributes.more_specific))
        coded = (code for code in codes if code in state.coded and contains_code(ranges, code))
        return [state.coded[code] for code in sorted(coded)]

    def _list_keys(self, attributes: CodeAttributes) -> list[tuple[str, str]]:
        block = attributes.code[: CATEGORY_LENGTH - 1]
        return [(block, character) for character in set(attributes.name) - self._ignored]


def _exclude_for(
    state: CodingState, excluded: CodeAssignment, kept: CodeAssignment, reason: str
) -> None:
    flag = Flag("more_specific", reason, [kept.code])
    state.exclude(excluded, exclusion_reasons.LESS_SPECIFIC, flag)


def is_more_specific(one: CodeAttributes, other: CodeAttributes, conventions: Conventions) -> bool:
    """Return whether `one`, among the `more_specific_candidates` of `other`, replaces it."""
    if any(
        f" {side}" in f" {other.name}" and f" {side}" not in f" {one.name}"
        for side in conventions.side_words
    ):
        return False
    if contains_code(other.more_specific, one.code):
        return not contains_code(one.more_specific, other.code) or len(one.name) > len(other.name)
    if other.lateral_variants:
        return strip_seventh_character(one.code) in other.lateral_variants
    ignored = conventions.ignored_name_characters
    return bool(ignored) and set(other.name) - ignored < set(one.name) - ignored
