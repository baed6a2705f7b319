"""Hold the state of a worker that its gRPC and HTTP servers share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from icdserve_gateway.models.registry import ModelRegistry
from icdserve_gateway.observability.metrics import Metrics
from icdserve_gateway.scheduling.scheduler import BatchScheduler
from icdserve_gateway.service.auth import ApiKeys
from icdserve_gateway.settings import Settings

if TYPE_CHECKING:
    from icdserve_gateway.observability.tracing import Tracer


@dataclass(eq=False)
class Service:
    settings: Settings
    api_keys: ApiKeys
    registry: ModelRegistry
    scheduler: BatchScheduler
    metrics: Metrics
    tracer: Tracer | None
    is_draining: bool = False
    open_request_count: int = 0
    uploading_bytes: int = 0
    stream_cancellers: set[Callable[[], object]] = field(default_factory=set)
    """For each open stream, the function that stops reading it."""

    @property
    def unready_reason(self) -> str:
        """Why the gateway is not ready; empty if it is."""
        return "The server is stopping." if self.is_draining else self.registry.unready_reason
