"""Read CodiEsp's diagnoses, in Spanish or in the organisers' English translation."""

import tarfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from icdserve.building.lexicon_entries import load_listed_synonyms
from icdserve.code_set import ICD10CM, CodeSet, Entry
from icdserve.errors import InputError
from icdserve.note import Note
from icdserve.tables import read_synonyms
from icdserve_training.corpora.corpus import Corpus, Example, Span
from icdserve_training.corpora.glossary import translate_synonyms

SOURCES = (
    "CodiEsp v4 (Miranda-Escalada et al., CLEF 2020), labelled by clinical coders for the "
    "Barcelona Supercomputing Center; reported as CC BY 4.0."
)
_TEXT_DIRECTORIES = {"es": "text_files", "en": "text_files_en"}
_MAIN_INDEX = ("ICD10CM_2025_Index.csv", "icd-10-cm-index-2025.xml")
"""Alternatives: the first that exists is read."""
_OTHER_INDEXES = ("icd-10-cm-neoplasm-2025.xml", "icd-10-cm-eindex-2025.xml")


def read_codiesp(data: Path, language: str, synonyms: bool = True) -> Corpus:
    """Return the corpus under `data` in `language`; with `synonyms`, add the index's phrases."""
    if language not in _TEXT_DIRECTORIES:
        raise InputError(f"CodiEsp is in 'es' and 'en', not in {language!r}.")
    directory = data / "codiesp"
    train, dev = (_read_split(directory / split, language) for split in ("train", "dev"))
    table = {code: names for code, *names in _read_tsv(directory / "codiesp-D_codes.tsv")}
    labels = {code for example in train for code in example.codes}
    codes = _build_code_set(
        {code: names[language == "en"] for code, names in table.items()}, labels
    )
    indexes = _find_index_files(data / "icd10cm") if synonyms else []
    phrases = [each for path in indexes for each in read_synonyms(path, codes)]
    if language == "es" and synonyms:
        pairs = ((english, spanish) for spanish, english, *_ in table.values())
        phrases = list(translate_synonyms([*phrases, *load_listed_synonyms(codes, "en")], pairs))
    return Corpus(language, codes, train, dev, read_background(data, language), phrases, SOURCES)


def _build_code_set(listed: dict[str, str], labels: set[str]) -> CodeSet:
    """Truncate the `listed` codes to six characters, and add the `labels` that are missing.

    The coders nearly always omitted the seventh character, and used other incomplete codes.
    """
    names: dict[str, str] = {}
    for code, name in listed.items():
        names.setdefault(code[: len("S00.00X")], name)
    for code in sorted(labels - names.keys()):
        names[code] = next((name for known, name in listed.items() if known.startswith(code)), code)
    return CodeSet([Entry(code, names[code]) for code in sorted(names)], ICD10CM, "2018")


def _find_index_files(directory: Path) -> list[Path]:
    main = next((name for name in _MAIN_INDEX if (directory / name).exists()), _MAIN_INDEX[-1])
    return [directory / name for name in (main, *_OTHER_INDEXES)]


def read_background(data: Path, language: str) -> list[Note]:
    """Return the unlabelled background notes under `data` in `language`, sorted by id."""
    with tarfile.open(data / "codiesp" / "background.tar.gz") as archive:
        notes = [
            Note.of(file.read().decode(), Path(member.name).stem)
            for member in archive
            if Path(member.name).parent.name == _TEXT_DIRECTORIES[language]
            and (file := archive.extractfile(member))
        ]
    return sorted(notes, key=lambda note: note.id)


def _read_split(split: Path, language: str) -> list[Example]:
    codes, spans = defaultdict(list), defaultdict(list)
    for note, code in _read_tsv(split / f"{split.name}D.tsv"):
        codes[note].append(code.upper())
    if language == "es":  # The offsets do not fit the translation.
        for note, kind, code, _, offsets in _read_tsv(split / f"{split.name}X.tsv"):
            if kind == "DIAGNOSTICO":
                pairs = (part.split() for part in offsets.split(";"))
                spans[note].append(Span(code.upper(), tuple((int(a), int(b)) for a, b in pairs)))
    return [
        Example(
            Note.of(path.read_bytes().decode(), path.stem),
            tuple(dict.fromkeys(codes[path.stem])),
            tuple(spans[path.stem]),
        )
        for path in sorted((split / _TEXT_DIRECTORIES[language]).glob("*.txt"))
    ]


def _read_tsv(path: Path) -> Iterator[list[str]]:
    return (line.split("\t") for line in path.read_text("utf-8").splitlines() if line)
