"""One rule."""

from dataclasses import dataclass

from streamrules.data.values import FeatureName, Row
from streamrules.pickling import picklable
from streamrules.rules.conditions import Condition, conjunction
from streamrules.rules.outcomes import Outcome, Points, Slope


@picklable
@dataclass(frozen=True, slots=True)
class Rule:
    """If all `conditions` hold, then `outcome`. `support` is the share of rows that it covers.

    >>> from streamrules.rules import Distribution, Operator
    >>> rule = Rule((Condition("age", Operator.ABOVE, 60.0),), Distribution((0.2, 0.8)), 0.1)
    >>> str(rule), rule.covers({"age": 70})
    ('IF age > 60', True)
    """

    conditions: tuple[Condition, ...]
    outcome: Outcome
    support: float | None = None

    @property
    def slope(self) -> Slope | None:
        return self.outcome.slope if isinstance(self.outcome, Points) else None

    @property
    def features(self) -> tuple[FeatureName, ...]:
        """Those that its conditions test, and that of its slope."""
        names = [condition.feature for condition in self.conditions]
        return tuple(dict.fromkeys([*names, self.slope.feature] if self.slope else names))

    def covers(self, x: Row) -> bool:
        """Tell whether all the conditions hold for a row."""
        for condition in self.conditions:
            if not condition.holds(x):
                return False
        return True

    def __str__(self) -> str:
        """Name the rows that the rule speaks of."""
        if self.conditions:
            return f"IF {conjunction(self.conditions)}" + (f": {self.slope}" if self.slope else "")
        if isinstance(self.outcome, Points):
            return str(self.outcome.slope or "base")
        return "OTHERWISE"
