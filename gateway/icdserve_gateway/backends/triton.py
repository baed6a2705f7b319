"""Run the backbone on Triton, with load balancing and failover across its replicas."""

import asyncio
import itertools
import logging
import socket
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import grpc

from icdserve.backbone.engine import BackboneInputs, BackboneOutputs, stack_windows, unstack_outputs
from icdserve.errors import ModelError, UnavailableError
from icdserve.model.model import Model
from icdserve.rpc.channel import Tls
from icdserve.wire_errors import DeadlineError, OverloadedError
from icdserve_gateway.backends.base import (
    Availability,
    BackendProvider,
    BatchLimits,
    InferenceBackend,
    InferenceContext,
)
from icdserve_gateway.backends.triton_replica import (
    PROBE_TIMEOUT_SECONDS,
    TritonCallError,
    TritonReplica,
)
from icdserve_gateway.observability.logs import log_event
from icdserve_gateway.observability.metrics import Metrics
from icdserve_gateway.settings import Settings, join_address, split_addresses

_DNS_TIMEOUT_SECONDS = 1.0
# A replica may answer probes and still run nothing, as with a stuck GPU.
_FAILOVER_TIMEOUT_SECONDS = 5.0


class TritonReplicaPool(BackendProvider):
    """The replicas that `addresses`, comma-separated HOST:PORT pairs, resolve to."""

    # Further batches are preprocessed while one waits for Triton.
    limits = BatchLimits(
        max_concurrent_batches=3, max_interactive_tokens=8192, max_inference_tokens=8192
    )

    def __init__(self, addresses: str, settings: Settings, metrics: Metrics) -> None:
        self.replicas: list[TritonReplica] = []
        self.rotation = itertools.count()
        """Advances at each call, so that equally loaded replicas are chosen round-robin."""
        self._targets = split_addresses(addresses)
        self._credentials = _load_credentials(settings)
        self._metrics = metrics
        self._lookups: dict[tuple[str, int], asyncio.Task[Any]] = {}
        self._resolved: dict[tuple[str, int], list[str]] = {}

    def create_backend(self, model: Model) -> InferenceBackend:
        return TritonBackend(model, self, self._metrics)

    def has_version(self, model_name: str, version: int) -> bool:
        return any(replica.has_version(model_name, version) for replica in self.replicas)

    async def refresh(self, model_names: Sequence[str]) -> None:
        hosts = await self._resolve_targets()
        previous = {replica.address: replica for replica in self.replicas}
        self.replicas = [
            previous.pop(address)
            if address in previous
            else TritonReplica(address, host, self._credentials)
            for address, host in hosts.items()
        ]
        for replica in previous.values():
            await replica.close()
        await asyncio.gather(*(replica.probe(model_names) for replica in self.replicas))
        up_count = sum(bool(replica.is_up) for replica in self.replicas)
        self._metrics.replicas("up").set(up_count)
        self._metrics.replicas("down").set(len(self.replicas) - up_count)

    async def _resolve_targets(self) -> dict[str, str]:
        """Return host names by address. A slow or failed lookup keeps its previous result."""
        for target in self._targets:
            if target not in self._lookups:
                lookup = asyncio.to_thread(socket.getaddrinfo, *target, type=socket.SOCK_STREAM)
                self._lookups[target] = asyncio.create_task(lookup)
        await asyncio.wait(self._lookups.values(), timeout=_DNS_TIMEOUT_SECONDS)
        for target in [target for target, lookup in self._lookups.items() if lookup.done()]:
            with suppress(OSError, UnicodeError):
                records = self._lookups.pop(target).result()
                self._resolved[target] = sorted(join_address(*record[4][:2]) for record in records)
        return {
            address: host
            for (host, _), addresses in self._resolved.items()
            for address in addresses
        }


class TritonBackend(InferenceBackend):
    """Sends batches only to replicas that were verified to hold this version's weights."""

    def __init__(self, model: Model, pool: TritonReplicaPool, metrics: Metrics) -> None:
        super().__init__(model)
        self._pool, self._metrics = pool, metrics
        self._verified_replicas: list[TritonReplica] = []

    async def infer(self, inputs: BackboneInputs, context: InferenceContext) -> BackboneOutputs:
        """Call the replica with the fewest open calls, and fail over to the others in order."""
        candidates = deque(filter(self._is_loaded_on, self._verified_replicas))
        candidates.rotate(next(self._pool.rotation))
        replicas = sorted(candidates, key=lambda replica: replica.open_call_count)
        is_overloaded = False
        for replica in replicas:
            timeout = context.deadline - time.monotonic()
            if replica is not replicas[-1]:
                timeout = min(timeout, _FAILOVER_TIMEOUT_SECONDS)
            try:
                return await replica.infer(self._model.ref, inputs, context, timeout)
            except TritonCallError as error:
                if context.is_cancelled:
                    raise DeadlineError("The call to Triton expired or was cancelled.") from None
                is_overloaded |= error.is_overloaded
                status = error.code.name
                self._metrics.triton_failures(status).inc()
                log_event(logging.DEBUG, "triton_failed", replica=replica.address, status=status)
        if is_overloaded:
            raise OverloadedError("Triton's queue is full. Try again shortly.")
        raise UnavailableError(f"No Triton replica answered for the model {self._model.ref.name}.")

    def warm_up(self) -> None:
        self._preprocess_warmup_note()

    async def check_availability(self) -> Availability:
        self._verified_replicas = [
            replica
            for replica in filter(self._is_loaded_on, self._pool.replicas)
            if replica in self._verified_replicas or await self._verify_replica(replica)
        ]
        if not self._verified_replicas:
            return Availability.NONE
        # A replica that is still starting has no version of the model, and delays no rollout.
        name = self._model.ref.name
        serving = [replica for replica in self._pool.replicas if replica.versions.get(name)]
        return Availability.FULL if self._verified_replicas == serving else Availability.PARTIAL

    def describe_unavailability(self) -> str:
        replicas = [replica for replica in self._pool.replicas if replica.is_up]
        if not replicas:
            return "Triton cannot be reached. Check that it runs at the address given by --triton."
        version = f"version {self._model.ref.version} of the model {self._model.ref.name}"
        if any(map(self._is_loaded_on, replicas)):
            return f"Triton's {version} is not the gateway's. Give both the same model directory."
        return f"Triton has not loaded {version}. Check Triton's log and its model repository."

    def invalidate_replicas(self) -> None:
        self._verified_replicas = []

    def _is_loaded_on(self, replica: TritonReplica) -> bool:
        return replica.has_version(self._model.ref.name, self._model.ref.version)

    async def _verify_replica(self, replica: TritonReplica) -> bool:
        """Code the warm-up note on `replica`, and return whether its weights' digest matches."""
        note = self._preprocess_warmup_note()
        context = InferenceContext(time.monotonic() + PROBE_TIMEOUT_SECONDS)
        try:
            outputs = await replica.infer(
                self._model.ref, stack_windows(note.windows), context, PROBE_TIMEOUT_SECONDS
            )
            # On a thread, because the first call may compile kernels.
            await asyncio.to_thread(self._model.postprocess, note, unstack_outputs(outputs))
        except TritonCallError:
            return False
        except ModelError:
            self._metrics.mismatches(self._model.ref.name).inc()
            return False
        return True


def _load_credentials(settings: Settings) -> grpc.ChannelCredentials | None:
    tls = Tls(settings.triton_tls_ca, settings.triton_tls_cert, settings.triton_tls_key)
    return tls.credentials() if settings.uses_triton_tls else None
