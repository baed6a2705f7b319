"""Implement Triton's `onnxruntime` backend in Python, so the deployed config loads unchanged."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton

_TYPES = {"TYPE_INT32": "tensor(int32)", "TYPE_FP32": "tensor(float)"}


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        graph = Path(arguments["model_repository"], arguments["model_version"], "model.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = _validate_tensors(config["input"], self._session.get_inputs())
        self._outputs = _validate_tensors(config["output"], self._session.get_outputs())
        if len(self._inputs) != len(self._session.get_inputs()):
            raise ValueError("config.pbtxt lacks one of the graph's inputs")

    def execute(self, requests: list[Any]) -> list[Any]:
        """Run `requests`, which Triton batched by shape, and return one response for each."""
        inputs = {
            name: [
                triton.get_input_tensor_by_name(request, name).as_numpy() for request in requests
            ]
            for name in self._inputs
        }
        feed = {name: np.concatenate(arrays) for name, arrays in inputs.items()}
        outputs = dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        responses, start = [], 0
        for row_count in map(len, inputs[self._inputs[0]]):
            rows = slice(start, start + row_count)
            tensors = [triton.Tensor(name, array[rows]) for name, array in outputs.items()]
            responses.append(triton.InferenceResponse(tensors))
            start += row_count
        return responses


def _validate_tensors(declared: list[dict[str, Any]], graph_tensors: list[Any]) -> list[str]:
    """Return the `declared` tensors' names. Like NVIDIA's backend, raise if the graph differs."""
    actual = {tensor.name: tensor for tensor in graph_tensors}
    for tensor in declared:
        name, dims = tensor["name"], [int(size) for size in tensor["dims"]]
        if name not in actual or actual[name].type != _TYPES.get(tensor["data_type"]):
            raise ValueError(f"the graph has no tensor {name} of {tensor['data_type']}")
        batch, *shape = (size if isinstance(size, int) else -1 for size in actual[name].shape)
        is_compatible = len(shape) == len(dims) and all(
            size in (-1, expected) for size, expected in zip(shape, dims, strict=True)
        )
        if batch != -1 or not is_compatible:
            raise ValueError(
                f"{name} is {actual[name].shape} in the graph, but {dims} in the config"
            )
    return [tensor["name"] for tensor in declared]
