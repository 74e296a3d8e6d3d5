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
from streamrules.logs.history.state import Counted, History
from streamrules.logs.slips import LEAST_STEP, Pace
from streamrules.logs.timing import scale_of, times_of

if TYPE_CHECKING:
    from streamrules.rules import RuleSet

_MOST = 0.75
"""A history must have this share of the card's own stretch of time, and of its rows there."""
_LEEWAY = 0.02  # Of that stretch, for the gaps among a log's first rows.
_CLEARLY_LESS = 1 / 3
"""Below this share of what the fit saw, a lack is more than a change in trade."""
_FEW_ROWS = 30


class Needs(NamedTuple):
    """What a card asks of a history: enough for its features, and no class but its own.

    `known` has each history feature in use, with the share of the fitted rows that had a past for
    it, or 0 if that is not recorded. `period` is their first and last time, and `rarest` the share
    of their rarest class. If all the features are of one key, `depths` has each count's mean log.
    With `short_events`, tables of events may hold less than they did.
    """

    known: dict[FeatureName, float]
    period: tuple[str, ...] = ()
    classes: tuple[Label, ...] = ()
    n_labels: int = 0
    n_rows: int = 0
    rarest: float = 0.0
    depths: dict[FeatureName, float] | None = None
    short_events: bool = False

    @classmethod
    def of(cls, card: RuleSet, short_history: bool = False, new_classes: bool = False) -> Needs:
        """Return a card's needs, but for those that the options waive."""
        used = [name for name in card.features() if name in card.recipe.history_features]
        known = dict.fromkeys([] if short_history else used, 0.0)
        if not (population := card.population):
            return cls(known, short_events=short_history)
        depths = {}
        for spread in (spread for spread in population.spreads if spread.feature in known):
            name, values = spread.feature, np.array(spread.values, float)
            known[name] = float(_has_past(name, values) @ np.array(spread.shares))
            if _is_count(name):
                depths[name] = float(np.log1p(values) @ np.array(spread.shares))
        checks_labels = card.classes and any(map(_is_rate, used)) and not new_classes
        has_one_key = len({card.recipe.history_features[name] for name in used}) == 1
        return cls(
            known,
            population.period,
            card.classes,
            n_labels=population.rows if checks_labels else 0,
            n_rows=population.rows,
            rarest=min(population.class_shares) if card.classes[1:] else 0.0,
            depths=depths if has_one_key else None,
            short_events=short_history,
        )

    @property
    def outcomes(self) -> bool:
        """Whether the earlier rows must have their outcomes."""
        return any(map(_is_rate, self.known))


