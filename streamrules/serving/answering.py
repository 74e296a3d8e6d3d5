"""The answers of a learner or a frozen card, for one row or for a list of them."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any, Required

import numpy as np
from typing_extensions import TypedDict

from streamrules.base.inspection import GivesIntervals, KeepsCard, innermost, offers
from streamrules.data.block import Answers, Block, Categorical, Estimates, columns_of
from streamrules.data.meaning import as_builtin, is_gap, spells_number
from streamrules.data.tables import frame_from
from streamrules.data.values import FeatureName, Label, Row, is_missing
from streamrules.errors import InputError, option, warn
from streamrules.jit.arrays import Floats
from streamrules.logs.recipe import PreparedRow, Recipe
from streamrules.logs.schedule import Batch
from streamrules.rules import Rule, RuleSet, Total, decisions, scoring
from streamrules.rules.card.lines import CardScorer, Itemised
from streamrules.rules.combinations import check_card
from streamrules.rules.scoring import Columns
from streamrules.serving.refusals import Blame
from streamrules.streams.targets import REGRESSION, task_of_learner

_MOST_WARNINGS = 100
_SHORT_LIST = 40
"""Under this many, rows are quicker one by one than as a block."""


@dataclass(slots=True)
class AskedRow:
    """A row of a request, once it has been checked and the recipe applied."""

    cells: Row  # As the caller sent them.
    x: Row  # Its features.
    time: Any  # On the recipe's scale. None only if it came with its label, and needs none.
    is_timed: bool = False  # Whether it brought that time, and is not asked now.
    id: str | int | None = None
    key: str | None = None  # Its id as text.
    weight: float = 1.0
    keys: Sequence[str | None] = ()  # Its value of each key of the history.
    uncounted: Sequence[FeatureName] = ()  # The features of a history or events that it lacks.
    counted: Row | None = None  # Their values, even if they are dropped. A gap is None or absent.
    warnings: Sequence[str] = ()
    number: int = 0  # In the database. The next two are such numbers too.
    twin: int | None = None  # A copy of it, which stands for it in the history.
    replaces: int | None = None  # A row of a log, whose id it takes.
    is_lesson: bool = True  # False if a model has learned its twin, or is going to.
    digest: int | None = None
    has_label: bool = False

    @property
    def counts(self) -> bool:
        """Whether later rows have it in their history."""
        return (self.key is not None or self.has_label) and self.twin is None

    def with_counted(self, x: Row) -> Row:
        """Return features with the counted ones in the place of their stand-ins."""
        counted, uncounted = self.counted or {}, {*self.uncounted}
        features = {name: x[name] for name in x if name not in uncounted}
        return features | {n: cell for n, cell in counted.items() if n in x and cell is not None}


class Answer(TypedDict, total=False):
    """The answer to a row. A class has `probabilities`, and a number has an `interval`."""

    id: str | int | None
    prediction: Required[Label]
    probabilities: dict[Label, float]
    interval: list[float] | None
    rules: list[str]
    score: float | dict[Label, float] | None
    lines: list[dict[str, Any]]
    warnings: Sequence[str]
    version: str


class LearnerAnswers:
    """Answers with a model that learns, and refuses at once what it could not learn later.

    The rows that it is given have had the recipe applied. `learner` is the model without wrappers.
    """

    def __init__(self, model: Any) -> None:
        self.model, self.learner = model, innermost(model)
        self.numeric = task_of_learner(self.learner) == REGRESSION
        self._keeps_card = offers(self.learner, KeepsCard)
        self._warned: set[FeatureName] = set()
        self.inputs: Set[FeatureName] = set()  # The cells that a row should bring.

    @property
    def recipe(self) -> Recipe:
        return self.learner.recipe  # type: ignore[no-any-return]

    @property
    def classes(self) -> tuple[Label, ...]:
        return getattr(self.learner, "classes", ())

    def rules(self) -> RuleSet:
        """Return the rules as they are now."""
        return self.model.rules()  # type: ignore[no-any-return]

    def review_inputs(self, rules: RuleSet) -> None:
        """Take the `inputs` from these rules. To list them for each row would be too slow."""
        self.inputs = inputs_of(rules.features(), self.recipe)

    def normalise_row(self, x: Row) -> Row:
        """Return a row as a file would give it, or refuse a value that no feature can have."""
        schema = self.learner.schema
        if x.keys() <= schema.names.keys():
            return x
        x, gaps = schema.renamed(x), set()  # No feature starts with a word for a missing value.
        for name in x.keys() - schema.names.keys():
            if is_gap(cell := x[name]):
                gaps.add(name)
            elif not isinstance(cell, str):
                schema.starts_categorical(name, cell)
            elif name not in self._warned and spells_number(cell):
                self._check_code(name, cell)
        return {name: x[name] for name in x if name not in gaps} if gaps else x

    def _check_code(self, name: FeatureName, text: str) -> None:
        """Refuse a new feature's number that came as text, unless it may be a code."""
        if name in {*self.learner.schema.nominal, *self.recipe.nominal, *self.recipe.history}:
            return
        if float(text) % 1:
            raise InputError(
                f"{name!r} came as the text {text!r}; send it as a number, or if it is a code, "
                f"start the model with {option('nominal', [name])}"
            )
        if len(self._warned) < _MOST_WARNINGS:
            self._warned.add(name)
            warn(f"{name!r} came as the text {text!r}, and so is a category, not a number")

    def prepared(self, x: Row) -> Row:
        """Mark a row, or each of the learner's methods would apply the recipe again."""
        return x if not self.learner.recipe else PreparedRow(x)

    def check(self, x: Row) -> None:
        """Refuse a row that could not be answered."""
        self.learner.check_row(self.prepared(x))

    def one(self, x: Row, explained: bool = True) -> Answer:
        """Answer a row. Unless it is `explained`, the answer lacks its rules and its score."""
        learner, x = self.learner, self.prepared(x)
        answer = Answer(prediction=self.model.predict_one(x))
        if self.numeric:
            has_one = offers(learner, GivesIntervals)
            answer["interval"] = _interval(*learner.predict_interval_one(x)) if has_one else None
        else:
            answer["probabilities"] = learner.predict_proba_one(x)
        if explained and self._keeps_card:
            sentences, items, score = learner.itemised_one(x)
            answer.update({"rules": sentences, "score": score, "lines": items})
        elif explained:
            answer.update({"rules": learner.reasons_one(x), "score": None, "lines": []})
        return answer

    def many(self, block: Block) -> Answers | Estimates:
        """Answer a block of rows, without explanations."""
        return self.model.run_batch(Batch.to_predict(block))  # type: ignore[no-any-return]

    def explanations(self, block: Block) -> Itemised:
        """Return what applies to each row. Rules that are no card have no items and no score."""
        if not self._keeps_card:
            return _without_points(list(map(self.learner.reasons_one, block.features())))
        if not (card := self.learner.current_card()).has_learned:
            return _without_points([[]] * len(block))
        return CardScorer(card, printed=False).score_block(Columns(block.columns, len(block), card))


