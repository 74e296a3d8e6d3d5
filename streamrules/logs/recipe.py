"""The recipe that says what a log's columns mean, and the rule for which options prevail."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Container, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from streamrules import arguments
from streamrules.data import times
from streamrules.data.meaning import MissingCodes, amount_in, as_builtin, as_key, folded, same_value
from streamrules.data.names import renamed
from streamrules.data.numerals import DECIMAL_MARKS
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName, Label, Row
from streamrules.errors import InputError, option, warn
from streamrules.logs.calendars import calendar_names
from streamrules.logs.events.tables import (
    ALL,
    USUAL_WINDOWS,
    EventFeature,
    EventTable,
    duration,
    features_by_name,
    microseconds,
)
from streamrules.logs.history.names import history_names
from streamrules.logs.timing import Timing
from streamrules.pickling import picklable

if TYPE_CHECKING:
    from streamrules.logs.features import FeatureMaker
    from streamrules.logs.history.state import History

ROLES = ("target", "weight", "id", "time", "label_time")
"""The options that name one column, which is then no feature."""
LISTS = ("nominal", "drop", "calendar", "history", "key")
"""The options that name several columns."""
TIMING = ("delay", "otherwise", "positive")
"""The options that an evaluator takes too. They change no feature but those of a history."""
OPTIONS = (*ROLES, *LISTS, "windows", "missing", "time_format", "task", *TIMING)
"""The options of `read` that a recipe holds."""


def running_counts(keys: Iterable[FeatureName]) -> tuple[str, ...]:
    """Name the history features that only ever grow."""
    return tuple(f"{key}_rows" for key in keys)


class PreparedRow(dict[FeatureName, Any]):
    """A row to which the recipe has been applied already, and which `Recipe.apply` leaves alone."""


@picklable
@dataclasses.dataclass(frozen=True, repr=False)
class Recipe:
    """The options of `read` that a model or a card remembers, and applies on every route.

    An option that was not given is None, or empty. `numeric_times`, `zoned_times` and `marks` are
    no options: they record what the times looked like, and the signs beside numbers, such as `%`.
    Nor are `spellings`, which pairs columns with how their numbers were written, such as `1.234,5`,
    and `fractions`, the columns in which a spreadsheet held 0.08 and showed 8%. `event_tables`
    describes the tables of `events`, and holds none of their rows.

    >>> recipe = Recipe(calendar=("paid",), missing=("-999",), delay="3w")
    >>> recipe
    Recipe(missing=['-999'], calendar=['paid'], delay='21d')
    >>> recipe.apply({"paid": "2025-01-31 18:30", "age": -999})
    {'age': None, 'paid_hour': 18.0, 'paid_weekday': 4.0, 'paid_month': 1.0}
    """

    target: FeatureName = None
    positive: Label = None
    id: FeatureName = None
    time: FeatureName = None
    label_time: FeatureName = None
    time_format: str | None = None
    nominal: tuple[FeatureName, ...] = ()
    missing: tuple[Any, ...] | None = None
    drop: tuple[FeatureName, ...] = ()
    calendar: tuple[FeatureName, ...] = ()
    history: tuple[FeatureName, ...] = ()
    weight: FeatureName = None
    task: str | None = None
    delay: Any = None
    otherwise: Label = None
    numeric_times: bool = False
    zoned_times: bool = False
    marks: tuple[str, ...] = ()
    spellings: tuple[tuple[FeatureName, str], ...] = ()
    fractions: tuple[FeatureName, ...] = ()
    date_order: str | None = None  # "dmy" or "mdy", if dates such as 25/12/2010 have shown it.
    zone: str | None = None  # That of all the times, as in "UTC" or "+01:00", or "several".
    key: tuple[FeatureName, ...] = ()
    windows: tuple[str, ...] = ()
    event_tables: tuple[EventTable, ...] = ()

    def __post_init__(self) -> None:
        """Check the options, and give each the one form in which it is compared and saved."""
        fields = vars(self)
        for role in ROLES:
            if hasattr(fields[role], "item"):  # One of NumPy's scalars.
                fields[role] = fields[role].item()
        for name in (*LISTS, "fractions"):
            fields[name] = tuple(arguments.names(name, fields[name]) or ())
        for name in ("marks", "missing") if self.missing is not None else ("marks",):
            fields[name] = tuple(map(str, arguments.names(name, fields[name]) or ()))
        fields["spellings"] = tuple(dict(self.spellings).items())
        for _, spelling in self.spellings:
            arguments.one_of("a spelling", spelling, *DECIMAL_MARKS)
        windows = [self.windows] if isinstance(self.windows, timedelta) else self.windows
        listed = (w for each in arguments.names("windows", windows) or () for w in _parted(each))
        lengths = {duration("windows", window) for window in listed if window != ALL}
        fields["windows"] = tuple(sorted(lengths, key=microseconds))
        tables = (EventTable(**t) if isinstance(t, dict) else t for t in self.event_tables)
        fields["event_tables"] = tuple(tables)
        for name in ("positive", "otherwise"):
            if fields[name] is not None:
                fields[name] = as_builtin(fields[name], name)
        if self.delay is not None:
            delay = times.rows_or_duration("delay", self.delay)
            fields["delay"] = (
                times.exact_duration(delay) if isinstance(delay, timedelta) else delay or None
            )
        if self.task is not None:
            arguments.one_of("task", self.task, "classification", "regression")
        if not isinstance(self.time_format, str | None):
            raise InputError(f"time_format must be text, not {self.time_format!r}")

    def __bool__(self) -> bool:
        return bool(self._stated)

    def __repr__(self) -> str:
        shown = self.to_dict()
        if self.event_tables:
            shown["event_tables"] = [table.name for table in self.event_tables]
        return f"Recipe({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def to_dict(self) -> dict[str, Any]:
        """Return the options that were given, as plain JSON."""
        return {
            name: saved_name(value) if name in ROLES else _listed(value)
            for name, value in self._stated.items()
        }

    def apply(
        self,
        cells: Any,
        needed: Container[FeatureName] | None = None,
        history: History | None = None,
    ) -> Any:
        """Return the features of a row or of a DataFrame, as a learner sees them.

        Columns that are no features are left out, special codes become missing, and dates become
        calendar features, unless `cells` has those already or they are not among the `needed`.
        History features come from a model's `history` and from the table itself.
        """
        if type(cells) is PreparedRow:
            return dict(cells)
        if not (self.changes_features or self.set_aside.intersection(cells)):
            return cells
        return self._maker.features(cells, needed, history)

    def as_number(self, column: FeatureName, cell: object) -> object:
        """Read text as its column's numbers were written. Any other cell is unchanged."""
        if not isinstance(cell, str) or column not in self.spelled:
            return cell
        amount = amount_in(cell, self.spelled[column], fraction=column in self.fractions)
        return cell if amount is None else amount

    def key_in(self, x: Row, name: FeatureName) -> str | None:
        """Return a row's key as text, or None if it is missing."""
        cell = x[name] if name in x else renamed(x, [name]).get(name)
        if cell is None or cell in self.codes:
            return None
        return as_key(as_builtin(cell, f"the key {name!r}"))

    def shows_percent(self, column: FeatureName) -> bool:
        """Tell whether a sheet's 0.08 that shows as 8% is to be read as 8, as the text `8%` was."""
        return "%" in self.marks and column not in self.fractions

    @functools.cached_property
    def spelled(self) -> dict[FeatureName, str | None]:
        """The columns whose text is not read as a plain number, each with its spelling if any."""
        return dict.fromkeys(self.fractions) | dict(self.spellings)

    @functools.cached_property
    def timing(self) -> Timing:
        """When labels are due."""
        delay = times.rows_or_duration("delay", self.delay or 0) or 0
        return Timing(delay, self.otherwise, self.scale)

    @property
    def counts_at_once(self) -> bool:
        """Whether it has a history, and does not say when outcomes count, as an old one may."""
        return bool(self.history) and self.delay is None and self.label_time is None

    @functools.cached_property
    def scale(self) -> TimeScale:
        """Whether the log's times are dates or numbers, and their zone or unit."""
        if self.numeric_times:
            return TimeScale(dates=False, unit=times.UNITS.get(self.time_format or ""))
        return TimeScale(dates=True, zoned=self.zoned_times)

    @functools.cached_property
    def codes(self) -> MissingCodes:
        """The cells that stand for a missing value."""
        return MissingCodes(self.missing or ())

    @functools.cached_property
    def derived(self) -> dict[FeatureName, FeatureName]:
        """Each derived feature, with the column that it is made from."""
        of_events = {name: feature.key for name, feature in self.event_features.items()}
        return self.calendar_features | self.history_features | of_events

    @functools.cached_property
    def event_features(self) -> dict[FeatureName, EventFeature]:
        """Each feature of the events, by its name."""
        return features_by_name(self.event_tables, self.windows or USUAL_WINDOWS)

    @functools.cached_property
    def calendar_features(self) -> dict[FeatureName, FeatureName]:
        """Each calendar feature, with its column of dates."""
        return {name: column for column in self.calendar for name in calendar_names(column)}

    @functools.cached_property
    def history_features(self) -> dict[FeatureName, FeatureName]:
        """Each history feature, with its key."""
        return {name: key for key in self.history for name in history_names(key)}

    @functools.cached_property
    def set_aside(self) -> frozenset[FeatureName]:
        """The columns that are no features."""
        roles = (getattr(self, role) for role in ROLES)
        return frozenset([*roles, *self.drop, *self.calendar, *self.key]) - {None}

    @functools.cached_property
    def changes_features(self) -> bool:
        """Whether `apply` does more than leave columns out."""
        options = self.missing, self.calendar, self.nominal, self.history, self.key, self.spelled
        return any(options)

    @functools.cached_property
    def _stated(self) -> dict[str, Any]:
        values = [(field, getattr(self, field.name)) for field in dataclasses.fields(self)]
        return {field.name: value for field, value in values if value != field.default}

    @functools.cached_property
    def _maker(self) -> FeatureMaker:
        from streamrules.logs.features import FeatureMaker  # It needs pandas, which loads slowly.

        return FeatureMaker(self)


