"""Compile hot loops with Numba, and cache their machine code by source digest."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from icdserve.utils.source_digest import compute_source_digest

type Array = NDArray[Any]


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call. It releases the GIL while it runs."""
    return _create_dispatcher(function)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, which must not allocate or return an array, for inlining.

    Reference counting is disabled: for a tuple of many arrays it can cost more than the function.
    """
    return _create_dispatcher(function, _nrt=False, forceinline=True)


def _create_dispatcher[Function: Callable[..., Any]](
    function: Function, **options: bool
) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # RuntimeError: neither the package's directory nor the user's cache is writable.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
        # Numba checks only the modification time of the kernel's own file, though constants and
        # callees of other modules are compiled into it. It compares `_version` before it unpickles
        # an entry, which fails if the entry names a type that has since moved.
        cache_file = dispatcher._cache._cache_file
        cache_file._version += compute_source_digest(function.__module__)
        cache_file._source_stamp = None
    return cast(Function, dispatcher)


def as_readonly_array(values: Any, dtype: Any = None) -> Array:
    """Return `values` as a contiguous read-only array, the type of a memory-mapped file.

    Numba would compile a kernel again for a writable array.
    """
    array = np.ascontiguousarray(values, dtype).view()
    array.flags.writeable = False
    return array
