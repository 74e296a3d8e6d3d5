"""The ways in which rules become one answer.

Among equally probable classes, the first in `RuleSet.classes` wins.
"""

import abc
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamrules.rules.conditions import Condition
from streamrules.rules.meaning import is_blank, number_in
from streamrules.rules.rule import Rule
from streamrules.rules.values import FeatureName, Row, first_largest, softmax

Verdict = tuple[int, tuple[float, ...]]
"""The position of the predicted class, and every class's probability."""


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

    def select(self, rules: Sequence[Rule], fallback: Rule, x: Row) -> list[Rule]:
        return [fallback, *(rule for rule in rules if rule.covers(x))]


@dataclass(frozen=True)
class SumOfPoints(Card):
    """Softmax turns scores into probabilities. A class that is not in `scored` scores 0."""

    scored: tuple[int, ...]

    def merge(self, selected: Sequence[Rule], x: Row, n_classes: int) -> Verdict:
        totals = dict(zip(self.scored, _totals(selected, x), strict=True))
        probabilities = softmax([totals.get(position, 0.0) for position in range(n_classes)])
        return first_largest(probabilities), probabilities


@dataclass(frozen=True)
class OrderedPoints(Card):
    """One score; each cut-off below it raises the prediction one step along `order`."""

    order: tuple[int, ...]
    cutoffs: tuple[float, ...]

    def merge(self, selected: Sequence[Rule], x: Row, n_classes: int) -> Verdict:
        (score,) = _totals(selected, x)
        at_most = [0.5 + 0.5 * math.tanh((cutoff - score) / 2) for cutoff in self.cutoffs]
        steps = [high - low for low, high in itertools.pairwise([0.0, *at_most, 1.0])]
        by_class = dict(zip(self.order, steps, strict=True))
        grade = sum(cutoff < score for cutoff in self.cutoffs)
        return self.order[grade], tuple(by_class[position] for position in range(n_classes))


def _totals(rules: Sequence[Rule], x: Row) -> list[float]:
    return [sum(column) for column in zip(*(rule.outcome.given(x) for rule in rules), strict=True)]
