"""Find `tritonserver` on PATH, or install NVIDIA's wheel of it in the user's cache.

The wheel's Python backend embeds an interpreter of its own, older than the gateway's. uv finds or
downloads that interpreter and fills its virtual environment.
"""

import json
import logging
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from uv import find_uv_bin

from icdserve.errors import UnavailableError
from icdserve.model.repository import get_cache_directory
from icdserve_gateway.observability.logs import log_event

_WHEEL_VERSION = "0.7.0"
# With NumPy 2, this release of Triton's Python backend returns empty outputs.
_BACKEND_PACKAGES = ("numpy<2", "onnxruntime")
_BACKEND_SOURCE = Path(__file__).with_name("python_backend") / "model.py"
_SERVER_PATH = "server/pytriton/tritonserver"
_LIBPYTHON_PATH = "libpython"
_SUPPORTED_PYTHONS = ">=3.11,<3.13"
_DOWNLOADED_PYTHON = "3.12"
_PRINT_LIBRARY_DIRECTORY = "import sysconfig; print(sysconfig.get_config_var('LIBDIR'))"
_ALTERNATIVES = "put `tritonserver` on PATH, or pass the address of NVIDIA's container to --triton"


class BackendPython(NamedTuple):
    """An interpreter that Triton's Python backend can embed."""

    executable: Path
    version: str
    """Major and minor, as in "3.12"."""
    shared_library: Path


def find_triton_command() -> tuple[list[str], dict[str, str]]:
    """Return the command that runs `tritonserver` and its environment, installing it if needed.

    Raises:
        UnavailableError: Triton cannot be installed; the message names what is missing.
    """
    if executable := shutil.which("tritonserver"):
        return [executable], dict(os.environ)
    install_directory = _ensure_installed()
    server_directory = install_directory / _SERVER_PATH
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "PYTHONHOME")
    } | {
        # The backend finds its virtual environment through PATH.
        "PATH": _prepend_path(install_directory / "bin", "PATH"),
        "LD_LIBRARY_PATH": _prepend_path(install_directory / _LIBPYTHON_PATH, "LD_LIBRARY_PATH"),
        "ORT_DISABLE_TELEMETRY": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    backend_directory = server_directory / "backends"
    _check_libraries(backend_directory / "python/triton_python_backend_stub", environment)
    executable = str(server_directory / "bin/tritonserver")
    return [executable, f"--backend-directory={backend_directory}"], environment


def find_backend_python() -> BackendPython:
    """Return an installed Python 3.11 or 3.12 that has a shared libpython, or download one.

    Raises:
        UnavailableError: None is installed, and the download failed.
    """
    download_error = ""
    if not (python := _find_installed_python()):
        download = _run_uv("python", "install", "--no-bin", _DOWNLOADED_PYTHON)
        python, download_error = _find_installed_python(), download.stderr[-1000:]
    if not python:
        raise UnavailableError(
            "Triton's Python backend needs Python 3.11 or 3.12 with a shared libpython. None is on "
            "PATH, and uv could not download one. Install one (on Debian 12, the packages "
            f"python3.11 and libpython3.11), {_ALTERNATIVES}.\n{download_error}"
        )
    return python


def _find_installed_python() -> BackendPython | None:
    request = f"cpython{_SUPPORTED_PYTHONS}"
    listing = _run_uv("python", "list", "--only-installed", "--output-format=json", request)
    for entry in json.loads(listing.stdout or "[]"):
        executable, version = Path(entry["path"]), entry["version"].rpartition(".")[0]
        command = [str(executable), "-I", "-c", _PRINT_LIBRARY_DIRECTORY]
        directory = subprocess.run(command, capture_output=True, text=True).stdout.strip()
        if (library := Path(directory, f"libpython{version}.so.1.0")).is_file():
            return BackendPython(executable, version, library)
    return None


def _ensure_installed() -> Path:
    """Return the install directory, after installing Triton or updating its backend if needed."""
    install_directory = get_cache_directory().absolute() / f"triton-{_WHEEL_VERSION}"
    install_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{install_directory}.lock"):
        # The link dangles once the interpreter that it was made from has been removed.
        if not (install_directory / "bin/python").exists():
            _install_triton(install_directory)
        backend = install_directory / _SERVER_PATH / "backends/onnxruntime/model.py"
        source = _BACKEND_SOURCE.read_bytes()
        if not backend.exists() or backend.read_bytes() != source:
            backend.parent.mkdir(exist_ok=True)
            backend.write_bytes(source)
    return install_directory


def _install_triton(install_directory: Path) -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise UnavailableError(f"Triton installs only on x86-64 Linux. Instead, {_ALTERNATIVES}.")
    detail = "First use only; about 100 MB."
    log_event(logging.WARNING, "installing_triton", detail=detail, folder=install_directory)
    python = find_backend_python()
    with tempfile.TemporaryDirectory(dir=install_directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory) / "triton"
        install = ("pip", "install", f"--python={staging_directory}", "--only-binary=:all:")
        wheel = f"nvidia-pytriton=={_WHEEL_VERSION}"
        for arguments in (
            ("venv", "--no-project", f"--python={python.executable}", str(staging_directory)),
            (*install, *_BACKEND_PACKAGES),
            (*install, "--no-deps", f"--target={staging_directory / 'server'}", wheel),
        ):
            if (process := _run_uv(*arguments)).returncode:
                raise UnavailableError(f"uv could not install Triton:\n{process.stderr[-1000:]}")
        server_directory = staging_directory / _SERVER_PATH
        stub_directory = server_directory / "python_backend_stubs" / python.version
        shutil.copytree(stub_directory, server_directory / "backends/python", dirs_exist_ok=True)
        link = staging_directory / _LIBPYTHON_PATH / python.shared_library.name
        link.parent.mkdir()
        link.symlink_to(python.shared_library)
        shutil.rmtree(install_directory, ignore_errors=True)
        staging_directory.rename(install_directory)


def _check_libraries(stub: Path, environment: dict[str, str]) -> None:
    """Raise if `stub` lacks a shared library, since Triton would wait for it indefinitely."""
    tracing = environment | {"LD_TRACE_LOADED_OBJECTS": "1"}
    lines = subprocess.run([stub], env=tracing, capture_output=True, text=True).stdout.splitlines()
    if missing := [line.split()[0] for line in lines if "not found" in line]:
        raise UnavailableError(
            f"Triton's Python backend needs {', '.join(missing)}. Install it, {_ALTERNATIVES}."
        )


def _run_uv(*arguments: str) -> subprocess.CompletedProcess[str]:
    # In the root directory, uv finds no project whose settings or Python pin would apply.
    command = [find_uv_bin(), "--directory=/", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def _prepend_path(directory: Path, variable: str) -> str:
    return os.pathsep.join(filter(None, [str(directory), os.environ.get(variable)]))
