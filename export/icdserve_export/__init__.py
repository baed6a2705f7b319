"""Export a training run as a model version."""

from icdserve_export.export import export_run

__all__ = ["export_run"]
