"""Refusing the two slips that a model could never unlearn: a mistyped label and a misdated row."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import timedelta
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import numpy as np

from streamrules.data.block import Categorical, Stamps
from streamrules.data.meaning import as_label, folded, position_of
from streamrules.data.times import TimeScale, rounded_duration
from streamrules.data.values import Label
from streamrules.errors import InputError, listing, option
from streamrules.jit.arrays import Floats

if TYPE_CHECKING:
    from streamrules.logs.recipe import Recipe
    from streamrules.logs.timing import Timing

_SETTLED_LABELS = 1000
"""A model that has learned so many labels is taken to have met its classes."""
DAY = 86_400
LEAST_STEP, _FIRST_STEP = 14 * DAY, 180 * DAY


class StrayLabelError(InputError):
    """The refusal of a label by code that does not know its row."""

    label: Label = None

    def about(self, label: Label) -> Self:
        """Note which label it is."""
        self.label = label
        return self


@contextlib.contextmanager
def placing_labels(labels: Categorical, place: Callable[[int], str]) -> Iterator[None]:
    """Add to the refusal of one of these labels the `place` of the first row that has it."""
    try:
        yield
    except StrayLabelError as error:
        for row, label in labels.first_rows():
            if folded(label) == folded(error.label):
                raise InputError(f"{place(row)}: {error}") from None
        raise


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
    if n_labels < _SETTLED_LABELS:
        return
    known = list(classes)
    named = [label for label in (recipe.positive, recipe.otherwise, *declared) if label is not None]
    for label in labels:
        if position_of(label, known) is not None:
            continue
        if len(known) > 1 and position_of(label, [as_label(n, [label]) for n in named]) is None:
            raise StrayLabelError(
                f"{label!r} is not one of the classes {listing(known)}; mend it, or if it is a "
                f"new class, say {option('new_classes', True)}"
            ).about(label)
        known.append(label)


def check_spelling_of_otherwise(label: Label, classes: Collection[Label]) -> None:
    """Refuse an `otherwise` that is no class, but nearly spells one."""
    if len(near := [y for y in classes if is_misspelling(label, y)]) == 1:
        raise InputError(
            f"{option('otherwise', label)} is not one of the classes {listing(classes)}; "
            f"say {option('otherwise', near[0])}, or give a new class a more distinct name"
        )


def is_misspelling(first: Label, second: Label) -> bool:
    """Tell whether two labels differ only by a joining mark, or by a slip within one word.

    >>> is_misspelling("stayd", "stayed"), is_misspelling("no show", "No-show")
    (True, True)
    >>> is_misspelling("unpaid", "paid"), is_misspelling("grade_a", "grade_b")
    (False, False)
    """
    words, other_words = (re.split(r"\b[\s-]\b|_", str(folded(y))) for y in (first, second))
    if "".join(words) == "".join(other_words):
        return "".join(words).isalpha()
    pairs = itertools.zip_longest(words, other_words, fillvalue="")
    differing = [(a, b) for a, b in pairs if a != b]
    short, long = sorted(differing[0], key=len)
    if differing[1:] or not (short + long).isalpha() or len(long) < 4 or short[:1] != long[0]:
        return False
    is_near = len(long) - len(short) < 2 and SequenceMatcher(None, short, long).ratio() >= 0.8
    return is_near or sorted(short) == sorted(long)


def seconds_of(stamps: Stamps | None) -> Floats:
    """Return the rows' times in seconds, or no numbers at all if they have no times."""
    if stamps is None or stamps.times is None or stamps.scale is None:
        return np.zeros(0)
    return np.asarray(stamps.scale.seconds(cast("float", stamps.times)))  # It takes arrays too.


