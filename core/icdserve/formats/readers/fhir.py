"""Read notes from FHIR R4 resources, alone or in a Bundle."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from icdserve.errors import InputError, LimitError
from icdserve.formats.binary import get_binary_format, read_binary_sections
from icdserve.formats.document import (
    Document,
    Reference,
    Sections,
    fit_section_limits,
    is_government_id,
    replace_surrogates,
)
from icdserve.formats.readers import content
from icdserve.formats.readers.attachments import read_attachment
from icdserve.formats.readers.fields import SETTING_OF_ENCOUNTER_CLASS, check_status
from icdserve.formats.readers.headers import read_context
from icdserve.formats.readers.section_codes import choose_section_name
from icdserve.note import MAX_CHARACTERS, Section

Resource = dict[str, Any]
MAX_ATTACHMENTS = 256
_MAX_NESTING = 8
_NOTE_TYPES = ("DocumentReference", "DiagnosticReport", "Composition", "Binary")
_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+")
_MIN_RENDITION_OVERLAP = 0.8


class _Attachment(NamedTuple):
    source_text: str
    """With its markup, and so with any struck text, which a plain rendition still has."""
    sections: Sections
    warnings: tuple[str, ...] = ()


def read_fhir_documents(resource: Resource, default_id: str) -> Iterator[Document]:
    """Yield the notes in `resource`. Resources of other types hold no note, and yield nothing."""
    entries = list(_flatten_bundle("", resource, 0))
    reader = _Reader(entries)
    linked = {id(source) for _, each in entries for source in reader.resolve_attachments(each)}
    notes = [(url, each) for url, each in entries if _is_note(each) and id(each) not in linked]
    for number, (url, note) in enumerate(notes, 1):
        fallback_id = f"{default_id}#{number}" if len(notes) > 1 else default_id
        yield reader.read_document(note, url, fallback_id)


def _flatten_bundle(url: str, resource: Resource, depth: int) -> Iterator[tuple[str, Resource]]:
    if resource.get("resourceType") != "Bundle":
        yield url, resource
        return
    if depth >= _MAX_NESTING:
        raise InputError(f"Bundles are nested deeper than the limit of {_MAX_NESTING}.")
    for entry in _get_objects(resource, "entry"):
        inner = _get_object(entry, "resource")
        yield from _flatten_bundle(_get_string(entry, "fullUrl"), inner, depth + 1)


def _is_note(resource: Resource) -> bool:
    if resource.get("resourceType") == "DiagnosticReport":  # A lab panel has only results.
        return bool(resource.get("presentedForm") or resource.get("conclusion"))
    return resource.get("resourceType") in _NOTE_TYPES


class _Reader:
    def __init__(self, entries: list[tuple[str, Resource]]) -> None:
        self._by_url: dict[str, Resource] = {}
        for url, resource in entries:
            for key in filter(None, (url, _get_link(resource))):
                self._by_url[key] = resource
        self._attachments: dict[int, _Attachment | InputError] = {}
        """By the `id()` of the source: one Binary may be linked many times, and is read once."""

    def read_document(self, note: Resource, url: str, fallback_id: str) -> Document:
        link = _get_link(note) or url
        encounters = _get_objects(_get_object(note, "context") or note, "encounter")
        encounter = encounters[0] if encounters else {}
        visit = self._resolve(_get_string(encounter, "reference"))
        encounter_class = _get_object(visit, "class")
        document = Document(
            _get_string(note, "id") or url or fallback_id,
            subject=self._build_reference(_get_object(note, "subject")),
            encounter=self._build_reference(encounter),
            source={"reference": link} if link else {},
            setting=SETTING_OF_ENCOUNTER_CLASS.get(_get_string(encounter_class, "code")),
            key=link or fallback_id,
        )
        patient = self._resolve(_get_string(_get_object(note, "subject"), "reference"))
        read_context(document, _get_context_values(note, patient, visit))
        if "entered-in-error" in (note.get("status"), note.get("docStatus")):
            urls = [_get_string(each, "url") for each in _get_attachments(note)]
        else:
            urls = [
                _get_string(_get_object(each, key), "reference")
                for each in _get_objects(note, "relatesTo")
                for key in ("target", "targetReference")
                if each.get("code") == "replaces"
            ]
        document.replaces = [self._get_key(each) for each in urls if each]
        return document.extract(self._read_sections, note, document.warnings)

    def resolve_attachments(self, note: Resource) -> list[Resource]:
        """Return each attachment of `note`, or the Binary that holds its data."""
        contained = {f"#{_get_string(r, 'id')}": r for r in _get_objects(note, "contained")}
        sources = {}
        for attachment in _get_attachments(note):
            url = "" if attachment.get("data") else _get_string(attachment, "url")
            binary = contained.get(url) or self._resolve(url)
            source = binary if binary.get("data") else attachment
            sources[id(source)] = source
        return list(sources.values())

    def _resolve(self, url: str) -> Resource:
        return self._by_url.get(url) or self._by_url.get(_make_relative(url), {})

    def _get_key(self, url: str) -> str:
        return _get_link(self._resolve(url)) or (
            url if url in self._by_url else _make_relative(url)
        )

    def _read_sections(self, note: Resource, warnings: list[str]) -> Sections:
        for key in ("status", "docStatus"):
            check_status(_get_string(note, key))
        if note["resourceType"] == "Composition":
            return fit_section_limits(_read_composition(note))
        sources = [note] if note["resourceType"] == "Binary" else self.resolve_attachments(note)
        if len(sources) > MAX_ATTACHMENTS:
            raise LimitError(f"The resource has over {MAX_ATTACHMENTS} attachments.")
        sections, errors = self._read_attachments(sources, warnings)
        conclusion = content.extract_text(_get_string(note, "conclusion"))
        if conclusion and not any(conclusion in section.text for section in sections):
            sections.append(Section(conclusion, "Conclusion"))
        if not sections:
            raise InputError(
                errors[0][1] if errors else "The resource has no attachment with data."
            )
        warnings += (f"Attachment {number} was not read. {error}" for number, error in errors)
        return fit_section_limits(sections)

    def _read_attachments(
        self, sources: list[Resource], warnings: list[str]
    ) -> tuple[list[Section], list[tuple[int, str]]]:
        """Return the sections of all but duplicate renditions, and (number, error) pairs."""
        kept: dict[int, _Attachment] = {}
        errors = []
        size = 0
        # The words of the attachments of a preferred type, and of the current type.
        preferred_words: set[str] = set()
        current_type: list[_Attachment] = []
        current_rank = -1
        for number, source in sorted(enumerate(sources, 1), key=lambda pair: _get_rank(pair[1])):
            if isinstance(attachment := self._read_attachment(source), InputError):
                errors.append((number, str(attachment)))
                continue
            text = "\n".join(section.text for section in attachment.sections)
            if _get_rank(source) != current_rank:
                for each in current_type:
                    preferred_words |= _find_words(each.source_text[: 2 * MAX_CHARACTERS])
                    preferred_words |= _find_words(" ".join(s.text for s in each.sections))
                current_type, current_rank = [], _get_rank(source)
            if (size := size + len(text)) > len(content.KINDS) * MAX_CHARACTERS:
                raise LimitError(f"The attachments have over {MAX_CHARACTERS:,} characters.")
            if not _is_rendition(text, preferred_words) and attachment not in current_type:
                kept[number] = attachment
                warnings += attachment.warnings
                current_type.append(attachment)
        return [section for number in sorted(kept) for section in kept[number].sections], errors

    def _read_attachment(self, source: Resource) -> _Attachment | InputError:
        if id(source) not in self._attachments:
            try:
                self._attachments[id(source)] = _decode_attachment(source)
            except InputError as error:
                self._attachments[id(source)] = error
        return self._attachments[id(source)]

    def _build_reference(self, reference: Resource) -> Reference:
        """Return only the link or identifier, so that a patient's name stays out of results."""
        if link := _get_string(reference, "reference"):
            # A `urn:uuid:` link is meaningless outside its Bundle.
            if link.startswith("urn:"):
                link = _get_link(self._resolve(link)) or link
            return {} if link.startswith("#") else {"reference": link}
        identifier = _get_object(reference, "identifier")
        system, value = _get_string(identifier, "system"), _get_string(identifier, "value")
        if not value or is_government_id(value, system):
            return {}
        return {"identifier": {"system": system, "value": value} if system else {"value": value}}


