"""Classify a note by its stated type or its title, and infer its setting from that."""

import re
from enum import StrEnum

from icdserve.note import Note, Options


class NoteType(StrEnum):
    """The types of note that encounter coding distinguishes."""

    EMERGENCY = "emergency"
    ANCILLARY = "ancillary"
    """Not by a treating clinician: imaging, pathology, nursing, therapy."""
    DISCHARGE = "discharge"
    ADMISSION = "admission"
    PROGRESS = "progress"
    """Also a consultation, an operative report, and any note of unknown type."""


# The first type that matches applies: an "ED discharge summary" is an emergency note.
_NAMES = {
    NoteType.EMERGENCY: r"\bemergency\b|\burgent care\b|\be[dr]\b|急诊",
    NoteType.ANCILLARY: r"\b(?:radiology|imaging|pathology|nursing|therapy|rehab|nutrition|social"
    r" work|pharmacy|outpatient discharge|clinic discharge|ct|mri|x-?ray|ultrasound)\b"
    r"|护理|影像|病理|检查报告",
    NoteType.DISCHARGE: r"\b(?:(?:discharge|d/?c|death)[ _-]?(?:summ\w*|note)|hospital summary"
    r"|summary of hospitali[sz]ation|informe de alta)\b|出院(?:记录|小结)|死亡记录",
    NoteType.ADMISSION: r"\b(?:admission|admit|h ?& ?p|history (?:and|&) physical)\b"
    r"|入院记录|首次病程",
    NoteType.PROGRESS: r"\b(?:progress|consult\w*|operative|procedure)\b|病程|会诊|手术记录",
}
_PATTERNS = {note_type: re.compile(names) for note_type, names in _NAMES.items()}
_ANY_NAME = re.compile("|".join(_NAMES.values()))
# HL7 v2 table 0270, and LOINC.
_TYPE_BY_CODE = {
    **dict.fromkeys(("34111-5", "34878-9", "59258-4"), NoteType.EMERGENCY),
    **dict.fromkeys(("di", "sp", "cd", "18748-4", "11526-1", "34746-8"), NoteType.ANCILLARY),
    **dict.fromkeys(("ds", "18842-5", "11490-0", "34105-7"), NoteType.DISCHARGE),
    **dict.fromkeys(("hp", "34117-2", "47039-3", "67851-6"), NoteType.ADMISSION),
    **dict.fromkeys(("pr", "cn", "op", "pn", "11506-3", "11488-4", "11504-8"), NoteType.PROGRESS),
}
_HEAD_CHARACTERS = 300
_MAX_TITLE_WORDS = 6
_MAX_SEARCHED_CHARACTERS = 20_000
_CLAUSE = re.compile(r"[^\n\r.:,;。：，]+")
_REFERS_TO_OTHER_NOTE = re.compile(
    r"\b(?:per|see|review\w*|from|after|since|post|follow\w*|her|his|the|in|to|was|no)\b|复诊|见"
)
_DISCHARGE_WORDS = ("discharge", "d/c", "summary", "alta", "出院", "死亡")


def classify_note(note: Note) -> NoteType:
    """Return the type that the note's context states, or else that its title or headings show."""
    stated = note.context.note_type.strip().lower()
    if stated == NoteType.DISCHARGE:  # As a title, the word alone may be a finding.
        return NoteType.DISCHARGE
    if (
        note_type := _TYPE_BY_CODE.get(stated.partition(" ")[0])
        or _match_name(stated)
        or _read_title(note)
    ):
        return note_type
    return NoteType.DISCHARGE if _has_discharge_headings(note) else NoteType.PROGRESS


def resolve_options(note: Note, options: Options) -> Options:
    """Return `options` with the setting and service date that `note` gives, where they are None."""
    context = note.context
    setting = options.setting or context.setting
    if setting is None:
        setting = "inpatient" if _is_discharge_summary(note) else "outpatient"
    return Options(setting, options.top, options.service_date or context.service_date)


def _is_discharge_summary(note: Note) -> bool:
    # Substring tests are many times faster than `classify_note`, and most notes fail them.
    head = _get_head(note)
    is_possible = any(word in head for word in _DISCHARGE_WORDS) or _has_discharge_headings(note)
    return bool(is_possible or note.context.note_type) and classify_note(note) is NoteType.DISCHARGE


def _match_name(name: str) -> NoteType | None:
    if not _ANY_NAME.search(name):
        return None
    return next(note_type for note_type, pattern in _PATTERNS.items() if pattern.search(name))


def _get_head(note: Note) -> str:
    first = note.sections[0]
    return f"{first.name}\n{first.text[:_HEAD_CHARACTERS]}".lower()


def _read_title(note: Note) -> NoteType | None:
    """Return the type that the first clause names, or a short line near the start of `note`."""
    head = _get_head(note).strip()
    first_clause = match[0] if (match := _CLAUSE.search(head)) else ""
    lines = (line.strip().removesuffix(":") for line in head.splitlines())
    for title in (first_clause, *filter(_CLAUSE.fullmatch, lines)):
        if len(title.split()) > _MAX_TITLE_WORDS or _REFERS_TO_OTHER_NOTE.search(title):
            continue
        # "Admission date" and "Admission diagnosis" are headings of a discharge summary.
        if "date" not in title and "diagnos" not in title and (found := _match_name(title.strip())):
            return found
    return None


def _has_discharge_headings(note: Note) -> bool:
    """Return whether `note` has both a hospital course and discharge diagnoses."""
    parts = (f"{each.name}:\n{each.text[:_MAX_SEARCHED_CHARACTERS]}" for each in note.sections)
    text = "\n".join(parts).lower()
    if "hospital course" in text:
        return "discharge diagnos" in text
    return "出院诊断" in text and ("诊疗经过" in text or "出院情况" in text)
