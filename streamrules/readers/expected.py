"""What a model that has already learned expects of a source."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from streamrules.base.inspection import innermost, recipe_of
from streamrules.data.meaning import is_gap
from streamrules.data.values import FeatureName, Label, Row
from streamrules.logs.recipe import Recipe
from streamrules.readers.table import Kind
from streamrules.rules import RuleSet, Total
from streamrules.streams.targets import REGRESSION

_KINDS = {str: Kind.CATEGORY, bool: Kind.BOOLEAN}


class Expected(NamedTuple):
    """The kinds of some columns, which are then not inferred, and whether labels are text.

    The `recipe` stands in for the options that are not given.
    """

    kinds: Mapping[FeatureName, Kind] = MappingProxyType({})
    text_labels: bool = False
    learned: bool = False  # The kinds are those of all the features of a model.
    task: str | None = None
    recipe: Recipe = Recipe()
    since: str | None = None  # The time of the first row that a card was fitted to.

    @classmethod
    def of(cls, model: Any, task: str | None = None) -> "Expected":
        schema = innermost(model).schema

        def kind(column: int) -> Kind:
            if column not in schema.categories:
                return Kind.NUMBER
            booleans = set(map(type, schema.categories[column])) == {bool}
            return Kind.BOOLEAN if booleans else Kind.CATEGORY

        kinds = {name: kind(column) for name, column in schema.names.items()}
        text_labels = any(isinstance(label, str) for label in schema.classes)
        return cls(kinds, text_labels, True, task, recipe_of(model))

    def with_rows(self, rows: Iterable[tuple[Row, Label]]) -> "Expected":
        """Expect also the kinds of rows that the model has yet to learn."""
        kinds, text_labels = dict(self.kinds), self.text_labels
        for x, label in rows:
            text_labels |= isinstance(label, str)
            for name in x.keys() - kinds.keys():
                if not is_gap(x[name]):
                    kinds[name] = _KINDS.get(type(x[name]), Kind.NUMBER)
        return self._replace(kinds=kinds, text_labels=text_labels)

    @classmethod
    def by_rules(cls, rules: RuleSet) -> "Expected":
        numeric = rules.numeric_features()
        kinds = {
            name: Kind.NUMBER if name in numeric else Kind.CATEGORY for name in rules.features()
        }
        since = next(iter(rules.population.period), None) if rules.population else None
        return cls(kinds, learned=True, recipe=rules.recipe, since=since)

    @classmethod
    def to_validate(cls, card: RuleSet) -> "Expected":
        """Return what a card expects of rows whose labels are to be compared with its answers."""
        text_labels = any(isinstance(label, str) for label in card.classes)
        task = REGRESSION if isinstance(card.combination, Total) else None
        return cls.by_rules(card)._replace(text_labels=text_labels, task=task)

    def names_for(self, columns: Sequence[FeatureName]) -> dict[FeatureName, FeatureName]:
        """Map columns to the features that they spell: a header cannot hold the number 0."""
        by_text = {str(name): name for name in self.kinds}
        return {n: n if n in self.kinds else by_text.get(str(n), n) for n in columns}


NOTHING = Expected()
