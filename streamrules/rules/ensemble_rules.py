"""The rule sets of an ensemble's members."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamrules.pickling import picklable
from streamrules.rules.combinations import Costs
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
    classes: tuple[str, ...] = ()  # What each member means by True, if each is for a class.

    def by_member(self) -> dict[str, RuleSet]:
        """Return each rule set under its member's class or number: "2", or when nested, "2.1"."""
        rule_sets: dict[str, RuleSet] = {}
        names = self.classes or range(1, len(self.members) + 1)
        for name, member in zip(names, self.members, strict=True):
            if isinstance(member, EnsembleRules):
                nested = member.by_member().items()
                rule_sets |= {f"{name}.{inner}": rules for inner, rules in nested}
            elif member is not None:
                rule_sets[str(name)] = member
        return rule_sets

    def by_title(self) -> dict[str, RuleSet]:
        """Return each rule set under the words that follow "Member" in its heading."""
        prefix = "for class " if self.classes else ""
        return {prefix + name: rules for name, rules in self.by_member().items()}

    def __len__(self) -> int:
        return sum(map(len, self.by_member().values()))

    def __iter__(self) -> Iterator[Rule]:
        return itertools.chain.from_iterable(self.by_member().values())

    def __str__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        from streamrules.rules.export import page

        members = self.by_title().items()
        return "".join(page.for_notebook(rules, f"Member {name}", 5) for name, rules in members)

    def to_text(self, limit: int | None = None) -> str:
        """Write each member's rules, or only the leading `limit` of them."""
        members = self.by_title().items()
        return "\n\n".join(f"Member {title}\n{rules.to_text(limit)}" for title, rules in members)

    def changes_since(self, earlier: Rules) -> pd.DataFrame:
        """Return each member's changes, with its class or number in a column `member`."""
        import pandas as pd

        old = earlier.by_member() if isinstance(earlier, EnsembleRules) else {}
        frames = [
            rules.changes_since(old.get(name, RuleSet())).assign(member=name)
            for name, rules in self.by_member().items()
        ]
        return pd.concat(frames, ignore_index=True)


Rules = RuleSet | EnsembleRules
