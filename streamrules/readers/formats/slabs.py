"""Parsing many lines at once, where each is plainly one row. Others are read one by one."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Chunk

_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
"""Before pandas 3.1, the default parser reads some decimals one bit wrong."""
_SLAB = 3_500_000
"""The characters that are parsed at once. pandas spends a fixed time on each column of each."""
_MOST_ROWS = 32_768


def chunks(
    lines: NumberedLines,
    at_once: Callable[[bytes, int], Chunk | None],
    one_by_one: Callable[[int], Chunk | None],
    rows_per_chunk: int,
) -> Iterator[Chunk]:
    """Read the leading rows one by one, and then each slab at once if that can be done.

    `at_once` takes a slab and the number of its first line, and `one_by_one` a number of rows.
    """
    chunk = one_by_one(LEADING_ROWS)
    while chunk is not None:
        yield chunk
        slab = lines.look_ahead(min(_SLAB, int(_MOST_ROWS * lines.mean_length)))
        if slab and (chunk := at_once(slab.encode(), lines.number + 1)):
            lines.pass_over(len(chunk.lines))
        else:
            chunk = one_by_one(rows_per_chunk)


def count_rows(slab: bytes, separator: str, quote: str, width: int) -> int:
    """Return the number of lines, or 0 unless each is a row of this width that is not blank."""
    marks = f"{separator}{quote}\n\0".encode()
    outline = slab.translate(None, bytes(set(range(256)) - set(marks)))
    if quote.encode() in outline:
        outline = outline.replace(2 * quote.encode(), b"")  # Quotations that hold no separator.
    row = (separator * (width - 1) + "\n").encode()
    count = len(outline) // len(row)
    blank = re.escape(f"{separator}{quote} \t".encode()).join([b"[", b"]*+\n"])
    has_blank = re.match(blank, slab) or re.search(b"\n" + blank, slab)
    return count if outline == row * count and not has_blank else 0


def parse(
    text: bytes, width: int, separator: str, as_text: set[int], **options: Any
) -> pd.DataFrame:
    """Return cells under their positions. Those not read `as_text` are numbers if they all are."""
    frame: pd.DataFrame = pd.read_csv(
        io.BytesIO(text),
        sep=separator,
        header=None,
        names=range(width),
        index_col=False,
        dtype=dict.fromkeys(as_text, object),
        keep_default_na=False,
        skipinitialspace=_has_padding(text, separator),  # It slows every cell.
        low_memory=False,
        **_EXACT_FLOATS,
        **options,
    )
    return frame


def _has_padding(text: bytes, separator: str) -> bool:
    """Tell whether any cell starts with a space."""
    if b" " not in text:
        return False
    codes = np.frombuffer(b"\n" + text, np.uint8)
    before = codes[np.flatnonzero(codes == ord(" ")) - 1]
    return bool(((before == ord(separator)) | (before == ord("\n"))).any())
