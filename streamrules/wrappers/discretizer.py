"""A transformer that replaces numbers by named ranges."""

import bisect
import dataclasses
import functools
import numbers
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from river import base

from streamrules import arguments
from streamrules.base.encoding import learnable
from streamrules.base.guarded import Guarded, locked_arguments
from streamrules.base.modelfile import Savable
from streamrules.data.block import Block, Categorical, Column, not_missing
from streamrules.data.float32 import cut_reaching, reach
from streamrules.data.meaning import as_number, is_gap, quantity, spells_amount
from streamrules.data.values import FeatureName, Row, format_value, is_missing
from streamrules.kernels.binning import bin_edges, checked_binning, checked_bins
from streamrules.logs.schedule import Batch


@locked_arguments
class Discretizer(Savable, Guarded, base.MiniBatchTransformer):
    """Replaces each number by the name of its range, such as `"(2, 4]"`.

    The ranges are fixed from the first `warmup` rows. Until then numbers are left out, as are
    later ones of a feature that had none. Text and booleans pass through.

    Parameters
    ----------
    bins, binning
        `bins` ranges of equal frequency (`"quantile"`) or width (`"uniform"`).
    warmup
        The number of rows from which the ranges are taken.

    References
    ----------
    Dougherty, Kohavi and Sahami, "Supervised and Unsupervised Discretization of Continuous
    Features", 1995.

    Examples
    --------
    >>> discretizer = Discretizer(bins=3, warmup=6)
    >>> for age in [18, 25, 33, 47, 52, 70]:
    ...     discretizer.learn_one({"age": age})
    >>> discretizer.transform_one({"age": 41, "job": "cook"})
    {'age': '(30, 50]', 'job': 'cook'}
    """

    _saved_attributes = ("_rows", "_held", "_edges")
    _last_attribute = "_edges"

    def __init__(self, *, bins: int = 10, binning: str = "quantile", warmup: int = 600) -> None:
        self.bins = checked_bins(bins)
        self.binning = checked_binning(binning)
        self.warmup = arguments.whole("warmup", warmup, 1)
        self._rows = 0
        self._held: dict[FeatureName, list[float]] = {}
        self._edges: dict[FeatureName, list[float]] = {}

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"warmup": 20}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"bins", "binning"} if self._rows < self.warmup else set()

    def _has_learned(self) -> bool:
        return self._rows > 0

    def learn_one(self, x: Row) -> None:
        """Note a row's numbers, if the warm-up has not ended."""
        if self._rows < self.warmup or self._undo:
            self._update(self._hold, x)

    def _hold(self, x: Row) -> None:
        cells = {
            name: as_number(value, f"feature {name!r}")
            for name, value in x.items()
            if _is_number(value)
        }
        rows = self._rows
        lengths = {name: len(values) for name, values in self._held.items()}

        def undo() -> None:
            self._held = {name: self._held[name][:length] for name, length in lengths.items()}
            self._rows = rows

        if rows < self.warmup:  # Another thread may have ended the warm-up.
            self._undo = undo
            for name, value in cells.items():
                self._held.setdefault(name, []).append(value)
            self._rows += 1

    def _maintain(self) -> None:
        if self._held and self._rows >= self.warmup:
            self._edges = {name: self._cuts(values) for name, values in self._held.items()}
            self._held = {}

    def _cuts(self, values: list[float]) -> list[float]:
        edges = bin_edges(np.array(values, float), self.bins, self.binning)
        return [cut_reaching(edge) for edge in edges.tolist()]

    def transform_one(self, x: Row) -> dict[Any, Any]:
        """Return a row with the name of its range in place of each number."""
        if self._undo:
            with self._lock:
                self._recover()
        transformed = {}
        for name, value in x.items():
            if (edges := self._edges.get(name)) is not None and isinstance(value, str):
                value = quantity(value, "") if is_gap(value) or spells_amount(value) else value
            if not _is_number(value):
                transformed[name] = value
            elif edges is not None:
                position = bisect.bisect_left(edges, float(value), key=reach)
                transformed[name] = _range_name(edges, position)
        return transformed

    def learn_many(self, X: Any) -> None:
        """Note the numbers in as many of a table's rows as the warm-up still needs."""
        from streamrules.data import tables

        wanted = tables.as_frame(X).iloc[: max(self.warmup - self._rows, 0)]
        for x in tables.block_from(wanted).features():
            self.learn_one(x)

    def transform_many(self, X: Any) -> Any:
        """Return a pandas DataFrame of the rows as `transform_one` would give them."""
        from streamrules.data import tables

        X = tables.as_frame(X)
        return tables.frame_from(self.transform_block(tables.block_from(X))).set_axis(X.index)

    def transform_batch(self, batch: Batch) -> Batch:
        """Learn and transform a batch, as a pipeline would row by row."""
        test, train = batch.test, batch.train
        rows = np.flatnonzero(learnable(train))[: max(self.warmup - self._rows, 0)]
        if not len(rows):
            ranges = self.transform_block(test)
            return batch._replace(
                test=ranges, train=ranges if train is test else self.transform_block(train)
            )
        # The row that ends the warm-up is the first to be learned with its ranges.
        n_learned, n_predicted = int(rows[-1]), int(batch.due[rows[-1]])
        early_test = self.transform_block(test[:n_predicted])
        early_train = self.transform_block(train[:n_learned])
        for x in train[rows].features():
            self.learn_one(x)
        return batch._replace(
            test=Block.join([early_test, self.transform_block(test[n_predicted:])]),
            train=Block.join([early_train, self.transform_block(train[n_learned:])]),
        )

    def transform_block(self, block: Block) -> Block:
        """Return a block's rows as `transform_one` would give them."""
        with self._lock:
            self._recover()
            columns = {
                name: self._ranges(name, column)
                for name, column in block.columns.items()
                if name in self._edges or isinstance(column, Categorical)
            }
        return dataclasses.replace(block, columns=columns)

    def _ranges(self, name: FeatureName, cells: Column) -> Column:
        if isinstance(cells, Categorical):
            named = [self.transform_one({name: value}).get(name) for value in cells.values]
            return cells.recoded([None if is_missing(value) else value for value in named])
        edges = self._edges[name]
        codes = np.where(not_missing(cells), np.searchsorted(list(map(reach, edges)), cells), -1)
        return Categorical(codes, tuple(_range_name(edges, i) for i in range(len(edges) + 1)))

    def _to_saved(self) -> dict[str, Any]:
        state = self.__getstate__()
        learned = {name.removeprefix("_"): state[name] for name in self._saved_attributes}
        return {"arguments": self._arguments(), **learned}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        model = cls(**saved["arguments"])
        model._rows, model._held, model._edges = saved["rows"], saved["held"], saved["edges"]
        return model


def _range_name(edges: list[float], position: int) -> str:
    low = edges[position - 1] if position else None
    return _interval_text(low, edges[position] if position < len(edges) else None)


@functools.lru_cache(maxsize=10_000)
def _interval_text(low: float | None, high: float | None) -> str:
    start = "-inf" if low is None else format_value(low)
    return f"({start}, inf)" if high is None else f"({start}, {format_value(high)}]"


def _is_number(value: object) -> bool:
    if type(value) is float:
        return value == value
    real = isinstance(value, float | numbers.Real) and not isinstance(value, bool)
    return real and not is_missing(value)
