"""Checking the rows of a request in full, and writing them as an entry, before anything changes."""

import zlib
from datetime import UTC, datetime
from typing import Any, NamedTuple

from streamrules.base.inspection import layers
from streamrules.data.block import checked_weights
from streamrules.data.meaning import MissingCodes, as_key, plain, position_of, quantity, same
from streamrules.data.values import Row
from streamrules.errors import InputError, LabelError, RowError, listing, recording, warn
from streamrules.logs import features
from streamrules.logs.recipe import Recipe, calendar_names
from streamrules.logs.room import REQUEST, WaitingRow
from streamrules.logs.rowwise import same_features
from streamrules.logs.times import TimeReader
from streamrules.rules import Costs
from streamrules.serving.answering import Answerer
from streamrules.serving.clock import LEAP, Doubts
from streamrules.serving.learning.journal import Entry
from streamrules.serving.learning.session import SLICE, Session
from streamrules.serving.messages import Fault, FieldError, Message, Refusing
from streamrules.serving.refusals import CORRECTED, RECORDED, REPEATED, refusal, result
from streamrules.streams.targets import look_measured
from streamrules.wrappers.costs import CostSensitive

_OUT_OF_ORDER = "the row is earlier than one before it, and is answered as things stand now"
_GOES_BACK = "a row before this one was dated far ahead, and the clock goes back to this one"
_UNLIKELY = "the row's time is over half a year from that of the last, and does not move the clock"


class Plan(NamedTuple):
    """A request that can be carried out. A `durable` one must be on the disk before it is."""

    entry: Entry
    durable: bool
    changes_schema: bool = False  # It adds a feature or a class, by which later ones are judged.
    results: Any = None  # What became of each outcome, or of each row that a store has seen.


