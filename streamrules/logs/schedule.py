"""The schedule that turns a stream's chunks into batches, by releasing each label when it is due.

Every loop that predicts and learns along a stream consumes one. `Timing` says what is due when.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from streamrules.data.block import Backlog, Block, Categorical, Chunk, Stamps
from streamrules.data.meaning import as_builtin, as_label, folded
from streamrules.data.values import Label
from streamrules.data.vocabulary import Vocabulary
from streamrules.errors import InputError, listing, option, warn
from streamrules.jit.arrays import Flags, Ints
from streamrules.logs.room import Handover, HorizonMeter, Numbered, WaitingRoom
from streamrules.logs.slips import check_spelling_of_otherwise
from streamrules.logs.timing import Times, Timing, scale_of, stamps_of, times_of


class Batch(NamedTuple):
    """Rows to predict and rows to learn, and how they interleave.

    `train[j]` is learned once `due[j]` rows of `test` have been predicted, and `due` never falls.
    Both are a `Chunk`, and for a `BlockLearner` a `Block`.
    """

    test: Any
    train: Any
    due: Ints
    horizon: int = 0  # About how many labels wait meanwhile.

    @classmethod
    def to_predict(cls, rows: Chunk) -> "Batch":
        """Make a batch in which nothing is learned."""
        return cls(rows, rows[:0], np.zeros(0, np.int64))

    @classmethod
    def to_learn(cls, rows: Chunk) -> "Batch":
        """Make a batch in which nothing is predicted."""
        return cls(rows[:0], rows, np.zeros(len(rows), np.int64))

    @classmethod
    def test_then_train(cls, rows: Chunk) -> "Batch":
        """Make a batch in which each row is learned as soon as it has been predicted."""
        return cls(rows, rows, np.arange(1, len(rows) + 1))

    def n_due(self, n_predicted: Sequence[int]) -> list[int]:
        """Return, for each number of predictions, how many rows are learned before the next."""
        return self.due.searchsorted(n_predicted, "right").tolist()  # type: ignore[no-any-return]


_SMALL_PART = 2048
_Chunk = TypeVar("_Chunk", bound=Chunk)


class Schedule:
    """Pairs each chunk of a stream with the labels that fall due during it.

    A label is learned before any row that is asked at or after its due time, but never before its
    own row has been answered. Labels that are due together are learned in the order of their rows.
    Only a random `label_share` of them is learned at all, and none of the rows whose numbers
    `withheld` flags. `join` joins the stream's chunks.
    """

    def __init__(
        self,
        timing: Timing,
        join: Callable[[Sequence[Any]], Chunk] = Block.join,
        *,
        label_share: float = 1.0,
        seed: int = 0,
        numeric: bool = False,
        handover: Handover | None = None,
        withheld: Callable[[Ints], Flags | None] | None = None,
    ) -> None:
        self.timing, self._label_share, self._seed = timing, label_share, seed
        self._handover, self._withheld = handover, withheld
        self._room = handover.room if handover else WaitingRoom()
        self._continues = bool(handover and handover.continues)
        classes = handover.classes if handover else ()
        self._deadlines = _Deadlines(timing, numeric, classes) if timing.assumes_label else None
        self._first = self._n_rows = self._room.meter.rows  # Lower numbers are from earlier files.
        self.has_label_times = self._has_released = False
        # Rows wait in one of two queues: until a time, or until enough others have been asked.
        self._by_time = _DueQueue()
        self._by_rows: Backlog[Chunk] = Backlog(timing.delay_rows, join)
        self._row_numbers: Backlog[Ints] = Backlog(timing.delay_rows, np.concatenate)
        self._unlabelled: list[Block] = []  # A label may yet come for each, by its id.
        self._room.postpone_scoring(timing.delay_rows)

    @property
    def pending(self) -> int:
        """The number of rows whose deadline came after the end of the stream."""
        parts = self._deadlines.pending if self._deadlines else []
        return sum(int(np.count_nonzero(numbers >= self._first)) for _, numbers in parts)

    def unscored(self, test: Chunk, unscored: slice | Flags) -> slice | Flags:
        """Add to the latest batch's `unscored` rows those whose future the model has seen."""
        if self._handover is None:
            return unscored
        flagged = self._handover.foreseen(test, self._n_rows)
        flagged[unscored] = True
        return flagged

    def labelled(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield each block with the labels that will be learned from it."""
        return (cast("Block", rows) for rows, _ in self._labelled(blocks))

    def batches(self, chunks: Iterable[Chunk]) -> Iterator[Batch]:
        """Yield the batches of a stream. `finish` has those that are left at its end."""
        for rows, numbers in self._labelled(chunks):
            by_time = self._goes_by_time(rows)
            if numbers[0] < self._first:
                self._queue_earlier_rows(rows, numbers, by_time)
                continue
            for part in self._room.meter.cut(rows) if by_time else [rows]:
                numbers = np.arange(self._n_rows, self._n_rows + len(part))
                batch = (self._batch_by_time if by_time else self._batch_by_rows)(part, numbers)
                yield batch
                self._has_released |= len(batch.train) > 0
                self._n_rows += len(part)
                has_ids = part.stamps and part.stamps.ids is not None
                if self._continues and has_ids and not self._deadlines:
                    unlabelled = np.flatnonzero(part.labels.codes < 0)
                    self._unlabelled.append(_for_handover(part, numbers).take(unlabelled))

    def finish(self) -> list[Batch]:
        """Release the rows that still wait when the stream ends, or hand them to its sequel."""
        room, by_rows, by_time = self._room, self._by_rows.held(), self._by_time.remaining()
        if room.meter.rows != self._n_rows:
            room.meter = HorizonMeter(self._n_rows)
        waiting = list(self._deadlines.pending) if self._deadlines else []
        released: list[Chunk] = []
        if not self._continues:
            released = [*by_rows, by_time.block] if by_time else by_rows
            if released and self.timing.delay and not self._has_released:
                warn(
                    f"{option('delay')} is longer than the whole source: every row was answered "
                    "before any label was due, so the scores show nothing of what was learned"
                )
            room.meter.withdrawn.extend(by_time.numbers.tolist() if by_time else ())
        elif not self._deadlines:
            waiting += zip(by_rows, self._row_numbers.held(), strict=True)
            waiting += [(by_time.block, by_time.numbers)] if by_time else []
            waiting += [(rows, stamps_of(rows).lines) for rows in self._unlabelled if len(rows)]
        if self._handover:
            room.learned_early = sum(int((rows.labels.codes >= 0).sum()) for rows in released)
            room.learned_until = by_time.due_times[-1].item() if by_time else None
            self._handover.end(waiting)
        return [Batch.to_learn(rows) for rows in released]

    def _goes_by_time(self, rows: Chunk) -> bool:
        return self.timing.due_times(rows.stamps and rows.stamps[:1]) is not None

    def _labelled(self, chunks: Iterable[Chunk]) -> Iterator[Numbered]:
        numbered = self._numbered(with_times(chunks, "delay") if self.timing.duration else chunks)
        return self._deadlines.apply(numbered, self._first) if self._deadlines else numbered

    def _numbered(self, chunks: Iterable[Chunk]) -> Iterator[Numbered]:
        """Yield the rows that earlier files left waiting, and then the stream's."""
        start = self._first
        for rows in chunks:
            if self._handover and start == self._first:
                by_time = self._goes_by_time(rows)
                yield from self._handover.begin(rows, by_time, self.timing)
            if rows.stamps and rows.stamps.times is not None:
                latest = rows.stamps.times[-1].item()
                self._room.clock = max(latest, self._room.clock or latest)
                self.has_label_times = rows.stamps.label_times is not None
                if self.has_label_times and not self._deadlines:
                    _refuse_untimed_labels(rows, rows.labels.codes >= 0)
            yield rows, np.arange(start, start + len(rows))
            start += len(rows)

    def _queue_earlier_rows(self, rows: Chunk, numbers: Ints, by_time: bool) -> None:
        offered = self._share_of_labels(rows, numbers)
        if by_time:
            self._enqueue(offered, numbers)
        else:
            self._by_rows.put_back(offered)
            self._row_numbers.put_back(numbers)

    def _batch_by_rows(self, test: Chunk, numbers: Ints) -> Batch:
        train = self._by_rows.push(self._share_of_labels(test, numbers))
        self._row_numbers.add(numbers)
        due = np.arange(len(test) - len(train) + 1, len(test) + 1)
        horizon = math.ceil(self.timing.delay_rows * self._label_share)
        return Batch(test, train, due.clip(0), horizon)

    def _batch_by_time(self, test: Chunk, numbers: Ints) -> Batch:
        meter, offered = self._room.meter, self._share_of_labels(test, numbers)
        self._enqueue(offered, numbers)
        first_waiting = self._n_rows - self.timing.delay_rows
        train, learned, due = self._by_time.release(times_of(test), first_waiting)
        batch = Batch(test, train, due, meter.horizon or 0)
        meter.withdrawn.extend(numbers[offered.labels.codes != test.labels.codes].tolist())
        meter.learn_many(learned, self._n_rows + due)
        meter.ask(len(test))
        return batch

    def _enqueue(self, rows: Chunk, numbers: Ints) -> None:
        due_times = self.timing.due_times(rows.stamps)
        assert isinstance(rows, Block) and due_times is not None
        held = _for_handover(rows, numbers) if self._continues else replace(rows, stamps=None)
        self._by_time.add(held, due_times, numbers)

    def _share_of_labels(self, rows: _Chunk, numbers: Ints) -> _Chunk:
        """Keep only `label_share` of the labels. Each row's draw depends on its number alone."""
        if self._withheld and (flagged := self._withheld(numbers)) is not None:
            rows = rows.relabelled(rows.labels.masked(flagged))
        if self._label_share == 1:
            return rows
        random = np.random.Generator(np.random.PCG64(self._seed).advance(int(numbers[0])))
        draws = random.random(numbers[-1] - numbers[0] + 1)[numbers - numbers[0]]
        return rows.relabelled(rows.labels.masked(draws >= self._label_share))


@dataclass
class _DueRows:
    """A block, and for each of its rows that still waits: its place there, and when it is due."""

    block: Block
    places: Ints
    due_times: Times
    numbers: Ints

    @classmethod
    def join(cls, parts: list["_DueRows"]) -> "_DueRows":
        """Copy the waiting rows into a block that has no others."""
        block = Block.join([part.block.take(part.places) for part in parts])
        due_times = np.concatenate([part.due_times for part in parts])
        numbers = np.concatenate([part.numbers for part in parts])
        return cls(block, np.arange(len(block)), due_times, numbers)

    def select(self, rows: Flags | slice) -> "_DueRows":
        return _DueRows(self.block, self.places[rows], self.due_times[rows], self.numbers[rows])


class _DueQueue:
    """Labelled rows by due time. It holds at most twice those that wait, and seldom copies them."""

    def __init__(self) -> None:
        self._parts: list[_DueRows] = []

    def add(self, block: Block, due_times: Times, numbers: Ints) -> None:
        places = np.flatnonzero(block.labels.codes >= 0)
        self._parts.append(_DueRows(block, places, due_times[places], numbers[places]))

    def release(self, times: Times, first: int) -> tuple[Block, Ints, Ints]:
        """Take out the rows that are due before one of those asked at `times`.

        Rows numbered below `first` may be learned before the first of those, and each further one
        lets one more through. Return them in order, with their numbers and with how many of the
        asked rows are predicted before each.
        """
        last = first + len(times) - 1
        marked = [(p, (p.due_times <= times[-1]) & (p.numbers < last)) for p in self._parts]
        ready = [part.select(is_due) for part, is_due in marked if is_due.any()]
        rows = _DueRows.join(ready or [self._parts[-1].select(slice(0))])
        self._keep_compacted([part.select(~is_due) for part, is_due in marked if not is_due.all()])
        due = np.maximum(times.searchsorted(rows.due_times), rows.numbers + 1 - first)
        order = np.lexsort((rows.numbers, rows.due_times, due))
        return rows.block[order], rows.numbers[order], due[order]

    def remaining(self) -> _DueRows | None:
        """Return the rows that still wait, earliest first, if there are any."""
        if not any(len(part.places) for part in self._parts):
            return None
        rows = _DueRows.join(self._parts)
        order = np.lexsort((rows.numbers, rows.due_times))
        return _DueRows(rows.block[order], rows.places, rows.due_times[order], rows.numbers[order])

    def _keep_compacted(self, parts: list[_DueRows]) -> None:
        small = [part for part in parts if len(part.places) < _SMALL_PART]
        large = [part for part in parts if len(part.places) >= _SMALL_PART]
        large = [_DueRows.join([p]) if 2 * len(p.places) < len(p.block) else p for p in large]
        self._parts = [*large, _DueRows.join(small)] if small else large


class _Deadlines:
    """Labels each row as it stands at its deadline: with `otherwise`, unless its label has come.

    If the stream ends first, the row is `pending`, and has no label. To know which rows those are,
    each chunk is held back until the stream has gone past its last row's deadline.
    """

    def __init__(self, timing: Timing, numeric: bool, classes: Iterable[Label]) -> None:
        self.pending: list[Numbered] = []  # As the stream gave them.
        self._timing, self._numeric = timing, numeric
        self._otherwise: Label = as_builtin(timing.otherwise, "otherwise")
        self._classes = Vocabulary(classes)
        self._has_warned = False

    def apply(self, chunks: Iterable[Numbered], first: int) -> Iterator[Numbered]:
        """Yield the chunks relabelled. Rows numbered below `first` move no clock."""
        held: deque[tuple[Chunk, Ints, Times]] = deque()
        now = -math.inf  # A time, or the number of a row.
        for rows, numbers in chunks:
            if not self._numeric:  # Numbers are no classes for `otherwise` to be matched to.
                for label in rows.labels.values:
                    self._classes.add(label)
            if self._timing.duration:
                moments = times_of(rows)
                deadlines = self._timing.on(scale_of(rows)).deadline(moments)
            else:
                moments, deadlines = numbers, numbers + self._timing.delay_rows
            now = moments[-1] if numbers[0] >= first else now
            held.append((rows, numbers, deadlines))
            while held and held[0][2].max() <= now:
                yield self._relabelled(*held.popleft(), now)
        for chunk in held:
            yield self._relabelled(*chunk, now)

    def _relabelled(self, rows: Chunk, numbers: Ints, deadlines: Times, now: float) -> Numbered:
        if len(pending := np.flatnonzero(deadlines > now)):
            self.pending.append((rows[pending], numbers[pending]))
        labels = Vocabulary(rows.labels.values)
        if self._classes:
            self._otherwise = as_label(self._otherwise, self._classes)
        assumed = labels.add(as_label(self._otherwise, self._classes))
        self._check_if_new(labels.by_code[assumed])
        in_time = rows.labels.codes >= 0
        if isinstance(rows, Block) and rows.stamps and rows.stamps.label_times is not None:
            if not self._timing.duration:
                raise InputError(
                    f"{option('otherwise')} needs to know how long to wait for a label; give a "
                    f"duration, such as {option('delay', '30d')}"
                )
            is_news = [folded(y) != folded(self._otherwise) for y in rows.labels.values]
            _refuse_untimed_labels(rows, rows.labels.mapped(is_news, False, np.bool_))
            timing = self._timing.on(scale_of(rows))
            in_time &= ~timing.is_late(times_of(rows), rows.stamps.label_times)
            rows = replace(rows, stamps=replace(rows.stamps, label_times=None))
        codes = np.where(in_time, rows.labels.codes, assumed)
        codes[pending] = -1
        return rows.relabelled(Categorical(codes, tuple(labels))), numbers

    def _check_if_new(self, label: Label) -> None:
        """Refuse a further class that is nearly one of the others, and warn of any other."""
        if label in self._classes or len(self._classes) < 2:
            return
        check_spelling_of_otherwise(label, self._classes)
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"{option('otherwise', label)} adds a class to {listing(self._classes)}; if it is "
                "meant to be one of those, spell it as the data does"
            )


