"""Map words to lexicon terms, with spelling correction, and to embedding rows."""

import threading
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np
import Stemmer
from rapidfuzz.distance import OSA
from rapidfuzz.process import extract

from icdserve.text.tokenizer import Tokens, normalize_text, simplify_characters
from icdserve.text.word_id_cache import WordIdCache
from icdserve.utils.jit import Array
from icdserve.utils.yielding import NO_YIELD, Yielder

NO_TERM = 0
UNKNOWN_ROW = 1
FIRST_ROW = 2
_MIN_CORRECTED_LENGTH = 6
_TERM_BITS = 30
_STEP = 2_048
_NEW_WORDS_PER_STEP = 128
# Snowball would make one word of a diagnosis and something else: AIDS and aid, sinusitis and
# sinus, alcoholism and alcohol. Words of up to three letters are left alone for the same reason.
_UNSTEMMED_ENDINGS = ("itis", "ism", "ismo")
_UNSTEMMED = frozenset(
    {"aids", "ards", "heds", "luts", "mets", "pcos", "sars", "sirs", "aged", "conduction"}
    | {"depressed", "fainted", "fainting", "forgetfulness", "limping", "nervousness"}
    | {"prematurity", "tearful", "tearing", "teething", "testes"}
)


class TokenIds(NamedTuple):
    terms: Array
    corrected: Array
    """Whether the term was found only by mending the spelling."""
    rows: Array
    """Rows of the backbone's embedding."""


class WordStemmer:
    """Returns a word's normalized Snowball stem; only normalized if the language has no stemmer."""

    def __init__(self, language: str) -> None:
        self._is_chinese = language == "zh"
        self._lock = threading.Lock()  # A stemmer keeps state between calls.
        try:
            self._stemmer = Stemmer.Stemmer(language, 0)
        except KeyError:
            self._stemmer = None

    def __call__(self, word: str) -> str:
        folded = normalize_text(simplify_characters(word) if self._is_chinese else word)
        whole = len(folded) <= 3 or folded in _UNSTEMMED or folded.endswith(_UNSTEMMED_ENDINGS)
        if whole or self._stemmer is None:
            return folded
        with self._lock:
            return str(self._stemmer.stemWord(folded))


class Vocabulary:
    """Maps a word as written to its ids, and caches the result."""

    def __init__(self, language: str, terms: dict[str, int], embedded: list[str]) -> None:
        self.language = language
        if language == "zh":  # A stored model may have terms in traditional characters.
            terms = terms | {
                simplified: term
                for stem, term in terms.items()
                if (simplified := simplify_characters(stem)) not in terms
            }
        self.terms = terms
        """Term ids by stem. Stems that mean the same share one."""
        self.embedded = embedded
        """The stems of the embedding's rows from FIRST_ROW on."""
        self._rows = {stem: row for row, stem in enumerate(embedded, FIRST_ROW)}
        self._stem = WordStemmer(language)
        self._cache = WordIdCache()

    def lookup_ids(self, tokens: Tokens, yielder: Yielder = NO_YIELD) -> TokenIds:
        """Return the ids of each of `tokens`."""
        packed = np.empty(tokens.size, np.int64)
        for step in yielder.iterate_slices(tokens.size, _STEP):
            absent = self._cache.lookup(tokens.keys[step], packed[step])
            if len(absent):
                absent += step.start
                packed[absent] = self._cache_words(
                    tokens.keys[absent], tokens.get_words(absent), yielder
                )
        return TokenIds(
            (packed & (1 << _TERM_BITS) - 1).astype(np.int32),
            (packed & 1 << _TERM_BITS).astype(np.bool_),
            (packed >> 32).astype(np.int32),
        )

    def _cache_words(self, keys: Array, words: list[str], yielder: Yielder) -> list[int]:
        new = list(dict(zip(words, keys.tolist(), strict=True)).items())
        packed: dict[str, int] = {}
        for step in yielder.iterate_slices(len(new), _NEW_WORDS_PER_STEP):
            packed |= {word: self._pack_ids(word) for word, _ in new[step]}
        self._cache.insert(np.array([key for _, key in new]), np.array([*packed.values()]))
        return [packed[word] for word in words]

    def _pack_ids(self, word: str) -> int:
        stem = self._stem(word)
        term = self.terms.get(stem, NO_TERM)
        row = self._rows.get(stem, UNKNOWN_ROW)
        if term == NO_TERM and len(stem) >= _MIN_CORRECTED_LENGTH and stem.isalpha():
            term = self._correct_spelling(stem)
            term |= bool(term) << _TERM_BITS
        return term | row << 32

    def _correct_spelling(self, stem: str) -> int:
        """Return the lowest term at edit distance 1 from `stem` with the same first letter."""
        start, end = (self._stems_by_affix.get(key, []) for key in _get_affix_keys(stem))
        found = extract(stem, start + end, scorer=OSA.distance, score_cutoff=1, limit=None)
        return min((self.terms[other] for other, _, _ in found), default=NO_TERM)

    @cached_property
    def _stems_by_affix(self) -> dict[str, list[str]]:
        stems = defaultdict(list)
        for stem in self.terms:
            for key in _get_affix_keys(stem) if len(stem) >= _MIN_CORRECTED_LENGTH else ():
                stems[key].append(stem)
        return stems


def _get_affix_keys(stem: str) -> tuple[str, str]:
    """Return keys for the start and the end of `stem`; one edit changes at most one of them."""
    return stem[:3], f"{stem[0]}-{stem[-2:]}"
