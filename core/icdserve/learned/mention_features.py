"""Tabulate a window's (mention, code) pairs, from the lexicon and the phrase index, as features."""

from typing import NamedTuple

import numpy as np

from icdserve.backbone.tagger import BEGIN, FINDING
from icdserve.learned.name_terms import NameTerms, compute_missing_weight
from icdserve.learned.spans import DENIED, Spans
from icdserve.linking import phrase_index
from icdserve.linking.phrase_index import COSINE, NEIGHBOR_COUNT, NEIGHBOR_MEASURE_COUNT, Neighbors
from icdserve.matching import matcher
from icdserve.rules.document import MAX_LIST_TOKENS
from icdserve.rules.mention_score import OUTRANKED, USER_WEIGHT
from icdserve.scoring.heads import WindowMatches
from icdserve.text.tokenizer import COLON, SENTENCE
from icdserve.utils.jit import Array, jit

# Columns of MentionTable.pairs. MATCH is an index into the window's code matches, or -1.
CODE, FIRST, LAST, BITS, KEY, MATCH, SPAN, IS_SCORED, IS_TRUSTED = range(9)

# Columns of MentionTable.features.
(
    LEXICON_SCORE, ENTRY_WEIGHT, ENTRY_SOURCES, WORD_COUNT, GAP_COUNT, INVERSION_COUNT,
    CORRECTION_COUNT, RAGGED_ENDS, LENGTH, MEAN_FINDING, MIN_FINDING, BEGIN_AT_FIRST,
    FINDING_BEFORE, FINDING_AFTER, BEGIN_AFTER, SPAN_LENGTH, SPAN_COVERAGE, CHAPTER, CODE_LOGIT,
    OTHER_MENTION_COUNT, CATEGORY_IS_MATCHED, NEIGHBOR_RANK, COSINE_MARGIN, SHARES_BEST_CATEGORY,
    IS_STATEMENT, RIVAL_OVERLAP, RIVAL_LENGTH_MARGIN, NAME_MISSING_IN_WINDOW,
    NAME_MISSING_NEARBY, NAME_FRACTION_NEARBY, NAME_MISSING_MARGIN, NEIGHBOR_MEASURES,
) = range(32)  # fmt: skip
MENTION_FEATURE_COUNT = NEIGHBOR_MEASURES + NEIGHBOR_MEASURE_COUNT
SPAN_OVERLAP = NEIGHBOR_MEASURES + phrase_index.SPAN_COVERAGE
PHRASE_OVERLAP = NEIGHBOR_MEASURES + phrase_index.PHRASE_COVERAGE
MISSING = -9.0
_MAX_COSINE_DEFICIT = 0.15
_MIN_COSINE = 0.3
_NEARBY_TOKENS = 8


class MentionTable(NamedTuple):
    pairs: Array
    """int64 [pairs, 9]. An unscored pair keeps its lexicon score; a trusted one is accepted."""
    features: Array
    """float32 [pairs, MENTION_FEATURE_COUNT]"""


class WindowTags(NamedTuple):
    """What the backbone says of one window."""

    contexts: Array
    tags: Array
    codes: Array
    logits: Array


