"""A card's history in service. The store has all of it, and memory only the keys in use."""

import json
import math
import sqlite3
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from streamrules.data.block import Block
from streamrules.data.meaning import as_key
from streamrules.errors import InputError, warn
from streamrules.jit.arrays import Floats
from streamrules.logs.history.counting import log_rows
from streamrules.logs.history.outcomes import Cells, LogRows
from streamrules.logs.recipe import RATE_WINDOWS
from streamrules.serving import counting
from streamrules.serving.store import outcomes, schema
from streamrules.serving.store.schema import Terms, in_batches

_MOST_KEYS = 50_000
Stored = tuple[Any, ...]
"""A row's id, its time, its label as JSON, the label's time, and its key."""
_LATEST_OUTCOMES = f"""
    SELECT id, time, label, label_time, {{0}} FROM rows WHERE {{0}} = :key AND time < :end
    AND due >= coalesce((
        SELECT due FROM rows WHERE {{0}} = :key AND time < :end AND due < :now
        ORDER BY due DESC LIMIT 1 OFFSET {max(RATE_WINDOWS) - 1}), -9e999)
    ORDER BY number"""


class StoredHistory:
    """Gives the rows of requests their features, from each key column's own history."""

    def __init__(self, sql: sqlite3.Connection, terms: Terms) -> None:
        self._sql, self._terms = sql, terms
        self.clear()

    def clear(self) -> None:
        places = range(len(self._terms.recipe.history))
        self._columns = [_Column(self._sql, self._terms, place) for place in places]

    def count(self, rows: list[dict[str, Any]]) -> None:
        """Fill in rows, which then count. They must be stored, or else their keys forgotten."""
        found: dict[Any, Floats] = {}
        for column in self._columns:
            if column.n_aliases > _MOST_KEYS:
                column.clear()
            found |= column.count(rows)
        counting.fill(rows, found, self._terms.recipe)

    def add_outcomes(self, rows: list[tuple[Any, ...]]) -> None:
        """Take the first outcomes of stored rows. Each is as `Stored`, but with all its keys."""
        for place, column in enumerate(self._columns):
            column.add_outcomes([(*row[:4], row[4 + place]) for row in rows])

    def correct(self, keys: Any) -> None:
        """Note that a stored row with these keys has another outcome now."""
        for column, key in zip(self._columns, keys, strict=True):
            column.outdate(key)

    def forget(self, keys: Any) -> None:
        for column, key in zip(self._columns, keys, strict=True):
            column.forget(key)


class _Column:
    """Loads a key's rows into a `History` when the key is first asked about.

    There it goes by an alias, so that a key whose past has changed can be loaded again as another.
    If only its outcomes have changed, only the latest of those are: a busy key has very many rows.
    """

    def __init__(self, sql: sqlite3.Connection, terms: Terms, place: int) -> None:
        self._sql, self._terms, self._place = sql, terms, place
        recipe = replace(terms.recipe, history=terms.recipe.history[place : place + 1])
        self._recipe = recipe if terms.span else replace(recipe, delay=None, otherwise=None)
        self.clear()

    def clear(self) -> None:
        from streamrules.logs.history.state import History  # Numba is slow to load.

        self._history, self._aliases, self.n_aliases = History(self._recipe), dict[str, str](), 0
        self._later: dict[str, Any] = {}  # The first time of a key's rows that were not loaded.
        self._outdated: set[str] = set()
        self._clock: Any = -math.inf

    def count(self, rows: list[dict[str, Any]]) -> dict[Any, Floats]:
        """A row with a `twin` in the past does not count, and a doubted time moves no clock."""
        own = [(str(r["id"]), r["at"], None, None, r["keys"][self._place]) for r in rows]
        is_plain = not any("stated" in r or "twin" in r or "goes_back" in r for r in rows)
        found: dict[Any, Floats] | None = self._together(own) if is_plain else None
        if found:
            return found
        parts, unstored = [], list[Stored]()
        for row, stored in zip(rows, own, strict=True):
            if "goes_back" in row:  # What fell due at the mistaken time must wait again.
                self.clear()
            column = _Column(self._sql, self._terms, self._place) if "stated" in row else self
            parts.append(column._together([stored], unstored, "twin" not in row))  # noqa: SLF001
            unstored += [stored] * ("twin" not in row)
            if column is not self:
                self.forget(stored[4])
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def add_outcomes(self, rows: list[Stored]) -> None:
        timely, assumes = [], self._terms.assumes
        for row in (row for row in rows if row[4] in self._aliases):
            due = self._terms.due(row[1], row[3])
            if row[1] >= self._later.get(row[4], math.inf) or row[3] > due:
                continue  # Its row is not loaded yet, or it came too late to count.
            if due > self._clock or (due == self._clock and not assumes):
                timely.append(row)
            else:  # Rows since then would have seen it.
                self.outdate(row[4])
        if timely:
            self._history.add_late(self._recipe, self._log_rows(timely))

    def outdate(self, key: str) -> None:
        if key in self._aliases:
            self._outdated.add(key)

    def forget(self, key: str) -> None:
        self._outdated.discard(key)
        self._aliases.pop(key, None)
        self._later.pop(key, None)

    def _together(self, rows: list[Stored], unstored: Any = (), counts: bool = True) -> Any:
        """Return None, having counted none, if the store has rows that fall among these."""
        start, keys = max(rows[0][1], self._clock), {row[4] for row in rows} - {None}
        end = max(start, *(row[1] for row in rows))
        for key in [key for key in keys & self._later.keys() if self._later[key] <= start]:
            self.forget(key)
        if outdated := keys & self._outdated:
            self._load_outcomes(outdated, rows[0][1])
        if new := keys.difference(self._aliases):
            self._load(new, start, unstored)
        if any(self._later[key] <= end for key in keys & self._later.keys()):
            return None
        self._clock, count = end, self._history.add if counts else self._history.peek
        return count(self._recipe, self._log_rows(rows, labelled=False))

    def _give_aliases(self, keys: set[str]) -> None:
        self._aliases |= {key: f"k{number}" for number, key in enumerate(keys, self.n_aliases)}
        self.n_aliases += len(keys)

    def _load_outcomes(self, keys: set[str], now: Any) -> None:
        """Load the outcomes that a row asked now could see, and those that are not yet due."""
        self._outdated -= keys
        query, found = _LATEST_OUTCOMES.format(f"key_{self._place}"), list[Stored]()
        for key in keys:
            end = self._later.get(key, math.inf)
            found += self._sql.execute(query, {"key": key, "now": now, "end": end})
        if found:
            before = {key: self._aliases[key] for key in keys}
            self._give_aliases(keys)
            renamed = {alias: self._aliases[key] for key, alias in before.items()}
            self._history.restate(self._recipe, renamed, self._log_rows(found))

    def _load(self, keys: set[str], until: Any, unstored: list[Stored]) -> None:
        self._give_aliases(keys)
        name = f"key_{self._place}"
        query = f"SELECT id, time, label, label_time, {name} FROM rows WHERE {name} IN ({{}})"
        found = in_batches(self._sql, f"{query} ORDER BY number", [*keys])
        found += [own for own in unstored if own[4] in keys]
        found.sort(key=lambda row: row[1])
        while found and found[-1][1] > until:
            _, time, *_, key = found.pop()
            self._later[key] = time
        if found:
            self._history.add(self._recipe, self._log_rows(found))

    def _log_rows(self, rows: list[Stored], labelled: bool = True) -> LogRows:
        ids, times, labels, label_times, keys = zip(*rows, strict=True)
        scale, coded = self._recipe.scale, Cells.distinct(keys)
        aliases = Cells(coded.codes, list(map(self._aliases.get, coded.values)))
        found = LogRows(scale, np.array(times), [aliases], np.array(ids, object))
        if not labelled:
            return found
        coded = Cells.distinct(labels)
        return found._replace(
            labels=Cells(coded.codes, [own and json.loads(own) for own in coded.values]),
            label_times=np.array([scale.never if own is None else own for own in label_times]),
        )


