"""Leaving out the row of totals with which a spreadsheet or a report may end."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from streamrules.data.block import Categorical, Column
from streamrules.data.meaning import is_blank, says_total
from streamrules.data.values import FeatureName
from streamrules.errors import warn
from streamrules.jit.arrays import Floats

if TYPE_CHECKING:
    from streamrules.readers.table import TableChunk

_MOST_COLUMNS = 12
"""Only the first columns of numbers are added up, which keeps a wide file quick."""
_ROUNDING = 1e-4
_RARE_BY_CHANCE = 100
_NOT_OF_A_NUMBER = re.compile(r"[^-\d.,\0]+")
_AMOUNT = re.compile(r"\D{0,4}\d[\d.,'\s]*\D{0,4}")


def without_totals(chunks: Iterator[TableChunk]) -> Iterator[TableChunk]:
    """Yield a table's chunks, but not a last row that adds up the others."""
    sums = _Sums()
    chunk = next(chunks, None)
    while chunk is not None:
        if not sums.ends_in_total(chunk):
            yield chunk
            chunk = next(chunks, None)
        elif (following := next(chunks, None)) is not None:
            yield chunk
            chunk = following
        else:
            warn(f"{chunk.place(-1)} is a row of totals, and is left out")
            if len(chunk) > 1:
                yield chunk.without_last_row()
            return


class _Sums:
    """The sum and the largest number of each column so far, with either decimal mark."""

    def __init__(self) -> None:
        self._names: list[FeatureName] | None = None
        self._sums = np.zeros((_MOST_COLUMNS, 2))
        self._largest = np.zeros((_MOST_COLUMNS, 2))

    @np.errstate(over="ignore", invalid="ignore")
    def ends_in_total(self, chunk: TableChunk) -> bool:
        """Add up the next chunk, and tell whether its last row is the total of all before it."""
        if self._names is None:
            numeric = (name for name, column in chunk.columns.items() if _has_amounts(column))
            self._names = list(numeric)[:_MOST_COLUMNS]
        last = np.zeros_like(self._sums)
        for place, name in enumerate(self._names):
            numbers = _amounts(chunk.columns.get(name, np.zeros(1)))
            self._sums[place] += numbers.sum(axis=1)
            largest = np.abs(numbers[:, :-1]).max(axis=1, initial=0)
            self._largest[place] = np.maximum(self._largest[place], largest)
            last[place] = numbers[:, -1]
        size = np.abs(last)
        is_sum = (size > 0) & (np.abs(self._sums - 2 * last) <= _ROUNDING * size)
        # A small number may be the sum of a few others by chance.
        n_summed = (is_sum & (size > np.minimum(self._largest, _RARE_BY_CHANCE))).any(axis=1).sum()
        sums_several = (is_sum & (size > 2 * self._largest)).any()
        self._largest = np.maximum(self._largest, size)

        row = [_last_cell(column) for column in chunk.columns.values()]
        ids_and_times = [str(series.iloc[-1]) for series in chunk.verbatim.values()]
        if any(map(says_total, [*row, *ids_and_times])):
            has_digits = any(map(str.isdigit, "".join(ids_and_times)))
            return bool(n_summed or (len(ids_and_times) > 1 and not has_digits))
        needed = max(1 if any(map(is_blank, row)) else 2, size.any(axis=1).sum() / 2)
        return bool(sums_several and n_summed >= needed)


def _last_cell(column: Column) -> object:
    if isinstance(column, Categorical):
        return column.values[code] if (code := column.codes[-1]) >= 0 else None
    return None if np.isnan(column[-1]) else column[-1]


def _has_amounts(column: Column) -> bool:
    if not isinstance(column, Categorical):
        return True
    return any(_AMOUNT.fullmatch(str(cell)) for cell in column.values[:3])


def _amounts(column: Column) -> Floats:
    """Return a column's numbers with a decimal point, and with a decimal comma. Gaps are 0.

    This is rough, since the column's spelling is not yet settled. A misreading adds up to nothing.
    """
    if not isinstance(column, Categorical):
        return np.where(np.isnan(column), 0.0, column)[np.newaxis]
    text = _NOT_OF_A_NUMBER.sub("", "\0".join(map(str, column.values)))
    readings = [text.replace(",", "")]
    if "," in text or "." in text:
        readings.append(text.replace(".", "").replace(",", "."))
    numbers = [[*map(_number_or_zero, reading.split("\0")), 0.0] for reading in readings]
    return np.array(numbers)[:, column.codes]


def _number_or_zero(text: str) -> float:
    try:
        return float(text or 0)
    except ValueError:
        return 0.0
