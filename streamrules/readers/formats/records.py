"""Sources whose rows come as Python values: JSON Lines, SQL queries, and the rows of a sheet."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from streamrules.data.block import Categorical, Column, column_of, columns_of
from streamrules.data.names import matching_names
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Table, TableChunk, check_width

_Rows = Iterator[tuple[int, Sequence[object]]]


class RecordTable(Table):
    """Numbered rows of Python values as a table, as spreadsheets and databases give them."""

    typed = True
    unit = "row"

    def __init__(self, names: Sequence[FeatureName], rows: _Rows) -> None:
        super().__init__(names)
        self._rows = rows

    def _chunks(self) -> Iterator[TableChunk]:
        for batch in self._batches(self._rows):
            numbers, rows = zip(*batch, strict=True)
            columns = {
                name: _flat_column(name, cells)
                for name, cells in zip(self.names, zip(*rows, strict=True), strict=True)
                if name not in self.ignored
            }
            yield TableChunk(columns, numbers)


def _flat_column(name: FeatureName, cells: Sequence[object]) -> Column:
    if any(issubclass(kind, list | dict | bytes | memoryview) for kind in set(map(type, cells))):
        raise InputError(
            f"column {name!r} holds lists, objects or bytes; leave it out with "
            f"{option('drop', [name])}"
        )
    return column_of(cells)


class JsonLinesTable(Table):
    """One flat JSON object to a line. Each key is a column, and is missing where it is absent.

    `late_keys` count as columns from the start: a log may lack outcomes in all its leading rows.
    """

    typed = True
    is_sparse = True

    def __init__(self, lines: NumberedLines, late_keys: Sequence[FeatureName] = ()) -> None:
        rows = ((number, _parse_object(number, line)) for number, line in lines if line.strip())
        leading = list(itertools.islice(rows, LEADING_ROWS))
        if not any(row for _, row in leading):
            raise InputError("the file is empty")
        keys: list[FeatureName] = [key for _, row in leading for key in row]
        if len(leading) == LEADING_ROWS:
            respelled = matching_names(keys, late_keys).values()
            keys += [key for key in late_keys if key not in respelled]
        super().__init__(list(dict.fromkeys(keys)))
        fullest = max((row for _, row in leading), key=len)
        self.default_target = list(fullest)[-1]
        self._rows = itertools.chain(leading, rows)

    def _chunks(self) -> Iterator[TableChunk]:
        for batch in self._batches(self._rows):
            filled = columns_of([self._checked_row(number, row) for number, row in batch])
            renames = matching_names(filled, self.names)
            columns: dict[FeatureName, Column]
            columns = dict.fromkeys(self.names, Categorical.missing(len(batch)))
            columns |= {renames.get(name, name): column for name, column in filled.items()}
            check_width(len(columns) - 1)
            yield TableChunk(columns, [number for number, _ in batch])

    def _checked_row(self, number: int, row: dict[str, object]) -> dict[str, object]:
        """Return a row without its ignored keys, refusing a list or an object in any other."""
        if self.ignored:
            row = {name: cell for name, cell in row.items() if name not in self.ignored}
        for name, cell in row.items():
            if isinstance(cell, list | dict):
                raise InputError(
                    f"line {number}, column {name!r}: a value cannot be a list or object; flatten "
                    f"it, or leave it out with {option('drop', [name])}"
                )
        return row


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(row := dict(pairs)) < len(pairs):
        raise ValueError("duplicate column names")
    return row


_DECODER = json.JSONDecoder(object_pairs_hook=_without_duplicates)


def _parse_object(number: int, line: str) -> dict[str, object]:
    if line.lstrip().startswith("["):
        raise InputError(
            f"line {number} is not one JSON object but starts a JSON array; JSON Lines has an "
            "object on each line, as jq -c '.[]' would write them"
        )
    try:
        row = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise InputError(f"line {number} is not one JSON object: {reason}") from None
    if not isinstance(row, dict):
        raise InputError(f"line {number} is not one JSON object, as JSON Lines requires")
    return row


def is_cursor(source: object) -> bool:
    """Tell whether a source is a database cursor, or a result that acts as one."""
    return hasattr(type(source), "fetchmany")


class SqlQuery(NamedTuple):
    """A query as a source: SQL and its connection, or else a cursor that has run its query."""

    source: Any
    connection: Any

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
