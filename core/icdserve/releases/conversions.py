"""Convert codes between consecutive releases, by the lists in `knowledge/icd10cm/releases`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from icdserve.code_set import ICD10CM, CodeSet, Entry, Replacements
from icdserve.matching.resources import KNOWLEDGE, load_word_list
from icdserve.tables.tabular_list import get_release_period

_LIST_DIRECTORY = "icd10cm/releases"
_SUCCESSOR = re.compile(r"(\S+) ?([^\[]*?) ?(?:\[(.*)\])?")


class _Successor(NamedTuple):
    code: str
    title: str
    cue: str
    """A regular expression; empty if no word selects this successor."""


def list_convertible_years() -> list[int]:
    """Return the fiscal years that have conversion lists, ascending."""
    return sorted(int(path.name) for path in (KNOWLEDGE / _LIST_DIRECTORY).glob("*/"))


def derive_provisional_release(previous: CodeSet, year: int) -> CodeSet:
    """Return fiscal `year` as `previous` with each retired code replaced by its successors."""
    entries = dict(previous.by_code)
    for retired, successors in _read_successors(previous, year):
        entries[retired.code] = replace(retired, billable=False)
        for code, title, _ in successors:
            if code not in entries:
                parent = _find_ancestor(previous, code)
                entries[code] = Entry(
                    code,
                    title or retired.name,
                    parent=parent.code if parent else "",
                    extension=retired.extension,
                    provisional=True,
                )
    return CodeSet(list(entries.values()), ICD10CM, *get_release_period(year, ""))


def map_successors(old: CodeSet, new: CodeSet) -> Replacements:
    """Return the successors of each code that is billable in `old` and not in `new`.

    A code that no list names gets its least specific child, or nothing if it was deleted.
    """
    listed = {
        retired.code: [
            (successor.code, successor.cue)
            for index, successor in enumerate(successors)
            if _is_billable(new, successor.code) and (successor.cue or index == 0)
        ]
        for retired, successors in _read_successors(old, _get_year(new))
    }
    return {
        code: listed.get(code) or _as_replacement(new.default_billable(code))
        for code in _subtract_billable(old, new)
    }


def map_predecessors(new: CodeSet, old: CodeSet) -> Replacements:
    """Return the predecessor of each code that is billable in `new` and not in `old`.

    A code that no list names gets the code that it was split from, or nothing if there is none.
    """
    year = _get_year(new)
    listed = [
        (successor.code, retired.code)
        for retired, successors in _read_successors(old, year)
        for successor in successors
    ]
    lines = load_word_list(f"{_LIST_DIRECTORY}/{year}", "predecessors")
    listed += [(prefix, old_code) for old_code, prefixes in lines for prefix in prefixes]

    def find_predecessor(entry: Entry) -> str | None:
        options = [
            option
            for prefix, old_code in listed
            if entry.code.startswith(prefix)
            for option in (old_code + entry.code.removeprefix(prefix), old_code)
        ]
        if ancestor := _find_ancestor(old, entry.code):
            children = old.children(ancestor.code)
            options.append(ancestor.code)
            if entry.extension:
                options += [each.code for each in children if each.extension == entry.extension]
        return next((code for code in options if _is_billable(old, code)), None)

    return {
        code: _as_replacement(find_predecessor(new.by_code[code]))
        for code in _subtract_billable(new, old)
    }


def _read_successors(old: CodeSet, year: int) -> Iterator[tuple[Entry, list[_Successor]]]:
    """Yield each billable entry of `old` that fiscal `year` retires, with its successors."""
    for prefix, texts in load_word_list(f"{_LIST_DIRECTORY}/{year}", "successors"):
        fields = [match.groups("") for text in texts if (match := _SUCCESSOR.fullmatch(text))]
        for entry in old.list_by_prefix(prefix):
            if entry.billable and not any(entry.code == code for code, _, _ in fields):
                suffix = entry.code.removeprefix(prefix)
                successors = [
                    _Successor(code + suffix, title, cues.replace(", ", "|"))
                    for code, title, cues in fields
                ]
                yield entry, successors


def _get_year(release: CodeSet) -> int:
    return release.valid_to.year if release.valid_to else 0


def _find_ancestor(codes: CodeSet, code: str) -> Entry | None:
    """Return the entry of `codes` that is the longest proper prefix of `code`."""
    prefixes = (code[:length] for length in range(len(code) - 1, 0, -1))
    return next((codes.by_code[prefix] for prefix in prefixes if prefix in codes.by_code), None)


def _is_billable(codes: CodeSet, code: str) -> bool:
    return code in codes.by_code and codes.by_code[code].billable


def _subtract_billable(codes: CodeSet, other: CodeSet) -> list[str]:
    return [e.code for e in codes.entries if e.billable and not _is_billable(other, e.code)]


def _as_replacement(code: str | None) -> list[tuple[str, str]]:
    return [(code, "")] if code else []
