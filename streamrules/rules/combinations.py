"""How rules become one answer: their combination, any costs, and the explanation of it.

Among equally probable classes, the first in `RuleSet.classes` wins.
"""

import abc
import bisect
import functools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrules.arguments import is_finite_number
from streamrules.data.float32 import reach
from streamrules.data.meaning import folded, is_blank, number_in, position_of
from streamrules.data.values import FeatureName, Label, Row, first_largest, format_value
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.pickling import picklable
from streamrules.rules.rule import Condition, Operator, Rule

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

Verdict = tuple[int, tuple[float, ...]]
"""The position of the predicted class, and every class's probability."""
Verdicts = tuple[Ints, Floats]
"""The same for many rows."""
_CLASSES_SHOWN = 3
PREDICTION = "the prediction"
"""The name of the one score of a card for a number."""


def add_up(amounts: Iterable[Sequence[float]]) -> list[float]:
    """Add what several rules give a row, for each score or class.

    Plain additions in order match `Columns.totals` to the last bit, which `sum` does not promise.
    """
    return [functools.reduce(operator.add, column, 0) for column in zip(*amounts, strict=True)]


@picklable
class Combination(abc.ABC):
    """Chooses the rules that speak for a row, and merges what they say."""

    @abc.abstractmethod
    def select(self, rules: Sequence[Rule], fallback: Rule, x: Row) -> list[Rule]:
        """Return the rules behind the answer for `x`."""

    def merge(self, selected: Sequence[Rule], x: Row, n_classes: int) -> Verdict:
        """Return the answer of the selected rules: by default, their mean probabilities."""
        totals = add_up([rule.outcome.given(x) for rule in selected])
        probabilities = tuple(total / len(selected) for total in totals)
        return first_largest(probabilities), probabilities


@dataclass(frozen=True)
class FirstHit(Combination):
    """The first covering rule answers."""

    def select(self, rules: Sequence[Rule], fallback: Rule, x: Row) -> list[Rule]:
        return [next((rule for rule in rules if rule.covers(x)), fallback)]


@dataclass(frozen=True)
class Vote(Combination):
    """The probabilities of all covering rules are averaged."""

    def select(self, rules: Sequence[Rule], fallback: Rule, x: Row) -> list[Rule]:
        return [rule for rule in rules if rule.covers(x)] or [fallback]


@dataclass(frozen=True)
class MostConfident(Combination):
    """The covering rule with the highest single probability answers; the last wins a tie."""

    def select(self, rules: Sequence[Rule], fallback: Rule, x: Row) -> list[Rule]:
        covering = (rule for rule in reversed(rules) if rule.covers(x))
        return [max(covering, key=lambda rule: max(rule.outcome.given(x)), default=fallback)]


@picklable
@dataclass(frozen=True)
class Axis:
    """How one feature counts in a distance: its gap over `span`, or with no span, 0 or 1.

    With `categories` the gap is in ranks, and with `cuts` in the ranges between those.
    """

    feature: FeatureName
    span: float | None
    categories: tuple[Any, ...] | None = None
    cuts: tuple[float, ...] | None = None

    def gap(self, condition: Condition, x: Row) -> float:
        """Return how far a row is from passing a condition. A missing value is not far at all."""
        cell = x.get(self.feature)
        if is_blank(cell) or condition.holds(x):
            return 0.0
        if self.span is None:
            return 1.0
        if self.cuts is not None:
            is_upper = condition.operator is Operator.AT_MOST
            bound = bisect.bisect(self.cuts, condition.value) - is_upper
            place = bisect.bisect_left(self.cuts, number_in(x, self.feature), key=reach)
            return abs(place - bound) / self.span
        if self.categories is None:
            return float(abs(number_in(x, self.feature) - condition.value) / self.span)
        rank = self.categories.index
        return min(abs(rank(cell) - rank(other)) for other in condition.categories) / self.span


@dataclass(frozen=True)
class Nearest(Combination):
    """The first covering rule answers, or else the first of the nearest."""

    axes: tuple[Axis, ...]

    def select(self, rules: Sequence[Rule], fallback: Rule, x: Row) -> list[Rule]:
        axes = {axis.feature: axis for axis in self.axes}

        def distance(rule: Rule) -> float:
            total = sum(axes[test.feature].gap(test, x) ** 2 for test in rule.conditions)
            return round(total, 12) if total else -1.0

        return [min(rules, key=distance, default=fallback)]


