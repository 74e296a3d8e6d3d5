"""Checking the rows of a request: their features and times, and whether they have come before."""

import zlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from streamrules.data.block import checked_weights
from streamrules.data.meaning import MissingCodes, is_gap, quantity
from streamrules.data.names import renamed
from streamrules.data.times import EXCEL, NANOSECONDS_A_DAY, SEVERAL_ZONES, UTC_ZONE
from streamrules.data.values import FeatureName, Row
from streamrules.errors import InputError, RowError, listing, recording, warn
from streamrules.logs.calendars import calendar_names, calendar_of_cell
from streamrules.logs.dates import is_day
from streamrules.logs.recipe import Recipe
from streamrules.logs.room import REQUEST
from streamrules.logs.slips import Pace, StepLimit
from streamrules.logs.times import LAST_MOMENT, TimeReader
from streamrules.serving.answering import Answerer, AskedRow
from streamrules.serving.clock import DAY
from streamrules.serving.messages import Message
from streamrules.serving.refusals import ID_IN_USE, Blame, FieldError
from streamrules.serving.store.events import StoredEvents
from streamrules.serving.store.rows import Store, StoredRow

_OUT_OF_ORDER = "the row is earlier than one before it, and is answered as things stand now"
_GOES_BACK = "the row is over a day earlier than the last, and the clock goes back to it"
_ZONES = 50 * 60, 14.5 * 3600
"""The least and the most seconds by which a local time is plainly off UTC."""


