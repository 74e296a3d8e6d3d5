"""Reading a rule set from its JSON, which a person may have edited, and checking all of it."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from streamrules.arguments import is_finite_number
from streamrules.data.meaning import position_of, quantity
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, require, warn
from streamrules.rules import combinations
from streamrules.rules.combinations import Costs
from streamrules.rules.design import Design, as_text, place
from streamrules.rules.export.plain import FORMAT, VERSION
from streamrules.rules.population import Population
from streamrules.rules.rule import EQUALITIES, Gaussian, Operator, Points, Rule, check_condition
from streamrules.rules.ruleset import RuleSet

_MOST_POINTS, _LARGEST_AMOUNT = 1e12, 1e300
"""So that whole points add up exactly, and no sum overflows."""


@dataclass(frozen=True)
class _Candidate:
    feature: Any
    information_value: float
    used: bool
    reason: str


@dataclass(frozen=True)
class _Habits:
    clumped: tuple[str, ...]
    growing: tuple[str, ...]


@dataclass(frozen=True)
class _Record:
    """The part of a card's file that its fingerprint leaves out."""

    candidates: tuple[_Candidate, ...] = ()
    validation: Mapping[str, float] = field(default_factory=dict)
    habits: _Habits | None = None
    design_cost: Mapping[str, Any] = field(default_factory=dict)


def load_rules(path: str | os.PathLike[str]) -> RuleSet:
    """Read the file that `RuleSet.save` or `streamrules freeze` wrote, and check all of it.

    A fault raises an `InputError` that says where it is. Numba is not imported.
    """
    with place(os.fspath(path)):
        return parsed_rules(Path(path).read_bytes())


def parsed_rules(content: bytes) -> RuleSet:
    """Build a rule set from the content of such a file, and check that its parts fit together."""
    from streamrules.rules.validating import validated  # Learners start without pydantic.

    document = _document(content)
    design, record = document.pop("design", {}), document.pop("record", {})
    with place("design"):
        Design.of(design)
    with place("record"):
        validated(record, _Record)
    rules: RuleSet = validated(document, RuleSet)
    rules = replace(rules, design_text=as_text(design))
    rules = rules.with_record(**record) if record else rules
    places = [*(f"rules[{number}]" for number in range(len(rules))), "fallback"]
    written = [*document["rules"], document["fallback"]]
    for where, rule, fields in zip(places, (*rules, rules.fallback), written, strict=True):
        for number, test in enumerate(rule.conditions):
            check_condition(test, f"{where}.conditions[{number}]")
        if (text := fields.get("text")) not in (None, str(rule)):
            warn(f"{where} says {text!r} in its text, but what counts is {str(rule)!r}")
    _check(rules)
    return rules


def _document(content: bytes) -> dict[str, Any]:
    """Parse the JSON, and return all its fields but the format and the version."""
    if content.startswith(b"PK"):
        raise InputError("this is a model file, not rules; open it with streamrules.load")
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON, as a card from `fit` is: {error}") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise InputError(f'this is not a file of rules, which has "format": "{FORMAT}"')
    if (version := document.pop("version", None)) not in range(1, VERSION + 1):
        raise InputError(f"its version is {version!r}, but this streamrules reads up to {VERSION}")
    for key in ("rules", "fallback", "classes", "combination"):
        require(key in document, f"it has no {key!r}")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError(f"an object has a key twice, among {listing(fields)}")
    return fields


def _check(rules: RuleSet) -> None:
    require(len(set(rules.classes)) == len(rules.classes), "classes names one of them twice")
    _check_combination(rules)
    require(not rules.fallback.features, "fallback must have no conditions and no slope")
    numeric = rules.numeric_features()
    for number, rule in enumerate(rules):
        _check_rule(rule, numeric, f"rules[{number}]")
        _check_outcome(rules, rule, f"rules[{number}].outcome")
    _check_outcome(rules, rules.fallback, "fallback.outcome")
    if ignored := [name for name in rules.features() if name in rules.recipe.set_aside]:
        warn(f"the rules test {listing(ignored)}, which the recipe leaves out, and so is missing")
    for number, filler in enumerate(rules.fillers):
        require(filler.operator is Operator.EQUALS, f"fillers[{number}] needs the operator '='")
        _check_rule(replace(rules.fallback, conditions=(filler,)), numeric, f"fillers[{number}]")
    for number, test in enumerate(rules.exact):
        check_condition(test, f"exact[{number}]")
    require(not (rules.fillers and rules.score_names), "a card has no fillers")
    if rules.costs:
        _check_costs(rules, rules.costs)
    if rules.population:
        _check_population(rules.population, len(rules.classes), numeric)
    require(not rules.page or len(rules.score_names) == 1, "page needs a card with one score")
    _check_design(rules)


def _check_design(card: RuleSet) -> None:
    """Refuse a card that has been edited so that it says one thing, and its design another."""
    design, advice = card.blueprint, "edit the design's own file, and fit it with --like"
    is_scaled = isinstance(card.combination, combinations.ScaledPoints)
    require(is_scaled or not design.decision_names, "design: decisions need a card in whole points")
    has_one_score = len(card.score_names) == 1
    require(has_one_score or not design.rules, "design: rules need a card with one score")
    for number, rule in card.policy.items():
        fault = f"design: its rule for {json.dumps(rule.when)} is not among the rules; {advice}"
        require(number >= 0 and card[number].points == (rule.points or 0,), fault)
    limits = [decision.up_to for decision in design.decisions[:-1]]
    agree = len(limits) == len(card.cutoffs) and list(card.cutoffs) == sorted({*card.cutoffs})
    agree &= all(limit in (None, cut) for limit, cut in zip(limits, card.cutoffs, strict=False))
    require(agree, f"cutoffs are not those of the design's decisions; {advice}")
    if card.costs:
        card.with_costs(card.costs)


