"""The rows whose outcomes are settled, to which a card may be fitted, or on which it is judged."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamrules import arguments
from streamrules.data.block import Backlog, Block
from streamrules.data.meaning import MissingCodes
from streamrules.data.times import TimeScale
from streamrules.errors import InputError, option, warn
from streamrules.jit.arrays import Flags
from streamrules.logs.recipe import Recipe
from streamrules.logs.schedule import Schedule
from streamrules.logs.times import TimeReader
from streamrules.logs.timing import Times, scale_of, times_of
from streamrules.streams.stream import Stream, blocks_of
from streamrules.streams.targets import REGRESSION, peek_task

_MORE_OPEN = 0.1
"""The share of rows without an outcome rises by this much at an end that is still open."""


class Settled:
    """The labelled rows that were asked from `since` on and before `until`, and were due by then.

    Both are times, or numbers of rows if the rows have none. After a pass, `unlabelled` counts the
    rows of that stretch that were left out.

    Without `until`, a log may have been exported while its latest outcomes were still open. Those
    that are known are then the quick ones. With `keeps_open_end` they bring a warning, and without
    it they are left out.
    """

    keeps_open_end = True

    def __init__(
        self,
        blocks: Iterable[Block],
        recipe: Recipe,
        numeric: bool,
        since: object = None,
        until: object = None,
    ) -> None:
        self._blocks, self._recipe, self._numeric = blocks, recipe, numeric
        self._since, self._until = since, until
        self.unlabelled = 0

    def __iter__(self) -> Iterator[Block]:
        return (block for block, _ in self.with_places())

    def with_places(self) -> Iterator[tuple[Block, Times]]:
        """Yield each block with its rows' times, or else their numbers."""
        timing = self._recipe.timing
        blocks = Schedule(timing, numeric=self._numeric).labelled(self._blocks)
        if self._until is None and timing.duration and not timing.assumes_label:
            blocks = self._check_open_end(blocks)
        rows_late = (
            0 if self._until is None else timing.delay_rows
        )  # The last so many are not yet due.
        waiting_rows = Backlog[Block](rows_late, Block.join)
        waiting_places = Backlog[Times](rows_late, np.concatenate)
        self.unlabelled = n_rows = 0
        for number, block in enumerate(blocks):
            scale = block.events.scale if block.events else None
            if number == 0:
                since = moment("since", self._since, self._recipe, scale)
                until = moment("until", self._until, self._recipe, scale)
            places = times_of(block) if scale else np.arange(n_rows, n_rows + len(block))
            n_rows += len(block)
            start = 0 if since is None else int(places.searchsorted(since))
            stop = len(block) if until is None else int(places.searchsorted(until))
            if start < stop:
                rows = waiting_rows.push(block[start:stop])
                places = waiting_places.push(places[start:stop])
                settled = np.flatnonzero(self._is_settled(rows, until))
                self.unlabelled += stop - start - len(settled)
                if len(settled):
                    yield rows if len(settled) == len(rows) else rows[settled], places[settled]
            if stop < len(block):
                return

    def _check_open_end(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Hold back the rows of the last delay, until it is known whether the log ends there."""
        held: deque[Block] = deque()
        n_rows = n_open = 0
        for block in filter(len, blocks):
            held.append(block)
            start = times_of(block)[-1] - self._recipe.timing.on(scale_of(block)).span
            while held and (n_older := int(times_of(held[0]).searchsorted(start, "right"))):
                older, held[0] = held[0][:n_older], held[0][n_older:]
                yield older
                n_rows += n_older
                n_open += int((older.labels.codes < 0).sum())
                if not len(held[0]):
                    held.popleft()
        is_open = np.concatenate([block.labels.codes < 0 for block in held] or [np.zeros(1, bool)])
        if is_open.all() or is_open.mean() < n_open / max(n_rows, 1) + _MORE_OPEN:
            yield from held
        elif self.keeps_open_end:
            warn(
                f"of the rows of the last {self._recipe.delay}, only {1 - is_open.mean():.0%} have "
                "an outcome, and those that came quickly are no fair sample; to leave them out, "
                f"give the day of the export as {option('until')}"
            )
            yield from held
        else:
            yield from (replace(block, weights=np.zeros(len(block))) for block in held)

    def _is_settled(self, block: Block, until: float | None) -> Flags:
        settled: Flags = (block.labels.codes >= 0) & (block.row_weights() > 0)
        if until is not None and (due := self._recipe.timing.due_times(block.events)) is not None:
            settled &= due <= until
        return settled


class Moment(NamedTuple):
    """A time on a log's own scale, or the number of a row."""

    place: float


def start_of_last(stream: Stream, share: float) -> Moment | None:
    """Return where the last so much of a stream's labelled rows begins, if that is any."""
    numeric = peek_task(stream, blocks_of(stream))[0] == REGRESSION

    def labelled() -> Iterator[Times]:
        settled = Settled(blocks_of(stream), stream.recipe, numeric)
        return (places for _, places in settled.with_places())

    count = sum(map(len, labelled())) if share else 0
    before = round(count * (1 - share))
    for places in labelled() if before < count else ():
        if before < len(places):
            return Moment(places[before].item())
        before -= len(places)
    return None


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
        reader = TimeReader(name, pattern, MissingCodes())
        try:
            time = reader.read_one(given)
        except InputError:
            continue
        if time is not None and reader.scale and reader.scale.dates == scale.dates:
            return time
    kind = "a date, such as 2025-03-01" if scale.dates else "a number, as the times are"
    raise InputError(f"{option(name).rstrip('=')} must be {kind}, not {given!r}")
