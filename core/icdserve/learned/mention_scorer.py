"""Score a note's mentions after the backbone has run.

For each window: find the spans that the tagger marks, look up those that the lexicon does not
cover in the phrase index, and give each (mention, code) pair the logit that the code is right.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from icdserve.backbone.engine import TAG_COUNT, BackboneOutputs
from icdserve.learned import mention_features as columns
from icdserve.learned.assertions import correct_contexts
from icdserve.learned.mention_features import (
    BITS,
    CODE,
    FIRST,
    IS_SCORED,
    IS_TRUSTED,
    KEY,
    LAST,
    MATCH,
    SPAN,
    MentionTable,
    WindowTags,
    add_name_features,
    tabulate_mentions,
)
from icdserve.learned.name_terms import NameTerms
from icdserve.learned.spans import find_spans, tag_clauses
from icdserve.linking.phrase_index import PhraseIndex
from icdserve.matching.code_matches import group_matches
from icdserve.matching.matcher import Mentions
from icdserve.rules.document import MAX_LIST_TOKENS
from icdserve.rules.mention_score import LINK_OFFSET, NEAR_MISS
from icdserve.scoring.forest import Forest
from icdserve.scoring.scorer import TokenizedNote, WindowScores, compute_owned_range
from icdserve.utils.jit import Array, jit
from icdserve.utils.yielding import Yielder

_MIN_PHRASE_SCORE = 0.1
_MIN_FINDING_LOGIT = 3.0
_NO_CODES = np.empty(0, np.int32)
_NO_LOGITS = np.empty(0, np.float32)
# Without trees, a link is accepted if span and phrase share this fraction of their n-grams.
_MIN_OVERLAP = 0.6
_LOGIT_PER_OVERLAP = 10.0


@dataclass(frozen=True)
class MentionScorer:
    index: PhraseIndex
    forest: Forest | None
    """Without it, lexicon matches keep their scores and links are scored by n-gram overlap."""
    name_terms: NameTerms | None
    category_ids: Array

    def score_mentions(
        self,
        tokenized: TokenizedNote,
        windows: list[WindowScores],
        outputs: list[BackboneOutputs],
        yielder: Yielder,
    ) -> tuple[TokenizedNote, list[WindowScores]]:
        """Return the note with its tags and corrected contexts, and `windows` rescored."""
        tokenized = attach_tags(tokenized, windows, outputs, yielder)
        is_short = len(tokenized.contexts) <= MAX_LIST_TOKENS
        rescored = []
        for window, table in zip(
            windows, self.tabulate_windows(tokenized, windows, outputs), strict=True
        ):
            rescored.append(_replace_matches(window, table, self._compute_scores(table, is_short)))
            yielder.maybe_yield()
        return tokenized, rescored

    def tabulate_windows(
        self, tokenized: TokenizedNote, windows: list[WindowScores], outputs: list[BackboneOutputs]
    ) -> Iterator[MentionTable]:
        """Yield the table of each of `windows`. `tokenized` comes from `attach_tags`."""
        tokens = tokenized.tokens
        for index, (start, matched, _, _) in enumerate(windows):
            extent = slice(start, start + len(matched.window.terms))
            if tokenized.tags is None:
                tags = tag_clauses(matched.window.token_flags, TAG_COUNT)
                tagged = WindowTags(tokenized.contexts[extent], tags, _NO_CODES, _NO_LOGITS)
            else:
                # Copies: an engine may return read-only arrays, for which Numba compiles again.
                codes, logits = outputs[index].codes.copy(), outputs[index].logits.copy()
                tagged = WindowTags(
                    tokenized.contexts[extent], tokenized.tags[extent], codes, logits
                )
            owned = compute_owned_range(start, tokens.size)
            spans = find_spans(matched, tagged.contexts, tagged.tags, *owned)
            firsts, lasts = (each[spans.needs_link] + start for each in (spans.firsts, spans.lasts))
            bounds = (
                tokens.sections[firsts].tolist(),
                tokens.starts[firsts].tolist(),
                tokens.ends[lasts].tolist(),
            )
            texts = [
                tokens.texts[section][low:high] for section, low, high in zip(*bounds, strict=True)
            ]
            neighbors = self.index.find_neighbors(texts)
            table = tabulate_mentions(matched, tagged, spans, neighbors, self.category_ids)
            if self.name_terms:
                add_name_features(table, matched, self.name_terms, self.category_ids)
            yield table

    def _compute_scores(self, table: MentionTable, is_short: bool) -> Array:
        pairs, features = table
        scores = features[:, columns.LEXICON_SCORE].copy()
        if self.forest is not None:
            rows = np.flatnonzero(pairs[:, IS_SCORED])
            scores[rows] = self.forest.compute_logits(features[rows]) + LINK_OFFSET
            if is_short:
                # No selection follows, so only a look-alike or a better pair removes a phrase.
                is_phrase = features[:, columns.LEXICON_SCORE] > 0
                is_kept = is_phrase & (features[:, columns.MEAN_FINDING] > _MIN_FINDING_LOGIT)
                scores[is_kept] = scores[is_kept].clip(_MIN_PHRASE_SCORE)
        else:
            overlaps = features[:, [columns.SPAN_OVERLAP, columns.PHRASE_OVERLAP]].mean(1)
            # A link only fills a gap: it never overrides an accepted phrase.
            is_link = (features[:, columns.IS_STATEMENT] == 0) & (
                features[:, columns.SPAN_COVERAGE] < _MIN_OVERLAP
            )
            scores[is_link] = np.maximum(scores, _LOGIT_PER_OVERLAP * (overlaps - _MIN_OVERLAP))[
                is_link
            ]
        _resolve_overlaps(table, scores, self.category_ids)
        return scores


def attach_tags(
    tokenized: TokenizedNote,
    windows: list[WindowScores],
    outputs: list[BackboneOutputs],
    yielder: Yielder,
) -> TokenizedNote:
    """Return `tokenized` with each token's tags, from the window that owns it, if there are any."""
    if not outputs:
        return tokenized
    size = len(tokenized.contexts)
    tags = np.empty((size, TAG_COUNT), np.float32)
    for window, output in zip(windows, outputs, strict=True):
        assert output.tags is not None
        low, high = compute_owned_range(window.start, size)
        owned = tags[window.start + low : window.start + high]
        owned[:] = output.tags[low : low + len(owned)]
    if size <= MAX_LIST_TOKENS:  # With so little context, the cues are more reliable.
        return tokenized._replace(tags=tags)
    contexts = yielder.run_blocking(lambda: correct_contexts(tokenized.contexts, tags))
    return tokenized._replace(contexts=contexts, tags=tags)


