"""How much history a card was fitted with, and whether the rows that it is given hold as much."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamrules.data.block import Block
from streamrules.data.meaning import MissingCodes
from streamrules.data.times import TimeScale, rounded_duration
from streamrules.data.values import FeatureName, Label
from streamrules.errors import InputError, listing, option
from streamrules.jit.arrays import Flags, Floats
from streamrules.logs.history.state import Counted
from streamrules.logs.slips import Pace
from streamrules.logs.timing import scale_of, times_of

if TYPE_CHECKING:
    from streamrules.rules import RuleSet

_LEAST_SPAN = 0.75
"""The share of the card's own stretch of time that a history must cover."""
_LEEWAY = 0.02  # Of that stretch, for the gaps among a log's first rows.
_LEAST_KNOWN = 1 / 3
"""A feature must find a past for this share of the rows for which it did in the fit."""
_FEW_ROWS = 30


class Needs(NamedTuple):
    """What a card asks of a history: enough for its features, and no class but its own.

    `known` has each history feature in use, with the share of the fitted rows that had a past for
    it, or 0 if that is not recorded. `period` is their first and last time.
    """

    known: dict[FeatureName, float]
    period: tuple[str, ...] = ()
    classes: tuple[Label, ...] = ()
    n_labels: int = 0

    @classmethod
    def of(cls, card: RuleSet, short_history: bool = False, new_classes: bool = False) -> Needs:
        """Return a card's needs, but for those that the options waive."""
        used = [name for name in card.features() if name in card.recipe.history_features]
        known = dict.fromkeys([] if short_history else used, 0.0)
        if not (population := card.population):
            return cls(known)
        for spread in (spread for spread in population.spreads if spread.feature in known):
            has_past = _has_past(spread.feature, np.array(spread.values, float))
            known[spread.feature] = float(has_past @ np.array(spread.shares))
        checks_labels = card.classes and any(map(_is_rate, used)) and not new_classes
        return cls(known, population.period, card.classes, population.rows if checks_labels else 0)

    @property
    def outcomes(self) -> bool:
        """Whether the earlier rows must have their outcomes."""
        return any(map(_is_rate, self.known))


class HistoryTally:
    """Tallies the rows that a history counts, in order of time, to hold them against `Needs`."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self._scale: TimeScale | None = None
        self._first, self._last, self._longest_gap = math.inf, -math.inf, 0.0
        self._n_rows = 0
        self._n_known = Counter[FeatureName]()
        self.has_outcomes = False

    def observe(self, block: Block, counted: Counted) -> None:
        """Take in some rows, with the features that they got."""
        if not len(block) or not self.needs.known:
            return
        self._scale, times = scale_of(block), times_of(block).astype(float)
        gaps = np.diff(times, prepend=self._last if self._n_rows else times[0])
        self._first, self._last = min(self._first, times[0]), times[-1]
        self._longest_gap = max(self._longest_gap, gaps.max())
        self._n_rows += len(block)
        for name in self.needs.known.keys() & counted.keys():
            self._n_known[name] += int(_has_past(name, counted[name]).sum())

    def check(self, goes_on: bool = False) -> None:
        """Refuse clearly less history than is needed. If the log `goes_on`, this is its past."""
        if (self._n_rows or goes_on) and self.needs.known and (lack := self._lack(goes_on)):
            raise self._refusal(lack)

    def check_sequel(self, time: float) -> None:
        """Refuse a past, which is all the rows so far, that ends long before a log starts."""
        if self._scale is None:
            return
        pace = Pace(longest_gap=self._scale.seconds(self._longest_gap))
        if (gap := self._scale.seconds(time - self._last)) > pace.longest_step:
            raise self._refusal(f"the past ends {rounded_duration(gap)} before the first row")

    def _refusal(self, lack: str) -> InputError:
        return InputError(
            f"the history is too short for {listing(self.needs.known)}: {lack}; give all the "
            f"earlier rows and their outcomes with {option('past')}, or if there are no "
            f"others, say {option('short_history', True)}"
        )

    def _lack(self, goes_on: bool) -> str | None:
        if self._scale is None:
            return "there are no earlier rows"
        if self.needs.outcomes and not self.has_outcomes:
            return "no row has an outcome"
        covered = self._last - self._first - self._longest_gap
        start, end = _times(self.needs.period, self._scale)
        # The first rows of the card's own log had no more history than they have now.
        needed = end - start if goes_on else min(end, self._last) - start
        if covered < _LEAST_SPAN * needed - _LEEWAY * (end - start):
            return (
                f"it was counted over the rows from {' to '.join(self.needs.period)} in the fit, "
                f"and these cover {covered / (end - start):.0%} as much time"
            )
        for name, share in self.needs.known.items() if covered >= (end - start) / 2 else ():
            usual = share * self._n_rows
            if usual >= _FEW_ROWS and self._n_known.get(name, usual) < _LEAST_KNOWN * usual:
                now = self._n_known[name] / self._n_rows
                return f"{name!r} had a past for {share:.0%} of the fitted rows, and {now:.0%} here"
        return None


def _is_rate(feature: FeatureName) -> bool:
    return str(feature).rsplit("_", 2)[1] == "rate"


def _has_past(feature: FeatureName, cells: Floats) -> Flags:
    """Tell where a feature found something. For a new key a count is 0, and a rate is missing."""
    return ~np.isnan(cells) if _is_rate(feature) else cells > 0


def _times(period: tuple[str, ...], scale: TimeScale) -> tuple[float, float]:
    """Read a period on a log's scale. One that is unknown, or on another scale, has no length."""
    from streamrules.logs.times import TimeReader  # It needs pandas, which is slow to load.

    reader = TimeReader("period", None, MissingCodes())
    times = list(map(reader.read_one, period))
    return (times[0], times[-1]) if reader.scale and reader.scale.dates == scale.dates else (0, 0)
