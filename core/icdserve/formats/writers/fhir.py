"""Convert results to FHIR R4 Bundle entries: a provisional Condition for each accepted code."""

import hashlib
import json
import uuid
from typing import Any

from icdserve.formats.document import Document
from icdserve.formats.writers.snippets import format_snippets
from icdserve.result import Code, Flag, ModelRef, Result

_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_OID, "icdserve")
# A Condition must have a subject, and a bare note names none.
UNKNOWN = {
    "extension": [
        {
            "url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason",
            "valueCode": "unknown",
        }
    ]
}


def build_bundle_entries(document: Document, result: Result) -> list[dict[str, Any]]:
    """Return a Condition for each code of `result`; errors and flags are OperationOutcomes."""
    note = get_identity(document)
    if result.error or result.model is None:
        issue = {"severity": "error", "code": "processing"}
        issue["diagnostics"] = f"{document.id}: {result.error}"
        return [build_entry("OperationOutcome", [*note, result.error], {"issue": [issue]})]
    model = result.model
    entries = [
        build_entry(
            "Condition",
            [*note, model.system, code.code],
            build_condition(document, code, model, result.flags),
        )
        for code in result.codes
    ]
    # A note without accepted codes has no Condition to carry its flags.
    if result.flags:
        issues = [
            {
                "severity": "warning",
                "code": "informational",
                "details": {"text": flag.rule},
                "diagnostics": f"{document.id}: {flag.reason}",
            }
            for flag in result.flags
        ]
        entries.append(build_entry("OperationOutcome", [*note, "flags"], {"issue": issues}))
    return entries


def get_identity(document: Document) -> list[object]:
    """Return what the ids of the resources for `document` derive from."""
    identity: list[object] = [document.id, document.subject, document.encounter]
    if document.parts and document.encounter:
        return identity  # Coding the encounter again, with more notes, updates its resources.
    # Files of two patients may both be called "note", so the text is part of the identity.
    texts = (each.text for part in document.parts or [document] for each in part.sections)
    return [*identity, hashlib.sha256("\0".join(texts).encode()).hexdigest()]


def build_entry(kind: str, identity: list[object], fields: dict[str, Any]) -> dict[str, Any]:
    """Return the Bundle entry of a resource of type `kind`, whose id derives from `identity`."""
    id = uuid.uuid5(_NAMESPACE, json.dumps(identity, sort_keys=True))
    return {"fullUrl": id.urn, "resource": {"resourceType": kind, "id": str(id), **fields}}


def build_condition(
    document: Document, code: Code, model: ModelRef, note_flags: list[Flag]
) -> dict[str, Any]:
    """Return the fields of the provisional Condition for `code`."""
    system = {"system": model.system} if model.system else {}
    cited = {each.note for each in code.evidence}
    notes = [part for part in document.parts if part.id in cited] or [document]
    sources = (
        note.source or {"display": note.id} for note in notes if note.source or note.id.strip()
    )
    evidence = {
        "code": [{"text": snippet} for snippet in format_snippets(code)],
        "detail": list(sources),
    }
    evidence = {key: value for key, value in evidence.items() if value}
    calibration = "" if model.calibrated else " (uncalibrated)"
    annotations = [
        f"Suggested by icdserve model {model.name} version {model.version} with probability "
        f"{code.probability:.2f}{calibration}, for a coder to review.",
        *(["Proposed as the principal diagnosis."] if code.principal else []),
        *(flag.reason for flag in (*code.flags, *note_flags) if flag.reason),
    ]
    fields = {
        "verificationStatus": build_concept("condition-ver-status", "provisional"),
        "category": [build_concept("condition-category", "encounter-diagnosis")],
        "code": {
            "coding": [{**system, "code": code.code, "display": code.name}],
            "text": code.name,
        },
        "subject": document.subject or UNKNOWN,
        "encounter": document.encounter,
        "evidence": [evidence] if evidence else [],
        "note": [{"text": annotation} for annotation in annotations],
    }
    return {key: value for key, value in fields.items() if value}


def build_concept(system: str, code: str) -> dict[str, Any]:
    """Return the CodeableConcept for `code` of the HL7 terminology named `system`."""
    return {"coding": [{"system": f"{_TERMINOLOGY}/{system}", "code": code}]}
