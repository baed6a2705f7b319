"""Publish a training run as a new version of a Triton model, after a parity check with PyTorch."""

from pathlib import Path

from icdserve.backbone.engine import OnnxEngine
from icdserve.model import repository
from icdserve.model.artifacts import write_version
from icdserve.model.files import GRAPH
from icdserve_export.parity import check_parity
from icdserve_training.run_directory import RunDirectory


def export_run(run: Path, directory: Path, fp16: bool = False) -> int:
    """Add `run` to the model `directory`, and return the new version's number.

    With `fp16`, the graph computes in half precision. On any failure `directory` is unchanged.
    """
    artifacts, backbone = RunDirectory(run).read_result()

    def write(version: Path) -> None:
        write_version(version, artifacts, backbone, "float16" if fp16 else "float32")
        if backbone is not None:
            check_parity(OnnxEngine(version / GRAPH), artifacts, backbone, 0.1 if fp16 else 5e-4)

    # A trained vocabulary holds words from patients' notes.
    return repository.publish_version(directory, write, private=True)
