"""One pass over a log that gives its blocks their history features, counting `past` rows too."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Literal, TypeAlias

import numpy as np

from streamrules.data.block import Block
from streamrules.data.meaning import MissingCodes, as_key
from streamrules.errors import InputError, option, warn
from streamrules.logs.history.state import Counted, History, key_column
from streamrules.logs.recipe import Recipe
from streamrules.logs.timing import Timing, events_of, scale_of, times_of

Overlap: TypeAlias = Literal["recounted", "refused", "checked"]
"""What becomes of rows that start within a model's history. If the model is to keep its history,
they are refused, unless the caller has checked that they are new."""


class Counting:
    """One pass over a log. It starts from a model's `earlier` history, if any, and leaves its own.

    `since` is when the rows of a card began, by which the history should have begun too.
    """

    def __init__(
        self,
        recipe: Recipe,
        earlier: History | None = None,
        since: str | None = None,
        overlap: Overlap = "recounted",
    ) -> None:
        self._overlap = overlap
        self.recipe, self._earlier, self._since = recipe, earlier, since
        self.history: History | None = None

    def over(self, blocks: Iterable[Block], past: Iterable[Block] | None = None) -> Iterator[Block]:
        """Add to each block the features that it does not bring. `past` is counted in between."""
        timing = self.recipe.timing
        merger = None if past is None else _PastMerger(past, timing)
        if not timing.delay and self.recipe.label_time is None:
            warn(
                f"with neither {option('delay')} nor {option('label_time')}, each outcome counts "
                "towards the history at once, which flatters the results if outcomes take time"
            )
        for block in blocks:
            history = self.history = self.history or self._start(block, past is not None)
            counted = merger.count(block, history) if merger else history.add(block, timing)
            yield self._completed(block, counted)
        if merger and self.history:
            merger.finish(self.history)

    def _start(self, first: Block, has_past: bool) -> History:
        recipe = self.recipe
        if self._since and not has_past and _starts_after(first, self._since):
            warn(
                "these rows start later than those that the card was fitted to, so their history "
                f"is too short; give the earlier rows with {option('past')}"
            )
        if self._earlier and not has_past:
            self._check_sequel(self._earlier, first)
            if self._overlap != "recounted" or self._earlier.can_go_on_with(first):
                return self._earlier.copy()
        return History(recipe.history, recipe.positive)

    def _check_sequel(self, earlier: History, first: Block) -> None:
        """Refuse rows with which a model's history cannot go on."""
        advice = f"to count it anew, give the earlier rows with {option('past')}"
        if not earlier.suits(self.recipe.history, self.recipe.positive):
            raise InputError(
                f"the model's history has other keys or another positive class; {advice}"
            )
        start = scale_of(first).microseconds(times_of(first))[0]
        if self._overlap == "refused" and earlier.clock is not None and start < earlier.clock:
            raise InputError(
                "these rows start before the end of the model's history; give only those that "
                f"came since, or {advice}"
            )

    def _completed(self, block: Block, counted: Counted) -> Block:
        added = {name: column for name, column in counted.items() if name not in block.columns}
        columns = block.columns | added
        for name in self.recipe.drop:
            columns.pop(name, None)
        events = events_of(block)
        if events.ids is not None:  # A label may yet come for a row, by its id.
            keys = [key_column(block, name) for name in self.recipe.history]
            cells = [column.mapped(column.values, None, object) for column in keys]
            events = replace(events, keys=np.column_stack(cells))
        return replace(block, columns=columns, events=events)


class _PastMerger:
    """Merges the rows of `past` with those of a log, by time. A row in both counts once."""

    def __init__(self, past: Iterable[Block], timing: Timing) -> None:
        self._past, self._timing = iter(past), timing
        self._next = next(self._past, None)
        self._latest: Block | None = None  # The log's rows of its latest moment.

    def count(self, block: Block, history: History) -> Counted:
        """Return the features of a block, having counted the past up to its end."""
        if self._next and (scale := scale_of(self._next)) != scale_of(block):
            raise InputError(f"the times of {option('past')} {scale.unlike(scale_of(block))}")
        block = replace(block, columns={name: key_column(block, name) for name in history.columns})
        recent = Block.join([self._latest, block]) if self._latest else block
        end, interleaved = times_of(block)[-1], []
        for part in self._take_until(end, "left"):
            if times_of(part)[-1] < times_of(recent)[0]:
                history.add(part, self._timing)
            else:
                interleaved.append(self._not_in(recent, part, history))
        self._latest = recent[int(times_of(recent).searchsorted(end)) :]
        merged = Block.join([*interleaved, block])
        order = times_of(merged).argsort(kind="stable")
        counted, places = history.add(merged[order], self._timing), order.argsort()[-len(block) :]
        return {name: column[places] for name, column in counted.items()}

    def finish(self, history: History) -> None:
        """Count the past of the log's last moment."""
        if self._latest:
            for part in self._take_until(times_of(self._latest)[-1], "right"):
                history.add(self._not_in(self._latest, part, history), self._timing)

    def _take_until(self, time: float, side: Literal["left", "right"]) -> Iterator[Block]:
        while self._next and (count := int(times_of(self._next).searchsorted(time, side))):
            part, rest = self._next[:count], self._next[count:]
            self._next = rest or next(self._past, None)
            yield part

    def _not_in(self, log: Block, past: Block, history: History) -> Block:
        """Leave out past rows that the log has too. Their outcomes count, if it lacks those."""
        log_ids, past_ids = events_of(log).ids, events_of(past).ids
        if log_ids is None or past_ids is None:
            if times_of(past)[-1] > times_of(log)[0]:
                raise InputError(
                    f"{option('past')} overlaps the source; give {option('id')}, by which a row "
                    "that is in both counts once"
                )
            return past
        has_label = dict(zip(map(as_key, log_ids), (log.labels.codes >= 0).tolist(), strict=True))
        has_label.pop(None, None)
        in_log = [has_label.get(as_key(row_id)) for row_id in past_ids]  # None if it is not there.
        lacking = np.array([labelled is False for labelled in in_log]) & (past.labels.codes >= 0)
        history.add_labels(past[np.flatnonzero(lacking)], self._timing)
        return past[np.flatnonzero([labelled is None for labelled in in_log])]


def _starts_after(block: Block, written: str) -> bool:
    """Tell whether a block starts over a day after a time. A card's first rows may lack labels."""
    from streamrules.logs.times import TimeReader  # It needs pandas, which is slow to load.

    reader, scale = TimeReader("period", None, MissingCodes()), scale_of(block)
    since = reader.read_one(written)
    if not (reader.scale and reader.scale.dates == scale.dates):
        return False
    return bool(times_of(block)[0] > since + scale.span(timedelta(days=1)))
