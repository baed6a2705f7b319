"""Format the results of a comparison as Markdown."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from icdserve_training.baselines.compare import TRANSFER_BASE, TRANSFERS, Task
from icdserve_training.evaluation.evaluate import format_interval
from icdserve_training.evaluation.metrics import METRIC_TITLES, compute_interval

_COLUMNS = ("map", "macro_f1", "caml_macro_f1", "micro_auc", "macro_auc", "precision_at_5")
_NAMES = {
    "flat-svm": "flat SVM",
    "hierarchy-svm": "hierarchy SVM",
    "caml": "CAML",
    "dilated": "CAML + dilated CNN",
    "ngram": "CAML + n-gram matching",
    "dcanm": "DCANM",
    "sequential": "sequential CNN",
    "multiscale": "multi-scale CNN",
    **{
        name: f"multi-scale CNN, {name.rpartition('-')[0]} from {percentage}% of MeSH"
        for name, percentage in TRANSFERS.items()
    },
}
Results = dict[str, dict[str, Any] | None]


def format_comparison(tasks: Sequence[Task], output_directory: Path) -> str:
    """Return the tables of the results of `tasks` under `output_directory`."""
    lines: list[str] = []
    for size, group in groupby(tasks, lambda task: task.top_code_count):
        results = {task.name: task.read_result(output_directory) for task in group}
        notes = next((f" ({each['notes']:,} dev notes)" for each in results.values() if each), "")
        lines += [f"## {f'The {size} most frequent codes' if size else 'All codes'}{notes}", ""]
        lines += [*_format_markdown_table(list(_format_score_rows(results))), ""]
        if len(transfers := list(_format_transfer_rows(results))) > 1:
            lines += [*_format_markdown_table(transfers), ""]
    return "\n".join(lines)


def _format_score_rows(results: Results) -> Iterator[list[str]]:
    yield ["model", "micro F1", "95% interval", *(METRIC_TITLES[name] for name in _COLUMNS)]
    for name, result in results.items():
        if result is None:
            yield [_NAMES.get(name, name), "not finished", "", *("" for _ in _COLUMNS)]
            continue
        metrics = result["metrics"]
        yield [
            _NAMES.get(name, name),
            f"{metrics['micro_f1']:.3f}",
            format_interval(compute_interval(np.array(result["samples"]["micro_f1"]))),
            *(f"{metrics[column]:.3f}" if column in metrics else "" for column in _COLUMNS),
        ]


def _format_transfer_rows(results: Results) -> Iterator[list[str]]:
    yield ["transfer", "change in micro F1", "95% interval", "finding"]
    base = results.get(TRANSFER_BASE)
    for name, result in results.items():
        if name in TRANSFERS and result and base:
            change = result["metrics"]["micro_f1"] - base["metrics"]["micro_f1"]
            bounds = compute_interval(
                np.subtract(result["samples"]["micro_f1"], base["samples"]["micro_f1"])
            )
            low, high = bounds or (0, 0)
            conclusion = "helps" if low > 0 else "hurts" if high < 0 else "does not measurably help"
            title = _NAMES[name].partition(", ")[2]
            yield [title, f"{change:+.3f}", format_interval(bounds, "+"), conclusion]


def _format_markdown_table(rows: list[list[str]]) -> list[str]:
    heading, *body = (f"| {' | '.join(row)} |" for row in rows)
    return [heading, "|---" * len(rows[0]) + "|", *body]
