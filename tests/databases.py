"""Running a query on a DataFrame, in each real engine."""

import contextlib
import sqlite3

import pandas as pd
import pytest

DIALECTS = [
    "sqlite",
    "duckdb",
    "postgresql",
    pytest.param("spark", marks=pytest.mark.xdist_group("spark")),
]
_TYPES = {"i": "BIGINT", "f": "DOUBLE PRECISION", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}


def select(request, dialect, frame, query, **others):
    """Return a query's result. The frame is the table `log`, and `others` are further tables."""
    tables = {"log": frame, **others}
    if dialect == "spark":
        spark, names = (
            request.getfixturevalue("spark"),
            {"DOUBLE PRECISION": "DOUBLE", "TEXT": "STRING"},
        )
        for name, table in tables.items():
            kinds = [names.get(kind, kind).replace("TAMP", "TAMP_NTZ") for kind in _types(table)]
            schema = ", ".join(f"`{n}` {kind}" for n, kind in zip(table, kinds, strict=True))
            spark.createDataFrame(_rows(table), schema).createOrReplaceTempView(name)
        return pd.DataFrame((selected := spark.sql(query)).collect(), columns=selected.columns)
    with _connection(request, dialect) as connection:
        cursor, mark = connection.cursor(), "%s" if dialect == "postgresql" else "?"
        for name, table in tables.items():
            columns = ", ".join(
                f'"{n}" {kind}' for n, kind in zip(table, _types(table), strict=True)
            )
            cursor.execute(f"DROP TABLE IF EXISTS {name}")
            cursor.execute(f"CREATE TABLE {name} ({columns})")
            marks = ", ".join([mark] * table.shape[1])
            cursor.executemany(
                f"INSERT INTO {name} VALUES ({marks})", _rows(table, dialect == "sqlite")
            )
        cursor.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


@contextlib.contextmanager
def typed(request, dialect, kind, cells):
    """Give a function that runs queries on a table `log`, whose one column `c` has this type."""
    if dialect == "spark":
        spark, (kind, _, collation) = request.getfixturevalue("spark"), kind.partition(" ")
        rows = [f"(CAST({cell} AS {kind}) {collation})" for cell in cells]
        spark.sql(f"SELECT * FROM VALUES {', '.join(rows)} AS v(c)").createOrReplaceTempView("log")
        yield lambda query: [tuple(row) for row in spark.sql(query).collect()]
        return
    with _connection(request, dialect) as connection:
        connection.execute("DROP TABLE IF EXISTS log")
        connection.execute(f"CREATE TABLE log (c {kind})")
        for cell in cells:
            connection.execute(f"INSERT INTO log VALUES ({cell})")
        yield lambda query: connection.execute(query).fetchall()


def _connection(request, dialect):
    if dialect == "postgresql":
        return contextlib.nullcontext(request.getfixturevalue(dialect))
    module = sqlite3 if dialect == "sqlite" else pytest.importorskip("duckdb")
    return contextlib.closing(module.connect(":memory:"))


def _types(frame):
    return [_TYPES[dtype.kind] for dtype in frame.dtypes]


def _rows(frame, times_as_text=False):
    def plain(cell):
        if isinstance(cell, pd.Timestamp):
            return str(cell) if times_as_text else cell.to_pydatetime()
        return None if pd.isna(cell) else cell

    return [tuple(map(plain, row)) for row in frame.astype(object).itertuples(index=False)]
