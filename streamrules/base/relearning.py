"""Learning a discretiser's warm-up rows again, once it has placed its edges.

Until then it hands on each number as an `Unplaced` range, which says nothing about the class. A
learner whose own warm-up went by on such rows would never recover. A transformer cannot reach the
next step of a pipeline, so the learner itself goes back to where it was, and learns them anew.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from streamrules.base import alarms
from streamrules.base.guarded import Guarded, saved_attributes
from streamrules.base.named import check_named
from streamrules.data.block import Block, Example
from streamrules.data.meaning import as_builtin
from streamrules.data.ranges import Range, Unplaced, holding
from streamrules.data.values import FeatureName, Label, Row, is_missing
from streamrules.logs.schedule import Batch


class Relearning(Guarded):
    """A learner that holds its rows with unplaced ranges, and a copy of itself from before them."""

    _saved_attributes: ClassVar[tuple[str, ...]] = ("_provisional",)
    _provisional: dict[str, Any] | None = None
    """The earlier `model`, and the `rows` since: each one's cells, numbers, label and weight."""

    @property
    def awaits_edges(self) -> bool:
        """Whether it has learned rows that it will learn again."""
        return self._provisional is not None

    def _learn_provisionally(self, learn: Callable[[], object], x: Row, y: Label, w: float) -> None:
        """Call `learn` for a row, which may begin or end the wait for edges. Hold the lock."""
        cells = x.items() if isinstance(x, Mapping) else ()  # The schema refuses what is no row.
        if cells and not self._has_learned():
            check_named(self, x)
        ranges = {name: cell for name, cell in cells if isinstance(cell, Range)}
        unplaced = {
            name: [cell.feature, cell.number]
            for name, cell in ranges.items()
            if isinstance(cell, Unplaced)
        }
        if unplaced and self._provisional is None:
            self._provisional = {"model": copy.deepcopy(self), "rows": []}
        elif ranges and not unplaced and self._provisional:
            placed = {n: each for cell in ranges.values() for n, each in cell.siblings.items()}
            self._relearn(self._provisional["model"], _placed(self._provisional["rows"], placed))
        learn()
        if self._provisional:
            plain = {name: as_builtin(c, "a cell") for name, c in cells if not is_missing(c)}
            self._provisional["rows"].append([plain, unplaced, as_builtin(y, "a label"), w])

    def _relearn(self, earlier: Any, rows: Block) -> None:
        """Become the earlier model, once that has learned these rows."""
        model, learned = copy.deepcopy(earlier), saved_attributes(self)
        model.run_batch(Batch.to_learn(rows))
        kept = {name: value for name, value in vars(self).items() if name not in learned}
        self.__dict__ = kept | {name: vars(model)[name] for name in learned & vars(model).keys()}
        alarms.note_rules(self)

    def _warn(self, warning: str) -> None:
        if self._provisional is None:  # One that holds will be given again.
            super()._warn(warning)


def _placed(rows: list[Any], ranges: Mapping[FeatureName, Sequence[Range]]) -> Block:
    """Return held rows with one of its feature's ranges for each unplaced number."""
    examples: list[Example] = []
    for cells, unplaced, y, w in rows:
        x = dict(cells)
        for name, (feature, number) in unplaced.items():
            x[name] = holding(ranges[feature], number) if feature in ranges else None
        examples.append((x, y, {"w": w}))
    return Block.of(examples)
