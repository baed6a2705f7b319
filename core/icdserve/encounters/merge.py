"""Merge the coding states of an encounter's notes; later and more authoritative notes decide.

1. Reduce each note's state to statements about codes. Combination codes are taken apart, so that
   the guidelines can derive them again from the parts that remain.
2. A code is excluded if a note denies it after the last one that affirms it.
3. With a discharge summary, a code that it omits stays only if it adds detail to one of its
   codes, or is more than a working diagnosis.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import zip_longest
from math import inf
from operator import attrgetter
from typing import NamedTuple

from icdserve.context.flags import UNCERTAIN
from icdserve.encounters.prominence import compute_prominence
from icdserve.note_types import NoteType
from icdserve.result import Flag
from icdserve.rules import exclusion_reasons
from icdserve.rules.code_attributes import (
    CANCER,
    EXTERNAL,
    FINDING,
    STATUS,
    SYMPTOM,
)
from icdserve.rules.code_ranges import CATEGORY_LENGTH, contains_code
from icdserve.rules.document import Document
from icdserve.rules.guidelines.specificity import is_more_specific
from icdserve.rules.state import CodeAssignment, CodingState, PendingQuestion
from icdserve.scoring.merge import Mention

_AUTHORITY = {
    NoteType.ANCILLARY: 0,
    NoteType.EMERGENCY: 1,
    NoteType.ADMISSION: 2,
    NoteType.PROGRESS: 3,
    NoteType.DISCHARGE: 4,
}
_DERIVING_RULES = ("combination", "additional_code")
_REPLACED = (exclusion_reasons.COMBINED, exclusion_reasons.LESS_SPECIFIC)
_DENIED = (exclusion_reasons.NEGATED, exclusion_reasons.RULED_OUT)
_MAX_REPLACEMENT_DEPTH = 3
_MIN_LOGIT = 0.0
_PRIORITY_SCALE = 1 << 20
_OTHER_NOTES_WEIGHT = 0.5
"""They cannot overturn a code that the best note both ranks and lists first."""


class _Status(IntEnum):
    """What a note says about a code."""

    CODED = 0
    UNCERTAIN = 1
    UNASSESSED = 2
    """Affirmed, but not put on the note's claim."""
    DENIED = 3
    OTHER = 4


class _Statement(NamedTuple):
    rank: int
    """The note's rank by authority and then recency, from 0."""
    note_index: int
    note_type: NoteType
    status: _Status
    assignment: CodeAssignment
    prominence: float
    """Up to 1, for a code that the note both ranks and lists first."""

    @property
    def code(self) -> str:
        return self.assignment.attributes.code

    @property
    def name(self) -> str:
        return self.assignment.attributes.name

    @property
    def is_unspecified(self) -> bool:
        return "unspecified" in self.name.lower()

    @property
    def is_affirmed(self) -> bool:
        return self.status <= _Status.UNCERTAIN

    @property
    def is_unassessed(self) -> bool:
        return self.status is _Status.UNASSESSED


def merge_states(states: Sequence[CodingState], document: Document) -> CodingState:
    """Return the state of the joined `document`, given the `states` of its notes, oldest first."""
    notes = document.notes
    order = sorted(range(len(notes)), key=lambda i: (_AUTHORITY[notes[i].note_type], i))
    statements: dict[str, list[_Statement]] = defaultdict(list)
    merged = CodingState(states[0].table, document.yielder)
    # Each further note is a further chance of a false code, so the threshold is higher.
    min_logit = _MIN_LOGIT if document.selector and len(notes) > 1 else -inf
    for rank, index in enumerate(reversed(order)):
        document.yielder.maybe_yield()
        merged.flags += [flag for flag in states[index].flags if flag not in merged.flags]
        merged.unlinked_pairs |= states[index].unlinked_pairs
        pairs = list(_list_statements(states[index]))
        prominence = compute_prominence(
            [a for status, a in pairs if status <= _Status.UNCERTAIN], document
        )
        for status, assignment in pairs:
            if status <= _Status.UNCERTAIN and assignment.logit < min_logit:
                status = _Status.UNASSESSED
            note_type = notes[index].note_type
            statement = _Statement(
                rank, index, note_type, status, assignment, prominence[assignment]
            )
            statements[assignment.code].append(statement)
    merger = _Merger(merged, document, statements)
    for code_statements in statements.values():
        document.yielder.maybe_yield()
        merger.decide_code(code_statements)
    return merged


