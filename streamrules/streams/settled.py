"""The rows whose outcomes are settled, to which a card may be fitted, or on which it is judged."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from streamrules import arguments
from streamrules.data.backlog import Backlog
from streamrules.data.block import Block
from streamrules.data.meaning import MissingCodes
from streamrules.data.times import TimeScale
from streamrules.errors import InputError, option, warn
from streamrules.logs.recipe import Recipe
from streamrules.logs.schedule import Schedule, due_times
from streamrules.logs.times import TimeReader
from streamrules.streams.stream import Stream
from streamrules.streams.targets import REGRESSION, peek_task

_MORE_OPEN = 0.1
"""The share of rows without an outcome rises by this much at an end that is still open."""


class Settled:
    """The labelled rows that were asked from `since` on and before `until`, and were due by then.

    Both are times, or numbers of rows if the rows have none. After a pass, `unlabelled` counts the
    rows of that stretch that were left out.

    Without `until`, a log may have been exported while its latest outcomes were still open. Those
    that are known are then the quick ones. They bring a warning, or are left out.
    """

    keeps_open_end = True

    def __init__(
        self,
        blocks: Iterable[Block],
        recipe: Recipe,
        numeric: bool,
        since: Any = None,
        until: Any = None,
    ) -> None:
        self._blocks, self._recipe, self._numeric = blocks, recipe, numeric
        self._ends, self.unlabelled = {"since": since, "until": until}, 0

    def __iter__(self) -> Iterator[Block]:
        return (block for block, _ in self.with_places())

    def with_places(self) -> Iterator[tuple[Block, Any]]:
        """Yield each block with its rows' times, or else their numbers."""
        recipe, self.unlabelled, start, ends = self._recipe, 0, 0, None
        schedule = Schedule(recipe.wait, Block.join, recipe.otherwise, numeric=self._numeric)
        late = 0 if self._ends["until"] is None else schedule.rows
        waiting, their_places = Backlog[Block](late, Block.join), Backlog[Any](late, np.concatenate)
        blocks = schedule.settled(self._blocks)
        if self._ends["until"] is None and recipe.otherwise is None:
            blocks = self._minding_end(blocks)
        for block in blocks:
            events = block.events
            scale = events and events.scale
            since, until = ends = ends or [moment(*e, recipe, scale) for e in self._ends.items()]
            places: Any = events.times if events and scale else np.arange(start, start + len(block))
            start += len(block)
            first = 0 if since is None else int(places.searchsorted(since))
            stop = len(block) if until is None else int(places.searchsorted(until))
            self.unlabelled += max(stop - first, 0)
            if first < stop:
                rows, places = (
                    waiting.push(block[first:stop]),
                    their_places.push(places[first:stop]),
                )
                if len(counted := np.flatnonzero(self._counts(rows, until))):
                    self.unlabelled -= len(counted)
                    yield rows if len(counted) == len(rows) else rows[counted], places[counted]
            if stop < len(block):
                return

    def _minding_end(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Hold back the rows of the last delay, until it is known whether the log ends there."""
        delay, held, n_rows, n_open = self._recipe.wait, deque[Block](), 0, 0
        for block in blocks:
            if not (
                isinstance(delay, timedelta)
                and (events := block.events)
                and events.scale
                and events.times is not None
                and len(block)
            ):
                yield block
                continue
            held.append(block)
            start = events.times[-1] - events.scale.span(delay)
            while held and (ripe := _n_until(held[0], start)):
                yield (own := held[0][:ripe])
                n_rows, n_open = n_rows + ripe, n_open + int((own.labels.codes < 0).sum())
                held[0] = held[0][ripe:]
                if not len(held[0]):
                    held.popleft()
        is_open = np.concatenate([own.labels.codes < 0 for own in held] or [np.zeros(1, bool)])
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
            yield from (replace(own, weights=np.zeros(len(own))) for own in held)

    def _counts(self, block: Block, until: Any) -> Any:
        counts = (block.labels.codes >= 0) & (block.row_weights() > 0)
        if until is not None and (due := due_times(block.events, self._recipe.wait)) is not None:
            counts &= due <= until
        return counts


def _n_until(block: Block, time: Any) -> int:
    assert block.events is not None and block.events.times is not None
    return int(np.searchsorted(block.events.times, time, "right"))


class Moment(NamedTuple):
    """A time on a log's own scale, or the number of a row."""

    place: Any


def start_of_last(stream: Stream, share: float) -> Moment | None:
    """Return where the last so much of a stream's labelled rows begins, if that is any."""
    numeric = peek_task(stream, stream.blocks())[0] == REGRESSION

    def labelled() -> Iterator[Any]:
        return (own for _, own in Settled(stream.blocks(), stream.recipe, numeric).with_places())

    count = sum(map(len, labelled())) if share else 0
    before = round(count * (1 - share))
    for places in labelled() if before < count else ():
        if before < len(places):
            return Moment(places[before].item())
        before -= len(places)
    return None


def moment(name: str, given: Any, recipe: Recipe, scale: TimeScale | None) -> Any:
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
        try:
            time = (reader := TimeReader(name, pattern, MissingCodes())).read_one(given)
        except InputError:
            continue
        if time is not None and reader.scale and reader.scale.dates == scale.dates:
            return time
    kind = "a date, such as 2025-03-01" if scale.dates else "a number, as the times are"
    raise InputError(f"{option(name).rstrip('=')} must be {kind}, not {given!r}")
