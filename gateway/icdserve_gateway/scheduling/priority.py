"""Give interactive jobs priority by throttling bulk work, without starving it."""

import asyncio
import time

from icdserve_gateway.scheduling.event_loop import EventLoopYielder
from icdserve_gateway.scheduling.queue import AdmissionQueue

# Bulk work stays throttled for this long after an interactive batch starts.
_THROTTLE_SECONDS = 5.0
# A throttled step is no longer than a typical interactive note.
_THROTTLED_MAX_TOKENS = 1024
_BULK_MAX_TOKENS = 8192
# Bulk work that has waited this long runs for one time slice regardless.
_BULK_MAX_WAIT_SECONDS = 0.02
_BULK_TIME_SLICE_SECONDS = 0.002


class PriorityPolicy:
    """Decides how large a queue's next step is, and when it may run."""

    def __init__(
        self, interactive: AdmissionQueue, max_interactive_tokens: int, yielder: EventLoopYielder
    ) -> None:
        self._interactive, self._yielder = interactive, yielder
        self._max_interactive_tokens = max_interactive_tokens
        self._throttle_end_time = self._time_slice_end_time = 0.0
        self._bulk_lock = asyncio.Lock()

    def record_batch_start(self, queue: AdmissionQueue) -> None:
        if queue is self._interactive:
            self._throttle_end_time = time.monotonic() + _THROTTLE_SECONDS

    def get_max_tokens(self, queue: AdmissionQueue) -> int:
        """Return the token limit of the next batch from `queue`."""
        if queue is self._interactive:
            return self._max_interactive_tokens
        return _THROTTLED_MAX_TOKENS if self._is_throttled(queue) else _BULK_MAX_TOKENS

    async def wait_before_step(self, queue: AdmissionQueue) -> None:
        """Yield to the event loop and, if `queue` is throttled, to the interactive jobs."""
        if self._is_throttled(queue) and time.monotonic() >= self._time_slice_end_time:
            # Release one bulk step at a time, or a request could wait behind one from each batch.
            async with self._bulk_lock:
                await self._wait_for_interactive_idle()
        else:
            await self._yielder.yield_to_event_loop()

    async def _wait_for_interactive_idle(self) -> None:
        try:
            async with asyncio.timeout(_BULK_MAX_WAIT_SECONDS):
                await self._yielder.drain_pending_calls()
                while not self._interactive.idle.is_set():
                    await self._interactive.idle.wait()
                    await self._yielder.drain_pending_calls()
        except TimeoutError:
            self._time_slice_end_time = time.monotonic() + _BULK_TIME_SLICE_SECONDS

    def _is_throttled(self, queue: AdmissionQueue) -> bool:
        return queue is not self._interactive and time.monotonic() < self._throttle_end_time
