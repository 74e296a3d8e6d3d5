"""Reading what the services of releases 1 and 2 saved, whose fields had places and no names."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from streamrules.base.inspection import innermost
from streamrules.data.times import TimeScale
from streamrules.logs.room import REQUEST, HorizonMeter, WaitingRoom, WaitingRow

_FORECAST = ("prediction", "spread", "usual", "latest")
_UNCHANGED = ("lines", "monitor", "expired", "timed_out")


def upgraded(extra: dict[str, Any]) -> dict[str, Any]:
    """Convert anything that a file held as `live` to release 3's `waiting` and `service`.

    The service's delay was no part of the recipe. It waits in `release_2` for `restore_timing`.
    """
    if (live := extra.get("live")) is None:
        return extra
    room = _room(live)
    max_waiting, delay, otherwise = live.get("policy", (100_000, 0, None))
    n_learned, _, horizon = live.get("lag", (0, 0, 0.0))
    room.meter.horizon = round(horizon) or None  # Until it has been measured anew.
    labelled = live.get("labelled", ())
    timing = {"delay": f"{round(delay * 1e6)}us", "otherwise": otherwise} if delay else {}
    service: dict[str, Any] = {name: live[name] for name in _UNCHANGED if name in live}
    service |= {
        "session": live.get("session", uuid.uuid4().hex),
        "entries": live.get("entries", 0),
        "stamp": "release 2",
        "learned": n_learned,
        "max_waiting": max_waiting,
        "labelled": {
            "id": [str(row_id) for row_id, _ in labelled],
            "label": [label for _, label in labelled],
            "digest": [None] * len(labelled),
        },
        "release_2": {"timing": timing},
    }
    if performance := service.get("monitor", {}).get("performance"):
        performance["outcomes"] = [
            dict(zip(("label", *_FORECAST), fields, strict=True))
            for fields in performance["outcomes"]
        ]
    return {"waiting": room.to_saved(), "service": service}


def _room(live: dict[str, Any]) -> WaitingRoom:
    rows, delayed = live.get("waiting", []), set(live.get("early", ()))
    details = live.get("details", [[0, 0.0, None, None, 1.0]] * len(rows))  # Release 1 kept none.
    room = WaitingRoom(meter=HorizonMeter(len(rows)))
    for number, ((row_id, x), detail) in enumerate(zip(rows, details, strict=True)):
        _, seconds, said, label, weight = detail
        time = room.scale.at(seconds) if row_id in delayed else None
        forecast = said and dict(zip(_FORECAST, said, strict=True))
        row = WaitingRow(number, x, str(row_id), time, label, None, weight, REQUEST, forecast)
        room.rows[number] = row
    return room


def restore_timing(model: Any, release_2: dict[str, Any]) -> None:
    """Put the old service's delay in the model's recipe, by which its journal is replayed."""
    learner = innermost(model)
    given = {name: value for name, value in release_2["timing"].items() if value is not None}
    learner.recipe = replace(learner.recipe, **given)


def entries(old_entry: list[Any], scale: TimeScale) -> Iterator[dict[str, Any]]:
    """Convert an entry of the journal. Its labels were learned in the order in which they came."""
    kind, seconds, items = old_entry
    entry = {"kind": kind, "now": scale.at(seconds)}
    if kind != "learn":
        yield {**entry, "rows": [{"id": row_id, "x": x} for row_id, x, _ in items]}
        return
    for row_id, x, y, weight, _ in items:
        label = {"y": y, "w": weight} | ({} if row_id is None else {"id": row_id})
        yield {**entry, "labels": [label | ({} if x is None else {"row": {"x": x}})]}
