"""Refusing the two slips that a model could never unlearn: a mistyped label and a misdated row."""

import math
from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from streamrules.data.meaning import as_label, position_of
from streamrules.data.times import TimeScale, rounded_duration
from streamrules.data.values import Label
from streamrules.errors import InputError, listing, option
from streamrules.jit.arrays import Floats
from streamrules.logs.recipe import Recipe

SETTLED_LABELS = 1000
"""A model that has learned so many labels is taken to have met its classes."""
DAY = 86_400
_LEAST_STEP, _FIRST_STEP = 14 * DAY, 180 * DAY


def check_classes(
    labels: Iterable[Label],
    classes: Collection[Label],
    n_labels: float,
    recipe: Recipe,
    declared: Iterable[Label] = (),
) -> None:
    """Refuse a label that is likelier a slip than a new class.

    The model has learned `n_labels` labels of these `classes`. Its second class is no slip, and
    nor is the recipe's `positive` or `otherwise`, or a class that is `declared` elsewhere.
    """
    if n_labels < SETTLED_LABELS:
        return
    known = list(classes)
    named = [label for label in (recipe.positive, recipe.otherwise, *declared) if label is not None]
    for label in labels:
        if position_of(label, known) is not None:
            continue
        if len(known) > 1 and position_of(label, [as_label(n, [label]) for n in named]) is None:
            raise InputError(
                f"{label!r} is not one of the classes {listing(known)}; mend it, or if it is a "
                f"new class, say {option('new_classes', True)}"
            )
        known.append(label)


class Pace(NamedTuple):
    """The time of a log's latest row, and the longest gap between two of its rows, in seconds.

    >>> Pace().after(np.array([10.0, 70.0])).after(np.array([75.0]))
    Pace(latest=75.0, longest_gap=60.0)
    """

    latest: float = -math.inf
    longest_gap: float = 0.0

    def after(self, seconds: Floats) -> "Pace":
        """Return the pace once rows have come at these times, which are in order."""
        if not len(seconds) or seconds[-1] <= self.latest:
            return self
        start = seconds[0] if self.latest == -math.inf else self.latest
        gaps = np.diff(seconds.clip(start), prepend=start)
        return Pace(float(seconds[-1]), max(self.longest_gap, float(gaps.max())))


class StepLimit(NamedTuple):
    """How far ahead of the rows before it a row may be dated: `max_step`, or a limit of its own.

    That is twice the longest gap so far but at least two weeks, or half a year before any gap.
    """

    max_step: timedelta | None = None

    def seconds(self, longest_gap: float = 1.0) -> float:
        """Return the limit for a log with this longest gap, or by default the least for any."""
        if self.max_step:
            return self.max_step.total_seconds()
        return max(_LEAST_STEP, 2 * longest_gap) if longest_gap else _FIRST_STEP

    def check(self, time: float, scale: TimeScale, pace: Pace, idle: float, now: float) -> None:
        """Refuse a row that leaps ahead, unless it is within a day of the real time, `now`.

        The real time that has passed since the latest row, `idle`, is no part of the leap.
        """
        if not (scale.dates or scale.unit or self.max_step):  # Plain numbers may count anything.
            return
        seconds = scale.seconds(time)
        step = seconds - pace.latest
        if idle + self.seconds(pace.longest_gap) < step < math.inf and abs(seconds - now) > DAY:
            raise InputError(
                f"the time {scale.written(time)} is {rounded_duration(step)} after the latest "
                f"before it, which would end every delay in between; mend it, or if the gap is "
                f"real, say {option('max_step', rounded_duration(step))}"
            )
