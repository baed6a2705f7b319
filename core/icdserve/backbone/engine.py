"""The backbone's tensors, and the engine that runs it in process."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from icdserve.errors import ModelError

# Triton batches only equal shapes, so every window is padded to one of these lengths.
BUCKETS = (16, 64, 128, 256, 384, 512, 768, 1024)
CANDIDATES = 64
SHORTLIST = 16
POSITIONS = 8
FEATURE_COUNT = 6
TAG_COUNT = 10
MIN_ATTENTION_WEIGHT = 0.05
MAX_BATCH = 32
PADDING = 0
NO_CANDIDATE = -1

_SLOTS = CANDIDATES + SHORTLIST
# Each tensor's type and shape, without the batch axis; -1 is the window's length.
INPUTS = {
    "tokens": ("INT32", [-1]),
    "candidates": ("INT32", [CANDIDATES]),
    "features": ("INT32", [FEATURE_COUNT, -1]),
}
OUTPUTS = {
    "codes": ("INT32", [_SLOTS]),
    "logits": ("FP32", [_SLOTS]),
    "positions": ("INT32", [_SLOTS, POSITIONS]),
    "weights": ("FP32", [_SLOTS, POSITIONS]),
    "digest": ("INT32", [1]),
    "tags": ("FP32", [-1, TAG_COUNT]),
}


class BackboneInputs(NamedTuple):
    """The graph's inputs, by name. One window has the same without the batch axis."""

    tokens: NDArray[np.int32]
    """[batch, one of BUCKETS], filled up with PADDING."""
    candidates: NDArray[np.int32]
    """[batch, CANDIDATES], filled up with NO_CANDIDATE."""
    features: NDArray[np.int32] | None = None
    """[batch, FEATURE_COUNT, length]. Only a tagger reads it, and a format-1 graph has none."""


class BackboneOutputs(NamedTuple):
    """The graph's outputs, by name. One window has the same without the batch axis."""

    codes: NDArray[np.int32]
    """[batch, CANDIDATES + SHORTLIST]: the candidates, and in the other slots its shortlist."""
    logits: NDArray[np.float32]
    """[batch, CANDIDATES + SHORTLIST]"""
    positions: NDArray[np.int32]
    """[batch, CANDIDATES + SHORTLIST, POSITIONS]: the most attended tokens."""
    weights: NDArray[np.float32]
    """[batch, CANDIDATES + SHORTLIST, POSITIONS]: 0 where it is at most MIN_ATTENTION_WEIGHT."""
    digest: NDArray[np.int32]
    """[batch, 1]: shows that both halves of the model are of one version."""
    tags: NDArray[np.float32] | None = None
    """[batch, length, TAG_COUNT] from a tagger; zeros from any other format-2 graph."""


def stack_windows(windows: list[BackboneInputs]) -> BackboneInputs:
    """Return the batch of `windows`, which have one length."""
    columns = zip(*windows, strict=True)
    return BackboneInputs(*(np.array(tensors) for tensors in columns if tensors[0] is not None))


def unstack_outputs(batch: BackboneOutputs) -> list[BackboneOutputs]:
    """Return the outputs of each window of `batch`."""
    present = (tensor for tensor in batch if tensor is not None)
    return [BackboneOutputs(*tensors) for tensors in zip(*present, strict=True)]


class Engine(Protocol):
    def run(self, batch: BackboneInputs) -> BackboneOutputs: ...


def open_session(graph: Path | bytes) -> Any:
    """Load `graph` into a single-threaded session; callers scale by processes."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ModelError(f"ONNX Runtime cannot load the backbone: {error}") from error


class OnnxEngine:
    def __init__(self, graph: Path | bytes) -> None:
        self._session = open_session(graph)
        self._input_names = [each.name for each in self._session.get_inputs()]
        self._output_names = BackboneOutputs._fields[: len(self._session.get_outputs())]

    def run(self, batch: BackboneInputs) -> BackboneOutputs:
        inputs = {name: getattr(batch, name) for name in self._input_names}
        return BackboneOutputs(*self._session.run(self._output_names, inputs))
