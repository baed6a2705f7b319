"""Call one Triton server over its gRPC API."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2 as pb
from tritonclient.utils import triton_to_np_dtype

from icdserve.backbone.engine import INPUTS, BackboneInputs, BackboneOutputs
from icdserve.backbone.triton_config import BULK_PRIORITY, INTERACTIVE_PRIORITY
from icdserve.result import ModelRef
from icdserve.rpc.channel import CHANNEL_OPTIONS
from icdserve_gateway.backends.base import InferenceContext
from icdserve_gateway.observability.logs import log_event

PROBE_TIMEOUT_SECONDS = 3.0
_SERVICE = "/inference.GRPCInferenceService"
# Triton 2.51 can crash when a call is cancelled, or expires, just as it ends. A call that is still
# open after this delay is waiting in a queue, and only then does cancelling it save work.
_CANCEL_DELAY_SECONDS = 0.2
_NO_RESPONSE_STATUSES = (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)


class TritonCallError(Exception):
    """An inference call to a replica failed."""

    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        self.code = code
        # Triton reports a full queue and a queue timeout as UNAVAILABLE, like an outage.
        self.is_overloaded = "queue size" in details or "timeout expired" in details


class TritonReplica:
    """A channel to the server at `address`, whose TLS certificate must name `host`."""

    def __init__(
        self, address: str, host: str, credentials: grpc.ChannelCredentials | None
    ) -> None:
        self.address = address
        self.is_up: bool | None = None
        self.versions: dict[str, set[str]] = {}
        """The loaded versions by model name, as of the last probe."""
        self._calls: set[Any] = set()
        self._last_response_time = 0.0
        options = [*CHANNEL_OPTIONS, ("grpc.enable_retries", 0), ("grpc.enable_channelz", 0)]
        tls_options = [*options, ("grpc.default_authority", host)]
        self._channel = (
            grpc.aio.secure_channel(address, credentials, tls_options)
            if credentials
            else grpc.aio.insecure_channel(address, options)
        )
        self._call_infer: Any = self._channel.unary_unary(
            f"{_SERVICE}/ModelInfer",
            pb.ModelInferRequest.SerializeToString,
            pb.ModelInferResponse.FromString,
        )
        self._call_metadata: Any = self._channel.unary_unary(
            f"{_SERVICE}/ModelMetadata",
            pb.ModelMetadataRequest.SerializeToString,
            pb.ModelMetadataResponse.FromString,
        )

    @property
    def open_call_count(self) -> int:
        return len(self._calls)

    def has_version(self, model_name: str, version: int | str) -> bool:
        return str(version) in self.versions.get(model_name, ())

    async def probe(self, model_names: Sequence[str]) -> None:
        """Update `is_up` and `versions`, and cancel the open calls of an unresponsive server."""
        versions: dict[str, set[str]] = {}
        is_up, details = False, ""
        for name in model_names:
            try:
                request = pb.ModelMetadataRequest(name=name)
                reply = await self._call_metadata(request, timeout=PROBE_TIMEOUT_SECONDS)
                versions[name], is_up = set(reply.versions), True
            except grpc.RpcError as error:
                details = error.details() or ""
                is_up |= "unknown model" in details
                if error.code() in _NO_RESPONSE_STATUSES:
                    if time.monotonic() - self._last_response_time < PROBE_TIMEOUT_SECONDS / 2:
                        return  # The server is busy, but still completes inference calls.
                    self._cancel_calls()
                    break
        if is_up and not self.is_up:
            log_event(logging.INFO, "triton_up", replica=self.address, detail="")
        elif is_up != self.is_up:
            log_event(logging.WARNING, "triton_down", replica=self.address, detail=details)
        self.is_up, self.versions = is_up, versions

    async def infer(
        self, model: ModelRef, inputs: BackboneInputs, context: InferenceContext, timeout: float
    ) -> BackboneOutputs:
        """Run `inputs` on `model` within `timeout` seconds.

        Raises:
            TritonCallError: The call failed, timed out or was cancelled.
        """
        call: Any = None

        def schedule_cancel(_: object) -> None:
            asyncio.get_running_loop().call_later(_CANCEL_DELAY_SECONDS, call.cancel)

        try:
            call = self._call_infer(
                _build_request(model, inputs, timeout, context.is_bulk),
                timeout=timeout + _CANCEL_DELAY_SECONDS,
                metadata=(("traceparent", context.traceparent),) if context.traceparent else None,
            )
            self._calls.add(call)
            context.cancellation.add_done_callback(schedule_cancel)
            reply = await call
            self._last_response_time = time.monotonic()
        except grpc.RpcError as error:
            raise TritonCallError(error.code(), error.details() or "") from None
        except grpc.aio.UsageError, asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # This process closed the channel or cancelled the call, but not the awaiting task.
            raise TritonCallError(grpc.StatusCode.CANCELLED, "") from None
        finally:
            self._calls.discard(call)
            context.cancellation.remove_done_callback(schedule_cancel)
        return _parse_response(reply)

    async def close(self) -> None:
        self.versions = {}
        await self._channel.close()

    def _cancel_calls(self) -> None:
        self.versions = {}
        for call in self._calls.copy():
            call.cancel()


def _build_request(model: ModelRef, inputs: BackboneInputs, timeout: float, is_bulk: bool) -> Any:
    request = pb.ModelInferRequest(model_name=model.name, model_version=model.version)
    request.parameters["priority"].int64_param = BULK_PRIORITY if is_bulk else INTERACTIVE_PRIORITY
    request.parameters["timeout"].int64_param = max(int(timeout * 1e6), 1)
    for name, tensor in zip(inputs._fields, inputs, strict=True):
        if tensor is not None:
            request.inputs.add(name=name, datatype=INPUTS[name][0], shape=tensor.shape)
            request.raw_input_contents.append(tensor.tobytes())
    return request


def _parse_response(response: Any) -> BackboneOutputs:
    tensors = {
        tensor.name: np.frombuffer(data, triton_to_np_dtype(tensor.datatype)).reshape(tensor.shape)
        for tensor, data in zip(response.outputs, response.raw_output_contents, strict=True)
    }
    return BackboneOutputs(**tensors)
