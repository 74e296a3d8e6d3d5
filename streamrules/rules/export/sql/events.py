"""The features of events in SQL, from their own table.

For each key, its occasions and the times at which its rows are asked are put in one order. Every
window there only grows, so that no engine goes over a busy key's events again for each row.
"""

import string
from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName
from streamrules.errors import unknown
from streamrules.logs.events.index import BILLION
from streamrules.logs.events.tables import Aggregate, EventFeature, EventTable, microseconds
from streamrules.logs.history.names import DAY
from streamrules.logs.recipe import Recipe
from streamrules.rules.export.sql.dialects import Dialect, usual_forms
from streamrules.rules.export.sql.history import listed, written_time
from streamrules.rules.export.sql.inputs import FeatureSql, Steps

_BY_TIME = "PARTITION BY e_key ORDER BY moment"


def clauses(
    recipe: Recipe,
    dialect: Dialect,
    table: str,
    used: Mapping[tuple[str, FeatureName], Sequence[EventFeature]],
    places: Mapping[str, str],
) -> tuple[dict[str, str], str]:
    """Return the tables of a WITH, and the joins by which each row of `t` finds its features.

    `used` has those features for each table of events and key, and `places` says where a table is.
    """
    tables, joins, known = {}, "", {events.name: events for events in recipe.event_tables}
    for name in places.keys() - known.keys():
        if len(in_use := {table for table, _ in used}) != 1 or len(places) != 1:
            raise unknown("table of events", name, known)
        places = dict.fromkeys(in_use, places[name])  # The only one is matched whatever its name.
    for number, ((name, key), features) in enumerate(used.items(), 1):
        query, joined = _FeaturesQuery(recipe, dialect, known[name], features), f"events_{number}"
        place = dialect.table(places[name]) if name in places else dialect.name(name)
        tables[joined] = query.select(table, place)
        joins += (
            f"\nLEFT JOIN {joined} ON {joined}.e_key = {_as_key(key, dialect)}"
            f" AND {joined}.e_time = {written_time(recipe.time, dialect)}"
        )
    return tables, joins


