"""The service's database, an SQLite file. No other module knows which kind of database it is."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from streamrules.errors import InputError
from streamrules.files import replacing

_LARGEST_LOG = 4 * 2**20
_WHOLE, _PARTIAL = 0, 1
_VALUES_AT_ONCE = 500
_SETTINGS = (
    *("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"),
    *("wal_autocheckpoint = 0", f"journal_size_limit = {_LARGEST_LOG}"),
)
_Values = Sequence[object] | Mapping[str, object]


def is_database(path: Path) -> bool:
    """Tell whether a path is an SQLite file."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


class Database:
    """A connection to a file that survives a power cut, and that knows when it lacks a part.

    The latest commits are in a log, FILE-wal. The file itself is marked as partial, and only the
    log clears that mark. So a copy of an open file that lacks its log is refused.
    """

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._connection, self._log = path, connection, _beside(path, "wal")
        self._settled_size = 0

    @classmethod
    def open(cls, path: Path | None, like: Path) -> Self:
        """Open a file to write to, or else memory. A new file has the permissions of `like`."""
        if path is None:
            return cls(like, sqlite3.connect(":memory:", check_same_thread=False))
        if not path.exists():
            path.touch(0o600)
            if like.exists():
                path.chmod(like.stat().st_mode & 0o666 | 0o600)
        had_log = _has_log(path)
        with reading(path):
            database = cls(path, sqlite3.connect(path, timeout=1, check_same_thread=False))
            database._check_whole(had_log)
            for setting in _SETTINGS:
                database.execute(f"PRAGMA {setting}")
            database._fold_log()
        return database

    @classmethod
    @contextlib.contextmanager
    def snapshot(cls, path: Path) -> Iterator[Self]:
        """Read a file as it is at one moment, whether or not it is in use. This leaves no file."""
        had_log, modified = _has_log(path), path.stat().st_mtime_ns
        with reading(path), contextlib.ExitStack() as stack:
            source = path.resolve()
            if had_log and not _beside(path, "shm").exists():  # SQLite would make one.
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                source = Path(shutil.copyfile(path, Path(folder, "copy")))
                shutil.copyfile(_beside(path, "wal"), _beside(source, "wal"))
            address = f"{source.as_uri()}?{'mode=ro' if had_log else 'immutable=1'}"
            database = cls(path, sqlite3.connect(address, uri=True))
            stack.callback(database.close)
            database.execute("BEGIN")
            database._check_whole(had_log)
            yield database
        if not had_log and path.stat().st_mtime_ns != modified:
            raise InputError(f"a service opened {path} while it was being read; try again")

    def execute(self, query: str, values: _Values = ()) -> Iterator[Any]:
        """Run a statement, and return its rows. One that writes begins a transaction."""
        return self._connection.execute(query, values)

    def execute_many(self, query: str, rows: Iterable[_Values]) -> None:
        """Run a statement once for each row of values."""
        self._connection.executemany(query, rows)

    def first(self, query: str, values: _Values = ()) -> Any:
        """Return the first row of a query, or None."""
        return self._connection.execute(query, values).fetchone()

    def where_in(self, query: str, values: Sequence[object]) -> list[Any]:
        """Return the rows of a query whose `{}` stands for a list of any length."""
        rows: list[Any] = []
        for start in range(0, len(values), _VALUES_AT_ONCE):
            part = values[start : start + _VALUES_AT_ONCE]
            rows += self._connection.execute(query.format(",".join("?" * len(part))), part)
        return rows

    def tables(self) -> set[str]:
        """Return the names of its tables."""
        return {name for (name,) in self.execute("SELECT name FROM sqlite_master")}

    def define(self, statements: Iterable[str]) -> None:
        """Make or alter tables, as part of the transaction."""
        for statement in ([] if self.has_changes else ["BEGIN"]) + list(statements):
            self.execute(statement)

    @property
    def has_changes(self) -> bool:
        """Whether anything has been written since the last commit."""
        return self._connection.in_transaction

    def commit(self) -> None:
        """Put all the changes on the disk."""
        self._connection.commit()
        with contextlib.suppress(OSError, sqlite3.DatabaseError):  # The log can go on growing.
            if self._log.stat().st_size > max(self._settled_size, _LARGEST_LOG):
                self._fold_log()

    def roll_back(self, cause: BaseException) -> BaseException:
        """Undo all changes. Return the error to raise, which is an OSError if a write failed."""
        self._connection.rollback()
        is_ours = isinstance(cause, sqlite3.DatabaseError)
        return OSError(f"cannot write {self.path.name}: {cause}") if is_ours else cause

    def copy_to(self, output: Path) -> None:
        """Write what it sees as one whole file."""
        with replacing(output) as draft:
            draft.touch(self.path.stat().st_mode & 0o666 | 0o600)
            try:
                with contextlib.closing(sqlite3.connect(draft)) as target:
                    self._connection.backup(target)
                    target.execute("PRAGMA journal_mode = DELETE")
                    target.execute(f"PRAGMA user_version = {_WHOLE}")
            except sqlite3.OperationalError as error:
                raise InputError(f"cannot write {output}: {error}") from None
            finally:
                _remove_logs(draft)

    def close(self) -> None:
        self._connection.close()

    def _fold_log(self) -> None:
        """Move the log into the file. A reader may hold part of it back, so note how far it got."""
        self.execute(f"PRAGMA user_version = {_PARTIAL}")
        _, n_logged, n_moved = self.first("PRAGMA wal_checkpoint(PASSIVE)")
        self.execute(f"PRAGMA user_version = {_WHOLE}")
        size = self._log.stat().st_size
        is_held_back = n_moved < n_logged or size > _LARGEST_LOG
        self._settled_size = size + _LARGEST_LOG if is_held_back else size

    def _check_whole(self, had_log: bool) -> None:
        if self.first("PRAGMA user_version")[0] == _PARTIAL and not had_log:
            self.close()
            raise InputError(
                f"{self.path} lacks its latest changes, which were in {self.path.name}-wal; put "
                "that file beside it, and make copies with `streamrules backup`"
            )


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the database's errors into one that names the file."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise InputError(f"cannot use {path}: {error}") from None


def remove(path: Path) -> None:
    """Delete a database that nobody has open."""
    path.unlink(missing_ok=True)
    _remove_logs(path)


def _remove_logs(path: Path) -> None:
    for ending in ("wal", "shm", "journal"):
        _beside(path, ending).unlink(missing_ok=True)


def _beside(path: Path, ending: str) -> Path:
    return Path(f"{path.resolve()}-{ending}")


def _has_log(path: Path) -> bool:
    return (log := _beside(path, "wal")).exists() and log.stat().st_size > 0
