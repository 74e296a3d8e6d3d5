"""Checking the rows of a request in full, and writing them as an entry, before anything changes."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from streamrules.data.block import checked_weights
from streamrules.data.meaning import MissingCodes, as_key, plain, quantity
from streamrules.data.values import Row
from streamrules.errors import InputError, listing, recording, warn
from streamrules.logs import features
from streamrules.logs.recipe import Recipe, calendar_names
from streamrules.logs.room import REQUEST, WaitingRow
from streamrules.logs.rowwise import same_features
from streamrules.logs.times import TimeReader
from streamrules.serving.answering import Answerer
from streamrules.serving.clock import LEAP, Doubts
from streamrules.serving.learning.journal import Entry
from streamrules.serving.learning.session import SLICE, Session
from streamrules.serving.messages import Fault, FieldError, Message, Refusing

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
