"""`snapshots`: the rows to decide about, made from a table of events alone."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from streamrules.data.meaning import id_order, meaning
from streamrules.data.times import SEVERAL_ZONES, TimeScale
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, option
from streamrules.logs.events.columns import EventColumns, hash_of
from streamrules.logs.events.index import EventIndex
from streamrules.logs.events.tables import Aggregate, EventFeature, duration, microseconds
from streamrules.logs.recipe import Recipe
from streamrules.readers.event_reader import EventReader
from streamrules.readers.events import Events, as_events
from streamrules.readers.options import ReadOptions
from streamrules.streams.settled import moment

MOST_MOMENTS, MOST_ROWS = 10_000, 50_000_000
_CALENDAR = {"day": "D", "week": "W-MON", "month": "MS", "quarter": "QS"}
_COLUMNS = ("id", "time", "label_time", "y")


def snapshots(
    source: Any,
    *,
    key: FeatureName,
    time: FeatureName,
    every: Any,
    active: Any,
    horizon: Any,
    where: Mapping[Any, Any] | None = None,
    total: FeatureName = None,
    since: Any = None,
    until: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Make a row for each key that was active before each moment, with what it did next.

    The columns are `id`, `time`, `label_time`, the key and `y`. Where the horizon passes the last
    event, `y` and `label_time` are empty. The latest of those rows are the ones to score today.

    Parameters
    ----------
    source
        A table of events: any source of `read`, or an `Events`.
    key, time
        Its columns that say whose each event is, and when it happened.
    every
        `"day"`, `"week"`, `"month"` or `"quarter"`, for their first moments, or a duration.
    active
        A key gets a row if it has an event within this time before the moment, such as `"180d"`.
    horizon
        `y` is `"lapsed"` if the key has no event within this time from the moment on, and
        otherwise `"active"`.
    where
        Only events with these values count, as in `{"kind": "purchase"}`. A list allows several.
    total
        A column of numbers. `y` is then its sum within the horizon.
    since, until
        Make only the rows from `since` on, and before `until`.
    options
        Those of `Events` that say how the file is written.

    Examples
    --------
    >>> orders = pd.DataFrame({"user": [7, 8, 7], "at": ["2025-01-09", "2025-01-20", "2025-03-05"]})
    >>> rows = snapshots(orders, key="user", time="at", every="month", active="30d", horizon="20d")
    >>> rows[["id", "time", "user", "y"]]
       id       time  user       y
    0   1 2025-02-01     7  lapsed
    1   2 2025-02-01     8  lapsed
    """
    before = microseconds(duration("active", active))
    after = microseconds(duration("horizon", horizon))
    if key in _COLUMNS:
        raise InputError(f"the rows have a column {key!r} of their own, so rename the key")
    if not isinstance(where, Mapping | None):
        raise InputError(f"where must be a dict, such as {{'kind': 'purchase'}}, not {where!r}")
    (given,) = as_events([source])
    totals = [] if total is None else [total]
    settings = given.to_dict() | options
    settings.update(time=time, nominal=[*(where or ())], numeric=totals)
    rows = ReadOptions(Recipe(time=time, key=(key,)))
    reader = EventReader(Events(**settings), rows, columns=[*(where or ()), *totals])
    with reader.opened(only_wanted=True) as batches:
        events = EventColumns(batches)
    for column, values in (where or {}).items():
        _keep(events, column, values if isinstance(values, list | tuple | set) else [values])

    scale = reader.scale
    assert scale is not None
    sums = [EventFeature(key, "", Aggregate.SUM, column=column) for column in totals]
    index = EventIndex(events, key, sums, lag=0)
    names = sorted(index.codes, key=id_order)
    codes = np.array([index.codes[name] for name in names], np.int64)
    if (coverage := events.coverage()) is None:
        raise InputError(f"{reader.name}: no event has a {key!r}")
    first, last, _ = coverage
    limits = (moment(*pair, rows.recipe, scale) for pair in (("since", since), ("until", until)))
    start, end = (None if limit is None else int(scale.in_microseconds(limit)) for limit in limits)
    parts, n_rows = [], 0
    for asked in _grid(every, first, last, start, end, scale, reader.zone):
        now = index.timeline.places(codes, asked)
        (chosen,) = np.nonzero(now > index.timeline.places(codes, asked - before))
        if (n_rows := n_rows + len(chosen)) > MOST_ROWS:
            raise InputError(f"that would be over {MOST_ROWS:,} rows; lengthen {option('every')}")
        now, later = now[chosen], index.timeline.places(codes[chosen], asked + after)
        outcomes = index.sums(total, now, later) if totals else later > now
        parts.append((np.full(len(chosen), asked), chosen, outcomes))
    if not n_rows:
        period = " to ".join(scale.written(scale.at(t / 1e6)) for t in (first, last))
        raise InputError(f"there are no rows: no moment follows an event, of those from {period}")

    times, places, outcomes = map(np.concatenate, zip(*parts, strict=True))
    shown = functools.partial(_shown, scale=scale, zone=reader.zone)
    y = outcomes if totals else np.where(outcomes, "active", "lapsed")
    is_known = times + after <= last
    keys = pd.Series(list(map(meaning, names)))
    keys = keys if keys.dtype.kind == "i" else pd.Series(names)
    columns: dict[FeatureName, Any] = {"id": np.arange(1, n_rows + 1), "time": shown(times)}
    columns |= {"label_time": shown(times + after).where(is_known), key: keys.to_numpy()[places]}
    return pd.DataFrame(columns | {"y": pd.Series(y).where(is_known)})


