"""Buffer a stream's unacknowledged requests, so that they are resent after a reconnect."""

import asyncio
import random
import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator

from icdserve.v1.coder_pb2 import CodeStreamRequest as Request
from icdserve.wire_errors import InternalError

_INITIAL_BACKOFF_SECONDS = 0.1
_MAX_BACKOFF_SECONDS = 2.0
_INITIAL_CONNECT_TIMEOUT_SECONDS = 5.0


class BaseReplayBuffer:
    """Tracks requests and backoff; reconnects stop after `reconnect_timeout` seconds."""

    def __init__(self, reconnect_timeout: float) -> None:
        self._reconnect_timeout = reconnect_timeout
        self._backoff_seconds = 0.0
        self._unacknowledged: dict[int, Request] = {}
        self._read_count = self._acknowledged_count = 0
        self._ended = False
        self._failure: Exception | None = None

    def acknowledge(self) -> None:
        """Discard the oldest request, which has been answered, and reset the backoff."""
        del self._unacknowledged[self._acknowledged_count]
        self._acknowledged_count += 1
        self._backoff_seconds = 0.0

    def compute_backoff(self) -> float | None:
        """Return the seconds to wait before reconnecting, or None after the timeout."""
        # A server that has never answered is more likely a wrong address than a restart.
        if self._backoff_seconds >= (
            self._reconnect_timeout
            if self._acknowledged_count
            else min(self._reconnect_timeout, _INITIAL_CONNECT_TIMEOUT_SECONDS)
        ):
            return None
        seconds = min(
            max(self._backoff_seconds, _INITIAL_BACKOFF_SECONDS), _MAX_BACKOFF_SECONDS
        ) * random.uniform(0.5, 1)
        self._backoff_seconds += seconds
        return seconds

    def check_complete(self) -> None:
        """Raise the source iterator's exception, or an error if a request has no reply."""
        if self._failure:  # gRPC would swallow what the caller's iterator raised.
            raise self._failure
        if self._unacknowledged or not self._ended:
            raise InternalError("The stream ended before every note was answered.")

    def _record_request(self, request: Request | Exception | None) -> None:
        if isinstance(request, Request):
            self._unacknowledged[self._read_count] = request
            self._read_count += 1
        else:
            self._ended, self._failure = True, request


class ReplayBuffer(BaseReplayBuffer):
    """A replay buffer over a blocking `source` of requests."""

    def __init__(self, source: Iterable[Request], reconnect_timeout: float) -> None:
        super().__init__(reconnect_timeout)
        self._source = iter(source)
        # gRPC reads on a thread of its own, and a broken attempt's may still be reading.
        self._read_guard = threading.Lock()

    def replay(self) -> Iterator[Request]:
        """Yield the unacknowledged requests, then the rest of the source."""
        index = self._acknowledged_count
        while True:
            if index == self._read_count:
                with self._read_guard:
                    if index == self._read_count and not self._ended:
                        self._read()
            if (request := self._unacknowledged.get(index)) is None:
                return
            yield request
            index += 1

    def _read(self) -> None:
        try:
            self._record_request(next(self._source, None))
        except Exception as error:
            self._record_request(error)


class AsyncReplayBuffer(BaseReplayBuffer):
    """A replay buffer over an asynchronous `source` of requests."""

    def __init__(self, source: AsyncIterable[Request], reconnect_timeout: float) -> None:
        super().__init__(reconnect_timeout)
        self._source = aiter(source)
        self._read_guard: asyncio.Task[None] | None = None

    async def replay(self) -> AsyncIterator[Request]:
        """Yield the unacknowledged requests, then the rest of the source."""
        index = self._acknowledged_count
        while True:
            if index == self._read_count and not self._ended:
                if self._read_guard is None or self._read_guard.done():
                    self._read_guard = asyncio.create_task(self._read())
                # gRPC cancels a broken attempt, which must not end the caller's generator.
                await asyncio.shield(self._read_guard)
            if (request := self._unacknowledged.get(index)) is None:
                return
            yield request
            index += 1

    def close(self) -> None:
        """Cancel a pending read of the source."""
        if self._read_guard:
            self._read_guard.cancel()

    async def _read(self) -> None:
        try:
            self._record_request(await anext(self._source, None))
        except Exception as error:
            self._record_request(error)
