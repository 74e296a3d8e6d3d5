"""The result of a SQL query, through any DB-API driver."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from streamrules.errors import InputError
from streamrules.readers.formats.records import Records
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Table


def is_cursor(source: Any) -> bool:
    return hasattr(type(source), "fetchmany")


class Query(NamedTuple):
    """SQL with its connection, or with no connection, a cursor that has run its query."""

    source: Any
    connection: Any

    @classmethod
    def checked(cls, source: Any, connection: Any) -> "Query":
        if connection is not None and not isinstance(source, str):
            raise InputError(f"with a connection, source must be SQL, not {type(source).__name__}")
        if connection is not None and not callable(getattr(connection, "cursor", None)):
            raise InputError(
                f"connection must be a DB-API connection, not {type(connection).__name__}; "
                "an engine of SQLAlchemy gives one with raw_connection()"
            )
        return cls(source, connection)

    @contextlib.contextmanager
    def opened(self) -> Iterator[Table]:
        if self.connection is None:
            yield _result(self.source)
            return
        cursor = self.connection.cursor()
        try:
            _execute(cursor, self.source)
            yield _result(cursor)
        finally:
            with contextlib.suppress(Exception):  # The user may have closed the connection by now.
                cursor.close()


def _execute(cursor: Any, sql: str) -> None:
    try:
        cursor.execute(sql)
    except Exception as error:  # Each driver has errors of its own.
        raise InputError(f"the database refused it: {error}") from error


def _result(cursor: Any) -> Table:
    if cursor.description is None:
        raise InputError("it gives no rows; it must be a SELECT, and a cursor must have run it")
    names = [column[0] for column in cursor.description]
    parts = itertools.takewhile(len, map(cursor.fetchmany, itertools.repeat(LEADING_ROWS)))
    rows = itertools.chain.from_iterable(parts)
    cells = ([row[name] for name in names] if isinstance(row, Mapping) else row for row in rows)
    return Records(names, enumerate(cells, 1))
