"""Checking a request's rows or labels in full, and planning it, before anything changes."""

import itertools
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from streamrules.base.inspection import layers
from streamrules.data.block import checked_weights
from streamrules.data.meaning import MissingCodes, as_builtin, as_key, position_of, quantity
from streamrules.data.names import renamed
from streamrules.data.times import EXCEL, NANOSECONDS_A_DAY, SEVERAL_ZONES, UTC_ZONE
from streamrules.data.values import FeatureName, Label, Row
from streamrules.errors import InputError, LabelError, RowError, listing, recording, warn
from streamrules.logs.calendars import calendar_names, calendar_of_cell
from streamrules.logs.dates import is_day
from streamrules.logs.recipe import Recipe
from streamrules.logs.room import REQUEST, WaitingRow
from streamrules.logs.slips import StepLimit
from streamrules.logs.times import LAST_MOMENT, TimeReader
from streamrules.rules import Costs
from streamrules.serving import refusals
from streamrules.serving.answering import Answerer, AskedRow
from streamrules.serving.clock import DAY, LEAP, Doubts
from streamrules.serving.learning.files import Entry
from streamrules.serving.learning.session import SLICE, Session
from streamrules.serving.learning.waiting import same_features
from streamrules.serving.messages import Message
from streamrules.serving.refusals import CORRECTED, Blame, FieldError, OutcomeResult, result_for
from streamrules.streams.targets import look_measured
from streamrules.wrappers.costs import CostSensitive

if TYPE_CHECKING:
    from streamrules.serving.engine import ServiceOptions

_OUT_OF_ORDER = "the row is earlier than one before it, and is answered as things stand now"
_GOES_BACK = "a row before this one was dated far ahead, and the clock goes back to this one"
_UNLIKELY = "the row's time is over half a year from that of the last, and does not move the clock"
_STAYS_LEARNED = "the model has already learned the earlier label, and cannot unlearn it"
_STAYS_COUNTED = ", nor take it out of its history"


@dataclass
class RequestPlan:
    """A request that has been checked, as the entry that carries it out."""

    entry: Entry
    durable: bool  # The entry must be on the disk first.
    changes_schema: bool = False  # It adds a feature or a class, by which later ones are judged.
    results: list[OutcomeResult] | None = None  # Only for outcomes.
    for_store: Any = None  # What a store needs to record it.


