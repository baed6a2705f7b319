"""Write the model card of a trained model."""

from textwrap import indent
from typing import Any

from icdserve.model.artifacts import ModelArtifacts
from icdserve_training.neural.calibration import CalibrationResult
from icdserve_training.recipe import Recipe

_HEAD_DESCRIPTIONS = {
    "trees": "code names, synonyms and phrases of the training notes, with a learned ranker",
    "ngram_matrix": "DCANM's matrix of the names' n-grams",
    "none": "none",
}


def render_model_card(
    artifacts: ModelArtifacts,
    recipe: Recipe,
    corpus_summary: dict[str, Any],
    calibration: CalibrationResult,
    start: ModelArtifacts | None,
) -> str:
    """Return the card as Markdown.

    `corpus_summary` is the content of `corpus.json`, and `start` the model that `recipe.start_from`
    names.
    """
    network = recipe.network
    backbone = "none" if network is None else ", ".join(f"{k} {v}" for k, v in network)
    sources = "\n".join(
        f"- {source}" for source in _list_sources(recipe, corpus_summary["sources"], start)
    )
    return f"""# A model trained on {corpus_summary["notes"]:,} notes

Results are suggestions for a coder to review.

- **Codes:** {len(artifacts.codes):,}, release {artifacts.manifest.release or "not stated"}; \
{len(corpus_summary["labels"]):,} occur in the training notes.
- **Language:** {artifacts.manifest.language}
- **N-gram model:** {_HEAD_DESCRIPTIONS[recipe.ngrams.head]}
- **Backbone:** {backbone}
- **Accuracy:** micro F1 {calibration.f1:.3f} on the held-out training notes, at their best
  threshold. Those notes also decided early stopping and calibration, so the figure is optimistic:
  run `icdserve evaluate` on other notes.

## Sources and terms
{sources}

## Limits
- It follows its training labels, also where they code a negated finding. It has no coding rules.
- Its probabilities are calibrated for notes like those that it was trained on.
- Its vocabulary and phrases come from the training notes. Protect it as you protect them.
"""


def _list_sources(recipe: Recipe, corpus_sources: str, start: ModelArtifacts | None) -> list[str]:
    """Return one entry for each source of the model, with its terms."""
    sources = [corpus_sources]
    if recipe.data.corpus != "mesh":
        sources.append("The code table and any index, under their publishers' terms.")
    if recipe.ngrams.head == "trees" and recipe.ngrams.word_lists:
        sources.append(
            "icdserve's word lists, written by a language model and not reviewed by a coder."
        )
    if start is not None:
        sources.append(describe_start_model(start))
    return sources


def describe_start_model(start: ModelArtifacts) -> str:
    """Return the card's entry for `start`, the model that training started from, with its terms."""
    section = start.card.partition("## Sources and terms\n")[2].partition("\n#")[0].strip()
    return "The model that training started from, whose terms apply too:\n" + indent(
        section or "See that model's card.", "  "
    )
