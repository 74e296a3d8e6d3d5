"""Readable decision rules from drifting data streams.

Names are imported on first use, so that `import streamrules` loads nothing heavy.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING

__version__ = "0.3.0"

_HOMES = {
    "CREA": "learners.idra.crea",
    "DataWarning": "errors",
    "IDRA": "learners.idra.idra",
    "InputError": "errors",
    "Recipe": "logs.recipe",
    "RuleLearner": "base.classifier",
    "RuleSet": "rules",
    "Scorecard": "learners.scorecard.scorecard",
    "ScorecardRegressor": "learners.scorecard.regressor",
    "Stream": "streams.stream",
    "VFDR": "learners.vfdr.vfdr",
    "Discretizer": "wrappers.discretizer",
    "BatchLearner": "wrappers.batch_learner",
    "Boosting": "wrappers.boosting",
    "BoostingRegressor": "wrappers.boosting",
    "CostSensitive": "wrappers.costs",
    "MOAClassifier": "wrappers.moa.estimators",
    "MOADetector": "wrappers.moa.detectors",
    "Watched": "wrappers.watched",
    "MOARegressor": "wrappers.moa.estimators",
    "OnePage": "learners.page.learner",
    "OnePageRegressor": "learners.page.learner",
    "fit_card": "fitting",
    "load": "base.modelfile",
    "load_rules": "rules.loading",
    "save": "base.modelfile",
    "Block": "data.block",
    "Answers": "data.block",
    "Estimates": "data.block",
    "read": "readers.read",
    "rules_of": "base.inspection",
    "unpickle": "pickling",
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
    from streamrules.base.classifier import RuleLearner as RuleLearner
    from streamrules.base.inspection import rules_of as rules_of
    from streamrules.base.modelfile import load as load
    from streamrules.base.modelfile import save as save
    from streamrules.data.block import Answers as Answers
    from streamrules.data.block import Block as Block
    from streamrules.data.block import Estimates as Estimates
    from streamrules.errors import DataWarning as DataWarning
    from streamrules.errors import InputError as InputError
    from streamrules.fitting import fit_card as fit_card
    from streamrules.learners.idra.crea import CREA as CREA
    from streamrules.learners.idra.idra import IDRA as IDRA
    from streamrules.learners.page.learner import OnePage as OnePage
    from streamrules.learners.page.learner import OnePageRegressor as OnePageRegressor
    from streamrules.learners.scorecard.regressor import ScorecardRegressor as ScorecardRegressor
    from streamrules.learners.scorecard.scorecard import Scorecard as Scorecard
    from streamrules.learners.vfdr.vfdr import VFDR as VFDR
    from streamrules.logs.recipe import Recipe as Recipe
    from streamrules.pickling import unpickle as unpickle
    from streamrules.readers.read import read as read
    from streamrules.rules import RuleSet as RuleSet
    from streamrules.rules.loading import load_rules as load_rules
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
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'streamrules' has no attribute {name!r}")
        return getattr(import_module(f"streamrules.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
