"""The `config.pbtxt` that every model shares, written through Triton's own protobuf."""

import re

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

from icdserve.backbone.engine import (
    BUCKETS,
    FEATURE_COUNT,
    INPUTS,
    MAX_BATCH,
    OUTPUTS,
)
from icdserve.errors import ModelError

INTERACTIVE_PRIORITY = 1
BULK_PRIORITY = 2
VERSIONS_LOADED = 2
ENGINE_CACHE = "/var/cache/tensorrt"
_QUEUE_SIZE = 1024
_QUEUE_SECONDS = 30


def render_config() -> str:
    """Return `config.pbtxt`. It names no model or device, so it can be renamed and load on any."""
    config = schema.ModelConfig(
        backend="onnxruntime",
        max_batch_size=MAX_BATCH,
        input=_describe_tensors(INPUTS),
        output=_describe_tensors(OUTPUTS),
        version_policy={"latest": {"num_versions": VERSIONS_LOADED}},
        # No queue delay: batches form from what waits while the model is busy.
        dynamic_batching={
            "priority_levels": BULK_PRIORITY,
            "default_priority_level": INTERACTIVE_PRIORITY,
            "default_queue_policy": {
                "max_queue_size": _QUEUE_SIZE,
                "default_timeout_microseconds": _QUEUE_SECONDS * 1_000_000,
                "allow_timeout_override": True,
            },
        },
        optimization={
            "execution_accelerators": {
                "gpu_execution_accelerator": [
                    {"name": "tensorrt", "parameters": _get_tensorrt_parameters()}
                ]
            }
        },
        model_warmup=[_describe_warmup(length) for length in BUCKETS],
    )
    return text_format.MessageToString(config, use_short_repeated_primitives=True)


def upgrade_config(text: str) -> str | None:
    """Return the configuration `text` with the current tensors, or None if it has them.

    The user's other settings are kept.
    """
    try:
        config = text_format.Parse(text, schema.ModelConfig())
    except text_format.ParseError as error:
        raise ModelError(f"config.pbtxt cannot be parsed: {error}. Correct or delete it.") from None
    if {tensor.name for tensor in config.input} >= INPUTS.keys():
        return None
    current = text_format.Parse(render_config(), schema.ModelConfig())
    for field in ("input", "output", "model_warmup"):
        config.ClearField(field)
        getattr(config, field).extend(getattr(current, field))
    for accelerator in config.optimization.execution_accelerators.gpu_execution_accelerator:
        for name, shapes in list(accelerator.parameters.items()):
            if name.startswith("trt_profile_"):
                # The features have the batch size and the length that the user gave the tokens.
                shape = rf"\g<0>,features:\1x{FEATURE_COUNT}x\2"
                accelerator.parameters[name] = re.sub(r"tokens:(\d+)x(\d+)", shape, shapes)
    return text_format.MessageToString(config, use_short_repeated_primitives=True)


def compute_profile_shapes() -> dict[str, dict[str, list[int]]]:
    """Return TensorRT's min, opt and max shape of each input; others rebuild the engine."""
    sizes = {"min": (1, BUCKETS[0]), "opt": (8, BUCKETS[-1]), "max": (MAX_BATCH, BUCKETS[-1])}
    return {
        bound: {name: [batch, *_resolve_dims(dims, length)] for name, (_, dims) in INPUTS.items()}
        for bound, (batch, length) in sizes.items()
    }


def _get_tensorrt_parameters() -> dict[str, str]:
    # No precision_mode: the graph carries its own precision.
    return {
        "trt_engine_cache_enable": "true",
        "trt_engine_cache_path": ENGINE_CACHE,
        "trt_timing_cache_enable": "true",
    } | {
        f"trt_profile_{bound}_shapes": ",".join(
            f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items()
        )
        for bound, shapes in compute_profile_shapes().items()
    }


def _describe_tensors(tensors: dict[str, tuple[str, list[int]]]) -> list[dict[str, object]]:
    return [
        {"name": name, "data_type": f"TYPE_{kind}", "dims": dims}
        for name, (kind, dims) in tensors.items()
    ]


def _describe_warmup(length: int) -> dict[str, object]:
    return {
        "name": f"{length} tokens",
        "batch_size": 1,
        "inputs": {
            name: {
                "data_type": f"TYPE_{kind}",
                "dims": _resolve_dims(dims, length),
                "zero_data": True,
            }
            for name, (kind, dims) in INPUTS.items()
        },
    }


def _resolve_dims(dims: list[int], length: int) -> list[int]:
    return [length if size == -1 else size for size in dims]
