"""Moved to `evaluators.validation.tables`."""

from evaluators.validation.tables import Capacity as Capacity