class RowIntake:
    """Turns the rows that callers send into features and times, by the recipe.

    If there is a `keeper`, which is a session or a store, rows need not bring their history.
    """

    def __init__(
        self,
        answerer: Answerer,
        recipe: Recipe,
        doubts: Doubts,
        options: "ServiceOptions",
        keeper: object,
    ) -> None:
        self._answerer, self._recipe, self._doubts = answerer, recipe, doubts
        self._strict, self._max_step = options.strict, options.max_step
        self._session = session = keeper if isinstance(keeper, Session) else None
        self.remembers_rows = keeper is not None
        self._log_columns = {recipe.time, *recipe.history} - {None}
        self._has_hours = bool((doubts.latest or 0) % DAY)  # Whether a row was not at midnight.
        self._needed = None if session else set(answerer.rules().features())
        names = calendar_names(recipe.time) if recipe.time in recipe.calendar else []
        self._from_clock = [name for name in names if self._needed is None or name in self._needed]

    def plan(self, messages: list[Message], wall_time: float) -> RequestPlan:
        """Plan to answer all the rows, or refuse them all."""
        rows, listed = list[AskedRow](), dict[str, Row]()
        session, inputs = self._session, self._answerer.inputs
        now = self._recipe.scale.at(wall_time)
        with Blame("x") as blame, recording() as warnings:
            for blame.place, message in enumerate(messages):
                row = self.read(message["x"], wall_time)
                if not inputs <= message["x"].keys():
                    self._check_inputs(self._renamed(message["x"]), row)
                if warnings:
                    row.setdefault("warnings", []).extend(warnings)
                    warnings.clear()
                if "id" in message:
                    row["id"] = message["id"]
                    if session:
                        self._check_retry(row, session, listed)
                rows.append(row)
            times = (row.get("time", now) for row in rows)
            durable = bool(session and rows and (listed or session.is_due(max(times))))
            if session and durable:
                for blame.place, row in enumerate(rows):
                    session.learner.check_row(session.answers.prepared(row["x"]))
        self.check_steps(enumerate(rows), wall_time)
        for row in rows if self.remembers_rows else ():
            if warning := self._check_time(row, wall_time):
                row.setdefault("warnings", []).append(warning)
        return RequestPlan({"kind": "ask", "now": now, "rows": rows, "most": SLICE}, durable)

    def read(self, cells: Row, wall_time: float) -> AskedRow:
        """Apply the recipe to a row's cells, and take out its time, its weight and its keys."""
        cells = self._renamed(cells)
        recipe, row = self._recipe, AskedRow(x=cells)
        if recipe.time is not None and recipe.time not in cells:
            cells = self._as_of_now(cells, wall_time)
        elif recipe.time is not None and self.remembers_rows:
            time = self._time_in(cells[recipe.time], recipe.time)
            if time is not None:
                row["time"] = time
                self._has_hours |= bool(time % NANOSECONDS_A_DAY)
        if self._session and recipe.weight is not None and cells.get(recipe.weight) is not None:
            cell = recipe.as_number(recipe.weight, cells[recipe.weight])
            weight = quantity(cell, f"the weight {recipe.weight!r}")
            row["weight"] = checked_weights([weight]).item()
        if recipe.history and self.remembers_rows:
            row["keys"] = [_key_in(cells.get(key), recipe.codes) for key in recipe.history]
            row["uncounted"] = [name for name in recipe.history_features if name not in cells]
            cells = {**cells, **dict.fromkeys(row["uncounted"], 0.0)}  # They are counted later.
        row["x"] = self._answerer.normalise_row(recipe.apply(cells, self._needed))
        return row

    def label_time(self, cell: object, column: FeatureName, asked_at: float | None) -> float | None:
        """Read when a label became known, which cannot be before its row was asked.

        Where rows have times of day, a date alone stands for the last moment of its day.
        """
        recipe, time = self._recipe, self._time_in(cell, column)
        if time is not None and recipe.scale.dates and recipe.time_format != EXCEL and is_day(cell):
            has_hours = self._has_hours or (asked_at or 0) % NANOSECONDS_A_DAY
            time += LAST_MOMENT if has_hours else 0
        if time is not None and asked_at is not None and time < asked_at:
            raise InputError(f"the label's time {cell!r} is before that of its row")
        return time

    def check_steps(self, rows: Iterable[tuple[int, AskedRow]], wall_time: float) -> None:
        """Refuse a row that is dated too far ahead. Each comes with its place in the request."""
        if not (timed := [(place, row["time"]) for place, row in rows if "time" in row]):
            return
        doubts, pace = self._doubts, self._doubts.pace
        limit = StepLimit(self._max_step, wall_time, pace.latest + max(wall_time - doubts.came, 0))
        with Blame("x") as blame:
            for blame.place, time in timed:
                pace = limit.step(pace, time, self._recipe.scale)
        doubts.take_up(pace, wall_time)

    def is_retry(self, row: AskedRow, earlier: Row) -> bool:
        """Tell whether a row is an earlier one sent again, though the clock may have moved on."""
        ignored = {*row.get("uncounted", ()), *(() if "time" in row else self._from_clock)}
        pair = ({name: x[name] for name in x if name not in ignored} for x in (row["x"], earlier))
        return same_features(*pair)

    def _renamed(self, cells: Row) -> Row:
        """Return a row's cells under the names that the rules and the recipe have for them."""
        inputs = self._answerer.inputs
        if inputs <= cells.keys() and self._log_columns <= cells.keys():
            return cells
        return renamed(cells, [*inputs, *self._log_columns, *self._recipe.set_aside])

    def _check_retry(self, row: AskedRow, session: Session, listed: dict[str, Row]) -> None:
        """Refuse a row whose id is that of another, which waits or is `listed` in this request."""
        row_id = str(row["id"])
        waiting = session.waiting.find(row_id)
        earlier = listed.get(row_id, waiting.x if waiting and waiting.origin == REQUEST else None)
        if earlier is not None and not self.is_retry(row, earlier):
            raise FieldError("id", refusals.ID_IN_USE, 409)
        listed[row_id] = row["x"]

    def _check_inputs(self, cells: Row, row: AskedRow) -> None:
        """Warn of the cells that the rules use and a row lacks, or if strict, refuse it."""
        derived = self._recipe.derived
        present = {*cells, *(derived[name] for name in cells.keys() & derived.keys())}
        if absent := [name for name in self._answerer.inputs if name not in present]:
            cause = f"the row has no {listing(absent)}"
            if self._strict:
                raise InputError(f"{cause}; send null for a value that is missing")
            row["warnings"] = [f"{cause}; what is absent counts as missing"]

    def _check_time(self, row: AskedRow, wall_time: float) -> str | None:
        """Return any warning about a row's time. Put the latest in the place of an unlikely one."""
        doubts, scale, is_timed = self._doubts, self._recipe.scale, "time" in row
        seconds, latest = scale.seconds(row["time"]) if is_timed else wall_time, doubts.latest
        is_checked = is_timed and seconds > (latest or 0)  # By `check_steps`.
        if not (scale.dates or scale.unit):  # Plain numbers may count anything.
            doubts.latest = seconds
        elif is_timed and doubts.takes_back(seconds):
            row["goes_back"] = True
            return _GOES_BACK
        elif not doubts.believes(seconds, is_checked) and latest is not None:
            row["stated"] = row.get("time", scale.at(wall_time))
            if seconds > latest:
                row["time"] = scale.at(latest)
            return _UNLIKELY
        if is_timed and latest is not None and latest - LEAP < seconds < latest:
            doubts.latest = latest
            return _OUT_OF_ORDER
        return None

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

    def _as_of_now(self, cells: Row, wall_time: float) -> Row:
        recipe = self._recipe
        lacking = [name for name in self._from_clock if name not in cells]
        is_timed = self.remembers_rows and (recipe.timing.delay or recipe.history)
        zone = None if recipe.zone == SEVERAL_ZONES else recipe.zone
        if (lacking and not zone) or (is_timed and not recipe.zoned_times):
            warn(f"a row without {recipe.time!r} is taken to be asked now, in UTC")
        if not lacking:
            return cells
        now = pd.Timestamp(int(wall_time), unit="s", tz=zone or UTC_ZONE).isoformat()
        return {**calendar_of_cell(TimeReader(recipe.time, None, MissingCodes()), now), **cells}


