"""The card for a number, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from streamrules.jit.arrays import Floats
from streamrules.learners.scorecard.regressor import ScorecardRegressor
from streamrules.sklearn.base import CardEstimator


class CardRegressor(RegressorMixin, CardEstimator):  # type: ignore[misc]
    """A card in the target's own units, searched for on a whole table until it stops improving.

    It is the fit of `ScorecardRegressor.freeze`, with the arguments that do not concern time.
    With `lines`, it is one page of at most so many lines, as `fit_card` makes them.

    References
    ----------
    The method is this project's own; docs/scorecard.md sets it out. Its terms are those of
    Friedman and Popescu, "Predictive Learning via Rule Ensembles", 2008.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"job": ["cook", "nurse", "pilot", "nurse"] * 50})
    >>> pay = np.where(X["job"] == "pilot", 90, 40)
    >>> CardRegressor().fit(X, pay).predict(X[:3]).round().tolist()
    [40.0, 40.0, 90.0]
    """

    def __init__(
        self,
        *,
        max_rules: int = 32,
        max_conditions: int = 3,
        monotonic_cst: Any = None,
        pinned: Any = None,
        nominal_attributes: Any = None,
        lines: int | None = None,
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.monotonic_cst = monotonic_cst
        self.pinned = pinned
        self.nominal_attributes = nominal_attributes
        self.lines = lines

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the card. Whole weights count as so many rows; others are relative."""
        self._fit(ScorecardRegressor, self._table(X, reset=True), self._target(y), sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the card's total for each row."""
        table = self._table(X)
        return self.card_.predict_many(table).to_numpy(np.float64)
