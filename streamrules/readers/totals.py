"""Leaving out the totals, averages and notes with which a spreadsheet or a report may end."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np

from streamrules.data.block import Categorical, Column
from streamrules.data.meaning import is_blank, meaning, says_total
from streamrules.data.values import FeatureName
from streamrules.errors import warn
from streamrules.jit.arrays import Floats

if TYPE_CHECKING:
    from streamrules.readers.table import TableChunk

_MOST_COLUMNS = 12
"""Only the first columns of numbers are added up, which keeps a wide file quick."""
FOOTER_ROWS = 8
"""The most rows that totals, other summaries and notes may take together."""
_ROUNDING, _ROUNDING_OF_MEANS = 1e-4, 1e-2
_RARE_BY_CHANCE = 100
_NOT_OF_A_NUMBER = re.compile(r"[^-\d.,\0]+")
_AMOUNT = re.compile(r"\D{0,4}\d[\d.,'\s]*\D{0,4}")
_CODE = re.compile(r"[A-Z]\d+|\d+[A-Z]")  # No currency is one letter without a space.
_SUMMARY = re.compile(r"\s*(average|avg|mean|median|min(imum)?|max(imum)?|count)\W*", re.I)


def without_totals(
    chunks: Iterator[TableChunk], codes: Collection[FeatureName]
) -> Iterator[TableChunk]:
    """Yield a table's chunks, but not the last rows if they sum up all but the `codes`."""
    sums = _Sums(codes)
    chunk = next(chunks, None)
    while chunk is not None:
        if (start := sums.footer_of(chunk)) is None:
            yield chunk
            chunk = next(chunks, None)
            continue
        ahead = list(itertools.islice(chunks, 2))
        if len(ahead) < 2 and all(sums.count_remarks(rest) == len(rest) for rest in ahead):
            warn_of_totals(chunk.place(start), bool(ahead) or start < len(chunk) - 1)
            if start:
                yield chunk.head(start)
            return
        yield chunk
        chunk, chunks = ahead[0], itertools.chain(ahead[1:], chunks)


def says_summary(cell: object) -> bool:
    """Tell whether a cell is the title of a row of totals, of averages or the like."""
    return says_total(cell) or (isinstance(cell, str) and bool(_SUMMARY.fullmatch(cell)))


def warn_of_totals(place: str, has_more: bool) -> None:
    """Say that a row of totals is left out."""
    warn(f"{place} is a row of totals, and is left out" + " with what follows it" * has_more)


