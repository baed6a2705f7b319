"""Collect lexicon entries from code tables, word lists, labelled spans and mined n-grams."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from icdserve.building.lexicon_entries import load_listed_synonyms
from icdserve.building.name_variants import generate_table_synonyms
from icdserve.code_set import Synonym
from icdserve.matching.lexicon import LexiconEntry, Source
from icdserve.matching.matcher import MISSING
from icdserve.matching.phrases import REQUIRED, Phrase, PhraseNormalizer
from icdserve.scoring.scorer import Scorer
from icdserve.text.tokenizer import BRACKET, COLON, COMMA, SENTENCE, tokenize
from icdserve_training.corpora import Corpus, Example, Span

_CLAUSE_BOUNDARY = SENTENCE | COMMA | COLON | BRACKET
_MAX_LINE_TOKENS = 64
_MIN_MINED_PRECISION = 0.3


def build_entries(
    synonyms: Iterable[tuple[Synonym, Source]],
    normalizer: PhraseNormalizer,
    code_indices: dict[str, int],
) -> list[LexiconEntry]:
    """Return the lexicon entries of the `synonyms` whose codes are in `code_indices`."""
    return [
        LexiconEntry(phrase, code_indices[synonym.code], source, rewritten=rank > 0)
        for synonym, source in synonyms
        if synonym.code in code_indices
        for rank, phrase in enumerate(normalizer.parse_phrases(synonym))
    ]


def list_known_synonyms(corpus: Corpus, word_lists: bool) -> Iterator[tuple[Synonym, Source]]:
    """Yield the table's names, the index's synonyms and, with `word_lists`, the project's."""
    yield from generate_table_synonyms(corpus.codes, corpus.language)
    yield from ((synonym, Source.INDEX) for synonym in corpus.synonyms)
    if word_lists:
        yield from (
            (each, Source.LIST) for each in load_listed_synonyms(corpus.codes, corpus.language)
        )


def extract_span_synonyms(
    example: Example, spans: Iterable[Span]
) -> Iterator[tuple[Synonym, Source]]:
    """Yield the text of each of `spans` in `example` as a synonym of its code."""
    for span in spans:
        text = example.note.sections[span.section].text
        # Tokenized and joined again, because brackets in a synonym would make words optional.
        words = tokenize([text[start:end] for start, end in span.ranges]).get_words()
        yield Synonym(span.code, " ".join(words)), Source.SPAN


def infer_spans(example: Example, scorer: Scorer, code_indices: dict[str, int]) -> Iterator[Span]:
    """Yield spans for a short `example` that has none, such as a diagnosis line.

    A code gets the clause around its best mention, without the tokens of other codes' full matches.
    """
    tokenized = scorer.tokenize_note(example.note)
    tokens, size = tokenized.tokens, len(tokenized.contexts)
    if not 0 < size <= _MAX_LINE_TOKENS or len(example.note.sections) > 1:
        return
    if len(example.codes) == 1:
        yield Span(example.codes[0], ((int(tokens.starts[0]), int(tokens.ends[-1])),))
        return
    ((_, (_, _, mentions, code_matches)),) = scorer.match_windows(tokenized)
    best_mentions = dict(
        zip(
            code_matches.codes.tolist(),
            code_matches.mentions[code_matches.offsets[:-1]],
            strict=True,
        )
    )
    label_mentions = {
        code: best_mentions[code_indices[code]]
        for code in example.codes
        if code_indices.get(code) in best_mentions
    }
    taken = np.zeros(size, bool)
    for mention in label_mentions.values():
        if not mentions.measures[mention, MISSING]:
            taken[mentions.firsts[mention] : mentions.lasts[mention] + 1] = True
    clauses = np.cumsum(tokens.flags & _CLAUSE_BOUNDARY != 0)
    for code in example.codes:
        if code in label_mentions and not mentions.measures[label_mentions[code], MISSING]:
            continue
        inside = np.zeros(size, bool)
        if code in label_mentions:
            inside[
                mentions.firsts[label_mentions[code]] : mentions.lasts[label_mentions[code]] + 1
            ] = True
        for label, group in groupby(range(size), np.where(taken & ~inside, 0, clauses).item):
            run = list(group)
            if label and (code not in label_mentions or inside[run].any()):
                yield Span(code, ((int(tokens.starts[run[0]]), int(tokens.ends[run[-1]])),))


class NgramMiner:
    """Finds n-grams that co-occur with a code across `examples`, for notes without spans."""

    def __init__(
        self,
        examples: Sequence[Example],
        normalizer: PhraseNormalizer,
        code_indices: dict[str, int],
    ) -> None:
        from scipy.sparse import csr_array

        max_length = 5 if normalizer.language == "zh" else 3

        def extract_ngrams(example: Example) -> Iterator[tuple[str, ...]]:
            tokens = tokenize([section.text for section in example.note.sections])
            stems = zip(  # noqa: B905
                map(normalizer.stem_word, tokens.get_words()),
                np.cumsum(tokens.flags & _CLAUSE_BOUNDARY != 0),
            )
            for _, clause in groupby(stems, lambda pair: pair[1]):
                words = [stem for stem, _ in clause if stem not in normalizer.stop_stems]
                for length in range(1, max_length + 1):
                    yield from zip(*(words[start:] for start in range(length)), strict=False)

        note_counts = Counter(chain.from_iterable(set(extract_ngrams(each)) for each in examples))
        self._ngrams = sorted(
            ngram for ngram, note_count in note_counts.items() if note_count > 1
        ) or [("",)]
        vocabulary = {ngram: column for column, ngram in enumerate(self._ngrams)}
        vectorizer = CountVectorizer(analyzer=extract_ngrams, vocabulary=vocabulary, binary=True)
        self._occurrences = csr_array(vectorizer.transform(examples))
        pairs = [
            (row, code_indices[code])
            for row, example in enumerate(examples)
            for code in example.codes
            if code in code_indices
        ]
        shape = len(examples), len(code_indices)
        self._labels = csr_array((np.ones(len(pairs)), np.reshape(pairs, (-1, 2)).T), shape)

    def mine_entries(
        self, note_indices: Sequence[int], max_per_code: int
    ) -> Iterator[LexiconEntry]:
        """Yield up to `max_per_code` n-grams per code, by Dice coefficient over `note_indices`."""
        occurrences, labels = self._occurrences[note_indices], self._labels[note_indices]
        cooccurrences = (labels.T @ occurrences).tocsr()
        with_ngram, with_code = occurrences.sum(0), labels.sum(0)
        for code in np.flatnonzero(with_code > 1).tolist():
            row = slice(*cooccurrences.indptr[code : code + 2])
            ngrams, joint_counts = cooccurrences.indices[row], cooccurrences.data[row]
            is_precise = (joint_counts > 1) & (
                joint_counts >= _MIN_MINED_PRECISION * with_ngram[ngrams]
            )
            ngrams, joint_counts = ngrams[is_precise], joint_counts[is_precise]
            dice = (joint_counts - 1) / (with_ngram[ngrams] + with_code[code])
            for ngram in ngrams[np.lexsort((ngrams, -dice))[:max_per_code]]:
                words = tuple((stem, REQUIRED) for stem in self._ngrams[ngram])
                yield LexiconEntry(Phrase(words), code, Source.MINED)
