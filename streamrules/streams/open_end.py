"""Finding the end of a log at which outcomes were still coming in."""

import numpy as np
import pandas as pd

from streamrules.data.block import Block, Categorical
from streamrules.jit.arrays import Flags, Floats
from streamrules.logs.timing import Timing, scale_of, times_of
from streamrules.streams.sampling import Sample, Sampler

_SAMPLED_ROWS = 20_000
_OPEN, _WAIT = "\0open", "\0wait"  # No label or column of a user's has these names.
_MORE_OPEN = 0.1
"""The share of rows without an outcome rises by this much within a delay that is still open."""
_NEARLY_ALL = 0.98
_LEAST_GAP = 0.2
"""A class is quick if its mean wait is shorter by this share of the longest waits."""
_LEAST_DEVIATIONS = 4.0
_BINS = 32


class OpenEnd:
    """Tells from when the outcomes that are known are no fair sample, from a sample of the rows.

    That is so within the last delay if outcomes are lacking there. It is so within the longest
    wait if one class comes sooner than another, for a reason that no feature shows. If the waits
    are unknown, it is so from where outcomes begin to lack, if the rest have other classes there.
    """

    def __init__(self, timing: Timing, numeric: bool) -> None:
        self._timing, self._numeric = timing, numeric
        self._sampler = Sampler(_SAMPLED_ROWS, numeric=False)
        self._middle: float | None = None  # A numeric target has two classes, on either side.

    def observe(self, rows: Block, settled: Flags) -> None:
        """Take in the next rows, of which those that are `settled` have an outcome."""
        has_times = rows.stamps is not None and rows.stamps.times is not None
        if not has_times or self._timing.assumes_label or not len(rows):
            return
        due = self._timing.due_times(rows.stamps)
        self._timing = self._timing.on(scale_of(rows))
        labels = rows.labels
        if self._numeric and settled.any():
            targets = labels.mapped(labels.values, np.nan, float)
            self._middle = np.median(targets[settled]) if self._middle is None else self._middle
            labels = Categorical((targets > self._middle).astype(np.int64), (False, True))
        labels = Categorical(np.where(settled, labels.codes + 1, 0), (_OPEN, *labels.values))
        columns = {name: c for name, c in rows.columns.items() if not isinstance(c, Categorical)}
        waits = np.where(settled, 0 if due is None else due - times_of(rows), np.nan)
        self._sampler.add(Block({**columns, _WAIT: waits}, labels), times_of(rows))

    def start(self, end: float) -> float | None:
        """Return the last time before the open end of a log that is known up to `end`, if any."""
        if not (sample := self._sampler.sample()):
            return None
        waits = np.asarray(sample.block.columns[_WAIT], float)
        is_open = np.isnan(waits)
        if is_open.all() or not is_open.any():
            return None
        if not waits[~is_open].any():
            return _start_of_unfair_gaps(sample, is_open)
        longest = _longest_unfair_wait(sample, waits)
        start = end - (self._timing.span if longest is None else longest)
        shares = pd.Series(is_open * sample.stands_for).groupby(sample.places > start).sum()
        shares /= pd.Series(sample.stands_for).groupby(sample.places > start).sum()
        rise = shares.get(True, 0) - shares.get(False, 0)
        return start if rise > (_MORE_OPEN if longest is None else 0) else None


def _start_of_unfair_gaps(sample: Sample, is_open: Flags) -> float | None:
    """Return from when outcomes lack up to the end, if one class is plainly commoner there."""
    bins, weights = np.arange(len(is_open)) * _BINS // len(is_open), sample.stands_for
    shares = np.bincount(bins, is_open * weights) / np.bincount(bins, weights).clip(1)
    usual = np.median(shares[: _BINS // 4])
    is_late = bins > np.flatnonzero(shares <= usual + 1 - _NEARLY_ALL)[-1]
    early, late = (
        np.bincount(sample.classes[rows], weights[rows], sample.classes.max() + 1)
        for rows in (~is_late & ~is_open, is_late & ~is_open)
    )
    if not (early.any() and late.any()) or shares[-1] < usual + _MORE_OPEN:
        return None
    rates = (early + late) / (early + late).sum()
    luck = np.sqrt(rates * (1 - rates) * (1 / early.sum() + 1 / late.sum()))
    is_unfair = (late / late.sum() - early / early.sum() > _LEAST_DEVIATIONS * luck).any()
    return float(sample.places[~is_late][-1]) if is_unfair else None


def _longest_unfair_wait(sample: Sample, waits: Floats) -> float | None:
    """Return how long the slowest class may wait, if another is plainly quicker.

    A feature may say how long a row will wait, as the days until an appointment do. The known rows
    are then a fair sample of those that are like them, so only what it leaves unexplained counts.
    """
    settled = ~np.isnan(waits)
    classes, known = sample.classes[settled], pd.Series(waits[settled])
    if not (longest := float(known.groupby(classes).quantile(_NEARLY_ALL).max())):
        return None
    lateness = known.clip(upper=longest) / longest
    is_quick = pd.Series(classes == lateness.groupby(classes).mean().idxmin(), dtype=float)
    rows = pd.DataFrame({"late": lateness, "quick": is_quick})
    unexplained = rows - rows.mean()
    for column in (column for name, column in sample.block.columns.items() if name != _WAIT):
        bins = pd.Series(np.asarray(column)[settled]).rank(pct=True) * _BINS // 1
        rest = rows - rows.groupby(bins, dropna=False).transform("mean")
        unexplained = rest if rest.late.var() < unexplained.late.var() else unexplained
    # The gap between rows of one bin is the slope of what is left, by Frisch and Waugh's theorem.
    if not (spread := unexplained.quick @ unexplained.quick):
        return None
    gap = -(unexplained.late @ unexplained.quick) / spread
    luck = _LEAST_DEVIATIONS * unexplained.late.std() / np.sqrt(spread)
    return longest if gap > max(_LEAST_GAP, luck) else None
