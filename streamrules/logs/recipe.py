"""The recipe, which every route applies to its rows."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from streamrules import arguments
from streamrules.data import durations
from streamrules.data.meaning import MissingCodes, plain, same
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option, warn
from streamrules.pickling import picklable

CALENDAR_PARTS = ("hour", "weekday", "month")
RATE_WINDOWS = (3, 30, 300)
HISTORY_PARTS = ("rows", "rows_1d", "rows_30d", "days_since", *(f"rate_{n}" for n in RATE_WINDOWS))


def calendar_names(column: FeatureName) -> list[str]:
    return [f"{column}_{part}" for part in CALENDAR_PARTS]


def history_names(key: FeatureName) -> list[str]:
    return [f"{key}_{part}" for part in HISTORY_PARTS]


def running_counts(keys: Iterable[FeatureName]) -> tuple[str, ...]:
    """Return the history features that only ever grow."""
    return tuple(f"{key}_rows" for key in keys)


ROLES = ("target", "weight", "id", "time", "label_time")
"""The options that name one column, which is then no feature."""
LISTS = ("nominal", "drop", "calendar", "history")
TIMING = ("delay", "otherwise", "positive")
OPTIONS = (*ROLES, *LISTS, "missing", "time_format", "task", *TIMING)
"""The options of `read` that a recipe holds."""


@dataclass(frozen=True, repr=False)
class RecipeOptions:
    """A `Recipe` without the means to apply it, which is all that those means need of it."""

    target: Any = None
    positive: Any = None
    id: Any = None
    time: Any = None
    label_time: Any = None
    time_format: str | None = None
    nominal: tuple[Any, ...] = ()
    missing: tuple[Any, ...] | None = None
    drop: tuple[Any, ...] = ()
    calendar: tuple[Any, ...] = ()
    history: tuple[Any, ...] = ()
    weight: Any = None
    task: str | None = None
    delay: Any = None
    otherwise: Any = None
    numeric_times: bool = False
    zoned_times: bool = False
    marks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        own = vars(self)  # Each option gets one form, which JSON can hold.
        own.update({role: _name(own[role]) for role in ROLES})
        own.update({name: tuple(arguments.names(name, own[name]) or ()) for name in LISTS})
        own["marks"] = tuple(map(str, arguments.names("marks", self.marks) or ()))
        own["history"] = tuple(dict.fromkeys(self.history))
        for name in ("positive", "otherwise"):
            own[name] = None if own[name] is None else plain(own[name], name)
        if self.missing is not None:
            own["missing"] = tuple(map(str, arguments.names("missing", self.missing) or ()))
        if self.delay is not None:
            length = durations.rows_or_duration("delay", self.delay)
            own["delay"] = (
                durations.exact(length) if isinstance(length, timedelta) else length or None
            )
        if self.task is not None:
            arguments.one_of("task", self.task, "classification", "regression")
        if not isinstance(self.time_format, str | None):
            raise InputError(f"time_format must be text, not {self.time_format!r}")

    def __bool__(self) -> bool:
        return bool(self.to_dict())

    def __repr__(self) -> str:
        return f"Recipe({', '.join(f'{name}={own!r}' for name, own in self.to_dict().items())})"

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in dataclasses.fields(self)}

    def to_dict(self) -> dict[str, Any]:
        """Return the options that were given, as plain JSON."""
        fields = [(own, vars(self)[own.name]) for own in dataclasses.fields(self)]
        given = {own.name: value for own, value in fields if value != own.default}
        return {name: list(own) if isinstance(own, tuple) else own for name, own in given.items()}

    def overridden(self, given: "RecipeOptions", quietly: bool = False) -> Self:
        """Return this recipe with another's options in place of its own. Warn if they differ."""
        before, new = self.to_dict(), given.to_dict()
        kept = self._beside(given) | new
        for name in (name for name in OPTIONS if name in before and not quietly):
            if not _alike(before[name], now := kept.get(name)):
                was = option(name, before[name])
                instead = f"{option(name, now)} takes its place" if now not in (None, []) else ""
                warn(f"the model was trained with {was}, but {instead or 'that no longer applies'}")
        return type(self)(**kept)

    def _beside(self, given: "RecipeOptions") -> dict[str, Any]:
        """Return those of its options that do not contradict the given ones."""
        own = self.to_dict()
        taken = {vars(given)[role] for role in ROLES} - {None}
        for role in ROLES:
            if own.get(role) in taken or (role == "target" and self.target in given.drop):
                del own[role]
        if given.target in self.drop:
            own["drop"].remove(given.target)
        if given.delay is not None and not given.wait:
            own.pop("otherwise", None)
        if given.time is not None:
            own.pop("numeric_times", None)
            own.pop("zoned_times", None)
        return own

    @functools.cached_property
    def wait(self) -> int | timedelta:
        """The delay, in rows or as a duration. It is 0 if there is none."""
        return durations.rows_or_duration("delay", self.delay or 0) or 0

    @functools.cached_property
    def scale(self) -> TimeScale:
        if self.numeric_times:
            return TimeScale(dates=False, unit=durations.UNITS.get(self.time_format or ""))
        return TimeScale(dates=True, zoned=self.zoned_times)

    @functools.cached_property
    def codes(self) -> MissingCodes:
        return MissingCodes(self.missing or ())

    @functools.cached_property
    def derived(self) -> Mapping[Any, FeatureName]:
        """Each derived feature, with the column that it is made from."""
        dated = {name: column for column in self.calendar for name in calendar_names(column)}
        return dated | self.counted

    @functools.cached_property
    def counted(self) -> dict[Any, FeatureName]:
        """Each history feature, with its key."""
        return {name: key for key in self.history for name in history_names(key)}

    @functools.cached_property
    def set_aside(self) -> frozenset[Any]:
        """The columns that are no features."""
        return frozenset([*(vars(self)[r] for r in ROLES), *self.drop, *self.calendar]) - {None}

    @functools.cached_property
    def changes_features(self) -> bool:
        return bool(self.missing or self.calendar or self.nominal or self.history)


