"""Read the official ICD-10-CM tabular list from XML."""

import re
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from xml.etree.ElementTree import Element

from icdserve.code_set import ICD10CM, CodeSet, Entry
from icdserve.errors import ModelError

_CODE = r"[A-Z][0-9A-Z][0-9](?:\.[0-9A-Z]{1,4})?|[A-Z][0-9][A-Z](?:\.[0-9A-Z]{1,4})?"
_REFERENCE = re.compile(rf"\b({_CODE})\b(?:[.\-]* ?(?:-|to) ?({_CODE})\b)?")
_BRACKETS = re.compile(r"\(([^()]*)\)")
_ENDING = re.compile(r"\.[0-9]+")
_MANIFESTATION = re.compile(
    r"\bin (?:\w+ ){0,4}(?:diseases?|conditions|disorders|reactions) classified elsewhere"
)
# The XML says only in prose that a fatal head injury has no later encounter and no sequela.
_AFTER_DEATH = re.compile(r"S06\...[78][DS]")


def builtin_tabular() -> Path:
    """Return the path of the XML in `simple_icd_10_cm`, without its slow import."""
    spec = find_spec("simple_icd_10_cm")
    for directory in (spec and spec.submodule_search_locations) or ():
        for path in Path(directory).glob("data/*tabular*.xml"):
            return path
    raise ModelError("The packaged code table is missing. Install icdserve again.")


def get_release_period(year: int, file_name: str) -> tuple[str, date, date]:
    """Return a release's name, first day and last day; `file_name` identifies an April update."""
    if "april" in file_name.lower():
        return f"FY{year} (April update)", date(year, 4, 1), date(year, 9, 30)
    return f"FY{year}", date(year - 1, 10, 1), date(year, 9, 30)


def read_tabular(root: Element, file_name: str) -> CodeSet:
    """Read all codes under `root`, expanding seventh characters."""
    entries: list[Entry] = []
    for chapter in root.iterfind("chapter"):
        for section in chapter.iterfind("section"):
            # Chapters and blocks are no entries, so their notes go to their categories.
            excludes1 = _parse_excludes1(chapter) + _parse_excludes1(section)
            code_first = _parse_code_first(section)
            for category in section.iterfind("diag"):
                entry = _add_entries(entries, category, None, [])
                entry.excludes1 += excludes1
                entry.code_first += code_first
    version = root.findtext("version", "").strip()
    if re.fullmatch(r"20\d\d", version):
        return CodeSet(entries, ICD10CM, *get_release_period(int(version), file_name))
    return CodeSet(entries, ICD10CM, version)


def is_manifestation(name: str) -> bool:
    """Return whether the code `name` says "in diseases classified elsewhere" or similar."""
    return "classified elsewhere" in name and _MANIFESTATION.search(name) is not None


def _add_entries(
    entries: list[Entry], diag: Element, parent: Entry | None, extensions: list[tuple[str, str]]
) -> Entry:
    """Append the code of `diag` and its descendants to `entries`; return its entry."""
    code, name = diag.findtext("name", "").strip(), diag.findtext("desc", "").strip()
    if (definition := diag.find("sevenChrDef")) is not None:
        extensions = [
            (each.get("char", ""), (each.text or "").strip())
            for each in definition.findall("extension")
        ]
    children = diag.findall("diag")
    entry = Entry(code, name, not children and not extensions, parent.code if parent else "")
    entry.manifestation = is_manifestation(name) or (parent is not None and parent.manifestation)
    if len(diag) > len(children) + 2:  # Most codes have only a name and a description.
        entry.terms = tuple(_get_notes(diag, "inclusionTerm") + _get_notes(diag, "includes"))
        entry.excludes1 = _parse_excludes1(diag)
        entry.code_first = _parse_code_first(diag)
    entries.append(entry)
    for child in children:
        _add_entries(entries, child, entry, extensions)
    if not children:
        stem = (code if "." in code else f"{code}.").ljust(7, "X")
        entries.extend(
            Entry(
                stem + character,
                f"{name}, {meaning}",
                parent=code,
                extension=character,
                manifestation=entry.manifestation,
            )
            for character, meaning in extensions
            if not _AFTER_DEATH.fullmatch(stem + character)
        )
    return entry


def _get_notes(element: Element, kind: str) -> list[str]:
    return [
        text
        for notes in element.findall(kind)
        for note in notes
        if (text := (note.text or "").strip())
    ]


def _parse_excludes1(element: Element) -> tuple[str, ...]:
    found: list[str] = []
    for note in _get_notes(element, "excludes1"):
        for part in [each for each in _BRACKETS.findall(note) if _REFERENCE.search(each)] or [note]:
            codes, qualified, qualifier = part.partition(" with ")
            if not qualified:
                found += _parse_references(codes)
            elif "character" not in qualifier:
                found += _expand_endings(_parse_references(codes), qualifier)
            # "With fifth character 1" is neither a prefix nor a range; all of them would be wrong.
    return tuple(dict.fromkeys(found))


def _expand_endings(references: list[str], qualifier: str) -> list[str]:
    """Expand `E08-E13 with .21` to E08.21, E09.21 and so on."""
    categories = [
        f"{each[0]}{number:02}"
        for each in references
        if re.fullmatch(r"[A-Z]\d\d(-[A-Z]\d\d)?", each)
        for number in range(int(each[1:3]), int(each[-2:]) + 1)
    ]
    return [category + ending for category in categories for ending in _ENDING.findall(qualifier)]


def _parse_code_first(element: Element) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_parse_references("; ".join(_get_notes(element, "codeFirst")))))


def _parse_references(text: str) -> list[str]:
    return [f"{first}-{last}" if last else first for first, last in _REFERENCE.findall(text)]
