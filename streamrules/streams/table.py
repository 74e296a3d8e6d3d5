"""A stream as the table that a learner sees, with when each label is due."""

from collections.abc import Container, Iterable, Iterator

import numpy as np
import pandas as pd

from streamrules.data.block import Block
from streamrules.data.tables import frame_from, series_from
from streamrules.data.values import FeatureName
from streamrules.logs.recipe import Recipe
from streamrules.logs.schedule import Schedule
from streamrules.logs.timing import Timing, times_of


def frames(blocks: Iterable[Block], recipe: Recipe) -> Iterator[pd.DataFrame]:
    """Yield the table in parts: the id, time and due time, the features, the weight and label."""
    schedule, n_rows = Schedule(recipe.timing, numeric=recipe.task == "regression"), 0
    for block in schedule.labelled(blocks):
        yield _frame(block, recipe, n_rows)
        n_rows += len(block)


def free_name(name: str, taken: Container[FeatureName]) -> str:
    """Add underscores to a name until no other column has it."""
    return free_name(f"{name}_", taken) if name in taken else name


def _frame(block: Block, recipe: Recipe, n_before: int) -> pd.DataFrame:
    features, stamps = frame_from(block), block.stamps
    taken = {*features, *recipe.set_aside}

    def name(given: FeatureName, usual: str) -> FeatureName:
        return free_name(usual, taken) if given is None else given

    before, after = {}, {}
    if stamps and stamps.ids is not None:
        before[name(recipe.id, "id")] = pd.Series(stamps.ids).infer_objects()
    if stamps and stamps.scale:
        before[name(recipe.time, "time")] = pd.Series(stamps.scale.shown(stamps.times))
    before[name(None, "due")] = _due_column(block, recipe.timing, n_before)
    if block.weights is not None:
        after[name(recipe.weight, "weight")] = pd.Series(block.weights)
    after[name(recipe.target, "y")] = series_from(block.labels)
    return pd.concat([pd.DataFrame(before), features, pd.DataFrame(after)], axis="columns")


def _due_column(block: Block, timing: Timing, n_before: int) -> pd.Series:
    """Return when each label is due: a time, or else the number of rows answered by then."""
    stamps, labelled = block.stamps, block.labels.codes >= 0
    due = timing.due_times(stamps)
    if stamps and stamps.scale and (due is not None or not timing.delay_rows):
        times = times_of(block) if due is None else np.where(labelled, due, times_of(block))
        return pd.Series(stamps.scale.shown(times)).where(labelled)
    n_answered = np.arange(len(block)) + n_before + 1 + timing.delay_rows
    return pd.Series(n_answered, dtype="Int64").where(labelled)
