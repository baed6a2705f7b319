import shutil
from pathlib import Path

import pytest


@pytest.fixture
def format_1(tmp_path):
    """A directory with the models, runs and results that release 0.1.0 wrote."""
    shutil.unpack_archive(Path(__file__).with_name("format_1.tar.xz"), tmp_path, filter="data")
    return tmp_path
