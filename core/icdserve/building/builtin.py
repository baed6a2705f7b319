"""The default English ICD-10-CM model, compiled into the user's cache on first use."""

import hashlib
from pathlib import Path

import Stemmer
from filelock import FileLock

from icdserve.errors import ModelError
from icdserve.model import repository
from icdserve.releases import installed
from icdserve.tables.tabular_list import builtin_tabular
from icdserve.utils.cache_entries import acquire_entry, remove_unused_entries
from icdserve.utils.source_digest import compute_source_digest

NAME = "icd10cm_en"
_PACKAGE = Path(__file__).parents[1]
_DATA_PATTERNS = (
    "weights/en.*",
    "weights/README.md",
    "knowledge/en/**/*.txt",
    "knowledge/icd10/**/*.txt",
    "knowledge/icd10cm/**/*.txt",
)
# Compilation imports these, but they affect no file that it writes.
_RUNTIME_MODULES = (
    "icdserve.model.model",
    "icdserve.rules.selector",
    "icdserve.result",
    "icdserve.rules.conventions",
    "icdserve.rules.engine",
    "icdserve.scoring.decider",
    "icdserve.utils.cache_entries",
    "icdserve.utils.progress",
)


def get_builtin_model_directory() -> Path:
    """Return the default model's directory, alone in a Triton model repository.

    The model is compiled if the cache lacks it, and stays there while this process runs.
    """
    entry = repository.get_cache_directory() / "builtin" / compute_cache_key()
    directory = entry / NAME
    try:
        acquire_entry(entry)
        if not repository.list_versions(directory):
            with FileLock(entry.with_suffix(".lock")):
                if not repository.list_versions(directory):
                    _compile_model(directory)
    except OSError as error:
        raise ModelError(
            f"The default model cannot be written to {repository.get_cache_directory()}: "
            f"{error.strerror}. Set ICDSERVE_CACHE to a writable directory, or give --model."
        ) from error
    remove_unused_entries(entry.parent)
    return directory


def compute_cache_key() -> str:
    """Return a digest of the source, data, code tables and stemmer that determine the model."""
    tabular = builtin_tabular()
    source_digest = compute_source_digest(__name__, _RUNTIME_MODULES)
    versions = (source_digest, tabular.name, tabular.stat().st_size, Stemmer.version())
    digest = hashlib.sha256(repr(versions).encode())
    for pattern in _DATA_PATTERNS:
        for path in sorted(_PACKAGE.glob(pattern)):
            digest.update(path.read_bytes())
    for path in installed.list_release_archives():
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def _compile_model(directory: Path) -> None:
    from icdserve.building.builder import build_version
    from icdserve.matching.lexicon import Source
    from icdserve.model.artifacts import write_version
    from icdserve.model.model import Model
    from icdserve.utils.progress import create_progress_bar

    with create_progress_bar() as progress:
        task = progress.add_task("First use: reading ICD-10-CM", total=10)
        codes = installed.load_default_code_set()
        synonyms = [(each, Source.INDEX) for each in installed.load_index_synonyms(codes)]
        progress.update(task, completed=1, description="First use: compiling the lexicon")
        artifacts, backbone = build_version(codes, "en", synonyms)
        progress.update(task, completed=5, description="First use: writing the model")
        repository.publish_version(
            directory, lambda version: write_version(version, artifacts, backbone)
        )
        progress.update(task, completed=6, description="First use: compiling the matcher")
        Model.load(directory).warm_up()
        progress.update(task, completed=10, description="The default model is ready")
