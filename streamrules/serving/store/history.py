"""The history in service. The database has all of it, and memory only the keys in use.

What a model had counted before it was served is its balance, which cannot be corrected. A stored
row is `in_balance` if that has counted it: only as `ASKED`, or `WHOLLY`, with its outcome.
"""

import io
import itertools
import json
import math
from collections.abc import Sequence
from operator import attrgetter, itemgetter
from typing import Any, Final, TypeAlias

import numpy as np

from streamrules.base import modelfile
from streamrules.data.block import Block, Categorical, as_categorical, column_of
from streamrules.data.meaning import as_key
from streamrules.data.values import FeatureName, Label
from streamrules.logs.history.names import RATE_WINDOWS
from streamrules.logs.history.state import Counted, History, history_block
from streamrules.serving.answering import AskedRow
from streamrules.serving.clock import DAY
from streamrules.serving.store.rows import Change, Store
from streamrules.serving.store.schema import StoreTerms

ASKED, WHOLLY = 1, 2
_ROWS_AT_ONCE = 50_000
_MOST_LOADS = 50_000
"""Memory is cleared once so many keys of a column have been loaded, or loaded again."""
_KeyRow: TypeAlias = tuple[str | None, float, str | None, float | None, int | None, str | None]
"""A row's id, time, label as JSON, label time, `in_balance` and key. Named tuples load slowly."""
_TIME: Final = 1
_IN_BALANCE: Final = 4
_KEY: Final = 5
_SELECT = "SELECT id, time, label, label_time, in_balance, {0} FROM rows"
_COUNTS = f"in_balance IS NOT {WHOLLY}"
_LATEST_OUTCOMES = f"""
    {_SELECT} WHERE {{0}} = :key AND time < :end AND {_COUNTS} AND due >= coalesce((
        SELECT due FROM rows WHERE {{0}} = :key AND time < :end AND {_COUNTS} AND due < :now
        ORDER BY due DESC LIMIT 1 OFFSET {max(RATE_WINDOWS) - 1}), -9e999)
    ORDER BY number"""


class StoredHistory:
    """Gives the rows of requests their history features, from the rows of a database."""

    def __init__(self, store: Store) -> None:
        balance, places = balance_of(store), range(len(store.terms.key_columns))
        self._columns = [_KeyColumn(store, balance, place) for place in places]

    def clear(self) -> None:
        """Forget all that has been loaded."""
        for column in self._columns:
            column.clear()

    def count(self, rows: Sequence[AskedRow]) -> None:
        """Give rows their `counted`. Those that count must then be stored, or all be cleared."""
        counted: Counted = {}
        for column in self._columns:
            counted |= column.count(rows)
        for row, values in zip(rows, np.column_stack([*counted.values()]).tolist(), strict=True):
            features = dict(zip(counted, values, strict=True))
            known = (n for n in row.uncounted if not math.isnan(features.get(n, math.nan)))
            row.counted = {name: features[name] for name in known}

    def take_outcomes(self, changes: Sequence[Change]) -> None:
        """Take the outcomes that stored rows have just been given, corrections too."""
        for column in self._columns:
            column.take_outcomes(changes)


