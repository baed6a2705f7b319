"""Train the lexicon, its statistics and the ranker with cross-validation.

A phrase taken from a note always matches that note's code, so the ranker is trained on folds: each
note is matched by a lexicon built without it, as a new note will be.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from icdserve.matching.lexicon import LexiconEntry
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.scoring.features import Statistics
from icdserve.scoring.heads import BestMention
from icdserve.scoring.scorer import Scorer, compile_scorer
from icdserve.scoring.tree_ranker import Trees
from icdserve.utils.jit import Array, as_readonly_array
from icdserve_training.corpora import Example
from icdserve_training.corpora.views import hash_to_unit_interval
from icdserve_training.ngram.boosting import WindowSample, build_window_sample, fit_passes
from icdserve_training.ngram.statistics import StatisticsCounter
from icdserve_training.ngram.synonyms import (
    NgramMiner,
    build_entries,
    extract_span_synonyms,
    infer_spans,
)
from icdserve_training.recipe import NgramSettings


class WindowLogits(NamedTuple):
    """A window's matched codes and their n-gram logits, or their rows of the n-gram matrix."""

    codes: Array
    logits: Array


@dataclass
class RankerTrainer:
    """Trains a scorer on `examples`, starting from the lexicon entries `known_entries`."""

    examples: Sequence[Example]
    codes: list[str]
    names: list[str]
    normalizer: PhraseNormalizer
    known_entries: list[LexiconEntry]
    settings: NgramSettings

    def __post_init__(self) -> None:
        self._code_indices = code_indices = {code: row for row, code in enumerate(self.codes)}
        self._counter = StatisticsCounter(self.codes, self.names)
        self._miner = (
            NgramMiner(self.examples, self.normalizer, code_indices)
            if self.settings.mined
            else None
        )
        base_scorer = self._compile_scorer(self.known_entries)
        self._span_entries = [
            build_entries(
                extract_span_synonyms(
                    example, example.spans or infer_spans(example, base_scorer, code_indices)
                ),
                self.normalizer,
                code_indices,
            )
            for example in self.examples
        ]

    def fit(
        self, seed: int, advance: Callable[[], None]
    ) -> tuple[Scorer, list[list[WindowLogits]]]:
        """Return the trained scorer, and the out-of-fold logits of each example's windows.

        `advance` is called after each fold and after boosting, for progress.
        """
        windows = self._collect_samples(advance)
        scorer, statistics = self._build_lexicon(range(len(self.examples)))
        weights, logits = fit_passes(windows, statistics.categories, self.settings, seed)
        advance()
        logits_by_note: list[list[WindowLogits]] = [[] for _ in self.examples]
        for window, scores in zip(windows, logits, strict=True):
            logits_by_note[window.note].append(
                WindowLogits(window.matched.code_matches.codes, scores)
            )
        head = Trees(self._estimate_unmatched_logits(logits_by_note), *statistics, *weights)
        return replace(scorer, head=head), logits_by_note

    def rebuild_lexicon(self, scorer: Scorer, note_indices: Sequence[int]) -> Scorer:
        """Return the ranker of `scorer` over a lexicon built from `note_indices` only."""
        assert isinstance(scorer.head, Trees)
        partial, statistics = self._build_lexicon(note_indices)
        return replace(partial, head=scorer.head._replace(**statistics._asdict()))

    def _collect_samples(self, advance: Callable[[], None]) -> list[WindowSample]:
        folds = np.array(
            [
                int(hash_to_unit_interval(each, "fold") * self.settings.folds)
                for each in self.examples
            ]
        )
        windows = []
        for fold in range(self.settings.folds):
            scorer, statistics = self._build_lexicon(np.flatnonzero(folds != fold).tolist())
            for note in np.flatnonzero(folds == fold).tolist():
                example = self.examples[note]
                for _, matched in scorer.match_windows(scorer.tokenize_note(example.note)):
                    windows.append(
                        build_window_sample(
                            note, fold, matched, statistics, self._get_label_indices(example)
                        )
                    )
            advance()
        return windows

    def _build_lexicon(self, note_indices: Sequence[int]) -> tuple[Scorer, Statistics]:
        span_entries = chain.from_iterable(self._span_entries[note] for note in note_indices)
        mined = (
            self._miner.mine_entries(list(note_indices), self.settings.mined) if self._miner else ()
        )
        scorer = self._compile_scorer([*self.known_entries, *span_entries, *mined])
        return self._counter.compute_statistics(
            scorer, [self.examples[note] for note in note_indices]
        )

    def _compile_scorer(self, entries: list[LexiconEntry]) -> Scorer:
        head = BestMention(np.zeros(0))
        return compile_scorer(entries, self.normalizer, self.settings.scoring, head, [])

    def _get_label_indices(self, example: Example) -> list[int]:
        return [self._code_indices[code] for code in example.codes if code in self._code_indices]

    def _estimate_unmatched_logits(self, logits_by_note: list[list[WindowLogits]]) -> Array:
        """Return the log odds of a code in a note that does not match it, for each code.

        All codes get the same value: the backbone learns per-code priors, which would count twice.
        """
        missed_count = unmatched_count = 0
        for example, windows in zip(self.examples, logits_by_note, strict=True):
            matched_codes = {code for window in windows for code in window.codes.tolist()}
            missed_count += len(set(self._get_label_indices(example)) - matched_codes)
            unmatched_count += len(self.codes) - len(matched_codes)
        return as_readonly_array(
            np.full(len(self.codes), np.log((missed_count + 1) / (unmatched_count + 2))), np.float32
        )
