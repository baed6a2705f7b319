"""Read rows from CSV, TSV and other delimited text."""

import csv
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice

from icdserve.errors import InputError
from icdserve.spreadsheets.rows import HEADER_SEARCH_ROWS, MAX_COLUMNS, Row, has_text
from icdserve.utils.streams import MAX_LINE_CHARACTERS

SEPARATORS = (",", "\t", ";", "|")
_SAMPLE_CHARACTERS = 2**16
_MAX_ROW_PIECES = 2**20
"""Separators and line breaks in one row, quoted or not: more than the longest note can have."""
_MAX_REREAD_RATIO = 8

Score = Callable[[list[list[str]]], float]
"""Rates how well the first rows match the expected layout; 0 means not at all."""
Splitter = str | Callable[[str], list[str]]
"""A separator, or a function that splits one line into cells."""

csv.field_size_limit(MAX_LINE_CHARACTERS)


def read_delimited_rows(
    lines: Iterator[str], name: str, score: Score, splitters: Sequence[Splitter]
) -> Iterator[Row]:
    """Split the `lines` of the file `name` with the one of `splitters` that `score` rates best.

    A row with invalid quoting has an `error` and no cells, and reading resumes on the next line.
    """
    head: list[str] = []
    size = 0
    for line in lines:
        head.append(line if head else line.removeprefix("\ufeff"))
        if (size := size + len(line)) > _SAMPLE_CHARACTERS:
            break
    sample = [line[:_SAMPLE_CHARACTERS] for line in head]

    def score_splitter(splitter: Splitter) -> float:
        rows = _parse_csv(sample, splitter) if isinstance(splitter, str) else map(splitter, sample)
        return score(list(islice(filter(has_text, rows), HEADER_SEARCH_ROWS)))

    splitter = max(splitters, key=score_splitter)
    if isinstance(splitter, str):
        yield from _read_csv_rows(_RewindableLines(chain(head, lines), splitter), name)
    else:
        rows = enumerate(map(splitter, chain(head, lines)), 1)
        yield from (Row(number, cells) for number, cells in rows if has_text(cells))


def score_regularity(rows: list[list[str]]) -> float:
    """Return the largest number of `rows` that have the same width, of two cells or more."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(widths.values(), default=0)


def _parse_csv(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


class _RewindableLines:
    """Feeds lines to the CSV parser, and can return to the second line of the current row."""

    def __init__(self, lines: Iterator[str], separator: str) -> None:
        self.separator = separator
        self._source = lines
        self._to_reread: deque[str] = deque()
        self._row_lines: list[str] = []
        self._row_size = self._row_pieces = self._reread_budget = 0

    def __iter__(self) -> _RewindableLines:
        return self

    def __next__(self) -> str:
        if self._to_reread:
            line = self._to_reread.popleft()
            self._reread_budget -= len(line)
        else:
            line = next(self._source)
            self._reread_budget += _MAX_REREAD_RATIO * len(line)
        self._row_lines.append(line)
        self._row_size += len(line)
        self._row_pieces += line.count(self.separator) + 1
        if self.is_past_row_limit:
            raise csv.Error
        return line

    def start_row(self) -> None:
        self._row_lines.clear()
        self._row_size = self._row_pieces = 0

    def rewind(self) -> bool:
        """Skip only the row's first line. Return False if that would take quadratic time."""
        self._to_reread.extendleft(reversed(self._row_lines[1:]))
        return self._reread_budget >= 0

    @property
    def is_past_row_limit(self) -> bool:
        return self._row_size > MAX_LINE_CHARACTERS or self._row_pieces > _MAX_ROW_PIECES

    @property
    def row_line_count(self) -> int:
        return len(self._row_lines)


def _read_csv_rows(lines: _RewindableLines, name: str) -> Iterator[Row]:
    reader = _parse_csv(lines, lines.separator, strict=True)
    size_error = f"The row has over {MAX_COLUMNS:,} cells or is too long."
    quote_error = (
        "a double quote opens a cell and does not close it. "
        "Put the whole cell in double quotes, and write each quote inside it twice."
    )
    for number in count(1):
        lines.start_row()
        try:
            cells = next(reader, None)
        except csv.Error:
            if not lines.rewind():
                raise InputError(f"{name}, row {number}: {quote_error}") from None
            is_too_long = lines.is_past_row_limit and lines.row_line_count == 1
            yield Row(number, [], error=size_error if is_too_long else quote_error)
            continue
        if cells is None:
            return
        if len(cells) > MAX_COLUMNS:
            yield Row(number, [], error=size_error)
        elif has_text(cells):
            yield Row(number, cells)