@jit
def tabulate_mentions(
    matched: WindowMatches,
    tagged: WindowTags,
    spans: Spans,
    neighbors: Neighbors,
    category_ids: Array,
) -> MentionTable:
    """`neighbors` has a row for each of the `spans` that needs a link."""
    lexicon, _, mentions, matches = matched
    flags, count = matched.window.token_flags, 0
    pairs = np.zeros((len(matches.scores) + neighbors.codes.size, 9), np.int64)
    features = np.full((len(pairs), MENTION_FEATURE_COUNT), MISSING, np.float32)
    last_codes = np.full(len(tagged.contexts), -1, np.int32)
    for row, code in enumerate(matches.codes):
        for match in range(matches.offsets[row], matches.offsets[row + 1]):
            mention, entry = matches.mentions[match], matches.links[match]
            first, last = mentions.firsts[mention], mentions.lasts[mention]
            if last_codes[first] == code or last_codes[last] == code:
                continue  # A better match of this code has these words.
            for token in range(first, last + 1):
                last_codes[token] = code
            pair, values, key = pairs[count], features[count], mentions.keys[mention]
            count += 1
            pair[CODE], pair[MATCH], pair[KEY] = code, match, key
            pair[FIRST], pair[LAST] = first, last
            pair[BITS], pair[SPAN] = mentions.tokens[mention], spans.by_token[key]
            is_denied = tagged.contexts[pair[FIRST]] & DENIED
            pair[IS_SCORED] = matches.scores[match] > OUTRANKED and not is_denied
            # A phrase of the user's own list, or one that is a whole statement of a short note.
            pair[IS_TRUSTED] = matches.scores[match] > 0 and (
                lexicon.link_weights[entry] == np.float32(USER_WEIGHT)
                or (
                    len(flags) <= MAX_LIST_TOKENS
                    and flags[first] & (SENTENCE | COLON) != 0
                    and (last + 1 == len(flags) or flags[last + 1] & SENTENCE != 0)
                    and mentions.measures[mention, matcher.GAPS] == 0
                )
            )
            values[LEXICON_SCORE] = matches.scores[match]
            values[ENTRY_WEIGHT] = lexicon.link_weights[entry]
            values[ENTRY_SOURCES] = lexicon.link_sources[entry]
            values[WORD_COUNT] = mentions.measures[mention, matcher.WORDS]
            values[GAP_COUNT] = mentions.measures[mention, matcher.GAPS]
            values[INVERSION_COUNT] = mentions.measures[mention, matcher.INVERSIONS]
            values[CORRECTION_COUNT] = mentions.measures[mention, matcher.CORRECTED]
            values[RAGGED_ENDS] = mentions.measures[mention, matcher.RAGGED]

    query = -1
    for span in range(len(spans.firsts)):
        if not spans.needs_link[span]:
            continue
        query += 1
        first, last, is_statement = (
            spans.firsts[span],
            spans.lasts[span],
            span >= len(spans.coverages),
        )
        codes, measures = neighbors.codes[query], neighbors.measures[query]
        for rank in range(NEIGHBOR_COUNT):
            cosine = measures[rank, COSINE]
            if cosine < max(_MIN_COSINE, measures[0, COSINE] - _MAX_COSINE_DEFICIT):
                break
            # A pair of the same code that overlaps the span gets the measures; else a new pair.
            row = 0
            while row < count and not (
                pairs[row, CODE] == codes[rank]
                and first <= pairs[row, KEY] <= last
                and pairs[row, IS_SCORED]
            ):
                row += 1
            pair, values = pairs[row], features[row]
            if row == count:
                count += 1
                pair[CODE], pair[MATCH], pair[IS_SCORED] = codes[rank], -1, 1
                pair[FIRST], pair[LAST], pair[KEY] = first, last, first
                pair[BITS], pair[SPAN] = (1 << last - first + 1) - 1, -1 if is_statement else span
            elif values[NEIGHBOR_RANK] != MISSING:
                continue
            values[IS_STATEMENT] = is_statement
            values[NEIGHBOR_RANK] = rank
            values[COSINE_MARGIN] = cosine - measures[int(rank == 0), COSINE]
            values[SHARES_BEST_CATEGORY] = (
                category_ids[codes[rank]] == category_ids[codes[int(rank == 0)]]
            )
            for measure in range(NEIGHBOR_MEASURE_COUNT):
                values[NEIGHBOR_MEASURES + measure] = measures[rank, measure]

    table = MentionTable(pairs[:count], features[:count])
    _drop_covered_pairs(table, category_ids)
    _add_context_features(table, tagged, spans, category_ids)
    return table


@jit
def _drop_covered_pairs(table: MentionTable, category_ids: Array) -> None:
    """Stop scoring the pairs that could only degrade what the lexicon accepted.

    Those are a span or near miss within a longer accepted phrase, and a statement whose code
    does not refine the category of any accepted phrase in it.
    """
    pairs, features = table
    accepted = np.flatnonzero(features[:, LEXICON_SCORE] > 0)
    for row in np.flatnonzero(features[:, LEXICON_SCORE] <= 0):
        first, last = pairs[row, FIRST], pairs[row, LAST]
        is_nested = has_phrase = is_refinement = False
        for other in accepted:
            other_first, other_last = pairs[other, FIRST], pairs[other, LAST]
            if other_first <= last and first <= other_last:
                has_phrase = True
                is_refinement |= category_ids[pairs[other, CODE]] == category_ids[pairs[row, CODE]]
                is_longer = features[other, WORD_COUNT] > last - first + 1
                is_nested |= other_first <= first and last <= other_last and is_longer
        if is_nested or (
            features[row, IS_STATEMENT] == 1
            and pairs[row, MATCH] < 0
            and has_phrase
            and not is_refinement
        ):
            pairs[row, IS_SCORED] = 0


