"""The words of a printed card: names that cannot be confused, and the sentences around it."""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from streamrules.data.meaning import as_label, position_of
from streamrules.data.times import MONTHS
from streamrules.data.values import FeatureName, Label, format_value
from streamrules.logs.events.tables import Aggregate, EventFeature, microseconds
from streamrules.logs.history.names import DAY
from streamrules.rules.card.layout import FeatureRange, FeatureRanges, log_odds, positive_of
from streamrules.rules.combinations import Costs, OrderedPoints, ScaledPoints, Total, check_card
from streamrules.rules.design import PolicyRule
from streamrules.rules.rule import Condition, Operator, conjunction, thresholds_in

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

_AMBIGUOUS = re.compile(
    r'^(missing|anything else|any (other )?value|)$|^[\s"]|\s$|,|\sor\s|  ', re.IGNORECASE
)
_CONTROLS = {"\t": "tab", "\n": "line break", "\r": "carriage return"}
_HISTORY_TITLES = {
    "rows": "{} earlier rows",
    "rows_1d": "{} rows in the last day",
    "rows_30d": "{} rows in the last 30 days",
    "days_since": "days since {} last row",
}
_PLURAL = re.compile(r".*([^aeiosu]|[^hiosxz]e)s")  # One that only adds an s.
PER_DAY = {"day": 1, "hour": 24, "minute": 24 * 60, "second": 24 * 3600}
_LEAST_DAYS = 0.1
"""A column with "days" in its name is written in other units if it is cut below this."""
_CALENDAR = {
    "weekday": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
    "month": ["", *map(str.title, MONTHS)],
}
_MOST_DIGITS = 8
"""A threshold with more is written as a fraction, if it is a simple one."""


def visible(value: object) -> str:
    """Write a name on one line, with each character that cannot be seen named."""
    if not isinstance(value, str):
        return format_value(value)
    return "".join(char if char.isprintable() else _character_name(char) for char in value)


def _character_name(char: str) -> str:
    name = _CONTROLS.get(char) or unicodedata.name(char, "").lower() or f"U+{ord(char):04X}"
    return f"<{name}>"


def category(value: object) -> str:
    """Write a category, in quotes if it could be taken for two, or for the card's own words."""
    text = visible(value)
    return f'"{text}"' if _AMBIGUOUS.search(text) else text


def number(threshold: float) -> str:
    """Write a threshold as a person would.

    >>> number(0.3333333333), number(0.25)
    ('1/3', '0.25')
    """
    text = format_value(threshold)
    if 1e-12 < abs(threshold) < 1:  # Never a power of ten.
        text = f"{Decimal(text):f}"
    if len(text.lstrip("-0.")) <= _MOST_DIGITS or not 0 < abs(threshold) < 100:
        return text
    fraction = Fraction(threshold).limit_denominator(60)
    is_simple = math.isclose(fraction, threshold, rel_tol=2e-7) and threshold % 1
    return str(fraction) if is_simple else text


def _percent(threshold: float) -> str:
    text = number(threshold)
    return text if "/" in text else f"{Decimal(text).scaleb(2).normalize():f}%"


def _duration(days: float) -> str:
    """Write some days exactly, in the largest unit of which they are at least one."""
    amounts = {unit: Decimal(f"{days * count:.12g}") for unit, count in PER_DAY.items()}
    unit = next((unit for unit, amount in amounts.items() if abs(amount) >= 1), "second")
    amount = amounts[unit].normalize()
    return f"{amount:f} {unit}{'' if amount == 1 else 's'}"


def title(card: RuleSet, feature: FeatureName) -> str:
    """Name a feature as its design does. One of a history or of events is put in words."""
    if name := card.blueprint.feature(feature).name:
        return visible(name)
    if of_events := card.recipe.event_features.get(feature):
        return _event_title(card, of_events)
    if (key := card.recipe.history_features.get(feature)) is None:
        return visible(feature)
    part = str(feature).removeprefix(f"{key}_")
    whose = f"this {visible(key)}'s"
    if _has_short_spans(card, feature):
        return f"time since {whose} last row"
    if part in _HISTORY_TITLES:
        return _HISTORY_TITLES[part].format(whose)
    subject, positive = visible(card.recipe.target or "the target"), card.recipe.positive
    if not is_share(card, feature):
        subject = f"mean {subject}"
    elif card.blueprint.outcome:
        subject = f"how often {visible(card.blueprint.outcome)}"
    elif positive is not None and positive != 1:
        subject += f" = {category(positive)}"
    return f"{subject}, of {whose} last {part.removeprefix('rate_')} outcomes"


