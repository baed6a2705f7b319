"""Code the notes of all requests, in short steps on the worker's event loop.

1. A request puts its notes, as jobs, in the interactive or the bulk queue, or is shed.
2. A task takes a batch of jobs from the queue, and skips those that expired or were cancelled.
3. It preprocesses each note: tokenizes it, matches phrases and cuts it into windows.
4. It runs windows of equal padded length together on the model version's backend.
5. It postprocesses each note, encodes the result, and resolves the job's future.

Between steps the loop handles network I/O, and bulk work waits for interactive work.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from icdserve.backbone.batching import Batch, plan_batches
from icdserve.backbone.engine import BackboneOutputs, unstack_outputs
from icdserve.encounter import Encounter
from icdserve.encounters.pipeline import (
    PreprocessedEncounter,
    postprocess_encounter,
    preprocess_encounter,
)
from icdserve.errors import IcdserveError, InputError, ModelError, UnavailableError
from icdserve.model.model import Model, PreprocessedNote
from icdserve.utils.yielding import NO_YIELD, Yielder
from icdserve.wire_errors import DeadlineError, InternalError, OverloadedError
from icdserve_gateway.backends.base import InferenceContext
from icdserve_gateway.models.registry import ModelRegistry, ModelVersion, ServedModel
from icdserve_gateway.observability.logs import log_crash
from icdserve_gateway.observability.metrics import Metrics
from icdserve_gateway.scheduling.event_loop import EventLoopYielder, run_cooperatively
from icdserve_gateway.scheduling.job import MAX_INTERACTIVE_TOKENS, Job
from icdserve_gateway.scheduling.priority import PriorityPolicy
from icdserve_gateway.scheduling.queue import AdmissionQueue
from icdserve_gateway.settings import Settings

# A note of up to this many tokens is preprocessed, and postprocessed, without yielding.
_MAX_UNINTERRUPTED_TOKENS = 2048
_MAX_RETRIES = 2


@dataclass(slots=True)
class _PreprocessedJob:
    job: Job
    note: PreprocessedNote | PreprocessedEncounter
    outputs: dict[int, BackboneOutputs] = field(default_factory=dict)
    """By window index."""


class BatchScheduler:
    """Owns a worker's two queues. Construction starts the tasks that consume them."""

    def __init__(self, registry: ModelRegistry, settings: Settings, metrics: Metrics) -> None:
        self.yielder = EventLoopYielder()
        on_reject, limits = self.yielder.record_rejection, registry.limits
        self.interactive = AdmissionQueue("interactive", settings.max_tokens, metrics, on_reject)
        self.bulk = AdmissionQueue("bulk", settings.max_bulk_tokens, metrics, on_reject)
        self._registry, self._metrics = registry, metrics
        self._priority = PriorityPolicy(
            self.interactive, limits.max_interactive_tokens, self.yielder
        )
        self._tasks = [
            asyncio.create_task(self._consume_queue(queue))
            for queue in (self.interactive, self.bulk)
            for _ in range(limits.max_concurrent_batches)
        ]

    async def _consume_queue(self, queue: AdmissionQueue) -> None:
        while True:
            await queue.wait_for_jobs()
            self._priority.record_batch_start(queue)
            # No local variable holds the jobs, so their notes are freed while the queue is empty.
            await self._run_by_model(queue.take_batch(self._priority.get_max_tokens(queue)), queue)

    async def _run_by_model(self, jobs: list[Job], queue: AdmissionQueue) -> None:
        if self._registry.is_multilingual:
            for job in jobs:
                if not job.is_model_named:
                    await self._priority.wait_before_step(queue)
                    with self._isolate_failure(job, queue):
                        job.model_name = self._registry.select_model(job.note.sections).name
            jobs = _filter_pending(jobs)
        for name in {job.model_name for job in jobs}:
            model_jobs = [job for job in jobs if job.model_name == name]
            await self._run_with_isolation(self._registry.models[name], model_jobs, queue)

    async def _run_with_isolation(
        self, model: ServedModel, jobs: list[Job], queue: AdmissionQueue
    ) -> None:
        """Complete every job. If the batch fails, run each alone, so a bad note fails no other."""
        try:
            await self._run_with_retry(model, jobs, queue)
            return
        except IcdserveError as error:
            failure = error
        except Exception as error:
            failure = _report_crash(error)
        is_final = len(jobs) == 1 or model.unready_reason or isinstance(failure, OverloadedError)
        for job in _filter_pending(jobs):
            if is_final:
                self._complete_job(job, queue, failure)
            else:
                await self._run_with_isolation(model, [job], queue)

    async def _run_with_retry(
        self, model: ServedModel, jobs: list[Job], queue: AdmissionQueue
    ) -> None:
        """Run `jobs`. If the backend lost their version, refresh the registry and start again."""
        for _ in range(_MAX_RETRIES):
            try:
                return await self._run_jobs(model.current, _filter_pending(jobs), queue)
            except OverloadedError:
                raise
            except ModelError:
                await self._registry.invalidate_replicas(model)
            except UnavailableError:
                pass
            if not model.unready_reason:
                await self._registry.refresh()
            if model.unready_reason:
                raise UnavailableError(model.unready_reason)
        return await self._run_jobs(model.current, _filter_pending(jobs), queue)

    async def _run_jobs(
        self, version: ModelVersion, jobs: list[Job], queue: AdmissionQueue
    ) -> None:
        items = []
        async with queue.compute_lock:
            start_time = time.monotonic()
            for job in jobs:
                job.timings = {"queue": start_time - job.arrival_time, "backbone": 0.0}
                preprocess = partial(_preprocess_job, version.model, job)
                with self._isolate_failure(job, queue):
                    note = await self._run_step(job, queue, preprocess)
                    items.append(_PreprocessedJob(job, note))
        await self._run_backbone(version, items, queue)
        async with queue.compute_lock:
            for item in items:
                postprocess = partial(self._postprocess_job, version, item, queue)
                with self._isolate_failure(item.job, queue):
                    reply = await self._run_step(item.job, queue, postprocess)
                    self._complete_job(item.job, queue, reply)

    async def _run_backbone(
        self, version: ModelVersion, items: list[_PreprocessedJob], queue: AdmissionQueue
    ) -> None:
        max_tokens = self._registry.limits.max_inference_tokens
        for batch in plan_batches(
            [item.note.windows for item in items],
            lambda: min(max_tokens, self._priority.get_max_tokens(queue)),
            lambda index: not items[index].job.is_abandoned,
        ):
            await self._priority.wait_before_step(queue)
            await self._infer_batch(version, batch, items, is_bulk=queue is self.bulk)

    async def _infer_batch(
        self, version: ModelVersion, batch: Batch, items: list[_PreprocessedJob], is_bulk: bool
    ) -> None:
        """Store the outputs of `batch` in `items`, unless all of its jobs are abandoned first."""
        jobs = list(dict.fromkeys(items[index].job for index, _ in batch.owners))
        if _are_abandoned(jobs):
            return
        start_time = time.monotonic()
        try:
            with _create_inference_context(jobs, is_bulk) as context:
                outputs = await version.backend.infer(batch.inputs, context)
        except UnavailableError:
            if _are_abandoned(jobs):
                return
            raise
        rows = unstack_outputs(outputs)
        for (index, window_index), row in zip(batch.owners, rows, strict=True):
            items[index].outputs[window_index] = row
        for job in jobs:
            job.timings["backbone"] += time.monotonic() - start_time
        self._metrics.batch_windows(version.model.ref.name).observe(len(rows))

    def _postprocess_job(
        self, version: ModelVersion, item: _PreprocessedJob, queue: AdmissionQueue, yielder: Yielder
    ) -> object:
        """Return the job's encoded result, and count it in the metrics."""
        job, note, ref = item.job, item.note, version.model.ref
        outputs = [item.outputs[index] for index in range(len(note.windows))]
        if isinstance(note, PreprocessedEncounter):
            result = postprocess_encounter(version.model, note, outputs, yielder)
        else:
            result = version.model.postprocess(note, outputs, yielder)
        result.timings |= job.timings
        job.timings, job.model_version = result.timings, ref.version
        yielder.maybe_yield()
        reply = job.encode(result)
        self._metrics.record_coded_note(
            ref.name, queue.name, result, note.token_count, note.unknown_count
        )
        return reply

    async def _run_step[Value](
        self, job: Job, queue: AdmissionQueue, step: Callable[[Yielder], Value]
    ) -> Value:
        await self._yield_and_check_deadline(job, queue)
        if job.estimated_tokens <= _MAX_UNINTERRUPTED_TOKENS:
            return step(NO_YIELD)
        on_yield = partial(self._yield_and_check_deadline, job, queue)
        use_threads = job.estimated_tokens > MAX_INTERACTIVE_TOKENS
        return await run_cooperatively(step, on_yield, use_threads)

    async def _yield_and_check_deadline(self, job: Job, queue: AdmissionQueue) -> None:
        if not job.is_abandoned:
            await self._priority.wait_before_step(queue)
        if job.is_abandoned:
            raise DeadlineError("The deadline passed before the note was coded.")

    @contextmanager
    def _isolate_failure(self, job: Job, queue: AdmissionQueue) -> Iterator[None]:
        """Complete `job` with any error of its own; a ModelError concerns the whole batch."""
        try:
            yield
        except (InputError, DeadlineError) as error:
            self._complete_job(job, queue, error)
        except ModelError:
            raise
        except Exception as error:
            self._complete_job(job, queue, _report_crash(error))

    def _complete_job(self, job: Job, queue: AdmissionQueue, outcome: object) -> None:
        job.is_completed = True
        queue.release(job)
        if isinstance(outcome, IcdserveError):
            self._metrics.notes(job.model_name, _get_outcome_label(outcome)).inc()
            # The traceback references the whole batch, in a cycle that would retain every note.
            outcome.__traceback__ = outcome.__context__ = None
        if not job.future.done():
            job.future.set_result(outcome)


