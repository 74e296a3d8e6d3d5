"""The waiting room: rows that are answered but not yet learned, between runs and in service.

It is kept apart from the model, which can therefore be replaced. See docs/model-files.md.
"""

import dataclasses
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from streamrules.data.block import Block, Chunk, Events
from streamrules.data.times import TimeScale
from streamrules.data.values import Label, Row
from streamrules.errors import InputError, option, warn
from streamrules.jit.arrays import Ints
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


Numbered = tuple[Any, Ints]
"""A chunk, and the number of each of its rows, counting from the start of the whole log."""
MOST_UNLABELLED = 100_000
"""So many of a log's latest rows without a label are kept, in case one comes for their id."""


@dataclass
class Handover:
    """One file of a log, with the rows that earlier ones left. A run leaves its own in their place.

    If the log `continues`, labels that are not due by the end of the file are not learned.
    """

    stream: Iterable[Any]
    room: WaitingRoom
    continues: bool
    classes: tuple[Label, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.stream)

    def begin(self, like: Chunk, by_time: bool, all_rows: bool) -> Iterator[Numbered]:
        """Yield the earlier rows that have labels, or all, in a chunk like the first one."""
        room, events = self.room, like.events
        start = None if events is None or events.times is None else events.times[0].item()
        if events and events.scale:
            room.rescale(events.scale)
        self._warn_of_overlap(start)
        self._taken = {n: r for n, r in room.rows.items() if all_rows or r.label is not None}
        if not (rows := list(self._taken.values())):
            return
        weighted = any(row.weight != 1 for row in rows)
        examples = [(row.x, row.label, {"w": row.weight})[: 2 + weighted] for row in rows]
        chunk, numbers = like.of(examples), np.array(list(self._taken))
        if by_time and isinstance(chunk, Block):
            times = [start if row.time is None else row.time for row in rows]
            known = [
                t if r.label_time is None else r.label_time
                for r, t in zip(rows, times, strict=True)
            ]
            own = Events(numbers, "row", None, None, np.array(times), np.array(known), room.scale)
            chunk = replace(chunk, events=own)
        yield chunk, numbers

    def end(self, parts: Iterable[Numbered]) -> None:
        """Leave these rows in the room, with the earlier ones that the run had no use for."""
        earlier = self.room.rows
        kept = {number: row for number, row in earlier.items() if number not in self._taken}
        for rows, numbers in parts:
            kept |= {row.number: earlier.get(row.number, row) for row in _as_waiting(rows, numbers)}
        self.room.hold_only(kept.values())

    def _warn_of_overlap(self, start: Any) -> None:
        room = self.room
        is_timed = start is not None and room.learned_until is not None
        if room.learned_early and (not is_timed or start < room.learned_until):
            warn(
                f"the model has seen the future: at the end of its last file it learned "
                f"{room.learned_early:,} labels that were not yet due, which flatters these "
                f"results; run each file that has a sequel with {option('continues', True)}"
            )
        if start is not None and room.clock is not None and start < room.clock:
            first, latest = room.scale.shown([start, room.clock])
            warn(
                f"this source starts at {first}, but the model has had rows up to {latest}; any "
                "that it has had before are learned again"
            )


def _as_waiting(rows: Chunk, numbers: Ints) -> Iterator[WaitingRow]:
    events = rows.events

    def cells(name: str) -> list[Any]:
        own = None if events is None else vars(events)[name]
        return [None] * len(rows) if own is None else own.tolist()

    never = events.scale.never if events and events.scale else None
    columns = zip(
        numbers.tolist(), rows, *map(cells, ("ids", "times", "label_times", "keys")), strict=True
    )
    for number, (x, label, *options), key, time, label_time, keys in columns:
        key, label_time = (
            None if key is None else str(key),
            None if label_time == never else label_time,
        )
        weight = options[0].get("w", 1.0) if options else 1.0
        yield WaitingRow(number, x, key, time, label, label_time, weight, keys=keys)
