"""The names of a model directory's files, and their digests."""

import hashlib
from pathlib import Path

CONFIG = "config.pbtxt"
MANIFEST = "manifest.json"
GRAPH = "model.onnx"


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
