"""Features of a matched code for the tree ranker.

No dense feature identifies a code or a word, so what is learned on frequent codes applies to codes
that training never saw.
"""

from typing import NamedTuple

import numpy as np

from icdserve.context.flags import RANKER_FLAG_COUNT
from icdserve.matching import matcher as m
from icdserve.matching.code_matches import CodeMatches
from icdserve.matching.lexicon import Lexicon, Source
from icdserve.matching.matcher import MEASURES, Mentions, Window
from icdserve.matching.phrases import OPTIONAL
from icdserve.text.tokenizer import COLON, COMMA, SENTENCE
from icdserve.utils.jit import Array, jit, jit_inline

# How closely a mention fits its phrase; training counts notes and hits for each.
LOOSE, WHOLE, LEADING = range(3)
FITS = 3
CODE_FACTS = 8
_SOURCES = len(Source)
_MATCH_FEATURE_COUNT = 33
DENSE_FEATURE_COUNT = (
    MEASURES + RANKER_FLAG_COUNT + _SOURCES + 3 * FITS + CODE_FACTS + _MATCH_FEATURE_COUNT
)
COMPETITION_FEATURE_COUNT = 15
HASH_BITS = 20
_CONTEXT_TOKENS = 4
_MAX_HASHES = 96
_CLAUSE = SENTENCE | COMMA | COLON


class Statistics(NamedTuple):
    link_counts: Array
    """[links, FITS, 2]: training notes with such a mention, and those that had its code."""
    code_facts: Array
    """[codes, CODE_FACTS]"""
    categories: Array
    """[codes, 3]: ids of the code's first four, three and two characters."""
    name_phrases: Array
    """By code: the phrase of its own name, or -1."""
    term_hashes: Array
    """By term: a hash of its stem, which is the same in every lexicon."""


@jit_inline
def classify_fit(measures: Array, mention: int) -> int:
    """Return LOOSE, WHOLE or LEADING for row `mention` of `measures`."""
    if measures[mention, m.MISSING] or measures[mention, m.GAPS] + measures[mention, m.BREAKS] > 1:
        return LOOSE
    return WHOLE if measures[mention, m.LAG] > 1e-4 else LEADING


