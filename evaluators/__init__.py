"""Running learners on streams, and measuring, plotting and reporting how they do."""

from evaluators.experiments.runner import experiment
from evaluators.experiments.study import Study, load_study
from evaluators.ranks import friedman
from evaluators.result import Comparison, Result
from evaluators.run import compare, prequential

__all__ = [
    "Comparison",
    "Result",
    "Study",
    "compare",
    "experiment",
    "friedman",
    "load_study",
    "prequential",
]
