"""Converting ordered features and labels to numbers, and ranges back to conditions."""

import bisect
import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.ranges import is_range, number_for
from streamrules.data.values import FeatureName, Label
from streamrules.errors import InputError, listing, unknown
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.kernels.binning import bin_edges, checked_bins
from streamrules.ordinal import dominance, ordering
from streamrules.ordinal.ordering import is_auto
from streamrules.pickling import picklable
from streamrules.rules import Condition, Operator

MAX_AUTO_CLASSES = 14


@picklable
@dataclass(frozen=True)
class Scale:
    """How one feature is turned into numbers. Its categories, if any, count from 0."""

    name: FeatureName
    categories: tuple[Hashable, ...] | None = None
    nominal: bool = False

    def numbers(self, column: pd.Series) -> Floats:
        """Return a column of categories as numbers. An unseen nominal category becomes -1."""
        categories = self.categories or ()
        codes = _positions(column, categories)
        if not self.nominal and all(map(is_range, categories)):  # An unseen one has a place too.
            uppers = [number_for(str(category)) for category in categories[:-1]]
            ranges = filter(is_range, set(column))
            ranks = {cell: bisect.bisect_left(uppers, number_for(cell)) for cell in ranges}
            codes = np.array([ranks.get(cell, -1) for cell in column], np.int64)
        unseen = column[(codes < 0) & column.notna()]
        if len(unseen) and not self.nominal:
            raise unknown(f"category of {self.name!r}:", unseen.iloc[0], categories)
        return np.where(column.isna(), np.nan, codes)

    def between(self, low: float, high: float, *, above: bool = False) -> list[Condition]:
        """Describe `low <= value <= high`; with `above`, `low` itself is left out."""
        if self.categories is not None:
            if (low, high) == (-np.inf, np.inf):
                return []
            ranks = np.arange(len(self.categories))
            return [self.among((ranks > low if above else ranks >= low) & (ranks <= high))]
        bounds = [(Operator.ABOVE if above else Operator.AT_LEAST, low), (Operator.AT_MOST, high)]
        return [Condition(self.name, op, float(end)) for op, end in bounds if np.isfinite(end)]

    def among(self, chosen: Flags) -> Condition:
        """Describe having one of the chosen categories."""
        values = tuple(itertools.compress(self.categories or (), chosen))
        if len(values) == 1:
            return Condition(self.name, Operator.EQUALS, values[0])
        return Condition(self.name, Operator.ONE_OF, values)


def scales_of(X: pd.DataFrame) -> list[Scale]:
    """Return the scale of each column, be it numbers, ranges, text or pandas' categories."""
    scales = []
    for name, column in X.items():
        cells = column.dropna().unique().tolist()
        if cells and all(map(is_range, cells)):
            ranges: list[str] = sorted(map(str, cells), key=number_for)
            scales.append(Scale(name, tuple(ranges)))
        elif isinstance(column.dtype, pd.CategoricalDtype):
            categories = tuple(column.cat.categories.tolist())
            scales.append(Scale(name, categories, nominal=not column.cat.ordered))
        elif any(isinstance(cell, str) for cell in cells):
            scales.append(Scale(name, tuple(cells), nominal=True))
        else:
            scales.append(Scale(name))
    return scales


def _positions(cells: pd.Series | NDArray[Any], known: Sequence[Hashable]) -> Ints:
    """Return the position of each cell among the known values, or -1."""
    positions = pd.Index(list(known), dtype=object).get_indexer(pd.Index(cells, dtype=object))
    return np.asarray(positions, np.int64)


def as_numbers(X: pd.DataFrame, scales: Sequence[Scale]) -> pd.DataFrame:
    """Replace the categories in a table by their numbers."""
    numbers = X.copy(deep=False)
    for position, scale in enumerate(scales):
        if scale.categories is not None:
            numbers.isetitem(position, scale.numbers(X.iloc[:, position]))
    return numbers


