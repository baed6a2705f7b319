"""Represent a note as read from an input: its text and metadata, or why it is unreadable."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from icdserve.errors import InputError
from icdserve.note import MAX_SECTION_NAME, MAX_SECTIONS, Note, Options, Section, Setting
from icdserve.note_context import NO_CONTEXT, NoteContext

Reference = dict[str, Any]
"""A FHIR Reference."""
Sections = tuple[Section, ...]
_SSN = re.compile(r"\d{3}-\d\d-\d{4}")
_GOVERNMENT_SYSTEM = re.compile(r"2\.16\.840\.1\.113883\.4\.(?:1|3|330)\b|/sid/(?:us-ssn|passport)")


@dataclass(slots=True)
class Document:
    """A note with its metadata. If `error` is set, it is reported and not coded."""

    id: str
    sections: Sections = ()
    error: str = ""
    extracted: bool = False
    """Whether the text differs from the input, so that the result must include it."""
    subject: Reference = field(default_factory=dict)
    encounter: Reference = field(default_factory=dict)
    source: Reference = field(default_factory=dict)
    setting: Setting | None = None
    service_date: date | None = None
    warnings: list[str] = field(default_factory=list)
    """Descriptions of the parts of the input that were not read. They become flags."""
    location: str = ""
    """The file and row. Logs name it in place of an id, which a broken row may fill with text."""
    is_input_incomplete: bool = False
    """Whether the `error` is that of a file or sheet, and stands for any number of notes."""
    line_number: int | None = None
    """Set if the document is one numbered line of the note with its id."""
    key: str = ""
    """Identifies the document within its source system, for `replaces`."""
    replaces: list[str] = field(default_factory=list)
    """The keys of the documents that this one replaces; its own key means earlier versions."""
    context: NoteContext = NO_CONTEXT
    overrides_options: bool = False
    """Whether `setting` and `service_date` take precedence over the request's, as in JSON."""
    procedures: list[str] = field(default_factory=list)
    parts: list[Document] = field(default_factory=list)
    """The notes, if the document stands for an encounter."""

    @property
    def note(self) -> Note:
        """The text and id, as the coder takes them."""
        return Note(self.sections, self.id, self.context)

    def resolve_options(self, defaults: Options) -> Options:
        """Return `defaults` combined with this document's setting and service date."""
        if not (self.setting or self.service_date):
            return defaults
        first, second = (self, defaults) if self.overrides_options else (defaults, self)
        return replace(
            defaults,
            setting=first.setting or second.setting,
            service_date=first.service_date or second.service_date,
        )

    def extract(self, read: Callable[..., Sections], *arguments: object) -> Document:
        """Set `sections` to `read(*arguments)`, or `error` to its `InputError`; return self."""
        try:
            self.sections, self.extracted = read(*arguments), True
        except InputError as error:
            self.error = str(error)
        return self


def group_by_options(documents: list[Document], defaults: Options) -> dict[Options, list[int]]:
    """Return the indices of `documents` for each distinct set of options."""
    indices: dict[Options, list[int]] = {}
    for index, document in enumerate(documents):
        indices.setdefault(document.resolve_options(defaults), []).append(index)
    return indices


def fit_section_limits(sections: Iterable[Section]) -> Sections:
    """Drop empty `sections`, truncate their names, and join them if there are too many."""
    kept = [Section(each.text, each.name[:MAX_SECTION_NAME]) for each in sections if each.text]
    if len(kept) > MAX_SECTIONS:
        parts = (f"{each.name}:\n{each.text}" if each.name else each.text for each in kept)
        return (Section("\n\n".join(parts)),)
    return tuple(kept)


def build_reference(kind: str, value: str, system: str = "") -> Reference:
    """Return a link if `value` is like `Patient/12`, or else an identifier in `system`."""
    if not (value := value.strip()):
        return {}
    if value.startswith(f"{kind}/"):
        return {"reference": value}
    identifier = {"system": system, "value": value} if system else {"value": value}
    return {"type": kind, "identifier": identifier}


def get_reference_value(reference: Reference) -> str:
    """Return the id in the link of `reference`, or the value of its identifier; "" if neither."""
    link = reference.get("reference", "").partition("/_history/")[0]
    return str(link.rpartition("/")[2] or reference.get("identifier", {}).get("value", ""))


def is_government_id(value: str, system: str) -> bool:
    """Return whether an identifier is a Social Security, driver's licence or passport number."""
    return bool(_SSN.fullmatch(value.strip()) or _GOVERNMENT_SYSTEM.search(system))


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates in `text`, which no encoding can write."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
