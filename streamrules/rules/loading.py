"""Reading a rule set from its JSON, which a person may have edited."""

import dataclasses
import enum
import functools
import json
import math
import os
import types
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamrules.arguments import is_finite_number
from streamrules.data.meaning import position_of, quantity
from streamrules.errors import InputError, listing, unknown, warn
from streamrules.logs.recipe import Recipe
from streamrules.rules.combinations import (
    Card,
    Combination,
    FirstHit,
    MostConfident,
    Nearest,
    OrderedPoints,
    ScaledPoints,
    SumOfPoints,
    Total,
    Vote,
)
from streamrules.rules.costs import Costs
from streamrules.rules.export.document import FORMAT, VERSION
from streamrules.rules.population import Population
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import BOUNDS, Condition, Gaussian, NaiveBayes, Operator, Points, Rule
from streamrules.rules.ruleset import RuleSet

_COMBINATIONS = (
    FirstHit,
    Vote,
    MostConfident,
    Nearest,
    SumOfPoints,
    OrderedPoints,
    ScaledPoints,
    Total,
)
_hints = functools.cache(typing.get_type_hints)


def load_rules(path: str | os.PathLike[str]) -> RuleSet:
    """Read the file that `RuleSet.save` or `streamrules freeze` wrote, and check all of it.

    A fault raises an `InputError` that says where it is. Numba is not imported.
    """
    try:
        return parsed_rules(Path(path).read_bytes())
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


def parsed_rules(content: bytes) -> RuleSet:
    rules: RuleSet = _built(RuleSet, _document(content), "")
    check(rules)
    return rules


def _document(content: bytes) -> dict[str, Any]:
    if content.startswith(b"PK"):
        raise InputError("this is a model file, not rules; open it with streamrules.load")
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise InputError(f'this is not a file of rules, which has "format": "{FORMAT}"')
    if (version := document.pop("version", None)) not in range(1, VERSION + 1):
        raise InputError(f"its version is {version!r}, but this streamrules reads up to {VERSION}")
    for key in ("rules", "fallback", "classes", "combination"):
        if key not in document:
            raise InputError(f"it has no {key!r}")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"an object has a key twice, among {listing(found)}")
    return found


def _built(kind: Any, value: Any, place: str) -> Any:
    """Build a value of an annotated type."""
    options = typing.get_args(kind)
    if isinstance(kind, types.UnionType) or kind is Combination:
        return _one_of(options or _COMBINATIONS, value, place)
    if typing.get_origin(kind) is tuple:
        _expect(isinstance(value, list), "a list", value, place)
        return tuple(_built(options[0], item, f"{place}[{i}]") for i, item in enumerate(value))
    if dataclasses.is_dataclass(kind):
        return _object(kind, value, place)
    if isinstance(kind, enum.EnumType):
        if value not in list(Operator):
            raise InputError(f"{place} must be one of {listing(map(str, Operator))}, not {value!r}")
        return Operator(value)
    return _scalar(kind, value, place)


def _scalar(kind: Any, value: Any, place: str) -> Any:
    is_number = is_finite_number(value) and not isinstance(value, bool)
    if kind is float:
        _expect(is_number, "a finite number", value, place)
    elif kind is str:
        _expect(isinstance(value, str), "text", value, place)
    elif kind in (int, bool):
        _expect(
            type(value) is kind, "a whole number" if kind is int else "true or false", value, place
        )
    elif isinstance(value, list) and place.endswith(".value"):
        return tuple(_scalar(Any, item, f"{place}[{i}]") for i, item in enumerate(value))
    else:
        simple = (
            is_number
            or isinstance(value, str | int)
            or (value is None and place.endswith(".value"))
        )
        _expect(simple, "text, a boolean or a finite number", value, place)
    return value


def _one_of(options: Any, value: Any, place: str) -> Any:
    if value is None and type(None) in options:
        return None
    by_name = {
        getattr(option, "__name__", ""): option for option in options if option is not type(None)
    }
    if len(by_name) == 1:
        return _built(next(iter(by_name.values())), value, place)
    _expect(isinstance(value, dict), "an object", value, place)
    if not isinstance(name := value.get("type"), str) or name not in by_name:
        raise InputError(f"{place}: {unknown('type', name, by_name)}")
    return _built(by_name[name], {k: v for k, v in value.items() if k != "type"}, place)


def _object(kind: Any, value: Any, place: str) -> Any:
    _expect(isinstance(value, dict), "an object", value, place)
    hints, given = _hints(kind), dict(value)
    text = given.pop("text", None) if kind is Rule else None
    for key in given.keys() - hints.keys():
        raise InputError(f"{place or 'at the top'}: {unknown('key', key, hints)}")
    for field in dataclasses.fields(kind):
        if (
            field.name not in given
            and field.default is field.default_factory is dataclasses.MISSING
        ):
            raise InputError(f"{place} has no {field.name!r}")
    if kind is Recipe:  # A null says that an option was not given.
        given = {key: own for key, own in given.items() if own is not None}
    built = kind(**{k: _built(hints[k], v, f"{place}.{k}".lstrip(".")) for k, v in given.items()})
    if kind is Condition:
        check_condition(built, place)
    if text is not None and text != str(built):
        warn(f"{place} says {text!r} in its text, but what counts is {str(built)!r}")
    return built


def _expect(holds: bool, what: str, value: Any, place: str) -> None:
    if not holds:
        raise InputError(f"{place} must be {what}, not {json.dumps(value)[:60]}")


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
