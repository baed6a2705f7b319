"""Open, decompress and decode input files."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast
from zipfile import BadZipFile

from icdserve.errors import InputError, LimitError

ENCODING = "utf-8-sig"
MAX_LINE_CHARACTERS = 32 * 2**20
"""Characters in one line or cell: enough for the longest note, escaped or in base64."""
UNDECODABLE = "\udcff"
"""Replaces bytes that are invalid in the encoding. Valid text never has a lone surrogate."""
MARK_UNDECODABLE = "icdserve.mark_undecodable"
"""The name of the codec error handler that writes `UNDECODABLE`."""

codecs.register_error(MARK_UNDECODABLE, lambda e: (UNDECODABLE, cast(UnicodeDecodeError, e).end))


def get_suffix(name: str) -> str:
    """Return the lower-case suffix of the file `name`, ignoring a final `.gz`."""
    return Path(name.lower().removesuffix(".gz")).suffix


def describe_encoding_error(subject: str, encoding: str) -> str:
    """Return the message for `subject`, such as a file or line, not being valid in `encoding`."""
    return (
        f"{subject} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
        "encoding with --encoding: gb18030, cp1252 or utf-16, for example."
    )


@contextmanager
def translate_read_errors(name: str, encoding: str = ENCODING) -> Iterator[None]:
    """Convert errors in decoding or decompressing the file `name` to `InputError`."""
    try:
        yield
    except UnicodeError:
        raise InputError(describe_encoding_error(name, encoding)) from None
    except gzip.BadGzipFile, BadZipFile, EOFError, zlib.error:
        raise InputError(f"{name} is damaged or cut short: it cannot be unpacked.") from None


@contextmanager
def open_bytes(source: Path | IO[bytes], name: str = "") -> Iterator[IO[bytes]]:
    """Open `source`, decompressing it if its name ends in `.gz`. A stream is left open."""
    if isinstance(source, Path):
        with source.open("rb") as file, open_bytes(file, name or source.name) as stream:
            yield stream
    elif name.lower().endswith(".gz"):
        with gzip.open(source) as decompressed:
            yield cast(IO[bytes], decompressed)
    else:
        yield source


def read_lines(
    stream: IO[bytes], name: str, encoding: str = ENCODING, mark_undecodable: bool = False
) -> Iterator[str]:
    """Yield the lines of `stream` with their endings, which may be LF, CRLF or CR.

    Invalid bytes raise an `InputError` that names the line. With `mark_undecodable` they become
    `UNDECODABLE` instead, so that the caller can reject one record and continue.
    """
    try:
        text = io.TextIOWrapper(stream, encoding, MARK_UNDECODABLE, newline="")
    except LookupError:
        raise InputError(f"There is no text encoding named {encoding!r}.") from None
    try:
        with translate_read_errors(name, encoding):
            lines = iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), "")
            for number, line in enumerate(lines, 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise LimitError(
                        f"{name}, line {number} has over {MAX_LINE_CHARACTERS:,} characters."
                    )
                # With NULs, the file is UTF-16 or binary, and no later line is readable either.
                is_fatal = not mark_undecodable or (number == 1 and "\0" in line)
                if is_fatal and UNDECODABLE in line:
                    raise InputError(describe_encoding_error(f"{name}, line {number}", encoding))
                yield line
    finally:
        if not stream.closed:
            text.detach()
