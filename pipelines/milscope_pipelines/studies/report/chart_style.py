"""How the report's charts look, and how one becomes an SVG picture."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, MUTED, RULE = "#16202a", "#566371", "#dde2e8"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "o^sDv"
UNIT_RANGE = (-0.02, 1.02)
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "svg.hashsalt": "milscope",  # the same figures give the same file
    "text.parse_math": False,  # class names are the user's text
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eef1f4",
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.edgecolor": RULE,  # a frame, so that its marks are not read as data
    "legend.fontsize": 9,
}


def as_svg(draw: Callable[[Axes], None], size_inches: tuple[float, float] = (4.6, 3.6)) -> str:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=size_inches)
        # Fixed margins, in inches: an automatic layout draws the chart twice.
        figure.subplots_adjust(left=0.68 / size_inches[0], bottom=0.5 / size_inches[1], right=0.97, top=0.97)
        draw(figure.add_subplot())
        file = io.StringIO()
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return file.getvalue()


def short(text: str) -> str:
    """Shorten a user's text for a label. Pad a leading underscore, or matplotlib drops it from the legend."""
    return (" " if text.startswith("_") else "") + text[:40]
