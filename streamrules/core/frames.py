"""Conversions between pandas objects and blocks."""

from typing import Any

import numpy as np
import pandas as pd

from streamrules.core.block import Answers, Block, Categorical, Column, checked_weights
from streamrules.core.errors import InputError, listing


def block_from(X: pd.DataFrame, y: Any = None, w: Any = None) -> Block:
    """Make a block. Labels and weights are matched to rows by position."""
    if not isinstance(X, pd.DataFrame):
        raise InputError(f"X must be a pandas DataFrame, not {type(X).__name__}")
    if X.columns.has_duplicates:
        raise InputError(f"duplicate column names: {listing(X.columns[X.columns.duplicated()])}")
    if w is not None and np.ndim(w) == 0:
        w = np.full(len(X), w)
    for name, values in (("y", y), ("w", w)):
        if values is not None and np.shape(values) != (len(X),):
            raise InputError(f"{name} must hold one value for each of the {len(X):,} rows of X")
    labels = Categorical(np.full(len(X), -1), ()) if y is None else factorized(pd.Series(y))
    columns = {name: column_from(series) for name, series in X.items()}
    return Block(columns, labels, None if w is None else checked_weights(w))


def holds_numbers(series: pd.Series) -> bool:
    return not isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.kind in "fiu"


def column_from(series: pd.Series) -> Column:
    if not holds_numbers(series):
        return factorized(series)
    if series.dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy()
    return series.to_numpy(np.float64, na_value=np.nan)


def factorized(series: pd.Series) -> Categorical:
    try:
        codes, values = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"column {series.name!r} holds lists or objects; give text, booleans or numbers"
        ) from None
    return Categorical(codes.astype(np.int64), tuple(values.tolist()))


def series_from(column: Column) -> pd.Series:
    return pd.Series(column.tolist() if isinstance(column, Categorical) else column)


def frame_from(block: Block) -> pd.DataFrame:
    """Return a block's features."""
    columns = {name: series_from(column) for name, column in block.columns.items()}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(block)))


def probability_frame(answers: Answers, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(answers.probabilities, index, pd.Index(list(answers.classes)))


def prediction_series(answers: Answers, index: pd.Index) -> pd.Series:
    return pd.Series(answers.predictions, index)
