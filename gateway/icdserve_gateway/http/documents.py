"""Serve `POST /v1/code/documents`: notes in an EHR's format, results in the requested one."""

import asyncio
import io
import sys
from dataclasses import asdict
from typing import cast

import orjson
from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from icdserve.encounter import Encounter
from icdserve.errors import InputError, LimitError
from icdserve.formats import InputFormat, OutputFormat
from icdserve.formats.binary import WORD_TYPE
from icdserve.formats.document import Document, group_by_options
from icdserve.formats.encounter_groups import build_encounter, group_by_encounter
from icdserve.formats.readers import content
from icdserve.formats.readers.dispatch import ReaderOptions
from icdserve.formats.writers.writer import Writer, serialize_result
from icdserve.note import Note
from icdserve.result import Result
from icdserve_gateway.http import document_parser
from icdserve_gateway.http.request_parser import validate_value
from icdserve_gateway.http.request_schemas import OUTPUT_TYPES, DocumentsQuery
from icdserve_gateway.http.routing import create_api_route, read_body
from icdserve_gateway.service.request_context import RequestContext
from icdserve_gateway.service.service import Service

INPUT_TYPES: dict[str, InputFormat] = {
    "application/fhir+json": "json",
    "application/json": "json",
    "application/fhir+ndjson": "jsonl",
    "application/x-ndjson": "jsonl",
    "application/ndjson": "jsonl",
    "application/jsonl": "jsonl",
    "x-application/hl7-v2+er7": "hl7",
    "application/hl7-v2": "hl7",
    "application/hl7-v2+er7": "hl7",
    "application/xml": "cda",
    "application/cda+xml": "cda",
    "text/xml": "cda",
    "text/html": "html",
    "application/rtf": "rtf",
    "text/rtf": "rtf",
    "text/plain": "text",
    "text/markdown": "text",
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "excel",
    "application/vnd.ms-excel": "excel",
    "application/vnd.apache.parquet": "parquet",
    "application/pdf": "pdf",
    WORD_TYPE: "docx",
}
_OUTPUT_FORMATS = {media_type: name for name, media_type in OUTPUT_TYPES.items()}
# What curl and other clients send when the user specifies no Content-Type.
_UNSPECIFIED_TYPES = ("", "application/octet-stream", "application/x-www-form-urlencoded")
_COMPRESSED_FORMATS = ("excel", "parquet", "pdf", "docx")
_ATTACHMENT_MARKERS = (b"pdf", b"docx", b"msword", b"wordprocessingml", b"\\u006", b"\\u007")
_SUBPROCESS_TIMEOUT_SECONDS = 20
# Parsing holds the GIL, so concurrent parses would only starve the event loop.
_parse_lock = asyncio.Lock()


def create_documents_route(service: Service) -> Route:
    """Return the route `POST /v1/code/documents`."""

    async def code_documents(request: Request, context: RequestContext) -> Response:
        query = _parse_query(request)
        options, model = query.to_options(), query.model or ""
        format = _select_output_format(request, query)
        reader_options = _build_reader_options(request, query)
        service.registry.get_model(model)
        documents = await read_body_documents(request, context, reader_options)
        if query.by_encounter:
            documents = await asyncio.to_thread(list, group_by_encounter(documents))
        results: dict[int, Result] = {}
        for group_options, indices in group_by_options(documents, options).items():
            notes = [_build_input(documents[index]) for index in indices]
            coded = await context.code_batch(notes, group_options, model, lambda result: result)
            results.update(zip(indices, coded, strict=True))
        pairs = [(document, results[index]) for index, document in enumerate(documents)]
        reply = await asyncio.to_thread(_serialize_results, pairs, format, query)
        return Response(reply, media_type=OUTPUT_TYPES[format])

    return create_api_route(service, "POST", "/v1/code/documents", "CodeDocuments", code_documents)


async def read_body_documents(
    request: Request, context: RequestContext, reader_options: ReaderOptions
) -> list[Document]:
    """Return the documents in the body of `request`. A worker parses one body at a time."""
    body = await read_body(request, context)
    # A queued body counts toward the upload limit, which bounds their memory.
    context.service.uploading_bytes += len(body)
    try:
        async with _parse_lock:
            return await _parse_documents(body, reader_options)
    finally:
        context.service.uploading_bytes -= len(body)


