"""The n-gram side of a model, shared by serving and training: tokenize, window, match, score."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from icdserve.backbone.engine import (
    BUCKETS,
    CANDIDATES,
    FEATURE_COUNT,
    NO_CANDIDATE,
    PADDING,
    BackboneInputs,
)
from icdserve.context.cues import CueLine, Cues, compile_cues, list_cue_stems
from icdserve.context.detector import detect_contexts
from icdserve.matching.code_matches import build_weight_vector, score_code_matches
from icdserve.matching.config import Scoring
from icdserve.matching.lexicon import Lexicon, LexiconEntry, compile_lexicon
from icdserve.matching.matcher import Matching, Window, find_mentions
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.note import Note
from icdserve.scoring.heads import WindowMatches
from icdserve.text.tokenizer import Tokens, tokenize
from icdserve.text.vocabulary import TokenIds, Vocabulary
from icdserve.utils.jit import Array
from icdserve.utils.yielding import NO_YIELD, Yielder

WINDOW = BUCKETS[-1]
MARGIN = 32
"""Tokens at a window's inner edge, which are context here and belong to the adjacent window."""


class Head(Protocol):
    @property
    def unmatched(self) -> Array: ...

    def compute_logits(self, matched: WindowMatches) -> Array: ...

    def _asdict(self) -> dict[str, Any]: ...


class TokenizedNote(NamedTuple):
    note: Note
    tokens: Tokens
    ids: TokenIds
    contexts: Array
    tags: Array | None = None
    """[tokens, TAG_COUNT], once a tagger has run."""


class WindowScores(NamedTuple):
    start: int
    """The window's first token, in the note."""
    matched: WindowMatches
    logits: Array
    """For `matched.code_matches.codes`."""
    top_candidates: Array
    """Indices of those that the backbone attends."""


@dataclass(frozen=True)
class Scorer:
    vocabulary: Vocabulary
    lexicon: Lexicon
    cues: Cues
    scoring: Scoring
    head: Head
    mention_filter: Callable[[WindowMatches], WindowMatches] | None = None

    def tokenize_note(self, note: Note, yielder: Yielder = NO_YIELD) -> TokenizedNote:
        """Return the tokens of `note` with their ids and context flags."""
        chinese = self.vocabulary.language == "zh"
        tokens = tokenize([section.text for section in note.sections], chinese, yielder)
        ids = self.vocabulary.lookup_ids(tokens, yielder)
        contexts = detect_contexts(self.cues, self.vocabulary, note, tokens, ids.terms, yielder)
        return TokenizedNote(note, tokens, ids, contexts)

    def match_windows(self, tokenized: TokenizedNote) -> Iterator[tuple[int, WindowMatches]]:
        """Yield each window's first token and its matches."""
        size = len(tokenized.contexts)
        columns = (
            tokenized.ids.terms,
            tokenized.ids.corrected,
            tokenized.tokens.flags,
            tokenized.contexts,
        )
        for start in compute_window_starts(size):
            window = Window(*(column[start : start + WINDOW] for column in columns))
            owned = compute_owned_range(start, size)
            mentions = find_mentions(self.lexicon, self._matching, window)
            code_matches = score_code_matches(
                self.lexicon, mentions, self._weights, self.scoring, owned
            )
            yield start, WindowMatches(self.lexicon, window, mentions, code_matches)

    def score_windows(self, tokenized: TokenizedNote) -> Iterator[WindowScores]:
        """Yield each window's filtered matches with their n-gram logits."""
        for start, matched in self.match_windows(tokenized):
            kept = self.mention_filter(matched) if self.mention_filter else matched
            logits = self.head.compute_logits(kept)
            yield WindowScores(start, kept, logits, select_top_candidates(logits))

    @cached_property
    def _matching(self) -> Matching:
        return _parse_matching(self.scoring)

    @cached_property
    def _weights(self) -> Array:
        return build_weight_vector(self.scoring.weights)


def compile_scorer(
    links: Iterable[LexiconEntry],
    normalizer: PhraseNormalizer,
    scoring: Scoring,
    head: Head,
    embedded: list[str],
    user_cues: Sequence[CueLine] = (),
    first_stems: Iterable[str] = (),
) -> Scorer:
    """Compile `links` and all cues. `embedded` is the backbone's vocabulary.

    `first_stems` get the term ids from 1 on, in their order.
    """
    lexicon, terms = compile_lexicon(
        links,
        normalizer,
        _parse_matching(scoring).min_coverage,
        list_cue_stems(normalizer, user_cues),
        first_stems,
    )
    vocabulary = Vocabulary(normalizer.language, terms, embedded)
    return Scorer(vocabulary, lexicon, compile_cues(normalizer, terms, user_cues), scoring, head)


def _parse_matching(scoring: Scoring) -> Matching:
    # Each field keeps its default's type, or the matcher would be compiled again.
    defaults = Matching._field_defaults
    return Matching(**{name: type(defaults[name])(v) for name, v in scoring.matching.items()})


def compute_window_starts(tokens: int) -> range:
    """Return the first token of each window of a note with `tokens` tokens."""
    return range(0, max(tokens - 2 * MARGIN, min(tokens, 1)), WINDOW - 2 * MARGIN)


def compute_owned_range(start: int, token_count: int) -> tuple[int, int]:
    """Return the range within the window at token `start` that no other window scores."""
    return MARGIN if start else 0, WINDOW if start + WINDOW >= token_count else WINDOW - MARGIN


def select_top_candidates(logits: Array) -> Array:
    """Return the indices of the CANDIDATES highest `logits`, in descending order."""
    return np.argsort(-logits, kind="stable")[:CANDIDATES]


def build_backbone_inputs(
    rows: Array, candidates: Array, features: Array | None = None
) -> BackboneInputs:
    """Pad a window's embedding `rows`, `candidates` and `features` to batchable shapes."""
    tokens = np.full(next(size for size in BUCKETS if size >= len(rows)), PADDING, np.int32)
    tokens[: len(rows)] = rows
    padded = np.full(CANDIDATES, NO_CANDIDATE, np.int32)
    padded[: len(candidates)] = candidates
    padded_features = np.zeros((FEATURE_COUNT, len(tokens)), np.int32)
    if features is not None:
        padded_features[:, : len(rows)] = features
    return BackboneInputs(tokens, padded, padded_features)
