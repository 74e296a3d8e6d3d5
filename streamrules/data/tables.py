"""Converting tables: from any library's to pandas, from pandas to blocks, and back."""

import itertools
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Sized
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.block import (
    Answers,
    Block,
    Categorical,
    Column,
    checked_weights,
    has_long_integers,
    without_blanks,
)
from streamrules.data.meaning import as_code
from streamrules.data.ranges import Unplaced
from streamrules.data.values import is_missing
from streamrules.errors import InputError, listing

KINDS = "a table (pandas, polars or Arrow) or a NumPy array"
"""What messages call the things that `is_table` accepts."""


def is_table(source: object) -> bool:
    """Tell whether `as_frame` can convert an object."""
    if isinstance(source, pd.DataFrame | np.ndarray):
        return True
    return isinstance(nw.from_native(source, pass_through=True), nw.DataFrame | nw.LazyFrame)


def as_frame(table: Any) -> pd.DataFrame:
    """Convert a table without rounding any cell. An array's columns are called 0, 1 and so on."""
    if isinstance(table, pd.DataFrame):
        return table
    if not is_table(table):
        raise InputError(f"X must be {KINDS}, not {type(table).__name__}")
    if isinstance(table, np.ndarray):
        if table.ndim != (1 if table.dtype.names else 2):
            raise InputError(f"an array must have rows and columns, not the shape {table.shape}")
        return pd.DataFrame(table)
    frame = nw.from_native(table)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    columns = {column.name: _to_pandas(column) for column in frame.iter_columns()}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)))


def as_series(values: Any) -> pd.Series:
    """Convert one column, of any library or as a list."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(column := nw.from_native(values, pass_through=True, series_only=True), nw.Series):
        return _to_pandas(column)
    if hasattr(values, "to_pylist"):  # An Arrow array that is not chunked.
        values = values.to_pylist()
    return pd.Series(values, dtype=object if isinstance(values, list | tuple) else None)


def holds_numbers(series: pd.Series | NDArray[Any]) -> bool:
    """Tell whether a column has a numeric type. Booleans and categories do not count."""
    return not isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.kind in "fiu"


def factorize(cells: Any, name: object) -> tuple[NDArray[Any], list[Any]]:
    """Return each cell's position among a column's distinct values, or -1, and those values."""
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.astype(cells.dtype.subtype)
    try:
        codes, values = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"column {name!r} holds lists or objects; give text, booleans or numbers"
        ) from None
    return codes.astype(np.int64, copy=False), values.tolist()


def check_distinct(names: Iterable[object]) -> None:
    """Refuse columns of which two have one name. A DataFrame will do for its columns' names."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"duplicate column names: {listing(repeated)}")


def _to_pandas(column: nw.Series[Any]) -> pd.Series:
    kind, gaps = column.dtype, column.is_null().to_numpy()
    if kind.is_integer() and gaps.any():  # As floats, long codes would lose digits.
        return pd.Series(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), gaps))
    if kind.is_integer() or kind.is_float():
        return pd.Series(column.to_numpy())
    if kind == nw.Datetime:
        return pd.Series(column.to_list())
    cells = pd.Series(column.to_list(), dtype=object)
    return cells.astype("category") if kind in (nw.Categorical, nw.Enum) else cells


def block_from(X: pd.DataFrame, y: Any = None, w: Any = None) -> Block:
    """Make a block of a table's rows, with their labels and weights if those are given."""
    check_distinct(X)
    if isinstance(w, numbers.Real | str):
        w = np.full(len(X), w)
    labels = Categorical.missing(len(X))
    if y is not None:
        labels = without_blanks(_categorical_from(_paired("y", y, X.index)))
    columns = {name: _feature_from(series) for name, series in X.items()}
    return Block(columns, labels, None if w is None else checked_weights(_paired("w", w, X.index)))