def _refuse_untimed_labels(rows: Chunk, labelled: Flags) -> None:
    stamps = stamps_of(rows)
    if (untimed := labelled & (stamps.label_times == scale_of(rows).never)).any():
        row = int(untimed.argmax())
        (label,) = rows.labels[row : row + 1].tolist()
        raise InputError(
            f"{stamps.place(row)} has the label {label!r} but no label time; fill that in or "
            f"empty the label, or if no news means {label!r}, say {option('otherwise', label)} "
            f"with a {option('delay')}"
        )


def _for_handover(rows: Chunk, numbers: Ints) -> Block:
    """Give rows all that a handover needs, in one form whichever file they are from."""
    stamps = stamps_of(rows)
    ids = np.full(len(rows), None) if stamps.ids is None else stamps.ids.astype(object)
    known = stamps.times if stamps.label_times is None else stamps.label_times
    uniform = Stamps(numbers, "row", ids, None, stamps.times, known, stamps.scale, stamps.keys)
    return replace(cast("Block", rows), stamps=uniform)


def with_times(chunks: Iterable[_Chunk], name: str) -> Iterator[_Chunk]:
    """Pass on the chunks of a stream, once it is clear that the duration `name` applies to it."""
    for number, rows in enumerate(chunks):
        if rows.stamps is None or rows.stamps.times is None:
            raise InputError(
                f"a {name} that is a duration needs the time of each row; read the stream with "
                f"{option('time', 'COLUMN')}, or give a whole number of rows"
                + (f", or {option(name, '0s')} for none" if name == "delay" else "")
            )
        if number == 0 and not (scale_of(rows).dates or scale_of(rows).unit):
            advice = f"state their unit, as in {option('time_format', 's')} or 'ms' or 'excel'"
            if not 1e8 < rows.stamps.times[0] < 1e10:  # Unix times from 1973 to 2286.
                raise InputError(f"a {name} cannot be set against plain numbers; {advice}")
            warn(f"the times are plain numbers, which {option(name)} takes for seconds; {advice}")
        yield rows