NO_RECIPE = Recipe()


def settle(remembered: Recipe, given: Recipe, *, quietly: bool = False) -> Recipe:
    """Return the recipe that holds when options are given for a model that remembers some.

    A given option prevails, over the same option and over any that it contradicts, but `drop` adds
    to the remembered columns. Unless this is done `quietly`, each remembered option that does not
    hold brings a warning.

    >>> settle(Recipe(id="n", delay="7d", otherwise="kept"), Recipe(delay="0s"), quietly=True)
    Recipe(id='n', delay='0s')
    """
    if not (remembered and given):
        return given or remembered
    before, stated = remembered.to_dict(), given.to_dict()
    options = _uncontradicted(remembered, given) | stated
    for name in {"marks", "spellings", "fractions", "drop"}.intersection(before, stated):
        both = (*getattr(remembered, name), *getattr(given, name))  # Each file may add some.
        both = tuple(each for each in both if name != "drop" or each != given.target)
        options[name] = _listed(tuple(dict.fromkeys(both)))
    for name in OPTIONS:
        if not quietly and name in before and not _alike(name, before[name], options.get(name)):
            instead = "that no longer applies"
            if options.get(name) not in (None, []):
                instead = f"{option(name, options[name])} takes its place"
            warn(f"the model was trained with {option(name, before[name])}, but {instead}")
    if options == stated:
        return given
    return Recipe(**options | {role: getattr(given, role) for role in ROLES if role in stated})