def _event_title(card: RuleSet, feature: EventFeature) -> str:
    """Word a feature of events, as in "amount in the last 365 days, in total"."""
    recipe, aggregate = card.recipe, feature.aggregate
    table = visible(feature.table).replace("_", " ")
    column = "" if feature.column is None else visible(feature.column)
    which = "" if feature.value is None else f" with {column} = {category(feature.value)}"
    amount = f"{column} of {table}" if recipe.event_tables[1:] else column
    when = "so far" if feature.reach is None else f"in the last {_length(feature.reach / DAY)}"
    elapsed = "time" if _has_short_spans(card, feature.name) else "days"
    one = table.removesuffix("s") if _PLURAL.fullmatch(table) else f"of the {table}"
    occasion, occasions = "occasion", f"occasions with {table}"
    if _are_order_lines(feature.table):
        occasion, occasions, one = "order", "orders", one if which else "order"
    words = {
        Aggregate.COUNT: f"number of {table}{which} {when}",
        Aggregate.OCCASIONS: f"{occasions} {when}",
        Aggregate.DAYS_SINCE: f"{elapsed} since the last {one}{which}",
        Aggregate.DAYS_SINCE_FIRST: f"{elapsed} since the first {one}",
        Aggregate.SUM: f"{amount} {when}, in total",
        Aggregate.MEAN: f"{amount} {when}, on average",
        Aggregate.LAST: f"{amount} on the last {occasion}, on average",
    }[aggregate]
    return f"{words}, for this {visible(feature.key)}" if recipe.key[1:] else words


def _are_order_lines(table: str) -> bool:
    return bool(re.fullmatch(r"((order|invoice|sales?)[\W_]?)?lines|order[\W_]?items", table, re.I))


def _length(days: float) -> str:
    return _duration(days).removeprefix("1 ")


def derived_titles(card: RuleSet) -> dict[FeatureName, str]:
    """Return the words for each feature of a history or of events, whose name would tell little."""
    of_events = (name for name in card.features() if name in card.recipe.event_features)
    return {name: title(card, name) for name in (*card.recipe.history_features, *of_events)}


def _has_short_spans(card: RuleSet, feature: FeatureName) -> bool:
    """Tell whether a feature is a number of days that the card cuts at under one."""
    is_days = re.search(r"(^|[\s_])days([\s_]|$)", str(feature), re.IGNORECASE)
    if not is_days or feature not in card.numeric_features():
        return False
    if (of_events := card.recipe.event_features.get(feature)) and not of_events.is_span:
        return False
    least = 1 if of_events or feature in card.recipe.history_features else _LEAST_DAYS
    return any(0 < cut < least for cut in thresholds_in(card.rules, feature))


def writer(card: RuleSet, feature: FeatureName) -> Callable[[float], str]:
    """Return how a feature's numbers are written: as shares, as lengths of time, or plainly."""
    if is_share(card, feature):
        return _percent
    return _duration if _has_short_spans(card, feature) else number


def calendar_words(card: RuleSet, feature: FeatureName) -> Sequence[str]:
    """Return the name of each value of a weekday or a month, by that value."""
    if feature not in card.recipe.calendar_features:
        return ()
    return _CALENDAR.get(str(feature).rpartition("_")[2], ())


def is_share(card: RuleSet, feature: FeatureName) -> bool:
    """Tell whether a feature is the share of one class in a key's history."""
    key = card.recipe.history_features.get(feature)
    has_class = card.recipe.positive is not None or (card.classes and {*card.classes} <= {0, 1})
    return key is not None and str(feature).startswith(f"{key}_rate_") and bool(has_class)


