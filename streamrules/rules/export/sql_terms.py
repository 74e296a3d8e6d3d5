"""Names, values, conditions and outcomes as SQL expressions over a table called `t`."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from streamrules.rules.conditions import Condition, Operator
from streamrules.rules.outcomes import FARTHEST, Frequencies, Gaussian, NaiveBayes, Points
from streamrules.rules.rule import Rule

IMPOSSIBLE = "-1e300"
_TERMS_PER_GROUP = 30


def identifier(name: object) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def _column(name: object) -> str:
    return f"t.{identifier(name)}"  # Unqualified, SQLite would take an unknown name for text.


def literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''").replace("\0", "' || char(0) || '") + "'"
    if isinstance(value, bool):
        return str(value).upper()
    return _exact(value) if isinstance(value, float) else str(value)


def _exact(value: float) -> str:
    """Write a double as arithmetic on integers: SQLite misreads some decimals by one bit."""
    if value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    written = Decimal(repr(value))
    places = -int(written.as_tuple().exponent)
    if 0 < places <= 15 and abs(digits := int(written.scaleb(places))) <= 2**53:
        return f"({digits} / {10**places}.0)"
    fraction, exponent = math.frexp(value)
    sign, shift = ("*", exponent - 53) if exponent >= 53 else ("/", 53 - exponent)
    powers = [62] * (shift // 62) + [shift % 62]
    scaling = "".join(f" {sign} {2**power}" for power in powers)
    return f"(CAST({int(fraction * 2**53)} AS DOUBLE PRECISION){scaling})"


def _test(condition: Condition) -> str:
    column = _column(condition.feature)
    match condition.operator:
        case Operator.MISSING:
            return f"{column} IS NULL"
        case Operator.PRESENT:
            return f"{column} IS NOT NULL"
        case Operator.ONE_OF:
            return f"{column} IN ({', '.join(map(literal, condition.value))})"
    return f"{column} {condition.operator} {literal(condition.value)}"


def covers(rule: Rule) -> str:
    return " AND ".join(map(_test, rule.conditions)) or "1 = 1"


def case(branches: Sequence[tuple[str, str]], otherwise: str) -> str:
    if not branches:
        return otherwise
    gap = " " if len(branches) == 1 else "\n    "
    whens = "".join(f"{gap}WHEN {test} THEN {value}" for test, value in branches)
    return f"CASE{whens}{gap}ELSE {otherwise} END"


def total(terms: Sequence[str]) -> str:
    """Add up, in groups: SQLite limits the depth of an expression."""
    while len(terms) > _TERMS_PER_GROUP:
        starts = range(0, len(terms), _TERMS_PER_GROUP)
        terms = [f"({total(terms[start : start + _TERMS_PER_GROUP])})" for start in starts]
    return "\n    + ".join(terms)


def points(rule: Rule, score: int) -> str:
    assert isinstance(rule.outcome, Points)
    amount = repr(rule.outcome.points[score])
    if (slope := rule.slope) is None:
        return case([(covers(rule), amount)], "0") if rule.conditions else amount
    column, low, high = _column(slope.feature), repr(slope.low), repr(slope.high)
    ends = f"WHEN {column} < {low} THEN {low} WHEN {column} > {high} THEN {high}"
    held = f"CASE WHEN {column} IS NULL THEN {slope.centre!r} {ends} ELSE {column} END"
    return f"({held} - {slope.centre!r}) / {slope.unit!r} * {amount}"


def log_share(rule: Rule, label: int) -> str:
    """The logarithm of a rule's probability of a class, but for a term that all classes share."""
    assert not isinstance(rule.outcome, Points)
    prior = rule.outcome.probabilities[label]
    if prior == 0:
        return IMPOSSIBLE
    evidence = rule.outcome.evidence if isinstance(rule.outcome, NaiveBayes) else ()
    return total([repr(math.log(prior)), *(_log_likelihood(model, label) for model in evidence)])


def _log_likelihood(model: Gaussian | Frequencies, label: int) -> str:
    column = _column(model.feature)
    if isinstance(model, Frequencies):
        pairs = zip(model.categories, model.likelihoods, strict=True)
        return case([(f"{column} = {literal(v)}", repr(math.log(p[label]))) for v, p in pairs], "0")
    mean, deviation = model.means[label], model.deviations[label]
    distance = f"min(abs({column} - {_exact(mean)}) / {deviation!r}, {FARTHEST!r})"
    return f"coalesce(-0.5 * {distance} * {distance} - {math.log(deviation)!r}, 0)"
