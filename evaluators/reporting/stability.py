"""Moved to `evaluators.scoring.history`."""

from evaluators.scoring.history import StabilityWatch as StabilityWatch
