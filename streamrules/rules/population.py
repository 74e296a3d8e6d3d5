"""A summary of the rows that a card was learned from, which says what is usual and what is rare."""

from dataclasses import dataclass
from typing import Any

from streamrules.rules.values import FeatureName


@dataclass(frozen=True)
class Spread:
    """Values of one feature, each with the share of all rows that it stands for.

    For a number they are quantiles, and `whole` says that no fraction was seen.
    """

    feature: FeatureName
    values: tuple[Any, ...]
    shares: tuple[float, ...]
    missing: float = 0.0
    whole: bool = False


@dataclass(frozen=True)
class Population:
    """How many rows were learned, the share of each class, and a `Spread` per feature in use."""

    rows: int
    class_shares: tuple[float, ...]
    spreads: tuple[Spread, ...]

    def spread(self, feature: FeatureName) -> Spread | None:
        return next((spread for spread in self.spreads if spread.feature == feature), None)
