"""The order lines of a made-up shop, as a table of events."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from generators.base import ROWS_PER_BLOCK, fixed_seed, random_for
from streamrules import arguments
from streamrules.data.block import Block, Categorical, Column, Stamps
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName
from streamrules.streams.stream import Stream

if TYPE_CHECKING:
    import pandas as pd

_START = np.datetime64("2024-01-01", "s").astype(np.int64)
_DAY, _OPENS, _HOURS = 86_400, 8 * 3600, 12 * 3600
_DEPARTMENTS = ("food", "home", "garden", "toys")
_PRICES = np.array([6.0, 18.0, 30.0, 14.0])
_LEAVING, _LEAVING_AFTER_REFUND = 0.02, 0.35
"""The chances that an order is a customer's last."""


class Shop(Stream):
    """Made-up order lines, with a `time`, a `customer`, a `kind`, a `department` and an `amount`.

    Each customer joins at some time and orders at a pace of their own, until they leave. That is
    likelier after a refund. The lines have no labels: `snapshots` makes rows to decide about.

    Parameters
    ----------
    customers, days
        How many customers there are, and for how long from the start of 2024 the shop is open.
    seed
        The whole table depends on the seed alone.

    Examples
    --------
    >>> list(Shop(customers=50, seed=1).to_frame())
    ['time', 'customer', 'kind', 'department', 'amount']
    """

    lacks_target = True

    def __init__(self, *, customers: int = 2000, days: int = 730, seed: int | None = None) -> None:
        self.customers = arguments.whole("customers", customers, 1, 1_000_000)
        self.days, self.seed = arguments.whole("days", days, 1, 3650), seed
        self._seed = fixed_seed(seed)
        super().__init__(n_features=4)

    def blocks(self) -> Iterator[Block]:
        random = random_for(self._seed, "shop")
        customers, times, is_refund = self._orders(random)
        order = times.argsort(kind="stable")
        for start in range(0, len(order), ROWS_PER_BLOCK):
            part = order[start : start + ROWS_PER_BLOCK]
            lines = np.repeat(part, np.where(is_refund[part], 1, 1 + random.poisson(2, len(part))))
            departments = random.choice(len(_PRICES), len(lines), p=[0.5, 0.25, 0.1, 0.15])
            amounts = _PRICES[departments] * random.lognormal(0, 0.5, len(lines))
            columns: dict[FeatureName, Column] = {
                "customer": customers[lines] + 1,
                "kind": Categorical(is_refund[lines].astype(np.int64), ("purchase", "refund")),
                "department": Categorical(departments, _DEPARTMENTS),
                "amount": np.where(is_refund[lines], -amounts, amounts).round(2),
            }
            at = (_START + times[lines]) * 10**9
            stamps = Stamps(lines + 1, "row", None, at.view("M8[ns]"), at, None, TimeScale(True))
            yield Block(columns, Categorical.missing(len(lines)), stamps=stamps)

    def to_frame(self) -> "pd.DataFrame":
        """Return the table of events."""
        import pandas as pd

        from streamrules.readers.writing import frames_of

        return pd.concat(frames_of(self), ignore_index=True)

    def _orders(self, random: np.random.Generator) -> list[np.ndarray]:
        """Return each order's or refund's customer and time, and whether it is a refund."""
        gaps = random.lognormal(3.4, 0.7, self.customers)  # The mean days between orders.
        fussiness = random.beta(1, 9, self.customers)
        staying = np.arange(self.customers)
        days, parts = random.uniform(-0.5, 1, self.customers).clip(0) * self.days, []
        days += random.uniform(0, np.minimum(gaps, self.days - days))
        while len(staying):
            times = days.astype(np.int64) * _DAY + _OPENS + random.integers(_HOURS, size=len(days))
            returns = random.random(len(days)) < fussiness[staying]
            parts.append((staying, times, np.zeros(len(days), np.bool_)))
            refunded = returns & (days + 3 < self.days)
            parts.append((staying[refunded], times[refunded] + 3 * _DAY, refunded[refunded]))
            days = days + 1 + random.gamma(2, gaps[staying] / 2)
            leaves = random.random(len(days)) < np.where(returns, _LEAVING_AFTER_REFUND, _LEAVING)
            goes_on = ~leaves & (days < self.days)
            staying, days = staying[goes_on], days[goes_on]
        return list(map(np.concatenate, zip(*parts, strict=True)))
