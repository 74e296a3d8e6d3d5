"""`History`, which counts a log block by block, and the outcomes that wait in it until due."""

import itertools
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamrules.arguments import check_range
from streamrules.data.block import Block, Categorical, Stamps, as_categorical, column_of
from streamrules.data.meaning import (
    as_key,
    as_label,
    folded,
    id_order,
    is_blank,
    meaning,
    same_value,
)
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName, Label
from streamrules.data.vocabulary import other_zeros
from streamrules.errors import listing, option
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.logs.slips import StrayLabelError
from streamrules.logs.timing import Timing, scale_of, stamps_of, times_of
from streamrules.pickling import picklable

Counted: TypeAlias = dict[FeatureName, Floats]
"""The history features of some rows, by name, with NaN for a missing value."""
_FIRST_ROWS = 50


def history_block(
    keys: Mapping[FeatureName, Sequence[object]],
    scale: TimeScale,
    times: Sequence[float | None],
    ids: Sequence[object],
    labels: Categorical | None = None,
    label_times: Sequence[float | None] | None = None,
) -> Block:
    """Make a block with all that a history reads, from lists of cells. `keys` are by column."""
    known = None if label_times is None else np.array(label_times)
    lines = np.arange(len(times))
    stamps = Stamps(lines, "row", np.array(ids, object), None, np.array(times), known, scale)
    labels = labels or Categorical.missing(len(times))
    return Block({name: column_of(cells) for name, cells in keys.items()}, labels, None, stamps)


def key_column(block: Block, name: FeatureName) -> Categorical:
    """Return a block's column of keys, all of which are missing if it has no such column."""
    column = block.columns.get(name)
    return Categorical.missing(len(block)) if column is None else as_categorical(column)


