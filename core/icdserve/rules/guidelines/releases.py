"""Replace each code that is not billable on the service date by its successor or predecessor."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from icdserve.result import Flag
from icdserve.rules import exclusion_reasons
from icdserve.rules.code_attributes import ReleaseTable
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState
from icdserve.scoring.merge import Mention
from icdserve.text.tokenizer import COMMA, SENTENCE

_CUE_START = r"\b(?<!not )"
_MAX_LOOKAHEAD = 20


def apply(state: CodingState, document: Document) -> None:
    if not (releases := state.table.releases):
        return
    day = document.service_date.isoformat()
    # A date outside all releases gets the nearest one, and a flag from `check_service_date`.
    release = next((each for each in reversed(releases) if each["valid_from"] <= day), releases[0])
    invalid = release["replacements"]
    for assignment in [state.coded[code] for code in state.coded if code in invalid]:
        state.withdraw(assignment)
        for replacement in _build_replacements(state, document, release, assignment):
            state.accept(replacement)
        if not invalid[assignment.code]:
            reason = f"{assignment.code} is not billable in {release['name']}; choose another code."
            state.exclude(assignment, exclusion_reasons.NOT_IN_RELEASE, Flag("release", reason))
    for assignments in (state.candidates, state.excluded):
        if not (outdated := [each for each in assignments if each.attributes.code in invalid]):
            continue
        counts, removed = Counter(each.attributes.code for each in assignments), set()
        for assignment in outdated:
            if invalid[assignment.code] or assignments is state.candidates:
                removed.add(assignment)
                counts[assignment.code] -= 1
            for replacement in _build_replacements(state, document, release, assignment):
                if not counts[replacement.code]:
                    counts[replacement.code] = 1
                    assignments.append(replacement)
        assignments[:] = [each for each in assignments if each not in removed]


def _build_replacements(
    state: CodingState, document: Document, release: ReleaseTable, assignment: CodeAssignment
) -> list[CodeAssignment]:
    """Return an assignment for each code of `release` that the mentions of `assignment` select."""
    if not (options := release["replacements"][assignment.code]):
        return []
    document.yielder.maybe_yield()
    mentions_by_code = defaultdict(list)
    for mention in assignment.mentions:
        matches = (code for code, cue in options if cue and _has_cue(document, mention, cue))
        mentions_by_code[next(matches, options[0][0])].append(mention)
    reason = f"It replaces {assignment.code}, which is not billable in {release['name']}."
    if release["provisional"]:
        reason += " `icdserve update` brings that release's new codes and titles."
    flag = Flag("release", reason, [assignment.code])
    return [
        replace(
            assignment,
            attributes=state.table[code],
            mentions=mentions,
            flags=[*assignment.flags, flag],
        )
        for code, mentions in (mentions_by_code or {options[0][0]: []}).items()
    ]


def _has_cue(document: Document, mention: Mention, cue: str) -> bool:
    """Return whether the pattern `cue` matches in `mention` or an adjacent word of its clause."""
    tokens, flags = document.tokenized.tokens, document.token_flags
    first, last = mention.first, mention.last
    if first > 0 and not flags[first] & (SENTENCE | COMMA):
        first -= 1
    if last + 1 < len(flags) and not flags[last + 1] & (SENTENCE | COMMA):
        last += 1
    text, start = tokens.texts[tokens.sections[first]], int(tokens.starts[first])
    # The match may run past the last word, so that a cue can look ahead.
    end = int(tokens.ends[last])
    pattern = re.compile(f"{_CUE_START}(?:{cue})", re.IGNORECASE)
    match = pattern.search(text, start, end + _MAX_LOOKAHEAD)
    return match is not None and match.start() < end
