"""Blocks: consecutive rows of a stream, held by column, and a learner's answers for them.

A `Block` has a `Column` for each feature, labels, weights, and for a log its `Stamps`. A
`Backlog` queues rows, as a sliding window or a delay.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Generic, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrules.data.meaning import LARGEST_EXACT, is_blank
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName, Label, Row, is_missing
from streamrules.errors import InputError
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.pickling import picklable

LEVEL = 0.9
"""The share of targets that the intervals of `Estimates` are meant to hold."""
HEAVIEST = 1e100
"""The largest weight, which leaves room for any sum of them."""
_FEW_VALUES = 200
_EARLY_ROWS = 256

Example: TypeAlias = tuple[Any, ...]
"""`(x, y)`, or `(x, y, {"w": weight})`, as in River."""


@picklable
@dataclass(frozen=True)
class Categorical:
    """A column as positions in a table of distinct values. -1 stands for a missing value."""

    codes: Ints
    values: tuple[Any, ...]

    @classmethod
    def of(cls, cells: Iterable[object]) -> Categorical:
        """Make a column of cells, numbering their values in order of arrival."""
        seen: dict[object, int] = {}
        try:
            codes = [-1 if is_missing(c) else seen.setdefault(c, len(seen)) for c in cells]
        except TypeError as error:
            raise InputError(f"a value must be text, a boolean or a number: {error}") from None
        return cls(np.array(codes, np.int64), tuple(seen))

    @classmethod
    def missing(cls, n_rows: int) -> Categorical:
        """Make a column in which every value is missing."""
        return cls(np.full(n_rows, -1), ())

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Ints | Flags) -> Categorical:
        return Categorical(self.codes[rows], self.values)

    def tolist(self) -> list[Any]:
        """Return each row's value, or None where it is missing."""
        table = [*self.values, None]
        return [table[code] for code in self.codes.tolist()]

    def masked(self, gaps: Flags) -> Categorical:
        """Return the column with the flagged rows missing."""
        return Categorical(np.where(gaps, -1, self.codes), self.values)

    def compact(self) -> Categorical:
        """Drop the values that no row has, if they are many."""
        if len(self.values) <= _FEW_VALUES:
            return self
        used, codes = np.unique(np.append(self.codes, -1), return_inverse=True)
        return Categorical(codes[:-1] - 1, tuple(self.values[code] for code in used[1:].tolist()))

    def recoded(self, values: Sequence[object]) -> Categorical:
        """Replace the values, merging those that become equal. None is missing."""
        merged: dict[object, int] = {}
        codes = [-1 if v is None else merged.setdefault(v, len(merged)) for v in values]
        return Categorical(self.mapped(codes, -1, np.int64), tuple(merged))

    def mapped(self, images: Sequence[object], missing: object, dtype: type) -> NDArray[Any]:
        """Return an array that has `images[i]` wherever this column has `values[i]`."""
        return np.array([*images, missing], dtype).take(self.codes, mode="wrap")

    def first_rows(self, among: Flags | None = None) -> list[tuple[int, Any]]:
        """Return each value's first row, `among` those flagged, with that value, earliest first."""
        first = np.full(len(self.values) + 1, len(self))
        codes = self.codes if among is None or among.all() else self.masked(~among).codes
        for stop in (min(_EARLY_ROWS, len(self)), len(self)):  # Most values come early.
            if (first[:-1] == len(self)).any():
                np.minimum.at(first, codes[:stop], np.arange(stop))
        pairs = zip(first[:-1].tolist(), self.values, strict=True)
        return sorted((row, value) for row, value in pairs if row < len(self))


Column: TypeAlias = NDArray[Any] | Categorical
"""An array of numbers, with NaN for a missing one, or coded values of any kind."""


