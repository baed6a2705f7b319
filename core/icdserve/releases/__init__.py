"""Releases of ICD-10-CM: installing them, and merging them into one code set."""
