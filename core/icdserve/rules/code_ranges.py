"""Sets of codes, written as a code set's notes write them."""

from bisect import bisect, bisect_left
from collections.abc import Iterable, Sequence

CATEGORY_LENGTH = 3
"""How many characters of a code name its category."""
_MAX_CHARACTER = "~"

CodeRanges = Sequence[str]
"""Sorted bounds: a code is in the set if an odd number of them are at or before it."""


def parse_ranges(patterns: Iterable[str]) -> CodeRanges:
    """Parse prefixes such as `E10` and ranges such as `O10-O16`; a leading `!` removes one."""
    spans: list[tuple[str, str]] = []
    holes: list[tuple[str, str]] = []
    for pattern in patterns:
        first, _, last = pattern.lstrip("!").partition("-")
        (holes if pattern[0] == "!" else spans).append((first, (last or first) + _MAX_CHARACTER))
    bounds: list[str] = []
    for start, end in sorted(spans):
        if bounds and start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], end)
        elif start < end:
            bounds += start, end
    for start, end in holes:
        low, high = bisect(bounds, start), bisect(bounds, end)
        bounds[low:high] = [start] * (low & 1) + [end] * (high & 1)
    return tuple(bounds)


def contains_code(ranges: CodeRanges, code: str) -> bool:
    """Return whether `code` is within `ranges`."""
    return bisect(ranges, code) & 1 == 1


def select_in_ranges(ranges: CodeRanges, ordered: list[str]) -> list[str]:
    """Return those codes of the sorted list `ordered` that are within `ranges`."""
    if len(ordered) < 4 * len(ranges):
        return [code for code in ordered if bisect(ranges, code) & 1]
    found = []
    for at in range(0, len(ranges), 2):
        found += ordered[bisect_left(ordered, ranges[at]) : bisect_left(ordered, ranges[at + 1])]
    return found
