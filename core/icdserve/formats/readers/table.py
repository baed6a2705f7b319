"""Read notes from the rows of CSV, TSV, Excel and Parquet files."""

import re
from collections.abc import Iterator
from typing import IO

from icdserve.errors import InputError
from icdserve.formats.document import Document, build_reference, replace_surrogates
from icdserve.formats.readers import content, fields
from icdserve.formats.readers.headers import CONTEXT_COLUMNS, read_context
from icdserve.note import Section
from icdserve.spreadsheets.delimited import SEPARATORS
from icdserve.spreadsheets.excel import WORKBOOK_SUFFIXES
from icdserve.spreadsheets.records import (
    Columns,
    Header,
    Record,
    Sheet,
    normalize_heading,
    read_record_sheets,
)
from icdserve.spreadsheets.rows import StruckText, is_undecodable
from icdserve.utils.streams import describe_encoding_error, get_suffix

_IDS = ("id", "note_id", "document_id", "doc_id", "row_id", "编号", "病历号", "病案号", "住院号")
_TEXT_KEYS = frozenset(map(normalize_heading, fields.TEXT_NAMES))
_METADATA = {
    "subject": ("subject", "patient_id", "subject_id", "mrn", "患者id", "患者编号"),
    "encounter": ("encounter", "encounter_id", "hadm_id"),
    "setting": ("setting",),
    "service_date": ("service_date", "date_of_service"),
    "status": fields.STATUS_NAMES,
    "is_error": ("is_error", "entered_in_error"),
    "line_number": fields.LINE_NUMBER_NAMES,
    **CONTEXT_COLUMNS,
}
_TEXT_FORMULA = re.compile(r'="(.*)"')
_ID_TOKEN = re.compile(r"(?=\D*\d)[!-~]{1,64}")
_PHRASE = re.compile(r"[^\W\d]\W?\s+[^\W\d]|[.;。；]$")


def read_table_documents(
    stream: IO[bytes],
    name: str,
    stem: str,
    encoding: str,
    id_column: str,
    text_columns: tuple[str, ...],
) -> Iterator[Document]:
    """Yield each row of the table `name`, and a failed document for each sheet that is not read.

    `stem` starts the id of a row without one. Several `text_columns` are the sections of a note.
    """
    reader = _RowReader(name, stem, encoding, id_column, text_columns)
    for sheet in reader.read_sheets(stream, {}):
        if sheet.error:
            error = f"{name}, sheet {sheet.name} {sheet.error}"
            yield Document(f"{stem}:{sheet.name}", error=error, is_input_incomplete=True)
        yield from (document for document, _ in reader.read_rows(sheet))


def read_table_rows(
    stream: IO[bytes],
    name: str,
    stem: str,
    encoding: str,
    id_column: str,
    text_columns: tuple[str, ...],
    extra_columns: Columns,
) -> Iterator[tuple[Document, Record]]:
    """Yield each row as a note and as a record that has the optional `extra_columns`."""
    reader = _RowReader(name, stem, encoding, id_column, text_columns)
    for sheet in reader.read_sheets(stream, extra_columns):
        for document, record in reader.read_rows(sheet):
            yield content.extract_sections(document), record


def is_header(line: str) -> bool:
    """Return whether `line` names both an id column and a text column."""
    headings = set(map(normalize_heading, re.split(f"[{''.join(SEPARATORS)}]", line)))
    return all(headings & set(map(normalize_heading, known)) for known in (_IDS, fields.TEXT_NAMES))


def parse_identifier(cell: str) -> str:
    """Return the id in `cell`. Exports write ="007" so that Excel keeps the zeros."""
    cell = (cell.original if isinstance(cell, StruckText) else cell).strip()
    return replace_surrogates(match[1] if (match := _TEXT_FORMULA.fullmatch(cell)) else str(cell))


