"""The ways in which rules become one answer.

Among equally probable classes, the first in `RuleSet.classes` wins.
"""

import abc
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.data.meaning import is_blank, number_in
from streamrules.data.values import FeatureName, Row, first_largest
from streamrules.pickling import picklable
from streamrules.rules.rule import Condition, Rule

Verdict = tuple[int, tuple[float, ...]]
"""The position of the predicted class, and every class's probability."""
Verdicts = tuple[NDArray[Any], NDArray[Any]]
"""The same for many rows."""


@picklable
class Combination(abc.ABC):
    """Chooses the rules that speak for a row, and merges what they say."""

    @abc.abstractmethod
    def select(self, rules: Sequence[Rule], fallback: Rule, x: Row) -> list[Rule]:
        """Return the rules behind the answer for `x`."""

    def merge(self, selected: Sequence[Rule], x: Row, n_classes: int) -> Verdict:
        probabilities = tuple(total / len(selected) for total in _totals(selected, x))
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
    """How one feature counts in a distance: its gap over `span`, or with no span, 0 or 1."""

    feature: FeatureName
    span: float | None
    categories: tuple[Any, ...] | None = None

    def gap(self, condition: Condition, x: Row) -> float:
        value: Any = x.get(self.feature)
        if is_blank(value) or condition.holds(x):
            return 0.0
        if self.span is None:
            return 1.0
        if self.categories is None:
            return float(abs(number_in(x, self.feature) - condition.value) / self.span)
        rank = self.categories.index
        return min(abs(rank(value) - rank(other)) for other in condition.categories) / self.span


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


class Card(Combination):
    """The points of the fallback, called the base, and of every covering rule are added."""

    noise: float = 0.0
    """The share of labels that are random. It is spread evenly over the classes' probabilities."""

    def merge(self, selected: Sequence[Rule], x: Row, n_classes: int) -> Verdict:
        choices, probabilities = self.decide(np.array([_totals(selected, x)]), n_classes)
        return int(choices[0]), tuple(probabilities[0].tolist())

    @abc.abstractmethod
    def decide(self, totals: NDArray[Any], n_classes: int) -> Verdicts:
        """Turn the totals of many rows, with a column per score, into answers."""

    def select(self, rules: Sequence[Rule], fallback: Rule, x: Row) -> list[Rule]:
        return [fallback, *(rule for rule in rules if rule.covers(x))]


@dataclass(frozen=True)
class SumOfPoints(Card):
    """Softmax turns scores into probabilities. A class that is not in `scored` scores 0."""

    scored: tuple[int, ...]
    noise: float = 0.0

    def decide(self, totals: NDArray[Any], n_classes: int) -> Verdicts:
        logits = np.zeros((n_classes, len(totals)))
        logits[list(self.scored)] = totals.T
        return _likeliest(logits, self.noise)


@dataclass(frozen=True)
class ScaledPoints(Card):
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
        return self.double / math.log(2)

    @property
    def even(self) -> float:
        """The total at which both classes are equally likely."""
        return self.score - self.per_logit * math.log(self.odds)

    def decide(self, totals: NDArray[Any], n_classes: int) -> Verdicts:
        logits = np.zeros((2, len(totals)))
        logits[self.favoured] = (totals[:, 0] - self.even) / self.per_logit
        return _likeliest(logits, self.noise)


@dataclass(frozen=True)
class Total(Card):
    """The sum of the points is the prediction, but never less than any `floor`.

    `deviation` is that of the target, for rounding.
    """

    deviation: float = 1.0
    floor: float | None = None

    def estimates(self, totals: NDArray[Any]) -> NDArray[Any]:
        """Turn the totals of many rows, in one column, into predictions."""
        return totals[:, 0] if self.floor is None else np.maximum(totals[:, 0], self.floor)

    def decide(self, totals: NDArray[Any], n_classes: int) -> Verdicts:
        return np.full(len(totals), -1), np.zeros((len(totals), 0))


@dataclass(frozen=True)
class OrderedPoints(Card):
    """One score; each cut-off below it raises the prediction one step along `order`."""

    order: tuple[int, ...]
    cutoffs: tuple[float, ...]

    def decide(self, totals: NDArray[Any], n_classes: int) -> Verdicts:
        leads = totals - np.array(self.cutoffs)
        probabilities = np.empty((len(totals), n_classes))
        at_most = 0.5 - 0.5 * np.tanh(leads / 2)
        probabilities[:, list(self.order)] = np.diff(at_most, axis=1, prepend=0.0, append=1.0)
        return np.array(self.order)[(leads > 0).sum(axis=1)], probabilities


def _likeliest(logits: NDArray[Any], noise: float) -> Verdicts:
    """Apply softmax to [class, row]. That way round, NumPy works along whole rows of memory."""
    powers = np.exp(logits - logits.max(axis=0))
    powers /= powers.sum(axis=0)
    choices = (powers[1] > powers[0]).astype(int) if len(powers) == 2 else powers.argmax(0)
    return choices, ((1 - noise) * powers + noise / len(powers) if noise else powers).T


def _totals(rules: Sequence[Rule], x: Row) -> list[float]:
    return [sum(column) for column in zip(*(rule.outcome.given(x) for rule in rules), strict=True)]
