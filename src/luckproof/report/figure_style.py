"""What every figure shares: a style that reads without colour, and files that are the same each time."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

INK, GREY, PALE, ACCENT = "#1a1a1a", "#6b6b6b", "#e6e6e6", "#14508c"
LINE_COLOURS = (ACCENT, GREY, "#b35806", "#1b7837", INK, "#762a83", "#b2182b")
"""The colours of lines. They only repeat what markers and dashes say."""
MARKERS = "os^vPX"
DASHES = ("-", "--", ":", "-.")

_STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": PALE,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "text.parse_math": False,  # A label is text, whatever dollar signs it holds.
    "svg.hashsalt": "luckproof",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
_UNDATED: dict[str, dict[str, None]] = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}
_CHARACTERS_PER_INCH = 16


@contextmanager
def house_style() -> Iterator[None]:
    """Draws in our style, laid over matplotlib's defaults so that a user's matplotlibrc changes nothing."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def new_figure(width: float, height: float, footer: str) -> Figure:
    """An empty figure with its footer. `height` is that of the plots, and the footer adds to it."""
    lines = textwrap.wrap(footer, int(_CHARACTERS_PER_INCH * width))
    below = 0.08 + 0.135 * len(lines)
    figure = Figure(figsize=(width, height + below))
    share = below / (height + below)
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
    figure.text(0.01, 0.04 / (height + below), "\n".join(lines), fontsize=7.5, color=GREY, va="bottom")
    return figure


def saved(figure: Figure, kind: str) -> bytes:
    if isinstance(layout := figure.get_layout_engine(), ConstrainedLayoutEngine):
        # The solver's last digits differ from run to run, and would reach the file.
        layout.execute(figure)
        figure.set_layout_engine("none")
        for axes in figure.axes:
            left, bottom, width, height = (round(value, 3) for value in axes.get_position().bounds)
            axes.set_position((left, bottom, width, height))
    buffer = io.BytesIO()
    # Where our font lacks a letter, as for Japanese, an SVG keeps its text and the reader's fonts draw it.
    letters = {ord(letter) for text in figure.findobj(Text) for letter in text.get_text() if letter != "\n"}
    has_all = letters <= font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap().keys()
    with matplotlib.rc_context({"svg.fonttype": "path" if has_all else "none"}):
        figure.savefig(buffer, format=kind, metadata=_UNDATED[kind])
    return buffer.getvalue()