class HistoryTally:
    """Tallies the rows that a history counts, in order of time, to hold them against `Needs`.

    Its `_stretch` is the card's own period, or for a log that starts later, one as long.
    """

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self._scale: TimeScale | None = None
        self._first = self._last = self._longest_gap = 0.0
        self._period = self._stretch = 0.0, 0.0
        self._n_rows = self._n_in_stretch = 0
        self._n_known, self._n_known_in_stretch = Counter[FeatureName](), Counter[FeatureName]()
        self._depth_sums = dict.fromkeys(needs.depths or (), 0.0)
        self._rates: set[float] = set()  # Enough of them to tell whether they vary.
        self.has_outcomes = False

    def observe(self, block: Block, counted: Counted) -> None:
        """Take in some rows, with the features that they got."""
        if not len(block) or not self.needs.known:
            return
        self._scale, times = scale_of(block), times_of(block).astype(float)
        if not self._n_rows:
            self._first = self._last = times[0]
            start, end = self._period = _times(self.needs.period, self._scale)
            self._stretch = max(start, times[0]), max(end, times[0] + end - start)
        self._longest_gap = max(self._longest_gap, np.diff(times, prepend=self._last).max())
        self._last, self._n_rows = times[-1], self._n_rows + len(block)
        inside = (self._stretch[0] <= times) & (times <= self._stretch[1])
        self._n_in_stretch += int(inside.sum())
        for name in self.needs.known.keys() & counted.keys():
            cells = counted[name][inside]
            self._n_known[name] += int(_has_past(name, counted[name]).sum())
            self._n_known_in_stretch[name] += int(_has_past(name, cells).sum())
            if name in self._depth_sums:
                self._depth_sums[name] += np.nansum(np.log1p(cells))
            if _is_rate(name) and len(self._rates) < 2:
                self._rates.update(np.unique(cells[~np.isnan(cells)])[:2].tolist())

    def check(self, goes_on: bool = False) -> None:
        """Refuse clearly less history than is needed. If the log `goes_on`, this is its past."""
        if (self._n_rows or goes_on) and self.needs.known and (lack := self._lack(goes_on)):
            raise self._refusal(lack)

    def check_past_is_recent(self, time: float) -> None:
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
            return f"no row has an outcome, as {option('outcomes')} would give them"
        covered, (start, end) = self._last - self._first, self._period
        if self._scale.seconds(self._longest_gap) > LEAST_STEP:  # A weekend is no hole.
            covered -= self._longest_gap
        # The first rows of the card's own log had no more history than they have now.
        needed = end - start if goes_on else min(end, self._last) - start
        if covered < _MOST * needed - _LEEWAY * (end - start):
            return (
                f"it was counted over the rows from {' to '.join(self.needs.period)} in the fit, "
                f"and these cover {covered / (end - start):.0%} as much time"
            )
        for name, share in self.needs.known.items() if covered >= (end - start) / 2 else ():
            usual = share * self._n_rows
            if usual >= _FEW_ROWS and self._n_known.get(name, usual) < _CLEARLY_LESS * usual:
                now = self._n_known[name] / self._n_rows
                return f"{name!r} had a past for {share:.0%} of the fitted rows, and {now:.0%} here"
        return self._lack_of_rows() if end > start else None

    def _lack_of_rows(self) -> str | None:
        """Say if the rows are a selection from their stretch of time."""
        (start, end), n_rows = self._period, self._n_in_stretch
        leeway = _LEEWAY * (end - start)
        is_fitted_log = self._first <= start + leeway
        if is_fitted_log and self._last < end - leeway:  # A log's first rows may come at any pace.
            return None
        if len(self._rates) == 1 and n_rows * self.needs.rarest >= _FEW_ROWS:
            return "the outcomes are all of one class"
        usual = self.needs.n_rows * min((self._last - self._stretch[0]) / (end - start), 1)
        if n_rows >= (_MOST if is_fitted_log else _CLEARLY_LESS) * usual:
            return None
        if self.needs.depths is not None and self._has_whole_keys(n_rows / usual):
            return None
        return f"these are {n_rows / usual:.0%} as many rows as the fit had in such a time"

    def _has_whole_keys(self, share_of_rows: float) -> bool:
        """Tell all the rows of some keys, which is right, from some rows of all keys.

        A count, and the odds of having a past, stay as they were in the one case, and fall with
        the share of rows in the other. The limit lies midway.
        """
        n_rows, limit = self._n_in_stretch, math.sqrt(share_of_rows)
        for name, n_known in self._n_known_in_stretch.items() if n_rows >= _FEW_ROWS else ():
            share, n_new = self.needs.known[name], n_rows - n_known
            if n_new >= _FEW_ROWS and n_known * (1 - share) < limit * share * n_new:
                return False
            depth = (self.needs.depths or {}).get(name)
            if depth and math.expm1(self._depth_sums[name] / n_rows) < limit * math.expm1(depth):
                return False
        return True


def is_beginning(part: History, whole: History) -> bool:
    """Tell whether a history may be of the first rows of another, and no selection from them."""
    if part.start != whole.start or whole.start is None or part.clock is None or not whole.clock:
        return False
    ends_early = part.clock < whole.clock - _LEEWAY * (whole.clock - whole.start)
    return ends_early or (part.clock < whole.clock and part.n_rows >= _MOST * whole.n_rows)


def _is_count(feature: FeatureName) -> bool:
    return not (_is_rate(feature) or str(feature).endswith("_days_since"))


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
