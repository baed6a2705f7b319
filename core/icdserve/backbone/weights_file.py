"""Store named arrays with JSON metadata in one safetensors file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from icdserve.utils.jit import Array

_METADATA_KEY = "backbone"


def write_weights(path: Path, arrays: dict[str, Array], fields: dict[str, Any]) -> None:
    """Write `arrays` and the metadata `fields` to `path`."""
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    path.write_bytes(save(contiguous, {_METADATA_KEY: json.dumps(fields, ensure_ascii=False)}))


def read_weights(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays and the metadata that `write_weights` wrote to `path`."""
    with safe_open(path, "numpy") as file:
        names = file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
        return arrays, json.loads(file.metadata()[_METADATA_KEY])
