"""Parsing many lines at once, where each is plainly one row. Others are read one by one."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import TableChunk

_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
"""Before pandas 3.1, the default parser reads some decimals one bit wrong."""
_SLAB = 3_500_000
"""The characters that are parsed at once. pandas spends a fixed time on each column of each."""
_MOST_ROWS = 32_768


def chunks(
    lines: NumberedLines,
    at_once: Callable[[bytes, int], TableChunk | None],
    one_by_one: Callable[[int], TableChunk | None],
    rows_per_chunk: int,
) -> Iterator[TableChunk]:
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
    if b"\0" in slab or (quote.encode() in slab and _quotes_a_mark(slab, separator, quote)):
        return 0
    codes = np.frombuffer(slab, np.uint8)
    starts = np.append(0, np.flatnonzero(codes[:-1] == ord("\n")) + 1)
    is_gap = codes == ord(separator)
    # Bytes add up fastest, and a count that wraps around would show in the total.
    gaps = np.add.reduceat(is_gap.view(np.uint8), starts, dtype=np.uint8 if width < 257 else int)
    if (gaps != width - 1).any() or np.count_nonzero(is_gap) != len(starts) * (width - 1):
        return 0
    fillers = f"{separator}{quote} \t".encode()
    blank = b"\n[" + re.escape(fillers) + b"]*+\n"
    may_be_blank = np.isin(codes[starts], [*fillers, ord("\n")]).any()
    return 0 if may_be_blank and re.search(blank, b"\n" + slab) else len(starts)


def _quotes_a_mark(slab: bytes, separator: str, quote: str) -> bool:
    """Tell whether a quotation holds a separator or a line end."""
    outline = slab.translate(None, bytes(set(range(256)) - set(f"{separator}{quote}\n".encode())))
    return quote.encode() in outline.replace(2 * quote.encode(), b"")


def parse(
    text: bytes, width: int, separator: str, as_text: set[int], worded: set[int], **options: Any
) -> pd.DataFrame:
    """Return cells under their positions. Those not read `as_text` are numbers if they all are.

    pandas reads text several times as fast if it finds the type itself. So `worded` holds the
    columns of `as_text` that it is trusted with, and loses any in which it sees only numbers.
    """
    frame: pd.DataFrame = pd.read_csv(
        io.BytesIO(text),
        sep=separator,
        header=None,
        names=range(width),
        index_col=False,
        dtype=dict.fromkeys(as_text - worded, object),
        keep_default_na=False,
        skipinitialspace=_has_padding(text, separator),  # It slows every cell.
        low_memory=False,
        **_EXACT_FLOATS,
        **options,
    )
    if misread := {own for own in worded & as_text if infer_dtype(frame[own]) != "string"}:
        worded -= misread
        return parse(text, width, separator, as_text, worded, **options)
    return frame


def _has_padding(text: bytes, separator: str) -> bool:
    """Tell whether any cell starts with a space."""
    codes = np.frombuffer(text, np.uint8)
    before = codes[:-1][codes[1:] == ord(" ")] if b" " in text else codes[:0]
    return text[:1] == b" " or bool(((before == ord(separator)) | (before == ord("\n"))).any())
