"""Helpers that do not depend on the clinical domain."""