@picklable
@dataclass(frozen=True)
class Stamps:
    """The ids, times and keys of consecutive rows of a log. Each may be absent."""

    lines: NDArray[Any]  # Where each row is in its source.
    unit: str  # What `lines` counts: "line" or "row".
    ids: NDArray[Any] | None = None  # As the source has them.
    time_cells: NDArray[Any] | None = None  # The times as the source has them.
    times: NDArray[Any] | None = None
    label_times: NDArray[Any] | None = None
    scale: TimeScale | None = None
    keys: NDArray[Any] | None = None  # [row, key of the history]
    event_keys: NDArray[Any] | None = None  # [row, key of the events]

    @classmethod
    def join(cls, parts: Sequence[Stamps]) -> Stamps:
        """Lay parts end to end, keeping the columns that all of them have."""
        joined: dict[str, Any] = {}
        for name in _arrays_of(parts[0]):
            arrays = [getattr(part, name) for part in parts]
            in_all = all(array is not None for array in arrays)
            joined[name] = np.concatenate(arrays) if in_all else None
        return dataclasses.replace(parts[0], **joined)

    def __getitem__(self, rows: slice | Ints | Flags) -> Stamps:
        arrays = {name: array[rows] for name, array in _arrays_of(self).items()}
        return dataclasses.replace(self, **arrays)

    def place(self, row: int) -> str:
        """Say where a row is in its source, as in "line 12"."""
        return f"{self.unit} {self.lines[row]}"

    def place_and_id(self, row: int) -> str:
        """Add any id to a row's place, for a fault that may be in another file, as a label's is."""
        row_id = None if self.ids is None else self.ids[row]
        return self.place(row) + ("" if row_id is None else f" (id {row_id})")


def _arrays_of(stamps: Stamps) -> dict[str, Any]:
    return {name: value for name, value in vars(stamps).items() if isinstance(value, np.ndarray)}


@picklable
@dataclass(frozen=True)
class Block:
    """Consecutive rows of a stream, by column. A row without a label is only predicted.

    Make one with `of`. How the columns are held is not part of the public interface.

    >>> list(Block.of([({"age": 31.0}, "no"), ({"age": 64.0}, "yes")])[1:])
    [({'age': 64.0}, 'yes')]
    """

    columns: dict[FeatureName, Column]
    labels: Categorical
    weights: Floats | None = None
    stamps: Stamps | None = None

    def __repr__(self) -> str:
        return f"<Block of {len(self):,} rows>"

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Block:
        """Make a block of rows, each `(x, y)` as in River."""
        columns = columns_of([example[0] for example in examples])
        return cls(columns, labels_of(examples), weights_of(examples))

    @classmethod
    def join(cls, blocks: Sequence[Block]) -> Block:
        """Lay blocks end to end. A feature is missing in the rows of a block that lacks it."""
        names = dict.fromkeys(name for block in blocks for name in block.columns)
        columns = {name: join_columns([_column(block, name) for block in blocks]) for name in names}
        weighted = any(block.weights is not None for block in blocks)
        weights = np.concatenate([block.row_weights() for block in blocks]) if weighted else None
        stamps = [block.stamps for block in blocks if block.stamps]
        joined = Stamps.join(stamps) if len(stamps) == len(blocks) > 0 else None
        return cls(columns, _join_categorical([block.labels for block in blocks]), weights, joined)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Ints) -> Block:
        columns = {name: column[rows] for name, column in self.columns.items()}
        weights = None if self.weights is None else self.weights[rows]
        return Block(columns, self.labels[rows], weights, self.stamps and self.stamps[rows])

    def __iter__(self) -> Iterator[Example]:
        if self.weights is None:
            return zip(self.features(), self.labels.tolist(), strict=True)
        options = ({"w": weight} for weight in self.weights.tolist())
        return zip(self.features(), self.labels.tolist(), options, strict=True)

    def features(self) -> Iterator[dict[FeatureName, Any]]:
        """Yield each row's features. As is usual in River, a missing value is an absent key."""
        cells = [column.tolist() for column in self.columns.values()]
        rows = zip(*cells, strict=True) if cells else itertools.repeat((), len(self))
        complete = all(not_missing(column).all() for column in self.columns.values())
        for row in rows:
            pairs = zip(self.columns, row, strict=True)
            yield dict(pairs) if complete else {k: v for k, v in pairs if v is not None and v == v}

    def take(self, rows: Ints) -> Block:
        """Copy some rows, keeping nothing of the others: not even their categories."""
        part = self[rows]
        columns = {
            name: column.compact() if isinstance(column, Categorical) else column
            for name, column in part.columns.items()
        }
        return dataclasses.replace(part, columns=columns, labels=part.labels.compact())

    def relabelled(self, labels: Categorical) -> Block:
        """Return the same rows with other labels."""
        return dataclasses.replace(self, labels=labels)

    def row_weights(self) -> Floats:
        """Return each row's weight, which is 1 if none was given."""
        return np.ones(len(self)) if self.weights is None else self.weights


