"""Telling the time in a way that one wrong clock, or one mistyped year, cannot upset."""

import time
from collections.abc import Callable
from typing import Any

DAY = 86_400
WEEK = 7 * DAY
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

    A shorter step ahead is believed at once, since a log may have such a gap, but the next rows can
    take it back. Times are in seconds. `latest` is the last that was believed.
    """

    def __init__(self, saved: dict[str, Any]) -> None:
        self.latest: float | None = saved.get("latest")
        self.jump: float | None = saved.get("jump")  # From there to a recent one that was not.
        self._in_a_row, self._since = saved.get("in_a_row", 0), saved.get("since", 0)
        self._step: list[float] | None = saved.get("step")  # Where it began, and the rows since.

    def to_saved(self) -> dict[str, Any]:
        own = {"in_a_row": self._in_a_row, "since": self._since, "step": self._step}
        return {"latest": self.latest, "jump": self.jump, **own}

    def is_near(self, seconds: float) -> bool:
        return self.latest is None or abs(seconds - self.latest) < LEAP

    def takes_back(self, seconds: float) -> bool:
        """Go back if a row's time shows that a recent long step was a mistake."""
        if self._step is None or self.latest is None:
            return False
        if abs(seconds - self._step[0]) >= (length := self.latest - self._step[0]) / 2:
            return False
        self.latest, self.jump, self._since, self._step = seconds, length, 0, None
        return True

    def believes(self, seconds: float) -> bool:
        """Take note of a row's time."""
        if not self.is_near(seconds):
            jump = seconds - (self.latest or 0)
            agrees = self.jump is not None and abs(jump - self.jump) < LEAP
            self.jump, self._in_a_row, self._since = jump, self._in_a_row * agrees + 1, 0
            if self._in_a_row < _ROWS_TO_CONFIRM:
                return False
        if self.latest is not None and WEEK < seconds - self.latest < LEAP:
            self._step = [self.latest, 1]
        elif step := self._step:
            self._step = [step[0], step[1] + 1] if step[1] < _ROWS_TO_CONFIRM else None
        self.latest, self._in_a_row, self._since = seconds, 0, self._since + 1
        if self._since > _ROWS_REMEMBERED:
            self.jump = None
        return True
