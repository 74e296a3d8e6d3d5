"""Rows of Python values as a table, as spreadsheets and databases give them."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from streamrules.data.block import Column, column_of
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.readers.table import Table, TableChunk

NumberedRows = Iterator[tuple[int, Sequence[Any]]]


class Records(Table):
    """Numbered rows that each have a cell for every name."""

    typed = True
    unit = "row"

    def __init__(self, names: Sequence[FeatureName], rows: NumberedRows) -> None:
        super().__init__(names)
        self._rows = rows

    def chunks(self, numeric: Collection[FeatureName]) -> Iterator[TableChunk]:
        for size in self.chunk_sizes():
            if not (batch := list(itertools.islice(self._rows, size))):
                return
            numbers, rows = zip(*batch, strict=True)
            cells = zip(self.names, zip(*rows, strict=True), strict=True)
            yield TableChunk(
                {n: _column(n, own) for n, own in cells if n not in self.ignored}, numbers
            )


def _column(name: FeatureName, cells: Sequence[Any]) -> Column:
    if any(issubclass(kind, list | dict | bytes | memoryview) for kind in set(map(type, cells))):
        raise InputError(
            f"column {name!r} holds lists, objects or bytes; leave it out with "
            f"{option('drop', [name])}"
        )
    return column_of(cells)
