"""Keeps Python's garbage collector off the hot path, in processes that are ours."""

import gc

# A note makes thousands of objects, which die with it: at the default of 700 each would be visited.
_COLLECT_EVERY = 20_000


def freeze_gc() -> None:
    """Call once the models are loaded. They are never visited again, so forks share their pages."""
    gc.freeze()
    gc.set_threshold(_COLLECT_EVERY)
