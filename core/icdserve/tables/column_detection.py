"""Detect the code column and the text column of a table with any layout."""

import re
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from icdserve.errors import InputError
from icdserve.spreadsheets.delimited import SEPARATORS
from icdserve.spreadsheets.records import normalize_heading, read_sheets
from icdserve.spreadsheets.rows import Number, Row

ICD10_SHAPE = re.compile(r"[A-Z](?:\d[\dA-Z]|A\d)(?:\.?[\dA-Z.+†*/ -]*)", re.IGNORECASE)
_CODE_SHAPE = re.compile(r"[A-Z_-]{0,6}\d[\dA-Z._+†*/-]*(?: ?[+†] ?[\dA-Z.*]+)?", re.IGNORECASE)
_BLOCK = re.compile(r"[A-Z]\d\w ?[-–] ?[A-Z]\d\w")
_SPACED = re.compile(r"(\S+(?: [+†] ?[A-Z]\d\S*|(?<=[+†]) [A-Z]\d\S*\*)?)\s*(.*)", re.DOTALL)
_CODE_HEADING = re.compile(r"code|c[oó]digo|kode|icd|cie|cim|编码|代码|主码|編碼|代碼|コード")
_NAME_HEADING = re.compile(
    r"name|desc|title|label|display|term|phrase|synonym|text|nombre|libell|名称|名稱|同义|别名"
)
_ASTERISK_HEADING = re.compile(r"附加(?:编码|代码|码)")
_BILLABLE_HEADING = re.compile(r"(?:is)?(?:billable|valid)(?:code|flag)?")
_NO = ("0", "n", "no", "f", "false", "否")
_HEADER_ROWS = 30


class CodeRow(NamedTuple):
    """The code and text that were found in `row`."""

    row: Row
    code: str
    text: str
    billable: bool | None
    """None if the table has no billable column."""


def read_code_rows(
    stream: IO[bytes], name: str, encoding: str, text_column: str = ""
) -> Iterator[CodeRow]:
    """Yield each row's code and text. `text_column` is a heading or a 1-based number."""
    for sheet in read_sheets(stream, name, encoding, _score_layout, (*SEPARATORS, _split_at_space)):
        rows = list(sheet)
        header = next((row for row in rows[:_HEADER_ROWS] if _is_header(row.cells)), None)
        if header:
            rows = [row for row in rows[rows.index(header) :] if row.cells != header.cells]
        if rows:
            yield from _extract_code_rows(rows, header.cells if header else [], name, text_column)


def is_code(cell: str) -> bool:
    """Return whether `cell` has the shape of a code in any system."""
    return len(cell) < 40 and _CODE_SHAPE.fullmatch(cell) is not None


def _extract_code_rows(
    rows: list[Row], header: list[str], name: str, text_column: str
) -> Iterator[CodeRow]:
    headings = [normalize_heading(cell) for cell in header]
    width = len(header) or sorted(len(row.cells) for row in rows)[(len(rows) - 1) // 2]
    columns = [[_get_cell(row, index) for row in rows] for index in range(width)]

    def find_columns(test: Callable[[str], object]) -> list[int]:
        return [index for index, heading in enumerate(headings) if test(heading)]

    def score_code_column(index: int) -> tuple[int, int, bool]:
        codes = set(filter(is_code, columns[index]))
        # A column of row numbers looks like codes too, but is of no ICD shape and counts up.
        counts_up = all(str(number) in codes for number in range(1, min(len(codes), 9) + 1))
        shaped = sum(ICD10_SHAPE.fullmatch(code) is not None for code in codes)
        return shaped, 0 if counts_up else len(codes), bool(codes)

    def score_text_column(index: int) -> tuple[int, int]:
        texts = set(filter(_is_text, columns[index]))
        return len(texts), sum(map(len, texts))

    code_index = max(find_columns(_is_code_heading) or range(width), key=score_code_column)
    others = [
        index
        for index in (*range(code_index + 1, width), *range(code_index))
        if score_text_column(index)[0]
    ]
    if text_column:
        text_index = _find_column(text_column, headings, width, name)
    elif named := [index for index in find_columns(_NAME_HEADING.search) if index in others]:
        text_index = max(named, key=score_text_column)
    else:
        max_distinct = max((score_text_column(index)[0] for index in others), default=0)
        text_index = next(
            (index for index in others if 2 * score_text_column(index)[0] > max_distinct), -1
        )
    asterisk_index = next(
        (index for index in find_columns(_ASTERISK_HEADING.search) if index != code_index), -1
    )
    billable_index = next(iter(find_columns(_BILLABLE_HEADING.fullmatch)), -1)

    for row in rows:
        code, text = (
            _get_cell(row, code_index) + _get_cell(row, asterisk_index),
            _get_cell(row, text_index),
        )
        if _BLOCK.fullmatch(code) or not (is_code(code) or (header and code and text)):
            continue  # A title, a chapter's heading or a footer.
        if text_index == width - 1 and len(row.cells) > width:
            text = ", ".join(filter(None, map(str.strip, row.cells[text_index:])))
        if text_column and not text:  # A translation with gaps.
            text = next(filter(None, (_get_cell(row, index) for index in others)), "")
        if code_index < len(row.cells) and isinstance(row.cells[code_index], Number):
            code = Number(code)
        billable = (
            _get_cell(row, billable_index).lower() not in _NO if billable_index >= 0 else None
        )
        yield CodeRow(row, code, " ".join(text.split()), billable)


def _find_column(column: str, headings: list[str], width: int, name: str) -> int:
    if normalize_heading(column) in headings:
        return headings.index(normalize_heading(column))
    if column.isdecimal() and 1 <= int(column) <= width:
        return int(column) - 1
    raise InputError(f"{name} has no column {column!r}. Give a heading, or 1 to {width}.")


def _get_cell(row: Row, index: int) -> str:
    return row.cells[index].strip() if 0 <= index < len(row.cells) else ""


def _is_text(cell: str) -> bool:
    return not is_code(cell) and any(map(str.isalpha, cell))


def _is_code_heading(heading: str) -> bool:
    return bool(_CODE_HEADING.search(heading)) and not _NAME_HEADING.search(heading)


def _is_header(cells: list[str]) -> bool:
    cells = [cell.strip() for cell in cells if cell.strip()]
    return (
        len(cells) > 1
        and not any(
            map(is_code, (cell for cell in cells if not _CODE_HEADING.search(cell.lower())))
        )
        and all(len(cell) < 40 for cell in cells)
        and any(_is_code_heading(normalize_heading(cell)) for cell in cells)
        and (
            any(_NAME_HEADING.search(normalize_heading(cell)) for cell in cells)
            or any(_CODE_HEADING.fullmatch(normalize_heading(cell)) for cell in cells)
        )
    )


def _score_layout(head: list[list[str]]) -> float:
    """Count the rows that have a code beside other cells, plus 1 for a header."""
    coded = sum(len(cells) > 1 and any(is_code(cell.strip()) for cell in cells) for cells in head)
    return coded + any(map(_is_header, head))


def _split_at_space(line: str) -> list[str]:
    match = _SPACED.match(line.strip())
    return list(match.groups()) if match else []
