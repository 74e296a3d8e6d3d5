"""The rule table: a learner's rules as NumPy arrays, for code that chooses among them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.rules.rule import Condition, conjunction

if TYPE_CHECKING:
    import pandas as pd

NO_PARENT = -1
_READ_ONLY = "rules can be added and removed only in the table that revise is given, while it runs"


@dataclass(kw_only=True, eq=False, repr=False)
class RuleTable:
    """A learner's rules, with one entry for each rule in every array. Rows count by their weight.

    Attributes
    ----------
    ids, born
        Each rule's lasting id, and how many rows had been learned when it came.
    parents
        The id of the rule that it was made from, or -1.
    classes, counts
        The classes, and the rows of each that a rule has covered: rules by classes.
    decides
        Whether a rule answers rows, or only counts them.
    covered, right
        The rows that a rule covered since the last check, and those of them that it had right
        before it learned them.
    """

    ids: Ints
    born: Ints
    parents: Ints
    classes: tuple[Label, ...]
    counts: Floats
    decides: Flags
    covered: Floats
    right: Floats
    conditions_at: Callable[[int], tuple[Condition, ...]]
    """Makes the conditions of the rule at a position, so that only those read cost time."""

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def conditions(self, id: int) -> tuple[Condition, ...]:
        """Return the conditions of the rule with this id."""
        (position,) = self._positions([id])
        return self.conditions_at(position)

    def add(self, conditions: Iterable[Condition], parent: int | None = None) -> int:
        """Add a rule at the end and return its id. Only `RuleTableLearner.revise` may do so.

        Its counts start from the `X` and `y` of that call. If a rule has these conditions
        already, nothing is added and that rule's id is returned.
        """
        raise InputError(_READ_ONLY)

    def remove(self, ids: ArrayLike, reason: str = "") -> None:
        """Remove a rule, or several. Only `RuleTableLearner.revise` may do so."""
        raise InputError(_READ_ONLY)

    def to_frame(self) -> pd.DataFrame:
        """Return a line for each rule, under its id, with a column of counts for each class."""
        import pandas as pd

        columns = {
            "text": [conjunction(self.conditions_at(position)) for position in range(len(self))],
            "born": self.born,
            "parent": self.parents,
            "decides": self.decides,
            "covered": self.covered,
            "right": self.right,
        }
        counts = {f"count_{label}": self.counts[:, i] for i, label in enumerate(self.classes)}
        return pd.DataFrame(columns | counts, pd.Index(self.ids, name="rule", copy=True))

    def _positions(self, ids: ArrayLike) -> list[int]:
        """Return where some rules are in the arrays, refusing what is not the id of one."""
        wanted = np.array(list(ids) if isinstance(ids, Iterable) else ids).ravel()
        if len(wanted) and wanted.dtype.kind not in "iu":
            raise InputError(
                f"a rule's id is a whole number, not {wanted.tolist()[0]!r}; "
                "for the rules of a mask, give table.ids[mask]"
            )
        positions = np.flatnonzero(np.isin(self.ids, wanted))
        if len(unknown := np.setdiff1d(wanted, self.ids[positions])):
            raise InputError(f"no rule has the id {unknown[0]}; table.ids lists those there are")
        return positions.tolist()
