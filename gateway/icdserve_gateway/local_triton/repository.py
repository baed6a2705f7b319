"""Maintain the local Triton's model repository, as symlinks to the valid versions only.

Triton loads all of a model's versions or none, so one damaged version would block the valid ones.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from icdserve.model import repository
from icdserve.model.files import CONFIG
from icdserve_gateway.models.versions import ModelSource, VersionCache


class LocalRepository:
    """Creates `directory` and links the versions of `sources` into it."""

    def __init__(self, directory: Path, sources: Sequence[ModelSource]) -> None:
        self.directory = directory
        self._has_backbone = {
            source: VersionCache(source, partial(_verify_backbone, source)) for source in sources
        }
        directory.mkdir()
        self.update_links()

    def update_links(self) -> None:
        """Link each valid version that has a backbone, and unlink the others."""
        for source, has_backbone in self._has_backbone.items():
            if numbers := list(filter(has_backbone.get, source.list_versions())):
                versions = map(source.get_version_directory, numbers)
                targets = [source.directory / CONFIG, *versions]
                _replace_links(self.directory / source.name, targets)


def _verify_backbone(source: ModelSource, number: int) -> bool:
    """Check the version's digests, and return whether it has a backbone."""
    manifest = repository.read_verified_manifest(source.get_version_directory(number))
    return manifest.backbone is not None


def _replace_links(directory: Path, targets: Sequence[Path]) -> None:
    directory.mkdir(exist_ok=True)
    required = {directory / target.name: target for target in targets}
    existing = set(directory.iterdir())
    for link in required.keys() - existing:
        link.symlink_to(required[link])
    for link in existing - required.keys():
        link.unlink()
