"""Cache an integer for each word by its hash, so that a known word needs no Python string."""

import threading

import numpy as np

from icdserve.utils.jit import Array, jit, jit_inline

ABSENT = -1
MAX_WORDS = 2**18
_INITIAL_SLOTS = 2**12


class WordIdCache:
    """A hash table with rows of key and value, at most half full. A key is never 0."""

    def __init__(self) -> None:
        self._table = np.zeros((_INITIAL_SLOTS, 2), np.int64)
        self._count = 0
        self._lock = threading.Lock()  # The kernels run without the interpreter's lock.

    def lookup(self, keys: Array, values: Array) -> Array:
        """Write each key's value into `values`, and return the indices of the absent keys."""
        with self._lock:
            return _lookup_keys(self._table, keys, values)

    def insert(self, keys: Array, values: Array) -> None:
        """Store `values` under `keys`. The cache is cleared first if it would exceed MAX_WORDS."""
        with self._lock:
            if self._count + len(keys) > MAX_WORDS:
                self._table, self._count = np.zeros((_INITIAL_SLOTS, 2), np.int64), 0
            self._count += len(keys)
            if 2 * self._count > len(self._table):
                known = self._table[self._table[:, 0] != 0]
                self._table = np.zeros((1 << (2 * self._count - 1).bit_length(), 2), np.int64)
                _insert_keys(self._table, known[:, 0].copy(), known[:, 1].copy())
            _insert_keys(self._table, keys, values)


@jit_inline
def _find_slot(table: Array, key: int) -> int:
    slot = key >> 1 & len(table) - 1
    while table[slot, 0] != key and table[slot, 0] != 0:
        slot = slot + 1 & len(table) - 1
    return slot


@jit
def _lookup_keys(table: Array, keys: Array, values: Array) -> Array:
    absent, count = np.empty(len(keys), np.int64), 0
    for index, key in enumerate(keys):
        slot = _find_slot(table, key)
        values[index] = table[slot, 1] if table[slot, 0] else ABSENT
        absent[count] = index
        count += table[slot, 0] == 0
    return absent[:count]


@jit_inline
def _insert_keys(table: Array, keys: Array, values: Array) -> None:
    for index in range(len(keys)):
        slot = _find_slot(table, keys[index])
        table[slot, 0], table[slot, 1] = keys[index], values[index]
