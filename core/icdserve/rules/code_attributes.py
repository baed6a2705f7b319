"""The attributes that the guidelines read for each code, and their stored form."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from icdserve.code_set import EXTENDED_LENGTH, Replacements
from icdserve.rules.code_ranges import CATEGORY_LENGTH, CodeRanges, parse_ranges

SYMPTOM = 1 << 0
FINDING = 1 << 1
EPISODE = 1 << 2
CANCER = 1 << 3
STATUS = 1 << 4
FAMILY_CODE = 1 << 5
UNSTAGED = 1 << 6
ENCOUNTER = 1 << 7
EXTERNAL = 1 << 8
MANIFESTATION = 1 << 9
REACTION = 1 << 10
CONFIRMED_ONLY = 1 << 14
POISONING = 1 << 15
DRUG_EFFECT = 1 << 16
"""An adverse effect or underdosing."""
FLAGS_BY_NAME = {
    "symptom": SYMPTOM,
    "finding": FINDING,
    "episode": EPISODE,
    "cancer": CANCER,
    "status": STATUS,
    "family": FAMILY_CODE,
    "unstaged": UNSTAGED,
    "encounter": ENCOUNTER,
    "external": EXTERNAL,
    "reaction": REACTION,
    "confirmed_only": CONFIRMED_ONLY,
}

CombinationPart = tuple[CodeRanges, bool, bool]
"""Part of a combination: its codes, whether it replaces them, and whether they must be absent."""


def parse_combination_part(text: str) -> CombinationPart:
    """Parse a group of `combinations.txt`: `codes`, `-codes` or `no codes`."""
    codes = text.removeprefix("no ").removeprefix("-").split()
    return parse_ranges(codes), text.startswith("-"), text.startswith("no ")


class CodeAttributes(NamedTuple):
    code: str
    name: str
    flags: int
    history: Sequence[str]
    """The code for it once it is over, if there is one; `family`, for a relative's."""
    family: Sequence[str]
    lateral_variants: Sequence[str]
    """If it has no side, its right, left and bilateral forms, without a seventh character."""
    contralateral_variants: Sequence[str]
    """If it is right-sided and has a bilateral form: the left one, and that."""
    typed_variants: Sequence[str]
    combinations: Sequence[int]
    """Those that it can be the first part of."""
    explained_by: CodeRanges
    more_specific: CodeRanges
    more_specific_candidates: CodeRanges
    """All that could be more specific: by `more_specific`, laterality or a Chinese name."""
    adds_to: CodeRanges
    excludes1: CodeRanges
    code_first: CodeRanges


STORED_FIELDS = CodeAttributes._fields[2:]
"""`rules.json` stores the fields by position, so add new ones only at the end."""
_CACHE_SIZE = 4096


class ReleaseTable(TypedDict):
    name: str
    valid_from: str
    """An ISO date. The release is valid until the next one is."""
    provisional: bool
    replacements: Replacements


class RuleTables(TypedDict):
    words: list[tuple[int, int]]
    """Term ids with their kinds, of `word_classes`."""
    category_sizes: list[int]
    """The lengths of the runs of billable codes that share a category."""
    combinations: list[tuple[str, list[CombinationPart]]]
    values: list[Any]
    """Each value that any field of any code has."""
    runs: list[list[int]]
    """For each stored field: alternating indices into `values` and run lengths."""
    drugs: NotRequired[list[tuple[int, str]]]
    """Each drug's term id, with the code of its accidental poisoning."""
    releases: NotRequired[list[ReleaseTable]]
    """Oldest first; absent or empty if the code set has one release."""


class CodeAttributeTable:
    """Decodes `CodeAttributes` on demand from the run-length encoded `RuleTables`."""

    def __init__(self, tables: RuleTables, codes: list[str], names: list[str]) -> None:
        self.combinations = tables["combinations"]
        self.releases = tables.get("releases", [])
        self.drugs = dict(tables.get("drugs", ()))
        self._codes, self._names = codes, names
        self._rows = dict(zip(codes, range(len(codes)), strict=True))
        self._get_value = tables["values"].__getitem__
        fields = [np.array(runs, np.int32) for runs in tables["runs"]]
        columns = [np.repeat(runs[::2], runs[1::2]) for runs in fields]
        self._value_indices = np.stack(columns, axis=1)
        self.get_by_index = lru_cache(_CACHE_SIZE)(self._read_attributes)

    def is_billable(self, code: str) -> bool:
        return code in self._rows

    def get_index(self, code: str) -> int:
        return self._rows[code]

    def __getitem__(self, code: str) -> CodeAttributes:
        return self.get_by_index(self._rows[code])

    def _read_attributes(self, row: int) -> CodeAttributes:
        stored = map(self._get_value, self._value_indices[row].tolist())
        return CodeAttributes._make((self._codes[row], self._names[row], *stored))


def get_seventh_character(code: str) -> str:
    """Return the letter for the encounter type, or "" if `code` has none."""
    extended = (
        len(code) == EXTENDED_LENGTH + 1 and code[CATEGORY_LENGTH] == "." and code[-1].isupper()
    )
    return code[-1] if extended else ""


def strip_seventh_character(code: str) -> str:
    """Return `code` without its seventh character and placeholders."""
    return code[:-1].rstrip("X").rstrip(".") if get_seventh_character(code) else code


def add_seventh_character(stem: str, character: str) -> str:
    """Return `stem` padded with X and extended by `character`; unchanged if that is empty."""
    return stem.ljust(EXTENDED_LENGTH, "X") + character if character else stem
