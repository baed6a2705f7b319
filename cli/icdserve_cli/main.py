"""Define the `icdserve` command. Subcommands import lazily, so that `--help` is fast."""

import sys

import typer

from icdserve import IcdserveError
from icdserve_cli.bench import bench, bench_gpu
from icdserve_cli.build import build
from icdserve_cli.code import code
from icdserve_cli.compare import compare
from icdserve_cli.evaluate import evaluate
from icdserve_cli.fetch import fetch
from icdserve_cli.loadtest import loadtest
from icdserve_cli.serve import serve
from icdserve_cli.stress import stress
from icdserve_cli.train import export, train
from icdserve_cli.update import update

app = typer.Typer(
    help="ICD codes from clinical notes, each with a probability and the words that support it.",
    callback=lambda: None,
    no_args_is_help=True,
    add_completion=False,
    # A traceback with locals would print note text.
    pretty_exceptions_enable=False,
)
app.command()(code)
app.command()(serve)
app.command()(update)
app.command()(build)
app.command()(train)
app.command()(export)
app.command()(evaluate)
app.command()(compare)
app.command()(fetch)
app.command()(loadtest)
app.command()(bench)
app.command()(bench_gpu)
app.command()(stress)


def main() -> None:
    """Run the command, and print user errors and OS errors without a traceback."""
    try:
        app()
    except IcdserveError as error:
        sys.exit(f"icdserve: {error}")
    except OSError as error:
        reason = f"{error.filename}: {error.strerror}." if error.filename else error
        sys.exit(f"icdserve: {reason}")
