"""Compute all metrics from sparse rankings, without a notes × codes matrix.

Codes missing from a note's ranking tie for the last rank, so a gold code that the model cannot
output is a miss. Each metric takes a weight per note, which is how bootstrap samples are drawn.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from icdserve.result import Result
from icdserve_training.corpora.corpus import Example, Span

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Ranking = Iterable[tuple[str, float]]
"""Codes with their probabilities, the best first."""

CUTOFFS = (5, 8, 15)
MIN_CALIBRATED_PROBABILITY = 0.05
CALIBRATION_BINS = 10
EVIDENCE_SLACK = 10
METRIC_TITLES = {
    "map": "MAP",
    "micro_f1": "micro F1",
    "micro_precision": "micro precision",
    "micro_recall": "micro recall",
    "macro_f1": "macro F1",
    "caml_macro_f1": "macro F1 as CAML has it",
    "category_f1": "category F1",
    "evidence_f1": "evidence F1",
    "unseen_recall": "recall of unseen codes",
    "ece": "calibration error (ECE)",
    "micro_auc": "micro AUC",
    "macro_auc": "macro AUC",
    **{f"precision_at_{k}": f"P@{k}" for k in CUTOFFS},
    **{f"recall_at_{k}": f"R@{k}" for k in CUTOFFS},
}


class TextSpan(NamedTuple):
    """Half-open character offsets within a section."""

    section: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class NotePrediction:
    """One note's gold codes and predictions, without its text."""

    gold: frozenset[str]
    ranked: tuple[str, ...]
    probabilities: Floats
    accepted: frozenset[str]
    gold_spans: tuple[Span, ...] = ()
    evidence: Mapping[str, TextSpan] = field(default_factory=dict)
    """The first evidence span of each accepted code."""
    patient: str = ""

    @classmethod
    def from_ranking(
        cls,
        example: Example,
        ranking: Ranking,
        accepted: Iterable[str],
        evidence: Mapping[str, TextSpan] | None = None,
    ) -> Self:
        """Build from a `ranking` in descending order, which must contain all `accepted` codes."""
        accepted_codes = frozenset(accepted)
        first: dict[str, float] = {}
        for code, probability in ranking:
            first.setdefault(code, probability)
        if not accepted_codes <= first.keys():
            raise ValueError("Every accepted code must be in the ranking.")
        return cls(
            frozenset(example.codes),
            tuple(first),
            np.array(list(first.values()), np.float64),
            accepted_codes,
            example.spans,
            evidence or {},
            example.patient,
        )

    @classmethod
    def from_threshold(cls, example: Example, ranking: Ranking, threshold: float) -> Self:
        """Build from a `ranking` in any order, accepting the codes at or above `threshold`."""
        ordered = sorted(ranking, key=lambda each: -each[1])
        return cls.from_ranking(example, ordered, (code for code, p in ordered if p >= threshold))

    @classmethod
    def from_result(cls, example: Example, result: Result) -> Self:
        """Build from a `result` requested with a large `top`, so that it has the whole ranking."""
        firsts = {code.code: code.evidence[0] for code in result.codes if code.evidence}
        return cls.from_ranking(
            example,
            ((code.code, code.probability) for code in result.codes + result.candidates),
            (code.code for code in result.codes),
            {code: TextSpan(each.section, each.start, each.end) for code, each in firsts.items()},
        )


