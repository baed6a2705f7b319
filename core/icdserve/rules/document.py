"""The read-only view of a note that each guideline receives."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from icdserve.backbone.tagger import FINDING
from icdserve.context.flags import FAMILY, HYPOTHETICAL, NEGATED, UNCERTAIN
from icdserve.note import Options
from icdserve.note_types import NoteType
from icdserve.rules.adaptation import Adaptation
from icdserve.rules.conventions import Conventions
from icdserve.rules.reporting_tables import ReportingTables
from icdserve.rules.selector import Selector
from icdserve.scoring.scorer import TokenizedNote
from icdserve.text.tokenizer import SENTENCE
from icdserve.text.vocabulary import Vocabulary
from icdserve.utils.jit import Array
from icdserve.utils.yielding import Yielder

MAX_LIST_TOKENS = 40
_MIN_LIST_DENSITY = 0.6
_NOT_AFFIRMED = NEGATED | HYPOTHETICAL | FAMILY | UNCERTAIN
_MAX_SENTENCE_DISTANCE = 30


class NoteSpan(NamedTuple):
    """One note of an encounter's joined document, and the `day` of the stay that it is from."""

    first_token: int
    note_type: NoteType
    day: int
    is_on_arrival: bool


@dataclass
class Document:
    """The by-token properties are memoryviews, which index several times faster than arrays."""

    tokenized: TokenizedNote
    options: Options
    conventions: Conventions
    vocabulary: Vocabulary
    term_classes: Array
    """By term: the flags of `word_classes`."""
    notes: Sequence[NoteSpan] = field(default=(), kw_only=True)
    """Oldest first, if the document joins the notes of an encounter."""
    yielder: Yielder
    selector: Selector | None = None
    has_negation_cues: bool = True
    adaptation: Adaptation | None = None

    @property
    def is_inpatient(self) -> bool:
        return self.options.setting == "inpatient"

    @cached_property
    def service_date(self) -> date:
        """The date that selects the release; read once, so that all guidelines agree on it."""
        return self.options.resolve_service_date()

    @cached_property
    def is_diagnosis_list(self) -> bool:
        """Whether the note is so short, or so dense in findings, that it is only about them."""
        tags = self.tokenized.tags
        if len(self.contexts) <= MAX_LIST_TOKENS:
            return True
        return tags is not None and bool((tags[:, FINDING] > 0).mean() >= _MIN_LIST_DENSITY)

    @cached_property
    def age(self) -> float | None:
        """The patient's age in years, if it is known."""
        return self.tokenized.note.context.compute_age(self.options.service_date)

    @property
    def reporting(self) -> ReportingTables:
        return self.conventions.reporting

    def get_note(self, token: int) -> NoteSpan | None:
        """Return the note of an encounter that has `token`, or None outside an encounter."""
        index = bisect(self.notes, token, key=attrgetter("first_token"))
        return self.notes[index - 1] if index else None

    @cached_property
    def contexts(self) -> memoryview:
        """By token: the flags of `context.flags`."""
        return self.tokenized.contexts.data

    @cached_property
    def token_flags(self) -> memoryview:
        """By token: the flags of `text.tokenizer`."""
        return self.tokenized.tokens.flags.data

    @cached_property
    def word_classes(self) -> memoryview:
        """By token: the flags of `word_classes`."""
        word_classes: Array = self.term_classes[self.tokenized.ids.terms]
        return word_classes.data

    def is_affirmed_for_patient(self, token: int) -> bool:
        """Return whether the note states `token` as a fact about the patient.

        Each guideline applies this test to any word that it reads outside a mention.
        """
        return not self.contexts[token] & _NOT_AFFIRMED

    def find_sentence(self, token: int) -> range:
        """Return the tokens of the sentence of `token`, within _MAX_SENTENCE_DISTANCE of it."""
        flags, start, stop = self.token_flags, token, token + 1
        while not flags[start] & SENTENCE and token - start < _MAX_SENTENCE_DISTANCE:
            start -= 1
        max_stop = min(len(flags), token + _MAX_SENTENCE_DISTANCE)
        while stop < max_stop and not flags[stop] & SENTENCE:
            stop += 1
        return range(start, stop)

    def get_affirmed_classes(self, tokens: range) -> int:
        """Return the union of the word classes of those `tokens` that are affirmed."""
        classes, union = self.word_classes, 0
        for token in tokens:
            if classes[token] and self.is_affirmed_for_patient(token):
                union |= classes[token]
        return union

    def get_sentence_classes(self, token: int) -> int:
        """Return the affirmed word classes in the sentence of `token`."""
        return self.get_affirmed_classes(self.find_sentence(token))
