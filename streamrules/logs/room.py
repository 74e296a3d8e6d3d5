"""The waiting room: rows that are answered but not yet learned, between runs and in service.

It is kept apart from the model, which can therefore be replaced. See docs/model-files.md.
"""

import dataclasses
from array import array
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamrules.data.block import Block, Categorical, Chunk, Stamps
from streamrules.data.times import TimeScale
from streamrules.data.values import Label, Row
from streamrules.errors import InputError
from streamrules.jit.arrays import Flags, Ints
from streamrules.logs.history.state import History, history_block
from streamrules.logs.slips import Pace
from streamrules.logs.timing import Timing

VERSION = 1
LOG, REQUEST = "log", "request"
"""Where a waiting row came from."""
Numbered: TypeAlias = tuple[Chunk, Ints]
"""A chunk, and the number of each of its rows, counting from the start of the whole log."""
_FIRST_SPAN, _LONGEST_SPAN = 256, 16_384
_PATIENCE = 4
"""A label is given up once it has taken this many times as long as the slowest that came."""
_LEAST_LABELS = 30
_LISTS = ("open", "learned", "learned_at", "withdrawn")


@dataclass(slots=True)
class WaitingRow:
    """A row with the features that it was asked with. Rows are numbered in the order of asking."""

    number: int
    x: Row
    id: str | None = None
    time: float | None = None
    label: Label = None  # One that came before it was due.
    label_time: float | None = None
    weight: float = 1.0
    origin: str = LOG
    forecast: dict[str, Any] | None = None  # What was said of it, for monitoring.
    keys: list[Any] | None = None  # Its cells of the history's key columns.


ROW_FIELDS = [row_field.name for row_field in dataclasses.fields(WaitingRow)]


def count_labels(history: History | None, timing: Timing, rows: Iterable[WaitingRow]) -> None:
    """Give a history the labels that have come for waiting rows, which it has already counted."""
    columns = history.columns if history else ()
    rows = [row for row in rows if row.time is not None and len(row.keys or ()) == len(columns)]
    if not (history and rows):
        return
    keys = dict(zip(columns, zip(*(r.keys or () for r in rows), strict=True), strict=True))
    times = [row.time for row in rows]
    known = [row.time if row.label_time is None else row.label_time for row in rows]
    ids, labels = [row.id for row in rows], Categorical.of(row.label for row in rows)
    history.add_labels(history_block(keys, timing.scale, times, ids, labels, known), timing)


class HorizonMeter:
    """Measures the horizon: how many labels are on their way, on average over a span of rows.

    It knows only what a service would: which rows have been asked, and which have been learned.
    Labels that never come are allowed for by the share of old rows that have been given up. The
    spans end at fixed rows, so that the result does not depend on how a stream is chunked.
    """

    def __init__(self, first: int = 0) -> None:
        self.horizon: int | None = None  # It is unknown during the first span.
        self.first = self.rows = first  # The numbers of the first row and of the next.
        self.start = first  # Of the present span.
        self.given_up_before = first  # Earlier rows are not expected to have labels any more.
        self.labels = self.lost = 0  # How many have come, and how many have been given up.
        self.longest = 0  # The most rows that a label has waited for.
        self.waited_elsewhere = 0  # The waits of this span's rows that came with their labels.
        self.open = array("q")  # The rows of earlier spans that still wait.
        self.learned, self.learned_at = array("q"), array("q")
        self.withdrawn = array("q")  # Rows whose labels are known never to come.

    def to_saved(self) -> dict[str, Any]:
        return vars(self) | {name: _packed(vars(self)[name]) for name in _LISTS}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        meter = cls()
        for name in vars(meter):
            setattr(meter, name, _unpacked(saved[name]) if name in _LISTS else saved[name])
        return meter

    @property
    def end(self) -> int:
        """The number of the row at which the present span ends."""
        return self.start + min(max(self.start - self.first, _FIRST_SPAN), _LONGEST_SPAN)

    def cut(self, rows: Chunk) -> Iterator[Chunk]:
        """Split a chunk where the spans end. Each part must then be passed to `ask`."""
        while (room := self.end - self.rows) < len(rows):
            yield rows[:room]
            rows = rows[room:]
        yield rows

    def ask(self, n_rows: int = 1) -> None:
        """Count rows that have been asked."""
        self.rows += n_rows
        if self.rows == self.end:
            self._close_span()

    def learn(self, number: int) -> None:
        """Note that the row of this number has been learned now."""
        self.learned.append(number)
        self.learned_at.append(self.rows)

    def learn_many(self, numbers: Ints, n_asked: Ints) -> None:
        """Note that rows were learned, each when so many rows had been asked."""
        self.learned.frombytes(numbers.astype(np.int64).tobytes())
        self.learned_at.frombytes(n_asked.astype(np.int64).tobytes())

    def _close_span(self) -> None:
        start, end = self.start, self.rows
        earlier, learned, learned_at, withdrawn = (np.array(vars(self)[name]) for name in _LISTS)
        self.labels += len(learned)
        self.longest = int((learned_at - learned - 1).max(initial=self.longest))
        came_after_all = (self.first <= learned) & (learned < self.given_up_before)
        self.lost -= int(np.count_nonzero(came_after_all))
        if self.labels >= _LEAST_LABELS:
            self.given_up_before = max(self.given_up_before, end - _PATIENCE * self.longest)
        rows = np.append(earlier, np.arange(start, end))
        rows = rows[~np.isin(rows, np.append(learned, withdrawn))]
        young = rows[rows >= self.given_up_before]
        self.lost += len(rows) - len(young)

        def waited(numbers: Ints, until: Ints | int) -> int:
            return int((until - np.maximum(numbers + 1, start)).sum())

        total: float = self.waited_elsewhere + waited(learned, learned_at) + waited(young, end)
        if self.lost > 0:
            share = self.lost / (self.given_up_before - self.first)
            total -= share * waited(np.arange(self.given_up_before, end), end)
        self.horizon = max(round(total / (end - start)), 0)
        self.start, self.waited_elsewhere, self.open = end, 0, array("q", young.tobytes())
        self.learned, self.learned_at, self.withdrawn = array("q"), array("q"), array("q")


