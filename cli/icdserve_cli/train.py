"""Define `icdserve train` and `icdserve export`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from icdserve.errors import IcdserveError
from icdserve.note import Setting
from icdserve_cli.options import RecipeOverrides, parse_recipe_overrides


def train(
    recipe: Annotated[
        str, Argument(help="A TOML file, or a shipped recipe: notes, codiesp-es, dcanm, ...")
    ],
    data: Annotated[Path, Option(help="The labelled notes, or the directory of the data sets.")],
    out: Annotated[Path, Option(help="The run's directory. An interrupted run there is resumed.")],
    codes: Annotated[Path | None, Option(help="A code table, for your own notes.")] = None,
    language: Annotated[str | None, Option(help="The notes' language, such as zh.")] = None,
    setting: Annotated[
        Setting | None, Option(case_sensitive=False, help="Of the notes that state none.")
    ] = None,
    start_from: Annotated[
        Path | None, Option(help="A model directory, a run, or 'built-in', to start from.")
    ] = None,
    with_dev: Annotated[bool, Option(help="Train on train and dev, for a final model.")] = False,
    changes: RecipeOverrides = None,
) -> None:
    """Train a model on labelled notes."""
    require_training()
    from icdserve_training.recipe import load_recipe
    from icdserve_training.train import train as train_recipe

    data_flags = {
        "codes": codes and codes.resolve(),
        "language": language,
        "setting": setting,
        "with_dev": with_dev,
    }
    flags: dict[str, Any] = {"data": {key: value for key, value in data_flags.items() if value}}
    if start_from:
        flags["start_from"] = start_from
    train_recipe(load_recipe(recipe, flags, parse_recipe_overrides(changes)), data, out)
    typer.echo(f"Trained. Next: icdserve export {out} --to model_repository/NAME", err=True)


def export(
    run: Annotated[Path, Argument(help="A finished training run.")],
    to: Annotated[Path, Option(help="A model's directory in a model repository.")],
    fp16: Annotated[bool, Option("--fp16", help="Compute in half precision, for a GPU.")] = False,
) -> None:
    """Add a training run to a model directory as its next version."""
    require_training()
    from icdserve_export import export_run

    typer.echo(to / str(export_run(run, to, fp16)))


def require_training() -> None:
    """Raise IcdserveError unless the `train` extra is installed."""
    if find_spec("torch") is None or find_spec("lightgbm") is None:
        raise IcdserveError("This command needs the extra `train`: pip install '.[train]'")
