"""The options of `read`: a file's layout, the recipe, and what is done with the rows."""

import codecs
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from streamrules import arguments
from streamrules.data.times import check_time_format
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.logs.recipe import NO_RECIPE, OPTIONS, Recipe, with_options
from streamrules.readers.events import as_events

LEADING_ROWS = 1_000
"""The types of columns and labels are settled from this many rows."""
FOR_FILES = ("format", "separator", "encoding", "skip", "skip_lines", "header", "sheet")
"""The parts of a layout that a table in memory or a query cannot have."""
COMPANIONS = ("outcomes", "past")
"""The options that are further sources."""


@dataclass(frozen=True)
class Layout:
    """How one file is written. No model remembers this, since the next file may differ."""

    format: str | None = None
    separator: str | None = None
    decimal: str = "."
    thousands: str | None = None
    numeric: tuple[FeatureName, ...] = ()
    encoding: str = "utf-8"
    skip: int = 0
    skip_lines: tuple[int, ...] = ()
    header: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        lines = [self.skip_lines] if isinstance(self.skip_lines, int) else self.skip_lines or ()
        vars(self).update(
            numeric=tuple(arguments.names("numeric", self.numeric) or ()),
            skip=arguments.whole("skip", self.skip),
            skip_lines=tuple(arguments.whole("skip_lines", line, 1) for line in lines),
            separator="\t" if self.separator in ("tab", "\\t") else self.separator,
        )
        if self.header is not None:
            arguments.flag("header", self.header)
        for name in ("separator", "decimal", "thousands"):
            mark = getattr(self, name)
            is_usable = isinstance(mark, str) and len(mark) == 1 and mark not in '"\r\n'
            if mark is not None and not is_usable:
                raise InputError(f"{name} must be one character, not {mark!r}")
        if self.decimal == self.thousands:
            raise InputError("decimal and thousands must be different marks")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"unknown encoding {self.encoding!r}") from None


_LAYOUT_DEFAULTS = {field.name: field.default for field in fields(Layout)}


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `streamrules.read`, checked."""

    recipe: Recipe = NO_RECIPE
    layout: Layout = Layout()
    sort: bool = False
    shuffle: bool = False
    seed: int = 0
    drifts: tuple[int, ...] = ()
    outcomes: Any = None
    past: Any = None
    events: Any = None

    def __post_init__(self) -> None:
        drifts = [self.drifts] if isinstance(self.drifts, int) else self.drifts
        rows = arguments.names("drifts", drifts) or ()
        vars(self).update(
            seed=arguments.whole("seed", self.seed),
            drifts=tuple(sorted(arguments.whole("drifts", row, 1) for row in rows)),
        )
        vars(self)["events"] = None if self.events is None else as_events(self.events) or None
        arguments.flag("sort", self.sort)
        arguments.flag("shuffle", self.shuffle)

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """Check and group options that are named as `read` names them."""
        recipe = {name: keywords.pop(name) for name in OPTIONS if name in keywords}
        check_time_format(recipe.get("time_format"))
        layout = {name: keywords.pop(name) for name in _LAYOUT_DEFAULTS if name in keywords}
        return cls(Recipe(**recipe) if recipe else NO_RECIPE, Layout(**layout), **keywords)

    def stated(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, as `read` would be given them."""
        stated = {name: value for name, value in self.recipe.to_dict().items() if name in OPTIONS}
        values = vars(self.layout) | vars(self)
        for name, default in (_LAYOUT_DEFAULTS | _OTHER_DEFAULTS).items():
            value = values[name]
            if value is not None and (name in COMPANIONS or value != default):
                stated[name] = list(value) if isinstance(value, tuple) else value
        return stated

    def check_roles(self) -> None:
        """Refuse options that do not go together, once a model's recipe has filled the gaps."""
        recipe = self.recipe
        not_keys = (recipe.target, recipe.time, recipe.label_time, recipe.weight)
        for name in ("history", "key"):
            for key in (key for key in getattr(recipe, name) if key in not_keys):
                raise InputError(f"{option(name)} takes a key, such as a customer, not {key!r}")
        if (recipe.key or recipe.windows) and not (self.events or recipe.event_tables):
            name = "key" if recipe.key else "windows"
            raise InputError(f"{option(name)} goes with {option('events')}, a table of events")
        for name in ("sort", "label_time", "history", "key"):
            if recipe.time is None and name in self.stated():
                need = f"{option(name)} needs {option('time')}"
                raise InputError(f"{need}, the column of each row's time")
        if recipe.label_time in recipe.calendar and recipe.label_time != recipe.time:
            raise InputError(
                f"{option('calendar')} cannot name the label time {recipe.label_time!r}, which is "
                "not known when a row is asked, and would give its label away"
            )
        if self.shuffle and recipe.time is not None:
            raise InputError(f"{option('shuffle')} would undo the order of {option('time')}")

    def with_recipe(self, **changes: Any) -> Self:
        """Return these options with some of the recipe's changed."""
        return replace(self, recipe=with_options(self.recipe, **changes))

    def for_companion(self, source: object, alike: bool = False) -> Self:
        """Return the options for a further source. One that is `alike` has this header too."""
        unshared: tuple[str, ...] = FOR_FILES
        if isinstance(source, Path | tuple):
            unshared = ("format", "skip_lines", *(() if alike else ("skip", "header", "sheet")))
        defaults: dict[str, Any] = {name: _LAYOUT_DEFAULTS[name] for name in unshared}
        return replace(self, layout=replace(self.layout, **defaults))

    @property
    def log_columns(self) -> dict[str, FeatureName]:
        """The columns of the id and the times, by the options that name them."""
        columns = {role: getattr(self.recipe, role) for role in ("id", "time", "label_time")}
        return {role: name for role, name in columns.items() if name is not None}


_OTHER_DEFAULTS = {field.name: field.default for field in fields(ReadOptions)[2:]}
KEYWORDS = (*OPTIONS, *_LAYOUT_DEFAULTS, *_OTHER_DEFAULTS)
"""Every option of `read`."""
