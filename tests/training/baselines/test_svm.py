from dataclasses import replace

import pytest
from tests.support.synthetic_notes import write_corpus

from icdserve.errors import InputError
from icdserve.note import Note
from icdserve_training.baselines import svm
from icdserve_training.corpora import DataSettings, Example, load_corpus
from icdserve_training.evaluation.metrics import SplitScores


@pytest.fixture
def corpus(tmp_path):
    write_corpus(tmp_path, train=120)
    return load_corpus(DataSettings(corpus="notes", codes="table.csv"), tmp_path, tmp_path)


@pytest.mark.parametrize("kind", ["flat", "hierarchy"])
def test_an_svm_learns_and_never_sees_the_dev_labels(corpus, kind):
    predictions = svm.fit_and_rank(corpus, kind)
    assert SplitScores(predictions).compute_metrics()["micro_f1"] > 0.9
    relabelled = replace(corpus, dev=[replace(each, codes=("I10",)) for each in corpus.dev])
    again = svm.fit_and_rank(relabelled, kind)
    assert [each.accepted for each in again] == [each.accepted for each in predictions]


def test_child_code_requires_its_parent(corpus):
    # Among the notes of knee pain, "left" alone decides.
    notes = [Example(Note.of(text), ()) for text in ("Left. Gout.", "Pain in left knee.")]
    alone, with_parent = svm.fit_and_rank(replace(corpus, dev=notes), "hierarchy")
    assert "M25.562" not in alone.accepted
    assert "M25.562" in with_parent.accepted


def test_hierarchy_paths():
    assert svm.get_hierarchy_path("M25.56", "hierarchy") == ("M25", "M255", "M2556", "M25.56")
    assert svm.get_hierarchy_path("E888.9", "hierarchy") == ("E888", "E8889", "E888.9")
    assert (
        svm.get_hierarchy_path("肺炎", "hierarchy")
        == svm.get_hierarchy_path("肺炎", "flat")
        == ("肺炎",)
    )


def test_truncated_ranking_is_a_prefix_of_the_full_ranking(corpus, monkeypatch):
    whole = svm.fit_and_rank(corpus, "flat")
    monkeypatch.setattr(svm, "RANKING_DEPTH", 2)
    assert [each.ranked for each in svm.fit_and_rank(corpus, "flat")] == [
        each.ranked[:2] for each in whole
    ]


def test_too_few_notes_are_rejected(corpus):
    with pytest.raises(InputError, match="too few"):
        svm.fit_and_rank(replace(corpus, train=corpus.train[:1]), "flat")
