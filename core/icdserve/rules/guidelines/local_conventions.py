"""Apply the model's `Adaptation`: correct the claim logits, and replace codes by the local ones."""

from collections.abc import Sequence

import numpy as np

from icdserve.result import Flag
from icdserve.rules.adaptation import Adaptation
from icdserve.rules.document import Document
from icdserve.rules.guidelines import releases, selection
from icdserve.rules.mention_score import NEAR_MISS
from icdserve.rules.selection_features import CODED, compute_selection_features
from icdserve.rules.selector import MIN_CLAIM_LOGIT
from icdserve.rules.state import CodeAssignment, CodingState
from icdserve.utils.jit import Array

_RULE = "local_convention"
_MAX_LIST_LOGIT = 3.0
"""Of a code with a negative offset. A link's logit is often higher than any claim logit, so an
offset that was learned on whole notes would not outweigh it."""


def apply(state: CodingState, document: Document) -> None:
    if (adaptation := document.adaptation) is None:
        return
    assignments, states = selection.list_selectable(state)
    inputs = compute_inputs(state, assignments, states)
    offsets = adaptation.compute_offsets([each.code for each in assignments])
    if document.is_diagnosis_list:
        logits = inputs @ adaptation.list_weights
        logits = np.where(offsets < 0, np.minimum(logits, _MAX_LIST_LOGIT), logits) + offsets
    else:
        logits = inputs @ adaptation.note_weights + offsets
        if adaptation.forest is not None:
            features = compute_selection_features(assignments, states, document)
            logits += adaptation.forest.compute_logits(features)
    changes = (logits - inputs[:, 0]).tolist()
    for assignment, logit, change in zip(assignments, logits.tolist(), changes, strict=True):
        if change:
            assignment.logit = logit
    selection.raise_combination_parts(state)
    for assignment, previous_state, change, offset in zip(
        assignments, states, changes, offsets.tolist(), strict=True
    ):
        document.yielder.maybe_yield()
        is_selected = assignment.logit >= MIN_CLAIM_LOGIT
        if previous_state == CODED and change < 0 and not is_selected:
            _demote_assignment(state, assignment)
        elif previous_state != CODED and change > 0 and is_selected:
            # Only evidence about the symptom itself overrides the guideline that excludes it.
            if offset > 0 or not state.find_in_ranges(assignment.attributes.explained_by):
                reason = "The notes that this model was trained on code it in such a context."
                assignment.reason, assignment.flags = "", [Flag(_RULE, reason)]
                state.accept(assignment)
            else:
                assignment.logit = NEAR_MISS
    _replace_codes(state, document, adaptation)


def compute_inputs(
    state: CodingState, assignments: Sequence[CodeAssignment], states: Sequence[int]
) -> Array:
    """Return [assignments, 3]: the inputs that IDENTITY_WEIGHTS describes."""
    rows = []
    for assignment, previous_state in zip(assignments, states, strict=True):
        is_uncoded = previous_state != CODED
        is_explained = is_uncoded and state.find_in_ranges(assignment.attributes.explained_by)
        logit = min(assignment.logit, NEAR_MISS) if is_explained else assignment.logit
        rows.append((logit, 1, is_uncoded))
    return np.array(rows, float).reshape(-1, 3)


def _demote_assignment(state: CodingState, assignment: CodeAssignment) -> None:
    if assignment in state.excluded:  # A symptom that `selection` accepted.
        state.excluded.remove(assignment)
    logit = assignment.logit
    reason = "The notes that this model was trained on leave it uncoded in such a context."
    state.demote(assignment, Flag(_RULE, reason))
    assignment.logit = logit


def _replace_codes(state: CodingState, document: Document, adaptation: Adaptation) -> None:
    replaced = [each for each in state.coded.values() if each.code in adaptation.replacements]
    for assignment in replaced:
        reason = f"The notes that this model was trained on have it in place of {assignment.code}."
        state.recode(assignment, adaptation.replacements[assignment.code], _RULE, reason)
    if replaced:
        releases.apply(state, document)
