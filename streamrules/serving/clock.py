"""Telling the time in a way that one wrong clock, or one mistyped year, cannot upset."""

import time
from collections.abc import Callable
from typing import Any

DAY = 86_400
LEAP = 180 * DAY
_ROWS_TO_CONFIRM = 25
_ROWS_REMEMBERED = 1000
_SLACK = 3600


def _elapsed() -> float:
    """Linux has a clock that cannot be set, and that runs on while the machine sleeps."""
    boot_clock = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_clock is None else time.clock_gettime(boot_clock)


class SteadyClock:
    """The machine's clock, until that jumps ahead. Then it counts on from before the jump."""

    def __init__(self, wall: Callable[[], float] = time.time) -> None:
        self._wall, self._start, self.ahead = wall, wall() - _elapsed(), 0.0

    def __call__(self) -> float:
        now, elapsed = self._wall(), _elapsed()
        gap = now - self._start - elapsed
        self._start, self.ahead = (self._start, gap) if gap > _SLACK else (now - elapsed, 0.0)
        return now - self.ahead


class Doubts:
    """Believes a time that is half a year from the last only when many rows in a row agree.

    Times are in seconds. `latest` is the last that was believed.
    """

    def __init__(self, saved: dict[str, Any]) -> None:
        self.latest: float | None = saved.get("latest")
        self.jump: float | None = saved.get("jump")  # From there to a recent one that was not.
        self._in_a_row, self._since = saved.get("in_a_row", 0), saved.get("since", 0)

    def to_saved(self) -> dict[str, Any]:
        own = {"in_a_row": self._in_a_row, "since": self._since}
        return {"latest": self.latest, "jump": self.jump, **own}

    def is_near(self, seconds: float) -> bool:
        return self.latest is None or abs(seconds - self.latest) < LEAP

    def believes(self, seconds: float) -> bool:
        """Take note of a row's time."""
        if not self.is_near(seconds):
            jump = seconds - (self.latest or 0)
            agrees = self.jump is not None and abs(jump - self.jump) < LEAP
            self.jump, self._in_a_row, self._since = jump, self._in_a_row * agrees + 1, 0
            if self._in_a_row < _ROWS_TO_CONFIRM:
                return False
        self.latest, self._in_a_row, self._since = seconds, 0, self._since + 1
        if self._since > _ROWS_REMEMBERED:
            self.jump = None
        return True
