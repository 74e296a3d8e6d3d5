"""Noticing two orders of labels that make a result mislead."""

from typing import Any

import numpy as np
import pandas as pd

from evaluators.findings import Finding
from streamrules.data.block import Events
from streamrules.data.durations import spelled
from streamrules.data.times import TimeScale
from streamrules.data.values import Label
from streamrules.errors import option
from streamrules.jit.arrays import Ints, enlarged

_SAMPLE = 50_000
_LEAST_GAP = 0.05
"""How far from a half the chance must be that one class waits longer than the others."""
_LEAST_DEVIATIONS = 4.0
_LONG_RUNS = 50
"""Labels are in runs if a shuffle would make them change this many times as often."""


class ClassOrder:
    """Counts how often the label changes from one row to the next."""

    def __init__(self) -> None:
        self._counts, self._changes, self._last = np.zeros(0), 0, -1
        self.timed = self._unlabelled = False

    def observe(self, codes: Ints, n_classes: int) -> None:
        if codes.min() < 0:
            codes, self._unlabelled = codes[codes >= 0], True
        if len(codes):
            self._changes += int(np.count_nonzero(codes[1:] != codes[:-1])) + (
                self._last not in (-1, codes[0])
            )
            self._counts = enlarged(self._counts, (n_classes,)) + np.bincount(
                codes, minlength=n_classes
            )
            self._last = codes[-1]

    def finding(self) -> Finding | None:
        return None if (text := self._text()) is None else Finding("label_order", None, text)

    def _text(self) -> str | None:
        rows = self._counts.sum()
        if np.count_nonzero(self._counts) == 1 and self._unlabelled:
            return (
                "every label is of one class, so the scores say nothing; if an empty label means "
                f"the other class, name that with {option('otherwise')}"
            )
        shuffled = rows - (self._counts**2).sum() / max(rows, 1)
        is_sorted = self._changes < np.count_nonzero(self._counts)
        if not 0 < self._changes * (8 if is_sorted else _LONG_RUNS) <= shuffled:
            return None
        remedy = f"if the order means nothing, read the file with {option('shuffle', True)}"
        return (
            f"the rows {'are sorted by class' if is_sorted else 'come in long runs of one class'}: "
            f"in {rows:,.0f} rows the label changes only {self._changes:,} "
            f"time{'s' * (self._changes > 1)}. Repeating the latest label then scores well, and "
            f"the final model may be useless; "
            + (
                f"check that {option('delay')} is as long as a label really takes"
                if self.timed
                else remedy
            )
        )


class OutcomeOrder:
    """Keeps an even sample of how long labels wait, to see whether that depends on the class."""

    def __init__(self) -> None:
        self._sample = np.zeros((0, 4))  # class, waits until it is due and known, time so far
        self._stride, self._rows = 1, 0
        self._first: Any = None
        self._scale: TimeScale | None = None

    def observe(self, codes: Ints, events: Events, due_times: Any) -> None:
        assert events.times is not None and events.label_times is not None
        self._scale, self._last = events.scale, events.times[-1]
        self._first = events.times[0] if self._first is None else self._first
        rows = np.arange(-self._rows % self._stride, len(codes), self._stride)
        rows, self._rows = rows[codes[rows] >= 0], self._rows + len(codes)
        waits = [ends[rows] - events.times[rows] for ends in (due_times, events.label_times)]
        self._sample = np.vstack(
            [self._sample, np.column_stack([codes[rows], *waits, events.times[rows] - self._first])]
        )
        if len(self._sample) > 2 * _SAMPLE:
            self._sample, self._stride = self._sample[::2], 2 * self._stride

    def finding(
        self, classes: list[Label], delay_in_rows: int, learns: bool = True
    ) -> Finding | None:
        if self._scale is None or not len(self._sample):
            return None
        codes, waits, known, elapsed = self._sample.T
        row_gap = (self._last - self._first) / self._rows
        # Labels that all come before the next row, or within a delay in rows, keep their order.
        waits = np.maximum(waits, row_gap * max(delay_in_rows, 1))
        ranks = pd.Series(waits).rank().groupby(codes).agg(["mean", "count"])
        n, own = len(waits), ranks["count"]
        gaps = (ranks["mean"] - (n + 1) / 2) / (n - own)  # Mann and Whitney's U, less a half.
        clear = gaps.abs() > _LEAST_DEVIATIONS * np.sqrt((n + 1) / (12 * own * (n - own)))
        if not (gaps[clear].abs() > _LEAST_GAP).any():
            return None
        first, last = ranks["mean"].sort_values().index[[0, -1]].astype(int)
        early, late = (self._spelled(known[codes == code].mean()) for code in (first, last))
        enough = np.quantile(known, 0.99)
        delay = option("delay", spelled(self._scale.seconds(enough)) if self._has_unit() else None)
        share = (elapsed < enough if learns else elapsed.max() - elapsed < enough).mean()
        harm = "be asked before any label is due" if learns else "be too recent to judge by"
        text = (
            f"labels arrive in order of outcome: {classes[first]!r} after {early} on average, "
            f"and {classes[last]!r} after {late}, so the latest labels are never a fair sample. "
            f"To mend that, say {delay}, though {share:.0%} of these rows would then {harm}; or "
            f"give a {option('label_time')} at which either outcome would be known, such as the "
            "end of a term"
        )
        return Finding("label_order", None, text)

    def _has_unit(self) -> bool:
        return bool(self._scale and (self._scale.dates or self._scale.unit))

    def _spelled(self, wait: float) -> str:
        return (
            spelled(self._scale.seconds(wait), 1)
            if self._scale and self._has_unit()
            else f"{wait:.3g}"
        )
