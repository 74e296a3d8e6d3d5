"""A session on disk: its last checkpoint in the model file, and a journal of what came after."""

import contextlib
import json
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from streamrules.base import modelfile
from streamrules.errors import InputError, warn
from streamrules.logs.room import WaitingRoom, WaitingRow
from streamrules.migrations import service
from streamrules.serving.database import Database, reading
from streamrules.serving.learning import replacing
from streamrules.serving.learning.shelf import Shelf

ENTRY_VERSION = 2
Entry = dict[str, Any]
"""What happened: its `kind` is `ask`, `learn`, `tick` or `watch`. See docs/model-files.md."""


def journal_path(model: Path) -> Path:
    return Path(f"{model.resolve()}.journal")


class Journal:
    """Numbered entries, each marked with the session that it belongs to."""

    def __init__(self, model: Path) -> None:
        self.path = journal_path(model)
        self.database = Database(self.path, like=model)
        with reading(self.path):
            self.database.sql.execute(
                "CREATE TABLE IF NOT EXISTS entries (number INTEGER PRIMARY KEY, session, entry)"
            )

    def entries_after(self, number: int) -> Iterator[tuple[int, str, bytes]]:
        """Yield them in batches, so that the database may be written to meanwhile."""
        query = "SELECT * FROM entries WHERE number > ? ORDER BY number LIMIT 100"
        with reading(self.path):
            while batch := self.database.sql.execute(query, [number]).fetchall():
                number = batch[-1][0]
                yield from batch

    def sessions(self) -> set[str]:
        with reading(self.path):
            found = self.database.sql.execute("SELECT DISTINCT session FROM entries")
            return {name for (name,) in found}

    def append(self, first: int, session: str, entries: Sequence[bytes]) -> None:
        """Write entries, all or none. They are on the disk when this returns."""
        rows = [(number, session, entry) for number, entry in enumerate(entries, first)]
        with self.database.writing() as sql:
            sql.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def trim(self) -> None:
        """Forget all entries. Their room is used again."""
        with self.database.writing() as sql:
            sql.execute("DELETE FROM entries")

    def remove(self) -> None:
        self.database.close()
        self.path.unlink(missing_ok=True)


VERSION = 2
_SHELVES = ("waiting", "labelled")
_TABLES = (*_SHELVES, "owner")


