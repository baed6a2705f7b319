"""Define the bodies and query parameters of HTTP requests. A null field counts as absent.

`Note`, `Options` and the batch size are checked against their limits elsewhere, for gRPC and HTTP
alike. Here those limits only describe the fields, through `json_schema_extra`.
"""

from typing import Annotated, Any, ClassVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation, model_validator

from icdserve.encounter import MAX_NOTES, MAX_PROCEDURES
from icdserve.errors import InputError
from icdserve.note import (
    MAX_CHARACTERS,
    MAX_SECTIONS,
    MAX_TOP,
    Note,
    Options,
    Section,
    Setting,
)
from icdserve.note_context import MAX_AGE, NO_CONTEXT
from icdserve.rpc.messages import MAX_BATCH_NOTES, parse_service_date

MAX_QUERY_CHARACTERS = 200
OUTPUT_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "fhir-transaction": "application/fhir+json",
    "fhir": "application/fhir+json",  # The later entry is the one that Accept selects.
    "hl7": "x-application/hl7-v2+er7",
}


def _describe_field(description: str, **json_schema: Any) -> Any:
    """Return an optional field, with `json_schema` keywords that pydantic does not enforce."""
    return Field(None, description=description, json_schema_extra=json_schema)


class RequestSchema(BaseModel):
    """A JSON object with no unknown field, since ignoring a misspelt option would change codes."""

    model_config = ConfigDict(strict=True, extra="forbid", hide_input_in_errors=True)
    shape_error: ClassVar[str] = "The body must be a JSON object with only these fields"

    @model_validator(mode="before")
    @classmethod
    def _check_field_names(cls, value: object) -> object:
        # pydantic would build an error for each unknown field, and 16 MiB can hold a million.
        names = cls.__pydantic_fields__
        if not isinstance(value, dict) or not value.keys() <= names.keys():
            raise InputError(f"{cls.shape_error}: {', '.join(names)}.")
        return value


class SectionSchema(RequestSchema):
    """A part of a note."""

    shape_error = "A section must be a JSON object with only these fields"

    name: str | None = _describe_field("Its heading.")
    text: str | None = _describe_field("Its plain text.")


def _convert_integer_id(value: object) -> object:
    return str(value) if type(value) is int else value


def _normalize_sections(value: object) -> object:
    """Return the `sections` field as a list, after checking its length."""
    if not value:
        return None
    if not isinstance(value, list | dict):
        raise InputError('sections must be a list of {"name", "text"}, or texts by their names.')
    if len(value) > MAX_SECTIONS:  # Raises the LimitError before any section is parsed.
        Note((Section(""),) * len(value)).validate()
    if isinstance(value, dict):
        return [{"name": name, "text": text} for name, text in value.items()]
    return value


_SectionsInput = Annotated[list[SectionSchema], Field(max_length=MAX_SECTIONS)] | dict[str, str]


_Id = Annotated[str | None, BeforeValidator(_convert_integer_id, json_schema_input_type=str | int)]


class PatientSchema(RequestSchema):
    """The fields of `NoteContext` that all notes of an encounter share."""

    age: float | None = _describe_field(
        "In years; fractional for an infant.", minimum=0, maximum=MAX_AGE
    )
    birth_date: str | None = _describe_field("Used if `age` is absent.", format="date")
    sex: str | None = _describe_field("The patient's.", enum=["female", "male", "other", "unknown"])
    admission_date: str | None = _describe_field("The first day of the stay.", format="date")
    discharge_date: str | None = _describe_field("The last day of the stay.", format="date")

    def get_context_values(self) -> dict[str, Any]:
        """Return the fields of `NoteContext` that the request sets, by name."""
        values = ((name, getattr(self, name)) for name in self.model_fields_set & _CONTEXT_NAMES)
        return {name: value for name, value in values if value is not None}


_CONTEXT_NAMES = {*PatientSchema.model_fields, "note_type", "written_at"}


