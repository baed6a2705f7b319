"""Convert a result to the entries of a FHIR R4 transaction: its Conditions and a draft Claim.

Each entry is a PUT to an id that derives from the encounter, so a repeated post changes nothing.
"""

from datetime import date
from typing import Any

from icdserve.formats.document import Document
from icdserve.formats.writers.fhir import (
    UNKNOWN,
    build_concept,
    build_condition,
    build_entry,
    get_identity,
)
from icdserve.result import Code, Result

_MS_DRG = (
    "https://www.cms.gov/Medicare/Medicare-Fee-for-Service-Payment/AcuteInpatientPPS/"
    "MS-DRG-Classifications-and-Software"
)
_ICD10PCS = "http://www.cms.gov/Medicare/Coding/ICD10"
_PRINCIPAL = build_concept("ex-diagnosistype", "principal")


def build_transaction_entries(document: Document, result: Result) -> list[dict[str, Any]]:
    """Return the entries for `result`; none if it has no code, since a server stores no error."""
    if not (result.codes and result.model):
        return []
    identity = get_identity(document)
    entries, diagnoses = [], []
    for sequence, code in enumerate(result.sort_by_sequence(), 1):
        condition = build_condition(document, code, result.model, result.flags)
        if code.principal:
            condition["category"].append(_PRINCIPAL)
        entry = build_entry("Condition", [*identity, result.model.system, code.code], condition)
        entries.append(entry)
        diagnoses.append(_build_diagnosis(sequence, code, condition["code"], result))
    entries.append(
        build_entry("Claim", [*identity, "claim"], _build_claim(document, result, diagnoses))
    )
    for entry in entries:
        url = "{resourceType}/{id}".format_map(entry["resource"])
        entry["request"] = {"method": "PUT", "url": url}
    return entries


def _build_diagnosis(sequence: int, code: Code, concept: object, result: Result) -> dict[str, Any]:
    diagnosis: dict[str, Any] = {"sequence": sequence, "diagnosisCodeableConcept": concept}
    if code.principal:
        diagnosis["type"] = [_PRINCIPAL]
        if result.claim and (drg := result.claim.drg):
            coding = {"system": _MS_DRG, "version": drg.version, "code": drg.code}
            text = f"{drg.name}. Assumed: {', '.join(drg.assumptions)}."
            diagnosis["packageCode"] = {"coding": [coding], "text": text}
    if code.present_on_admission and code.present_on_admission != "exempt":
        indicator = code.present_on_admission.lower()
        diagnosis["onAdmission"] = build_concept("ex-diagnosis-on-admission", indicator)
    return diagnosis


def _build_claim(
    document: Document, result: Result, diagnoses: list[dict[str, Any]]
) -> dict[str, Any]:
    claim_type = "institutional" if result.setting == "inpatient" else "professional"
    remarks = [each.reason for each in result.flags] + [each.text for each in result.questions]
    category = build_concept("claiminformationcategory", "info")
    fields = {
        "identifier": [{"value": document.id}] if document.id.strip() else [],
        "status": "draft",
        "type": build_concept("claim-type", claim_type),
        "use": "claim",
        "patient": document.subject or UNKNOWN,
        "created": date.today().isoformat(),
        "provider": UNKNOWN,
        "priority": build_concept("processpriority", "normal"),
        "insurance": [{"sequence": 1, "focal": True, "coverage": UNKNOWN}],
        "diagnosis": diagnoses,
        "procedure": [
            {
                "sequence": sequence,
                "procedureCodeableConcept": {"coding": [{"system": _ICD10PCS, "code": code}]},
            }
            for sequence, code in enumerate(document.procedures, 1)
        ],
        "supportingInfo": [
            {"sequence": sequence, "category": category, "valueString": remark}
            for sequence, remark in enumerate(remarks, 1)
        ],
    }
    if document.encounter:
        # R4 links a claim to its encounter only through an item.
        fields["item"] = [
            {"sequence": 1, "productOrService": UNKNOWN, "encounter": [document.encounter]}
        ]
    return {key: value for key, value in fields.items() if value}