def _packed(numbers: "array[int]") -> list[int] | dict[str, list[int]]:
    """Write numbers as runs of equal steps, if that is shorter. A million rows may be open."""
    steps = np.diff(np.array(numbers), prepend=0)
    starts = np.flatnonzero(np.diff(steps, prepend=steps[:1] - 1))
    if 2 * len(starts) >= len(numbers):
        return list(numbers)
    return {"steps": steps[starts].tolist(), "lengths": np.diff(starts, append=len(steps)).tolist()}


def _unpacked(saved: Any) -> "array[int]":
    if isinstance(saved, dict):
        saved = np.repeat(np.array(saved["steps"], np.int64), saved["lengths"]).cumsum().tobytes()
    return array("q", saved)


@dataclass
class WaitingRoom:
    """The waiting rows by number, and how far time has come."""

    rows: OrderedDict[int, WaitingRow] = field(default_factory=OrderedDict)
    meter: HorizonMeter = field(default_factory=HorizonMeter)
    scale: TimeScale = TimeScale(dates=True)  # noqa: RUF009, it is immutable.
    clock: float | None = None  # The time of the latest row, if that brought its own.
    learned_early: int = 0  # Labels that were learned at the end of a file, before they were due.
    learned_until: float | None = None  # The latest time at which one of those was due.
    scored_from: int = 0  # The first row that no label of any file was learned too early for,
    scored_since: float | None = None  # and the first such time.

    @property
    def pace(self) -> Pace:
        """What its clock shows of the log's pace."""
        return Pace() if self.clock is None else Pace(self.scale.seconds(self.clock))

    def postpone_scoring(self, delay_rows: int) -> None:
        """Score no row until the labels that the last file learned early would have been due."""
        if self.learned_early:
            self.scored_from = self.meter.rows + delay_rows
            times = (self.scored_since, self.learned_until)
            self.scored_since = max((time for time in times if time is not None), default=None)

    def hold_only(self, rows: Iterable[WaitingRow]) -> None:
        """Put these rows in the place of those that wait."""
        self.rows = OrderedDict((row.number, row) for row in sorted(rows, key=lambda r: r.number))

    def rescale(self, scale: TimeScale) -> None:
        """Convert all times to another scale."""
        before, self.scale = self.scale, scale
        if (scale.dates, scale.unit) == (before.dates, before.unit):
            return

        def converted(time: float | None) -> float | None:
            return None if time is None else scale.at(before.seconds(time))

        for row in self.rows.values():
            row.time, row.label_time = converted(row.time), converted(row.label_time)
        self.clock, self.learned_until = converted(self.clock), converted(self.learned_until)
        self.scored_since = converted(self.scored_since)

    def to_saved(self) -> dict[str, Any]:
        """Return it as JSON, with the rows by column."""
        rows = {name: [getattr(row, name) for row in self.rows.values()] for name in ROW_FIELDS}
        parts = {"rows": rows, "meter": self.meter.to_saved(), "scale": vars(self.scale)}
        return {"version": VERSION, **vars(self), **parts}

    @classmethod
    def from_saved(cls, saved: dict[str, Any] | None) -> Self:
        """Undo `to_saved`. None gives an empty room."""
        if saved is None:
            return cls()
        fields = dict(saved)
        if fields.pop("version", 0) > VERSION:
            raise InputError("the waiting rows were saved by a newer streamrules")
        try:
            columns, meter = fields.pop("rows"), HorizonMeter.from_saved(fields.pop("meter"))
            room = cls(meter=meter, scale=TimeScale(**fields.pop("scale")), **fields)
            room.hold_only(map(WaitingRow, *(columns[name] for name in ROW_FIELDS)))
        except (KeyError, TypeError) as error:
            raise InputError(f"the saved waiting rows are damaged: {error}") from None
        return room


