"""A session on disk: its last checkpoint in the model file, and a journal of what came after.

A service that stops also keeps its waiting rows beside the model file, which may then be replaced.
Both files have one `stamp` until it is.
"""

import contextlib
import itertools
import json
import math
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from streamrules.base import modelfile
from streamrules.errors import InputError, warn
from streamrules.files import write_text
from streamrules.logs.room import EARLIER_MODEL, LOG, WaitingRoom, WaitingRow
from streamrules.serving.database import Database, reading

VERSION = 2
"""The layout of what a checkpoint holds as `service`."""
ENTRY_VERSION = 2
Entry = dict[str, Any]
"""What happened: its `kind` is `ask`, `learn`, `tick` or `watch`. See docs/model-files.md."""
_SHELVES = ("waiting", "labelled")
_TABLES = (*_SHELVES, "owner")
BATCH = 200
_BY_NUMBER, _BY_DUE_TIME = "1 ORDER BY number", "due IS NOT NULL ORDER BY due, number"


def journal_path(model: Path) -> Path:
    """Return where the journal of a model file is."""
    return Path(f"{model.resolve()}.journal")


def _open_journal(model: Path) -> Database:
    journal = Database(journal_path(model), like=model)
    with reading(journal.path):
        journal.sql.execute(
            "CREATE TABLE IF NOT EXISTS entries (number INTEGER PRIMARY KEY, session, entry)"
        )
    return journal


class ModelFiles:
    """A served model with its waiting `room`, its `journal`, and the `shelves` in that.

    `extra` is what the model's file holds beside it, and `saved` the service's part of that. The
    caller holds `sole_writer`.
    """

    def __init__(self, path: Path, model: Any, extra: dict[str, Any]) -> None:
        self.path, self.model = path, model
        extra = upgraded(extra)
        self.room = WaitingRoom.from_saved(extra.get("waiting"))
        self.saved = extra.get("service", {"session": uuid.uuid4().hex, "entries": 0})
        if self.saved.get("version", VERSION) > VERSION:
            raise InputError(f"{path} was served by a newer streamrules")
        if "release_2" in self.saved:  # Left by `upgraded`, perhaps in an earlier run.
            from streamrules.migrations import service

            service.restore_timing(model, self.saved.pop("release_2"))
        self.journal = _open_journal(path) if journal_path(path).exists() else None
        self.shelves: dict[str, Shelf] = {}
        left = self._open_shelves()
        if path.exists():
            _inherit(path, self.room, self.saved, left)

    def entries(self) -> Iterator[Entry]:
        """Yield the journal's entries after the checkpoint. It may be written to meanwhile."""
        if (journal := self.journal) is None:
            return
        others = "SELECT 1 FROM entries WHERE session <> ?"
        later = "SELECT number, entry FROM entries WHERE number > ? ORDER BY number LIMIT 100"
        with reading(journal.path):
            if journal.sql.execute(others, [self.saved["session"]]).fetchone():
                raise InputError(
                    f"{journal.path} holds labels for another model than {self.path}; put that "
                    "model back, or delete the journal to give them up"
                )
            while batch := journal.sql.execute(later, [self.saved["entries"]]).fetchall():
                for number, written in batch:
                    yield from self._read_entry(number, json.loads(written))

    def _read_entry(self, number: int, entry: Any) -> Iterable[Entry]:
        if number != self.saved["entries"] + 1:
            raise InputError(f"{self.path} is older than its journal; put the latest one back")
        self.saved["entries"] = number
        if isinstance(entry, list):
            from streamrules.migrations import service

            return service.entries(entry, self.room.scale)
        if entry["version"] > ENTRY_VERSION:
            raise InputError(f"{journal_path(self.path)} was written by a newer streamrules")
        return [entry]

    def start_journal(self) -> None:
        """Open the journal and its shelves. Save the model first, whose file mode it takes."""
        journal = self.journal = self.journal or _open_journal(self.path)
        if not self.shelves:
            with journal.writing() as sql:
                sql.executescript("".join(f"DROP TABLE IF EXISTS {t};" for t in _TABLES))
                sql.execute("CREATE TABLE owner (name, checkpoint)")
                sql.execute("INSERT INTO owner VALUES (?, 0)", [name := uuid.uuid4().hex])
            self.saved["shelves"] = {"name": name, "checkpoint": 0}
            self.shelves = {table: Shelf(journal, table, 0) for table in _SHELVES}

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
        numbered = enumerate(written, self.saved["entries"] + 1)
        rows = [(number, self.saved["session"], entry) for number, entry in numbered]
        with self.journal.writing() as sql:
            sql.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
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
        waiting_path(self.path).unlink(missing_ok=True)
        if self.journal:
            with self.journal.writing() as sql:
                sql.execute("DELETE FROM entries")
                if self.shelves:
                    sql.execute("UPDATE owner SET checkpoint = ?", [saved["shelves"]["checkpoint"]])

    def end_journal(self) -> None:
        """Remove the journal after a checkpoint, unless it still holds waiting rows."""
        if self.journal:
            self.journal.close()
            if not any(shelf.size for shelf in self.shelves.values()):
                self.journal.path.unlink(missing_ok=True)
        self.journal, self.shelves = None, {}

    def _open_shelves(self) -> list[WaitingRow]:
        """Open this model's shelves, or return the rows that another has left on them."""
        expected, journal, owner = self.saved.get("shelves", {}), self.journal, None
        with contextlib.suppress(sqlite3.OperationalError):  # A journal may have no shelves yet.
            owner = journal and journal.sql.execute("SELECT name, checkpoint FROM owner").fetchone()
        name, checkpoint = owner or ("", 0)
        if journal and name == expected.get("name") and checkpoint <= expected["checkpoint"]:
            for table in _SHELVES:
                size = expected.get(table, 0)
                self.shelves[table] = Shelf(journal, table, expected["checkpoint"], size)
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
        left = Shelf(journal, "waiting", checkpoint).take_all() if journal and owner else []
        if left and not waiting_path(self.path).exists():
            raise InputError(
                f"{journal_path(self.path)} holds rows that wait for another model than "
                f"{self.path}; put that model back, or delete the journal to give them up"
            )
        return [WaitingRow(**record.body) for record in left]


