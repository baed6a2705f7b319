"""Send gRPC and HTTP calls on gevent, without retries, so that every failure is counted."""

import itertools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from http.client import HTTPException
from typing import Any, NamedTuple

import gevent
import grpc
import orjson
from geventhttpclient import HTTPClient
from grpc.experimental.gevent import init_gevent

from icdserve.errors import UnavailableError
from icdserve.rpc import messages as wire
from icdserve.rpc.channel import CHANNEL_OPTIONS, Tls
from icdserve.v1 import coder_pb2 as pb
from icdserve.v1.coder_pb2_grpc import CoderServiceStub
from icdserve_loadtest.load.config import LoadTestConfig
from icdserve_loadtest.load.samples import Sample
from icdserve_loadtest.load.stats import OK, TIMED_OUT

MAX_IN_FLIGHT = 5000
_CONNECT_TIMEOUT_SECONDS = 30
_SPARE_THREADS = 10
_BATCH_PATH = "/v1/code/batch"
_ROUND_ROBIN_OPTION = (
    "grpc.service_config",
    json.dumps({"loadBalancingConfig": [{"round_robin": {}}]}),
)


class Reply(NamedTuple):
    """A call's outcome, and the gateway's stage timings for each of its notes."""

    outcome: str
    timings: Iterable[Mapping[str, float]] = ()


class GrpcLoadClient:
    """Sends calls to `config.server`, round-robin over `config.connections` channels."""

    def __init__(self, config: LoadTestConfig) -> None:
        init_gevent()
        # Each channel waits for its replies on one of gevent's threads.
        gevent.get_hub().threadpool.maxsize = config.connections + _SPARE_THREADS
        self._address, options = config.server, [*CHANNEL_OPTIONS, _ROUND_ROBIN_OPTION]
        tls = Tls.from_options(config.tls, config.tls_ca, config.tls_cert, config.tls_key)
        self._channels = [
            grpc.secure_channel(config.server, tls.credentials(), options)
            if tls
            else grpc.insecure_channel(config.server, options)
            for _ in range(config.connections)
        ]
        self._stubs = itertools.cycle(list(map(CoderServiceStub, self._channels)))
        self._metadata = tuple(_get_authorization_header().items())

    def fetch_languages(self) -> dict[str, str]:
        """Return each served model's language. Calling on every channel connects them all."""
        try:
            for _ in self._channels:
                reply = next(self._stubs).ListModels(
                    pb.ListModelsRequest(),
                    timeout=_CONNECT_TIMEOUT_SECONDS,
                    metadata=self._metadata,
                )
        except grpc.RpcError as error:
            raise _create_unreachable_error(self._address, error.details()) from None
        return {each.model.name: each.language for each in reply.models}

    def call(self, kind: str, samples: Sequence[Sample], timeout: float) -> Reply:
        """Send `samples` in one call of `kind`, within `timeout` seconds, and validate it."""
        stub, options = next(self._stubs), pb.Options(model=samples[0].model)
        notes = [wire.note_to_proto(sample.note) for sample in samples]
        call_options = {"timeout": timeout, "metadata": self._metadata}
        # A blocking call would hold a thread, and so limit the calls in flight; a future does not.
        try:
            if kind == "grpc":
                request = pb.CodeRequest(note=notes[0], options=options)
                results = [stub.Code.future(request, **call_options).result().result]
            elif kind == "batch":
                batch = pb.CodeBatchRequest(notes=notes, options=options)
                results = stub.CodeBatch.future(batch, **call_options).result().results
            else:
                requests = (pb.CodeStreamRequest(note=note, options=options) for note in notes)
                results = [reply.result for reply in stub.CodeStream(requests, **call_options)]
        except grpc.RpcError as error:
            return Reply(error.code().name)
        return Reply(
            _validate_results(samples, results, getattr), [result.timings for result in results]
        )

    def close(self) -> None:
        """Close the channels."""
        for channel in self._channels:
            channel.close()


class HttpLoadClient:
    """Sends calls to `config.http` over a pool of connections."""

    def __init__(self, config: LoadTestConfig) -> None:
        self._address = config.http
        files = {"ca_certs": config.tls_ca, "certfile": config.tls_cert, "keyfile": config.tls_key}
        self._client = HTTPClient.from_url(
            config.http,
            headers={"content-type": "application/json"} | _get_authorization_header(),
            concurrency=MAX_IN_FLIGHT,
            block_size=2**16,
            connection_timeout=config.timeout,
            network_timeout=config.timeout,
            ssl_options={name: file for name, file in files.items() if file},
        )

    def fetch_languages(self) -> dict[str, str]:
        """Return each served model's language."""
        try:
            reply = orjson.loads(self._client.get("/v1/models").read())
            if "error" in reply:
                raise _create_unreachable_error(self._address, reply["error"])
            return {each["model"]["name"]: each["language"] for each in reply["models"]}
        except (OSError, HTTPException) as error:
            raise _create_unreachable_error(self._address, error) from None
        except ValueError, LookupError, TypeError:
            raise _create_unreachable_error(self._address, "its reply is not a gateway's") from None

    def call(self, kind: str, samples: Sequence[Sample], timeout: float) -> Reply:
        """Send `samples` in one call of `kind`, and validate the reply."""
        notes = [{"id": sample.note.id, "sections": sample.note.sections} for sample in samples]
        path, body = ("/v1/code", notes[0]) if kind == "http" else (_BATCH_PATH, {"notes": notes})
        try:
            response = self._client.post(path, orjson.dumps(body | {"model": samples[0].model}))
            content = response.read()
            if response.status_code != 200:
                return Reply(f"HTTP_{response.status_code}")
            reply = orjson.loads(content)
            results = [reply] if kind == "http" else reply["results"]
        except TimeoutError:
            return Reply(TIMED_OUT)
        except OSError, HTTPException:
            return Reply("UNAVAILABLE")
        except ValueError, LookupError, TypeError:
            return Reply("WRONG_REPLY")
        return Reply(_validate_results(samples, results, dict.get))

    def close(self) -> None:
        """Close the connections."""
        self._client.close()


def _validate_results(
    samples: Sequence[Sample], results: Sequence[Any], get: Callable[[Any, str], Any]
) -> str:
    try:
        outcomes = [
            each.validate_result(result, get) for each, result in zip(samples, results, strict=True)
        ]
    except ValueError, LookupError, TypeError:
        return "WRONG_REPLY"
    return next((outcome for outcome in outcomes if outcome != OK), OK)


def _get_authorization_header() -> dict[str, str]:
    key = os.environ.get("ICDSERVE_API_KEY", "").strip()
    return {"authorization": f"Bearer {key}"} if key else {}


def _create_unreachable_error(address: str, reason: object) -> UnavailableError:
    return UnavailableError(f"Cannot list the models of {address}: {reason}")