class _RowReader:
    def __init__(
        self, name: str, stem: str, encoding: str, id_column: str, text_columns: tuple[str, ...]
    ) -> None:
        self._name, self._stem, self._encoding = name, stem, encoding
        self._id_column, self._text_columns = id_column, text_columns
        self._is_delimited = get_suffix(name) not in (*WORKBOOK_SUFFIXES, ".parquet")
        self._row_count = 0
        self._are_ids_tokens = False
        """Whether the last valid id was one word with a digit, so that a phrase is not an id."""

    def read_sheets(self, stream: IO[bytes], extra_columns: Columns) -> Iterator[Sheet]:
        others = {**_METADATA, **extra_columns}
        headings: list[tuple[str, ...]] = [(each,) for each in self._text_columns] or [
            fields.TEXT_NAMES
        ]
        texts = {f"text{index}": each for index, each in enumerate(headings)}
        columns = {"id": (self._id_column,) if self._id_column else _IDS, **texts, **others}
        optional = [*others] if self._id_column else ["id", *others]
        hint = " Name the columns with --text-column and --id-column."
        return read_record_sheets(
            stream, self._name, columns, optional, self._encoding, hint, for_notes=True
        )

    def read_rows(self, sheet: Sheet) -> Iterator[tuple[Document, Record]]:
        if (header := sheet.header) is None:
            return
        text_indices = self._find_text_columns(header)
        used_indices = {*header.indices.values(), *text_indices}
        follows_quote_error = False
        for record in sheet.records:
            self._row_count += 1
            row, id = record.row, parse_identifier(record.fields.get("id", ""))
            error = record.error or self._check_shape(record, header, id, follows_quote_error)
            follows_quote_error = bool(row.error or (follows_quote_error and error))
            # In a broken row, the id column may hold a piece of a note.
            if error and not (_ID_TOKEN.fullmatch(id) and header.indices["id"] < min(text_indices)):
                id = ""
            elif id:
                self._are_ids_tokens = bool(_ID_TOKEN.fullmatch(id))
            document = Document(id or f"{self._stem}:{self._row_count}")
            document.location = f"{self._name}, {row.location}"
            if id and "line_number" in record.fields:
                fields.set_line_number(document, record.fields["line_number"])
            try:
                if error:
                    raise InputError(error)
                self._read_metadata(document, record.fields)
                self._read_text(document, header, row.cells, text_indices)
            except InputError as failure:
                document.error = f"{document.location}: {failure}"
            if not self._text_columns:
                cells = enumerate(zip(header.cells, row.cells, strict=False))
                unused = (pair for index, pair in cells if index not in used_indices)
                document.warnings += fields.describe_unread_text(unused)
            yield document, record

    def _find_text_columns(self, header: Header) -> list[int]:
        """Return the indices of the chosen columns, or else of all with a known text heading."""
        if self._text_columns:
            return [header.indices[f"text{index}"] for index in range(len(self._text_columns))]
        known = (i for i, cell in enumerate(header.cells) if normalize_heading(cell) in _TEXT_KEYS)
        return list(dict.fromkeys((header.indices["text0"], *known)))[: len(fields.TEXT_NAMES)]

    def _check_shape(
        self, record: Record, header: Header, id: str, follows_quote_error: bool
    ) -> str:
        """Return an error if a line of delimited text continues a note instead of being a row."""
        if not self._is_delimited:
            return ""
        cell_count = len(record.row.cells)
        is_short = cell_count <= header.indices["text0"]
        is_phrase = self._are_ids_tokens and _PHRASE.search(id[:200]) is not None
        if follows_quote_error:
            is_short = cell_count < len(header.cells)
            is_phrase = " " in id or (self._are_ids_tokens and not _ID_TOKEN.fullmatch(id))
        if is_short or is_phrase:
            return (
                "The line is not a whole row, and may continue the note above it. "
                "Put double quotes around a cell that holds a line break."
            )
        return ""

    def _read_metadata(self, document: Document, values: dict[str, str]) -> None:
        document.subject = build_reference("Patient", parse_identifier(values.get("subject", "")))
        encounter = parse_identifier(values.get("encounter", ""))
        document.encounter = build_reference("Encounter", encounter)
        is_error = values.get("is_error", "").strip().lower() in ("1", "1.0", "y", "yes", "true")
        fields.check_status("entered in error" if is_error else values.get("status", ""))
        for key, parse in (("setting", fields.parse_setting), ("service_date", fields.parse_date)):
            try:
                setattr(document, key, parse(values.get(key, "")))
            except InputError as error:
                # The column may mean something else in this table, so the note is still coded.
                document.warnings.append(f"The {key} column was not used. {error}")
        read_context(document, values)

    def _read_text(
        self, document: Document, header: Header, cells: list[str], indices: list[int]
    ) -> None:
        texts = [cells[index] if index < len(cells) else "" for index in indices]
        if is_undecodable(texts):
            raise InputError(describe_encoding_error("The row", self._encoding))
        document.extracted = any(isinstance(text, StruckText) for text in texts)
        if document.extracted and document.line_number is None and not "".join(texts).strip():
            raise InputError("The text is struck through, so it is not coded.")
        names = self._text_columns or [header.cells[index].strip()[:100] for index in indices]
        sections = [
            Section(str(text), name if len(indices) > 1 else "")
            for text, name in zip(texts, names, strict=True)
        ]
        if len(sections) > 1 and not self._text_columns:
            sections[1:] = [each for each in sections[1:] if each.text.strip()]
            document.extracted |= len(sections) > 1
        document.sections = tuple(sections)
