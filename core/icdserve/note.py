"""Define the inputs of a request: a note, its sections, and the coding options."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Self, get_args

from icdserve.errors import InputError, LimitError
from icdserve.note_context import NO_CONTEXT, NoteContext
from icdserve.note_context import Setting as Setting

MAX_CHARACTERS = 1_000_000
MAX_SECTIONS = 256
MAX_SECTION_NAME = 200
MAX_TOP = 1_000


@dataclass(frozen=True, slots=True)
class Section:
    """A part of a note: its `text`, and its heading as `name`."""

    text: str
    name: str = ""


@dataclass(frozen=True, slots=True)
class Note:
    """A clinical note: its `sections` in order, an `id` that the result repeats, and metadata."""

    sections: tuple[Section, ...]
    id: str = ""
    context: NoteContext = NO_CONTEXT

    @classmethod
    def of(cls, note: NoteLike, id: str = "", **context: Any) -> Note:
        """Build a note from a string, a dict of section texts by name, or another `Note`.

        A non-empty `id` replaces the id that a `Note` already has. The keywords in `context`
        set fields of `NoteContext`, such as `age` and `sex`.
        """
        if context:
            note = cls.of(note, id)
            return cls(note.sections, note.id, note.context.update(context))
        id = str(id) if isinstance(id, int) else id
        if isinstance(note, Note):
            return note if id == "" else cls(note.sections, id, note.context)
        if isinstance(note, str):
            return cls((Section(note),), id)
        if isinstance(note, dict) and {"id", "text"} <= note.keys():
            raise InputError("A dict holds section texts by name. Give Note.of(text, id) instead.")
        if isinstance(note, dict) and all(isinstance(text, str) for text in note.values()):
            return cls(tuple(Section(text, str(name)) for name, text in note.items()), id)
        raise InputError("A note is a string, a dict of section texts by name, or a Note.")

    @property
    def characters(self) -> int:
        """The total length of the sections' texts."""
        return sum(len(section.text) for section in self.sections)

    def validate(self) -> Self:
        """Return the note, or raise `InputError` if it is empty or exceeds a limit."""
        if not isinstance(self.id, str):
            raise InputError("A note's id must be a string.")
        if len(self.sections) > MAX_SECTIONS:
            raise LimitError(
                f"The note has {len(self.sections):,} sections; the limit is {MAX_SECTIONS}. "
                "Join some of them."
            )
        if any(len(section.name) > MAX_SECTION_NAME for section in self.sections):
            raise LimitError(
                f"A section's name is over the limit of {MAX_SECTION_NAME} characters."
            )
        if self.characters > MAX_CHARACTERS:
            raise LimitError(
                f"The note has {self.characters:,} characters; the limit is {MAX_CHARACTERS:,}. "
                "Send it as several notes."
            )
        if all(not section.text or section.text.isspace() for section in self.sections):
            raise InputError("The note is empty. Send its text, or at least one section with text.")
        return self


NoteLike = Note | str | dict[str, str]


def require_note_iterable(notes: Iterable[NoteLike]) -> Iterable[NoteLike]:
    """Return `notes`, or raise `InputError` if it is a single note.

    A string or dict is iterable too, and its characters or keys would be coded as notes.
    """
    if isinstance(notes, str | dict | Note):
        raise InputError("Give a list of notes, or call `code` for one.")
    return notes


@dataclass(frozen=True, slots=True)
class Options:
    """The options of a request, validated on construction."""

    setting: Setting | None = None
    """If None: the setting in the note's context, else inpatient for a discharge summary only."""
    top: int | None = None
    """The total number of `codes` and `candidates` to return."""
    service_date: date | None = None

    def __post_init__(self) -> None:
        if self.setting is not None and self.setting not in get_args(Setting):
            raise InputError("The setting must be 'outpatient' or 'inpatient'.")
        if self.top is not None and not (isinstance(self.top, int) and 1 <= self.top <= MAX_TOP):
            raise InputError(f"top is {self.top!r}; it must be from 1 to {MAX_TOP:,}.")
        if isinstance(self.service_date, datetime):
            object.__setattr__(self, "service_date", self.service_date.date())
        if not isinstance(self.service_date, date | None):
            raise InputError("service_date must be a datetime.date.")

    def resolve_service_date(self) -> date:
        """Return `service_date`, or today's local date if there is none."""
        return self.service_date or date.today()
