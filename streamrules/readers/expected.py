"""What a model that has already learned expects of a source."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from streamrules.core.schema import Schema
from streamrules.readers.table import Kind
from streamrules.rules import RuleSet
from streamrules.values import FeatureName


class Expected(NamedTuple):
    """The kinds of some columns, which are then not inferred, and whether labels are text."""

    kinds: Mapping[FeatureName, Kind] = MappingProxyType({})
    text_labels: bool = False
    learned: bool = False  # The kinds are those of all the features of a model.
    task: str | None = None

    @classmethod
    def of(cls, schema: Schema, task: str | None = None) -> "Expected":
        def kind(column: int) -> Kind:
            if column not in schema.categories:
                return Kind.NUMBER
            booleans = set(map(type, schema.categories[column])) == {bool}
            return Kind.BOOLEAN if booleans else Kind.CATEGORY

        kinds = {name: kind(column) for name, column in schema.names.items()}
        return cls(kinds, any(isinstance(label, str) for label in schema.classes), True, task)

    @classmethod
    def by_rules(cls, rules: RuleSet) -> "Expected":
        numeric = rules.numeric_features()
        kinds = {
            name: Kind.NUMBER if name in numeric else Kind.CATEGORY for name in rules.features()
        }
        return cls(kinds, learned=True)

    def names_for(self, columns: Sequence[FeatureName]) -> dict[FeatureName, FeatureName]:
        """Map columns to the features that they spell: a header cannot hold the number 0."""
        by_text = {str(name): name for name in self.kinds}
        return {n: n if n in self.kinds else by_text.get(str(n), n) for n in columns}


NOTHING = Expected()