class SplitScores:
    """The predictions of a split, as flat arrays of the ranked or gold pairs of note and code.

    `outputs` are the codes that the model can output, or their number; `trained` are the codes of
    its training labels.
    """

    def __init__(
        self,
        predictions: Iterable[NotePrediction],
        outputs: Collection[str] | int = (),
        trained: Collection[str] | None = None,
    ) -> None:
        code_indices: dict[str, int] = {}
        groups: dict[str | int, int] = {}
        columns: list[tuple[Integers, Floats, NDArray[np.bool_], NDArray[np.bool_]]] = []
        note_terms, patients = [], []
        for note, prediction in enumerate(predictions):
            codes = [*prediction.ranked, *sorted(prediction.gold.difference(prediction.ranked))]
            gold = np.array([code in prediction.gold for code in codes], bool)
            columns.append(
                (
                    np.array(
                        [code_indices.setdefault(code, len(code_indices)) for code in codes],
                        np.intp,
                    ),
                    np.append(
                        prediction.probabilities, [-np.inf] * (len(codes) - len(prediction.ranked))
                    ),
                    gold,
                    np.array([code in prediction.accepted for code in codes], bool),
                )
            )
            note_terms.append(
                _compute_note_terms(prediction, gold[: len(prediction.ranked)], trained)
            )
            patients.append(groups.setdefault(prediction.patient or note, len(groups)))
        if not columns:
            raise ValueError("There are no notes to score.")
        self.codes = list(code_indices)
        if not isinstance(outputs, int):
            outputs = len(code_indices.keys() | set(outputs))
        self.code_count = max(outputs, len(code_indices))
        self.patients = np.array(patients)
        self.note = np.repeat(np.arange(len(columns)), [len(each[0]) for each in columns])
        self.code, self.probability, self.gold, self.accepted = map(
            np.concatenate, zip(*columns, strict=True)
        )
        self._note_terms = {
            name: np.array([each[name] for each in note_terms]) for name in note_terms[0]
        }
        self._decided = np.flatnonzero(self.gold | self.accepted)
        self._likely = np.flatnonzero(self.probability > MIN_CALIBRATED_PROBABILITY)
        self._micro_auc = _Auc(self, np.zeros_like(self.code), 1, self.code_count)
        self._macro_auc = _Auc(self, self.code, len(self.codes), 1)

    def __len__(self) -> int:
        return len(self.patients)

    def compute_metrics(self, weights: Floats | None = None) -> dict[str, float]:
        """Return each measurable metric by its key in `METRIC_TITLES`, under per-note `weights`."""
        weights = np.ones(len(self)) if weights is None else weights
        total = {name: float(weights @ column) for name, column in self._note_terms.items()}
        correct, accepted_counts, gold = self.count_by_code(weights)
        precision = float(_divide_or_zero(correct, accepted_counts).sum()) / max(self.code_count, 1)
        recall = float(_divide_or_zero(correct, gold).sum()) / max(self.code_count, 1)
        size, confidence, accuracy = self.compute_calibration_bins(weights)
        fractions: dict[str, tuple[Any, Any]] = {
            "map": (total["average_precision"], total["labelled"]),
            "micro_f1": (2 * correct.sum(), accepted_counts.sum() + gold.sum()),
            "micro_precision": (correct.sum(), accepted_counts.sum() or 1),
            "micro_recall": (correct.sum(), gold.sum()),
            "macro_f1": (
                _divide_or_zero(2 * correct, accepted_counts + gold).sum(),
                np.count_nonzero(gold),
            ),
            "caml_macro_f1": (2 * precision * recall, precision + recall or 1),
            "category_f1": (2 * total["correct_categories"], total["categories"]),
            "evidence_f1": (2 * total["correct_spans"], total["spans"]),
            "unseen_recall": (total["correct_unseen"], total["unseen"]),
            "ece": (size @ abs(confidence - accuracy), size.sum()),
            "micro_auc": self._micro_auc(weights),
            "macro_auc": self._macro_auc(weights),
            **{f"precision_at_{k}": (total[f"hits_{k}"], k * weights.sum()) for k in CUTOFFS},
            **{f"recall_at_{k}": (total[f"recall_{k}"], total["labelled"]) for k in CUTOFFS},
        }
        return {
            name: float(numerator / denominator)
            for name, (numerator, denominator) in fractions.items()
            if denominator
        }

    def count_by_code(self, weights: Floats | None = None) -> tuple[Floats, Floats, Floats]:
        """Return, for each of `codes`, its numbers of true positives, acceptances and labels."""
        indices = self._decided
        weight = np.ones(len(indices)) if weights is None else weights[self.note[indices]]
        accepted_counts, gold = weight * self.accepted[indices], weight * self.gold[indices]
        return (
            _sum_by_group(
                self.code[indices], accepted_counts * self.gold[indices], len(self.codes)
            ),
            _sum_by_group(self.code[indices], accepted_counts, len(self.codes)),
            _sum_by_group(self.code[indices], gold, len(self.codes)),
        )

    def compute_calibration_bins(
        self, weights: Floats | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Return the size, mean probability and gold fraction of each equal-width bin."""
        indices = self._likely
        weight = np.ones(len(indices)) if weights is None else weights[self.note[indices]]
        probability = self.probability[indices]
        bins = np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)
        size, probability_sums, correct = (
            _sum_by_group(bins, weight * each, CALIBRATION_BINS)
            for each in (1, probability, self.gold[indices])
        )
        return size, _divide_or_zero(probability_sums, size), _divide_or_zero(correct, size)

    def compute_precision_recall_curve(self) -> tuple[Floats, Floats, Floats]:
        """Return descending thresholds, with the micro precision and recall at each."""
        ranked = np.flatnonzero(self.probability > -np.inf)
        order = ranked[np.argsort(-self.probability[ranked])]
        thresholds = self.probability[order]
        last = np.flatnonzero(np.diff(thresholds, append=-np.inf))
        correct = np.cumsum(self.gold[order])[last]
        return thresholds[last], correct / (last + 1), correct / max(int(self.gold.sum()), 1)

    def find_best_threshold(self) -> float:
        """Return the threshold of the best micro F1. Use it on notes that are not reported."""
        thresholds, precision, recall = self.compute_precision_recall_curve()
        if not recall.any():
            return 0.5
        return float(thresholds[np.argmax(_divide_or_zero(precision * recall, precision + recall))])

    def resample(self, count: int = 1000, seed: int = 0) -> dict[str, Floats]:
        """Return each metric on `count` bootstrap samples of the patients, NaN where undefined.

        The same notes and `seed` give the same samples, so two models' values are paired.
        """
        random = np.random.default_rng(seed)
        patients = int(self.patients.max()) + 1
        draws = (random.integers(patients, size=patients) for _ in range(count))
        samples = [
            self.compute_metrics(
                np.bincount(draw, minlength=patients)[self.patients].astype(np.float64)
            )
            for draw in draws
        ]
        return {
            name: _recentre_samples(
                np.array([sample.get(name, np.nan) for sample in samples]), value
            )
            for name, value in self.compute_metrics().items()
        }


def compute_interval(samples: Floats) -> tuple[float, float] | None:
    """Return the central 95% interval of the bootstrap `samples`, or None if all are NaN."""
    known = samples[~np.isnan(samples)]
    if not len(known):
        return None
    low, high = np.percentile(known, [2.5, 97.5])
    return float(low), float(high)


def get_category(code: str) -> str:
    """Return the part of `code` before its dot."""
    return code.partition(".")[0]


def covers_gold_span(predicted: TextSpan, gold: Span) -> bool:
    """Return whether `predicted` matches `gold` by CodiEsp-X's rule.

    A discontinuous span counts from its first start to its last end.
    """
    start, end = min(each[0] for each in gold.ranges), max(each[1] for each in gold.ranges)
    return (
        predicted.section == gold.section
        and 0 <= start - predicted.start <= EVIDENCE_SLACK
        and 0 <= predicted.end - end <= EVIDENCE_SLACK
    )


def _compute_note_terms(
    prediction: NotePrediction, hits: NDArray[np.bool_], trained: Collection[str] | None
) -> dict[str, float]:
    """Return one note's contribution to each metric's numerator and denominator."""
    gold, accepted = prediction.gold, prediction.accepted
    ranks = np.flatnonzero(hits) + 1
    gold_count = max(len(gold), 1)
    gold_categories, categories = set(map(get_category, gold)), set(map(get_category, accepted))
    unseen = set() if trained is None else {code for code in gold if code not in trained}
    marked = {span.code for span in prediction.gold_spans}
    # Evidence cannot be judged in a note without spans, nor for a gold code without one.
    judged = accepted - (gold - marked) if marked else frozenset()
    supported = {
        span.code
        for span in prediction.gold_spans
        if span.code in judged & prediction.evidence.keys()
        and covers_gold_span(prediction.evidence[span.code], span)
    }
    return {
        "labelled": bool(gold),
        "average_precision": float((np.arange(1, len(ranks) + 1) / ranks).sum()) / gold_count,
        "correct_categories": len(categories & gold_categories),
        "categories": len(categories) + len(gold_categories),
        "correct_spans": len(supported),
        "spans": len(judged) + len(marked),
        "correct_unseen": len(unseen & accepted),
        "unseen": len(unseen),
        **{f"hits_{k}": int(hits[:k].sum()) for k in CUTOFFS},
        **{f"recall_{k}": int(hits[:k].sum()) / gold_count for k in CUTOFFS},
    }


class _Auc:
    """The probability that a gold pair outranks a non-gold pair of its group; ties count half."""

    def __init__(
        self, scores: SplitScores, group: Integers, groups: int, pairs_per_note: int
    ) -> None:
        self._groups, self._pairs_per_note = groups, pairs_per_note
        levels, level = np.unique(-scores.probability, return_inverse=True)
        key = group * len(levels) + level
        gold, wrong = np.flatnonzero(scores.gold), np.flatnonzero(~scores.gold)
        wrong = wrong[np.argsort(key[wrong])]
        self._wrong_note, self._gold_note = scores.note[wrong], scores.note[gold]
        self._group = group[gold]
        self._unranked = scores.probability[gold] == -np.inf
        self._first = np.searchsorted(key[wrong], self._group * len(levels))
        self._above = np.searchsorted(key[wrong], key[gold], "left")
        self._tied = np.searchsorted(key[wrong], key[gold], "right")

    def __call__(self, weights: Floats) -> tuple[float, int]:
        """Return the sum of the groups' AUCs, and the number of groups with both classes."""
        before = np.concatenate([[0], np.cumsum(weights[self._wrong_note])])
        weight = weights[self._gold_note]
        positives = _sum_by_group(self._group, weight, self._groups)
        negatives = weights.sum() * self._pairs_per_note - positives
        above = before[self._above] - before[self._first]
        tied = before[self._tied] - before[self._above]
        tied = np.where(self._unranked, negatives[self._group] - above, tied)
        lost = _sum_by_group(self._group, weight * (above + tied / 2), self._groups)
        pairs = positives * negatives
        return float((1 - lost[pairs > 0] / pairs[pairs > 0]).sum()), int((pairs > 0).sum())


def _recentre_samples(samples: Floats, value: float) -> Floats:
    """Shift `samples` to the mean `value`: resampling drops rare codes, biasing macro metrics."""
    known = samples[~np.isnan(samples)]
    return np.clip(samples - float(known.mean()) + value, 0, 1) if len(known) else samples


def _sum_by_group(groups: Integers, values: Floats, count: int) -> Floats:
    return np.bincount(groups, values, count).astype(np.float64)


def _divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    result: Floats = np.divide(
        numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0
    )
    return result
