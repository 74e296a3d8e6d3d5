"""Noticing when Numba compiles: a message for the user, and a stopwatch that leaves it out."""

import contextlib
import logging
import time
from collections.abc import Iterator

from numba.core import event


class _Announcer(event.Listener):  # type: ignore[misc]
    """Logs one line when Numba first compiles."""

    announced = False

    def on_start(self, _: object) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            logging.getLogger("streamrules").warning(
                "Compiling for first use. This takes some seconds; later runs reuse the result."
            )

    def on_end(self, _: object) -> None:
        pass


def announcing() -> contextlib.AbstractContextManager[None]:
    """Log one line, once per process, if anything is compiled inside the block."""
    return event.install_listener("numba:compile", _Announcer())  # type: ignore[no-any-return]


class Stopwatch(event.Listener):  # type: ignore[misc]
    """A clock that stands still while Numba compiles or loads a kernel."""

    def __init__(self) -> None:
        self._depth = 0
        self._lost = 0.0

    def on_start(self, _: object) -> None:
        if self._depth == 0:
            self._lost -= time.perf_counter()
        self._depth += 1

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._lost += time.perf_counter()

    def now(self) -> float:
        """Return the time in seconds, less all that was spent standing still."""
        return time.perf_counter() - self._lost

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Stand still during the block."""
        self.on_start(None)
        yield
        self.on_end(None)

    @contextlib.contextmanager
    def running(self) -> Iterator["Stopwatch"]:
        """Listen to Numba during the block."""
        with announcing(), event.install_listener("numba:compiler_lock", self):
            yield self
