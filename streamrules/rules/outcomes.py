"""The conclusions of rules. Tuples of probabilities follow the order of `RuleSet.classes`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamrules.data.meaning import number_in, position_of, quantity
from streamrules.data.values import FeatureName, Row, is_missing, softmax, spell
from streamrules.pickling import picklable

FARTHEST = 1e6
"""Naive Bayes counts a value as at most this many deviations from a mean, so sums stay finite."""


@picklable
@dataclass(frozen=True, slots=True)
class Distribution:
    """Class probabilities that are the same for every covered row."""

    probabilities: tuple[float, ...]

    @classmethod
    def of(cls, counts: Sequence[float]) -> "Distribution":
        """Return the shares of class counts, which are equal if there are none."""
        total = sum(counts)
        return cls(tuple([count / total if total > 0 else 1 / len(counts) for count in counts]))

    def given(self, x: Row) -> tuple[float, ...]:
        return self.probabilities


@picklable
@dataclass(frozen=True, slots=True)
class Gaussian:
    """A numeric feature's mean and standard deviation in each class."""

    feature: FeatureName
    means: tuple[float, ...]
    deviations: tuple[float, ...]

    def log_likelihoods(self, value: Any) -> tuple[float, ...] | None:
        if math.isnan(value := quantity(value, f"feature {self.feature!r}")):
            return None
        return tuple(
            -0.5 * min(abs(value - mean) / deviation, FARTHEST) ** 2 - math.log(deviation)
            for mean, deviation in zip(self.means, self.deviations, strict=True)
        )


@picklable
@dataclass(frozen=True, slots=True)
class Frequencies:
    """The likelihood of each known category in each class. Other categories say nothing."""

    feature: FeatureName
    categories: tuple[Any, ...]
    likelihoods: tuple[tuple[float, ...], ...]

    def log_likelihoods(self, value: Any) -> tuple[float, ...] | None:
        if (place := position_of(value, self.categories)) is None:
            return None
        return tuple(map(math.log, self.likelihoods[place]))


@picklable
@dataclass(frozen=True, slots=True)
class NaiveBayes:
    """Class probabilities that naive Bayes adjusts to the features of each covered row."""

    probabilities: tuple[float, ...]
    evidence: tuple[Gaussian | Frequencies, ...]

    def given(self, x: Row) -> tuple[float, ...]:
        scores = [math.log(prior) if prior > 0 else -math.inf for prior in self.probabilities]
        for model in self.evidence:
            value = x.get(model.feature)
            if not is_missing(value) and (terms := model.log_likelihoods(value)):
                scores = [score + term for score, term in zip(scores, terms, strict=True)]
        return softmax(scores)


@picklable
@dataclass(frozen=True, slots=True)
class Slope:
    """How many `unit`s a number, held between `low` and `high`, lies above `centre`."""

    feature: FeatureName
    low: float
    high: float
    centre: float
    unit: float

    def units(self, x: Row) -> float:
        if math.isnan(value := number_in(x, self.feature)):
            return 0.0
        return (min(max(value, self.low), self.high) - self.centre) / self.unit

    def __str__(self) -> str:
        return (
            f"{spell(self.feature)}, per {spell(self.unit)} above {spell(self.centre)}"
            f" (from {spell(self.low)} to {spell(self.high)})"
        )


@picklable
@dataclass(frozen=True, slots=True)
class Points:
    """Points for each of a card's scores; with a slope, points per unit."""

    points: tuple[float, ...]
    slope: Slope | None = None

    def given(self, x: Row) -> tuple[float, ...]:
        if self.slope is None:
            return self.points
        units = self.slope.units(x)
        return tuple([units * points for points in self.points])


Outcome = Distribution | NaiveBayes | Points