class NoteSchema(PatientSchema):
    """A clinical note: either `text` or `sections`."""

    shape_error = "A note must be a JSON object with only these fields"

    id: _Id = _describe_field("Any label. It is returned in the result.")
    text: str | None = _describe_field("The whole note.", maxLength=MAX_CHARACTERS)
    sections: Annotated[
        list[SectionSchema] | None,
        BeforeValidator(_normalize_sections, json_schema_input_type=_SectionsInput),
    ] = _describe_field("Instead of `text`: a list of sections, or texts by section name.")
    note_type: str | None = _describe_field('As the EHR names it, such as "Discharge summary".')
    written_at: str | None = _describe_field("An ISO 8601 date, with or without a time.")

    def to_note(self) -> Note:
        context = NO_CONTEXT.update(self.get_context_values())
        if not self.sections:
            return Note((Section(self.text or ""),), self.id or "", context)
        if self.text:
            raise InputError("The note has both text and sections. Send one or the other.")
        sections = (Section(section.text or "", section.name or "") for section in self.sections)
        return Note(tuple(sections), self.id or "", context)


_ModelName = Annotated[
    str | None, Field(description="By default, the first model for the note's language.")
]


class OptionsSchema(RequestSchema):
    model: _ModelName = None
    setting: str | None = _describe_field(
        "By default, inpatient for a discharge summary and otherwise outpatient.",
        enum=list(get_args(Setting)),
    )
    top: int | None = _describe_field(
        "Makes `codes` and `candidates` together this many of the best.", minimum=1, maximum=MAX_TOP
    )
    service_date: str | None = _describe_field("The date of service or discharge.", format="date")

    def to_options(self) -> Options:
        setting: Any = self.setting.lower() if self.setting else None
        return Options(setting, self.top, parse_service_date(self.service_date or ""))


class CodeRequest(OptionsSchema, NoteSchema):
    """One note, and how to code it."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"id": "note-1", "text": "Acute gout.", "setting": "inpatient"}]
        }
    )
    shape_error = RequestSchema.shape_error

    bulk: bool | None = _describe_field("Gives the note the priority of bulk work.")


class BatchRequest(OptionsSchema):
    """Several notes, and how to code them."""

    model_config = ConfigDict(json_schema_extra={"required": ["notes"]})

    # Each note is validated separately, so that an invalid one fails no other.
    notes: list[SkipValidation[NoteSchema]] | None = _describe_field(
        "The notes.", maxItems=MAX_BATCH_NOTES
    )


class EncounterRequest(OptionsSchema, PatientSchema):
    """The notes of one stay or visit, and how to code them."""

    model_config = ConfigDict(json_schema_extra={"required": ["notes"]})

    id: _Id = _describe_field("Any label. It is returned as the result's id.")
    # They are counted before they are validated.
    notes: list[SkipValidation[NoteSchema]] | None = _describe_field(
        "The notes, in any order. One without an id gets its position, from 1.", maxItems=MAX_NOTES
    )
    procedures: Annotated[list[str], Field(max_length=MAX_PROCEDURES)] | None = _describe_field(
        "ICD-10-PCS codes, used only for the DRG."
    )
    bulk: bool | None = _describe_field("Gives the encounter the priority of bulk work.")


class SearchRequest(RequestSchema):
    """A search of a model's code set."""

    model_config = ConfigDict(json_schema_extra={"required": ["query"]})

    query: str | None = _describe_field(
        "A code's prefix, a synonym, or prefixes of the words in a code's name.",
        minLength=1,
        maxLength=MAX_QUERY_CHARACTERS,
    )
    model: _ModelName = None


class DocumentsQuery(OptionsSchema):
    """The query parameters of `POST /v1/code/documents`."""

    shape_error = "The query may have only these parameters"

    format: str | None = _describe_field(
        "The reply's format; by default, the Accept header selects it.", enum=list(OUTPUT_TYPES)
    )
    by_encounter: bool | None = _describe_field("Gives one result for each encounter.")
    id_column: str | None = _describe_field("The column or JSON field that holds the ids.")
    text_column: list[str] | None = _describe_field("The columns or JSON fields that hold text.")