class CardAnswers:
    """Answers as `LearnerAnswers` does, but with rules that no longer learn."""

    learner: Any = None

    def __init__(self, rules: RuleSet) -> None:
        self._with_recipe, self._rules = rules, rules.without_recipe()
        self.recipe, self.classes = rules.recipe, rules.classes
        self.numeric = isinstance(rules.combination, Total)
        self._answers = decisions.answers_of(rules)
        self._scorer = CardScorer(rules) if rules.score_names else None
        self.inputs = inputs_of(rules.features(), rules.recipe)

    def rules(self) -> RuleSet:
        return self._with_recipe

    def normalise_row(self, x: Row) -> Row:
        for name, cell in x.items():
            if type(cell) not in (str, int) and not is_missing(cell):
                as_builtin(cell, f"feature {name!r}")
        return x

    def one(self, x: Row, explained: bool = True) -> Answer:
        if self._scorer is None:
            reasons = self._rules.explain_one(x)
            answer = Answer(prediction=reasons.prediction, probabilities=reasons.probabilities)
            return {**answer, "rules": list(map(str, reasons)), "score": None, "lines": []}
        x = self._rules.prepared(x)
        sentences, items, score, totals = self._scorer.score_row(x)
        answers = self._from_totals(np.array([totals]), lambda rule: rule.covers(x))
        return _as_answers(answers, Itemised([sentences], [items], [score]), self.classes)[0]

    def many(self, block: Block) -> Answers | Estimates:
        if self._scorer is None:
            frame = frame_from(block).reindex(columns=self._rules.features())
            likeliest, chances = scoring.verdicts(self._rules, frame)
            choices = decisions.decided(self._rules, likeliest, chances, None, bool)
            return Answers(self._answers, choices, chances)
        columns = self._columns(block)
        return self._from_totals(columns.totals(), columns.covered)

    def explanations(self, block: Block) -> Itemised:
        if self._scorer is None:
            explained = map(self._rules.explain_one, block.features())
            return _without_points([list(map(str, reasons)) for reasons in explained])
        return self._scorer.score_block(self._columns(block))

    def _columns(self, block: Block) -> Columns:
        return Columns(block.columns, len(block), self._rules)

    def _from_totals(self, totals: Floats, covered: Callable[[Rule], Any]) -> Answers | Estimates:
        if isinstance(card := check_card(self._rules, "a total"), Total):
            return Estimates(card.estimates(totals), np.full((len(totals), 2), np.nan))
        likeliest, chances = card.decide(totals, len(self.classes))
        choices = decisions.decided(self._rules, likeliest, chances, totals, covered)
        return Answers(self._answers, choices, chances)


