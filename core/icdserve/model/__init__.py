"""Load, run and store one version of a model."""
