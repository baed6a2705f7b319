"""Define `icdserve code`, which codes the notes in files."""

import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from icdserve.errors import InputError
from icdserve.formats import InputFormat, OutputFormat
from icdserve.note import Options, Setting
from icdserve_cli.options import Server, ServerModel, TlsCa, TlsCert, TlsKey, UseTls

if TYPE_CHECKING:
    from icdserve.backfill.batches import BatchCounts
    from icdserve.backfill.runner import Job, Summary

EXIT_SOME_NOTES_FAILED = 3
"""The exit status of a finished run, which running again would not change."""
_FORMAT_OF_SUFFIX: dict[str, OutputFormat] = {".csv": "csv", ".txt": "table", ".hl7": "hl7"}
_PROGRESS_DELAY_SECONDS = 1
_INPUT, _BACKFILL = "Input", "Backfills"


def code(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="Text, JSON Lines, CSV, Excel, Parquet, FHIR, HL7 v2, C-CDA, HTML, RTF, PDF or "
            "Word; a directory of them; or - for standard input.",
        ),
    ],
    model: Annotated[
        Path | None, Option(help="A model directory. Without it, the default English model.")
    ] = None,
    format: Annotated[
        OutputFormat | None,
        Option(case_sensitive=False, help="Without it, table; with --out, jsonl or csv by suffix."),
    ] = None,
    top: Annotated[int | None, Option(help="Give the N best codes, accepted or not.")] = None,
    setting: Annotated[
        Setting | None,
        Option(case_sensitive=False, help="Without it, the one that each note gives or implies."),
    ] = None,
    by_encounter: Annotated[
        bool, Option("--by-encounter", help="Give one claim for the notes that share an encounter.")
    ] = False,
    service_date: Annotated[
        datetime | None,
        Option(formats=["%Y-%m-%d"], help="Code in that date's release. Without it, today's."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="Write to this file. Run again to resume after any stop.")
    ] = None,
    input_format: Annotated[
        InputFormat | None,
        Option(
            case_sensitive=False, help="Where the suffix does not tell.", rich_help_panel=_INPUT
        ),
    ] = None,
    encoding: Annotated[
        str, Option(help="Of files that are not UTF-8, such as gb18030.", rich_help_panel=_INPUT)
    ] = "",
    id_column: Annotated[
        str, Option(help="The column or JSON field of ids.", rich_help_panel=_INPUT)
    ] = "",
    text_column: Annotated[
        list[str] | None,
        Option(
            help="The column or JSON field of text; repeat it for sections.", rich_help_panel=_INPUT
        ),
    ] = None,
    server: Server = "",
    server_model: ServerModel = "",
    tls: UseTls = False,
    tls_ca: TlsCa = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    shard: Annotated[
        str,
        Option(
            metavar="I/N", help="Code one of N shards; I counts from 0.", rich_help_panel=_BACKFILL
        ),
    ] = "0/1",
    workers: Annotated[
        int | None,
        Option(
            min=1,
            max=256,
            help="Processes (one for each core), or calls in flight to a server (4).",
            rich_help_panel=_BACKFILL,
        ),
    ] = None,
    restart: Annotated[
        bool,
        Option("--restart", help="Replace an earlier run's output.", rich_help_panel=_BACKFILL),
    ] = False,
) -> None:
    """Suggest ICD codes for notes, each with a probability and its evidence."""
    from icdserve.backfill.batches import Shard
    from icdserve.backfill.runner import Job, run_job
    from icdserve.backfill.workers import LocalWorkers, ServerWorkers, Workers
    from icdserve.formats.readers.dispatch import ReaderOptions
    from icdserve.formats.sources import InputSources
    from icdserve.formats.writers.writer import Writer

    if server and model:
        raise InputError("Give --model or --server, not both. --server-model picks a server's.")
    if not server and (server_model or tls or tls_ca or tls_cert or tls_key):
        raise InputError("--server-model and the TLS options need --server.")
    format = format or (_FORMAT_OF_SUFFIX.get(out.suffix.lower(), "jsonl") if out else "table")
    on_terminal = out is None and sys.stdout.isatty()
    job = Job(
        InputSources(
            files, ReaderOptions(input_format, encoding, id_column, tuple(text_column or ()))
        ),
        Writer(
            format,
            candidates=top is not None,
            width=shutil.get_terminal_size().columns if on_terminal else 140,
            color=on_terminal,
            by_encounter=by_encounter,
        ),
        Options(setting, top, service_date.date() if service_date else None),
        Shard.parse(shard),
        out,
        restart,
        by_encounter,
    )
    coders: Workers = LocalWorkers(model, workers)
    if server:
        from icdserve.client import Client, Tls

        tls_files = Tls.from_options(tls, tls_ca, tls_cert, tls_key)
        client = Client(server, model=server_model, tls=tls_files)
        coders = ServerWorkers(client, server_model, workers)
    started = time.monotonic()
    try:
        with _handle_interrupts(), _show_progress(job, hidden=on_terminal) as report:
            summary = run_job(job, coders, report)
    except BrokenPipeError:  # As in `icdserve code ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    _print_summary(job, summary, time.monotonic() - started)
    if summary.counts.failed:
        raise typer.Exit(EXIT_SOME_NOTES_FAILED)


