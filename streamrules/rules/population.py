"""A summary of the rows that a card was learned from, which says what is usual and what is rare."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamrules.data.meaning import likeness, meaning, near_miss, warning_of_non_boolean
from streamrules.data.values import FeatureName
from streamrules.pickling import picklable


@picklable
@dataclass(frozen=True)
class Spread:
    """Values of one feature, each with the share of all rows that it stands for.

    For a number they are quantiles, and `whole` says that no fraction was seen. `rates` has the
    mean outcome of each value: the target, or the share of the positive class.
    """

    feature: FeatureName
    values: tuple[Any, ...]
    shares: tuple[float, ...]
    missing: float = 0.0
    whole: bool = False
    rates: tuple[float, ...] = ()
    missing_rate: float | None = None


def warning_about(values: Sequence[Any], spread: Spread) -> str | None:
    """Say so if a value is new to a categorical feature, but was probably meant as a known one."""
    known = set(map(meaning, spread.values))
    if not (new := [value for value in values if meaning(value) not in known]):
        return None
    alike = {likeness(value): value for value in spread.values}
    for value in new:
        if (key := likeness(value)) in alike:
            return near_miss(value, alike[key])
    return warning_of_non_boolean(spread.values, new)


@picklable
@dataclass(frozen=True)
class Population:
    """How many rows were learned, the share of each class, and a `Spread` per feature in use.

    A card may also know their mean outcome, the name of their file, and their first and last time.
    """

    rows: int
    class_shares: tuple[float, ...]
    spreads: tuple[Spread, ...]
    rate: float | None = None
    data: str | None = None
    period: tuple[str, ...] = ()

    def spread(self, feature: FeatureName) -> Spread | None:
        return next((spread for spread in self.spreads if spread.feature == feature), None)
