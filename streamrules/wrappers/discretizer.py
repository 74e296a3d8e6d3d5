"""A transformer that replaces numbers by their ranges."""

import dataclasses
import math
import numbers
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from river import base, compose

from streamrules import arguments
from streamrules.base.guarded import Guarded, locked_arguments
from streamrules.base.modelfile import Savable
from streamrules.data.block import Block, Categorical, Column, not_missing
from streamrules.data.float32 import cut_reaching, reach
from streamrules.data.meaning import as_number, is_gap, quantity, spells_amount
from streamrules.data.ranges import Edges, Range, Unplaced, holding, ranges_between
from streamrules.data.schema import MAX_CATEGORIES
from streamrules.data.values import FeatureName, Row, is_missing
from streamrules.errors import InputError, listing
from streamrules.jit import objects
from streamrules.jit.compiling import direct, kernel
from streamrules.jit.objects import Object
from streamrules.kernels.binning import bin_edges, checked_binning, checked_bins
from streamrules.logs.schedule import Batch
from streamrules.streams.overrides import is_overridden
from streamrules.wrappers.pipeline import DirectPipeline

_LEFT_OUT = object()


@locked_arguments
class Discretizer(Savable, Guarded, base.MiniBatchTransformer):
    """Replaces each number by its range, which equals text such as `"(2, 4]"` and has an order.

    The edges are placed after the first `warmup` rows. Until then a number's range is
    `"(-inf, inf)"`; a pipeline's learner then learns those rows again, with their real ranges.
    The numbers of a feature that had none in the warm-up are left out. Text and booleans pass
    through.

    Parameters
    ----------
    bins, binning
        `bins` ranges of equal frequency (`"quantile"`) or width (`"uniform"`).
    warmup
        The number of rows from which the edges are taken.
    edges
        The rising edges of some features, by name. These need no warm-up.

    References
    ----------
    Dougherty, Kohavi and Sahami, "Supervised and Unsupervised Discretization of Continuous
    Features", 1995.

    Examples
    --------
    >>> discretizer = Discretizer(bins=3, warmup=6)
    >>> for age in [18, 25, 33, 47, 52, 70]:
    ...     discretizer.learn_one({"age": age})
    >>> discretizer.transform_one({"age": 41, "job": "cook"}), discretizer.edges_
    ({'age': '(30, 50]', 'job': 'cook'}, {'age': [30.0, 50.0]})
    """

    _saved_attributes = ("_rows", "_held", "_edges", "_scales")
    _last_attribute = "_edges"

    def __init__(
        self,
        *,
        bins: int = 10,
        binning: str = "quantile",
        warmup: int = 600,
        edges: Edges | None = None,
    ) -> None:
        self.bins = checked_bins(bins)
        self.binning = checked_binning(binning)
        self.warmup = arguments.whole("warmup", warmup, 1)
        self.edges = None if edges is None else _checked_edges(edges)
        self._rows = 0
        self._held: dict[FeatureName, list[float]] = {}
        self._edges = dict(self.edges or {})
        self._scales = _scales(self._edges)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"warmup": 20}

    @property
    def edges_(self) -> dict[FeatureName, list[float]]:
        """The edges in use, by feature."""
        with self._lock:
            self._recover()
            return {name: list(edges) for name, edges in self._edges.items()}

    @property
    def awaits_edges(self) -> bool:
        """Whether its warm-up has yet to end."""
        return self._rows < self.warmup

    @property
    def _warming_up(self) -> bool:
        return bool(self._held.keys() - self._edges.keys())

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"bins", "binning"} if self.awaits_edges else set()

    def _has_learned(self) -> bool:
        return self._rows > 0

    def __or__(self, other: Any) -> compose.Pipeline:
        later = other.steps.items() if issubclass(type(other), compose.Pipeline) else [other]
        return DirectPipeline(self, *later)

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
            given = self.edges or {}
            edges = {name: self._cuts(values) for name, values in self._held.items()} | given
            if unmet := [name for name in given if name not in self._held]:
                self._warnings.append(f"edges names {listing(unmet)}, of which no row had a number")
            if constant := [name for name, cuts in edges.items() if not cuts]:
                self._warnings.append(
                    f"{listing(constant)} did not vary in the first {self.warmup:,} rows, so each "
                    "has one range; give edges or a longer warmup"
                )
            vars(self).update(_edges=edges, _scales=_scales(edges), _held={})

    def _cuts(self, values: list[float]) -> list[float]:
        edges = bin_edges(np.array(values, float), self.bins, self.binning)
        return [cut_reaching(edge) for edge in edges.tolist()]

    def transform_one(self, x: Row) -> dict[Any, Any]:
        """Return a row with its range in place of each number."""
        if self._undo:
            with self._lock:
                self._recover()
        row = dict(x)
        if direct[_place_floats](row, self._scales, float):
            return row
        cells = ((name, self._transform_cell(name, value)) for name, value in row.items())
        return {name: cell for name, cell in cells if cell is not _LEFT_OUT}

    def _transform_cell(self, name: FeatureName, value: Any) -> object:
        if type(value) is Range:  # The kernel has placed it.
            return value
        if name in self._scales and isinstance(value, str):
            value = quantity(value, "") if is_gap(value) or spells_amount(value) else value
        if not _is_number(value):
            return value
        if name in self._scales:
            return holding(self._scales[name][1], float(value))
        return Unplaced.of(name, float(value)) if self.awaits_edges else _LEFT_OUT

    def learn_many(self, X: Any) -> None:
        """Note the numbers in as many of a table's rows as the warm-up still needs."""
        from streamrules.data import tables

        wanted = tables.as_frame(X).iloc[: max(self.warmup - self._rows, 0)]
        for x in tables.block_from(wanted).features():
            self.learn_one(x)

    def transform_many(self, X: Any) -> Any:
        """Return a pandas DataFrame of the rows as `transform_one` would give them."""
        import pandas as pd

        from streamrules.data import tables

        X = tables.as_frame(X)
        block = tables.block_from(X)
        if self.awaits_edges or is_overridden(self, "transform_one"):
            return pd.DataFrame(map(self.transform_one, block.features()), X.index, dtype=object)
        columns = self.transform_block(block).columns
        # As pandas' own type of text, a range would forget all but its text.
        cells = {name: column.tolist() for name, column in columns.items()}
        return pd.DataFrame(cells, X.index, dtype=object)

    def transform_batch(self, batch: Batch) -> Batch:
        """Transform a batch that comes after the warm-up."""
        test = self.transform_block(batch.test)
        train = test if batch.train is batch.test else self.transform_block(batch.train)
        return batch._replace(test=test, train=train)

    def transform_block(self, block: Block) -> Block:
        """Return a block's rows as `transform_one` would give them after the warm-up."""
        with self._lock:
            self._recover()
            columns = {
                name: self._ranges(name, column)
                for name, column in block.columns.items()
                if name in self._scales or isinstance(column, Categorical)
            }
        return dataclasses.replace(block, columns=columns)

    def _ranges(self, name: FeatureName, cells: Column) -> Column:
        if isinstance(cells, Categorical):
            named = [self._transform_cell(name, value) for value in cells.values]
            return cells.recoded([None if c is _LEFT_OUT or is_missing(c) else c for c in named])
        bounds, ranges = self._scales[name]
        codes = np.where(not_missing(cells), np.frombuffer(bounds).searchsorted(cells), -1)
        return Categorical(codes, ranges)

    def _to_saved(self) -> dict[str, Any]:
        state = self.__getstate__()
        learned = {name: state[f"_{name}"] for name in ("rows", "held", "edges")}
        return {"arguments": self._arguments(), **learned}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        model = cls(**saved["arguments"])
        model._rows, model._held, model._edges = saved["rows"], saved["held"], saved["edges"]
        model._scales = _scales(model._edges)
        return model


