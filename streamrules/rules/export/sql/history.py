"""The history in SQL, from the log's own table.

For each key, its rows and its outcomes are put in one order of time. Every window there only grows,
so that no engine goes over a busy key's rows again for each of them.
"""

import string
from collections.abc import Collection, Mapping

from streamrules.data.meaning import USUAL_MISSING, meaning
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.logs.history.names import DAY, HISTORY_PARTS, RATE_WINDOWS
from streamrules.logs.history.state import as_numbers
from streamrules.logs.recipe import Recipe
from streamrules.rules.export.sql.dialects import Dialect
from streamrules.rules.export.sql.inputs import FeatureSql, Steps


def clauses(
    recipe: Recipe, dialect: Dialect, table: str, parts: Mapping[FeatureName, Collection[str]]
) -> tuple[dict[str, str], str]:
    """Return the tables of a WITH, and the joins by which each row of `t` finds these `parts`."""
    if not parts:
        return {}, ""
    rated = [key for key, used in parts.items() if any(part.startswith("rate") for part in used)]
    if rated and (recipe.id is None or recipe.timing.delay_rows):
        raise InputError(
            f"a table's rows have no order, so history in SQL needs an {option('id')}, and any "
            f"{option('delay')} as a duration"
        )
    tables, joins = {"history_log": _log(recipe, dialect, table, parts, bool(rated))}, ""
    for key in parts:
        number = recipe.history.index(key) + 1
        name, column = f"history_{number}", f"key_{number}"
        if key in rated:
            tables[f"{name}_rates"] = _rates(column, dialect)
        tables[name] = _features(column, f"{name}_rates" if key in rated else None, dialect)
        code = dialect.by_code_point(f"({dialect.as_code(f't.{dialect.name(key)}')})")
        joins += (
            f"\nLEFT JOIN {name} ON {name}.h_key = {code}"
            f" AND {name}.h_time = {written_time(recipe.time, dialect)}"
        )
    return tables, joins


def _log(
    recipe: Recipe, dialect: Dialect, table: str, keys: Collection[FeatureName], rated: bool
) -> str:
    """Select each row's keys and time, and its outcome as a number with when that is due."""
    inputs = FeatureSql(recipe, dialect, Steps(dialect))
    read = {"asked": inputs.instant(recipe.time)[0]}
    kept = [f"{written_time(recipe.time, dialect)} AS written"]
    for key in keys:
        text = dialect.by_code_point(f"({inputs.column(key, numeric=False)})")
        given = f"CASE WHEN trim({text}) NOT IN ('', 'NaN', 'nan') THEN {text} END"
        kept.append(f"{given} AS key_{recipe.history.index(key) + 1}")
    if recipe.id is not None:
        kept.append(f"{dialect.as_text(f't.{dialect.name(recipe.id)}')} AS id")
    if rated:
        read["outcome"] = _outcome(recipe, dialect, inputs)
        if recipe.label_time is not None:
            read["came"], is_day = inputs.instant(recipe.label_time)
            read["rest_of_day"] = f"CASE WHEN {is_day} THEN {DAY - 1} ELSE 0 END"
    rows = inputs.query(table, listed(*kept), read)
    if recipe.id is not None:  # Copies of a row count once, and one with the outcome is kept.
        alike = ", ".join(f"key_{recipe.history.index(key) + 1}" for key in keys)
        order = "outcome NULLS LAST" if rated else "asked"
        place = f"row_number() OVER (PARTITION BY id, asked, {alike} ORDER BY {order})"
        numbered = f"SELECT l.*, {place} AS h_copy FROM ({rows}) AS l"
        rows = f"SELECT * FROM ({numbered}) AS c\nWHERE h_copy = 1 OR coalesce(id, '') = ''"
    return _with_due(rows, recipe, dialect) if rated else rows


