"""Write an evaluation as one HTML file with no scripts or external resources."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from html import escape
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from icdserve.note import Note
from icdserve_training.evaluation.evaluate import Evaluation, format_metric_rows
from icdserve_training.evaluation.metrics import (
    MIN_CALIBRATED_PROBABILITY,
    NotePrediction,
    TextSpan,
)
from icdserve_training.evaluation.plots import render_dot, render_line, render_plot

MAX_WORST_CODES = 20
_EXAMPLES_PER_ERROR_TYPE = 2
_CONTEXT_LENGTH, _MAX_SNIPPET_LENGTH, _PREVIEW_LENGTH = 60, 200, 160
_FREQUENCY_BANDS = (0, 1, 2, 5, 20, 100, 1000, np.inf)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def write_report(
    path: Path, model: Evaluation, baseline: Evaluation | None, verdict: str, quotes: bool
) -> None:
    """Write the report of `model`, and of any `baseline`, atomically to `path`.

    The file is readable only by its owner, because with `quotes` it contains note text.
    """
    page = _render_page(model, baseline, verdict, quotes)
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, staging_path = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(page)
        Path(staging_path).replace(path)
    finally:
        Path(staging_path).unlink(missing_ok=True)


def _render_page(model: Evaluation, baseline: Evaluation | None, verdict: str, quotes: bool) -> str:
    evaluations = {"baseline": baseline, "model": model} if baseline else {"model": model}
    legend = "&emsp;".join(
        f'<span class="{style}">● {style}: {escape(each.title)}</span>'
        for style, each in evaluations.items()
    )
    summary = (
        f"{model.split.title}: {len(model.scores):,} notes, {model.scores.gold.sum():,} codes."
    )
    notices = [
        (verdict, "verdict"),
        *((warning, "") for warning in model.warnings),
        (not model.model.calibrated and "The model's probabilities are not calibrated.", "faint"),
        (quotes and "This page quotes the notes. Handle it as you do them.", "faint"),
    ]
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>Evaluation of {escape(model.title)}</title>
<style>{Path(__file__).with_name("report.css").read_text("utf-8")}</style></head><body>
<h1>Evaluation of {escape(model.title)}</h1><p>{escape(summary)}</p>
{"".join(f'<p class="{style}">{escape(text)}</p>' for text, style in notices if text)}
<h2>Metrics</h2>{_render_table(format_metric_rows(model, baseline))}
<div class="plots"><section><h2>Precision and recall</h2>
{_render_precision_recall_plot(evaluations)}
<p class="faint">Over all thresholds. The dot is the accepted codes.</p></section>
<section><h2>Calibration</h2>{_render_calibration_plot(evaluations)}
<p class="faint">Codes above {MIN_CALIBRATED_PROBABILITY}, in ten bins.
A dot's size shows its number of codes.</p>
</section></div>{f"<p>{legend}</p>" if baseline else ""}
<h2>By code frequency</h2>{_render_table(_format_frequency_rows(model))}
<h2>The codes with the most errors</h2>
{"".join(_render_worst_codes(model, quotes)) or "<p>None.</p>"}
</body></html>
"""


def _render_table(rows: Sequence[Sequence[str]]) -> str:
    def render_row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(render_row(cells, "td") for cells in rows[1:])
    return f'<div class="scroll"><table>{render_row(rows[0], "th")}{body}</table></div>'


def _render_precision_recall_plot(evaluations: dict[str, Evaluation]) -> str:
    marks = []
    for style, each in evaluations.items():
        _, precisions, recalls = each.scores.compute_precision_recall_curve()
        metrics = each.scores.compute_metrics()
        recall, precision = metrics.get("micro_recall", 0), metrics["micro_precision"]
        points = list(zip(recalls.tolist(), precisions.tolist(), strict=True))
        marks.append(render_line([(0, first) for _, first in points[:1]] + points, style))
        label = f"precision {precision:.3f}, recall {recall:.3f}"
        marks.append(render_dot(recall, precision, 5.5, style, label))
    return render_plot("Precision against recall", "recall", "precision", marks)


def _render_calibration_plot(evaluations: dict[str, Evaluation]) -> str:
    marks = [render_line([(0, 0), (1, 1)], "ideal")]
    for style, each in evaluations.items():
        bins = [
            values
            for values in zip(*each.scores.compute_calibration_bins(), strict=True)
            if values[0]
        ]
        largest = max((size for size, _, _ in bins), default=1)
        marks.append(render_line([(confidence, correct) for _, confidence, correct in bins], style))
        marks += [
            render_dot(
                confidence, correct, 2.5 + 6 * (size / largest) ** 0.5, style, f"{size:,.0f} codes"
            )
            for size, confidence, correct in bins
        ]
    return render_plot("Precision against probability", "probability", "precision", marks)


