"""Synthetic streams."""

from generators.bookings import Bookings
from generators.drift import Drift
from generators.imbalance import Imbalance
from generators.mislabel import Mislabel
from generators.monotone import Monotone
from generators.sea import SEA

__all__ = ["SEA", "Bookings", "Drift", "Imbalance", "Mislabel", "Monotone"]
