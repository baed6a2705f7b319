"""Serialize results in each output format."""
