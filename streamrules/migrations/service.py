"""Reading what the services of releases 1 and 2 saved, whose fields had places and no names."""

import uuid
from collections.abc import Iterator
from typing import Any

from streamrules.data.times import TimeScale
from streamrules.logs.horizon import HorizonMeter
from streamrules.logs.room import REQUEST, WaitingRoom, WaitingRow
from streamrules.serving.learning.files import Entry

_FORECAST = ("prediction", "spread", "usual", "latest")


def extra(saved: dict[str, Any]) -> dict[str, Any]:
    """Convert what a model file holds beside its model. `release_2` is for the next service."""
    if (old := saved.get("live")) is None:
        return saved
    rows, early = old.get("waiting", []), set(old.get("early", ()))
    details = old.get("details", [[0, 0.0, None, None, 1.0]] * len(rows))  # Release 1 kept none.
    room = WaitingRoom(meter=HorizonMeter(len(rows)))
    for number, ((key, x), (_, time, said, y, w)) in enumerate(zip(rows, details, strict=True)):
        time = room.scale.at(time) if key in early else None
        forecast = said and dict(zip(_FORECAST, said, strict=True))
        room.rows[number] = WaitingRow(number, x, str(key), time, y, None, w, REQUEST, forecast)
    most, delay, otherwise = old.get("policy", (100_000, 0, None))
    lag, had = old.get("lag", (0, 0, 0.0)), old.get("labelled", ())
    room.meter.horizon = round(lag[2]) or None  # Until it has been measured anew.
    service = {
        name: old[name] for name in ("lines", "monitor", "expired", "timed_out") if name in old
    }
    service |= {"session": old.get("session", uuid.uuid4().hex), "entries": old.get("entries", 0)}
    service |= {"stamp": "release 2", "learned": lag[0], "max_waiting": most}
    ids, labels = [str(key) for key, _ in had], [label for _, label in had]
    service["labelled"] = {"id": ids, "label": labels, "digest": [None] * len(had)}
    timing = {"delay": f"{round(delay * 1e6)}us", "otherwise": otherwise} if delay else {}
    service["release_2"] = {"timing": timing}
    if performance := service.get("monitor", {}).get("performance"):
        names = ("label", *_FORECAST)
        performance["outcomes"] = [
            dict(zip(names, o, strict=True)) for o in performance["outcomes"]
        ]
    return {"waiting": room.to_saved(), "service": service}


def entries(old: list[Any], scale: TimeScale) -> Iterator[Entry]:
    """Convert an entry of the journal. Its labels were learned in the order in which they came."""
    kind, seconds, items = old
    entry = {"kind": kind, "now": scale.at(seconds)}
    if kind != "learn":
        yield {**entry, "rows": [{"id": key, "x": x} for key, x, _ in items]}
    for key, x, y, w, _ in items if kind == "learn" else ():
        label = {"y": y, "w": w} | ({} if key is None else {"id": key})
        yield {**entry, "labels": [label | ({} if x is None else {"row": {"x": x}})]}
