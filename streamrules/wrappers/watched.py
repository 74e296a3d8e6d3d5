"""A drift detector that watches a classifier's errors."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from river import base

from streamrules import arguments
from streamrules.base.alarms import RECENT
from streamrules.base.inspection import parts, steps_of, tell_horizon
from streamrules.base.routes import takes_weights
from streamrules.data.meaning import folded
from streamrules.data.values import Label, Row
from streamrules.errors import InputError
from streamrules.pickling import picklable

_PATIENCE = 10_000
"""How many further rows a part may take to warm up. One that learns a rare class may never."""


@picklable
class Watched(base.Wrapper[Any], base.Classifier):
    """Gives a drift detector each of a classifier's errors, and may restart it at an alarm.

    The error is 1 if the model is wrong about a row just before it learns it. The detector hears
    nothing until the model, its members and its transformers have warmed up, since the errors then
    change though the stream has not.

    Parameters
    ----------
    model
        Any River classifier.
    detector
        Any of River's drift detectors, or a `MOADetector`.
    restart
        Whether an alarm replaces the model and the detector with untrained ones. An alarm while
        the errors are falling restarts nothing: ADWIN, for one, also notices a model get better.

    References
    ----------
    Gama, Medas, Castillo and Rodrigues, "Learning with Drift Detection", 2004.

    Examples
    --------
    >>> from river import drift
    >>> from evaluators import prequential
    >>> from generators import SEA
    >>> from streamrules import IDRA
    >>> stream = SEA(thresholds=(9, 15), concept_length=3000, seed=1)
    >>> result = prequential(Watched(IDRA(), drift.ADWIN(), restart=True), stream)
    >>> result.missed_drifts, result.detection_delay < 100
    (0, True)
    """

    only_relays_horizon = True
    """Its `expect_delay` keeps the horizon for later models, and makes no use of it itself."""
    _patience = 0

    def __init__(self, model: Any, detector: Any, restart: bool = False) -> None:
        if not isinstance(model, base.Classifier):
            raise InputError(f"model must be a River classifier, not {model!r}")
        if not isinstance(detector, base.DriftDetector | base.BinaryDriftDetector):
            raise InputError(
                f"detector must be like river.drift.ADWIN(), not {detector!r}; in a study's file, "
                'write { name = "river:drift.ADWIN" }'
            )
        self.restart = arguments.flag("restart", restart)
        self._takes_weights = takes_weights(model)
        self._relayed_horizon = 0
        self._start(model, detector)

    def _start(self, model: Any, detector: Any) -> None:
        self.model = model
        self.detector = detector
        self._until_warm = max(getattr(part, "warmup", None) or 0 for part in parts(model))
        self._patience = _PATIENCE
        self._recent: deque[int] = deque(maxlen=RECENT)
        self._rows = self._errors = 0

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import drift, naive_bayes

        yield {"model": naive_bayes.GaussianNB(), "detector": drift.ADWIN(), "restart": True}

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    def expect_delay(self, rows: int) -> None:
        """Keep the horizon, for the model that a restart makes."""
        self._relayed_horizon = rows

    def predict_one(self, x: Row, **kwargs: Any) -> Label:
        return self.model.predict_one(x)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> Any:
        return self.model.predict_proba_one(x)

    def learn_one(self, x: Row, y: Label, w: float = 1.0) -> None:
        """Tell the detector whether the model is wrong about a row, and then learn the row."""
        if self._until_warm > 0:
            self._until_warm -= 1
        elif (answer := self.model.predict_one(x)) is not None and self._is_warm():
            self._watch(int(folded(y) != folded(answer)))
        self.model.learn_one(x, y, **({"w": w} if self._takes_weights else {}))

    def _is_warm(self) -> bool:
        """Ask the parts themselves: in an ensemble, each learns its own random number of rows."""
        if self._patience:
            steps = (step for part in parts(self.model) for step in steps_of(part) or [part])
            is_warming = any(getattr(step, "_warming_up", False) for step in steps)
            self._patience = self._patience - 1 if is_warming else 0
        return not self._patience

    def _watch(self, error: int) -> None:
        self._recent.append(error)
        self._rows += 1
        self._errors += error
        self.detector.update(error)
        if self.restart and self.detector.drift_detected and not self._is_improving():
            self._start(self.model.clone(), self.detector.clone())
            tell_horizon(self.model, self._relayed_horizon)

    def _is_improving(self) -> bool:
        return sum(self._recent) * self._rows < self._errors * len(self._recent)

    def __str__(self) -> str:
        return f"{self.model} with {self.detector}"
