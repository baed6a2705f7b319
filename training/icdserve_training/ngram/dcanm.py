"""Build DCANM's n-gram matrix with the matcher's strictest setting: exact n-grams of code names."""

from collections import Counter
from collections.abc import Iterator
from math import log

import numpy as np

from icdserve.matching.config import Scoring
from icdserve.matching.lexicon import LexiconEntry, Source
from icdserve.matching.phrases import REQUIRED, Phrase, PhraseNormalizer
from icdserve.scoring.heads import MAX_NGRAM_LENGTH, NgramMatrix
from icdserve.scoring.scorer import Scorer, compile_scorer
from icdserve.utils.jit import as_readonly_array

_EXACT_SCORING = Scoring(
    matching={"min_coverage": 1, "max_gaps": 0, "max_inversions": 0, "max_lag": 1e9},
    # Only the entry's weight counts, and a corrected spelling does not match.
    weights={"corrected": -1e6},
    floor=-1e3,
)


def build_dcanm_scorer(language: str, names: list[str], matching: bool = True) -> Scorer:
    """Return an untrained scorer for `names`. Without `matching` it has no entries (CAML)."""
    normalizer = PhraseNormalizer(language, stop=False)
    zeros = np.zeros((len(names), MAX_NGRAM_LENGTH), np.float32)
    head = NgramMatrix(as_readonly_array(zeros[:, 0]), as_readonly_array(zeros))
    return compile_scorer(
        _build_ngram_entries(names, normalizer) if matching else (),
        normalizer,
        _EXACT_SCORING,
        head,
        [],
    )


def _build_ngram_entries(names: list[str], normalizer: PhraseNormalizer) -> Iterator[LexiconEntry]:
    """Yield each name's n-grams, weighted n / name length × ln(codes / total occurrences)."""
    stemmed = [normalizer.stem_text(name) for name in names]
    ngrams = [
        [
            tuple(stems[start : start + length])
            for length in range(2, MAX_NGRAM_LENGTH + 1)
            for start in range(len(stems) - length + 1)
        ]
        for stems in stemmed
    ]
    occurrences = Counter(ngram for name_ngrams in ngrams for ngram in name_ngrams)
    for code, name_ngrams in enumerate(ngrams):
        for ngram in name_ngrams:
            weight = len(ngram) / len(stemmed[code]) * log(len(names) / occurrences[ngram])
            yield LexiconEntry(
                Phrase(tuple((stem, REQUIRED) for stem in ngram)), code, Source.NAME, weight
            )