def _key_in(cell: object, missing: MissingCodes) -> str | None:
    return (
        None
        if cell is None or cell in missing
        else as_key(as_builtin(cell, "a key of the history"))
    )


_WAITING, _BROUGHT, _CORRECTION = range(3)
_AS_SENT = ("id", "y", "w")


class _Match(NamedTuple):
    """A label with its row's features. Matches sort in the order in which they are learned."""

    kind: int  # Whether its row was waiting or came with it, or it corrects an earlier label.
    asked: float  # The row's number, or its time.
    place: int  # In the request.
    x: Row
    label: dict[str, Any]  # As in an entry of the journal.


class LabelIntake:
    """Matches labels to their rows, and refuses those that the model could not learn.

    If ids are `reused`, one that has had its label is a new row if it brings other features.
    """

    def __init__(self, rows: RowIntake, session: Session, options: "ServiceOptions") -> None:
        self._rows, self._session, self._recipe = rows, session, session.learner.recipe
        self._new_classes, self._reused_ids = options.new_classes, options.reused_ids
        wrappers = layers(session.model)
        self._costs = [wrapper.costs for wrapper in wrappers if type(wrapper) is CostSensitive]

    def plan_all(self, messages: list[Message], wall_time: float) -> RequestPlan:
        """Plan to take all the labels, or refuse them all."""
        matches, listed = list[_Match](), dict[str, Label]()
        with Blame("x") as blame:
            for blame.place, message in enumerate(messages):
                if match := self._match(blame.place, message, listed, wall_time):
                    matches.append(match)
        return self._plan(matches, len(messages), wall_time)

    def plan_each(self, messages: list[Message], wall_time: float) -> RequestPlan:
        """Plan to take the labels that can be taken, corrections too, and give each a result."""
        matches, listed = list[_Match](), dict[str, Label]()
        results = [result_for(message, refusals.REPEATED) for message in messages]
        for place, message in enumerate(messages):
            try:
                if match := self._match(place, message, listed, wall_time):
                    matches.append(match)
                    results[place] = result_for(message, refusals.RECORDED)
            except FieldError as error:
                results[place] = result_for(message, error)
                if error.status == 409:
                    label = {"id": str(message["id"]), "y": message["y"]}
                    matches.append(_Match(_CORRECTION, 0, place, {}, label))
                    is_learned = self._session.waiting.find(str(message["id"])) is None
                    note = _STAYS_LEARNED + (_STAYS_COUNTED if self._recipe.history else "")
                    results[place] = result_for(message, CORRECTED, note if is_learned else None)
        while True:
            try:
                return replace(self._plan(matches, len(messages), wall_time), results=results)
            except FieldError as error:
                assert error.place is not None
                results[error.place] = result_for(messages[error.place], error)
                matches = [match for match in matches if match.place != error.place]

    def _plan(self, matches: list[_Match], n_messages: int, wall_time: float) -> RequestPlan:
        matches.sort()  # Callers may sort labels by class, and a run of one class looks like drift.
        changes_schema = self._check_learnable(matches)
        brought = ((match.place, match.label["row"]) for match in matches if match.kind == _BROUGHT)
        self._rows.check_steps(brought, wall_time)
        labels = [match.label for match in matches if match.kind != _CORRECTION]
        entry: Entry = {"kind": "learn", "labels": labels, "repeated": n_messages - len(labels)}
        if (clock := self._session.room.clock) is None:
            entry |= {"now": self._session.now(wall_time), "clock": None, "most": SLICE}
        else:
            times = (label["row"].get("time", clock) for label in labels if "row" in label)
            entry["now"] = entry["clock"] = max([clock, *times])
        if corrections := [match.label for match in matches if match.kind == _CORRECTION]:
            entry["corrections"] = corrections
        return RequestPlan(entry, bool(matches), changes_schema)

    def _match(
        self, place: int, message: Message, listed: dict[str, Label], wall_time: float
    ) -> _Match | None:
        """Find a label's row, unless that has had this label, or is `listed` with it already."""
        refusals.check_label(message.get("y"), self._recipe.codes)
        label: dict[str, Any] = {key: message.get(key) for key in _AS_SENT if key in message}
        label["y"] = self._recipe.as_number(self._recipe.target, label["y"])
        row_id = str(message["id"]) if "id" in message else None
        brought, waiting = None, self._session.waiting.find(row_id)
        if "x" in message and not (waiting and waiting.origin == REQUEST):
            row = self._rows.read(message["x"], wall_time)
            if not (waiting and self._rows.is_retry(row, waiting.x)):
                brought, waiting = row, None
        if row_id is not None:
            if self._reused_ids and brought:
                label["digest"] = zlib.crc32(repr(sorted(message["x"].items())).encode())
            earlier = listed.get(row_id, self._earlier_label(row_id, waiting, label.get("digest")))
            listed[row_id] = label["y"]
            if (effect := refusals.effect_of(label["y"], earlier)) == refusals.REPEATED:
                return None
            if effect == CORRECTED:
                raise FieldError("y", f"this id has already had the label {earlier!r}", 409)
        asked_at = waiting.time if waiting else brought.get("time") if brought else None
        field, column = ("time", "time") if "time" in message else ("x", self._recipe.label_time)
        if (cell := message.get("time", message.get("x", {}).get(column))) is not None:
            with Blame(field):
                if (time := self._rows.label_time(cell, column, asked_at)) is not None:
                    label["time"] = time
        if waiting:
            return _Match(_WAITING, waiting.number, place, waiting.x, label)
        if brought:
            horizon = self._session.room.meter.horizon
            brought["waited"] = self._session.lateness.rows_since(brought, horizon)
            return _Match(_BROUGHT, asked_at or 0, place, brought["x"], label | {"row": brought})
        if row_id is None:
            raise FieldError("id", 'a label needs the "id" of a waiting row, or its row "x"')
        raise FieldError("id", "no row with this id is waiting: it is unknown, or expired", 404)

    def _earlier_label(self, row_id: str, waiting: WaitingRow | None, digest: int | None) -> Label:
        """Return the label that a row has had, if any. Another `digest` means another row."""
        if waiting:
            return waiting.label
        label, earlier_digest = self._session.labelled.get(row_id)
        return label if None in (digest, earlier_digest) or digest == earlier_digest else None

    def _check_learnable(self, matches: list[_Match]) -> bool:
        """Refuse the first label that cannot be learned. Return whether the schema would grow."""
        learner, classes = self._session.learner, self._session.answers.classes
        try:
            examples = [(match.x, match.label["y"]) for match in matches]
            changes_schema: bool = learner.validate_examples(examples)
        except RowError as error:
            field = "y" if isinstance(error, LabelError) else "x"
            raise FieldError(field, error.cause, place=matches[error.row].place) from None
        with Blame("y") as blame:
            for match in matches if changes_schema or self._costs else ():
                blame.place, label = match.place, match.label["y"]
                if self._new_classes is False and position_of(label, classes) is None:
                    raise refusals.unknown_class(label, classes)
                if self._new_classes is None:
                    learner.check_classes([label], declared=itertools.chain(*self._costs))
                    if position_of(label, classes) is None and look_measured([*classes, label]):
                        raise InputError(
                            "the labels look like amounts; for a number, start a new model with "
                            "--task regression, or to make each a class, say --new-classes"
                        )
                for costs in self._costs:
                    Costs.checked(costs, [label])
        return changes_schema