@picklable
class History:
    """What each key of some columns has done so far: its rows, and their outcomes.

    An outcome is 1 for the `positive` class and 0 for any other, or without one, the label itself.
    `start` and `clock` are the times of the first and the latest row, in microseconds, or None
    before the first. An earlier release kept no `start`.
    """

    def __init__(self, columns: Sequence[FeatureName], positive: Label) -> None:
        from streamrules.logs.history.ledger import Ledger  # Numba is slow to load.

        self._ledgers = [Ledger(name) for name in columns]
        self._positive = positive
        self._pending = PendingOutcomes(Outcomes.none(len(columns)))
        self.n_rows = 0
        self.start: int | None = None
        self.clock: int | None = None

    @property
    def columns(self) -> tuple[FeatureName, ...]:
        return tuple(ledger.name for ledger in self._ledgers)

    def suits(self, columns: tuple[FeatureName, ...], positive: Label) -> bool:
        """Tell whether it counts these key columns and this class."""
        return self.columns == columns and folded(self._positive) == folded(positive)

    def can_go_on_with(self, block: Block) -> bool:
        """Tell whether a block starts after all the rows so far."""
        return self.clock is None or bool(moments_of(block)[0] >= self.clock)

    def check_keys(self, block: Block) -> None:
        """Refuse a key that has lost or gained leading zeros, unless a log starts with both."""
        for ledger in self._ledgers:
            keys = key_column(block, ledger.name)
            if not any(ledger.twins(keys.values)):
                continue
            rows = {as_key(cell): row for row, cell in keys.first_rows()}
            for key, twin in itertools.islice(ledger.twins(rows), 1):
                if self.n_rows + rows[key] >= _FIRST_ROWS:
                    what = f"{stamps_of(block).place(rows[key])}: the key {ledger.name!r}"
                    raise other_zeros(what, key, twin)

    def add(self, block: Block, timing: Timing) -> Counted:
        """Return the features of some rows. They then count, and their outcomes wait until due."""
        asked, codes = moments_of(block), self._codes(block)
        self._hold_outcomes(block, timing, codes)
        clocks = np.maximum.accumulate(asked)  # In service, a row may come out of order.
        if len(asked):
            self.start = int(asked[0]) if self.clock is None else self.start
            self.clock = int(clocks[-1]) if self.clock is None else max(self.clock, int(clocks[-1]))
        due, before = self._falling_due(clocks, timing.delay_rows)
        self.n_rows += len(asked)
        counted: Counted = {}
        for place, ledger in enumerate(self._ledgers):
            row_codes, due_codes = codes[:, place].copy(), due.keys[:, place].copy()
            features = ledger.advance(row_codes, asked, due_codes, due.values, before)
            counted.update(zip(ledger.feature_names, features, strict=True))
        return counted

    def peek(self, block: Block, timing: Timing) -> Counted:
        """Return what `add` would, and change nothing."""
        keys = {name: key_column(block, name).values for name in self.columns}
        return self.copy(keys).add(block, timing)

    def add_labels(self, block: Block, timing: Timing) -> None:
        """Take the labels of rows that were added without them. They need their ids."""
        self._hold_outcomes(block, timing, self._codes(block), replaces=True)

    def recount(self, block: Block, timing: Timing, balance: "History | None" = None) -> None:
        """Replace all the outcomes of each key in a block with those of a balance and the block.

        The block's rows must have been added before, and are not counted again.
        """
        for ledger in self._ledgers:
            ledger.forget_outcomes(keys := set(key_column(block, ledger.name).tolist()))
            if balance:
                self.start_from(balance, keys, with_rows=False)
        self._hold_outcomes(block, timing, self._codes(block))

    def start_from(self, balance: "History", keys: Iterable[Any], with_rows: bool = True) -> None:
        """Give some keys of its only column what another history has of them."""
        (ledger,), place = self._ledgers, balance.columns.index(self.columns[0])
        old_codes, new_codes = ledger.start_from(balance._ledgers[place], keys, with_rows)
        pending = balance._pending.all()
        pending = pending.select(np.isin(pending.keys[:, place], old_codes))
        codes = new_codes[old_codes.searchsorted(pending.keys[:, [place]])]
        self._pending.add(pending._replace(keys=codes, numbers=pending.numbers - balance.n_rows))

    def without_outcomes_of(self, rows: Container[tuple[str, int]]) -> "History":
        """Return a copy that awaits no outcome for rows with these ids and microseconds."""
        pending = (copy := self.copy())._pending.all()
        pairs = zip(map(str, pending.ids), pending.asked.tolist(), strict=True)
        is_awaited = np.array([pair not in rows for pair in pairs], bool)
        copy._pending = PendingOutcomes(pending.select(is_awaited))
        return copy

    def forget(self, column: FeatureName, key: object) -> None:
        """Drop a key's rows and outcomes, so that they can be added again."""
        self._ledgers[self.columns.index(column)].forget(key)

    def copy(self, keys: Mapping[FeatureName, Sequence[object]] | None = None) -> "History":
        """Copy all of it, or what concerns some keys of each column."""
        copy = History((), self._positive)
        copy.n_rows, copy.start, copy.clock = self.n_rows, self.start, self.clock
        pending = self._pending.all()
        codes = np.empty_like(pending.keys)
        for place, ledger in enumerate(self._ledgers):
            part, new_codes = ledger.copy(None if keys is None else keys[ledger.name])
            copy._ledgers.append(part)
            codes[:, place] = new_codes[pending.keys[:, place]]
        copy._pending = PendingOutcomes(pending._replace(keys=codes).select(codes.max(axis=1) >= 0))
        return copy

    def to_saved(self) -> dict[str, Any]:
        """Return what a model file or a pickle holds of it."""
        if any(len(ledger) < ledger.n_codes for ledger in self._ledgers):
            return self.copy().to_saved()  # A copy has no trace of forgotten keys.
        pending = self._pending.all()
        ids = [None if row_id is None else str(row_id) for row_id in pending.ids]
        return {
            "ledgers": [ledger.to_saved() for ledger in self._ledgers],
            "pending": {**pending._asdict(), "ids": ids},
            "positive": self._positive,
            "rows": self.n_rows,
            "start": self.start,
            "clock": self.clock,
        }

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "History":
        from streamrules.logs.history.ledger import Ledger

        history = History((), saved["positive"])
        history._ledgers = ledgers = [Ledger.from_saved(ledger) for ledger in saved["ledgers"]]
        history.n_rows, history.clock = saved["rows"], saved["clock"]
        history.start = saved.get("start")
        dtypes = {name: column.dtype for name, column in Outcomes.none(0)._asdict().items()}
        pending = Outcomes(*(np.array(saved["pending"][name], dtypes[name]) for name in dtypes))
        for ledger, codes in zip(ledgers, pending.keys.T, strict=True):
            check_range("history", codes + 1, len(ledger) + 1)
        history._pending = PendingOutcomes(pending)
        return history

    def __getstate__(self) -> dict[str, Any]:
        return self.to_saved()

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_saved(saved)))

    def _codes(self, block: Block) -> Ints:
        """Return the codes of the rows' keys, as [row, ledger]."""
        codes = np.empty((len(block), len(self._ledgers)), np.int64)
        for place, ledger in enumerate(self._ledgers):
            keys = key_column(block, ledger.name)
            codes[:, place] = ledger.codes([*keys.values, None])[keys.codes]
        return codes

    def _hold_outcomes(
        self, block: Block, timing: Timing, codes: Ints, replaces: bool = False
    ) -> None:
        if not (block.labels.values or timing.assumes_label):
            return
        stamps, scale, asked = stamps_of(block), scale_of(block), times_of(block)
        timing, ids, known = timing.on(scale), stamps.ids, stamps.label_times
        numbers = as_numbers(block.labels.values, self._positive, is_new=not self.n_rows)
        values, due = block.labels.mapped(numbers, math.nan, float), timing.due(asked, known)
        if timing.assumes_label:
            if known is not None:
                values[timing.is_late(asked, known)] = math.nan
            values[np.isnan(values)] = as_numbers([timing.otherwise], self._positive)
        else:
            values[due == scale.never] = math.nan
        (rows,) = np.nonzero(~np.isnan(values))
        ids = np.full(len(rows), None) if ids is None else ids[rows].astype(object)
        times = scale.microseconds(due[rows]), scale.microseconds(asked[rows])
        row_numbers, flags = rows + self.n_rows, np.full(len(rows), replaces)
        self._pending.add(Outcomes(*times, row_numbers, ids, values[rows], codes[rows], flags))

    def _falling_due(self, clocks: Ints, rows_late: int) -> tuple["Outcomes", Ints]:
        """Take out the outcomes that count for some of these rows, with the first such row."""
        due = self._pending.take(int(clocks[-1]) if len(clocks) else np.iinfo(np.int64).min)
        if not due.size:
            return due, due.numbers
        if not rows_late:
            due = due.in_order()
            return due, clocks.searchsorted(due.counts_from)
        waited = due.numbers + rows_late + 1 - self.n_rows
        before = np.maximum(clocks.searchsorted(due.counts_from), waited)
        self._pending.add(due.select(before >= len(clocks)))
        order = np.lexsort((due.numbers, due.due, before))[: (before < len(clocks)).sum()]
        return due.select(order), before[order]


