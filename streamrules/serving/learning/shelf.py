"""The part of a session that is too large to hold in memory, or to save at each checkpoint.

A record on a shelf never changes: it is put there, and later taken off. Both are stamped with the
number of the next checkpoint, so that after a crash the shelf can go back to the last one, from
which the journal is replayed.
"""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from streamrules.serving.database import Database

BATCH = 200


class Record(NamedTuple):
    number: int
    id: str | None
    due: Any
    body: Any


class Shelf:
    """One table of records. Those that have been taken off are marked at the next `put`."""

    def __init__(self, database: Database, table: str, checkpoint: int) -> None:
        self._database, self._table, self._stamp = database, table, checkpoint + 1
        self._taken: set[int] = set()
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
        self.size = 0  # The checkpoint knows it, and to count would take long.
        self.first_due = self._first_due()

    @property
    def n_unmarked(self) -> int:
        return len(self._taken)

    @property
    def first_number(self) -> float:
        found = self._select("1 ORDER BY number", 1) if self.size else []
        return found[0][1] if found else math.inf

    def put(self, records: list[Record]) -> None:
        from pydantic_core import to_json  # Only `serve` fills a shelf, and it has this.

        with self._database.writing() as sql:
            marks = [(self._stamp, place) for place in self._taken]
            sql.executemany(f"UPDATE {self._table} SET gone = ? WHERE place = ?", marks)
            sql.executemany(
                f"INSERT INTO {self._table} VALUES (NULL, ?, ?, ?, ?, ?, NULL)",
                [(*own[:3], to_json(own.body), self._stamp) for own in records],
            )
        self._taken.clear()
        self.size += len(records)
        self.first_due = self._first_due()

    def find(self, key: str) -> Record | None:
        found = self._select("id = ?", 1, key) if self.size else []
        return self._record(found[0]) if found else None

    def take(self, key: str) -> list[Record]:
        return self._take(self._select("id = ?", 1, key)) if self.size else []

    def take_oldest(self, most: int = BATCH) -> list[Record]:
        return self._take(self._select("1 ORDER BY number", most))

    def take_first_due(self) -> list[Record]:
        found = self._take(self._select("due IS NOT NULL ORDER BY due, number", BATCH))
        self.first_due = self._first_due()
        return found

    def take_all(self) -> Iterator[Record]:
        found = self._select("1 ORDER BY number", math.inf)
        self.first_due = (math.inf, 0)
        return iter(self._take(found))

    def checkpointed(self) -> None:
        self._stamp += 1

    def sweep(self) -> None:
        """Delete some of the records that no crash can bring back."""
        old = f"SELECT place FROM {self._table} WHERE gone < ? LIMIT {5 * BATCH}"
        if places := self._database.sql.execute(old, [self._stamp]).fetchall():
            with self._database.writing() as sql:
                sql.executemany(f"DELETE FROM {self._table} WHERE place = ?", places)

    def _first_due(self) -> tuple[Any, int]:
        found = self._select("due IS NOT NULL ORDER BY due, number", 1)
        return (found[0][3], found[0][1]) if found else (math.inf, 0)

    def _select(self, condition: str, most: float, *values: Any) -> list[Any]:
        query = f"SELECT place, number, id, due, body FROM {self._table} WHERE gone IS NULL AND "
        found, cursor = [], self._database.sql.execute(query + condition, values)
        for row in cursor:
            if row[0] not in self._taken:
                found.append(row)
                if len(found) >= most:
                    break
        cursor.close()
        return found

    def _take(self, rows: Iterable[Any]) -> list[Record]:
        found = []
        for row in rows:
            self._taken.add(row[0])
            found.append(self._record(row))
        self.size -= len(found)
        return found

    def _record(self, row: Any) -> Record:
        return Record(row[1], row[2], row[3], json.loads(row[4]))
