"""Define `icdserve compare`, which trains and scores the published models side by side."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from icdserve.errors import IcdserveError, InputError
from icdserve_cli.options import RecipeOverrides, parse_recipe_overrides
from icdserve_cli.train import require_training

_SIZES: dict[str, tuple[int | None, ...]] = {"both": (None, 50), "all": (None,), "50": (50,)}


def compare(
    corpus: Annotated[
        str, Argument(help="codiesp-en, codiesp-es, chip-cdn, or a recipe whose data to use.")
    ],
    data: Annotated[Path, Option(help="The corpus's data, as for training.")],
    out: Annotated[Path, Option(help="For the runs and the table. Run again to resume.")],
    mesh: Annotated[
        Path | None, Option(help="PubMed or BioASQ files. Without it, those in the data directory.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(help="A model to compare, or any recipe; repeat it.")
    ] = None,
    codes: Annotated[
        Literal["both", "all", "50"], Option(help="All codes, or the 50 most frequent.")
    ] = "both",
    changes: RecipeOverrides = None,
    jobs: Annotated[int, Option(min=1, max=256, help="Models trained at once.")] = 1,
) -> None:
    """Train and score every published model on one corpus, and write the table."""
    require_training()
    from filelock import FileLock, Timeout

    from icdserve_export import export_run
    from icdserve_training.baselines.compare import plan_tasks, run_tasks
    from icdserve_training.baselines.table import format_comparison
    from icdserve_training.evaluation.evaluate import load_corpus_settings

    overrides = parse_recipe_overrides(changes)
    if "data" in overrides:
        raise InputError("--set cannot change the data. Give a recipe as the corpus.")
    tasks = plan_tasks(
        load_corpus_settings(corpus), data, mesh or data, only or (), _SIZES[codes], overrides
    )
    out.mkdir(parents=True, exist_ok=True)
    table = out / "comparison.md"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the workers stop too.
    try:
        with FileLock(out / ".lock", timeout=0):
            try:
                for line in run_tasks(tasks, out, export_run, jobs):
                    print(line, file=sys.stderr)
            finally:
                table.write_text(format_comparison(tasks, out), "utf-8")
    except Timeout:
        raise InputError(f"Another comparison is running in {out}.") from None
    print(table.read_text("utf-8"))
    if unfinished := sum(task.read_result(out) is None for task in tasks):
        raise IcdserveError(f"{unfinished} of {len(tasks)} models did not finish.")