def moments_of(block: Block) -> Ints:
    """Return when each row was asked, in microseconds."""
    return scale_of(block).microseconds(times_of(block))


def as_numbers(labels: Sequence[Label], positive: Label, is_new: bool = True) -> list[float]:
    """Return 1 for the positive class and 0 for any other, or without one, each label's number.

    Only a history that `is_new` can still be given a positive class.
    """
    if positive is not None:
        return [
            math.nan if is_blank(label) else float(same_value(label, as_label(positive, [label])))
            for label in labels
        ]
    try:
        return [math.nan if is_blank(label) else float(meaning(label)) for label in labels]
    except ValueError:
        present = [label for label in labels if not is_blank(label)]
        words = [label for label in present if isinstance(meaning(label), str)]
        problem = f"the outcome {words[0]!r} is no number, but the history adds up numbers; mend it"
        if is_new and len(words) == len(present):
            problem = (
                f"the history counts one class, or adds up numbers, but the outcomes include "
                f"{listing(words)}; name the class with {option('positive')}"
            )
        raise StrayLabelError(problem).about(words[0]) from None


def usual_positive(otherwise: Label, counts: dict[Label, int]) -> Label:
    """Choose the rarer of two classes, from how often each came. `otherwise` is never the rarer.

    Return None if there are not two, or if they are 0 and 1, whose mean is the share of 1.
    """
    if otherwise is not None:
        counts = counts | {as_label(otherwise, counts): 1 + sum(counts.values())}
    if len(counts) != 2 or counts.keys() == {0, 1}:
        return None
    return min(counts, key=counts.__getitem__)


