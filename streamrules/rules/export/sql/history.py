"""The history in SQL, from the log's own table.

For each key, its rows and its outcomes are put in one order of time. Every window there only grows,
so that no engine goes over a busy key's rows again for each of them.
"""

import string
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any

from streamrules.data.meaning import USUAL_MISSING, meaning
from streamrules.errors import InputError, option
from streamrules.logs.history.outcomes import as_numbers
from streamrules.logs.recipe import HISTORY_PARTS, RATE_WINDOWS, Recipe
from streamrules.rules.export.sql.dialects import Dialect
from streamrules.rules.export.sql.inputs import Inputs
from streamrules.rules.export.sql.steps import Steps

_DAY = 86_400_000_000


def clauses(
    recipe: Recipe, dialect: Dialect, table: str, parts: Mapping[Any, Collection[str]]
) -> tuple[str, str]:
    """Return a WITH, and the joins by which each row of `t` finds its keys' history."""
    if not parts:
        return "", ""
    rated = [key for key, own in parts.items() if any(part.startswith("rate") for part in own)]
    if rated and (recipe.id is None or (isinstance(recipe.wait, int) and recipe.wait)):
        raise InputError(
            f"a table's rows have no order, so history in SQL needs an {option('id')}, and any "
            f"{option('delay')} as a duration"
        )
    tables, joins = {"history_log": _log(recipe, dialect, table, parts, bool(rated))}, ""
    for key in parts:
        number = recipe.history.index(key) + 1
        name, own = f"history_{number}", f"key_{number}"
        if key in rated:
            tables[f"{name}_rates"] = _rates(own, dialect)
        tables[name] = _features(own, f"{name}_rates" if key in rated else None, dialect)
        code = dialect.by_code_point(f"({dialect.as_code(f't.{dialect.name(key)}')})")
        joins += (
            f"\nLEFT JOIN {name} ON {name}.h_key = {code}"
            f" AND {name}.h_time = {_text(recipe.time, dialect)}"
        )
    return "WITH " + ",\n".join(f"{n} AS (\n{own}\n)" for n, own in tables.items()) + "\n", joins


def _log(recipe: Recipe, dialect: Dialect, table: str, keys: Collection[Any], rated: bool) -> str:
    """Select each row's keys and time, and its outcome as a number with when that is due."""
    inputs = Inputs(recipe, dialect, (steps := Steps(dialect)).part())
    read, added = {"asked": inputs.instant(recipe.time)}, {"asked": "x.asked"}
    kept = [f"{_text(recipe.time, dialect)} AS written"]
    for key in keys:
        text = dialect.by_code_point(f"({inputs.column(key, numeric=False)})")
        given = f"CASE WHEN trim({text}) NOT IN ('', 'NaN', 'nan') THEN {text} END"
        kept.append(f"{given} AS key_{recipe.history.index(key) + 1}")
    if rated:
        kept.append(f"{dialect.as_text(f't.{dialect.name(recipe.id)}')} AS id")
        read["outcome"] = _outcome(recipe, dialect, inputs)
        read |= {} if recipe.label_time is None else {"came": inputs.instant(recipe.label_time)}
        added |= _timing(recipe, dialect)
    return steps.query(table, inputs.steps, read, added, ",\n  ".join(kept))


def _outcome(recipe: Recipe, dialect: Dialect, inputs: Inputs) -> str:
    if recipe.positive is None:
        return inputs.column(recipe.target, numeric=True)
    label, own = f"trim({inputs.column(recipe.target, numeric=False)})", meaning(recipe.positive)
    spellings = [own] if isinstance(own, str) else dialect.spellings(own)
    gaps = {"", "NaN"} if isinstance(own, str) else USUAL_MISSING
    wanted = ", ".join(f"lower({dialect.text(text)})" for text in spellings)
    return (
        f"CASE WHEN lower({label}) IN ({wanted}) THEN 1 "
        f"WHEN {label} NOT IN ({', '.join(map(dialect.text, sorted(gaps)))}) THEN 0 END"
    )


def _timing(recipe: Recipe, dialect: Dialect) -> dict[str, str]:
    delay = recipe.wait if isinstance(recipe.wait, timedelta) else timedelta()
    end, timed = f"x.asked + {delay // timedelta(microseconds=1)}", recipe.label_time is not None
    if recipe.otherwise is not None:
        (assumed,) = as_numbers([recipe.otherwise], recipe.positive)
        came = f"CASE WHEN x.came <= {end} THEN x.outcome END" if timed else "x.outcome"
        return {"due": end, "outcome": f"coalesce({came}, {dialect.cut(assumed)})"}
    later = f"CASE WHEN x.came > {end} THEN x.came WHEN x.came IS NOT NULL THEN {end} END"
    return {"due": later if timed else end, "outcome": "x.outcome"}


