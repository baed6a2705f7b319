"""Derive which codes are variants of one another, from a code set's hierarchy and names."""

import re
from collections import defaultdict

from icdserve.code_set import ICD10, ICD10CM, CodeSet, Entry
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.rules.code_ranges import CATEGORY_LENGTH
from icdserve.rules.word_classes import BOTH, LEFT, RIGHT, SIDE

_UNSPECIFIED = re.compile(r"unspecified|no especificad|without|uncomplicated|未特指", re.IGNORECASE)
_SIDELESS = re.compile(r"\b(unspecified|sides?|eyes?|ears?|lado|no|especificad[oa])\b|\W+")
# Their sided forms are in another subcategory.
_SIDED_ELSEWHERE = {"M16.9": "M16.10", "M17.9": "M17.10", "M18.9": "M18.10"}
_BOTH_ELSEWHERE = {"M16.10": "M16.0", "M17.10": "M17.0", "M18.10": "M18.0"}

# The category of diabetes whose type is not stated, and those that it may turn out to be.
_DIABETES = {ICD10CM: ("E11", ("E10",)), ICD10: ("E14", ("E11", "E10"))}


def find_general_headings(
    codes: CodeSet, stems: list[Entry], sides: dict[str, list[str]]
) -> dict[str, str]:
    """Map each code to the highest heading whose default it is. `stems` lists parents first."""
    general: dict[str, str] = {}
    for heading in stems:
        # The Chinese tables have no headings, but X00.900 is the general code of its category.
        if heading.code.endswith(".900") and codes.system == ICD10 and heading.code[0] < "O":
            general[heading.code] = "{0}.0-{0}.8".format(heading.code[:CATEGORY_LENGTH])
        if heading.billable or all(child.extension for child in codes.children(heading.code)):
            continue
        default = codes.by_code.get(codes.default_billable(heading.code) or "")
        if (
            default
            and _UNSPECIFIED.search(default.name)
            and not _is_heterogeneous(heading, default)
        ):
            stem = default.parent if default.extension.isalpha() else default.code
            for each in (stem, *filter(None, sides.get(stem, ()))):
                general.setdefault(each, heading.code)
    return general


def _is_heterogeneous(heading: Entry, default: Entry) -> bool:
    """Return whether `heading` groups different findings: "Atrial fibrillation and flutter"."""
    if heading.code[0] == "Z" or (len(heading.code) == CATEGORY_LENGTH and heading.code[0] == "R"):
        return True
    joined = re.search(r" and (?!unspecified)[\w ]*\b(\w+)", heading.name)
    return joined is not None and joined[1].lower() not in default.name.lower()


def find_typed_variants(codes: CodeSet) -> dict[str, list[str]]:
    """Map each code for diabetes of no stated type to the same code of each type."""
    untyped, types = _DIABETES.get(codes.system, ("", ()))
    diabetes = [
        e for e in codes.entries if e.billable and e.code[:CATEGORY_LENGTH] in (untyped, *types)
    ]

    def find_counterpart(entry: Entry, category: str) -> str:
        """Return the code of `category` with the same subcategory and the most similar name."""
        siblings = [
            e for e in diabetes if e.code.startswith(category + entry.code[CATEGORY_LENGTH:5])
        ]
        same = [e for e in siblings if codes.system == ICD10CM and e.code[3:] == entry.code[3:]]
        most_similar = min(
            same or siblings, key=lambda e: len(set(e.name) ^ set(entry.name)), default=None
        )
        return most_similar.code if most_similar else ""

    return {
        entry.code: [code for category in types if (code := find_counterpart(entry, category))]
        for entry in diabetes
        if entry.code[:CATEGORY_LENGTH] == untyped
    }


def find_lateral_variants(
    stems: list[Entry], normalizer: PhraseNormalizer, word_classes: dict[str, int]
) -> dict[str, list[str]]:
    """Map each code without a side to its right, left and bilateral variants, by their names."""
    groups: dict[tuple[str, frozenset[str]], dict[int, str]] = defaultdict(dict)
    for entry in stems:
        words = {
            normalizer.stem_word(word) for word in _SIDELESS.sub(" ", entry.name.lower()).split()
        }
        sided = {word for word in words if word_classes.get(word, 0) & SIDE and len(word) > 2}
        side = sum(word_classes[word] & SIDE for word in sided)
        # The last entry wins, which is the child where a heading has the same words.
        groups[entry.code[:CATEGORY_LENGTH], frozenset(words - sided)][side] = entry.code
    sides = {
        group[0]: [group[RIGHT], group[LEFT], group.get(BOTH, _BOTH_ELSEWHERE.get(group[0], ""))]
        for group in groups.values()
        if {0, RIGHT, LEFT} <= group.keys()
    }
    return sides | {code: sides[to] for code, to in _SIDED_ELSEWHERE.items() if to in sides}