class Pace(NamedTuple):
    """The time of a log's latest row, and the longest gap between two of its rows, in seconds.

    >>> Pace().after(np.array([10.0, 70.0])).after(np.array([75.0]))
    Pace(latest=75.0, longest_gap=60.0)
    """

    latest: float = -math.inf
    longest_gap: float = 0.0

    @property
    def longest_step(self) -> float:
        """The longest gap that is no surprise."""
        return max(LEAST_STEP, 2 * self.longest_gap) if self.longest_gap else _FIRST_STEP

    def after(self, seconds: Floats) -> Pace:
        """Return the pace once rows have come at these times, which are in order."""
        if not len(seconds) or seconds[-1] <= self.latest:
            return self
        start = seconds[0] if self.latest == -math.inf else self.latest
        gaps = np.diff(seconds.clip(start), prepend=start)
        return Pace(float(seconds[-1]), max(self.longest_gap, float(gaps.max())))

    def merged(self, other: Pace) -> Pace:
        """Return what two accounts of one log show together."""
        return Pace(*map(max, self, other))


class StepLimit(NamedTuple):
    """How far a row may be dated ahead of the latest before it.

    Without a `max_step` that is twice the longest gap so far but at least two weeks, or half a year
    if no gap is known. `now` is the real time. The log's own has `reached` the time of its latest
    row plus the real time since, so that a pause is no leap. Both are in seconds.
    """

    max_step: timedelta | None
    now: float
    reached: float

    def step(self, pace: Pace, time: float, scale: TimeScale) -> Pace:
        """Return the pace after one more row, or refuse it. One within a day of now may leap."""
        seconds = scale.seconds(time)
        gap, limit = seconds - pace.latest, self._seconds(pace.longest_gap)
        if gap <= limit:
            return Pace(max(seconds, pace.latest), max(gap, pace.longest_gap))
        has_unit = scale.dates or scale.unit or self.max_step  # Plain numbers may count anything.
        is_excused = seconds <= self.reached + limit or abs(seconds - self.now) <= DAY
        if has_unit and gap < math.inf and not is_excused:
            raise InputError(
                f"the time {scale.written(time)} is {rounded_duration(gap)} after the latest "
                "before it, which would end every delay in between; mend it, or if the gap is "
                f"real, say {option('max_step', rounded_duration(gap))}"
            )
        return Pace(seconds, pace.longest_gap)

    def steps(self, pace: Pace, stamps: Stamps | None) -> Pace:
        """Return the pace after some consecutive rows, or refuse the first that leaps."""
        if stamps is None or stamps.times is None or stamps.scale is None:
            return pace
        seconds, start = seconds_of(stamps), 0
        is_long = np.diff(seconds, prepend=pace.latest) > self._seconds(longest_gap=1)
        for row in np.flatnonzero(is_long).tolist():
            try:
                pace = self.step(pace.after(seconds[start:row]), stamps.times[row], stamps.scale)
            except InputError as error:
                raise InputError(f"{stamps.place(row)}: {error}") from None
            start = row
        return pace.after(seconds[start:])

    def check_label_times(
        self, labels: Categorical, stamps: Stamps, timing: Timing, place: Callable[[int], str]
    ) -> None:
        """Refuse a label that is dated over half a year beyond both now and its row's delay."""
        scale, known = stamps.scale, stamps.label_times
        if known is None or stamps.times is None or not (scale and (scale.dates or scale.unit)):
            return
        reached = np.maximum(seconds_of(stamps) + timing.duration.total_seconds(), self.now)
        leaps = scale.seconds(cast("float", known)) - reached
        is_far = (leaps > max(self._seconds(0), _FIRST_STEP)) & (known != scale.never)
        for row, label in labels.first_rows(is_far) if is_far.any() else ():
            if folded(label) != folded(timing.otherwise):  # That one counts whatever its time.
                raise InputError(
                    f"{place(row)}: the label's time, {scale.written(known[row])}, is over half a "
                    "year from now, and it would not count until then; mend it, or if it is right, "
                    f"give a {option('max_step')} that reaches it"
                )

    def _seconds(self, longest_gap: float) -> float:
        if self.max_step:
            return self.max_step.total_seconds()
        return Pace(longest_gap=longest_gap).longest_step
