"""Stubs generated from protos/icdserve/v1/coder.proto by `make protos`."""
