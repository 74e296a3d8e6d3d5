"""The Ordinal Stochastic Dominance Learner."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from streamrules import arguments
from streamrules.data.values import display_order
from streamrules.jit.arrays import Floats, Ints
from streamrules.monotone.base import MonotoneClassifier
from streamrules.ordinal import dominance
from streamrules.ordinal.ordering import DirectionsSetting, OrderSetting

_HALF_TOLERANCE = 1e-9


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
        arguments.one_of("variant", self.variant, "plain", "balanced", "double_balanced")
        arguments.number("interpolation", self.interpolation, 0, 1)
        arguments.one_of("prediction", self.prediction, "median", "mean")

    def _fit(self, values: Floats, grades: Ints) -> None:
        rows, counts = dominance.distinct_with_counts(values, grades, len(self.class_order_))
        self._points = self._oriented(rows)
        self._at_most = counts.cumsum(axis=1)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return a column for each of `classes_`."""
        by_grade = np.diff(self._cumulative(self._numbers(X)), prepend=0).clip(0, 1)
        return by_grade[:, display_order(self.class_order_.tolist())]

    def _grades(self, values: Floats) -> Ints:
        cumulative = self._cumulative(values)
        if self.prediction == "mean":
            return np.asarray((1 - cumulative).sum(1) + 0.5 + _HALF_TOLERANCE, np.int64)
        reaches = (cumulative >= 0.5 - _HALF_TOLERANCE).argmax(axis=1)
        passes = (cumulative > 0.5 + _HALF_TOLERANCE).argmax(axis=1)
        return np.asarray((reaches + passes + 1) // 2)

    def _cumulative(self, values: Floats) -> Floats:
        """Return each row's chance of being at most each grade."""
        points = self._oriented(values)
        cumulative = dominance.in_slices(self._interpolate, points, len(self._points))
        cumulative[:, -1] = 1
        return cumulative

    def _interpolate(self, queries: Floats) -> Floats:
        under = dominance.below(self._points, queries).T
        over = dominance.below(queries, self._points)
        sizes = self._at_most[:, -1:]
        shares = (self._at_most / sizes).T
        from_below = np.column_stack([np.where(under, share, 1).min(axis=1) for share in shares])
        from_above = np.column_stack([np.where(over, share, 0).max(axis=1) for share in shares])
        weight = np.full(from_below.shape, float(self.interpolation))
        if self.variant != "plain":
            higher, lower = under @ (sizes - self._at_most), over @ self._at_most
            total, crossed = np.maximum(higher + lower, 1), from_below < from_above
            if self.variant == "double_balanced":
                weight = np.where(higher + lower > 0, lower / total, weight)
            weight = np.where(crossed, higher / total, weight)
        return np.asarray(weight * from_below + (1 - weight) * from_above)
