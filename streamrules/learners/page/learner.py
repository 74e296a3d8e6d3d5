"""`OnePage` and `OnePageRegressor`, which fit a one-page card again and again as labels arrive."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamrules import arguments
from streamrules.base.guarded import locked_arguments
from streamrules.base.readable import ReadableLearner
from streamrules.base.refitting import Refitting, RefittingClassifier, RefittingRegressor
from streamrules.data.values import Label, Row
from streamrules.data.vocabulary import Meanings
from streamrules.errors import listing
from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.learners.page import fitting
from streamrules.learners.page.rows import check_two_classes, decoded, held_sample
from streamrules.ordinal import ordering
from streamrules.rules import Distribution, Explanation, Points, Rule, RuleSet, Total
from streamrules.rules.loading import parsed_rules
from streamrules.rules.scoring import Columns
from streamrules.rules.spelling import as_exact_as


class PageLearner(ReadableLearner, Refitting):
    """What the two pages share. `estimator_` is the latest card, of a window of the latest rows."""

    def __init__(
        self,
        *,
        lines: int = 30,
        monotonic_cst: ordering.Directions | None = None,
        warmup: int = 200,
        refit_every: int | None = None,
        history: int = c.MOST_ROWS,
    ) -> None:
        self.lines = fitting.checked_lines(lines)
        self.monotonic_cst = (
            None if monotonic_cst is None else ordering.checked_directions(monotonic_cst)
        )
        window = arguments.whole("history", history, 1)
        self._set_up(None, warmup, refit_every, window)
        self._schema.keeps_order = monotonic_cst is not None

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"lines": 6, "warmup": 100, "refit_every": 1000}

    @property
    def n_rules(self) -> int:
        """The length of `rules()`."""
        return len(self.rules())

    def rules(self) -> RuleSet:
        """Return the card that answers now."""
        with self._lock:
            self._recover()
            card = self._before_first_fit() if self.estimator_ is None else self.estimator_
            if not card.has_learned:
                return card
            return as_exact_as(replace(card, recipe=self.recipe), self._schema)

    def freeze(self, *, lines: int | None = None, scale: c.ScoreScale | None = None) -> RuleSet:
        """Return a card that is fitted to its window of rows. The model is unchanged."""
        with self._lock:
            self._recover()
            if not self._has_learned():
                return RuleSet()
            lines = fitting.checked_lines(self.lines if lines is None else lines)
            scale = fitting.checked_scale(scale or fitting.USUAL_SCALE)
            return self._with_origin(self._update(self._page, lines, scale))

    def explain_one(self, x: Row) -> Explanation:
        """Return the prediction for `x` with the rules behind it."""
        self.check_row(x)
        return self.rules().explain_one(self._prepared(x))

    def check_row(self, x: Row) -> None:
        """Refuse a row that could not be answered."""
        self.schema.encode(self._prepared(x))

    def _fit(self) -> None:
        if self._numeric or np.ptp(self._held()[:, 0]):
            self.estimator_ = self._page(self.lines, fitting.USUAL_SCALE, quiet=True)

    def _page(self, lines: int, scale: c.ScoreScale, quiet: bool = False) -> RuleSet:
        """Fit a card to the window."""
        sample = held_sample(self, self._held(), self._numeric)
        stated, features = self.monotonic_cst, sample.block.columns
        if isinstance(stated, list):
            stated = ordering.by_name(stated, self._first_names)
        if isinstance(stated, dict) and (unmet := [n for n in stated if n not in features]):
            self._warnings.append(f"monotonic_cst names {listing(unmet)}, which no row has had")
            stated = {name: stated[name] for name in stated if name not in unmet}
        return fitting.fit_page(
            sample, self.recipe, lines=lines, scale=scale, monotonic_cst=stated, quiet=quiet
        )

    def _before_first_fit(self) -> RuleSet:
        """Return a card with no rules, which gives the class frequencies or the mean."""
        if not self._has_learned():
            return RuleSet()
        if self._numeric:
            window = self._held()
            mean = float(window[:, 0] @ (window[:, 1] / window[:, 1].sum()))
            return RuleSet((), Rule((), Points((mean,))), (), Total())
        classes = tuple(self._schema.classes.by_code[: len(self._counts)])
        return RuleSet((), Rule((), Distribution.of(self._counts.tolist())), classes)

    def _answer(self, rows: Floats) -> tuple[Ints, Floats]:
        card, n_rows = self.estimator_, len(rows)
        if card is None:
            given = self._before_first_fit().fallback.outcome.given({})
            choice = int(np.argmax(given)) if given else -1
            return np.full(n_rows, choice), np.tile(given or [0.0] * self._numeric, (n_rows, 1))
        columns = decoded(self._schema, rows)
        totals = Columns(columns, n_rows, card, exact=True).totals()
        if isinstance(card.combination, Total):
            return np.zeros(n_rows, np.int64), card.combination.estimates(totals)[:, None]
        choices, shares = card.combination.decide(totals, 2)
        codes = np.array([self._schema.classes[label] for label in card.classes])
        return codes[choices], shares[:, codes.argsort()]

    def _count_labels(self) -> float:
        return sum(map(len, self._recent.held()))  # It takes no third class, however few they are.

    def _saved_state(self) -> dict[str, Any]:
        return {
            "first_names": list(self._first_names),
            "counts": self._counts.copy(),
            "held": self._held() if self._has_learned() else None,
            "until_fit": self._until_fit,
            "card": None if self.estimator_ is None else self.estimator_.to_json(),
        }

    def _restore_state(self, saved: dict[str, Any]) -> None:
        self._first_names, self._counts = saved["first_names"], saved["counts"].copy()
        self._until_fit = saved["until_fit"]
        if saved["held"] is not None:
            self._recent.add(saved["held"].copy())
        if saved["card"] is not None:
            self.estimator_ = parsed_rules(saved["card"].encode())


@locked_arguments
class OnePage(PageLearner, RefittingClassifier):
    """A card on one page for two classes, which is fitted again as labels arrive.

    The fit is that of `fit_card`. Until the first, it predicts the class frequencies.

    Parameters
    ----------
    lines, monotonic_cst
        As for `fit_card`.
    warmup
        The number of labels before the first fit.
    refit_every
        The number of labels between later fits. By default it is a quarter of those held, and at
        least `warmup`.
    history
        How many of the latest rows a fit uses.

    References
    ----------
    The method is this project's own; docs/page.md sets it out. The scale is that of Siddiqi,
    "Intelligent Credit Scoring", 2017.

    Examples
    --------
    >>> model = OnePage()
    >>> for age in [25, 35, 65, 75] * 50:
    ...     model.learn_one({"age": age}, age > 60)
    >>> model.predict_one({"age": 70}), model.rules().n_lines
    (True, 2)
    """

    @property
    def _multiclass(self) -> bool:
        return False

    def _unit_test_skips(self) -> set[str]:
        return {"check_predict_proba_one_binary"}  # Its two classes need not be True and False.

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes met so far."""
        return tuple(self.schema.classes)

    def _check_labels(self, labels: list[Label]) -> None:
        known = Meanings(self._schema.classes)
        for label in labels:
            known.add(label)
        check_two_classes(known.by_code)


@locked_arguments
class OnePageRegressor(PageLearner, RefittingRegressor):
    """`OnePage` for a numeric target. Until its first fit it predicts the mean.

    References
    ----------
    The method is this project's own; docs/page.md sets it out. It fits one feature at a time, as
    in Hastie and Tibshirani, "Generalized Additive Models", 1986.

    Examples
    --------
    >>> model = OnePageRegressor()
    >>> for age in [25, 35, 65, 75] * 50:
    ...     model.learn_one({"age": age}, 10.0 if age > 60 else 20.0)
    >>> round(model.predict_one({"age": 70}))
    10
    """
