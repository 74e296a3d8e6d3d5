"""The recipe, which every route applies to its rows."""

import functools
from dataclasses import dataclass
from typing import Any

from streamrules.logs.options import RecipeOptions


@dataclass(frozen=True, repr=False)
class Recipe(RecipeOptions):
    """The options of `read` that a model or a card remembers, and applies on every route.

    An option that was not given is None, or empty. `numeric_times`, `zoned_times` and `marks` are
    no options: they record what the times looked like, and the signs beside numbers, such as `%`.

    >>> recipe = Recipe(calendar=("paid",), missing=("-999",), delay="3w")
    >>> recipe
    Recipe(missing=['-999'], calendar=['paid'], delay='21d')
    >>> recipe.apply({"paid": "2025-01-31 18:30", "age": -999})
    {'age': None, 'paid_hour': 18.0, 'paid_weekday': 4.0, 'paid_month': 1.0}
    """

    def apply(self, cells: Any, needed: Any = None, history: Any = None) -> Any:
        """Return the features of a row or of a DataFrame, as a learner sees them.

        Columns that are no features are left out, special codes become missing, and dates become
        calendar features, unless `cells` has those already or they are not among the `needed`.
        History features come from a model's `history` and from the table itself.
        """
        if not (self.changes_features or self.set_aside.intersection(cells)):
            return cells
        return self._features.of(cells, needed, history)

    @functools.cached_property
    def _features(self) -> Any:
        from streamrules.logs.features import Features  # It needs pandas, which is slow to load.

        return Features(self)
