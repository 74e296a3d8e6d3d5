"""Running learners on streams, and measuring, plotting and reporting how they do."""

from evaluators.crossvalidation import cross_validate
from evaluators.experiments.ranks import Ranks, friedman
from evaluators.experiments.runner import experiment
from evaluators.experiments.study import Study, load_study
from evaluators.findings import Finding
from evaluators.results.classification import Result
from evaluators.results.comparison import Comparison
from evaluators.results.regression import RegressionResult
from evaluators.run import compare, prequential
from evaluators.validation.result import Validation
from evaluators.validation.run import validate
from streamrules.ordinal.scales import balanced_classes

__all__ = [
    "Comparison",
    "Finding",
    "Ranks",
    "RegressionResult",
    "Result",
    "Study",
    "Validation",
    "balanced_classes",
    "compare",
    "cross_validate",
    "experiment",
    "friedman",
    "load_study",
    "prequential",
    "validate",
]
