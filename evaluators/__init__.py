"""Running learners on streams, and measuring, plotting and reporting how they do."""

from evaluators.crossvalidation import cross_validate
from evaluators.experiments.runner import experiment
from evaluators.experiments.study import Study, load_study
from evaluators.ranks import Ranks, friedman
from evaluators.result import Comparison, Result
from evaluators.run import compare, prequential
from streamrules.core.scales import balanced_classes

__all__ = [
    "Comparison",
    "Ranks",
    "Result",
    "Study",
    "balanced_classes",
    "compare",
    "cross_validate",
    "experiment",
    "friedman",
    "load_study",
    "prequential",
]
