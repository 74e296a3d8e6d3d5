"""Hearing the alarms of River's drift detectors, wherever a learner keeps them.

Forests and adaptive trees make and drop detectors as they learn, and River has no callback. So the
detectors' `update` is wrapped for as long as a learner is taught, and is then put back.
"""

import contextlib
import functools
import threading
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from river import base

_DETECTORS = (base.DriftDetector, base.BinaryDriftDetector)
_WRAPPING = threading.RLock()


class Listener:
    """Notes the `row` at each alarm of a learner. `alarms` is None until a detector is heard."""

    def __init__(self, learner: Any) -> None:
        self._learner, self.row = learner, 0
        self.alarms: list[int] | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with _WRAPPING, contextlib.ExitStack() as stack:
            for kind in {own for root in _DETECTORS for own in _subclasses(root)}:
                if update := vars(kind).get("update"):
                    with contextlib.suppress(TypeError):  # A compiled class cannot be changed.
                        kind.update = self._wrapped(update)
                        stack.callback(setattr, kind, "update", update)
            yield

    def _wrapped(self, update: Callable[..., Any]) -> Callable[..., Any]:
        thread = threading.get_ident()

        @functools.wraps(update)
        def heard(detector: Any, *values: Any, **named: Any) -> Any:
            result = update(detector, *values, **named)
            if threading.get_ident() == thread:
                self._note(detector)
            return result

        return heard

    def _note(self, detector: Any) -> None:
        if self.alarms is None:
            self.alarms = []
        is_new = detector.drift_detected and self.row not in self.alarms[-1:]
        if is_new and _detects_drift(self._learner, detector):
            self.alarms.append(self.row)


def _subclasses(kind: Any) -> Iterator[Any]:
    for own in kind.__subclasses__():
        yield own
        yield from _subclasses(own)


def _detects_drift(learner: Any, detector: Any) -> bool:
    """Tell whether a learner holds a detector, other than for warnings or within another one."""
    queue, seen = deque([learner]), {id(learner)}
    while queue:
        if (part := queue.popleft()) is detector:
            return True
        fresh = {id(own): own for own in _held_by(part) if id(own) not in seen}
        seen.update(fresh)
        queue.extend(fresh.values())
    return False


def _held_by(part: Any) -> list[Any]:
    if issubclass(type(part), (*_DETECTORS, type, types.ModuleType)):
        return []
    named = dict(getattr(part, "__dict__", {}))
    named |= {name: getattr(part, name, None) for name in getattr(type(part), "__slots__", ())}
    items: Any = part.values() if isinstance(part, dict) else ()
    items = part if isinstance(part, list | tuple | set | deque) else items
    return [*items, *(own for name, own in named.items() if "warning" not in str(name))]
