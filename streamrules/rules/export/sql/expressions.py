"""Conditions and outcomes as SQL expressions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from streamrules.data.float32 import reach
from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName
from streamrules.rules.export.sql.dialects import Dialect
from streamrules.rules.export.sql.inputs import Inputs
from streamrules.rules.export.sql.steps import Steps
from streamrules.rules.rule import (
    BOUNDS,
    FARTHEST,
    PRESENCE,
    Condition,
    Frequencies,
    Gaussian,
    Operator,
    Points,
    Rule,
)

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

_IMPOSSIBLE = -1e300
_TERMS_PER_GROUP = 30
_Value = TypeVar("_Value")


def batches(values: Sequence[_Value], size: int) -> list[Sequence[_Value]]:
    """Cut a sequence into parts of this size. The last may be shorter."""
    return [values[start : start + size] for start in range(0, len(values), size)]


def case(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    """Write a CASE from pairs of a test and a value."""
    whens = [f"WHEN {test} THEN {value}" for test, value in branches]
    gap = " " if len(whens) == 1 else "\n    "
    return gap.join(["CASE", *whens, f"ELSE {otherwise} END"]) if whens else otherwise


def total(terms: Sequence[str]) -> str:
    """Add up, in groups: SQLite limits the depth of an expression."""
    while len(terms) > _TERMS_PER_GROUP:
        terms = [f"({total(group)})" for group in batches(terms, _TERMS_PER_GROUP)]
    return "\n    + ".join(terms)


class Expressions:
    """Writes the parts of some rules, and notes which features they use."""

    def __init__(self, rules: RuleSet, dialect: Dialect, inputs: Steps) -> None:
        self.dialect, self._numeric = dialect, rules.numeric_features()
        self.inputs = Inputs(rules.recipe, dialect, inputs)
        self._tested: dict[FeatureName, set[Any]] = {}  # The categories of each feature in use.

    def features(self) -> dict[str, str]:
        """Return how to read each feature that has been used, by its name in SQL."""
        features = {}
        for name, categories in self._tested.items():
            is_numeric = name in self._numeric
            cell = self.inputs.feature(name, is_numeric, categories)
            exact = cell if is_numeric else self.dialect.by_code_point(cell)
            features[self.dialect.name(name)] = exact
        return features

    def covers(self, rule: Rule) -> str:
        """Write whether all a rule's conditions hold."""
        return " AND ".join(map(self._test, rule.conditions)) or "1 = 1"

    def points(self, rule: Rule, score: int) -> str:
        """Write the points that a row earns from a rule, for one score."""
        number = self.dialect.number
        amount = number(rule.points[score])
        if slope := rule.slope:
            column = self._column(slope.feature)
            low, high, centre = map(number, (slope.low, slope.high, slope.centre))
            ends = f"WHEN {column} < {low} THEN {low} WHEN {column} > {high} THEN {high}"
            held = f"CASE WHEN {column} IS NULL THEN {centre} {ends} ELSE {column} END"
            amount = f"({held} - {centre}) / {number(slope.unit)} * {amount}"
        return case([(self.covers(rule), amount)], "0") if rule.conditions else amount

    def log_share(self, rule: Rule, label: int) -> str:
        """Write the log of a rule's probability of a class, but for a term that all share."""
        assert not isinstance(rule.outcome, Points)
        prior = rule.outcome.probabilities[label]
        if prior == 0:
            return self.dialect.number(_IMPOSSIBLE)
        likelihoods = [self._log_likelihood(model, label) for model in rule.evidence]
        return total([self.dialect.number(math.log(prior)), *likelihoods])

    def _column(self, feature: FeatureName) -> str:
        self._tested.setdefault(feature, set())
        return f"x.{self.dialect.name(feature)}"

    def _test(self, condition: Condition) -> str:
        column, operator = self._column(condition.feature), condition.operator
        if operator in BOUNDS:
            cut = condition.value if operator is Operator.AT_LEAST else reach(condition.value)
            return f"{column} {operator} {self.dialect.cut(cut)}"
        if operator not in PRESENCE:
            return self._among(condition.feature, condition.categories)
        missing = f"{column} IS NULL"
        if condition.feature not in self._numeric:
            missing = f"coalesce(trim({column}), '') IN ('', 'NaN', 'nan')"
        return missing if operator is Operator.MISSING else f"NOT ({missing})"

    def _among(self, feature: FeatureName, categories: Sequence[Any]) -> str:
        values = [meaning(value) for value in categories]
        if feature in self._numeric:
            written = [self.dialect.cut(float(value)) for value in values]
        else:
            spelled = ([v] if isinstance(v, str) else self.dialect.spellings(v) for v in values)
            written = [self.dialect.text(text) for texts in spelled for text in texts]
        test = f"= {written[0]}" if len(written) == 1 else f"IN ({', '.join(written)})"
        column = self._column(feature)
        self._tested[feature].update(categories)
        return f"{column} {test}"

    def _log_likelihood(self, model: Gaussian | Frequencies, label: int) -> str:
        number = self.dialect.number
        if isinstance(model, Frequencies):
            tests = [self._among(model.feature, [value]) for value in model.categories]
            logs = [number(math.log(line[label])) for line in model.likelihoods]
            return case(zip(tests, logs, strict=True), "0")
        mean, deviation = self.dialect.cut(model.means[label]), model.deviations[label]
        gap = f"abs({self._column(model.feature)} - {mean})"
        far = f"{gap} > {number(FARTHEST * deviation)}"
        distance = case([(far, number(FARTHEST))], f"{gap} / {number(deviation)}")
        return f"coalesce(-power({distance}, 2) / 2 - {number(math.log(deviation))}, 0)"
