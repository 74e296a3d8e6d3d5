"""`ScorecardRegressor`: the Scorecard for a numeric target."""

import math
from collections.abc import Iterable
from typing import Any

from streamrules import arguments
from streamrules.base.guarded import locked_arguments
from streamrules.base.learner import RuleRegressor
from streamrules.data.block import LEVEL
from streamrules.data.values import FeatureName, Label, Row
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import numeric
from streamrules.learners.scorecard.arrays import CardState
from streamrules.learners.scorecard.learner import CardLearner
from streamrules.ordinal.ordering import Directions
from streamrules.rules import RuleSet


@locked_arguments
class ScorecardRegressor(CardLearner, RuleRegressor[CardState]):
    """A card whose points are in the target's own units, and add up to the prediction.

    It is `Scorecard` with an identity link and a squared loss, and may also have a slope within a
    rule. Its prediction intervals come from the errors that it has made on its latest rows.

    Parameters
    ----------
    max_rules, max_conditions, steady, horizon, pinned, nominal_attributes
        As for `Scorecard`.
    monotonic_cst
        1 for a feature that must never lower the prediction, -1 for one that must never raise it,
        and 0 for a free one: a dict by name, a list, or one number for all numeric features.

    References
    ----------
    The method is this project's own; docs/scorecard.md sets it out. It joins the terms of
    Friedman and Popescu, "Predictive Learning via Rule Ensembles" (2008), to the filter of Kalman,
    "A New Approach to Linear Filtering and Prediction Problems" (1960).

    Examples
    --------
    >>> model = ScorecardRegressor()
    >>> for hour in [3, 8, 12, 22] * 200:
    ...     model.learn_one({"rush": hour == 8}, 500.0 if hour == 8 else 190.0)
    >>> round(model.predict_one({"rush": True})), round(model.predict_one({"rush": False}))
    (500, 190)
    """

    def __init__(
        self,
        *,
        max_rules: int = 32,
        max_conditions: int = 3,
        monotonic_cst: Directions | None = None,
        steady: bool = False,
        horizon: int | None = None,
        pinned: Any = None,
        nominal_attributes: Iterable[FeatureName] | None = None,
    ) -> None:
        super().__init__(nominal_attributes)
        self._set_up(c.IDENTITY, max_rules, max_conditions, monotonic_cst, steady, horizon, pinned)

    def predict_interval_one(self, x: Row, level: float = LEVEL) -> tuple[float, float]:
        """Return the ends between which this share of targets should lie.

        They are infinite for the first 30 rows. Beyond a level of 0.99 they rest on few errors.
        """
        level = arguments.number("level", level, 0, 1, above=True)
        with self._lock:
            prediction, _, _, usual = self._estimate(x)
            ends = numeric.interval_ends(self._state, level)
            low, high = (prediction + usual * end for end in ends)
            if self._state.card.counters["signs"][0] == c.NONE_NEGATIVE:
                low, high = max(low, 0.0), max(high, 0.0)
        return (-math.inf, math.inf) if math.isnan(low) else (low, high)

    def _known_classes(self) -> tuple[Label, ...]:
        return ()

    def _maintain(self) -> None:
        counters = self._state.card.counters[0]
        if counters["rows"] >= counters["next_search"]:
            self._state = numeric.with_fresh_units(self._state)
            super()._maintain()

    def _revise(self, state: CardState) -> None:
        numeric.note_signs(state)
        numeric.calibrate_intervals(state)
        super()._revise(state)

    def _frozen(self, state: CardState) -> RuleSet:
        numeric.prepare_freezing(state)
        return super()._frozen(state)
