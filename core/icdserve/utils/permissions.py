"""Keep files that hold patient text from other users of the machine."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def open_private(path: str, flags: int) -> int:
    """Open `path` as the `opener` of `open`; a new file is for its owner and group at most."""
    return os.open(path, flags, 0o660)


def revoke_other_access(path: Path) -> None:
    """Remove the permissions of others from `path`, unless it belongs to another user."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & stat.S_IRWXO:
        with suppress(PermissionError):
            path.chmod(mode & ~stat.S_IRWXO)
