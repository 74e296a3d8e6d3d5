"""A card's history in service. The store has all of it, and memory only the keys in use."""

import json
import math
import sqlite3
from dataclasses import replace
from typing import Any

import numpy as np

from streamrules.recipe.history.outcomes import Cells, LogRows
from streamrules.serving import counting
from streamrules.serving.store.schema import Terms, in_batches

_MOST_KEYS = 50_000


class StoredHistory:
    """Loads a key's rows into a `History` when the key is first asked about.

    There it goes by an alias, so that a key whose past has changed can be loaded again as another.
    """

    def __init__(self, sql: sqlite3.Connection, terms: Terms) -> None:
        self._sql, self._terms, recipe = sql, terms, terms.recipe
        self._recipe = recipe if terms.span else replace(recipe, delay=None, otherwise=None)
        self.clear()

    def clear(self) -> None:
        from streamrules.recipe.history.state import History  # Numba is slow to load.

        self._history, self._n_aliases = History(self._recipe), 0
        self._aliases: list[dict[str, str]] = [{} for _ in self._recipe.history]
        self._later: dict[str, Any] = {}  # The first time of a key's rows that were not loaded.
        self._clock: Any = -math.inf

    def count(self, rows: list[dict[str, Any]]) -> None:
        """Give rows their features. Unless it is a `twin` of one in the past, each then counts.

        They must be stored before the next call, or else their keys forgotten.
        """
        if self._n_aliases > _MOST_KEYS:
            self.clear()
        if any(map(self._needs_care, rows)) or not self._count_together(rows):
            for place, row in enumerate(rows):
                self._count_alone(row, rows[:place])

    def add_outcomes(self, rows: list[Any]) -> None:
        """Take the first outcomes of stored rows, each (id, time, label, its time, *keys)."""
        timely = []
        for row in rows:
            if (due := self._terms.due(row[1], row[3])) > self._clock or (
                due == self._clock and not self._terms.assumes
            ):
                timely.append(row)
            elif row[3] <= due:  # Rows since then would have seen it.
                self.forget(row[4:])
        keys = [[own.get(row[4 + i]) for row in timely] for i, own in enumerate(self._aliases)]
        if any(map(any, keys)):
            self._history.add_late(self._recipe, self._log_rows(timely, keys))

    def forget(self, keys: Any) -> None:
        for aliases, key in zip(self._aliases, keys, strict=True):
            self._later.pop(aliases.pop(key, ""), None)

    def _needs_care(self, row: dict[str, Any]) -> bool:
        return "stated" in row or "twin" in row

    def _count_together(self, rows: list[dict[str, Any]], unstored: Any = ()) -> bool:
        """Return False, having counted none, if the store has rows that fall among these."""
        start = max(rows[0]["at"], self._clock)
        end = max(start, *(row["at"] for row in rows))
        for column, aliases in enumerate(self._aliases):
            keys = {row["keys"][column] for row in rows} - {None}
            for key in keys if self._later else ():
                if self._later.get(aliases.get(key, ""), math.inf) <= start:
                    del self._later[aliases.pop(key)]
            self._load(column, [key for key in keys if key not in aliases], start, unstored)
            if self._later and any(self._later.get(aliases[k], math.inf) <= end for k in keys):
                return False
        aliased = [[own.get(row["keys"][i]) for row in rows] for i, own in enumerate(self._aliases)]
        count = self._history.peek if "twin" in rows[0] else self._history.add
        counting.complete(rows, [row["at"] for row in rows], aliased, self._recipe, count)
        self._clock = end
        return True

    def _count_alone(self, row: dict[str, Any], unstored: list[dict[str, Any]]) -> None:
        """A row of an unlikely time is counted apart, so that it moves no clock."""
        own = StoredHistory(self._sql, self._terms) if "stated" in row else self
        own._count_together([row], unstored)  # noqa: SLF001
        if own is not self:
            self.forget(row["keys"])

    def _load(self, column: int, keys: list[str], until: Any, unstored: Any) -> None:
        if not keys:
            return
        aliases, name = self._aliases[column], f"key_{column}"
        aliases |= {key: f"k{number}" for number, key in enumerate(keys, self._n_aliases)}
        self._n_aliases += len(keys)
        query = f"SELECT id, time, label, label_time, {name} FROM rows WHERE {name} IN ({{}})"
        found = in_batches(self._sql, query, keys)
        found += [
            (str(row["id"]), row["at"], None, None, row["keys"][column])
            for row in unstored
            if row["keys"][column] in keys and "twin" not in row
        ]
        found.sort(key=lambda row: row[1])
        while found and found[-1][1] > until:
            _, time, *_, key = found.pop()
            self._later[aliases[key]] = time
        if found:
            own: list[Any] = [[None] * len(found)] * len(self._aliases)
            own[column] = [aliases[row[4]] for row in found]
            self._history.add(self._recipe, self._log_rows(found, own))

    def _log_rows(self, rows: list[Any], keys: list[list[Any]]) -> LogRows:
        scale, labels = self._recipe.scale, Cells.distinct([row[2] for row in rows])
        return LogRows(
            scale,
            np.array([row[1] for row in rows]),
            list(map(Cells.distinct, keys)),
            np.array([row[0] for row in rows], object),
            Cells(labels.codes, [own and json.loads(own) for own in labels.values]),
            np.array([scale.never if row[3] is None else row[3] for row in rows]),
        )
