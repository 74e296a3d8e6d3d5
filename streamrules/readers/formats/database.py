"""The result of a SQL query, through any DB-API driver."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from streamrules.errors import InputError
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import RecordTable, Table


def is_cursor(source: object) -> bool:
    """Tell whether a source is a database cursor, or a result that acts as one."""
    return hasattr(type(source), "fetchmany")


class SqlQuery(NamedTuple):
    """A query as a source: SQL and its connection, or else a cursor that has run its query."""

    source: Any
    connection: Any

    @classmethod
    def checked(cls, source: Any, connection: Any) -> "SqlQuery":
        """Make a query, refusing a source or a connection of the wrong type."""
        if connection is not None and not isinstance(source, str):
            raise InputError(f"with a connection, source must be SQL, not {type(source).__name__}")
        if connection is not None and not callable(getattr(connection, "cursor", None)):
            raise InputError(
                f"connection must be a DB-API connection, not {type(connection).__name__}; "
                "an engine of SQLAlchemy gives one with raw_connection()"
            )
        return cls(source, connection)

    @contextlib.contextmanager
    def open(self) -> Iterator[Table]:
        """Run the query, unless its cursor already has, and give its result as a table."""
        if self.connection is None:
            yield _cursor_table(self.source)
            return
        if is_cursor(self.connection) and hasattr(self.connection, "sql"):
            yield _duckdb_table(self.connection, self.source)
            return
        cursor = self.connection.cursor()
        try:
            with _reporting_errors():
                cursor.execute(self.source)
            yield _cursor_table(cursor)
        finally:
            with contextlib.suppress(Exception):  # The user may have closed the connection by now.
                cursor.close()


@contextlib.contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each driver has errors of its own.
        raise InputError(f"the database refused it: {error}") from error


def _duckdb_table(connection: Any, sql: str) -> Table:
    """Keep the result apart from the connection, which may run other queries meanwhile.

    Its `cursor()` would be a new session, without this one's schema and temporary tables.
    """
    with _reporting_errors():
        relation = connection.sql(sql)
        if hasattr(type(relation), "materialize"):  # From version 2.
            return RecordTable(relation.columns, enumerate(relation.materialize().iter_rows(), 1))
        relation = None if relation is None else relation.execute()
    return _cursor_table(relation)


def _cursor_table(cursor: Any) -> Table:
    def fetch() -> Any:
        with _reporting_errors():
            return cursor.fetchmany(LEADING_ROWS)

    # A server-side cursor of psycopg2 has a name, and describes its rows only once it has some.
    first = [fetch()] if isinstance(getattr(cursor, "name", None), str) else []
    if not (names := _column_names(cursor)):
        raise InputError("it gives no rows; it must be a SELECT, and a cursor must have run it")
    batches = itertools.takewhile(len, itertools.chain(first, iter(fetch, None)))
    rows = itertools.chain.from_iterable(batches)
    cells = ([row[name] for name in names] if isinstance(row, Mapping) else row for row in rows)
    return RecordTable(names, enumerate(cells, 1))


def _column_names(cursor: Any) -> list[str]:
    if not hasattr(cursor, "description") and hasattr(cursor, "keys"):  # SQLAlchemy's `Result`.
        return list(cursor.keys()) if getattr(cursor, "returns_rows", True) else []
    return [column[0] for column in getattr(cursor, "description", None) or ()]