class _FeaturesQuery:
    """Selects some features of one table and key, for each key and time of the rows."""

    def __init__(
        self, recipe: Recipe, dialect: Dialect, events: EventTable, features: Sequence[EventFeature]
    ) -> None:
        self._recipe, self._dialect, self._events = recipe, dialect, events
        self._features, self._key = features, features[0].key
        self._delay = microseconds(events.lag) + 1  # An event counts from so long after its time.
        # Each column of numbers, and each value of a category, is a cell of the events.
        subjects = dict.fromkeys((f.column, f.value) for f in features if f.column is not None)
        self._cells = {subject: f"c{number}" for number, subject in enumerate(subjects, 1)}
        self._totals = {"n": "count(*)", "occasions": "1"}
        for (_, value), cell in self._cells.items():
            self._totals[f"{cell}_n"] = f"count({cell})"
            if value is None:
                fraction = f"({cell} - floor({cell})) * {dialect.number(BILLION)}"
                billionths = f"floor({fraction} + {dialect.number(0.5)})"
                self._totals[f"{cell}_units"] = f"sum(CAST(floor(coalesce({cell}, 0)) AS BIGINT))"
                self._totals[f"{cell}_billionths"] = (
                    f"sum(CAST(coalesce({billionths}, 0) AS BIGINT))"
                )

    def select(self, rows: str, events: str) -> str:
        """Return the query, for the tables of the rows and of the events."""
        totals = listed(*(f"{total} AS {name}" for name, total in self._totals.items()))
        zeros, once = ", ".join(f"0 AS {name}" for name in self._totals), self._dialect.once
        merged = f"""SELECT e_key, e_time, moment, {zeros}
  FROM ({self._asked(rows)}{once}) AS a WHERE e_key <> '' GROUP BY e_key, e_time, moment
  UNION ALL SELECT e_key, NULL, moment,
  {totals}
  FROM ({self._happened(events)}{once}) AS h WHERE e_key <> '' AND moment IS NOT NULL
  GROUP BY e_key, moment"""
        running, shared = [f"{self._event_time('max', 'n')} AS latest"], []
        for number, feature in enumerate(self._features, 1):
            value, name = self._value(feature), f"e_{number}"
            if feature.aggregate is Aggregate.LAST:  # A row shares a partition with that occasion.
                running.append(f"{value} AS {name}_here")
                shared.append(f"max({name}_here) OVER (PARTITION BY e_key, latest) AS {name}")
            else:
                running.append(f"{value} AS {name}")
        query = f"SELECT e_key, e_time,\n  {listed(*running)}\nFROM ({merged}) AS m"
        if shared:
            query = f"SELECT r.*,\n  {listed(*shared)}\nFROM ({query}) AS r"
        # Each group is one row. Without the grouping, SQLite would build no index for the join.
        kept = listed(*(f"max(e_{n}) AS e_{n}" for n in range(1, len(self._features) + 1)))
        where = "WHERE e_time IS NOT NULL GROUP BY e_key, e_time"
        return f"SELECT e_key, e_time,\n  {kept}\nFROM ({query}) AS f\n{where}"

    def _asked(self, table: str) -> str:
        """Select each row's key, its time as it is written, and that moment."""
        dialect = self._dialect
        inputs = FeatureSql(self._recipe, dialect, Steps(dialect))
        moment = {"moment": inputs.instant(self._recipe.time)[0]}
        key, time = _as_key(self._key, dialect, inputs), written_time(self._recipe.time, dialect)
        return inputs.query(table, f"{key} AS e_key, {time} AS e_time", moment)

    def _happened(self, table: str) -> str:
        """Select each event's key, its cells, and the first moment at which it counts."""
        dialect, events = self._dialect, self._events
        inputs = FeatureSql(replace(self._recipe, **events.spelling), dialect, Steps(dialect))
        instant, is_day = inputs.instant(events.time)
        if events.by_day:
            is_day = f"{is_day} OR ({instant}) % {DAY} = 0"
        rest_of_day = f"CASE WHEN {is_day} THEN {DAY - 1} ELSE 0 END"
        read = {"moment": f"{instant} + {rest_of_day} + {self._delay}"}
        for (column, value), cell in self._cells.items():
            read[cell] = (
                inputs.column(column, numeric=True) if value is None else self._is(column, value)
            )
        return inputs.query(table, f"{_as_key(self._key, dialect, inputs)} AS e_key", read)

    def _is(self, column: FeatureName, value: str) -> str:
        """Write 1 if an event has this value in any usual spelling, and otherwise NULL."""
        dialect = self._dialect
        forms = dict.fromkeys(f"lower({dialect.text(form)})" for form in usual_forms(value))
        if isinstance(number := meaning(value), float):
            forms |= dict.fromkeys(f"lower({dialect.text(t)})" for t in dialect.spellings(number))
        return f"CASE WHEN lower({_as_key(column, dialect)}) IN ({', '.join(forms)}) THEN 1 END"

    def _value(self, feature: EventFeature) -> str:
        """Write a feature by window functions. For the latest occasion, write each one's own."""
        dialect, aggregate = self._dialect, feature.aggregate
        cell = self._cells.get((feature.column, feature.value))
        count = "occasions" if aggregate is Aggregate.OCCASIONS else f"{cell}_n" if cell else "n"

        def total(name: str) -> str:
            if aggregate is Aggregate.LAST:
                return name
            so_far = f"sum({name}) OVER ({_BY_TIME})"
            if feature.reach is None:
                return so_far
            frame = f"RANGE BETWEEN UNBOUNDED PRECEDING AND {feature.reach} PRECEDING"
            return f"({so_far} - coalesce(sum({name}) OVER ({_BY_TIME} {frame}), 0))"

        if feature.is_span:
            end = "max" if aggregate is Aggregate.DAYS_SINCE else "min"
            elapsed = f"moment - {self._event_time(end, count)} + {self._delay}"
            return f"({elapsed}) / {dialect.number(DAY)}"
        if aggregate in (Aggregate.COUNT, Aggregate.OCCASIONS):
            return total(count)
        units = dialect.as_double(total(f"{cell}_units"))
        billionths = dialect.as_double(total(f"{cell}_billionths"))
        billion = dialect.number(BILLION)
        amount = f"({units} * {billion} + {billionths}) / {billion}"
        return amount if aggregate is Aggregate.SUM else f"{amount} / nullif({total(count)}, 0)"

    def _event_time(self, end: str, count: str) -> str:
        return f"{end}(CASE WHEN {count} > 0 THEN moment END) OVER ({_BY_TIME})"


def _as_key(column: FeatureName, dialect: Dialect, inputs: FeatureSql | None = None) -> str:
    """Read a column as text in which 7, 7.0 and '7' are one. `inputs` knows the missing codes."""
    cell = f"t.{dialect.name(column)}"
    text = f"trim({inputs.column(column, numeric=False) if inputs else dialect.as_code(cell)})"
    number, digits = dialect.as_double(text), dialect.without_leading(text, f"-{string.digits}")
    is_whole = f"abs({number}) < 9e18 AND {number} = floor({number})"
    whole = dialect.as_text(f"CAST({number} AS BIGINT)")
    return dialect.by_code_point(
        f"(CASE WHEN {text} IN ('NaN', 'nan') THEN NULL "
        f"WHEN {dialect.kind(cell)} IN ('double', 'float') "
        f"THEN CASE WHEN {is_whole} THEN {whole} ELSE {text} END "
        f"WHEN {digits} = '.0' THEN replace({text}, '.0', '') ELSE {text} END)"
    )