@jit
def add_name_features(
    table: MentionTable, matched: WindowMatches, names: NameTerms, category_ids: Array
) -> None:
    """Fill the features on how much of each code's name the window has, and the words nearby."""
    pairs, features = table
    terms, weights = matched.window.terms, matched.lexicon.term_weights
    scored = np.flatnonzero(pairs[:, IS_SCORED])
    for row in scored:
        code, values = pairs[row, CODE], features[row]
        nearby = terms[
            max(pairs[row, FIRST] - _NEARBY_TOKENS, 0) : pairs[row, LAST] + _NEARBY_TOKENS
        ]
        values[NAME_MISSING_IN_WINDOW], _ = compute_missing_weight(names, code, weights, terms)
        values[NAME_MISSING_NEARBY], total = compute_missing_weight(names, code, weights, nearby)
        values[NAME_FRACTION_NEARBY] = 1 - values[NAME_MISSING_NEARBY] / total
    for row in scored:
        for other in scored:
            if (
                other != row
                and pairs[other, FIRST] <= pairs[row, LAST]
                and pairs[row, FIRST] <= pairs[other, LAST]
                and category_ids[pairs[other, CODE]] == category_ids[pairs[row, CODE]]
            ):
                margin = (
                    features[row, NAME_MISSING_IN_WINDOW] - features[other, NAME_MISSING_IN_WINDOW]
                )
                features[row, NAME_MISSING_MARGIN] = max(features[row, NAME_MISSING_MARGIN], margin)


@jit
def _add_context_features(
    table: MentionTable, tagged: WindowTags, spans: Spans, category_ids: Array
) -> None:
    """Fill the features that depend on the tags and on the window's other pairs."""
    pairs, features = table
    tags = tagged.tags
    for row in range(len(pairs)):
        if not pairs[row, IS_SCORED]:
            continue
        code, first, last, span = (
            pairs[row, CODE],
            pairs[row, FIRST],
            pairs[row, LAST],
            pairs[row, SPAN],
        )
        values = features[row]
        total, lowest = 0.0, np.inf
        for token in range(first, last + 1):
            total += tags[token, FINDING]
            lowest = min(lowest, tags[token, FINDING])
        values[LENGTH] = last - first + 1
        values[MEAN_FINDING], values[MIN_FINDING] = total / (last - first + 1), lowest
        values[BEGIN_AT_FIRST] = tags[first, BEGIN]
        if first > 0:
            values[FINDING_BEFORE] = tags[first - 1, FINDING]
        if last + 1 < len(tags):
            values[FINDING_AFTER], values[BEGIN_AFTER] = (
                tags[last + 1, FINDING],
                tags[last + 1, BEGIN],
            )
        if span >= 0:
            values[SPAN_LENGTH] = spans.lasts[span] - spans.firsts[span] - (last - first)
            values[SPAN_COVERAGE] = spans.coverages[span]
        values[CHAPTER] = (category_ids[code] - 1) // 100
        for slot in range(len(tagged.codes)):
            if tagged.codes[slot] == code:
                values[CODE_LOGIT] = tagged.logits[slot]
        values[OTHER_MENTION_COUNT] = values[CATEGORY_IS_MATCHED] = 0
        for other in range(len(pairs)):
            if other == row or category_ids[pairs[other, CODE]] != category_ids[code]:
                continue
            is_accepted = features[other, LEXICON_SCORE] > 0
            if pairs[other, FIRST] > last or first > pairs[other, LAST]:
                values[OTHER_MENTION_COUNT] += is_accepted and pairs[other, CODE] == code
                continue
            overlap = min(features[other, SPAN_OVERLAP], features[other, PHRASE_OVERLAP])
            values[RIVAL_OVERLAP] = max(values[RIVAL_OVERLAP], overlap)
            if is_accepted:
                values[CATEGORY_IS_MATCHED] = 1
                values[RIVAL_LENGTH_MARGIN] = (
                    last - first - (pairs[other, LAST] - pairs[other, FIRST])
                )
