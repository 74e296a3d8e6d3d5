"""Reading an evaluation's rows by the recipe that holds, which its learners then remember."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from evaluators.chunks import chunks
from streamrules.base.inspection import history_of, keep_history, recipe_holder
from streamrules.data.block import Chunk, widened
from streamrules.errors import option, warn
from streamrules.logs.history.counting import Counting
from streamrules.logs.recipe import NO_RECIPE, Recipe, settle
from streamrules.logs.room import Handover
from streamrules.streams.stream import Stream, follow_recipe, recipe_of_stream


class RowSupply:
    """The rows of one evaluation, read as its learners need them.

    Attributes
    ----------
    stream, chunks
        The stream, which may have been opened anew for the learners, and its unread rows.
    recipe
        The one that holds for this evaluation.
    handover
        The rows that wait from earlier files, if the stream came with any.
    n_rows
        The most rows that will be read, if that is known.
    """

    def __init__(
        self,
        learners: Collection[Any],
        stream: Iterable[Any],
        arguments: Recipe,
        limit: int | None,
        label_share: float,
    ) -> None:
        self._holders = [holder for holder in map(recipe_holder, learners) if holder is not None]
        self.handover = stream if isinstance(stream, Handover) else None
        stream = self.handover.stream if self.handover else stream
        self._remembered = self._common_recipe()
        self.stream, self._settled = follow_recipe(stream, self._remembered, arguments)
        self.recipe = self._settled
        self.chunks = chunks(self.stream, limit)
        self.n_rows = min(filter(None, [limit, getattr(stream, "n_samples", None)]), default=None)
        self._counting = None
        if self.recipe.history:
            self._counting = self._start_counting(label_share)
            if isinstance(self.stream, Stream):
                self.chunks = filter(len, self.stream.counted(self._counting, limit))
        elif self.recipe.timing.duration:
            self._drop_unusable_delay(stated=(arguments, recipe_of_stream(self.stream)))

    def leave_recipe(self) -> None:
        """Make the learners remember the recipe. One that has another keeps what it can of that."""
        for holder in self._holders:
            if holder.recipe and not self._remembered:
                holder.recipe = settle(holder.recipe, self._settled, quietly=True)
            else:
                holder.recipe = self._settled

    def note_period(self, rows: Chunk) -> None:
        """Widen the period that the learners have seen to include these rows."""
        if rows.events and rows.events.times is not None:
            for holder in self._holders:
                holder.period = widened(holder.period, rows.events)

    def leave_history(self) -> None:
        """Give each learner its own copy of the history that has been counted."""
        if self._counting and (history := self._counting.history):
            for number, holder in enumerate(self._holders):
                keep_history(holder, history.copy() if number else history)

    def _common_recipe(self) -> Recipe:
        """Return the recipe that the learners were trained with, if there is only one."""
        recipes = {holder.recipe for holder in self._holders if holder.recipe}
        if len(recipes) > 1:
            warn("the learners were trained with different options, so only the stream's own apply")
        return recipes.pop() if len(recipes) == 1 else NO_RECIPE

    def _start_counting(self, label_share: float) -> Counting:
        """Prepare to count a history, which goes on from that of the learners if they agree."""
        if label_share < 1:
            warn(f"the history counts every outcome, whatever {option('label_share')} is")
        histories = list(filter(None, map(history_of, self._holders)))
        if len({history.clock for history in histories}) > 1:
            warn("the learners' histories end at different times, so the history starts anew")
            histories = []
        return Counting(self.recipe, histories[0] if histories else None)

    def _drop_unusable_delay(self, stated: Collection[Recipe]) -> None:
        """Do without a duration that is only remembered, if the rows turn out to have no times."""
        if any(recipe.delay is not None for recipe in stated):
            return
        if (first := next(self.chunks, None)) is None:
            return
        self.chunks = itertools.chain([first], self.chunks)
        if first.events is None or first.events.times is None:
            warn(
                f"the model was trained with {option('delay', self.recipe.delay)}, but these rows "
                "have no times, so each label is learned right after its row"
            )
            is_stated = any(recipe.otherwise is not None for recipe in stated)
            otherwise = self.recipe.otherwise if is_stated else None
            self.recipe = replace(self.recipe, delay=None, otherwise=otherwise)
