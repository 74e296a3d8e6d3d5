"""Keeping a stopped service's waiting rows beside its model file, which may then be replaced.

The model file has them too, so that it is whole by itself. Both have one `stamp`, until the model
file is replaced.
"""

import contextlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamrules.base import modelfile
from streamrules.errors import InputError, warn
from streamrules.files import write_text
from streamrules.logs.room import EARLIER_MODEL, LOG, WaitingRoom, WaitingRow


def upgraded(extra: dict[str, Any]) -> dict[str, Any]:
    """Return what a model file holds beside its model as `waiting` and `service`, in any format."""
    if extra.get("live") is None:
        return extra
    from streamrules.migrations import service

    return service.upgraded(extra["live"])


def path_for(model: Path) -> Path:
    """Return where a model file's waiting rows are kept apart."""
    return Path(f"{model.resolve()}.waiting")


def keep_apart(path: Path, room: WaitingRoom, service: dict[str, Any]) -> None:
    """Write the rows that came from requests beside the model file, if there are any."""
    served = WaitingRoom(scale=room.scale, clock=room.clock)
    served.hold_only(row for row in room.rows.values() if row.origin != LOG)
    if served.rows:
        names = {name: service[name] for name in ("session", "stamp")}
        write_text(path_for(path), json.dumps({**names, "waiting": served.to_saved()}))
    else:
        path_for(path).unlink(missing_ok=True)


def rescue(path: Path) -> None:
    """Keep apart the waiting rows of a model file that is about to be written over."""
    if path.is_file() and not path_for(path).exists():
        with contextlib.suppress(InputError):  # It need not be a model.
            extra = upgraded(modelfile.read(path)[1])
            if "service" in extra:
                keep_apart(path, WaitingRoom.from_saved(extra["waiting"]), extra["service"])


def refresh(path: Path, room: WaitingRoom, service: dict[str, Any]) -> None:
    """Bring the rows that are kept apart up to date, if they are this very model's."""
    if (kept := _kept(path)) and kept["stamp"] == service.get("stamp"):
        keep_apart(path, room, service)


def inherit(
    path: Path, room: WaitingRoom, service: dict[str, Any], shelved: list[WaitingRow]
) -> None:
    """Take over the rows that waited for the model that this one has replaced, if it has.

    If they were very many, most of them were left `shelved` in the journal.
    """
    kept = _kept(path)
    if kept is None or kept["stamp"] == service.get("stamp"):
        return
    earlier = WaitingRoom.from_saved(kept["waiting"])
    earlier.hold_only([*earlier.rows.values(), *shelved])
    earlier.rescale(room.scale)
    ids = {row.id for row in earlier.rows.values()} - {None}
    rows = [row for row in room.rows.values() if row.id not in ids]
    if kept["session"] == service["session"]:  # An older copy: its other requests have had labels.
        rows = [row for row in rows if row.origin == LOG]
    for row in earlier.rows.values():
        rows.append(replace(row, number=room.meter.rows, origin=EARLIER_MODEL))
        room.meter.ask()
    room.hold_only(rows)
    room.clock = earlier.clock
    warn(f"{path} has been replaced, and takes over {len(earlier.rows):,} waiting rows")


def _kept(path: Path) -> dict[str, Any] | None:
    if not (apart := path_for(path)).exists():
        return None
    try:
        kept = json.loads(apart.read_bytes())
        return {name: kept[name] for name in ("session", "stamp", "waiting")}
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{apart} is damaged; delete it to give up the rows in it") from None
