"""Define the result of a note or an encounter: codes with their probabilities and evidence."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from icdserve.note_context import Setting

PresentOnAdmission = Literal["Y", "N", "U", "exempt"]


@dataclass(slots=True)
class Evidence:
    """A span of a note: `sections[section].text[start:end] == text`, in Unicode code points."""

    section: int
    start: int
    end: int
    text: str
    kind: Literal["NGRAM", "ATTENTION"]
    weight: float
    note: str = ""
    """The id of the note that has the span; set only in an encounter's result."""

    def to_dict(self) -> dict[str, Any]:
        """Return the evidence as JSON Lines and HTTP give it."""
        fields = {
            "section": self.section,
            "start": self.start,
            "end": self.end,
            "text": self.text,
            "kind": self.kind,
            "weight": self.weight,
        }
        if self.note:
            fields["note"] = self.note
        return fields


@dataclass(slots=True)
class Flag:
    """What a rule did or noticed: its stable name, a sentence for a coder, the codes involved."""

    rule: str
    reason: str
    codes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return the flag as JSON Lines and HTTP give it."""
        return {"rule": self.rule, "reason": self.reason, "codes": self.codes}


@dataclass(slots=True)
class Code:
    """An ICD code with its support. The fields after `reason` are set only in `Result.codes`."""

    code: str
    name: str
    probability: float
    evidence: list[Evidence]
    principal: bool = False
    flags: list[Flag] = field(default_factory=list)
    reason: str = ""
    """Why the finding was left uncoded; set only in `Result.excluded`."""
    sequence: int = 0
    """The position on the claim, from 1; 0 if there is none."""
    present_on_admission: PresentOnAdmission | None = None
    """None for an outpatient."""
    present_on_admission_evidence: list[Evidence] = field(default_factory=list)
    severity: str = ""
    """CC or MCC, if the MS-DRG grouper gives the code that level."""

    def to_dict(self) -> dict[str, Any]:
        """Return the code as JSON Lines and HTTP give it, without the optional fields unset."""
        fields: dict[str, Any] = {
            "code": self.code,
            "name": self.name,
            "probability": self.probability,
            "evidence": [each.to_dict() for each in self.evidence],
            "principal": self.principal,
            "flags": [flag.to_dict() for flag in self.flags],
        }
        if self.reason:
            fields["reason"] = self.reason
        if self.sequence:
            fields["sequence"] = self.sequence
        if self.present_on_admission:
            fields["present_on_admission"] = self.present_on_admission
            evidence = self.present_on_admission_evidence
            fields["present_on_admission_evidence"] = [each.to_dict() for each in evidence]
        if self.severity:
            fields["severity"] = self.severity
        return fields


@dataclass(slots=True)
class Question:
    """A question for the clinician, whose answer could change `code` to one of `options`."""

    rule: str
    text: str
    code: str
    options: list[str]
    """Codes, or the prefixes that they share; empty if the answer adds or removes `code`."""
    evidence: list[Evidence]

    def to_dict(self) -> dict[str, Any]:
        """Return the question as JSON Lines and HTTP give it."""
        return {
            "rule": self.rule,
            "text": self.text,
            "code": self.code,
            "options": self.options,
            "evidence": [each.to_dict() for each in self.evidence],
        }


@dataclass(slots=True)
class Drg:
    """A working MS-DRG, the grouper's `version`, and what was assumed for lack of data."""

    code: str
    name: str
    version: str
    assumptions: list[str]


@dataclass(slots=True)
class Hcc:
    """A CMS-HCC V28 category, and the accepted `codes` that map to it."""

    category: str
    name: str
    codes: list[str]


@dataclass(slots=True)
class Claim:
    """What the `claims` extra computes from an encounter's accepted codes."""

    drg: Drg | None = None
    """None for an outpatient, and if the claim cannot be grouped."""
    edits: list[str] = field(default_factory=list)
    """The names of the Medicare Code Editor's edits that the claim triggers."""
    hccs: list[Hcc] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ModelRef:
    """One version of a model."""

    name: str
    version: str
    system: str = ""
    """The code system's URI, as FHIR names it."""
    backbone: bool = False
    calibrated: bool = False


@dataclass(slots=True)
class Result:
    """The codes of one note or one encounter, or the `error` that prevented coding it."""

    id: str
    codes: list[Code] = field(default_factory=list)
    candidates: list[Code] = field(default_factory=list)
    excluded: list[Code] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)
    """About the whole note, such as a script or a service date that the model does not cover."""
    model: ModelRef | None = None
    error: str = ""
    timings: dict[str, float] = field(default_factory=dict, compare=False)
    """Seconds by stage. Left out of `to_dict`, so that a rerun writes the same bytes."""
    setting: Setting = "outpatient"
    """The setting that was given, or else inferred."""
    questions: list[Question] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The ids of an encounter's notes, oldest first."""
    claim: Claim | None = None

    def sort_by_sequence(self) -> list[Code]:
        """Return the accepted codes in their order on the claim."""
        return sorted(self.codes, key=lambda code: code.sequence)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON Lines and HTTP give it."""
        if self.error or self.model is None:
            return {"id": self.id, "error": self.error}
        fields: dict[str, Any] = {
            "id": self.id,
            "codes": [code.to_dict() for code in self.codes],
            "candidates": [code.to_dict() for code in self.candidates],
            "excluded": [code.to_dict() for code in self.excluded],
            "flags": [flag.to_dict() for flag in self.flags],
            "model": {
                "name": self.model.name,
                "version": self.model.version,
                "system": self.model.system,
                "backbone": self.model.backbone,
                "calibrated": self.model.calibrated,
            },
            "setting": self.setting,
            "questions": [question.to_dict() for question in self.questions],
        }
        if self.notes:
            fields["notes"] = self.notes
        if self.claim:
            claim = asdict(self.claim)
            fields["claim"] = {name: value for name, value in claim.items() if value is not None}
        return fields
