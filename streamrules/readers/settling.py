"""Settling how a table is read, from the given options, its header and what a model expects."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from streamrules.base.inspection import innermost, recipe_of
from streamrules.data.meaning import is_gap
from streamrules.data.names import matching_names
from streamrules.data.values import FeatureName, Label, Row
from streamrules.errors import InputError, option, warn
from streamrules.logs.calendars import calendar_names
from streamrules.logs.history.names import history_names
from streamrules.logs.history.needs import Needs
from streamrules.logs.recipe import LISTS, NO_RECIPE, ROLES, Recipe, settle
from streamrules.readers.options import ReadOptions
from streamrules.readers.table import Kind, Table
from streamrules.rules import RuleSet, Total
from streamrules.streams.stream import Names, no_outcomes
from streamrules.streams.targets import REGRESSION

_KINDS = {str: Kind.CATEGORY, bool: Kind.BOOLEAN}


class Expected(NamedTuple):
    """What is known of a source before it is read, mostly from a model.

    Features in `kinds` are read as that kind, not as they look. `learned` says that they are all
    the features of a model. The `recipe` stands in for the options that are not given.
    """

    kinds: Mapping[FeatureName, Kind] = MappingProxyType({})
    text_labels: bool = False  # Labels stay text, even if they look like numbers.
    learned: bool = False
    task: str | None = None
    recipe: Recipe = NO_RECIPE
    needs: Needs | None = None  # What a card asks of the history.
    keep: Collection[FeatureName] = ()  # These columns are features even if they are dropped.
    features: Collection[FeatureName] = ()  # A model's names for columns of any kind.
    learns: bool = False  # The model learns from each label when it is due, as a card does not.
    model: object = None  # The learner or the card itself.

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
        return cls(kinds, text_labels, True, task, recipe_of(model), learns=True, model=model)

    @classmethod
    def by_rules(cls, rules: RuleSet, needs: Needs | None = None) -> "Expected":
        """Return what a card expects of the rows that it is to score."""
        numeric = rules.numeric_features()
        kinds = {
            name: Kind.NUMBER if name in numeric else Kind.CATEGORY for name in rules.features()
        }
        return cls(kinds, learned=True, recipe=rules.recipe, needs=needs, model=rules)

    @classmethod
    def to_validate(cls, card: RuleSet, needs: Needs | None = None) -> "Expected":
        """Return what a card expects of rows whose labels are to be compared with its answers."""
        text_labels = any(isinstance(label, str) for label in card.classes)
        task = REGRESSION if isinstance(card.combination, Total) else None
        return cls.by_rules(card, needs)._replace(text_labels=text_labels, task=task)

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

    @property
    def columns(self) -> list[FeatureName]:
        """The names that the model has for a source's columns."""
        return [*self.kinds, *self.features, *named_columns(self.recipe)]

    def features_in(self, columns: Sequence[FeatureName]) -> dict[FeatureName, FeatureName]:
        """Map columns to the expected features of the same name, even where 0 is spelled "0"."""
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


def for_table(
    table: Table, given: ReadOptions, expected: Expected, joined: Sequence[FeatureName]
) -> ReadOptions:
    """Return the options by which a table is read, in which every column has its role.

    `joined` are the columns that a table of outcomes adds, the target first.
    """
    options = with_remembered(given, expected.recipe, [*table.names, *joined])
    _check_keys(table, options.recipe, expected.recipe)
    if expected.learns:
        _check_label_times(options.recipe, given.recipe, expected.recipe)
    options.check_roles()
    options = options.with_recipe(
        target=joined[0] if joined else _target(table, options, given.recipe, expected),
        calendar=tuple(dict.fromkeys([*options.recipe.calendar, *expected.dates_in(table.names)])),
        drop=tuple(name for name in options.recipe.drop if name not in expected.keep),
    )
    _check_columns(table, options, given.recipe, joined, expected.columns)
    return options


def with_remembered(
    given: ReadOptions, remembered: Recipe, columns: Collection[FeatureName] | None = None
) -> ReadOptions:
    """Fill the options that are not given from a model's recipe, as far as they can be used.

    If a source's `columns` are given, remembered options that name other columns are left out.
    """
    if not remembered:
        return given
    recipe = settle(remembered, given.recipe, quietly=True)
    stated = given.recipe.to_dict()
    recalled = {name: value for name, value in recipe.to_dict().items() if name not in stated}
    if columns is not None:
        _forget_absent(recalled, columns, has_labels=recipe.target in columns)

    # A time that cannot be used loses its role, but must not become a feature.
    unusable = []
    has_time = recalled.get("time", recipe.time) is not None
    if has_time and "time" in recalled and given.shuffle and not recalled.get("history"):
        unusable.append("time")
        has_time = False
    if not has_time and recalled.get("label_time") is not None:
        unusable.append("label_time")
    drop = [*recalled.get("drop", recipe.drop), *(recalled[role] for role in unusable)]
    recalled |= dict.fromkeys(unusable) | {"drop": list(dict.fromkeys(drop))}
    return replace(given, recipe=recipe).with_recipe(**recalled)


def named_columns(recipe: Recipe) -> list[FeatureName]:
    """Return the columns that a recipe's options name."""
    return [*recipe.set_aside, *recipe.nominal, *recipe.history]


