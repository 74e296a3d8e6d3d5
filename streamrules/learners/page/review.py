"""New points for the lines that a card has already, as a yearly review fits them."""

import numpy as np
import pandas as pd

from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.jit.arrays import Floats
from streamrules.learners.page import constants as c
from streamrules.learners.page.rows import TrainingRows
from streamrules.learners.page.search import PooledRows, Units
from streamrules.learners.page.writing import Directions, support
from streamrules.rules import Operator, Points, Rule, RuleSet, ScaledPoints
from streamrules.rules.scoring import Columns


def refitted_rules(
    card: RuleSet, rows: TrainingRows, units: Units, directions: Directions
) -> list[Rule]:
    """Return a card's rules with new points, which stay as they were where rows are few."""
    columns, free = Columns(rows.columns, len(rows.outcomes), card, exact=True), _free_rules(card)
    values = [columns.values(card[place]) for place in free]
    pooled = PooledRows(units.for_points, (pd.factorize(by_row)[0] for by_row in values))
    scale = card.combination
    factor = -scale.per_logit if isinstance(scale, ScaledPoints) else units.factor
    old_points = np.array([card[place].points[0] for place in free]) / factor
    bases, ridges = units.for_points.first_bases(), np.full(len(free), c.RIDGE)
    earned = [by_row[pooled.rows] for by_row in values]
    fitted, _ = pooled.fit(earned, ridges, np.append(bases, 0 * old_points), old_points)

    points = np.zeros(len(card))
    points[free] = fitted[len(bases) :]
    shares = np.array([rows.shares @ columns.covered(rule) for rule in card])
    for name in filter(directions.get, card.features()):
        _make_monotone(card, name, directions[name] > 0, points, shares)
    return [
        Rule(rule.conditions, Points((units.written(new),), rule.slope), support(share))
        for rule, new, share in zip(card, units.rounded(points), shares.tolist(), strict=True)
    ]


def _free_rules(card: RuleSet) -> list[int]:
    """Return the places of all rules but each number's neutral range, which stays at 0."""
    neutral: dict[FeatureName, int] = {}
    for place in sorted(range(len(card)), key=lambda place: card[place].support or 0):
        if card.page and _is_range(card[place]) and not any(card[place].points):
            neutral[card[place].features[0]] = place
    return [place for place in range(len(card)) if place not in neutral.values()]


def _is_range(rule: Rule) -> bool:
    kinds = {test.operator for test in rule.conditions}
    allowed = {Operator.ABOVE, Operator.AT_MOST, Operator.PRESENT, Operator.NONE_OF}
    return len(rule.features) == 1 and not rule.slope and kinds <= allowed


def _make_monotone(
    card: RuleSet, name: FeatureName, rising: bool, points: Floats, shares: Floats
) -> None:
    """Change the points of a feature's ranges, in place, to the nearest that rise or fall."""
    from scipy.optimize import isotonic_regression  # It is slow to import, and seldom needed.

    if not card.page:
        raise InputError(f"with {option('like')}, only a one-page card can be given directions")

    def start(place: int) -> float:
        lows = [test.value for test in card[place].conditions if test.operator is Operator.ABOVE]
        return max(lows, default=-np.inf)

    places = [place for place, rule in enumerate(card) if rule.features == (name,)]
    ranges = sorted((place for place in places if _is_range(card[place])), key=start)
    fit = isotonic_regression(points[ranges], weights=shares[ranges] + 1e-9, increasing=rising)
    points[ranges] = fit.x
    free = _free_rules(card)
    points[places] -= sum(points[place] for place in places if place not in free)
