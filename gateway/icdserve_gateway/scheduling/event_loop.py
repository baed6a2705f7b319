"""Share a worker's one thread between coding notes and network I/O.

Coding on other threads would pass the GIL back and forth dozens of times per request, and move
each note between the cores' caches.
"""

import asyncio
import itertools
import os
from collections.abc import Awaitable, Callable
from time import perf_counter, thread_time
from typing import Any

from greenlet import getcurrent, greenlet

from icdserve.utils.yielding import Yielder

_TIME_SLICE_SECONDS = 0.0003
_DRAIN_INTERVAL_SECONDS = 0.01
_MAX_DRAIN_SECONDS = 0.02
# The loop counts as idle after this many iterations and seconds without activity. gRPC delivers
# one call at a time, through its own thread and several iterations, and under load it runs late.
_IDLE_ITERATIONS = 4
_IDLE_SECONDS = 0.0001
_IDLE_SECONDS_WHILE_SHEDDING = 0.0005


class EventLoopYielder:
    """Lets the event loop process network I/O between the steps of CPU-bound work."""

    def __init__(self) -> None:
        self._activity_count = 0
        self._idle_seconds = _IDLE_SECONDS
        self._last_drain_time = 0.0
        """On the `thread_time` clock."""

    def record_activity(self) -> None:
        """Record that the loop handled a request, note or reply, so more may be pending."""
        self._activity_count += 1

    def record_rejection(self) -> None:
        """Record that a request was shed, which makes the next drain wait longer for others."""
        self._idle_seconds = _IDLE_SECONDS_WHILE_SHEDDING

    async def yield_to_event_loop(self) -> None:
        """Run one iteration of the loop, or drain the pending calls if that is due."""
        is_due = thread_time() - self._last_drain_time >= _DRAIN_INTERVAL_SECONDS
        await (self.drain_pending_calls() if is_due else asyncio.sleep(0))

    async def drain_pending_calls(self) -> None:
        """Run the loop until idle, so that calls buffered inside gRPC are admitted or shed."""
        deadline = perf_counter() + _MAX_DRAIN_SECONDS
        while await self._poll_activity() and perf_counter() < deadline:
            pass
        self._last_drain_time, self._idle_seconds = thread_time(), _IDLE_SECONDS

    async def _poll_activity(self) -> bool:
        initial_count, start_time = self._activity_count, perf_counter()
        for iteration in itertools.count(1):
            await asyncio.sleep(0)
            if self._activity_count != initial_count:
                return True
            if iteration >= _IDLE_ITERATIONS:
                if perf_counter() - start_time >= self._idle_seconds:
                    break
                os.sched_yield()
        return False


async def run_cooperatively[Value](
    function: Callable[[Yielder], Value], on_yield: Callable[[], Awaitable[None]], use_threads: bool
) -> Value:
    """Run the synchronous `function` in a greenlet, and return its result.

    Args:
        function: Takes the `Yielder` to call between its steps.
        on_yield: Awaited whenever `function` yields. If it raises, `function` is unwound.
        use_threads: Whether `Yielder.run_blocking` runs its kernel on another thread.
    """
    task = greenlet(function)
    try:
        # A kernel to run, or None, until the greenlet ends; then the function's result.
        yielded: Any = task.switch(_GreenletYielder(use_threads))
        while not task.dead:
            kernel_result = await asyncio.to_thread(yielded) if yielded else None
            await on_yield()
            yielded = task.switch(kernel_result)
    finally:
        if not task.dead:
            task.throw()
    return yielded  # type: ignore[no-any-return]


class _GreenletYielder(Yielder):
    def __init__(self, use_threads: bool) -> None:
        self._parent, self._use_threads = getcurrent(), use_threads
        self._resume_time = perf_counter()

    def maybe_yield(self) -> None:
        if perf_counter() - self._resume_time >= _TIME_SLICE_SECONDS:
            self._switch_to_parent(None)

    def run_blocking[Value](self, kernel: Callable[[], Value]) -> Value:
        if self._use_threads:
            return self._switch_to_parent(kernel)  # type: ignore[no-any-return]
        self.maybe_yield()
        return kernel()

    def _switch_to_parent(self, kernel: Callable[[], object] | None) -> Any:
        kernel_result = self._parent.switch(kernel)
        self._resume_time = perf_counter()
        return kernel_result
