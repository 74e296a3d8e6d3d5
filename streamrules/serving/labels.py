"""Checking the labels of a request in full, and writing them as an entry."""

import zlib
from typing import Any, NamedTuple

from streamrules.base.inspection import layers
from streamrules.data.meaning import position_of, same
from streamrules.data.values import Row
from streamrules.errors import InputError, LabelError, RowError, listing, warn
from streamrules.logs.room import REQUEST, WaitingRow
from streamrules.rules import Costs
from streamrules.serving.intake import Plan, RowIntake
from streamrules.serving.learning.session import SLICE, Session
from streamrules.serving.messages import Fault, FieldError, Message, Refusing
from streamrules.serving.results import CORRECTED, RECORDED, REPEATED, refusal, result
from streamrules.streams.targets import look_measured
from streamrules.wrappers.costs import CostSensitive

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