def spelled_as(options: ReadOptions, columns: Collection[FeatureName]) -> ReadOptions:
    """Name each column as the source does, where only one fits the name that was given."""

    def spelled(name: FeatureName) -> FeatureName:
        return next(iter(matching_names(columns, [name])), name) if isinstance(name, str) else name

    roles = {role: spelled(getattr(options.recipe, role)) for role in ROLES}
    lists = {name: list(map(spelled, getattr(options.recipe, name))) for name in LISTS}
    layout = replace(options.layout, numeric=tuple(map(spelled, options.layout.numeric)))
    return replace(options, layout=layout).with_recipe(**roles, **lists)


def _forget_absent(
    recalled: dict[str, Any], columns: Collection[FeatureName], has_labels: bool
) -> None:
    """Take the columns that a source lacks out of the remembered options, but for the target."""
    for name in recalled.keys() & {"nominal", "drop"}:
        recalled[name] = [column for column in recalled[name] if column in columns]
    # Rows without outcomes need no label times, but those of other files still count.
    for role in ("weight", "id", "time", *["label_time"] * has_labels):
        if role in recalled and recalled[role] not in columns:
            was = option(role, recalled[role])
            warn(f"the model was trained with {was}, but this source has no such column")
            recalled[role] = None


def _target(table: Table, options: ReadOptions, given: Recipe, expected: Expected) -> FeatureName:
    """Return the target. It is no column of the table if only the past or the model knows it."""
    recipe = options.recipe
    if given.target is not None:
        if options.past is None:
            table.require("target column", recipe.target)
        return recipe.target
    if recipe.target is not None:
        columns = {str(name): name for name in table.names}
        if expected.learns and str(recipe.target) not in columns:
            known = {*map(str, (*expected.columns, *named_columns(recipe), *recipe.derived))}
            if any(name not in known for name in columns):  # It may be the target, renamed.
                raise no_outcomes(recipe.target)
            warn(f"this source has no column {recipe.target!r}, so its rows have no outcomes")
        return columns.get(str(recipe.target), recipe.target)
    aside = [*options.log_columns.values(), *recipe.calendar]
    target: FeatureName = table.default_target
    if target in aside:
        target = next((name for name in reversed(table.names) if name not in aside), target)
    has_another_use = target in {*expected.features_in(table.names), *aside, *recipe.drop}
    if has_another_use and expected.recipe.target is not None:
        return expected.recipe.target
    return target


def _check_keys(table: Table, recipe: Recipe, remembered: Recipe) -> None:
    """Refuse a missing key, unless it is remembered and the table brings features made of it."""
    if recipe.history != remembered.history:
        table.require("history key", *recipe.history)
    if recipe.key != remembered.key:
        table.require("key", *recipe.key)
    for key in recipe.history:
        if {key, *history_names(key)}.isdisjoint(table.names):
            raise InputError(f"the history needs the missing column {key!r}")


def _check_label_times(recipe: Recipe, given: Recipe, remembered: Recipe) -> None:
    """Refuse labels that have lost their times, and would be learned before they were known."""
    is_lost = remembered.label_time is not None and recipe.label_time is None
    if is_lost and recipe.time is not None and given.delay is None:
        raise InputError(
            f"the column {remembered.label_time!r} is missing, which says when outcomes count; "
            f"add it, or say how late they come with {option('delay')}"
        )


def _check_columns(
    table: Table, options: ReadOptions, given: Recipe, joined: Names, known: Names
) -> None:
    """Refuse a name that neither the table nor a model has `known`, or a column with two roles."""
    recipe = options.recipe
    if not table.names:
        raise InputError("there are no columns")
    if recipe.target is None:
        raise InputError(
            "no column is clearly the last, as in a folder with partitions; name the target "
            f"with {option('target')}"
        )
    table.require("weight", recipe.weight)
    of_events = tuple(f"{key}_" for key in recipe.key)  # Their names are not known yet.
    dropped = [name for name in recipe.drop if name not in recipe.history_features]
    dropped = [name for name in dropped if not str(name).startswith(of_events)]
    table.require("column to drop", *(name for name in dropped if name not in known))
    if recipe.target in (*dropped, recipe.weight):
        raise InputError(
            f"{recipe.target!r} is the target, so it cannot also be dropped or be the weight; "
            f"name another with {option('target')}"
        )
    table.require("nominal column", *recipe.nominal)
    table.require("numeric column", *options.layout.numeric)
    for name in {*options.layout.numeric} & {*recipe.nominal}:
        raise InputError(f"{name!r} cannot be both nominal and numeric")

    elsewhere = {*joined} if recipe.target in table.names else {*joined, recipe.label_time}
    elsewhere -= {*table.names}
    aside = [(role, name) for role, name in options.log_columns.items() if name not in elsewhere]
    dates = [name for name in recipe.calendar if name in table.names or name in given.calendar]
    for role, name in (*aside, *(("calendar", name) for name in dates)):
        table.require(f"{role} column", name)
        if name in (recipe.target, recipe.weight):
            raise InputError(
                f"{name!r} is the target or the weight, so it cannot also be the {role}; "
                f"name another with {option('target')}"
            )