def _paired(name: str, values: Any, index: pd.Index) -> pd.Series:
    """Match values to rows by position, unless a Series has the same index in another order."""
    flat = getattr(values, "ndim", 1) == 1 and isinstance(values, Sized)
    if not flat or isinstance(values, str) or len(values) != len(index):
        raise InputError(f"{name} must hold one value for each of the {len(index):,} rows of X")
    if not isinstance(values, pd.Series) or values.index.equals(index):
        return as_series(values)
    if not (values.index.isin(index).all() and index.isin(values.index).all()):
        return values
    # An index that only counts the rows may be one that was reset, or one that was not shuffled.
    row_numbers = pd.RangeIndex(len(index))
    counting = index.equals(row_numbers) or values.index.equals(row_numbers)
    if counting or index.has_duplicates:
        raise InputError(
            f"{name} has the index of X in another order; give {name}.loc[X.index] to pair them by "
            f"index, or {name}.to_numpy() to pair them by position"
        )
    return values.loc[index]


def _feature_from(series: pd.Series) -> Column:
    """Convert a column. The numbers of a `category` column are codes, and so become text."""
    column = column_from(series)
    if isinstance(series.dtype, pd.CategoricalDtype) and isinstance(column, Categorical):
        return column.recoded([as_code(value) for value in column.values])
    return column


def column_from(series: pd.Series) -> Column:
    """Convert a Series to an array if it holds numbers that fit one, and else to categories."""
    if not holds_numbers(series):
        return _categorical_from(series)
    if series.dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy()
    if series.dtype.kind in "iu" and has_long_integers(series.dropna().to_numpy()):
        return _categorical_from(series)
    return series.to_numpy(np.float64, na_value=np.nan)


def _categorical_from(series: pd.Series) -> Categorical:
    cells = series.array if series.dtype == object else ()
    if isinstance(next(itertools.filterfalse(is_missing, cells), None), Unplaced):
        # They are all equal, but each has a number of its own.
        is_given = series.notna().to_numpy()
        return Categorical(np.where(is_given, is_given.cumsum() - 1, -1), tuple(series[is_given]))
    codes, values = factorize(series, series.name)
    return Categorical(codes, tuple(values))


def series_from(column: Column) -> pd.Series:
    """Return a block's column as a Series."""
    if not isinstance(column, Categorical):
        return pd.Series(column)
    whole = all(type(value) is int for value in column.values)  # Floats would round long ones.
    return pd.Series(column.tolist(), dtype=object if whole and -1 in column.codes else None)


def frame_from(block: Block) -> pd.DataFrame:
    """Return a block's features as a DataFrame."""
    columns = {name: series_from(column) for name, column in block.columns.items()}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(block)))


def frame_to_write(block: Block) -> pd.DataFrame:
    """Return a block's features as a DataFrame whose text is plain objects, which write faster."""
    columns = {
        name: pd.Series(column.mapped(column.values, None, object), dtype=object)
        if isinstance(column, Categorical) and set(map(type, column.values)) == {str}
        else series_from(column)
        for name, column in block.columns.items()
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(len(block)))


def probability_frame(answers: Answers, index: pd.Index) -> pd.DataFrame:
    """Return the probabilities of some answers, with a column for each class."""
    return pd.DataFrame(answers.probabilities, index, pd.Index(list(answers.classes)))


def prediction_series(answers: Answers, index: pd.Index) -> pd.Series:
    """Return the predicted classes of some answers."""
    return pd.Series(answers.predictions, index)


_NUMBER = r"\s*[-+](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?\s*"
_FORMULA = re.compile(rf"(?!{_NUMBER}\Z)(?:\s*[=+\-@]|[\t\r])")
_SUSPECT = re.compile(r"\0(?:[\s=+@]|-(?!\d++\.?\d*+\0))")
"""Finds at once, among cells that null characters surround, whether any may be a formula."""


def _inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(cell, str) and _FORMULA.match(cell)
    return f"'{cell}" if risky else cell


def inert_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table in which no cell or name would be run as a formula."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        cells = frame.iloc[:, position].tolist() if dtype.kind == "O" else []
        text = "\0".join(["", *map(str, cells), ""])
        if _SUSPECT.search(text) or text.count("\0") > len(cells) + 1:
            safe.isetitem(position, pd.array(list(map(_inert, cells)), dtype=object))
    safe.columns = pd.Index([_inert(name) for name in frame.columns])
    return safe


def to_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """Return a table as CSV that is safe to open."""
    # With this line end the writer quotes every cell that holds either character of it.
    return inert_frame(frame).to_csv(index=False, header=header, lineterminator="\r\n")
