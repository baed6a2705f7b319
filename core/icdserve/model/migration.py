"""Prepare a model directory for a new version's graph.

Triton loads all versions with one `config.pbtxt`, so each needs a graph with the same tensors.
"""

import json
import shutil
from pathlib import Path

from icdserve.backbone.onnx_graph import add_tagger_tensors, build_placeholder_graph
from icdserve.backbone.triton_config import render_config, upgrade_config
from icdserve.model.files import CONFIG, GRAPH, MANIFEST, compute_sha256


def align_versions(directory: Path, versions: list[Path], staging_directory: Path) -> None:
    """Give each of `versions` a graph of the current format, and `directory` its configuration."""
    for version in versions:
        if not (version / GRAPH).exists():
            _replace_file(version / GRAPH, build_placeholder_graph(), staging_directory)
        elif (manifest := _read_format_1_manifest(version)) is not None:
            _upgrade_version(version, manifest, staging_directory)
    path = directory / CONFIG
    config = upgrade_config(path.read_text("utf-8")) if path.exists() else render_config()
    if config is not None:
        _replace_file(path, config.encode(), staging_directory)


def _read_format_1_manifest(version: Path) -> dict[str, object] | None:
    """Return the manifest of `version` if it has format 1 and its own graph is intact."""
    try:
        manifest: dict[str, object] = json.loads((version / MANIFEST).read_bytes())
        is_intact = manifest["files"][GRAPH] == compute_sha256(version / GRAPH)  # type: ignore[index]
        return manifest if manifest["format"] == 1 and is_intact else None
    except OSError, ValueError, LookupError, TypeError:
        return None


def _upgrade_version(version: Path, manifest: dict[str, object], staging_directory: Path) -> None:
    staged = staging_directory / version.name
    shutil.copytree(version, staged)
    (staged / GRAPH).write_bytes(add_tagger_tensors((version / GRAPH).read_bytes()))
    files = manifest["files"] | {GRAPH: compute_sha256(staged / GRAPH)}  # type: ignore[operator]
    upgraded = manifest | {"format": 2, "files": files}
    (staged / MANIFEST).write_text(json.dumps(upgraded, indent=1, ensure_ascii=False), "utf-8")
    # Outside the staging directory, so that an interruption here cannot delete the version.
    backup = version.rename(version.with_name(f".format-1-{version.name}"))
    staged.rename(version)
    shutil.rmtree(backup)


def _replace_file(path: Path, content: bytes, staging_directory: Path) -> None:
    (staging_directory / path.name).write_bytes(content)
    (staging_directory / path.name).replace(path)
