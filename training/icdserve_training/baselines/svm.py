"""Train the flat SVM and the hierarchy SVM of Perotte et al. (2013). Neither is served."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from typing import Any, Literal

import numpy as np
from scipy.special import log_expit
from sklearn import config_context
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from icdserve.code_set import normalize_code
from icdserve.errors import InputError
from icdserve.text.tokenizer import tokenize
from icdserve.text.vocabulary import WordStemmer
from icdserve_training.corpora import Corpus, Example
from icdserve_training.corpora.views import split_by_patient
from icdserve_training.evaluation.metrics import (
    Floats,
    Integers,
    NotePrediction,
    Ranking,
    SplitScores,
)

SvmKind = Literal["flat", "hierarchy"]
MAX_FEATURES = 10_000
RANKING_DEPTH = 1_000
"""Codes ranked for each note, as for a served model."""
_HELD_OUT_FRACTION = 0.2
_SLOPE = 3
"""Maps a margin of 1 to a score of 0.95."""
_Node = tuple[str, ...]


def fit_and_rank(corpus: Corpus, kind: SvmKind, seed: int = 0) -> list[NotePrediction]:
    """Return a prediction for each dev note of `corpus`, scored by sigmoid margins.

    The threshold is chosen on a fifth of the training patients, held out of a first fit.
    """
    rest, held = split_by_patient(corpus.train, _HELD_OUT_FRACTION, f"svm/{seed}")
    if not rest or not held:
        raise InputError(f"{len(corpus.train)} training notes are too few to choose a threshold.")

    def predict(
        train: Sequence[Example], notes: Sequence[Example], threshold: float
    ) -> list[NotePrediction]:
        rankings = _rank_codes(train, notes, corpus.language, kind, seed)
        return [
            NotePrediction.from_threshold(*each, threshold)
            for each in zip(notes, rankings, strict=True)
        ]

    return predict(
        corpus.train, corpus.dev, SplitScores(predict(rest, held, 1)).find_best_threshold()
    )


def get_hierarchy_path(code: str, kind: SvmKind) -> _Node:
    """Return the nodes from the root to `code`: its category, each longer prefix, and itself."""
    if kind == "flat" or not re.match(r"[A-Z]?\d\d|[A-Z]\d[A-Z]", code):
        return (code,)
    key, category = normalize_code(code), code.partition(".")[0]
    return (*(key[:length] for length in range(len(category), len(key) + 1)), code)


def _rank_codes(
    train: Sequence[Example], notes: Sequence[Example], language: str, kind: SvmKind, seed: int
) -> Iterator[Ranking]:
    stem = cache(WordStemmer(language))

    def extract_terms(example: Example) -> list[str]:
        words = list(map(stem, tokenize([each.text for each in example.note.sections]).get_words()))
        # A Chinese token is one character.
        return words + list(map("".join, pairwise(words))) if language == "zh" else words

    vectorizer = TfidfVectorizer(
        analyzer=extract_terms, sublinear_tf=True, max_features=MAX_FEATURES
    )
    train_features, test_features = vectorizer.fit_transform(train), vectorizer.transform(notes)
    scored = _compute_log_scores(
        train_features, [example.codes for example in train], test_features, kind, seed
    )
    codes: list[str] = []
    best: Floats = np.empty((len(notes), 0))
    best_codes: Integers = np.empty((len(notes), 0), np.intp)
    while block := dict(islice(scored, RANKING_DEPTH)):
        code_indices = np.arange(len(codes), len(codes) + len(block))
        codes += block
        best = np.column_stack([best, *block.values()])
        best_codes = np.hstack([best_codes, np.tile(code_indices, (len(notes), 1))])
        order = np.argsort(-best, kind="stable")[:, :RANKING_DEPTH]
        best, best_codes = (
            np.take_along_axis(best, order, 1),
            np.take_along_axis(best_codes, order, 1),
        )
    for code_indices, scores in zip(best_codes, np.exp(best), strict=True):
        yield zip((codes[index] for index in code_indices), scores.tolist(), strict=True)


def _compute_log_scores(
    train_features: Any, labels: list[tuple[str, ...]], test_features: Any, kind: SvmKind, seed: int
) -> Iterator[tuple[str, Floats]]:
    """Yield each code with its log score for every row of `test_features`.

    Each node is trained on its parent's notes. Scores multiply along a code's path, so it passes a
    threshold only if all its ancestors do.
    """
    notes_by_node: dict[_Node, set[int]] = defaultdict(set, {(): set(range(len(labels)))})
    children: dict[_Node, set[_Node]] = defaultdict(set)
    for note, codes in enumerate(labels):
        for path in (get_hierarchy_path(code, kind) for code in codes):
            for depth in range(len(path)):
                notes_by_node[path[: depth + 1]].add(note)
                children[path[:depth]].add(path[: depth + 1])

    def score_subtree(parent: _Node, inherited: Floats) -> Iterator[tuple[str, Floats]]:
        if parent not in children:
            yield parent[-1], inherited
            return
        rows = sorted(notes_by_node[parent])
        features = train_features[rows]
        for node in sorted(children[parent]):
            positive, score = np.isin(rows, list(notes_by_node[node])), inherited
            if not positive.all():
                with config_context(assume_finite=True, skip_parameter_validation=True):
                    svm = LinearSVC(dual=True, tol=0.01, random_state=seed).fit(features, positive)
                score = inherited + log_expit(
                    _SLOPE * (test_features @ svm.coef_[0] + svm.intercept_[0])
                )
            yield from score_subtree(node, score)

    return score_subtree((), np.zeros(test_features.shape[0])) if children else iter(())
