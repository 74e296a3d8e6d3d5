"""A learner's rules at one moment, as arrays. Rule events are the differences between two."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamrules.data.values import Label
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.rules import Distribution, Rule
from streamrules.rules.table import RuleTable


@dataclass(kw_only=True)
class Roster:
    """An entry for each rule. It shares no array with its learner, so it stays as it was made."""

    ids: Ints
    decides: Flags
    forms: Ints  # a number that changes whenever the rule's text does
    verdicts: Ints  # the position in `classes` of what it favours
    classes: tuple[Label, ...]
    support: Floats
    accuracy: Floats
    text_at: Callable[[int], str]  # by position, so that only the texts that are kept cost time
    standing_at: Callable[[int], str] = lambda _position: ""  # why a rule decides, or does not

    @classmethod
    def of_table(cls, table: RuleTable, total_weight: float) -> Self:
        """List a copy of a rule table, whose learner has counted rows of this weight."""
        weights = table.counts.sum(axis=1)
        with np.errstate(all="ignore"):
            support = np.minimum(weights / total_weight, 1)
            accuracy = table.counts.max(axis=1, initial=0) / weights
        return cls(
            ids=table.ids,
            decides=table.decides,
            forms=np.zeros_like(table.ids),
            verdicts=table.counts.argmax(axis=1) if len(table) else table.ids,
            classes=table.classes,
            support=support,
            accuracy=accuracy,
            text_at=lambda position: str(Rule(table.conditions_at(position), Distribution(()))),
        )
