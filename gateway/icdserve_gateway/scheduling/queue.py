"""Queue jobs up to a token budget, and reject requests beyond it."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence

from icdserve.wire_errors import OverloadedError
from icdserve_gateway.observability.metrics import Metrics
from icdserve_gateway.scheduling.job import Job


class AdmissionQueue:
    """A FIFO queue in which a job counts against `max_tokens` from `put` until `release`.

    `name` is the metrics' `lane` label. `on_reject` is called for each rejected request.
    """

    def __init__(
        self, name: str, max_tokens: int, metrics: Metrics, on_reject: Callable[[], None]
    ) -> None:
        self.name = name
        self.idle = asyncio.Event()
        self.idle.set()
        # Batches that were interleaved note by note would all finish late.
        self.compute_lock = asyncio.Lock()
        self._max_tokens, self._on_reject = max_tokens, on_reject
        self._token_count = 0
        self._jobs: deque[Job] = deque()
        self._job_added = asyncio.Event()
        self._job_released = asyncio.Event()
        self._token_gauge = metrics.admitted_tokens(name)
        self._shed_counter = metrics.shed(name)

    def check_capacity(self) -> None:
        """Raise OverloadedError if the budget is spent. Below it, a request of any size fits."""
        if self._token_count >= self._max_tokens:
            raise self.reject_request(f"its {self._max_tokens:,} {self.name} tokens")

    def reject_request(self, limit_description: str) -> OverloadedError:
        """Count a shed request, and return the error to raise for it."""
        self._shed_counter.inc()
        self._on_reject()
        return OverloadedError(
            f"The server is at the limit of {limit_description}. Try again shortly."
        )

    async def wait_for_capacity(self) -> None:
        """Wait until under half of the budget is used; streams leave the rest to unary calls."""
        while self._token_count * 2 >= self._max_tokens:
            self._job_released.clear()
            await self._job_released.wait()

    def put(self, jobs: Sequence[Job]) -> None:
        self._add_tokens(sum(job.estimated_tokens for job in jobs))
        self._jobs.extend(jobs)
        self._job_added.set()

    def release(self, job: Job) -> None:
        self._add_tokens(-job.estimated_tokens)
        self._job_released.set()

    async def wait_for_jobs(self) -> None:
        while not self._jobs:
            self._job_added.clear()
            await self._job_added.wait()

    def take_batch(self, max_tokens: int) -> list[Job]:
        """Remove and return the first job, and the next ones up to `max_tokens` in total."""
        jobs = [self._jobs.popleft()]
        remaining = max_tokens - jobs[0].estimated_tokens
        while self._jobs and (remaining := remaining - self._jobs[0].estimated_tokens) >= 0:
            jobs.append(self._jobs.popleft())
        return jobs

    def _add_tokens(self, delta: int) -> None:
        self._token_count += delta
        self._token_gauge.set(self._token_count)
        if self._token_count:
            self.idle.clear()
        else:
            self.idle.set()
