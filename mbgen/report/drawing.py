"""The shared plot style, panel layout and figure encoding. Importing this loads matplotlib."""

import base64
import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mbgen.execution.atomic_files import write_files_atomically

COLOURS = {"typical": "#1d5fb4", "costly": "#d98200", "failed": "#c62f3e", "other": "#c3cad3"}
TEXT_COLOUR, MUTED_COLOUR, GOAL_COLOUR = "#1c2430", "#5d6877", "#1b8a5a"

_FIGURE_WIDTH = 9.6
_LEFT, _RIGHT, _TOP, _BOTTOM = 0.75, 0.15, 0.3, 0.5  # panel margins, in inches
_STYLE: dict[str, Any] = {
    "axes.edgecolor": "#aab2bd",
    "axes.formatter.limits": (-4, 5),
    "axes.formatter.useoffset": False,
    "axes.labelcolor": MUTED_COLOUR,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "svg.fonttype": "none",
    "svg.hashsalt": "mbgen",
    "text.color": TEXT_COLOUR,
    "text.parse_math": False,  # names come from the user
    "xtick.color": MUTED_COLOUR,
    "ytick.color": MUTED_COLOUR,
}


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply mbgen's style instead of the user's matplotlib settings. Draw and save inside it."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws text, with its own fonts
        yield


def create_panels(
    count: int, columns: int, height: float, xlabel: str = ""
) -> tuple[Figure, list[Axes]]:
    """Return a figure and `count` axes in row-major order. The last panel fills its row.

    `height` is per panel, in inches. The margins are fixed, since a layout engine would double the
    drawing time.
    """
    rows, width = math.ceil(count / columns), _FIGURE_WIDTH / columns
    row_pitch = height + _TOP + (0.25 if xlabel else _BOTTOM)
    figure_height = (rows - 1) * row_pitch + height + _TOP + _BOTTOM
    figure = Figure(figsize=(_FIGURE_WIDTH, figure_height))
    grid = []
    for index in range(count):
        row, column = divmod(index, columns)
        left, bottom = column * width + _LEFT, figure_height - row * row_pitch - _TOP - height
        right = (_FIGURE_WIDTH if index == count - 1 else (column + 1) * width) - _RIGHT
        box = (
            left / _FIGURE_WIDTH,
            bottom / figure_height,
            (right - left) / _FIGURE_WIDTH,
            height / figure_height,
        )
        axes = figure.add_axes(box)
        for axis, max_bins in ((axes.xaxis, 6), (axes.yaxis, 5)):
            axis.set_major_locator(MaxNLocator(max_bins, steps=[1, 2, 5, 10]))
        if row == rows - 1:
            axes.set_xlabel(xlabel)
        grid.append(axes)
    return figure, grid


def draw_reference_line(axes: Axes, value: float, colour: str) -> None:
    """Draw a dashed horizontal line at y = `value`."""
    axes.axhline(value, color=colour, linewidth=0.8, linestyle=(0, (4, 3)))


def save_figure(figure: Figure, path: Path, **options: Any) -> None:
    """Write `figure` atomically, in the format given by the suffix of `path`."""
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), **options)
    write_files_atomically({path: content.getvalue()})


def encode_data_uri(figure: Figure) -> str:
    """Return `figure` as an SVG `data:` URI for an <img>."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
