"""Split HL7 v2 input into messages, segments and fields, and resolve escape sequences."""

import re
from collections.abc import Iterable, Iterator

from icdserve.errors import InputError, LimitError
from icdserve.formats.readers import content
from icdserve.utils.streams import MAX_LINE_CHARACTERS

RAW_ENCODING = "latin-1"
"""Maps each byte to one character, so that a message can be decoded by its MSH-18 later."""
MAX_SEGMENTS = 50_000
MAX_DELIMITERS = 1_000_000
_FRAMING = " \t\x0b\x1c\x1a\ufeff\xef\xbb\xbf"
_MESSAGE_START = re.compile(r"MSH[^\w\s]")
_BATCH_SEGMENTS = ("FHS", "BHS", "BTS", "FTS")
_CHARSETS = {
    "UNICODE": "utf-8",
    "GB 18030-2000": "gb18030",
    "BIG-5": "big5",
    "KS X 1001": "euc-kr",
    "ISO IR6": "ascii",
    "ISO IR100": "latin-1",
    "ISO IR192": "utf-8",
}
_LINE_BREAK = re.compile(r"\.(br|sp|ce)")
_FORMATTING = re.compile(r"[HN]|\.(fi|nf|in|ti|sk).*|[CMZ][0-9A-Fa-f]+")
# The segments that may follow an OBX or NTE in an MDM or ORU message.
_KNOWN_SEGMENT = re.compile(
    r"OBX|NTE|OBR|ORC|TXA|PID|PD1|PV1|PV2|NK1|PRT|ROL|SPM|SAC|FT1|CTI|CTD|DSC|TQ1|TQ2|CON|DG1|AL1"
    r"|IN\d|GT1|EVN|Z.."
)


class Segment(list[str]):
    """The fields of a segment, indexed by their HL7 number; index 0 is the segment's name."""

    def get_field(self, number: int) -> str:
        """Return field `number`, or "" if it is absent or the explicit null."""
        return self[number] if number < len(self) and self[number] != '""' else ""


def split_messages(lines: Iterable[str]) -> Iterator[list[str]]:
    """Yield the lines of each message, without MLLP framing and batch segments.

    Lines past the size limits are discarded; `Message` rejects such a message.
    """
    message: list[str] = []
    size = 0
    for raw_line in lines:
        line = raw_line.rstrip("\r\n\x1c\x1a")
        unframed = line.lstrip(_FRAMING)
        if _MESSAGE_START.match(unframed):
            if message:
                yield message
            message, size, line = [], 0, unframed
        is_batch_segment = unframed[:3] in _BATCH_SEGMENTS and not unframed[3:4].isalnum()
        is_full = size > MAX_LINE_CHARACTERS or len(message) > MAX_SEGMENTS
        if unframed.strip() and not (is_batch_segment or is_full):
            message.append(line)
            size += len(line)
    if message:
        yield message


def get_control_id(header: str) -> str:
    """Return MSH-10 of the line `header`, or "" if it has none."""
    fields = header.split(header[3], 10) if header.startswith("MSH") and header[3:] else []
    return fields[9] if len(fields) > 9 else ""


class Message:
    """The `segments` of one message. `is_raw` means that `lines` are in `RAW_ENCODING`."""

    def __init__(self, lines: list[str], is_raw: bool) -> None:
        delimiters = list(lines[0][3:8])
        if not lines[0].startswith("MSH") or len(set(delimiters)) < 5:
            raise InputError("An HL7 message begins with MSH and its separators, as MSH|^~\\&.")
        _check_size(lines, delimiters)
        self.field_separator, self.component_separator, self.repetition_separator = delimiters[:3]
        self.subcomponent_separator = delimiters[4]
        self._escaped_delimiters = dict(zip("FSRET", delimiters, strict=True))
        escape = re.escape(delimiters[3])
        self._escape_sequence = re.compile(f"{escape}([^{escape}]++){escape}")
        declared = Segment(["", *lines[0].split(self.field_separator)]).get_field(18)
        self.charset = _get_charset(declared.partition(self.repetition_separator)[0])
        if is_raw:
            lines = [content.decode_text(line.encode(RAW_ENCODING), self.charset) for line in lines]
        self.segments = [Segment(each.split(self.field_separator)) for each in self._join(lines)]
        self.segments[0].insert(1, self.field_separator)

    def split_components(self, field: str) -> list[str]:
        """Return the components of the first repetition of `field`, padded to at least five."""
        first = field.partition(self.repetition_separator)[0]
        return [*first.split(self.component_separator), "", "", "", ""]

    def unescape_text(self, field: str) -> str:
        """Return the text of `field`, with one line for each repetition."""
        if field.startswith("{\\rtf"):  # Unescaped RTF is common; its backslashes are its own.
            return field
        return "\n".join(map(self.unescape, field.split(self.repetition_separator)))

    def unescape(self, value: str) -> str:
        """Resolve the escape sequences in `value`."""
        if value.startswith("{\\rtf"):
            return value
        return self._escape_sequence.sub(self._resolve_escape, value)

    def _join(self, lines: list[str]) -> Iterator[str]:
        """Join each segment's lines: senders leave raw line breaks in text."""
        separator = self.field_separator
        segment_start = re.compile(rf"[A-Z][A-Z0-9]{{2}}{re.escape(separator)}")
        pieces, is_in_text = [lines[0]], False
        for line in lines[1:]:
            unindented = line.lstrip(" \t")
            if unindented.startswith(f"ADD{separator}"):
                pieces.append(unindented[4:])
            # Inside an unfinished text field, "CKD| stage 3" is not a segment.
            elif segment_start.match(unindented) and (
                not is_in_text or _KNOWN_SEGMENT.match(unindented)
            ):
                yield "".join(pieces)
                pieces = [unindented]
                is_in_text = unindented.startswith("OBX") and line.count(separator) == 5
            else:
                pieces.append(f"\n{line}")
                is_in_text &= separator * 3 not in line
        yield "".join(pieces)

    def _resolve_escape(self, sequence: re.Match[str]) -> str:
        name = sequence[1]
        if name in self._escaped_delimiters:
            return self._escaped_delimiters[name]
        if _LINE_BREAK.match(name):
            return "\n"
        if re.fullmatch(r"X(?:[0-9A-Fa-f]{2})++", name):
            return content.decode_text(bytes.fromhex(name[1:]), self.charset)
        if _FORMATTING.fullmatch(name):
            return " " if name.startswith(".sk") else ""
        return sequence[0]


def _check_size(lines: list[str], delimiters: list[str]) -> None:
    if (
        len(lines) > MAX_SEGMENTS
        or sum(map(len, lines)) > MAX_LINE_CHARACTERS
        or sum(line.count(each) for line in lines for each in delimiters) > MAX_DELIMITERS
    ):
        raise LimitError(
            f"The HL7 message is over the limit of {MAX_LINE_CHARACTERS:,} characters, "
            f"{MAX_SEGMENTS:,} segments or {MAX_DELIMITERS:,} delimiters."
        )


def _get_charset(declared: str) -> str:
    name = declared.strip()[:40].upper()
    if name.startswith("8859/"):
        return f"iso8859-{name[5:]}"
    return _CHARSETS.get(name, name.removeprefix("UNICODE "))