def upgraded(extra: dict[str, Any]) -> dict[str, Any]:
    """Return what a model file holds beside its model as `waiting` and `service`, in any format."""
    if extra.get("live") is None:
        return extra
    from streamrules.migrations import service

    return service.upgraded(extra["live"])


def waiting_path(model: Path) -> Path:
    """Return where a model file's waiting rows are kept apart."""
    return Path(f"{model.resolve()}.waiting")


def keep_apart(path: Path, room: WaitingRoom, service: dict[str, Any]) -> None:
    """Write the rows that came from requests beside the model file, if there are any."""
    served = WaitingRoom(scale=room.scale, clock=room.clock)
    served.hold_only(row for row in room.rows.values() if row.origin != LOG)
    if served.rows:
        names = {name: service[name] for name in ("session", "stamp")}
        write_text(waiting_path(path), json.dumps({**names, "waiting": served.to_saved()}))
    else:
        waiting_path(path).unlink(missing_ok=True)


def rescue_waiting_rows(path: Path) -> None:
    """Keep apart the waiting rows of a model file that is about to be written over."""
    if path.is_file() and not waiting_path(path).exists():
        with contextlib.suppress(InputError):  # It need not be a model.
            if "service" in (extra := upgraded(modelfile.read(path)[1])):
                keep_apart(path, WaitingRoom.from_saved(extra["waiting"]), extra["service"])


def refresh_waiting_rows(path: Path, room: WaitingRoom, service: dict[str, Any]) -> None:
    """Bring the rows that are kept apart up to date, if they are this very model's."""
    if (kept := _kept(path)) and kept["stamp"] == service.get("stamp"):
        keep_apart(path, room, service)


def _inherit(
    path: Path, room: WaitingRoom, service: dict[str, Any], shelved: list[WaitingRow]
) -> None:
    """Take over the rows that waited for the model that this one has replaced, if it has.

    If they were very many, most of them were left `shelved` in the journal.
    """
    if not (kept := _kept(path)) or kept["stamp"] == service.get("stamp"):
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
    if not (apart := waiting_path(path)).exists():
        return None
    try:
        kept = json.loads(apart.read_bytes())
        return {name: kept[name] for name in ("session", "stamp", "waiting")}
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{apart} is damaged; delete it to give up the rows in it") from None


class Record(NamedTuple):
    """A row or a label on a shelf, which finds it by number, id or due time. `body` is JSON."""

    number: int
    id: str | None
    due: float | None
    body: dict[str, Any]