class RowIntake:
    """Turns the rows that callers send into features and times, by the recipe.

    In a session or a store, rows are remembered, so they need not bring their history.
    """

    def __init__(
        self,
        answers: Answerer,
        session: Session | None,
        doubts: Doubts,
        strict: bool,
        of_store: Recipe | None = None,
    ) -> None:
        recipe = answers.recipe if of_store is None else of_store
        self._answers, self._session, self._recipe = answers, session, recipe
        self._doubts, self._strict = doubts, strict
        self.counts = session is not None or of_store is not None
        self._needed = None if session else set(answers.rules().features())
        names = calendar_names(recipe.time) if recipe.time in recipe.calendar else []
        self._from_clock = [name for name in names if self._needed is None or name in self._needed]

    def plan(self, items: list[Message], wall: float) -> Plan:
        rows, listed, session = [], dict[str, Row](), self._session
        with Refusing("x") as at, recording() as said:
            for at.item, item in enumerate(items):
                rows.append(row := self.read(item["x"], wall))
                if not (self._answers.inputs() <= item["x"].keys()):
                    self._check_inputs(item["x"], row)
                if said:
                    row["warnings"] = [*row.get("warnings", ()), *said]
                    said.clear()
                if "id" in item:
                    row["id"], key = item["id"], str(item["id"])
                    if session:
                        self._check_id(row, session.waiting.find(key), listed.get(key))
                        listed[key] = row["x"]
            now = self._recipe.scale.at(wall)
            if session is None:
                self._check_times(rows, wall)
                return Plan({"kind": "ask", "now": now, "rows": rows}, durable=False)
            latest = max([row.get("time", now) for row in rows], default=None)
            durable = bool(listed) or (latest is not None and session.is_due(latest))
            for at.item, row in enumerate(rows if durable else ()):
                session.learner.check_row(row["x"])
        self._check_times(rows, wall)
        return Plan({"kind": "ask", "now": now, "rows": rows, "most": SLICE}, durable)

    def _check_inputs(self, x: Row, row: dict[str, Any]) -> None:
        made = {self._recipe.derived[name] for name in x.keys() & self._recipe.derived.keys()}
        if absent := [name for name in self._answers.inputs() if name not in (*x, *made)]:
            spelled = {str(name).strip().casefold(): name for name in x}
            alike = [spelled[key] for name in absent if (key := str(name).casefold()) in spelled]
            cause = f"the row has no {listing(absent)}"
            cause += f", though it has {listing(alike)}" * bool(alike)
            if self._strict:
                raise InputError(f"{cause}; send null for a value that is missing")
            row["warnings"] = [f"{cause}; what is absent counts as missing"]

    def _check_times(self, rows: list[dict[str, Any]], wall: float) -> None:
        """Warn of a time that is out of order. Put the latest in the place of an unlikely one."""
        doubts, scale = self._doubts, self._recipe.scale
        for row in rows if self.counts else ():
            seconds, before = scale.seconds(row["time"]) if "time" in row else wall, doubts.latest
            if not (scale.dates or scale.unit):  # Plain numbers may count anything.
                doubts.latest = seconds
            elif "time" in row and doubts.takes_back(seconds):
                row |= {"goes_back": True, "warnings": [*row.get("warnings", ()), _GOES_BACK]}
                continue
            elif not doubts.believes(seconds) and before is not None:
                row["stated"] = row.get("time", scale.at(wall))
                row |= {"time": scale.at(before)} if seconds > before else {}
                row["warnings"] = [*row.get("warnings", ()), _UNLIKELY]
                continue
            if "time" in row and before is not None and before - LEAP < seconds < before:
                doubts.latest = before
                row["warnings"] = [*row.get("warnings", ()), _OUT_OF_ORDER]

    def read(self, x: Row, wall: float) -> dict[str, Any]:
        """Return a row's features as `x`, and any `time` and `weight` that it brings."""
        recipe, row = self._recipe, dict[str, Any]()
        if recipe.time is not None:
            if recipe.time not in x:
                x = self._as_of_now(x, wall)
            elif self.counts and (time := self.time_of(x[recipe.time], recipe.time)) is not None:
                row["time"] = time
        if self._session and recipe.weight is not None and x.get(recipe.weight) is not None:
            weight = quantity(x[recipe.weight], f"the weight {recipe.weight!r}")
            row["weight"] = checked_weights([weight]).item()
        if recipe.history and self.counts:
            cells = (x.get(key) for key in recipe.history)
            row["keys"] = [None if own in recipe.codes else _key(own) for own in cells]
            row["uncounted"] = [name for name in recipe.counted if name not in x]
            x = {**x, **dict.fromkeys(row["uncounted"], 0.0)}  # They are counted later.
        row["x"] = self._answers.normalise_row(recipe.apply(x, self._needed))
        return row

    def time_of(self, cell: Any, name: Any) -> Any:
        recipe = self._recipe
        reader = TimeReader(name, recipe.time_format, recipe.codes)
        if cell is None or (time := reader.read_one(cell)) is None or reader.scale is None:
            return None
        if reader.scale.dates != recipe.scale.dates:
            kind = "a date" if recipe.scale.dates else "a number"
            raise InputError(f"{name!r} must be {kind}, as the model's times are, not {cell!r}")
        if reader.scale.zoned != recipe.scale.zoned and recipe.time is not None:
            warn("only some times have a zone, so those without one are taken for UTC")
        return time

    def time_of_label(self, cell: Any, name: Any, asked: Any) -> Any:
        time = self.time_of(cell, name)
        if time is not None and asked is not None and time < asked:
            raise InputError(f"the label's time {cell!r} is before that of its row")
        return time

    def is_same(self, row: dict[str, Any], earlier: Row) -> bool:
        """Tell whether a row is an earlier one sent again, though the clock may have moved on."""
        ignored = {*row.get("uncounted", ()), *(() if "time" in row else self._from_clock)}
        pair = ({n: own for n, own in x.items() if n not in ignored} for x in (row["x"], earlier))
        return same_features(*pair)

    def _check_id(self, row: Any, waiting: WaitingRow | None, listed: Row | None) -> None:
        earlier = waiting.x if listed is None and waiting and waiting.origin == REQUEST else listed
        if earlier is not None and not self.is_same(row, earlier):
            raise FieldError("id", "another row is waiting under this id", Fault.CONFLICT)

    def _as_of_now(self, x: Row, wall: float) -> Row:
        lacking = [name for name in self._from_clock if name not in x]
        timed = self.counts and (self._recipe.wait or self._recipe.history)
        if lacking or (timed and not self._recipe.zoned_times):
            warn(f"a row without {self._recipe.time!r} is taken to be asked now, in UTC")
        if not lacking:
            return x
        reader = TimeReader(self._recipe.time, None, MissingCodes())
        return {**features.of_cell(reader, datetime.fromtimestamp(wall, UTC).isoformat()), **x}


