"""Cache entries: sibling directories that are removed once no process has used them for a while.

A process that uses an entry holds a shared `flock` on the directory itself, which needs no write
access and ends with the process. Removal takes the exclusive lock.
"""

import fcntl
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

GRACE_PERIOD_SECONDS = 24 * 3600
"""Without it, two installations that share a cache would evict each other's entry in turn."""
_REMOVED_SUFFIX = ".removed"
_descriptors: dict[Path, int] = {}


def acquire_entry(entry: Path) -> None:
    """Create the directory `entry` if needed, and prevent its removal until this process exits."""
    while entry not in _descriptors or not _is_linked(_descriptors[entry], entry):
        if (stale := _descriptors.pop(entry, None)) is not None:
            os.close(stale)
        entry.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # Another process removed it after `mkdir`.
            _descriptors[entry] = descriptor = os.open(entry, os.O_RDONLY)
            with suppress(OSError):  # Where `flock` is unsupported, removal fails too.
                fcntl.flock(descriptor, fcntl.LOCK_SH)
    with suppress(OSError):  # The cache may be read-only.
        os.utime(entry)


def remove_unused_entries(parent: Path) -> None:
    """Remove each directory in `parent` that is unlocked and older than the grace period."""
    for entry in parent.glob("*/"):
        with suppress(OSError):  # It is in use, read-only or already removed.
            _remove_if_unused(entry)


def _remove_if_unused(entry: Path) -> None:
    descriptor = os.open(entry, os.O_RDONLY)
    try:
        if time.time() - os.fstat(descriptor).st_mtime < GRACE_PERIOD_SECONDS:
            return
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_linked(descriptor, entry):
            # After the rename, an interrupted removal cannot leave a partial entry under its key.
            removed = entry.rename(entry.with_suffix(_REMOVED_SUFFIX))
            entry.with_suffix(".lock").unlink(missing_ok=True)
            shutil.rmtree(removed)
    finally:
        os.close(descriptor)


def _is_linked(descriptor: int, path: Path) -> bool:
    """Return whether `path` still names the directory that `descriptor` has open."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
