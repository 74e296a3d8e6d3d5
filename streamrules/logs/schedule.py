"""The schedule that decides when each label of a stream is due. Every loop over one consumes it."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.data.backlog import Backlog
from streamrules.data.block import Block, Categorical, Chunk, Events
from streamrules.data.meaning import as_label, plain
from streamrules.data.values import Label
from streamrules.data.vocabulary import Vocabulary
from streamrules.errors import InputError, listing, option, warn
from streamrules.jit.arrays import Ints
from streamrules.logs.batch import Batch
from streamrules.logs.horizon import HorizonMeter
from streamrules.logs.room import MOST_UNLABELLED, Handover, Numbered, WaitingRoom
from streamrules.logs.timing import Timing

_SMALL_PART = 2048


@dataclass
class _Part:
    """A block, and for each of its rows that still waits: its place there, and when it is due."""

    block: Block
    places: Ints
    due_times: NDArray[Any]
    numbers: Ints

    def select(self, chosen: Any) -> "_Part":
        return _Part(self.block, self.places[chosen], self.due_times[chosen], self.numbers[chosen])


def _merged(parts: list[_Part]) -> _Part:
    block = Block.join([part.block.take(part.places) for part in parts])
    due_times = np.concatenate([part.due_times for part in parts])
    numbers = np.concatenate([part.numbers for part in parts])
    return _Part(block, np.arange(len(block)), due_times, numbers)


class DueQueue:
    """Holds at most twice the rows that wait, and copies each only a few times."""

    def __init__(self) -> None:
        self._parts: list[_Part] = []

    def add(self, block: Block, due_times: NDArray[Any], numbers: Ints) -> None:
        places = np.flatnonzero(block.labels.codes >= 0)
        self._parts.append(_Part(block, places, due_times[places], numbers[places]))

    def release(self, times: NDArray[Any], first: int) -> tuple[Block, Ints, Ints]:
        """Take out the rows that are due before one of those asked at `times`.

        Rows numbered below `first` may be learned before the first of those, and each further one
        lets one more through. Return them in order, with their numbers and with how many of the
        asked rows are predicted before each.
        """
        last = first + len(times) - 1
        ready = [(p.due_times <= times[-1]) & (p.numbers < last) for p in self._parts]
        pairs = list(zip(self._parts, ready, strict=True))
        found = _merged(
            [p.select(flags) for p, flags in pairs if flags.any()] or [pairs[-1][0].select([])]
        )
        self._keep([part.select(~flags) for part, flags in pairs if not flags.all()])
        due = np.maximum(times.searchsorted(found.due_times), found.numbers + 1 - first)
        order = np.lexsort((found.numbers, found.due_times, due))
        return found.block[order], found.numbers[order], due[order]

    def remaining(self) -> Iterator[tuple[Block, Ints, NDArray[Any]]]:
        """Yield the rows that still wait, with their numbers and due times, earliest first."""
        if self._parts:
            found = _merged(self._parts)
            order = np.lexsort((found.numbers, found.due_times))
            yield found.block[order], found.numbers[order], found.due_times[order]

    def _keep(self, parts: list[_Part]) -> None:
        small = [part for part in parts if len(part.places) < _SMALL_PART]
        large = [part for part in parts if len(part.places) >= _SMALL_PART]
        self._parts = [_merged([p]) if 2 * len(p.places) < len(p.block) else p for p in large]
        self._parts += [_merged(small)] if small else []


class Deadline:
    """Labels each row as it stands when its delay ends.

    If the stream ends first, the row is `pending`, and has no label. To know which rows those are,
    each chunk is held back until the stream has gone past its last row's deadline.
    """

    def __init__(
        self, delay: int | timedelta, otherwise: Label, numeric: bool, classes: Iterable[Label] = ()
    ) -> None:
        self.pending: list[Numbered] = []  # As the stream gave them.
        self._delay, self._otherwise = delay, plain(otherwise, "otherwise")
        self._seen, self._warned, self._numeric = Vocabulary(classes), False, numeric

    def apply(self, chunks: Iterable[Numbered], first: int = 0) -> Iterator[Numbered]:
        """Rows that are numbered below `first` are from an earlier file, and move no clock."""
        held: deque[tuple[Any, Ints, Any]] = deque()
        now = -np.inf
        for rows, numbers in chunks:
            if not self._numeric:  # Numbers are no classes for `otherwise` to be matched to.
                for label in rows.labels.values:
                    self._seen.add(label)
            if isinstance(self._delay, timedelta):
                moments = rows.events.times
                deadlines = rows.events.scale.later(moments, self._delay)
            else:
                moments, deadlines = numbers, numbers + self._delay
            now = moments[-1] if numbers[0] >= first else now
            held.append((rows, numbers, deadlines))
            while held and held[0][2].max() <= now:
                yield self._labelled(*held.popleft(), now)
        for each in held:
            yield self._labelled(*each, now)

    def _check_spelling(self, label: Label) -> None:
        if label not in self._seen and len(self._seen) > 1 and not self._warned:
            self._warned = True
            warn(
                f"{option('otherwise', label)} adds a class to {listing(self._seen)}; if it is "
                "meant to be one of those, spell it as the data does"
            )

    def _labelled(self, rows: Any, numbers: Ints, deadlines: Any, now: float) -> Numbered:
        if len(pending := np.flatnonzero(deadlines > now)):
            self.pending.append((rows[pending], numbers[pending]))
        values = Vocabulary(rows.labels.values)
        if self._seen:
            self._otherwise = as_label(self._otherwise, self._seen)
        default = values.add(as_label(self._otherwise, self._seen))
        self._check_spelling(values.by_code[default])
        came = rows.labels.codes >= 0
        if rows.events and rows.events.label_times is not None:
            if not (isinstance(self._delay, timedelta) and self._delay):
                raise InputError(
                    f"{option('otherwise')} needs to know how long to wait for a label; give a "
                    f"duration, such as {option('delay', '30d')}"
                )
            refuse_untimed_labels(rows, came & (rows.labels.codes != default))
            came &= rows.events.label_times <= deadlines
            rows = replace(rows, events=replace(rows.events, label_times=None))
        codes = np.where(came, rows.labels.codes, default)
        codes[pending] = -1
        return rows.relabelled(Categorical(codes, tuple(values))), numbers


def refuse_untimed_labels(rows: Any, labelled: Any) -> None:
    if (untimed := labelled & (rows.events.label_times == rows.events.scale.never)).any():
        row = int(untimed.argmax())
        (label,) = rows.labels[row : row + 1].tolist()
        raise InputError(
            f"{rows.events.place(row)} has the label {label!r} but no label time; fill that in or "
            f"empty the label, or if no news means {label!r}, say {option('otherwise', label)} "
            f"with a {option('delay')}"
        )


def due_times(events: Events | None, delay: int | timedelta) -> Any:
    """Return the moment at which each row's label is due, or None if only rows count."""
    if events is None or events.times is None or events.scale is None:
        return None
    if isinstance(delay, int):
        return events.label_times
    ends = events.scale.later(events.times, delay)
    return ends if events.label_times is None else np.maximum(ends, events.label_times)


