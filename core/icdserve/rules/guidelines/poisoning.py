"""Code a named drug's poisoning or adverse effect, and a poisoning's intent (I.C.19.e)."""

from collections.abc import Collection

import numpy as np

from icdserve.rules import word_classes as words
from icdserve.rules.assertion import add_finding
from icdserve.rules.code_attributes import POISONING, add_seventh_character, strip_seventh_character
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState
from icdserve.scoring.merge import Finding, Mention
from icdserve.text.tokenizer import COMMA, NUMBER, SENTENCE

_ACCIDENTAL, _SELF_HARM, _ADVERSE_EFFECT = "1", "2", "5"
_TRIGGERS = words.POISONING | words.INTAKE | words.ADVERSE | words.CAUSE
_MAX_DISTANCE, _MAX_OTHER_WORDS = 10, 3
_LOGIT = 3.0


def apply(state: CodingState, document: Document) -> None:
    drug_tokens = np.flatnonzero(np.asarray(document.word_classes) & words.DRUG).tolist()
    found = []
    for token in drug_tokens:
        document.yielder.maybe_yield()
        found.append((token, _find_trigger(document, token)))
    if found := [(token, trigger) for token, trigger in found if trigger >= 0]:
        _add_drug_codes(state, document, found)
    for assignment in [each for each in state.coded.values() if each.attributes.flags & POISONING]:
        document.yielder.maybe_yield()
        is_self_harm = any(
            document.get_sentence_classes(mention.first) & words.SELF_HARM
            for mention in assignment.mentions
        )
        code = _set_intent(assignment.code, _SELF_HARM)
        if is_self_harm and code != assignment.code and state.table.is_billable(code):
            state.recode(assignment, code, "intent", "The note says that it was intentional.")


def _add_drug_codes(state: CodingState, document: Document, found: list[tuple[int, int]]) -> None:
    """Add a code for each (drug token, trigger token) in `found` that states an event."""
    by_token = {
        token: assignment
        for assignment in state.iterate_coded()
        for mention in assignment.mentions
        for token in range(mention.first, mention.last + 1)
    }
    findings = []
    for drug, trigger in found:
        document.yielder.maybe_yield()
        intent = _find_intent(document, trigger, by_token.keys())
        code = _set_intent(state.table.drugs[document.tokenized.ids.terms[drug]], intent)
        if not intent or not state.table.is_billable(code):
            continue
        matched = filter(None, (by_token.get(drug), by_token.get(trigger)))
        poisonings = [each for each in matched if each.attributes.flags & POISONING]
        if poisonings and intent == _ADVERSE_EFFECT:
            continue  # "Acetaminophen toxicity" is listed as a poisoning.
        for other in poisonings:
            state.withdraw(other)  # A phrase's code, which may not name the drug.
        first, last = sorted((drug, trigger))
        mention = Mention(_LOGIT, _LOGIT, first, last, drug, 1 | 1 << last - first, 0)
        findings.append(Finding(state.table.get_index(code), _LOGIT, [mention], []))
    for finding in findings:
        add_finding(state, document, finding, _LOGIT)


def _find_trigger(document: Document, drug: int) -> int:
    """Return the nearest token of `_TRIGGERS` in the clause or drug list of `drug`, or -1."""
    flags, classes = document.token_flags, document.word_classes
    for step in (-1, 1):
        other_count = 0
        for token in range(drug + step, drug + step * _MAX_DISTANCE, step):
            if not 0 <= token < len(flags) or other_count > _MAX_OTHER_WORDS:
                break
            boundary = flags[token + (step < 0)]
            if boundary & SENTENCE or (
                other_count and (boundary & COMMA or classes[token] & words.DRUG)
            ):
                break
            if classes[token] & _TRIGGERS and not classes[token] & words.CAUSE:
                return token
            if classes[token] & words.CAUSE and step < 0 and not other_count:
                return token
            is_other = not classes[token] & (words.STOP | words.DRUG) and not flags[token] & NUMBER
            other_count += is_other
    return -1


def _find_intent(document: Document, trigger: int, coded_tokens: Collection[int]) -> str:
    """Return the intent character that `trigger` and its sentence state, or ""."""
    if not document.is_affirmed_for_patient(trigger):
        return ""
    classes, in_sentence = document.word_classes, document.get_sentence_classes(trigger)
    has_intent = in_sentence & (words.ACCIDENTAL | words.SELF_HARM)
    if in_sentence & words.POISONING or (has_intent and not classes[trigger] & words.CAUSE):
        return _ACCIDENTAL
    if classes[trigger] & words.ADVERSE:
        return _ADVERSE_EFFECT
    # A finding must come directly before "due to" or "a side effect of".
    previous = trigger - 1
    while (
        previous > max(trigger - _MAX_DISTANCE, 0)
        and previous not in coded_tokens
        and classes[previous] & (words.STOP | words.POSITION)
    ):
        previous -= 1
    return _ADVERSE_EFFECT if classes[trigger] & words.CAUSE and previous in coded_tokens else ""


def _set_intent(code: str, intent: str) -> str:
    """Return `code` with `intent` as the last character of its stem."""
    return add_seventh_character(strip_seventh_character(code)[:-1] + intent, code[-1])
