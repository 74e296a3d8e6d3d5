"""An SQLite file that survives a power cut, and that knows when a copy of it lacks a part."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from streamrules.errors import InputError
from streamrules.files import replacing

_LARGEST_LOG = 4 * 2**20
_WHOLE, _PARTIAL = 0, 1


def is_database(path: Path) -> bool:
    """Tell whether a path is an SQLite file."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


class Database:
    """The one connection that writes. A new file may be read by whoever may read `like`.

    The latest commits are in a log, FILE-wal. The file itself is marked as partial, and only the
    log clears that mark. So a copy of an open file that lacks its log is refused.
    """

    def __init__(self, path: Path, like: Path | None = None) -> None:
        self.path, self._log = path, _log_of(path)
        self._settled_size = 0
        if not path.exists():
            path.touch(0o600)
            if like and like.exists():
                path.chmod(like.stat().st_mode & 0o666 | 0o600)
        had_log = self._log.exists()
        with reading(path):
            self.sql = sqlite3.connect(path, timeout=1, check_same_thread=False)
            _check_whole(self.sql, path, had_log)
            for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
                self.sql.execute(f"PRAGMA {setting}")
            self.sql.execute("PRAGMA wal_autocheckpoint = 0")
            self.sql.execute(f"PRAGMA journal_size_limit = {_LARGEST_LOG}")
            self._checkpoint()

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Change all or nothing. The changes are on the disk when the block has ended."""
        try:
            with self.sql:
                yield self.sql
        except sqlite3.DatabaseError as error:
            raise OSError(f"cannot write {self.path.name}: {error}") from None
        with contextlib.suppress(OSError, sqlite3.DatabaseError):  # The log can go on growing.
            if self._log.stat().st_size > max(self._settled_size, _LARGEST_LOG):
                self._checkpoint()

    def close(self) -> None:
        self.sql.close()

    def _checkpoint(self) -> None:
        """Move the log into the file. A reader may hold part of it back, so note how far it got."""
        self.sql.execute(f"PRAGMA user_version = {_PARTIAL}")
        _, n_logged, n_moved = self.sql.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        self.sql.execute(f"PRAGMA user_version = {_WHOLE}")
        size = self._log.stat().st_size
        is_held_back = n_moved < n_logged or size > _LARGEST_LOG
        self._settled_size = size + _LARGEST_LOG if is_held_back else size


@contextlib.contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """Read a database as it is at one moment, whether or not a service is writing to it."""
    had_log = _log_of(path).exists()
    # With no log there is no writer, and a reader that may write tidies up after itself.
    mode = "ro" if had_log or not os.access(path, os.W_OK) else "rw"
    with reading(path):
        sql = sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True)
        with contextlib.closing(sql):
            sql.execute("BEGIN")
            _check_whole(sql, path, had_log)
            yield sql


def copy(path: Path, output: Path) -> None:
    """Copy a database, which may be in use, into one whole file."""
    with snapshot(path) as sql, replacing(output) as draft:
        draft.touch(path.stat().st_mode & 0o666 | 0o600)
        write_copy(sql, draft)


def write_copy(sql: sqlite3.Connection, path: Path) -> None:
    """Write what a connection sees as a new file that needs no log."""
    with contextlib.closing(sqlite3.connect(path)) as target:
        sql.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")
        target.execute(f"PRAGMA user_version = {_WHOLE}")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into one that names the file."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise InputError(f"cannot use {path}: {error}") from None


def _log_of(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def _check_whole(sql: sqlite3.Connection, path: Path, had_log: bool) -> None:
    if sql.execute("PRAGMA user_version").fetchone()[0] == _PARTIAL and not had_log:
        sql.close()
        raise InputError(
            f"{path} lacks its latest changes, which were in {path.name}-wal; put that file "
            "beside it, and make copies with `streamrules backup`"
        )
