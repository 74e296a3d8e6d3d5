"""Synthetic streams. Each is imported on first use."""

from typing import TYPE_CHECKING

from streamrules.lazy import lazy_names

_NAMES = "Bookings Discretized Drift Imbalance Mislabel Monotone Noisy SEA Shop"
_HOMES = {f".{name.lower()}": name for name in _NAMES.split()}

if TYPE_CHECKING:
    from generators.bookings import Bookings as Bookings
    from generators.discretized import Discretized as Discretized
    from generators.drift import Drift as Drift
    from generators.imbalance import Imbalance as Imbalance
    from generators.mislabel import Mislabel as Mislabel
    from generators.monotone import Monotone as Monotone
    from generators.noisy import Noisy as Noisy
    from generators.sea import SEA as SEA
    from generators.shop import Shop as Shop
else:
    __all__, __getattr__, __dir__ = lazy_names(__name__, _HOMES)
