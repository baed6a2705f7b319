"""Read files, directories and standard input as one stream of notes."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from icdserve.errors import InputError
from icdserve.formats.document import Document, replace_surrogates
from icdserve.formats.readers.dispatch import (
    SINGLE_NOTE_FORMATS,
    ReaderOptions,
    detect_format,
    get_stem,
    has_known_suffix,
    peek_bytes,
    read_stream,
)
from icdserve.formats.readers.replacements import MARKERS, Replacements
from icdserve.utils.streams import get_suffix, open_bytes, translate_read_errors

STDIN = Path("-")
_SKIPPED_PREFIXES = (".", "~$", "__MACOSX", "_SUCCESS")
_SCAN_BYTES = 2**20


class InputSources:
    """The notes in `paths`, read with `options`."""

    def __init__(self, paths: Iterable[Path], options: ReaderOptions) -> None:
        self.paths = list(paths)
        self.skipped_suffixes: Counter[str] = Counter()
        """The number of files in directories that were not read, by suffix."""
        self._options = options
        self._is_output: Callable[[Path], bool] = lambda _: False
        self._current_file: IO[bytes] | None = None
        self._finished_bytes = 0
        for path in self.paths:
            if path != STDIN and not path.exists():
                raise InputError(f"There is no file or directory {path}.")

    @property
    def is_rereadable(self) -> bool:
        """Whether `read_documents` can be called again, which a pipe prevents."""
        return not any(map(_is_pipe, self.paths))

    def read_documents(self, is_output: Callable[[Path], bool] | None = None) -> Iterator[Document]:
        """Yield every note, in the same order on each run; an unreadable file is a failed one.

        `is_output` identifies the files in directories that are results and not notes.
        """
        self._is_output = is_output or self._is_output
        self.skipped_suffixes.clear()
        self._finished_bytes = 0
        with ExitStack() as stack:
            pipes = {
                path: self._open_pipe(path, stack) for path in filter(_is_pipe, set(self.paths))
            }
            replacements = self._find_replacements(pipes)
            for file_index, (path, name) in enumerate(self._list_files(self.skipped_suffixes)):
                for index, document in enumerate(self._read_file(path, name, pipes)):
                    yield replacements.apply(document, (file_index, index))

    def get_progress(self) -> tuple[int, int]:
        """Return the bytes read and the total, or (0, 0) if a pipe makes the total unknown."""
        if not self._total_bytes:
            return 0, 0
        current_offset = self._current_file.tell() if self._current_file else 0
        return self._finished_bytes + current_offset, self._total_bytes

    @cached_property
    def _total_bytes(self) -> int:
        if not self.is_rereadable:
            return 0
        return sum(path.stat().st_size for path, _ in self._list_files(Counter()) if path.is_file())

    def _list_files(self, skipped_suffixes: Counter[str]) -> Iterator[tuple[Path, str]]:
        """Yield the path of each file, and its name for ids and messages."""
        for path in self.paths:
            if path == STDIN or not path.is_dir():
                yield path, _get_name(path)
                continue
            for file in _walk_directory(path, set()):
                if not (self._options.format or has_known_suffix(file.name)):
                    skipped_suffixes[get_suffix(file.name)] += 1
                elif not self._is_output(file):
                    yield file, replace_surrogates(file.relative_to(path).as_posix())

    def _open_pipe(self, path: Path, stack: ExitStack) -> IO[bytes]:
        """Open a pipe. One with EHR documents is spooled, since it must be read twice."""
        pipe = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        if not self._is_ehr_format(pipe, _get_name(path)):
            return pipe
        spool = stack.enter_context(TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, spool)
        spool.seek(0)
        return spool

    def _is_ehr_format(self, stream: IO[bytes], name: str) -> bool:
        format = detect_format(stream, name, self._options)
        if format in ("json", "jsonl"):
            return b'"resourceType"' in peek_bytes(stream, name)
        return format in ("hl7", "cda")

    def _find_replacements(self, pipes: dict[Path, IO[bytes]]) -> Replacements:
        """Read the EHR files in advance, since a replacement usually follows the original."""
        replacements = Replacements()
        for file_index, (path, name) in enumerate(self._list_files(Counter())):
            if not (pipes[path].seekable() if path in pipes else path.is_file()):
                continue
            # The second pass reports any error.
            with suppress(InputError, PermissionError), _open_file(path, pipes) as file:
                start = file.tell()
                try:
                    with open_bytes(file, name) as stream:
                        if not (self._is_ehr_format(stream, name) and _has_marker(stream, name)):
                            continue
                    file.seek(start)
                    with open_bytes(file, name) as stream:
                        for index, document in enumerate(read_stream(stream, name, self._options)):
                            replacements.record(document, (file_index, index))
                finally:
                    file.seek(start)
        return replacements

    def _read_file(self, path: Path, name: str, pipes: dict[Path, IO[bytes]]) -> Iterator[Document]:
        """Yield the notes of one file, then a failed document if it could not be read whole.

        Other I/O errors are raised, because they may not recur and so are not a result.
        """
        has_documents, is_single_note = False, False
        try:
            with _open_file(path, pipes) as file, open_bytes(file, name) as stream:
                self._current_file = None if path in pipes else file
                file_size = os.fstat(file.fileno()).st_size if self._current_file else 0
                try:
                    format = detect_format(stream, name, self._options)
                    is_single_note = format in SINGLE_NOTE_FORMATS
                    for document in read_stream(stream, name, self._options):
                        has_documents = True
                        yield document
                finally:
                    self._finished_bytes += file_size
                    self._current_file = None
            return
        except InputError as error:
            message = f"{error} The rest of the file was not read." if has_documents else str(error)
        except (PermissionError, FileNotFoundError) as error:
            message = f"{name} cannot be opened: {error.strerror}."
        yield Document(get_stem(name), error=message, is_input_incomplete=not is_single_note)


@contextmanager
def _open_file(path: Path, pipes: dict[Path, IO[bytes]]) -> Iterator[IO[bytes]]:
    if path in pipes:
        yield pipes[path]
    else:
        with path.open("rb") as file:
            yield file


def _has_marker(stream: IO[bytes], name: str) -> bool:
    """Return whether `stream` may have a document that replaces another."""
    overlap = b""
    with translate_read_errors(name):
        while block := stream.read(_SCAN_BYTES):
            block = overlap + block
            if b"\0" in block or any(marker in block for marker in MARKERS):  # NUL: UTF-16.
                return True
            overlap = block[-max(map(len, MARKERS)) :]
    return False


def _is_pipe(path: Path) -> bool:
    return path == STDIN or not (path.is_file() or path.is_dir())


def _get_name(path: Path) -> str:
    return "stdin" if path == STDIN else replace_surrogates(path.name)


def _walk_directory(directory: Path, visited: set[tuple[int, int]]) -> Iterator[Path]:
    """Yield the files under `directory` by name, following links to each directory once."""
    status = directory.stat()
    if (status.st_dev, status.st_ino) in visited:
        return
    visited.add((status.st_dev, status.st_ino))
    # Sorting names and not paths keeps a directory of a million files small in memory.
    for name in sorted(os.listdir(directory)):  # noqa: PTH208
        path = directory / name
        if not name.startswith(_SKIPPED_PREFIXES):
            yield from _walk_directory(path, visited) if path.is_dir() else (path,)