class PointsCombination(Combination):
    """How any card answers: it adds the points of its fallback, the base, and of covering rules."""

    noise: float = 0.0
    """The share of labels that are random. It is spread evenly over the classes' probabilities."""

    def select(self, rules: Sequence[Rule], fallback: Rule, x: Row) -> list[Rule]:
        return [fallback, *(rule for rule in rules if rule.covers(x))]

    def merge(self, selected: Sequence[Rule], x: Row, n_classes: int) -> Verdict:
        totals = add_up([rule.outcome.given(x) for rule in selected])
        choices, probabilities = self.decide(np.array([totals]), n_classes)
        return int(choices[0]), tuple(probabilities[0].tolist())

    @abc.abstractmethod
    def decide(self, totals: Floats, n_classes: int) -> Verdicts:
        """Turn the totals of many rows, with a column per score, into answers."""


def check_card(rules: "RuleSet", what: str) -> PointsCombination:
    """Return a card's combination. Refuse any other rules, saying `what` needs a card."""
    if isinstance(rules.combination, PointsCombination):
        return rules.combination
    cause = "these are rules of another kind" if rules.has_learned else "nothing has been learned"
    raise InputError(f"{what} needs a card of points, as a Scorecard has, but {cause}")


@dataclass(frozen=True)
class SumOfPoints(PointsCombination):
    """Softmax turns scores into probabilities. A class that is not in `scored` scores 0."""

    scored: tuple[int, ...]
    noise: float = 0.0

    def decide(self, totals: Floats, n_classes: int) -> Verdicts:
        logits = np.zeros((n_classes, len(totals)))
        logits[list(self.scored)] = totals.T
        return _likeliest(logits, self.noise)


@dataclass(frozen=True)
class ScaledPoints(PointsCombination):
    """Whole points for one of two classes, the `favoured` one.

    A total of `score` means `odds` to 1 for that class, and `double` more means twice the odds.
    """

    favoured: int
    score: float
    odds: float
    double: float
    noise: float = 0.0

    @property
    def per_logit(self) -> float:
        """The points that raise the log odds by 1."""
        return self.double / math.log(2)

    @property
    def even(self) -> float:
        """The total at which both classes are equally likely."""
        return self.score - self.per_logit * math.log(self.odds)

    def decide(self, totals: Floats, n_classes: int) -> Verdicts:
        logits = np.zeros((2, len(totals)))
        logits[self.favoured] = (totals[:, 0] - self.even) / self.per_logit
        return _likeliest(logits, self.noise)


@dataclass(frozen=True)
class Total(PointsCombination):
    """The sum of the points is the prediction, but never less than any `floor`.

    `deviation` is that of the target, for rounding.
    """

    deviation: float = 1.0
    floor: float | None = None

    def estimates(self, totals: Floats) -> Floats:
        """Turn the totals of many rows, in one column, into predictions."""
        return totals[:, 0] if self.floor is None else np.maximum(totals[:, 0], self.floor)

    def decide(self, totals: Floats, n_classes: int) -> Verdicts:
        return np.full(len(totals), -1), np.zeros((len(totals), 0))


@dataclass(frozen=True)
class OrderedPoints(PointsCombination):
    """One score; each cut-off below it raises the prediction one step along `order`."""

    order: tuple[int, ...]
    cutoffs: tuple[float, ...]

    def decide(self, totals: Floats, n_classes: int) -> Verdicts:
        leads = totals - np.array(self.cutoffs)
        probabilities = np.empty((len(totals), n_classes))
        at_most = 0.5 - 0.5 * np.tanh(leads / 2)
        probabilities[:, list(self.order)] = np.diff(at_most, axis=1, prepend=0.0, append=1.0)
        return np.array(self.order)[(leads > 0).sum(axis=1)], probabilities


AnyCombination = (
    FirstHit | Vote | MostConfident | Nearest | SumOfPoints | OrderedPoints | ScaledPoints | Total
)
"""The combinations that a file of rules may name."""


def _likeliest(logits: Floats, noise: float) -> Verdicts:
    """Apply softmax to [class, row]. That way round, NumPy works along whole rows of memory."""
    powers = np.exp(logits - logits.max(axis=0))
    powers /= powers.sum(axis=0)
    choices = (powers[1] > powers[0]).astype(int) if len(powers) == 2 else powers.argmax(0)
    return choices, ((1 - noise) * powers + noise / len(powers) if noise else powers).T