def _column(block: Block, name: FeatureName) -> Column:
    return block.columns[name] if name in block.columns else np.full(len(block), np.nan)


class Chunk(Protocol):
    """Consecutive rows in either form: a `Block`, or dicts that were never made into columns."""

    @property
    def labels(self) -> Categorical: ...

    @property
    def weights(self) -> Floats | None: ...

    @property
    def stamps(self) -> Stamps | None: ...

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self: ...

    def row_weights(self) -> Floats: ...

    def relabelled(self, labels: Categorical) -> Self: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | Ints) -> Self: ...

    def __iter__(self) -> Iterator[Example]: ...


@picklable
@dataclass(frozen=True)
class Answers:
    """A learner's answers for consecutive rows.

    `choices` holds positions in `classes`, or -1 where there was no answer. `probabilities` has
    a column per class, with 0 for a class that was not yet known.

    >>> Answers(("no", "yes"), np.array([-1, 1]), np.array([[0, 0], [0.2, 0.8]])).predictions
    [None, 'yes']
    """

    classes: tuple[Label, ...]
    choices: Ints
    probabilities: Floats

    @property
    def predictions(self) -> list[Label]:
        """Each row's class, or None where there was no answer."""
        return Categorical(self.choices, self.classes).tolist()


@picklable
@dataclass(frozen=True)
class Estimates:
    """A regressor's answers for consecutive rows, each with a 90% interval, or NaN for none.

    >>> Estimates(np.array([2.5]), np.array([[1.0, 4.0]])).predictions
    [2.5]
    """

    values: Floats
    intervals: Floats

    @property
    def predictions(self) -> list[float]:
        """Each row's predicted number."""
        return self.values.tolist()  # type: ignore[no-any-return]


class _Sliceable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> Self: ...


_Rows = TypeVar("_Rows", bound=_Sliceable)


@picklable
class Backlog(Generic[_Rows]):
    """A queue that takes rows in parts, and releases each row once `size` more have followed it."""

    def __init__(self, size: int, join: Callable[[Sequence[_Rows]], _Rows]) -> None:
        self._size = size
        self._join = join
        self._parts: deque[_Rows] = deque()
        self._held = 0

    def push(self, part: _Rows) -> _Rows:
        """Add rows, and return those that are now due."""
        if self._size == self._held == 0:
            return part
        released = self.add(part)
        return self._join(released) if released else part[:0]

    def add(self, part: _Rows) -> list[_Rows]:
        """Add rows, and return those that are now due without joining them."""
        self._parts.append(part)
        self._held += len(part)
        released = []
        while (excess := self._held - self._size) > 0:
            oldest = self._parts.popleft()
            if len(oldest) > excess:
                self._parts.appendleft(oldest[excess:])
                oldest = oldest[:excess]
            released.append(oldest)
            self._held -= len(oldest)
        return released

    def put_back(self, part: _Rows) -> None:
        """Add rows that are older than all the others, and release none."""
        self._parts.appendleft(part)
        self._held += len(part)

    def copy(self) -> Backlog[_Rows]:
        """Return a queue of the same parts, which are shared and not copied."""
        copied = Backlog(self._size, self._join)
        vars(copied).update(_parts=self._parts.copy(), _held=self._held)
        return copied

    def held(self) -> list[_Rows]:
        """Return the rows that are still held back, oldest first."""
        return list(self._parts)


def not_missing(column: Column) -> Flags:
    """Flag the rows in which a column is not missing."""
    return column.codes >= 0 if isinstance(column, Categorical) else column == column


def without_blanks(labels: Categorical) -> Categorical:
    """Take a label that is empty text for a missing one."""
    if not any(map(is_blank, labels.values)):
        return labels
    return labels.recoded([None if is_blank(label) else label for label in labels.values])


def has_long_integers(values: NDArray[Any]) -> bool:
    """Tell whether an array has whole numbers that a float would round."""
    whole = values.dtype.kind in "iu" and len(values) > 0
    return whole and max(int(values.max()), -int(values.min())) > LARGEST_EXACT


