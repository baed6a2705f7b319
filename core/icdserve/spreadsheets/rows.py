"""Represent a row of any table format as strings."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time
from typing import NamedTuple

from icdserve.utils.streams import MARK_UNDECODABLE, UNDECODABLE

HEADER_SEARCH_ROWS = 50
MAX_COLUMNS = 16_384


class Number(str):
    """A cell stored as a number, so that zeros at either end may have been lost."""

    __slots__ = ()


class StruckText(str):
    """What remains of a cell without its struck-through text; `original` is the whole cell."""

    original: str


class Row(NamedTuple):
    """The cells of a row that is not empty."""

    number: int
    """1-based and counting empty rows, as a spreadsheet shows it."""
    cells: list[str]
    sheet: str = ""
    """Set only in a workbook of several sheets."""
    error: str = ""
    """Why the row could not be read."""
    is_hidden_sheet: bool = False

    @property
    def location(self) -> str:
        """The sheet and row, for a message."""
        return f"sheet {self.sheet}, row {self.number}" if self.sheet else f"row {self.number}"


def has_text(cells: list[str]) -> bool:
    """Return whether any of `cells` is not blank."""
    return any(cell and not cell.isspace() for cell in cells)


def convert_rows(rows: Iterable[Sequence[object]], sheet: str = "") -> Iterator[Row]:
    """Convert `rows` of typed values to strings, and skip the empty ones."""
    for number, values in enumerate(rows, 1):
        cells = [format_cell(value) for value in values]
        if has_text(cells) or any(isinstance(cell, StruckText) for cell in cells):
            yield Row(number, cells, sheet)


def format_cell(value: object) -> str:
    """Return `value` as text; invalid UTF-8 in bytes becomes `UNDECODABLE`."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bytes():
            return value.decode(errors=MARK_UNDECODABLE)
        case bool():
            return str(value)
        case float() if value != value:
            return ""
        case float() if value.is_integer():
            return Number(int(value))
        case float() | int():
            return Number(value)
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)


def is_undecodable(cells: Iterable[str]) -> bool:
    """Return whether any of `cells` had bytes that are invalid in the file's encoding."""
    return any(UNDECODABLE in cell for cell in cells)
