"""Share channel setup, request encoding and error mapping between the two clients."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from icdserve.client.replay_buffer import AsyncReplayBuffer, ReplayBuffer
from icdserve.encounter import Encounter
from icdserve.errors import IcdserveError, InputError
from icdserve.note import Note, NoteLike, Options, require_note_iterable
from icdserve.result import Result
from icdserve.rpc import messages as wire
from icdserve.rpc.channel import CHANNEL_OPTIONS, Tls
from icdserve.rpc.messages import ModelInfo
from icdserve.v1 import coder_pb2 as pb
from icdserve.v1.coder_pb2_grpc import CoderServiceStub
from icdserve.wire_errors import build_error

# CANCELLED is what a server in shutdown returns for calls that it has not started.
_RETRYABLE_STATUSES = ("UNAVAILABLE", "RESOURCE_EXHAUSTED", "CANCELLED")
_RETRY_POLICY = {
    "maxAttempts": 5,
    "initialBackoff": "0.1s",
    "maxBackoff": "2s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": _RETRYABLE_STATUSES,
}
# A batch is sent once it is this large, so that the largest note still fits in the message.
_MAX_BATCH_BYTES = wire.MAX_MESSAGE_BYTES // 8


class BaseClient:
    """The parts of a client that are the same for blocking and asyncio calls."""

    _grpc_module: Any

    def __init__(
        self,
        address: str,
        *,
        model: str = "",
        api_key: str | None = None,
        tls: Tls | None = None,
        timeout: float = 60.0,
        retry: bool = True,
        connections: int = 4,
    ) -> None:
        """Calls spread over every address that `address` (HOST:PORT) resolves to.

        `api_key` defaults to ICDSERVE_API_KEY. `timeout` is each call's deadline in seconds,
        retries included. A connection reaches one of a gateway's workers, so there are several.
        """
        if address.startswith(("http://", "https://")):
            raise InputError(f"{address} is a URL. Give the gRPC port as HOST:PORT, usually 50051.")
        self._address, self._model, self._timeout = address, model, timeout
        self._reconnect_timeout = timeout if retry else 0.0
        api_key = (os.environ.get("ICDSERVE_API_KEY", "") if api_key is None else api_key).strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise InputError("An API key has only printable ASCII characters.")
        self._metadata = (("authorization", f"Bearer {api_key}"),) if api_key else ()
        unary = [
            {"service": wire.SERVICE, "method": method}
            for method in ("Code", "CodeBatch", "CodeEncounter", "ListModels")
        ]
        config = {
            "loadBalancingConfig": [{"round_robin": {}}],
            "methodConfig": [{"name": unary, "retryPolicy": _RETRY_POLICY}] if retry else [],
        }
        options = [
            *CHANNEL_OPTIONS,
            ("grpc.service_config", json.dumps(config)),
            ("grpc.per_rpc_retry_buffer_size", wire.MAX_MESSAGE_BYTES),
            ("grpc.dns_min_time_between_resolutions_ms", 5000),
        ]
        self._channels = [
            self._grpc_module.secure_channel(address, tls.credentials(), options)
            if tls
            else self._grpc_module.insecure_channel(address, options)
            for _ in range(max(connections, 1))
        ]
        stubs = [CoderServiceStub(each) for each in self._channels]  # type: ignore[no-untyped-call]
        self._stubs = itertools.cycle(stubs)

    def _call(self, method: str, request: object) -> Any:
        timeout = None if method == "CodeStream" else self._timeout
        return getattr(next(self._stubs), method)(request, timeout=timeout, metadata=self._metadata)

    def _build_request(self, note: NoteLike, id: str, options: Options) -> pb.CodeRequest:
        message = wire.note_to_proto(wire.validate_note(Note.of(note, id)))
        return pb.CodeRequest(note=message, options=wire.options_to_proto(options, self._model))

    def _build_encounter_request(
        self, encounter: Encounter, options: Options, is_bulk: bool
    ) -> pb.CodeEncounterRequest:
        options_message = wire.options_to_proto(options, self._model)
        return wire.encounter_to_proto(wire.validate_note(encounter), options_message, is_bulk)

    def _create_encoder(self, options: Options | None) -> RequestEncoder:
        return RequestEncoder(wire.options_to_proto(options or Options(), self._model))

    def _get_retry_delay(self, error: Any, buffer: ReplayBuffer | AsyncReplayBuffer) -> float:
        """Return the seconds to wait before reopening a stream, or raise its `error`."""
        if (
            error.code().name in _RETRYABLE_STATUSES
            and (seconds := buffer.compute_backoff()) is not None
        ):
            return seconds
        raise self._convert_error(error) from None

    def _convert_error(self, error: Any) -> IcdserveError:
        message = error.details() or error.code().name
        if error.code().name in (*_RETRYABLE_STATUSES, "DEADLINE_EXCEEDED"):
            message = f"The server at {self._address} gave no result: {message}"
        if "last error" in message:  # gRPC's wording for a failed connection.
            message += ". Check the address, and that both sides have the same TLS settings."
        return build_error(error.code(), message)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise self._convert_error(error) from None


class RequestEncoder:
    """Encodes a sequence of notes and matches the replies to them by index.

    An invalid note is sent as an empty one, and its reply is replaced by the validation error.
    """

    def __init__(self, options: pb.Options) -> None:
        self._options = options
        self._rejections: dict[int, Result] = {}
        self._sent, self._received = itertools.count(), itertools.count()

    def encode_stream_request(self, note: NoteLike) -> pb.CodeStreamRequest:
        """Encode `note` as the next request of a stream."""
        return pb.CodeStreamRequest(note=self._encode_note(note), options=self._options)

    def encode_batches(self, notes: Iterable[NoteLike]) -> Iterator[pb.CodeBatchRequest]:
        """Encode `notes` as batch requests within the server's size and count limits."""
        batch, size = [], 0
        for message in map(self._encode_note, require_note_iterable(notes)):
            batch.append(message)
            size += message.ByteSize()
            if len(batch) == wire.MAX_BATCH_NOTES or size > _MAX_BATCH_BYTES:
                yield pb.CodeBatchRequest(notes=batch, options=self._options)
                batch, size = [], 0
        if batch:
            yield pb.CodeBatchRequest(notes=batch, options=self._options)

    def decode_result(self, message: pb.Result) -> Result:
        """Decode the reply to the next note in sequence."""
        return self._rejections.pop(next(self._received), None) or wire.result_from_proto(message)

    def _encode_note(self, note: NoteLike) -> pb.Note:
        index = next(self._sent)
        try:
            return wire.note_to_proto(wire.validate_note(Note.of(note)))
        except InputError as error:
            id = note.id if isinstance(note, Note) else ""
            self._rejections[index] = Result(id, error=str(error))
            return pb.Note()


def parse_models(reply: pb.ListModelsResponse) -> list[ModelInfo]:
    """Convert a `ListModels` reply to a list of `ModelInfo`."""
    return [wire.model_info_from_proto(each) for each in reply.models]