@jit
def compute_dense_features(
    lexicon: Lexicon,
    window: Window,
    mentions: Mentions,
    code_matches: CodeMatches,
    statistics: Statistics,
) -> Array:
    """Return [matched codes, DENSE_FEATURE_COUNT]: each code's matches and training counts."""
    measures, counts = mentions.measures, statistics.link_counts
    occurrences = np.zeros(len(lexicon.term_weights), np.int32)
    for term in window.terms:
        occurrences[term] += 1
    rows = np.zeros((len(code_matches.codes), DENSE_FEATURE_COUNT), np.float32)
    for row, code in enumerate(code_matches.codes):
        best = code_matches.offsets[row]
        mention, link = code_matches.mentions[best], code_matches.links[best]
        key = mentions.keys[mention]
        at = 0
        for measure in range(MEASURES):
            rows[row, at + measure] = measures[mention, measure]
        at += MEASURES
        for flag in range(RANKER_FLAG_COUNT):
            rows[row, at + flag] = window.contexts[key] >> flag & 1
        at += RANKER_FLAG_COUNT
        for source in range(_SOURCES):
            rows[row, at + source] = lexicon.link_sources[link] >> source & 1
        at += _SOURCES
        for fit in range(FITS):
            rows[row, at] = np.log1p(counts[link, fit, 0])
            rows[row, at + 1] = np.log1p(counts[link, fit, 1])
            rows[row, at + 2] = (counts[link, fit, 1] + 0.15) / (counts[link, fit, 0] + 0.5)
            at += 3
        for fact in range(CODE_FACTS):
            rows[row, at + fact] = statistics.code_facts[code, fact]
        at += CODE_FACTS

        whole = leading = affirmed = other_links = sources = 0
        elsewhere, first_key, last_key = -8.0, key, key
        max_matched, min_lag, min_missing, max_share = 0.0, 9.0, 9.0, 0.0
        by_name = by_span = by_mining = -12.0
        votes = 0.0
        for match in range(best, code_matches.offsets[row + 1]):
            score, origin = (
                code_matches.scores[match],
                lexicon.link_sources[code_matches.links[match]],
            )
            if origin >> Source.NAME.value & 1:
                by_name = max(by_name, score)
            if origin >> Source.MINED.value & 1:
                by_mining = max(by_mining, score)
            if origin >> Source.SPAN.value & 1:
                by_span = max(by_span, score)
                votes += np.exp(score - code_matches.scores[best])
            other = code_matches.mentions[match]
            fit = classify_fit(measures, other)
            if fit != LOOSE:
                whole += 1
                leading += fit == LEADING
                affirmed += window.contexts[mentions.keys[other]] & 1 == 0
                sources |= origin
                first_key = min(first_key, mentions.keys[other])
                last_key = max(last_key, mentions.keys[other])
            other_links += code_matches.links[match] != link
            if abs(mentions.keys[other] - key) > _CONTEXT_TOKENS:
                elsewhere = max(elsewhere, score)
            max_matched = max(max_matched, measures[other, m.MATCHED])
            min_lag = min(min_lag, measures[other, m.LAG])
            min_missing = min(min_missing, measures[other, m.MISSING])
            max_share = max(max_share, measures[other, m.SHARE])
        phrase = mentions.phrases[mention]
        matched, size = measures[mention, m.MATCHED], len(window.terms)
        phrase_absent, _ = _compute_absent_weight(lexicon, occurrences, phrase)
        name_absent, name_weight = _compute_absent_weight(
            lexicon, occurrences, statistics.name_phrases[code]
        )
        low, high = _find_clause_range(
            window.token_flags, mentions.firsts[mention], mentions.lasts[mention]
        )
        near, pairs, ends_alike, unmatched_weight, explained = _compare_name(
            lexicon, window.terms[low:high], statistics.name_phrases[code]
        )
        for index, value in enumerate((
            np.float32(code_matches.scores[best]),
            np.float32(by_name),
            np.float32(by_span),
            np.float32(by_mining),
            np.float32(np.log1p(votes)),
            np.float32(near / name_weight),
            np.float32(pairs),
            np.float32(ends_alike),
            np.float32(unmatched_weight),
            np.float32(explained / (explained + unmatched_weight + 1e-6)),
            np.float32(lexicon.link_weights[link]),
            np.float32(matched / (matched + measures[mention, m.MISSING])),
            np.float32(np.log1p(whole)),
            np.float32(np.log1p(leading)),
            np.float32(np.log1p(affirmed)),
            np.float32(np.log1p(other_links)),
            np.float32(sources >> Source.SPAN.value & 1),
            np.float32(sources & (1 << Source.SPAN.value) - 1 != 0),
            np.float32(elsewhere),
            np.float32(max_matched),
            np.float32(min_lag),
            np.float32(min_missing),
            np.float32(max_share),
            np.float32(phrase_absent),
            np.float32(name_absent),
            np.float32(1 - name_absent / name_weight),
            np.float32(name_weight - name_absent),
            np.float32(first_key / size),
            np.float32(last_key / size),
            np.float32(np.log(size)),
            np.float32(np.log(occurrences[window.terms[key]])),
            np.float32(lexicon.term_weights[window.terms[key]]),
            np.float32(np.log(lexicon.link_offsets[phrase + 1] - lexicon.link_offsets[phrase])),
        )):  # fmt: skip
            rows[row, at + index] = value
    return rows


@jit_inline
def _compute_absent_weight(
    lexicon: Lexicon, occurrences: Array, phrase: int
) -> tuple[float, float]:
    """Return the weight of the required words of `phrase` that the window lacks, and of all."""
    absent, total = 0.0, 1e-6
    for word in range(lexicon.word_offsets[max(phrase, 0)], lexicon.word_offsets[phrase + 1]):
        if lexicon.word_roles[word] != OPTIONAL:
            total += lexicon.word_weights[word]
            absent += lexicon.word_weights[word] * (occurrences[lexicon.word_terms[word]] == 0)
    return absent, total


@jit_inline
def _find_clause_range(token_flags: Array, first: int, last: int) -> tuple[int, int]:
    """Return the half-open range of a mention's tokens and their neighbors in its clause."""
    low, high = first, last + 1
    while low > max(0, first - _CONTEXT_TOKENS) and not token_flags[low] & _CLAUSE:
        low -= 1
    while (
        high < min(len(token_flags), last + 1 + _CONTEXT_TOKENS) and not token_flags[high] & _CLAUSE
    ):
        high += 1
    return low, high


