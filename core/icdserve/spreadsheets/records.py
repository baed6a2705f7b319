"""Find the header of a table in any format, and read its rows by column name."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

from icdserve.errors import InputError
from icdserve.spreadsheets.delimited import (
    SEPARATORS,
    Score,
    Splitter,
    read_delimited_rows,
    score_regularity,
)
from icdserve.spreadsheets.excel import WORKBOOK_SUFFIXES, read_workbook_sheets
from icdserve.spreadsheets.parquet import read_parquet_rows
from icdserve.spreadsheets.rows import HEADER_SEARCH_ROWS, Row, has_text, is_undecodable
from icdserve.utils.streams import (
    ENCODING,
    describe_encoding_error,
    get_suffix,
    open_bytes,
    read_lines,
)

Columns = Mapping[str, Sequence[str]]
"""For each key, the headings that its column may have, the best first."""


class Header(NamedTuple):
    """A header row, and the index of each key's column."""

    cells: list[str]
    indices: dict[str, int]


class Record(NamedTuple):
    """A data row, with its cells by key."""

    row: Row
    fields: dict[str, str]
    """A key whose column the file lacks is omitted."""
    error: str = ""
    """Why the row is unreadable, or why its cells may be under the wrong headings."""


class Sheet(NamedTuple):
    """The `records` below a `header`. Without a header, `error` says why the sheet is not read."""

    name: str
    header: Header | None
    records: Iterator[Record]
    error: str = ""


def read_rows(path: Path, encoding: str = ENCODING) -> Iterator[Row]:
    """Yield every row of the file that is not empty, including titles and headers."""
    with open_bytes(path) as stream:
        for rows in read_sheets(stream, path.name, encoding):
            yield from rows


def read_records(
    path: Path, columns: Columns, optional: Collection[str] = (), encoding: str = ENCODING
) -> Iterator[Record]:
    """Yield the rows below the header, with the `columns`; all but `optional` keys must exist.

    Headings match in any letter case and spacing.
    """
    with open_bytes(path) as stream:
        yield from stream_records(stream, path.name, columns, optional, encoding)


def stream_records(
    stream: IO[bytes],
    name: str,
    columns: Columns,
    optional: Collection[str] = (),
    encoding: str = ENCODING,
) -> Iterator[Record]:
    """Like `read_records`, for the open `stream` of the file `name`."""
    for sheet in read_record_sheets(stream, name, columns, optional, encoding):
        yield from sheet.records


def read_record_sheets(
    stream: IO[bytes],
    name: str,
    columns: Columns,
    optional: Collection[str] = (),
    encoding: str = ENCODING,
    hint: str = "",
    for_notes: bool = False,
) -> Iterator[Sheet]:
    """Yield each sheet that is not empty. Raise `InputError` if none has the header.

    `hint` ends the message for a missing header. See `read_sheets` for `for_notes`.
    """
    required = [key for key in columns if key not in optional]
    headings = {key: [normalize_heading(each) for each in columns[key]] for key in columns}

    def locate_columns(cells: list[str]) -> dict[str, int]:
        keys = {normalize_heading(cell): index for index, cell in enumerate(cells)}
        found = {
            key: keys[heading]
            for key, candidates in headings.items()
            for heading in reversed(candidates)
            if heading in keys
        }
        return found if all(key in found for key in required) else {}

    def score_header(cells: list[str]) -> float:
        return len(locate_columns(cells)) * (1 + 1e-3 * sum(map(bool, cells)))

    def score_rows(rows: list[list[str]]) -> float:
        return max(map(score_header, rows), default=0)

    expected = " and one named ".join(" or ".join(columns[key][:4]) for key in required)
    missing_header = (
        f"has no header with a column named {expected} in its first {HEADER_SEARCH_ROWS} rows."
    ) + hint
    unread: list[Sheet] = []
    has_header = False
    for rows in read_sheets(stream, name, encoding, score_rows, for_notes=for_notes):
        head = list(islice(rows, HEADER_SEARCH_ROWS))
        if not head:
            continue
        sheet_name = head[0].sheet
        header_row = max(head, key=lambda row: score_header(row.cells))
        if head[0].is_hidden_sheet:
            unread.append(Sheet(sheet_name, None, iter(()), "is hidden, so it is not read."))
        elif indices := locate_columns(header_row.cells):
            has_header = True
            header = _check_header(Header(header_row.cells, indices), name)
            body = chain(head[head.index(header_row) + 1 :], rows)
            yield Sheet(sheet_name, header, _build_records(body, header, encoding))
        elif any(is_undecodable(row.cells) for row in head):
            raise InputError(describe_encoding_error(name, encoding))
        else:
            unread.append(Sheet(sheet_name, None, iter(()), missing_header))
    if not has_header:
        raise InputError(f"{name} {missing_header}")
    yield from unread


def normalize_heading(heading: str) -> str:
    """Return the same key for `Note ID`, `note_id` and `NoteId`."""
    return re.sub(r"[\W_]", "", heading[:200]).casefold()


def read_sheets(
    stream: IO[bytes],
    name: str,
    encoding: str = ENCODING,
    score: Score = score_regularity,
    splitters: Sequence[Splitter] = SEPARATORS,
    for_notes: bool = False,
) -> Iterator[Iterator[Row]]:
    """Yield the rows of each sheet. A text file is one sheet, split as `score` rates best.

    With `for_notes`, an unreadable row is yielded instead of raising `InputError`, hidden sheets
    are reported, and struck-through text is removed.
    """
    suffix = get_suffix(name)
    if suffix in WORKBOOK_SUFFIXES:
        yield from read_workbook_sheets(stream, name, for_notes)
        return
    if suffix == ".parquet":
        rows = read_parquet_rows(stream, name)
    else:
        if suffix == ".tsv":
            splitters = sorted(splitters, key=lambda splitter: splitter != "\t")
        lines = read_lines(stream, name, encoding, mark_undecodable=for_notes)
        rows = read_delimited_rows(lines, name, score, splitters)
    yield rows if for_notes else _raise_row_errors(rows, name)


def _raise_row_errors(rows: Iterator[Row], name: str) -> Iterator[Row]:
    for row in rows:
        if row.error:
            raise InputError(f"{name}, {row.location}: {row.error}")
        yield row


def _check_header(header: Header, name: str) -> Header:
    keys = [normalize_heading(cell) for cell in header.cells]
    for index in header.indices.values():
        if keys.count(keys[index]) > 1:
            raise InputError(
                f"{name} has two columns named {header.cells[index]!r}. Rename one of them."
            )
    return header


def _build_records(rows: Iterator[Row], header: Header, encoding: str) -> Iterator[Record]:
    width = len(header.cells)
    for row in rows:
        cells, error = row.cells, row.error
        if cells == header.cells:  # Concatenated files and printed reports repeat the header.
            continue
        fields = {key: cells[i] if i < len(cells) else "" for key, i in header.indices.items()}
        if is_undecodable(fields.values()):
            error = describe_encoding_error("The row", encoding)
        elif has_text(cells[width:]):
            error = (
                f"The row has {len(cells)} cells and the header {width}. "
                "Put double quotes around a cell that holds the separator."
            )
        yield Record(row, fields, error)
