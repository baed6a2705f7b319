"""Record how much of an output file is safely written, so that a later run can resume it."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from icdserve.backfill.batches import BatchCounts
from icdserve.utils.permissions import open_private


@dataclass(slots=True)
class Checkpoint:
    """The state of an output after some notes. The field names are the keys of the stored JSON."""

    job: dict[str, str]
    """The model and the options, which a resuming run must share."""
    tally: BatchCounts = field(default_factory=BatchCounts)
    notes_digest: str = ""
    size: int = 0
    """Bytes of output, without the envelope's closing."""
    output_digest: str = hashlib.sha256().hexdigest()
    ending: str | None = None
    """The text after those bytes, once the file is finished."""
    before_first_failure: Checkpoint | None = None
    """The state before the first batch with a failed note: a run on repaired input resumes here."""
    last_read_digest: str = ""
    """The digest of the last note that was read without an error."""


def get_sidecar_path(output_path: Path, suffix: str) -> Path:
    """Return the path of a hidden file that accompanies `output_path`."""
    return output_path.with_name(f".{output_path.name}.{suffix}")


def get_checkpoint_path(output_path: Path) -> Path:
    """Return the path of the checkpoint of `output_path`."""
    return get_sidecar_path(output_path, "progress")


def load_checkpoint(output_path: Path) -> Checkpoint | None:
    """Return the checkpoint of `output_path`, or None if it is missing or invalid."""
    try:
        return _parse_checkpoint(json.loads(get_checkpoint_path(output_path).read_bytes()))
    except FileNotFoundError, ValueError, TypeError, KeyError, AttributeError:
        return None


def save_checkpoint(output_path: Path, checkpoint: Checkpoint) -> None:
    """Replace the checkpoint of `output_path` atomically and durably."""
    temporary_path = get_sidecar_path(output_path, "progress.new")
    with open(temporary_path, "w", opener=open_private) as file:
        json.dump(asdict(checkpoint), file)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(get_checkpoint_path(output_path))


def _parse_checkpoint(fields: dict[str, Any]) -> Checkpoint:
    earlier = fields.get("before_first_failure")
    nested: dict[str, Any] = {
        "tally": BatchCounts(**fields["tally"]),
        "before_first_failure": _parse_checkpoint(earlier) if earlier else None,
    }
    return Checkpoint(**fields | nested)
