"""The waiting room: rows that are answered but not yet learned, between runs and in service.

It is kept apart from the model, which can therefore be replaced. See docs/model-files.md.
"""

import dataclasses
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from streamrules.data.times import TimeScale
from streamrules.data.values import Label, Row
from streamrules.errors import InputError
from streamrules.logs.horizon import HorizonMeter

VERSION = 1
LOG, REQUEST, EARLIER_MODEL = "log", "request", "earlier model"


@dataclass(slots=True)
class WaitingRow:
    """A row with the features that it was asked with. Rows are numbered in the order of asking."""

    number: int
    x: Row
    id: str | None = None
    time: Any = None
    label: Label = None  # One that came before it was due.
    label_time: Any = None
    weight: float = 1.0
    origin: str = LOG
    forecast: dict[str, Any] | None = None  # What was said of it, for monitoring.
    keys: list[Any] | None = None  # Those of the history, which its label will count for.


@dataclass
class WaitingRoom:
    """The waiting rows by number, and how far time has come."""

    rows: OrderedDict[int, WaitingRow] = field(default_factory=OrderedDict)
    meter: HorizonMeter = field(default_factory=HorizonMeter)
    scale: TimeScale = TimeScale(dates=True)  # noqa: RUF009, it is immutable.
    clock: Any = None  # The time of the latest row, if that brought its own.
    learned_early: int = 0  # Labels that were learned at the end of a file, before they were due.
    learned_until: Any = None  # The latest time at which one of those was due.

    def hold_only(self, rows: Iterable[WaitingRow]) -> None:
        self.rows = OrderedDict((row.number, row) for row in sorted(rows, key=lambda r: r.number))

    def rescale(self, scale: TimeScale) -> None:
        """Count all times as another source does."""
        if (scale.dates, scale.unit) != (self.scale.dates, self.scale.unit):
            before = self.scale

            def moved(time: Any) -> Any:
                return None if time is None else scale.at(before.seconds(time))

            for row in self.rows.values():
                row.time, row.label_time = moved(row.time), moved(row.label_time)
            self.clock, self.learned_until = moved(self.clock), moved(self.learned_until)
        self.scale = scale

    def to_saved(self) -> dict[str, Any]:
        rows = {name: [getattr(row, name) for row in self.rows.values()] for name in _FIELDS}
        parts = {"rows": rows, "meter": self.meter.to_saved(), "scale": vars(self.scale)}
        return {"version": VERSION, **vars(self), **parts}

    @classmethod
    def from_saved(cls, saved: dict[str, Any] | None) -> Self:
        if saved is None:
            return cls()
        own = dict(saved)
        if own.pop("version", 0) > VERSION:
            raise InputError("the waiting rows were saved by a newer streamrules")
        try:
            columns, meter = own.pop("rows"), HorizonMeter.from_saved(own.pop("meter"))
            room = cls(meter=meter, scale=TimeScale(**own.pop("scale")), **own)
            room.hold_only(map(WaitingRow, *(columns[name] for name in _FIELDS)))
        except (KeyError, TypeError) as error:
            raise InputError(f"the saved waiting rows are damaged: {error}") from None
        return room


_FIELDS = [own.name for own in dataclasses.fields(WaitingRow)]