class _Sums:
    """The sum, the count and the largest of each column's numbers, with either decimal mark."""

    def __init__(self, codes: Collection[FeatureName]) -> None:
        self._codes = codes
        self._names: list[FeatureName] = []
        self._n_rows = 0
        self._sums, self._counts, self._largest = np.zeros((3, _MOST_COLUMNS, 2))

    @np.errstate(all="ignore")
    def footer_of(self, chunk: TableChunk) -> int | None:
        """Add up the next chunk. Return the row from which it only sums up those before, if any."""
        if not self._n_rows:
            others = (name for name in chunk.columns if name not in self._codes)
            numeric = (name for name in others if _has_amounts(chunk.columns[name]))
            self._names = list(itertools.islice(numeric, _MOST_COLUMNS))
        n_rows, n_last = len(chunk), min(len(chunk), FOOTER_ROWS)
        first, last = n_rows - n_last, np.zeros((n_last, _MOST_COLUMNS, 2))
        for place, name in enumerate(self._names):
            numbers = _amounts(chunk.columns.get(name, np.zeros(n_rows)))
            self._add(numbers[:, :first], place)
            last[:, place] = numbers[:, first:].T
        self._n_rows += first
        start, earliest = None, n_rows - 1 - self.count_remarks(chunk)
        for row, numbers in enumerate(last, first):
            if start is None and row >= earliest and self._sums_up(numbers, chunk, row):
                start = row
            self._add(numbers[..., np.newaxis])
            self._n_rows += 1
        return start

    def count_remarks(self, chunk: TableChunk) -> int:
        """Count the last rows that may follow totals: notes, and those with a summary's title."""
        for count in range(n_last := min(len(chunk), FOOTER_ROWS)):
            filled = [cell for cell in _cells(chunk, -1 - count) if not is_blank(cell)]
            texts = [cell for cell in filled if isinstance(cell, str)]
            is_note = len(filled) == len(texts) == 1 and not _AMOUNT.fullmatch(texts[0])
            if not (is_note or any(map(says_summary, texts))):
                return count
        return n_last

    def _add(self, numbers: Floats, place: int | slice = slice(None)) -> None:
        filled = np.where(np.isnan(numbers), 0.0, numbers)
        self._sums[place] += filled.sum(axis=-1)
        self._counts[place] += np.count_nonzero(numbers == numbers, axis=-1)
        largest = np.abs(filled).max(axis=-1, initial=0)
        self._largest[place] = np.maximum(self._largest[place], largest)

    def _sums_up(self, numbers: Floats, chunk: TableChunk, row: int) -> bool:
        """Tell whether a row with these numbers holds the totals or the means of those so far."""
        size, cells = np.abs(numbers), _cells(chunk, row)
        n_numbers, has_gap = (size > 0).any(axis=1).sum(), any(map(is_blank, cells))
        is_sum = (size > 0) & (np.abs(self._sums - numbers) <= _ROUNDING * size)
        # A small number may be the sum of a few others by chance.
        n_summed = (is_sum & (size > np.minimum(self._largest, _RARE_BY_CHANCE))).any(axis=1).sum()
        if any(map(says_total, cells)):
            ids_and_times = [str(series.iloc[row]) for series in chunk.verbatim.values()]
            has_no_id = len(ids_and_times) > 1 and not re.search(r"\d", "".join(ids_and_times))
            filled = [meaning(cell) for cell in cells if not is_blank(cell)]
            return bool(n_summed or has_no_id or (has_gap and filled[1:] == [self._n_rows]))
        if has_gap and any(map(says_summary, cells)):
            is_mean = np.abs(self._sums / self._counts - numbers) <= _ROUNDING_OF_MEANS * size
            return bool(0 < n_numbers == (is_mean & (size > 0)).any(axis=1).sum())
        sums_several = (is_sum & (size > 2 * self._largest)).any()
        return bool(sums_several and n_summed >= max(1 if has_gap else 2, n_numbers / 2))


def _cells(chunk: TableChunk, row: int) -> list[object]:
    cells = [series.iloc[row] for series in chunk.verbatim.values()]
    for column in (column for name, column in chunk.columns.items() if name not in chunk.verbatim):
        if isinstance(column, Categorical):
            cells.append(column.values[code] if (code := column.codes[row]) >= 0 else None)
        else:
            cells.append(column[row])
    return cells


def _has_amounts(column: Column) -> bool:
    if not isinstance(column, Categorical):
        return True
    texts = list(map(str, column.values[:3]))
    return any(map(_AMOUNT.fullmatch, texts)) and not any(map(_CODE.fullmatch, texts))


def _amounts(column: Column) -> Floats:
    """Return a column's numbers with a decimal point, and with a decimal comma. Gaps are NaN.

    This is rough, since the column's spelling is not yet settled. A misreading adds up to nothing.
    """
    if not isinstance(column, Categorical):
        return column[np.newaxis]
    text = _NOT_OF_A_NUMBER.sub("", "\0".join(map(str, column.values)))
    readings = [text.replace(",", "")]
    if "," in text or "." in text:
        readings.append(text.replace(".", "").replace(",", "."))
    numbers = [[*map(_number_or_nan, reading.split("\0")), np.nan] for reading in readings]
    return np.array(numbers)[:, column.codes]


def _number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
