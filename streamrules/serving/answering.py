"""The answers of a learner or a frozen card, for one row or for a list of them."""

import math
from collections.abc import Iterable, Set
from dataclasses import replace
from typing import Any, Protocol, Required, TypedDict

import numpy as np

from streamrules.base.inspection import classes_of, innermost
from streamrules.base.protocols import GivesIntervals, KeepsCard, offers
from streamrules.data.block import Answers, Block, Estimates
from streamrules.data.meaning import is_gap, plain, spells_number
from streamrules.data.tables import frame_from
from streamrules.data.values import Label, Row, is_missing
from streamrules.errors import warn
from streamrules.logs.batch import Batch
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet, Total, scoring
from streamrules.rules.card.items import Itemised
from streamrules.rules.card.lines import Lines
from streamrules.rules.card.terms import Terms
from streamrules.rules.columns import Columns
from streamrules.rules.predictor import check_card
from streamrules.streams.targets import REGRESSION, task_of_learner

Answer = dict[str, Any]
_MOST_WARNINGS = 100


class AskedRow(TypedDict, total=False):
    """A row of a request, once it has been checked and the recipe applied.

    The journal keeps it as it is, so these keys are part of that format. Times are on the recipe's
    scale. A key is absent where it does not apply.
    """

    x: Required[Row]  # Its features.
    id: str | int | None
    time: float  # The time that it counts at. Without one, it is asked now.
    weight: float
    keys: list[str | None]  # Its value of each key of the history.
    uncounted: list[str]  # The history features that it did not bring, and is yet to be given.
    stated: float  # The time that it claimed, if that was too unlikely to move the clock.
    goes_back: bool  # Its time shows that a recent long step of the clock was a mistake.
    waited: int  # If it came with its label, the number of rows asked since it was.
    warnings: list[str]


class RowToRecord(AskedRow):
    """An asked row with what a store needs besides."""

    cells: Row  # As the caller sent them.
    asked_at: float  # The time that it claimed, likely or not, or else now.
    in_past: bool  # `--past` has it too, and stands for it in the history.


class Answerer(Protocol):
    """A model that learns, or a card. Its rows have had the recipe applied."""

    numeric: bool
    learner: Any  # None for a card.

    @property
    def recipe(self) -> Recipe: ...

    @property
    def classes(self) -> tuple[Label, ...]: ...

    def rules(self) -> RuleSet: ...

    def normalise_row(self, x: Row) -> Row:
        """Return a row as a file would give it, or refuse a value that no feature can have."""

    def one(self, x: Row, explained: bool = True) -> Answer: ...

    def many(self, block: Block) -> Answers | Estimates: ...

    def explanations(self, block: Block) -> Itemised:
        """Return what applies to each row. Rules that are no card have no items and no score."""

    def inputs(self) -> Set[Any]:
        """Return the cells that a row should bring."""


def answerer(source: Any) -> Answerer:
    return CardAnswers(source) if isinstance(source, RuleSet) else LearnerAnswers(source)


class LearnerAnswers:
    """Answers with a model that learns, and refuses at once what it could not learn later."""

    def __init__(self, model: Any) -> None:
        self._model, self.learner = model, innermost(model)
        self.numeric = task_of_learner(self.learner) == REGRESSION
        self._warned: set[Any] = set()
        self._keeps_card = offers(self.learner, KeepsCard)
        self._inputs: Set[Any] = set()

    @property
    def recipe(self) -> Recipe:
        return self.learner.recipe  # type: ignore[no-any-return]

    @property
    def classes(self) -> tuple[Label, ...]:
        return classes_of(self.learner)

    def rules(self) -> RuleSet:
        return self._model.rules()  # type: ignore[no-any-return]

    def normalise_row(self, x: Row) -> Row:
        schema = self.learner.schema
        if x.keys() <= schema.names.keys():
            return x
        schema.check_row(x)
        coded = {*schema.nominal, *self.recipe.nominal, *self.recipe.history}
        for name in x.keys() - schema.names.keys() - self._warned - coded:
            if spells_number(x[name]) and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(name)
                warn(f"{name!r} came as the text {x[name]!r}, and so is a category, not a number")
        # No feature starts with a word for a missing value.
        return {name: own for name, own in x.items() if name in schema.names or not is_gap(own)}

    def one(self, x: Row, explained: bool = True) -> Answer:
        answer = {"prediction": self._model.predict_one(x)}
        if self.numeric:
            has_one = offers(self.learner, GivesIntervals)
            answer["interval"] = (
                _interval(*self.learner.predict_interval_one(x)) if has_one else None
            )
        else:
            answer["probabilities"] = self.learner.predict_proba_one(x)
        if explained and self._keeps_card:
            answer["rules"], lines, answer["score"] = self.learner.itemised_one(x)
            answer["lines"] = lines
        elif explained:
            answer |= {"rules": self.learner.reasons_one(x), "score": None, "lines": []}
        return answer

    def many(self, block: Block) -> Answers | Estimates:
        return self._model.run_batch(Batch.to_predict(block))  # type: ignore[no-any-return]

    def explanations(self, block: Block) -> Itemised:
        if not self._keeps_card:
            return _without_points(list(map(self.learner.reasons_one, block.features())))
        if not (card := self.learner.current_card()).has_learned:
            return _without_points([[]] * len(block))
        return Terms(card).of_table(Columns(block.columns, len(block), card))

    def inputs(self) -> Set[Any]:
        """Those of its rules as they were at the latest `review_inputs`."""
        return self._inputs

    def review_inputs(self, rules: RuleSet) -> None:
        self._inputs = inputs_of(rules.features(), self.recipe).keys()


