"""Merge consecutive releases into one code set that holds the codes of all of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

from icdserve.code_set import CodeSet, Entry, Release, Replacements
from icdserve.releases.conversions import map_predecessors, map_successors


def merge_releases(releases: list[CodeSet]) -> CodeSet:
    """Return the union of `releases`, which are in order of date.

    A code is billable if it is in any release, and has the title and notes of the newest one
    that lists it. `CodeSet.releases` says what replaces it in the others.
    """
    entries: dict[str, Entry] = {}
    for release in releases:
        for entry in release.entries:
            older = entries.get(entry.code)
            is_retired = older and older.billable and not entry.billable
            entries[entry.code] = replace(entry, billable=True) if is_retired else entry
    retired = _chain_replacements(releases, map_successors)
    not_yet_added = _chain_replacements(releases[::-1], map_predecessors)[::-1]
    first, last = releases[0], releases[-1]
    return CodeSet(
        _sort_depth_first(list(entries.values())),
        last.system,
        f"{first.release} to {last.release}",
        first.valid_from,
        last.valid_to,
        [
            Release(release, successors | predecessors)
            for release, successors, predecessors in zip(
                releases, retired, not_yet_added, strict=True
            )
        ],
    )


def _chain_replacements(
    releases: list[CodeSet], map_step: Callable[[CodeSet, CodeSet], Replacements]
) -> list[Replacements]:
    """Return, for each of `releases`, the replacements of the codes that only those before have."""
    chained: list[Replacements] = [{}]
    for source, target in pairwise(releases):
        step = map_step(source, target)
        inherited = {
            code: [
                (next_code, cue or next_cue)
                for option, cue in options
                for next_code, next_cue in step.get(option, [(option, "")])
            ]
            for code, options in chained[-1].items()
            if not (code in target.by_code and target.by_code[code].billable)
        }
        chained.append(inherited | step)
    return chained


def _sort_depth_first(entries: list[Entry]) -> list[Entry]:
    """Return `entries` with each one directly before its descendants; siblings keep their order."""
    children = defaultdict(list)
    for entry in entries:
        children[entry.parent].append(entry)

    def walk_tree(parent: str) -> Iterator[Entry]:
        for child in children.get(parent, ()):
            yield child
            yield from walk_tree(child.code)

    return list(walk_tree(""))
