"""Format a result as an HL7 v2.6 BAR^P12 message, with a DG1 segment for each accepted code."""

import hashlib
import json
import re
from datetime import date

from icdserve.code_set import ICD9CM, ICD10, ICD10CM
from icdserve.formats.document import Document, Reference, get_reference_value
from icdserve.formats.writers.fhir import get_identity
from icdserve.result import Result

_CODING_SYSTEMS = {ICD10CM: "I10C", ICD10: "I10", ICD9CM: "I9C"}
_ESCAPES = {"|": "F", "^": "S", "~": "R", "\\": "E", "&": "T"}
_RESERVED = re.compile(r"[|^~\\&\x00-\x1f]")
_ID_CHARACTERS = 20


def format_hl7_message(document: Document, result: Result) -> str:
    """Return the message for `result`, or "" if it has an error."""
    if result.error or result.model is None:
        return ""
    today, identity = f"{date.today():%Y%m%d}", get_identity(document)
    codes = result.sort_by_sequence()
    content = [(code.code, code.present_on_admission) for code in codes]
    header = {2: "^~\\&", 3: "icdserve", 7: today, 9: "BAR^P12^BAR_P12", 11: "P", 12: "2.6"}
    header |= {10: _compute_id(identity, content), 18: "UNICODE UTF-8"}
    visit = _format_identifier(document.encounter) or _escape(document.id)
    segments = [
        # MSH-1 is the field separator itself.
        _format_segment("MSH", {number - 1: value for number, value in header.items()}),
        _format_segment("EVN", {2: today}),
        # PID-5 is required; U is the name type "unspecified".
        _format_segment(
            "PID", {3: _format_identifier(document.subject) or "UNKNOWN", 5: "^^^^^^U"}
        ),
        _format_segment("PV1", {2: "I" if result.setting == "inpatient" else "O", 19: visit}),
    ]
    system = _CODING_SYSTEMS.get(result.model.system, "L")
    for sequence, code in enumerate(codes, 1):
        fields = {
            1: str(sequence),
            3: f"{_escape(code.code)}^{_escape(code.name[:199])}^{system}",
            6: "W",
            15: str(sequence),
            20: _compute_id(identity, code.code),
            21: "A",
            26: (code.present_on_admission or "")[:1].upper(),
        }
        segments.append(_format_segment("DG1", fields))
    if result.claim and (drg := result.claim.drg):
        segments.append(_format_segment("DRG", {1: f"{drg.code}^{_escape(drg.name)}"}))
    return "\r".join(segments) + "\r\n"


def _format_segment(name: str, fields: dict[int, str]) -> str:
    values = (fields.get(number, "") for number in range(1, max(fields) + 1))
    return "|".join((name, *values)).rstrip("|")


def _format_identifier(reference: Reference) -> str:
    """Return `reference` as a CX value, with its assigning authority."""
    identifier = reference.get("identifier", {})
    assigner = _escape(identifier.get("assigner", {}).get("display", ""))
    if (system := identifier.get("system", "")).startswith("urn:oid:"):
        assigner += f"&{_escape(system.removeprefix('urn:oid:'))}&ISO"
    return f"{_escape(get_reference_value(reference))}^^^{assigner}".rstrip("^")


def _escape(text: str) -> str:
    return _RESERVED.sub(lambda m: f"\\{_ESCAPES.get(m[0]) or f'X{ord(m[0]):02X}'}\\", text)


def _compute_id(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:_ID_CHARACTERS]
