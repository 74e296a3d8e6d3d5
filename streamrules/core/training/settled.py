"""The rows whose outcomes are settled, to which a card may be fitted, or on which it is judged."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from streamrules import arguments
from streamrules.core.backlog import Backlog
from streamrules.core.block import Block
from streamrules.core.stream import Stream
from streamrules.core.timing.schedule import Schedule, due_times
from streamrules.core.training.targets import REGRESSION, peek_task
from streamrules.errors import InputError, option
from streamrules.recipe import Recipe
from streamrules.recipe.times import TimeReader
from streamrules.values.missing import MissingCodes
from streamrules.values.times import TimeScale


class Settled:
    """The labelled rows that were asked from `since` on and before `until`, and were due by then.

    Both are times, or numbers of rows if the rows have none. After a pass, `unlabelled` counts the
    rows of that stretch that were left out.
    """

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
        for block in schedule.settled(self._blocks):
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

    def _counts(self, block: Block, until: Any) -> Any:
        counts = (block.labels.codes >= 0) & (block.row_weights() > 0)
        if until is not None and (due := due_times(block.events, self._recipe.wait)) is not None:
            counts &= due <= until
        return counts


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
