"""The `Table` interface that every format provides, and a DataFrame as such a table."""

import abc
import enum
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import pandas as pd

from streamrules.data.block import Categorical, Column, column_of
from streamrules.data.schema import MAX_FEATURES
from streamrules.data.tables import check_distinct, column_from, holds_numbers
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option, unknown
from streamrules.jit.arrays import Floats
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.readers.spelling import Spellings
from streamrules.readers.totals import without_totals

ROWS_AHEAD = 250_000
"""How far a table is read ahead, to learn how its dates are spelled."""
_CELLS_PER_CHUNK = 250_000
_MOST_ROWS_PER_CHUNK = 16_384
_RawRow = TypeVar("_RawRow")


class Kind(enum.Enum):
    """What a column holds."""

    NUMBER = "number"
    BOOLEAN = "boolean"
    CATEGORY = "category"


@dataclass
class TableChunk:
    """Consecutive rows of a table, with their cells as the format holds them."""

    columns: dict[FeatureName, Column]
    lines: Sequence[int | str]  # The number of each row or its line, and perhaps its file.
    weights: Floats | None = None
    verbatim: Mapping[FeatureName, pd.Series] = field(default_factory=dict)
    unit: str = "line"  # `Table.chunks` fills in this and `at_start`.
    at_start: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        """Say where one row of the chunk is, as in "line 12"."""
        return f"{self.unit} {self.lines[row]}"

    def fault(self, row: int, column: FeatureName, message: str) -> InputError:
        """Return the refusal of one cell, which starts with where the cell is."""
        return InputError(f"{self.place(row)}, column {column!r}: {message}")

    def how_to_leave_out(self, row: int) -> str:
        """Advise on leaving out a row. `skip_lines` serves only a source of one file."""
        if isinstance(self.lines[row], str):
            return "delete the row"
        return f"leave the row out, as {option('skip_lines', [self.lines[row]])} does for a file"

    def column(self, name: FeatureName) -> Column:
        """Return any column, even one that is held verbatim."""
        return self.columns[name] if name in self.columns else column_from(self.verbatim[name])

    def series(self, name: FeatureName) -> pd.Series:
        """Return any column as a pandas Series."""
        if name in self.verbatim:
            return self.verbatim[name]
        column = self.columns[name]  # As objects, long whole numbers stay exact beside a gap.
        return pd.Series(column.tolist(), dtype=object if isinstance(column, Categorical) else None)

    def head(self, n_rows: int) -> "TableChunk":
        """Return the first rows, with the types that they would have had alone."""
        columns = {
            name: column_of(cells[:n_rows].tolist())
            if isinstance(cells, Categorical)
            else cells[:n_rows]
            for name, cells in self.columns.items()
        }
        verbatim = {name: ids.head(n_rows).infer_objects() for name, ids in self.verbatim.items()}
        weights = None if self.weights is None else self.weights[:n_rows]
        return TableChunk(columns, self.lines[:n_rows], weights, verbatim, self.unit)


