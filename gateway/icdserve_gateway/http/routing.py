"""Wrap HTTP handlers in a `RequestContext`, read request bodies, and create JSON responses."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from icdserve.errors import IcdserveError, InputError, LimitError
from icdserve.rpc.messages import MAX_MESSAGE_BYTES
from icdserve.wire_errors import DeadlineError, get_statuses
from icdserve_gateway.http.reply_schemas import ErrorSchema, ReplySchema
from icdserve_gateway.service.request_context import RequestContext
from icdserve_gateway.service.service import Service

_MAX_UPLOADING_BYTES = 8 * MAX_MESSAGE_BYTES
_UPLOAD_TIMEOUT_SECONDS = 30
_CLIENT_CLOSED_REQUEST = 499
_ERROR_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}

Handler = Callable[[Request, RequestContext], Awaitable[Response]]


def create_api_route(
    service: Service, http_method: str, path: str, method_label: str, handler: Handler
) -> Route:
    """Return a route that authenticates, calls `handler`, and reports errors as JSON.

    `method_label` names the route in metrics and audit lines.
    """
    service.metrics.initialize_request_counters("http", method_label)

    async def handle_request(request: Request) -> Response:
        scope = request.scope
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        peer = scope["client"][0] if scope["client"] else ""
        context = RequestContext(
            service, "http", method_label, headers, peer, scope.get("certificate")
        )
        try:
            with context:
                context.authenticate()
                response = await handler(request, context)
        except IcdserveError as error:
            response = create_error_response(str(error), get_statuses(error)[1])
        except asyncio.CancelledError:
            response = Response(status_code=_CLIENT_CLOSED_REQUEST)
        finally:
            scope.pop("on_disconnect", None)
        response.raw_headers += [
            (b"x-request-id", context.id.encode()),
            (b"cache-control", b"no-store"),
            (b"x-content-type-options", b"nosniff"),
        ]
        return response

    return Route(path, handle_request, methods=[http_method])


async def read_body(request: Request, context: RequestContext) -> bytes:
    """Return the decompressed body. Afterwards, a client disconnect cancels the request."""
    content_length = request.headers.get("content-length", "")
    _check_size(int(content_length) if content_length.isdecimal() else 0)
    service, chunks, size = context.service, [], 0
    try:
        async with asyncio.timeout(_UPLOAD_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                service.uploading_bytes += len(chunk)
                _check_size(size)
                if service.uploading_bytes > _MAX_UPLOADING_BYTES:
                    raise service.scheduler.bulk.reject_request(
                        f"{_MAX_UPLOADING_BYTES >> 20} MiB in uploads"
                    )
    except TimeoutError:
        raise DeadlineError(
            f"The body did not arrive within {_UPLOAD_TIMEOUT_SECONDS} s."
        ) from None
    except ClientDisconnect:
        raise asyncio.CancelledError from None
    finally:
        service.uploading_bytes -= size
    if task := asyncio.current_task():
        request.scope["on_disconnect"] = task.cancel
    return _decompress_body(
        b"".join(chunks), request.headers.get("content-encoding", "identity").lower()
    )


def create_json_response(content: ReplySchema | bytes, status: int = 200) -> Response:
    """Return a response with `content`: a reply model, or bytes of serialized JSON."""
    body = content if isinstance(content, bytes) else content.model_dump_json()
    return Response(body, status, _ERROR_HEADERS.get(status), "application/json")


def create_error_response(message: str, status: int) -> Response:
    return create_json_response(ErrorSchema(error=message), status)


def _decompress_body(body: bytes, encoding: str) -> bytes:
    if encoding == "identity":
        return body
    if encoding != "gzip":
        raise InputError("The only supported Content-Encoding is gzip.")
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        body = decompressor.decompress(body, MAX_MESSAGE_BYTES + 1)
    except zlib.error:
        raise InputError("The body is not valid gzip.") from None
    _check_size(len(body))
    if not decompressor.eof or decompressor.unused_data:
        raise InputError("The body is not one whole gzip stream.")
    return body


def _check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise LimitError(
            f"The body is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB. Split the request."
        )