def _build_input(document: Document) -> Note | Encounter | Result:
    if document.error:
        return Result(document.id, error=document.error)
    return build_encounter(document) if document.parts else document.note


def _parse_query(request: Request) -> DocumentsQuery:
    parameters = request.query_params
    top, by_encounter = parameters.get("top", ""), parameters.get("by_encounter", "").lower()
    typed_values = {
        "top": int(top) if top.isdecimal() and len(top) < 10 else top or None,
        "by_encounter": {"true": True, "false": False, "": None}.get(by_encounter, by_encounter),
        "text_column": parameters.getlist("text_column"),
    }
    return validate_value(DocumentsQuery, {**parameters, **typed_values})


def _select_output_format(request: Request, query: DocumentsQuery) -> str:
    """Return the `format` parameter or, without it, the first supported type in Accept."""
    accepted_types = map(_strip_parameters, request.headers.get("accept", "").split(","))
    formats = (_OUTPUT_FORMATS[name] for name in accepted_types if name in _OUTPUT_FORMATS)
    format = (query.format or "").lower() or next(formats, "json")
    if format not in OUTPUT_TYPES:
        raise InputError(f"format must be one of {', '.join(OUTPUT_TYPES)}.")
    return format


def _build_reader_options(request: Request, query: DocumentsQuery) -> ReaderOptions:
    content_type = request.headers.get("content-type", "")
    format = INPUT_TYPES.get(_strip_parameters(content_type))
    if format is None and _strip_parameters(content_type) not in _UNSPECIFIED_TYPES:
        raise InputError(f"The Content-Type must be one of {', '.join(INPUT_TYPES)}.")
    return ReaderOptions(
        None if format == "text" else format,  # HL7 is often sent as text/plain.
        content.get_charset(content_type),
        query.id_column or "",
        tuple(query.text_column or ()),
    )


def _strip_parameters(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


async def _parse_documents(body: bytes, reader_options: ReaderOptions) -> list[Document]:
    if reader_options.format in _COMPRESSED_FORMATS or (
        reader_options.format in (None, "json", "jsonl", "hl7")
        and await asyncio.to_thread(_may_have_compressed_attachment, body)
    ):
        return await _parse_in_subprocess(body, reader_options)
    return await asyncio.to_thread(document_parser.read_documents, io.BytesIO(body), reader_options)


def _may_have_compressed_attachment(body: bytes) -> bool:
    """Return whether `body` has the end of a PDF or Word media type, perhaps escaped."""
    lowered = body.lower()
    return any(marker in lowered for marker in _ATTACHMENT_MARKERS)


async def _parse_in_subprocess(body: bytes, reader_options: ReaderOptions) -> list[Document]:
    """Parse `body` under memory and time limits, since it can expand to gigabytes."""
    process = await asyncio.create_subprocess_exec(
        *(
            sys.executable,
            "-P",
            "-m",
            document_parser.__name__,
            orjson.dumps(asdict(reader_options)),
        ),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(body), _SUBPROCESS_TIMEOUT_SECONDS)
    except TimeoutError:
        output = b""
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode != 0:
        raise LimitError(
            f"The file could not be unpacked within {document_parser.MAX_MEMORY_BYTES >> 20} MiB "
            f"and {_SUBPROCESS_TIMEOUT_SECONDS} s. Send it as CSV or text."
        )
    reply = orjson.loads(output)
    if "error" in reply:
        raise (LimitError if reply["limit"] else InputError)(reply["error"])
    return TypeAdapter(list[Document]).validate_python(reply["documents"])


def _serialize_results(
    pairs: list[tuple[Document, Result]], format: str, query: DocumentsQuery
) -> bytes:
    failure = next((result for _, result in pairs if result.error), None)
    if failure and format in ("fhir-transaction", "hl7"):  # They have no form for an error.
        raise InputError(f"{failure.id}: {failure.error}")
    if format != "json":
        writer = Writer(
            cast(OutputFormat, format), query.top is not None, by_encounter=bool(query.by_encounter)
        )
        return writer.format_all(pairs).encode()
    results = [serialize_result(*pair) for pair in pairs]
    return orjson.dumps({"results": results}, option=orjson.OPT_SERIALIZE_NUMPY)
