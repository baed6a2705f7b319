"""Serve the gRPC API."""