def _check_combination(rules: RuleSet) -> None:
    positions = range(len(rules.classes))
    if isinstance(rules.combination, combinations.PointsCombination):
        require(0 <= rules.combination.noise < 1, "combination.noise must be from 0 to under 1")
    match rules.combination:
        case combinations.SumOfPoints(scored):
            fits = 0 < len(set(scored)) == len(scored) and set(scored) <= set(positions)
            require(fits, "combination.scored must hold positions in classes, each once")
        case combinations.OrderedPoints(order, cutoffs):
            fits = sorted(order) == list(positions)
            require(fits, "combination.order must list each position in classes")
            fits = len(cutoffs) == len(order) - 1 and sorted(cutoffs) == list(cutoffs)
            require(fits, "combination.cutoffs must rise, with one between each two classes")
        case combinations.ScaledPoints(favoured, score, odds, double):
            fits = len(positions) == 2 and favoured in positions
            require(fits, "combination.favoured must be one of two classes")
            require(odds > 0 and double > 0, "combination.odds and double must be above 0")
            fits = 1 / _MOST_POINTS < double < _MOST_POINTS and abs(score) < _MOST_POINTS
            require(fits, "combination.score and double must be of the size of points")
        case combinations.Total(deviation):
            fits = not positions and deviation > 0
            require(fits, "a Total has no classes, and a deviation above 0")
        case combinations.Nearest(axes):
            measured = {axis.feature for axis in axes if axis.span is None or axis.span > 0}
            fits = measured >= set(rules.features())
            require(fits, "combination.axes needs a span above 0 for each feature")


def _check_rule(rule: Rule, numeric: set[FeatureName], where: str) -> None:
    require(bool(rule.features), f"{where} needs a condition or a slope")
    _check_shares([rule.support or 0], f"{where}.support")
    for test in rule.conditions:
        if test.feature in numeric and test.operator in EQUALITIES:
            for value in test.categories:
                quantity(value, f"{where}: the value of {test.feature!r}")
        for other in rule.conditions if test.operator is Operator.ABOVE else ():
            if (other.feature, other.operator) == (test.feature, Operator.AT_MOST):
                require(test.value < other.value, f"{where} can never apply: {test} AND {other}")


def _check_outcome(rules: RuleSet, rule: Rule, where: str) -> None:
    is_card = isinstance(rules.combination, combinations.PointsCombination)
    if isinstance(rule.outcome, Points):
        require(is_card, f"{where} must not be Points")
        _check_points(rules, rule, where)
        return
    require(not is_card, f"{where} must be Points")
    shares, n_classes = rule.outcome.probabilities, len(rules.classes)
    fits = len(shares) == n_classes
    require(fits, f"{where}.probabilities must hold {n_classes}, one for each class")
    fits = not shares or (min(shares) >= 0 and math.isclose(sum(shares), 1, abs_tol=1e-6))
    require(fits, f"{where}.probabilities must be at least 0, and add up to 1")
    for model in rule.evidence:
        if isinstance(model, Gaussian):
            fits, lines = len(model.means) == n_classes, [model.deviations]
        else:
            fits, lines = len(model.categories) == len(model.likelihoods), list(model.likelihoods)
        fits &= all(len(line) == n_classes and min(line) > 0 for line in lines)
        fault = f"the evidence of {model.feature!r} needs a figure above 0 for each class"
        require(fits, f"{where}: {fault}")


def _check_points(card: RuleSet, rule: Rule, where: str) -> None:
    n_scores, units = len(card.score_names), 1.0
    fits = len(rule.points) == n_scores
    require(fits, f"{where}.points must hold {n_scores}, one for each score")
    if slope := rule.slope:
        fits = slope.low < slope.high and slope.unit > 0
        require(fits, f"{where}.slope needs low < high and unit > 0")
        units = (max(slope.high, slope.centre) - min(slope.low, slope.centre)) / slope.unit
    most = _MOST_POINTS if card.classes else _LARGEST_AMOUNT
    fits = all(abs(points) * units <= most for points in rule.points)
    require(fits, f"{where}.points are too large: a line may give up to {most:g}")


def _check_costs(rules: RuleSet, costs: Costs) -> None:
    n_decisions = len(costs.decisions)
    require(
        n_decisions > 1 and list(map(len, costs.table)) == [n_decisions] * len(costs.truths),
        "costs.table needs a line for each truth, with a cost for each of two or more decisions",
    )
    for label in rules.classes:
        has_line = position_of(label, costs.truths) is not None
        require(has_line, f"costs has no line for the class {label!r}")


def _check_population(population: Population, n_classes: int, numeric: set[FeatureName]) -> None:
    require(len(population.class_shares) == n_classes, "population needs a share per class")
    require(population.rows >= 0, "population.rows must be at least 0")
    require(len(population.period) in (0, 2), "population.period needs a first and a last time")
    _check_shares(population.class_shares, "population.class_shares")
    for number, spread in enumerate(population.spreads):
        fits = len(spread.values) == len(spread.shares)
        fits &= spread.feature not in numeric or all(map(is_finite_number, spread.values))
        require(fits, f"the population of {spread.feature!r} needs a share for each number")
        where = f"population.spreads[{number}]"
        fits = len(spread.rates) in (0, len(spread.values))
        require(fits, f"{where} needs a rate for each value")
        _check_shares(spread.shares, f"{where}.shares")
        _check_shares([spread.missing], f"{where}.missing")


def _check_shares(shares: Sequence[float], where: str) -> None:
    require(all(0 <= share <= 1 + 1e-9 for share in shares), f"{where} must be from 0 to 1")
