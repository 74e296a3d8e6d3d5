"""Giving the rows of a request their history features."""

from typing import Any

import numpy as np

from streamrules.recipe import Recipe
from streamrules.recipe.history.outcomes import Cells, LogRows


def complete(rows: list[Any], times: list[Any], keys: Any, recipe: Recipe, count: Any) -> None:
    """Fill in what rows have left `uncounted`. `count` is a history's `add`, or its `peek`.

    `keys` has the rows' cells for each key of the recipe.
    """
    ids = np.array([row.get("id") for row in rows], object)
    found = count(
        recipe, LogRows(recipe.scale, np.array(times), list(map(Cells.distinct, keys)), ids)
    )
    for row, values in zip(rows, np.column_stack([*found.values()]).tolist(), strict=True):
        x, counts = dict(row["x"]), dict(zip(found, values, strict=True))
        for name in row["uncounted"]:
            x.pop(name, None)
            if (own := counts[name]) == own and name not in recipe.drop:
                x[name] = own
        row["x"] = x
