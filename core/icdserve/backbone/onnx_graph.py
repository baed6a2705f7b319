"""Write the backbone's ONNX graph from plain arrays, without torch."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from icdserve.backbone.engine import (
    CANDIDATES,
    INPUTS,
    MIN_ATTENTION_WEIGHT,
    OUTPUTS,
    POSITIONS,
    SHORTLIST,
    TAG_COUNT,
)
from icdserve.backbone.weights import Backbone, compute_padding, compute_row_layout
from icdserve.utils.jit import Array

# Within TensorRT's range of opsets, and old enough for the ONNX Runtime in Triton's images.
OPSET = 17
_IR_VERSION = 8
MASKED = -1e4
"""Far enough down for softmax to give exactly 0, and finite in fp16."""
_ATTENDED = CANDIDATES + SHORTLIST
_MAX_FOLDED_WIDTH = 256


class GraphBuilder:
    """Appends nodes in order. Arrays and numbers among a node's inputs become constants."""

    def __init__(self, dtype: Any = np.float32, prefix: str = "") -> None:
        self._prefix = prefix
        self.dtype = np.dtype(dtype)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, to_name: str = "", **attributes: Any) -> str:
        return self.add_node(operator, [to_name], *inputs, **attributes)[0]

    def add_node(
        self, operator: str, names: list[str], *inputs: Any, **attributes: Any
    ) -> list[str]:
        names = [
            name or f"{self._prefix}{operator}_{len(self._nodes)}_{i}"
            for i, name in enumerate(names)
        ]
        sources = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(helper.make_node(operator, sources, names, **attributes))
        return names

    def cast_to_float(self, value: str) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(self.dtype))

    def serialize(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> bytes:
        """Return the model. `inputs` and `outputs` map each tensor's name to its type and shape."""
        ports = [
            [helper.make_tensor_value_info(name, *spec) for name, spec in side.items()]
            for side in (inputs, outputs)
        ]
        graph = helper.make_graph(self._nodes, "backbone", ports[0], ports[1], self._constants)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION
        )
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(self.dtype)
        self._constants.append(
            numpy_helper.from_array(array, f"{self._prefix}constant_{len(self._constants)}")
        )
        return str(self._constants[-1].name)


def build_backbone_graph(
    backbone: Backbone, rows: Array, digest: int, dtype: Any = np.float32
) -> bytes:
    """Return the graph from `BackboneInputs` to `BackboneOutputs`, computing in `dtype`."""
    op = GraphBuilder(dtype)
    layout = compute_row_layout(backbone.architecture)
    # Row 0 answers for NO_CANDIDATE; the rows at the end fill the shortlist of a tiny code set.
    table = np.zeros((max(len(rows), _ATTENDED) + 1, rows.shape[1]), np.float32)
    table[:, layout["prior"]] = MASKED
    table[1 : len(rows) + 1] = rows
    part = {name: table[:, columns] for name, columns in layout.items()}

    present = op(
        "Unsqueeze", op.cast_to_float(op("Greater", "tokens", np.int32(0))), [1]
    )  # [batch, 1, L]
    mask = op("Mul", op("Sub", 1.0, present), MASKED)
    branches = add_encoder(op, backbone, present)

    masked = [op("Add", branch, mask) for branch in branches]
    pooled = op("Concat", *(op("ReduceMax", m, axes=[2], keepdims=0) for m in masked), axis=1)
    weights = backbone.weights
    hidden = op("Gemm", pooled, weights["pooled.weight"], weights["pooled.bias"], transB=1)
    if not backbone.architecture.attention:
        hidden = op("Relu", hidden)
    scores = op("Gemm", hidden, part["key"].T, part["prior"][:, 0])  # [batch, codes]

    requested = op("Add", "candidates", np.int32(1))
    lowest = op("Mul", op.cast_to_float(op("Greater", requested, np.int32(-1))), 2 * MASKED)
    others = op("ScatterElements", scores, requested, lowest, axis=1)
    _, shortlist = op.add_node("TopK", ["", ""], others, [_ATTENDED], axis=1, sorted=1)
    # The shortlist fills the slots from the last one back, so it gets every slot left empty.
    backwards = np.arange(_ATTENDED)[::-1]
    shortlist = op("Gather", op("Cast", shortlist, to=TensorProto.INT32), backwards, axis=1)
    requested = op("Pad", requested, [0, 0, 0, SHORTLIST])
    is_candidate = op("Greater", requested, np.int32(0))
    # ONNX Runtime keys its TensorRT engine cache by tensor names, not by weights.
    chosen = op("Where", is_candidate, requested, shortlist, to_name=f"version_{digest}")

    if backbone.architecture.attention:
        logits, attention = _add_attention(op, backbone, part, chosen, branches, mask)
    else:
        logits = op("GatherElements", scores, chosen, axis=1)
        features = op("Concat", *masked, axis=1)
        attention = _add_saliency(op, backbone, part["key"], chosen, hidden, features, pooled, mask)
    kind = op("Cast", is_candidate, to=TensorProto.INT32)
    gain, offset, limit = (op("Gather", column, kind) for column in weights["gate"].T)
    logits = op(
        "Min", op("Max", op("Add", op("Mul", logits, gain), offset), op("Neg", limit)), limit
    )
    mean_attention = op("Mul", attention, 1 / len(branches))
    codes = op("Sub", chosen, np.int32(1))
    return serialize_backbone(op, codes, logits, mean_attention, _add_zero_tags(op), digest)