def _list_statements(state: CodingState) -> Iterator[tuple[_Status, CodeAssignment]]:
    """Yield at most one status and assignment for each code of `state`."""
    # A combination is derived again at its least probable part's logit.
    for combination in reversed(state.coded.values()):
        codes = (c for flag in combination.flags if flag.rule == "combination" for c in flag.codes)
        for part in filter(None, map(state.coded.get, codes)):
            part.logit = max(part.logit, combination.logit)
    excluded = {each.code: each for each in state.excluded}
    seen = set()
    for assignment in (*state.coded.values(), *state.excluded, *state.candidates):
        code, reason = assignment.code, assignment.reason
        if code in seen:
            continue
        seen.add(code)
        affirmed = _Status.UNCERTAIN if assignment.context & UNCERTAIN else _Status.CODED
        if state.coded.get(code) is assignment:
            if assignment.sections or all(f.rule not in _DERIVING_RULES for f in assignment.flags):
                yield affirmed, assignment
        elif reason in _DENIED:
            yield _Status.DENIED, assignment
        elif reason not in _REPLACED:
            is_stated = assignment.sections and reason in ("", exclusion_reasons.EXPLAINED)
            yield _Status.UNASSESSED if is_stated else _Status.OTHER, assignment
        elif assignment.sections and (
            replacement := _find_replacement(assignment, state, excluded)
        ):
            rank, logit = replacement.principal_rank, replacement.logit
            yield (
                affirmed,
                replace(assignment, logit=logit, principal_rank=rank, flags=[], reason=""),
            )
        elif assignment.sections:
            yield _Status.UNASSESSED, assignment


def _find_replacement(
    assignment: CodeAssignment, state: CodingState, excluded: dict[str, CodeAssignment]
) -> CodeAssignment | None:
    """Return the coded assignment that replaced `assignment`, directly or through others."""
    for _ in range(_MAX_REPLACEMENT_DEPTH):
        code = next((code for flag in assignment.flags for code in flag.codes), "")
        if code in state.coded:
            return state.coded[code]
        assignment = excluded.get(code, assignment)
    return None


