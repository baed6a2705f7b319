import sys

import numba.core.caching
import pytest

from icdserve.backfill import workers
from icdserve.utils.jit import jit
from icdserve_cli.main import main


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note.txt").write_text("Gout.")

    def refusal(*arguments):
        monkeypatch.setattr(sys, "argv", ["icdserve", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code

    return refusal


def test_a_file_that_cannot_be_opened_is_named(refusal):
    message = refusal("code", "note.txt", "--server=127.0.0.1:1", "--tls-ca=ca.pem")
    assert message == "icdserve: ca.pem: No such file or directory."


def test_a_cache_that_cannot_be_written_gives_the_remedy(refusal, monkeypatch):
    workers._load_coder.cache_clear()  # An earlier test may have loaded the model.
    monkeypatch.setenv("ICDSERVE_CACHE", "note.txt/cache")
    assert "Set ICDSERVE_CACHE to a writable directory" in refusal("code", "note.txt")


def test_loops_compile_with_nowhere_to_keep_them(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert jit(lambda number: number + 1)(1) == 2
