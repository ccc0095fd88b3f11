"""Plots for the reports, as images that a page can hold."""

import base64
import io
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#2166ac", "#e08214", "#8a939b"

_STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a class's name is text, even with a $ in it
    "svg.hashsalt": "pollenedge",
}


def picture(draw: Callable[[Figure], None], width_in: float, height_in: float) -> str:
    """Return a data URL of the figure that `draw` fills."""
    with matplotlib.rc_context(_STYLE):
        figure, svg = Figure(figsize=(width_in, height_in), layout="constrained"), io.BytesIO()
        draw(figure)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def plot(draw: Callable[[Axes], None]) -> str:
    """A picture of one panel, half a page wide."""
    return picture(lambda figure: draw(figure.subplots()), 5.2, 3.4)
