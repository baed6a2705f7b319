"""The code set of each language, and the public lists of condition names that training reads."""

import csv
from collections.abc import Iterator
from pathlib import Path

from icdserve.building.index_phrases import expand_optional_words
from icdserve.code_set import CodeSet
from icdserve.matching.resources import load_rewrites
from icdserve.releases.installed import load_default_code_set
from icdserve.tables import read_codes, read_synonyms
from icdserve_training.corpora.codiesp import read_codiesp
from icdserve_training.pretrained.augmentation import Name
from icdserve_training.pretrained.labelled_notes import LabelledNote

_CHINESE_TABLE = "icd10-cn/ICD10国临版v2.0.dat"
_CASE_REPORT_COUNT = 150
_INDEX_FILES = ("icd10cm/ICD10CM_2025_Index.csv", "icd10cm/icd-10-cm-neoplasm-2025.xml")


def read_code_set(language: str, data_directory: Path) -> CodeSet:
    """Return the code set that the labels of `language` use."""
    return (
        load_default_code_set() if language == "en" else read_codes(data_directory / _CHINESE_TABLE)
    )


def read_index_names(codes: CodeSet, data_directory: Path) -> list[Name]:
    """Return the entries of the Alphabetic Index and the neoplasm table."""
    return [
        (text, synonym.code)
        for name in _INDEX_FILES
        for synonym in read_synonyms(data_directory / name, codes)
        for text in dict.fromkeys(expand_optional_words(synonym.text))
    ]


def read_ontology_names(
    ontology: str, codes: CodeSet, data_directory: Path
) -> Iterator[tuple[str, str, Name]]:
    """Yield the id, scope and name of each exact name of `ontology` that has one code."""
    path = data_directory / "vocabularies" / f"{ontology}_icd10cm_names.tsv"
    with path.open(encoding="utf-8", newline="") as file:
        for disease_id, text, scope, code in csv.reader(
            file, delimiter="\t", quoting=csv.QUOTE_NONE
        ):
            if scope in ("NAME", "EXACT") and (billable := codes.default_billable(code)):
                yield disease_id, scope, (text, billable)


def read_case_reports(codes: CodeSet, data_directory: Path) -> Iterator[LabelledNote]:
    """Yield a sample of CodiEsp's English training notes, with their claims and no mentions.

    They show selection long narratives without an assessment, whose findings are all coded.
    """
    for example in read_codiesp(data_directory, "en", synonyms=False).train[:_CASE_REPORT_COUNT]:
        claim = tuple(filter(None, map(codes.default_billable, example.codes)))
        text = example.note.sections[0].text
        yield LabelledNote(example.note.id, "case", "inpatient", text, (), claim)


def rewrite_names(names: list[Name], language: str) -> Iterator[Name]:
    """Yield each of `names` with one of the language's rewrite rules applied."""
    for source, targets in load_rewrites(language):
        for text, code in names:
            if source in text:
                yield from ((text.replace(source, target), code) for target in targets)