def summary(rows: pd.DataFrame) -> str:
    """Say in a sentence what `snapshots` has made."""
    known, latest = rows["y"].dropna(), rows["time"] == rows["time"].iloc[-1]
    outcomes = "none has an outcome yet, as the horizon passes the last event"
    if len(known):
        if known.dtype.kind == "f":
            usual = f"their mean is {known.mean():,.4g}"
        else:
            usual = f"{(known == 'lapsed').mean():.0%} of those lapsed"
        outcomes = f"{len(known):,} have an outcome, and {usual}"
    moment = str(rows["time"].iloc[-1]).removesuffix(" 00:00:00")
    return f"{outcomes}; the latest {latest.sum():,} are of {moment}"


def _keep(events: EventColumns, column: FeatureName, values: Any) -> None:
    """Leave out the events that have none of these values."""
    cells = events.columns.get(column, np.zeros(len(events)))
    for value in (value for value in values if not (cells == hash_of(value)).any()):
        common = listing(events.common_values(column)) if column in events.columns else ""
        advice = f"; it has values such as {common}" if common else ""
        raise InputError(f"no event that is kept has {value!r} in {column!r}{advice}")
    kept = np.isin(cells, list(map(hash_of, values)))
    events.times = events.times[kept]
    events.columns = {name: cells[kept] for name, cells in events.columns.items()}


def _grid(
    every: Any,
    first: int,
    last: int,
    since: int | None,
    until: int | None,
    scale: TimeScale,
    zone: str | None,
) -> Sequence[int]:
    """Return the moments after the first event, up to the last, or to a `since` that is later."""
    start, end = first + 1 if since is None else max(first + 1, since), max(last, since or last)
    end = end if until is None else min(end, until - 1)
    moments: Sequence[int]
    if frequency := _CALENDAR.get(str(every).strip().lower()):
        if not scale.dates:
            examples = " or ".join(option("time_format", each) for each in ("%Y%m%d", "excel"))
            raise InputError(
                f"the times are plain numbers, so {option('every').rstrip('=')} must be a "
                f"duration; if they stand for dates, say how, as in {examples}"
            )
        ends = _shown(np.array([start, end]), scale, zone)
        days = pd.date_range(ends[0].normalize(), ends[1], freq=frequency, unit="us")
        moments = [at for at in days.astype(np.int64).tolist() if at >= start]
    else:
        try:
            step = microseconds(duration("every", every))
        except InputError:
            cause = f"must be one of {', '.join(_CALENDAR)}, or a duration such as 14d"
            raise InputError(f"{option('every').rstrip('=')} {cause}, not {every!r}") from None
        moments = range(start + ((since or 0) - start) % step, end + 1, step)
    if len(moments) > MOST_MOMENTS:
        raise InputError(f"that would be over {MOST_MOMENTS:,} moments; lengthen {option('every')}")
    return moments


def _shown(times: Any, scale: TimeScale, zone: str | None) -> pd.Series:
    on_scale = times * 1000 if scale.dates else scale.at(times / 1e6)
    shown: pd.Series[Any] = pd.Series(scale.shown(on_scale))
    return shown.dt.tz_convert(zone) if scale.zoned and zone != SEVERAL_ZONES else shown
