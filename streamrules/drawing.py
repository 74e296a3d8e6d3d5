"""The colours and parts that all figures share, and the way from a figure to a page."""

from __future__ import annotations

import contextlib
import html
import io
import textwrap
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#8C564B", "#44AA99"),
)
"""Okabe and Ito's palette, which stays distinct under colour blindness, and then five more."""
GREY = "#777777"
_LETTERS_PER_INCH = 14
_NARROW = 5.0
"""Below this many inches, a figure is for one column of a paper."""


def literal(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics, or hiding it for its underscore."""
    return (" " if str(text).startswith("_") else "") + str(text).replace("$", r"\$")


def shown_figure(size: tuple[float, float], dpi: float | None = None) -> Figure:
    """Return a figure that pyplot knows of, and so shows in a notebook or a window."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, dpi=dpi, layout="constrained")


def shown_axes(size: tuple[float, float]) -> Axes:
    """Return the only axes of such a figure."""
    return shown_figure(size).subplots()


def is_narrow(ax: Axes) -> bool:
    """Tell whether a figure is for one column of a paper."""
    return bool(ax.figure.bbox.width / ax.figure.dpi < _NARROW)


def letters_across(ax: Axes, size: float) -> int:
    """Estimate how many letters of this size fit the width of the axes."""
    return int(ax.get_window_extent().width / ax.figure.dpi * _LETTERS_PER_INCH * 9 / size)


def in_full(number: float, _position: float | None = None) -> str:
    """Write a tick without a power of ten, which a reader would have to look for."""
    if not abs(number) < 1e15:
        return f"{number:g}"
    rounded = float(f"{number:.10g}")
    return f"{rounded:,.12f}".rstrip("0").rstrip(".")


def add_legend(ax: Axes, handle: float = 2.4) -> None:
    """Put the legend above the axes, in as many columns as fit their width."""
    handles, labels = ax.get_legend_handles_labels()
    room = ax.get_window_extent().width
    size = 7 if is_narrow(ax) else 9
    letters = letters_across(ax, size)
    labels = [textwrap.fill(text, max(letters - 6, 10), drop_whitespace=False) for text in labels]
    style: Any = {"frameon": False, "fontsize": size, "columnspacing": 0.8, "borderaxespad": 0.2}
    style |= {"borderpad": 0, "labelspacing": 0.3, "handlelength": handle, "handletextpad": 0.4}
    style |= {"loc": "lower left", "bbox_to_anchor": (0, 1)}
    for columns in range(min(len(labels), 5), 0, -1):
        if ax.legend(handles, labels, ncols=columns, **style).get_window_extent().width <= room:
            break


def notebook_table(table: pd.DataFrame, title: str = "", note: str = "", **options: Any) -> str:
    """Return a table for a notebook, which then reads none of its text as HTML or mathematics."""
    cells = table.to_html(border=0, na_rep="", **options)
    parts = f"<strong>{html.escape(title)}</strong>{cells}<p>{html.escape(note)}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{parts}</div>'


@contextlib.contextmanager
def in_readers_fonts() -> Iterator[None]:
    """Lay out text for a page, where it does not matter which letters our own fonts lack."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def svg(figure: Any) -> str:
    """Return a figure as an element of a page. Its text is text, which the reader's fonts draw."""
    from matplotlib import rc_context

    content = io.StringIO()
    unstamped = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    settings = rc_context({"svg.fonttype": "none", "svg.hashsalt": "streamrules"})
    with settings, in_readers_fonts():
        figure.savefig(content, format="svg", metadata=unstamped)
    text = content.getvalue().replace(' xmlns="http://www.w3.org/2000/svg"', "", 1)
    return "<svg role='img'" + text[text.index(" viewBox") :]
