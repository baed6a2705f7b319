"""Tabulate mentions and assignments as the serving path does, and fit the forests to them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import lightgbm
import numpy as np

from icdserve.backbone.engine import BackboneOutputs
from icdserve.learned.mention_features import CODE, FIRST, IS_SCORED, LAST
from icdserve.learned.mention_scorer import attach_tags
from icdserve.model.model import Model, PreprocessedNote
from icdserve.rules.code_attributes import CodeAttributeTable, strip_seventh_character
from icdserve.rules.code_ranges import CATEGORY_LENGTH
from icdserve.rules.engine import RuleEngine
from icdserve.rules.guidelines import GUIDELINES, selection, unassessed
from icdserve.rules.selection_features import compute_selection_features
from icdserve.scoring.forest import Forest
from icdserve.scoring.tree_ranker import DEPTH
from icdserve.utils.jit import Array
from icdserve.utils.yielding import NO_YIELD
from icdserve_training.ngram.boosting import convert_trees_to_arrays
from icdserve_training.pretrained.labelled_notes import LabelledNote
from icdserve_training.pretrained.tagger_training import find_token_range


class TaggedNote(NamedTuple):
    labelled: LabelledNote
    preprocessed: PreprocessedNote
    outputs: list[BackboneOutputs]


class Rows(NamedTuple):
    features: Array
    labels: Array


def concatenate_rows(parts: Iterable[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def fit_forest(rows: Rows, tree_count: int, leaf_count: int, learning_rate: float = 0.06) -> Forest:
    """Return `tree_count` boosted trees for the binary labels of `rows`."""
    parameters = {
        "objective": "binary",
        "max_depth": DEPTH,
        "num_leaves": leaf_count,
        "learning_rate": learning_rate,
        "min_data_in_leaf": 15,
        "lambda_l2": 10.0,
        "feature_fraction": 0.4,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "max_bin": 63,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }
    booster = lightgbm.train(parameters, lightgbm.Dataset(*rows), tree_count)
    return Forest(
        *convert_trees_to_arrays(
            [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
        )
    )


def tabulate_mentions(model: Model, table: CodeAttributeTable, note: TaggedNote) -> Rows:
    """Return the scored (mention, code) pairs of `note`, labelled by whether the code is right.

    Pairs within a denied or hypothetical span are left out, since it has no labelled code.
    """
    assert model.mention_scorer is not None
    labelled, preprocessed, outputs = note
    tokenized = attach_tags(preprocessed.tokenized, preprocessed.scored, outputs, NO_YIELD)
    mention_indices = np.full(len(tokenized.contexts), -1)
    for index, mention in enumerate(labelled.mentions):
        mention_indices[find_token_range(tokenized.tokens, mention)] = index
    parts = []
    tables = model.mention_scorer.tabulate_windows(tokenized, preprocessed.scored, outputs)
    for window, (pairs, features) in zip(preprocessed.scored, tables, strict=True):
        rows, labels = [], []
        for row in np.flatnonzero(pairs[:, IS_SCORED]):
            indices = mention_indices[
                window.start + pairs[row, FIRST] : window.start + pairs[row, LAST] + 1
            ]
            gold_codes = {labelled.mentions[index].code for index in indices if index >= 0}
            if "" not in gold_codes:
                rows.append(row)
                labels.append(
                    _leads_to_label(
                        model.codes[pairs[row, CODE]], gold_codes, labelled.claim, table
                    )
                )
        parts.append(Rows(features[rows], np.array(labels, bool)))
    return concatenate_rows(parts)


def _leads_to_label(
    code: str, gold_codes: set[str], claim: Sequence[str], table: CodeAttributeTable
) -> bool:
    """Return whether `code` is one of `gold_codes`, or one that a guideline turns into one."""
    attributes = table[code]
    variants = {
        strip_seventh_character(code),
        *attributes.lateral_variants,
        *attributes.typed_variants,
        *attributes.history,
        *attributes.family,
    }
    if "unspecified trimester" in attributes.name:
        variants.update(code[:-1] + digit for digit in "0123")
    is_variant = not variants.isdisjoint(map(strip_seventh_character, gold_codes))
    return is_variant or (bool(gold_codes) and code in claim)


def tabulate_assignments(model: Model, note: TaggedNote) -> tuple[Rows, Rows]:
    """Return the rows of the claim forest and of the principal forest for `note`."""
    assert isinstance(model.decider, RuleEngine)
    labelled, preprocessed, outputs = note
    tokenized, findings = model.merge_outputs(preprocessed, outputs)
    state, document = model.decider.create_state(
        tokenized, findings, preprocessed.options, NO_YIELD
    )
    for guideline in GUIDELINES[: GUIDELINES.index(selection)]:
        if guideline is not unassessed:  # A selector replaces it.
            guideline.apply(state, document)
    assignments, states = selection.list_selectable(state)
    features = compute_selection_features(assignments, states, document)
    is_claimed = np.array([each.code in labelled.claim for each in assignments], bool)
    # By category, since a wrong detail does not make it another diagnosis; and only where the
    # principal was found, since otherwise its likeliest substitute would be taught as wrong.
    category = "".join(labelled.claim[:1])[:CATEGORY_LENGTH]
    is_principal = np.array([each.code[:CATEGORY_LENGTH] == category for each in assignments], bool)
    ranked = np.flatnonzero((is_principal | is_claimed) & is_principal.any())
    return Rows(features, is_claimed), Rows(features[ranked], is_principal[ranked])
