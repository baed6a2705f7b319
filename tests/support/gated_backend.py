"""Wrap the local Triton's backend so that it blocks while the file `gate` is in its directory."""

import os
import runpy
import time
from pathlib import Path

DIRECTORY = Path(__file__).parent


class TritonPythonModel(runpy.run_path(str(DIRECTORY / "real.py"))["TritonPythonModel"]):
    def execute(self, requests):
        while (DIRECTORY / "gate").exists():
            (DIRECTORY / f"waiting-{os.getpid()}").touch()
            time.sleep(0.01)
        return super().execute(requests)