def as_categorical(column: Column) -> Categorical:
    """Return a column as categories. Numbers are coded in rising order."""
    if isinstance(column, Categorical):
        return column
    values, codes = np.unique(column, return_inverse=True)
    known = values[values == values]
    return Categorical(np.where(codes < len(known), codes, -1), tuple(known.tolist()))


def columns_of(rows: Sequence[Row]) -> dict[FeatureName, Column]:
    """Turn dicts into columns. Sparse rows cost only as much as the cells that they have."""
    if rows and set(map(len, rows)) == {len(rows[0])}:
        with contextlib.suppress(KeyError):
            return {name: column_of(list(map(itemgetter(name), rows))) for name in rows[0]}
    filled: dict[FeatureName, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for number, row in enumerate(rows):
        for name, cell in row.items():
            places, cells = filled[name]
            places.append(number)
            cells.append(cell)
    return {
        name: _scattered(places, column_of(cells), len(rows))
        for name, (places, cells) in filled.items()
    }


def column_of(cells: Sequence[Any]) -> Column:
    """Turn cells into an array if they are numbers that fit one, and else into categories."""
    kinds = set(map(type, cells))
    if kinds <= {float, type(None)}:
        return np.array(cells, np.float64)
    if kinds <= {int, float} and -LARGEST_EXACT <= min(cells) <= max(cells) <= LARGEST_EXACT:
        return np.array(cells, np.int64 if kinds == {int} else np.float64)
    if kinds == {str}:
        codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        return Categorical(np.fromiter(map(codes.__getitem__, cells), np.int64), tuple(codes))
    return Categorical.of(cells)


def _scattered(places: list[int], given: Column, n_rows: int) -> Column:
    """Spread a column over these places in a longer one, whose other rows are missing."""
    if isinstance(given, Categorical) or given.dtype.kind == "i":
        given, codes = as_categorical(given), np.full(n_rows, -1)
        codes[places] = given.codes
        return Categorical(codes, given.values)
    numbers = np.full(n_rows, np.nan)
    numbers[places] = given
    return numbers


def join_columns(parts: Sequence[Column]) -> Column:
    """Lay columns end to end, as categories unless all are numbers that a float holds."""
    arrays = [part for part in parts if not isinstance(part, Categorical)]
    if len(arrays) == len(parts) and not any(map(has_long_integers, arrays)):
        return np.concatenate(arrays)
    return _join_categorical([as_categorical(part) for part in parts])


def _join_categorical(parts: Sequence[Categorical]) -> Categorical:
    seen: dict[object, int] = {}
    codes = [
        part.mapped([seen.setdefault(value, len(seen)) for value in part.values], -1, np.int64)
        for part in parts
    ]
    return Categorical(np.concatenate(codes), tuple(seen))


def labels_of(examples: Sequence[Example]) -> Categorical:
    """Return the labels of some rows. Empty text is a missing one."""
    return without_blanks(Categorical.of(example[1] for example in examples))


def weights_of(examples: Sequence[Example]) -> Floats | None:
    """Return the weights of some rows, or None if no row states one."""
    if all(len(example) == 2 for example in examples):
        return None
    return checked_weights([e[2].get("w", 1.0) if len(e) > 2 else 1.0 for e in examples])


def checked_weights(weights: Any) -> Floats:
    """Return weights as an array, refusing any that is negative, missing or huge."""
    try:
        array = np.array(weights, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"a weight must be a number: {error}") from None
    wrong = array[~(np.isfinite(array) & (array >= 0))]
    if len(wrong):
        raise InputError(f"a weight must be a finite number of at least 0, not {wrong[0]}")
    if array.max(initial=0) > HEAVIEST:
        raise InputError(
            f"a weight of {array.max():g} would overflow the counts; scale the weights so that "
            f"none is above {HEAVIEST:g}"
        )
    return array


def extended_period(period: tuple[str, ...], stamps: Stamps | None) -> tuple[str, ...]:
    """Extend a period, which is a first and a last time as text, over some later rows."""
    if stamps is None or stamps.times is None or stamps.scale is None or not len(stamps.times):
        return period
    first, last = map(stamps.scale.written, stamps.times[[0, -1]].tolist())
    return period[0] if period else first, last