def range_words(card: RuleSet, table: FeatureRanges, part: FeatureRange) -> str:
    """Word one of a feature's ranges, such as `over 30, up to 60`."""
    feature, missing = table.feature, "missing"
    if (key := card.recipe.history_features.get(feature)) is not None:
        counts_rows = str(feature).startswith(f"{key}_rows")
        missing = f"no {visible(key)} given" if counts_rows else "no history"
    if of_events := card.recipe.event_features.get(feature):
        missing = "none" if of_events.has_gaps else f"no {visible(of_events.key)} given"
        missing = "never" if of_events.is_span else missing
    if part.is_interval:
        words = _named_span(calendar_words(card, feature), part)
        if is_share(card, feature) and part.high == 0:
            words = "0%"
        words = words or _interval_words(table, part, writer(card, feature))
        if part.excluded:
            words += f", but not {' or '.join(map(number, part.excluded))}"
        return f"{words}, or {missing}" if part.missing else words
    if part.categories and table.ranges[0].is_interval:
        return f"exactly {number(part.categories[0])}"
    if part.is_rest:
        rest = "anything else" if part.missing else "any other value"
        is_listed = part.seen and (part.points.any() or table.on_page)
        return f"{', '.join(map(category, part.seen))} or {rest}" if is_listed else rest
    names = list(map(category, part.categories))
    return ", ".join([*names, missing] if part.missing else names)


def _named_span(names: Sequence[str], part: FeatureRange) -> str:
    """Word a range of weekdays or months by their names, if it is of those."""
    inside = [name for value, name in enumerate(names) if name and part.low < value <= part.high]
    if part.is_sloped:
        return ""
    return " or ".join(inside) if len(inside) < 3 else f"{inside[0]} to {inside[-1]}"


def _interval_words(table: FeatureRanges, part: FeatureRange, write: Callable[[float], str]) -> str:
    low, high = part.low, part.high
    counts = table.spread.values if table.spread and table.whole else ()
    if counts and not part.is_sloped:  # It may hold a single whole number.
        if high - low == 1 or (low, high, min(counts)) == (-math.inf, 0, 0):
            return write(high)
        if (low, high, counts) == (0, math.inf, (0, 1)):
            return write(1.0)
    if math.isinf(low):
        return "any value" if math.isinf(high) else f"up to {write(high)}"
    return f"over {write(low)}" if math.isinf(high) else f"over {write(low)}, up to {write(high)}"


def condition_words(card: RuleSet, conditions: tuple[Condition, ...]) -> str:
    """Word a rule's conditions. Bounds that let one whole number through become `hour = 8`."""
    worded = []
    for feature in dict.fromkeys(test.feature for test in conditions):
        tests = [test for test in conditions if test.feature == feature]
        ends = {test.operator: test.value for test in tests}
        spread = card.spread(feature)
        if spread and spread.whole and ends.keys() <= {Operator.ABOVE, Operator.AT_MOST}:
            low, high = (-1, 1) if spread.values == (0, 1) else (-math.inf, math.inf)
            low, high = ends.get(Operator.ABOVE, low), ends.get(Operator.AT_MOST, high)
            if high - low == 1 and high % 1 == 0:
                tests = [Condition(feature, Operator.EQUALS, high)]
        name = title(card, feature)
        worded += [Condition(name, test.operator, _value_words(test.value)) for test in tests]
    return f"IF {conjunction(tuple(worded))}"


def policy_words(card: RuleSet, rule: PolicyRule) -> str:
    """Word a rule of a design as its owner wrote it, with any decision that it brings."""
    tests = []
    for feature, operator, *values in rule.when:
        write = writer(card, feature)
        for value in values:
            each = value if isinstance(value, tuple) else [value]
            words = ", ".join(category(v) if isinstance(v, str | bool) else write(v) for v in each)
            operator += f" ({words})" if isinstance(value, tuple) else f" {words}"
        tests.append(f"{title(card, feature)} {operator}")
    then = "" if rule.decision is None else f" THEN {category(rule.decision)}, whatever the score"
    return f"IF {' AND '.join(tests)}{then}"


def _value_words(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_value_words, value))
    if value is None:
        return None
    return number(value) if isinstance(value, float) else category(value)


def outcome(card: RuleSet, label: Label) -> str:
    """Name a class so that it can be read alone: `late = 1`, and not `1`. A design may word it."""
    target, words = card.recipe.target, card.blueprint.outcome
    if words and len(card.classes) == 2:
        is_positive = position_of(as_label(label, card.classes), card.classes) == positive_of(card)
        return f'"{visible(words)}"' if is_positive else f'not "{visible(words)}"'
    return visible(label) if target is None else f"{visible(target)} = {category(label)}"


