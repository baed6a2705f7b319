"""Learn phrases for the labels that a model does not find: marked spans, and mined n-grams.

A learned phrase outranks all others, so each is checked against every training note that has it.
A note is encoded as a string with one character for each stem, of which a phrase is a substring.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import comb
from typing import NamedTuple

from icdserve.context.flags import CUE, FAMILY, HYPOTHETICAL, NEGATED, PAST, PSEUDO, UNCERTAIN
from icdserve.matching.phrases import REQUIRED, Phrase, PhraseNormalizer
from icdserve.rules.code_attributes import STATUS, get_seventh_character
from icdserve.rules.word_classes import SIDE, VAGUE
from icdserve.text.tokenizer import BRACKET, COLON, COMMA, SENTENCE
from icdserve_training.adaptation.observations import Observation
from icdserve_training.corpora import Span

_BOUNDARY = "\0"
_CLAUSE_START = SENTENCE | COMMA | COLON | BRACKET
_NOT_AFFIRMED = NEGATED | HYPOTHETICAL | FAMILY | UNCERTAIN | PSEUDO | CUE
_MAX_SPAN_STEMS = 16
_MIN_SPAN_PRECISION = 0.7
_MIN_MINED_PRECISION = 0.9
_MIN_MINED_NOTES = 3
_MAX_MINED_NOTES = 30
"""Of each code; an n-gram that none of these has is not considered."""
_SIGNIFICANCE = 0.01


class LearnedPhrase(NamedTuple):
    phrase: Phrase
    code: str
    note_ids: list[str]
    """The notes that have both the phrase and the code."""


class _EncodedNote(NamedTuple):
    id: str
    labels: frozenset[str]
    found: frozenset[str]
    """The codes for which the model has a confident mention."""
    affirmed: str
    unexplained: str
    """`affirmed` without the model's evidence for the other labels."""


