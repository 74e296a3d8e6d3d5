"""`Events`, and the other ways in which a user may name a table of events."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from streamrules import arguments
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, unknown
from streamrules.logs.events.tables import MOST_TABLES, duration
from streamrules.plugins import Spec

_WITH_OPTIONS = re.compile(r"(.+?):(\s*[\w-]+\s*=.*)")
_ENDINGS = re.compile(
    r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|pq|xls[xm]|arff|dat|gz|bz2|xz|zip))+$", re.I
)
_OWN = ("name", "time", "nominal", "drop", "lag")
_READING = (
    *("numeric", "missing", "time_format", "format", "separator", "decimal", "thousands"),
    *("encoding", "skip", "skip_lines", "header", "sheet", "connection"),
)
_UNNAMED = "events"


class Events:
    """A table of events, such as order lines, with options of its own. See docs/events.md.

    Parameters
    ----------
    source
        Any source of `read`. Its rows may be in any order.
    name
        What its features are called after. By default it is the name of its file.
    time
        The column of each event's time. By default it is called as that of the rows is.
    nominal, drop
        Columns that are categories whatever they look like, and columns to leave out.
    lag
        How long an event takes to become known, such as `"1d"`. It counts only after that.
    short_history
        Let a trained model go on, though the events stop early or hold less past than it had.
    options
        Those of `read` that say how a file is written, such as `separator` and `time_format`.

    References
    ----------
    The features are a small fixed set of those in Kanter and Veeramachaneni, "Deep Feature
    Synthesis: Towards Automating Data Science Endeavors", 2015.

    Examples
    --------
    >>> import pandas as pd
    >>> from streamrules import read
    >>> paid = pd.DataFrame({"user": [7, 7], "at": ["2025-01-02", "2025-01-20"], "sum": [5, 8]})
    >>> rows = pd.DataFrame({"user": [7], "time": ["2025-01-21"], "y": ["stayed"]})
    >>> payments = Events(paid, name="payments", time="at", lag="1d")
    >>> x, y = next(iter(read(rows, time="time", key="user", events=[payments])))
    >>> x["user_payments_count_30d"], x["user_payments_sum_sum_all"]
    (1.0, 5.0)
    """

    def __init__(
        self,
        source: Any,
        name: str | None = None,
        time: FeatureName = None,
        nominal: Iterable[FeatureName] | None = None,
        drop: Iterable[FeatureName] | None = None,
        lag: Any = None,
        *,
        short_history: bool = False,
        **options: Any,
    ) -> None:
        for key in options.keys() - {*_READING}:
            raise unknown("option of events", key, (*_OWN, *_READING))
        self.source, self.time, self.options = source, time, options
        self.name = _name_of(source, options) if name is None else str(name)
        self.nominal = tuple(arguments.names("nominal", nominal) or ())
        self.drop = tuple(arguments.names("drop", drop) or ())
        self.lag = None if lag is None else duration("lag", lag, 0)
        self.short_history = arguments.flag("short_history", short_history)

    def to_dict(self) -> dict[str, Any]:
        """Return the arguments that make it again, without those that are not given."""
        names = (*_OWN, "short_history")
        given = {name: getattr(self, name) for name in names if getattr(self, name)}
        return {"source": self.source, **given, **self.options}

    def __repr__(self) -> str:
        given = self.to_dict() | {"source": self.files or type(self.source).__name__}
        given.pop("connection", None)
        return f"Events({', '.join(f'{name}={value!r}' for name, value in given.items())})"

    @property
    def files(self) -> list[str]:
        """The files, folders or patterns that it is read from, if any."""
        return _paths_in(self.source, self.options)


def as_events(given: object) -> tuple[Events, ...]:
    """Check the option `events`: a list of sources, a dict of them by name, or one alone."""
    if isinstance(given, Mapping) and "source" not in given:
        listed = [_one(source, name=name) for name, source in given.items()]
    else:
        listed = list(map(_one, given if isinstance(given, list | tuple) else [given]))
    if len(listed) > MOST_TABLES:
        raise InputError(f"there may be up to {MOST_TABLES} tables of events")
    names = [events.name.casefold() for events in listed]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(
            f"two tables of events are called {listing(twice)}; give each a name, or if they are "
            "parts of one table, name them by a pattern such as 'lines/*.csv'"
        )
    return tuple(listed)


def _one(given: object, **name: Any) -> Events:
    settings: dict[str, Any] = {"source": given}
    if isinstance(given, Events):
        settings = given.to_dict()
    elif isinstance(given, Mapping) and "source" in given:
        settings = dict(given)
    elif isinstance(given, str):
        parts = _WITH_OPTIONS.fullmatch(given)
        if parts and not Path(given).exists():
            settings = {"source": parts[1], **_parsed(parts)}
    return Events(**settings | name)


def _parsed(parts: re.Match[str]) -> Mapping[str, Any]:
    try:
        parsed = Spec.parse(f"river:events:{parts[2]}").arguments
    except InputError:
        example = "lines.csv:time=paid,drop=[note,till],decimal=','"
        raise InputError(f"cannot read {parts[0]!r}; write options as in {example!r}") from None
    return {name.replace("-", "_"): value for name, value in parsed.items()}


def _paths_in(source: object, options: Mapping[str, Any]) -> list[str]:
    paths = source if isinstance(source, list | tuple) else [source]
    are_paths = "connection" not in options and all(isinstance(p, str | os.PathLike) for p in paths)
    return list(map(os.fspath, paths)) if are_paths else []  # type: ignore[arg-type]


def _name_of(source: object, options: Mapping[str, Any]) -> str:
    """Name a table after its file, or after the folder of a pattern that has no name itself."""
    for path in _paths_in(source, options)[:1]:
        for part in reversed(Path(path).parts):
            if name := re.split(r"[*?[]", _ENDINGS.sub("", part))[0].strip("-_. "):
                return name
    return _UNNAMED
