"""Represent one note, or one encounter, from its admission to its result."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from icdserve.encounter import Encounter
from icdserve.note import Note, Options
from icdserve.result import Result

MAX_INTERACTIVE_TOKENS = 16_000
# The fixed cost of any note, so that a limit on tokens also limits the number of requests.
_MIN_ESTIMATED_TOKENS = 128


@dataclass(slots=True, eq=False)
class Job:
    note: Note | Encounter
    options: Options
    model_name: str
    encode: Callable[[Result], Any]
    """Serializes the result for the request's transport."""
    deadline: float
    """On the `time.monotonic` clock."""
    traceparent: str | None
    estimated_tokens: int
    future: asyncio.Future[Any]
    """Resolves to the encoded result, or to an `IcdserveError` as its value."""
    arrival_time: float = field(default_factory=time.monotonic)
    model_version: str = ""
    timings: dict[str, float] = field(default_factory=dict)
    is_model_named: bool = True
    """If not, the scheduler sets `model_name` by the language of the note."""
    is_completed: bool = False
    is_cancelled: bool = False
    cancel_callback: Callable[[], None] | None = None
    """Set while a backend runs this job's windows."""

    @property
    def is_abandoned(self) -> bool:
        return self.is_cancelled or time.monotonic() >= self.deadline

    def cancel(self) -> None:
        """Record that the request no longer waits for the result."""
        self.is_cancelled = True
        self.future.cancel()
        if callback := self.cancel_callback:
            callback()


def estimate_tokens(note: Note | Encounter) -> int:
    """Return a quarter of the UTF-8 size of `note`, which suits English and Chinese alike."""
    byte_count = sum(
        len(section.text if section.text.isascii() else section.text.encode(errors="replace"))
        for section in note.sections
    )
    note_count = len(note.notes) if isinstance(note, Encounter) else 1
    return max(byte_count // 4, _MIN_ESTIMATED_TOKENS * note_count)
