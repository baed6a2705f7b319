"""Test the parts of a load test that need no Locust."""

import statistics
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icdserve import Coder
from icdserve.errors import InputError
from icdserve_loadtest.load import load_shapes
from icdserve_loadtest.load.config import LoadTestConfig
from icdserve_loadtest.load.results import LoadTestResults
from icdserve_loadtest.load.samples import generate_notes, load_samples
from icdserve_loadtest.load.stats import OK, TIMED_OUT, RequestStats, compute_percentile_ms


@given(st.lists(st.floats(1e-3, 100), min_size=1), st.sampled_from([0.5, 0.99, 1]))
def test_percentiles_of_merged_stats_are_within_one_percent(seconds, fraction):
    halves = [RequestStats(), RequestStats()]
    for index, latency in enumerate(seconds):
        halves[index % 2].record_call(OK, 1, latency, 0)
    exact = 1000 * np.quantile(seconds, fraction, method="inverted_cdf")
    assert compute_percentile_ms(RequestStats.merge_all(halves).latency, fraction) == pytest.approx(
        exact, rel=0.011
    )


@given(st.floats(5, 3000))
def test_the_search_ends_just_under_the_limit(limit):
    rates = []
    load_shapes.run_shape(
        LoadTestConfig(shape="search"), lambda s: rates.append(s[0].rate) or s[0].rate <= limit
    )
    assert limit / 1.06 <= max(rate for rate in rates if rate <= limit)


def build_report(config, *steps):
    """Return the report of `steps`, each a rate and call counts by kind, outcome and latency."""
    results = LoadTestResults(config)
    results.lengths, results.stopped = [100], ""
    for rate, calls in steps:
        step_result = results.steps[results.add_step(load_shapes.Step(rate, 1))]
        for kind, outcome, latency in Counter(calls).elements():
            step_result.slices[0, kind].record_call(outcome, 1, latency, 0)
    return results.build_report()


FAST, SLOW = ("grpc", OK, 0.01), ("grpc", OK, 1)
REJECTED, EXPIRED = ("grpc", "RESOURCE_EXHAUSTED", 0.001), ("grpc", TIMED_OUT, 10)


@pytest.mark.parametrize(
    ("budget", "calls", "met"),
    [
        (0.001, {FAST: 990, SLOW: 10}, True),
        (0.001, {FAST: 989, SLOW: 11}, False),
        (0.001, {FAST: 999, REJECTED: 1}, True),
        (0.001, {FAST: 998, REJECTED: 2}, False),
        (1, {SLOW: 5, REJECTED: 995}, False),
        (1, {FAST: 900, EXPIRED: 100}, False),
        (0, {FAST: 100, ("batch", OK, 5): 100}, True),
        (0, {FAST: 100, ("batch", "CODE_MISSING", 0.01): 1}, False),
        (1, {}, False),
    ],
)
def test_slo_depends_on_p99_and_error_budget(budget, calls, met):
    assert (
        build_report(LoadTestConfig(error_budget=budget, calls="grpc,batch"), (10, calls))["met"]
        is met
    )


def test_replicas_follow_from_the_highest_rate_below_any_miss():
    config = LoadTestConfig(shape="search", notes_per_day=8_640_000, peak_factor=3, replicas=2)
    report = build_report(config, (200, {FAST: 100}), (400, {FAST: 100}), (300, {SLOW: 100}))
    # 300 a second at the peak, over 70% of 100 for each replica, is 4.3; and one spare.
    sizing = {"sustained_rate": 200, "limit_found": True, "peak_rate": 300, "replicas": 6}
    assert report["met"] and report["sizing"] == sizing


@pytest.mark.parametrize(("language", "median"), [("en", 1500), ("zh", 500)])
def test_generated_notes_are_distinct_and_vary_in_length(language, median):
    notes = generate_notes(language)
    lengths = [note.characters for note in notes]
    assert statistics.median(lengths) == pytest.approx(median, rel=0.2)
    assert min(lengths) < median / 4 and max(lengths) > median * 10
    assert len({note.sections for note in notes}) == len(notes)


@pytest.mark.parametrize(
    ("corrupt", "outcome"),
    [
        (lambda result: None, OK),
        (lambda result: result.update(id="another"), "WRONG_REPLY"),
        (lambda result: result["model"].update(name="another"), "WRONG_REPLY"),
        (lambda result: result.update(error="Empty."), "NOTE_REFUSED"),
        (lambda result: result.update(codes=[], candidates=[]), "CODE_MISSING"),
        (lambda result: result["codes"][0].update(probability=float("nan")), "WRONG_PROBABILITY"),
        (lambda result: result["codes"][0]["evidence"][0].update(start=0), "WRONG_EVIDENCE"),
    ],
)
def test_replies_are_checked_for_content(english_model, corrupt, outcome):
    sample = load_samples(LoadTestConfig(), {english_model.name: "en"})[0][200]
    result = Coder.load(english_model).code(sample.note).to_dict()
    corrupt(result)
    assert sample.validate_result(result, dict.get) == outcome


@pytest.mark.parametrize(
    "wrong",
    [
        {"rate": 0},
        {"rate": float("nan")},
        {"error_budget": 5},
        {"shape": "wave"},
        {"calls": "grpc=0"},
        {"calls": "grpc=x"},
        {"calls": "soap"},
        {"http": "localhost:8080"},
        {"http": "http://localhost:port"},
        {"server": "http://localhost:8080"},
    ],
)
def test_invalid_setting_is_rejected_by_name(wrong):
    with pytest.raises(InputError, match=f"--{next(iter(wrong)).replace('_', '-')}"):
        LoadTestConfig(**wrong)
