"""A card arranged for reading: a base, a table of ranges for each feature, and the other lines."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.data.values import FeatureName
from streamrules.rules.card import ranges
from streamrules.rules.card.ranges import Range
from streamrules.rules.combinations import ScaledPoints, Total
from streamrules.rules.outcomes import Points
from streamrules.rules.population import Spread
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Rule

EXACT = 1e-12


@dataclass(frozen=True)
class FeatureRanges:
    """One feature's ranges, with points relative to a neutral one."""

    feature: FeatureName
    ranges: list[Range]
    spread: Spread | None
    on_page: bool = False

    @property
    def whole(self) -> bool:
        return self.spread is not None and self.spread.whole

    @property
    def unit(self) -> float:
        """What its slopes are given per: a power of ten of which they span 10 to 100."""
        sloping = [own for own in self.ranges if own.slopes]
        return natural_unit(sloping[-1].high - sloping[0].low, self.whole) if sloping else 1.0

    @property
    def importance(self) -> float:
        """The standard deviation of its points over the rows, or without those, over its ranges."""
        shares = np.array([own.share if self.spread else 1.0 for own in self.ranges]) + EXACT
        middles = np.array([own.points + own.rise / 2 for own in self.ranges])
        gaps = middles - np.average(middles, 0, shares)
        rises = np.array([own.rise for own in self.ranges])
        size = max(abs(gaps).max(), abs(rises).max(), 1e-300)  # Or squares might overflow.
        variances = np.average((gaps / size) ** 2 + (rises / size) ** 2 / 12, 0, shares)
        return float(size * math.sqrt(variances.sum()))


@dataclass(frozen=True)
class Layout:
    """The base, one range of each table and the `others` that apply add up to the card's total."""

    base: NDArray[Any]
    tables: list[FeatureRanges]
    others: list[Rule]

    @classmethod
    def of(cls, card: Predictor, least: float = 0.0) -> "Layout":
        """Arrange a card. For print, points that differ by no more than `least` are the same."""
        numeric, by_feature, others = card.numeric_features(), defaultdict(list), []
        for_print, least = least > 0, least or EXACT * size_of_points(card)
        for rule in card:
            if rule.features and ranges.fits_a_table(rule, rule.features[0] in numeric):
                by_feature[rule.features[0]].append(rule)
            elif card.page or _size(rule) > least:
                others.append(rule)
        base, tables = np.array(card.fallback.outcome.given({}), float), []
        for feature, rules in by_feature.items():
            spread = card.population.spread(feature) if card.population else None
            if card.page:
                found = ranges.of_page(feature, rules, spread, feature in numeric)
                tables.append(FeatureRanges(feature, found, spread, on_page=True))
                continue
            if feature in numeric:
                counts = for_print and spread is not None and spread.whole
                found = ranges.of_numbers(feature, rules, spread, least, counts)
            else:
                found = ranges.of_categories(feature, rules, spread, least)
            zero = max(found, key=lambda own: (own.share, not own.missing, -abs(own.points).sum()))
            base += zero.points
            found = [replace(own, points=own.points - zero.points) for own in found]
            if any((abs(own.points) + abs(own.rise) > least).any() for own in found):
                tables.append(FeatureRanges(feature, found, spread))
        tables.sort(key=lambda table: -table.importance)
        return cls(base, tables, sorted(others, key=lambda rule: -_importance(rule)))


def natural_unit(span: float, whole: bool = False) -> float:
    unit = float(f"1e{math.floor(math.log10(span)) - 1}")
    return max(unit, 1.0) if whole else unit


def decimals_of(total: Total) -> int:
    """Return the decimals in which a card for a number is printed."""
    decimals = 2 - math.floor(math.log10(total.deviation))
    return max(decimals, 0) if total.deviation < 1e12 else decimals


def size_of_points(card: Predictor) -> float:
    """Return how many points make a large difference."""
    if isinstance(card.combination, ScaledPoints):
        return card.combination.per_logit
    return card.combination.deviation if isinstance(card.combination, Total) else 1.0


def _size(rule: Rule) -> float:
    """Return the most points by which a rule can move a score."""
    slope, points = rule.slope, rule.outcome.points if isinstance(rule.outcome, Points) else (0.0,)
    units = max(slope.high - slope.centre, slope.centre - slope.low) / slope.unit if slope else 1.0
    return float(max(map(abs, points))) * units


def _importance(rule: Rule) -> float:
    share = 0.5 if rule.support is None else rule.support
    return _size(rule) * math.sqrt(share / 3 if rule.slope else share * (1 - share))
