"""A rule set's answers for a table, with all its rows tested at once."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data import tables
from streamrules.data.float32 import reach
from streamrules.data.meaning import infinite, is_blank, meaning, quantity
from streamrules.data.names import renamed
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, no_column, no_feature_among
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.logs.features import FeatureMaker
from streamrules.logs.history.needs import Needs
from streamrules.rules import combinations, decisions
from streamrules.rules.combinations import ScaledPoints, Total, Verdicts, check_card
from streamrules.rules.rule import BOUNDS, PRESENCE, Condition, Distribution, Operator, Rule
from streamrules.rules.spelling import respelled

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet


class Columns:
    """A table's columns as a rule set sees them. An absent column is missing in every row.

    Each column is converted, and each condition tested, only once. With `exact`, the categories
    are spelled as the rules have them already, as those of the rows that they were fitted to are.
    """

    def __init__(
        self, columns: Mapping[Any, Any], n_rows: int, rules: RuleSet, *, exact: bool = False
    ) -> None:
        self._columns, self._n_rows, self._rules, self._exact = columns, n_rows, rules, exact
        self._numeric = rules.numeric_features()
        self._numbers = functools.cache(self._as_numbers)
        self._categories = functools.cache(self._as_categories)
        self._holds = functools.cache(self._test)

    @classmethod
    def from_table(cls, frame: pd.DataFrame, rules: RuleSet) -> Columns:
        """Apply the recipe to a user's table, and refuse it if it lacks a feature."""
        tables.check_distinct(frame)
        prepared, features = rules.prepared(frame), rules.features()
        absent = [n for n in features if n not in prepared and n not in rules.recipe.set_aside]
        if absent and len(prepared):
            if len(absent) == len(features):
                raise InputError(no_feature_among(absent, frame.columns))
            raise no_column(dict.fromkeys(rules.recipe.derived.get(n, n) for n in absent))
        return cls(prepared, len(prepared), rules)

    def __len__(self) -> int:
        return self._n_rows

    def covered(self, rule: Rule, without: FeatureName = None) -> Flags:
        """Return where a rule's conditions hold, leaving out any on the feature `without`."""
        tests = [self._holds(test) for test in rule.conditions if test.feature != without]
        return functools.reduce(np.logical_and, tests) if tests else np.ones(len(self), np.bool_)

    def values(self, rule: Rule, without: FeatureName = None) -> NDArray[Any]:
        """Return how many times each row earns a rule's points: 0 or 1, or a slope's units."""
        slope = rule.slope
        if slope is None or slope.feature == without:
            return self.covered(rule, without)
        units = self._numbers(slope.feature).clip(slope.low, slope.high)
        units -= slope.centre
        units /= slope.unit
        units[np.isnan(units)] = 0.0
        return units * self.covered(rule, without) if rule.conditions else units

    def totals(self) -> Floats:
        """Return a card's totals as [row, score]: the base, plus each rule's points in order."""
        card = self._rules
        totals = np.zeros((len(card.score_names), len(self)))
        earned = np.empty(len(self))
        for rule in (card.fallback, *card):
            values = self.values(rule)
            for total, points in zip(totals, rule.points, strict=True):
                total += np.multiply(values, points, out=earned)
        return totals.T

    def answers(self) -> Verdicts:
        """Return each row's place in `decisions.answers_of` a card, and its probabilities."""
        card, totals = self._rules, self.totals()
        likeliest, chances = check_card(card, "a total").decide(totals, len(card.classes))
        return decisions.decided(card, likeliest, chances, totals, self.covered), chances

    def _test(self, condition: Condition) -> Flags:
        name, operator = condition.feature, condition.operator
        if operator in BOUNDS:
            numbers = self._numbers(name)
            if operator is Operator.AT_LEAST:
                return numbers >= float(condition.value)
            threshold = reach(condition.value)
            return numbers > threshold if operator is Operator.ABOVE else numbers <= threshold
        if operator in PRESENCE:
            return self._missing(name) if operator is Operator.MISSING else ~self._missing(name)
        codes, categories = self._categories(name)
        wanted = set(map(meaning, condition.categories))
        matches = [code for code, category in enumerate(categories) if category in wanted]
        is_listed: Flags = codes == matches[0] if len(matches) == 1 else np.isin(codes, matches)
        return ~(is_listed | self._missing(name)) if operator is Operator.NONE_OF else is_listed

    def _missing(self, name: FeatureName) -> Flags:
        if name in self._numeric:
            return np.isnan(self._numbers(name))
        codes, categories = self._categories(name)
        return np.array([*map(is_blank, categories), True]).take(codes)

    def _as_categories(self, name: FeatureName) -> tuple[Ints, list[Any]]:
        """Return each row's code, which is -1 if it is missing, and the meaning of each code."""
        if name not in self._columns:
            return np.full(len(self), -1), []
        cells = self._columns[name]
        if isinstance(cells, pd.Series | np.ndarray):
            codes, categories = tables.factorize(cells, name)
        else:  # A block's column, which is coded already.
            codes, categories = cells.codes, cells.values
        if not self._exact and (known := self._rules.categories(name)):
            categories = [respelled(category, name, known) for category in categories]
        return codes, list(map(meaning, categories))

    def _as_numbers(self, name: FeatureName) -> Floats:
        cells = self._columns.get(name)
        if not isinstance(cells, pd.Series | np.ndarray) or not tables.holds_numbers(cells):
            codes, categories = self._categories(name)
            by_code = [quantity(category, f"feature {name!r}") for category in categories]
            return np.array([*by_code, np.nan]).take(codes)
        if isinstance(cells, np.ndarray):
            numbers = cells.astype(np.float64, copy=False)
        else:
            numbers = cells.to_numpy(np.float64, na_value=np.nan)
        if cells.dtype.kind == "f" and np.isinf(numbers).any():
            raise infinite(f"feature {name!r}")
        return numbers


