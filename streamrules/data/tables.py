"""Taking any library's table, or a NumPy array, as a pandas DataFrame."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.errors import InputError, listing

KINDS = "a table (pandas, polars or Arrow) or a NumPy array"


def is_table(source: Any) -> bool:
    known = isinstance(source, pd.DataFrame | np.ndarray)
    return known or isinstance(
        nw.from_native(source, pass_through=True), nw.DataFrame | nw.LazyFrame
    )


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
    columns = {column.name: _converted(column) for column in frame.iter_columns()}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)))


def as_series(values: Any) -> pd.Series:
    """Convert one column, of any library or as a list."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(column := nw.from_native(values, pass_through=True, series_only=True), nw.Series):
        return _converted(column)
    if hasattr(values, "to_pylist"):  # An Arrow array that is not chunked.
        values = values.to_pylist()
    return pd.Series(values, dtype=object if isinstance(values, list | tuple) else None)


def holds_numbers(series: pd.Series | NDArray[Any]) -> bool:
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


def check_distinct(frame: pd.DataFrame) -> None:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()]
        raise InputError(f"duplicate column names: {listing(repeated)}")


def _converted(column: nw.Series[Any]) -> pd.Series:
    kind, gaps = column.dtype, column.is_null().to_numpy()
    if kind.is_integer() and gaps.any():  # As floats, long codes would lose digits.
        return pd.Series(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), gaps))
    if kind.is_integer() or kind.is_float():
        return pd.Series(column.to_numpy())
    if kind == nw.Datetime:
        return pd.Series(column.to_list())
    cells = pd.Series(column.to_list(), dtype=object)
    return cells.astype("category") if kind in (nw.Categorical, nw.Enum) else cells
