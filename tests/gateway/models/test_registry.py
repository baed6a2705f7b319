import asyncio
import errno
from pathlib import Path
from unittest.mock import Mock

import pytest
from tests.support.models import write_model

from icdserve.model import repository
from icdserve_gateway.backends.onnx import OnnxProvider
from icdserve_gateway.local_triton.repository import LocalRepository
from icdserve_gateway.models import versions
from icdserve_gateway.models.registry import ServedModel
from icdserve_gateway.models.versions import ModelSource, VersionCache

IO_ERROR = OSError(errno.EIO, "Input/output error")


@pytest.fixture
def clock(monkeypatch):
    clock = Mock(return_value=0.0)
    monkeypatch.setattr(versions, "time", Mock(monotonic=clock))
    return clock


@pytest.fixture
def source(tmp_path):
    write_model(tmp_path / "model")
    return ModelSource(tmp_path / "model")


def test_a_version_is_served_after_a_transient_io_error(source, clock, monkeypatch, tmp_path):
    model = ServedModel(source, OnnxProvider(), Mock())
    links = LocalRepository(tmp_path / "links", [source])

    def poll():
        asyncio.run(model.refresh())
        links.update_links()
        return model.current.number, repository.list_versions(links.directory / "model")

    write_model(source.directory, seed=1)
    with monkeypatch.context() as patch:
        patch.setattr(repository, "compute_sha256", Mock(side_effect=IO_ERROR))
        assert poll() == (1, [1])
    clock.return_value += versions.INITIAL_BACKOFF_SECONDS
    assert poll() == (2, [1, 2])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", Mock(side_effect=IO_ERROR))
        patch.setattr(repository, "compute_sha256", Mock(side_effect=IO_ERROR))
        assert poll() == (2, [1, 2])


def test_a_persistent_failure_is_retried_with_backoff_and_reported_once(tmp_path, clock):
    (tmp_path / "1").mkdir()
    load, report = Mock(side_effect=ValueError("damaged")), Mock()
    cache = VersionCache(ModelSource(tmp_path), load, report)
    for second in range(200):
        clock.return_value = second
        assert cache.get(1) is None
    assert load.call_count == len([0, 1, 3, 7, 15, 31, 63, 123, 183])
    report.assert_called_once_with(1, "damaged")
    load.side_effect = None
    (tmp_path / "1/repaired").touch()
    assert cache.get(1) is load.return_value


def test_a_version_that_changes_while_it_loads_is_rejected(tmp_path):
    (tmp_path / "1").mkdir()
    cache = VersionCache(ModelSource(tmp_path), lambda _: (tmp_path / "1/file").write_text("new"))
    assert cache.get(1) is None
    assert "changed while" in cache.first_error