class RowReader:
    """Turns the cells that callers send into features and times, by a recipe.

    If the service `remembers` its rows, they need not bring their history. If its store is on
    record, they need not bring the features of events.
    """

    def __init__(self, answerer: Answerer, recipe: Recipe, store: Store, remembers: bool) -> None:
        self._answerer, self._recipe, self._state = answerer, recipe, store.state
        self._remembers = remembers
        self._log_columns = {recipe.time, *recipe.history, *recipe.key} - {None}
        self._needed = None if answerer.learner else set(answerer.rules().features())
        of_events = (n for n in recipe.event_features if self._needed is None or n in self._needed)
        self._of_events = list(of_events) if store.on_record else []
        names = calendar_names(recipe.time) if recipe.time in recipe.calendar else []
        self._from_clock = [name for name in names if self._needed is None or name in self._needed]

    def read_all(self, messages: Sequence[Message], wall: float, strict: bool) -> list[AskedRow]:
        """Read each message's row, with its id and its warnings, or refuse them all."""
        rows, inputs, now = [], self._answerer.inputs, self._recipe.scale.at(wall)
        with Blame("x") as blame, recording() as warnings:
            for blame.place, message in enumerate(messages):
                rows.append(row := self.read(message["x"], wall, now))
                if not inputs <= row.cells.keys():
                    self._check_inputs(row, strict)
                if warnings:
                    row.warnings = [*row.warnings, *warnings]
                    warnings.clear()
                if "id" in message:
                    row.id, row.key = message["id"], str(message["id"])
        return rows

    def read(self, sent: Row, wall: float, now: float) -> AskedRow:
        """Apply the recipe to a row's cells, and take out its time, its weight and its keys."""
        recipe, cells, row = self._recipe, self._renamed(sent), AskedRow(sent, sent, now)
        if recipe.time is not None and recipe.time not in cells:
            cells = self._as_of_now(cells, wall)
        elif recipe.time is not None and self._remembers:
            time = self._time_in(cells[recipe.time], recipe.time)
            row.time, row.is_timed = (now, False) if time is None else (time, True)
        if self._needed is None and cells.get(recipe.weight) is not None:
            cell = recipe.as_number(recipe.weight, cells[recipe.weight])
            row.weight = checked_weights([quantity(cell, f"the weight {recipe.weight!r}")]).item()
        if recipe.history and self._remembers:
            row.keys = [recipe.key_in(cells, key) for key in recipe.history]
            row.uncounted = [name for name in recipe.history_features if name not in cells]
        if self._of_events:
            row.uncounted = [*row.uncounted, *(n for n in self._of_events if n not in cells)]
        if row.uncounted:
            cells = {**cells, **dict.fromkeys(row.uncounted, 0.0)}  # They are counted later.
        row.x = self._answerer.normalise_row(recipe.apply(cells, self._needed))
        return row

    def label_time(self, cell: object, column: FeatureName, asked_at: float | None) -> float | None:
        """Read when a label became known, which cannot be before its row was asked.

        Where rows have times of day, a date alone stands for the last moment of its day.
        """
        recipe, time = self._recipe, self._time_in(cell, column)
        if time is not None and recipe.scale.dates and recipe.time_format != EXCEL and is_day(cell):
            has_hours = self._state.has_hours or (asked_at or 0) % NANOSECONDS_A_DAY
            time += LAST_MOMENT if has_hours else 0
        if time is not None and asked_at is not None and time < asked_at:
            raise InputError(f"the label's time {cell!r} is before that of its row")
        return time

    def is_copy(self, row: AskedRow, earlier: StoredRow) -> bool:
        """Tell whether a row is a stored one sent again, by what is still known of that."""
        if earlier.cells:
            return same_features(row.cells, from_json(earlier.cells))
        if not earlier.body:
            return earlier.digest is not None and earlier.digest == digest_of(row.cells)
        ignored = {*row.uncounted, *(() if row.is_timed else self._from_clock)}
        pair = row.x, from_json(earlier.body)[0]
        return same_features(*({name: x[name] for name in x if name not in ignored} for x in pair))

    def _renamed(self, cells: Row) -> Row:
        """Return a row's cells under the names that the rules and the recipe have for them."""
        inputs = self._answerer.inputs
        if inputs <= cells.keys() and self._log_columns <= cells.keys():
            return cells
        return renamed(cells, [*inputs, *self._log_columns, *self._recipe.set_aside])

    def _check_inputs(self, row: AskedRow, strict: bool) -> None:
        """Warn of the cells that the rules use and a row lacks, or if strict, refuse it."""
        derived, cells = self._recipe.derived, self._renamed(row.cells)
        present = {*cells, *(derived[name] for name in cells.keys() & derived.keys())}
        if absent := [name for name in self._answerer.inputs if name not in present]:
            cause = f"the row has no {listing(absent)}"
            if strict:
                raise InputError(f"{cause}; send null for a value that is missing")
            row.warnings = [f"{cause}; what is absent counts as missing"]

    def _time_in(self, cell: object, column: FeatureName) -> float | None:
        recipe = self._recipe
        reader = TimeReader.for_recipe(column, recipe)
        time: float | None = None if cell is None else reader.read_one(cell)
        if time is None or reader.scale is None:
            return None
        if reader.scale.dates != recipe.scale.dates:
            kind = "a date" if recipe.scale.dates else "a number"
            raise InputError(f"{column!r} must be {kind}, as the model's times are, not {cell!r}")
        zone_matters = recipe.time is not None and recipe.zone != UTC_ZONE
        if zone_matters and reader.scale.zoned != recipe.scale.zoned:
            needs = "a time zone" if recipe.scale.zoned else "no time zone"
            raise InputError(f"{column!r} must have {needs}, like the model's times, not {cell!r}")
        return time

    def _as_of_now(self, cells: Row, wall: float) -> Row:
        recipe = self._recipe
        lacking = [name for name in self._from_clock if name not in cells]
        is_timed = self._remembers and (recipe.timing.delay or recipe.history or recipe.key)
        zone = None if recipe.zone == SEVERAL_ZONES else recipe.zone
        if (lacking and not zone) or (is_timed and not recipe.zoned_times):
            if self._state.is_local:
                cause = "the other rows are in a local time, which the service cannot tell"
                raise InputError(f"the row needs its {recipe.time!r}: {cause}")
            warn(f"a row without {recipe.time!r} is taken to be asked now, in UTC")
        if not lacking:
            return cells
        now = pd.Timestamp(int(wall), unit="s", tz=zone or UTC_ZONE).isoformat()
        return {**calendar_of_cell(TimeReader(recipe.time, None, MissingCodes()), now), **cells}


def check_steps(
    store: Store, rows: Sequence[tuple[int, AskedRow]], max_step: timedelta | None, wall: float
) -> None:
    """Refuse a row that is dated too far ahead, or else note the rows' pace. Each has its place."""
    if not (timed := [(place, row.time) for place, row in rows if row.is_timed]):
        return
    state, scale, pace = store.state, store.terms.recipe.scale, Pace(*store.state.pace)
    limit = StepLimit(max_step, wall, pace.latest + max(wall - state.came, 0))
    with Blame("x") as blame:
        for blame.place, time in timed:
            if pace == Pace() and scale.dates:  # The very first row follows the present.
                limit.step(Pace(wall), time, scale)
            pace = limit.step(pace, time, scale)
    state.take_up(pace, wall)
    if scale.dates:
        state.has_hours |= any(time % NANOSECONDS_A_DAY for _, time in timed)
        lag = abs(wall - scale.seconds(timed[-1][1]))
        state.is_local = state.has_hours and not scale.zoned and _ZONES[0] < lag < _ZONES[1]


