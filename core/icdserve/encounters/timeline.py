"""Order an encounter's notes, and combine what they say about the patient and the setting."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from icdserve.errors import InputError
from icdserve.note import Note, Options, Setting
from icdserve.note_context import NoteContext
from icdserve.note_types import NoteType, classify_note
from icdserve.utils.yielding import Yielder

_ARRIVAL_TYPES = (NoteType.EMERGENCY, NoteType.ADMISSION)
_POSITION_BY_TYPE = {NoteType.EMERGENCY: 0, NoteType.ADMISSION: 1, NoteType.DISCHARGE: 3}
_DEFAULT_POSITION = 2
# The first note's value counts for these, and the last note's for the others.
_ARRIVAL_FIELDS = ("age", "admission_date")


class TimedNote(NamedTuple):
    """A note with its type, and the `day` of the stay on which it was written, from 0."""

    note: Note
    note_type: NoteType
    day: int
    is_on_arrival: bool


class Timeline(NamedTuple):
    """An encounter's `notes`, oldest first, and the `context` and `options` that they share."""

    notes: list[TimedNote]
    context: NoteContext
    options: Options


def build_timeline(notes: Sequence[Note], options: Options, yielder: Yielder) -> Timeline:
    """Return the timeline of `notes`, with the setting and service date of `options` resolved."""
    typed = []
    for note in notes:
        yielder.maybe_yield()
        typed.append((note, classify_note(note)))
    typed = _sort_by_time(typed)
    context = _merge_contexts([note.context for note, _ in typed])
    dates = [note.context.written_at and note.context.written_at.date() for note, _ in typed]
    start = context.admission_date or next(filter(None, dates), None)
    timed: list[TimedNote] = []
    for (note, note_type), written_on in zip(typed, dates, strict=True):
        day = _compute_day(written_on, start, note_type, timed)
        is_on_arrival = (note_type in _ARRIVAL_TYPES and day <= 1) or (
            note_type is not NoteType.DISCHARGE and day <= 0
        )
        # The service date and the age are the encounter's, so that all notes agree on them.
        timed.append(
            TimedNote(Note(note.sections, note.id, context), note_type, day, is_on_arrival)
        )
    setting = options.setting or _infer_setting(typed)
    service_date = options.service_date or context.service_date
    return Timeline(timed, context, replace(options, setting=setting, service_date=service_date))


def _sort_by_time(typed: list[tuple[Note, NoteType]]) -> list[tuple[Note, NoteType]]:
    """Sort by `written_at` if all notes have it; ties, or else all, by type and then as given."""
    typed = sorted(typed, key=lambda pair: _POSITION_BY_TYPE.get(pair[1], _DEFAULT_POSITION))
    times = [time for note, _ in typed if (time := note.context.written_at)]
    if len(times) < len(typed):
        return typed
    if not all(time.tzinfo for time in times):
        times = [time.replace(tzinfo=None) for time in times]
    return [typed[index] for index in sorted(range(len(typed)), key=times.__getitem__)]


def _compute_day(
    written_on: date | None, start: date | None, note_type: NoteType, earlier: list[TimedNote]
) -> int:
    """Return the days since `start`; without dates, count one for each note after the arrival."""
    if written_on and start:
        return (written_on - start).days
    if note_type in _ARRIVAL_TYPES or not earlier:
        return 0
    return earlier[-1].day + 1


def _merge_contexts(contexts: list[NoteContext]) -> NoteContext:
    values: dict[str, Any] = {}
    for context in contexts:
        for name, value in context.to_dict().items():
            if name == "birth_date" and values.get(name, value) != value:
                raise InputError("The notes have different birth dates. Send one patient's notes.")
            if name not in _ARRIVAL_FIELDS or name not in values:
                values[name] = value
    values.pop("note_type", None)
    return NoteContext(**values)


def _infer_setting(typed: list[tuple[Note, NoteType]]) -> Setting:
    """Return the recorded setting; a stay that began in the emergency department has both."""
    recorded = {note.context.setting for note, _ in typed}
    if "inpatient" in recorded:
        return "inpatient"
    has_summary = any(
        note_type is NoteType.DISCHARGE and not note.context.setting for note, note_type in typed
    )
    return "inpatient" if has_summary else "outpatient"
