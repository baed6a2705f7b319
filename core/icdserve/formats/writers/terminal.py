"""Render a result as a text table."""

import io

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from icdserve.formats.writers.snippets import format_snippets, sanitize_for_terminal
from icdserve.result import Code, Result

_MAX_SNIPPETS = 3


def render_result_table(result: Result, width: int, color: bool, all_candidates: bool) -> str:
    """Render `result` in `width` columns, with three candidates unless `all_candidates`."""
    buffer = io.StringIO()
    console = Console(file=buffer, width=width, force_terminal=color, force_jupyter=False)
    console.print(Text(sanitize_for_terminal(result.id), "bold"))
    if result.error:
        console.print(
            Text(f"Not coded: {sanitize_for_terminal(result.error)}", "red"), soft_wrap=True
        )
        return buffer.getvalue()
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("Code", no_wrap=True)
    table.add_column("Name", overflow="fold")
    table.add_column("Prob.", justify="right", no_wrap=True)
    table.add_column("Evidence", overflow="fold")
    for code in result.sort_by_sequence() if result.notes else result.codes:
        onset = code.present_on_admission and f"present on admission: {code.present_on_admission}"
        summary = ", ".join(filter(None, ("principal" * code.principal, onset, code.severity)))
        _add_row(table, code, [summary] if summary else [], "")
    for code in result.candidates if all_candidates else result.candidates[:3]:
        _add_row(table, code, ["near miss"], "dim")
    for code in result.excluded:
        _add_row(table, code, [f"not coded: {code.reason}"], "dim")
    if not result.codes:
        console.print("No code was accepted.")
    if table.row_count:
        console.print(table)
    if result.claim and (drg := result.claim.drg):
        console.print(
            Text(f"MS-DRG {drg.code}: {drg.name} (assumed: {', '.join(drg.assumptions)})")
        )
    for question in result.questions if result.notes else ():
        console.print(Text(sanitize_for_terminal(f"Question on {question.code}: {question.text}")))
    for flag in result.flags:
        console.print(Text(sanitize_for_terminal(flag.reason), "yellow"))
    return "".join(f"{line.rstrip()}\n" for line in buffer.getvalue().splitlines())


def _add_row(table: Table, code: Code, annotations: list[str], style: str) -> None:
    name = Text(sanitize_for_terminal(code.name))
    for annotation in [*annotations, *(flag.reason for flag in code.flags)]:
        name.append(f"\n({sanitize_for_terminal(annotation)})", "italic")
    table.add_row(
        Text(sanitize_for_terminal(code.code), style or "bold"),
        name,
        "" if code.reason else f"{code.probability:.2f}",
        Text("; ".join(map(sanitize_for_terminal, format_snippets(code)[:_MAX_SNIPPETS]))),
        style=style,
    )