def look_up_events(
    events: StoredEvents, rows: Sequence[AskedRow], recipe: Recipe, may_be_short: bool
) -> None:
    """Give rows the features of their events that they lack, unless the events stop too early."""
    if not (rows := [row for row in rows if not events.features.keys() <= row.cells.keys()]):
        return
    times = recipe.scale.microseconds(np.array([row.time for row in rows]))
    try:
        if not may_be_short:
            events.check(recipe, times)
    except InputError as error:
        cure = "send the rest to /events, or if there are no others, serve with --short-history"
        raise FieldError("x", f"{error}; {cure}", 409, int(times.argmax())) from None
    keys: dict[FeatureName, list[str | None]] = {f.key: [] for f in events.features.values()}
    with Blame("x") as blame:
        for blame.place, row in enumerate(rows):
            for key, values in keys.items():
                values.append(recipe.key_in(row.cells, key))
    try:
        columns = events.of_rows(keys, times, is_asked=True)
    except RowError as error:
        raise FieldError("x", error.cause, place=error.row) from None
    for row, cells in zip(rows, np.column_stack([*columns.values()]).tolist(), strict=True):
        pairs = zip(columns, cells, strict=True)
        lacking = {n: cell if cell == cell else None for n, cell in pairs if n not in row.cells}
        row.counted, row.uncounted = {**(row.counted or {}), **lacking}, [*row.uncounted, *lacking]


def move_clock(store: Store, rows: Sequence[AskedRow]) -> None:
    """Let time come as far as these rows. One that is over a day behind takes it back."""
    clock, day = store.state.clock, store.terms.recipe.scale.at(DAY)
    for row in rows:
        lag = clock - row.time if row.is_timed and clock is not None else 0
        if lag > 0:
            row.warnings = [*row.warnings, _OUT_OF_ORDER if lag <= day else _GOES_BACK]
        if not 0 < lag <= day:
            clock = row.time if row.is_timed else None
    store.state.clock = clock


def triage(
    store: Store, reader: RowReader, rows: Sequence[AskedRow], now: float, is_live: bool
) -> list[AskedRow | bytes]:
    """Tell the retries among some rows, and refuse one whose id is that of another which is open.

    Return what stands for each: itself, an earlier one of these rows, or a recorded reply. `live`
    loses no replies, so there a row that waits cannot be retried.
    """
    stored = store.rows_of([row.key for row in rows if row.key is not None])
    listed: dict[str | None, AskedRow | bytes] = {}
    results: list[AskedRow | bytes] = []
    for place, row in enumerate(rows):
        result: Any = listed.get(row.key, row)
        if isinstance(result, AskedRow) and result is not row:
            if not same_features(row.cells, result.cells):
                raise FieldError("id", ID_IN_USE, 409, place)
        elif row.key in stored:
            result, last = _matched(store, reader, row, stored[row.key], now), stored[row.key][-1]
            is_kept = store.on_record or last.label
            is_inherited = last.number <= store.state.inherited and not is_kept
            if result is None and is_inherited:  # A new model's callers may start their ids again.
                result, row.replaces = row, last.number
            if result is None or (is_live and last.origin == REQUEST and not is_inherited):
                raise FieldError("id", ID_IN_USE, 409, place)
        if row.key is not None:
            listed[row.key] = result
        results.append(result)
    return results


def _matched(
    store: Store, reader: RowReader, row: AskedRow, stored: list[StoredRow], now: float
) -> AskedRow | bytes | None:
    """Hold a row against those that have had its id. Return None if it is in conflict with one."""
    last, original = stored[-1], None
    if last.is_request:
        has_timed_out = store.terms.timing.assumes_label and (last.due or now) <= now
        is_open = last.origin or (last.cells and not (last.label or last.expired or has_timed_out))
        is_copy = reader.is_copy(row, last)
        if is_copy and (is_open or last.label is None or row.is_timed):
            if last.reply:
                return last.reply
            original = last
        elif is_open:
            return None
    logged = next((each for each in reversed(stored) if each.version is None), None)
    if logged and not (original or logged.expired):
        if logged.origin or logged.digest is not None:
            is_copy = reader.is_copy(row, logged) and (logged.origin or row.is_timed)
        else:
            is_copy = logged.label is None  # A later use of a settled id is another row.
        if is_copy or (logged.time == row.time and logged.digest is None):
            original = logged
        elif logged.origin and logged.due is None:
            row.replaces = logged.number  # No label could reach that one any more.
    if original:
        row.twin = original.number
        row.is_lesson = not (original.origin or original.digest is not None)
        if original.body and not store.on_record:
            row.x, row.uncounted = from_json(original.body)[0], ()
    return row


def same_features(first: Row, second: Row) -> bool:
    """Tell whether two rows are equal but for missing values."""
    given = [{name: cell for name, cell in x.items() if not is_gap(cell)} for x in (first, second)]
    return given[0] == given[1]


def digest_of(cells: Row) -> int:
    """Return a number by which the same cells can be told when they come again."""
    return zlib.crc32(repr(sorted(cells.items())).encode())
