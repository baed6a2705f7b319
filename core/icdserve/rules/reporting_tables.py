"""Load the lists that the reporting guidelines read from `knowledge/`."""

from collections import defaultdict
from typing import NamedTuple, Self

from icdserve.context.cue_finder import CueFinder
from icdserve.matching.resources import load_system_list, load_word_list
from icdserve.rules.code_ranges import CodeRanges, parse_ranges


class PatientCode(NamedTuple):
    """A `code` that replaces those in `ranges` for a group of patients."""

    code: str
    ranges: CodeRanges


class QuestionTemplate(NamedTuple):
    """The question to ask about a code that starts with `prefix`."""

    prefix: str
    rule: str
    text: str
    options: list[str]


class ReportingTables(NamedTuple):
    """The lists of one language and code system. Each file describes its own format."""

    ranges: defaultdict[str, CodeRanges]
    """By the names in `reporting.txt`."""
    patient_codes: defaultdict[str, list[PatientCode]]
    """By group of patients."""
    questions: list[QuestionTemplate]
    onset_cues: CueFinder
    principal_cues: CueFinder

    @classmethod
    def load(cls, language: str, system: str) -> Self:
        """Return the lists of `language` and of the code system with URI `system`."""
        patterns: defaultdict[str, list[str]] = defaultdict(list)
        for name, values in load_system_list(system, "reporting"):
            patterns[name] += values
        ranges: defaultdict[str, CodeRanges] = defaultdict(tuple)
        ranges.update({name: parse_ranges(values) for name, values in patterns.items()})
        patient_codes = defaultdict(list)
        for left, values in load_system_list(system, "patient_codes"):
            group, code = left.split()
            patient_codes[group].append(PatientCode(code, parse_ranges(values)))
        questions = [
            QuestionTemplate(prefix, rule, text, options.split())
            for prefix, (rule, text, options) in load_system_list(system, "questions")
        ]
        ranges["questions"] = parse_ranges(each.prefix for each in questions)
        onset_cues = CueFinder(load_word_list(language, "onset"))
        principal_cues = CueFinder(load_word_list(language, "principal"))
        return cls(ranges, patient_codes, questions, onset_cues, principal_cues)
