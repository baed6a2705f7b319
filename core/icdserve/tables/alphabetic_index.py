"""Convert the ICD-10-CM Alphabetic Index and its neoplasm and drug tables to phrases."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import islice, product
from xml.etree.ElementTree import Element

from icdserve.errors import InputError
from icdserve.spreadsheets.records import Record

CSV_COLUMNS = {
    "level": ["Level"],
    "title": ["Term"],
    "code": ["Code"],
    "see": ["See"],
    "modifiers": ["NonEssModif"],
}
_MAX_SPELLINGS = 8
_MAX_INHERITED_SUBTERMS = 12
"""A `see` reference inherits the subterms of its target, if there are at most this many."""
_CODE = re.compile(r"\b[A-Z][0-9A-Z]{2}(?:\.[0-9A-Z]*)?")
_BRACKETED = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
_NEC_OR_NOS = re.compile(r"\b(?:NEC|NOS)\b")
_KINDS = re.compile(r"(?<= )(?:disease|syndrome)(?:, [a-z]+)+ or [a-z]+$")
_EITHER = re.compile(r"[\w'-]+ or [\w'-]+")
_EQUIVALENT_WORDS = [
    {"tooth", "teeth"},
    {"foot", "feet"},
    {"kidney", "renal"},
    {"heart", "cardiac"},
    {"liver", "hepatic"},
    {"lung", "pulmonary"},
    {"brain", "cerebral"},
    {"stomach", "gastric"},
    {"due to", "caused by"},
]
# What notes call each column of the neoplasm and drug tables, by its heading. The first wording
# is the one that `see` references use.
_COLUMNS = {
    "malignant primary": ("malignant", "malignant neoplasm", "cancer", "carcinoma"),
    "malignant secondary": ("secondary", "secondary malignant neoplasm", "metastasis"),
    "ca in situ": ("in situ", "carcinoma in situ"),
    "benign": ("benign", "benign neoplasm", "benign tumor"),
    "uncertain behavior": ("uncertain behavior", "neoplasm of uncertain behavior"),
    "unspecified behavior": ("unspecified behavior", "neoplasm", "tumor"),
    "poisoning accidental (unintentional)": ("", "(accidental) poisoning", "(accidental) overdose"),
    "poisoning intentional self-harm": ("", "intentional poisoning", "intentional overdose"),
    "poisoning assault": ("", "poisoning by assault"),
    "poisoning undetermined": ("", "poisoning of undetermined intent"),
    "adverse effect": ("", "adverse effect", "side effect"),
    "underdosing": ("", "underdosing"),
}


@dataclass(slots=True)
class Term:
    """A node of the index: a main term or a subterm."""

    spellings: list[str]
    modifiers: list[str]
    """Nonessential modifiers, each in parentheses."""
    codes: list[str] = field(default_factory=list)
    see: str = ""
    cells: dict[str, str] = field(default_factory=dict)
    """A table's codes by column heading."""
    children: list[Term] = field(default_factory=list)

    @classmethod
    def parse(cls, title: str, codes: str, see: str) -> Term:
        """Build a term from the text of its `title`, its `codes` and its `see` reference."""
        modifiers = [
            f"({' '.join(re.sub('[()]', ' ', each).split())})" for each in _BRACKETED.findall(title)
        ]
        words = re.sub("[()]", " ", _NEC_OR_NOS.sub("", _BRACKETED.sub(" ", title)))
        return cls(_expand_spellings(words), modifiers, _CODE.findall(codes), see.strip())

    @property
    def size(self) -> int:
        """The number of descendants."""
        return sum(1 + child.size for child in self.children)


def parse_xml_terms(root: Element) -> list[Term]:
    """Return the main terms under the `root` of an official XML index."""
    headings = {
        head.get("col"): " ".join((head.text or "").lower().split())
        for head in root.iterfind("indexHeading/head")
    }

    def parse_term(element: Element) -> Term:
        title = element.find("title")
        term = Term.parse(
            " ".join(title.itertext()) if title is not None else "",
            " ".join(
                each.text or "" for each in element if each.tag in ("code", "manif", "subcat")
            ),
            element.findtext("see", ""),
        )
        for cell in element.findall("cell"):
            heading = headings.get(cell.get("col"), "")
            if heading in _COLUMNS and (code := _CODE.search(cell.text or "")):
                term.cells[heading] = code[0]
        term.children = [parse_term(child) for child in element.findall("term")]
        return term

    return [parse_term(element) for element in root.iter("mainTerm")]


