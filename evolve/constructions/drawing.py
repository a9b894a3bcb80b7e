"""Small SVG pictures of constructions, made with no plotting library."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from evolve.constructions.files import parse
from evolve.core.records import CONSTRUCTION

INK = "#1f3a5f"
FILL = "#cfe0f5"
ACCENT = "#c2410c"

# All of these lengths are in pixels.
SIDE = 440  # The side of the unit square.
MARGIN = 30
_TITLE_BASELINE = 20
_PLOT_LEFT = 2 * MARGIN
_PLOT_WIDTH = 640
_PLOT_HEIGHT = 160
_FIRST_PLOT_TOP = 55
_PLOT_PITCH = _PLOT_HEIGHT + 45  # From the top of one plot to the top of the next.

_MOST_GRID_DIVISIONS = 9


def construction(artifacts: Mapping[str, bytes]) -> Any:
    """Return the parsed construction from an evaluation's artifacts."""
    return parse(artifacts[CONSTRUCTION].decode())


def plane(title: str, shapes: Iterable[str]) -> str:
    """Return a picture of the unit square, with shapes that `circle` and `polygon` have made."""
    size = SIDE + 2 * MARGIN
    return _picture(title, size, size, shapes)


def circle(x: Any, y: Any, radius: Any, fill: str = FILL) -> str:
    """Return a filled circle for `plane`."""
    centre_x, centre_y = _in_pixels(x, y)
    size = SIDE * float(radius)
    return f'<circle cx="{centre_x:.1f}" cy="{centre_y:.1f}" r="{size:.1f}" fill="{fill}" stroke="{INK}"/>'


def polygon(corners: Iterable[Sequence[Any]], stroke: str = INK) -> str:
    """Return the outline of a polygon for `plane`."""
    points = _format_points(_in_pixels(x, y) for x, y in corners)
    return f'<polygon points="{points}" fill="none" stroke="{stroke}"/>'


def steps(title: str, panels: Mapping[str, Sequence[Any]]) -> str:
    """Return a picture of step functions, one below another. `panels` has the heights of each, by name."""
    elements = []
    for index, (name, heights) in enumerate(panels.items()):
        top = _FIRST_PLOT_TOP + index * _PLOT_PITCH
        elements += _step_plot(name, [float(height) for height in heights], top)
    width = _PLOT_LEFT + _PLOT_WIDTH + MARGIN
    height = MARGIN + len(panels) * _PLOT_PITCH
    return _picture(title, width, height, elements)


def _step_plot(name: str, heights: list[float], top: int) -> list[str]:
    """Return the elements that draw one step function under its name, on a scale of its own."""
    low = min(0, *heights)
    high = max(0, *heights)
    spread = (high - low) or 1

    def x_of(step: int) -> float:
        return _PLOT_LEFT + _PLOT_WIDTH * step / len(heights)

    def y_of(height: float) -> float:
        return top + _PLOT_HEIGHT * (high - height) / spread

    outline = [(x_of(0), y_of(0))]
    # Steps that are too narrow to see are drawn together, by their lowest and their highest.
    together = 1 + len(heights) // (2 * _PLOT_WIDTH)
    for first in range(0, len(heights), together):
        group = heights[first : first + together]
        outline.append((x_of(first), y_of(min(group))))
        outline.append((x_of(first + len(group)), y_of(max(group))))
    outline.append((x_of(len(heights)), y_of(0)))

    scale_x = _PLOT_LEFT - 6
    return [
        _text(_PLOT_LEFT, top - 8, name),
        f'<polygon points="{_format_points(outline)}" fill="{FILL}" stroke="{INK}" stroke-width="0.8"/>',
        _text(scale_x, top + 10, f"{high:.4g}", "end"),
        _text(scale_x, top + _PLOT_HEIGHT, f"{low:.4g}", "end"),
    ]


def grid(title: str, side: int, cells: Iterable[tuple[int, int]]) -> str:
    """Return a picture of a square board, ruled in ninths, with these cells (column, row) filled."""
    divisions = min(side, _MOST_GRID_DIVISIONS)
    positions = [index / divisions for index in range(1, divisions)]
    horizontal = [polygon([(0, y), (1, y)], FILL) for y in positions]
    vertical = [polygon([(x, 0), (x, 1)], FILL) for x in positions]

    squares = "".join(f"M{column} {row}h1v1h-1z" for column, row in cells)
    transform = f"translate({MARGIN} {MARGIN}) scale({SIDE / side:.6g})"
    filled = f'<path transform="{transform}" d="{squares}" fill="{INK}"/>'
    border = polygon([(0, 0), (1, 0), (1, 1), (0, 1)])
    return plane(title, [*horizontal, *vertical, filled, border])


def _picture(title: str, width: int, height: int, elements: Iterable[str]) -> str:
    """Return a whole SVG file, with the title and the elements on a white ground."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">'
        f'<rect width="{width}" height="{height}" fill="white"/>'
        f"{_text(MARGIN, _TITLE_BASELINE, title)}{''.join(elements)}</svg>\n"
    )


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{INK}" text-anchor="{anchor}">{escape(text)}</text>'


def _format_points(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _in_pixels(x: Any, y: Any) -> tuple[float, float]:
    """Return where a point of the unit square lies in the picture, whose y axis points down."""
    return MARGIN + SIDE * float(x), MARGIN + SIDE * (1 - float(y))
