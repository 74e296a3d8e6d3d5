"""Checking that the parts of a rule set, each of the right type, fit together."""

import math
from collections.abc import Sequence

from streamrules.arguments import is_finite_number
from streamrules.data.meaning import position_of, quantity
from streamrules.errors import InputError, listing, warn
from streamrules.rules.combinations import (
    Card,
    Nearest,
    OrderedPoints,
    ScaledPoints,
    SumOfPoints,
    Total,
)
from streamrules.rules.conditions import BOUNDS, Condition, Operator
from streamrules.rules.costs import Costs
from streamrules.rules.outcomes import Gaussian, NaiveBayes, Points
from streamrules.rules.population import Population
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Rule

_MOST_POINTS, _LARGEST_AMOUNT = 1e12, 1e300
"""So that whole points add up exactly, and no sum overflows."""


def check(rules: Predictor) -> None:
    _need(len(set(rules.classes)) == len(rules.classes), "classes names one of them twice")
    _check_combination(rules)
    _need(not rules.fallback.features, "fallback must have no conditions and no slope")
    numeric = rules.numeric_features()
    for number, rule in enumerate(rules):
        _check_conditions(rule, numeric, f"rules[{number}]")
        _check_outcome(rules, rule, f"rules[{number}].outcome")
    _check_outcome(rules, rules.fallback, "fallback.outcome")
    if ignored := [name for name in rules.features() if name in rules.recipe.set_aside]:
        warn(f"the rules test {listing(ignored)}, which the recipe leaves out, and so is missing")
    if rules.costs:
        _check_costs(rules, rules.costs)
    if rules.population:
        _check_population(rules.population, len(rules.classes), numeric)
    _need(not rules.page or len(rules.score_names) == 1, "page needs a card with one score")


def _check_population(population: Population, n_classes: int, numeric: set[object]) -> None:
    _need(len(population.class_shares) == n_classes, "population needs a share per class")
    _need(population.rows >= 0, "population.rows must be at least 0")
    _need(len(population.period) in (0, 2), "population.period needs a first and a last time")
    _check_shares(population.class_shares, "population.class_shares")
    for number, spread in enumerate(population.spreads):
        fits = len(spread.values) == len(spread.shares)
        fits &= spread.feature not in numeric or all(map(is_finite_number, spread.values))
        _need(fits, f"the population of {spread.feature!r} needs a share for each number")
        place = f"population.spreads[{number}]"
        _need(len(spread.rates) in (0, len(spread.values)), f"{place} needs a rate for each value")
        _check_shares(spread.shares, f"{place}.shares")
        _check_shares([spread.missing], f"{place}.missing")


def _check_shares(shares: Sequence[float], place: str) -> None:
    _need(all(0 <= own <= 1 + 1e-9 for own in shares), f"{place} must be from 0 to 1")


def check_condition(test: Condition, place: str) -> None:
    value, start = test.value, f"{place}: {str(test.operator)!r} needs"
    if test.operator in BOUNDS:
        is_number = is_finite_number(value) and not isinstance(value, bool)
        _need(is_number, f"{start} a finite number as its value, not {value!r}")
    elif test.operator is Operator.ONE_OF:
        _need(isinstance(value, tuple) and len(value) > 0, f"{start} a list of values")
    elif test.operator is Operator.EQUALS:
        _need(not isinstance(value, tuple | None), f"{start} one value")
    else:
        _need(value is None, f"{start} no value")


def _need(holds: bool, fault: str) -> None:
    if not holds:
        raise InputError(fault)