def grades_of(y: NDArray[Any], classes: Sequence[Label]) -> Ints:
    """Return each label's grade: its position among the classes, 0 being the lowest."""
    grades = _positions(y, classes)
    if (grades < 0).any():
        unseen = y[grades < 0].tolist()[0]
        raise InputError(f"label {unseen!r} is not in class_order: {listing(classes)}")
    return grades


def declared_order(y: object, class_order: ordering.OrderSetting) -> ordering.OrderSetting:
    """Return `class_order`, or else the order of `y` if it is an ordered categorical."""
    dtype = getattr(y, "dtype", None)
    if class_order is None and isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return dtype.categories.tolist()
    return class_order


def find_order(
    values: Floats,
    y: NDArray[Any],
    scales: Sequence[Scale],
    monotonic_cst: object,
    class_order: object,
) -> tuple[list[Label], Ints]:
    """Return the classes from lowest to highest, and each feature's direction."""
    directions = _stated_directions(scales, None if is_auto(monotonic_cst) else monotonic_cst)
    if is_auto(class_order):
        classes = _least_clashing(dominance.oriented(values, directions), y)
    elif class_order is None:
        ordering.refuse_text_labels(pd.unique(y))
        classes = np.unique(y).tolist()
    else:
        classes = ordering.checked_class_order(class_order) or []
    if is_auto(monotonic_cst):
        ranks = pd.DataFrame(np.column_stack([values, grades_of(y, classes)])).rank().to_numpy()
        ranks = ranks - ranks.mean(axis=0)
        directions = directions * np.where(ranks[:, -1] @ ranks[:, :-1] < 0, -1, 1)
    return classes, directions


def _stated_directions(scales: Sequence[Scale], monotonic_cst: object) -> Ints:
    names = [scale.name for scale in scales]
    stated = ordering.checked_directions(1 if monotonic_cst is None else monotonic_cst)
    directions = ordering.by_name(stated, names)
    for name in directions:
        if name not in names:
            raise unknown("feature in monotonic_cst", name, names)
    for scale in scales:
        if scale.nominal and directions.pop(scale.name, 0) and not isinstance(stated, int):
            raise ordering.unordered_feature(scale.name)
    return np.array([directions.get(name, 0) for name in names], np.int64)


def _least_clashing(points: Floats, y: NDArray[Any]) -> list[Label]:
    """Search all orders of the classes, by dynamic programming over subsets."""
    codes, labels = pd.factorize(y)
    if len(labels) > MAX_AUTO_CLASSES:
        raise InputError(f'class_order="auto" handles at most {MAX_AUTO_CLASSES} classes')
    points, counts = dominance.distinct_with_counts(points, codes, len(labels))
    pairs = np.zeros((len(labels), len(labels)))  # [class of the lower row, class of the upper]
    for part in dominance.slices(len(points), len(points)):
        pairs += counts[part].T @ (dominance.below(points[part], points) @ counts)
    cost = pairs.tolist()
    best: dict[tuple[int, ...], tuple[float, tuple[int, ...]]] = {(): (0.0, ())}
    for size in range(1, len(labels) + 1):
        for subset in itertools.combinations(range(len(labels)), size):
            options = []
            for top in subset:
                clashes, order = best[tuple(c for c in subset if c != top)]
                options.append((clashes + sum(cost[top][c] for c in order), (*order, top)))
            best[subset] = min(options)
    return [labels.tolist()[c] for c in best[tuple(range(len(labels)))][1]]


def balanced_classes(values: Iterable[float], n_classes: int) -> Ints:
    """Bin a numeric target into classes 0, 1, ... that are as equal in size as ties allow.

    >>> balanced_classes([5, 1, 9, 3, 7, 100], 3).tolist()
    [1, 0, 2, 0, 1, 2]
    """
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(np.float64)
    if not np.isfinite(numbers).all():
        raise InputError("a target must be finite numbers throughout to be binned")
    return bin_edges(numbers, checked_bins(n_classes), "quantile").searchsorted(numbers)
