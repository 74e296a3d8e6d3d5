"""What all figures share."""

import base64
import io
from typing import Any

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which stays distinct under colour blindness."""
GREY = "#777777"


def literal(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics, or hiding it for its underscore."""
    return (" " if str(text).startswith("_") else "") + str(text).replace("$", r"\$")


def data_url(figure: Any) -> str:
    """Return a figure as a picture that a page can hold, and that stays sharp in print."""
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