@picklable
@dataclass(frozen=True)
class Costs:
    """`table[i][j]` is the cost of `decisions[j]` when the class is `truths[i]`."""

    truths: tuple[Label, ...]
    decisions: tuple[Label, ...]
    table: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, costs: Mapping[Label, Mapping[Label, float]]) -> "Costs":
        """Read `costs[truth][decision]`. A right decision that is not listed is free."""
        lines = costs.values() if isinstance(costs, Mapping) else [costs]
        if not all(isinstance(line, Mapping) for line in lines):
            raise InputError("costs must be a dict of dicts: costs[truth][decision]")
        decisions = tuple(dict.fromkeys(decision for line in lines for decision in line))
        if len(decisions) < 2:
            raise InputError("costs must offer at least two decisions")
        table = tuple(
            tuple(_cost(line, truth, decision) for decision in decisions)
            for truth, line in costs.items()
        )
        return cls(tuple(costs), decisions, table)

    @classmethod
    def checked(cls, costs: Any, classes: Iterable[Label] = ()) -> "Costs":
        """Take costs in either form, and make sure that they have a line for each class."""
        table = costs if isinstance(costs, Costs) else cls.of(costs)
        for label in classes:
            table.line(label)
        return table

    def line(self, truth: Label) -> tuple[float, ...]:
        """Return the cost of each decision when the class is `truth`."""
        if (position := position_of(truth, self.truths)) is None:
            raise InputError(f"the costs have no line for the class {truth!r}, only {self.truths}")
        return self.table[position]

    def decide(self, probabilities: Mapping[Label, float]) -> Label:
        """Return the decision of least expected cost; the first listed wins a tie."""
        if not probabilities:
            return None
        expected = [0.0] * len(self.decisions)
        for truth, share in probabilities.items():
            pairs = zip(expected, self.line(truth), strict=True)
            expected = [so_far + share * cost for so_far, cost in pairs]
        return self.decisions[expected.index(min(expected))]

    def decide_many(self, classes: Sequence[Label], probabilities: Floats) -> Ints:
        """Return each row's position in `decisions`, given a column of probabilities per class."""
        expected = np.zeros((len(probabilities), len(self.decisions)))
        for label, shares in zip(classes, probabilities.T, strict=True):
            expected += shares[:, None] * self.line(label)
        return np.asarray(expected.argmin(axis=1))


def _cost(line: Mapping[Label, Any], truth: Label, decision: Label) -> float:
    cost = line.get(decision, 0 if folded(decision) == folded(truth) else None)
    if not is_finite_number(cost):
        raise InputError(f"costs need a number for deciding {decision!r} when it is {truth!r}")
    return float(cost)


@picklable
@dataclass(frozen=True, slots=True)
class Reason:
    """One rule and what it said of a row: `points` on a card, otherwise `probabilities`."""

    rule: Rule
    probabilities: dict[Label, float] | None = None
    points: dict[Label, float] | None = None

    def __str__(self) -> str:
        if self.points is None:
            then = " THEN" if self.rule.conditions else ""
            return f"{self.rule}{then} {_likeliest_classes(self.probabilities or {})}"
        amounts = [points + 0.0 for points in self.points.values()]  # Never -0.0.
        return f"{self.rule}: {points_template(self.points).format(*amounts)}"


@picklable
@dataclass(frozen=True, slots=True)
class Explanation:
    """A prediction with its reasons. Iterating gives the reasons."""

    prediction: Label
    probabilities: dict[Label, float]
    reasons: tuple[Reason, ...]

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(reason.rule for reason in self.reasons)

    def __iter__(self) -> Iterator[Reason]:
        return iter(self.reasons)

    def __len__(self) -> int:
        return len(self.reasons)

    def __str__(self) -> str:
        if self.probabilities:
            verdict = f"{format_value(self.prediction)} ({_likeliest_classes(self.probabilities)})"
        elif self.reasons:
            verdict = f"{self.prediction:.6g}"
        else:
            return "No prediction: nothing has been learned yet."
        return "\n".join([*map(str, self.reasons), f"Prediction: {verdict}"])


def points_template(score_names: Iterable[Label], decimals: int = 2) -> str:
    """Return a template for `str.format` that words the points of each score.

    A numeric target's points may be of any size, so they get significant digits.

    >>> points_template(["cat", "dog"]).format(0.5, -1)
    'cat +0.50, dog -1.00'
    """
    names = [format_value(name).replace("{", "{{").replace("}", "}}") for name in score_names]
    parts = ["{:+.6g}" if name == PREDICTION else f"{name} {{:+.{decimals}f}}" for name in names]
    return ", ".join(parts)


def _likeliest_classes(probabilities: dict[Label, float]) -> str:
    ranked = sorted(probabilities.items(), key=lambda pair: -pair[1])
    likely = [f"{format_value(label)} {share:.0%}" for label, share in ranked if share > 0]
    return ", ".join(likely[:_CLASSES_SHOWN]) + (", ..." if len(likely) > _CLASSES_SHOWN else "")
