"""Parse HTTP requests into their schemas. An error names the field, and never quotes its value."""

import codecs

import orjson
from pydantic import ValidationError

from icdserve.encounter import (
    MAX_PROCEDURES,
    Encounter,
    check_note_count,
    check_section_count,
)
from icdserve.errors import InputError
from icdserve.note import Note
from icdserve.result import Result
from icdserve_gateway.http.request_schemas import EncounterRequest, NoteSchema, RequestSchema

_EXPECTED_TYPES = {
    "string_type": "a string",
    "int_type": "a whole number",
    "float_type": "a number",
    "too_long": f"a list of at most {MAX_PROCEDURES} items",
    "bool_type": "true or false",
    "list_type": "a list",
}


def parse_body[Schema: RequestSchema](schema: type[Schema], body: bytes) -> Schema:
    """Return the JSON `body` as an instance of `schema`. Raises InputError."""
    try:
        value = orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise InputError(
            f"The body is not valid JSON in UTF-8, near character {error.pos:,}. "
            'Send {"text": "..."}, with line breaks escaped and no lone surrogate.'
        ) from None
    return validate_value(schema, value)


def validate_value[Schema: RequestSchema](schema: type[Schema], value: object) -> Schema:
    """Return the decoded JSON `value` as an instance of `schema`. Raises InputError."""
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
    # No schema has a mapping or allows unknown fields, so a location holds only declared names.
    name = next(part for part in reversed(first["loc"]) if isinstance(part, str))
    raise InputError(f"{name} must be {_EXPECTED_TYPES.get(first['type'], 'valid')}.")


def parse_batched_note(value: object) -> Note | Result:
    """Return one item of a batch's `notes` as a note or, if it is invalid, as an error result."""
    try:
        return validate_value(NoteSchema, value).to_note()
    except InputError as error:
        id = value.get("id") if isinstance(value, dict) else None
        return Result(str(id) if isinstance(id, str | int) else "", error=str(error))


def parse_encounter(request: EncounterRequest) -> Encounter:
    """Return the encounter that `request` describes. Raises InputError."""
    check_note_count(len(request.notes or ()))
    notes, section_count = [], 0
    for value in request.notes or ():
        notes.append(validate_value(NoteSchema, value).to_note())
        check_section_count(section_count := section_count + len(notes[-1].sections))
    context = request.get_context_values()
    return Encounter.of(notes, request.id or "", request.procedures or (), **context)