class HistoryOptions(TypedDict, total=False):
    """The options of `RuleSet.score_many` and its kin."""

    past: Any
    events: Any
    short_history: bool
    new_classes: bool


def with_history(
    rules: RuleSet,
    table: Any,
    *,
    past: Any = None,
    events: Any = None,
    short_history: bool = False,
    new_classes: bool = False,
) -> pd.DataFrame:
    """Add to a table the features that it lacks, from its events, its own rows and its past."""
    frame, recipe = tables.as_frame(table), rules.recipe
    if used := [name for name in rules.features() if name in recipe.event_features]:
        frame = renamed(frame, [*used, *recipe.set_aside])
        if lacking := [name for name in used if name not in frame]:
            from streamrules.readers.event_join import features_of_table

            joined = features_of_table(rules, frame, lacking, events, not short_history)
            frame = frame.assign(**{str(name): joined[name] for name in lacking})
    if not (used := [name for name in rules.features() if name in recipe.history_features]):
        return frame
    names = [*used, *recipe.set_aside, *recipe.history]
    frame = renamed(frame, names)
    if not (lacking := [name for name in used if name not in frame]):
        return frame
    tables.check_distinct(frame)
    keys = {recipe.history_features[name] for name in lacking}
    needs = Needs.of(rules, short_history, new_classes)
    past = None if past is None else renamed(tables.as_frame(past), names)
    counted = FeatureMaker(recipe).history_of_table(frame, keys, past=past, needs=needs)
    return frame.assign(**{str(name): counted[name] for name in lacking})


def verdicts(rules: RuleSet, frame: pd.DataFrame) -> Verdicts:
    """Return the position of each row's predicted class, and its probabilities."""
    if not rules.has_learned:
        return np.full(len(frame), -1), np.zeros((len(frame), 0))
    columns = Columns.from_table(frame, rules)
    if isinstance(rules.combination, combinations.PointsCombination):
        return rules.combination.decide(columns.totals(), len(rules.classes))
    outcomes = [rule.outcome for rule in (*rules, rules.fallback)]
    is_list = rules.combination == combinations.FirstHit() and not rules.fillers
    if is_list and set(map(type, outcomes)) == {Distribution}:
        first_hit = np.full(len(frame), len(rules))
        for position in reversed(range(len(rules))):
            first_hit[columns.covered(rules[position])] = position
        shares = np.array([outcome.given({}) for outcome in outcomes])[first_hit]
    else:
        rows = frame.astype(object).to_dict("records")
        by_row = [list(rules.predict_proba_one(x).values()) for x in rows]
        shares = np.array(by_row).reshape(len(frame), len(rules.classes))
    return shares.argmax(axis=1), shares


def predictions(rules: RuleSet, frame: pd.DataFrame) -> pd.Series:
    """Return each row's class, number or decision."""
    if isinstance(rules.combination, Total):
        totals = Columns.from_table(frame, rules).totals()
        return pd.Series(rules.combination.estimates(totals), frame.index)
    if isinstance(rules.combination, combinations.PointsCombination):
        choices, _ = Columns.from_table(frame, rules).answers()
    elif rules.has_learned:
        choices = decisions.decided(rules, *verdicts(rules, frame), None, bool)
    else:
        choices = np.zeros(len(frame), np.int64)
    labels = decisions.answers_of(rules) or (None,)
    return pd.Series(list(labels), dtype=object).take(choices).set_axis(frame.index).infer_objects()


def probabilities(rules: RuleSet, frame: pd.DataFrame) -> pd.DataFrame:
    """Return a column of probabilities for each class."""
    return pd.DataFrame(verdicts(rules, frame)[1], frame.index, pd.Index(list(rules.classes)))


def scores(card: RuleSet, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
    """Return a card's totals, as integers if it is in whole points."""
    is_scaled = isinstance(check_card(card, "score_many"), ScaledPoints)
    totals: NDArray[Any] = Columns.from_table(frame, card).totals()
    if is_scaled and (totals % 1 == 0).all():
        totals = totals.astype(np.int64)
    if totals.shape[1] == 1:
        return pd.Series(totals[:, 0], frame.index, name="score")
    return pd.DataFrame(totals, frame.index, pd.Index(list(card.score_names)))
