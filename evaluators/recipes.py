"""Settling the recipe of an evaluation, from its arguments, its stream and its learners."""

import contextlib
import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

from streamrules.base import inspection
from streamrules.base.inspection import recipe_holder, recipe_of
from streamrules.data.block import Chunk, widened
from streamrules.errors import option, warn
from streamrules.logs.history.counting import Counting
from streamrules.logs.recipe import Recipe
from streamrules.streams.stream import Stream


def remembered(learners: Collection[Any]) -> Recipe:
    """Return the recipe that the learners were trained with, if there is only one."""
    found = set(filter(None, map(recipe_of, learners)))
    if len(found) > 1:
        warn("the learners were trained with different options, so only the stream's own apply")
    return found.pop() if len(found) == 1 else Recipe()


def given(stream: Iterable[Any], arguments: Recipe) -> Recipe:
    """Return the stream's recipe, with an evaluator's own arguments in the place of its options."""
    own = stream.recipe if isinstance(stream, Stream) else Recipe()
    return own.overridden(arguments, quietly=True)


def within_reach(
    recipe: Recipe, stated: Recipe, chunks: Iterator[Chunk]
) -> tuple[Recipe, Iterator[Chunk]]:
    """Do without a remembered duration if the rows have no times. Return the chunks unread."""
    if stated.delay is not None or recipe.history or not isinstance(recipe.wait, timedelta):
        return recipe, chunks
    with contextlib.suppress(StopIteration):
        first = next(chunks)
        chunks = itertools.chain([first], chunks)
        if first.events is None or first.events.times is None:
            warn(
                f"the model was trained with {option('delay', recipe.delay)}, but these rows have "
                "no times, so each label is learned right after its row"
            )
            return replace(recipe, delay=None, otherwise=stated.otherwise), chunks
    return recipe, chunks


def remember(learners: Iterable[Any], recipe: Recipe) -> None:
    for holder in filter(lambda own: own is not None, map(recipe_holder, learners)):
        holder.recipe = holder.recipe.overridden(recipe, quietly=True)


def counting(recipe: Recipe, learners: Iterable[Any], label_share: float) -> Counting | None:
    """Prepare to count a history, which goes on from that of the learners if they all have it."""
    if not recipe.history:
        return None
    if label_share < 1:
        warn(f"the history counts every outcome, whatever {option('label_share')} is")
    found = list(filter(None, map(inspection.history_of, learners)))
    if len({own.clock for own in found}) > 1:
        warn("the learners' histories end at different times, so the history starts anew")
        found = []
    return Counting(recipe, found[0] if found else None)


def keep_history(learners: Iterable[Any], counting: Counting | None) -> None:
    for number, learner in enumerate(filter(lambda own: recipe_holder(own) is not None, learners)):
        if counting and (history := counting.history):
            inspection.keep_history(learner, history.copy() if number else history)


def note_period(learners: Iterable[Any], rows: Chunk) -> None:
    if rows.events and rows.events.times is not None:
        for holder in filter(lambda own: own is not None, map(recipe_holder, learners)):
            holder.period = widened(holder.period, rows.events)
