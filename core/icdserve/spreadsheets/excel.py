"""Read rows from Excel and OpenDocument workbooks, in a child process with resource limits.

A few kilobytes can describe billions of cells, which native code allocates before any row can be
checked. The child's memory and CPU time are limited in proportion to the uncompressed size.
"""

import io
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import IO
from zipfile import ZipFile

from icdserve.errors import InputError, LimitError
from icdserve.spreadsheets.rows import Row
from icdserve.utils.streams import translate_read_errors

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_WORKBOOK_BYTES = 2**30
"""Uncompressed; a workbook cannot be streamed."""
_BASE_MEMORY_BYTES = 400 * 2**20
_MEMORY_PER_BYTE = 8
_BASE_CPU_SECONDS = 5
_BYTES_PER_CPU_SECOND = 2**18


def read_workbook_sheets(
    stream: IO[bytes], name: str, for_notes: bool = False
) -> Iterator[Iterator[Row]]:
    """Yield the rows of each visible sheet of the workbook `name` in `stream`.

    With `for_notes`, struck-through text is removed, and a hidden sheet gives one row that has
    `is_hidden_sheet`.
    """
    with translate_read_errors(name):
        content = stream.read(MAX_WORKBOOK_BYTES + 1)
        size = len(content)
        if content.startswith(b"PK") and size <= MAX_WORKBOOK_BYTES:
            with ZipFile(io.BytesIO(content)) as archive:
                size = sum(member.file_size for member in archive.infolist())
    if size > MAX_WORKBOOK_BYTES:
        raise LimitError(
            f"{name} unpacks to over {MAX_WORKBOOK_BYTES >> 20} MiB. Save it as CSV or Parquet."
        )
    rows = _read_in_child_process(content, name, size, for_notes)
    yield from (sheet for _, sheet in groupby(rows, lambda row: row.sheet))


def _read_in_child_process(content: bytes, name: str, size: int, for_notes: bool) -> Iterator[Row]:
    max_memory = _BASE_MEMORY_BYTES + _MEMORY_PER_BYTE * size
    max_seconds = _BASE_CPU_SECONDS + size // _BYTES_PER_CPU_SECOND
    arguments = map(str, (max_memory, max_seconds, int(for_notes)))
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "icdserve.spreadsheets.workbook_parser", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # A traceback could quote a cell.
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    ) as child:
        assert child.stdin is not None and child.stdout is not None
        try:
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(content)
            del content
            while isinstance(message := pickle.load(child.stdout), Row):
                yield message
        except EOFError, pickle.UnpicklingError:
            raise LimitError(
                f"{name} could not be unpacked within {max_memory >> 20} MiB and {max_seconds} s. "
                "Delete any cells far from the table, or save it as CSV."
            ) from None
        finally:
            child.kill()
    if message:
        raise InputError(f"{name} {message}")
