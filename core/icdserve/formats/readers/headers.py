"""Read a note's context from table columns, JSON fields, and HL7, FHIR and C-CDA headers."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, time
from typing import Any

from icdserve.errors import InputError
from icdserve.formats.document import Document
from icdserve.formats.readers.fields import parse_date
from icdserve.note_context import DAYS_PER_YEAR, MAX_NOTE_TYPE, parse_sex

CONTEXT_COLUMNS = {
    "age": ("age", "patient_age", "年龄"),
    "birth_date": ("birth_date", "date_of_birth", "dob", "出生日期"),
    "sex": ("sex", "gender", "性别"),
    "note_type": ("note_type", "document_type", "category", "文书类型"),
    "written_at": ("written_at", "note_date", "note_time", "charttime", "chartdate", "记录时间"),
    "admission_date": ("admission_date", "admit_date", "admittime", "入院日期", "入院时间"),
    "discharge_date": ("discharge_date", "dischtime", "出院日期", "出院时间"),
    "procedures": ("procedure_codes",),
}
"""The column headings and JSON keys of each field."""
_MAX_VALUE_CHARACTERS = 400
_AGE = re.compile(r"(\d{1,3}(?:\.\d+)?) ?(|y\S*|岁|m\S*|个?月|w\S*|周|d\S*|天)(?: old)?")
_DAYS_BY_UNIT = {"m": 30.5, "个": 30.5, "月": 30.5, "w": 7, "周": 7, "d": 1, "天": 1}
_HL7_TIMESTAMP = re.compile(r"(\d{8})(\d{2,6})?(?:\.\d+)?([+-]\d{4})?")
_TIME = re.compile(r"[ T](\d\d?):(\d\d)(?::\d\d)? ?([ap]m)?", re.IGNORECASE)
_PARTIAL_DATE = re.compile(r"\d{4}(?:-?\d\d)?")


def read_context(document: Document, values: Mapping[str, str]) -> None:
    """Set the context of `document` from `values`, which have the keys of `CONTEXT_COLUMNS`.

    A value that is not valid gives a warning, since its column may mean something else.
    """
    parsed: dict[str, Any] = {}
    for name, parse in _PARSERS.items():
        if value := values.get(name, "").strip()[:_MAX_VALUE_CHARACTERS]:
            try:
                parsed[name] = parse(value)
            except InputError as error:
                document.warnings.append(f"The {name} was not used. {error}")
    try:
        document.context = document.context.update(parsed)
    except InputError as error:
        document.warnings.append(f"The patient's context was not used. {error}")
    if codes := values.get("procedures"):
        document.procedures = re.findall(r"[^\s,;|]+", codes[:_MAX_VALUE_CHARACTERS].upper())


def _parse_age(value: str) -> float:
    if not (match := _AGE.fullmatch(value.lower())):
        raise InputError("An age must be written as 71, 7 months or 3 days.")
    if days := _DAYS_BY_UNIT.get(match[2][:1]):
        return (float(match[1]) * days + 0.5) / DAYS_PER_YEAR
    return float(match[1])


def _parse_timestamp(value: str) -> datetime | None:
    """Return `value` as a date and time, or None if it is only a year or a month."""
    if _PARTIAL_DATE.fullmatch(value):
        return None
    if match := _HL7_TIMESTAMP.fullmatch(value):
        value = f"{match[1]}T{match[2] or '00'}{match[3] or ''}"
    with suppress(ValueError):
        return datetime.fromisoformat(value)
    with suppress(InputError, ValueError):
        if day := parse_date(value):
            hour, minute, half = match.groups() if (match := _TIME.search(value)) else (0, 0, "")
            hour = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
            return datetime.combine(day, time(hour, int(minute)))
    raise InputError("A date must be written as 2026-04-30.")


_PARSERS: dict[str, Callable[[str], object]] = {
    "age": _parse_age,
    "sex": parse_sex,
    "note_type": lambda value: value[:MAX_NOTE_TYPE],
    **dict.fromkeys(
        ("birth_date", "written_at", "admission_date", "discharge_date"), _parse_timestamp
    ),
}
