"""Render the load test report's plots as SVG."""

import base64
import io
import math
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from icdserve_gateway.observability.metrics import STAGES

Report = dict[str, Any]
_LINES = {"p50_ms": "o", "p90_ms": "s", "p99_ms": "^"}
_STYLE: Any = {"svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}


def render_plots(report: Report) -> dict[str, str]:
    """Return the plots of `report` as data URLs by title. Only gRPC replies have stage timings."""
    drawings = {
        "Latency against rate": _plot_latency_by_rate,
        "Latency over time": _plot_latency_over_time,
    }
    if any(step["stage_ms"] for step in report["steps"]):
        drawings["The gateway's time by stage"] = _plot_time_by_stage
    return {title: _render_data_url(draw, report) for title, draw in drawings.items()}


def _render_data_url(draw: Callable[[Axes, Report], None], report: Report) -> str:
    svg = io.BytesIO()
    with rc_context(_STYLE):
        figure = Figure(figsize=(9, 3.6), layout="constrained")
        draw(figure.subplots(), report)
        figure.legend(loc="outside upper center", ncols=6, frameon=False)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _plot_latency_by_rate(axes: Axes, report: Report) -> None:
    _plot_percentiles(
        axes, report, sorted(report["steps"], key=lambda step: step["rate"]), "rate", 5
    )
    axes.set_xlabel("offered notes a second")
    axes.set_xlim(left=0)


def _plot_latency_over_time(axes: Axes, report: Report) -> None:
    timeline = report["timeline"]
    _plot_percentiles(axes, report, timeline, "second", 2)
    axes.set_xlabel("seconds of load, by scheduled send")
    rate_axes = axes.twinx()
    rate_axes.spines.right.set_visible(True)
    seconds, rates = ([point[name] for point in timeline] for name in ("second", "rate"))
    rate_axes.fill_between(
        seconds, rates, step="post", color="grey", alpha=0.12, lw=0, label="rate"
    )
    rate_axes.set(ylabel="offered notes a second", ylim=(0, None))


def _plot_percentiles(
    axes: Axes, report: Report, points: Sequence[Report], x: str, marker_size: int
) -> None:
    for name, marker in _LINES.items():
        values = [point[name] or math.nan for point in points]
        label = name.removesuffix("_ms")
        axes.plot(
            [point[x] for point in points], values, marker=marker, ms=marker_size, label=label
        )
    objective = report["plan"]["p99_ms"]
    axes.axhline(objective, color="black", linestyle="--", linewidth=1, label="objective")
    if failing := [point[x] for point in points if point["failures"]]:
        axes.plot(failing, [objective] * len(failing), "x", color="red", label="calls failed")
    axes.set(yscale="log", ylabel="milliseconds")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def _plot_time_by_stage(axes: Axes, report: Report) -> None:
    """Plot each stage's percentage, since an overloaded step's queue time would hide the others."""
    steps = sorted((s for s in report["steps"] if s["stage_ms"]), key=lambda step: step["rate"])
    totals = [sum(step["stage_ms"].values()) for step in steps]
    bottoms = [0.0] * len(steps)
    for stage in STAGES:
        percentages = [
            100 * s["stage_ms"].get(stage, 0) / t for s, t in zip(steps, totals, strict=True)
        ]
        bars = axes.bar(range(len(steps)), percentages, 0.6, bottom=bottoms, label=stage)
        bottoms = [sum(pair) for pair in zip(bottoms, percentages, strict=True)]
    axes.bar_label(bars, [f"{total:,.1f} ms" for total in totals], padding=2)
    axes.set_xticks(range(len(steps)), [f"{step['rate']:,.0f}" for step in steps])
    axes.set(xlabel="offered notes a second", ylabel="% of a note's mean time")
    axes.set(xlim=(-1, len(steps)), ylim=(0, 110))
