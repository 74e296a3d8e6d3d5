"""What a model that has already learned expects of a source."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from streamrules.base.inspection import innermost, recipe_of
from streamrules.data.meaning import is_gap
from streamrules.data.values import FeatureName, Label, Row
from streamrules.logs.calendars import calendar_names
from streamrules.logs.recipe import NO_RECIPE, Recipe
from streamrules.readers.table import Kind
from streamrules.rules import RuleSet, Total
from streamrules.streams.targets import REGRESSION

_KINDS = {str: Kind.CATEGORY, bool: Kind.BOOLEAN}


class Expected(NamedTuple):
    """What is known of a source before it is read, mostly from a model.

    Attributes
    ----------
    kinds
        Those of some features, which are then not inferred.
    text_labels
        Whether labels stay text, even if they look like numbers.
    learned
        Whether the `kinds` are those of all the features of a model.
    recipe
        The remembered options, which stand in for those that are not given.
    since
        The time of the first row that a card was fitted to.
    keep
        Columns to read as features even if they are dropped.
    """

    kinds: Mapping[FeatureName, Kind] = MappingProxyType({})
    text_labels: bool = False
    learned: bool = False
    task: str | None = None
    recipe: Recipe = NO_RECIPE
    since: str | None = None
    keep: Collection[FeatureName] = ()

    @classmethod
    def of(cls, model: object, task: str | None = None) -> "Expected":
        """Return what a model that learns expects."""
        schema = innermost(model).schema

        def kind(column: int) -> Kind:
            if column not in schema.categories:
                return Kind.NUMBER
            booleans = set(map(type, schema.categories[column])) == {bool}
            return Kind.BOOLEAN if booleans else Kind.CATEGORY

        kinds = {name: kind(column) for name, column in schema.names.items()}
        text_labels = any(isinstance(label, str) for label in schema.classes)
        return cls(kinds, text_labels, True, task, recipe_of(model))

    @classmethod
    def by_rules(cls, rules: RuleSet) -> "Expected":
        """Return what a card expects of the rows that it is to score."""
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

    def with_rows(self, rows: Iterable[tuple[Row, Label]]) -> "Expected":
        """Expect also the kinds of rows that the model has yet to learn."""
        kinds = dict(self.kinds)
        text_labels = self.text_labels
        for x, label in rows:
            text_labels |= isinstance(label, str)
            for name in x.keys() - kinds.keys():
                if not is_gap(x[name]):
                    kinds[name] = _KINDS.get(type(x[name]), Kind.NUMBER)
        return self._replace(kinds=kinds, text_labels=text_labels)

    def features_in(self, columns: Sequence[FeatureName]) -> dict[FeatureName, FeatureName]:
        """Map columns to the expected features that they spell: a header's `0` is text."""
        by_text = {str(name): name for name in self.kinds}
        return {
            column: column if column in self.kinds else by_text[str(column)]
            for column in columns
            if column in self.kinds or str(column) in by_text
        }

    def dates_in(self, columns: Sequence[FeatureName]) -> list[FeatureName]:
        """Return the columns whose calendar features are expected, but not among the columns.

        That finds the dates of a model that has no recipe, as one trained by River's evaluator.
        """
        lacking = {*self.kinds} - {*map(str, columns)}
        return [column for column in columns if lacking.intersection(calendar_names(column))]


NOTHING = Expected()