class Outcomes(NamedTuple):
    """Some outcomes, by column. Times are in microseconds."""

    due: Ints
    asked: Ints
    numbers: Ints  # Of their rows, in the whole log.
    ids: NDArray[Any]
    values: Floats
    keys: Ints  # [outcome, ledger]
    replaces: Flags  # It takes the place of any earlier outcome of its row that is due with it.

    @classmethod
    def none(cls, n_ledgers: int) -> Self:
        """Return no outcomes, in columns of the right types."""
        empty, keys = np.zeros(0, np.int64), np.zeros((0, n_ledgers), np.int64)
        return cls(empty, empty, empty, np.zeros(0, object), np.zeros(0), keys, np.zeros(0, bool))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]

    @property
    def size(self) -> int:
        return len(self.due)

    @property
    def counts_from(self) -> Ints:
        """When each first counts: once it is due, but never for rows of its row's own moment."""
        return np.maximum(self.due, self.asked + 1)

    def select(self, chosen: Ints | Flags | slice) -> Self:
        columns: list[Any] = [column[chosen] for column in self]
        return type(self)(*columns)

    def in_order(self) -> Self:
        """Sort by due time, by their rows' times, and by id. Leave out those that are replaced."""
        if self.size < 2:
            return self
        by_time = self.select(np.lexsort((self.numbers, self.replaces, self.asked, self.due)))
        ties = (by_time.due[1:] == by_time.due[:-1]) & (by_time.asked[1:] == by_time.asked[:-1])
        if not ties.any():
            return by_time
        tied = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
        groups = np.append(0, (~ties).cumsum())[tied].tolist()
        members = zip(groups, by_time.ids[tied], by_time.keys[tied].tolist(), strict=True)
        ranks = [  # Rows without an id keep their order.
            (group, id_order(row_id), [] if row_id is None else keys)
            for group, row_id, keys in members
        ]
        places = sorted(range(len(ranks)), key=ranks.__getitem__)
        order = np.arange(self.size)
        order[tied] = tied[places]
        before_late = np.flatnonzero(by_time.replaces[order[tied[1:]]]).tolist()
        replaced = [tied[i] for i in before_late if ranks[places[i]] == ranks[places[i + 1]]]
        return by_time.select(np.delete(order, replaced))


class PendingOutcomes:
    """Outcomes that do not count yet, in sorted runs that are each twice as long as the next."""

    def __init__(self, outcomes: Outcomes) -> None:
        self._none = Outcomes.none(outcomes.keys.shape[1])
        self._runs: list[tuple[Ints, Outcomes]] = []  # Each with its `counts_from`.
        self.add(outcomes)

    def add(self, outcomes: Outcomes) -> None:
        parts = [outcomes]
        while self._runs and len(self._runs[-1][0]) < 2 * sum(part.size for part in parts):
            parts.insert(0, self._runs.pop()[1])
        if (run := Outcomes.join(parts)).size:
            moments = run.counts_from
            order = moments.argsort(kind="stable")
            self._runs.append((moments[order], run.select(order)))

    def take(self, now: int) -> Outcomes:
        """Take out those that count for a row asked now."""
        ready, left = [], []
        for moments, run in self._runs:
            if count := int(moments.searchsorted(now, "right")):
                ready.append(run.select(slice(count)))
                moments, run = moments[count:], run.select(slice(count, None))
            if run.size:
                left.append((moments, run))
        self._runs = left
        return Outcomes.join(ready or [self._none])

    def all(self) -> Outcomes:
        """Return all of them, and leave them waiting."""
        return Outcomes.join([run for _, run in self._runs] or [self._none])
