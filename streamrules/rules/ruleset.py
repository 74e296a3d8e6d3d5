"""A whole model as data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from streamrules.rules import serial, sql, text
from streamrules.rules.combinations import Card, Combination, FirstHit, OrderedPoints, SumOfPoints
from streamrules.rules.costs import Costs
from streamrules.rules.explanation import Explanation, Reason
from streamrules.rules.outcomes import Distribution, Points
from streamrules.rules.rule import Rule
from streamrules.rules.values import Label, Row, first_largest

if TYPE_CHECKING:
    import pandas as pd

_NO_ANSWER = Rule((), Distribution(()))


@dataclass(frozen=True, repr=False)
class RuleSet:
    """Rules, a fallback and a way of combining them: a model that predicts by itself.

    It is a snapshot, and answers as its learner did when it was taken.

    >>> from streamrules.rules import Condition, Operator
    >>> senior = Rule((Condition("age", Operator.ABOVE, 60.0),), Distribution((0.2, 0.8)), 0.1)
    >>> rules = RuleSet((senior,), Rule((), Distribution((0.9, 0.1))), classes=("no", "yes"))
    >>> print(rules)
    IF age > 60 THEN yes 80%, no 20%  [support 10.0%]
    OTHERWISE no 90%, yes 10%
    >>> rules.predict_one({"age": 70})
    'yes'
    """

    rules: tuple[Rule, ...] = ()
    fallback: Rule = _NO_ANSWER
    classes: tuple[Label, ...] = ()
    combination: Combination = field(default_factory=FirstHit)
    costs: Costs | None = None

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __getitem__(self, position: int) -> Rule:
        return self.rules[position]

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<RuleSet of {len(self)} rules>"

    @property
    def score_names(self) -> tuple[Label, ...]:
        """What each of a rule's points counts towards; empty unless this is a card."""
        if isinstance(self.combination, SumOfPoints):
            return tuple(self.classes[position] for position in self.combination.scored)
        return ("score",) if isinstance(self.combination, OrderedPoints) else ()

    def predict_one(self, x: Row) -> Label:
        return self.explain_one(x).prediction

    def predict_proba_one(self, x: Row) -> dict[Label, float]:
        return self.explain_one(x).probabilities

    def explain_one(self, x: Row) -> Explanation:
        if not self.classes:
            return Explanation(None, {}, ())
        selected = self.combination.select(self.rules, self.fallback, x)
        choice, probabilities = self.combination.merge(selected, x, len(self.classes))
        if isinstance(self.combination, Card):
            names = self.score_names
            reasons = [Reason(rule, points=_named(names, rule, x)) for rule in selected]
        else:
            reasons = [Reason(rule, _named(self.classes, rule, x)) for rule in selected]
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
        if isinstance(self.combination, OrderedPoints):
            return "lower" if rule.outcome.points[0] < 0 else "higher"
        points = dict(zip(self.score_names, rule.outcome.points, strict=True))
        return max(self.classes, key=lambda label: points.get(label, 0.0))

    def changes_since(self, earlier: RuleSet) -> pd.DataFrame:
        """Return the rules that came, went or changed their verdict, widest first."""
        from streamrules.rules import changes

        return changes.between(earlier, self)

    def to_text(self, limit: int | None = None) -> str:
        """Write the rules for a reader, or only the leading `limit` of them."""
        return text.render(self, limit)

    def to_frame(self) -> pd.DataFrame:
        """Return a table with a row per rule. The fallback is not among them."""
        from streamrules.rules import table

        return table.frame(self, self.rules)

    def to_csv(self) -> str:
        """Return the table with the fallback, safe to open in a spreadsheet."""
        from streamrules.rules import spreadsheet, table

        return spreadsheet.to_csv(table.whole_frame(self, self.rules))

    def to_json(self) -> str:
        """Return every field of the rule set, with no number rounded."""
        return serial.to_json(self)

    def to_sql(self, table: str) -> str:
        """Return a SELECT of the table's columns and a column `prediction`."""
        return sql.select(self, table)

    def _repr_html_(self) -> str:
        from streamrules.rules import table

        frame = table.whole_frame(self, self.rules)
        return frame.to_html(index=False, border=0, max_rows=100, na_rep="", escape=True)


def _named(names: tuple[Label, ...], rule: Rule, x: Row) -> dict[Label, float]:
    return dict(zip(names, rule.outcome.given(x), strict=True))
