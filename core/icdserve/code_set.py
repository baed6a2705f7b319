"""A code set as its publisher gives it, whatever file it was read from."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

ICD10CM = "http://hl7.org/fhir/sid/icd-10-cm"
ICD9CM = "http://hl7.org/fhir/sid/icd-9-cm"
ICD10 = "http://hl7.org/fhir/sid/icd-10"

HAN = re.compile(r"[\u4e00-\u9fff]")
_NOT_PART_OF_CODE = re.compile(r"[\s.*-]")
_UNSPECIFIED = re.compile(r"unspecified|\bNOS\b|no especificad|未特指", re.IGNORECASE)
_PLAIN = re.compile(
    r"\b(?:without|uncomplicated|not intractable|accidental|displaced|sin)\b|不伴", re.IGNORECASE
)
_PARTICULAR = re.compile(r"\b(?:with|con)\b", re.IGNORECASE)
_OTHER = re.compile(r"\b(?:other|otr[oa]s?)\b|其他", re.IGNORECASE)
EXTENDED_LENGTH = 7
NATIONAL_LENGTH = 6
"""The Chinese tables extend ICD-10 to six characters, as in E11.900."""


def normalize_code(code: str) -> str:
    """One spelling for `e11.9`, `E119` and `E11.9-`, and for `+` and `†`."""
    return _NOT_PART_OF_CODE.sub("", code).upper().replace("†", "+").rstrip("+")


@dataclass(slots=True)
class Entry:
    code: str
    name: str
    billable: bool = True
    parent: str = ""
    """The next code up in the hierarchy, where the table has it."""
    extension: str = ""
    """The seventh character, if the code is its parent plus one."""
    terms: tuple[str, ...] = ()
    """Inclusion terms, and other names that the table lists."""
    excludes1: tuple[str, ...] = ()
    """Code prefixes (`E10`) and ranges (`O10-O16`), for this entry and all below it."""
    code_first: tuple[str, ...] = ()
    """In the same form: one of these must come with a manifestation (asterisk) code."""
    manifestation: bool = False
    provisional: bool = False
    """Whether it comes from a successor list, and no official table of its release is installed."""


type Replacements = dict[str, list[tuple[str, str]]]
"""By invalid code: valid codes, the default first, each with a pattern that selects it, or ""."""


@dataclass(frozen=True)
class Release:
    """One release of a merged code set."""

    codes: CodeSet
    replacements: Replacements
    """For each code that is billable only in other releases."""


@dataclass
class CodeSet:
    entries: list[Entry]
    """In the table's order, a parent before its children."""
    system: str = ""
    """The code system's URI, as FHIR names it."""
    release: str = ""
    valid_from: date | None = None
    valid_to: date | None = None
    releases: list[Release] = field(default_factory=list, repr=False)
    """Oldest first, if `entries` is the union of several."""
    by_code: dict[str, Entry] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.by_code = {entry.code: entry for entry in self.entries}

    def find(self, code: str) -> Entry | None:
        """The entry of a code in any letter case, with or without its dot."""
        return self.by_code.get(code) or self._by_key.get(normalize_code(code))

    def list_by_prefix(self, prefix: str) -> list[Entry]:
        """Return the entries whose codes start with `prefix`, sorted by code."""
        keys, key = self._sorted_keys, normalize_code(prefix)
        found = keys[bisect_left(keys, key) : bisect_left(keys, key + "\uffff")]
        return [self._by_key[each] for each in found]

    def children(self, code: str) -> list[Entry]:
        return self._children.get(code, [])

    def default_billable(self, code: str, phrase: str = "") -> str | None:
        """The billable code that a coder would take for `code`, knowing nothing more.

        That is the code itself if billable. For one that is incomplete or was since split, it is
        the unspecified child, and the initial encounter. None if the table has no such code.
        A `phrase` that names a child's side or stage leads to that child.
        """
        entry = self.find(code)
        if entry is None:
            return self._default_of_unlisted(normalize_code(code))
        while not entry.billable:
            if self.system == ICD10 and len(normalize_code(entry.code)) >= NATIONAL_LENGTH:
                return self._stand_in(entry)
            children = self.children(entry.code)
            if not children:
                return None
            entry = _named_by(phrase, entry, children) or _least_specific(children, entry.name)
        return entry.code

    def _stand_in(self, barred: Entry) -> str | None:
        """For a 灰码, a code of its subcategory whose name says nothing that its own does not."""
        if re.search("[和或、]", barred.name):
            return None  # Any one of its parts says more than the whole.
        characters = set(barred.name)
        fitting = [
            entry
            for entry in self.list_by_prefix(normalize_code(barred.code)[:4])
            if entry.billable and set(entry.name) <= characters
        ]
        return max(fitting, key=lambda entry: len(entry.name)).code if fitting else None

    def _default_of_unlisted(self, key: str) -> str | None:
        if len(key) < 3:
            return None
        if below := self.list_by_prefix(key):
            codes = {entry.code for entry in below}
            top = [entry for entry in below if entry.parent not in codes]
            return self.default_billable(_least_specific(top).code)
        if len(key) == EXTENDED_LENGTH and (cut := self.find(key[:-1])) and cut.billable:
            return cut.code  # The table has no seventh characters.
        if len(key) == EXTENDED_LENGTH and (stem := self.find(key[:-1].rstrip("X"))):
            # The stem was split after this code was given; the seventh character still holds.
            default = self.default_billable(stem.code)
            if (
                default
                and self.by_code[default].extension
                and default[:-1] + key[-1] in self.by_code
            ):
                return default[:-1] + key[-1]
        return None

    @cached_property
    def _by_key(self) -> dict[str, Entry]:
        return {normalize_code(entry.code): entry for entry in self.entries}

    @cached_property
    def _sorted_keys(self) -> list[str]:
        return sorted(self._by_key)

    @cached_property
    def _children(self) -> dict[str, list[Entry]]:
        children: dict[str, list[Entry]] = {}
        for entry in self.entries:
            children.setdefault(entry.parent, []).append(entry)
        return children


