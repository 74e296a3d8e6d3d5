"""The Scorecard learner."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamrules.core import arguments
from streamrules.core.arrays import Doubles
from streamrules.core.learner import RuleLearner
from streamrules.learners.scorecard import classes, constants, describing, kernels
from streamrules.learners.scorecard.search import search
from streamrules.learners.scorecard.state import (
    LOGISTIC,
    State,
    empty_state,
    with_features,
)
from streamrules.rules import RuleSet
from streamrules.rules.values import FeatureName

MOST_RULES = 1_000
MOST_CONDITIONS = 16


class Scorecard(RuleLearner[State]):
    """A few dozen rules and slopes whose points add up, kept current by Kalman filters.

    The card is the whole model: the sum of the lines that apply to a row gives its probabilities.
    Points move with every row, and lines come and go every 400 rows.

    Parameters
    ----------
    max_rules
        The most lines on the card, besides the base.
    max_conditions
        The most conditions in a rule.
    steady
        Keep to the slowest filter. The card follows drift less quickly, but does not lean on the
        last few labels, which suits a card that is exported and left alone.
    nominal_attributes
        Features whose numbers are codes.

    References
    ----------
    The method is this project's own; docs/scorecard.md sets it out. It joins the terms of
    Friedman and Popescu, "Predictive Learning via Rule Ensembles" (2008), to the filter of Penny
    and Roberts, "Dynamic Logistic Regression" (1999).

    Examples
    --------
    >>> model = Scorecard()
    >>> for job in ["cook", "nurse", "pilot", "nurse"] * 50:
    ...     model.learn_one({"job": job}, "yes" if job == "pilot" else "no")
    >>> print(model.debug_one({"job": "pilot"}))
    base: yes -...
    IF job = pilot: yes +...
    Prediction: yes (yes ...%, no ...%)
    """

    _kernels = kernels.KERNELS

    def __init__(
        self,
        *,
        max_rules: int = 32,
        max_conditions: int = 3,
        steady: bool = False,
        nominal_attributes: Iterable[FeatureName] | None = None,
    ) -> None:
        super().__init__(nominal_attributes)
        self.max_rules = arguments.whole("max_rules", max_rules, 1, MOST_RULES)
        self.max_conditions = arguments.whole("max_conditions", max_conditions, 1, MOST_CONDITIONS)
        self.steady = arguments.flag("steady", steady)
        speeds = constants.SPEEDS[:1] if steady else constants.SPEEDS
        self._state = empty_state(self.max_rules, self.max_conditions, speeds, LOGISTIC)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"max_rules": 2, "max_conditions": 1, "steady": True}

    @property
    def n_rules(self) -> int:
        clock = self._state.card.clock[0]
        return int(clock["used"] - 1 - clock["cutoffs"])

    def _grow(self) -> None:
        state, count = self._state, self._n_features
        if count > len(state.bins.features):
            categorical, by_name = (
                self._schema.is_categorical(count),
                self._schema.columns_by_name(count),
            )
            state = with_features(state, categorical, np.zeros(count, np.int64), by_name)
        if self._n_classes > state.card.clock["classes"][0]:
            state = state._replace(card=classes.with_classes(state.card, self._n_classes))
        self._state = state

    def _upkeep(self) -> None:
        search(self._state, self.max_rules)

    def _describe(self, row: Doubles | None) -> RuleSet:
        card = self._state.card
        return describing.rule_set(card, describing.word_terms(card, self._schema), self.classes)
