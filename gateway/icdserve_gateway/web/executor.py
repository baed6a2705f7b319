"""Run the page's CPU-bound requests on one thread, so that they cannot starve coding."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from icdserve_gateway.service.service import Service

MAX_PENDING_REQUESTS = 32


class BoundedExecutor:
    """A single thread with a queue of MAX_PENDING_REQUESTS; `name` names both in errors."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._executor = ThreadPoolExecutor(1, name)
        self._pending_count = 0

    async def run[T](self, service: Service, function: Callable[[], T]) -> T:
        """Return `function()`, or raise `service`'s overload error if the queue is full."""
        if self._pending_count >= MAX_PENDING_REQUESTS:
            queue = service.scheduler.interactive
            raise queue.reject_request(f"{MAX_PENDING_REQUESTS} {self._name} at once")
        self._pending_count += 1
        try:
            return await asyncio.wrap_future(self._executor.submit(function))
        finally:
            self._pending_count -= 1
