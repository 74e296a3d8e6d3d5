"""The colours of all figures, and the way from a figure to a page."""

import io
import warnings
from typing import Any

COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#8C564B", "#44AA99"),
)
"""Okabe and Ito's palette, which stays distinct under colour blindness, and then five more."""
GREY = "#777777"


def literal(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics, or hiding it for its underscore."""
    return (" " if str(text).startswith("_") else "") + str(text).replace("$", r"\$")


def svg(figure: Any) -> str:
    """Return a figure as an element of a page. Its text is text, which the reader's fonts draw."""
    from matplotlib import rc_context

    content = io.StringIO()
    unstamped = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    settings = rc_context({"svg.fonttype": "none", "svg.hashsalt": "streamrules"})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(content, format="svg", metadata=unstamped)
    text = content.getvalue().replace(' xmlns="http://www.w3.org/2000/svg"', "", 1)
    return "<svg role='img'" + text[text.index(" viewBox") :]
