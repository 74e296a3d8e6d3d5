"""The Ordinal Stochastic Dominance Learner."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamrules import arguments
from streamrules.data.values import display_order
from streamrules.jit.arrays import Floats, Ints
from streamrules.jit.compiling import inlined, kernel
from streamrules.monotone.base import MonotoneClassifier
from streamrules.ordinal import dominance
from streamrules.ordinal.ordering import DirectionsSetting, OrderSetting

_HALF_TOLERANCE = 1e-9
_VARIANTS = ("plain", "balanced", "double_balanced")
_BALANCED, _DOUBLE_BALANCED = 1, 2


@dataclass(kw_only=True, eq=False, repr=False)
class OSDL(MonotoneClassifier):
    """The Ordinal Stochastic Dominance Learner: between the rows below a query and those above.

    The prediction is the median of the interpolated distribution, or its rounded mean, and is
    monotone. It need not be the most probable class.

    Parameters
    ----------
    variant
        `"plain"` always mixes the two bounds by `interpolation`. `"balanced"` weighs them by their
        numbers of rows where they cross, and `"double_balanced"` also where they do not.
    interpolation
        The weight of the bound from the rows below.
    prediction
        `"median"` or `"mean"`.
    monotonic_cst, class_order
        The direction of each feature, and the classes from the lowest. See docs/monotone.md.

    References
    ----------
    Lievens, De Baets and Cao-Van, "A Probabilistic Framework for the Design of Instance-Based
    Supervised Ranking Algorithms in an Ordinal Setting", 2008.

    Examples
    --------
    >>> model = OSDL(class_order=["low", "high"]).fit([[1], [3]], ["low", "high"])
    >>> model.classes_.tolist(), model.predict_proba([[0], [2], [4]]).tolist()
    (['high', 'low'], [[0.0, 1.0], [0.5, 0.5], [1.0, 0.0]])
    """

    variant: str = "plain"
    interpolation: float = 0.5
    prediction: str = "median"
    monotonic_cst: DirectionsSetting = None
    class_order: OrderSetting = None

    def check_settings(self) -> None:
        arguments.one_of("variant", self.variant, *_VARIANTS)
        arguments.number("interpolation", self.interpolation, 0, 1)
        arguments.one_of("prediction", self.prediction, "median", "mean")

    def _fit(self, values: Floats, grades: Ints) -> None:
        rows, counts = dominance.distinct_with_counts(values, grades, len(self.class_order_))
        self._points = self._oriented(rows)
        self._at_most = counts.cumsum(axis=1)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return a column for each of `classes_`."""
        return self.answer(self._numbers(X))[1]

    def answer(self, values: Floats) -> tuple[NDArray[Any], Floats]:
        grades, by_grade = self._grades_and_shares(values)
        order = display_order(self.class_order_.tolist())
        return self.class_order_[grades], by_grade.take(order, axis=1)

    def _grades(self, values: Floats) -> Ints:
        return self._grades_and_shares(values)[0]

    def _grades_and_shares(self, values: Floats) -> tuple[Ints, Floats]:
        queries, n_grades = self._oriented(values), len(self.class_order_)
        grades, shares = np.empty(len(values), np.int64), np.empty((len(values), n_grades))
        method = _VARIANTS.index(self.variant), float(self.interpolation), self.prediction == "mean"
        scratch = np.empty((4, n_grades))
        _predict(queries, self._points, self._at_most, *method, scratch, grades, shares)
        return grades, shares


@inlined
def _bound(query: Floats, points: Floats, at_most: Floats, bounds: Floats) -> None:
    """Write four lines, each with a number for each grade.

    They are the least chance of at most that grade among the rows below the query, the greatest
    among those above it, the rows below with a higher grade, and those above with none higher.
    """
    for grade in range(bounds.shape[1]):
        bounds[0, grade], bounds[1, grade], bounds[2, grade], bounds[3, grade] = 1.0, 0.0, 0.0, 0.0
    for point in range(len(points)):
        is_below = is_above = True
        for feature in range(len(query)):
            is_below &= points[point, feature] <= query[feature]
            is_above &= points[point, feature] >= query[feature]
        for grade in range(bounds.shape[1] if is_below or is_above else 0):
            count, size = at_most[point, grade], at_most[point, -1]
            if is_below:
                bounds[0, grade] = min(bounds[0, grade], count / size)
                bounds[2, grade] += size - count
            if is_above:
                bounds[1, grade] = max(bounds[1, grade], count / size)
                bounds[3, grade] += count


@inlined
def _chance_of_at_most(bounds: Floats, grade: int, variant: int, weight: float) -> float:
    from_below, from_above = bounds[0, grade], bounds[1, grade]
    n_higher, n_lower = bounds[2, grade], bounds[3, grade]
    if variant >= _BALANCED and from_below < from_above:
        weight = n_higher / (n_higher + n_lower)
    elif variant == _DOUBLE_BALANCED and n_higher + n_lower > 0:
        weight = n_lower / (n_higher + n_lower)
    return float(weight * from_below + (1 - weight) * from_above)


@kernel
def _predict(
    queries: Floats,
    points: Floats,
    at_most: Floats,
    variant: int,
    weight: float,
    by_mean: bool,
    bounds: Floats,
    grades: Ints,
    shares: Floats,
) -> None:
    """Write each query's grade, and the probability of each grade."""
    top = shares.shape[1] - 1
    for row in range(len(queries)):
        _bound(queries[row], points, at_most, bounds)
        previous, mean, reaches_half, passes_half = 0.0, 0.0, top, top
        for grade in range(top + 1):
            chance = 1.0 if grade == top else _chance_of_at_most(bounds, grade, variant, weight)
            shares[row, grade] = min(max(chance - previous, 0.0), 1.0)
            previous, mean = chance, mean + (1 - chance)
            if chance >= 0.5 - _HALF_TOLERANCE:
                reaches_half = min(reaches_half, grade)
            if chance > 0.5 + _HALF_TOLERANCE:
                passes_half = min(passes_half, grade)
        median = (reaches_half + passes_half + 1) // 2
        grades[row] = int(mean + 0.5 + _HALF_TOLERANCE) if by_mean else median
