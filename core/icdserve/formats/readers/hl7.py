"""Read notes from HL7 v2 messages: MDM documents and ORU reports."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

from icdserve.errors import InputError, LimitError
from icdserve.formats.binary import get_binary_format, read_binary_sections
from icdserve.formats.document import (
    Document,
    Reference,
    Sections,
    build_reference,
    fit_section_limits,
    is_government_id,
)
from icdserve.formats.readers import content
from icdserve.formats.readers.attachments import read_attachment
from icdserve.formats.readers.headers import read_context
from icdserve.formats.readers.hl7_segments import (
    MAX_SEGMENTS,
    Message,
    Segment,
    get_control_id,
    split_messages,
)
from icdserve.note import Section, Setting

_TEXT_TYPES = ("TX", "FT", "ST", "")
_UNREAD_TYPES = ("RP", "CE", "CWE", "CF")
_RESULT_STATUSES = frozenset("ABCDFINOPRSUVWX")
_WITHDRAWN_RESULT_STATUSES = ("D", "W", "X")
_SETTING_OF_PATIENT_CLASS: dict[str, Setting] = {
    "I": "inpatient",
    "O": "outpatient",
    "E": "outpatient",
}
_GOVERNMENT_ID_TYPES = ("SS", "SSN", "DL", "PPN")
_NEW_VERSION_EVENTS = ("T04", "T08")
_REPLACEMENT_EVENTS = ("T09", "T10")
_MAX_ID_FIELD_CHARACTERS = 500
_ATTACHMENT_MENTION = re.compile(r"attach|\bpdf\b|enclosed|scanned|附件", re.IGNORECASE)
_MAX_COVER_TEXT_CHARACTERS = 100


class _Part(NamedTuple):
    heading: str
    media_type: str
    """Set for base64 data, and empty for a line of text."""
    value: str
    is_comment: bool = False


def read_hl7_documents(lines: Iterable[str], stem: str, is_raw: bool) -> Iterator[Document]:
    """Yield the notes of each message in `lines`; `stem` starts a missing id.

    `is_raw` means that `lines` are in `RAW_ENCODING`, and each message names its own encoding.
    """
    for number, message_lines in enumerate(split_messages(lines), 1):
        fallback_id = f"{stem}#{number}"
        try:
            yield from _Reader(Message(message_lines, is_raw)).read_documents(fallback_id)
        except InputError as error:
            yield Document(get_control_id(message_lines[0]) or fallback_id, error=str(error))


class _Reader:
    def __init__(self, message: Message) -> None:
        self._message = message
        self._header = message.segments[0]
        self._type, self._event = message.split_components(self._header.get_field(9).strip())[:2]
        self._unattached_comment_count = 0

    def read_documents(self, fallback_id: str) -> Iterator[Document]:
        if self._type not in ("MDM", "ORU"):
            raise InputError(
                f"The message is of type {self._type[:3]!r}; only MDM and ORU hold notes."
            )
        reports = self._split_reports("TXA" if self._type == "MDM" else "OBR")
        # An order with only numeric results is not a note.
        with_text = [each for each in reports if any(map(_has_text_type, each))]
        control_id = self._header.get_field(10)[:_MAX_ID_FIELD_CHARACTERS] or fallback_id
        for number, segments in enumerate(with_text or reports[:1], 1):
            default_id = f"{control_id}#{number}" if len(with_text) > 1 else control_id
            yield self._read_report(segments, default_id)

    def _split_reports(self, first_segment_name: str) -> list[list[Segment]]:
        """Return the segments of each report, preceded by those of its patient and visit."""
        context: dict[str, Segment] = {}
        reports: list[list[Segment]] = []
        report: list[Segment] | None = None
        for segment in self._message.segments:
            name = segment[0]
            if name == "PID":
                context, report = {}, None
            if name in ("PID", "PV1"):
                context[name] = segment
            elif name == first_segment_name or (name == "OBX" and report is None):
                reports.append(report := [*context.values(), segment])
            elif name in ("OBX", "NTE") and report is not None:
                report.append(segment)
            elif name == "NTE" and segment.get_field(3):
                self._unattached_comment_count += 1
        return reports or [list(context.values())]

    def _read_report(self, segments: list[Segment], default_id: str) -> Document:
        by_name = {segment[0]: segment for segment in segments}

        def get_field(name: str, number: int) -> str:
            return by_name.get(name, Segment()).get_field(number)[:_MAX_ID_FIELD_CHARACTERS].strip()

        own_id = self._parse_id(get_field("TXA", 12), get_field("OBR", 3), get_field("OBR", 2))
        document = Document(
            own_id or default_id,
            subject=self._parse_reference("Patient", get_field("PID", 3), get_field("PID", 2)),
            encounter=self._parse_reference(
                "Encounter", get_field("PV1", 19), get_field("PID", 18)
            ),
            source=build_reference("DocumentReference", own_id),
            setting=_SETTING_OF_PATIENT_CLASS.get(get_field("PV1", 2)[:2].rstrip("^").upper()),
        )

        def get_value(name: str, *numbers: int) -> str:
            values = (self._message.split_components(get_field(name, n))[0] for n in numbers)
            return next(filter(None, (value.strip('"') for value in values)), "")

        type_code, type_name = self._message.split_components(get_field("TXA", 2))[:2]
        sex = get_value("PID", 8)
        context = {
            "birth_date": get_value("PID", 7),
            "sex": "" if sex in ("A", "N") else sex,  # Ambiguous, not applicable.
            "note_type": f"{type_code} {type_name}".strip()
            or get_field("OBR", 4).replace("^", " "),
            "written_at": get_value("TXA", 4, 6, 7) or get_value("OBR", 7, 22),
            "admission_date": get_value("PV1", 44),
            "discharge_date": get_value("PV1", 45),
        }
        read_context(document, context)
        # The orders of one requisition may share a number, so the service is part of the key.
        scope = f"hl7|{document.subject}|{get_field('OBR', 4)}"
        document.key = f"{scope}|{own_id}" if own_id else ""
        if self._event == "T11" or get_field("TXA", 19) == "CA" or get_field("OBR", 25) == "X":
            document.error = "The document is marked cancelled, so it is not coded."
        elif get_field("TXA", 19) == "OB":
            document.error = "The document is marked obsolete, so it is not coded."
        is_withdrawn = bool(document.error)
        if not is_withdrawn:
            document.extract(self._read_sections, segments, document.warnings)
        result_status = get_field("OBR", 25)
        is_new_version = self._event in _NEW_VERSION_EVENTS or result_status == "C"
        if own_id and (is_withdrawn or (is_new_version and document.sections)):
            document.replaces.append(document.key)
        if own_id and result_status == "P":
            document.key += "|preliminary"
        elif own_id and (is_withdrawn or (result_status in ("C", "F") and document.sections)):
            document.replaces.append(f"{document.key}|preliminary")
        parent_id = self._parse_id(get_field("TXA", 13))
        if parent_id and self._event in _REPLACEMENT_EVENTS:
            document.replaces.append(f"{scope}|{parent_id}")
        return document

    def _read_sections(self, segments: list[Segment], warnings: list[str]) -> Sections:
        parts = list(self._read_parts(segments, warnings))
        sections: list[Section] = []
        errors: list[InputError] = []
        has_body = False
        for (heading, media_type), group in groupby(parts, lambda part: part[:2]):
            values = [part.value for part in group]
            kind = content.get_content_kind(media_type)
            if not media_type:
                sections.append(
                    Section(content.extract_text("\n".join(values).strip("\n")), heading)
                )
            elif kind:
                data = _join_base64(values, separate_pieces=kind == "text")
                text = content.decode_attachment(data, media_type, self._message.charset)
                sections += (
                    Section(s.text, s.name or heading) for s in read_attachment(text, media_type)
                )
            else:
                try:
                    format = get_binary_format(media_type) or content.require_content_kind(
                        media_type
                    )
                    sections += read_binary_sections(_join_base64(values, False), format, warnings)
                    has_body = True
                except InputError as error:
                    errors.append(error)
        if errors:
            _report_unreadable(errors[0], has_body, parts, sections, warnings)
        if not any(section.text.strip() for section in sections):
            raise InputError("The message has no text: no OBX of type TX, FT, ST or ED holds any.")
        if self._unattached_comment_count:
            warnings.append("An NTE comment outside the document was not read.")
        warnings[:] = dict.fromkeys(warnings)
        return fit_section_limits(sections)

    def _read_parts(self, segments: list[Segment], warnings: list[str]) -> Iterator[_Part]:
        message = self._message
        heading, is_withdrawn = "", False
        for segment in segments:
            if segment[0] == "NTE" and not is_withdrawn:
                yield _Part(heading, "", self._read_comment(segment), is_comment=True)
            if segment[0] != "OBX":
                continue
            value_type = segment.get_field(2)
            fields, status = _locate_value(segment)
            if is_withdrawn := status in _WITHDRAWN_RESULT_STATUSES:
                continue
            heading = message.unescape(message.split_components(segment.get_field(3))[1])
            if value_type in _TEXT_TYPES:
                yield _Part(
                    heading, "", message.unescape_text(message.field_separator.join(fields))
                )
            elif value_type == "ED":
                yield from self._read_encapsulated(heading, message.field_separator.join(fields))
            elif value_type in _UNREAD_TYPES and segment.get_field(5):
                warnings.append(f"An OBX of type {value_type} was not read.")
            if "\n" in segment[-1] and len(segment) > 5 + len(fields):
                warnings.append("A line after the end of an OBX is no segment, and was not read.")

    def _read_comment(self, segment: Segment) -> str:
        """Return NTE-3, continued through any fields that are words and not codes or names."""
        fields = [segment.get_field(3)]
        for field in islice(segment, 4, None):
            if self._message.component_separator in field or not re.search("[a-z ]|[^ -~]", field):
                break
            fields.append(field)
        return self._message.unescape_text(self._message.field_separator.join(fields))

    def _read_encapsulated(self, heading: str, value: str) -> Iterator[_Part]:
        message = self._message
        for repetition in value.split(message.repetition_separator):
            components = [*repetition.split(message.component_separator, 4), "", "", "", ""]
            _, data_type, subtype, encoding, data = components[:5]
            data, media_type = message.unescape(data), (subtype or data_type or "plain")[:100]
            if encoding.upper() in ("HEX", "BASE64"):
                data = data.partition(message.component_separator)[0]
                is_hex = encoding.upper() == "HEX"
                yield _Part(heading, media_type, _convert_hex_to_base64(data) if is_hex else data)
            else:
                # An unescaped repetition separator in the text leaves no components before it.
                has_components = message.component_separator in repetition
                yield _Part(heading, "", data if has_components else message.unescape(repetition))

    def _parse_id(self, *fields: str) -> str:
        """Return the first entity identifier in `fields`."""
        for field in fields:
            components = self._message.split_components(field)
            # Some senders leave the first component of a document number empty.
            if value := components[0] or (components[2] if self._type == "MDM" else ""):
                return self._message.unescape(value).strip()
        return ""

    def _parse_reference(self, resource_type: str, *fields: str) -> Reference:
        """Return the first identifier in `fields` that is not a government id."""
        message = self._message
        for repetition in (
            r for field in fields for r in field.split(message.repetition_separator)
        ):
            value, _, _, authority, id_type = message.split_components(repetition)[:5]
            assigner, _, rest = authority.partition(message.subcomponent_separator)
            system = f"urn:oid:{oid[0]}" if (oid := re.match(r"\d+(\.\d+)+", rest)) else ""
            is_government_type = id_type in _GOVERNMENT_ID_TYPES or assigner in (
                "SSA",
                "SSN",
                "USSSA",
            )
            if is_government_type or is_government_id(value, system):
                continue
            if reference := build_reference(resource_type, message.unescape(value), system):
                if assigner.strip() and "identifier" in reference:
                    reference["identifier"]["assigner"] = {"display": message.unescape(assigner)}
                return reference
        return {}


def _has_text_type(segment: Segment) -> bool:
    return segment[0] == "NTE" or (
        segment[0] == "OBX" and segment.get_field(2) in (*_TEXT_TYPES, "ED")
    )


def _locate_value(segment: Segment) -> tuple[list[str], str]:
    """Return the fields that hold the value of an OBX, and its result status (OBX-11).

    An unescaped field separator in the text shifts the later fields, so the status is searched for.
    """
    status = segment.get_field(11).partition("\n")[0].rstrip()
    is_aligned = status in _RESULT_STATUSES
    # Only a short string has units and a reference range.
    if segment.get_field(2) not in ("TX", "FT", "ED", "") and is_aligned:
        return [segment.get_field(5)], status
    fields = [segment.get_field(5)]
    empty_count = 0
    for number in range(6, len(segment)):
        field = segment[number].partition("\n")[0] if empty_count else segment[number]
        if field.rstrip() in _RESULT_STATUSES and (empty_count or number == 11):
            if is_aligned and number < 11:
                continue  # An abnormal flag.
            return fields, field.rstrip()
        if not segment.get_field(number):
            empty_count += 1
        elif empty_count < 3:
            fields.append(segment[number])
            empty_count = 0
    return fields, ""


def _report_unreadable(
    error: InputError,
    has_body: bool,
    parts: list[_Part],
    sections: list[Section],
    warnings: list[str],
) -> None:
    """Raise the `error` of an attachment if that is the note itself; otherwise warn."""
    text = " ".join(section.text for section in sections).strip()
    is_cover = len(text) <= _MAX_COVER_TEXT_CHARACTERS and _ATTACHMENT_MENTION.search(text)
    has_body = has_body or any(
        content.get_content_kind(part.media_type) if part.media_type else not part.is_comment
        for part in parts
    )
    if is_cover or not (text and has_body):
        raise error
    warnings.append(f"An attachment was not read. {error}")


def _convert_hex_to_base64(data: str) -> str:
    try:
        return b64encode(bytes.fromhex(data)).decode()
    except ValueError:
        raise InputError("The note's data is not valid hex.") from None


def _join_base64(chunks: list[str], separate_pieces: bool) -> bytes:
    """Decode base64 that spans segments. Padding ends a piece that was encoded separately."""
    data = "".join(chunks)
    if data.count("=") > 2 * MAX_SEGMENTS:
        raise LimitError(f"The note's base64 data has over {MAX_SEGMENTS:,} pieces.")
    pieces = re.findall(r"[^=]+=*", data)
    return (b"\n" if separate_pieces else b"").join(map(content.decode_base64, pieces))
