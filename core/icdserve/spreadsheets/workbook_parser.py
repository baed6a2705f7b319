"""Parse the workbook on standard input; this is the child process of `excel.py`.

Arguments: maximum bytes of memory, maximum CPU seconds, and 1 to read notes or else 0.
Output: a pickled `Row` for each row, then a pickled error message, which is "" on success.
"""

import io
import pickle
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from icdserve.errors import InputError
from icdserve.spreadsheets.rows import Row, StruckText, convert_rows, format_cell

_XLSX_SHEETS = r"xl/worksheets/[^/]+\.xml"
_PADDED_FORMAT = re.compile(rb'formatCode="00+"')
_XLSX_STRIKE = re.compile(rb'<(?:\w+:)?strike\b(?! val="(?:0|false)")')
_ODS_STRIKE = re.compile(rb'text-line-through-(?:style|type)="(?!none)')
# A font record: type, length, height, flags with the strikeout bit, (color,) and weight.
_STRIKEOUT_FLAGS = rb"[\x08-\x0f\x18-\x1f\x28-\x2f\x38-\x3f]\x00"
_WEIGHT = rb"(?:\x90\x01|\xbc\x02)"
_XLS_STRIKE = re.compile(rb"\x31\x00[\x10-\x7f]\x00..%b..%b" % (_STRIKEOUT_FLAGS, _WEIGHT), re.S)
_XLSB_STRIKE = re.compile(rb"\x2b[\x15-\x7f]..%b%b" % (_STRIKEOUT_FLAGS, _WEIGHT), re.S)


def _read_rows(content: bytes, for_notes: bool) -> Iterator[Row]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    omit_struck = for_notes and _has_struck_text(content)
    formatted = None
    # Calamine is much faster than openpyxl, but it reads no formatting.
    if omit_struck or _search_members(content, r"xl/styles\.xml", _PADDED_FORMAT):
        import openpyxl

        # Its streaming mode drops the formatting inside inline strings, which Excel never writes.
        is_streamed = not (omit_struck and _search_members(content, _XLSX_SHEETS, _XLSX_STRIKE))
        formatted = openpyxl.load_workbook(
            io.BytesIO(content), read_only=is_streamed, data_only=True, rich_text=omit_struck
        )
    sheets = [
        sheet
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and (for_notes or sheet.visible == SheetVisibleEnum.Visible)
    ]
    for sheet in sheets:
        label = sheet.name if len(sheets) > 1 else ""
        rows: Iterator[Row] = iter(())
        if formatted:
            rows = convert_rows(_read_formatted_rows(formatted[sheet.name], omit_struck), label)
        elif (cells := workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)).height:
            # One distant cell adds up to a million empty rows, which need no conversion.
            values = (row if row.count("") < len(row) else () for row in cells.iter_rows())
            rows = convert_rows(values, label)
        if sheet.visible == SheetVisibleEnum.Visible:
            yield from rows
        elif first := next(rows, None):
            yield first._replace(is_hidden_sheet=True)


def _has_struck_text(content: bytes) -> bool:
    """Return whether an .xlsx may have struck text. In other formats it cannot be located."""
    if (
        (not content.startswith(b"PK") and _XLS_STRIKE.search(content))
        or _search_members(content, r"content\.xml", _ODS_STRIKE)
        or _search_members(content, r"xl/styles\.bin", _XLSB_STRIKE)
    ):
        raise InputError("has struck-through text, which only .xlsx shows. Save it as .xlsx.")
    members = rf"xl/(?:styles|sharedStrings)\.xml|{_XLSX_SHEETS}"
    return _search_members(content, members, _XLSX_STRIKE)


def _search_members(content: bytes, name_pattern: str, pattern: re.Pattern[bytes]) -> bool:
    if not content.startswith(b"PK"):
        return False
    with ZipFile(io.BytesIO(content)) as archive:
        names = (name for name in archive.namelist() if re.fullmatch(name_pattern, name))
        return any(pattern.search(archive.read(name)) for name in names)


def _read_formatted_rows(sheet: Any, omit_struck: bool) -> Iterator[list[object]]:
    if sheet.parent.read_only:
        sheet.reset_dimensions()  # Some programs write the wrong size.
    for cells in sheet.iter_rows():
        yield [None if cell.value is None else _get_value(cell, omit_struck) for cell in cells]


def _get_value(cell: Any, omit_struck: bool) -> object:
    """Return the value of `cell` with its displayed leading zeros, or as `StruckText`."""
    value = cell.value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        value = str(value).zfill(len(cell.number_format))
    if not omit_struck:
        return value
    # Rich text is a list of runs. One with a font of its own overrides the cell's.
    runs = value if isinstance(value, list) else [format_cell(value)]
    kept = [str(run) for run in runs if not getattr(run, "font", cell.font).strike]
    original = "".join(map(str, runs)) if isinstance(value, list) else runs[0]
    if len(kept) == len(runs):
        return original
    remainder = StruckText("".join(kept))
    remainder.original = original
    return remainder


def _set_limit(limit: int, value: int) -> None:
    with suppress(ValueError):  # The inherited limit is lower.
        resource.setrlimit(limit, (value, value))


def _main() -> None:
    max_memory, max_seconds, for_notes = map(int, sys.argv[1:])
    _set_limit(resource.RLIMIT_DATA, max_memory)
    _set_limit(resource.RLIMIT_CPU, max_seconds)
    _set_limit(resource.RLIMIT_CORE, 0)  # A core dump would hold the notes.
    message = ""
    try:
        for row in _read_rows(sys.stdin.buffer.read(), bool(for_notes)):
            pickle.dump(row, sys.stdout.buffer)
    except InputError as error:
        message = str(error)
    except MemoryError:
        raise
    except Exception as error:  # openpyxl reports a damaged file with many types of exception.
        if "Cell limit exceeded" in str(error):
            raise MemoryError from None
        message = "cannot be read as a workbook. It may be damaged or have a password."
    pickle.dump(message, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
