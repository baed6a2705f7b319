"""Serve `CoderService`, with health checking and reflection.

Handlers read their own message bytes, so that a call can be rejected before its message is read.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from icdserve.errors import IcdserveError, InputError, UnavailableError
from icdserve.note import Note, Options
from icdserve.result import Result
from icdserve.rpc import messages
from icdserve.v1 import coder_pb2 as pb
from icdserve.wire_errors import OverloadedError, get_statuses
from icdserve_gateway.grpc.request_parser import (
    parse_encounter_request,
    parse_note,
    parse_note_or_error,
    parse_request,
)
from icdserve_gateway.scheduling.job import Job
from icdserve_gateway.service.request_context import RequestContext
from icdserve_gateway.service.service import Service
from icdserve_gateway.service.tls import create_grpc_credentials
from icdserve_gateway.settings import join_address

STREAM_WINDOW = 64
"""The maximum number of a stream's notes that were read and have no reply yet."""
_RETRY_PUSHBACK_RANGE_MS = (250, 750)

_ServicerContext = Any
_Handler = Callable[[RequestContext, _ServicerContext], Awaitable[bytes | None]]


class GrpcServer:
    def __init__(self, service: Service, port: int) -> None:
        settings = service.settings
        self._service = service
        self._health = health.aio.HealthServicer()
        self._is_ready: bool | None = None
        self._server = grpc.aio.server(
            options=[
                ("grpc.so_reuseport", 1),
                ("grpc.enable_channelz", 0),
                ("grpc.max_receive_message_length", messages.MAX_MESSAGE_BYTES),
                ("grpc.max_concurrent_streams", 1024),
                ("grpc.max_connection_age_ms", settings.max_connection_age * 1000),
                ("grpc.keepalive_time_ms", 60_000),
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", messages.KEEPALIVE_SECONDS * 250),
            ]
        )
        unary = {
            "Code": _code_note,
            "CodeBatch": _code_batch,
            "CodeEncounter": _code_encounter,
            "ListModels": _list_models,
        }
        handlers: dict[str, Any] = {
            name: grpc.stream_unary_rpc_method_handler(self._wrap_handler(name, handler))
            for name, handler in unary.items()
        }
        streamed = self._wrap_handler("CodeStream", _code_stream)
        handlers["CodeStream"] = grpc.stream_stream_rpc_method_handler(streamed)
        generic = grpc.method_handlers_generic_handler(messages.SERVICE, handlers)
        self._server.add_generic_rpc_handlers([generic])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [messages.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        address = join_address(settings.address, port)
        if credentials := create_grpc_credentials(settings):
            self._server.add_secure_port(address, credentials)
        else:
            self._server.add_insecure_port(address)

    async def start(self) -> None:
        await self.update_health()
        await self._server.start()

    async def update_health(self) -> None:
        """Set the health service's status from the gateway's readiness."""
        if (is_ready := not self._service.unready_reason) != self._is_ready:
            self._is_ready, statuses = is_ready, health_pb2.HealthCheckResponse
            for name in ("", messages.SERVICE):
                await self._health.set(name, statuses.SERVING if is_ready else statuses.NOT_SERVING)

    async def stop(self, grace: float) -> None:
        await self._server.stop(grace)

    def _wrap_handler(self, name: str, handler: _Handler) -> Callable[..., Any]:
        """Wrap `handler` in a `RequestContext`, and map its errors to gRPC statuses."""
        service = self._service
        service.metrics.initialize_request_counters("grpc", name)
        is_mutual_tls = bool(service.settings.tls_client_ca)

        async def handle_call(_: object, grpc_context: _ServicerContext) -> bytes | None:
            headers = dict(grpc_context.invocation_metadata())
            certificate_name = _get_certificate_name(grpc_context) if is_mutual_tls else None
            timeout = grpc_context.time_remaining()
            request_context = RequestContext(
                service, "grpc", name, headers, grpc_context.peer(), certificate_name, timeout
            )
            trailers: tuple[tuple[str, str], ...] = (("x-request-id", request_context.id),)
            try:
                with request_context:
                    request_context.authenticate()
                    reply = await handler(request_context, grpc_context)
            except IcdserveError as error:
                if isinstance(error, OverloadedError):
                    trailers += (
                        ("grpc-retry-pushback-ms", str(random.randint(*_RETRY_PUSHBACK_RANGE_MS))),
                    )
                code, message = get_statuses(error)[0], str(error)
            else:
                grpc_context.set_trailing_metadata(trailers)
                return reply
            await grpc_context.abort(code, message, trailers)
            return None

        return handle_call


async def _code_note(request_context: RequestContext, grpc_context: _ServicerContext) -> bytes:
    request_context.service.scheduler.interactive.check_capacity()
    request = parse_request(await grpc_context.read())
    note, options = parse_note(request.note), messages.options_from_proto(request.options)
    return await request_context.code_note(
        note, options, request.options.model, _encode_result, request.bulk
    )


async def _code_batch(request_context: RequestContext, grpc_context: _ServicerContext) -> bytes:
    request_context.service.scheduler.bulk.check_capacity()
    request = parse_request(await grpc_context.read())
    notes = [parse_note_or_error(note) for note in request.notes]
    options = messages.options_from_proto(request.options)
    # Each response has its result in field 1, and concatenated fields parse as a repeated field.
    return b"".join(
        await request_context.code_batch(notes, options, request.options.model, _encode_result)
    )


async def _code_encounter(request_context: RequestContext, grpc_context: _ServicerContext) -> bytes:
    request_context.service.scheduler.interactive.check_capacity()
    request, encounter = parse_encounter_request(await grpc_context.read())
    options = messages.options_from_proto(request.options)
    return await request_context.code_note(
        encounter, options, request.options.model, _encode_result, request.bulk
    )


async def _list_models(request_context: RequestContext, grpc_context: _ServicerContext) -> bytes:
    await grpc_context.read()
    infos = (model.info for model in request_context.service.registry.models.values())
    return pb.ListModelsResponse(
        models=map(messages.model_info_to_proto, infos)
    ).SerializeToString()


async def _code_stream(request_context: RequestContext, grpc_context: _ServicerContext) -> None:
    service = request_context.service
    if len(service.stream_cancellers) >= service.settings.max_streams:
        raise service.scheduler.bulk.reject_request(f"{service.settings.max_streams} streams")
    entries: asyncio.Queue[Job | Result | None] = asyncio.Queue()
    window = asyncio.Semaphore(STREAM_WINDOW)

    async def read_requests() -> None:
        while await window.acquire() and (message := await grpc_context.read()) is not grpc.aio.EOF:
            entries.put_nowait(
                await request_context.submit_streamed_note(
                    *_parse_stream_request(message), _encode_result
                )
            )

    reader = asyncio.create_task(read_requests())
    reader.add_done_callback(lambda _: entries.put_nowait(None))
    service.stream_cancellers.add(reader.cancel)
    try:
        while (entry := await entries.get()) is not None:
            await _write_reply(
                grpc_context, await request_context.wait_for_reply(entry, _encode_result)
            )
            window.release()
        if reader.cancelled():
            raise UnavailableError("The server is stopping. Send the unanswered notes again.")
        reader.result()
    finally:
        service.stream_cancellers.discard(reader.cancel)
        if not reader.cancel() and not reader.cancelled():
            reader.exception()  # Marks it as retrieved; the writer's exception is reported.


async def _write_reply(grpc_context: _ServicerContext, reply: bytes) -> None:
    try:
        await grpc_context.write(reply)
    except grpc.aio.BaseError, asyncio.InvalidStateError:  # The client disconnected.
        raise asyncio.CancelledError from None


def _parse_stream_request(message: bytes) -> tuple[Note | Result, Options, str]:
    note: Note | Result = Result("")
    try:
        request = parse_request(message)
        note = parse_note_or_error(request.note)
        return note, messages.options_from_proto(request.options), request.options.model
    except InputError as error:
        return Result(note.id, error=str(error)), Options(), ""


def _encode_result(result: Result) -> bytes:
    response = pb.CodeResponse()
    messages.write_result(result, response.result)
    return response.SerializeToString()


def _get_certificate_name(grpc_context: _ServicerContext) -> str:
    names = (
        grpc_context.auth_context().get("x509_common_name")
        or grpc_context.peer_identities()
        or [b""]
    )
    return str(names[0].decode(errors="replace"))
