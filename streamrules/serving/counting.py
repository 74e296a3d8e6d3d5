"""Giving the rows of a request their history features."""

from typing import Any

import numpy as np

from streamrules.logs.history.outcomes import Cells, LogRows
from streamrules.logs.recipe import Recipe


def complete(rows: list[dict[str, Any]], now: Any, recipe: Recipe, count: Any) -> None:
    """Give rows their history. `count` is a history's `add`, or its `peek`."""
    keys = [Cells.distinct(own) for own in zip(*(row["keys"] for row in rows), strict=True)]
    times = np.array([row.get("time", now) for row in rows])
    ids = np.array([row.get("id") for row in rows], object)
    fill(rows, count(recipe, LogRows(recipe.scale, times, keys, ids)), recipe)


def fill(rows: list[dict[str, Any]], found: dict[Any, Any], recipe: Recipe) -> None:
    """Fill in what rows have left `uncounted`. A gap is left out."""
    for row, values in zip(rows, np.column_stack([*found.values()]).tolist(), strict=True):
        x, counts = dict(row["x"]), dict(zip(found, values, strict=True))
        for name in row["uncounted"]:
            x.pop(name, None)
            if (own := counts[name]) == own and name not in recipe.drop:
                x[name] = own
        row["x"] = x