class Schedule:
    """Decides when each label is due: at the later of its own time and the end of the delay.

    It is learned before any row that is asked at or after that moment, but never before its own
    row has been answered. Labels that are due together are learned in the order of their rows.
    """

    def __init__(
        self,
        delay: Timing | int | timedelta,
        join: Callable[[Sequence[Any]], Any] = Block.join,
        otherwise: Label = None,
        label_share: float = 1.0,
        seed: int = 0,
        numeric: bool = False,
        handover: Handover | None = None,
    ) -> None:
        self.timing = delay if isinstance(delay, Timing) else Timing(delay, otherwise)
        delay, otherwise = self.timing.delay, self.timing.otherwise
        self.delay, self._label_share, self._seed = delay, label_share, seed
        self.rows = delay if isinstance(delay, int) else 0  # The delay, if it is in rows.
        self.has_label_times = self._has_released = False
        self._handover, self._room = handover, handover.room if handover else WaitingRoom()
        self._continues = bool(handover and handover.continues)
        classes = handover.classes if handover else ()
        self._deadline = None if otherwise is None else Deadline(delay, otherwise, numeric, classes)
        self._first = self._n_rows = self._room.meter.rows
        self._in_order: Backlog[Any] = Backlog(self.rows, join)
        # The numbers of those that an earlier file left there.
        self._earlier = np.zeros(0, np.int64)
        self._by_time = DueQueue()
        self._unlabelled: Backlog[Block] = Backlog(MOST_UNLABELLED, Block.join)

    @property
    def pending(self) -> int:
        """The number of rows whose deadline came after the end of the stream."""
        parts = self._deadline.pending if self._deadline else []
        return sum(int(np.count_nonzero(numbers >= self._first)) for _, numbers in parts)

    def settled(self, chunks: Iterable[Chunk]) -> Iterator[Any]:
        """Yield each chunk with the labels that will be learned from it."""
        return (rows for rows, _ in self._settled(chunks))

    def batches(self, chunks: Iterable[Chunk]) -> Iterator[Batch]:
        """Pair each chunk with the rows that fall due during it."""
        for rows, numbers in self._settled(chunks):
            by_time = due_times(rows.events and rows.events[:1], self.delay) is not None
            if numbers[0] < self._first:
                self._take_earlier(rows, numbers, by_time)
                continue
            for part in self._room.meter.cut(rows) if by_time else [rows]:
                own = np.arange(self._n_rows, self._n_rows + len(part))
                yield (batch := (self._timed if by_time else self._counted)(part, own))
                self._has_released |= len(batch.train) > 0
                self._n_rows += len(part)
                if (
                    self._continues
                    and not self._deadline
                    and part.events
                    and part.events.ids is not None
                ):
                    self._unlabelled.add(
                        _traced(part, own).take(np.flatnonzero(part.labels.codes < 0))
                    )

    def finish(self) -> list[Batch]:
        """Release the rows that still wait when the stream ends, or hand them to its sequel."""
        room, in_order = self._room, self._in_order.held()
        timed = [own for own in self._by_time.remaining() if len(own[0])]
        if room.meter.rows != self._n_rows:
            room.meter = HorizonMeter(self._n_rows)
        kept, late = list(self._deadline.pending) if self._deadline else [], []
        if not self._continues:
            late = [*in_order, *(rows for rows, _, _ in timed)]
            if late and self.delay and not self._has_released:
                warn(
                    f"{option('delay')} is longer than the whole source: every row was answered "
                    "before any label was due, so the scores show nothing of what was learned"
                )
            for _, numbers, _ in timed:
                room.meter.withdrawn.extend(numbers.tolist())
        elif not self._deadline:
            kept += [*self._with_numbers(in_order), *(own[:2] for own in timed)]
            kept += [(rows, rows.events.lines) for rows in self._unlabelled.held() if rows.events]
        if self._handover:
            room.learned_early = sum(int((rows.labels.codes >= 0).sum()) for rows in late)
            room.learned_until = timed[0][2][-1].item() if timed else None
            self._handover.end(kept)
        return list(map(Batch.to_learn, late))

    def _settled(self, chunks: Iterable[Chunk]) -> Iterator[Numbered]:
        timed = isinstance(self.delay, timedelta)
        numbered = self._numbered(with_times(chunks, "delay") if timed else chunks)
        return self._deadline.apply(numbered, self._first) if self._deadline else numbered

    def _numbered(self, chunks: Iterable[Chunk]) -> Iterator[Numbered]:
        start = self._first
        for rows in chunks:
            events = rows.events
            if self._handover and start == self._first:
                by_time = due_times(events, self.delay) is not None
                yield from self._handover.begin(rows, by_time, all_rows=bool(self._deadline))
            if events and events.times is not None:
                self._room.clock = events.times[-1].item()
                self.has_label_times = events.label_times is not None
            if self.has_label_times and not self._deadline:
                refuse_untimed_labels(rows, rows.labels.codes >= 0)
            yield rows, np.arange(start, start := start + len(rows))

    def _take_earlier(self, rows: Any, numbers: Ints, by_time: bool) -> None:
        if by_time:
            self._enqueue(self._shared(rows, numbers), numbers)
        else:
            self._in_order.put_back(self._shared(rows, numbers))
            self._earlier = numbers

    def _counted(self, test: Chunk, numbers: Ints) -> Batch:
        train = self._in_order.push(self._shared(test, numbers))
        due = np.arange(len(test) - len(train) + 1, len(test) + 1)
        return Batch(test, train, due.clip(0), math.ceil(self.rows * self._label_share))

    def _timed(self, test: Any, numbers: Ints) -> Batch:
        meter, offered = self._room.meter, self._shared(test, numbers)
        self._enqueue(offered, numbers)
        train, learned, due = self._by_time.release(test.events.times, self._n_rows - self.rows)
        batch = Batch(test, train, due, meter.horizon or 0)
        meter.withdrawn.extend(numbers[offered.labels.codes != test.labels.codes].tolist())
        meter.learn_many(learned, self._n_rows + due)
        meter.ask(len(test))
        return batch

    def _enqueue(self, rows: Block, numbers: Ints) -> None:
        held = _traced(rows, numbers) if self._continues else replace(rows, events=None)
        self._by_time.add(held, due_times(rows.events, self.delay), numbers)

    def _shared(self, rows: Any, numbers: Ints) -> Any:
        """Keep only `label_share` of the labels. Each row's draw depends on its number alone."""
        if self._label_share == 1:
            return rows
        random = np.random.Generator(np.random.PCG64(self._seed).advance(int(numbers[0])))
        kept = random.random(numbers[-1] - numbers[0] + 1)[numbers - numbers[0]] < self._label_share
        return rows.relabelled(
            Categorical(np.where(kept, rows.labels.codes, -1), rows.labels.values)
        )

    def _with_numbers(self, held: list[Any]) -> Iterator[Numbered]:
        """Number the latest rows of the log."""
        ends = [0, *itertools.accumulate(map(len, held))]
        own = np.arange(max(self._n_rows - ends[-1], self._first), self._n_rows)
        numbers = np.append(self._earlier, own)[len(self._earlier) + len(own) - ends[-1] :]
        return zip(held, (numbers[a:b] for a, b in itertools.pairwise(ends)), strict=True)


def _traced(rows: Block, numbers: Ints) -> Block:
    """Give rows all that a handover needs, in one form whichever file they are from."""
    events = rows.events
    assert events is not None
    ids = np.full(len(rows), None) if events.ids is None else events.ids.astype(object)
    known = events.times if events.label_times is None else events.label_times
    return replace(
        rows,
        events=Events(numbers, "row", ids, None, events.times, known, events.scale, events.keys),
    )


def with_times(chunks: Iterable[Any], name: str) -> Iterator[Any]:
    """Pass on the chunks of a stream, once it is clear that the duration `name` applies to it."""
    for number, rows in enumerate(chunks):
        if rows.events is None or rows.events.times is None:
            raise InputError(
                f"a {name} that is a duration needs the time of each row; read the stream with "
                f"{option('time', 'COLUMN')}, or give a whole number of rows"
            )
        if not (number or rows.events.scale.dates or rows.events.scale.unit):
            warn(
                f"the times are plain numbers, which {option(name)} takes for seconds; state their "
                f"unit, as in {option('time_format', 's')} or {option('time_format', 'excel')}"
            )
        yield rows