@dataclass
class Handover:
    """One file of a log, with the waiting room that passes from each file to the next.

    If the log `continues`, labels that are not due by the end of the file are not learned.
    `checked` passes on the file's chunks, unless it must refuse them.
    """

    stream: Iterable[Any]
    room: WaitingRoom
    continues: bool
    classes: tuple[Label, ...] = ()
    checked: Callable[[Iterator[Any]], Iterator[Chunk]] = iter
    n_foreseen: int = field(default=0, init=False)
    _taken: set[int] = field(default_factory=set, init=False)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.stream)

    def begin(self, first: Chunk, by_time: bool, timing: Timing) -> Iterator[Numbered]:
        """Yield the waiting rows that the schedule needs, in a chunk like the file's first."""
        room, stamps = self.room, first.stamps
        start = None if stamps is None or stamps.times is None else stamps.times[0].item()
        if stamps and stamps.scale:
            room.rescale(stamps.scale)
        # Rows without labels count towards a delay in rows. One with an id may yet get its label.
        counted_from = room.meter.rows - (0 if by_time else timing.delay_rows)
        due = {n for n, row in room.rows.items() if timing.assumes_label or row.label is not None}
        rows = [row for n, row in room.rows.items() if n in due or n >= counted_from]
        self._taken = {row.number for row in rows if row.number in due or row.id is None}
        if not rows:
            return
        length = 3 if any(row.weight != 1 for row in rows) else 2
        chunk = first.of([(row.x, row.label, {"w": row.weight})[:length] for row in rows])
        numbers = np.array([row.number for row in rows])
        if by_time and isinstance(chunk, Block):
            times = np.array([start if row.time is None else row.time for row in rows])
            pairs = zip(rows, times.tolist(), strict=True)
            known = np.array([time if r.label_time is None else r.label_time for r, time in pairs])
            stamps = Stamps(numbers, "row", times=times, label_times=known, scale=room.scale)
            chunk = replace(chunk, stamps=stamps)
        yield chunk, numbers

    def foreseen(self, rows: Chunk, first: int) -> Flags:
        """Flag the rows that are asked before a label was due which the model has learned."""
        flagged = np.arange(first, first + len(rows)) < self.room.scored_from
        if self.room.scored_since is not None and rows.stamps and rows.stamps.times is not None:
            flagged |= rows.stamps.times < self.room.scored_since
        self.n_foreseen += int(flagged.sum())
        return flagged

    def end(self, waiting: Iterable[Numbered]) -> None:
        """Leave in the room the rows that still wait, and those that `begin` did not take."""
        earlier = self.room.rows
        kept = {number: row for number, row in earlier.items() if number not in self._taken}
        for chunk, numbers in waiting:
            kept |= {row.number: earlier.get(row.number, row) for row in _rows_of(chunk, numbers)}
        self.room.hold_only(kept.values())


def _rows_of(chunk: Chunk, numbers: Ints) -> Iterator[WaitingRow]:
    def cells(column: NDArray[Any] | None) -> list[Any]:
        return [None] * len(chunk) if column is None else column.tolist()

    stamps = chunk.stamps or Stamps(numbers, "row")
    never = stamps.scale and stamps.scale.never
    ids = [None if row_id is None else str(row_id) for row_id in cells(stamps.ids)]
    known = [None if time == never else time for time in cells(stamps.label_times)]
    columns = numbers.tolist(), chunk, ids, cells(stamps.times), known, cells(stamps.keys)
    for number, (x, label, *options), row_id, time, label_time, keys in zip(*columns, strict=True):
        weight = options[0].get("w", 1.0) if options else 1.0
        yield WaitingRow(number, x, row_id, time, label, label_time, weight, keys=keys)
