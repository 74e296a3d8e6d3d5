"""Running learners on streams, and measuring, plotting and reporting how they do."""

import sys

from evaluators.comparison import Comparison
from evaluators.crossvalidation import cross_validate
from evaluators.experiments import ranks
from evaluators.experiments.ranks import Ranks, friedman
from evaluators.experiments.runner import experiment
from evaluators.experiments.study import Study, load_study
from evaluators.findings import Finding
from evaluators.regression import RegressionResult
from evaluators.result import Result
from evaluators.run import compare, prequential
from evaluators.scoring import measures
from evaluators.validation.result import Validation
from evaluators.validation.run import validate
from streamrules.core.ordinal.scales import balanced_classes

# Pickled results of release 1 look for their classes under these names.
sys.modules.update({"evaluators.measures": measures, "evaluators.ranks": ranks})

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