def add_past(sql: sqlite3.Connection, blocks: Iterable[Block], terms: Terms) -> int:
    """Store the rows that are new, and outcomes that known rows lack. Return how many are new."""
    n_new, n_skipped = 0, 0
    first, last = sql.execute("SELECT min(time), max(time) FROM rows").fetchone()
    for block in blocks:
        rows = _rows_in(block, terms)
        query = "SELECT id, label IS NULL, number, time FROM rows WHERE id IN ({}) ORDER BY number"
        known = {own[0]: own[1:] for own in schema.in_batches(sql, query, [row[0] for row in rows])}
        new, labelled = [], []
        for key, time, label, came, *keys in rows:
            if key is None and first is not None and first <= time <= last:
                n_skipped += 1
            elif key not in known:
                new.append((key, time, label, came, terms.due(time, came), *keys))
                known |= {} if key is None else {key: (False, 0, time)}
            elif label is not None and known[key][0]:
                came = max(came, asked := known[key][2])
                labelled.append((label, came, terms.due(asked, came), known[key][1]))
        marks = ", ?" * len(terms.recipe.history)
        sql.executemany(
            f"INSERT INTO rows VALUES (NULL, ?, ?, NULL, NULL, NULL, ?, ?, NULL, ?{marks})", new
        )
        sql.executemany(
            "UPDATE rows SET label = ?, label_time = ?, due = ? WHERE number = ?", labelled
        )
        n_new += len(new)
    if n_skipped:
        warn(
            f"{n_skipped:,} rows of the past have no id and lie within the time that the store "
            "covers, so they are taken to be there already"
        )
    return n_new


def _rows_in(block: Block, terms: Terms) -> list[tuple[Any, ...]]:
    """Return each row's id, time, label as JSON, label's time and keys."""
    rows, scale = log_rows(block, terms.recipe), terms.recipe.scale
    if rows.scale.dates != scale.dates:
        raise InputError(f"the times of the past {rows.scale.unlike(scale)}")
    written = [json.dumps(outcomes.label_of(own, terms)) for own in block.labels.values]
    labels, times = block.labels.mapped(written, None, object).tolist(), rows.times.tolist()
    came = times if rows.label_times is None else rows.label_times.tolist()
    labels = [None if time == scale.never else own for own, time in zip(labels, came, strict=True)]
    ids = [None] * len(block) if rows.ids is None else map(as_key, rows.ids)
    keys = [own.mapped(list(map(as_key, own.values)), None, object) for own in rows.keys]  # type: ignore[attr-defined]
    came = [time if own else None for own, time in zip(labels, came, strict=True)]
    return list(zip(ids, times, labels, came, *keys, strict=True))
