"""Interpret the fields that describe a note, the same way in every input format."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

from icdserve.errors import InputError
from icdserve.formats.document import Document
from icdserve.note import Setting

TEXT_NAMES = ("text", "note_text", "note", "content", "body", "report_text", "文本", "内容", "病历")
STATUS_NAMES = ("status", "note_status", "doc_status", "document_status", "状态")
LINE_NUMBER_NAMES = ("line", "line_number", "line_num", "line_no", "line_nbr", "行号")
SETTING_OF_ENCOUNTER_CLASS: dict[str, Setting] = {
    **dict.fromkeys(("IMP", "ACUTE", "NONAC"), "inpatient"),
    **dict.fromkeys(("AMB", "EMER"), "outpatient"),
}
"""By HL7 v3 ActEncounterCode, which C-CDA and FHIR use."""
_SETTING_OF_NAME: dict[str, Setting] = {
    **dict.fromkeys(("inpatient", "ip", "i", "住院"), "inpatient"),
    **dict.fromkeys(("outpatient", "op", "o", "emergency", "ed", "门诊", "急诊"), "outpatient"),
}
_WITHDRAWN_STATUS = re.compile(
    r"(?:entered[ _-])?in[ _-]error|erroneous|deleted|retracted|cancell?ed|void(?:ed)?|obsolete"
    r"|nullified|作废|已作废|已删除"
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)|(\d\d)(\d\d))")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?!\d)")
_MIN_PROSE_WORDS = 8
_MAX_LINE_NUMBER = 2**53


def check_status(status: str) -> None:
    """Raise `InputError` if `status` says that the note was withdrawn."""
    if match := _WITHDRAWN_STATUS.fullmatch(status.strip().lower()):
        raise InputError(f"The document is marked {match[0]}, so it is not coded.")


def parse_setting(value: str) -> Setting | None:
    """Return the setting that `value` names, or None if it is blank."""
    name = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", value.strip()[:40]).lower())
    if name and name not in _SETTING_OF_NAME:
        raise InputError("The setting must be 'outpatient' or 'inpatient'.")
    return _SETTING_OF_NAME.get(name)


def parse_date(value: str) -> date | None:
    """Return the date that `value` starts with, or None if it is blank. 01/02/2026 is an error."""
    if not (value := value.strip()):
        return None
    with suppress(ValueError):
        if match := _YEAR_FIRST.match(value):
            return date(*map(int, filter(None, match.groups())))
        if match := _YEAR_LAST.match(value):
            month, day = sorted((int(match[1]), int(match[2])))
            if day > 12 or day == month:
                return date(int(match[3]), month, day)
    words = " ".join(re.findall(r"\w+", value[:40])[:3])
    for format in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"):
        with suppress(ValueError):
            return datetime.strptime(words, format).date()
    raise InputError("The service date must be written as 2026-04-30.")


def set_line_number(document: Document, value: str) -> None:
    """Set the line number of `document` to `value`, or warn that it is not a whole number."""
    with suppress(ValueError):
        if (number := float(value)).is_integer() and abs(number) < _MAX_LINE_NUMBER:
            document.line_number = int(number)
            return
    document.warnings.append("The line number is not valid, so the row is coded by itself.")


def describe_unread_text(fields: Iterable[tuple[str, object]]) -> list[str]:
    """Return a warning that names those of the unread (name, value) `fields` that hold prose."""
    names = [name[:40] for name, value in fields if isinstance(value, str) and _is_prose(value)]
    if not names:
        return []
    return [f"The text in {', '.join(map(repr, names[:5]))} was not read. See --text-column."]


def _is_prose(value: str) -> bool:
    """Return whether `value` has about a sentence of words, counting two hanzi as one."""
    if len(value) < 2 * _MIN_PROSE_WORDS:
        return False
    words = re.findall(r"[\u4e00-\u9fff]{2}|(?<!\S)[^\W\d_]+[.,:;]?(?!\S)", value[:300])
    return len(words) >= _MIN_PROSE_WORDS
