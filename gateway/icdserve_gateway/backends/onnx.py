"""Run the backbone in the worker's own process, on ONNX Runtime."""

from icdserve.backbone.batching import MAX_CPU_BATCH_TOKENS
from icdserve.backbone.engine import (
    BackboneInputs,
    BackboneOutputs,
    OnnxEngine,
    stack_windows,
    unstack_outputs,
)
from icdserve.model.model import Model
from icdserve_gateway.backends.base import (
    BackendProvider,
    BatchLimits,
    InferenceBackend,
    InferenceContext,
)


class OnnxBackend(InferenceBackend):
    """Runs each batch on the event loop's thread, so a call cannot be cancelled once begun."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        assert model.graph
        self._engine = OnnxEngine(model.graph)

    async def infer(self, inputs: BackboneInputs, context: InferenceContext) -> BackboneOutputs:
        return self._engine.run(inputs)

    def warm_up(self) -> None:
        note = self._preprocess_warmup_note()
        outputs = self._engine.run(stack_windows(note.windows))
        self._model.postprocess(note, unstack_outputs(outputs))


class OnnxProvider(BackendProvider):
    # A larger interactive batch saves no time in process, and delays its first request.
    limits = BatchLimits(
        max_concurrent_batches=1,
        max_interactive_tokens=2048,
        max_inference_tokens=MAX_CPU_BATCH_TOKENS,
    )

    def create_backend(self, model: Model) -> InferenceBackend:
        return OnnxBackend(model)