class Table(abc.ABC):
    """One pass over a source: named columns, a chunk of rows at a time.

    Attributes
    ----------
    typed
        Whether cells have types of their own, or are all text.
    padded
        Whether spaces around a cell of an untyped table are only layout.
    unit
        What `TableChunk.lines` counts: "line" or "row".
    is_sparse
        Whether a column without values may be absent from `names`, as in JSON Lines.
    has_header_row
        Whether the names are a row like the others, so that a title or units may be beside it.
    file
        The name of the file, if it is one of several.
    written_names
        The `names` as the source spells them.
    default_target
        The column that is the target unless another is named, if any is.
    declared, declared_values
        The kinds of column, and the categories, that the source states.
    time_formats
        The `strftime` pattern that the source states for a column of dates.
    ignored
        Columns that are not features, and need not be read.
    verbatim
        Ids and times, which a format may hand over as pandas Series in `TableChunk.verbatim`.
    numeric
        Columns that have proved to hold numbers, which a format may parse as such from then on.
    spellings
        How the columns write their numbers, as far as the rows so far have shown.
    percentages
        The columns of a sheet that hold 0.08 and show 8%.
    first_day
        The day of Excel's usual count that the source numbers 0.
    """

    typed = False
    padded = True
    unit = "line"
    is_sparse = has_header_row = False
    may_have_totals = True
    first_day = 0
    file: str | None = None

    def __init__(self, names: Sequence[FeatureName]) -> None:
        check_width(len(names) - 1)
        check_distinct(names)
        self.names = self.written_names = list(names)
        self.default_target: FeatureName | None = self.names[-1] if names else None
        self.declared: dict[FeatureName, Kind] = {}
        self.declared_values: dict[FeatureName, list[str]] = {}
        self.time_formats: dict[FeatureName, str] = {}
        self.ignored: list[FeatureName] = []
        self.verbatim: list[FeatureName] = []
        self.numeric: set[FeatureName] = set()
        self.spellings = Spellings(ReadOptions())
        self.percentages: list[FeatureName] = []
        self._chunks_held: deque[TableChunk] = deque()  # The latest, and those read ahead.
        self._chunks_to_come: Iterator[TableChunk] = iter(())

    def chunks(self, may_be_empty: bool = False) -> Iterator[TableChunk]:
        """Yield the rows, the first chunk holding at least the leading ones."""
        at_start = True
        chunks = map(self._placed, self._chunks())
        recipe = self.spellings.recipe
        codes = {*recipe.nominal, *recipe.history, *recipe.key}
        self._chunks_to_come = without_totals(chunks, codes) if self.may_have_totals else chunks
        try:
            while chunk := self._peek(0):
                chunk.at_start = at_start
                yield chunk
                self._chunks_held.popleft()
                at_start = False
        finally:
            self._chunks_to_come = iter(())  # Let the format close what it has open.
        if at_start and not may_be_empty:
            raise InputError("there is a header, but no rows")

    def _placed(self, chunk: TableChunk) -> TableChunk:
        lines = [f"{line} of {self.file}" for line in chunk.lines] if self.file else chunk.lines
        return replace(chunk, lines=lines, unit=self.unit)

    def ahead(self, name: FeatureName) -> Iterator[pd.Series]:
        """Yield a column of the latest chunk and of the next, for about `ROWS_AHEAD` rows."""
        place = n_rows = 0
        while n_rows < ROWS_AHEAD and (chunk := self._peek(place)):
            if name in chunk.columns or name in chunk.verbatim:
                yield chunk.series(name)
            place, n_rows = place + 1, n_rows + len(chunk)

    def _peek(self, place: int) -> TableChunk | None:
        """Return the chunk that is so many places after the latest, if there is one."""
        if place == len(self._chunks_held):
            self._chunks_held.extend(itertools.islice(self._chunks_to_come, 1))
        return self._chunks_held[place] if place < len(self._chunks_held) else None

    @abc.abstractmethod
    def _chunks(self) -> Iterator[TableChunk]:
        """Yield the format's rows, in chunks that are not empty."""

    @property
    def chunk_rows(self) -> int:
        """The number of rows in a chunk, which is smaller the wider the table."""
        rows = _CELLS_PER_CHUNK // max(len(self.names), 1)
        return min(max(rows, LEADING_ROWS), _MOST_ROWS_PER_CHUNK)

    def include(self, names: Iterable[FeatureName]) -> None:
        """Read these columns, even if the source itself would leave them out."""
        wanted = set(names)
        self.ignored = [name for name in self.ignored if name not in wanted]

    def require(self, what: str, *names: FeatureName) -> None:
        """Refuse a name that is no column. None stands for an option that was not given."""
        for name in names:
            if name is not None and name not in self.names:
                raise unknown(what, name, self.names)

    def check_header(self) -> None:  # noqa: B027
        """Refuse names that look like a row of data, once the `numeric` columns are known."""

    def _batches(self, rows: Iterator[_RawRow]) -> Iterator[list[_RawRow]]:
        """Group rows into those of each chunk."""
        size = LEADING_ROWS
        while batch := list(itertools.islice(rows, size)):
            yield batch
            size = self.chunk_rows

    def _chunk_from(
        self, frame: pd.DataFrame, names: Sequence[FeatureName], lines: Sequence[int]
    ) -> TableChunk:
        """Make a chunk of a DataFrame whose columns have these names."""
        series = dict(zip(names, (cells for _, cells in frame.items()), strict=True))
        aside = {*self.ignored, *self.verbatim}
        columns = {name: column_from(cells) for name, cells in series.items() if name not in aside}
        return TableChunk(columns, lines, verbatim={name: series[name] for name in self.verbatim})


class FrameTable(Table):
    """A DataFrame as a table.

    `parts` yields its slices. A format may put there other frames that have the same columns.
    """

    typed = True
    unit = "row"

    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(list(frame.columns))
        size = self.chunk_rows
        self.parts: Iterator[pd.DataFrame] = (
            frame.iloc[start : start + size] for start in range(0, len(frame), size)
        )
        for name, series in frame.items():
            if isinstance(series.dtype, pd.CategoricalDtype):
                self.declared[name] = Kind.CATEGORY
            elif holds_numbers(series):
                self.declared[name] = Kind.NUMBER

    def _chunks(self) -> Iterator[TableChunk]:
        start = 1
        for frame in self.parts:
            yield self._chunk_from(frame, self.names, range(start, start + len(frame)))
            start += len(frame)


def check_width(n_features: int) -> None:
    """Refuse a table with more columns than a learner can take."""
    if n_features > MAX_FEATURES:
        raise InputError(f"more than {MAX_FEATURES:,} columns besides the target")


def header_is_data() -> InputError:
    """Return the refusal of a first row that has numbers where names are expected."""
    return InputError(
        f"the first row looks like data, not names; say {option('header', False)}, or "
        f"{option('header', True)} if it does hold the names"
    )