def _get_context_values(note: Resource, patient: Resource, visit: Resource) -> dict[str, str]:
    """Return the context that `note`, and its `patient` and `visit` in the same Bundle, give."""
    note_type = _get_object(note, "type") or _get_object(note, "code")
    coding = next(iter(_get_objects(note_type, "coding")), {})
    names = (
        _get_string(coding, "code"),
        _get_string(coding, "display"),
        _get_string(note_type, "text"),
    )
    times = (_get_string(note, key) for key in ("date", "effectiveDateTime", "issued"))
    period = _get_object(visit, "period") or _get_object(_get_object(note, "context"), "period")
    return {
        "birth_date": _get_string(patient, "birthDate"),
        "sex": _get_string(patient, "gender"),
        "note_type": " ".join(names),
        "written_at": next(filter(None, times), ""),
        "admission_date": _get_string(period, "start"),
        "discharge_date": _get_string(period, "end"),
    }


def _decode_attachment(source: Resource) -> _Attachment:
    if not (data := _get_string(source, "data")):
        if source.get("url"):
            raise InputError(
                "The attachment is only a URL, which is never fetched. Send the note inline in "
                "attachment.data, or its Binary in the same Bundle."
            )
        raise InputError("The resource has no attachment with data.")
    media_type = _get_media_type(source)
    if format := get_binary_format(media_type):
        warnings: list[str] = []
        sections = read_binary_sections(content.decode_base64(data), format, warnings)
        return _Attachment(sections[0].text, sections, tuple(warnings))
    text = content.decode_attachment(content.decode_base64(data), media_type)
    return _Attachment(text, read_attachment(text, media_type))


