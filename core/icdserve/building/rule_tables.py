"""Compile the code attributes that the rules read, which a model stores in `rules.json`."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby

from icdserve.building import code_variants
from icdserve.building.with_combinations import derive_with_combinations
from icdserve.code_set import HAN, ICD9CM, ICD10, ICD10CM, CodeSet, Synonym
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.matching.resources import load_synonyms, load_system_list, load_word_list
from icdserve.rules import code_attributes
from icdserve.rules.code_attributes import ReleaseTable, RuleTables, strip_seventh_character
from icdserve.rules.code_ranges import (
    CATEGORY_LENGTH,
    CodeRanges,
    contains_code,
    parse_ranges,
    select_in_ranges,
)
from icdserve.rules.word_classes import CLASSES_BY_NAME, DRUG

SYSTEMS_BY_LANGUAGE = {"en": (ICD10CM, ICD10, ICD9CM), "es": (ICD10CM, ICD10), "zh": (ICD10,)}
"""The code systems that each language's synonym lists fit."""
MIN_FULL_TABLE_SIZE = 1_000
"""A table with fewer codes is a selection, not a whole classification."""
_SUBCATEGORY = 5
_NATIONAL_SAMPLE = "Z83.300"
_NO_STAGE = re.compile(r"unspecified stage|stage unspecified|stage 3 unspecified")
_POISONING = ("Poisoning by", "Toxic effect of")
_DRUG_EFFECT = ("Adverse effect of", "Underdosing of")
_DRUG_CODES = parse_ranges(["T36-T50"])
# Shorter entries of the drug table are ordinary words too: "Iron", "Gold", "Water".
_DRUG_ENTRY = re.compile(r"\(accidental\) overdose ([A-Za-z]{7,})(?: \([^()]*\))*")

Line = tuple[str, list[str]]
_Patterns = tuple[str, ...]


def load_word_classes(normalizer: PhraseNormalizer) -> dict[str, int]:
    """Return the word class flags by stem, for the single-token entries of `words.txt`."""
    flags: dict[str, int] = defaultdict(int)
    for kind, words in load_word_list(normalizer.language, "words"):
        for stems in map(normalizer.stem_text, words):
            if len(stems) == 1:
                flags[stems[0]] |= CLASSES_BY_NAME[kind]
    return flags


def find_nearest_code(codes: CodeSet, code: str) -> str | None:
    """Return the billable code of `codes` for a list's `code`, which may be of another release."""
    if found := codes.default_billable(code):
        return found
    for length in range(len(code) - 1, CATEGORY_LENGTH - 1, -1):
        entry = codes.find(code[:length])
        if entry and (entry.billable or len(codes.entries) >= MIN_FULL_TABLE_SIZE):
            return codes.default_billable(entry.code)
    return None


def compile_tables(
    codes: CodeSet,
    normalizer: PhraseNormalizer,
    terms: dict[str, int],
    index_entries: Sequence[Synonym] = (),
) -> RuleTables:
    """Return the run-length encoded attributes of `codes`. `terms` maps stems to term ids.

    `index_entries` are the phrases of an installed Alphabetic Index and drug table.
    """
    word_classes = load_word_classes(normalizer)
    billable = [entry.code for entry in codes.entries if entry.billable]
    # A near code would not do for a combination: it would leave out what the parts said.
    combinations = [
        (code, [code_attributes.parse_combination_part(text) for text in groups])
        for code, groups in load_system_list(codes.system, "combinations")
        if (entry := codes.find(code)) and entry.billable
    ]
    if codes.system == ICD10 and not codes.find(_NATIONAL_SAMPLE):
        combinations = []  # Other extensions of ICD-10 give the same digits other meanings.
    if codes.system == ICD10CM and normalizer.language == "en":
        synonyms = (synonym for _, synonym in load_synonyms("en", "synonyms"))
        combinations += derive_with_combinations(codes, synonyms, index_entries)
    drugs = _list_drugs(codes, normalizer, index_entries)
    for stem in drugs:
        word_classes[stem] |= DRUG
    columns = _build_columns(
        codes, normalizer, word_classes, [groups[0][0] for _, groups in combinations]
    )
    values: dict[Hashable, int] = {}
    runs = []
    for field in code_attributes.STORED_FIELDS:
        column, empty = columns[field], 0 if field == "flags" else ()
        indices = (values.setdefault(column.get(code, empty), len(values)) for code in billable)
        runs.append([each for index, run in groupby(indices) for each in (index, len(list(run)))])
    return RuleTables(
        words=[(terms[stem], kind) for stem, kind in word_classes.items() if stem in terms],
        category_sizes=[
            len(list(run)) for _, run in groupby(c[:CATEGORY_LENGTH] for c in billable)
        ],
        combinations=combinations,
        drugs=[(terms[stem], code) for stem, code in drugs.items() if stem in terms],
        values=list(values),
        runs=runs,
        releases=_compile_releases(codes, set(billable)),
    )


def _compile_releases(codes: CodeSet, billable: set[str]) -> list[ReleaseTable]:
    """Return the releases of `codes`, with only the replacements that are in `billable`."""
    return [
        ReleaseTable(
            name=release.codes.release,
            valid_from=str(release.codes.valid_from),
            provisional=any(entry.provisional for entry in release.codes.entries),
            replacements={
                code: [option for option in options if option[0] in billable]
                for code, options in release.replacements.items()
            },
        )
        for release in codes.releases
    ]


