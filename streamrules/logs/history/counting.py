"""Giving the blocks of a log their history features."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrules.data.block import Block, as_categorical
from streamrules.data.meaning import MissingCodes, as_key
from streamrules.errors import InputError, option, warn
from streamrules.logs.history.outcomes import LogRows
from streamrules.logs.recipe import Recipe

if TYPE_CHECKING:
    from streamrules.logs.history.state import History


class Counting:
    """One pass over a log, from a model's `earlier` history or from none. It leaves its own.

    `since` is when the rows of a card began, by which the history should have begun too.
    """

    def __init__(
        self, recipe: Recipe, earlier: History | None = None, since: str | None = None
    ) -> None:
        self.recipe, self._earlier, self._since = recipe, earlier, since
        self.history: History | None = None

    def over(self, blocks: Iterable[Block], past: Iterable[Block] | None = None) -> Iterator[Block]:
        """Add to each block the features that it does not bring. `past` is counted in between."""
        recipe, earlier = self.recipe, None if past is None else _Past(past)
        if not recipe.wait and recipe.label_time is None:
            warn(
                f"with neither {option('delay')} nor {option('label_time')}, each outcome counts "
                "towards the history at once, which flatters the results if outcomes take time"
            )
        for block in blocks:
            history = self.history = self.history or self._start(block, past is not None)
            if earlier:
                found = earlier.count_with(block, recipe, history)
            else:
                found = history.add(recipe, log_rows(block, recipe))
            yield self._completed(block, found)
        if earlier and self.history:
            earlier.finish(recipe, self.history)

    def _start(self, first: Block, has_past: bool) -> History:
        from streamrules.logs.history import (
            lookup,
            state,  # Numba is slow to load.
        )

        if self._since and not has_past and _starts_after(first, self._since):
            warn(
                "these rows start later than those that the card was fitted to, so their history "
                f"is too short; give the earlier rows with {option('past')}"
            )
        if (earlier := self._earlier) is None or has_past:
            return state.History(self.recipe)
        if not earlier.suits(self.recipe):
            warn("the model's history has other keys or another positive class, so it starts anew")
        elif lookup.follows(earlier, log_rows(first, self.recipe)):
            return earlier.copy()
        return state.History(self.recipe)

    def _completed(self, block: Block, found: dict[Any, Any]) -> Block:
        recipe, events = self.recipe, block.events
        columns = {name: own for name, own in block.columns.items() if name not in recipe.drop}
        columns |= {n: own for n, own in found.items() if n not in (*columns, *recipe.drop)}
        if events and events.ids is not None:  # A label may yet come for a row, by its id.
            keys = [own.mapped(own.values, None, object) for own in _keys(block, recipe)]
            events = replace(events, keys=np.column_stack(keys))
        return replace(block, columns=columns, events=events)


class _Past:
    """Earlier rows, which are merged with a log's own by time. A row in both counts once."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = iter(blocks)
        self._next = next(self._blocks, None)
        self._latest: Block | None = None  # The log's rows of its latest moment.

    def count_with(self, block: Block, recipe: Recipe, history: History) -> dict[Any, Any]:
        times, among = _times(block), []
        theirs, ours = self._next and self._next.events, block.events
        if theirs and ours and theirs.scale and ours.scale and theirs.scale != ours.scale:
            raise InputError(f"the times of {option('past')} {theirs.scale.unlike(ours.scale)}")
        block = _bare(block, recipe)
        own = Block.join([self._latest, block]) if self._latest else block
        for part in self._before(times[-1], "left"):
            if _times(part)[-1] < _times(own)[0]:
                history.add(recipe, log_rows(part, recipe))
            else:
                among.append(_not_among(part, own, recipe, history))
        self._latest = own[int(_times(own).searchsorted(times[-1])) :]
        whole = Block.join([*among, block])
        order = _times(whole).argsort(kind="stable")
        found = history.add(recipe, log_rows(whole[order], recipe))
        return {name: each[order.argsort()[-len(block) :]] for name, each in found.items()}

    def finish(self, recipe: Recipe, history: History) -> None:
        for part in self._before(_times(self._latest)[-1], "right") if self._latest else ():
            assert self._latest is not None
            history.add(recipe, log_rows(_not_among(part, self._latest, recipe, history), recipe))

    def _before(self, time: Any, side: Any) -> Iterator[Block]:
        while self._next and (count := int(_times(self._next).searchsorted(time, side))):
            part, rest = self._next[:count], self._next[count:]
            self._next = rest or next(self._blocks, None)
            yield part


def _starts_after(block: Block, written: str) -> bool:
    """Allow a day, as a card's rows begin with the first that had a label."""
    from streamrules.logs.times import TimeReader  # It needs pandas, which is slow to load.

    scale = block.events and block.events.scale
    since = (reader := TimeReader("period", None, MissingCodes())).read_one(written)
    if not (scale and reader.scale and reader.scale.dates == scale.dates):
        return False
    return bool(_times(block)[0] > since + scale.span(timedelta(days=1)))


def _not_among(past: Block, log: Block, recipe: Recipe, history: History) -> Block:
    """Leave out rows that the log has too. Their outcomes still count, if it lacks those."""
    assert past.events is not None and log.events is not None
    if past.events.ids is None or log.events.ids is None:
        if _times(past)[-1] > _times(log)[0]:
            raise InputError(
                f"{option('past')} overlaps the source; give {option('id')}, by which a row that "
                "is in both counts once"
            )
        return past
    labelled = dict(zip(map(as_key, log.events.ids), (log.labels.codes >= 0).tolist(), strict=True))
    labelled.pop(None, None)
    found = [labelled.get(as_key(own)) for own in past.events.ids]
    late = np.flatnonzero((past.labels.codes >= 0) & np.array([own is False for own in found]))
    history.add_late(recipe, log_rows(past[late], recipe))
    return past[np.flatnonzero([own is None for own in found])]


def log_rows(block: Block, recipe: Recipe) -> LogRows:
    events = block.events
    assert events is not None and events.scale is not None
    own = _keys(block, recipe), events.ids, block.labels, events.label_times
    return LogRows(events.scale, _times(block), *own)


def _keys(block: Block, recipe: Recipe) -> list[Any]:
    absent = np.full(len(block), np.nan)
    return [as_categorical(block.columns.get(key, absent)) for key in recipe.history]


def _bare(block: Block, recipe: Recipe) -> Block:
    return replace(block, columns=dict(zip(recipe.history, _keys(block, recipe), strict=True)))


def _times(block: Block) -> Any:
    return block.events and block.events.times
