"""Generate the load of `icdserve stress` from serialized gRPC requests, which are cheap to send."""

import asyncio
import itertools
import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import grpc

from icdserve.rpc.channel import CHANNEL_OPTIONS
from icdserve.rpc.messages import SERVICE
from icdserve.v1 import coder_pb2 as pb
from icdserve_loadtest.load.stats import OK, compute_bucket, compute_percentile_ms

_TIMEOUT_SECONDS = 120
_MAX_CANCEL_DELAY_SECONDS = 0.005


@dataclass
class RunStats:
    """A run's duration, and its latency histogram for each gRPC status."""

    histograms: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    seconds: float = 0.0
    offered_rate: float = 0.0
    """The calls per second that an open loop actually sent."""

    def record_call(self, status: str, latency_seconds: float) -> None:
        """Add one call to the histogram of `status`."""
        self.histograms[status][compute_bucket(latency_seconds)] += 1

    def merge(self, other: RunStats) -> None:
        """Add the calls and the duration of `other`."""
        self.seconds += other.seconds
        for status, histogram in other.histograms.items():
            self.histograms[status] += histogram

    def count_calls(self, status: str = OK) -> int:
        """Return the number of calls that ended with `status`."""
        return self.histograms[status].total()

    def count_errors(self, *expected_statuses: str) -> int:
        """Return the number of calls whose status is neither OK nor in `expected_statuses`."""
        return sum(map(self.count_calls, self.histograms.keys() - {OK, *expected_statuses}))

    def compute_goodput(self) -> float:
        """Return the successful calls per second."""
        return self.count_calls() / self.seconds

    def compute_latency_ms(self, quantile: float, status: str = OK) -> float:
        """Return the latency at `quantile` of the calls with `status`, or NaN if there are none."""
        return compute_percentile_ms(self.histograms[status], quantile) or math.nan


def serialize_request(text: str) -> bytes:
    """Return the request for `text`. Unary and streamed requests have the same encoding."""
    return pb.CodeRequest(note=pb.Note(text=text)).SerializeToString()


class StressClient:
    """Sends serialized requests round-robin over `channels`."""

    def __init__(self, channels: Sequence[grpc.aio.Channel]) -> None:
        path = f"/{SERVICE}/Code"
        self._code: Iterator[Any] = itertools.cycle([each.unary_unary(path) for each in channels])
        self._stream: Any = channels[0].stream_stream(f"{path}Stream")

    async def send_call(
        self, request: bytes, stats: RunStats, cancel_after: float | None = None
    ) -> None:
        """Send `request` and record it in `stats`, cancelling it after `cancel_after` seconds."""
        started = time.perf_counter()
        call = next(self._code)(request, timeout=_TIMEOUT_SECONDS)
        if cancel_after is not None:
            await asyncio.sleep(cancel_after)
            call.cancel()
        stats.record_call((await call.code()).name, time.perf_counter() - started)

    async def run_open_loop(
        self, requests: Iterator[bytes], rate: float, seconds: float, poisson: bool = False
    ) -> RunStats:
        """Send `rate` calls per second for `seconds`, evenly spaced or, with `poisson`, random."""
        stats, generator, count = RunStats(), random.Random(rate), max(int(rate * seconds), 1)
        offsets = [generator.uniform(0, seconds) if poisson else n / rate for n in range(count)]
        offsets.sort()
        started = time.perf_counter()
        async with asyncio.TaskGroup() as calls:
            for offset in offsets:
                await asyncio.sleep(max(started + offset - time.perf_counter(), 0))
                calls.create_task(self.send_call(next(requests), stats))
            stats.offered_rate = count / max(time.perf_counter() - started, seconds)
        stats.seconds = time.perf_counter() - started
        return stats

    async def run_closed_loop(
        self,
        requests: Iterator[bytes],
        concurrency: int,
        seconds: float,
        cancel_fraction: float = 0.0,
    ) -> RunStats:
        """Keep `concurrency` calls in flight until `seconds` elapse or `requests` is exhausted."""
        stats, started, generator = RunStats(), time.perf_counter(), random.Random(0)

        async def send_until_done() -> None:
            while time.perf_counter() - started < seconds and (request := next(requests, None)):
                is_cancelled = generator.random() < cancel_fraction
                delay = generator.uniform(0, _MAX_CANCEL_DELAY_SECONDS) if is_cancelled else None
                await self.send_call(request, stats, delay)

        await asyncio.gather(*(send_until_done() for _ in range(concurrency)))
        stats.seconds = time.perf_counter() - started
        return stats

    async def run_stream(self, requests: Iterator[bytes], seconds: float) -> RunStats:
        """Stream `requests` for `seconds`, as fast as the gateway reads them, like a backfill."""
        stats, started = RunStats(), time.perf_counter()
        call = self._stream(requests)
        async for _ in call:
            stats.record_call(OK, 0.0)
            if time.perf_counter() - started >= seconds:
                break
        call.cancel()
        stats.seconds = time.perf_counter() - started
        return stats


@asynccontextmanager
async def open_client(address: str, connection_count: int = 1) -> AsyncIterator[StressClient]:
    """Yield a client with `connection_count` channels to `address`, and no retries."""
    options = [*CHANNEL_OPTIONS, ("grpc.enable_retries", 0)]
    channels = [grpc.aio.insecure_channel(address, options) for _ in range(connection_count)]
    try:
        yield StressClient(channels)
    finally:
        await asyncio.gather(*(channel.close() for channel in channels))
