"""Find model versions on disk, and cache what is loaded from each until its files change."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from icdserve.errors import InputError, ModelError
from icdserve.model import repository
from icdserve.model.files import MANIFEST

INITIAL_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0

type DirectoryFingerprint = frozenset[tuple[str, int, int]]


@dataclass(frozen=True)
class ModelSource:
    """A model directory, and the version that `--model` pinned, if any."""

    directory: Path
    pinned_version: int | None = None

    @property
    def name(self) -> str:
        return self.directory.name

    def list_versions(self) -> list[int]:
        """Return the numbers of the versions that may serve, newest first; none if unreadable."""
        if self.pinned_version is not None:
            return [self.pinned_version]
        with suppress(OSError):
            return repository.list_versions(self.directory)[::-1]
        return []

    def get_version_directory(self, number: int) -> Path:
        return self.directory / str(number)


def find_model_sources(paths: Sequence[Path]) -> list[ModelSource]:
    """Return the models in `paths`: model directories, version directories or repositories."""
    sources: dict[str, ModelSource] = {}
    for path in paths:
        for source in _expand_path(path):
            if source.name in sources:
                raise InputError(f"Two models are named {source.name}. Rename one's directory.")
            sources[source.name] = source
    return list(sources.values())


def describe_missing_model(directory: Path) -> str:
    return (
        f"There is no model in {directory}. Give --model a directory that `icdserve export` wrote."
    )


@dataclass(frozen=True)
class _LoadFailure:
    fingerprint: DirectoryFingerprint | None
    message: str
    backoff_seconds: float
    retry_time: float


class VersionCache[Loaded]:
    """Caches the result of `load`, by version number, until the version's files change.

    A failed load is retried when the files change, and otherwise with exponential backoff, since
    an exception does not tell a damaged version from a transient I/O error. `report_failure` takes
    the version number and the error message, and is not called again for the same failure.
    """

    def __init__(
        self,
        source: ModelSource,
        load: Callable[[int], Loaded],
        report_failure: Callable[[int, str], None] = lambda number, message: None,
    ) -> None:
        self._source, self._load, self._report_failure = source, load, report_failure
        self._loaded: dict[int, tuple[DirectoryFingerprint | None, Loaded]] = {}
        self._failures: dict[int, _LoadFailure] = {}

    @property
    def first_error(self) -> str | None:
        return next((failure.message for failure in self._failures.values()), None)

    def get(self, number: int) -> Loaded | None:
        """Return version `number`, loading it if needed; None if it cannot be loaded now."""
        directory = self._source.get_version_directory(number)
        fingerprint = _compute_fingerprint(directory)
        # A directory that cannot be listed is no evidence that a loaded version has changed.
        if (entry := self._loaded.get(number)) and fingerprint in (entry[0], None):
            return entry[1]
        failure = self._failures.get(number)
        if failure and failure.fingerprint != fingerprint:
            failure = None
        if failure and time.monotonic() < failure.retry_time:
            return None
        try:
            loaded = self._load(number)
            if _compute_fingerprint(directory) != fingerprint:
                raise ModelError(f"The files in {directory} changed while they were being read.")
        except Exception as error:  # No failure may stop the version that is being served.
            self._record_failure(number, fingerprint, str(error), failure)
            return None
        self._failures.pop(number, None)
        self._loaded[number] = fingerprint, loaded
        return loaded

    def retain(self, numbers: Sequence[int]) -> None:
        """Evict every loaded version whose number is not in `numbers`."""
        self._loaded = {
            number: entry for number, entry in self._loaded.items() if number in numbers
        }

    def _record_failure(
        self,
        number: int,
        fingerprint: DirectoryFingerprint | None,
        message: str,
        previous: _LoadFailure | None,
    ) -> None:
        backoff = 2 * previous.backoff_seconds if previous else INITIAL_BACKOFF_SECONDS
        backoff = min(backoff, MAX_BACKOFF_SECONDS)
        retry_time = time.monotonic() + backoff
        self._failures[number] = _LoadFailure(fingerprint, message, backoff, retry_time)
        if not previous or previous.message != message:
            self._report_failure(number, message)


def _compute_fingerprint(directory: Path) -> DirectoryFingerprint | None:
    """Return the name, size and modification time of each file; None after an I/O error."""
    with suppress(OSError):
        files = ((path.name, path.stat()) for path in directory.iterdir())
        return frozenset((name, status.st_size, status.st_mtime_ns) for name, status in files)
    return None


def _expand_path(path: Path) -> Iterator[ModelSource]:
    if not path.is_dir():
        raise ModelError(describe_missing_model(path))
    # Symlinks stay unresolved: a volume is updated by swapping one, and its name is the model's.
    path = path.resolve() if path.name in ("", "..") else path.absolute()
    if path.name.isdecimal() and (path / MANIFEST).exists():
        yield ModelSource(path.parent, int(path.name))
        return
    model_directories = [
        directory
        for directory in sorted(path.glob("[!.]*/"))
        if any(directory.glob(f"[0-9]*/{MANIFEST}"))
    ]
    yield from map(ModelSource, model_directories or [path])
