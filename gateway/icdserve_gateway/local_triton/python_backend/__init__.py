"""Provide the `onnxruntime` backend that the local Triton lacks. Runs on Python 3.11 or 3.12."""
