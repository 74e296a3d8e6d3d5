"""Moved to `evaluators.results.evaluation`."""

from evaluators.results.evaluation import REGRESSION_MEASURES
from evaluators.results.evaluation import RegressionResult as RegressionResult

MEASURES = REGRESSION_MEASURES
