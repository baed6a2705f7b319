"""Build ONNX graphs that attend every code: the speed baseline and the reference for recall."""

from typing import Any

import numpy as np
from onnx import TensorProto

from icdserve.backbone.config import Architecture
from icdserve.backbone.engine import open_session
from icdserve.backbone.onnx_graph import GraphBuilder, add_encoder
from icdserve.backbone.weights import Backbone, compute_row_layout, create_random_backbone
from icdserve.utils.jit import Array

BASELINE = Architecture(embedding=100, filters=100, convolutions=((5, 1), (5, 2)), hidden=64)
BASELINE_WORDS = 20_000


class DenseGraph:
    """Runs `backbone` with all the code `rows` on one unpadded window, on one thread."""

    def __init__(self, backbone: Backbone, rows: Array) -> None:
        op = GraphBuilder()
        layout, filters = compute_row_layout(backbone.architecture), backbone.architecture.filters
        terms: list[Any] = [rows[:, layout["bias"]][:, 0]]
        branches = [op("Squeeze", branch, [0]) for branch in add_encoder(op, backbone, "")]
        for index, branch in enumerate(branches):
            queries, outputs = (
                rows[:, layout[name]][:, index * filters : (index + 1) * filters]
                for name in ("query", "output")
            )
            attention = op("Softmax", op("MatMul", queries, branch), axis=1)
            attended = op("Gemm", attention, branch, transB=1)
            terms.append(op("ReduceSum", op("Mul", attended, outputs), [1], keepdims=0))
        op("Sum", *terms, to_name="logits")
        self._session = open_session(
            op.serialize(
                {"tokens": (TensorProto.INT32, [1, "length"])},
                {"logits": (TensorProto.FLOAT, [len(rows)])},
            )
        )

    @classmethod
    def create_baseline(cls, code_count: int) -> DenseGraph:
        """Return dense DCANM at the paper's sizes, with random weights for `code_count` codes."""
        backbone = create_random_backbone(list(map(str, range(BASELINE_WORDS))), BASELINE)
        shape = code_count, compute_row_layout(BASELINE)["bias"].stop
        return cls(backbone, np.random.default_rng(0).standard_normal(shape, np.float32) / 10)

    def compute_logits(self, tokens: Array) -> Array:
        """Return every code's logit for the embedding rows `tokens`."""
        logits: Array = self._session.run(None, {"tokens": tokens[None]})[0]
        return logits
