"""Telling the time in a way that one wrong clock, or one mistyped year, cannot upset."""

import math
import time
from collections.abc import Callable
from typing import Any

from streamrules.logs.slips import DAY as DAY
from streamrules.logs.slips import Pace

WEEK = 7 * DAY
LEAP = 180 * DAY
_ROWS_TO_CONFIRM = 25
_ROWS_REMEMBERED = 1000
_SLACK = 3600


def _elapsed() -> float:
    """Return seconds on a clock that cannot be set. On Linux it runs while the machine sleeps."""
    boot_clock = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_clock is None else time.clock_gettime(boot_clock)


class SteadyClock:
    """The machine's clock, until that jumps ahead. Then it counts on from before the jump."""

    def __init__(self, wall: Callable[[], float] = time.time) -> None:
        self._wall, self._start = wall, wall() - _elapsed()
        self.ahead = 0.0  # The seconds by which the machine's clock has jumped.

    def __call__(self) -> float:
        now, elapsed = self._wall(), _elapsed()
        gap = now - self._start - elapsed
        self.ahead = gap if gap > _SLACK else 0.0
        if not self.ahead:
            self._start = now - elapsed
        return now - self.ahead


class Doubts:
    """Believes a time that is half a year from the last only when many rows in a row agree.

    A shorter step ahead is believed at once, since a log may have such a gap, but the next rows can
    take it back. Times are in seconds. `latest` is the last that was believed. `pace` is that of
    the rows that `StepLimit` has let through, the latest of which `came` at that real time.
    """

    def __init__(self, saved: dict[str, Any]) -> None:
        self.latest: float | None = saved.get("latest")
        self.jump: float | None = saved.get("jump")  # The latest step that was not believed.
        self._in_a_row, self._since = saved.get("in_a_row", 0), saved.get("since", 0)
        self._step: list[float] | None = saved.get("step")  # Where it began, and the rows since.
        self.pace, self.came = Pace(*saved.get("pace", ())), saved.get("came", math.inf)

    def to_saved(self) -> dict[str, Any]:
        """Return its state as JSON, which the constructor takes."""
        counts = {"in_a_row": self._in_a_row, "since": self._since, "step": self._step}
        pace = {"pace": list(self.pace), "came": self.came} if self.pace != Pace() else {}
        return {"latest": self.latest, "jump": self.jump, **counts, **pace}

    def take_up(self, pace: Pace, came: float) -> None:
        """Allow for the rows of a model or a past, the latest of which came at this real time."""
        if pace.latest > self.pace.latest:
            self.came = came
        self.pace = self.pace.merged(pace)

    def takes_back(self, seconds: float) -> bool:
        """Go back if a row's time shows that a recent long step was a mistake. Tell if it did."""
        if self._step is None or self.latest is None:
            return False
        length = self.latest - self._step[0]
        if abs(seconds - self._step[0]) >= length / 2:
            return False
        self.latest, self.jump = seconds, length
        self._since, self._step = 0, None
        return True

    def believes(self, seconds: float, is_checked: bool) -> bool:
        """Take note of a row's time, and tell whether it may move the clock. A checked one may."""
        if self.latest is not None and abs(seconds - self.latest) >= LEAP and not is_checked:
            jump = seconds - self.latest
            agrees = self.jump is not None and abs(jump - self.jump) < LEAP
            self._in_a_row = self._in_a_row + 1 if agrees else 1
            self.jump, self._since = jump, 0
            if self._in_a_row < _ROWS_TO_CONFIRM:
                return False
        if self.latest is not None and WEEK < seconds - self.latest < LEAP:
            self._step = [self.latest, 1]
        elif step := self._step:
            self._step = [step[0], step[1] + 1] if step[1] < _ROWS_TO_CONFIRM else None
        self.latest, self._in_a_row = seconds, 0
        self._since += 1
        if self._since > _ROWS_REMEMBERED:
            self.jump = None
        return True
