"""The fields of a rule set and its predictions, which is all that the exports need of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from streamrules.data.meaning import is_gap
from streamrules.data.values import FeatureName, Label, Row, first_largest
from streamrules.errors import InputError
from streamrules.logs.recipe import Recipe
from streamrules.rules.combinations import (
    Card,
    Combination,
    FirstHit,
    OrderedPoints,
    ScaledPoints,
    SumOfPoints,
    Total,
)
from streamrules.rules.costs import Costs
from streamrules.rules.explanation import PREDICTION, Explanation, Reason
from streamrules.rules.population import Population
from streamrules.rules.rule import BOUNDS, Distribution, Gaussian, NaiveBayes, Points, Rule, Slope

_NO_ANSWER = Rule((), Distribution(()))


@dataclass(frozen=True, repr=False)
class Predictor:
    """A `RuleSet` without its exports."""

    rules: tuple[Rule, ...] = ()
    fallback: Rule = _NO_ANSWER
    classes: tuple[Label, ...] = ()
    combination: Combination = field(default_factory=FirstHit)
    costs: Costs | None = None
    numeric: tuple[FeatureName, ...] = field(default=(), compare=False)  # There `NA` is missing.
    population: Population | None = field(default=None, compare=False)
    recipe: Recipe = field(default=Recipe(), compare=False)
    page: bool = field(default=False, compare=False)  # Its rules are its printed lines.

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __getitem__(self, position: int) -> Rule:
        return self.rules[position]

    @property
    def score_names(self) -> tuple[Label, ...]:
        """What each of a rule's points counts towards; empty unless this is a card."""
        if isinstance(self.combination, SumOfPoints):
            return tuple(self.classes[position] for position in self.combination.scored)
        if isinstance(self.combination, ScaledPoints):
            return (self.classes[self.combination.favoured],)
        if isinstance(self.combination, Total):
            return (PREDICTION,)
        return ("score",) if isinstance(self.combination, OrderedPoints) else ()

    @property
    def has_learned(self) -> bool:
        return bool(self.classes) or isinstance(self.combination, Total)

    @property
    def score_columns(self) -> list[str]:
        """The names of a card's totals in a table."""
        names = self.score_names
        return ["score"] if len(names) == 1 else [f"score_{name}" for name in names]

    def features(self) -> list[FeatureName]:
        """Return the features that the answers depend on."""
        found: list[FeatureName] = []
        for rule in (*self.rules, self.fallback):
            models = rule.outcome.evidence if isinstance(rule.outcome, NaiveBayes) else ()
            found += [*rule.features, *(model.feature for model in models)]
        return list(dict.fromkeys(found))

    def numeric_features(self) -> set[FeatureName]:
        """Return the features that are known to be numbers, or are used as such."""
        found = set(self.numeric)
        for rule in (*self.rules, self.fallback):
            found.update(test.feature for test in rule.conditions if test.operator in BOUNDS)
            models = rule.outcome.evidence if isinstance(rule.outcome, NaiveBayes) else ()
            found.update(
                m.feature for m in (rule.slope, *models) if isinstance(m, Slope | Gaussian)
            )
        return found

    def prepared(self, cells: Any) -> Any:
        """Apply the recipe to a row or a DataFrame, for the features that the rules use."""
        if not self.recipe.set_aside and not self.recipe.changes_features:
            return cells
        return self.recipe.apply(cells, set(self.features()))

    def predict_one(self, x: Row) -> Label:
        """Return a row's class or number, or with costs the decision."""
        return self.explain_one(x).prediction

    def predict_proba_one(self, x: Row) -> dict[Label, float]:
        """Return each class's probability for a row."""
        return self.explain_one(x).probabilities

    def explain_one(self, x: Row) -> Explanation:
        """Return a row's prediction and probabilities, with the rules behind them."""
        if not self.has_learned:
            return Explanation(None, {}, ())
        x = self.prepared(x)
        if gaps := [name for name in self.numeric if name in x and is_gap(x[name])]:
            x = {name: value for name, value in x.items() if name not in gaps}
        selected = self.combination.select(self.rules, self.fallback, x)
        choice, probabilities = self.combination.merge(selected, x, len(self.classes))
        if isinstance(self.combination, Card):
            names = self.score_names
            reasons = [Reason(rule, points=_named(names, rule, x)) for rule in selected]
        else:
            reasons = [Reason(rule, _named(self.classes, rule, x)) for rule in selected]
        if isinstance(self.combination, Total):
            total, floor = (
                sum(rule.outcome.given(x)[0] for rule in selected),
                self.combination.floor,
            )
            return Explanation(total if floor is None else max(total, floor), {}, tuple(reasons))
        by_class = dict(zip(self.classes, probabilities, strict=True))
        decision = self.costs.decide(by_class) if self.costs else self.classes[choice]
        return Explanation(decision, by_class, tuple(reasons))

    def verdict(self, rule: Rule) -> Label:
        """Return what a rule says by itself: its decision, or on a card, the class it favours."""
        if not isinstance(rule.outcome, Points):
            shares = rule.outcome.probabilities
            if self.costs:
                return self.costs.decide(dict(zip(self.classes, shares, strict=True)))
            return self.classes[first_largest(shares)]
        if isinstance(self.combination, OrderedPoints | Total):
            return "lower" if rule.outcome.points[0] < 0 else "higher"
        points = dict(zip(self.score_names, rule.outcome.points, strict=True))
        return max(self.classes, key=lambda label: points.get(label, 0.0))


def check_card(rules: Predictor, what: str) -> Card:
    if not isinstance(rules.combination, Card):
        kind = (
            "these are rules of another kind" if rules.has_learned else "nothing has been learned"
        )
        raise InputError(f"{what} needs a card of points, as a Scorecard has, but {kind}")
    return rules.combination


def _named(names: tuple[Label, ...], rule: Rule, x: Row) -> dict[Label, float]:
    return dict(zip(names, rule.outcome.given(x), strict=True))
