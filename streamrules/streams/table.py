"""A stream as the table that a learner sees, with when each label is due."""

from collections.abc import Container, Iterable, Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from streamrules.data.block import Block
from streamrules.data.tables import frame_from, series_from
from streamrules.logs.recipe import Recipe
from streamrules.logs.schedule import Schedule, due_times


def frames(blocks: Iterable[Block], recipe: Recipe) -> Iterator[pd.DataFrame]:
    """Yield the table in parts. A name of ours that the source has too gets an underscore."""
    numeric, n_rows = recipe.task == "regression", 0
    schedule = Schedule(recipe.wait, Block.join, recipe.otherwise, numeric=numeric)
    for block in schedule.settled(blocks):
        features, events = frame_from(block), block.events
        before, after = [], [(recipe.target, "y", series_from(block.labels))]
        if events and events.ids is not None:
            before.append((recipe.id, "id", pd.Series(events.ids).infer_objects()))
        if events and events.scale:
            before.append((recipe.time, "time", pd.Series(events.scale.shown(events.times))))
        before.append((None, "due", _due(block, recipe.wait, n_rows)))
        if block.weights is not None:
            after.insert(0, (recipe.weight, "weight", pd.Series(block.weights)))
        taken = {*features, *recipe.set_aside}
        first, last = (
            pd.DataFrame(
                {free_name(ours, taken) if name is None else name: own for name, ours, own in part}
            )
            for part in (before, after)
        )
        yield pd.concat([first, features, last], axis="columns")
        n_rows += len(block)


def _due(block: Block, delay: int | timedelta, n_before: int) -> pd.Series:
    events, labelled = block.events, block.labels.codes >= 0
    times = due_times(events, delay)
    if events and events.scale and (times is not None or not delay):
        asked: Any = events.times
        times = asked if times is None else np.where(labelled, times, asked)
        return pd.Series(events.scale.shown(times)).where(labelled)
    assert isinstance(delay, int)
    return pd.Series(np.arange(len(block)) + n_before + 1 + delay, dtype="Int64").where(labelled)


def free_name(name: str, taken: Container[Any]) -> str:
    return free_name(f"{name}_", taken) if name in taken else name
