"""The real time, told so that a machine's wrong clock ends no delay early."""

import time
from collections.abc import Callable
from typing import NamedTuple

from streamrules.logs.slips import DAY as DAY

WEEK = 7 * DAY
HALF_A_YEAR = 180 * DAY
_SLACK = 3600


def elapsed() -> float:
    """Return seconds on a clock that cannot be set. On Linux it runs while the machine sleeps."""
    boot_clock = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_clock is None else time.clock_gettime(boot_clock)


class Reading(NamedTuple):
    """What a `SteadyClock` keeps from one start to the next. Times are in seconds."""

    last: float | None = None
    highest: float = 0.0
    had_jumped: bool = False
    lag: float = 0.0  # Delays run so far behind the clock,
    lag_until: float = 0.0  # until all those that had begun by then are over.


class SteadyClock:
    """The machine's clock, until that jumps. Then it counts on from before the jump.

    A start must believe the machine. So if its clock was in doubt at the stop, the time between the
    two counts towards no delay that had begun. `delay` is the length of one.
    """

    def __init__(
        self, wall: Callable[[], float], steady: Callable[[], float], saved: Reading, delay: float
    ) -> None:
        self._wall, self._steady, now = wall, steady, wall()
        self._start = now - steady()
        self.jump = 0.0  # The seconds by which the machine's clock is ahead.
        if saved.last is not None and (pause := now - saved.last) > 0:
            was_wrong = saved.had_jumped or saved.last < saved.highest - _SLACK
            if was_wrong or pause > HALF_A_YEAR:
                lag = pause + saved.lag * (saved.last < saved.lag_until)
                saved = saved._replace(lag=lag, lag_until=now + delay)
        self._saved = saved

    def __call__(self) -> float:
        now, steady = self._wall(), self._steady()
        gap = now - self._start - steady
        self.jump = gap if abs(gap) > _SLACK else 0.0
        if not self.jump:
            self._start = now - steady
        return now - self.jump

    def for_delays(self, now: float) -> float:
        """Return the time by which delays have run, when this clock shows `now`."""
        return now - self._saved.lag if now < self._saved.lag_until else now

    def reading(self) -> Reading:
        """Return what the next start must know."""
        now, saved = self(), self._saved
        self._saved = Reading(now, max(now, saved.highest), bool(self.jump), *saved[3:])
        return self._saved
