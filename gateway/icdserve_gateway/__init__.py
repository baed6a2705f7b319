"""Serve models over gRPC and HTTP. `scheduling/scheduler.py` describes a request's path."""
