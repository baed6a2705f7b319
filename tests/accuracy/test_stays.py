from tests.accuracy.score import load_english_coder
from tests.accuracy.stays import score_stays


def test_encounter_coding_on_the_development_stays():
    scores = score_stays(load_english_coder(), "fixing")
    assert scores["f1"] >= max(0.85, scores["union_f1"] + 0.08)
    assert scores["principal"] >= 0.8
    assert scores["indicator"] >= 0.95