@jit_inline
def _compare_name(
    lexicon: Lexicon, terms: Array, name: int
) -> tuple[float, float, bool, float, float]:
    """Compare phrase `name` with `terms`.

    Return the weight of its words that occur, the fraction of its word pairs that do, whether its
    last word does, and the weights of the terms that are not and that are in it.
    """
    start, end = lexicon.word_offsets[max(name, 0)], lexicon.word_offsets[name + 1]
    found = unmatched_weight = explained = 0.0
    seen = paired = 0
    for token, term in enumerate(terms):
        named = False
        for word in range(start, end):
            if lexicon.word_terms[word] == term:
                named = True
                seen |= 1 << word - start
                if token and word > start and lexicon.word_terms[word - 1] == terms[token - 1]:
                    paired |= 1 << word - start
        explained += lexicon.term_weights[term] * named
        unmatched_weight += lexicon.term_weights[term] * (not named)
    pairs = 0
    for word in range(start, end):
        pairs += paired >> word - start & 1
        if lexicon.word_roles[word] != OPTIONAL:
            found += lexicon.word_weights[word] * (seen >> word - start & 1)
    last_seen = seen >> max(end - start - 1, 0) & 1 == 1
    return found, pairs / max(end - start - 1, 1), last_seen, unmatched_weight, explained


@jit
def _hash_feature(kind: int, first: int, second: int) -> int:
    mixed = (np.uint64(first) * np.uint64(64) + np.uint64(kind)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(29) ^ np.uint64(second)) * np.uint64(0xBF58476D1CE4E5B9)
    return int(mixed >> np.uint64(64 - HASH_BITS))


@jit
def hash_word_features(
    lexicon: Lexicon,
    window: Window,
    mentions: Mentions,
    code_matches: CodeMatches,
    statistics: Statistics,
) -> tuple[Array, Array]:
    """Return offsets and indices of hashed features of the words of each code's best match.

    They encode which words of the name are missing, which of the note are unmatched, and their
    pairs.
    """
    terms, token_flags, hashes = window.terms, window.token_flags, statistics.term_hashes
    offsets = np.zeros(len(code_matches.codes) + 1, np.int32)
    indices = np.empty(len(code_matches.codes) * _MAX_HASHES, np.int32)
    missing = np.empty(_CONTEXT_TOKENS, np.int64)
    count = 0
    for row, code in enumerate(code_matches.codes):
        mention = code_matches.mentions[code_matches.offsets[row]]
        first, last = mentions.firsts[mention], mentions.lasts[mention]
        low, high = _find_clause_range(token_flags, first, last)
        before = hashes[terms[first - 1]] if low < first else 1
        after = hashes[terms[last + 1]] if high > last + 1 else 1
        category = statistics.categories[code, 1]
        name = statistics.name_phrases[code]
        name_end = hashes[lexicon.word_terms[max(lexicon.word_offsets[name + 1] - 1, 0)]]
        for feature in (
            _hash_feature(12, name_end, hashes[terms[last]]),
            _hash_feature(13, name_end, after),
            _hash_feature(14, code, after),
            _hash_feature(15, code, before),
            _hash_feature(16, after, hashes[terms[last + 2]] if high > last + 2 else 1),
            _hash_feature(17, before, hashes[terms[first - 2]] if low < first - 1 else 1),
            _hash_feature(0, code, 0),
            _hash_feature(1, category, 0),
            _hash_feature(2, before, 0),
            _hash_feature(3, after, 0),
            _hash_feature(4, before, hashes[terms[first]]),
            _hash_feature(5, after, hashes[terms[last]]),
            _hash_feature(6, code, window.contexts[mentions.keys[mention]] & 1),
            _hash_feature(7, hashes[terms[mentions.keys[mention]]], 0),
        ):
            indices[count] = feature
            count += 1

        # By the code's own name, since a synonym says nothing of what the name leaves out.
        missing_count = 0
        for word in range(lexicon.word_offsets[max(name, 0)], lexicon.word_offsets[name + 1]):
            found = False
            for token in range(low, high):
                found |= terms[token] == lexicon.word_terms[word]
            stem = hashes[lexicon.word_terms[word]]
            indices[count] = _hash_feature(8, stem, found)
            count += 1
            if (
                not found
                and missing_count < _CONTEXT_TOKENS
                and lexicon.word_roles[word] != OPTIONAL
            ):
                missing[missing_count] = stem
                missing_count += 1
        for token in range(low, high):
            unmatched_weight = lexicon.term_weights[terms[token]] > 0
            for word in range(lexicon.word_offsets[max(name, 0)], lexicon.word_offsets[name + 1]):
                unmatched_weight &= terms[token] != lexicon.word_terms[word]
            if unmatched_weight and count + 3 + missing_count <= offsets[row] + _MAX_HASHES:
                indices[count] = _hash_feature(9, hashes[terms[token]], 0)
                indices[count + 1] = _hash_feature(10, hashes[terms[token]], category)
                following = hashes[terms[token + 1]] if token + 1 < high else 1
                indices[count + 2] = _hash_feature(
                    18, hashes[terms[token]] ^ following << 8, name_end
                )
                count += 3
                for each in range(missing_count):
                    indices[count] = _hash_feature(11, hashes[terms[token]], missing[each])
                    count += 1
        offsets[row + 1] = count
    return offsets, indices[:count]


