"""A rule set's answers for a whole table."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data import tables
from streamrules.data.float32 import reach
from streamrules.data.meaning import infinite, is_blank, meaning, quantity
from streamrules.data.values import FeatureName, Row
from streamrules.errors import InputError, listing, no_feature_among, warn
from streamrules.rules.combinations import Card, FirstHit, ScaledPoints, Total, Verdicts
from streamrules.rules.population import warning_about
from streamrules.rules.predictor import Predictor, check_card
from streamrules.rules.rule import BOUNDS, Condition, Distribution, Operator, Points, Rule, Slope


class Columns:
    """Converts each column once, when a rule first asks for it. An absent one is missing."""

    def __init__(self, columns: Mapping[Any, Any], n_rows: int, rules: Predictor) -> None:
        self._columns, self._n_rows, self._numeric = columns, n_rows, rules.numeric_features()
        self._population = rules.population
        self.numbers = functools.cache(self._numbers)
        self.holds = functools.cache(self._holds)
        self._categories = functools.cache(self._factorized)

    @classmethod
    def of_table(cls, frame: pd.DataFrame, rules: Predictor) -> "Columns":
        tables.check_distinct(frame)
        names, frame = frame.columns, rules.prepared(frame)
        absent = [name for name in rules.features() if name not in frame]
        if absent and len(frame) and len(absent) == len(rules.features()):
            raise InputError(no_feature_among(absent, names))
        if absent and len(frame):
            warn(f"the table has no column {listing(absent)}, which then counts as missing")
        return cls(frame, len(frame), rules)

    @classmethod
    def of_row(cls, x: Row, rules: Predictor) -> "Columns":
        x = rules.prepared(x)
        return cls({name: np.array([x.get(name)], object) for name in rules.features()}, 1, rules)

    def __len__(self) -> int:
        return self._n_rows

    def covered(self, rule: Rule, without: FeatureName = None) -> NDArray[np.bool_]:
        """Return where a rule's conditions hold, leaving out any on one feature."""
        tests = [self.holds(test) for test in rule.conditions if test.feature != without]
        return functools.reduce(np.logical_and, tests) if tests else np.ones(len(self), np.bool_)

    def values(self, rule: Rule, without: FeatureName = None) -> NDArray[Any]:
        """Return how many times each row earns a rule's points: 0 or 1, or a slope's units."""
        if rule.slope is None or rule.slope.feature == without:
            return self.covered(rule, without)
        units = self._units(rule.slope)
        return units * self.covered(rule, without) if rule.conditions else units

    def _units(self, slope: Slope) -> NDArray[Any]:
        units: NDArray[Any] = self.numbers(slope.feature).clip(slope.low, slope.high)
        units -= slope.centre
        units /= slope.unit
        units[np.isnan(units)] = 0.0
        return units

    def _holds(self, condition: Condition) -> NDArray[Any]:
        name, operator = condition.feature, condition.operator
        if operator in BOUNDS:
            numbers: NDArray[Any] = self.numbers(name)
            if operator is Operator.AT_LEAST:
                return numbers >= float(condition.value)
            cut = reach(condition.value)
            return numbers > cut if operator is Operator.ABOVE else numbers <= cut
        if operator in (Operator.MISSING, Operator.PRESENT) and name in self._numeric:
            gaps: NDArray[Any] = np.isnan(self.numbers(name))
            return gaps if operator is Operator.MISSING else ~gaps
        codes, values = self._categories(name)
        if operator in (Operator.MISSING, Operator.PRESENT):
            blanks = np.array([*map(is_blank, values), True])
            return (blanks if operator is Operator.MISSING else ~blanks).take(codes)
        wanted = set(map(meaning, condition.categories))
        found = [code for code, value in enumerate(values) if value in wanted]
        return np.asarray(codes == found[0] if len(found) == 1 else np.isin(codes, found))

    def _factorized(self, name: FeatureName) -> tuple[NDArray[Any], list[Any]]:
        """Return each row's position among the meanings of the column's values, or -1."""
        if name not in self._columns:
            return np.full(len(self), -1), []
        if isinstance(cells := self._columns[name], pd.Series | np.ndarray):
            codes, values = tables.factorize(cells, name)
        else:  # A block's column, which is coded already.
            codes, values = cells.codes, cells.values
        spread = self._population and self._population.spread(name)
        if spread and name not in self._numeric and (warning := warning_about(values, spread)):
            warn(f"feature {name!r} {warning}")
        return codes, list(map(meaning, values))

    def _numbers(self, name: FeatureName) -> NDArray[Any]:
        cells = self._columns.get(name)
        if not isinstance(cells, pd.Series | np.ndarray) or not tables.holds_numbers(cells):
            codes, values = self._categories(name)
            found = [quantity(value, f"feature {name!r}") for value in values]
            return np.array([*found, np.nan]).take(codes)
        numbers = (
            cells.astype(np.float64, copy=False)
            if isinstance(cells, np.ndarray)
            else cells.to_numpy(np.float64, na_value=np.nan)
        )
        if cells.dtype.kind == "f" and np.isinf(numbers).any():
            raise infinite(f"feature {name!r}")
        return numbers


