"""Give each inpatient code its present-on-admission indicator, with the evidence for it.

The first of these that applies decides:

1. The code is exempt from reporting.
2. A note states the indicator; the most authoritative one counts.
3. A note written on arrival has the condition: Y.
4. A note says that it began during the stay: N.
5. It is chronic, or the reason for the admission, or was first recorded by the next day: Y.
6. It was first recorded later: N; or U if only the discharge summary has it.
"""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

from icdserve.context.cue_finder import Cue
from icdserve.context.flags import AFTER_ADMISSION
from icdserve.note_types import NoteType
from icdserve.result import PresentOnAdmission
from icdserve.rules import exclusion_reasons
from icdserve.rules.code_attributes import get_seventh_character
from icdserve.rules.code_ranges import CATEGORY_LENGTH, contains_code
from icdserve.rules.document import Document
from icdserve.rules.reporting_tables import ReportingTables
from icdserve.rules.state import CodeAssignment, CodingState
from icdserve.scoring.merge import Mention
from icdserve.text.tokenizer import BRACKET, COMMA, LINE, SENTENCE

_STATED: dict[str, PresentOnAdmission] = {"yes": "Y", "no": "N", "unknown": "U"}
_ACTIVE_TREATMENT_CHARACTERS = ("", "A", "B", "C")
_MAX_CUE_DISTANCE = 16
_MAX_ADJACENT_DISTANCE = 2
_MAX_WORKUP_DAYS = 1
_SUPERSEDED = (
    exclusion_reasons.LESS_SPECIFIC,
    exclusion_reasons.COMBINED,
    exclusion_reasons.UNCERTAIN,
    exclusion_reasons.SUPERSEDED,
)


def apply(state: CodingState, document: Document) -> None:
    """Set `present_on_admission` and `onset_mention` on each coded assignment of a stay."""
    if not document.is_inpatient or not state.coded:
        return
    cues = document.reporting.onset_cues.find_cues(document.tokenized.tokens)
    first_mentions = _find_first_mentions(state, document) if len(document.notes) > 1 else {}
    main_assignment = min(state.coded.values(), key=attrgetter("principal_rank"))
    for code, assignment in state.coded.items():
        document.yielder.maybe_yield()
        if is_exempt(code, document.reporting):
            assignment.present_on_admission = "exempt"
            continue
        assignment.present_on_admission, assignment.onset_mention = _decide_indicator(
            assignment,
            document,
            dict(_link_cues(assignment, cues, document)) if cues else {},
            first_mentions.get(code),
            assignment is main_assignment,
        )


def is_exempt(code: str, tables: ReportingTables) -> bool:
    """Return whether `code` is reported without an indicator."""
    is_later = get_seventh_character(code) not in _ACTIVE_TREATMENT_CHARACTERS
    return contains_code(tables.ranges["exempt"], code) or (
        is_later and contains_code(tables.ranges["exempt_later"], code)
    )


def _decide_indicator(
    assignment: CodeAssignment,
    document: Document,
    cued: dict[str, Mention],
    first_mention: Mention | None,
    is_main: bool,
) -> tuple[PresentOnAdmission, Mention | None]:
    """Return the indicator and its evidence, given the `cued` spans of `assignment` by role."""
    role = next((role for role in cued if role in _STATED), "")
    # Context detection reads more forms of denial than the cues do, such as "POA - no".
    denied = (
        each for each in assignment.mentions if document.contexts[each.first] & AFTER_ADMISSION
    )
    if role != "no" and (mention := next(denied, None)):
        return "N", mention
    if role:
        return _STATED[role], cued[role]
    mention = first_mention or next(iter(assignment.mentions), None)
    first_note = document.get_note(mention.first) if mention else None
    # On the first day, an operative or progress note may itself report a new complication.
    is_new = any(document.get_note(each.first) is first_note for each in cued.values())
    if (
        first_note
        and first_note.is_on_arrival
        and not (is_new and first_note.note_type is NoteType.PROGRESS)
    ):
        return "Y", mention
    is_acute = contains_code(document.reporting.ranges["acute"], assignment.code)
    if cued and is_acute and not is_main:
        return "N", next(iter(cued.values()))
    if not first_note or not is_acute or is_main or not document.notes[0].is_on_arrival:
        return "Y", mention
    if first_note.note_type is NoteType.DISCHARGE:
        return "U", mention
    return "Y" if first_note.day <= _MAX_WORKUP_DAYS else "N", mention


def _find_first_mentions(state: CodingState, document: Document) -> dict[str, Mention]:
    """Return, by code, the earliest mention of the condition under any code of its family."""
    independent = document.reporting.ranges["independent"]

    def get_family(code: str) -> str:
        return code if contains_code(independent, code) else code[:CATEGORY_LENGTH]

    earliest: dict[str, Mention] = {}
    superseded = (each for each in state.excluded if each.reason in _SUPERSEDED)
    stated_candidates = (each for each in state.candidates if each.sections)
    for assignment in (*state.coded.values(), *superseded, *stated_candidates):
        if not assignment.mentions:
            continue
        mention = min(assignment.mentions, key=attrgetter("first"))
        codes = [assignment.code]
        if assignment.reason == exclusion_reasons.LESS_SPECIFIC:
            codes += [code for flag in assignment.flags for code in flag.codes]
        for family in map(get_family, codes):
            if family not in earliest or mention.first < earliest[family].first:
                earliest[family] = mention
    first_mentions = {
        code: earliest[family] for code in state.coded if (family := get_family(code)) in earliest
    }
    # A combination code is present on admission only if all of its parts are.
    for code, assignment in state.coded.items():
        for flag in assignment.flags:
            if flag.rule == "combination" and not assignment.sections:
                parts = filter(None, map(earliest.get, map(get_family, flag.codes)))
                if latest := max(parts, key=attrgetter("first"), default=None):
                    first_mentions[code] = latest
    return first_mentions


def _link_cues(
    assignment: CodeAssignment, cues: list[Cue], document: Document
) -> Iterator[tuple[str, Mention]]:
    """Yield the role of each cue that governs a mention, with the span that covers both."""
    for mention in assignment.mentions:
        start = bisect_left(cues, mention.first - _MAX_CUE_DISTANCE, key=attrgetter("last"))
        end = bisect_left(cues, mention.last + _MAX_CUE_DISTANCE, key=attrgetter("first"))
        for cue in cues[start:end]:
            first, last = min(cue.first, mention.first), max(cue.last, mention.last)
            if _governs(cue, mention, document):
                yield cue.role, mention._replace(first=first, last=last)
                if cue.role == "unknown":
                    break  # "unable to determine whether it was present on admission"


def _governs(cue: Cue, mention: Mention, document: Document) -> bool:
    if cue.role == "later_next":
        return cue.first <= mention.first <= cue.last + 1
    follows = cue.first > mention.last
    start, end = (mention.last, cue.first) if follows else (cue.last, mention.first)
    gap = document.token_flags[start + 1 : end + 1]
    if any(each & (SENTENCE | LINE) for each in gap):
        return False
    is_adjacent = len(gap) <= _MAX_ADJACENT_DISTANCE
    if follows:
        # In "pneumonia, AKI, present on admission", the cue governs only the last item.
        return not any(each & COMMA for each in gap[:-1]) and (cue.role in _STATED or is_adjacent)
    if cue.role in ("later", "unknown"):
        return True
    # In "pneumonia (POA), AKI", the cue ends one item and does not govern the next.
    return is_adjacent and not any(each & (COMMA | BRACKET) for each in gap)
