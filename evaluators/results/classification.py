"""Moved to `evaluators.results.evaluation`."""

from evaluators.results.evaluation import Result as Result
