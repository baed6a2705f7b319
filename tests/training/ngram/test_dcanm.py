from itertools import islice, product

import pytest

from icdserve.note import Note
from icdserve.scoring.heads import compute_ngram_rows
from icdserve_training.ngram.dcanm import build_dcanm_scorer


@pytest.fixture(scope="module")
def matrix():
    """22,267 names: 2 with "atrial fibrillation" and 249 with "history of", as in the paper."""
    words = ("".join(letters) for letters in product("bcdfgkmpqvwxz", repeat=4))
    names = [
        "atrial fibrillation",
        "chronic atrial fibrillation",
        "personal history of colon polyps",
    ]
    names += [f"history of {word}" for word in islice(words, 248)]
    names += islice(words, 22_267 - len(names))
    scorer = build_dcanm_scorer("en", names)

    def compute_rows(note):
        ((_, (_, _, mentions, matches)),) = scorer.match_windows(
            scorer.tokenize_note(Note.of(note))
        )
        return dict(zip(matches.codes.tolist(), compute_ngram_rows(mentions, matches), strict=True))

    return compute_rows


def test_the_papers_worked_example(matrix):
    rows = matrix("A history of atrial fibrillation")
    assert rows[0] == pytest.approx([0, 9.32, 0, 0, 0], abs=0.01)
    assert rows[2] == pytest.approx([0, 1.79, 0, 0, 0], abs=0.01)


def test_occurrences_add_up_and_only_exact_ngrams_count(matrix):
    assert matrix("atrial fibrillation; atrial fibrillation")[0][1] == pytest.approx(
        18.64, abs=0.01
    )
    for note in ("fibrillation atrial", "atrial fast fibrillation", "atrial fibrjllation"):
        assert not matrix(note)