class _KeyColumn:
    """The history of one key column, into which a key's rows are loaded when it is asked about.

    If a key's outcomes change, only the latest are loaded again: a busy key has very many rows.
    """

    def __init__(self, store: Store, balance: History | None, place: int) -> None:
        self._database, self._terms, self._balance = store.database, store.terms, balance
        self._place, self._column = place, store.terms.key_columns[place]
        self._name, self._timing = store.terms.recipe.history[place], store.terms.timing
        self.clear()

    def clear(self) -> None:
        self._history = History([self._name], self._terms.recipe.positive)
        # For each key, the time of its first row that was too late to load, or else infinity.
        self._loaded_until: dict[str | None, float] = {}
        self._outdated: set[str | None] = set()  # Loaded keys whose outcomes have changed.
        self._n_loads = 0
        self._clock = -math.inf

    def count(self, rows: Sequence[AskedRow]) -> Counted:
        """Return the features of rows, and add those that count."""
        if self._n_loads > _MOST_LOADS:
            self.clear()
        parts, unstored, place = list[Counted](), list[_KeyRow](), self._place
        for counts, run in itertools.groupby(rows, attrgetter("counts")):
            asked = [(row.key, row.time, None, None, None, row.keys[place]) for row in run]
            at_once = self._load_for(asked, unstored)
            for part in [asked] if at_once else [[row] for row in asked]:
                if not at_once:
                    self._load_for(part, unstored)
                count = self._history.add if counts else self._history.peek
                parts.append(count(self._block(part), self._timing))
                unstored += part if counts else ()
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def take_outcomes(self, changes: Sequence[Change]) -> None:
        """Queue the outcomes that are not yet due. For any other, mark its key as outdated."""
        timing, timely = self._timing, []
        for row, label, known, _ in changes:
            key, asked = row.keys[self._place], row.time
            if key not in self._loaded_until or row.in_balance == WHOLLY:
                continue
            due = timing.due(asked, known)
            if row.label:
                self._outdated.add(key)
            elif asked >= self._loaded_until[key] or timing.is_late(asked, known):
                continue
            elif due > self._clock or (due == self._clock and not timing.assumes_label):
                timely.append((row.id, asked, label, known, None, key))
            else:  # Rows since then should have seen it.
                self._outdated.add(key)
        if timely:
            self._history.add_labels(self._block(timely), timing)

    def _load_for(self, rows: Sequence[_KeyRow], unstored: Sequence[_KeyRow]) -> bool:
        """Load the keys of rows, and tell whether they can be counted at once.

        They cannot if stored rows lie among them. `unstored` are earlier rows of the same request.
        """
        times, day = np.array([row[_TIME] for row in rows]), self._timing.scale.at(DAY)
        if times[0] < self._clock - day:  # What has fallen due since then must wait again.
            self.clear()
        if len(rows) > 1 and (times < np.maximum.accumulate(times) - day).any():
            return False
        start, keys = max(rows[0][_TIME], self._clock), {row[_KEY] for row in rows} - {None}
        end = max(start, times.max().item())
        for key in keys:
            if self._loaded_until.get(key, math.inf) <= start:
                self._outdated.discard(key)
                del self._loaded_until[key]
                self._history.forget(self._name, key)
        if outdated := keys & self._outdated:
            self._load_outcomes(outdated, rows[0][_TIME])
        if new := keys.difference(self._loaded_until):
            self._load(new, start, unstored)
        if any(self._loaded_until[key] <= end for key in keys):
            return False
        self._clock = end
        return True

    def _load(self, keys: set[str | None], until: float, unstored: Sequence[_KeyRow]) -> None:
        self._loaded_until |= dict.fromkeys(keys, math.inf)
        self._n_loads += len(keys)
        query = f"{_SELECT.format(self._column)} WHERE {self._column} IN ({{}}) AND {_COUNTS}"
        rows = self._database.where_in(f"{query} ORDER BY number", list(keys))
        rows += [row for row in unstored if row[_KEY] in keys]
        if self._balance:
            self._history.start_from(self._balance, keys)
            if counted := [row for row in rows if row[_IN_BALANCE]]:
                self._history.add_labels(self._block(counted), self._timing)
                rows = [row for row in rows if not row[_IN_BALANCE]]
        rows.sort(key=itemgetter(_TIME))
        while rows and rows[-1][_TIME] > until:
            later = rows.pop()
            self._loaded_until[later[_KEY]] = later[_TIME]
        if rows:
            self._history.add(self._block(rows), self._timing)

    def _load_outcomes(self, keys: set[str | None], now: float) -> None:
        """Load the outcomes that a row asked now could see, and those that are not yet due."""
        self._outdated -= keys
        self._n_loads += len(keys)
        query, rows = _LATEST_OUTCOMES.format(self._column), list[_KeyRow]()
        for key in keys:
            values = {"key": key, "now": now, "end": self._loaded_until[key]}
            rows += self._database.execute(query, values)
        if rows:
            self._history.recount(self._block(rows), self._timing, self._balance)

    def _block(self, rows: Sequence[_KeyRow]) -> Block:
        return _block_of(rows, [self._name], self._terms)