class PhraseLearner:
    def __init__(self, normalizer: PhraseNormalizer, word_classes: dict[str, int]) -> None:
        """`word_classes` has the flags of `rules.word_classes` by stem."""
        self._normalizer, self._word_classes = normalizer, word_classes
        self._min_length, self._max_length = (2, 6) if normalizer.language == "zh" else (1, 3)
        self._characters: dict[str, str] = {}
        self._notes: list[_EncodedNote] = []
        self._marked: dict[tuple[str, str], int] = {}
        """The number of notes that each marked (phrase, code) needs."""

    def add_note(self, observation: Observation) -> None:
        """Record the words, labels and spans of `observation`."""
        example, _, document, assignments, _ = observation
        found = [each for each in assignments if any(m.logit > 0 for m in each.mentions)]
        found_codes = frozenset(each.code for each in found)
        is_explained = [False] * len(document.contexts)
        is_linked = is_explained.copy()
        for assignment in found:
            for mention in assignment.mentions:
                for token in range(mention.first, mention.last + 1):
                    is_linked[token] = True
                    is_explained[token] |= assignment.code in example.codes
        words = document.tokenized.tokens.get_words()
        pieces = [
            _BOUNDARY
            if context & _NOT_AFFIRMED
            else _BOUNDARY * bool(flags & _CLAUSE_START) + self._encode_word(word)
            for word, flags, context in zip(
                words, document.token_flags, document.contexts, strict=True
            )
        ]
        unexplained = (_BOUNDARY if is_explained[i] else piece for i, piece in enumerate(pieces))
        self._notes.append(
            _EncodedNote(
                example.note.id,
                frozenset(example.codes),
                found_codes,
                "".join(pieces),
                "".join(unexplained),
            )
        )
        for span in example.spans:
            if span.code not in found_codes and (tokens := _find_tokens(observation, span)):
                text = "".join(pieces[token] for token in tokens).lstrip(_BOUNDARY)
                if self._is_general(observation, span.code, tokens, text):
                    # One note may teach a new word, but not another code for a known one.
                    min_count = 1 + any(is_linked[token] for token in tokens)
                    key = text, span.code
                    self._marked[key] = max(min_count, self._marked.get(key, 0))

    def learn_phrases(self, max_mined: int, replacements: dict[str, str]) -> list[LearnedPhrase]:
        """Return the precise marked spans, and up to `max_mined` n-grams for each missed code.

        No n-gram is mined from a note in which one of `replacements` gives the code.
        """
        missed_notes = defaultdict(list)
        for note in self._notes:
            for code in note.labels - note.found - {replacements.get(each) for each in note.found}:
                missed_notes[code].append(note)
        ngrams = {code: self._list_ngrams(missed_notes[code]) for code in sorted(missed_notes)}
        occurrences = self._find_occurrences(
            {text for text, _ in self._marked}.union(*ngrams.values())
        )
        learned: dict[str, tuple[str, list[_EncodedNote]]] = {}
        for (text, code), min_count in self._marked.items():
            supporting = _select_supporting(occurrences[text], text, code)
            if len(supporting) >= max(min_count, _MIN_SPAN_PRECISION * len(occurrences[text])):
                learned.setdefault(text, (code, supporting))
        for code, texts in ngrams.items():
            covered = {n.id for other, notes in learned.values() if other == code for n in notes}
            remaining = {note.id for note in missed_notes[code]} - covered
            precise = self._select_precise(code, texts, occurrences)
            for _ in range(max_mined):
                # Of n-grams that occur in the same notes, the longest is the most specific.
                gains = (
                    (sum(note.id in remaining for note in notes), len(text), text)
                    for text, notes in precise.items()
                    if text not in learned
                )
                gain, _, text = max(gains, default=(0, 0, ""))
                if gain < _MIN_MINED_NOTES:
                    break
                learned[text] = code, precise[text]
                remaining -= {note.id for note in precise[text]}
        stems = {character: stem for stem, character in self._characters.items()}
        return [
            LearnedPhrase(
                Phrase(tuple((stems[character], REQUIRED) for character in text)),
                code,
                [note.id for note in notes],
            )
            for text, (code, notes) in learned.items()
        ]

    def _encode_word(self, word: str) -> str:
        stem = self._normalizer.stem_word(word)
        if stem in self._normalizer.stop_stems:
            return ""
        return self._characters.setdefault(stem, chr(len(self._characters) + 1))

    def _is_general(
        self, observation: Observation, code: str, tokens: list[int], text: str
    ) -> bool:
        """Return whether `text`, at `tokens`, means `code` without the words around it."""
        document, table = observation.document, observation.state.table
        if _BOUNDARY in text or not self._min_length <= len(text) <= _MAX_SPAN_STEMS:
            return False
        attributes = table[code]
        classes = [document.word_classes[token] for token in tokens]
        name_stems = self._normalizer.stem_text(attributes.name)
        needs_side = any(self._word_classes.get(stem, 0) & SIDE for stem in name_stems)
        return not (
            (needs_side and not any(each & SIDE for each in classes))
            or all(each & VAGUE for each in classes)
            or (attributes.flags & STATUS and document.contexts[tokens[0]] & PAST)
            or get_seventh_character(code) not in ("", "A")
        )

    def _list_ngrams(self, notes: list[_EncodedNote]) -> list[str]:
        """Return the unexplained n-grams that several of `notes` share."""
        counts = Counter(
            ngram
            for note in (notes[:_MAX_MINED_NOTES] if len(notes) >= _MIN_MINED_NOTES else ())
            for ngram in set(self._generate_ngrams(note.unexplained))
        )
        return [ngram for ngram, count in counts.items() if count >= _MIN_MINED_NOTES]

    def _generate_ngrams(self, text: str) -> Iterator[str]:
        for clause in text.split(_BOUNDARY):
            for length in range(self._min_length, self._max_length + 1):
                yield from (clause[i : i + length] for i in range(len(clause) - length + 1))

    def _find_occurrences(self, texts: set[str]) -> dict[str, list[_EncodedNote]]:
        """Return the notes that affirm each of `texts`, in time linear in the notes' length."""
        prefixes = {text[:end] for text in texts for end in range(1, len(text) + 1)}
        occurrences = defaultdict(list)
        for note in self._notes:
            found = set()
            for start in range(len(note.affirmed)):
                for end in range(start + 1, len(note.affirmed) + 1):
                    if (prefix := note.affirmed[start:end]) not in prefixes:
                        break
                    found.add(prefix)
            for text in found & texts:
                occurrences[text].append(note)
        return occurrences

    def _select_precise(
        self, code: str, texts: list[str], occurrences: dict[str, list[_EncodedNote]]
    ) -> dict[str, list[_EncodedNote]]:
        """Return the supporting notes of those `texts` that predict `code` beyond chance."""
        note_count = len(self._notes)
        label_count = sum(code in note.labels for note in self._notes) if texts else 0
        precise = {}
        for text in texts:
            supporting = _select_supporting(occurrences[text], text, code)
            count, total = len(supporting), len(occurrences[text])
            if count >= _MIN_MINED_PRECISION * total:
                # Bounds the chance that so many of its notes have the code, for any word.
                chance = comb(total, count) * comb(label_count, count) / comb(note_count, count)
                if chance * len(self._characters) < _SIGNIFICANCE:
                    precise[text] = supporting
        return precise


def _select_supporting(notes: Iterable[_EncodedNote], text: str, code: str) -> list[_EncodedNote]:
    """Return the `notes` that have `code`, and in which `text` is no other label's evidence."""
    return [
        note
        for note in notes
        if code in note.labels and (code in note.found or text in note.unexplained)
    ]


def _find_tokens(observation: Observation, span: Span) -> list[int]:
    """Return the indices of the tokens that `span` overlaps."""
    tokens = observation.document.tokenized.tokens
    start, end = span.ranges[0][0], span.ranges[-1][1]
    is_inside = (tokens.sections == span.section) & (tokens.starts < end) & (tokens.ends > start)
    indices: list[int] = is_inside.nonzero()[0].tolist()
    return indices
