"""The condition names that training draws on: the table's, public lists' and labelled spans."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from icdserve.building.index_phrases import list_index_phrases
from icdserve.code_set import CodeSet
from icdserve.linking.span_encoder import INT8_SCALE, SpanEncoder, hash_ngrams
from icdserve.matching.lexicon import Source
from icdserve.rules.code_attributes import CodeAttributeTable, get_seventh_character
from icdserve.rules.code_ranges import contains_code, parse_ranges
from icdserve_training.pretrained import sources
from icdserve_training.pretrained.augmentation import Name
from icdserve_training.pretrained.labelled_notes import LabelledNote

_MAX_NAME_LENGTH = 60
_UNFAMILIAR_DIVISOR = 8
_ABBREVIATION = re.compile("[A-Za-z]{1,3}")
"""Too ambiguous to index; the synonym lists have the safe ones."""
_MIN_NAME_COSINE = 0.25
"""Between a labelled span and its code's name. A lower one got its code from the sentence."""
_DRUG_EFFECTS = parse_ranges(["T36-T50"])
"""Their spans differ only in the drug, which a guideline reads."""
_EXTERNAL_CHAPTERS = tuple("VWXY")
_INDIRECT_CHAPTERS = ("T", *_EXTERNAL_CHAPTERS, "Z")
"""Their spans are drugs, events and operations, which never resemble the code's name."""


class NamePools:
    """The names of `language` that do not come from labelled notes."""

    def __init__(self, codes: CodeSet, language: str, data_directory: Path) -> None:
        self._codes, self._language, self._data_directory = codes, language, data_directory
        self.phrases = list_index_phrases(codes, language)
        self.listed = [
            (text, code)
            for text, code, source in self.phrases
            if len(text) <= _MAX_NAME_LENGTH
            and not code.startswith(_EXTERNAL_CHAPTERS)
            and (source == Source.LIST or not get_seventh_character(code))
            for _ in range(3 if source == Source.LIST else 1)
        ]
        """Short names of the table and the synonym lists; a synonym is drawn more often."""
        self.ontology: list[Name] = []
        self.unfamiliar: list[Name] = []
        """Ontology names that no network trains on, from which the forest learns their errors."""
        rows = (
            sources.read_ontology_names("doid", codes, data_directory) if language == "en" else ()
        )
        for disease_id, _, name in rows:
            is_unfamiliar = zlib.crc32(disease_id.encode()) % _UNFAMILIAR_DIVISOR == 0
            (self.unfamiliar if is_unfamiliar else self.ontology).append(name)

    def list_encoder_names(self) -> tuple[list[Name], list[Name]]:
        """Return the span encoder's training queries, and the indexed names that they target."""
        indexed = [(text, code) for text, code, _ in self.phrases]
        queries = self.listed + 2 * self.ontology
        if self._language == "en":
            queries += sources.read_index_names(self._codes, self._data_directory)
        else:
            queries += sources.rewrite_names(indexed, self._language)
        return queries, indexed


def separate_names(notes: Sequence[LabelledNote]) -> tuple[list[LabelledNote], list[Name]]:
    """Return the running texts among `notes`, and the names that the other ones list."""
    lists = [note for note in notes if note.type == "names"]
    names = [
        (note.text[start:end], code) for note in lists for start, end, code, _ in note.mentions
    ]
    return [note for note in notes if note.type != "names"], names


def list_labelled_phrases(
    notes: Iterable[LabelledNote], table: CodeAttributeTable, encoder: SpanEncoder
) -> list[Name]:
    """Return each labelled span's text with its usual code, if the text alone gives that code."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for note in notes:
        for start, end, code, _ in note.mentions:
            text = " ".join(note.text[start:end].lower().split())
            if get_seventh_character(code):
                code = code[:-1] + "A"  # A guideline chooses the seventh character.
            is_indexable = len(text) <= _MAX_NAME_LENGTH and not _ABBREVIATION.fullmatch(text)
            if is_indexable and not contains_code(_DRUG_EFFECTS, code) and table.is_billable(code):
                # A name in a list has no context, so one occurrence is as good as two in a text.
                counts[text][code] += 2 if note.type == "names" else 1
    phrases = [
        (text, code)
        for text, codes in sorted(counts.items())
        for code, count in codes.items()
        if 2 * count > codes.total()
    ]
    spans = encoder.encode(hash_ngrams([text for text, _ in phrases]))
    names = encoder.encode(hash_ngrams([table[code].name for _, code in phrases]))
    cosines = (spans.astype(np.float32) * names).sum(1) / INT8_SCALE**2
    return [
        (text, code)
        for (text, code), cosine in zip(phrases, cosines, strict=True)
        if cosine >= _MIN_NAME_COSINE
        or counts[text][code] > 1
        or code.startswith(_INDIRECT_CHAPTERS)
    ]
