"""Code batches in this process, in a process pool, or on a server."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from icdserve.backfill.batches import OutputChunk, code_chunk
from icdserve.errors import IcdserveError, ModelError, UnavailableError
from icdserve.formats.document import Document
from icdserve.formats.writers.writer import Writer
from icdserve.note import Options
from icdserve.utils import gc_tuning
from icdserve.utils.cpu_count import count_usable_cpus

if TYPE_CHECKING:
    from icdserve.client import Client
    from icdserve.coder import Coder

Batches = Iterator[list[Document]]
_POOL_START_DELAY_SECONDS = 1.0
"""Starting workers takes about as long, so a shorter job is done without them."""
_CALLS_IN_FLIGHT = 4
_RETRY_TIMEOUT_SECONDS = 120


class Workers(Protocol):
    """Codes batches concurrently, and returns their output in order."""

    def get_model_identity(self) -> str:
        """Return a string that must be equal for a run to resume another's output."""

    def code_batches(
        self, batches: Batches, options: Options, writer: Writer
    ) -> Iterator[OutputChunk]:
        """Yield the output of each of `batches`, in order."""


class LocalWorkers:
    """Codes with the model in `model_directory`, on `count` processes or one for each core."""

    def __init__(self, model_directory: Path | None, count: int | None = None) -> None:
        self._model_directory, self._count = model_directory, count

    def get_model_identity(self) -> str:
        return _get_model_identity(_load_coder(self._model_directory))

    def code_batches(
        self, batches: Batches, options: Options, writer: Writer
    ) -> Iterator[OutputChunk]:
        work = partial(
            _code_locally, self._model_directory, self.get_model_identity(), options, writer
        )
        count = self._count or count_usable_cpus()
        pool_start_time = time.monotonic() + (0 if self._count else _POOL_START_DELAY_SECONDS)
        for batch in batches:
            yield work(batch)
            if count > 1 and time.monotonic() >= pool_start_time:
                # Spawned: a forked worker would hold the output's lock, and the bar's thread's.
                context = multiprocessing.get_context("spawn")
                pool = ProcessPoolExecutor(count, context, _start_worker)
                yield from _map_in_order(pool, work, batches, 4 * count)


class ServerWorkers:
    """Codes with `model` on the server of `client`, with `count` calls in flight."""

    def __init__(self, client: Client, model: str = "", count: int | None = None) -> None:
        self._client, self._model = client, model
        self._count = count or _CALLS_IN_FLIGHT
        self._stopped = threading.Event()

    def get_model_identity(self) -> str:
        """Return the model's name only, since its version may change during a run."""
        served = self._client.models()  # Also, a wrong address or key fails here, and at once.
        return self._model or ",".join(each.model.name for each in served[:1])

    def code_batches(
        self, batches: Batches, options: Options, writer: Writer
    ) -> Iterator[OutputChunk]:
        work = partial(self._code_with_retry, options, writer)
        try:
            yield from _map_in_order(
                ThreadPoolExecutor(self._count), work, batches, 2 * self._count
            )
        finally:
            self._stopped.set()

    def _code_with_retry(
        self, options: Options, writer: Writer, batch: list[Document]
    ) -> OutputChunk:
        """Retry through a restart or overload, so that it never becomes a note's error."""
        deadline = time.monotonic() + _RETRY_TIMEOUT_SECONDS
        while True:
            try:
                return code_chunk(self._client, options, writer, batch, bulk=True)
            except UnavailableError:
                if time.monotonic() > deadline or self._stopped.wait(1):
                    raise


def _map_in_order(
    pool: Executor,
    work: Callable[[list[Document]], OutputChunk],
    batches: Batches,
    max_pending: int,
) -> Iterator[OutputChunk]:
    """Yield `work` of each batch in order, with at most `max_pending` submitted at once."""
    pending: deque[Future[OutputChunk]] = deque()
    try:
        for batch in batches:
            pending.append(pool.submit(work, batch))
            while pending and (len(pending) >= max_pending or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise IcdserveError(
            "A worker was killed, perhaps for lack of memory. Run again with fewer --workers."
        ) from None
    finally:
        pool.shutdown(wait=isinstance(pool, ProcessPoolExecutor), cancel_futures=True)


@cache
def _load_coder(model_directory: Path | None) -> Coder:
    from icdserve.coder import Coder

    coder = Coder.load(model_directory)
    gc_tuning.freeze_gc()
    return coder


def _get_model_identity(coder: Coder) -> str:
    model = coder.model
    return f"{model.ref.name}/{model.ref.version}/{model.manifest.digest}"


def _code_locally(
    model_directory: Path | None,
    model: str,
    options: Options,
    writer: Writer,
    batch: list[Document],
) -> OutputChunk:
    coder = _load_coder(model_directory)
    if _get_model_identity(coder) != model:
        raise ModelError("A new version of the model appeared as the run began. Run it again.")
    return code_chunk(coder, options, writer, batch)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, once.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
