"""Measure the recall of the candidates and the shortlist, against attending every code."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icdserve.backbone.engine import NO_CANDIDATE, OnnxEngine, stack_windows, unstack_outputs
from icdserve.backbone.weights import Backbone
from icdserve.model.artifacts import WEIGHTS
from icdserve.model.model import Model
from icdserve.note import Note, Options
from icdserve.scoring.merge import compute_logit, sum_logits
from icdserve_loadtest.benchmarks.dense_baseline import DenseGraph


class RecallCounts(NamedTuple):
    """Numbers of pairs of window and code."""

    accepted: int
    """Codes over the threshold when every code is attended, before any rule, by window."""
    kept: int
    """Those that the served path accepts too."""
    shortlisted: int
    """Those that the shortlist finds when it is given no candidates."""


def measure_shortlist_recall(model: Model, notes: Sequence[str]) -> RecallCounts:
    """Return how many of the codes that dense attention accepts in `notes` `model` also finds."""
    assert model.graph is not None
    artifacts, head = model.artifacts, model.artifacts.scorer.head
    backbone = Backbone.load(model.graph.with_name(WEIGHTS))
    dense = DenseGraph(
        backbone,
        backbone.compute_code_rows(artifacts.scorer.vocabulary, artifacts.codes, artifacts.names),
    )
    engine = OnnxEngine(model.graph)
    scale, shift = model.manifest.calibration or (1.0, 0.0)
    min_logit = (compute_logit(model.manifest.threshold) - shift) / scale
    counts = np.zeros(3, int)
    for note in notes:
        preprocessed = model.preprocess(Note.of(note), Options())
        for window, inputs in zip(preprocessed.scored, preprocessed.windows, strict=True):
            backbone_logits = dense.compute_logits(inputs.tokens[inputs.tokens > 0])
            unmatched_logits, candidate_logits = (
                np.clip(backbone_logits * gain + offset, -limit, limit)
                for gain, offset, limit in backbone.weights["gate"]
            )
            matched_codes = window.matched.code_matches.codes
            dense_logits = head.unmatched + unmatched_logits
            dense_logits[matched_codes] = window.logits + candidate_logits[matched_codes]
            accepted = np.flatnonzero(dense_logits >= min_logit)

            without_candidates = inputs._replace(
                candidates=np.full_like(inputs.candidates, NO_CANDIDATE)
            )
            outputs, shortlist_outputs = unstack_outputs(
                engine.run(stack_windows([inputs, without_candidates]))
            )
            summed = sum_logits(window, outputs, head)
            found = summed.codes[summed.logits >= min_logit], shortlist_outputs.codes
            counts += [len(accepted), *(np.isin(accepted, codes).sum() for codes in found)]
    return RecallCounts(*counts.tolist())
