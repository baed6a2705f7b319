"""Authenticate, admit, count and audit one gRPC or HTTP request."""

import asyncio
import math
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from icdserve.encounter import Encounter
from icdserve.errors import IcdserveError, InputError, LimitError, UnavailableError
from icdserve.note import Note, Options
from icdserve.result import Result
from icdserve.rpc.messages import MAX_BATCH_NOTES, MAX_ID_CHARACTERS, validate_note
from icdserve.wire_errors import InternalError, get_statuses
from icdserve_gateway.observability.logs import log_crash, write_log_line
from icdserve_gateway.scheduling.job import MAX_INTERACTIVE_TOKENS, Job, estimate_tokens
from icdserve_gateway.service.service import Service

# Only a UUID is accepted from the client: any other id could be a patient's name or record number.
_REQUEST_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
# A client's timer cancels its call slightly before the deadline that this server computed.
_CLOCK_SKEW_SECONDS = 0.02

type Encoder[Encoded] = Callable[[Result], Encoded]


class RequestContext:
    """The context manager around one request. It raises any failure as an `IcdserveError`.

    Methods that take `encode` apply it to each result, to serialize it for the transport.
    """

    def __init__(
        self,
        service: Service,
        protocol: str,
        method: str,
        headers: Mapping[str, str],
        peer: str,
        certificate_name: str | None = None,
        timeout: float | None = None,
    ) -> None:
        self.service = service
        client_id = headers.get("x-request-id", "")
        is_uuid = _REQUEST_ID.fullmatch(client_id)
        self.id = client_id if is_uuid else f"{random.getrandbits(128):032x}"
        self._protocol, self._method, self._headers = protocol, method, headers
        self._peer, self._caller = peer, certificate_name or "anonymous"
        self._start_time = time.monotonic()
        self._deadline = self._start_time + (math.inf if timeout is None else timeout)
        self._pending_jobs: set[Job] = set()
        self._model_versions: set[str] = set()
        self._note_count = self._failed_note_count = 0
        self._timings: dict[str, float] = {}
        self._trace = service.tracer.start_trace(method, headers) if service.tracer else None

    def __enter__(self) -> Self:
        self.service.open_request_count += 1
        self.service.scheduler.yielder.record_activity()
        self.service.metrics.in_flight(self._protocol).inc()
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        for job in self._pending_jobs:
            job.cancel()
        self.service.open_request_count -= 1
        self.service.metrics.in_flight(self._protocol).dec()
        self._record_request(self._get_status(error))
        if isinstance(error, Exception) and not isinstance(error, IcdserveError):
            log_crash(error, request_id=self.id)
            raise InternalError(
                f"Request {self.id} failed; see its `crash` event in the server log."
            ) from None

    def authenticate(self) -> None:
        """Raise AccessError unless the request has a valid API key, or none is required."""
        self._caller = self.service.api_keys.authenticate(self._headers) or self._caller

    async def code_note[Encoded](
        self,
        note: Note | Encounter,
        options: Options,
        model_name: str,
        encode: Encoder[Encoded],
        is_bulk: bool = False,
    ) -> Encoded:
        """Return the encoded result for `note`, or an encounter. Raises InputError if invalid."""
        self._note_count += len(note.notes) if isinstance(note, Encounter) else 1
        job = self._create_job(validate_note(note), options, model_name, encode)
        scheduler = self.service.scheduler
        is_bulk = is_bulk or job.estimated_tokens > MAX_INTERACTIVE_TOKENS
        queue = scheduler.bulk if is_bulk else scheduler.interactive
        queue.check_capacity()
        queue.put([job])
        outcome = await self._wait_for_outcome(job)
        if isinstance(outcome, IcdserveError):
            raise _copy_error(outcome)
        return outcome  # type: ignore[no-any-return]

    async def code_batch[Encoded](
        self,
        notes: Sequence[Note | Encounter | Result],
        options: Options,
        model_name: str,
        encode: Encoder[Encoded],
    ) -> list[Encoded]:
        """Return an encoded result for each of `notes`; that of an invalid note has its error.

        A `Result` in `notes` stands for a note that could not be parsed, and is passed through.
        """
        check_batch_size(len(notes))
        self._resolve_model(model_name)
        queue = self.service.scheduler.bulk
        queue.check_capacity()
        entries = [self._create_job_or_error(note, options, model_name, encode) for note in notes]
        queue.put([entry for entry in entries if isinstance(entry, Job)])
        return [await self.wait_for_reply(entry, encode) for entry in entries]

    async def submit_streamed_note(
        self, note: Note | Result, options: Options, model_name: str, encode: Encoder[Any]
    ) -> Job | Result:
        """Queue `note` once there is capacity, and return the entry for `wait_for_reply`."""
        queue = self.service.scheduler.bulk
        await queue.wait_for_capacity()
        entry = self._create_job_or_error(note, options, model_name, encode)
        if isinstance(entry, Job):
            queue.put([entry])
        return entry

    async def wait_for_reply[Encoded](
        self, entry: Job | Result, encode: Encoder[Encoded]
    ) -> Encoded:
        """Return the encoded result of `entry`. Raises only errors that fail the whole request."""
        if isinstance(entry, Job):
            outcome = await self._wait_for_outcome(entry)
            if not isinstance(outcome, IcdserveError):
                return outcome  # type: ignore[no-any-return]
            if not isinstance(outcome, InputError | InternalError):
                raise _copy_error(outcome)
            entry = Result(entry.note.id, error=str(outcome))
        self._failed_note_count += 1
        return encode(Result(entry.id[:MAX_ID_CHARACTERS], error=entry.error))

    def _resolve_model(self, name: str) -> str:
        """Return the name of the model that `name` selects. Raises if it is unknown or unready."""
        model = self.service.registry.get_model(name)
        if model.unready_reason:
            raise UnavailableError(model.unready_reason)
        return model.name

    def _create_job_or_error(
        self,
        note: Note | Encounter | Result,
        options: Options,
        model_name: str,
        encode: Encoder[Any],
    ) -> Job | Result:
        self._note_count += len(note.notes) if isinstance(note, Encounter) else 1
        if not isinstance(note, Result):
            try:
                return self._create_job(validate_note(note), options, model_name, encode)
            except InputError as error:
                note = Result(note.id[:MAX_ID_CHARACTERS], error=str(error))
        self.service.metrics.notes(self._resolve_model(model_name), "invalid").inc()
        return note

    def _create_job(
        self, note: Note | Encounter, options: Options, model_name: str, encode: Encoder[Any]
    ) -> Job:
        deadline = min(self._deadline, time.monotonic() + self.service.settings.timeout_seconds)
        traceparent = self._trace.traceparent if self._trace else None
        future = asyncio.get_running_loop().create_future()
        tokens = estimate_tokens(note)
        resolved_name = self._resolve_model(model_name)
        job = Job(note, options, resolved_name, encode, deadline, traceparent, tokens, future)
        job.is_model_named = bool(model_name)
        self._pending_jobs.add(job)
        self.service.scheduler.yielder.record_activity()
        return job

    async def _wait_for_outcome(self, job: Job) -> Any:
        outcome = await job.future
        self._pending_jobs.discard(job)
        self.service.scheduler.yielder.record_activity()
        if job.model_version:
            self._model_versions.add(f"{job.model_name}/{job.model_version}")
        if self._trace:
            for stage, seconds in job.timings.items():
                key = f"{stage}_seconds"
                self._timings[key] = self._timings.get(key, 0.0) + seconds
        return outcome

    def _get_status(self, error: BaseException | None) -> str:
        if error is None:
            return "OK"
        if isinstance(error, IcdserveError):
            return get_statuses(error)[0].name
        if isinstance(error, Exception):
            return "INTERNAL"
        is_expired = time.monotonic() >= self._deadline - _CLOCK_SKEW_SECONDS
        return "DEADLINE_EXCEEDED" if is_expired else "CANCELLED"

    def _record_request(self, status: str) -> None:
        """Write the request's metrics, span and audit line."""
        metrics, seconds = self.service.metrics, time.monotonic() - self._start_time
        metrics.requests(self._protocol, self._method, status).inc()
        if status == "OK":
            metrics.request_seconds(self._protocol, self._method).observe(seconds)
        fields = {
            "request_id": self.id,
            "caller": self._caller,
            "peer": self._peer,
            "protocol": self._protocol,
            "method": self._method,
            "status": status,
            "models": sorted(self._model_versions),
            "notes": self._note_count,
            "failed_notes": self._failed_note_count,
            "seconds": round(seconds, 6),
        }
        if self._trace:
            self._trace.end_span(fields | self._timings)
            fields["trace_id"] = self._trace.id
        if self.service.settings.audit:
            write_log_line("info", "audit", fields)


def check_batch_size(note_count: int) -> None:
    """Raise LimitError if a batch of `note_count` notes is over the limit."""
    if note_count > MAX_BATCH_NOTES:
        raise LimitError(
            f"The batch has {note_count:,} notes; the limit is {MAX_BATCH_NOTES}. "
            "Split it, or use a stream."
        )


def _copy_error(error: IcdserveError) -> IcdserveError:
    """Copy `error`, since raising the one that a job holds would put its note in a cycle."""
    return type(error)(*error.args)
