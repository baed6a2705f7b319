"""Write a load test's report as Markdown on standard output, as JSON and as an HTML page."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2

from icdserve_loadtest.load.results import TARGET_UTILIZATION

_HEADINGS = ["offered/s", "coded/s", "p50 ms", "p90 ms", "p99 ms", "failed calls", "objective"]


def publish_report(report: dict[str, Any]) -> None:
    """Print `report`, and write `report.json` and `report.html` to the output directory."""
    table, remarks = _format_rows(report), _format_remarks(report)
    lines = [f"| {' | '.join(row)} |" for row in (_HEADINGS, ["---"] * len(_HEADINGS), *table)]
    print("", *lines, "", *remarks, *(f"Warning: {w}" for w in report["warnings"]), sep="\n")
    directory = Path(report["plan"]["out"] or f"runs/loadtest-{datetime.now():%Y%m%d-%H%M%S}")
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "report.json").write_text(json.dumps(report, indent=1), "utf-8")
    from icdserve_loadtest.load.plots import render_plots

    source = Path(__file__).with_name("report.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True).render(
        report=report, headings=_HEADINGS, table=table, remarks=remarks, plots=render_plots(report)
    )
    (directory / "report.html").write_text(page, "utf-8")
    print(f"Report: {directory / 'report.html'}", flush=True)


def _format_rows(report: dict[str, Any]) -> list[list[str]]:
    figures = ("rate", "coded_per_second", "p50_ms", "p90_ms", "p99_ms")
    return [
        [
            *("none" if step[name] is None else f"{step[name]:,.1f}" for name in figures),
            ", ".join(f"{n:,} {outcome}" for outcome, n in step["failures"].items()) or "0",
            ("met" if step["met"] else "missed")
            + (", generator behind" if step["generator"]["overloaded"] else ""),
        ]
        for step in report["steps"]
    ]


def _format_remarks(report: dict[str, Any]) -> list[str]:
    config, notes, sizing = report["plan"], report["notes"], report["sizing"]
    objective = (
        f"p99 of {' and '.join(report['latency_of'])} calls within {config['p99_ms']:g} ms, "
        f"with at most {config['error_budget'] * 100:g}% of calls failing"
    )
    if config["shape"] == "search" and sizing:
        objective += f", at up to {sizing['sustained_rate']:,.0f} notes/s"
    remarks = [
        report["stopped"] or f"{'Met' if report['met'] else 'Missed'}: {objective}.",
        f"Notes: {notes['count']:,}, sent to {' and '.join(report['models'])}; characters: median "
        f"{notes['median_characters']:,}, mean {notes['mean_characters']:,}, "
        f"longest {notes['max_characters']:,}.",
    ]
    if sizing:
        at_least, at_most = ("", "") if sizing["limit_found"] else ("at least ", "at most ")
        remarks += [
            f"Capacity: {at_least}{sizing['sustained_rate']:,.0f} notes/s on {config['replicas']} "
            f"replica{'s' * (config['replicas'] > 1)}.",
            f"{config['notes_per_day']:,} notes a day, peaking at {sizing['peak_rate']:,.0f}/s, "
            f"need {at_most}{sizing['replicas']:,} such replicas: "
            f"each {TARGET_UTILIZATION:.0%} used, and one spare.",
        ]
    return remarks