def serialize_backbone(
    op: GraphBuilder,
    codes: str,
    logits: str,
    attention: str,
    tags: str,
    digest: int,
    empty_slots: int = 0,
) -> bytes:
    """Add the `BackboneOutputs`, and return the graph. `attention` lacks the last `empty_slots`."""
    # TopK is several times faster once the weights that are too small to show are all equal.
    shown = op("ThresholdedRelu", attention, alpha=MIN_ATTENTION_WEIGHT)
    weights, positions = op.add_node("TopK", ["", ""], shown, [POSITIONS], axis=2, sorted=1)
    positions = op("Cast", positions, to=TensorProto.INT32)
    if empty_slots:
        pads = [0, 0, 0, 0, empty_slots, 0]
        weights, positions = op("Pad", weights, pads), op("Pad", positions, pads)
    op("Identity", codes, to_name="codes")
    op("Identity", positions, to_name="positions")
    for name, tensor in (("logits", logits), ("weights", weights), ("tags", tags)):
        op("Cast", tensor, to=TensorProto.FLOAT, to_name=name)
    zero = op("Mul", op("Slice", "candidates", [0], [1], [1]), np.int32(0))
    op("Add", zero, np.int32(digest), to_name="digest")
    return op.serialize(_describe_tensors(INPUTS), _describe_tensors(OUTPUTS))


def build_placeholder_graph() -> bytes:
    """Return a graph that Triton can load for a version without a backbone. Nothing calls it."""
    op = GraphBuilder()
    codes = op("Pad", "candidates", [0, 0, 0, SHORTLIST])
    logits = op.cast_to_float(codes)
    attention = op("Pad", op("Unsqueeze", logits, [2]), [0, 0, 0, 0, 0, POSITIONS])
    return serialize_backbone(op, codes, logits, attention, _add_zero_tags(op), 0)


def add_tagger_tensors(graph: bytes) -> bytes:
    """Return the format-1 `graph` with the input `features` and the output `tags`."""
    op = GraphBuilder(prefix="format_2_")
    op("Identity", _add_zero_tags(op), to_name="tags")
    inputs, outputs = _describe_tensors(INPUTS), _describe_tensors(OUTPUTS)
    addition = op.serialize({"features": inputs["features"]}, {"tags": outputs["tags"]})
    model = ModelProto.FromString(graph)
    model.graph.MergeFrom(ModelProto.FromString(addition).graph)
    return bytes(model.SerializeToString())


def _add_zero_tags(op: GraphBuilder) -> str:
    """Return zeros [batch, L, TAG_COUNT], for a graph that is not a tagger.

    Triton rejects a fixed length where the configuration has a variable one.
    """
    column = op("Unsqueeze", op("Gather", "features", 0, axis=1), [2])
    return op("Mul", op.cast_to_float(column), np.zeros(TAG_COUNT))


