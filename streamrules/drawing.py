"""What all figures share."""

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

    content, settings = io.StringIO(), {"svg.fonttype": "none", "svg.hashsalt": "streamrules"}
    with rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(
            content, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    text = content.getvalue()
    return "<svg role='img'" + text[text.index(" viewBox") :].replace(
        ' xmlns="http://www.w3.org/2000/svg"', "", 1
    )
