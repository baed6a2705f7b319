"""Model directories on disk: numbered versions, published atomically and verified by digest."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from pydantic import ValidationError

from icdserve.errors import ModelError
from icdserve.model.files import CONFIG, GRAPH, MANIFEST, compute_sha256
from icdserve.model.manifest import FORMAT, Manifest
from icdserve.utils.permissions import revoke_other_access


def get_cache_directory() -> Path:
    """Return ICDSERVE_CACHE, or the user's cache directory for icdserve."""
    return Path(os.environ.get("ICDSERVE_CACHE") or user_cache_path("icdserve"))


def list_versions(directory: Path) -> list[int]:
    """Return the version numbers in the model `directory`, ascending."""
    if not directory.is_dir():
        return []
    return sorted(int(p.name) for p in directory.iterdir() if p.name.isdecimal() and p.is_dir())


def publish_version(directory: Path, write: Callable[[Path], None], private: bool = False) -> int:
    """Call `write` on a staging directory, rename that to a new version, and return its number.

    A `private` version is readable by its owner and group at most.
    """
    directory = directory.resolve()
    if directory.exists() and not list_versions(directory) and _has_foreign_files(directory):
        raise ModelError(
            f"{directory} holds other files and no model. Name a new directory, or that of a "
            "model to add a version to it."
        )
    with _create_staging_directory(directory) as staged:
        write(staged)
        if private:
            for path in (staged, *staged.iterdir()):
                revoke_other_access(path)
        with FileLock(directory / ".lock"):
            _check_language(staged, directory)
            if (staged / GRAPH).exists() or (directory / CONFIG).exists():
                from icdserve.model.migration import align_versions

                existing = [directory / str(number) for number in list_versions(directory)]
                align_versions(directory, [*existing, staged], staged.parent)
            version = max(list_versions(directory), default=0) + 1
            staged.rename(directory / str(version))
    return version


def _check_language(staged: Path, directory: Path) -> None:
    """Reject a version of another language, to which a gateway would switch at once."""
    try:
        new, old = (
            json.loads((version / MANIFEST).read_bytes())["language"]
            for version in (staged, locate_version(directory, None))
        )
    except ModelError, OSError, ValueError, LookupError, TypeError:
        return  # There is no valid version to differ from.
    if new != old:
        raise ModelError(
            f"{directory} holds a model of language {old}, and this one is of {new}. "
            "Name a new directory."
        )


def _has_foreign_files(directory: Path) -> bool:
    return any(not p.name.startswith(".") and p.name != CONFIG for p in directory.iterdir())


@contextmanager
def _create_staging_directory(directory: Path) -> Iterator[Path]:
    created = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".staging-", dir=directory) as parent:
            staged = Path(parent, "version")
            staged.mkdir()
            yield staged
    finally:
        if created and not any(directory.iterdir()):
            directory.rmdir()


def compute_digests(version: Path) -> dict[str, str]:
    """Return the SHA-256 of each file of the `version` directory but its manifest."""
    return {p.name: compute_sha256(p) for p in sorted(version.iterdir()) if p.name != MANIFEST}


def locate_version(directory: Path, version: int | None) -> Path:
    """Return the directory of `version`, or of the newest; `directory` may be a version itself."""
    if version is None and (directory / MANIFEST).is_file():
        return directory
    found = list_versions(directory)
    if not found:
        raise ModelError(
            f"There is no model in {directory}. Name a directory that `icdserve export` or "
            "`icdserve build` wrote."
        )
    if version is not None and version not in found:
        raise ModelError(f"{directory} has no version {version}; its newest is {found[-1]}.")
    return directory / str(found[-1] if version is None else version)


def read_verified_manifest(version: Path) -> Manifest:
    """Return the manifest in the `version` directory, after checking each file's digest."""
    remedy = "Copy or export the model again."
    try:
        fields = json.loads((version / MANIFEST).read_bytes())
        if fields["format"] > FORMAT:
            raise ModelError(
                f"{version} has format {fields['format']}; this release reads up to {FORMAT}. "
                "Upgrade icdserve."
            )
        manifest = Manifest.model_validate(fields)
        changed = [
            name for name, sha in manifest.files.items() if compute_sha256(version / name) != sha
        ]
    except OSError as error:
        raise ModelError(f"The model in {version} is damaged: {error}. {remedy}") from error
    except (ValueError, LookupError, TypeError, ValidationError) as error:
        raise ModelError(f"{version / MANIFEST} is damaged. {remedy}") from error
    if changed:
        raise ModelError(
            f"The model in {version} is damaged: {changed[0]} does not match its digest. {remedy}"
        )
    return manifest
