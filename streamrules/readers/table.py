"""The `Table` interface of every file format: named columns, a chunk at a time."""

import abc
import enum
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import pandas as pd

from streamrules.data.block import Categorical, Column, column_of
from streamrules.data.schema import MAX_FEATURES
from streamrules.data.tables import column_from, holds_numbers
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, option
from streamrules.jit.arrays import Floats
from streamrules.readers.options import LEADING_ROWS

_CELLS_PER_CHUNK = 250_000
_MOST_ROWS_PER_CHUNK = 16_384


class Kind(enum.Enum):
    NUMBER = "number"
    BOOLEAN = "boolean"
    CATEGORY = "category"


class TableChunk(NamedTuple):
    """Cells as the format holds them, with the line or row number of each row."""

    columns: dict[FeatureName, Column]
    lines: Sequence[int]
    weights: Floats | None = None
    verbatim: Mapping[FeatureName, pd.Series] = MappingProxyType({})

    def column(self, name: FeatureName) -> Column:
        return self.columns[name] if name in self.columns else column_from(self.verbatim[name])

    def series(self, name: FeatureName) -> pd.Series:
        if name in self.verbatim:
            return self.verbatim[name]
        column = self.columns[name]  # As objects, long whole numbers stay exact beside a gap.
        return pd.Series(column.tolist(), dtype=object if isinstance(column, Categorical) else None)


class Table(abc.ABC):
    """One pass over a source.

    Attributes
    ----------
    typed
        Whether cells have types of their own, or are all text.
    padded
        Whether spaces around a cell of an untyped table are only layout.
    declared, declared_values
        The kinds of column, and the categories, that the source states.
    time_formats
        The `strftime` pattern that the source states for a column of dates.
    ignored
        Columns that are not features, and need not be read.
    verbatim
        Ids and times, which a format may hand over as pandas Series in `TableChunk.verbatim`.
    has_sheet
        Whether its rows are those of a sheet, which `skip_lines` can name.
    unit
        What `TableChunk.lines` counts.
    """

    typed = has_sheet = False
    padded = True
    unit = "line"

    def __init__(self, names: Sequence[FeatureName]) -> None:
        check_width(len(names) - 1)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"duplicate column names: {listing(repeated)}")
        self.names = list(names)
        self.default_target: Any = self.names[-1] if names else None
        self.declared: dict[FeatureName, Kind] = {}
        self.declared_values: dict[FeatureName, list[str]] = {}
        self.time_formats: dict[FeatureName, str] = {}
        self.ignored: list[FeatureName] = []
        self.verbatim: list[FeatureName] = []

    @abc.abstractmethod
    def chunks(self, numeric: Collection[FeatureName]) -> Iterator[TableChunk]:
        """Yield the rows, the first chunk holding at least the leading ones.

        The caller adds to `numeric` the columns that may be parsed as numbers from then on.
        """

    def chunk_of(
        self, frame: pd.DataFrame, lines: Sequence[int], names: Sequence[FeatureName] = ()
    ) -> TableChunk:
        """Make a chunk of a DataFrame whose columns have these names, or else the table's."""
        series = dict(zip(names or self.names, (cells for _, cells in frame.items()), strict=True))
        others = {*self.ignored, *self.verbatim}
        columns = {name: column_from(cells) for name, cells in series.items() if name not in others}
        return TableChunk(columns, lines, verbatim={name: series[name] for name in self.verbatim})

    def ensure(self, names: Iterable[FeatureName]) -> None:
        """Read these columns, even if the source itself would leave them out."""
        wanted = set(names)
        self.ignored = [name for name in self.ignored if name not in wanted]

    def check_header(self, numeric: Collection[FeatureName]) -> None:  # noqa: B027
        """Refuse names that look like a row of data, given which columns hold numbers."""

    def how_to_skip(self, line: int) -> str:
        """Return the end of the advice "leave it out", if an option can do that."""
        return f" with {option('skip_lines', [line])}" * (self.unit == "line" or self.has_sheet)

    @property
    def chunk_rows(self) -> int:
        return min(
            max(_CELLS_PER_CHUNK // max(len(self.names), 1), LEADING_ROWS), _MOST_ROWS_PER_CHUNK
        )

    def chunk_sizes(self) -> Iterator[int]:
        yield LEADING_ROWS
        while True:
            yield self.chunk_rows


def check_width(features: int) -> None:
    if features > MAX_FEATURES:
        raise InputError(f"more than {MAX_FEATURES:,} columns besides the target")


Chunk = TableChunk


class Frames(Table):
    """A DataFrame in slices, or whichever `frames` with its columns are put in their place."""

    typed = True
    unit = "row"

    def __init__(self, head: pd.DataFrame) -> None:
        super().__init__(list(head.columns))
        self.frames = self._slices(head)
        for name, series in head.items():
            if isinstance(series.dtype, pd.CategoricalDtype):
                self.declared[name] = Kind.CATEGORY
            elif holds_numbers(series):
                self.declared[name] = Kind.NUMBER

    def _slices(self, frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
        for start in range(0, len(frame), self.chunk_rows):
            yield frame.iloc[start : start + self.chunk_rows]

    def chunks(self, numeric: Collection[FeatureName]) -> Iterator[TableChunk]:
        start = 1
        for frame in self.frames:
            yield self.chunk_of(frame, range(start, start + len(frame)))
            start += len(frame)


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