def _rates(key: str, dialect: Dialect) -> str:
    """Number a key's outcomes, each with the rates that hold once it counts."""
    order = f"PARTITION BY {key} ORDER BY due, asked, {_id_order(dialect)}"
    means = (
        f"avg({dialect.as_double('outcome')}) "
        f"OVER (PARTITION BY h_key ORDER BY place ROWS {n - 1} PRECEDING) AS h_rate_{n}"
        for n in RATE_WINDOWS
    )
    return f"""SELECT h_key, place, moment,
  {_listed(*means)}
FROM (SELECT {key} AS h_key, outcome, row_number() OVER ({order}) AS place,
    CASE WHEN due > asked THEN due ELSE asked + 1 END AS moment
  FROM history_log WHERE {key} IS NOT NULL AND outcome IS NOT NULL AND due IS NOT NULL) AS o"""


def _id_order(dialect: Dialect) -> str:
    """Put numbers first, by value, whatever the type of their column."""
    bare = "(CASE WHEN id LIKE '-%' THEN substr(id, 2) ELSE id END)"
    rest = dialect.without_leading(bare, string.digits)
    fraction = dialect.without_leading(f"substr({rest}, 2)", string.digits)
    is_number = (
        f"{rest} <> {bare} AND ({bare} NOT LIKE '0_%' OR {bare} LIKE '0._%') "
        f"AND ({rest} = '' OR {rest} LIKE '._%' AND {fraction} = '')"
    )
    value = f"CASE WHEN {is_number} THEN {dialect.as_double('id')} END"
    return f"\n      {value} NULLS LAST, {dialect.by_code_point('id')} NULLS LAST"


def _features(key: str, rates: str | None, dialect: Dialect) -> str:
    """Select the features of each key and time at which a row was asked."""

    def before(gap: int) -> str:
        frame = f"RANGE BETWEEN UNBOUNDED PRECEDING AND {gap} PRECEDING"
        return f"OVER (PARTITION BY h_key ORDER BY moment {frame})"

    def count(gap: int) -> str:
        return f"coalesce(sum(n) {before(gap)}, 0)"

    latest = f"max(CASE WHEN n > 0 THEN moment END) {before(1)}"
    columns = _listed(
        f"{count(1)} AS h_rows",
        f"{count(1)} - {count(_DAY + 1)} AS h_rows_1d",
        f"{count(1)} - {count(30 * _DAY + 1)} AS h_rows_30d",
        f"(moment - {latest}) / {dialect.number(_DAY)} AS h_days_since",
        "max(place) OVER (PARTITION BY h_key ORDER BY moment) AS latest",
    )
    names = [f"h_rate_{n}" for n in RATE_WINDOWS] if rates else []
    blanks = "".join(f", {dialect.as_double('NULL')} AS own_{name}" for name in names)
    events = (
        f"SELECT {key} AS h_key, written AS h_time, asked AS moment, count(*) AS n, 0 AS place"
        f"{blanks}\n    FROM history_log WHERE {key} IS NOT NULL GROUP BY {key}, written, asked"
    )
    if rates:
        events += (
            f"\n    UNION ALL SELECT h_key, NULL, moment, 0, place, {_listed(*names)} FROM {rates}"
        )
    counts = f"SELECT e.*,\n  {columns}\n  FROM ({events}) AS e"
    # A row shares a partition with its latest outcome. SQLite would take quadratic time to join.
    shared = "OVER (PARTITION BY h_key, latest)"
    found = (
        f"max(CASE WHEN place = latest THEN own_{name} END) {shared} AS {name}" for name in names
    )
    rated = f"SELECT {_listed('c.*', *found)} FROM ({counts}) AS c"
    # Each group is one row. Without the grouping, SQLite would build no index for the join.
    kept = _listed(*(f"max(h_{part}) AS h_{part}" for part in HISTORY_PARTS[: 4 + len(names)]))
    where = "WHERE h_time IS NOT NULL GROUP BY h_key, h_time"
    return f"SELECT h_key, h_time,\n  {kept}\nFROM ({rated}) AS r\n{where}"


def _text(column: Any, dialect: Dialect) -> str:
    return dialect.by_code_point(dialect.as_text(f"t.{dialect.name(column)}"))


def _listed(*columns: str) -> str:
    return ",\n  ".join(columns)
