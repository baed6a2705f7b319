"""Write the model card of an adapted model."""

from typing import NamedTuple

from icdserve.model.artifacts import ModelArtifacts
from icdserve_training.model_card import describe_start_model


class AdaptationSummary(NamedTuple):
    note_count: int
    phrase_count: int
    initial_f1: float
    f1: float
    precision: float
    mean_probability: float
    """Of the accepted codes. This, `f1` and `precision` are cross-validated."""


def render_adapted_card(
    artifacts: ModelArtifacts, start: ModelArtifacts, summary: AdaptationSummary, sources: str
) -> str:
    """Return the card of `artifacts`, adapted from `start` on notes that `sources` describes."""
    adaptation, manifest = artifacts.adaptation, artifacts.manifest
    assert adaptation is not None
    tree_count = len(adaptation.forest.splits) if adaptation.forest else 0
    calibration = (
        "calibrated for notes like the training notes"
        if adaptation.is_calibrated
        else "not calibrated: the training notes were too few or too uniform to confirm them"
    )
    return f"""# A model adapted to {summary.note_count:,} notes

Results are suggestions for a coder to review.

- **Codes:** {len(artifacts.codes):,}, release {manifest.release or "not stated"}.
- **Language:** {manifest.language}
- **Learned:** {summary.phrase_count:,} new phrases, {len(adaptation.replacements):,} replaced \
codes, offsets for {len(adaptation.code_offsets):,} codes and \
{len(adaptation.category_offsets):,} categories, and {tree_count:,} trees.
  `adaptation.json` lists the replacements and offsets.
- **Accuracy:** micro F1 {summary.f1:.3f} on the training notes, and {summary.initial_f1:.3f} \
before adaptation. Accepted codes have a mean probability of {summary.mean_probability:.2f} and \
a precision of {summary.precision:.2f}.
  The offsets, calibration and trees are cross-validated, but phrases and replacements that several
  notes support are not: run `icdserve evaluate` on other notes.

## Sources and terms
- {sources}
- {describe_start_model(start)}

## Limits
- It keeps the coding rules and the limits of the model that it started from.
- Its probabilities are {calibration}.
- Its phrases include words of the training notes. Protect it as you protect them.
"""
