import subprocess

import pytest

from icdserve.errors import UnavailableError
from icdserve_gateway.local_triton.installer import find_backend_python


def test_the_backend_interpreter_is_supported_and_has_a_shared_library():
    python = find_backend_python()
    reported = subprocess.check_output([python.executable, "--version"], text=True)
    assert python.version in ("3.11", "3.12")
    assert reported.startswith(f"Python {python.version}.")
    assert python.shared_library.is_file()


def test_a_missing_backend_interpreter_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    with pytest.raises(UnavailableError, match=r"Python 3\.11 or 3\.12 with a shared libpython"):
        find_backend_python()
