"""Run a model's backbone: in process on ONNX Runtime, or on Triton."""
