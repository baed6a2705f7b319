"""Write results to a stream, or to a file that a later run can resume.

A rerun verifies the file against its checkpoint, truncates it to the recorded size, and continues.
The file is renamed into place only after its first checkpoint, so a file without one is never ours.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from icdserve.backfill.batches import BatchDigests, OutputChunk
from icdserve.backfill.checkpoint import (
    Checkpoint,
    get_checkpoint_path,
    get_sidecar_path,
    load_checkpoint,
    save_checkpoint,
)
from icdserve.errors import InputError
from icdserve.formats.writers.writer import Envelope
from icdserve.utils.permissions import open_private, revoke_other_access

_CHECKPOINT_SECONDS = 1.0


class StreamOutput:
    """Writes chunks to `stream` inside `envelope`, and tracks the totals in `checkpoint`."""

    def __init__(self, stream: IO[bytes], envelope: Envelope) -> None:
        self.checkpoint = Checkpoint({})
        self._stream, self._envelope = stream, envelope

    def write(self, chunk: OutputChunk, digests: BatchDigests) -> None:
        """Append `chunk`; `digests` describe the input up to its last note."""
        checkpoint = self.checkpoint
        if chunk.text:
            prefix = self._envelope.between if checkpoint.size else self._envelope.opening
            data = (prefix + chunk.text).encode()
            self._append(data)
            checkpoint.size += len(data)
        checkpoint.tally.add(chunk.counts)
        checkpoint.notes_digest = digests.all_notes
        checkpoint.last_read_digest = digests.last_read_note or checkpoint.last_read_digest

    def finish(self, is_input_complete: bool) -> None:
        """Close the envelope. `is_input_complete` is false if part of the input was unreadable."""
        self._append(self._get_ending())

    def _get_ending(self) -> bytes:
        envelope = self._envelope
        return (envelope.closing if self.checkpoint.size else envelope.when_empty).encode()

    def _append(self, data: bytes) -> None:
        self._stream.write(data)
        self._stream.flush()


class FileOutput(StreamOutput):
    """Writes to `path` with checkpoints, resuming a run of the same `job` unless `restart`."""

    def __init__(self, path: Path, envelope: Envelope, job: dict[str, str], restart: bool) -> None:
        self.checkpoint = Checkpoint(job)
        self._path, self._envelope = path, envelope
        self._backup_path = get_sidecar_path(path, "previous")
        self._file: IO[bytes] | None = None
        self._hash = hashlib.sha256()
        self._last_save_time = 0.0
        self._is_published = False
        """Whether `path` is the file that `checkpoint` describes."""
        self._replaced: Checkpoint | None = None
        """The checkpoint of the results that `restart` replaces."""
        if path.exists() and path.stat().st_size:
            self._resume(job, restart)

    def write(self, chunk: OutputChunk, digests: BatchDigests) -> None:
        checkpoint = self.checkpoint
        if chunk.counts.failed and not checkpoint.tally.failed:
            checkpoint.before_first_failure = replace(
                checkpoint,
                tally=replace(checkpoint.tally),
                output_digest=self._hash.hexdigest(),
                ending=None,
            )
        super().write(chunk, digests)
        is_due = time.monotonic() - self._last_save_time >= _CHECKPOINT_SECONDS
        if checkpoint.size and (is_due or not self._is_published):
            self._save()

    def finish(self, is_input_complete: bool) -> None:
        """Complete the file, or restore the replaced results if this run's input was unreadable."""
        self._open_file().write(self._get_ending())
        self.checkpoint.ending = self._get_ending().decode()
        self._save()
        if not (self._backup_path.exists() and (backup := load_checkpoint(self._backup_path))):
            return
        coded_count = self.checkpoint.tally.coded
        is_unreadable = not is_input_complete or (self.checkpoint.tally.failed and not coded_count)
        is_restored = is_unreadable and coded_count < backup.tally.coded
        if is_restored:
            self._path.unlink()
            save_checkpoint(self._path, backup)
            self._backup_path.replace(self._path)
        self._backup_path.unlink(missing_ok=True)
        get_checkpoint_path(self._backup_path).unlink()
        if is_restored:
            raise OutputRestoredError(
                f"{self._path} keeps its earlier results, since only {coded_count:,} notes of this "
                "input could be coded. Repair the input, or name another file."
            )

    def rewind(self) -> None:
        """Discard the results from the first batch with a failed note onwards."""
        assert self.checkpoint.before_first_failure is not None
        self.checkpoint = self.checkpoint.before_first_failure
        self._verify_file(self.checkpoint)

    def close(self) -> None:
        """Close the file without saving a checkpoint."""
        if self._file:
            self._file.close()

    def _resume(self, job: dict[str, str], restart: bool) -> None:
        previous = load_checkpoint(self._path)
        if previous is None:
            raise InputError(
                f"{self._path} exists, and is not the output of an earlier run. "
                "Name another file, or delete it."
            )
        if not self._verify_file(previous):
            raise InputError(
                f"{self._path} has changed since it was written. Name another file, or delete it."
            )
        # A run in which no note was coded has nothing to lose.
        if restart or not previous.tally.coded:
            self._hash = hashlib.sha256()
            self._replaced = previous if previous.tally.coded else None
            return
        if changed := [key for key in job if job[key] != previous.job.get(key)]:
            raise InputError(
                f"{self._path} was written with another {' and '.join(changed)}. "
                "Name another file, or pass --restart to replace it."
            )
        if previous.size:
            self.checkpoint, self._is_published = previous, True

    def _verify_file(self, checkpoint: Checkpoint) -> bool:
        """Hash the bytes that `checkpoint` covers, and return whether they match it."""
        self._hash = hashlib.sha256()
        with self._path.open("rb") as file:
            remaining = checkpoint.size
            while remaining > 0 and (block := file.read(min(remaining, 2**20))):
                self._hash.update(block)
                remaining -= len(block)
            ending = file.read(2**10)
        if checkpoint.ending is not None and ending != checkpoint.ending.encode():
            return False
        return self._hash.hexdigest() == checkpoint.output_digest

    def _open_file(self) -> IO[bytes]:
        """Open the file on first use, so that a rejected run leaves it untouched."""
        if self._file is None and self._is_published:
            self.checkpoint.ending = None
            save_checkpoint(self._path, self.checkpoint)
            revoke_other_access(self._path)
            self._file = self._path.open("r+b")
            self._file.truncate(self._file.seek(self.checkpoint.size))
        elif self._file is None:
            partial_path = get_sidecar_path(self._path, "partial")
            partial_path.unlink(missing_ok=True)
            self._file = open(partial_path, "xb", opener=open_private)  # noqa: SIM115
        return self._file

    def _append(self, data: bytes) -> None:
        self._open_file().write(data)
        self._hash.update(data)

    def _save(self) -> None:
        file = self._open_file()
        file.flush()
        os.fsync(file.fileno())
        self.checkpoint.output_digest = self._hash.hexdigest()
        if not self._is_published and self._path.exists():
            Path(file.name).chmod(self._path.stat().st_mode & 0o770)
            if self._replaced and not self._backup_path.exists():
                save_checkpoint(self._backup_path, self._replaced)
                self._path.replace(self._backup_path)
            self._path.unlink(missing_ok=True)
        save_checkpoint(self._path, self.checkpoint)
        if not self._is_published:
            Path(file.name).replace(self._path)
            self._is_published = True
        self._last_save_time = time.monotonic()


class OutputRestoredError(InputError):
    """A restarted run could not read its input, so the earlier results were kept."""


@contextmanager
def open_file_output(
    path: Path, envelope: Envelope, job: dict[str, str], restart: bool
) -> Iterator[FileOutput]:
    """Lock `path` against other runs, and open it as a `FileOutput`."""
    from filelock import FileLock, Timeout

    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(get_sidecar_path(path, "lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing {path}. Give each its own --out.") from None
    try:
        output = FileOutput(path, envelope, job, restart)
        try:
            yield output
        finally:
            output.close()
    finally:
        lock.release()