def _block_of(rows: Sequence[Any], names: Sequence[FeatureName], terms: StoreTerms) -> Block:
    """Make a block of rows as `_SELECT` gives them, with a key of each of these columns."""
    ids, times, written, label_times, _, *columns = zip(*rows, strict=True)
    scale, keys = terms.timing.scale, dict(zip(names, columns, strict=True))
    if not any(written):
        return history_block(keys, scale, times, ids)
    texts = as_categorical(column_of([text or "null" for text in written]))
    labels = Categorical(texts.codes, tuple(map(json.loads, texts.values)))
    known = [scale.never if time is None else time for time in label_times]
    return history_block(keys, scale, times, ids, labels, known)


def subject(terms: StoreTerms) -> tuple[tuple[FeatureName, ...], Label]:
    """Return the key columns and the class that a history must count."""
    return terms.recipe.history, terms.recipe.positive


def as_keys(cells: Sequence[object] | None, terms: StoreTerms) -> list[str | None]:
    """Return a waiting row's cells as the keys to store, or none if they are another history's."""
    return list(map(as_key, cells)) if cells and len(cells) == len(terms.key_columns) else []


def balance_of(store: Store) -> History | None:
    """Return the history that the model had when it was first served, if any."""
    if (saved := store.database.first("SELECT history FROM balance")) is None:
        return None
    return History.from_saved(modelfile.from_file(io.BytesIO(saved[0]), str(store.path))[0])


def end_of(balance: History | None, terms: StoreTerms) -> float:
    """Return the first moment after the rows of a balance."""
    if balance is None or balance.clock is None:
        return -math.inf
    return terms.recipe.scale.at((balance.clock + 1) / 1e6)


def set_balance(store: Store, balance: History) -> None:
    """Start from a model's history. The outcomes of its waiting rows are left to those rows."""
    execute, scale = store.database.execute, store.terms.recipe.scale
    end, last = end_of(balance, store.terms), scale.at((balance.clock or 0) / 1e6)
    is_open = """id IS NOT NULL AND (due IS NULL OR due > :last OR time >= :last)
        AND number IN (SELECT number FROM waiting)"""
    execute(
        f"""UPDATE rows SET in_balance = CASE
        WHEN time >= :end THEN NULL WHEN {is_open} THEN {ASKED} ELSE {WHOLLY} END""",
        {"end": end, "last": last},
    )
    query = f"SELECT id, time FROM rows WHERE in_balance = {ASKED}"
    asked = {(row_id, int(scale.in_microseconds(time))) for row_id, time in execute(query)}
    execute("DELETE FROM balance")
    saved = modelfile.to_bytes(balance.without_outcomes_of(asked).to_saved())
    execute("INSERT INTO balance VALUES (?)", [saved])


def whole(store: Store) -> History | None:
    """Return all of the history, as a model file holds it."""
    if not (terms := store.terms).key_columns:
        return None
    history = balance_of(store) or History(*subject(terms))
    query = f"{_SELECT.format(', '.join(terms.key_columns))} WHERE time IS NOT NULL AND in_balance"
    for condition, add in ((f"= {ASKED}", history.add_labels), ("IS NULL", history.add)):
        stored = store.database.execute(f"{query} {condition} ORDER BY time, number")
        while rows := list(itertools.islice(stored, _ROWS_AT_ONCE)):
            add(_block_of(rows, terms.recipe.history, terms), terms.timing)
    return history
