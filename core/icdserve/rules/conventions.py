"""What the guidelines need to know of a language and a code system, from `conventions.txt`."""

from collections import defaultdict
from typing import NamedTuple, Self

from icdserve.matching.resources import load_system_list, load_word_list
from icdserve.rules.code_attributes import CombinationPart, parse_combination_part
from icdserve.rules.code_ranges import CodeRanges, parse_ranges
from icdserve.rules.reporting_tables import ReportingTables


class Conventions(NamedTuple):
    """The files under `knowledge/` describe each field."""

    ranges: defaultdict[str, CodeRanges]
    """The sets of codes in the code system's `conventions.txt`, by name."""
    default_outcome: tuple[str, ...]
    obstetric_codes: list[tuple[list[str], CombinationPart]]
    """The lines of `pregnancy.txt`."""
    precedence: list[tuple[CodeRanges, CodeRanges]]
    """The lines of `sequence.txt`."""
    regions: list[tuple[str, CodeRanges]]
    """The lines of `regions.txt`."""
    side_words: tuple[str, ...]
    complete_discharge_list: bool
    ignored_name_characters: frozenset[str]
    reporting: ReportingTables

    @classmethod
    def load(cls, language: str, system: str) -> Self:
        """Return the conventions of `language` and of the code system with URI `system`."""
        values = defaultdict(list, load_word_list(language, "conventions"))
        code_sets = dict(load_system_list(system, "conventions"))
        return cls(
            defaultdict(tuple, {name: parse_ranges(each) for name, each in code_sets.items()}),
            tuple(code_sets.get("default_outcome", ())),
            [
                (codes.split(), parse_combination_part(conditions))
                for codes, (conditions,) in load_system_list(system, "pregnancy")
            ],
            [
                (parse_ranges(first.split()), parse_ranges(later))
                for first, later in load_system_list(system, "sequence")
            ],
            [(words, parse_ranges(codes)) for words, codes in load_word_list(language, "regions")],
            tuple(values["side_words"]),
            values["complete_discharge_list"] == ["yes"],
            frozenset(" ".join(values["ignored_name_characters"])),
            ReportingTables.load(language, system),
        )
