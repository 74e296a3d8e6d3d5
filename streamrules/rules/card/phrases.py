"""The words for a card's features, ranges and categories, such that no two can be confused."""

import itertools
import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from streamrules.data.values import FeatureName, Label, spell
from streamrules.rules.card.layout import ANY_OTHER, FeatureRanges, Range
from streamrules.rules.card.scaling import log_odds
from streamrules.rules.combinations import OrderedPoints, ScaledPoints, Total
from streamrules.rules.costs import Costs
from streamrules.rules.predictor import Predictor, check_card
from streamrules.rules.rule import Condition, Operator, conjunction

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


def outcome(card: Predictor, label: Label) -> str:
    """Name a class so that it can be read alone: `late = 1`, and not `1`."""
    target = card.recipe.target
    return visible(label) if target is None else f"{visible(target)} = {category(label)}"


def purpose(card: Predictor) -> str:
    """Say what is predicted."""
    target = "the target" if card.recipe.target is None else visible(card.recipe.target)
    if not isinstance(scale := card.combination, ScaledPoints):
        return f"It predicts {target}."
    bad = outcome(card, card.classes[1 - scale.favoured])
    within = f" within {card.recipe.delay}" if card.recipe.otherwise is not None else ""
    within += " rows" * bool(within and isinstance(card.recipe.wait, int))
    return f"It predicts the chance of {bad}{within}. More points mean a lower chance."


def origin(card: Predictor) -> str:
    """Say which rows it was learned from."""
    if (population := card.population) is None:
        return ""
    data = f" of {visible(population.data)}" if population.data else ""
    return f"It was learned from {population.rows:,} rows{data}{during(population.period)}."


def during(period: tuple[str, ...]) -> str:
    days = [time.partition(" ")[0] for time in period]
    first, last = (days if len(set(days)) > 1 else period) or ("", "")
    return f", from {first} to {last}" if period else ""


def meaning_of_total(card: Predictor) -> str:
    if not (noise := check_card(card, "a total").noise):
        return _from_total(card)
    mixed = f"{1 - noise:.4g} times that, plus {noise / len(card.classes):.4g}"
    cause = f"Since {100 * noise:.4g}% of labels look random"
    return f"{_from_total(card)} {cause}, each chance is then {mixed}."


def _from_total(card: Predictor) -> str:
    match card.combination:
        case Total(floor=None):
            return "The total is the prediction."
        case Total(floor=floor):
            return f"The total is the prediction, but a total below {floor:g} counts as {floor:g}."
        case OrderedPoints(order, cutoffs):
            grades = [spell(card.classes[position]) for position in order]
            steps = [f", {g} above {c:+.2f}" for g, c in zip(grades[1:], cutoffs, strict=True)]
            return f"The class is {grades[0]}{''.join(steps)}."
        case ScaledPoints(favoured, score, odds, double) as scale:
            good, bad = (outcome(card, card.classes[own]) for own in (favoured, 1 - favoured))
            start = f"At {score:g} the odds are {odds:g} to 1 against {bad}"
            even = f" Above {scale.even:.1f} the class is {spell(card.classes[favoured])}."
            if card.recipe.target is not None:
                even = f" Above {scale.even:.1f}, {good} is the likelier."
            return f"{start}, and {double:g} more doubles them.{'' if card.costs else even}"
    if len(card.score_names) == 1 and len(card.classes) == 2:
        name = spell(card.score_names[0])
        return f"A total above 0 means {name}: P({name}) = 1 / (1 + exp(-total))."
    return "The highest total wins: P(class) is proportional to exp(total)."


def of_costs(rules: Predictor, costs: Costs) -> list[str]:
    """State the costs, and for a card with one score of two classes, the cut-offs that follow."""
    amounts = [
        f"{cost:,g} for {spell(decision)} when it is {spell(truth)}"
        for truth, line in zip(costs.truths, costs.table, strict=True)
        for decision, cost in zip(costs.decisions, line, strict=True)
        if cost
    ]
    decisions = ", ".join(map(spell, costs.decisions))
    rule = f"But the decision is whichever of {decisions} has the least expected cost."
    if len(rules.classes) == 2 and len(rules.score_names) == 1:
        rule = f"But costs decide: {_by_total(rules, costs)}."
    return [rule, f"The costs are {'; '.join(amounts) or 'none'}."]


def _by_total(card: Predictor, costs: Costs) -> str:
    offset, (factor,) = log_odds(card, 1)
    first, second = (np.array(costs.line(label)) for label in card.classes)
    ties, even = set(), check_card(card, "a total").noise / 2
    for one, other in itertools.combinations(range(len(first)), 2):
        gain, loss = first[other] - first[one], second[one] - second[other]
        if gain * loss > 0 and even < (chance := gain / (gain + loss)) < 1 - even:
            ties.add((math.log((chance - even) / (1 - chance - even)) - offset) / factor)

    def decision(total: float) -> str:
        shares = card.combination.decide(np.array([[total]]), 2)[1][0]  # type: ignore[attr-defined]
        return spell(costs.decide(dict(zip(card.classes, shares.tolist(), strict=True))))

    ends = sorted(ties) or [0.0]
    inside = [ends[0] - 1, *(a / 2 + b / 2 for a, b in itertools.pairwise(ends)), ends[-1] + 1]
    found, digits = (
        list(map(decision, inside)),
        1 if isinstance(card.combination, ScaledPoints) else 2,
    )
    changes = [own for own in zip(ends, found, found[1:], strict=False) if own[1] != own[2]]
    steps = "".join(f"{below} up to {_cutoff(end, digits)}, " for end, below, _ in changes)
    return f"the decision is {steps}{'and above that ' if steps else 'always '}{found[-1]}"


def _cutoff(total: float, digits: int) -> str:
    """Round down, so that no whole score is put on the wrong side."""
    return f"{math.floor(total * 10**digits) / 10**digits:.{digits}f}"