def purpose(card: RuleSet) -> str:
    """Say what a card predicts."""
    recipe = card.recipe
    if not isinstance(card.combination, ScaledPoints):
        target = card.blueprint.outcome or recipe.target
        return f"It predicts {'the target' if target is None else visible(target)}."
    event = outcome(card, card.classes[1 - card.combination.favoured])
    if recipe.otherwise is not None:
        event += f" within {recipe.delay}{' rows' if isinstance(recipe.timing.delay, int) else ''}"
    return f"It predicts the chance of {event}. More points mean a lower chance."


def origin(card: RuleSet) -> str:
    """Say which rows a card was learned from."""
    if (population := card.population) is None:
        return ""
    source = f" of {visible(population.data)}" if population.data else ""
    return f"It was learned from {population.rows:,} rows{source}{during(population.period)}."


def during(period: tuple[str, ...]) -> str:
    """Word a first and a last time as the end of a sentence. Days are enough if they differ."""
    if not period:
        return ""
    days = [time.partition(" ")[0] for time in period]
    first, last = days if len(set(days)) > 1 else period
    return f", from {first} to {last}"


def about_inputs(card: RuleSet) -> Iterator[str]:
    """Say what a reader must know of the recipe, to score a row by hand."""
    recipe, used = card.recipe, card.features()
    if codes := [code for code in recipe.missing or () if code]:
        yield f"A value of {' or '.join(map(category, codes))} counts as missing."
    if any(name in recipe.calendar_features and str(name).endswith("_hour") for name in used):
        yield "An hour is that of the clock, from 0 to 23, without its minutes."
    yield from _about_events(card)
    keys = {name: recipe.history_features[name] for name in used if name in recipe.history_features}
    for key in dict.fromkeys(keys.values()):
        yield f"A new {visible(key)} has 0 earlier rows, and otherwise no history."
    if keys:
        yield "Rows of the same moment are not earlier."
    if any("_rate_" in str(name).removeprefix(str(key)) for name, key in keys.items()):
        yield _about_outcomes(card)


def _about_events(card: RuleSet) -> Iterator[str]:
    features = [f for name in card.features() if (f := card.recipe.event_features.get(name))]
    for table in card.recipe.event_tables:
        if keys := dict.fromkeys(visible(f.key) for f in features if f.table == table.name):
            lag = microseconds(table.lag) / DAY
            before = f"over {_duration(lag)} before" if lag else "before"
            whose, name = f"the same {' or '.join(keys)}", visible(table.name)
            yield f'Of the table "{name}", only entries of {whose} from {before} the row count.'
    by_occasion = [f for f in features if f.aggregate in (Aggregate.OCCASIONS, Aggregate.LAST)]
    if words := sorted({"order" if _are_order_lines(f.table) else "occasion" for f in by_occasion}):
        yield f"The entries of one moment are one {' or '.join(words)}."


def _about_outcomes(card: RuleSet) -> str:
    recipe, delay = card.recipe, card.recipe.timing.delay
    in_rows = isinstance(delay, int)
    age = f"{delay:,} more rows have come" if in_rows else f"its row is {recipe.delay} old"
    if recipe.otherwise is not None:
        assumed = outcome(card, recipe.otherwise)
        return f"An outcome counts in a history once {age}, as {assumed} if none had come."
    return f"An outcome counts in a history once it is known{f' and {age}' if delay else ''}."


def decision_sentences(card: RuleSet) -> Iterator[str]:
    """State the decisions of a card's design."""
    if bands := card.blueprint.decisions:
        steps = []
        for band, cutoff in zip(bands, card.cutoffs, strict=False):
            reason = f" (for a capacity of {band.capacity})" if band.capacity else ""
            steps.append(f"{category(band.name)} up to {number(float(cutoff))}{reason}")
        yield f"The decision is {', '.join(steps)}, and above that {category(bands[-1].name)}."
    if any(rule.decision for rule in card.blueprint.rules):
        yield "But the first policy line that applies and has a decision overrules the score."


