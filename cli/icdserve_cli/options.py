"""Define the options that several commands share."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from icdserve.errors import InputError

_SERVER = "Server"

Server = Annotated[
    str,
    Option(
        metavar="HOST:PORT",
        help="Have a gateway code the notes, over gRPC. Its key is read from ICDSERVE_API_KEY.",
        rich_help_panel=_SERVER,
    ),
]
ServerModel = Annotated[str, Option(help="Which of the gateway's models.", rich_help_panel=_SERVER)]
UseTls = Annotated[bool, Option("--tls", help="Connect with TLS.", rich_help_panel=_SERVER)]
TlsCa = Annotated[
    Path | None, Option(help="Trust this authority's PEM file.", rich_help_panel=_SERVER)
]
TlsCert = Annotated[
    Path | None, Option(help="A client certificate, for mutual TLS.", rich_help_panel=_SERVER)
]
TlsKey = Annotated[Path | None, Option(help="Its key.", rich_help_panel=_SERVER)]

RecipeOverrides = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="A line of TOML laid over the recipe, such as training.epochs=5. May be repeated.",
    ),
]


def parse_recipe_overrides(lines: list[str] | None) -> dict[str, Any]:
    """Parse the `--set` values as lines of TOML."""
    try:
        return tomllib.loads("\n".join(lines or ()))
    except ValueError as error:
        raise InputError(
            "--set takes TOML, with text in quotes, such as training.epochs=5 or "
            f"'ngrams.head=\"none\"': {error}"
        ) from None
