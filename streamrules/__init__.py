"""Readable decision rules from drifting data streams.

Names are imported on first use, so that `import streamrules` loads nothing heavy.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING

from streamrules.lazy import lazy_names

__version__ = "0.4.0"

_HOMES = {
    ".base.learner": "RuleLearner",
    ".base.inspection": "rules_of",
    ".base.modelfile": "load save",
    ".data.block": "Answers Block Estimates",
    ".errors": "DataWarning InputError",
    ".learners.idra.crea": "CREA",
    ".learners.idra.idra": "IDRA",
    ".learners.page.learner": "OnePage OnePageRegressor",
    ".learners.scorecard.regressor": "ScorecardRegressor",
    ".learners.scorecard.scorecard": "Scorecard",
    ".learners.table.learner": "RuleTableLearner",
    ".learners.vfdr.vfdr": "VFDR",
    ".logs.recipe": "Recipe",
    ".pickling": "unpickle",
    ".readers.snapshots": "snapshots",
    ".readers.events": "Events",
    ".readers.read": "read",
    ".rules": "RuleSet",
    ".rules.loading": "load_rules",
    ".rules.table": "RuleTable",
    ".streams.stream": "Stream",
    ".wrappers.batch_learner": "BatchLearner",
    ".wrappers.boosting": "Boosting BoostingRegressor",
    ".wrappers.costs": "CostSensitive",
    ".wrappers.discretizer": "Discretizer",
    ".wrappers.moa.detectors": "MOADetector",
    ".wrappers.moa.estimators": "MOAClassifier MOARegressor",
    ".wrappers.watched": "Watched",
    "evaluators.validation.diff": "diff",
    "evaluators.validation.fit": "fit_card",
    "evaluators.validation.run": "validate",
}


class _OldModuleFinder:
    """Lets `pickle.load` import the modules that old pickles name, and that are now gone.

    It comes last on `sys.meta_path`, so Python asks it only about modules that do not exist.
    """

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if not name.startswith(("streamrules.", "evaluators.", "generators.")):
            return None
        return import_module("streamrules.migrations.pickles").old_module(name)  # type: ignore[no-any-return]


sys.meta_path.append(_OldModuleFinder)

if TYPE_CHECKING:
    from evaluators.validation.diff import diff as diff
    from evaluators.validation.fit import fit_card as fit_card
    from evaluators.validation.run import validate as validate
    from streamrules.base.inspection import rules_of as rules_of
    from streamrules.base.learner import RuleLearner as RuleLearner
    from streamrules.base.modelfile import load as load
    from streamrules.base.modelfile import save as save
    from streamrules.data.block import Answers as Answers
    from streamrules.data.block import Block as Block
    from streamrules.data.block import Estimates as Estimates
    from streamrules.errors import DataWarning as DataWarning
    from streamrules.errors import InputError as InputError
    from streamrules.learners.idra.crea import CREA as CREA
    from streamrules.learners.idra.idra import IDRA as IDRA
    from streamrules.learners.page.learner import OnePage as OnePage
    from streamrules.learners.page.learner import OnePageRegressor as OnePageRegressor
    from streamrules.learners.scorecard.regressor import ScorecardRegressor as ScorecardRegressor
    from streamrules.learners.scorecard.scorecard import Scorecard as Scorecard
    from streamrules.learners.table.learner import RuleTableLearner as RuleTableLearner
    from streamrules.learners.vfdr.vfdr import VFDR as VFDR
    from streamrules.logs.recipe import Recipe as Recipe
    from streamrules.pickling import unpickle as unpickle
    from streamrules.readers.events import Events as Events
    from streamrules.readers.read import read as read
    from streamrules.readers.snapshots import snapshots as snapshots
    from streamrules.rules import RuleSet as RuleSet
    from streamrules.rules.loading import load_rules as load_rules
    from streamrules.rules.table import RuleTable as RuleTable
    from streamrules.streams.stream import Stream as Stream
    from streamrules.wrappers.batch_learner import BatchLearner as BatchLearner
    from streamrules.wrappers.boosting import Boosting as Boosting
    from streamrules.wrappers.boosting import BoostingRegressor as BoostingRegressor
    from streamrules.wrappers.costs import CostSensitive as CostSensitive
    from streamrules.wrappers.discretizer import Discretizer as Discretizer
    from streamrules.wrappers.moa.detectors import MOADetector as MOADetector
    from streamrules.wrappers.moa.estimators import MOAClassifier as MOAClassifier
    from streamrules.wrappers.moa.estimators import MOARegressor as MOARegressor
    from streamrules.wrappers.watched import Watched as Watched
else:
    __all__, __getattr__, __dir__ = lazy_names(__name__, _HOMES)
