"""Define what the model registry and the scheduler need from a runtime for the backbone.

To add a runtime, implement `BackendProvider` and `InferenceBackend`, and select the provider in
`server/supervisor.py`.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from icdserve.backbone.engine import BackboneInputs, BackboneOutputs
from icdserve.errors import ModelError
from icdserve.model.model import Model, PreprocessedNote
from icdserve.note import Options


@dataclass(slots=True)
class InferenceContext:
    """The deadline, priority, trace and cancellation signal of one `infer` call."""

    deadline: float
    """On the `time.monotonic` clock."""
    is_bulk: bool = False
    traceparent: str | None = None
    cancellation: asyncio.Future[None] = field(default_factory=asyncio.Future)
    """Completed by the caller once it no longer needs the outputs."""

    @property
    def is_cancelled(self) -> bool:
        return self.cancellation.done() or time.monotonic() >= self.deadline


class Availability(Enum):
    """How many of a runtime's replicas can run a model version."""

    NONE = auto()
    PARTIAL = auto()
    FULL = auto()


class InferenceBackend(ABC):
    """Runs the backbone of one model version. The defaults suit one that is always available."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @abstractmethod
    async def infer(self, inputs: BackboneInputs, context: InferenceContext) -> BackboneOutputs:
        """Return the backbone's outputs for the batch `inputs`.

        Raises:
            UnavailableError: The runtime is unreachable or overloaded, or `context` was cancelled.
        """

    @abstractmethod
    def warm_up(self) -> None:
        """Compile the model's kernels and check its backbone, as far as possible with no network.

        Raises:
            ModelError: The backbone does not belong to the model.
        """

    async def check_availability(self) -> Availability:
        """Verify which replicas hold the model's weights, and use only those from now on."""
        return Availability.FULL

    def describe_unavailability(self) -> str:
        """Return the cause of `Availability.NONE` and its remedy, for an operator."""
        return f"The backbone of the model {self._model.ref.name} is unavailable."

    def invalidate_replicas(self) -> None:  # noqa: B027 - optional hook
        """Make the next `check_availability` verify every replica again."""

    def _preprocess_warmup_note(self) -> PreprocessedNote:
        note = self._model.build_warmup_note()
        return self._model.preprocess(note, Options(), check_language=False)


class NullBackend(InferenceBackend):
    """The backend of a model that has no backbone, and whose notes therefore have no windows."""

    async def infer(self, inputs: BackboneInputs, context: InferenceContext) -> BackboneOutputs:
        raise ModelError(f"The model {self._model.ref.name} has no backbone.")

    def warm_up(self) -> None:
        self._model.postprocess(self._preprocess_warmup_note(), [])


@dataclass(frozen=True, slots=True)
class BatchLimits:
    """The batching that suits a runtime."""

    max_concurrent_batches: int
    """Job batches that each queue may have in progress."""
    max_interactive_tokens: int
    """Estimated tokens in one batch of interactive jobs."""
    max_inference_tokens: int
    """Padded tokens in one `infer` call."""


class BackendProvider(ABC):
    """Creates a backend for each model version, and holds the state that those backends share.

    It is created before the workers are forked, so it must open no connection before `refresh`.
    """

    limits: BatchLimits

    @abstractmethod
    def create_backend(self, model: Model) -> InferenceBackend:
        """Return a backend for `model`, which has a backbone. May block; may run on any thread."""

    async def refresh(self, model_names: Sequence[str]) -> None:  # noqa: B027 - optional hook
        """Update what is known of the runtime's replicas and their versions of `model_names`."""

    def has_version(self, model_name: str, version: int) -> bool:
        """Return False if the runtime is known not to have loaded that version of the model."""
        return True
