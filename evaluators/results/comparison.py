"""Moved to `evaluators.results`."""

from evaluators.results import Comparison as Comparison
