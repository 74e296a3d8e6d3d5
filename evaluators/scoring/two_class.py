"""Moved to `evaluators.scoring.measures`."""

from evaluators.scoring.measures import TwoClass as TwoClass
