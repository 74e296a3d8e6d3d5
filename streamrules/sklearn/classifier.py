"""The card for classes, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from streamrules.data.meaning import is_blank, meaning, position_of
from streamrules.jit.arrays import Floats
from streamrules.learners.scorecard.scorecard import Scorecard
from streamrules.sklearn.base import CardEstimator


class CardClassifier(ClassifierMixin, CardEstimator):  # type: ignore[misc]
    """A card of points, searched for on a whole table until it stops improving.

    It is the fit of `Scorecard.freeze`. Missing values and categories need no preparation.

    Parameters
    ----------
    max_rules, max_conditions, monotonic_cst, class_order, pinned, nominal_attributes
        As for `Scorecard`. With `monotonic_cst`, the classes rise in sorted order by default. A
        number in `nominal_attributes` is a column's position.
    lines
        If given, the card is one page of at most so many lines, as `fit_card` makes them. It then
        takes two classes, and `max_rules` and `max_conditions` play no part.

    Attributes
    ----------
    card_
        The `RuleSet`, which `rules()` also returns.

    References
    ----------
    The method is this project's own; docs/scorecard.md sets it out. Its terms are those of
    Friedman and Popescu, "Predictive Learning via Rule Ensembles", 2008.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"job": ["cook", "nurse", "pilot", "nurse"] * 50})
    >>> model = CardClassifier().fit(X, X["job"] == "pilot")
    >>> model.predict(X[:3]).tolist(), str(model.rules()[0])
    ([False, False, True], 'IF job = pilot')
    """

    def __init__(
        self,
        *,
        max_rules: int = 32,
        max_conditions: int = 3,
        monotonic_cst: Any = None,
        class_order: Any = None,
        pinned: Any = None,
        nominal_attributes: Any = None,
        lines: int | None = None,
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.monotonic_cst = monotonic_cst
        self.class_order = class_order
        self.pinned = pinned
        self.nominal_attributes = nominal_attributes
        self.lines = lines

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.lines is None
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the card. Whole weights count as so many rows; others are relative."""
        X, y = self._table(X, reset=True), self._target(y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        order = self.class_order
        if order is None and self.monotonic_cst is not None and len(self.classes_) > 1:
            order = self.classes_.tolist()
        if (labels := self._labels()) != self.classes_.tolist():
            renamed = dict(zip(self.classes_.tolist(), labels, strict=True))
            y = [renamed[label] for label in y.tolist()]
            order = None if order is None else [renamed.get(label, label) for label in order]
        self._fit(Scorecard, X, y, sample_weight, class_order=order)
        return self

    def _labels(self) -> list[Any]:
        """Return `classes_` as the card has them: in quotes, if it could not tell them apart."""
        classes = self.classes_.tolist()
        if len({meaning(own) for own in classes if not is_blank(own)}) == len(classes):
            return list(classes)
        return [f'"{label}"' for label in classes]

    def predict_proba(self, X: Any) -> Floats:
        """Return a column of probabilities for each of `classes_`."""
        table = self._table(X)
        shares = self.card_.predict_proba_many(table).to_numpy()
        # A class whose rows all have weight 0 was never learned.
        places = [position_of(label, self.card_.classes) for label in self._labels()]
        return np.column_stack(
            [np.zeros(len(table)) if i is None else shares[:, i] for i in places]
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class, or of ordered classes the median."""
        table = self._table(X)
        codes, found = pd.factorize(self.card_.predict_many(table))
        known = self._labels()
        places = np.array([position_of(label, known) for label in found.tolist()])
        labels: NDArray[Any] = self.classes_[places[codes]]
        return labels
