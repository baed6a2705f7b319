"""Generate the OpenAPI document, served at `/openapi.json`, from the request and reply schemas."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from icdserve_gateway.http import reply_schemas as replies
from icdserve_gateway.http import request_schemas as requests
from icdserve_gateway.http.documents import INPUT_TYPES

type _Json = dict[str, Any]

_ERROR_DESCRIPTIONS = {
    "400": "The request is not valid.",
    "401": "The API key is missing or wrong.",
    "404": "There is no such model.",
    "413": "The request exceeds a limit.",
    "429": "The server is overloaded. Try again after Retry-After.",
    "500": "Internal error.",
    "503": "The model is unavailable. Try again after Retry-After.",
    "504": "The request timed out.",
}


class _Operation(NamedTuple):
    id: str
    summary: str
    reply: type[BaseModel] | None = None
    body: type[BaseModel] | None = None
    query: type[BaseModel] | None = None
    other_reply_types: Iterable[str] = ()
    other_body_types: Iterable[str] = ()
    public_statuses: Iterable[str] = ()
    """The statuses of an operation that needs no API key."""


_TEXT = ("text/plain",)
_OPERATIONS = {
    "/v1/code": _Operation("code", "Code a note", replies.ResultSchema, requests.CodeRequest),
    "/v1/code/batch": _Operation(
        "codeBatch", "Code several notes", replies.BatchReply, requests.BatchRequest
    ),
    "/v1/code/encounter": _Operation(
        "codeEncounter",
        "Code the notes of a stay or visit as one claim",
        replies.ResultSchema,
        requests.EncounterRequest,
    ),
    "/v1/code/documents": _Operation(
        "codeDocuments",
        "Code the notes in a document of an EHR's format",
        replies.BatchReply,
        query=requests.DocumentsQuery,
        other_reply_types=requests.OUTPUT_TYPES.values(),
        other_body_types=INPUT_TYPES,
    ),
    "/v1/codes/search": _Operation(
        "searchCodes", "Find codes by name or prefix", replies.SearchReply, requests.SearchRequest
    ),
    "/v1/models": _Operation("listModels", "List the served models", replies.ModelsReply),
    "/metrics": _Operation("metrics", "Get Prometheus metrics", other_reply_types=_TEXT),
    "/healthz": _Operation(
        "health", "Check liveness", other_reply_types=_TEXT, public_statuses=["200"]
    ),
    "/readyz": _Operation(
        "readiness", "Check readiness", other_reply_types=_TEXT, public_statuses=["200", "503"]
    ),
    "/openapi.json": _Operation(
        "describe",
        "Get this document",
        other_reply_types=["application/json"],
        public_statuses=["200"],
    ),
}


class _SchemaGenerator(GenerateJsonSchema):
    """Describes an optional field by its type alone: no null alternative, default or title."""

    def nullable_schema(self, schema: Any) -> _Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> _Json:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        # The core's dataclasses occur only in replies, which hold all of their fields.
        return field["type"] == "dataclass-field" or super().field_is_required(field, total)

    def normalize_name(self, name: str) -> str:
        return (
            "Model" if name == "ModelRef" else super().normalize_name(name).removesuffix("Schema")
        )


@cache
def build_openapi_document() -> _Json:
    """Return the OpenAPI 3.1 document of the HTTP API."""
    models: list[type[BaseModel]] = [replies.ErrorSchema]
    for operation in _OPERATIONS.values():
        models += filter(None, (operation.reply, operation.body))
    references, definitions = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/components/schemas/{model}",
        schema_generator=_SchemaGenerator,
    )
    schemas = {model: references[model, "validation"] for model in models}
    for schema in definitions["$defs"].values():
        schema.pop("title", None)  # Client generators would prefer it to the component's name.
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "icdserve",
            "version": version("icdserve"),
            "description": "ICD codes from clinical notes, as suggestions for a coder to review.",
        },
        "security": [{"key": []}, {}],
        "paths": {
            path: _describe_operation(operation, schemas) for path, operation in _OPERATIONS.items()
        },
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": definitions["$defs"],
        },
    }


def _describe_operation(operation: _Operation, schemas: dict[type[BaseModel], _Json]) -> _Json:
    """Return the Path Item Object of `operation`: a POST if it takes a body, else a GET."""

    def describe_content(model: type[BaseModel] | None, other_types: Iterable[str] = ()) -> _Json:
        content: _Json = {media_type: {} for media_type in other_types}
        return content | ({"application/json": {"schema": schemas[model]}} if model else {})

    body = describe_content(operation.body, operation.other_body_types)
    reply = describe_content(operation.reply, operation.other_reply_types)
    responses = {
        status: {"description": _ERROR_DESCRIPTIONS.get(status, "Success."), "content": reply}
        for status in operation.public_statuses or ["200"]
    }
    fields: _Json = {
        "operationId": operation.id,
        "summary": operation.summary,
        "responses": responses,
    }
    if operation.public_statuses:
        fields["security"] = []
    else:
        error = describe_content(replies.ErrorSchema)
        for status in _ERROR_DESCRIPTIONS if body else ["401"]:
            responses[status] = {"description": _ERROR_DESCRIPTIONS[status], "content": error}
    if body:
        fields["requestBody"] = {"required": True, "content": body}
    if operation.query:
        query = operation.query.model_json_schema(schema_generator=_SchemaGenerator)
        fields["parameters"] = [
            {"name": name, "in": "query", "schema": schema}
            for name, schema in query["properties"].items()
        ]
    return {"post" if body else "get": fields}
