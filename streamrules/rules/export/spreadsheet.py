"""CSV in which text stays text when a spreadsheet opens it."""

import re

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


def _inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def inert_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table in which no cell or name would be run as a formula."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            cells = [_inert(cell) for cell in frame.iloc[:, position]]
            safe.isetitem(position, pd.array(cells, dtype=object))
    safe.columns = pd.Index([_inert(name) for name in frame.columns])
    return safe


def to_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """Return a table as CSV that is safe to open."""
    # With this line end the writer quotes every cell that holds either character of it.
    return inert_frame(frame).to_csv(index=False, header=header, lineterminator="\r\n")
