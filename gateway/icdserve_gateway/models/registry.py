"""Track the served models, and select the version of each that serves requests."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from icdserve.errors import ModelError
from icdserve.model.files import GRAPH
from icdserve.model.language import (
    MIN_UNKNOWN_FRACTION,
    load_detector,
    match_sample_language,
    sample_text,
)
from icdserve.model.model import Model
from icdserve.note import Section
from icdserve.rpc.messages import ModelInfo
from icdserve.wire_errors import UnknownModelError
from icdserve_gateway.backends.base import (
    Availability,
    BackendProvider,
    InferenceBackend,
    NullBackend,
)
from icdserve_gateway.models.versions import ModelSource, VersionCache, describe_missing_model
from icdserve_gateway.observability.logs import log_event
from icdserve_gateway.observability.metrics import Metrics


@dataclass(frozen=True, eq=False)
class ModelVersion:
    """A loaded version of a model, and the backend that runs its backbone."""

    number: int
    model: Model
    backend: InferenceBackend


class ServedModel:
    """One model directory. Construction loads its newest valid version, or raises ModelError."""

    def __init__(self, source: ModelSource, provider: BackendProvider, metrics: Metrics) -> None:
        self.name = source.name
        self.unready_reason = ""
        """Why the model cannot serve requests; empty if it can."""
        self._source, self._provider, self._metrics = source, provider, metrics
        self._versions = VersionCache(source, self._load_version, self._log_rejected_version)
        newest = next(filter(None, map(self._versions.get, source.list_versions())), None)
        if newest is None:
            raise ModelError(self._versions.first_error or describe_missing_model(source.directory))
        self.current = newest

    @property
    def info(self) -> ModelInfo:
        model = self.current.model
        manifest = model.manifest
        return ModelInfo(
            model.ref,
            manifest.language,
            manifest.release,
            len(model.codes),
            manifest.threshold,
            model.card,
        )

    async def refresh(self) -> None:
        """Switch to the best version on disk, and update `unready_reason` and the metrics."""
        numbers = await asyncio.to_thread(self._source.list_versions)
        selected = await self._select_version(numbers)
        backend = self.current.backend
        if selected is None and await backend.check_availability() is Availability.NONE:
            self._set_unready_reason(backend.describe_unavailability())
        else:
            self._set_unready_reason("")
        if selected and selected is not self.current:
            log_event(logging.INFO, "model_switched", model=self.name, version=selected.number)
            self.current = selected
        if numbers:
            self._versions.retain([number for number in numbers if number >= self.current.number])
        metrics = self._metrics
        metrics.model_ready(self.name).set(not self.unready_reason)
        metrics.model_version(self.name).set(self.current.number)
        metrics.target_version(self.name).set(max(numbers, default=self.current.number))
        metrics.mismatches(self.name)

    async def _select_version(self, numbers: list[int]) -> ModelVersion | None:
        """Return the first valid version of `numbers` that is fully available, or else partly.

        The current version counts as fully available while any replica has it.
        """
        partly_available = None
        for number in numbers:
            if number < self.current.number and not await self._may_be_available(number):
                continue
            if not (version := await asyncio.to_thread(self._versions.get, number)):
                continue
            availability = await version.backend.check_availability()
            if availability is Availability.NONE:
                continue
            if availability is Availability.FULL or version is self.current:
                return version
            partly_available = partly_available or version
        return partly_available

    async def _may_be_available(self, number: int) -> bool:
        """Return False if the version has a backbone that the runtime lacks, without loading it."""
        if self._provider.has_version(self.name, number):
            return True
        graph = self._source.get_version_directory(number) / GRAPH
        return not await asyncio.to_thread(graph.exists)

    def _load_version(self, number: int) -> ModelVersion:
        model = Model.load(self._source.directory, number)
        model.ref = replace(model.ref, name=self.name)  # Triton names a symlinked model likewise.
        backend = self._provider.create_backend(model) if model.graph else NullBackend(model)
        backend.warm_up()
        return ModelVersion(number, model, backend)

    def _log_rejected_version(self, number: int, message: str) -> None:
        log_event(logging.ERROR, "version_refused", model=self.name, version=number, detail=message)

    def _set_unready_reason(self, reason: str) -> None:
        if reason and reason != self.unready_reason:
            log_event(logging.ERROR, "model_unready", model=self.name, detail=reason)
        elif self.unready_reason and not reason:
            log_event(logging.INFO, "model_ready", model=self.name)
        self.unready_reason = reason


class ModelRegistry:
    """The served models by name. The first of `sources` is the default."""

    def __init__(
        self, sources: Sequence[ModelSource], provider: BackendProvider, metrics: Metrics
    ) -> None:
        self.models = {source.name: ServedModel(source, provider, metrics) for source in sources}
        self.limits = provider.limits
        self._provider, self._metrics = provider, metrics
        self._default_name = sources[0].name
        self._first_by_language: dict[str, ServedModel] = {}
        for model in self.models.values():
            self._first_by_language.setdefault(model.current.model.manifest.language, model)
        load_detector()  # Before the workers fork, so that no request waits for it.
        self._refresh_lock = asyncio.Lock()
        self._last_refresh_time = 0.0

    @property
    def unready_reason(self) -> str:
        return next(filter(None, (model.unready_reason for model in self.models.values())), "")

    def get_model(self, name: str) -> ServedModel:
        """Return the model `name`, or the first if `name` is empty. Raises UnknownModelError."""
        if model := self.models.get(name or self._default_name):
            return model
        raise UnknownModelError(
            f"There is no such model. This server has: {', '.join(self.models)}."
        )

    @property
    def is_multilingual(self) -> bool:
        return len(self._first_by_language) > 1

    def select_model(self, sections: tuple[Section, ...]) -> ServedModel:
        """Return the first model of the language of `sections`, or the default if none fits.

        Where several languages fit, it is the one whose model knows most of the words.
        """
        sample, selected = sample_text(sections), self.get_model("")
        lowest_fraction = math.inf
        for model in self._first_by_language.values():
            match = match_sample_language(model.current.model.artifacts.scorer.vocabulary, sample)
            if not match.is_foreign and match.unknown_fraction < lowest_fraction:
                selected, lowest_fraction = model, match.unknown_fraction
            if lowest_fraction < MIN_UNKNOWN_FRACTION:
                break
        return selected

    async def refresh(self) -> None:
        """Poll the runtime and the model directories. Concurrent callers share one poll."""
        request_time = time.monotonic()
        async with self._refresh_lock:
            if self._last_refresh_time > request_time:
                return
            self._last_refresh_time = time.monotonic()
            await self._provider.refresh(list(self.models))
            for model in self.models.values():
                await model.refresh()

    async def invalidate_replicas(self, model: ServedModel) -> None:
        """Count a digest mismatch for `model`, and have the next refresh verify its replicas."""
        self._metrics.mismatches(model.name).inc()
        async with self._refresh_lock:
            model.current.backend.invalidate_replicas()
