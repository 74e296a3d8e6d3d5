"""An event log of hotel bookings, whose outcomes come days or weeks later."""

from collections.abc import Iterator

import numpy as np

from generators.base import ROWS_PER_BLOCK, fixed_seed, random_for
from streamrules import arguments
from streamrules.data.block import Block, Categorical, Column, Stamps
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName
from streamrules.streams.stream import Stream

_START = np.datetime64("2025-01-01", "s").astype(np.int64)
_DAY = 86_400
_GAP = 600  # Seconds between bookings.
_LONGEST_LEAD = 21
_HABITS = 1.5
"""The standard deviation of the guests' own log odds of cancelling."""
_CHANNELS = ("direct", "agency", "website")


class Bookings(Stream):
    """A log of made-up bookings, one every ten minutes, of which about one in ten is cancelled.

    Each row has an id, a time, and the time of its outcome. A stay is known on the day of arrival,
    up to 21 days later, and a cancellation always before that. Cancelling is likelier with a long
    lead, a high price, no deposit, or an agency, and also comes in waves that last a day.

    Parameters
    ----------
    length
        The number of rows.
    guests
        If given, each booking is by one of so many guests, named in the feature `guest`. Some come
        often, and each has a habit of cancelling or not, which only their past can tell.
    seed
        The whole log depends on the seed alone.

    Examples
    --------
    >>> x, y = next(iter(Bookings(seed=1)))
    >>> list(x)
    ['lead_days', 'price', 'channel', 'deposit']
    """

    guests: int | None

    def __init__(
        self, *, length: int = 50_000, guests: int | None = None, seed: int | None = None
    ) -> None:
        self.length, self.seed = arguments.whole("length", length, 1, 10_000_000), seed
        self.guests = None if guests is None else arguments.whole("guests", guests, 1, 10_000_000)
        self._seed = fixed_seed(seed)
        super().__init__(n_samples=self.length, n_features=4 + bool(guests), n_classes=2)

    def blocks(self) -> Iterator[Block]:
        random = random_for(self._seed, "bookings")
        waves = random_for(self._seed, "waves").normal(0, 0.8, self.length * _GAP // _DAY + 1)
        visits = random_for(self._seed, "guests")
        habits = visits.normal(0, _HABITS, self.guests or 0)
        for start in range(0, self.length, ROWS_PER_BLOCK):
            rows = np.arange(start, min(start + ROWS_PER_BLOCK, self.length))
            size = len(rows)
            elapsed = rows * _GAP + random.integers(_GAP, size=size)
            lead = random.integers(1, _LONGEST_LEAD + 1, size)
            price = random.lognormal(4.7, 0.35, size).round()
            channel = random.integers(3, size=size)
            deposit = random.random(size) < 0.3
            score = 0.09 * lead + 0.7 * (price > 150) + 0.9 * (channel == 1) - 2 * deposit - 3.7
            guests = (len(habits) * visits.random(size) ** 2).astype(np.int64)
            score += habits[guests] - _HABITS / 3 if self.guests else 0
            cancelled = random.logistic(size=size) < score + waves[elapsed // _DAY]
            wait = lead * _DAY * np.where(cancelled, random.random(size) ** 2, 1)
            columns: dict[FeatureName, Column] = {
                "lead_days": lead,
                "price": price,
                "channel": Categorical(channel, _CHANNELS),
                "deposit": Categorical(deposit.astype(np.int64), ("no", "yes")),
            }
            if self.guests:
                numbers, codes = np.unique(guests, return_inverse=True)
                columns["guest"] = Categorical(codes, tuple(f"G{n + 1}" for n in numbers.tolist()))
            labels = Categorical(cancelled.astype(np.int64), ("stayed", "cancelled"))
            times = (_START + elapsed) * 10**9
            label_times = times + wait.astype(np.int64) * 10**9
            cells = times.view("M8[ns]")
            stamps = Stamps(rows + 1, "row", rows + 1, cells, times, label_times, TimeScale(True))
            yield Block(columns, labels, stamps=stamps)
