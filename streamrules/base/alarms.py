"""Hearing a learner's alarms: its own, and those of River's drift detectors wherever it keeps them.

A learner of ours says `_sounds_alarms`, and tells the `listener()` how far it is and what happened.
It also calls `note_rules` wherever it revises its rules.
River has no callback, so the detector classes' `update` is wrapped while a learner is taught, and
is then put back. Watching the instances would not do: forests and adaptive trees make and drop
detectors as they learn, and to find the new ones would take a walk of the model at every row.
"""

import contextlib
import contextvars
import functools
import threading
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from statistics import fmean
from typing import Any, Protocol

from river import base

from streamrules.base.inspection import layers, parts
from streamrules.data.values import Row
from streamrules.jit.arrays import Flags

_DETECTORS = (base.DriftDetector, base.BinaryDriftDetector)
_WRAPPING = threading.RLock()
_LISTENER = contextvars.ContextVar["Listener | None"]("listener", default=None)
RECENT = 100
"""The errors are falling if these last ones are rarer than all since the model started."""
_MOST_ERRORS = 2000
Reasons = str | Mapping[int, str]
"""Why rules were removed: the same for all, or for each by its id."""


class RuleFollower(Protocol):
    """The part of an evaluator that wants to hear about rules."""

    def answered(self, x: Row) -> None: ...
    def answered_block(self, learner: object, by_rule: Flags) -> None: ...
    def revised(self, learner: object, row: int, removed: Reasons) -> None: ...
    def find_holders(self, row: int) -> None: ...


def listener() -> "Listener | None":
    """Return the listener of the evaluation that this thread is in, if it is in one."""
    return _LISTENER.get()


def note_rules(learner: object, removed: Reasons = "") -> None:
    """Tell any listener that a learner has revised its rules, and why it removed those it did."""
    if hearing := listener():
        hearing.follower.revised(learner, hearing.row, removed)


class Listener:
    """Notes how many rows a learner had answered at each of its alarms."""

    def __init__(self, learner: object, follower: RuleFollower) -> None:
        self.alarms: list[int] = []
        self.follower = follower
        self._learner = learner
        self._has_heard = self._may_have_restarted = False
        self.row = self._first_row = 0
        # River's DriftRetrainingClassifier, and the errors of its model since the last restart.
        retrainers = (layer for layer in layers(learner) if hasattr(layer, "train_in_background"))
        self._retrainer = next(retrainers, None)
        self._errors: deque[bool] = deque(maxlen=_MOST_ERRORS)
        self._needless_restarts = 0

    @property
    def has_detector(self) -> bool:
        """Whether the learner could have sounded an alarm."""
        sounding = (getattr(part, "_sounds_alarms", False) for part in parts(self._learner))
        return self._has_heard or any(sounding)

    @contextlib.contextmanager
    def listening(self, first_row: int, *, to_detectors: bool) -> Iterator[None]:
        """Hear what this thread does with a batch, which follows so many rows."""
        self.row = self._first_row = first_row
        with contextlib.ExitStack() as stack:
            stack.callback(_LISTENER.reset, _LISTENER.set(self))
            if to_detectors:
                stack.enter_context(_WRAPPING)
                for kind in {subclass for root in _DETECTORS for subclass in _subclasses(root)}:
                    if update := vars(kind).get("update"):
                        with contextlib.suppress(TypeError):  # A compiled class cannot be changed.
                            kind.update = self._wrapped(update)
                            stack.callback(setattr, kind, "update", update)
            yield

    def reach(self, n_answered: int) -> None:
        """Note how many of the batch's rows have been answered."""
        if self._may_have_restarted:
            self._may_have_restarted = False
            self.follower.find_holders(self.row)
        if self._first_row + n_answered > self.row:  # A row's own little batches move nothing.
            self.row = self._first_row + n_answered

    def hear(self, source: object) -> None:
        """Note an alarm, if it comes from the learner or a part of it."""
        if self.row not in self.alarms[-1:] and _detects_drift(self._learner, source):
            self.alarms.append(self.row)
            self._has_heard = True
        self._may_have_restarted = True

    def restart_trap(self) -> str | None:
        """Return a warning if River's own wrapper mostly restarted a model that was improving."""
        if self._retrainer is None or self._needless_restarts <= max(len(self.alarms) / 2, 1):
            return None
        return (
            f"DriftRetrainingClassifier restarted {self._retrainer.model} "
            f"{self._needless_restarts:,} times while its errors were falling, as they do at the "
            "end of a warm-up, so one restart can set off the next; "
            "streamrules.Watched(model, detector, restart=True) avoids that"
        )

    def _wrapped(self, update: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(update)
        def heard(detector: Any, *values: Any, **named: Any) -> Any:
            result = update(detector, *values, **named)
            if listener() is self:
                self._has_heard = True
                if self._retrainer is not None and detector is self._retrainer.drift_detector:
                    self._follow_errors(values[0], detector.drift_detected)
                if detector.drift_detected:
                    self.hear(detector)
            return result

        return heard

    def _follow_errors(self, error: bool, is_restart: bool) -> None:
        self._errors.append(error)
        if is_restart:
            errors = list(self._errors)
            self._needless_restarts += fmean(errors[-RECENT:]) < fmean(errors)
            self._errors.clear()


def _subclasses(kind: Any) -> Iterator[Any]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _detects_drift(learner: object, detector: object) -> bool:
    """Tell whether a learner holds a detector, other than for warnings or within another one."""
    queue, seen = deque([learner]), {id(learner)}
    while queue:
        if (part := queue.popleft()) is detector:
            return True
        fresh = {id(member): member for member in _held_by(part) if id(member) not in seen}
        seen.update(fresh)
        queue.extend(fresh.values())
    return False


def _held_by(part: object) -> list[object]:
    """Return the objects that a part of a learner refers to, but for its warning detectors."""
    if issubclass(type(part), (*_DETECTORS, type, types.ModuleType)):
        return []
    named = dict(getattr(part, "__dict__", {}))
    named |= {name: getattr(part, name, None) for name in getattr(type(part), "__slots__", ())}
    items: Any = part.values() if isinstance(part, dict) else ()
    items = part if isinstance(part, list | tuple | set | deque) else items
    return [*items, *(member for name, member in named.items() if "warning" not in str(name))]
