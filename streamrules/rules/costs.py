"""What each decision costs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrules.arguments import is_finite_number
from streamrules.data.meaning import position_of, same
from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.pickling import picklable


@picklable
@dataclass(frozen=True)
class Costs:
    """`table[i][j]` is the cost of `decisions[j]` when the class is `truths[i]`."""

    truths: tuple[Label, ...]
    decisions: tuple[Label, ...]
    table: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, costs: Mapping[Label, Mapping[Label, float]]) -> "Costs":
        """Read `costs[truth][decision]`. A right decision that is not listed is free."""
        lines = costs.values() if isinstance(costs, Mapping) else [costs]
        if not all(isinstance(line, Mapping) for line in lines):
            raise InputError("costs must be a dict of dicts: costs[truth][decision]")
        decisions = tuple(dict.fromkeys(decision for line in lines for decision in line))
        if len(decisions) < 2:
            raise InputError("costs must offer at least two decisions")
        table = tuple(
            tuple(_cost(line, truth, decision) for decision in decisions)
            for truth, line in costs.items()
        )
        return cls(tuple(costs), decisions, table)

    @classmethod
    def checked(cls, costs: Any, classes: Iterable[Label] = ()) -> "Costs":
        """Take costs in either form, and make sure that they have a line for each class."""
        table = costs if isinstance(costs, Costs) else cls.of(costs)
        for label in classes:
            table.line(label)
        return table

    def line(self, truth: Label) -> tuple[float, ...]:
        """Return the cost of each decision when the class is `truth`."""
        if (position := position_of(truth, self.truths)) is None:
            raise InputError(f"the costs have no line for the class {truth!r}, only {self.truths}")
        return self.table[position]

    def decide(self, probabilities: Mapping[Label, float]) -> Label:
        """Return the decision of least expected cost; the first listed wins a tie."""
        if not probabilities:
            return None
        expected = [0.0] * len(self.decisions)
        for truth, share in probabilities.items():
            pairs = zip(expected, self.line(truth), strict=True)
            expected = [so_far + share * cost for so_far, cost in pairs]
        return self.decisions[expected.index(min(expected))]

    def decide_many(self, classes: Sequence[Label], probabilities: Floats) -> Ints:
        """Return each row's position in `decisions`, given a column of probabilities per class."""
        expected = np.zeros((len(probabilities), len(self.decisions)))
        for label, shares in zip(classes, probabilities.T, strict=True):
            expected += shares[:, None] * self.line(label)
        return np.asarray(expected.argmin(axis=1))


def _cost(line: Mapping[Label, Any], truth: Label, decision: Label) -> float:
    cost = line.get(decision, 0 if same(decision, truth) else None)
    if not is_finite_number(cost):
        raise InputError(f"costs need a number for deciding {decision!r} when it is {truth!r}")
    return float(cost)
