"""The events in service. The database has all of them, and memory only the keys in use.

Each table of the store's recipe has a table there, with its time, its keys and its columns.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamrules.data.block import as_categorical, column_of
from streamrules.data.values import FeatureName
from streamrules.data.vocabulary import other_zeros
from streamrules.errors import InputError, RowError, listing
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.events.columns import EventBatch, EventColumns, key_of
from streamrules.logs.events.coverage import EventCoverage
from streamrules.logs.events.index import EventIndex
from streamrules.logs.events.tables import EventFeature, EventTable, microseconds
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.serving.database import Database
from streamrules.serving.store import schema

_MOST_LOADED, _MOST_INDEXES = 5_000_000, 40
"""Memory is cleared after so many events. Keys that are spread over more indexes get a new one."""
_WIDEST_CODE, _MANY_EVENTS = 16, 20
_Features = Mapping[FeatureName, EventFeature]


class StoredTable:
    """One table of events in a database."""

    def __init__(self, database: Database, table: EventTable) -> None:
        self._database, self.table = database, table
        self._fact = f"events of {table.name}"
        self._state = schema.fact(database, self._fact)
        self.columns = [*table.keys, *table.numbers, *table.categories]

    @property
    def coverage(self) -> EventCoverage | None:
        """The times of its first and last event, if it has any."""
        return EventCoverage(*self._state["times"]) if self._state.get("times") else None

    @property
    def stamp(self) -> object:
        """What tells the files that it was last filled from."""
        return self._state.get("stamp")

    def lacks(self, features: Iterable[EventFeature]) -> list[FeatureName]:
        """Return the columns that these features need, and that not all of its events have had."""
        kept, table, needs = self._state.get("columns", ()), self.table, list[Any]()
        for f in features:
            needs += (f.key, table.keys), (f.column, table.categories if f.value else table.numbers)
        return [n for n, kind in needs if n is not None and not (n in kept and n in kind)]

    def add(self, batches: Iterable[EventBatch], stamp: object = None) -> int:
        """Store events, and return how many are new.

        Those of files, which have a `stamp`, may have come before. They take the place of the
        stored ones of the same keys and time, unless those are more.
        """
        database, columns = self._database, _sql_columns(len(self.columns))
        if not self._state:
            names = database.tables()
            number = sum(name.startswith("events_") and name[7:].isdecimal() for name in names)
            self._state = {"table": f"events_{number}", "columns": self.columns}
            database.define([f"CREATE TABLE events_{number} ({columns})"])
        name, merges = self._state["table"], stamp is not None and self.coverage is not None
        if merges:
            database.define([f"CREATE TEMP TABLE incoming ({columns})"])
        n_new, target, marks = 0, "incoming" if merges else name, ", ?" * len(self.columns)
        for batch in batches:
            cells = [self._cells(batch, column) for column in self.columns]
            rows = zip(batch.times.tolist(), *cells, strict=True)
            database.execute_many(f"INSERT INTO {target} VALUES (?{marks})", rows)
            times = [int(batch.times.min()), int(batch.times.max()), *self._state.get("times", ())]
            given = {*batch.keys, *batch.numbers, *batch.categories}
            kept = [column for column in self._state["columns"] if column in given or stamp is None]
            self._state |= {"times": [min(times), max(times)], "columns": kept}
            n_new += len(batch.times)
        keys = range(len(self.table.keys))
        database.define(f"CREATE INDEX IF NOT EXISTS {name}_c{n} ON {name} (c{n})" for n in keys)
        self._state["stamp"] = stamp or self.stamp
        schema.set_fact(database, self._fact, self._state)
        return self._merge(name) if merges else n_new

    def index(
        self, key: FeatureName, values: Collection[str], features: Collection[EventFeature]
    ) -> EventIndex:
        """Load the events of some values of a key, as far as these features need them."""
        names = list(dict.fromkeys([key, *(f.column for f in features if f.column is not None)]))
        wanted = [f"c{self.columns.index(name)}" for name in names]
        query = f"SELECT time, {', '.join(wanted)} FROM {self._state.get('table')}"
        query += f" WHERE {wanted[0]} IN ({{}})"
        rows = self._database.where_in(query, list(values)) if self._state else []
        times, *cells = zip(*rows, strict=True) if rows else [()] * (1 + len(names))
        columns, numbers = dict(zip(names, cells, strict=True)), self.table.numbers
        batch = EventBatch(
            np.array(times, np.int64),
            {key: as_categorical(column_of(columns.pop(key)))},
            {n: np.array(columns[n], float) for n in columns if n in numbers},
            {n: as_categorical(column_of(columns[n])) for n in columns if n not in numbers},
        )
        return EventIndex(EventColumns([batch]), key, features, microseconds(self.table.lag))

    def check_zeros(
        self, key: FeatureName, values: Sequence[str | None], new: Collection[str | None]
    ) -> None:
        """Refuse a `new` one of these keys that has events only with other leading zeros."""
        numbers = {value for value in new if value and value.isdecimal()}
        if not (numbers and self.coverage):
            return
        column = f"c{self.columns.index(key)}"
        query = f"SELECT DISTINCT {column} FROM {self._state['table']} WHERE {column} IN ({{}})"
        numbers -= {value for (value,) in self._database.where_in(query, list(numbers))}
        twins = {v.lstrip("0").zfill(width): v for v in numbers for width in range(_WIDEST_CODE)}
        for (twin,) in self._database.where_in(query, list(twins)):
            cause = other_zeros(f"the key {key!r} of {self.table.name!r}", twins[twin], twin)
            raise RowError(values.index(twins[twin]), cause)

    def _cells(self, batch: EventBatch, column: FeatureName) -> Iterable[object]:
        if column in batch.numbers:
            return batch.numbers[column].tolist()  # type: ignore[no-any-return]
        codes = {**batch.keys, **batch.categories}.get(column)
        if codes is None:
            return itertools.repeat(None if column in self.table.numbers else "", len(batch.times))
        return codes.mapped([key_of(value) or "" for value in codes.values], "", object)

    def _merge(self, name: str) -> int:
        occasion = _sql_columns(len(self.table.keys))
        signed = f"""SELECT {occasion}, 1 AS n FROM {name}
            UNION ALL SELECT {occasion}, -1 FROM incoming"""
        fuller = f"SELECT {occasion} FROM ({signed}) GROUP BY {occasion} HAVING sum(n) > 0"
        self._check_alike(name, occasion)
        count = f"SELECT count(*) FROM {name}"
        (n_before,) = self._database.first(count)
        self._database.define(
            [
                f"DELETE FROM incoming WHERE ({occasion}) IN ({fuller})",
                f"DELETE FROM {name} WHERE ({occasion}) IN (SELECT {occasion} FROM incoming)",
                f"INSERT INTO {name} SELECT * FROM incoming",
                "DROP TABLE incoming",
            ]
        )
        return int(self._database.first(count)[0] - n_before)

    def _check_alike(self, name: str, occasion: str) -> None:
        """Refuse a file that has other events than the store, for a time that both cover."""
        shares = []
        for one, other in itertools.permutations([name, "incoming"]):
            period = f"(SELECT min(time) FROM {other}) AND (SELECT max(time) FROM {other})"
            is_there = f"({occasion}) IN (SELECT {occasion} FROM {other})"
            query = f"SELECT avg({is_there}), count(*) FROM {one} WHERE time BETWEEN {period}"
            share, count = self._database.first(query)
            shares.append(share if count >= _MANY_EVENTS else 1)
        if max(shares) < 0.5:
            raise InputError(
                f"the store has other events in {self.table.name!r} for the same time, so both "
                "would count; write the keys and times as before, or start without --events"
            )


def _sql_columns(n_columns: int) -> str:
    return ", ".join(["time", *(f"c{place}" for place in range(n_columns))])


class StoredEvents:
    """Gives rows the `features` that are wanted of the events in a database."""

    def __init__(self, database: Database, recipe: Recipe, features: _Features) -> None:
        self._database, self._recipe, self.features = database, recipe, features
        self.clear()

    def clear(self) -> None:
        """Forget all that has been loaded."""
        self.tables = {t.name: StoredTable(self._database, t) for t in self._recipe.event_tables}
        self._groups = defaultdict[tuple[StoredTable, FeatureName], list[EventFeature]](list)
        for feature in self.features.values():
            self._groups[self.table_of(feature.table), feature.key].append(feature)
        self._indexes: dict[object, dict[str | None, EventIndex]] = defaultdict(dict)
        self._n_loaded = 0

    def table_of(self, name: str) -> StoredTable:
        """Return a table by its name. The only one that has events needs none."""
        started = [table for table in self.tables.values() if table.coverage]
        if name not in self.tables and len(started) != 1:
            raise InputError(f"the store has no table of events {name!r}")
        return self.tables.get(name) or started[0]

    def forget(self, table: StoredTable, batch: EventBatch) -> None:
        """Have the keys of new events loaded again."""
        for key, column in batch.keys.items():
            for value in column.values:
                self._indexes[table, key].pop(key_of(value), None)

    def check(self, recipe: Recipe, times: Ints | None = None) -> None:
        """Refuse features that the store cannot give, or not for rows at these times."""
        known = {table.name: table for table in recipe.event_tables}
        for (stored, _), features in self._groups.items():
            table, coverage = known.get(features[0].table, stored.table), stored.coverage
            if times is not None:
                cause = coverage and coverage.lack(table, features, times, recipe.scale)
                if cause or not coverage:
                    raise InputError(cause or f"there are no events in {table.name!r}")
            elif table.lag != stored.table.lag:
                raise InputError(f"the store counts {table.name!r} with the lag {stored.table.lag}")
            elif lacking := stored.lacks(features):
                what = f"the column {listing(dict.fromkeys(lacking))} of " * bool(coverage)
                raise InputError(f"the store lacks {what}the events in {table.name!r}")

    def of_rows(
        self, keys: Mapping[FeatureName, Sequence[str | None]], times: Ints, is_asked: bool = False
    ) -> dict[FeatureName, Floats]:
        """Return the features of rows with these keys, at these times in microseconds.

        Where a row `is_asked` now, and is no stored one, a slip in a key is refused.
        """
        if self._n_loaded > _MOST_LOADED:
            self.clear()
        columns: dict[FeatureName, Floats] = {}
        for (table, key), features in self._groups.items():
            values, indexes = list(map(key_of, keys[key])), self._indexes[table, key]
            distinct = {value for value in values if value is not None}
            new = distinct.difference(indexes)
            if len({indexes[value] for value in distinct - new}) > _MOST_INDEXES:
                new = distinct
            if new:
                index = table.index(key, new, features)
                table.check_zeros(key, values, new.difference(index.codes) if is_asked else ())
                indexes |= dict.fromkeys(new, index)
                self._n_loaded += len(index) + _MOST_INDEXES
            by_index = defaultdict[EventIndex, list[int]](list)
            for row, value in enumerate(values):
                if value in indexes:
                    by_index[indexes[value]].append(row)
            columns |= {feature.name: np.full(len(values), math.nan) for feature in features}
            for index, rows in by_index.items():
                part = index.features([values[row] for row in rows], times[rows])
                for name, cells in part.items():
                    columns[name][rows] = cells
        return columns


def used_by(card: RuleSet) -> dict[FeatureName, EventFeature]:
    """Return those of a card's features that come from events."""
    of_events = card.recipe.event_features
    return {name: of_events[name] for name in card.features() if name in of_events}


def complete(
    database: Database,
    recipe: Recipe,
    features: _Features,
    rows: list[dict[Any, Any]],
    times: Sequence[float],
) -> None:
    """Give stored rows the features that they were not answered with, from today's events."""
    if not (lacking := {n: f for n, f in features.items() if any(n not in x for x in rows)}):
        return
    keys = {key: [recipe.key_in(x, key) for x in rows] for key in recipe.key}
    moments = recipe.scale.microseconds(np.array(times))
    for name, cells in StoredEvents(database, recipe, lacking).of_rows(keys, moments).items():
        for x, cell in zip(rows, cells.tolist(), strict=True):
            x.setdefault(name, None if math.isnan(cell) else cell)
