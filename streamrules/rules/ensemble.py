"""The rules of an ensemble, member by member."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamrules.pickling import picklable
from streamrules.rules.costs import Costs
from streamrules.rules.rule import Rule
from streamrules.rules.ruleset import RuleSet

if TYPE_CHECKING:
    import pandas as pd


@picklable
@dataclass(frozen=True)
class EnsembleRules:
    """The rules of each member of an ensemble, with None for a member that has none.

    It does not predict, since each kind of ensemble weighs its members in its own way.

    >>> print(EnsembleRules((RuleSet(), None)))
    Member 1
    No rules: nothing has been learned yet.
    """

    members: tuple[Rules | None, ...]
    costs: Costs | None = None

    def by_member(self) -> dict[str, RuleSet]:
        """Return each rule set under its member's number, such as "2" or, when nested, "2.1"."""
        rule_sets: dict[str, RuleSet] = {}
        for number, member in enumerate(self.members, 1):
            if isinstance(member, EnsembleRules):
                nested = member.by_member().items()
                rule_sets |= {f"{number}.{inner}": rules for inner, rules in nested}
            elif member is not None:
                rule_sets[str(number)] = member
        return rule_sets

    def __len__(self) -> int:
        return sum(map(len, self.by_member().values()))

    def __iter__(self) -> Iterator[Rule]:
        return itertools.chain.from_iterable(self.by_member().values())

    def __str__(self) -> str:
        return self.to_text()

    def to_text(self, limit: int | None = None) -> str:
        """Write each member's rules, or only the leading `limit` of them."""
        members = self.by_member().items()
        return "\n\n".join(f"Member {number}\n{rules.to_text(limit)}" for number, rules in members)

    def changes_since(self, earlier: Rules) -> pd.DataFrame:
        """Return each member's changes, with its number in a column `member`."""
        import pandas as pd

        old = earlier.by_member() if isinstance(earlier, EnsembleRules) else {}
        frames = [
            rules.changes_since(old.get(number, RuleSet())).assign(member=number)
            for number, rules in self.by_member().items()
        ]
        return pd.concat(frames, ignore_index=True)


Rules = RuleSet | EnsembleRules
