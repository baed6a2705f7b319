"""Compile a model from a code table, and manage the default model's cache."""
