"""A loaded model, and a note's path through it.

1. `preprocess` tokenizes the note, splits it into windows and scores their phrase matches.
2. An engine, in process or Triton, runs the backbone on `PreprocessedNote.windows`.
3. `postprocess` merges both outputs into findings, and the model's `Decider` selects the codes.
"""

from dataclasses import dataclass
from functools import partial
from os.path import abspath
from pathlib import Path
from time import perf_counter
from typing import Self

import numpy as np

from icdserve.backbone.config import TaggerArchitecture
from icdserve.backbone.engine import (
    BackboneInputs,
    BackboneOutputs,
    OnnxEngine,
    stack_windows,
    unstack_outputs,
)
from icdserve.backbone.tagger import compute_category_ids
from icdserve.errors import ModelError
from icdserve.learned.mention_scorer import MentionScorer, share_attention
from icdserve.learned.token_features import compute_note_features, compute_window_features
from icdserve.model import repository
from icdserve.model.artifacts import ModelArtifacts, read_version
from icdserve.model.files import GRAPH
from icdserve.model.language import require_language
from icdserve.model.service_date import check_service_date
from icdserve.note import Note, Options, Section
from icdserve.note_types import resolve_options
from icdserve.result import ModelRef, Result
from icdserve.scoring.merge import Finding, compute_logit, merge_windows
from icdserve.scoring.scorer import WINDOW, TokenizedNote, WindowScores, build_backbone_inputs
from icdserve.text.vocabulary import NO_TERM
from icdserve.utils.yielding import NO_YIELD, Yielder

MIN_CANDIDATE_PROBABILITY = 0.1
"""Unless the request gives `top`."""
_WARMUP_CHARACTERS = 200
_WARMUP_FILLER = " 1 2 3 4 5 6 7 8." * 6
"""Makes the note too long for a list of diagnoses, so that selection runs."""


@dataclass(slots=True)
class PreprocessedNote:
    tokenized: TokenizedNote
    options: Options
    scored: list[WindowScores]
    windows: list[BackboneInputs]
    """Empty if the model has no backbone."""
    timings: dict[str, float]

    @property
    def token_count(self) -> int:
        return len(self.tokenized.contexts)

    @property
    def unknown_count(self) -> int:
        return int(np.count_nonzero(self.tokenized.ids.terms == NO_TERM))


