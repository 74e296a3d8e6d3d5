"""What the monotone classifiers share."""

import abc
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from streamrules import arguments
from streamrules.data.values import display_order
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.jit.compiling import announcing, inlined, kernel
from streamrules.ordinal import dominance, scales
from streamrules.ordinal.ordering import DirectionsSetting, OrderSetting
from streamrules.pickling import picklable
from streamrules.rules import Condition, Distribution, Rule

Seed = int | np.random.RandomState | None


@picklable
class MonotoneClassifier(ClassifierMixin, BaseEstimator, abc.ABC):  # type: ignore[misc]
    """The base of the monotone classifiers, which see each class as a grade, counted from 0.

    Each is a dataclass of its arguments. It keeps scikit-learn's `repr`, and compares by identity.

    Parameters
    ----------
    monotonic_cst
        Per feature, by position or name: 1 if the class rises with it, -1 if it falls, and 0 if
        it has no order. None makes all increasing, except unordered categories. `"auto"` takes
        each direction from the rank correlation.
    class_order
        The classes from lowest to highest, or `"auto"` for the order with the fewest clashing
        pairs. Numbers and ordered categoricals need none.

    Attributes
    ----------
    class_order_
        The classes, lowest first.
    classes_
        The classes in sorted order, which scikit-learn's scorers assume.
    monotonic_cst_
        The direction of each feature.
    """

    monotonic_cst: DirectionsSetting
    class_order: OrderSetting

    def check_settings(self) -> None:
        """Refuse bad arguments. `fit` calls this, as scikit-learn's constructors may not."""

    @abc.abstractmethod
    def _fit(self, values: Floats, grades: Ints) -> None:
        """Learn from numbers and their grades."""

    @abc.abstractmethod
    def _grades(self, values: Floats) -> Ints:
        """Predict the grade of each row of numbers."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from complete rows."""
        self.check_settings()
        class_order = scales.declared_order(y, self.class_order)
        features = None
        if isinstance(X, pd.DataFrame):
            features = scales.scales_of(X)
            X = scales.as_numbers(X, features)
        values, labels = validate_data(self, X, y, dtype=np.float64)
        if class_order is None:
            check_classification_targets(labels)
        self._scales = features or [scales.Scale(f"x{i}") for i in range(values.shape[1])]
        with announcing():
            classes, self.monotonic_cst_ = scales.find_order(
                values, labels, self._scales, self.monotonic_cst, class_order
            )
            self.class_order_ = np.array(classes, object if labels.dtype == object else None)
            self.classes_ = self.class_order_[display_order(classes)]
            self._fit(values, scales.grades_of(labels, classes))
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class of each row."""
        return self.answer(self._numbers(X))[0]

    def answer(self, values: Floats) -> tuple[NDArray[Any], Floats | None]:
        """Return the classes and any probabilities for numbers on `scales_`, without checks."""
        return self.class_order_[self._grades(values)], None

    @property
    def scales_(self) -> list[scales.Scale]:
        """How each feature is turned into numbers."""
        return self._scales

    def _numbers(self, X: Any) -> Floats:
        check_is_fitted(self)
        if any(scale.categories for scale in self._scales):
            names = [scale.name for scale in self._scales]
            X = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=names)
            validate_data(self, X, reset=False, skip_check_array=True)
            X = scales.as_numbers(X, self._scales)
        values: Floats = validate_data(self, X, reset=False, dtype=np.float64, order="C")
        return values

    def _oriented(self, values: Floats) -> Floats:
        return dominance.oriented(values, self.monotonic_cst_)

    def _rule(self, conditions: Iterable[Condition], grade: int, support: float | None) -> Rule:
        certain = Distribution(tuple(float(i == grade) for i in range(len(self.class_order_))))
        return Rule(tuple(conditions), certain, support)


def check_seed(random_state: Seed) -> None:
    """Refuse a `random_state` that scikit-learn could not use."""
    if not isinstance(random_state, np.random.RandomState | None):
        arguments.whole("random_state", random_state, 0, 2**32 - 1)


@picklable
class Metric:
    """Squared distances, with numbers scaled by their range and nominal features 0 or 1 apart."""

    def __init__(self, values: Floats, features: list[scales.Scale]) -> None:
        spans = np.ptp(values, axis=0)
        self.spans = np.where(spans > 0, spans, np.inf)
        self.nominal = np.array([scale.nominal for scale in features])

    def between(self, first: Floats, second: Floats) -> Floats:
        """Return the squared distance of each of the first rows from each of the second."""
        out = np.empty((len(first), len(second)))
        first, second = np.ascontiguousarray(first), np.ascontiguousarray(second)
        _squared_distances(first, second, self.spans, self.nominal, out)
        return out


@inlined
def rounded(distance: float) -> float:
    """Round a squared distance, so that equal ones tie whatever the order of their terms."""
    return float(np.rint(min(distance, 1e280) * 1e12) / 1e12)


@inlined
def squared_distance(first: Floats, second: Floats, spans: Floats, nominal: Flags) -> float:
    """Return the squared distance of two rows, by the parts of a `Metric`."""
    total = 0.0
    for feature in range(len(first)):
        gap = first[feature] - second[feature]
        total += 1.0 * (gap != 0) if nominal[feature] else (gap / spans[feature]) ** 2
    return rounded(total)


@kernel
def _squared_distances(
    first: Floats, second: Floats, spans: Floats, nominal: Flags, out: Floats
) -> None:
    for i in range(len(first)):
        for j in range(len(second)):
            out[i, j] = squared_distance(first[i], second[j], spans, nominal)
