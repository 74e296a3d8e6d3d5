"""Giving the history a label that comes for a row which is already waiting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrules.logs.history.outcomes import Cells, LogRows
from streamrules.logs.recipe import Recipe
from streamrules.logs.room import WaitingRow


def count_labels(history: Any, recipe: Recipe, rows: Sequence[WaitingRow]) -> None:
    """A label without a time counts when its row's delay ends."""
    n_keys = len(recipe.history)
    rows = [row for row in rows if len(row.keys or ()) == n_keys and row.time is not None]
    if history is None or not rows:
        return
    keys = [Cells.of(own) for own in zip(*(row.keys or () for row in rows), strict=True)]
    times, came = np.array([[row.time, row.label_time or row.time] for row in rows]).T
    ids, labels = np.array([row.id for row in rows], object), Cells.of([row.label for row in rows])
    history.add_late(recipe, LogRows(recipe.scale, times, keys, ids, labels, came))
