"""Create the Starlette applications of the public and the admin port."""

import asyncio
from collections.abc import Sequence

import orjson
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from icdserve.errors import InputError
from icdserve.result import Result
from icdserve.wire_errors import AccessError
from icdserve_gateway.http.documents import create_documents_route
from icdserve_gateway.http.openapi import build_openapi_document
from icdserve_gateway.http.reply_schemas import ModelsReply
from icdserve_gateway.http.request_parser import parse_batched_note, parse_body, parse_encounter
from icdserve_gateway.http.request_schemas import BatchRequest, CodeRequest, EncounterRequest
from icdserve_gateway.http.routing import (
    create_api_route,
    create_error_response,
    create_json_response,
    read_body,
)
from icdserve_gateway.service.request_context import RequestContext, check_batch_size
from icdserve_gateway.service.service import Service


def create_public_app(service: Service, extra_routes: Sequence[Route]) -> Starlette:
    """Return the application of `--http-port`: the API, probes, metrics and `extra_routes`."""
    return _create_app(
        [
            create_api_route(service, "POST", "/v1/code", "Code", _code_note),
            create_api_route(service, "POST", "/v1/code/batch", "CodeBatch", _code_batch),
            create_api_route(
                service, "POST", "/v1/code/encounter", "CodeEncounter", _code_encounter
            ),
            create_documents_route(service),
            Route("/openapi.json", _get_openapi_document),
            create_api_route(service, "GET", "/v1/models", "ListModels", _list_models),
            *extra_routes,
            *_create_admin_routes(service, metrics_require_key=True),
        ]
    )


def create_admin_app(service: Service) -> Starlette:
    """Return the application of `--admin-port`: probes and metrics, with no API key."""
    return _create_app(_create_admin_routes(service, metrics_require_key=False))


async def _code_note(request: Request, context: RequestContext) -> Response:
    body = parse_body(CodeRequest, await read_body(request, context))
    reply = await context.code_note(
        body.to_note(), body.to_options(), body.model or "", _encode_result, bool(body.bulk)
    )
    return create_json_response(reply)


async def _code_batch(request: Request, context: RequestContext) -> Response:
    body = parse_body(BatchRequest, await read_body(request, context))
    if body.notes is None:
        raise InputError('The body has no notes. Send {"notes": [{"text": "..."}]}.')
    check_batch_size(len(body.notes))
    notes = [parse_batched_note(value) for value in body.notes]
    results = await context.code_batch(notes, body.to_options(), body.model or "", _encode_result)
    return create_json_response(b'{"results":[%b]}' % b",".join(results))


async def _code_encounter(request: Request, context: RequestContext) -> Response:
    body = parse_body(EncounterRequest, await read_body(request, context))
    reply = await context.code_note(
        parse_encounter(body), body.to_options(), body.model or "", _encode_result, bool(body.bulk)
    )
    return create_json_response(reply)


async def _list_models(request: Request, context: RequestContext) -> Response:
    models = context.service.registry.models.values()
    return create_json_response(ModelsReply(models=[model.info for model in models]))


async def _get_openapi_document(request: Request) -> Response:
    return create_json_response(orjson.dumps(await asyncio.to_thread(build_openapi_document)))


def _encode_result(result: Result) -> bytes:
    return orjson.dumps(result.to_dict(), option=orjson.OPT_SERIALIZE_NUMPY)


def _create_admin_routes(service: Service, metrics_require_key: bool) -> list[Route]:
    async def check_liveness(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def check_readiness(request: Request) -> Response:
        reason = service.unready_reason
        return PlainTextResponse(f"{reason or 'ok'}\n", 503 if reason else 200)

    async def get_metrics(request: Request) -> Response:
        if metrics_require_key:
            try:
                service.api_keys.authenticate(request.headers)
            except AccessError as error:
                return create_error_response(str(error), 401)
        text = await asyncio.to_thread(service.metrics.render_text)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return [
        Route("/healthz", check_liveness),
        Route("/readyz", check_readiness),
        Route("/metrics", get_metrics),
    ]


def _create_app(routes: Sequence[Route]) -> Starlette:
    async def handle_http_error(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        response = create_error_response(error.detail, error.status_code)
        response.headers.update(error.headers or {})
        return response

    return Starlette(routes=routes, exception_handlers={HTTPException: handle_http_error})
