import json
from unittest.mock import MagicMock

import httpx
import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from icdserve_gateway.http.app import create_public_app
from icdserve_gateway.web import create_web_routes

TEXT = "Gout and knee pain. Denies fever."
HL7 = f"MSH|^~\\&|||||||MDM^T02|1\rPID|1||7\rOBX|1|TX|||{TEXT}\rMSH|^~\\&|||||||ADT^A01|2"
CALLS = [
    ("post", "/v1/code", {"json": {"id": 1, "text": TEXT, "top": 5, "model": "small_en"}}, 200),
    ("post", "/v1/code", {"json": {"sections": {"Plan": TEXT}, "service_date": "1999-01-01"}}, 200),
    ("post", "/v1/code", {"json": {"text": ""}}, 400),
    ("post", "/v1/code", {"json": {"text": TEXT, "model": "none"}}, 404),
    ("post", "/v1/code/batch", {"json": {"notes": [{"sections": [{"text": TEXT}]}, {}]}}, 200),
    ("post", "/v1/code/batch", {"json": {"notes": [{}] * 257}}, 413),
    ("post", "/v1/code/encounter", {"json": {"notes": [{"text": TEXT}], "age": 70}}, 200),
    ("post", "/v1/code/encounter", {"json": {"notes": [{"text": TEXT, "note_type": "DS"}]}}, 200),
    ("post", "/v1/code/documents", {"content": HL7}, 200),
    ("post", "/v1/code/documents", {"content": HL7, "params": {"format": "csv"}}, 200),
    ("post", "/v1/code/documents", {"content": HL7, "params": {"format": "fhir"}}, 200),
    ("post", "/v1/codes/search", {"json": {"query": "gout", "model": "small_en"}}, 200),
    *(
        ("get", path, {}, 200)
        for path in ("/v1/models", "/metrics", "/healthz", "/readyz", "/openapi.json")
    ),
]


@pytest.fixture(scope="module")
def http(in_process):
    with httpx.Client(base_url=in_process.http, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def document(http):
    return http.get("/openapi.json").json()


def validate_against_schema(value, schema, document):
    """Validate `value` with extra fields forbidden, so that an undocumented field fails."""

    def forbid_extra_fields(fields):
        return fields | {"additionalProperties": False} if "properties" in fields else fields

    serialized = json.dumps(schema | {"components": document["components"]})
    Draft202012Validator(json.loads(serialized, object_hook=forbid_extra_fields)).validate(value)


def test_the_document_is_valid(document):
    validate(document)


def test_every_route_is_described_and_called(document):
    described = {(verb, path) for path, verbs in document["paths"].items() for verb in verbs}
    served = {
        (verb.lower(), route.path)
        for route in create_public_app(MagicMock(), create_web_routes(MagicMock())).routes
        if route.path.startswith("/v1/")
        for verb in route.methods - {"HEAD"}
    }
    assert served <= described == {call[:2] for call in CALLS}


def test_the_components_have_stable_names(document):
    assert document["components"]["schemas"].keys() >= {
        *("Result", "Failure", "Outcome", "Code", "Evidence", "Flag"),
        *("Model", "ModelInfo", "Section", "Error"),
    }


@pytest.mark.parametrize(("verb", "path", "arguments", "status"), CALLS)
def test_the_server_answers_as_described(http, document, verb, path, arguments, status):
    operation = document["paths"][path][verb]
    reply = http.request(verb, path, **arguments)
    assert reply.status_code == status
    if status == 200 and "json" in arguments:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        validate_against_schema(arguments["json"], schema, document)
    media_type = reply.headers["content-type"].partition(";")[0]
    if schema := operation["responses"][str(status)]["content"][media_type].get("schema"):
        validate_against_schema(reply.json(), schema, document)
