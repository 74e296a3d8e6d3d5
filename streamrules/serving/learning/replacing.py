"""Keeping a stopped service's waiting rows beside its model file, which may then be replaced.

The file has them too, so that it is whole by itself. A `stamp` in both tells if it is still there.
"""

import contextlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamrules.base import modelfile
from streamrules.errors import InputError, warn
from streamrules.files import write_text
from streamrules.logs.room import EARLIER_MODEL, LOG, WaitingRoom
from streamrules.migrations import service as upgrading


def path_for(model: Path) -> Path:
    return Path(f"{model.resolve()}.waiting")


def keep_apart(path: Path, room: WaitingRoom, service: dict[str, Any]) -> None:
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
            if "service" in (extra := upgrading.extra(modelfile.read(path)[1])):
                keep_apart(path, WaitingRoom.from_saved(extra["waiting"]), extra["service"])


def refresh(path: Path, room: WaitingRoom, service: dict[str, Any]) -> None:
    """Bring the rows that are kept apart up to date, if they are this very model's."""
    if (kept := _kept(path)) and kept["stamp"] == service.get("stamp"):
        keep_apart(path, room, service)


def inherit(path: Path, room: WaitingRoom, service: dict[str, Any], shelved: list[Any]) -> None:
    """Take over the rows that waited for the model that this one has replaced, if it has.

    If they were very many, most of them were left `shelved` in the journal.
    """
    if not (kept := _kept(path)) or kept["stamp"] == service.get("stamp"):
        return
    earlier, gone_back = (
        WaitingRoom.from_saved(kept["waiting"]),
        kept["session"] == service["session"],
    )
    earlier.hold_only([*earlier.rows.values(), *shelved])
    earlier.rescale(room.scale)
    ids = {row.id for row in earlier.rows.values()} - {None}
    # Of an older copy's own rows, those that no longer wait have had their labels.
    rows = [r for r in room.rows.values() if r.id not in ids and (r.origin == LOG or not gone_back)]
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
