"""Emit logs, metrics and traces that never hold patient text."""
