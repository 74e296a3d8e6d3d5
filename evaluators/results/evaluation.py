"""Moved to `evaluators.results`."""

from evaluators.results import REGRESSION_MEASURES as REGRESSION_MEASURES
from evaluators.results import Evaluation as Evaluation
from evaluators.results import RegressionResult as RegressionResult
from evaluators.results import Result as Result
