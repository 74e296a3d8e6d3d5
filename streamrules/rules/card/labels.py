"""The words for a card's features, ranges and categories, such that no two can be confused."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from streamrules.data.values import FeatureName, spell
from streamrules.rules.card.layout import FeatureRanges
from streamrules.rules.card.ranges import ANY_OTHER, Range
from streamrules.rules.conditions import Condition, Operator, conjunction
from streamrules.rules.predictor import Predictor

_OURS = re.compile(r'^(missing|anything else|any (other )?value|)$|^[\s"]|\s$|,|\sor\s|  ', re.I)
_COUNTS = {
    "rows": "{} earlier rows",
    "rows_1d": "{} rows in the last day",
    "rows_30d": "{} rows in the last 30 days",
    "days_since": "days since {} last row",
}
_LONG = 8
"""A cut with more digits is written as a fraction, if it is a simple one."""


def visible(value: Any) -> str:
    """Write a name on one line, with each character that cannot be seen named."""
    if not isinstance(value, str):
        return spell(value)
    return "".join(own if own.isprintable() else _named(own) for own in value)


def _named(character: str) -> str:
    controls = {"\t": "tab", "\n": "line break", "\r": "carriage return"}
    name = controls.get(character) or unicodedata.name(character, "").lower()
    return f"<{name or f'U+{ord(character):04X}'}>"


def title(card: Predictor, feature: FeatureName) -> str:
    """Name a feature. One of the history is put in words."""
    if (key := card.recipe.counted.get(feature)) is None:
        return visible(feature)
    part, whose = str(feature).removeprefix(f"{key}_"), f"this {visible(key)}'s"
    if not part.startswith("rate_"):
        return _COUNTS[part].format(whose)
    target, positive = visible(card.recipe.target or "the target"), card.recipe.positive
    if not is_share(card, feature):
        return f"mean {target}, of {whose} last {part[5:]} outcomes"
    stated = "" if positive is None or positive == 1 else f" = {category(positive)}"
    return f"{target}{stated}, of {whose} last {part[5:]} outcomes"


def is_share(card: Predictor, feature: FeatureName) -> bool:
    """Tell whether a feature is the share of one class in a key's history."""
    key, recipe = card.recipe.counted.get(feature), card.recipe
    of_class = recipe.positive is not None or (card.classes and {*card.classes} <= {0, 1})
    return key is not None and str(feature).startswith(f"{key}_rate_") and bool(of_class)


def category(value: Any) -> str:
    """Quote a category that could be taken for two, or for the card's own words."""
    text = visible(value)
    return f'"{text}"' if _OURS.search(text) else text


def number(cut: float) -> str:
    """Write a cut as a person would.

    >>> number(0.3333333333), number(0.25)
    ('1/3', '0.25')
    """
    text = spell(cut)
    if len(text.lstrip("-0.")) <= _LONG or not 0 < abs(cut) < 100:
        return text
    fraction = Fraction(cut).limit_denominator(60)
    return str(fraction) if math.isclose(fraction, cut, rel_tol=2e-7) and cut % 1 else text


def percent(cut: float) -> str:
    text = number(cut)
    return text if "/" in text else f"{Decimal(text).scaleb(2).normalize():f}%"


def of_range(card: Predictor, table: FeatureRanges, own: Range) -> str:
    gap = "no history" if table.feature in card.recipe.counted else "missing"
    if own.is_interval:
        written = percent if is_share(card, table.feature) else number
        is_none = written is percent and own.high == 0
        return (
            "0%" if is_none else _of_interval(table, own, written)
        ) + f", or {gap}" * own.missing
    if ANY_OTHER in own.categories:
        rest = "anything else" if own.missing else "any other value"
        named = own.seen and (own.points.any() or table.on_page)
        return f"{', '.join(map(category, own.seen))} or {rest}" if named else rest
    return ", ".join([*map(category, own.categories), *[gap] * own.missing])


def _of_interval(table: FeatureRanges, own: Range, number: Callable[[float], str]) -> str:
    seen = table.spread.values if table.spread and table.whole else ()
    if seen and not own.slopes:
        if own.high - own.low == 1 or (own.low, own.high, min(seen)) == (-math.inf, 0, 0):
            return number(own.high)
        if (own.low, own.high, seen) == (0, math.inf, (0, 1)):
            return number(1.0)
    if math.isinf(own.low):
        return "any value" if math.isinf(own.high) else f"up to {number(own.high)}"
    return f"over {number(own.low)}" + f", up to {number(own.high)}" * (own.high < math.inf)


def of_conditions(conditions: tuple[Condition, ...], card: Predictor) -> str:
    """Word a combination. A test that lets one whole number through is written as `hour = 8`."""
    tests = []
    for name in dict.fromkeys(test.feature for test in conditions):
        own = [test for test in conditions if test.feature == name]
        ends = {test.operator: test.value for test in own}
        spread = card.population.spread(name) if card.population else None
        if spread and spread.whole and ends.keys() <= {Operator.ABOVE, Operator.AT_MOST}:
            low, high = (-1, 1) if spread.values == (0, 1) else (-math.inf, math.inf)
            low, high = ends.get(Operator.ABOVE, low), ends.get(Operator.AT_MOST, high)
            if high - low == 1 and high % 1 == 0:
                own = [Condition(name, Operator.EQUALS, high)]
        tests += [Condition(title(card, name), test.operator, _worded(test.value)) for test in own]
    return f"IF {conjunction(tuple(tests))}"


def _worded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_worded, value))
    if value is None:
        return None
    return number(value) if isinstance(value, float) else category(value)
