"""Group documents by encounter in bounded memory, and turn a group into an `Encounter`."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from icdserve.encounter import MAX_NOTES, Encounter
from icdserve.formats.document import Document, get_reference_value
from icdserve.note import MAX_CHARACTERS, Note

_CACHE_KIBIBYTES = 64 * 2**10
_MAX_WARNINGS = 10
# Visit numbers may restart for each patient, so the patient is part of the key. A note that names
# no patient joins its encounter if that has only one.
_ORDER_BY_ENCOUNTER = """
SELECT min(id) OVER (PARTITION BY encounter, patient) AS first_id, id FROM (
    SELECT rowid AS id, encounter, CASE WHEN min(subject) OVER shared = max(subject) OVER shared
        THEN min(subject) OVER shared ELSE subject END AS patient
    FROM documents WINDOW shared AS (PARTITION BY encounter)
) ORDER BY first_id, id
"""


def group_by_encounter(documents: Iterable[Document]) -> Iterator[Document]:
    """Yield a document with `parts` for each encounter, in the order of their first notes.

    A failed document is yielded as it is, and its encounter gets a warning. The documents wait in
    a private temporary database, since an encounter's notes may be anywhere in the input.
    """
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.execute(f"PRAGMA cache_size = -{_CACHE_KIBIBYTES}")
        database.execute("CREATE TABLE documents (encounter, subject, document)")
        is_incomplete = False
        for index, document in enumerate(documents):
            is_incomplete |= document.is_input_incomplete
            encounter = get_reference_value(document.encounter) or index
            row = (encounter, get_reference_value(document.subject) or None, pickle.dumps(document))
            database.execute("INSERT INTO documents VALUES (?, ?, ?)", row)

        def load_document(row: tuple[int, int]) -> Document:
            cursor = database.execute("SELECT document FROM documents WHERE rowid = ?", row[1:])
            document: Document = pickle.loads(cursor.fetchone()[0])
            return document

        for _, rows in groupby(database.execute(_ORDER_BY_ENCOUNTER), lambda row: row[0]):
            yield from _join_documents(map(load_document, rows), is_incomplete)


def build_encounter(group: Document) -> Encounter:
    """Return the encounter of `group`, which `group_by_encounter` yielded."""
    notes = []
    for part in group.parts:
        written_at = part.context.written_at or part.service_date
        context = part.context.update({"setting": part.setting, "written_at": written_at})
        notes.append(Note(part.sections, part.id, context))
    return Encounter.of(notes, group.id, group.procedures)


def _join_documents(documents: Iterator[Document], is_incomplete: bool) -> Iterator[Document]:
    group, character_count = Document(""), 0
    id_counts: Counter[str] = Counter()
    seen = set()
    for document in documents:
        if not document.error and not any(each.text.strip() for each in document.sections):
            document.error = "The note is empty."
        if len(group.warnings) < _MAX_WARNINGS:
            problems = [document.error] if document.error else document.warnings
            group.warnings += (f"Note {document.id}: {problem}" for problem in problems)
        if document.error:
            yield document
        elif not group.error and (document.id, document.sections) not in seen:
            seen.add((document.id, document.sections))
            id_counts[document.id] += 1
            suffix = f"#{id_counts[document.id]}" if id_counts[document.id] > 1 else ""
            group.parts.append(replace(document, id=document.id + suffix))
            character_count += document.note.characters
            if len(group.parts) > MAX_NOTES or character_count > MAX_CHARACTERS:
                group.error = (
                    f"The encounter is over the limit of {MAX_NOTES:,} notes or "
                    f"{MAX_CHARACTERS:,} characters."
                )
    if not group.parts:
        return
    first = group.parts[0]
    group.id = get_reference_value(first.encounter) or first.id
    group.encounter = first.encounter
    group.subject = next((each.subject for each in group.parts if each.subject), {})
    group.procedures = list(dict.fromkeys(c for each in group.parts for c in each.procedures))
    if not group.encounter:
        group.warnings.append("The note names no encounter, so it was coded alone.")
    elif is_incomplete:
        group.warnings.append("A file was not read whole, and may have notes of this encounter.")
    yield group
