"""The journal: what has happened to a session since its last checkpoint, in SQLite."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from streamrules.serving.database import Database, reading

VERSION = 2
Entry = dict[str, Any]
"""What happened: its `kind` is `ask`, `learn`, `tick` or `watch`. See docs/model-files.md."""


def path_for(model: Path) -> Path:
    return Path(f"{model.resolve()}.journal")


class Journal:
    """Numbered entries, each marked with the session that it belongs to."""

    def __init__(self, model: Path) -> None:
        self.path = path_for(model)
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