def _with_due(rows: str, recipe: Recipe, dialect: Dialect) -> str:
    """Add when each outcome is due, and the number that it then `counts_as`."""
    timing, known, outcome = recipe.timing, None, "outcome"
    if recipe.label_time is not None:
        have_hours = f"max(abs(asked % {DAY})) OVER () > 0"
        moment, known = f"came + CASE WHEN {have_hours} THEN rest_of_day ELSE 0 END", "known_at"
        rows = f"SELECT r.*, {moment} AS {known} FROM ({rows}) AS r"
    if timing.assumes_label:
        (assumed,) = as_numbers([timing.otherwise], recipe.positive)
        outcome = timing.label_sql("asked", known, outcome, dialect.cut(assumed))
    due = timing.due_sql("asked", known)
    return f"SELECT k.*, {due} AS due, {outcome} AS counts_as FROM ({rows}) AS k"


def _outcome(recipe: Recipe, dialect: Dialect, inputs: FeatureSql) -> str:
    """Write `as_numbers` in SQL, for a row's label."""
    if recipe.positive is None:
        return inputs.column(recipe.target, numeric=True)
    label = f"trim({inputs.column(recipe.target, numeric=False)})"
    positive = meaning(recipe.positive)
    spellings = [positive] if isinstance(positive, str) else dialect.spellings(positive)
    gaps = {"", "NaN"} if isinstance(positive, str) else USUAL_MISSING
    wanted = ", ".join(f"lower({dialect.text(text)})" for text in spellings)
    return (
        f"CASE WHEN lower({label}) IN ({wanted}) THEN 1 "
        f"WHEN {label} NOT IN ({', '.join(map(dialect.text, sorted(gaps)))}) THEN 0 END"
    )


def _rates(key: str, dialect: Dialect) -> str:
    """Number a key's outcomes, each with the rates that hold once it counts."""
    order = f"PARTITION BY {key} ORDER BY due, asked, {_id_order(dialect)}"
    means = (
        f"avg({dialect.as_double('counts_as')}) "
        f"OVER (PARTITION BY h_key ORDER BY place ROWS {n - 1} PRECEDING) AS h_rate_{n}"
        for n in RATE_WINDOWS
    )
    return f"""SELECT h_key, place, moment,
  {listed(*means)}
FROM (SELECT {key} AS h_key, counts_as, row_number() OVER ({order}) AS place,
    CASE WHEN due > asked THEN due ELSE asked + 1 END AS moment
  FROM history_log WHERE {key} IS NOT NULL AND counts_as IS NOT NULL AND due IS NOT NULL) AS o"""


def _id_order(dialect: Dialect) -> str:
    """Write the order of ids: numbers first, by value, whatever the type of their column."""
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
    columns = listed(
        f"{count(1)} AS h_rows",
        f"{count(1)} - {count(DAY + 1)} AS h_rows_1d",
        f"{count(1)} - {count(30 * DAY + 1)} AS h_rows_30d",
        f"(moment - {latest}) / {dialect.number(DAY)} AS h_days_since",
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
            f"\n    UNION ALL SELECT h_key, NULL, moment, 0, place, {listed(*names)} FROM {rates}"
        )
    counts = f"SELECT e.*,\n  {columns}\n  FROM ({events}) AS e"
    # A row shares a partition with its latest outcome. SQLite would take quadratic time to join.
    shared = "OVER (PARTITION BY h_key, latest)"
    latest_rates = (
        f"max(CASE WHEN place = latest THEN own_{name} END) {shared} AS {name}" for name in names
    )
    rated = f"SELECT {listed('c.*', *latest_rates)} FROM ({counts}) AS c"
    # Each group is one row. Without the grouping, SQLite would build no index for the join.
    kept = listed(*(f"max(h_{part}) AS h_{part}" for part in HISTORY_PARTS[: 4 + len(names)]))
    where = "WHERE h_time IS NOT NULL GROUP BY h_key, h_time"
    return f"SELECT h_key, h_time,\n  {kept}\nFROM ({rated}) AS r\n{where}"


def written_time(column: FeatureName, dialect: Dialect) -> str:
    """Read a row's time as the text by which the row finds its features."""
    return dialect.by_code_point(dialect.as_text(f"t.{dialect.name(column)}"))


def listed(*columns: str) -> str:
    """Put the columns of a SELECT on a line each."""
    return ",\n  ".join(columns)
