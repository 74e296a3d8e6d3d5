"""What a recipe remembers of a table of events, and the features that follow from that."""

import dataclasses
import enum
import functools
import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from streamrules.data import times
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.pickling import picklable

USUAL_WINDOWS = ("7d", "30d", "90d", "365d")
ALL = "all"
MOST_TABLES, MOST_FEATURES = 20, 3_000


class Aggregate(enum.StrEnum):
    """What a feature says of a key's events. Each value is a part of the feature's name."""

    COUNT = "count"
    OCCASIONS = "occasions"
    DAYS_SINCE = "days_since"
    DAYS_SINCE_FIRST = "days_since_first"
    SUM = "sum"
    MEAN = "mean"
    LAST = "last"


_NO_AMOUNT = re.compile(r"^price$|unit.?price|(\b|_)(rate|ratio|score|percent|pct|class)$", re.I)
"""The names of columns whose sum means little."""
_INTRICACY = {Aggregate.SUM: 1, Aggregate.DAYS_SINCE_FIRST: 1, Aggregate.MEAN: 2, Aggregate.LAST: 3}


class EventFeature(NamedTuple):
    """One feature. It is of all the events, of a `column` of numbers, or of a column's `value`."""

    key: FeatureName
    table: str
    aggregate: Aggregate
    window: str | None = None
    column: FeatureName = None
    value: str | None = None

    @property
    def name(self) -> str:
        """Such as `customer_lines_kind_refund_count_30d`."""
        parts = self.key, self.table, self.column, self.value, self.aggregate, self.window
        return "_".join(str(part) for part in parts if part is not None)

    @property
    def reach(self) -> int | None:
        """The length of its window in microseconds, or None if any earlier event may matter."""
        return None if self.window in (None, ALL) else microseconds(self.window)

    @property
    def is_span(self) -> bool:
        """Whether it is a number of days."""
        return self.aggregate in (Aggregate.DAYS_SINCE, Aggregate.DAYS_SINCE_FIRST)

    @property
    def intricacy(self) -> int:
        """How much harder than a count it is to explain, from 0 to 3."""
        is_odd = self.aggregate is Aggregate.SUM and _NO_AMOUNT.search(str(self.column))
        return 3 if is_odd else _INTRICACY.get(self.aggregate, 0) + (self.value is not None)

    @property
    def grows(self) -> bool:
        """Whether its values rise as the table gets older."""
        is_total = self.window == ALL and self.aggregate is not Aggregate.MEAN
        return is_total or self.aggregate is Aggregate.DAYS_SINCE_FIRST

    @property
    def has_gaps(self) -> bool:
        """Whether it is missing for a key without events, and not 0."""
        return self.aggregate not in (Aggregate.COUNT, Aggregate.OCCASIONS, Aggregate.SUM)


@picklable
@dataclasses.dataclass(frozen=True)
class EventTable:
    """A table of events as it was first read: its columns, and their common `values`.

    `first` and `last` are its times, and `pause` its longest time without an event, all in
    microseconds. `size` is how many events and keys it had between them.
    `by_day` says that its times are only dates, and `is_everyones` that nearly all
    the rows of a card had events there. The fields from `missing` on say how its cells were
    written, as those of a `Recipe` do.
    """

    name: str
    time: FeatureName
    keys: tuple[FeatureName, ...]
    numbers: tuple[FeatureName, ...] = ()
    values: tuple[tuple[FeatureName, ...], ...] = ()  # Each is a column, and then its values.
    lag: str = "0s"
    first: int = 0
    last: int = 0
    pause: int = 0
    size: tuple[int, ...] = ()
    by_day: bool = False
    is_everyones: bool = dataclasses.field(default=False, compare=False)
    missing: tuple[str, ...] = ()
    time_format: str | None = None
    date_order: str | None = None
    marks: tuple[str, ...] = ()
    spellings: tuple[tuple[FeatureName, ...], ...] = ()
    fractions: tuple[FeatureName, ...] = ()

    def __post_init__(self) -> None:
        vars(self).update({name: _as_tuples(value) for name, value in vars(self).items()})
        vars(self)["lag"] = duration("lag", self.lag, 0)

    @property
    def categories(self) -> list[FeatureName]:
        """The columns that have common values."""
        return [column for column, *_ in self.values]

    @property
    def spelling(self) -> dict[str, Any]:
        """The fields of a `Recipe` by which its cells are read."""
        names = ("time", "time_format", "date_order", "marks", "spellings", "fractions")
        return {name: getattr(self, name) for name in names} | {"missing": self.missing or None}

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are set."""
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {field.name: value for field, value in values if value != field.default}

    def features(self, windows: Iterable[str]) -> Iterator[EventFeature]:
        """Yield its features for each of its keys."""
        windows = (*windows, ALL)
        for key in self.keys:
            feature = functools.partial(EventFeature, key, self.name)
            for aggregate in (Aggregate.COUNT, Aggregate.OCCASIONS):
                yield from (feature(aggregate, window) for window in windows)
            yield from map(feature, (Aggregate.DAYS_SINCE, Aggregate.DAYS_SINCE_FIRST))
            for column in self.numbers:
                for aggregate in (Aggregate.SUM, Aggregate.MEAN):
                    yield from (feature(aggregate, window, column) for window in windows)
                yield feature(Aggregate.LAST, None, column)
            for column, *values in self.values:
                for value in map(str, values):
                    yield from (feature(Aggregate.COUNT, w, column, value) for w in windows)
                    yield feature(Aggregate.DAYS_SINCE, None, column, value)


def features_by_name(
    tables: Iterable[EventTable], windows: Iterable[str]
) -> dict[FeatureName, EventFeature]:
    """Return the features of some tables, unless they are too many or two would share a name."""
    features: dict[FeatureName, EventFeature] = {}
    for feature in (feature for table in tables for feature in table.features(windows)):
        if features.setdefault(feature.name, feature) is not feature:
            raise InputError(f"two features would be called {feature.name!r}; rename a column")
        if len(features) > MOST_FEATURES:
            raise InputError(
                f"the events give more than {MOST_FEATURES:,} features; give fewer "
                f"{option('windows').rstrip('=')}, or leave out columns with a table's option drop"
            )
    return features


def duration(name: str, given: object, least: int = 1) -> str:
    """Check a duration, and write it in the one way that names and recipes have it."""
    is_duration = isinstance(given, str | timedelta) and not str(given).isdecimal()
    if not (is_duration or (given == 0 == least)):
        raise InputError(f"{option(name).rstrip('=')} needs a unit, as in 30d, not {given!r}")
    try:
        return times.exact_duration(times.rows_or_duration(name, given, least) or timedelta())  # type: ignore[arg-type]
    except InputError as error:
        raise InputError(str(error).replace("a whole number of rows, or ", "")) from None


@functools.cache
def microseconds(written: str) -> int:
    """Return the length of a duration that has been checked."""
    return times.rows_or_duration("window", written) // timedelta(microseconds=1)  # type: ignore[operator]


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list | tuple) else value
