"""Group the windows of several notes into batches for the backbone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from icdserve.backbone.engine import MAX_BATCH, BackboneInputs, stack_windows

# In process, this bounds a run's working set in the CPU's cache, and how long it blocks its thread.
MAX_CPU_BATCH_TOKENS = 1024


class Batch(NamedTuple):
    """Windows of one padded length, stacked for one run of the backbone."""

    inputs: BackboneInputs
    owners: list[tuple[int, int]]
    """The note index and window index of each row of `inputs`."""


def plan_batches(
    windows_by_note: Sequence[Sequence[BackboneInputs]],
    get_max_tokens: Callable[[], int] = lambda: MAX_CPU_BATCH_TOKENS,
    is_needed: Callable[[int], bool] = lambda note_index: True,
) -> Iterator[Batch]:
    """Yield batches that hold each needed window once.

    Both callbacks are called as each batch is built, so their results may change between batches.

    Args:
        windows_by_note: The windows of each note.
        get_max_tokens: Returns the limit on a batch's padded tokens. A longer window runs alone.
        is_needed: Takes a note index, and returns False to skip that note's remaining windows.
    """
    owners_by_length = defaultdict(list)
    for note_index, windows in enumerate(windows_by_note):
        for window_index, window in enumerate(windows):
            owners_by_length[len(window.tokens)].append((note_index, window_index))
    for length, pending in owners_by_length.items():
        while pending:
            row_count = min(max(get_max_tokens() // length, 1), MAX_BATCH)
            owners = [owner for owner in pending[:row_count] if is_needed(owner[0])]
            del pending[:row_count]
            if owners:
                rows = [windows_by_note[note][window] for note, window in owners]
                yield Batch(stack_windows(rows), owners)
