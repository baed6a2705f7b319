"""Join the notes that a database exported as one row for each numbered line."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby

from icdserve.errors import InputError, LimitError
from icdserve.formats.document import Document
from icdserve.formats.readers.content import detect_markup
from icdserve.note import Section
from icdserve.utils.streams import MAX_LINE_CHARACTERS

_CACHE_KIBIBYTES = 64 * 2**10
_MIN_CHUNK_CHARACTERS = 200
"""A longer row is a fixed-size chunk of the text, and its end is not a line break."""


def join_numbered_lines(documents: Iterable[Document], max_count: int | None) -> Iterator[Document]:
    """Yield `documents`, with those that have a `line_number` joined by id and subject.

    Raise `LimitError` if more than `max_count` rows would have to be buffered.
    """
    remaining = iter(documents)
    for document in remaining:
        if document.line_number is None:
            yield document
        else:
            yield from _group_by_note(chain([document], remaining), max_count)


def _group_by_note(documents: Iterator[Document], max_count: int | None) -> Iterator[Document]:
    """Sort in a private temporary database, since a note's rows may be anywhere in the file."""
    import sqlite3

    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.execute(f"PRAGMA cache_size = -{_CACHE_KIBIBYTES}")
        database.execute("CREATE TABLE lines (note, line_number, document)")
        read_error = None
        try:
            for index, document in enumerate(documents):
                if index == max_count:
                    break
                is_line = document.line_number is not None
                note = ascii((document.id, document.subject)) if is_line else index
                row = (note, document.line_number, pickle.dumps(document))
                database.execute("INSERT INTO lines VALUES (?, ?, ?)", row)
        except InputError as error:
            read_error = error
        if index == max_count:
            raise LimitError(f"The input has over {max_count:,} numbered lines. Split it.")
        rows = database.execute(
            "SELECT min(rowid) OVER (PARTITION BY note) AS first_row, document FROM lines "
            "ORDER BY first_row, line_number, rowid"
        )
        for _, group in groupby(rows, lambda row: row[0]):
            note_document = _join_lines(pickle.loads(row[1]) for row in group)
            if read_error:
                note_document.warnings.append("The unread rest of the file may continue this note.")
            yield note_document
    if read_error:
        raise read_error


def _join_lines(lines: Iterator[Document]) -> Document:
    note = previous = next(lines)
    texts = {section.name: [section.text] for section in note.sections}
    size = note.note.characters
    for line in lines:
        if line.line_number == previous.line_number:
            if line.sections != previous.sections:
                note.error = note.error or (
                    f"Two rows with this id are both line {line.line_number}. "
                    "Name a column that identifies one note with --id-column."
                )
            continue
        if (size := size + line.note.characters + 1) > MAX_LINE_CHARACTERS:
            note.error = f"The note's lines have over {MAX_LINE_CHARACTERS:,} characters."
            return note
        if line.line_number != (previous.line_number or 0) + 1:
            note.warnings.append("The note's line numbers have a gap, so text may be missing.")
        for section in line.sections:
            texts.setdefault(section.name, []).append(section.text)
        note.warnings = list(dict.fromkeys(note.warnings + line.warnings))[:10]
        note.error, note.extracted, previous = note.error or line.error, True, line
    if previous is not note:
        note.sections = tuple(Section(_join_texts(each), name) for name, each in texts.items())
    return note


def _join_texts(texts: list[str]) -> str:
    is_markup = detect_markup(texts[0])
    parts = []
    for text in texts[:-1]:
        if len(text) >= _MIN_CHUNK_CHARACTERS:
            parts.append(text if is_markup or text[-1].isspace() else f"{text} ")
        else:
            parts.append(text if text.endswith("\n") else f"{text}\n")
    return "".join(parts) + texts[-1]
