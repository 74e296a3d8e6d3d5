"""Noticing labels that are sorted by class, or that arrive sooner for one class than another."""

import numpy as np
import pandas as pd

from streamrules.data.block import Events
from streamrules.data.durations import spelled
from streamrules.data.times import TimeScale
from streamrules.data.values import Label
from streamrules.errors import option
from streamrules.jit.arrays import Floats, Ints, enlarged
from streamrules.logs.timing import Times
from streamrules.measures.findings import Finding

_SAMPLE = 50_000
_LEAST_GAP = 0.05
"""How far from a half the chance must be that one class waits longer than the others."""
_LEAST_DEVIATIONS = 4.0
_LONG_RUNS = 50
"""Labels are in runs if a shuffle would make them change this many times as often."""


class ClassOrder:
    """Counts how often the label changes from one row to the next."""

    def __init__(self) -> None:
        self.timed = False
        self._counts = np.zeros(0)
        self._changes = 0
        self._last = -1
        self._has_gaps = False

    def observe(self, codes: Ints, n_classes: int) -> None:
        """Take in the classes of the next rows, with -1 for no label."""
        if codes.min() < 0:
            self._has_gaps = True
            codes = codes[codes >= 0]
        if len(codes):
            self._changes += self._last not in (-1, codes[0])
            self._changes += int(np.count_nonzero(codes[1:] != codes[:-1]))
            self._counts = enlarged(self._counts, (n_classes,))
            self._counts += np.bincount(codes, minlength=n_classes)
            self._last = codes[-1]

    def finding(self) -> Finding | None:
        """Say if the labels are all of one class, sorted, or in long runs."""
        rows, n_classes = self._counts.sum(), np.count_nonzero(self._counts)
        if n_classes == 1 and self._has_gaps:
            text = (
                "every label is of one class, so the scores say nothing; if an empty label means "
                f"the other class, name that with {option('otherwise')}"
            )
            return Finding("label_order", None, text)
        if_shuffled = rows - (self._counts**2).sum() / max(rows, 1)
        is_sorted = self._changes < n_classes
        if not 0 < self._changes * (8 if is_sorted else _LONG_RUNS) <= if_shuffled:
            return None
        remedy = f"if the order means nothing, read the file with {option('shuffle', True)}"
        if self.timed:
            remedy = f"check that {option('delay')} is as long as a label really takes"
        text = (
            f"the rows {'are sorted by class' if is_sorted else 'come in long runs of one class'}: "
            f"in {rows:,.0f} rows the label changes only {self._changes:,} "
            f"time{'s' * (self._changes > 1)}. Repeating the latest label then scores well, and "
            f"the final model may be useless; {remedy}"
        )
        return Finding("label_order", None, text)


class OutcomeOrder:
    """Keeps an even sample of how long labels wait, to see whether that depends on the class."""

    def __init__(self) -> None:
        self._sample = np.zeros((0, 4))  # class, waits until it is due and known, time so far
        self._stride = 1
        self._rows = 0
        self._first = self._last = 0.0  # times
        self._scale: TimeScale | None = None

    def observe(self, codes: Ints, events: Events, due_times: Times | None) -> None:
        """Take in the classes of some rows that have times and label times."""
        times, label_times = events.times, events.label_times
        assert times is not None and label_times is not None and due_times is not None
        if not self._rows:
            self._first = times[0]
        self._scale, self._last = events.scale, times[-1]
        rows = np.arange(-self._rows % self._stride, len(codes), self._stride)
        rows = rows[codes[rows] >= 0]
        self._rows += len(codes)
        waits = [ends[rows] - times[rows] for ends in (due_times, label_times)]
        added = np.column_stack([codes[rows], *waits, times[rows] - self._first])
        self._sample = np.vstack([self._sample, added])
        if len(self._sample) > 2 * _SAMPLE:
            self._sample = self._sample[::2]
            self._stride *= 2

    def finding(
        self, classes: list[Label], delay_in_rows: int, learns: bool = True
    ) -> Finding | None:
        """Say if one class's labels come sooner than another's, for a run or a validation."""
        if (scale := self._scale) is None or not len(self._sample):
            return None
        codes, until_due, until_known, elapsed = self._sample.T
        row_gap = (self._last - self._first) / self._rows
        # Labels that all come before the next row, or within a delay in rows, keep their order.
        waits = np.maximum(until_due, row_gap * max(delay_in_rows, 1))
        if (extremes := _quickest_and_slowest(waits, codes)) is None:
            return None
        has_unit = bool(scale.dates or scale.unit)
        early, late = (
            spelled(scale.seconds(wait), 1) if has_unit else f"{wait:.3g}"
            for wait in (until_known[codes == code].mean() for code in extremes)
        )
        quickest, slowest = (classes[code] for code in extremes)
        enough = np.quantile(until_known, 0.99)
        delay = option("delay", spelled(scale.seconds(enough)) if has_unit else None)
        share = (elapsed < enough if learns else elapsed.max() - elapsed < enough).mean()
        harm = "be asked before any label is due" if learns else "be too recent to judge by"
        text = (
            f"labels arrive in order of outcome: {quickest!r} after {early} on average, "
            f"and {slowest!r} after {late}, so the latest labels are never a fair sample. "
            f"To mend that, say {delay}, though {share:.0%} of these rows would then {harm}; or "
            f"give a {option('label_time')} at which either outcome would be known, such as the "
            "end of a term"
        )
        return Finding("label_order", None, text)


def _quickest_and_slowest(waits: Floats, codes: Floats) -> list[int] | None:
    """Return two classes, if any class clearly waits more or less than the rest."""
    ranks = pd.Series(waits).rank().groupby(codes).agg(["mean", "count"])
    n_rows, n_class = len(waits), ranks["count"]
    n_rest = n_rows - n_class
    gaps = ((ranks["mean"] - (n_rows + 1) / 2) / n_rest).abs()  # Mann and Whitney's U, less a half.
    is_clear = gaps > _LEAST_DEVIATIONS * np.sqrt((n_rows + 1) / (12 * n_class * n_rest))
    if not (gaps[is_clear] > _LEAST_GAP).any():
        return None
    return ranks["mean"].sort_values().index[[0, -1]].astype(int).tolist()
