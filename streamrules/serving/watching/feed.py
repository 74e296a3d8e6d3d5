"""When rows and outcomes came, and whether the outcomes have stopped."""

from dataclasses import dataclass

from streamrules.serving.clock import DAY

_LONG_WEEKEND, _FIRST_WAIT = 4 * DAY, 30 * DAY
_LEAST_MISSED = 10
_USUAL_RATE = 0.1


@dataclass
class Feed:
    """Times are in seconds on the rows' own clock. Those that end in `came` are real times."""

    first_row: float | None = None
    last_row: float | None = None
    last_outcome: float | None = None
    row_came: float | None = None
    outcome_came: float | None = None
    rows: int = 0
    received: int = 0
    rows_since: int = 0  # the last outcome
    longest_gap: float = 0.0

    def see_rows(self, count: int, first: float, last: float) -> None:
        self.first_row = first if self.first_row is None else self.first_row
        self.last_row, self.rows, self.rows_since = last, self.rows + count, self.rows_since + count

    def see_outcomes(self, count: int, now: float) -> None:
        if self.last_outcome is not None:
            self.longest_gap = max(self.longest_gap, now - self.last_outcome)
        self.last_outcome, self.received, self.rows_since = now, self.received + count, 0

    def silence(self, now: float, delay: float, assumes: bool, rate: float | None) -> float | None:
        """Return for how long no outcome has come, if that is too long.

        With `assumes`, only the rarer class is reported, at about this `rate`.
        """
        since = self.first_row if self.last_outcome is None else self.last_outcome
        if since is None:
            return None
        patience = max(
            2 * self.longest_gap, min(delay, _LONG_WEEKEND) if assumes else _LONG_WEEKEND
        )
        if self.last_outcome is None:
            patience = delay if assumes else delay + _LONG_WEEKEND if delay else _FIRST_WAIT
            share = (rate or _USUAL_RATE) if assumes else 1.0
        else:
            share = self.received / max(self.rows - self.rows_since, 1)
        is_silent = now - since > patience and self.rows_since * min(share, 1) >= _LEAST_MISSED
        return now - since if is_silent else None
