import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from icdserve.note import Note
from icdserve_training.corpora import Example, Span
from icdserve_training.evaluation.metrics import (
    METRIC_TITLES,
    NotePrediction,
    SplitScores,
    TextSpan,
    compute_interval,
    covers_gold_span,
)

OUTPUTS = ["A1.0", "A1.1", "B2", "C3", "D4"]


def create_prediction(gold, ranking, patient=""):
    example = Example(Note.of("text"), tuple(gold), patient=patient)
    return NotePrediction.from_threshold(example, ranking.items(), 0.5)


# Z9 is gold, and no output of the model.
WORKED_EXAMPLE = [
    create_prediction(["A1.0", "B2"], {"A1.0": 0.95, "C3": 0.65, "B2": 0.35, "D4": 0.01}),
    create_prediction(["A1.0", "Z9"], {"A1.1": 0.85, "A1.0": 0.35}),
    create_prediction(["C3"], {"C3": 0.65}),
]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("micro_precision", 2 / 4),
        ("micro_recall", 2 / 5),
        ("micro_f1", 4 / 9),
        ("map", ((1 + 2 / 3) / 2 + (1 / 2) / 2 + 1) / 3),
        # A1.0 and C3 have 2/3 each; B2 and Z9 have 0; A1.1 is not in the split.
        ("macro_f1", (2 / 3 + 2 / 3) / 4),
        # Over six codes, precisions sum to 1 + 1/2 and recalls to 1/2 + 1.
        ("caml_macro_f1", 1.5 / 6),
        ("category_f1", 2 * 3 / (4 + 5)),
        ("unseen_recall", 1 / 2),
        # Bins: 0.95 (right), 0.85 (wrong), two of 0.65 (one right), two of 0.35 (both right).
        ("ece", (0.05 + 0.85 + 2 * 0.15 + 2 * 0.65) / 6),
        # Of 13 wrong pairs, 10 unranked, the five gold ones beat 13, 11.5, 11, 11 and 5.
        ("micro_auc", 51.5 / 65),
        ("macro_auc", (1 + 1 + 0.75 + 0.5) / 4),
        ("precision_at_5", 4 / 15),
        ("recall_at_5", (1 + 1 / 2 + 1) / 3),
    ],
)
def test_metrics_match_the_worked_example(name, value):
    assert SplitScores(WORKED_EXAMPLE, OUTPUTS, {"A1.0", "B2"}).compute_metrics()[
        name
    ] == pytest.approx(value)


def test_undefined_metrics_are_omitted():
    assert set(METRIC_TITLES) - set(SplitScores(WORKED_EXAMPLE).compute_metrics()) == {
        "evidence_f1",
        "unseen_recall",
    }
    assert SplitScores([create_prediction(["B2"], {})]).compute_metrics()["micro_f1"] == 0
    assert "map" not in SplitScores([create_prediction([], {})]).compute_metrics()


def test_precision_and_recall_at_k():
    ranking = {str(rank): 1 / rank for rank in range(1, 21)}
    metrics = SplitScores([create_prediction(["5", "6", "15", "16"], ranking)]).compute_metrics()
    assert [metrics[f"precision_at_{k}"] for k in (5, 8, 15)] == [1 / 5, 2 / 8, 3 / 15]
    assert [metrics[f"recall_at_{k}"] for k in (5, 8, 15)] == [1 / 4, 2 / 4, 3 / 4]


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        ((0, 20, 40), True),
        ((0, 10, 50), True),
        ((0, 9, 40), False),
        ((0, 20, 51), False),
        ((0, 21, 40), False),
        ((0, 20, 25), False),
        ((1, 20, 40), False),
    ],
)
def test_evidence_must_cover_the_gold_span_within_the_slack(predicted, expected):
    assert covers_gold_span(TextSpan(*predicted), Span("A", ((20, 25), (35, 40)))) is expected


def test_evidence_f1():
    spans = [Span("A", ((0, 5),)), Span("A", ((50, 55),)), Span("B", ((20, 25),))]
    marked = Example(Note.of("text"), ("A", "B", "C", "U"), (*spans, Span("C", ((30, 35),))))
    evidence = {"A": TextSpan(0, 48, 55), "B": TextSpan(0, 21, 25), "X": TextSpan(0, 30, 35)}
    first = NotePrediction.from_ranking(
        marked, dict.fromkeys("ABXU", 0.9).items(), "ABXU", evidence
    )
    # One right of A, B and X, against A, B and C. U and the second note have no spans to judge by.
    assert SplitScores([first, WORKED_EXAMPLE[0]]).compute_metrics()[
        "evidence_f1"
    ] == pytest.approx(1 / 3)


def test_best_threshold_groups_tied_probabilities():
    assert SplitScores(WORKED_EXAMPLE).find_best_threshold() == 0.35


NOTES = st.lists(
    st.tuples(
        st.sets(st.sampled_from(OUTPUTS), min_size=1, max_size=4),
        st.dictionaries(st.sampled_from(OUTPUTS), st.sampled_from([0.02, 0.3, 0.5, 1.0])),
        st.integers(1, 3),
    ),
    min_size=1,
    max_size=8,
)


@given(NOTES)
def test_weights_and_sparse_rankings_agree_with_dense_copies(notes):
    sparse = SplitScores([create_prediction(gold, ranking) for gold, ranking, _ in notes], OUTPUTS)
    metrics = sparse.compute_metrics(np.array([float(times) for *_, times in notes]))
    copies = [(gold, ranking) for gold, ranking, times in notes for _ in range(times)]
    assert metrics == pytest.approx(
        SplitScores([create_prediction(*each) for each in copies], OUTPUTS).compute_metrics()
    )
    gold = np.array([[code in each for code in OUTPUTS] for each, _ in copies])
    dense = np.array([[each.get(code, 0) for code in OUTPUTS] for _, each in copies])
    assert metrics["micro_auc"] == pytest.approx(roc_auc_score(gold.ravel(), dense.ravel()))
    present = np.flatnonzero(gold.any(0))
    macro = f1_score(gold, dense >= 0.5, labels=present, average="macro")
    assert metrics["macro_f1"] == pytest.approx(macro)
    if both := [code for code in present if not gold[:, code].all()]:
        areas = [roc_auc_score(gold[:, code], dense[:, code]) for code in both]
        assert metrics["macro_auc"] == pytest.approx(np.mean(areas))


def test_the_interval_is_the_binomial_one_and_widens_when_notes_share_patients():
    def compute_recall_interval(get_patient):
        notes = [
            create_prediction(["B2"], {"B2": float(n < 200)}, get_patient(n)) for n in range(400)
        ]
        return compute_interval(SplitScores(notes).resample(400)["micro_recall"])

    assert compute_recall_interval(lambda n: "") == pytest.approx((0.451, 0.549), abs=0.01)
    assert compute_recall_interval(lambda n: str(n // 4)) == pytest.approx((0.402, 0.598), abs=0.02)


def test_interval_contains_macro_f1_despite_resampling_bias():
    # Each code is gold once and wrongly given once, so a sample's macro F1 is mostly higher.
    notes = [
        create_prediction([f"{n}"], {f"{n}": 1.0, f"{(n + 1) % 200}": 1.0}) for n in range(200)
    ]
    low, high = compute_interval(SplitScores(notes).resample(100)["macro_f1"])
    assert low < 2 / 3 < high