@jit
def compute_competition_features(
    mentions: Mentions, code_matches: CodeMatches, categories: Array, scores: Array, kept: Array
) -> Array:
    """Return [kept, COMPETITION_FEATURE_COUNT]: each score relative to other codes' scores."""
    size = len(kept)
    rows = np.zeros((size, COMPETITION_FEATURE_COUNT), np.float32)
    facts = np.empty((size, 6), np.int64)
    probabilities = np.empty(size, np.float32)
    for row, matched_codes in enumerate(kept):
        mention = code_matches.mentions[code_matches.offsets[matched_codes]]
        facts[row, 0], facts[row, 1] = mentions.firsts[mention], mentions.lasts[mention]
        facts[row, 2] = mentions.tokens[mention]
        for level in range(3):
            facts[row, 3 + level] = categories[code_matches.codes[matched_codes], level]
        probabilities[row] = 1 / (1 + np.exp(-scores[matched_codes]))
    unexplained = np.empty(64, np.float32)
    for row in range(size):
        score = scores[kept[row]]
        length = facts[row, 1] - facts[row, 0] + 1
        unexplained[:length] = 1
        same_span = -10.0
        shared = covering = covered = subcategory = category = overlapping_sibling = -10.0
        shared_sum = block_sum = total = 0.0
        better = 0
        for other in range(size):
            if other == row:
                continue
            rival = scores[kept[other]]
            total += probabilities[other]
            overlap = False
            if facts[other, 0] <= facts[row, 1] and facts[row, 0] <= facts[other, 1]:
                shift = facts[other, 0] - facts[row, 0]
                own, theirs = facts[row, 2] >> max(shift, 0), facts[other, 2] >> max(-shift, 0)
                overlap = own & theirs != 0
                if overlap:
                    shared = max(shared, rival)
                    shared_sum += probabilities[other]
                    both = (own & theirs) << max(shift, 0)
                    for token in range(length):
                        unexplained[token] *= 1 - probabilities[other] * (both >> token & 1)
                    if both == facts[row, 2] == facts[other, 2]:
                        same_span = max(same_span, rival)
                    better += rival > score
                    if shift <= 0 and own & ~theirs == 0:
                        covering = max(covering, rival)
                    elif shift >= 0 and theirs & ~own == 0:
                        covered = max(covered, rival)
            if facts[other, 5] == facts[row, 5]:
                block_sum += 0 if overlap else probabilities[other]
                if facts[other, 4] == facts[row, 4]:
                    category = max(category, rival)
                    if overlap:
                        overlapping_sibling = max(overlapping_sibling, rival)
                    if facts[other, 3] == facts[row, 3]:
                        subcategory = max(subcategory, rival)
        novel = most_novel = 0.0
        for token in range(length):
            if facts[row, 2] >> token & 1:
                novel += unexplained[token]
                most_novel = max(most_novel, unexplained[token])
        for index, value in enumerate((
            np.float32(score),
            np.float32(novel),
            np.float32(most_novel),
            np.float32(score - same_span),
            np.float32(score - shared),
            np.float32(covering),
            np.float32(covered),
            np.float32(score - subcategory),
            np.float32(score - category),
            np.float32(score - overlapping_sibling),
            np.float32(probabilities[row] / (probabilities[row] + shared_sum)),
            np.float32(shared_sum),
            np.float32(better),
            np.float32(block_sum),
            np.float32(total),
        )):  # fmt: skip
            rows[row, index] = value
    return rows