class ModelFiles:
    """What is kept beside a model. `extra` is from its file. The caller holds `sole_writer`."""

    def __init__(self, path: Path, model: Any, extra: dict[str, Any]) -> None:
        self.path, self.model, extra = path, model, service.extra(extra)
        self.room = WaitingRoom.from_saved(extra.get("waiting"))
        self.saved = extra.get("service", {"session": uuid.uuid4().hex, "entries": 0})
        if self.saved.get("version", VERSION) > VERSION:
            raise InputError(f"{path} was served by a newer streamrules")
        self._journal = Journal(path) if journal_path(path).exists() else None
        self.shelves: dict[str, Shelf] = {}
        left = self._open_shelves()
        if path.exists():
            replacing.inherit(path, self.room, self.saved, left)

    def entries(self) -> Iterator[Entry]:
        """Yield the entries that came after the checkpoint."""
        if self._journal is None:
            return
        if self._journal.sessions() - {self.saved["session"]}:
            raise InputError(
                f"{self._journal.path} holds labels for another model than {self.path}; put that "
                "model back, or delete the journal to give them up"
            )
        for number, _, written in self._journal.entries_after(self.saved["entries"]):
            if number != self.saved["entries"] + 1:
                raise InputError(f"{self.path} is older than its journal; put the latest one back")
            self.saved["entries"], entry = number, json.loads(written)
            if isinstance(entry, list):
                yield from service.entries(entry, self.room.scale)
            elif entry["version"] > ENTRY_VERSION:
                raise InputError(f"{self._journal.path} was written by a newer streamrules")
            else:
                yield entry

    def start_journal(self) -> None:
        """Call this after a checkpoint, so that the journal has a file to take its mode from."""
        self._journal = self._journal or Journal(self.path)
        if not self.shelves:
            with self._journal.database.writing() as sql:
                sql.executescript("".join(f"DROP TABLE IF EXISTS {own};" for own in _TABLES))
                sql.execute("CREATE TABLE owner (name, checkpoint)")
                sql.execute("INSERT INTO owner VALUES (?, 0)", [name := uuid.uuid4().hex])
            self.saved["shelves"] = {"name": name, "checkpoint": 0}
            self.shelves = {own: Shelf(self._journal.database, own, 0) for own in _SHELVES}

    def sweep(self) -> None:
        for shelf in self.shelves.values():
            shelf.sweep()

    def append(self, entries: Sequence[Entry]) -> int:
        """Put entries on the disk, all or none, if there is a journal. Return their bytes."""
        if self._journal is None or not entries:
            return 0
        from pydantic_core import to_json  # Only `serve` has a journal, and it has this too.

        written = [to_json({"version": ENTRY_VERSION, **entry}) for entry in entries]
        self._journal.append(self.saved["entries"] + 1, self.saved["session"], written)
        self.saved["entries"] += len(entries)
        return sum(map(len, written))

    def checkpoint(self, **state: Any) -> None:
        """Save the model, the waiting rows and this state, which makes the entries needless."""
        saved = self.saved | state | {"version": VERSION, "stamp": uuid.uuid4().hex}
        if not self.shelves:
            saved.pop("shelves", None)
        else:
            sizes = {name: shelf.size for name, shelf in self.shelves.items()}
            saved["shelves"] = {**saved["shelves"], **sizes}
            saved["shelves"]["checkpoint"] += 1
        modelfile.write(self.path, self.model, {"waiting": self.room.to_saved(), "service": saved})
        self.saved = saved
        for shelf in self.shelves.values():
            shelf.checkpointed()
        replacing.path_for(self.path).unlink(missing_ok=True)
        if self._journal:
            self._journal.trim()
        if self._journal and self.shelves:
            with self._journal.database.writing() as sql:
                sql.execute("UPDATE owner SET checkpoint = ?", [saved["shelves"]["checkpoint"]])

    def end_journal(self) -> None:
        """Remove the journal after a checkpoint, unless it still holds waiting rows."""
        if self._journal and any(shelf.size for shelf in self.shelves.values()):
            self._journal.database.close()
        elif self._journal:
            self._journal.remove()
        self._journal, self.shelves = None, {}

    def _open_shelves(self) -> list[WaitingRow]:
        """Open this model's shelves, or return the rows that another has left on them."""
        own, owner = self.saved.get("shelves", {}), None
        if self._journal:
            database = self._journal.database
            with contextlib.suppress(sqlite3.OperationalError):  # Release 2 had no shelves.
                owner = database.sql.execute("SELECT name, checkpoint FROM owner").fetchone()
        if owner and owner[0] == own.get("name") and owner[1] <= own["checkpoint"]:
            for name in _SHELVES:
                self.shelves[name] = Shelf(database, name, own["checkpoint"])
                self.shelves[name].size = own.get(name, 0)
            return []
        if own.get("waiting") and not owner:
            raise InputError(
                f"{own['waiting']:,} of the rows that wait for {self.path} are in its journal, "
                "which is not there; put it back, and make copies with `streamrules backup`"
            )
        if self.saved.get("running") and not self._journal:
            warn(
                f"{self.path} was copied from a running service without its journal, so it lacks "
                "the latest labels; make copies with `streamrules backup`"
            )
        self.saved.pop("shelves", None)
        left = list(Shelf(database, "waiting", owner[1]).take_all()) if owner else []
        if left and not replacing.path_for(self.path).exists():
            raise InputError(
                f"{database.path} holds rows that wait for another model than {self.path}; put "
                "that model back, or delete the journal to give them up"
            )
        return [WaitingRow(**record.body) for record in left]
