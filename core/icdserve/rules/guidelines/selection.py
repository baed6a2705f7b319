"""Give each code its calibrated probability of belonging on the claim, and rank the principal.

The other guidelines code everything that the note affirms. This one demotes what the encounter
does not address. It does nothing in a model without a `Selector`.
"""

from functools import partial

import numpy as np

from icdserve.context.flags import PAST
from icdserve.result import Flag
from icdserve.rules import exclusion_reasons
from icdserve.rules.code_attributes import EXTERNAL, FINDING, STATUS, SYMPTOM
from icdserve.rules.document import Document
from icdserve.rules.mention_score import LINK_OFFSET, NEAR_MISS
from icdserve.rules.selection_features import (
    CANDIDATE,
    CODED,
    EXPLAINED,
    compute_selection_features,
)
from icdserve.rules.selector import MIN_CLAIM_LOGIT
from icdserve.rules.state import CodeAssignment, CodingState

_MIN_ONLY_CODE_LOGIT = -1.0
_COMBINING_RULES = ("combination", "additional_code")


def apply(state: CodingState, document: Document) -> None:
    if document.selector is None:
        return
    if document.is_diagnosis_list:
        # All that it states is on the claim, so a code's probability is that of its link.
        for assignment in (*state.coded.values(), *state.candidates, *state.excluded):
            assignment.logit -= LINK_OFFSET
        return
    assignments, states = list_selectable(state)
    features = compute_selection_features(assignments, states, document)
    claim_logits, principal_logits = (
        document.yielder.run_blocking(partial(forest.compute_logits, features))
        for forest in (document.selector.claim, document.selector.principal)
    )
    logits = claim_logits.tolist()
    max_candidate_logit = min(logits, default=0) + NEAR_MISS
    for candidate in state.candidates:
        candidate.logit = min(candidate.logit - LINK_OFFSET, max_candidate_logit)
    for assignment, logit in zip(assignments, logits, strict=True):
        assignment.logit = logit
    raise_combination_parts(state)

    # That forest gives the odds of being principal for a code that is on the claim.
    principal_logits = -np.logaddexp(0, -principal_logits)
    principal_logits -= np.logaddexp(0, [-each.logit for each in assignments])
    for rank, index in enumerate((-principal_logits).argsort(kind="stable").tolist()):
        assignments[index].principal_rank = rank, 0
    # An encounter has a reason, so the best code needs less if no other is selected.
    min_logit = min(MIN_CLAIM_LOGIT, max([_MIN_ONLY_CODE_LOGIT, *logits]))
    # The coded ones come first, so a symptom's explaining diagnoses are decided before it.
    for assignment, previous_state in zip(assignments, states, strict=True):
        document.yielder.maybe_yield()
        is_selected = assignment.logit >= min_logit
        if previous_state == CODED and not is_selected:
            logit = assignment.logit
            state.demote(assignment, Flag("not_assessed", _explain_demotion(assignment)))
            assignment.logit = logit
        elif previous_state != CODED and is_selected:
            if not state.find_in_ranges(assignment.attributes.explained_by):
                # The result omits the candidates and exclusions of a code that is coded.
                assignment.reason, assignment.flags = "", []
                state.accept(assignment)
            elif previous_state == CANDIDATE:
                assignment.logit = NEAR_MISS


def list_selectable(state: CodingState) -> tuple[list[CodeAssignment], list[int]]:
    """Return the assignments that selection scores, and the state of each."""
    decided = state.coded.keys() | {each.code for each in state.excluded}
    groups = {
        CODED: list(state.coded.values()),
        EXPLAINED: [each for each in state.excluded if each.reason == exclusion_reasons.EXPLAINED],
        CANDIDATE: [
            each
            for each in state.candidates
            if each.mentions and each.mentions[0].logit > NEAR_MISS and each.code not in decided
        ],
    }
    assignments = [each for group in groups.values() for each in group]
    return assignments, [key for key, group in groups.items() for _ in group]


def raise_combination_parts(state: CodingState) -> None:
    """Keep a selected combination with the codes that it was derived from and that it requires."""
    for assignment in reversed(state.coded.values()):
        for flag in assignment.flags:
            if flag.rule in _COMBINING_RULES and assignment.logit >= MIN_CLAIM_LOGIT:
                for part in filter(None, map(state.coded.get, flag.codes)):
                    part.logit = max(part.logit, MIN_CLAIM_LOGIT)


def _explain_demotion(assignment: CodeAssignment) -> str:
    code_flags = assignment.attributes.flags
    if code_flags & FINDING:
        return "It is an incidental finding, which the clinician does not assess."
    if code_flags & SYMPTOM:
        return "It is a symptom that the note mentions but does not assess."
    if code_flags & STATUS or assignment.context & PAST:
        return "It is background history, which this encounter does not address."
    if code_flags & EXTERNAL:
        return "It is not stated as the cause of a condition that is assessed."
    return "The note does not assess it in these words, or states it more specifically elsewhere."
