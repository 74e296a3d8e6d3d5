"""The journal: what has happened to a session since its last checkpoint, in SQLite."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from streamrules.errors import InputError

VERSION = 2
Entry = dict[str, Any]
"""What happened: its `kind` is `ask`, `learn` or `tick`. docs/model-files.md has the fields."""


def path_for(model: Path) -> Path:
    return Path(f"{model.resolve()}.journal")


class Journal:
    """Numbered entries, each marked with the session that it belongs to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = FULL")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS entries (number INTEGER PRIMARY KEY, session, entry)"
            )

    def entries_after(self, number: int) -> Iterator[tuple[int, str, bytes]]:
        with self._reading():
            query = "SELECT * FROM entries WHERE number > ? ORDER BY number"
            yield from self._database.execute(query, [number])

    def sessions(self) -> set[str]:
        with self._reading():
            return {
                name for (name,) in self._database.execute("SELECT DISTINCT session FROM entries")
            }

    def append(self, first: int, session: str, entries: Sequence[bytes]) -> None:
        """Write entries, all or none. They are on the disk when this returns."""
        rows = [(number, session, entry) for number, entry in enumerate(entries, first)]
        with self._writing():
            self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def trim(self) -> None:
        """Forget all entries. Their room is used again."""
        with self._writing():
            self._database.execute("DELETE FROM entries")

    def remove(self) -> None:
        self._database.close()
        self.path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot use the journal {self.path}: {error}") from None

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._database:
                yield
        except sqlite3.DatabaseError as error:
            raise OSError(f"cannot write the journal: {error}") from None
