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
from streamrules.serving.database import Database, reading
from streamrules.serving.learning import replacing
from streamrules.serving.learning.shelf import Shelf

VERSION = 2
"""The layout of what a checkpoint holds as `service`."""
ENTRY_VERSION = 2
Entry = dict[str, Any]
"""What happened: its `kind` is `ask`, `learn`, `tick` or `watch`. See docs/model-files.md."""
_SHELVES = ("waiting", "labelled")


def journal_path(model: Path) -> Path:
    """Return where the journal of a model file is."""
    return Path(f"{model.resolve()}.journal")


class Journal:
    """An SQLite file of numbered entries, each marked with the session that it belongs to."""

    def __init__(self, model: Path) -> None:
        self.path = journal_path(model)
        self.database = Database(self.path, like=model)
        with reading(self.path):
            self.database.sql.execute(
                "CREATE TABLE IF NOT EXISTS entries (number INTEGER PRIMARY KEY, session, entry)"
            )

    def entries_after(self, number: int) -> Iterator[tuple[int, str, bytes]]:
        """Yield each later number, session and entry. The file may be written to meanwhile."""
        query = "SELECT * FROM entries WHERE number > ? ORDER BY number LIMIT 100"
        with reading(self.path):
            while batch := self.database.sql.execute(query, [number]).fetchall():
                number = batch[-1][0]
                yield from batch

    def sessions(self) -> set[str]:
        """Return the sessions that have entries."""
        with reading(self.path):
            rows = self.database.sql.execute("SELECT DISTINCT session FROM entries")
            return {name for (name,) in rows}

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
        """Close the file and delete it."""
        self.database.close()
        self.path.unlink(missing_ok=True)


class ModelFiles:
    """A served model with its waiting `room`, its `journal`, and the `shelves` in that.

    `extra` is what the model's file holds beside it, and `saved` the service's part of that. The
    caller holds `sole_writer`.
    """

    def __init__(self, path: Path, model: Any, extra: dict[str, Any]) -> None:
        self.path, self.model = path, model
        extra = replacing.upgraded(extra)
        self.room = WaitingRoom.from_saved(extra.get("waiting"))
        self.saved = extra.get("service", {"session": uuid.uuid4().hex, "entries": 0})
        if self.saved.get("version", VERSION) > VERSION:
            raise InputError(f"{path} was served by a newer streamrules")
        if "release_2" in self.saved:  # Left by `upgraded`, perhaps in an earlier run.
            from streamrules.migrations import service

            service.restore_timing(model, self.saved.pop("release_2"))
        self.journal = Journal(path) if journal_path(path).exists() else None
        self.shelves: dict[str, Shelf] = {}
        left = self._open_shelves()
        if path.exists():
            replacing.inherit(path, self.room, self.saved, left)

    def entries(self) -> Iterator[Entry]:
        """Yield the entries that came after the checkpoint."""
        if self.journal is None:
            return
        if self.journal.sessions() - {self.saved["session"]}:
            raise InputError(
                f"{self.journal.path} holds labels for another model than {self.path}; put that "
                "model back, or delete the journal to give them up"
            )
        for number, _, written in self.journal.entries_after(self.saved["entries"]):
            if number != self.saved["entries"] + 1:
                raise InputError(f"{self.path} is older than its journal; put the latest one back")
            self.saved["entries"] = number
            entry = json.loads(written)
            if isinstance(entry, list):
                from streamrules.migrations import service

                yield from service.entries(entry, self.room.scale)
            elif entry["version"] > ENTRY_VERSION:
                raise InputError(f"{self.journal.path} was written by a newer streamrules")
            else:
                yield entry

    def start_journal(self) -> None:
        """Open the journal and its shelves. Save the model first, whose file mode it takes."""
        self.journal = self.journal or Journal(self.path)
        if not self.shelves:
            database, name = self.journal.database, uuid.uuid4().hex
            with database.writing() as sql:
                tables = (*_SHELVES, "owner")
                sql.executescript("".join(f"DROP TABLE IF EXISTS {table};" for table in tables))
                sql.execute("CREATE TABLE owner (name, checkpoint)")
                sql.execute("INSERT INTO owner VALUES (?, 0)", [name])
            self.saved["shelves"] = {"name": name, "checkpoint": 0}
            self.shelves = {table: Shelf(database, table, 0) for table in _SHELVES}

    def sweep(self) -> None:
        """Delete some of the records on the shelves that are no longer needed."""
        for shelf in self.shelves.values():
            shelf.sweep()

    def append(self, entries: Sequence[Entry]) -> int:
        """Put entries on the disk, all or none, if there is a journal. Return their bytes."""
        if self.journal is None or not entries:
            return 0
        from pydantic_core import to_json  # Only `serve` has a journal, and it has this too.

        written = [to_json({"version": ENTRY_VERSION, **entry}) for entry in entries]
        self.journal.append(self.saved["entries"] + 1, self.saved["session"], written)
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
        if self.journal:
            self.journal.trim()
        if self.journal and self.shelves:
            with self.journal.database.writing() as sql:
                sql.execute("UPDATE owner SET checkpoint = ?", [saved["shelves"]["checkpoint"]])

    def end_journal(self) -> None:
        """Remove the journal after a checkpoint, unless it still holds waiting rows."""
        if self.journal and any(shelf.size for shelf in self.shelves.values()):
            self.journal.database.close()
        elif self.journal:
            self.journal.remove()
        self.journal, self.shelves = None, {}

    def _open_shelves(self) -> list[WaitingRow]:
        """Open this model's shelves, or return the rows that another has left on them."""
        expected, owner = self.saved.get("shelves", {}), None
        if self.journal:
            database = self.journal.database
            with contextlib.suppress(sqlite3.OperationalError):  # It may have no shelves yet.
                owner = database.sql.execute("SELECT name, checkpoint FROM owner").fetchone()
        name, checkpoint = owner or (None, 0)
        if owner and name == expected.get("name") and checkpoint <= expected["checkpoint"]:
            for table in _SHELVES:
                size = expected.get(table, 0)
                self.shelves[table] = Shelf(database, table, expected["checkpoint"], size)
            return []
        if expected.get("waiting") and not owner:
            raise InputError(
                f"{expected['waiting']:,} of the rows that wait for {self.path} are in its "
                "journal, which is not there; put it back, and make copies with "
                "`streamrules backup`"
            )
        if self.saved.get("running") and not self.journal:
            warn(
                f"{self.path} was copied from a running service without its journal, so it lacks "
                "the latest labels; make copies with `streamrules backup`"
            )
        self.saved.pop("shelves", None)
        left = Shelf(database, "waiting", checkpoint).take_all() if owner else []
        if left and not replacing.path_for(self.path).exists():
            raise InputError(
                f"{database.path} holds rows that wait for another model than {self.path}; put "
                "that model back, or delete the journal to give them up"
            )
        return [WaitingRow(**record.body) for record in left]
