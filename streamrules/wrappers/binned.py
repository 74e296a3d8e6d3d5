"""Turning encoded rows into the binned table that a batch estimator is fitted to."""

from typing import Any

import numpy as np
import pandas as pd

from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Floats
from streamrules.kernels.binning import bin_edges


class BinnedDesign:
    """Turns encoded rows into the table that one fitted estimator expects.

    A number becomes its bin's position, and a gap the middle bin. Categories are one-hot, unless
    the estimator takes them as they are.
    """

    def __init__(self, schema: Schema, rows: Floats, names: list[FeatureName], bins: int) -> None:
        self._columns = {name: schema.names[name] for name in names}
        self._edges, self._fillers, self._codes = {}, {}, {}
        for name, column in self._columns.items():
            values = rows[:, column]
            if column in schema.categories:
                self._codes[name] = np.unique(np.nan_to_num(values, nan=-1))
            else:
                self._edges[name] = bin_edges(values, bins, "quantile")
                self._fillers[name] = np.nanquantile(values, 0.5, method="lower")

    def table(self, rows: Floats, one_hot: bool) -> Any:
        columns: dict[Any, Any] = {}
        for name, column in self._columns.items():
            values = np.nan_to_num(rows[:, column], nan=self._fillers.get(name, -1))
            if name in self._edges:
                columns[name] = self._edges[name].searchsorted(values)
            else:
                columns[name] = (
                    values[:, None] == self._codes[name] if one_hot else values.astype(str)
                )
        return np.column_stack(list(columns.values())) if one_hot else pd.DataFrame(columns)
