"""Giving the rows of a request their history features."""

from typing import Any

import numpy as np

from streamrules.recipe import Recipe
from streamrules.recipe.history.outcomes import Cells, LogRows


def complete(rows: list[dict[str, Any]], now: Any, recipe: Recipe, count: Any) -> None:
    """Fill in what rows have left `uncounted`. `count` is a history's `add`, or its `peek`."""
    keys = [Cells.of(own) for own in zip(*(row["keys"] for row in rows), strict=True)]
    times = np.array([row.get("time", now) for row in rows])
    ids = np.array([row.get("id") for row in rows], object)
    found = count(recipe, LogRows(recipe.scale, times, keys, ids))
    for row, values in zip(rows, np.column_stack([*found.values()]).tolist(), strict=True):
        own = {n: v for n, v in zip(found, values, strict=True) if v == v and n not in recipe.drop}
        x, lacking = row["x"], set(row["uncounted"])
        row["x"] = {n: v for n, v in x.items() if n not in lacking} | {
            n: v for n, v in own.items() if n in lacking
        }
