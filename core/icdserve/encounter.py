"""Define the input of encounter coding: the notes of one stay or visit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from icdserve.errors import InputError, LimitError
from icdserve.note import MAX_CHARACTERS, Note, NoteLike, Section, require_note_iterable

MAX_NOTES = 1_000
MAX_ENCOUNTER_SECTIONS = 10_000
MAX_PROCEDURES = 25
_PROCEDURE_CODE = re.compile(r"[0-9A-HJ-NP-Z]{7}")


@dataclass(frozen=True, slots=True)
class Encounter:
    """The `notes` of one stay or visit, its `id`, and its ICD-10-PCS `procedures` for the DRG."""

    notes: tuple[Note, ...]
    id: str = ""
    procedures: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, notes: Iterable[NoteLike], id: str = "", procedures: Iterable[str] = (), **context: Any
    ) -> Self:
        """Build an encounter whose notes all have the fields of `NoteContext` in `context`.

        A note without an id gets its position in `notes`, from 1.
        """
        if isinstance(procedures, str):
            raise InputError("procedures must be a list of ICD-10-PCS codes.")
        converted = (Note.of(note, **context) for note in require_note_iterable(notes))
        return cls(
            tuple(
                note if note.id else replace(note, id=str(position))
                for position, note in enumerate(converted, 1)
            ),
            str(id) if isinstance(id, int) else id,
            tuple(str(code).strip().upper() for code in procedures),
        )

    @property
    def sections(self) -> tuple[Section, ...]:
        """The sections of all notes."""
        return tuple(section for note in self.notes for section in note.sections)

    @property
    def characters(self) -> int:
        """The total length of the notes' texts."""
        return sum(note.characters for note in self.notes)

    def validate(self) -> Self:
        """Return the encounter, or raise `InputError` if it or one of its notes is not valid."""
        if not isinstance(self.id, str):
            raise InputError("An encounter's id must be a string.")
        if not self.notes:
            raise InputError("The encounter has no notes. Send at least one.")
        check_note_count(len(self.notes))
        check_section_count(sum(len(note.sections) for note in self.notes))
        for position, note in enumerate(self.notes, 1):
            try:
                note.validate()
            except InputError as error:
                raise type(error)(f"Note {position} of the encounter: {error}") from None
        if self.characters > MAX_CHARACTERS:
            raise LimitError(
                f"The encounter has {self.characters:,} characters; the limit is "
                f"{MAX_CHARACTERS:,}. Leave out notes that are not by a treating clinician."
            )
        if len({note.id for note in self.notes} - {""}) < len(self.notes):
            raise InputError("Each note of an encounter needs its own id, which evidence names.")
        if len(self.procedures) > MAX_PROCEDURES:
            raise LimitError(f"The encounter has more than {MAX_PROCEDURES} procedures.")
        if not all(map(_PROCEDURE_CODE.fullmatch, self.procedures)):
            raise InputError("A procedure must be an ICD-10-PCS code of 7 characters.")
        return self


def check_note_count(count: int) -> None:
    """Raise `LimitError` if an encounter of `count` notes is over the limit."""
    if count > MAX_NOTES:
        raise LimitError(f"The encounter has {count:,} notes; the limit is {MAX_NOTES:,}.")


def check_section_count(count: int) -> None:
    """Raise `LimitError` if an encounter of `count` sections in all is over the limit."""
    if count > MAX_ENCOUNTER_SECTIONS:
        raise LimitError(f"The encounter is over the limit of {MAX_ENCOUNTER_SECTIONS:,} sections.")
