"""Draw plots on the unit square as inline SVG, coloured by the report's style sheet."""

from collections.abc import Iterable
from html import escape

Points = Iterable[tuple[float, float]]
_SIDE, _LEFT, _TOP = 300, 50, 12
_TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)


def render_plot(title: str, x_label: str, y_label: str, marks: Iterable[str]) -> str:
    """Return an SVG with a grid and axis labels around the SVG elements `marks`."""
    grid = "".join(
        render_line([(tick, 0), (tick, 1)], "grid")
        + render_line([(0, tick), (1, tick)], "grid")
        + f'<text x="{_to_pixel_x(tick)}" y="{_to_pixel_y(0) + 17}" '
        f'text-anchor="middle">{tick:g}</text>'
        + f'<text x="{_to_pixel_x(0) - 7}" y="{_to_pixel_y(tick) + 4}" '
        f'text-anchor="end">{tick:g}</text>'
        for tick in _TICKS
    )
    return (
        f'<svg viewBox="0 0 {_LEFT + _SIDE + 14} {_TOP + _SIDE + 42}" role="img" '
        f'aria-label="{escape(title)}">{grid}'
        f'<text x="{_to_pixel_x(0.5)}" y="{_to_pixel_y(0) + 36}" text-anchor="middle">'
        f"{escape(x_label)}</text>"
        f'<text transform="translate(14 {_to_pixel_y(0.5)}) rotate(-90)" text-anchor="middle">'
        f"{escape(y_label)}</text>{''.join(marks)}</svg>"
    )


def render_line(points: Points, style: str) -> str:
    """Return a polyline through `points`, with the CSS class `style`."""
    # A curve has a point for each ranked code; those that fall on one pixel are drawn once.
    pixels = dict.fromkeys(f"{_to_pixel_x(x)},{_to_pixel_y(y)}" for x, y in points)
    return f'<polyline class="{style}" points="{" ".join(pixels)}"/>'


def render_dot(x: float, y: float, radius: float, style: str, label: str) -> str:
    """Return a circle at (`x`, `y`), with the CSS class `style` and the tooltip `label`."""
    return (
        f'<circle class="{style}" cx="{_to_pixel_x(x)}" cy="{_to_pixel_y(y)}" r="{radius:.1f}">'
        f"<title>{escape(label)}</title></circle>"
    )


def _to_pixel_x(value: float) -> int:
    return round(_LEFT + value * _SIDE)


def _to_pixel_y(value: float) -> int:
    return round(_TOP + (1 - value) * _SIDE)
