"""Moved to `evaluators.scoring.classification`."""

from evaluators.scoring.classification import Baselines as Baselines