def _preprocess_job(
    model: Model, job: Job, yielder: Yielder
) -> PreprocessedNote | PreprocessedEncounter:
    if isinstance(job.note, Encounter):
        return preprocess_encounter(model, job.note, job.options, yielder)
    return model.preprocess(job.note, job.options, yielder)


@contextmanager
def _create_inference_context(jobs: list[Job], is_bulk: bool) -> Iterator[InferenceContext]:
    """Yield a context with the latest deadline of `jobs`, cancelled once all are abandoned."""
    context = InferenceContext(
        max(job.deadline for job in jobs),
        is_bulk,
        next((job.traceparent for job in jobs if job.traceparent), None),
    )

    def cancel_if_abandoned() -> None:
        if _are_abandoned(jobs) and not context.cancellation.done():
            context.cancellation.set_result(None)

    for job in jobs:
        job.cancel_callback = cancel_if_abandoned
    try:
        yield context
    finally:
        for job in jobs:
            job.cancel_callback = None


def _are_abandoned(jobs: list[Job]) -> bool:
    return all(job.is_abandoned for job in jobs)


def _filter_pending(jobs: list[Job]) -> list[Job]:
    return [job for job in jobs if not job.is_completed]


def _report_crash(error: Exception) -> InternalError:
    log_crash(error)
    return InternalError("Coding the note failed; see the `crash` event in the server log.")


def _get_outcome_label(error: IcdserveError) -> str:
    if isinstance(error, InputError):
        return "invalid"
    return "dropped" if isinstance(error, DeadlineError) else "failed"
