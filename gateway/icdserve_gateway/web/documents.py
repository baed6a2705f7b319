"""Serve `POST /page/documents`: the notes in an uploaded file, as the page's editor takes them."""

import io
import re
from typing import Any
from urllib.parse import unquote_to_bytes

import orjson
from starlette.requests import Request
from starlette.responses import Response

from icdserve.errors import InputError, LimitError
from icdserve.formats.document import Document, get_reference_value
from icdserve.formats.readers.dispatch import ReaderOptions, detect_format, get_stem
from icdserve_gateway.http.document_parser import BODY_NAME
from icdserve_gateway.http.documents import read_body_documents
from icdserve_gateway.http.request_parser import parse_body
from icdserve_gateway.http.request_schemas import RequestSchema
from icdserve_gateway.http.routing import create_json_response
from icdserve_gateway.service.request_context import RequestContext

# A reader's error names the option that would correct it; the page then prompts for that option.
_CAUSES_BY_OPTION = {"charset": "needsEncoding", "text_column": "needsColumn"}


class FileOptions(RequestSchema):
    """The percent-encoded JSON of the `x-file-options` header."""

    name: str = ""
    encoding: str = ""
    text_column: str = ""


async def handle_upload(request: Request, context: RequestContext) -> Response:
    """Return the documents in the body, where an error's `cause` names a missing option."""
    options = parse_body(FileOptions, unquote_to_bytes(request.headers.get("x-file-options", "{}")))
    format = detect_format(io.BytesIO(), options.name, ReaderOptions())
    reader_options = ReaderOptions(
        None if format == "text" else format,
        options.encoding,
        text_columns=(options.text_column,) if options.text_column else (),
    )
    try:
        documents = await read_body_documents(request, context, reader_options)
    except LimitError:
        raise
    except InputError as error:
        documents = [Document(BODY_NAME, error=str(error))]
    stem = get_stem(options.name)
    reply = {"documents": [_serialize(each, stem) for each in documents]}
    return create_json_response(orjson.dumps(reply))


def _find_cause(message: str) -> str | None:
    return next((cause for option, cause in _CAUSES_BY_OPTION.items() if option in message), None)


def _serialize(document: Document, stem: str) -> dict[str, Any]:
    """Return `document` for the page. An id that derives from the body's name takes `stem`."""
    name, separator, position = document.id.partition(":")
    id = f"{stem}{separator}{position}" if name == BODY_NAME else document.id
    if document.error:
        error = re.sub(rf"^{BODY_NAME}(\.\w+)?", "The file", document.error)
        return {"id": id, "error": error, "cause": _find_cause(document.error)}
    context = document.note.context.to_dict()
    recorded_setting = context.pop("setting", None)
    encounter_id = get_reference_value(document.encounter)
    encounter = {"id": encounter_id, "patient": get_reference_value(document.subject)}
    return {
        "id": id,
        "sections": document.sections,
        "context": context,
        "setting": document.setting or recorded_setting,
        "serviceDate": document.service_date,
        "encounter": encounter if encounter_id else None,
        "warnings": document.warnings,
    }
