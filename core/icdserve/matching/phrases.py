"""Normalize names and synonyms into phrases: stems without stop words, and their rewrites."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from icdserve.code_set import Synonym
from icdserve.text.tokenizer import BRACKETED, UPPER, tokenize
from icdserve.text.vocabulary import WordStemmer

REQUIRED = 0
OPTIONAL = 1
CAPITALS = 2
"""Required, and in capitals or in its exact place: the A of "hepatitis A", ALL for a leukaemia."""

STOP_WORDS = {
    "en": "a an and as at by due for from her his in into is its of on or the their to was with",
    "es": "a al con de debida debido del e el en la las lo los o para por su sus u un una y",
    "zh": "的",
}
_MAX_VARIANTS = 24
MAX_PHRASE_LENGTH = 32

Word = tuple[str, int]
"""A stem and its role."""
Rewrite = tuple[str, Sequence[str]]
"""Words of a name, and what may be written for them."""


class Phrase(NamedTuple):
    words: tuple[Word, ...]
    context: tuple[str, ...] = ()
    """Supporting words, of which one must be near; each is its stems, joined by spaces."""


class PhraseNormalizer:
    def __init__(self, language: str, rewrites: Iterable[Rewrite] = (), stop: bool = True) -> None:
        self.language = language
        self._stem = cache(WordStemmer(language))
        stop_words = STOP_WORDS.get(language, "").split() if stop else []
        self.stop_stems = frozenset(map(self._stem, stop_words))
        self.aliases: dict[str, str] = {}
        """Stems that are the same word as another."""
        self._rewrites: dict[str, list[tuple[tuple[str, ...], tuple[Word, ...]]]] = defaultdict(
            list
        )

        pairs = [(source, target) for source, targets in rewrites for target in targets]
        longer = []
        for source, target in pairs:
            left, right = self.stem_text(source), self.stem_text(target)
            # One character for another (癌 for 瘤) would be wrong in too many words.
            if len(left) == len(right) == 1 and left[0].isascii() and right[0].isascii():
                self._add_alias(left[0], right[0])
            else:
                longer.append((source, target))
        for source, target in longer:
            stems = tuple(stem for stem, _ in self._parse_words(source))
            if stems and (words := self._parse_words(target)):
                self._rewrites[stems[0]].append((stems, words))

    def stem_text(self, text: str) -> list[str]:
        """Return the stem of each word of `text`, stop words included."""
        return [self.stem_word(word) for word in tokenize([text]).get_words()]

    def parse_phrases(self, synonym: Synonym) -> list[Phrase]:
        """Return the phrase of `synonym` and its rewrites; none if every word is optional."""
        words = self._parse_words(synonym.text, bool(synonym.context))[:MAX_PHRASE_LENGTH]
        context = tuple(
            " ".join(stems) for text in synonym.context if (stems := self.stem_text(text))
        )
        variants = [words]
        for variant in variants:
            if len(variants) >= _MAX_VARIANTS:
                break
            variants.extend(
                each for each in self._apply_rewrites(variant, words) if each not in variants
            )
        return [
            Phrase(each, context)
            for each in variants
            if len(each) <= MAX_PHRASE_LENGTH and any(role != OPTIONAL for _, role in each)
        ]

    def stem_word(self, word: str) -> str:
        """Return the stem of `word`, or the stem that it is an alias of."""
        stem = self._stem(word)
        return self.aliases.get(stem, stem)

    def _add_alias(self, kept: str, other: str) -> None:
        if kept != other and not {kept, other} & self.stop_stems:
            self.aliases = {s: kept if to == other else to for s, to in self.aliases.items()}
            self.aliases[other] = kept

    def _parse_words(self, text: str, ambiguous: bool = False) -> tuple[Word, ...]:
        tokens = tokenize([text])
        is_all_capitals = tokens.size > 2 and text.isupper()
        words = []
        for word, flags in zip(tokens.get_words(), tokens.flags.tolist(), strict=True):
            stem = self.stem_word(word)
            role = OPTIONAL if flags & BRACKETED else REQUIRED
            if stem in self.stop_stems:
                if role == OPTIONAL or not flags & UPPER or (is_all_capitals and len(word) > 1):
                    continue
                role = CAPITALS
            elif ambiguous and flags & UPPER and role == REQUIRED:
                role = CAPITALS
            words.append((stem, role))
        return tuple(words)

    def _apply_rewrites(
        self, words: tuple[Word, ...], original: tuple[Word, ...]
    ) -> Iterator[tuple[Word, ...]]:
        for at, (first, _) in enumerate(words):
            for source, target in self._rewrites.get(first, ()):
                replaced = words[at : at + len(source)]
                if tuple(stem for stem, _ in replaced) != source:
                    continue
                # Rewriting a rewrite would drift from the name's meaning, or never end.
                if words is not original and (
                    not _contains_words(original, replaced) or _contains_words(words, target)
                ):
                    continue
                if all(role == OPTIONAL for _, role in replaced):
                    target = tuple((stem, OPTIONAL) for stem, _ in target)
                yield words[:at] + target + words[at + len(source) :]


def _contains_words(words: tuple[Word, ...], part: tuple[Word, ...]) -> bool:
    return any(words[at : at + len(part)] == part for at in range(len(words)))