def meaning_of_total(card: RuleSet) -> str:
    """Say how a card's total becomes its answer."""
    noise = check_card(card, "a total").noise
    if not noise:
        return _meaning_without_noise(card)
    return (
        f"{_meaning_without_noise(card)} Since {100 * noise:.4g}% of labels look random, each "
        f"chance is then {1 - noise:.4g} times that, plus {noise / len(card.classes):.4g}."
    )


def _meaning_without_noise(card: RuleSet) -> str:
    match card.combination:
        case Total(floor=None):
            return "The total is the prediction."
        case Total(floor=floor):
            return f"The total is the prediction, but a total below {floor:g} counts as {floor:g}."
        case OrderedPoints(order, cutoffs):
            lowest, *higher = [format_value(card.classes[position]) for position in order]
            pairs = zip(higher, cutoffs, strict=True)
            steps = "".join(f", {grade} above {cutoff:+.2f}" for grade, cutoff in pairs)
            return f"The class is {lowest}{steps}."
        case ScaledPoints(favoured, score, odds, double) as scale:
            good, bad = card.classes[favoured], card.classes[1 - favoured]
            start = f"At {score:g} the odds are {odds:g} to 1 against {outcome(card, bad)}"
            even = f" Above {scale.even:.1f} the class is {format_value(good)}."
            if card.recipe.target is not None or card.blueprint.outcome:
                even = f" Above {scale.even:.1f}, {outcome(card, good)} is the likelier."
            even = "" if card.costs or card.cutoffs else even
            return f"{start}, and {double:g} more doubles them.{even}"
    if len(card.score_names) == 1 and len(card.classes) == 2:
        name = format_value(card.score_names[0])
        return f"A total above 0 means {name}: P({name}) = 1 / (1 + exp(-total))."
    return "The highest total wins: P(class) is proportional to exp(total)."


def cost_sentences(rules: RuleSet, costs: Costs) -> list[str]:
    """State the costs, and for a card with one score of two classes, the cut-offs that follow."""
    amounts = [
        f"{cost:,g} for {format_value(decision)} when it is {format_value(truth)}"
        for truth, line in zip(costs.truths, costs.table, strict=True)
        for decision, cost in zip(costs.decisions, line, strict=True)
        if cost
    ]
    prices = f"The costs are {'; '.join(amounts) or 'none'}."
    if not rules.decides_by_costs:
        return [prices]
    decisions = ", ".join(map(format_value, costs.decisions))
    policy = f"But the decision is whichever of {decisions} has the least expected cost."
    if len(rules.classes) == 2 and len(rules.score_names) == 1:
        policy = f"But costs decide: the decision is {_decisions_by_total(rules, costs)}."
    return [policy, prices]


def _decisions_by_total(card: RuleSet, costs: Costs) -> str:
    """Find the totals at which two decisions tie, and word the decisions between them."""
    combination = check_card(card, "a total")
    offset, (factor,) = log_odds(card, 1)
    if_first, if_second = (np.array(costs.line(label)) for label in card.classes)
    floor, ties = combination.noise / 2, set()  # Noise keeps each chance above this floor.
    for one, other in itertools.combinations(range(len(costs.decisions)), 2):
        gain, loss = if_first[other] - if_first[one], if_second[one] - if_second[other]
        if gain * loss > 0 and floor < (chance := gain / (gain + loss)) < 1 - floor:
            ties.add((math.log((chance - floor) / (1 - chance - floor)) - offset) / factor)
    cutoffs = sorted(ties) or [0.0]
    middles = [low / 2 + high / 2 for low, high in itertools.pairwise(cutoffs)]
    totals = np.array([cutoffs[0] - 1, *middles, cutoffs[-1] + 1])
    choices = costs.decide_many(card.classes, combination.decide(totals[:, None], 2)[1])
    decisions = [format_value(costs.decisions[choice]) for choice in choices]
    digits = 1 if isinstance(combination, ScaledPoints) else 2
    steps = "".join(  # Cut-offs are rounded down, so that no whole score is put on the wrong side.
        f"{below} up to {math.floor(cutoff * 10**digits) / 10**digits:.{digits}f}, "
        for cutoff, below, above in zip(cutoffs, decisions, decisions[1:], strict=False)
        if below != above
    )
    return f"{steps}and above that {decisions[-1]}" if steps else f"always {decisions[-1]}"