Answerer = LearnerAnswers | CardAnswers


def answerer(source: Any) -> Answerer:
    """Return what answers with a card, or with a model."""
    return CardAnswers(source) if isinstance(source, RuleSet) else LearnerAnswers(source)


def answer(source: Answerer, rows: Sequence[Row]) -> tuple[list[Answer], Block | None]:
    """Answer each row's features. Return also their block, if they were answered as one."""
    if len(rows) >= _SHORT_LIST:
        with contextlib.suppress(InputError):  # Row by row, the faulty one is found.
            block = block_of(rows)
            answers = source.many(block), source.explanations(block)
            return _as_answers(*answers, source.classes), block
    each = []
    with Blame("x") as blame:
        for blame.place, x in enumerate(rows):
            each.append(source.one(x))
    return each, None


def block_of(rows: Sequence[Row]) -> Block:
    """Gather rows into a block without labels."""
    return Block(columns_of(rows), Categorical.missing(len(rows)))


def inputs_of(features: Iterable[FeatureName], recipe: Recipe) -> Set[FeatureName]:
    """Return the cells that features are made from, in order. The time need never be sent."""
    cells = (recipe.derived.get(feature, feature) for feature in features)
    return dict.fromkeys(name for name in cells if name != recipe.time).keys()


def _as_answers(
    predicted: Answers | Estimates, itemised: Itemised, classes: tuple[Label, ...]
) -> list[Answer]:
    """Return for each row of a block what `one` would."""
    if isinstance(predicted, Estimates):
        key, spreads = "interval", [_interval(*ends) for ends in predicted.intervals.tolist()]
    else:
        chances = predicted.probabilities[:, : len(classes)].tolist()
        key, spreads = "probabilities", [dict(zip(classes, row)) for row in chances]  # noqa: B905
    rows = zip(predicted.predictions, spreads, *itemised, strict=True)
    return [
        {"prediction": y, key: spread, "rules": rules, "score": score, "lines": lines}  # type: ignore[misc]
        for y, spread, rules, lines, score in rows
    ]


def _without_points(sentences: list[list[str]]) -> Itemised:
    return Itemised(sentences, [[]] * len(sentences), [None] * len(sentences))


def _interval(low: float, high: float) -> Any:
    return [low, high] if math.isfinite(high - low) else None
