"""The monotone classifiers as stream learners, under the names that the command line uses."""

import inspect
from collections.abc import Callable
from typing import Any

from streamrules import monotone
from streamrules.wrappers.batch_learner import BatchLearner


def _offline(classifier: type) -> Callable[..., BatchLearner]:
    own, wrapper = (dict(inspect.signature(c).parameters) for c in (classifier, BatchLearner))
    del wrapper["estimator"]

    def build(**settings: Any) -> BatchLearner:
        estimator = classifier(**{name: settings.pop(name) for name in own if name in settings})
        estimator._check_settings()
        return BatchLearner(estimator, **settings)

    build.__doc__ = (classifier.__doc__ or "").partition("\n")[0]
    vars(build)["__signature__"] = inspect.Signature([*own.values(), *wrapper.values()])
    return build


olm = _offline(monotone.OLM)
osdl = _offline(monotone.OSDL)
knn = _offline(monotone.MonotoneKNN)
mid = _offline(monotone.MID)
ehsmc = _offline(monotone.EHSMC)
