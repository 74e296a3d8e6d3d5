"""How a file is to be read, and the limits of reading."""

import codecs
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from streamrules import arguments
from streamrules.errors import InputError, option, warn
from streamrules.logs.recipe import LISTS, OPTIONS, ROLES, Recipe

LEADING_ROWS = 1_000
"""The types of columns and labels are settled from this many rows."""
MAX_LINE = 4_000_000
FOR_FILES = ("format", "separator", "encoding", "skip", "skip_lines", "header", "sheet")
COMPANIONS = ("outcomes", "past")
"""The options that are further sources."""


@dataclass
class Layout:
    """How one file is written. No model remembers this, since the next file may differ."""

    format: str | None = None
    separator: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    skip: int = 0
    skip_lines: Any = None
    header: bool | None = None
    sheet: str | None = None


@dataclass
class ReadOptions(Layout):
    """The arguments of `streamrules.read`, checked."""

    target: Any = None
    drop: Any = None
    weight: Any = None
    nominal: Any = None
    missing: Any = None
    format: str | None = None
    separator: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    skip: int = 0
    skip_lines: Any = None
    header: bool | None = None
    id: Any = None
    time: Any = None
    label_time: Any = None
    calendar: Any = None
    time_format: str | None = None
    sort: bool = False
    shuffle: bool = False
    seed: int = 0
    drifts: Any = None
    sheet: str | None = None
    task: str | None = None
    # A study knows its results by this class's repr, which must stay that of release 2.
    delay: Any = field(default=None, repr=False)
    otherwise: Any = field(default=None, repr=False)
    positive: Any = field(default=None, repr=False)
    history: Any = field(default=None, repr=False)
    outcomes: Any = field(default=None, repr=False)
    past: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.drop = arguments.names("drop", self.drop) or []
        self.nominal = arguments.names("nominal", self.nominal) or []
        if self.missing is not None:
            self.missing = [str(word) for word in arguments.names("missing", self.missing) or ()]
        self.skip = arguments.whole("skip", self.skip)
        lines = [self.skip_lines] if isinstance(self.skip_lines, int) else self.skip_lines or ()
        self.skip_lines = [arguments.whole("skip_lines", line, 1) for line in lines]
        if self.header is not None:
            arguments.flag("header", self.header)
        self.delay = self.recipe.delay
        self._check_log()
        if self.separator in ("tab", "\\t"):
            self.separator = "\t"
        for name in ("separator", "decimal", "thousands"):
            _check_mark(name, getattr(self, name))
        if self.decimal == self.thousands:
            raise InputError("decimal and thousands must be different marks")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"unknown encoding {self.encoding!r}") from None

    @classmethod
    def from_keywords(cls, **keywords: Any) -> "ReadOptions":
        """Check and sort options that are named as `read` names them."""
        return cls(**keywords)

    @property
    def layout(self) -> Layout:
        return self

    def stated(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        return {name: getattr(self, name) for name in self.given()}

    def _check_log(self) -> None:
        self.calendar = arguments.names("calendar", self.calendar) or []
        self.history = list(self.recipe.history)
        self.seed = arguments.whole("seed", self.seed)
        rows = [self.drifts] if isinstance(self.drifts, int) else self.drifts
        self.drifts = sorted(
            arguments.whole("drifts", r, 1) for r in arguments.names("drifts", rows) or ()
        )
        arguments.flag("sort", self.sort)
        arguments.flag("shuffle", self.shuffle)

    def check_times(self) -> None:
        """Refuse options that do not go together, once a model's recipe has filled the gaps."""
        needs = {"sort": self.sort, "label_time": self.label_time is not None}
        needs["history"] = bool(self.history)
        for name in {self.target, self.time, self.label_time, self.weight} & {*self.history}:
            raise InputError(f"{option('history')} takes a key, such as a customer, not {name!r}")
        for name in (name for name, given in needs.items() if given and self.time is None):
            raise InputError(
                f"{option(name)} needs {option('time')}, the column of each row's time"
            )
        if self.label_time in self.calendar and self.label_time != self.time:
            raise InputError(
                f"{option('calendar')} cannot name the label time {self.label_time!r}, which is "
                "not known when a row is asked, and would give its label away"
            )
        if self.shuffle and self.time is not None:
            raise InputError(f"{option('shuffle')} would undo the order of {option('time')}")

    @property
    def recipe(self) -> Recipe:
        return Recipe(**{name: getattr(self, name) for name in OPTIONS})

    def with_recipe(self, recipe: Recipe, columns: Collection[Any] | None = None) -> "ReadOptions":
        """Take the options that are not given from a recipe, as far as a source has its columns."""
        given, merged = self.recipe.to_dict(), recipe.overridden(self.recipe, quietly=True)
        found = {n: own for n, own in merged.to_dict().items() if n in OPTIONS and n not in given}
        if columns is not None:
            for name in found.keys() & {"nominal", "drop"}:
                found[name] = [column for column in found[name] if column in columns]
            absent = [role for role in ROLES if role in found and found[role] not in columns]
            # Rows without outcomes need no label times, but those of other files still count.
            for role in (own for own in absent if own != "label_time" or merged.target in columns):
                was = option(role, found.pop(role))
                warn(f"the model was trained with {was}, but this source has no such column")
        if self.shuffle and not found.get("history") and found.pop("time", None) is not None:
            found["drop"] = [*{*found.get("drop", self.drop), merged.time}]
        if found.get("time", self.time) is None and "label_time" in found:
            found["drop"] = [*{*found.get("drop", self.drop), found.pop("label_time")}]
        return replace(self, **found)

    def spelled_as(self, columns: Collection[Any]) -> "ReadOptions":
        """Name each column as the source does, where only the case differs and only one fits."""

        def spelled(name: Any) -> Any:
            if not isinstance(name, str) or name in columns:
                return name
            alike = [own for own in columns if str(own).casefold() == name.casefold()]
            return alike[0] if len(alike) == 1 else name

        found = {role: spelled(getattr(self, role)) for role in ROLES}
        found |= {name: list(map(spelled, getattr(self, name))) for name in LISTS}
        return replace(self, **found)

    def for_companion(self, source: Any, alike: bool = False) -> "ReadOptions":
        """Return the options for `outcomes`, or for a `past` whose layout is `alike`."""
        own = ("format", "skip_lines", *(() if alike else ("skip", "header", "sheet")))
        defaults = ReadOptions()
        return replace(
            self,
            **{n: getattr(defaults, n) for n in (own if isinstance(source, Path) else FOR_FILES)},
        )

    @property
    def log_columns(self) -> list[tuple[str, Any]]:
        """Each column that is not read as a feature, with the option that names it."""
        named = [("id", self.id), ("time", self.time), ("label_time", self.label_time)]
        return [(role, name) for role, name in named if name is not None]

    def given(self) -> list[str]:
        """Name the options that differ from their defaults."""
        defaults = vars(ReadOptions())
        own = {**vars(self), **{name: vars(self)[name] is not None or None for name in COMPANIONS}}
        return [name for name, value in own.items() if value != defaults[name]]


def _check_mark(name: str, mark: object) -> None:
    if mark is not None and (not isinstance(mark, str) or len(mark) != 1 or mark in '"\r\n'):
        raise InputError(f"{name} must be one character, not {mark!r}")


KEYWORDS = tuple(ReadOptions.__dataclass_fields__)
