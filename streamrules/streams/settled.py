"""The rows whose outcomes are settled, to which a card may be fitted, or on which it is judged."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from streamrules import arguments
from streamrules.data.block import Backlog, Block
from streamrules.data.meaning import MissingCodes
from streamrules.data.times import TimeScale
from streamrules.errors import InputError, option
from streamrules.jit.arrays import Flags
from streamrules.logs.copies import Copies
from streamrules.logs.recipe import Recipe
from streamrules.logs.schedule import Schedule
from streamrules.logs.times import TimeReader
from streamrules.logs.timing import Times, times_of
from streamrules.streams.open_end import OpenEnd
from streamrules.streams.sampling import Sample
from streamrules.streams.stream import Stream, blocks_of
from streamrules.streams.targets import REGRESSION, peek_task

_LEAST_LEFT = 0.2
"""If a smaller share of a log's time is before its open end, its longest waits are still unseen."""


class Settled:
    """The labelled rows that were asked from `since` on and before `until`, and were due by then.

    Both are times, or numbers of rows if the rows have none. Copies of a row count once. After a
    pass, `unlabelled` counts the rows of that stretch that were left out, and `open_after` is the
    time, if any, after which outcomes were still coming in. `closed` leaves out those rows too.
    """

    def __init__(
        self,
        blocks: Iterable[Block],
        recipe: Recipe,
        numeric: bool,
        since: object = None,
        until: object = None,
        *,
        due_by_then: bool = True,
    ) -> None:
        self._blocks, self._recipe, self._numeric = blocks, recipe, numeric
        self._since, self._until, self._due_by_then = since, until, due_by_then
        self.unlabelled = 0
        self.open_after: float | None = None
        self.scale: TimeScale | None = None

    def __iter__(self) -> Iterator[Block]:
        return (block for block, _ in self.with_places())

    def with_places(self) -> Iterator[tuple[Block, Times]]:
        """Yield each block with its rows' times, or else their numbers."""
        timing = self._recipe.timing
        blocks = Schedule(timing, numeric=self._numeric).labelled(self._blocks)
        open_end, copies, end = OpenEnd(timing, self._numeric), Copies(), -math.inf
        rows_late = 0 if self._until is None else timing.delay_rows  # They are not yet due.
        waiting_rows = Backlog[Block](rows_late, Block.join)
        waiting_places = Backlog[Times](rows_late, np.concatenate)
        self.unlabelled = n_rows = 0
        for number, block in enumerate(blocks):
            self.scale = scale = block.stamps.scale if block.stamps else None
            if number == 0:
                since = moment("since", self._since, self._recipe, scale)
                until = moment("until", self._until, self._recipe, scale)
            places = times_of(block) if scale else np.arange(n_rows, n_rows + len(block))
            n_rows += len(block)
            end = min(max(end, _last_moment(block)), math.inf if until is None else until)
            start = 0 if since is None else int(places.searchsorted(since))
            stop = len(block) if until is None else int(places.searchsorted(until))
            if start < stop:
                rows = waiting_rows.push(block[start:stop])
                places = waiting_places.push(places[start:stop])
                is_settled = self._is_settled(rows, until if self._due_by_then else None)
                open_end.observe(rows, is_settled)
                self.unlabelled += stop - start - int(is_settled.sum())
                if not is_settled.all():
                    rows, places = rows[np.flatnonzero(is_settled)], places[is_settled]
                rows, places = _without_copies(rows, places, copies)
                if len(rows):
                    yield rows, places
            if stop < len(block):
                break
        self.open_after = open_end.start(end)

    def is_mostly_open(self, sample: Sample) -> bool:
        """Tell whether the open end leaves too little of a sample of a whole pass."""
        first, last = sample.places[[0, -1]]
        least = first + _LEAST_LEFT * (last - first)
        return self.open_after is not None and self.open_after < least

    def closed(self, sample: Sample) -> Sample:
        """Return a sample of a whole pass without the open end, or refuse if too little is left."""
        scale = self.scale
        if self.open_after is None or scale is None or sample.places[-1] <= self.open_after:
            return sample
        if self.is_mostly_open(sample):
            raise InputError(
                "too few rows are old enough to have their outcomes: those after "
                f"{scale.written(self.open_after)} have mostly the quick ones, which are no fair "
                "sample; use a longer log, or ask for the outcome within a shorter time, with "
                f"{option('delay')} and {option('otherwise')}"
            )
        closed = sample.up_to(self.open_after, scale)
        self.unlabelled += sample.n_rows - closed.n_rows
        return closed

    def _is_settled(self, block: Block, until: float | None) -> Flags:
        settled: Flags = (block.labels.codes >= 0) & (block.row_weights() > 0)
        if until is not None and (due := self._recipe.timing.due_times(block.stamps)) is not None:
            settled &= due <= until
        return settled


def _last_moment(block: Block) -> float:
    """Return the latest time at which one of these rows was asked, or got its label."""
    stamps = block.stamps
    if stamps is None or stamps.times is None or not len(block):
        return -math.inf
    known = stamps.times if stamps.label_times is None else stamps.label_times
    return max(stamps.times[-1], known[block.labels.codes >= 0].max(initial=stamps.times[0]))  # type: ignore[no-any-return]


def _without_copies(rows: Block, places: Times, copies: Copies) -> tuple[Block, Times]:
    originals = copies.originals(rows)[1]
    is_first = (originals == np.arange(len(originals)))[len(originals) - len(rows) :]
    return (rows, places) if is_first.all() else (rows[np.flatnonzero(is_first)], places[is_first])


class Moment(NamedTuple):
    """A time on a log's own scale, or the number of a row."""

    place: float


def start_of_last(stream: Stream, share: float, since: object = None) -> Moment | None:
    """Return where the last so much of a stream's labelled rows begins, if that is any."""
    numeric = peek_task(stream, blocks_of(stream))[0] == REGRESSION
    if not share:
        return None
    settled = Settled(blocks_of(stream), stream.recipe, numeric, since)
    places = np.concatenate([np.zeros(0, int), *(places for _, places in settled.with_places())])
    if settled.open_after is not None and (is_closed := places <= settled.open_after).any():
        places = places[is_closed]
    before = round(len(places) * (1 - share))
    return Moment(places[before].item()) if before < len(places) else None


def moment(name: str, given: object, recipe: Recipe, scale: TimeScale | None) -> Any:
    """Read an option as a time on a log's scale, or as a number of rows if it has no times."""
    if given is None or isinstance(given, Moment):
        return given and given.place
    if scale is None:
        if isinstance(given, str) and given.isdecimal():
            return int(given)
        if isinstance(given, int | np.integer):
            return arguments.whole(name, given)
        raise InputError(
            f"{option(name, given)} needs the time of each row; give {option('time', 'COLUMN')}, "
            "or a number of rows"
        )
    for pattern in dict.fromkeys([recipe.time_format, None]):
        reader = TimeReader(name, pattern, MissingCodes(), order=recipe.date_order)
        try:
            time = reader.read_one(given)
        except InputError:
            continue
        if time is not None and reader.scale and reader.scale.dates == scale.dates:
            return time
    kind = "a date, such as 2025-03-01" if scale.dates else "a number, as the times are"
    raise InputError(f"{option(name).rstrip('=')} must be {kind}, not {given!r}")