def _named_by(phrase: str, parent: Entry, children: list[Entry]) -> Entry | None:
    """The child whose every word beyond its parent's name is in the phrase."""
    if not phrase:
        return None
    said, inherited = _words(phrase) | {"unspecified"}, _words(parent.name)
    added = [(_words(child.name) - inherited, child) for child in children]
    named = [
        (len(words), child) for words, child in added if words - {"unspecified"} and words <= said
    ]
    return max(named, key=lambda each: each[0])[1] if named else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _least_specific(siblings: list[Entry], parent_name: str = "") -> Entry:
    """The sibling that says least; of equals, the first."""
    if siblings[0].extension == "A" and siblings[0].code[:-1] == siblings[-1].code[:-1]:
        return siblings[0]
    # Below "Other obesity", it is "Other obesity, not elsewhere classified" that says least.
    other = 1 if _OTHER.match(parent_name) else -2

    def vagueness(entry: Entry) -> tuple[int, bool]:
        score = (
            2 * len(_UNSPECIFIED.findall(entry.name))
            + 2 * len(_PLAIN.findall(entry.name))
            + any(term.endswith("NOS") for term in entry.terms)
            + other * len(_OTHER.findall(entry.name))
            - 2 * len(_PARTICULAR.findall(entry.name))
        )
        digits = entry.code.partition(".")[2]
        if len(normalize_code(entry.code)) >= NATIONAL_LENGTH and HAN.search(entry.name):
            # Chinese names leave "unspecified" out: .9 says it, and 00 ends the general code.
            return 2 * digits.startswith("9") + (digits[1:] == "00"), False
        return score, digits == "9"

    return max(siblings, key=vagueness)


@dataclass(frozen=True, slots=True)
class Synonym:
    """Words that stand for a code. Round brackets in `text` mark words that may be absent."""

    code: str
    text: str
    context: tuple[str, ...] = ()
    """If given, one of these words must occur nearby."""
