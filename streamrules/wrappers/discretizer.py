"""A transformer that replaces numbers by named ranges."""

import bisect
import functools
import numbers
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from river import base

from streamrules.core import arguments
from streamrules.core.kernels.binning import bin_edges, checked_binning, checked_bins
from streamrules.core.modelfile import Savable
from streamrules.core.schema import as_number
from streamrules.core.training.guarded import Guarded
from streamrules.core.training.locked_arguments import locked_arguments
from streamrules.rules.values import FeatureName, Row, is_missing, spell


@locked_arguments
class Discretizer(Savable, Guarded, base.Transformer):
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
        if self._rows < self.warmup or self._undo:
            self._update(self._hold, x)

    def _hold(self, x: Row) -> None:
        cells = {n: as_number(v, f"feature {n!r}") for n, v in x.items() if _is_number(v)}
        rows, lengths = self._rows, {name: len(values) for name, values in self._held.items()}

        def undo() -> None:
            self._rows, self._held = (
                rows,
                {name: self._held[name][:n] for name, n in lengths.items()},
            )

        if rows < self.warmup:  # Another thread may have ended the warm-up.
            self._undo = undo
            for name, value in cells.items():
                self._held.setdefault(name, []).append(value)
            self._rows += 1

    def _maintain(self) -> None:
        if self._held and self._rows >= self.warmup:
            self._edges = {
                name: bin_edges(np.array(values, float), self.bins, self.binning).tolist()
                for name, values in self._held.items()
            }
            self._held = {}

    def transform_one(self, x: Row) -> dict[Any, Any]:
        if self._undo:
            with self._lock:
                self._settle()
        result = {}
        for name, value in x.items():
            if not _is_number(value):
                result[name] = value
            elif (edges := self._edges.get(name)) is not None:
                position = bisect.bisect_left(edges, float(value))
                low = edges[position - 1] if position else None
                result[name] = _range_name(low, edges[position] if position < len(edges) else None)
        return result

    def _to_saved(self) -> dict[str, Any]:
        own = self.__getstate__()
        return {"arguments": self._arguments(), **{n[1:]: own[n] for n in self._saved_attributes}}

    @classmethod
    def _from_saved(cls, saved: dict[str, Any], version: int) -> Self:
        model = cls(**saved["arguments"])
        model._rows, model._held, model._edges = saved["rows"], saved["held"], saved["edges"]
        return model


@functools.lru_cache(maxsize=10_000)
def _range_name(low: float | None, high: float | None) -> str:
    start = "-inf" if low is None else spell(low)
    return f"({start}, inf)" if high is None else f"({start}, {spell(high)}]"


def _is_number(value: Any) -> bool:
    if type(value) is float:
        return value == value
    real = isinstance(value, float | numbers.Real) and not isinstance(value, bool)
    return real and not is_missing(value)
