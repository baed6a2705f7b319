"""`icdserve serve`: one flag and one ICDSERVE_* variable for each of the gateway's settings."""

import inspect
import json
import os
from dataclasses import Field, fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

from icdserve_gateway.settings import Settings

if TYPE_CHECKING:
    from icdserve_gateway.server.supervisor import ServerInfo

_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_EXAMPLE = json.dumps({"text": "Type 2 diabetes and hypertension. No pneumonia."})


def serve(**values: Any) -> None:
    """Serve models over gRPC and HTTP, in process or on Triton."""
    settings = Settings(**values)
    # Each worker is one core. Libraries would size their pools by the host, not the container.
    for name in _THREAD_POOLS:
        os.environ.setdefault(name, "1")
    from icdserve_gateway.server import supervisor

    supervisor.serve(settings, lambda listening: _announce(listening, settings))


def _announce(listening: ServerInfo, settings: Settings) -> None:
    engine = f"on Triton at {listening.triton}" if listening.triton else "in process"
    workers = f"{listening.workers} worker{'s' * (listening.workers > 1)}"
    key = ' -H "authorization: Bearer $KEY"' if settings.api_keys or settings.api_keys_file else ""
    lines = [
        f"Serving {', '.join(listening.models)} {engine}, with {workers}.",
        f"  gRPC   {listening.grpc}",
        f"  HTTP   {listening.http}",
        *([f"  Admin  {listening.admin}"] if listening.admin else []),
        f"Try: curl {listening.http}/v1/code{key} -d '{_EXAMPLE}'",
    ]
    print("\n".join(lines), flush=True)


def _flag(setting: Field[Any]) -> inspect.Parameter:
    least, most = setting.metadata["bounds"]
    option = typer.Option(
        envvar=f"ICDSERVE_{setting.name.upper()}",
        help=setting.metadata["help"],
        rich_help_panel=setting.metadata["group"],
        min=least,
        max=most,
    )
    return inspect.Parameter(
        setting.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=setting.default,
        annotation=Annotated[setting.type, option],
    )


serve.__signature__ = inspect.Signature(list(map(_flag, fields(Settings))))  # type: ignore[attr-defined]
