"""A card's history in service. The store has all of it, and memory only the keys in use."""

import json
import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, Final, TypeAlias

import numpy as np

from streamrules.data.block import Block, Categorical, as_categorical, column_of
from streamrules.data.meaning import as_key
from streamrules.errors import InputError, warn
from streamrules.logs.history.names import RATE_WINDOWS
from streamrules.logs.history.state import Counted, History, history_block, key_column
from streamrules.logs.timing import events_of, scale_of, times_of
from streamrules.serving.answering import RowToRecord
from streamrules.serving.learning.session import fill_history
from streamrules.serving.store.schema import StoreTerms, in_batches
from streamrules.serving.store.writer import Change, label_of

_MOST_LOADS = 50_000
"""Memory is cleared once so many keys of a column have been loaded, or loaded again."""
_KeyRow: TypeAlias = tuple[str | None, float, str | None, str | None, float | None]
"""A row's id, time, key, label as JSON, and label time. Named tuples would load too slowly."""
_TIME: Final = 1
_KEY: Final = 2
_ALL_ROWS = "SELECT id, time, {0}, label, label_time FROM rows WHERE {0} IN ({{}}) ORDER BY number"
_LATEST_OUTCOMES = f"""
    SELECT id, time, {{0}}, label, label_time FROM rows WHERE {{0}} = :key AND time < :end
    AND due >= coalesce((
        SELECT due FROM rows WHERE {{0}} = :key AND time < :end AND due < :now
        ORDER BY due DESC LIMIT 1 OFFSET {max(RATE_WINDOWS) - 1}), -9e999)
    ORDER BY number"""


class StoredHistory:
    """Gives the rows of requests their history features, from the rows of a store."""

    def __init__(self, sql: sqlite3.Connection, terms: StoreTerms) -> None:
        self._drop = terms.recipe.drop
        self._columns = [_KeyColumn(sql, terms, n) for n in range(len(terms.recipe.history))]

    def clear(self) -> None:
        """Forget all that has been loaded."""
        for column in self._columns:
            column.clear()

    def count(self, rows: list[RowToRecord]) -> None:
        """Fill in rows, which then count. They must be stored, or else their keys forgotten."""
        counted: Counted = {}
        for column in self._columns:
            counted |= column.count(rows)
        fill_history(rows, counted, self._drop)

    def take_outcomes(self, changes: Sequence[Change]) -> None:
        """Take the outcomes that stored rows have just been given, corrections too."""
        for column in self._columns:
            column.take_outcomes(changes)

    def forget(self, keys: Sequence[str | None]) -> None:
        """Forget what has been loaded for a row's keys, one of each column."""
        for column, key in zip(self._columns, keys, strict=True):
            column.forget(key)


class _KeyColumn:
    """The history of one key column, into which a key's rows are loaded when it is asked about.

    If a key's outcomes change, only the latest are loaded again: a busy key has very many rows.
    """

    def __init__(self, sql: sqlite3.Connection, terms: StoreTerms, place: int) -> None:
        self._sql, self._terms, self._place = sql, terms, place
        self._name, self._timing = terms.recipe.history[place], terms.timing
        self.clear()

    def clear(self) -> None:
        self.history = History([self._name], self._terms.recipe.positive)
        # For each key, the time of its first row that was too late to load, or else infinity.
        self._loaded_until: dict[str | None, float] = {}
        self._outdated: set[str | None] = set()  # Loaded keys whose outcomes have changed.
        self._n_loads = 0
        self._clock = -math.inf

    def count(self, rows: list[RowToRecord]) -> Counted:
        """Return the features of rows, and count those that `--past` has not stored."""
        if self._n_loads > _MOST_LOADS:
            self.clear()
        asked = [(str(r["id"]), r["asked_at"], r["keys"][self._place], None, None) for r in rows]
        are_plain = not any("stated" in r or "goes_back" in r or r["in_past"] for r in rows)
        if are_plain and self.load_for(asked):
            return self.history.add(self._block(asked), self._timing)
        parts, unstored = [], list[_KeyRow]()
        for row, key_row in zip(rows, asked, strict=True):
            if "goes_back" in row:  # What fell due at the mistaken time must wait again.
                self.clear()
            # An unlikely time must not move the clock, so such a row gets a history of its own.
            column = _KeyColumn(self._sql, self._terms, self._place) if "stated" in row else self
            column.load_for([key_row], unstored)
            count = column.history.peek if row["in_past"] else column.history.add
            parts.append(count(self._block([key_row]), self._timing))
            if not row["in_past"]:
                unstored.append(key_row)
            if column is not self:
                self.forget(key_row[_KEY])
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def load_for(self, rows: Sequence[_KeyRow], unstored: Sequence[_KeyRow] = ()) -> bool:
        """Load the keys of rows, and move the clock past them unless stored rows lie among them.

        Return whether it has moved. `unstored` are earlier rows of the same request.
        """
        start, keys = max(rows[0][_TIME], self._clock), {row[_KEY] for row in rows} - {None}
        end = max(start, *(row[_TIME] for row in rows))
        for key in keys:
            if self._loaded_until.get(key, math.inf) <= start:
                self.forget(key)
        if outdated := keys & self._outdated:
            self._load_outcomes(outdated, rows[0][_TIME])
        if new := keys.difference(self._loaded_until):
            self._load(new, start, unstored)
        if any(self._loaded_until[key] <= end for key in keys):
            return False
        self._clock = end
        return True

    def take_outcomes(self, changes: Sequence[Change]) -> None:
        """Queue the outcomes that are not yet due. For any other, mark its key as outdated."""
        timing, timely = self._timing, []
        for change in changes:
            key, asked, known = change.keys[self._place], change.time, change.label_time
            if key not in self._loaded_until:
                continue
            due = timing.due(asked, known)
            if change.earlier:
                self._outdated.add(key)
            elif asked >= self._loaded_until[key] or timing.is_late(asked, known):
                continue
            elif due > self._clock or (due == self._clock and not timing.assumes_label):
                timely.append((change.id, asked, key, change.label, known))
            else:  # Rows since then should have seen it.
                self._outdated.add(key)
        if timely:
            self.history.add_labels(self._block(timely), timing)

    def forget(self, key: str | None) -> None:
        self._outdated.discard(key)
        self._loaded_until.pop(key, None)
        self.history.forget(self._name, key)

    def _load(self, keys: set[str | None], until: float, unstored: Sequence[_KeyRow]) -> None:
        self._loaded_until |= dict.fromkeys(keys, math.inf)
        self._n_loads += len(keys)
        rows = in_batches(self._sql, _ALL_ROWS.format(f"key_{self._place}"), list(keys))
        rows += [row for row in unstored if row[_KEY] in keys]
        rows.sort(key=itemgetter(_TIME))
        while rows and rows[-1][_TIME] > until:
            later = rows.pop()
            self._loaded_until[later[_KEY]] = later[_TIME]
        if rows:
            self.history.add(self._block(rows), self._timing)

    def _load_outcomes(self, keys: set[str | None], now: float) -> None:
        """Load the outcomes that a row asked now could see, and those that are not yet due."""
        self._outdated -= keys
        self._n_loads += len(keys)
        query, rows = _LATEST_OUTCOMES.format(f"key_{self._place}"), list[_KeyRow]()
        for key in keys:
            values = {"key": key, "now": now, "end": self._loaded_until[key]}
            rows += self._sql.execute(query, values)
        if rows:
            self.history.recount(self._block(rows), self._timing)

    def _block(self, rows: Sequence[_KeyRow]) -> Block:
        ids, times, keys, written, label_times = zip(*rows, strict=True)
        scale = self._timing.scale
        if not any(written):
            return history_block({self._name: keys}, scale, times, ids)
        texts = as_categorical(column_of([text or "null" for text in written]))
        labels = Categorical(texts.codes, tuple(map(json.loads, texts.values)))
        known = [scale.never if time is None else time for time in label_times]
        return history_block({self._name: keys}, scale, times, ids, labels, known)