def _format_frequency_rows(model: Evaluation) -> list[list[str]]:
    correct, accepted_counts, gold = model.scores.count_by_code()
    if model.trained is None:
        heading, frequency = "notes here with the code", gold
    else:
        heading = "training notes with the code"
        frequency = np.array([model.trained[code] for code in model.scores.codes])
    rows = [[heading, "codes", "gold", "accepted", "precision", "recall", "F1"]]
    for low, high in pairwise(_FREQUENCY_BANDS):
        band = (low <= frequency) & (frequency < high) & (accepted_counts + gold > 0)
        hits, accepted, labelled = (
            correct[band].sum(),
            accepted_counts[band].sum(),
            gold[band].sum(),
        )
        if band.any():
            upto = " or more" if high == np.inf else f" to {high - 1:,}" * (high > low + 1)
            fractions = ((hits, accepted), (hits, labelled), (2 * hits, accepted + labelled))
            rows.append(
                [f"{low:,}{upto}", *(f"{n:,.0f}" for n in (band.sum(), labelled, accepted))]
            )
            rows[-1] += [
                f"{numerator / denominator:.3f}" if denominator else "–"
                for numerator, denominator in fractions
            ]
    return rows


def _render_worst_codes(model: Evaluation, quotes: bool) -> Iterator[str]:
    correct, accepted_counts, gold = model.scores.count_by_code()
    errors = accepted_counts + gold - 2 * correct
    for index in np.argsort(-errors, kind="stable")[
        : min(MAX_WORST_CODES, np.count_nonzero(errors))
    ]:
        code = model.scores.codes[index]
        yield (
            f"<article><h3>{escape(code)} {escape(model.names.get(code, ''))}</h3>"
            f'<p class="faint">{correct[index]:,.0f} right, '
            f"{gold[index] - correct[index]:,.0f} missed, "
            f"{accepted_counts[index] - correct[index]:,.0f} wrongly given</p>"
            f"<ul>{''.join(_render_error_examples(model, code)) if quotes else ''}</ul></article>"
        )


def _render_error_examples(model: Evaluation, code: str) -> Iterator[str]:
    for kind, is_gold in (("Missed", True), ("Wrongly given", False)):
        errors = (
            (index, prediction)
            for index, prediction in enumerate(model.predictions)
            if (code in prediction.gold, code in prediction.accepted) == (is_gold, not is_gold)
        )
        for index, prediction in islice(errors, _EXAMPLES_PER_ERROR_TYPE):
            note = model.split.examples[index].note
            rank_text = "not ranked"
            if code in prediction.ranked:
                rank_text = (
                    f"probability {prediction.probabilities[prediction.ranked.index(code)]:.2f}"
                )
            yield (
                f'<li>{kind} <span class="faint">in {escape(note.id)}, {rank_text}:</span> '
                f"{_render_snippet(note, _find_evidence_span(prediction, code))}</li>"
            )


def _find_evidence_span(prediction: NotePrediction, code: str) -> TextSpan | None:
    marked = (
        TextSpan(span.section, min(span.ranges)[0], max(span.ranges)[1])
        for span in prediction.gold_spans
        if span.code == code
    )
    return next(marked, prediction.evidence.get(code))


def _render_snippet(note: Note, span: TextSpan | None) -> str:
    """Return `span` highlighted in its context or, if it is None, the start of `note`."""
    if span is None:
        text = next((each.text for each in note.sections if each.text.strip()), "")
        return f"<bdi>{escape(text[:_PREVIEW_LENGTH])}{'…' * (len(text) > _PREVIEW_LENGTH)}</bdi>"
    text, start = note.sections[span.section].text, span.start
    end = min(span.end, start + _MAX_SNIPPET_LENGTH)
    before = "…" * (start > _CONTEXT_LENGTH) + text[max(0, start - _CONTEXT_LENGTH) : start]
    after = text[end : end + _CONTEXT_LENGTH] + "…" * (len(text) > end + _CONTEXT_LENGTH)
    return f"<bdi>{escape(before)}<mark>{escape(text[start:end])}</mark>{escape(after)}</bdi>"
