"""The CNN and attention network: its weights, ONNX graph and Triton configuration."""