def _scales(edges: Edges) -> dict[FeatureName, tuple[bytearray, tuple[Range, ...]]]:
    """Return for each feature the largest number of each range, as doubles, and the ranges."""
    ranges = ranges_between(edges)
    bounds = {name: array("d", [*map(reach, cuts), math.inf]) for name, cuts in edges.items()}
    return {name: (bytearray(bounds[name]), ranges[name]) for name in edges}


@kernel
def _place_floats(row: Object, scales: Object, float_class: Object) -> bool:
    """Put their ranges in place of the floats that have edges. Say if there were no other cells."""
    position, n_placed = 0, 0
    for _ in range(objects.size_of(row)):
        position, name, cell = objects.next_entry(row, position)
        scale = objects.look_up(scales, name)
        if objects.has_type(cell, float_class) and not objects.is_none(scale):
            number, place = objects.as_float(cell), 0
            for bound in objects.floats_in(objects.item_of(scale, 0)):
                place += bound < number
            if not np.isnan(number):
                objects.store(row, name, objects.item_of(objects.item_of(scale, 1), place))
                n_placed += 1
    return n_placed == objects.size_of(row)


def _checked_edges(edges: object) -> dict[FeatureName, list[float]]:
    if not isinstance(edges, Mapping):
        raise InputError(f"edges must be a dict such as {{'age': [18, 65]}}, not {edges!r}")
    checked = {}
    for name, cuts in edges.items():
        what = f"each of the edges of {name!r}"
        if isinstance(cuts, str) or not isinstance(cuts, Iterable):
            raise InputError(f"the edges of {name!r} must be a list of numbers, not {cuts!r}")
        # The outer ranges are open anyway, but those who know `pandas.cut` write their ends.
        cuts = [as_number(cut, what, "a number") for cut in cuts if cut not in (-np.inf, np.inf)]
        if not 0 < len(cuts) < MAX_CATEGORIES or not (np.diff([-np.inf, *cuts]) > 0).all():
            raise InputError(
                f"the edges of {name!r} must be 1 to {MAX_CATEGORIES - 1} rising numbers, not "
                f"{listing(cuts) or 'none'}"
            )
        checked[name] = cuts
    return checked


def _is_number(value: object) -> bool:
    if type(value) is float:
        return value == value
    real = isinstance(value, float | numbers.Real) and not isinstance(value, bool)
    return real and not is_missing(value)
