"""The state of a history, and how rows and outcomes move it on."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamrules.arguments import check_range
from streamrules.data.meaning import same
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.history.ledger import Ledger
from streamrules.logs.history.outcomes import LogRows, Outcomes, Pending, values_and_due_times
from streamrules.logs.recipe import RecipeOptions, history_names
from streamrules.pickling import picklable


@picklable
class History:
    """What each key has done so far.

    `clock` is the time of the latest row, in microseconds, or None before the first.
    """

    def __init__(self, recipe: RecipeOptions) -> None:
        self._ledgers = list(map(Ledger, recipe.history))
        self._positive, self._pending = recipe.positive, Pending(len(recipe.history))
        self._n_rows, self.clock = 0, None

    clock: int | None

    def suits(self, recipe: RecipeOptions) -> bool:
        names = tuple(ledger.name for ledger in self._ledgers)
        return names == recipe.history and same(self._positive, recipe.positive)

    def add(self, recipe: RecipeOptions, rows: LogRows) -> dict[Any, Floats]:
        """Return the features of some rows by name. They then count, and their outcomes wait."""
        asked, keys = rows.scale.microseconds(rows.times), self._keys(rows)
        self._hold(recipe, rows, asked, keys, replaces=False)
        clocks = np.maximum.accumulate(asked)  # In service, a row may come out of order.
        if len(asked):
            self.clock = int(clocks[-1]) if self.clock is None else max(int(clocks[-1]), self.clock)
        due, before = self._falling_due(clocks, recipe.wait if isinstance(recipe.wait, int) else 0)
        self._n_rows += len(asked)
        found: dict[Any, Floats] = {}
        for ledger, own, due_keys in zip(self._ledgers, keys.T, due.keys.T, strict=True):
            features = ledger.advance(own.copy(), asked, due_keys.copy(), due.values, before)
            found |= zip(history_names(ledger.name), features, strict=True)
        return found

    def add_late(self, recipe: RecipeOptions, rows: LogRows) -> None:
        """Take the labels of rows that were added without them. They need their ids."""
        self._hold(recipe, rows, rows.scale.microseconds(rows.times), self._keys(rows), True)

    def restate(self, recipe: RecipeOptions, renamed: Mapping[Any, Any], rows: LogRows) -> None:
        """Rename some keys. Each keeps its rows, and from now on has the outcomes of `rows`."""
        for ledger in self._ledgers:
            ledger.move_rows(list(renamed), list(renamed.values()))
        self._hold(recipe, rows, rows.scale.microseconds(rows.times), self._keys(rows), False)

    def peek(self, recipe: RecipeOptions, rows: LogRows) -> dict[Any, Floats]:
        """Return what `add` would, and change nothing."""
        return self.copy([own.values for own in rows.keys]).add(recipe, rows)

    def copy(self, keys: Sequence[Sequence[Any]] | None = None) -> Self:
        """Copy all of it, or what concerns some keys of each column."""
        twin, pending = type(self)(RecipeOptions()), self._pending.all()
        pairs = [own.copy(keys and keys[i]) for i, own in enumerate(self._ledgers)]
        vars(twin).update(vars(self), _ledgers=[ledger for ledger, _ in pairs])
        codes = np.column_stack([new[pending.keys[:, i]] for i, (_, new) in enumerate(pairs)])
        twin._pending = Pending(len(pairs))
        twin._pending.add(pending._replace(keys=codes).select((codes >= 0).any(axis=1)))
        return twin

    def to_saved(self) -> dict[str, Any]:
        pending = self._pending.all()
        ids = [None if own is None else str(own) for own in pending.ids]
        return {
            "ledgers": [ledger.to_saved() for ledger in self._ledgers],
            "pending": {**pending._asdict(), "ids": ids},
            "positive": self._positive,
            "rows": self._n_rows,
            "clock": self.clock,
        }

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        ledgers = list(map(Ledger.from_saved, saved["ledgers"]))
        own = cls(
            RecipeOptions(history=tuple(each.name for each in ledgers), positive=saved["positive"])
        )
        own._ledgers, own._n_rows, own.clock = ledgers, saved["rows"], saved["clock"]
        kinds = Outcomes.none(len(ledgers))._asdict()
        pending = Outcomes(*(np.array(saved["pending"][n], kinds[n].dtype) for n in kinds))
        for ledger, codes in zip(ledgers, pending.keys.T, strict=True):
            check_range("history", codes + 1, len(ledger) + 1)
        own._pending.add(pending)
        return own

    def __getstate__(self) -> dict[str, Any]:
        return self.to_saved()

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_saved(saved)))

    def _keys(self, rows: LogRows) -> Ints:
        keys = np.empty((len(rows.times), len(self._ledgers)), np.int64)
        for place, (ledger, own) in enumerate(zip(self._ledgers, rows.keys, strict=True)):
            keys[:, place] = np.append(ledger.codes(own.values), -1)[own.codes]
        return keys

    def _hold(
        self, recipe: RecipeOptions, rows: LogRows, asked: Ints, keys: Ints, replaces: bool
    ) -> None:
        if rows.labels is None and recipe.otherwise is None:
            return
        values, due = values_and_due_times(recipe, rows)
        known = np.flatnonzero(values == values)
        ids = np.full(len(known), None) if rows.ids is None else rows.ids[known].astype(object)
        own = asked[known], known + self._n_rows, ids, values[known], keys[known]
        flags = np.full(len(known), replaces)
        self._pending.add(Outcomes(rows.scale.microseconds(due[known]), *own, flags))

    def _falling_due(self, clocks: Ints, rows_late: int) -> tuple[Outcomes, Ints]:
        """Take out the outcomes that count for some of these rows, with the first such row."""
        due = self._pending.take(int(clocks[-1]) if len(clocks) else np.iinfo(np.int64).min)
        if not rows_late:
            due = due.in_order()
            return due, clocks.searchsorted(due.counts_from)
        waited = due.numbers + rows_late + 1 - self._n_rows
        before = np.maximum(clocks.searchsorted(due.counts_from), waited)
        self._pending.add(due.select(before >= len(clocks)))
        order = np.lexsort((due.numbers, due.due, before))[: (before < len(clocks)).sum()]
        return due.select(order), before[order]