def _list_drugs(
    codes: CodeSet, normalizer: PhraseNormalizer, index_entries: Iterable[Synonym]
) -> dict[str, str]:
    """Map each one-word drug's stem to the code of its accidental poisoning."""
    names = [
        (match[1], codes.default_billable(entry.code))
        for entry in index_entries
        if (match := _DRUG_ENTRY.fullmatch(entry.text)) and contains_code(_DRUG_CODES, entry.code)
    ]
    for code, listed in load_word_list(normalizer.language, "drugs"):
        names += [(name, code) for name in listed]
    return {normalizer.stem_word(name): code for name, code in names if code in codes.by_code}


def _build_columns(
    codes: CodeSet,
    normalizer: PhraseNormalizer,
    word_classes: dict[str, int],
    first_parts: list[CodeRanges],
) -> dict[str, Mapping[str, Hashable]]:
    """Return each stored field of `CodeAttributes` by code, where it is not empty."""
    billable = [entry for entry in codes.entries if entry.billable]
    code_index = _CodeIndex(entry.code for entry in billable)
    stems = [entry for entry in codes.entries if not entry.extension.isalpha()]
    sides = (
        code_variants.find_lateral_variants(stems, normalizer, word_classes)
        if codes.system == ICD10CM
        else {}
    )
    general = code_variants.find_general_headings(codes, stems, sides)
    # A retired code is billable in the union, and a heading in the releases that split it.
    for release in codes.releases[1:]:
        split = [entry for entry in release.codes.entries if entry.code in release.replacements]
        general = code_variants.find_general_headings(release.codes, split, sides) | general

    def load_by_code(name: str) -> dict[str, _Patterns]:
        return code_index.collect_by_code(
            (left.split(), rest) for left, rest in load_system_list(codes.system, name)
        )

    def load_first_codes(name: str) -> dict[str, _Patterns]:
        found = code_index.collect_by_code(
            (conditions, [code]) for code, conditions in _load_coded_list(codes, name)
        )
        return {code: all_of_them[:1] for code, all_of_them in found.items()}

    flags = {e.code: code_attributes.MANIFESTATION * e.manifestation for e in billable}
    for name, patterns in load_system_list(codes.system, "kinds"):
        for code in code_index(parse_ranges(patterns)):
            flags[code] |= code_attributes.FLAGS_BY_NAME.get(name, 0)
    specific, sided, candidates = load_by_code("specific"), {}, {}
    for entry in billable:
        code, stem = entry.code, strip_seventh_character(entry.code)
        flags[code] |= code_attributes.UNSTAGED * bool(_NO_STAGE.search(entry.name))
        flags[code] |= code_attributes.POISONING * entry.name.startswith(_POISONING)
        flags[code] |= code_attributes.DRUG_EFFECT * entry.name.startswith(_DRUG_EFFECT)
        if stem in general:
            specific[code] = (*specific.get(code, ()), general[stem])
        sided[code] = tuple(sides.get(stem, ()))
        block = [code[: CATEGORY_LENGTH - 1]] if HAN.search(entry.name) else []
        candidates[code] = tuple(filter(None, [*specific.get(code, ()), *sided[code], *block]))
    combinations: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for order, first_part in enumerate(first_parts):
        for code in code_index(first_part):
            combinations[code] += (order,)
    # A heading's notes hold for every code below it.
    excludes1 = code_index.collect_by_code(
        ([e.code], e.excludes1) for e in codes.entries if e.excludes1
    )
    code_first = code_index.collect_by_code(
        ([e.code], e.code_first) for e in codes.entries if e.code_first
    )
    return {
        "flags": flags,
        "history": load_first_codes("history"),
        "family": load_first_codes("family"),
        "lateral_variants": sided,
        "contralateral_variants": {
            right: (left, both) for right, left, both in sides.values() if both
        },
        "typed_variants": {
            code: tuple(typed) for code, typed in code_variants.find_typed_variants(codes).items()
        },
        "combinations": combinations,
        "explained_by": _convert_to_ranges(load_by_code("symptoms")),
        "more_specific": _convert_to_ranges(specific),
        "more_specific_candidates": _convert_to_ranges(candidates),
        "adds_to": _convert_to_ranges(load_by_code("secondary")),
        "excludes1": _convert_to_ranges(excludes1),
        "code_first": _convert_to_ranges(
            # The note at T36-T50 is for adverse effects alone.
            {c: p for c, p in code_first.items() if not flags[c] & code_attributes.POISONING}
        ),
    }


def _load_coded_list(codes: CodeSet, name: str) -> list[Line]:
    """Return the lines of list `name`, with each left side mapped to a code of `codes`."""
    lines = load_system_list(codes.system, name)
    if codes.system == ICD10 and not codes.find(_NATIONAL_SAMPLE):
        # Other extensions of ICD-10 give the same digits other meanings.
        found = ((codes.find(left[:_SUBCATEGORY]), rest) for left, rest in lines)
        return [(entry.code, rest) for entry, rest in found if entry and entry.billable]
    return [(code, rest) for left, rest in lines if (code := find_nearest_code(codes, left))]


def _convert_to_ranges(column: dict[str, _Patterns]) -> dict[str, CodeRanges]:
    convert = cache(parse_ranges)
    return {code: convert(patterns) for code, patterns in column.items()}


class _CodeIndex:
    """Selects the billable codes within ranges."""

    def __init__(self, codes: Iterable[str]) -> None:
        self._sorted = sorted(codes)

    def __call__(self, ranges: CodeRanges) -> list[str]:
        return select_in_ranges(ranges, self._sorted)

    def collect_by_code(
        self, lines: Iterable[tuple[Iterable[str], Iterable[str]]]
    ) -> dict[str, _Patterns]:
        """Map each code to the right sides of the `lines` whose left sides contain it."""
        found: dict[str, _Patterns] = {}
        for patterns, rest in lines:
            for code in self(parse_ranges(patterns)):
                found[code] = (*found.get(code, ()), *rest)
        return found
