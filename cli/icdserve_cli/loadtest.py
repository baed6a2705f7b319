"""Define `icdserve loadtest`: a flag for each `LoadTestConfig` field, and those that run Locust."""

import inspect
import shlex
from dataclasses import fields
from typing import Annotated, Any

import typer
from typer import Option

from icdserve.errors import InputError
from icdserve_loadtest.load.config import LoadTestConfig


def loadtest(
    *,
    serve: Annotated[
        str, Option(help="With no --server or --http, a gateway starts here with these flags.")
    ] = "",
    workers: Annotated[
        int, Option(min=1, max=256, help="Generator processes; each can use one core.")
    ] = 1,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Wait here for --workers generators to --join.")
    ] = "",
    join: Annotated[
        str, Option(metavar="HOST:PORT", help="Only generate load, for the test at this address.")
    ] = "",
    **settings: Any,
) -> None:
    """Load a gateway with Locust at set rates. Exits with 3 if it misses the objective."""
    config = LoadTestConfig(**settings)
    try:
        serve_flags = shlex.split(serve)
    except ValueError as error:
        raise InputError(f"--serve cannot be split into flags: {error}.") from None
    from icdserve_loadtest.load import launcher

    raise typer.Exit(
        launcher.run_worker(join)
        if join
        else launcher.run_load_test(config, workers, listen, serve_flags)
    )


*_declared_parameters, _ = inspect.signature(loadtest).parameters.values()
_config_parameters = [
    _declared_parameters[0].replace(
        name=each.name,
        default=each.default,
        annotation=Annotated[each.type, Option(help=each.metadata["help"])],
    )
    for each in fields(LoadTestConfig)
]
loadtest.__signature__ = inspect.Signature([*_config_parameters, *_declared_parameters])  # type: ignore[attr-defined]