def _name(column: Any) -> Any:
    """Return a column's name as JSON can hold it."""
    if column is None or isinstance(column, str | int | float):
        return column
    return column.item() if hasattr(column, "item") else str(column)


def _alike(first: Any, second: Any) -> bool:
    if isinstance(first, list):
        return set(first) == set(second or ())
    return same(first, second)


@picklable
@dataclass(frozen=True, repr=False)
class Recipe(RecipeOptions):
    """The options of `read` that a model or a card remembers, and applies on every route.

    An option that was not given is None, or empty. `numeric_times`, `zoned_times` and `marks` are
    no options: they record what the times looked like, and the signs beside numbers, such as `%`.

    >>> recipe = Recipe(calendar=("paid",), missing=("-999",), delay="3w")
    >>> recipe
    Recipe(missing=['-999'], calendar=['paid'], delay='21d')
    >>> recipe.apply({"paid": "2025-01-31 18:30", "age": -999})
    {'age': None, 'paid_hour': 18.0, 'paid_weekday': 4.0, 'paid_month': 1.0}
    """

    def apply(self, cells: Any, needed: Any = None, history: Any = None) -> Any:
        """Return the features of a row or of a DataFrame, as a learner sees them.

        Columns that are no features are left out, special codes become missing, and dates become
        calendar features, unless `cells` has those already or they are not among the `needed`.
        History features come from a model's `history` and from the table itself.
        """
        if not (self.changes_features or self.set_aside.intersection(cells)):
            return cells
        return self._features.of(cells, needed, history)

    @functools.cached_property
    def _features(self) -> Any:
        from streamrules.logs.features import Features  # It needs pandas, which is slow to load.

        return Features(self)