def totals(rules: Predictor, columns: Columns) -> NDArray[Any]:
    """Return a card's sums, as [row, score]. They are added in the order of the rules."""
    sums, earned = np.zeros((len(rules.score_names), len(columns))), np.empty(len(columns))
    for rule in (rules.fallback, *rules):
        assert isinstance(rule.outcome, Points)
        values = columns.values(rule)
        for line, points in zip(sums, rule.outcome.points, strict=True):
            line += np.multiply(values, points, out=earned)
    return sums.T


def verdicts(rules: Predictor, frame: pd.DataFrame) -> Verdicts:
    if not rules.has_learned:
        return np.full(len(frame), -1), np.zeros((len(frame), 0))
    columns, every = Columns.of_table(frame, rules), (*rules, rules.fallback)
    if isinstance(rules.combination, Card):
        return rules.combination.decide(totals(rules, columns), len(rules.classes))
    if rules.combination == FirstHit() and all(type(r.outcome) is Distribution for r in every):
        first = np.full(len(frame), len(rules))
        for number in reversed(range(len(rules))):
            first[columns.covered(rules[number])] = number
        shares = np.array([rule.outcome.given({}) for rule in every])[first]
    else:
        rows = frame.astype(object).to_dict("records")
        lines = [list(rules.predict_proba_one(x).values()) for x in rows]
        shares = np.array(lines).reshape(len(frame), len(rules.classes))
    return shares.argmax(axis=1), shares


def predictions(rules: Predictor, frame: pd.DataFrame) -> pd.Series:
    if isinstance(rules.combination, Total):
        return pd.Series(
            rules.combination.estimates(totals(rules, Columns.of_table(frame, rules))), frame.index
        )
    (choices, shares), labels = verdicts(rules, frame), rules.classes or (None,)
    if rules.costs and rules.classes:
        choices, labels = rules.costs.decide_many(rules.classes, shares), rules.costs.decisions
    return pd.Series(list(labels)).take(choices).set_axis(frame.index)


def probabilities(rules: Predictor, frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(verdicts(rules, frame)[1], frame.index, pd.Index(list(rules.classes)))


def scores(rules: Predictor, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
    scaled = isinstance(check_card(rules, "score_many"), ScaledPoints)
    sums = totals(rules, Columns.of_table(frame, rules))
    sums = sums.astype(np.int64) if scaled and (sums % 1 == 0).all() else sums
    if sums.shape[1] == 1:
        return pd.Series(sums[:, 0], frame.index, name="score")
    return pd.DataFrame(sums, frame.index, pd.Index(list(rules.score_names)))
