"""A classifier and a regressor that check a table as scikit-learn does, and fit a card to it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import Tags, assert_all_finite, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from streamrules import arguments
from streamrules.data import tables
from streamrules.data.block import Block, as_categorical
from streamrules.data.meaning import as_code, is_blank, meaning, position_of
from streamrules.data.values import FeatureName, Label
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError, listing, unknown
from streamrules.jit.arrays import Floats
from streamrules.learners.page import fitting
from streamrules.learners.scorecard.learner import CardLearner
from streamrules.learners.scorecard.regressor import ScorecardRegressor
from streamrules.learners.scorecard.scorecard import Scorecard
from streamrules.logs.recipe import NO_RECIPE
from streamrules.ordinal.ordering import Directions
from streamrules.pickling import picklable
from streamrules.rules import RuleSet


@picklable
class CardEstimator(BaseEstimator):  # type: ignore[misc]
    """Fits a frozen card to a table. Text, booleans and `category` columns are categories."""

    lines: int | None
    monotonic_cst: Directions | None
    nominal_attributes: Iterable[FeatureName] | None
    pinned: Any
    card_: RuleSet

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def rules(self) -> RuleSet:
        """Return the fitted card, which prints, explains and exports itself."""
        check_is_fitted(self)
        return self.card_

    def _fit(
        self, learner: type[CardLearner], X: pd.DataFrame, y: Any, sample_weight: Any, **fixed: Any
    ) -> None:
        check_consistent_length(X, y)
        settings = {**self.get_params(), **fixed}
        del settings["lines"]
        settings["nominal_attributes"] = nominal = self._nominal_names(X)
        if isinstance(self.monotonic_cst, dict) and (absent := self.monotonic_cst.keys() - set(X)):
            raise InputError(f"monotonic_cst names {listing(absent)}, which the table lacks")
        block = tables.block_from(X, y, _weights(sample_weight, len(X)))
        if self.lines is None:
            self.card_ = learner.fit_block(block, **settings)
        else:
            self.card_ = self._fit_page(block, settings.get("class_order"), nominal)

    def _nominal_names(self, X: pd.DataFrame) -> list[FeatureName] | None:
        """Return the names of `nominal_attributes`, among which a number is a position."""
        if (given := arguments.names("nominal_attributes", self.nominal_attributes)) is None:
            return None
        known: dict[Any, Any] = {**dict(enumerate(X)), **{name: name for name in X}}
        for name in given:
            if name not in known:
                raise unknown("column in nominal_attributes", name, X)
        return [known[name] for name in given]

    def _fit_page(
        self, block: Block, class_order: Any, nominal: list[FeatureName] | None
    ) -> RuleSet:
        """Fit a one-page card to the rows that have any weight."""
        if self.pinned:
            raise InputError("a one-page card has no pinned rules; leave out pinned or lines")
        columns, numeric = dict(block.columns), is_regressor(self)
        for name in nominal or ():
            codes = as_categorical(columns[name])
            columns[name] = codes.recoded(list(map(as_code, codes.values)))
        block = replace(block, columns=columns)[np.flatnonzero(block.row_weights())]
        sample = fitting.page_sample([block], numeric)
        assert sample is not None
        return fitting.fit_page(
            sample,
            NO_RECIPE,
            lines=fitting.checked_lines(self.lines),
            monotonic_cst=self.monotonic_cst,
            highest_class=None if class_order is None else list(class_order)[-1],
            weights_are_counts=bool((block.row_weights() % 1 == 0).all()),
        )

    def _checked_target(self, y: Any) -> NDArray[Any]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        column: NDArray[Any] = column_or_1d(y, warn=True)
        assert_all_finite(column, input_name="y")
        return column

    def _checked_table(self, X: Any, *, reset: bool = False) -> pd.DataFrame:
        """Check a table as scikit-learn does. Columns without names are called x0, x1 and so on."""
        if not reset:
            check_is_fitted(self)
        if tables.is_table(X) and not isinstance(X, np.ndarray):
            frame = tables.as_frame(X)
            validate_data(self, frame, reset=reset, skip_check_array=True)
            if not frame.size:
                raise InputError(f"the table is empty: its shape is {frame.shape}")
        else:
            may_have_text = isinstance(X, np.ndarray) and X.dtype.kind in "OU"
            has_text = may_have_text and any(isinstance(cell, str) for cell in X.flat)
            dtype = object if has_text else np.float64
            cells = validate_data(self, X, reset=reset, dtype=dtype, ensure_all_finite="allow-nan")
            frame = pd.DataFrame(cells)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return frame.set_axis(list(names), axis="columns")


def _weights(given: Any, n_rows: int) -> Floats | None:
    """Check `sample_weight`. Whole numbers count rows, as is usual, and others are relative."""
    if given is None:
        return None
    weights: Floats = check_array(
        np.broadcast_to(given, n_rows) if np.isscalar(given) else given,
        ensure_2d=False,
        dtype=np.float64,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight must hold one value for each of the {n_rows:,} rows of X")
    if not weights.any():
        raise InputError("sample_weight must have at least one weight that is not zero")
    return weights if (weights % 1 == 0).all() or weights.min() < 0 else weights / weights.mean()


@dataclass(kw_only=True, eq=False, repr=False)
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

    max_rules: int = 32
    max_conditions: int = 3
    monotonic_cst: Directions | None = None
    class_order: Iterable[Label] | None = None
    pinned: Any = None
    nominal_attributes: Iterable[FeatureName] | None = None
    lines: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.lines is None
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the card. Whole weights count as so many rows; others are relative."""
        X, y = self._checked_table(X, reset=True), self._checked_target(y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        order = self.class_order
        if order is None and self.monotonic_cst is not None and len(self.classes_) > 1:
            order = self.classes_.tolist()
        if (labels := self._card_labels()) != self.classes_.tolist():
            renamed = dict(zip(self.classes_.tolist(), labels, strict=True))
            y = [renamed[label] for label in y.tolist()]
            order = None if order is None else [renamed.get(label, label) for label in order]
        self._fit(Scorecard, X, y, sample_weight, class_order=order)
        return self

    def _card_labels(self, on_card: tuple[Label, ...] = ()) -> list[Label]:
        """Return `classes_` as the card has them: quoted or numbered, if it would mix them up."""
        labels: list[Label] = self.classes_.tolist()
        if len({meaning(label) for label in labels if not is_blank(label)}) < len(labels):
            labels = [f'"{label}"' for label in labels]
        if not Meanings(labels).twins or set(on_card) & set(labels):  # As on an older card.
            return labels
        return [f"{label} ({number})" for number, label in enumerate(labels, 1)]

    def predict_proba(self, X: Any) -> Floats:
        """Return a column of probabilities for each of `classes_`."""
        table = self._checked_table(X)
        shares = self.card_.predict_proba_many(table).to_numpy()
        # A class whose rows all have weight 0 was never learned.
        on_card = self.card_.classes
        places = [position_of(label, on_card) for label in self._card_labels(on_card)]
        columns = [np.zeros(len(table)) if i is None else shares[:, i] for i in places]
        return np.column_stack(columns)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class, or of ordered classes the median."""
        table = self._checked_table(X)
        codes, predicted = pd.factorize(self.card_.predict_many(table))
        known = self._card_labels(self.card_.classes)
        places = np.array([position_of(label, known) for label in predicted.tolist()])
        labels: NDArray[Any] = self.classes_[places[codes]]
        return labels


@dataclass(kw_only=True, eq=False, repr=False)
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

    max_rules: int = 32
    max_conditions: int = 3
    monotonic_cst: Directions | None = None
    pinned: Any = None
    nominal_attributes: Iterable[FeatureName] | None = None
    lines: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the card. Whole weights count as so many rows; others are relative."""
        X, y = self._checked_table(X, reset=True), self._checked_target(y)
        self._fit(ScorecardRegressor, X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the card's total for each row."""
        table = self._checked_table(X)
        return self.card_.predict_many(table).to_numpy(np.float64)