class Model:
    def __init__(
        self, artifacts: ModelArtifacts, name: str, version: str, graph: Path | None = None
    ) -> None:
        self.artifacts = artifacts
        self.manifest = manifest = artifacts.manifest
        self.codes, self.names, self.card = artifacts.codes, artifacts.names, artifacts.card
        self.graph = graph
        self.decider = artifacts.create_decider()
        self._has_tagger = isinstance(manifest.backbone, TaggerArchitecture)
        self._category_ids = compute_category_ids(self.codes)
        self.mention_scorer = artifacts.index and MentionScorer(
            artifacts.index, artifacts.mention_forest, artifacts.name_terms, self._category_ids
        )
        is_calibrated = artifacts.is_calibrated
        self.ref = ModelRef(name, version, manifest.system, bool(manifest.backbone), is_calibrated)

    @classmethod
    def load(cls, directory: Path | str, version: int | None = None) -> Self:
        """Open `version` of the model in `directory`, or its newest, after checking its digests."""
        # Not `resolve`: a symbolic link keeps its own name as the model's.
        path = repository.locate_version(Path(abspath(directory)), version)  # noqa: PTH100
        artifacts = read_version(path)
        graph = path / GRAPH if artifacts.manifest.backbone else None
        return cls(artifacts, path.parent.name, path.name, graph)

    def build_warmup_note(self) -> Note:
        """Return a one-window note that runs every kernel, so that none compiles during a call."""
        text = f"{self.names[0][:_WARMUP_CHARACTERS]}. [x] y?{_WARMUP_FILLER}"
        return Note((Section(text, "trial"),))

    def warm_up(self) -> None:
        """Code the warm-up note in process, which compiles every kernel."""
        note = self.preprocess(self.build_warmup_note(), Options(), check_language=False)
        batch = self.graph and OnnxEngine(self.graph).run(stack_windows(note.windows))
        self.postprocess(note, unstack_outputs(batch) if batch else [])

    def preprocess(
        self, note: Note, options: Options, yielder: Yielder = NO_YIELD, check_language: bool = True
    ) -> PreprocessedNote:
        """Validate, tokenize and match `note`, and build the backbone's input for each window.

        With `check_language`, a note in another language than the model's raises InputError.
        """
        started = perf_counter()
        options = resolve_options(note.validate(), options)
        tokenized = self.artifacts.scorer.tokenize_note(note, yielder)
        if check_language:
            arguments = self.manifest.language, tokenized.tokens, tokenized.ids
            yielder.run_blocking(partial(require_language, *arguments))
        tokenized_at = perf_counter()
        if self._has_tagger:
            note_features = compute_note_features(
                tokenized, options.setting == "inpatient", yielder
            )
        scored, windows, features = [], [], None
        for window in self.artifacts.scorer.score_windows(tokenized):
            scored.append(window)
            if self.manifest.backbone:
                rows = tokenized.ids.rows[window.start : window.start + WINDOW]
                candidates = window.matched.code_matches.codes[window.top_candidates]
                if self._has_tagger:
                    features = compute_window_features(
                        note_features, window.start, window.matched, self._category_ids
                    )
                inputs = build_backbone_inputs(rows, candidates, features)
                windows.append(
                    inputs._replace(features=None) if self.manifest.format == 1 else inputs
                )
            yielder.maybe_yield()
        timings = {"segment": tokenized_at - started, "match": perf_counter() - tokenized_at}
        return PreprocessedNote(tokenized, options, scored, windows, timings)

    def postprocess(
        self, note: PreprocessedNote, outputs: list[BackboneOutputs], yielder: Yielder = NO_YIELD
    ) -> Result:
        """Return the result of `note`, given the backbone's `outputs` for each of its windows."""
        started = perf_counter()
        tokenized, findings = self.merge_outputs(note, outputs, yielder)
        result = self.decider.decide_codes(tokenized, findings, note.options, yielder)
        self.describe_result(result, note.options)
        result.timings = note.timings | {"merge": perf_counter() - started}
        return result

    def describe_result(self, result: Result, options: Options) -> None:
        """Set the model and setting of `result`, and flag a service date that is not covered."""
        result.model, result.setting = self.ref, options.setting or "outpatient"
        if self.artifacts.rules or self.manifest.valid_to:
            result.flags += check_service_date(self.manifest, options)

    def merge_outputs(
        self, note: PreprocessedNote, outputs: list[BackboneOutputs], yielder: Yielder = NO_YIELD
    ) -> tuple[TokenizedNote, list[Finding]]:
        """Return the note with the tagger's corrections, and its findings, best first."""
        if len(outputs) != len(note.windows) or any(
            output.digest[0] != self.manifest.digest for output in outputs
        ):
            raise ModelError(
                f"The backbone that answered is not that of {self.ref.name} version "
                f"{self.ref.version}. Give the gateway and Triton the same model repository."
            )
        tokenized, scored = note.tokenized, note.scored
        if self.mention_scorer:
            tagger_outputs = outputs if self._has_tagger else []
            tokenized, scored = self.mention_scorer.score_mentions(
                tokenized, scored, tagger_outputs, yielder
            )
        if self._has_tagger:
            outputs = [
                share_attention(output, window, self._category_ids)
                for output, window in zip(outputs, scored, strict=True)
            ]
        min_probability = min(MIN_CANDIDATE_PROBABILITY, self.manifest.threshold)
        return tokenized, merge_windows(
            scored,
            outputs,
            self.artifacts.scorer.head,
            self.manifest.calibration or (1.0, 0.0),
            floor=-np.inf if note.options.top else compute_logit(min_probability),
            yielder=yielder,
        )
