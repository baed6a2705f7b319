import os
import shutil
from pathlib import Path

import pytest

import icdserve
from icdserve.building import builtin
from icdserve.utils import source_digest


@pytest.fixture(scope="module")
def package_copy(tmp_path_factory):
    destination = tmp_path_factory.mktemp("source") / "icdserve"
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(icdserve.__file__).parent, destination, ignore=ignore)


def compute_key(package):
    """Return the cache key that the source in the directory `package` would have."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(icdserve, "__file__", str(package / "__init__.py"))
        patch.setattr(builtin, "_PACKAGE", package)
        try:
            clear_digests()
            return builtin.compute_cache_key()
        finally:
            clear_digests()


def clear_digests():
    source_digest.compute_source_digest.cache_clear()
    source_digest._read_module.cache_clear()


@pytest.mark.parametrize(
    ("pattern", "changes_model"),
    [
        ("building/rule_tables.py", True),
        ("text/tokenizer.py", True),
        ("backbone/onnx_graph.py", True),
        ("knowledge/en/synonyms/*.txt", True),
        ("knowledge/icd10cm/*.txt", True),
        ("weights/*.safetensors", True),
        ("rules/guidelines/*.py", False),
        ("rules/assertion.py", False),
        ("formats/*/*.py", False),
        ("client/*.py", False),
        ("backfill/*.py", False),
        ("knowledge/zh/*.txt", False),
    ],
)
def test_the_key_depends_only_on_what_changes_the_model(package_copy, pattern, changes_model):
    key_before = compute_key(package_copy)
    paths = list(package_copy.glob(pattern))
    assert paths
    for path in paths:
        path.write_bytes(path.read_bytes() + b"\n")
    assert (compute_key(package_copy) != key_before) == changes_model


def test_use_of_the_model_removes_expired_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("ICDSERVE_CACHE", str(tmp_path))
    current = tmp_path / "builtin" / builtin.compute_cache_key()
    expired = current.with_name("expired")
    for entry in (current, expired):
        (entry / builtin.NAME / "1").mkdir(parents=True)
        os.utime(entry, (0, 0))
    assert builtin.get_builtin_model_directory() == current / builtin.NAME
    assert list(current.parent.iterdir()) == [current]