class CardAnswers:
    """Answers with rules that no longer learn."""

    learner = None

    def __init__(self, rules: RuleSet) -> None:
        self._whole, self._rules = rules, replace(rules, recipe=Recipe())
        self.recipe, self.classes = rules.recipe, rules.classes
        self.numeric = isinstance(rules.combination, Total)
        self._lines = Lines(rules) if rules.score_names else None
        self._inputs = inputs_of(rules.features(), rules.recipe).keys()

    def rules(self) -> RuleSet:
        return self._whole

    def normalise_row(self, x: Row) -> Row:
        for name, value in x.items():
            if type(value) not in (str, int) and not is_missing(value):
                plain(value, f"feature {name!r}")
        return x

    def one(self, x: Row, explained: bool = True) -> Answer:
        if self._lines is None:
            found = self._rules.explain_one(x)
            answer = {"prediction": found.prediction, "probabilities": found.probabilities}
            return {**answer, "rules": list(map(str, found)), "score": None, "lines": []}
        sentences, lines, totals = self._lines.itemised(x)
        itemised = Itemised([sentences], [lines], [self._lines.score(totals)])
        [answer] = as_answers(self._of_totals(np.array([totals])), itemised, self.classes)
        return answer

    def many(self, block: Block) -> Answers | Estimates:
        if self._lines is None:
            return self._decided(*scoring.verdicts(self._rules, frame_from(block)))
        return self._of_totals(scoring.totals(self._rules, self._columns(block)))

    def explanations(self, block: Block) -> Itemised:
        if self._lines is None:
            found = map(self._rules.explain_one, block.features())
            return _without_points([list(map(str, own)) for own in found])
        columns = self._columns(block)
        return self._lines.itemised_table(columns, scoring.totals(self._rules, columns))

    def inputs(self) -> Set[Any]:
        return self._inputs

    def _columns(self, block: Block) -> Columns:
        return Columns(block.columns, len(block), self._rules)

    def _of_totals(self, totals: Any) -> Answers | Estimates:
        if isinstance(card := check_card(self._rules, "a total"), Total):
            return Estimates(card.estimates(totals), np.full((len(totals), 2), np.nan))
        return self._decided(*card.decide(totals, len(self.classes)))

    def _decided(self, choices: Any, shares: Any) -> Answers:
        if not (costs := self._rules.costs):
            return Answers(self.classes, choices, shares)
        choices = costs.decide_many(self.classes, shares) + len(self.classes)
        return Answers((*self.classes, *costs.decisions), choices, shares)


def as_answers(
    found: Answers | Estimates, itemised: Itemised, classes: tuple[Any, ...]
) -> list[Answer]:
    """Return for each row what `one` would."""
    if isinstance(found, Estimates):
        key, spreads = "interval", [_interval(*ends) for ends in found.intervals.tolist()]
    else:
        shares = found.probabilities[:, : len(classes)].tolist()
        key, spreads = "probabilities", [dict(zip(classes, own)) for own in shares]  # noqa: B905
    return [
        {"prediction": y, key: spread, "rules": rules, "score": score, "lines": lines}
        for y, spread, rules, lines, score in zip(
            found.predictions, spreads, *itemised, strict=True
        )
    ]


def inputs_of(features: Iterable[Any], recipe: Recipe) -> dict[Any, None]:
    """Return the cells that these features are made from. A row without a time is asked now."""
    return dict.fromkeys(own for n in features if (own := recipe.derived.get(n, n)) != recipe.time)


def _without_points(sentences: list[list[str]]) -> Itemised:
    return Itemised(sentences, [[]] * len(sentences), [None] * len(sentences))


def _interval(low: float, high: float) -> Any:
    return [low, high] if math.isfinite(high - low) else None
