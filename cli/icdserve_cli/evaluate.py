"""Define `icdserve evaluate`, which scores a model on labelled notes and gates a release."""

import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from icdserve.errors import InputError
from icdserve.note import Setting
from icdserve_cli.options import Server, ServerModel, TlsCa, TlsCert, TlsKey, UseTls

if TYPE_CHECKING:
    from icdserve import Client, Coder
    from icdserve_training.evaluation.evaluate import Evaluation, Split

REGRESSION_EXIT_STATUS = 4
"""The exit status of a failed gate, distinct from 1 for an evaluation that could not run."""
_DEFAULT_GATES = ["map", "micro_f1"]
_FILE_PANEL, _GATE_PANEL = "Labelled files", "Release gate"


def evaluate(
    notes: Annotated[
        str,
        Argument(
            metavar="NOTES",
            help="A file or directory of notes with codes. Or, with --data, the dev split of "
            "codiesp-es, codiesp-en, chip-cdn, any recipe or a training run.",
        ),
    ],
    data: Annotated[Path | None, Option(help="The corpus's data, as for training.")] = None,
    model: Annotated[
        Path | None, Option(help="A model directory. Without it, the default model.")
    ] = None,
    setting: Annotated[
        Setting | None, Option(case_sensitive=False, help="Of the notes that state none.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not a table.")] = False,
    report: Annotated[Path | None, Option(help="Write an HTML report here.")] = None,
    quotes: Annotated[bool, Option(help="Quote the notes in the report's examples.")] = True,
    resamples: Annotated[int, Option(min=0, max=100_000, help="For the intervals.")] = 1000,
    train: Annotated[
        Path | None,
        Option(
            help="The training notes, to identify rare and unseen codes.",
            rich_help_panel=_FILE_PANEL,
        ),
    ] = None,
    encoding: Annotated[str, Option(help="If not UTF-8.", rich_help_panel=_FILE_PANEL)] = "utf-8",
    id_column: Annotated[str, Option(rich_help_panel=_FILE_PANEL)] = "",
    text_column: Annotated[
        list[str] | None, Option(help="Repeat it for sections.", rich_help_panel=_FILE_PANEL)
    ] = None,
    code_column: Annotated[
        list[str] | None, Option(help="Repeat it for several.", rich_help_panel=_FILE_PANEL)
    ] = None,
    server: Server = "",
    server_model: ServerModel = "",
    tls: UseTls = False,
    tls_ca: TlsCa = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    baseline: Annotated[
        Path | None,
        Option(
            help=f"A model directory. Exit with {REGRESSION_EXIT_STATUS} if it is better.",
            rich_help_panel=_GATE_PANEL,
        ),
    ] = None,
    baseline_server: Annotated[
        str, Option(metavar="HOST:PORT", help="Or a gateway.", rich_help_panel=_GATE_PANEL)
    ] = "",
    gate: Annotated[
        list[str] | None,
        Option(
            help="A metric to gate on. Without it, map and micro_f1.", rich_help_panel=_GATE_PANEL
        ),
    ] = None,
    tolerance: Annotated[
        float,
        Option(min=0, max=1, help="The largest decrease that passes.", rich_help_panel=_GATE_PANEL),
    ] = 0.005,
) -> None:
    """Score a model on notes with known codes, and compare it with another."""
    from icdserve import Coder
    from icdserve.client import Client, Tls
    from icdserve_training.corpora import DataSettings
    from icdserve_training.evaluation import evaluate as scoring
    from icdserve_training.evaluation.report import write_report

    has_baseline, gates = baseline or baseline_server, gate or _DEFAULT_GATES
    secure = Tls.from_options(tls, tls_ca, tls_cert, tls_key)
    if (server and model) or (baseline and baseline_server):
        raise InputError("A model is a directory or a server, not both.")
    if (secure or server_model) and not (server or baseline_server):
        raise InputError("--server-model and the TLS options need a server.")
    if gate and not has_baseline:
        raise InputError("--gate needs --baseline or --baseline-server.")
    if data and (train or id_column or text_column or code_column or encoding != "utf-8"):
        raise InputError("The options for labelled files do not apply to a corpus with --data.")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is HTML, so its name must end in .html, not as {report}.")
    if not data and not Path(notes).exists():
        raise InputError(f"There is no file or directory {notes}. A corpus's name needs --data.")
    scoring.check_gates(gates)
    with ExitStack() as stack:

        def open_coder(directory: Path | None, address: str) -> Coder | Client:
            if address:
                return stack.enter_context(Client(address, model=server_model, tls=secure))
            return Coder.load(directory)

        coders = [
            open_coder(model, server),
            *([open_coder(baseline, baseline_server)] if has_baseline else []),
        ]
        work_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if data:
            split = scoring.load_corpus_split(notes, data, work_directory)
        else:
            settings = DataSettings(
                corpus="notes",
                encoding=encoding,
                id_column=id_column,
                text_columns=tuple(text_column or ()),
                code_columns=tuple(code_column or ()),
            )
            split = scoring.load_file_split(Path(notes), train, settings, work_directory)
        evaluation, *others = [
            _evaluate_with_progress(coder, split, setting, resamples) for coder in coders
        ]
    baseline_evaluation = others[0] if others else None
    document, regressed, verdict = evaluation.to_dict(), [], ""
    if baseline_evaluation:
        metric_changes = scoring.compute_changes(evaluation, baseline_evaluation)
        regressed = scoring.find_regressions(metric_changes, gates, tolerance)
        verdict = (
            f"Regression: more than {tolerance:g} worse than {baseline_evaluation.title} in "
            f"{', '.join(regressed)}."
            if regressed
            else f"No regression from {baseline_evaluation.title} in {', '.join(gates)}."
        )
        document["baseline"], document["regressions"] = baseline_evaluation.to_dict(), regressed
        document["changes"] = {name: change._asdict() for name, change in metric_changes.items()}
    if as_json:
        print(json.dumps(document, ensure_ascii=False, indent=2))
    else:
        _print_table(evaluation, scoring.format_metric_rows(evaluation, baseline_evaluation))
    if report:
        write_report(report, evaluation, baseline_evaluation, verdict, quotes)
    if verdict:
        print(verdict, file=sys.stderr if as_json else sys.stdout)
    if regressed:
        raise typer.Exit(REGRESSION_EXIT_STATUS)


def _evaluate_with_progress(
    coder: Coder | Client, split: Split, setting: Setting | None, resamples: int
) -> Evaluation:
    from icdserve.utils.progress import create_progress_bar
    from icdserve_training.evaluation import evaluate as scoring

    with create_progress_bar() as progress:
        task = progress.add_task("Scoring", total=len(split.examples))
        evaluation = scoring.evaluate_model(
            coder, split, setting, resamples, lambda notes: progress.advance(task, notes)
        )
    for warning in evaluation.warnings:
        print(warning, file=sys.stderr)
    return evaluation


def _print_table(evaluation: Evaluation, rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"{evaluation.title} on {evaluation.split.title}: {len(evaluation.scores):,} notes\n")
    for title, *cells in rows:
        print(title.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=False), sep="  ")
