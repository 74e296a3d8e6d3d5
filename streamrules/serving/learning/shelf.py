"""The part of a session that is too large to hold in memory, or to save at each checkpoint.

A record on a shelf never changes: it is put there, and later taken off. Both are stamped with the
number of the next checkpoint, so that after a crash the shelf can go back to the last one, from
which the journal is replayed.
"""

import contextlib
import itertools
import json
import math
from typing import Any, NamedTuple

from streamrules.serving.database import Database

BATCH = 200
_BY_NUMBER, _BY_DUE_TIME = "1 ORDER BY number", "due IS NOT NULL ORDER BY due, number"


class Record(NamedTuple):
    """A row or a label on a shelf, which finds it by number, id or due time. `body` is JSON."""

    number: int
    id: str | None
    due: float | None
    body: dict[str, Any]


class Shelf:
    """One table of records, as it was at a checkpoint, which knows its `size`.

    `first_due` is the due time and the number of the record that is due first.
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
        self.first_due = self._first_due()

    @property
    def n_unmarked(self) -> int:
        """The number of records that have been taken off since the last `put`."""
        return len(self._taken)

    @property
    def first_number(self) -> float:
        """The lowest number of a record, or infinity."""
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
