"""The monotone classifiers as stream learners, under the names that the command line uses."""

import inspect
from collections.abc import Callable
from typing import Any

from streamrules import monotone
from streamrules.wrappers.batch_learner import BatchLearner


def _stream_learner(classifier: type) -> Callable[..., BatchLearner]:
    """Return a function that takes a classifier's arguments and `BatchLearner`'s, and wraps it."""
    inner, outer = (dict(inspect.signature(cls).parameters) for cls in (classifier, BatchLearner))
    del outer["estimator"]

    def build(**settings: Any) -> BatchLearner:
        estimator = classifier(**{name: settings.pop(name) for name in inner if name in settings})
        estimator.check_settings()
        return BatchLearner(estimator, **settings)

    build.__doc__ = (classifier.__doc__ or "").partition("\n")[0]
    vars(build)["__signature__"] = inspect.Signature([*inner.values(), *outer.values()])
    return build


olm = _stream_learner(monotone.OLM)
osdl = _stream_learner(monotone.OSDL)
knn = _stream_learner(monotone.MonotoneKNN)
mid = _stream_learner(monotone.MID)
ehsmc = _stream_learner(monotone.EHSMC)
