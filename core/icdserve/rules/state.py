"""A note's code assignments, as the guidelines move them between coded, candidate and excluded."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from icdserve.result import Flag, PresentOnAdmission
from icdserve.rules.code_attributes import CodeAttributes, CodeAttributeTable
from icdserve.rules.code_ranges import CodeRanges, select_in_ranges
from icdserve.rules.mention_score import NEAR_MISS
from icdserve.scoring.merge import Mention
from icdserve.utils.yielding import NO_YIELD, Yielder

_ATTENTION_PER_PART = 3
_MAX_MERGES = 64
"""Later merges into one code add no mentions or flags, since each merge copies all of them."""


@dataclass(slots=True, eq=False)
class CodeAssignment:
    attributes: CodeAttributes
    logit: float
    mentions: list[Mention]
    attention: list[tuple[int, float]]
    principal_rank: tuple[int, int] = (0, 0)
    """Section priority and token index; the likeliest principal diagnosis sorts first."""
    context: int = 0
    """The union of its mentions' context flags."""
    sections: int = 0
    """A bit for each `SectionType` that affirms it; 0 if a guideline derived it."""
    flags: list[Flag] = field(default_factory=list)
    reason: str = ""
    """One of `exclusion_reasons`, once it is excluded."""
    sequence: int = 0
    present_on_admission: PresentOnAdmission | None = None
    onset_mention: Mention | None = None
    """The evidence for `present_on_admission`."""
    merge_count: int = 0

    @property
    def code(self) -> str:
        return self.attributes.code


class PendingQuestion(NamedTuple):
    """A `Question` whose evidence is still in tokens."""

    rule: str
    text: str
    code: str
    options: list[str]
    mentions: list[Mention]


class CodingState:
    def __init__(self, table: CodeAttributeTable, yielder: Yielder = NO_YIELD) -> None:
        self.table = table
        self._yielder = yielder
        self.coded: dict[str, CodeAssignment] = {}
        self.candidates: list[CodeAssignment] = []
        self.excluded: list[CodeAssignment] = []
        self.principal: CodeAssignment | None = None
        self.flags: list[Flag] = []
        """About the whole note."""
        self.questions: list[PendingQuestion] = []
        self.unlinked: list[tuple[str, int]] = []
        """The code and first token of each mention that the note denies as a cause."""
        self.unlinked_pairs: set[frozenset[str]] = set()
        """The pairs of categories that `combinations` derived from those mentions."""
        self._sorted_codes: list[str] = []

    def iterate_coded(self) -> Iterator[CodeAssignment]:
        """Yield the assignments that are coded now, and let other notes run between them.

        The caller may change `coded` meanwhile. A note can have tens of thousands of codes.
        """
        for assignment in list(self.coded.values()):
            self._yielder.maybe_yield()
            yield assignment

    def find_in_ranges(self, ranges: CodeRanges) -> list[CodeAssignment]:
        """Return the coded assignments within `ranges`, sorted by code."""
        self._yielder.maybe_yield()
        if not ranges:
            return []
        return [self.coded[code] for code in select_in_ranges(ranges, self._sorted_codes)]

    def accept(self, assignment: CodeAssignment) -> CodeAssignment:
        """Code `assignment`, or merge it into the one that has its code; return the coded one."""
        self._yielder.maybe_yield()
        existing = self.coded.setdefault(assignment.code, assignment)
        if existing is assignment:
            insort(self._sorted_codes, assignment.code)
        else:
            existing.logit = max(existing.logit, assignment.logit)
            existing.principal_rank = min(existing.principal_rank, assignment.principal_rank)
            existing.context |= assignment.context
            existing.attention = existing.attention or assignment.attention
            existing.sections |= assignment.sections
            existing.merge_count += 1
            if existing.merge_count > _MAX_MERGES:
                return existing
            mentions = [*existing.mentions, *assignment.mentions]
            existing.mentions = _deduplicate_mentions(mentions, existing.logit)
            existing.flags += [flag for flag in assignment.flags if flag not in existing.flags]
        return existing

    def derive(
        self, code: str, parts: Sequence[CodeAssignment], rule: str, reason: str
    ) -> CodeAssignment:
        """Accept `code`, which `rule` infers from `parts`, with their evidence and lowest logit."""
        logit = min(part.logit for part in parts)
        # Each part's best mention comes first, so that the evidence limit drops no part.
        mentions = [mention for part in parts for mention in part.mentions[:1]]
        mentions += [mention for part in parts for mention in part.mentions[1:]]
        context = 0
        for part in parts:
            context |= part.context
        return self.accept(
            CodeAssignment(
                self.table[code],
                logit,
                _deduplicate_mentions(mentions, logit),
                [pair for part in parts for pair in part.attention[:_ATTENTION_PER_PART]],
                min(part.principal_rank for part in parts),
                context,
                flags=[Flag(rule, reason, [part.code for part in parts])],
            )
        )

    def recode(
        self, assignment: CodeAssignment, code: str, rule: str, reason: str
    ) -> CodeAssignment:
        """Replace the code of `assignment` by `code`, and flag it with `rule` and `reason`."""
        self.withdraw(assignment)
        flags = [*assignment.flags, Flag(rule, reason, [assignment.code])]
        return self.accept(replace(assignment, attributes=self.table[code], flags=flags))

    def exclude(self, assignment: CodeAssignment, reason: str, flag: Flag | None = None) -> None:
        """Move `assignment` to the excluded findings, with `reason` and only `flag`."""
        self.withdraw(assignment)
        assignment.reason = reason
        assignment.flags = [flag] if flag else []
        self.excluded.append(assignment)

    def demote(self, assignment: CodeAssignment, flag: Flag | None = None) -> None:
        """Move `assignment` to the candidates, with a logit below the threshold and only `flag`."""
        self.withdraw(assignment)
        assignment.logit = min(assignment.logit, NEAR_MISS + 1 if flag else NEAR_MISS + 1.25)
        assignment.flags = [flag] if flag else []
        self.candidates.append(assignment)

    def withdraw(self, assignment: CodeAssignment) -> None:
        """Remove `assignment` from the coded ones, if it is among them."""
        self._yielder.maybe_yield()
        if self.coded.get(assignment.code) is assignment:
            del self.coded[assignment.code]
            del self._sorted_codes[bisect_left(self._sorted_codes, assignment.code)]


def _deduplicate_mentions(mentions: list[Mention], logit: float) -> list[Mention]:
    """Return one mention for each span, all with `logit`, so that each is shown as evidence."""
    by_span = {(mention.first, mention.last): mention for mention in mentions}
    return [Mention(logit, *mention[1:]) for mention in by_span.values()]