def with_options(recipe: Recipe, **options: Any) -> Recipe:
    """Return a recipe with these options in it, which is the same one if it has them already."""
    if all(_listed(getattr(recipe, name)) == _listed(value) for name, value in options.items()):
        return recipe
    return dataclasses.replace(recipe, **options)


def saved_name(column: FeatureName) -> FeatureName:
    """Return a column's name as JSON can hold it. A DataFrame may name one by a date or a tuple."""
    return column if column is None or isinstance(column, str | int | float) else str(column)


def _uncontradicted(remembered: Recipe, given: Recipe) -> dict[str, Any]:
    """Return the remembered options that still make sense beside the given ones."""
    options = remembered.to_dict()
    taken = {saved_name(getattr(given, role)) for role in ROLES} - {None}
    for role in ROLES:
        if options.get(role) in taken or (role == "target" and remembered.target in given.drop):
            del options[role]
    if given.target in remembered.drop:
        options["drop"].remove(given.target)
    if given.delay is not None and not given.timing.delay:
        options.pop("otherwise", None)
    if given.time is not None:
        options.pop("numeric_times", None)
        options.pop("zoned_times", None)
    return options


def _alike(name: str, before: Any, after: Any) -> bool:
    if name in ("positive", "otherwise"):
        return bool(folded(before) == folded(after))
    if name == "drop":
        return set(before) <= set(after or ())
    if isinstance(before, list):
        return set(before) == set(after or ())
    return same_value(before, after)


def _parted(windows: object) -> list[Any]:
    return [part.strip() for part in windows.split(",")] if isinstance(windows, str) else [windows]


def _listed(value: Any) -> Any:
    if isinstance(value, EventTable):
        return {name: _listed(field) for name, field in value.to_dict().items()}
    return list(map(_listed, value)) if isinstance(value, tuple) else value
