"""Hearing the alarms of River's drift detectors, wherever a learner keeps them.

River has no callback, so the detector classes' `update` is wrapped while a learner is taught, and
is then put back. Watching the instances would not do: forests and adaptive trees make and drop
detectors as they learn, and to find the new ones would take a walk of the model at every row.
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

    def __init__(self, learner: object) -> None:
        self._learner, self.row = learner, 0
        self.alarms: list[int] | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Hear every detector that this thread updates during the block."""
        with _WRAPPING, contextlib.ExitStack() as stack:
            for kind in {subclass for root in _DETECTORS for subclass in _subclasses(root)}:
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