def share_attention(
    output: BackboneOutputs, window: WindowScores, category_ids: Array
) -> BackboneOutputs:
    """Return `output` for merging with the rescored `window`.

    The tagger attends by category, so a linked code gets the attention of a candidate of its
    category. The logits become 0: they were features of the mention scores.
    """
    slots = np.flatnonzero(output.codes >= 0)
    slots_by_category = dict(
        zip(category_ids[output.codes[slots]].tolist(), slots.tolist(), strict=True)
    )
    codes = window.matched.code_matches.codes[window.logits > NEAR_MISS]
    slots = np.array(
        [slots_by_category.get(each, -1) for each in category_ids[codes].tolist()], np.int64
    )
    codes, slots = codes[slots >= 0], slots[slots >= 0]
    logits = np.zeros(len(codes), np.float32)
    return BackboneOutputs(
        codes, logits, output.positions[slots], output.weights[slots], output.digest
    )


def _replace_matches(window: WindowScores, table: MentionTable, scores: Array) -> WindowScores:
    """Return `window` with one mention and one code match for each pair of `table`."""
    codes, firsts, lasts, bits, keys, matches = table.pairs.T[[CODE, FIRST, LAST, BITS, KEY, MATCH]]
    mentions = Mentions(matches, firsts, lasts, bits, keys, table.features)
    rows = np.arange(len(codes), dtype=np.int32)
    code_matches = group_matches(codes.astype(np.int32), rows, rows, scores)
    return WindowScores(
        window.start,
        window.matched._replace(mentions=mentions, code_matches=code_matches),
        code_matches.scores[code_matches.offsets[:-1]],
        np.zeros(0, np.int64),
    )


@jit
def _resolve_overlaps(table: MentionTable, scores: Array, category_ids: Array) -> None:
    """Lower the score of each pair that a better pair of another code overlaps.

    A trusted pair beats all others. Two pairs that the lexicon accepted both stay.
    A statement may name several findings, so its pairs compete only within their category.
    """
    pairs, features = table
    lexicon_scores = features[:, columns.LEXICON_SCORE]
    is_statement = (pairs[:, MATCH] < 0) & (pairs[:, SPAN] < 0)
    priorities = scores.copy()
    for row in np.flatnonzero(pairs[:, IS_TRUSTED]):
        scores[row], priorities[row] = max(scores[row], lexicon_scores[row]), np.inf
    accepted = np.flatnonzero(scores > 0)
    for row in accepted:
        for other in accepted:
            if (
                pairs[other, FIRST] <= pairs[row, LAST]
                and pairs[row, FIRST] <= pairs[other, LAST]
                and pairs[other, CODE] != pairs[row, CODE]
                and (priorities[other], -other) > (priorities[row], -row)
                and min(lexicon_scores[row], lexicon_scores[other]) <= 0
                and (
                    category_ids[pairs[row, CODE]] == category_ids[pairs[other, CODE]]
                    or is_statement[row] == is_statement[other]
                )
            ):
                scores[row] = min(scores[row], NEAR_MISS / 2)