def _describe_tensors(tensors: dict[str, tuple[str, list[int]]]) -> dict[str, Any]:
    types = {"INT32": TensorProto.INT32, "FP32": TensorProto.FLOAT}
    return {
        name: (
            types[kind],
            ["batch", *(size if size > 0 else "length" for size in dims)],
        )
        for name, (kind, dims) in tensors.items()
    }


def add_encoder(op: GraphBuilder, backbone: Backbone, present: str) -> list[str]:
    """Add the convolutions, and return each branch, [batch, F, L]. Padding embeds as zeros."""
    architecture, weights = backbone.architecture, backbone.weights
    # A convolution is linear in the embedding, so each tap can be a table by word. That is over
    # twice as fast while the tables are small enough to stay in the CPU's cache.
    width = architecture.filters * sum(taps for taps, _ in architecture.convolutions)
    folded = width <= _MAX_FOLDED_WIDTH and not architecture.stacked
    embedding = weights["embedding"]
    source = "" if folded else op("Transpose", op("Gather", embedding, "tokens"), perm=[0, 2, 1])
    branches = []
    for index, (taps, rate) in enumerate(architecture.convolutions):
        kernel, bias = (weights[f"convolutions.{index}.{name}"] for name in ("weight", "bias"))
        if folded:
            convolved = _add_folded_convolution(
                op, np.tensordot(embedding, kernel, (1, 1)), bias, rate
            )
        else:
            convolved = op(
                "Conv", source, kernel, bias, dilations=[rate], pads=compute_padding(taps, rate)
            )
        branches.append(op(architecture.activation.capitalize(), convolved))
        if architecture.stacked:
            source = op("Mul", branches[-1], present)
    return branches[-architecture.branches :]


def _add_folded_convolution(op: GraphBuilder, tables: Array, bias: Array, rate: int) -> str:
    """Add a convolution [batch, F, L] as a sum of lookups in `tables` [words, F, taps]."""
    taps = tables.shape[2]
    before, after = compute_padding(taps, rate)
    tokens = op("Pad", "tokens", [0, before, 0, after])
    total = ""
    for tap in range(taps):
        end = (tap + 1 - taps) * rate or np.iinfo(np.int32).max
        shifted = op("Slice", tokens, [tap * rate], [end], [1])
        term = op("Gather", tables[:, :, tap] + (0 if tap else bias), shifted)
        total = op("Add", total, term) if tap else term
    return op("Transpose", total, perm=[0, 2, 1])


def _add_attention(
    op: GraphBuilder,
    backbone: Backbone,
    part: dict[str, Array],
    chosen: str,
    branches: list[str],
    mask: str,
) -> tuple[str, str]:
    """Return the chosen codes' logits [batch, K], and their attention summed over branches."""
    filters = backbone.architecture.filters
    terms, attentions = [op("Gather", part["bias"][:, 0], chosen)], []
    for index, branch in enumerate(branches):
        columns = slice(index * filters, (index + 1) * filters)
        queries = op("Gather", part["query"][:, columns], chosen)
        affinity = op("Add", op("MatMul", queries, branch), mask)
        attentions.append(op("Softmax", affinity, axis=2))
        read = op("MatMul", attentions[-1], op("Transpose", branch, perm=[0, 2, 1]))
        products = op("Mul", read, op("Gather", part["output"][:, columns], chosen))
        terms.append(op("ReduceSum", products, [2], keepdims=0))
    return op("Sum", *terms), op("Sum", *attentions)


def _add_saliency(
    op: GraphBuilder,
    backbone: Backbone,
    keys: Array,
    chosen: str,
    hidden: str,
    masked: str,
    pooled: str,
    mask: str,
) -> str:
    """Return a softmax of each position's contribution to a pooled logit, in place of attention."""
    active = op("Unsqueeze", op.cast_to_float(op("Greater", hidden, 0.0)), [1])
    slopes = op("Mul", op("Gather", keys, chosen), active)
    slopes = op("MatMul", slopes, backbone.weights["pooled.weight"])  # [batch, K, B*F]
    peaks = op("Unsqueeze", pooled, [2])
    taken = op("Mul", op.cast_to_float(op("Equal", masked, peaks)), op("Relu", peaks))
    shares = op("Softmax", op("Add", op("MatMul", slopes, taken), mask), axis=2)
    return op("Mul", shares, float(backbone.architecture.branches))
