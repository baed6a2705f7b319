"""The lexicon as flat arrays: phrases, the codes that they link to, and an index by rarest term."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import chain, pairwise, starmap
from typing import NamedTuple

import numpy as np

from icdserve.matching.phrases import OPTIONAL, Phrase, PhraseNormalizer
from icdserve.utils.jit import Array, as_readonly_array, jit

_MIN_TERM_WEIGHT = 0.25
COMPANIONS = 4


class Source(IntEnum):
    """The origin of a lexicon entry. `Lexicon.link_sources` has one bit for each."""

    NAME = 0
    TERM = 1
    INDEX = 2
    LIST = 3
    SPAN = 4
    MINED = 5
    REWRITE = 6
    """Set only if no source has the phrase without a rewrite."""


class LexiconEntry(NamedTuple):
    phrase: Phrase
    code: int
    source: Source
    weight: float = 0.0
    """Added to a mention's score; of equal links, the greatest counts."""
    rewritten: bool = False


class Lexicon(NamedTuple):
    """Item i of a ragged list `x` is `x[x_offsets[i]:x_offsets[i + 1]]`."""

    term_weights: Array
    """From 0.25 for a term of every code to 1 for a term of one; 0 for a stop word."""
    word_offsets: Array
    word_terms: Array
    word_roles: Array
    word_weights: Array
    context_offsets: Array
    context_terms: Array
    """The terms of the supporting words; all but the last term of each word are negated."""
    key_offsets: Array
    """By term: the phrases that are looked for wherever the term occurs."""
    key_phrases: Array
    key_words: Array
    """The term's place in the phrase."""
    key_companions: Array
    """[keys, COMPANIONS]: a match has one of these terms too, so most phrases need not be read."""
    link_offsets: Array
    link_codes: Array
    link_sources: Array
    link_weights: Array


def compile_lexicon(
    links: Iterable[LexiconEntry],
    normalizer: PhraseNormalizer,
    min_coverage: float,
    other_stems: Iterable[str] = (),
    first_stems: Iterable[str] = (),
) -> tuple[Lexicon, dict[str, int]]:
    """Return the lexicon of `links`, and the term id of each stem, `other_stems` included.

    `first_stems` get the ids from 1 on, in their order.
    """
    merged: dict[Phrase, dict[int, tuple[int, float]]] = {}
    as_written = 1 << Source.REWRITE
    for phrase, code, source, weight, rewritten in links:
        by_code = merged.setdefault(phrase, {})
        sources, best = by_code.get(code, (0, weight))
        by_code[code] = sources | 1 << source | (0 if rewritten else as_written), max(best, weight)

    words = list(chain.from_iterable(phrase.words for phrase in merged))
    context = [word.split() for phrase in merged for word in phrase.context]
    stems = dict.fromkeys(
        chain(
            first_stems, (s for s, _ in words), *context, sorted(normalizer.stop_stems), other_stems
        )
    )
    terms = {stem: term for term, stem in enumerate(stems, 1)}
    word_offsets = _compute_offsets(len(phrase.words) for phrase in merged)
    word_terms = as_readonly_array([terms[stem] for stem, _ in words], np.int32)
    word_roles = as_readonly_array([role for _, role in words], np.uint8)
    link_offsets = _compute_offsets(map(len, merged.values()))
    link_codes = as_readonly_array(list(chain.from_iterable(merged.values())), np.int32)
    values = list(chain.from_iterable(by_code.values() for by_code in merged.values()))

    weights = _compute_term_weights(
        word_offsets, word_terms, link_offsets, link_codes, len(terms) + 1
    )
    word_weights = as_readonly_array(weights[word_terms], np.float32)
    weights[[terms[stem] for stem in normalizer.stop_stems]] = 0
    key_terms, key_phrases, key_words, companions = _index_phrases(
        word_offsets, word_terms, word_roles, word_weights, min_coverage
    )
    order = np.argsort(key_terms, kind="stable")
    lexicon = Lexicon(
        as_readonly_array(weights, np.float32),
        word_offsets,
        word_terms,
        word_roles,
        word_weights,
        _compute_offsets(len(" ".join(phrase.context).split()) for phrase in merged),
        as_readonly_array(
            [term for *head, last in context for term in (*(-terms[s] for s in head), terms[last])],
            np.int32,
        ),
        _compute_offsets(np.bincount(key_terms, minlength=len(weights))),
        *(as_readonly_array(column[order]) for column in (key_phrases, key_words, companions)),
        link_offsets,
        link_codes,
        as_readonly_array([sources ^ as_written for sources, _ in values], np.uint8),
        as_readonly_array([weight for _, weight in values], np.float32),
    )  # type: ignore[call-arg]
    aliases = {alias: terms[stem] for alias, stem in normalizer.aliases.items() if stem in terms}
    return lexicon, terms | aliases