class Shelf:
    """A table for what is too large to hold in memory, or to save at each checkpoint.

    A record never changes: it is put there, and later taken off. Both are stamped with the number
    of the next checkpoint, so that after a crash the shelf can go back to the last one.
    """

    def __init__(self, database: Database, table: str, checkpoint: int, size: int = 0) -> None:
        self._database, self._table, self.size = database, table, size
        self._stamp = checkpoint + 1
        self._taken: set[int] = set()  # Their places, which the next `put` marks as gone.
        with database.writing() as sql:
            sql.executescript(f"""
                CREATE TABLE IF NOT EXISTS {table} (
                    place INTEGER PRIMARY KEY, number, id, due, body, put, gone);
                CREATE INDEX IF NOT EXISTS {table}_number ON {table} (number) WHERE gone IS NULL;
                CREATE INDEX IF NOT EXISTS {table}_id ON {table} (id) WHERE gone IS NULL;
                CREATE INDEX IF NOT EXISTS {table}_due ON {table} (due, number)
                    WHERE gone IS NULL AND due IS NOT NULL;
                CREATE INDEX IF NOT EXISTS {table}_gone ON {table} (gone) WHERE gone IS NOT NULL;
            """)
            query = f"SELECT place FROM {table} WHERE put <= ? ORDER BY place DESC LIMIT 1"
            (last,) = sql.execute(query, [checkpoint]).fetchone() or (0,)
            sql.execute(f"DELETE FROM {table} WHERE place > ?", [last])
            sql.execute(f"UPDATE {table} SET gone = NULL WHERE gone > ?", [checkpoint])
        self.first_due = self._first_due()  # The time and the number of that record.

    @property
    def n_unmarked(self) -> int:
        """The number of records that have been taken off since the last `put`."""
        return len(self._taken)

    @property
    def first_number(self) -> float:
        records = self._select(_BY_NUMBER, 1) if self.size else {}
        return min((record.number for record in records.values()), default=math.inf)

    def put(self, records: list[Record]) -> None:
        """Add records, and mark those that have been taken off."""
        from pydantic_core import to_json  # Only `serve` fills a shelf, and it has this.

        with self._database.writing() as sql:
            marks = [(self._stamp, place) for place in self._taken]
            sql.executemany(f"UPDATE {self._table} SET gone = ? WHERE place = ?", marks)
            sql.executemany(
                f"INSERT INTO {self._table} VALUES (NULL, ?, ?, ?, ?, ?, NULL)",
                [(r.number, r.id, r.due, to_json(r.body), self._stamp) for r in records],
            )
        self._taken.clear()
        self.size += len(records)
        self.first_due = self._first_due()

    def find(self, row_id: str) -> Record | None:
        """Return the record with this id, and leave it there."""
        return next(iter(self._select("id = ?", 1, row_id).values()), None) if self.size else None

    def take(self, row_id: str) -> list[Record]:
        """Take off the record with this id, if there is one."""
        return self._take("id = ?", 1, row_id) if self.size else []

    def take_oldest(self, most: int = BATCH) -> list[Record]:
        """Take off the records with the lowest numbers."""
        return self._take(_BY_NUMBER, most)

    def take_first_due(self) -> list[Record]:
        """Take off a batch of the records that are due first."""
        records = self._take(_BY_DUE_TIME, BATCH)
        self.first_due = self._first_due()
        return records

    def take_all(self) -> list[Record]:
        """Take off all the records, in order of number."""
        self.first_due = (math.inf, 0)
        return self._take(_BY_NUMBER, None)

    def checkpointed(self) -> None:
        """Note that a checkpoint has been saved, so that changes now belong to the next."""
        self._stamp += 1

    def sweep(self) -> None:
        """Delete some of the records that no crash can bring back."""
        query = f"SELECT place FROM {self._table} WHERE gone < ? LIMIT {5 * BATCH}"
        if places := self._database.sql.execute(query, [self._stamp]).fetchall():
            with self._database.writing() as sql:
                sql.executemany(f"DELETE FROM {self._table} WHERE place = ?", places)

    def _first_due(self) -> tuple[Any, int]:
        records = self._select(_BY_DUE_TIME, 1).values()
        return min(((record.due, record.number) for record in records), default=(math.inf, 0))

    def _select(self, condition: str, most: int | None, *values: str) -> dict[int, Record]:
        """Return records that have not been taken off, by their places."""
        query = f"SELECT place, number, id, due, body FROM {self._table} WHERE gone IS NULL AND "
        with contextlib.closing(self._database.sql.execute(query + condition, values)) as cursor:
            rows = itertools.islice((row for row in cursor if row[0] not in self._taken), most)
            return {
                place: Record(number, row_id, due, json.loads(body))
                for place, number, row_id, due, body in rows
            }

    def _take(self, condition: str, most: int | None, *values: str) -> list[Record]:
        records = self._select(condition, most, *values)
        self._taken.update(records)
        self.size -= len(records)
        return list(records.values())
