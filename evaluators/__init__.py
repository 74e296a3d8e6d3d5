"""Running learners on streams, and measuring, plotting and reporting how they do.

Names are imported on first use, so that a plain run loads no study, validation or report.
"""

from typing import TYPE_CHECKING

from streamrules.lazy import lazy_names

_HOMES = {
    ".crossvalidation": "cross_validate",
    ".experiments.ranks": "Ranks friedman",
    ".experiments.runner": "experiment",
    ".experiments.study": "Study load_study",
    ".folds": "Folds prequential_folds",
    ".holdout": "periodic_holdout",
    ".results": "Comparison RegressionResult Result",
    ".run": "compare prequential",
    ".validation.diff": "Diff diff",
    ".validation.result": "Validation",
    ".validation.run": "validate",
    "streamrules.measures.findings": "Finding",
    "streamrules.ordinal.scales": "balanced_classes",
}

if TYPE_CHECKING:
    from evaluators.crossvalidation import cross_validate as cross_validate
    from evaluators.experiments.ranks import Ranks as Ranks
    from evaluators.experiments.ranks import friedman as friedman
    from evaluators.experiments.runner import experiment as experiment
    from evaluators.experiments.study import Study as Study
    from evaluators.experiments.study import load_study as load_study
    from evaluators.folds import Folds as Folds
    from evaluators.folds import prequential_folds as prequential_folds
    from evaluators.holdout import periodic_holdout as periodic_holdout
    from evaluators.results import Comparison as Comparison
    from evaluators.results import RegressionResult as RegressionResult
    from evaluators.results import Result as Result
    from evaluators.run import compare as compare
    from evaluators.run import prequential as prequential
    from evaluators.validation.diff import Diff as Diff
    from evaluators.validation.diff import diff as diff
    from evaluators.validation.result import Validation as Validation
    from evaluators.validation.run import validate as validate
    from streamrules.measures.findings import Finding as Finding
    from streamrules.ordinal.scales import balanced_classes as balanced_classes
else:
    __all__, __getattr__, __dir__ = lazy_names(__name__, _HOMES)
