"""Count the ranker's statistics for each lexicon entry and each code over labelled notes."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from icdserve.code_set import normalize_code
from icdserve.matching.code_matches import CodeMatches
from icdserve.matching.lexicon import Source
from icdserve.matching.matcher import Mentions
from icdserve.scoring.features import FITS, LEADING, WHOLE, Statistics, classify_fit
from icdserve.scoring.scorer import Scorer
from icdserve.utils.jit import Array, as_readonly_array, jit
from icdserve_training.corpora import Example

# The prior precision of a lexicon entry, by source.
_PRIOR_PRECISION = {Source.NAME: 0.3, Source.TERM: 0.3, Source.INDEX: 0.25, Source.LIST: 0.4}
_MIN_PRIOR_PRECISION = 0.15
_PRIOR_NOTE_COUNT = 1.5
_SPAN_BONUS = 0.6
_MINED_PENALTY = 2.0
_UNSPECIFIED = re.compile(r"unspecified|no especificad|未特指", re.IGNORECASE)
_OTHER = re.compile(r"\b(other|otr[oa]s?)\b|其[他它]", re.IGNORECASE)


class StatisticsCounter:
    """Counts statistics for the code set given by `codes` and `names`."""

    def __init__(self, codes: list[str], names: list[str]) -> None:
        self._index = {code: row for row, code in enumerate(codes)}
        keys = list(map(normalize_code, codes))
        prefixes = [np.unique([k[:n] for k in keys], return_inverse=True)[1] for n in (4, 3, 2)]
        self._categories = as_readonly_array(np.transpose(prefixes), np.int32)
        self._static_features: list[ArrayLike] = [
            [len(key) for key in keys],
            [
                bool(_UNSPECIFIED.search(name)) or key[-1:] == "9"
                for key, name in zip(keys, names, strict=True)
            ],
            [bool(_OTHER.search(name)) for name in names],
            [key[:1] == "R" for key in keys],
        ]

    def compute_statistics(
        self, scorer: Scorer, examples: Sequence[Example]
    ) -> tuple[Scorer, Statistics]:
        """Return `scorer` with entries weighted by precision on `examples`, and the statistics."""
        lexicon = scorer.lexicon
        entry_counts = np.zeros((len(lexicon.link_codes), FITS, 2), np.float32)
        label_counts, match_counts, hit_counts = np.zeros((3, len(self._index)), np.float32)
        gold = np.zeros(len(self._index), np.bool_)
        last_note = np.full(entry_counts.shape[:2], -1, np.int32)
        for note, example in enumerate(examples):
            labels = [self._index[code] for code in example.codes if code in self._index]
            gold[labels] = True
            codes: set[int] = set()
            for _, matched in scorer.match_windows(scorer.tokenize_note(example.note)):
                _count_entries(
                    matched.mentions, matched.code_matches, gold, note, last_note, entry_counts
                )
                codes.update(matched.code_matches.codes.tolist())
            label_counts[labels] += 1
            match_counts[list(codes)] += 1
            hit_counts[list(codes.intersection(labels))] += 1
            gold[labels] = False

        prior = np.full(len(entry_counts), _MIN_PRIOR_PRECISION)
        for source, source_prior in _PRIOR_PRECISION.items():
            prior = np.maximum(prior, source_prior * (lexicon.link_sources >> source & 1))
        notes, hits = (entry_counts[:, WHOLE] + entry_counts[:, LEADING]).T / 2
        precision = (hits + _PRIOR_NOTE_COUNT * prior) / (notes + _PRIOR_NOTE_COUNT)
        odds = np.log(precision / (1 - precision))
        if any(example.spans for example in examples):
            # The best mention is the first evidence, and should be what a coder would mark.
            odds += _SPAN_BONUS * (lexicon.link_sources >> Source.SPAN & 1)
            odds -= _MINED_PENALTY * (lexicon.link_sources == 1 << Source.MINED)
        weights = as_readonly_array(odds, np.float32)

        category = self._categories[:, 1]
        in_category = np.bincount(category, label_counts)[category]
        code_features = [
            np.log1p(label_counts),
            np.log1p(in_category),
            (label_counts + 0.2) / (in_category + 1),
            (hit_counts + 0.1) / (match_counts + 1),
            *self._static_features,
        ]
        hashes = np.zeros(len(lexicon.term_weights), np.int64)
        for stem, term in reversed(scorer.vocabulary.terms.items()):
            hashes[term] = zlib.crc32(stem.encode())
        statistics = Statistics(
            as_readonly_array(entry_counts),
            as_readonly_array(np.column_stack(code_features), np.float32),
            self._categories,
            _find_name_phrases(scorer, len(self._index)),
            as_readonly_array(hashes),
        )
        return replace(scorer, lexicon=lexicon._replace(link_weights=weights)), statistics


def _find_name_phrases(scorer: Scorer, code_count: int) -> Array:
    """Return the index of each code's first unrewritten name phrase, or -1."""
    lexicon = scorer.lexicon
    mask = 1 << Source.NAME | 1 << Source.REWRITE
    names = np.flatnonzero(lexicon.link_sources & mask == 1 << Source.NAME)
    named, first = np.unique(lexicon.link_codes[names], return_index=True)
    phrases = np.full(code_count, -1, np.int32)
    phrases[named] = np.searchsorted(lexicon.link_offsets, names[first], "right") - 1
    return as_readonly_array(phrases)


@jit
def _count_entries(
    mentions: Mentions,
    code_matches: CodeMatches,
    gold: Array,
    note: int,
    last_note: Array,
    counts: Array,
) -> None:
    """Add one window to `counts`: per entry and fit, the notes matched and those with its code."""
    for row, code in enumerate(code_matches.codes):
        for match in range(code_matches.offsets[row], code_matches.offsets[row + 1]):
            entry = code_matches.links[match]
            for fit in range(classify_fit(mentions.measures, code_matches.mentions[match]) + 1):
                if last_note[entry, fit] != note:
                    last_note[entry, fit] = note
                    counts[entry, fit, 0] += 1
                    counts[entry, fit, 1] += gold[code]
