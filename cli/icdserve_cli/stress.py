"""Define `icdserve stress`."""

from pathlib import Path
from typing import Annotated

import typer


def stress(
    model: Annotated[
        Path | None, typer.Option(help="A model directory. Without it, the default model.")
    ] = None,
    notes: Annotated[
        Path | None, typer.Option(help="A directory of .txt notes. Without it, generated text.")
    ] = None,
    triton: Annotated[
        bool, typer.Option("--triton/--in-process", help="Where the backbone runs.")
    ] = True,
    scale: Annotated[
        float, typer.Option(min=0.01, max=10, help="Multiplies the length of every run.")
    ] = 1.0,
) -> None:
    """Measure overload, priority and memory on a gateway started here; print a Markdown table."""
    from rich.console import Console

    from icdserve_loadtest.stress.scenarios import StressTest
    from icdserve_loadtest.stress.slos import format_results

    stress_test = StressTest(model, notes, triton, scale)
    with Console(stderr=True).status("Stressing the gateway, for about 5 minutes at full scale"):
        results = stress_test.run()
    print(format_results(stress_test.setup, results))
    raise typer.Exit(any(result.is_met is False for result in results))