def decode_lexicon_entries(
    lexicon: Lexicon, terms: dict[str, int]
) -> Iterator[tuple[Phrase, int, int]]:
    """Yield each entry's phrase, code index and source bits from the compiled arrays."""
    stem_of = {term: stem for stem, term in reversed(terms.items())}
    stems = [stem_of[term] for term in lexicon.word_terms.tolist()]
    words = list(zip(stems, lexicon.word_roles.tolist(), strict=True))
    context = [stem_of[abs(t)] + (" " if t < 0 else "\n") for t in lexicon.context_terms.tolist()]
    links = list(zip(lexicon.link_codes.tolist(), lexicon.link_sources.tolist(), strict=True))
    offsets = lexicon.word_offsets, lexicon.context_offsets, lexicon.link_offsets
    slices = (starmap(slice, pairwise(each.tolist())) for each in offsets)
    for of_words, of_context, of_links in zip(*slices, strict=True):
        phrase = Phrase(tuple(words[of_words]), tuple("".join(context[of_context]).splitlines()))
        yield from ((phrase, code, sources) for code, sources in links[of_links])


def _compute_offsets(lengths: Iterable[int]) -> Array:
    return as_readonly_array(np.cumsum([0, *lengths]), np.int32)


def _compute_term_weights(
    word_offsets: Array, word_terms: Array, link_offsets: Array, link_codes: Array, terms: int
) -> Array:
    from scipy.sparse import csr_array

    phrases, codes = len(word_offsets) - 1, int(link_codes.max(initial=0)) + 1
    has_term = csr_array((np.ones(len(word_terms)), word_terms, word_offsets), (phrases, terms))
    has_code = csr_array((np.ones(len(link_codes)), link_codes, link_offsets), (phrases, codes))
    codes_with_term = np.diff((has_term.T @ has_code).tocsr().indptr)
    idf = np.log1p(codes / np.maximum(codes_with_term, 1)) / np.log1p(codes)
    weights: Array = _MIN_TERM_WEIGHT + (1 - _MIN_TERM_WEIGHT) * idf
    weights[codes_with_term == 0] = 2 * _MIN_TERM_WEIGHT
    return weights


@jit
def _index_phrases(
    offsets: Array, terms: Array, roles: Array, weights: Array, min_coverage: float
) -> tuple[Array, Array, Array, Array]:
    """Index each phrase by enough of its rarest terms that any match must have one of them."""
    key_terms = np.empty(len(terms), np.int32)
    key_phrases = np.empty(len(terms), np.int32)
    key_words = np.empty(len(terms), np.uint8)
    companions = np.empty((len(terms), COMPANIONS), np.int32)
    ranked = np.empty(len(terms), np.int64)
    count = 0
    for phrase in range(len(offsets) - 1):
        required = 0
        total = 0.0
        for word in range(offsets[phrase], offsets[phrase + 1]):
            if roles[word] != OPTIONAL:
                position = required
                while position and weights[ranked[position - 1]] < weights[word]:
                    ranked[position] = ranked[position - 1]
                    position -= 1
                ranked[position] = word
                required += 1
                total += weights[word]
        slack = total * (1 - min_coverage) + 1e-6
        for rank in range(required):
            # The rarer terms are absent, or one of them would be the key.
            last, left = rank, slack
            while left >= 0 and last + 1 < min(required, rank + 1 + COMPANIONS):
                last += 1
                left -= weights[ranked[last]]
            for position in range(COMPANIONS):
                # Where a match can do without them all, the key stands in, which is always there.
                companion = min(rank + 1 + position, last) if left < 0 else rank
                companions[count, position] = terms[ranked[companion]]
            key_terms[count] = terms[ranked[rank]]
            key_phrases[count] = phrase
            key_words[count] = ranked[rank] - offsets[phrase]
            count += 1
            slack -= weights[ranked[rank]]
            if slack < 0:
                break
    return key_terms[:count], key_phrases[:count], key_words[:count], companions[:count]