def parse_record_terms(records: Iterable[Record], name: str) -> list[Term]:
    """Rebuild the term tree from the level and order of the `records` of the file `name`."""
    main_terms: list[Term] = []
    path: list[Term] = []
    for row, fields, _ in records:
        if not fields["level"].strip().isdecimal():
            raise InputError(f"{name}, {row.location}: the level is not a whole number.")
        title = f"{fields['title']} {fields.get('modifiers', '')}"
        term = Term.parse(title, fields["code"], fields.get("see", ""))
        del path[int(fields["level"]) :]
        (path[-1].children if path else main_terms).append(term)
        path.append(term)
    return main_terms


def generate_phrases(main_terms: list[Term]) -> Iterator[tuple[str, str]]:
    """Yield a (code, phrase) pair for each spelling of each path under `main_terms`."""
    by_spelling: dict[str, list[Term]] = {}
    for term in main_terms:
        for spelling in _get_lookup_keys(term):
            by_spelling.setdefault(spelling, []).append(term)

    def walk(term: Term, path: list[Term], follow: bool) -> Iterator[tuple[str, str]]:
        """Yield the pairs under `term`. `path` ends in `term` unless a `see` reference led here."""
        for code in term.codes:
            yield from ((code, phrase) for phrase in _join_path(path))
        for heading, code in term.cells.items():
            sites = path[1:] if path[0].spellings[0] == "Neoplasm" else path
            for wording in _COLUMNS[heading][1:]:
                yield from ((code, f"{wording} {site}".strip()) for site in _join_path(sites))
        if follow and not term.codes and (target := _resolve_reference(term.see, by_spelling)):
            if term.children or target.size > _MAX_INHERITED_SUBTERMS:
                target = Term([], [], target.codes, cells=target.cells)
            yield from walk(target, path, follow=False)
        for child in term.children:
            yield from walk(child, [*path, child], follow)

    for term in main_terms:
        yield from walk(term, [term], follow=True)


def _expand_spellings(title: str) -> list[str]:
    """Split `Abdomen, abdominal` or `acute or subacute` in two; `Pain, hip` stays one."""
    title = " ".join(title.split()).strip(" ,")
    if choice := _KINDS.search(title) or _EITHER.search(title):
        before, after = title[: choice.start()], title[choice.end() :]
        words = re.split(", | or ", choice[0])
        return [each for word in words for each in _expand_spellings(before + word + after)]
    first, *others = [part.strip() for part in title.split(",")]
    stem, _, last = first.rpartition(" ")
    alternatives = [first]
    while others:
        if _is_variant(first.lower(), others[0].lower()):
            alternatives.append(others.pop(0))
        elif _is_variant(last.lower(), others[0].lower()):  # "Cloudy antrum, antra"
            alternatives.append(f"{stem} {others.pop(0)}")
        else:
            break
    return [" ".join([each, *others]).strip() for each in alternatives]


def _is_variant(first: str, other: str) -> bool:
    if {first, other} in _EQUIVALENT_WORDS:
        return True
    if first.count(" ") != other.count(" "):
        return False
    stem = first[: max(3, len(first) // 2)]
    return (len(stem) >= 3 and other.startswith(stem)) or SequenceMatcher(
        None, first, other
    ).ratio() >= 0.8


def _join_path(path: list[Term]) -> Iterator[str]:
    modifiers = dict.fromkeys(each for term in path for each in term.modifiers)
    for words in islice(product(*(term.spellings for term in path)), _MAX_SPELLINGS):
        yield " ".join(filter(None, (*words, *modifiers)))


def _get_lookup_keys(term: Term) -> set[str]:
    keys = [spelling.lower() for spelling in term.spellings]
    return {*keys, " ".join(keys)}


def _resolve_reference(see: str, by_spelling: dict[str, list[Term]], hops: int = 3) -> Term | None:
    """Return the term that `see` names, or None for a reference like `Injury, by site`."""
    if not see or not hops:
        return None
    words = _NEC_OR_NOS.sub("", _BRACKETED.sub("", see)).lower()
    parts = [" ".join(each.split()) for each in words.split(",")]
    for length in range(len(parts), 0, -1):
        for main_term in by_spelling.get(" ".join(parts[:length]), ()):
            if target := _find_subterm(main_term, parts[length:]):
                if target.see and not target.codes:
                    return _resolve_reference(target.see, by_spelling, hops - 1)
                return target
    return None


def _find_subterm(term: Term, parts: list[str]) -> Term | None:
    if not parts:
        return term
    for heading, code in term.cells.items():
        if parts == [_COLUMNS[heading][0]]:
            return Term([], [], [code])
    for child in term.children:
        keys = _get_lookup_keys(child)
        for length in range(len(parts), 0, -1):
            if " ".join(parts[:length]) in keys and (found := _find_subterm(child, parts[length:])):
                return found
    # References shorten titles: "Fracture, carpal" for "Fracture, carpal bone".
    longer = [each for each in term.children if each.spellings[0].startswith(f"{parts[0]} ")]
    return _find_subterm(longer[0], parts[1:]) if len(longer) == 1 else None
