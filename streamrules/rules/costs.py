"""What each decision costs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.arguments import is_finite_number
from streamrules.data.meaning import position_of, same
from streamrules.data.values import Label
from streamrules.errors import InputError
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
        if not isinstance(costs, Mapping) or not all(
            isinstance(v, Mapping) for v in costs.values()
        ):
            raise InputError("costs must be a dict of dicts: costs[truth][decision]")
        decisions = tuple(dict.fromkeys(decision for line in costs.values() for decision in line))
        if len(decisions) < 2:
            raise InputError("costs must offer at least two decisions")
        table = tuple(
            tuple(_amount(line.get(d, 0 if same(d, truth) else None), truth, d) for d in decisions)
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
        if (place := position_of(truth, self.truths)) is None:
            raise InputError(f"the costs have no line for the class {truth!r}, only {self.truths}")
        return self.table[place]

    def decide(self, probabilities: Mapping[Label, float]) -> Label:
        """Return the decision of least expected cost; the first listed wins a tie."""
        if not probabilities:
            return None
        expected = [0.0] * len(self.decisions)
        for truth, share in probabilities.items():
            expected = [a + share * b for a, b in zip(expected, self.line(truth), strict=True)]
        return self.decisions[expected.index(min(expected))]

    def decide_many(self, classes: Sequence[Label], probabilities: NDArray[Any]) -> NDArray[Any]:
        """Return each row's position in `decisions`, given a column of probabilities per class."""
        expected = np.zeros((len(probabilities), len(self.decisions)))
        for label, shares in zip(classes, probabilities.T, strict=True):
            expected += shares[:, None] * self.line(label)
        return np.asarray(expected.argmin(axis=1))


def _amount(cost: Any, truth: Label, decision: Label) -> float:
    if not is_finite_number(cost):
        raise InputError(f"costs need a number for deciding {decision!r} when it is {truth!r}")
    return float(cost)