def _check_combination(rules: Predictor) -> None:
    places = range(len(rules.classes))
    if isinstance(rules.combination, Card):
        _need(0 <= rules.combination.noise < 1, "combination.noise must be from 0 to under 1")
    match rules.combination:
        case SumOfPoints(scored):
            fits = 0 < len(set(scored)) == len(scored) and set(scored) <= set(places)
            _need(fits, "combination.scored must hold positions in classes, each once")
        case OrderedPoints(order, cutoffs):
            _need(
                sorted(order) == list(places),
                "combination.order must list each position in classes",
            )
            fits = len(cutoffs) == len(order) - 1 and sorted(cutoffs) == list(cutoffs)
            _need(fits, "combination.cutoffs must rise, with one between each two classes")
        case ScaledPoints(favoured, score, odds, double):
            _need(
                len(places) == 2 and favoured in places,
                "combination.favoured must be one of two classes",
            )
            _need(odds > 0 and double > 0, "combination.odds and double must be above 0")
            fits = 1 / _MOST_POINTS < double < _MOST_POINTS and abs(score) < _MOST_POINTS
            _need(fits, "combination.score and double must be of the size of points")
        case Total(deviation):
            _need(not places and deviation > 0, "a Total has no classes, and a deviation above 0")
        case Nearest(axes):
            named = {axis.feature for axis in axes if axis.span is None or axis.span > 0}
            _need(
                named >= set(rules.features()),
                "combination.axes needs a span above 0 for each feature",
            )


def _check_conditions(rule: Rule, numeric: set[object], place: str) -> None:
    _need(bool(rule.features), f"{place} needs a condition or a slope")
    _need(0 <= (rule.support or 0) <= 1 + 1e-9, f"{place}.support must be from 0 to 1")
    for test in rule.conditions:
        if test.feature in numeric and test.operator in (Operator.EQUALS, Operator.ONE_OF):
            for value in test.categories:
                quantity(value, f"{place}: the value of {test.feature!r}")
        for other in rule.conditions if test.operator is Operator.ABOVE else ():
            if (other.feature, other.operator) == (test.feature, Operator.AT_MOST):
                _need(test.value < other.value, f"{place} can never apply: {test} AND {other}")


def _check_outcome(rules: Predictor, rule: Rule, place: str) -> None:
    outcome, n_classes = rule.outcome, len(rules.classes)
    is_card = isinstance(rules.combination, Card)
    _need(
        isinstance(outcome, Points) == is_card, f"{place} must {'' if is_card else 'not '}be Points"
    )
    if isinstance(outcome, Points):
        n_scores = len(rules.score_names)
        _need(
            len(outcome.points) == n_scores,
            f"{place}.points must hold {n_scores}, one for each score",
        )
        if slope := outcome.slope:
            _need(
                slope.low < slope.high and slope.unit > 0,
                f"{place}.slope needs low < high and unit > 0",
            )
        ends = (slope.low, slope.centre, slope.high) if slope else ()
        units = (max(ends) - min(ends)) / slope.unit if slope else 1.0
        most = _MOST_POINTS if rules.classes else _LARGEST_AMOUNT
        fits = all(abs(own) * units <= most for own in outcome.points)
        _need(fits, f"{place}.points are too large: a line may give up to {most:g}")
        return
    shares = outcome.probabilities
    _need(
        len(shares) == n_classes, f"{place}.probabilities must hold {n_classes}, one for each class"
    )
    sums_up = not shares or (min(shares) >= 0 and math.isclose(sum(shares), 1, abs_tol=1e-6))
    _need(sums_up, f"{place}.probabilities must be at least 0, and add up to 1")
    for model in outcome.evidence if isinstance(outcome, NaiveBayes) else ():
        if isinstance(model, Gaussian):
            fits, lines = len(model.means) == n_classes, [model.deviations]
        else:
            fits, lines = len(model.categories) == len(model.likelihoods), list(model.likelihoods)
        fits &= all(len(line) == n_classes and min(line) > 0 for line in lines)
        _need(
            fits,
            f"{place}: the evidence of {model.feature!r} needs a figure above 0 for each class",
        )


def _check_costs(rules: Predictor, costs: Costs) -> None:
    shape = [len(costs.decisions)] * len(costs.truths)
    fits = list(map(len, costs.table)) == shape and len(costs.decisions) > 1
    _need(
        fits,
        "costs.table needs a line for each truth, with a cost for each of two or more decisions",
    )
    for label in rules.classes:
        _need(
            position_of(label, costs.truths) is not None,
            f"costs has no line for the class {label!r}",
        )