@contextmanager
def _handle_interrupts() -> Iterator[None]:
    """Let a second Ctrl-C kill the process; as an exception it would hang a pool's shutdown."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.write(2, b"\nInterrupted. With --out, the same command resumes.\n")
        raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, previous_handler)


@contextmanager
def _show_progress(job: Job, hidden: bool) -> Iterator[Callable[[BatchCounts], None]]:
    """Yield a callback that updates a bar on a terminal, or logs a line periodically."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    from icdserve.utils.progress import LOG_EVERY_SECONDS

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=None)
    interactive = sys.stderr.isatty()
    next_report_time = time.monotonic() + (
        _PROGRESS_DELAY_SECONDS if interactive else LOG_EVERY_SECONDS
    )

    def report(counts: BatchCounts) -> None:
        nonlocal next_report_time
        if hidden or time.monotonic() < next_report_time:
            return
        text = f"{counts.notes:,} notes, {counts.failed:,} failed"
        done, total = job.inputs.get_progress()
        if interactive:
            bar.start()
            bar.update(task, description=text, completed=done, total=total or None)
        else:
            _print_status(f"{text}, {done / total:.0%} of the input" if total else text)
            next_report_time += LOG_EVERY_SECONDS

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()


def _print_summary(job: Job, summary: Summary, seconds: float) -> None:
    from icdserve.formats.writers.snippets import sanitize_for_terminal

    counts = summary.counts
    if job.inputs.skipped_suffixes:
        kinds = ", ".join(
            f"{n:,} {sanitize_for_terminal(suffix)}"
            for suffix, n in job.inputs.skipped_suffixes.items()
        )
        _print_status(f"Skipped files of unknown formats: {kinds}. See --input-format.")
    if job.out or job.writer.format != "table":
        for message in dict.fromkeys(summary.failures + summary.input_errors):
            _print_status(sanitize_for_terminal(message))
    if summary.partly_read_count:
        _print_status(
            f"Notes with parts that were not read: {summary.partly_read_count:,}. "
            "Their `unread_input` flags say which."
        )
    if counts.notes > 1 or job.out:
        earlier = (
            f", {summary.resumed_count:,} of them in an earlier run"
            if summary.resumed_count
            else ""
        )
        unit = "encounters" if job.by_encounter else "notes"
        rate = (counts.notes - summary.resumed_count) / seconds
        _print_status(
            f"{unit.title()}: {counts.notes:,}{earlier}. Failed: {counts.failed:,}. "
            f"Codes: {counts.codes:,}. Time: {seconds:,.1f} s, {rate:,.0f} {unit}/s."
        )


def _print_status(line: str) -> None:
    print(line, file=sys.stderr)
