"""Decide which findings are coded: assertion status first, then the coding guidelines."""