class _Merger:
    """Adds each code to `state` as coded, a candidate or excluded."""

    def __init__(
        self, state: CodingState, document: Document, statements: dict[str, list[_Statement]]
    ) -> None:
        self._state, self._document = state, document
        self._ranges = document.reporting.ranges
        self._has_summary = any(each.note_type is NoteType.DISCHARGE for each in document.notes)
        self._questioned: set[str] = set()
        self._by_category: dict[str, list[_Statement]] = defaultdict(list)
        self._general: list[list[_Statement]] = []
        """For each code that another can refine: its denials, and the deciding note's statement."""
        for code, code_statements in statements.items():
            self._by_category[code[:CATEGORY_LENGTH]] += code_statements
            general = [
                each
                for each in code_statements
                if each.assignment.attributes.more_specific_candidates
                and (each.status is _Status.DENIED or (each.rank == 0 and each.is_affirmed))
            ]
            self._general += [general] if general else []

    def decide_code(self, statements: list[_Statement]) -> None:
        """Decide the code of `statements`, which are sorted by rank."""
        state = self._state
        affirmations = [each for each in statements if each.is_affirmed]
        if not affirmations:
            assignment = statements[0].assignment
            (state.excluded if assignment.reason else state.candidates).append(assignment)
            return
        best = affirmations[0]
        assignment = _combine_statements(
            [*affirmations, *(s for s in statements if s.is_unassessed)]
        )
        assignment.principal_rank = self._compute_principal_rank(best)
        general = [
            each for group in self._general if self._is_refinement(best, group[0]) for each in group
        ]
        if self._apply_denials(assignment, affirmations, [*statements, *general]):
            return
        is_past = statements[0].assignment.reason == exclusion_reasons.PAST
        if best.rank == 0:
            state.accept(assignment)
        elif is_past and assignment.attributes.flags & CANCER:
            flag = Flag("encounter", "A later or more authoritative note has it as past.")
            state.exclude(assignment, exclusion_reasons.PAST, flag)
        elif best.status is _Status.UNCERTAIN and self._is_omitted_later(best):
            reason = "It was uncertain, and the deciding note does not have it."
            state.exclude(assignment, exclusion_reasons.UNCERTAIN, Flag("encounter", reason))
        elif rival := self._find_rival(best, affirmations):
            if not best.is_unspecified:
                text = f"The notes differ: {rival.name}, or {best.name}?"
                self._add_question(text, rival, best, [assignment.code])
            flag = Flag("encounter", "A later or more authoritative note differs.", [rival.code])
            state.exclude(assignment, exclusion_reasons.SUPERSEDED, flag)
        elif any(each.is_affirmed for each in general) or self._is_reportable(best, statements):
            state.accept(assignment)
        else:
            reason = "No later note of a treating clinician confirms it."
            state.demote(assignment, Flag("not_confirmed", reason))

    def _compute_principal_rank(self, best: _Statement) -> tuple[int, int]:
        """Rank by the prominence in the best note, and that of its category in the others."""
        support: dict[int, float] = defaultdict(float)
        related = self._by_category[best.code[:CATEGORY_LENGTH]]
        # A higher-ranked note may have the condition under a code that is below the threshold.
        doubtful = (each for each in related if each.is_unassessed and each.prominence)
        best = min([best, *doubtful], key=attrgetter("rank"))
        for each in related:
            if each.is_affirmed and each.rank > best.rank:
                support[each.rank] = max(support[each.rank], each.prominence)
        mean_support = sum(support.values()) / max(len(self._document.notes) - 1, 1)
        score = best.prominence + _OTHER_NOTES_WEIGHT * mean_support
        return round((2 * best.rank + 2 - score) * _PRIORITY_SCALE), 0

    def _is_refinement(self, specific: _Statement, general: _Statement) -> bool:
        one, other = specific.assignment.attributes, general.assignment.attributes
        # By its title, "with withdrawal, unspecified" can seem to refine "uncomplicated".
        is_vaguer_sibling = one.code == other.code[:-1] + "9" and specific.is_unspecified
        return (
            one is not other
            and not is_vaguer_sibling
            and contains_code(other.more_specific_candidates, one.code)
            and is_more_specific(one, other, self._document.conventions)
        )

    def _apply_denials(
        self, assignment: CodeAssignment, affirmations: list[_Statement], related: list[_Statement]
    ) -> bool:
        """Exclude `assignment` and return True if a denial among `related` prevails."""
        best, note_indices = affirmations[0], [each.note_index for each in affirmations]
        earliest, latest = min(note_indices), max(note_indices)
        is_symptom = assignment.attributes.flags & SYMPTOM
        for denial in related:
            # "No fever today" does not cancel yesterday's fever.
            is_ruled_out = denial.assignment.reason == exclusion_reasons.RULED_OUT
            if denial.status is not _Status.DENIED or (is_symptom and not is_ruled_out):
                continue
            if denial.note_index <= earliest:
                continue
            is_certain = best.status is _Status.CODED
            prevails = (
                denial.note_index > latest
                and (best.note_type is not NoteType.DISCHARGE or denial.rank < best.rank)
                and (denial.note_type is not NoteType.ANCILLARY or not is_certain)
            )
            if is_certain and prevails != is_ruled_out and denial.note_index != latest:
                text = f"One note has this and another denies it. Does it apply ({best.name})?"
                self._add_question(text, denial, best, [])
            if prevails:
                assignment.mentions = _join_mentions([denial.assignment, assignment])
                flag = Flag("encounter", "A later note denies it.")
                self._state.exclude(assignment, denial.assignment.reason, flag)
                return True
        return False

    def _is_omitted_later(self, best: _Statement) -> bool:
        """Return whether a later note would list the uncertain diagnosis if it still held."""
        return self._has_summary or best.note_type is not NoteType.PROGRESS

    def _find_rival(self, best: _Statement, affirmations: list[_Statement]) -> _Statement | None:
        """Return a higher-ranked note's statement of another type, stage or side of the code."""
        ranks = {each.rank for each in affirmations}
        is_independent = contains_code(self._ranges["independent"], best.code)
        for other in self._by_category[best.code[:CATEGORY_LENGTH]]:
            if other.rank >= best.rank or other.rank in ranks or not other.is_affirmed:
                continue
            adds_detail = other.is_unspecified and not best.is_unspecified
            if adds_detail or self._is_refinement(best, other) or self._is_refinement(other, best):
                continue
            if not is_independent or self._remove_side(best.name) == self._remove_side(other.name):
                return other
        return None

    def _remove_side(self, name: str) -> list[str]:
        return [word for word in name.split() if word not in self._document.conventions.side_words]

    def _is_reportable(self, best: _Statement, statements: list[_Statement]) -> bool:
        """Return whether a code that the deciding note does not put on its claim is reportable."""
        if not self._document.is_inpatient:
            return True
        if best.note_type is NoteType.ANCILLARY:
            return False
        if not self._has_summary:
            return True
        flags = best.assignment.attributes.flags
        if statements[0].rank == 0 and statements[0].is_unassessed:
            return best.note_type is NoteType.PROGRESS or not flags & SYMPTOM
        if self._document.conventions.complete_discharge_list:
            return bool(flags & STATUS)
        if flags & (SYMPTOM | FINDING):
            return False
        is_acute = contains_code(self._ranges["acute"], best.code) and not flags & EXTERNAL
        return best.note_type is NoteType.PROGRESS or not is_acute

    def _add_question(
        self, text: str, one: _Statement, other: _Statement, options: list[str]
    ) -> None:
        if other.code in self._questioned:
            return
        self._questioned.add(other.code)
        mentions = _join_mentions([one.assignment, other.assignment])
        code = one.code if options else other.code
        self._state.questions.append(
            PendingQuestion("contradiction", text, code, options, mentions)
        )


def _combine_statements(statements: list[_Statement]) -> CodeAssignment:
    """Return the first statement's assignment with the evidence and the highest logit of all."""
    first = statements[0].assignment
    first.logit = max(each.assignment.logit for each in statements if each.is_affirmed)
    if len(statements) == 1:
        return first
    return replace(first, mentions=_join_mentions([each.assignment for each in statements]))


def _join_mentions(assignments: list[CodeAssignment]) -> list[Mention]:
    """Return each assignment's best mention first, all with one logit, so that each is shown."""
    logit = assignments[0].logit
    rows = zip_longest(*(each.mentions for each in assignments))
    return [Mention(logit, *mention[1:]) for row in rows for mention in row if mention]
