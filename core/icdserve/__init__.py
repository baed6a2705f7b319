"""ICD codes from clinical notes, each with a probability and the words that support it."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from icdserve.errors import IcdserveError
from icdserve.note import Note, Options, Section
from icdserve.note_context import NoteContext
from icdserve.result import Code, Evidence, Result

if TYPE_CHECKING:
    from icdserve.client import AsyncClient, Client
    from icdserve.coder import Coder

__all__ = [
    "AsyncClient",
    "Client",
    "Code",
    "Coder",
    "Evidence",
    "IcdserveError",
    "Note",
    "NoteContext",
    "Options",
    "Result",
    "Section",
]

# ONNX Runtime's wheel holds a telemetry address, and this product calls nobody.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Imported on first use: a client needs no numba, and a coder no gRPC.
_MODULE_OF = {"AsyncClient": "client", "Client": "client", "Coder": "coder"}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'icdserve' has no attribute {name!r}")
    return getattr(import_module(f"icdserve.{_MODULE_OF[name]}"), name)
