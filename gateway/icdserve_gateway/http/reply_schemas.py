"""Define the JSON bodies of HTTP replies.

Results are serialized from `Result.to_dict`, as the command writes them, which is faster than
building these models. Tests validate real replies against the models.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from icdserve.note import Setting
from icdserve.result import Drg, Flag, Hcc, ModelRef, PresentOnAdmission
from icdserve.rpc.messages import ModelInfo
from icdserve_gateway.http.request_schemas import SectionSchema

_Reference = Annotated[
    dict[str, Any] | None, Field(description="A FHIR Reference, if the document had one.")
]


class ReplySchema(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class EvidenceSchema(ReplySchema):
    """A span of a note: `sections[section].text[start:end] == text`, in Unicode code points."""

    section: int
    start: int
    end: int
    text: str
    kind: Literal["NGRAM", "ATTENTION"]
    weight: float
    note: str | None = None
    """The id of the note that has the span, in an encounter's result."""


class QuestionSchema(ReplySchema):
    """A question for the clinician, whose answer could change `code` to one of `options`."""

    rule: str
    text: str
    code: str
    options: list[str]
    evidence: list[EvidenceSchema]


class ClaimSchema(ReplySchema):
    """What the `claims` extra computes from an encounter's accepted codes."""

    drg: Drg | None = None
    edits: list[str]
    """The names of the Medicare Code Editor's edits that the claim triggers."""
    hccs: list[Hcc]


class CodeSchema(ReplySchema):
    """An ICD code, with the evidence for it."""

    code: str
    name: str
    probability: float = Field(ge=0, le=1)
    evidence: list[EvidenceSchema]
    principal: bool
    flags: list[Flag]
    reason: str | None = None
    """Why an excluded finding was left uncoded."""
    sequence: int | None = None
    """An accepted code's position on the claim, from 1."""
    present_on_admission: PresentOnAdmission | None = None
    present_on_admission_evidence: list[EvidenceSchema] | None = None
    severity: Literal["CC", "MCC"] | None = None


class ExtractedNoteSchema(ReplySchema):
    """The text of one note of an encounter."""

    id: str
    sections: list[SectionSchema]
    text: str | None = None


class ResultSchema(ReplySchema):
    """The codes of one note or one encounter."""

    id: str
    codes: list[CodeSchema]
    """The accepted codes, by descending probability."""
    candidates: list[CodeSchema]
    """The near misses, by descending probability."""
    excluded: list[CodeSchema]
    """Findings left uncoded."""
    flags: list[Flag]
    model: ModelRef
    setting: Setting
    """The setting that was given, or else inferred."""
    questions: list[QuestionSchema]
    notes: list[str] | None = None
    """The ids of an encounter's notes, oldest first."""
    claim: ClaimSchema | None = None
    sections: list[SectionSchema] | None = None
    """The text that offsets refer to, if it was extracted from a document."""
    text: str | None = None
    """The extracted text, if it is one section."""
    documents: list[ExtractedNoteSchema] | None = None
    """The notes of an encounter whose text was extracted."""
    subject: _Reference = None
    encounter: _Reference = None


class FailureSchema(ReplySchema):
    """A note that could not be coded."""

    id: str
    error: str
    subject: _Reference = None
    encounter: _Reference = None


type Outcome = ResultSchema | FailureSchema


class BatchReply(ReplySchema):
    """One result for each note, in order."""

    results: list[Outcome]


class ModelsReply(ReplySchema):
    """The served models. The first serves requests that name no model."""

    models: list[ModelInfo]


class SearchHit(ReplySchema):
    code: str
    name: str


class SearchReply(ReplySchema):
    """The matching codes, the best first."""

    codes: list[SearchHit]


class ErrorSchema(ReplySchema):
    """The failure of a whole request."""

    error: str
