"""A scikit-learn classifier as a stream learner."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sklearn.base
from sklearn import tree

from streamrules.base.guarded import locked_arguments
from streamrules.base.inspection import NoRules
from streamrules.base.refitting import RefittingClassifier
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName, Label, display_order
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.kernels.binning import checked_bins
from streamrules.ordinal import ordering
from streamrules.rules import Distribution, Rule, RuleSet
from streamrules.rules.spelling import as_exact_as
from streamrules.wrappers.design import BinnedDesign


@locked_arguments
class BatchLearner(RefittingClassifier):
    """Fits a scikit-learn classifier to the warm-up rows of a discretised stream.

    Until then, and for as long as those rows hold one class only, it predicts the class
    frequencies. Row weights count in those frequencies, but are not passed to the estimator.

    Parameters
    ----------
    estimator
        Any scikit-learn classifier. A clone of it is fitted, and kept as `estimator_`.
    warmup
        The number of rows before the first fit.
    refit_every
        The number of rows between later fits. By default there are none.
    history
        How many of the latest rows a fit uses. By default, `warmup`.
    bins
        Numbers are cut into this many ranges of equal frequency, afresh at each fit. A
        feature that comes as ranges keeps those.

    References
    ----------
    Read, Bifet, Pfahringer and Holmes, "Batch-Incremental versus Instance-Incremental Learning in
    Dynamic and Evolving Data", 2012.

    Examples
    --------
    >>> model = BatchLearner(tree.DecisionTreeClassifier(), warmup=4)
    >>> for age in [20, 30, 60, 70]:
    ...     model.learn_one({"age": age}, age > 50)
    >>> model.predict_one({"age": 65})
    True
    """

    _saved_attributes = ("_design",)
    _holds_weights = False
    _slows_down = False

    def __init__(
        self,
        estimator: Any,
        *,
        warmup: int = 600,
        refit_every: int | None = None,
        history: int | None = None,
        bins: int = 10,
    ) -> None:
        if isinstance(estimator, type):
            raise InputError(f"give an estimator, not its class: write {estimator.__name__}()")
        if not hasattr(estimator, "fit"):
            raise InputError(f"estimator must be a scikit-learn classifier, not {estimator!r}")
        self.bins = checked_bins(bins)
        self._ordinal = hasattr(estimator, "class_order")
        stated = getattr(estimator, "class_order", None)
        self.class_order = None if isinstance(stated, str) else ordering.checked_class_order(stated)
        self._set_up(estimator, warmup, refit_every, history, self.class_order)
        self._schema.keeps_order = True

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        estimator = tree.DecisionTreeClassifier(random_state=0)
        yield {"estimator": estimator, "warmup": 20, "refit_every": 60}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"refit_every", "bins"} if self._until_fit < np.inf else set()

    @property
    def n_rules(self) -> int | None:
        """The length of `rules()`, or the fitted estimator's own count, if it has one."""
        return len(self.rules()) if self._has_rules else getattr(self.estimator_, "n_rules_", None)

    @property
    def _has_rules(self) -> bool:
        return self._ordinal and hasattr(self.estimator, "rules")

    def rules(self) -> RuleSet:
        """Return the rules of OLM, MID or EHSMC, in the features' own units."""
        if not self._has_rules:
            raise NoRules(f"{type(self.estimator).__name__} has no rules")
        with self._lock:
            self._recover()
            if self.estimator_ is not None:
                rules = self._design.restated(self.estimator_.rules(), self._schema)
                return as_exact_as(rules, self._schema)
            if not self._has_learned():
                return RuleSet()
            ranked = self._by_precedence()
            classes = tuple(self._schema.classes.by_code[code] for code in ranked)
            return RuleSet((), Rule((), Distribution.of(self._counts[ranked].tolist())), classes)

    def expect_order(self, class_order: Sequence[Label]) -> None:
        """Take a stream's order of the classes, if the estimator needs one and has learned none."""
        if self._ordinal and self.estimator.class_order is None and not len(self._schema.classes):
            self.class_order = list(class_order)
            ordered = sklearn.base.clone(self.estimator).set_params(class_order=self.class_order)
            vars(self)["estimator"] = ordered
            self._schema = Schema(class_order=self.class_order)
            self._schema.keeps_order = True

    def _check_labels(self, labels: list[Label]) -> None:
        if self._ordinal and self.estimator.class_order is None:
            ordering.refuse_text_labels(labels)

    def _fit(self) -> None:
        held = self._held()
        labels, rows = held[:, 0].astype(np.int64), held[:, 1:]
        names = [self._schema.names.by_code[column] for column in self._filled_columns(rows)]
        if len(set(labels.tolist())) < 2 or not names:
            return
        estimator = sklearn.base.clone(self.estimator)
        design = BinnedDesign(self._schema, rows, names, self.bins)
        if self._ordinal:
            self._translate_order(estimator, names)
        self.estimator_ = estimator.fit(self._table(design, rows), labels)
        self._design = design
        if self.refit_every is None:
            self._until_fit = np.inf

    def _translate_order(self, estimator: Any, names: list[FeatureName]) -> None:
        """Restate an ordinal estimator's arguments for the class codes and columns that it sees."""
        classes, directions = self._schema.classes, estimator.monotonic_cst
        if not isinstance(estimator.class_order, str):
            known = self.class_order or sorted(classes.by_code[: len(self._counts)])
            estimator.class_order = [classes[label] for label in known]
        if not isinstance(directions, str | int | None):
            stated = ordering.by_name(ordering.checked_directions(directions), self._first_names)
            met = {*self._first_names, *self._schema.names}
            estimator.monotonic_cst = {
                name: stated[name] for name in stated if name in names or name not in met
            }

    def _answer(self, rows: Floats) -> tuple[Ints, Floats]:
        if self.estimator_ is not None:
            return self._ask_estimator(rows)
        counts, ranked = self._counts, self._by_precedence()
        choice = ranked[counts[ranked].argmax()] if ranked else -1
        return np.full(len(rows), choice), np.tile(counts / counts.sum(), (len(rows), 1))

    def _by_precedence(self) -> list[int]:
        """Return the codes of the classes in the order in which they win ties."""
        labels = self._schema.classes.by_code[: len(self._counts)]
        is_graded = self._ordinal and self.estimator.class_order is None
        return display_order(labels) if is_graded else list(range(len(labels)))

    def _ask_estimator(self, rows: Floats) -> tuple[Ints, Floats]:
        estimator, design = self.estimator_, self._design
        # The monotone classifiers can skip scikit-learn's checks, but a subclass may not want to.
        if type(estimator).__module__.startswith("streamrules.monotone."):
            choices, shares = estimator.answer(design.numbers(rows, estimator.scales_))
        else:
            table = self._table(design, rows)
            choices = estimator.predict(table)
            shares = estimator.predict_proba(table) if hasattr(estimator, "predict_proba") else None
        probabilities = np.zeros((len(rows), len(self._schema.classes)))
        if shares is None:
            probabilities[np.arange(len(rows)), choices] = 1
        else:
            probabilities[:, estimator.classes_] = shares
        return choices, probabilities

    def _table(self, design: BinnedDesign, rows: Floats) -> object:
        return design.frame(rows) if self._ordinal else design.one_hot(rows)