def _read_composition(parent: Resource, depth: int = 0) -> Iterator[Section]:
    """Yield the narrative of each section, with that of its subsections inside it."""
    if depth >= _MAX_NESTING:
        raise InputError(f"Sections are nested deeper than the limit of {_MAX_NESTING}.")
    for section in _get_objects(parent, "section"):
        codings = _get_objects(_get_object(section, "code"), "coding")
        code = _get_string(codings[0], "code") if codings else ""
        markup = _get_string(_get_object(section, "text"), "div")
        parts = [content.extract_text(markup, "html") if markup else ""]
        parts += (f"{each.name}\n{each.text}" for each in _read_composition(section, depth + 1))
        name = choose_section_name(code, _get_string(section, "title"))
        yield Section("\n".join(parts).strip(), name)


def _find_words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _is_rendition(text: str, preferred_words: set[str]) -> bool:
    if not preferred_words:
        return False
    words = _find_words(text)
    return len(words & preferred_words) >= _MIN_RENDITION_OVERLAP * len(words)


def _get_attachments(note: Resource) -> list[Resource]:
    attachments = [_get_object(each, "attachment") for each in _get_objects(note, "content")]
    return attachments + _get_objects(note, "presentedForm")


def _get_media_type(source: Resource) -> str:
    return _get_string(source, "contentType") or "text/plain"


def _get_rank(source: Resource) -> int:
    return (*content.KINDS, None).index(content.get_content_kind(_get_media_type(source)[:500]))


def _get_link(resource: Resource) -> str:
    id = _get_string(resource, "id")
    return f"{_get_string(resource, 'resourceType')[:100]}/{id[:1100]}" if id else ""


def _make_relative(url: str) -> str:
    """Return `Binary/1` for `https://host/fhir/Binary/1/_history/2`."""
    return "/".join(url.partition("/_history/")[0].rsplit("/", 2)[-2:])


def _get_string(resource: Resource, key: str) -> str:
    value = resource.get(key)
    return replace_surrogates(value).strip() if isinstance(value, str) else ""


def _get_object(resource: Resource, key: str) -> Resource:
    return value if isinstance(value := resource.get(key), dict) else {}


def _get_objects(resource: Resource, key: str) -> list[Resource]:
    value = resource.get(key)
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, dict)]
