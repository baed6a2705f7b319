"""Parse request bytes one note at a time, so that a malformed note fails no other.

Fields are counted before protobuf parses them: 16 MiB can hold millions of empty notes or sections.
"""

from typing import NamedTuple

from google.protobuf.message import DecodeError, Message

from icdserve.encounter import MAX_NOTES, MAX_PROCEDURES, Encounter, check_section_count
from icdserve.errors import InputError, LimitError
from icdserve.note import MAX_SECTIONS, Note
from icdserve.result import Result
from icdserve.rpc import messages
from icdserve.v1 import coder_pb2 as pb

_MAX_OTHER_FIELDS = 8
_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_MALFORMED_ERROR = "The message is not valid protobuf, or has text that is not valid UTF-8."
_TOO_MANY_NOTES_ERROR = (
    f"The batch has too many notes; the limit is {messages.MAX_BATCH_NOTES}. Split it."
)
_ENCOUNTER_LIMIT_ERROR = (
    f"The encounter is over the limit of {MAX_NOTES:,} notes or {MAX_PROCEDURES} procedures."
)
_TOO_MANY_SECTIONS_ERROR = (
    f"The note has too many sections; the limit is {MAX_SECTIONS}. Join some of them."
)


class Request(NamedTuple):
    """A unary, batch, stream or encounter request, which share their field numbers."""

    notes: list[bytes]
    options: pb.Options
    bulk: bool

    @property
    def note(self) -> bytes:
        return b"".join(self.notes)


def parse_request(message: object) -> Request:
    """Parse the options of `message`, and split off each note's bytes. Raises InputError."""
    return _build_request(_split_fields(message, messages.MAX_BATCH_NOTES, _TOO_MANY_NOTES_ERROR))


def parse_encounter_request(message: object) -> tuple[Request, Encounter]:
    """Parse the serialized `CodeEncounterRequest` in `message`. Raises InputError."""
    fields = _split_fields(message, MAX_NOTES + MAX_PROCEDURES, _ENCOUNTER_LIMIT_ERROR)
    request, notes, section_count = _build_request(fields), [], 0
    for note in map(parse_note, request.notes):
        check_section_count(section_count := section_count + len(note.sections))
        notes.append(note)
    try:
        id = fields.get(pb.CodeEncounterRequest.ID_FIELD_NUMBER, [b""])[-1].decode()
        procedures = fields.get(pb.CodeEncounterRequest.PROCEDURES_FIELD_NUMBER, [])
        return request, Encounter.of(notes, id, [code.decode() for code in procedures])
    except UnicodeDecodeError:
        raise InputError(_MALFORMED_ERROR) from None


def _build_request(fields: dict[int, list[bytes]]) -> Request:
    options = b"".join(fields.get(pb.CodeRequest.OPTIONS_FIELD_NUMBER, ()))
    bulk = any(fields.get(pb.CodeRequest.BULK_FIELD_NUMBER, [b""])[-1])
    notes = fields.get(pb.CodeRequest.NOTE_FIELD_NUMBER, [])
    return Request(notes, _parse_message(pb.Options, options), bulk)


def parse_note(message: bytes) -> Note:
    """Parse the serialized note `message`. Raises InputError."""
    _split_fields(message, MAX_SECTIONS, _TOO_MANY_SECTIONS_ERROR)
    return messages.note_from_proto(_parse_message(pb.Note, message))


def parse_note_or_error(message: bytes) -> Note | Result:
    """Parse the serialized note `message`; if it is invalid, return an error result."""
    try:
        return parse_note(message)
    except InputError as error:
        return Result(_parse_note_id(message), error=str(error))


def _parse_note_id(message: bytes) -> str:
    """Return the id of a malformed note. Encoders write it first, so it is usually intact."""
    try:
        number, value, _ = _read_field(message, 0)
    except InputError:
        return ""
    return value.decode(errors="replace") if number == pb.Note.ID_FIELD_NUMBER else ""


def _parse_message[Parsed: Message](message_type: type[Parsed], message: bytes) -> Parsed:
    try:
        return message_type.FromString(message)
    except DecodeError:
        raise InputError(_MALFORMED_ERROR) from None


def _split_fields(message: object, max_repeats: int, limit_error: str) -> dict[int, list[bytes]]:
    if not isinstance(message, bytes):
        raise InputError("The call has no message, or one over the limit of 16 MiB.")
    fields: dict[int, list[bytes]] = {}
    offset = 0
    for _ in range(max_repeats + _MAX_OTHER_FIELDS):
        if offset == len(message):
            return fields
        number, value, offset = _read_field(message, offset)
        fields.setdefault(number, []).append(value)
    raise LimitError(limit_error)


def _read_field(message: bytes, offset: int) -> tuple[int, bytes, int]:
    """Return the number and the bytes of the field at `offset`, and the next field's offset."""
    tag, start = _read_varint(message, offset)
    number, wire_type = divmod(tag, 8)
    if wire_type == _BYTES:
        size, start = _read_varint(message, start)
    elif wire_type == _VARINT:
        size = _read_varint(message, start)[1] - start
    else:
        size = _FIXED_SIZES.get(wire_type, len(message))
    if start + size > len(message):
        raise InputError(_MALFORMED_ERROR)
    return number, message[start : start + size], start + size


def _read_varint(message: bytes, offset: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[offset : offset + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise InputError(_MALFORMED_ERROR)
