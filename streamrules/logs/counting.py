"""One pass over a log that gives its blocks their history features, counting `past` rows too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from streamrules.data.block import Block, Categorical
from streamrules.data.meaning import as_key, as_label, is_blank
from streamrules.errors import InputError, option
from streamrules.logs.copies import Copies
from streamrules.logs.history.needs import HistoryTally, Needs, is_beginning
from streamrules.logs.history.state import Counted, History, key_column, moments_of
from streamrules.logs.slips import check_classes, placing_labels
from streamrules.logs.timing import scale_of, stamps_of, times_of

if TYPE_CHECKING:
    from streamrules.logs.recipe import Recipe

Overlap: TypeAlias = Literal["recounted", "refused", "checked"]
"""What becomes of rows that start within a model's history. They are recounted if they hold all
that it does. If the model is to keep its history, they are refused, unless checked to be new."""
_WITHIN_HISTORY = "these rows start before the end of the model's history"


class Counting:
    """One pass over a log. It starts from a model's `earlier` history, if any, and leaves its own.

    A pass that falls short of a card's `needs` is refused when it ends.
    """

    def __init__(
        self,
        recipe: Recipe,
        earlier: History | None = None,
        needs: Needs | None = None,
        overlap: Overlap = "recounted",
    ) -> None:
        self._overlap = overlap
        self.recipe, self._earlier = recipe, earlier
        self.checks_events = needs is not None and not needs.short_events
        self._needs = needs or Needs({})
        self._may_be_short = needs is not None and not needs.known
        self._recounted: History | None = None  # A model's history, which these rows must hold.
        self._n_recounted = 0
        self._tally = HistoryTally(self._needs)
        self.history: History | None = None

    def over(self, blocks: Iterable[Block], past: Iterable[Block] | None = None) -> Iterator[Block]:
        """Add to each block the features that it does not bring. `past` is counted in between."""
        merger = None if past is None else _PastMerger(past)
        counter = None
        for block in blocks:
            if counter is None:
                self.history = self._start(block, past is not None)
                lacking = {n: s for n, s in self._needs.known.items() if n not in block.columns}
                needs = self._needs._replace(known=lacking if self.history.clock is None else {})
                self._tally = HistoryTally(needs)
                counter = _Counter(self.history, self.recipe, self._tally)
            keys = {name: key_column(block, name) for name in self.recipe.history}
            rows = replace(block, columns={**keys})
            counted = merger.count(rows, counter) if merger else counter.add(rows)
            if self._recounted and self._recounted.clock is not None:
                self._n_recounted += int((moments_of(block) <= self._recounted.clock).sum())
            yield self._completed(block, counted, keys.values())
        if merger and counter:
            merger.finish(counter)
        self.check()

    def check(self, goes_on: bool = False) -> None:
        """Refuse the rows so far, if they and the past hold clearly less history than is needed."""
        saved, anew = self._recounted, self.history
        if saved and anew and self._n_recounted < saved.n_rows and not is_beginning(anew, saved):
            raise InputError(
                f"{_WITHIN_HISTORY}, and hold {self._n_recounted:,} of its {saved.n_rows:,} rows; "
                "give the whole log with its outcomes, or only the rows that came since"
                + (f", or the earlier rows with {option('past')}" if self._needs.known else "")
            )
        self._tally.check(goes_on)

    def _start(self, first: Block, has_past: bool) -> History:
        recipe = self.recipe
        if (earlier := self._earlier) and not has_past:
            advice = f"to count it anew, give the earlier rows with {option('past')}"
            if not earlier.suits(recipe.history, recipe.positive):
                raise InputError(
                    f"the model's history has other keys or another positive class; {advice}"
                )
            if self._overlap == "checked" or earlier.can_go_on_with(first):
                return earlier.copy()
            if self._overlap == "refused":
                raise InputError(f"{_WITHIN_HISTORY}; give only those that came since, or {advice}")
            if not (self._may_be_short or first.columns.keys() >= recipe.history_features.keys()):
                self._recounted = earlier
        return History(recipe.history, recipe.positive)

    def _completed(self, block: Block, counted: Counted, keys: Iterable[Categorical]) -> Block:
        added = {name: column for name, column in counted.items() if name not in block.columns}
        columns = block.columns | added
        for name in self.recipe.drop:
            columns.pop(name, None)
        cells = [column.mapped(column.values, None, object) for column in keys]
        stamps = replace(stamps_of(block), keys=np.column_stack(cells))
        return replace(block, columns=columns, stamps=stamps)


class _Counter:
    """Adds rows to a history in order of time. A copy only gets its first row's features."""

    def __init__(self, history: History, recipe: Recipe, tally: HistoryTally) -> None:
        self._history, self._recipe, self.tally = history, recipe, tally
        self._copies = Copies()
        self._latest: Counted = {}  # The features of the rows that `Copies` was last asked about.

    def add(self, block: Block) -> Counted:
        """Return the features of some rows, whose only columns are the keys."""
        self._history.check_keys(block)
        self._note_labels(block)
        rows, originals = self._copies.originals(block)
        n_kept, labelled = len(rows) - len(block), rows.labels.codes >= 0
        is_copy = (originals != np.arange(len(rows))) & (np.arange(len(rows)) >= n_kept)
        if len(late := np.flatnonzero(is_copy & labelled & ~labelled[originals])):
            self.add_labels(rows[late])
        new = block[np.flatnonzero(~is_copy[n_kept:])] if is_copy.any() else block
        with placing_labels(new.labels, stamps_of(new).place_and_id):
            counted = self._history.add(new, self._recipe.timing)
        self.tally.observe(new, counted)
        places = ((~is_copy).cumsum() - 1)[originals]
        for name, column in counted.items():
            kept = self._latest[name][-n_kept:] if n_kept else column[:0]
            self._latest[name] = np.append(kept, column)[places]
        return {name: column[n_kept:] for name, column in self._latest.items()}

    def add_labels(self, block: Block) -> None:
        """Take the labels of rows that are added without them."""
        self._note_labels(block)
        self._history.add_labels(block, self._recipe.timing)

    def _note_labels(self, block: Block) -> None:
        needs = self.tally.needs
        self.tally.has_outcomes |= bool((block.labels.codes >= 0).any())
        with placing_labels(block.labels, stamps_of(block).place_and_id):
            if needs.n_labels:
                met = (y for _, y in block.labels.first_rows() if not is_blank(y))
                labels = [as_label(y, needs.classes) for y in met]
                check_classes(labels, needs.classes, needs.n_labels, self._recipe)