def add_past(sql: sqlite3.Connection, blocks: Iterable[Block], terms: StoreTerms) -> int:
    """Store the rows of `--past`, or the outcomes that known ones lack. Return how many are new."""
    n_new = n_skipped = 0
    first, last = sql.execute("SELECT min(time), max(time) FROM rows").fetchone()
    marks = ", ?" * len(terms.recipe.history)
    insert = f"INSERT INTO rows VALUES (NULL, ?, ?, NULL, NULL, NULL, ?, ?, NULL, ?{marks})"
    update = "UPDATE rows SET label = ?, label_time = ?, due = ? WHERE number = ?"
    select = "SELECT id, number, time, label FROM rows WHERE id IN ({}) ORDER BY number"
    for block in blocks:
        rows = list(_past_rows(block, terms))
        stored = in_batches(sql, select, [row_id for row_id, *_ in rows])
        # For each id, the number and time of its latest row, or None if that has an outcome.
        known = {row_id: None if label else (n, time) for row_id, n, time, label in stored}
        new, labelled = [], []
        for row_id, time, label, label_time, *keys in rows:
            if row_id is None and first is not None and first <= time <= last:
                n_skipped += 1
            elif row_id is None or row_id not in known:
                new.append((row_id, time, label, label_time, terms.due(time, label_time), *keys))
                known[row_id] = None
            elif label is not None and (unlabelled := known[row_id]):
                number, asked = unlabelled
                label_time = max(label_time, asked)
                labelled.append((label, label_time, terms.due(asked, label_time), number))
        sql.executemany(insert, new)
        sql.executemany(update, labelled)
        n_new += len(new)
    if n_skipped:
        warn(
            f"{n_skipped:,} rows of the past have no id and lie within the time that the store "
            "covers, so they are taken to be there already"
        )
    return n_new


def _past_rows(block: Block, terms: StoreTerms) -> Iterator[tuple[Any, ...]]:
    """Yield each row's id, time, label as JSON, label time and keys."""
    events, scale = events_of(block), terms.recipe.scale
    if scale_of(block).dates != scale.dates:
        raise InputError(f"the times of the past {scale_of(block).unlike(scale)}")
    times = times_of(block)
    known = times if events.label_times is None else events.label_times
    labelled = (block.labels.codes >= 0) & (known != scale.never)
    written = [json.dumps(label_of(label, terms)) for label in block.labels.values]
    labels = np.where(labelled, block.labels.mapped(written, None, object), np.array(None))
    label_times = np.where(labelled, known.astype(object), np.array(None))
    ids = [None] * len(block) if events.ids is None else map(as_key, events.ids)
    columns = [key_column(block, name) for name in terms.recipe.history]
    keys = [column.mapped(list(map(as_key, column.values)), None, object) for column in columns]
    return zip(ids, times.tolist(), labels, label_times, *keys, strict=True)
