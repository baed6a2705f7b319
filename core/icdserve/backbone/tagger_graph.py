"""Write the tagger's ONNX graph from plain arrays, without torch."""

from typing import Any

import numpy as np

from icdserve.backbone.engine import CANDIDATES, FEATURE_COUNT, NO_CANDIDATE, SHORTLIST
from icdserve.backbone.onnx_graph import MASKED, GraphBuilder, serialize_backbone
from icdserve.backbone.tagger import CLAIM, Tagger, compute_category_ids


def build_tagger_graph(
    tagger: Tagger, codes: list[str], digest: int, dtype: Any = np.float32
) -> bytes:
    """Return the ONNX graph for a model with `codes`, computing in `dtype`."""
    op, weights = GraphBuilder(dtype), tagger.weights
    is_token = op("Greater", "tokens", np.int32(0))
    present = op("Unsqueeze", op.cast_to_float(is_token), [1])  # [batch, 1, L]
    embeddings = [op("Gather", weights["embedding"], "tokens")]
    for index in range(FEATURE_COUNT):
        ids = op("Gather", "features", index, axis=1)
        embeddings.append(op("Gather", weights[f"features.{index}"], ids))
    hidden = op("Transpose", op("Sum", *embeddings), perm=[0, 2, 1])  # [batch, W, L]
    for index, rate in enumerate(tagger.architecture.dilations):
        kernel, bias = (weights[f"convolutions.{index}.{name}"] for name in ("weight", "bias"))
        masked = op("Mul", hidden, present)
        convolved = op("Conv", masked, kernel, bias, dilations=[rate], pads=[rate, rate])
        hidden = op("Add", masked, op("Relu", convolved))
    tags = op("Add", op("MatMul", weights["tags.weight"], hidden), weights["tags.bias"][:, None])
    tags = op("Transpose", tags, perm=[0, 2, 1])

    # Row 0 answers for NO_CANDIDATE.
    categories = np.concatenate(([0], compute_category_ids(codes))).astype(np.int32)
    rows = op("Add", "candidates", np.int32(1), to_name=f"version_{digest}")
    queries = op("Gather", weights["queries"], op("Gather", categories, rows))
    affinity = op("MatMul", queries, op("MatMul", weights["keys.weight"], hidden))
    mask = op("Mul", op("Sub", 1.0, present), MASKED)
    attention = op("Softmax", op("Add", affinity, mask), axis=2)
    claims = op("Gather", tags, [CLAIM], axis=2)
    logits = op("Reshape", op("MatMul", attention, claims), [-1, CANDIDATES])
    slots = [0, 0, 0, SHORTLIST]
    codes_output = op("Pad", "candidates", slots, np.int32(NO_CANDIDATE))
    return serialize_backbone(
        op, codes_output, op("Pad", logits, slots), attention, tags, digest, empty_slots=SHORTLIST
    )