class _PastMerger:
    """Merges the rows of `past` with those of a log, by time. A row in both counts once."""

    def __init__(self, past: Iterable[Block]) -> None:
        self._past = iter(past)
        self._next = next(self._past, None)
        self._latest: Block | None = None  # The log's rows of its latest moment.

    def count(self, block: Block, counter: _Counter) -> Counted:
        """Return the features of a block, having counted the past up to its end."""
        if self._next and (scale := scale_of(self._next)) != scale_of(block):
            raise InputError(f"the times of {option('past')} {scale.unlike(scale_of(block))}")
        recent = Block.join([self._latest, block]) if self._latest else block
        end, interleaved = times_of(block)[-1], []
        for part in self._take_until(end, "left"):
            if times_of(part)[-1] < times_of(recent)[0]:
                counter.add(part)
            else:
                interleaved.append(self._not_in(recent, part, counter))
        if self._latest is None and not interleaved:
            counter.tally.check_past_is_recent(times_of(block)[0])
        self._latest = recent[int(times_of(recent).searchsorted(end)) :]
        merged = Block.join([*interleaved, block])
        order = times_of(merged).argsort(kind="stable")
        counted, places = counter.add(merged[order]), order.argsort()[-len(block) :]
        return {name: column[places] for name, column in counted.items()}

    def finish(self, counter: _Counter) -> None:
        """Count the past of the log's last moment."""
        if self._latest:
            for part in self._take_until(times_of(self._latest)[-1], "right"):
                counter.add(self._not_in(self._latest, part, counter))

    def _take_until(self, time: float, side: Literal["left", "right"]) -> Iterator[Block]:
        while self._next and (count := int(times_of(self._next).searchsorted(time, side))):
            part, rest = self._next[:count], self._next[count:]
            self._next = rest or next(self._past, None)
            yield part

    def _not_in(self, log: Block, past: Block, counter: _Counter) -> Block:
        """Leave out past rows that the log has too. Their outcomes count, if it lacks those."""
        log_ids, past_ids = stamps_of(log).ids, stamps_of(past).ids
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
        counter.add_labels(past[np.flatnonzero(lacking)])
        return past[np.flatnonzero([labelled is None for labelled in in_log])]