def _key(cell: Any) -> str | None:
    return None if cell is None else as_key(plain(cell, "a key of the history"))


STAYS_LEARNED = "the model has already learned the earlier label, and cannot unlearn it"
_STAYS_COUNTED = ", nor take it out of its history"


class _Matched(NamedTuple):
    """A label with its row's features. `order` sorts them as their rows were asked."""

    order: tuple[int, Any]
    item: int
    x: Row
    label: dict[str, Any]


class LabelIntake:
    """Matches labels to their rows, and refuses those that the model could not learn.

    With `reused_ids`, an id that has had its label is a new row if it brings other features.
    """

    def __init__(
        self, rows: RowIntake, session: Session, new_classes: bool, reused_ids: bool
    ) -> None:
        self._rows, self._session, self._recipe = rows, session, session.learner.recipe
        self._new_classes, self._reused_ids = new_classes, reused_ids
        self._costs = [own.costs for own in layers(session.model) if type(own) is CostSensitive]

    def plan(self, items: list[Message], wall: float) -> Plan:
        """Plan to take all the labels, or refuse them all."""
        found, listed = [], dict[str, Any]()
        with Refusing("x") as at:
            for at.item, item in enumerate(items):
                if own := self._matched(at.item, item, listed, wall):
                    found.append(own)
        found.sort()  # Callers may sort labels by class, and a run of one class looks like a drift.
        return self._planned(found, self._check(found), len(items), wall)

    def plan_each(self, items: list[Message], wall: float) -> Plan:
        """Plan to take the labels that can be taken. Each item gets one of the `results`."""
        found, corrections, listed = list[_Matched](), list[_Matched](), dict[str, Any]()
        results = [result(item, REPEATED) for item in items]
        for place, item in enumerate(items):
            try:
                if own := self._matched(place, item, listed, wall):
                    found.append(own)
                    results[place] = result(item, RECORDED)
            except FieldError as error:
                results[place] = refusal(item, error)
                if error.kind is Fault.CONFLICT:
                    key, y = str(item["id"]), item["y"]
                    corrections.append(_Matched((2, place), place, {}, {"id": key, "y": y}))
                    learned = self._session.waiting.find(key) is None
                    note = STAYS_LEARNED + _STAYS_COUNTED * bool(self._recipe.history)
                    results[place] = result(item, CORRECTED, note=note if learned else None)
                    listed[key] = y
        found, changes_schema = sorted(found) + corrections, None
        while changes_schema is None:
            try:
                changes_schema = self._check(found)
            except FieldError as error:
                assert error.item is not None
                results[error.item] = refusal(items[error.item], error)
                found = [own for own in found if own.item != error.item]
        return self._planned(found, changes_schema, len(items), wall)._replace(results=results)

    def _planned(self, found: list[_Matched], changes: bool, n_items: int, wall: float) -> Plan:
        labels, clock = [own.label for own in found if own.order[0] < 2], self._session.room.clock
        if clock is not None:
            clock = max([clock, *(own["row"].get("time", clock) for own in labels if "row" in own)])
        entry = {"kind": "learn", "now": self._session.now(wall) if clock is None else clock}
        entry |= {"clock": clock, "labels": labels, "repeated": n_items - len(labels)}
        entry |= {"most": SLICE} if clock is None else {}
        if corrections := [own.label for own in found[len(labels) :]]:
            entry["corrections"] = corrections
        return Plan(entry, bool(found), changes)

    def _matched(self, place: int, item: Message, listed: dict[str, Any], wall: float) -> Any:
        """Find a label's row. Return None if it has had this label before."""
        session = self._session
        label: dict[str, Any] = {name: item[name] for name in ("id", "y", "w") if name in item}
        if (y := item.get("y")) is None or isinstance(y, list | dict) or y in self._recipe.codes:
            raise FieldError("y", "a label is needed, as text, a boolean or a number")
        key = str(item["id"]) if "id" in item else None
        own, waiting = self._row_of(item, session.waiting.find(key), wall)
        if self._reused_ids and own and key is not None:
            label["digest"] = zlib.crc32(repr(sorted(item["x"].items())).encode())
        if key is not None and self._is_repeated(key, label, waiting, listed):
            return None
        asked = waiting.time if waiting else own and own.get("time")
        if (time := self._time_of_label(item, asked)) is not None:
            label["time"] = time
        if waiting:
            return _Matched((0, waiting.number), place, waiting.x, label)
        if own:
            label["row"] = {**own, "waited": session.lateness.of(own, session.room.meter.horizon)}
            return _Matched((1, own.get("time", 0)), place, own["x"], label)
        if key is None:
            raise FieldError("id", 'a label needs the "id" of a waiting row, or its row "x"')
        cause = "no row with this id is waiting: it is unknown, or expired"
        raise FieldError("id", cause, Fault.UNKNOWN_ID)

    def _row_of(self, item: Message, waiting: Any, wall: float) -> tuple[Any, WaitingRow | None]:
        """Return the row that a label brings, or else the one that waits for it."""
        if "x" not in item or (waiting and waiting.origin == REQUEST):
            return None, waiting
        own = self._rows.read(item["x"], wall)
        return (None, waiting) if waiting and self._rows.is_same(own, waiting.x) else (own, None)

    def _is_repeated(
        self, key: str, label: Any, waiting: WaitingRow | None, listed: dict[str, Any]
    ) -> bool:
        earlier, digest = self._session.labelled.get(key)
        if waiting:
            earlier = waiting.label
        elif digest not in (None, label.get("digest", digest)):
            earlier = None
        if (earlier := listed.get(key, earlier)) is not None and not same(earlier, label["y"]):
            raise FieldError("y", f"this id has already had the label {earlier!r}", Fault.CONFLICT)
        listed[key] = label["y"]
        return earlier is not None

    def _time_of_label(self, item: Message, asked: Any) -> Any:
        field, name = ("time", "time") if "time" in item else ("x", self._recipe.label_time)
        if (cell := (item if "time" in item else item.get("x", {})).get(name)) is None:
            return None
        with Refusing(field):
            return self._rows.time_of_label(cell, name, asked)

    def _check(self, found: list[_Matched]) -> bool:
        """Return whether the labels would add a feature or a class."""
        learner = self._session.learner
        try:
            changes_schema = learner.validate_examples([(own.x, own.label["y"]) for own in found])
        except RowError as error:
            field = "y" if isinstance(error, LabelError) else "x"
            raise FieldError(field, error.cause, item=found[error.row].item) from None
        with Refusing("y") as at:
            for _, at.item, _, label in found if changes_schema or self._costs else ():
                if not self._new_classes and position_of(label["y"], learner.classes) is None:
                    known = listing(learner.classes)
                    raise InputError(f"{label['y']!r} is not one of the classes {known}")
                if look_measured([*self._session.answers.classes, label["y"]]):
                    warn(
                        "the labels look like amounts, but each becomes a class; for a number, "
                        "start a new model with --task regression"
                    )
                for costs in self._costs:
                    Costs.checked(costs, [label["y"]])
        return bool(changes_schema)
