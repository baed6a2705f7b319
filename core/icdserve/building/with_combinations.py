"""Derive combination codes from names of the form "A with B" (ICD-10-CM guideline I.A.15).

The classification presumes a link between two conditions that a code title, an inclusion term or
an index entry joins by "with". Each side must be, word for word, the name of a code.
"""

import re
from collections.abc import Iterable

from icdserve.code_set import CodeSet, Synonym
from icdserve.rules.code_attributes import CombinationPart
from icdserve.rules.code_ranges import CATEGORY_LENGTH, contains_code, parse_ranges

_DISEASE_CHAPTERS = parse_ranges(["A-N"])
_CONDITION_CHAPTERS = parse_ranges(["A-N", "R"])
# In a name, "gangrene" or "pain" is at the disease's own site; as a code, it may be anywhere.
_UNLOCATED = parse_ranges(["I82", "I96", "M87", "R52", "R58"])
_WITH = re.compile(r",? with ")
_OMITTED = re.compile(r"\([^()]*\)|\[[^]]*]|\bwithout\b((?! with ).)*")
_WORD = re.compile(r"\w+")
_IGNORED_WORDS = frozenset(("unspecified", "nos", "of", "the", "organism", "site", "uncomplicated"))


def derive_with_combinations(
    codes: CodeSet, synonyms: Iterable[Synonym], index_entries: Iterable[Synonym]
) -> list[tuple[str, list[CombinationPart]]]:
    """Return the combinations in the names of `codes` and in `index_entries`.

    `synonyms` are further names for the two sides, and take precedence over the table's.
    """
    names = [
        (entry.code, name)
        for entry in codes.entries
        if contains_code(_CONDITION_CHAPTERS, entry.code)
        for name in (entry.name, *entry.terms)
    ]
    codes_by_words: dict[frozenset[str], str] = {}
    for code, name in [*((each.code, each.text) for each in synonyms if not each.context), *names]:
        if " with " not in name:
            codes_by_words.setdefault(_get_words(name), code)

    combinations: dict[tuple[str, str], tuple[str, list[CombinationPart]]] = {}
    for code, name in [*names, *((each.code, each.text) for each in index_entries)]:
        if " with " not in name or not contains_code(_DISEASE_CHAPTERS, code):
            continue
        sides = [codes_by_words.get(_get_words(side), "") for side in _WITH.split(name)]
        if len(sides) != 2 or not all(sides):
            continue
        combined, base, added = (codes.default_billable(each) for each in (code, *sides))
        if (
            not (combined and base and added)
            or combined in (base, added)
            or contains_code(_UNLOCATED, added)
        ):
            continue
        category = combined[:CATEGORY_LENGTH]
        if base.startswith(category) and not added.startswith(category):
            is_replaced = added.startswith("R") or _excludes(codes, added, combined)
            parts = [
                (parse_ranges([base]), True, False),
                (parse_ranges([added]), is_replaced, False),
            ]
            combinations.setdefault((base, added), (combined, parts))
    return list(combinations.values())


def _get_words(name: str) -> frozenset[str]:
    return frozenset(_WORD.findall(_OMITTED.sub("", name.lower()))) - _IGNORED_WORDS


def _excludes(codes: CodeSet, code: str, other: str) -> bool:
    """Return whether an Excludes1 note of `code` or of one of its headings has `other`."""
    entry = codes.by_code.get(code)
    while entry and not contains_code(parse_ranges(entry.excludes1), other):
        entry = codes.by_code.get(entry.parent)
    return entry is not None
