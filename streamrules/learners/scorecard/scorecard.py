"""`Scorecard`: a card of points for classes, which learns from each row."""

import copy
from collections.abc import Iterable
from typing import Any

from streamrules.base.guarded import locked_arguments
from streamrules.base.learner import RuleLearner
from streamrules.data.values import FeatureName, Label, display_order
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import maintenance
from streamrules.learners.scorecard.arrays import CardArrays, CardState
from streamrules.learners.scorecard.learner import CardLearner
from streamrules.ordinal import ordering


@locked_arguments
class Scorecard(CardLearner, RuleLearner[CardState]):
    """A few dozen rules and slopes whose points add up, kept current by Kalman filters.

    The card is the whole model: the sum of the lines that apply to a row gives its probabilities.
    Points move with every row, and lines come and go now and then. They blend what has held over
    the whole past with what the latest rows say, as far as that has proved useful.

    Parameters
    ----------
    max_rules
        The most lines on the card, besides the base.
    max_conditions
        The most conditions in a rule.
    monotonic_cst
        1 for a feature that must never lower the class, -1 for one that must never raise it, and 0
        for a free one: a dict by name, a list in the order of the first row, or one number for
        all numeric features. The guarantee holds after every row.
    class_order
        The classes from lowest to highest. The card then has one score, with cut-offs between the
        classes, and predicts the median class. With `monotonic_cst`, numbers and booleans have
        their natural order by default.
    steady
        Keep to the slowest filter and the lasting member. The card follows drift less quickly,
        but does not lean on the last few labels.
    horizon
        About how many labels are learned between a row's being asked and its own label. By
        default our evaluators and `live` find that out; elsewhere it is 0, for instant labels.
    pinned
        Rules that stay on the card and get learned points, each a list of conditions. A condition
        is a `Condition`, or a list such as `["age", ">", 60]`. They count towards `max_rules`.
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

    _saved_attributes = ("_ordered",)

    def __init__(
        self,
        *,
        max_rules: int = 32,
        max_conditions: int = 3,
        monotonic_cst: ordering.Directions | None = None,
        class_order: Iterable[Label] | None = None,
        steady: bool = False,
        horizon: int | None = None,
        pinned: Any = None,
        nominal_attributes: Iterable[FeatureName] | None = None,
    ) -> None:
        self.class_order = ordering.checked_class_order(class_order)
        super().__init__(nominal_attributes, self.class_order)
        self._ordered = class_order is not None or monotonic_cst is not None
        link = c.ORDINAL if self._ordered else c.LOGISTIC
        self._set_up(link, max_rules, max_conditions, monotonic_cst, steady, horizon, pinned)

    def _check_labels(self, labels: list[Label]) -> None:
        if self._ordered and self.class_order is None:
            ordering.refuse_text_labels(labels)

    def _with_classes(self, card: CardArrays) -> CardArrays:
        if not self._ordered:
            return super()._with_classes(card)
        ranked = range(self._n_classes) if self.class_order else display_order(self.classes)
        return maintenance.with_grades(copy.deepcopy(card), list(ranked))
