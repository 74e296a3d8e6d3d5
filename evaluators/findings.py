"""Checking a source's rows for what would make a run or a validation mislead.

That is a column that gives the outcome away, copies of rows, features that have shifted, and labels
that are sorted by class or that arrive sooner for one class than for another.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.block import Block, Categorical, Column, Stamps, as_categorical, not_missing
from streamrules.data.times import TimeScale, rounded_duration
from streamrules.data.values import FeatureName, Label, format_value
from streamrules.errors import option
from streamrules.jit.arrays import Flags, Floats, Ints, enlarged
from streamrules.logs.recipe import Recipe
from streamrules.logs.timing import Timing
from streamrules.measures import formulas
from streamrules.measures.findings import Finding, shift_finding
from streamrules.measures.stability import MOST_FEATURES, WINDOW, Reference
from streamrules.streams.sampling import Sample, Sampler
from streamrules.streams.stream import Stream
from streamrules.streams.targets import numbers_of

_SAMPLED_ROWS = 8000
_MOST_HASHES = 1_000_000
_MANY_COPIES = 0.1
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_Hashes = NDArray[np.uint64]
_BINS, _LEAST_ROWS, _MOST_CLASSES = 32, 20, 20
_TOO_WELL, _TOO_WELL_FOR_MANY = 0.92, 0.97
"""The AUC of one column alone. In honest logs the best reach about 0.75."""
_MUCH_OF_A_CLASS, _STRAYS = 0.2, 0.01
"""Values give a class away if they hold this share of its rows, and so few rows of others."""
_MANY_EXPECTED = 50
_Sides = dict[str, Flags]
"""The rows that have each outcome, by its name in words. The rarest comes first."""
_SAMPLED_WAITS = 50_000
_LEAST_GAP = 0.05
"""How far from a half the chance must be that one class waits longer than the others."""
_LEAST_DEVIATIONS = 4.0
_LONG_RUNS = 50
"""Labels are in runs if a shuffle would make them change this many times as often."""


class Checks:
    """Finds leaks, copies and shifts. It sees each block once, in memory that does not grow."""

    def __init__(self, recipe: Recipe, numeric: bool) -> None:
        self._recipe = recipe
        self._sampler = Sampler(_SAMPLED_ROWS, numeric)
        self._ids = _Repeats()
        self._rows = _Repeats()  # by their times and given features
        self._n_rows = 0
        self._chance_alike = 1.0  # that two rows are the same without being copies

    def observe(self, block: Block) -> None:
        """Sample the rows, and note their hashes and those of their ids."""
        self._sampler.add(block)
        stamps, derived = block.stamps, self._recipe.derived
        columns = [column for name, column in block.columns.items() if name not in derived]
        if stamps and stamps.times is not None:
            columns.append(stamps.times)
        if not self._n_rows:
            self._chance_alike = math.prod(_chance_of_a_match(each[:1000]) for each in columns)
        self._n_rows += len(block)
        hashes = np.zeros(len(block), np.uint64)
        for column in columns:
            hashes = _mixed(hashes + _hashes(column))
        self._rows.add(hashes)
        if stamps and stamps.ids is not None:
            ids = stamps.ids[pd.notna(stamps.ids) & (stamps.ids != "")]
            self._ids.add(_mixed(np.fromiter(map(hash, ids), np.int64, len(ids)).view(np.uint64)))

    def traps(self, *, sure: bool = False) -> Iterator[Finding]:
        """Find what makes any result look better than it is: leaks, and copies of rows.

        With `sure`, leave out a leak whose AUC rests on so few rows that it may be luck.
        """
        if sample := self._sampler.sample():
            yield from _leaks(sample, self._given_features(sample), sure)
        yield from self._duplicates()

    def shifts(self) -> Iterator[Finding]:
        """Compare the last half of the rows with the first."""
        if not (sample := self._sampler.sample()):
            return
        even = sample.block[even_rows(sample)]
        first, last = even[: len(even) // 2], even[len(even) // 2 :]
        if len(first) < WINDOW:
            return
        advice = "a model that learns follows that, but a fixed card may not"
        for name in self._given_features(sample)[:MOST_FEATURES]:
            column = first.columns[name]
            before = Reference.of_column(column, numeric=not isinstance(column, Categorical))
            figures = before.figures(before.count(last.columns[name]))
            if finding := shift_finding(name, figures, "in the first half of the source", advice):
                yield finding

    def _duplicates(self) -> Iterator[Finding]:
        harm = "copies make any result look better or surer than it is"
        if share := self._ids.share():
            text = (
                f"{round(share * self._n_rows):,} of {self._n_rows:,} rows repeat an earlier row's "
                f"id; if they are copies, keep one of each, since {harm}"
            )
            yield Finding("duplicate", self._recipe.id, text)
            return
        share, least = self._rows.share(), max(_MANY_COPIES, _LEAST_ROWS / max(self._n_rows, 1))
        if self._chance_alike * self._n_rows < 0.05 and share >= least:
            text = f"{share:.0%} of the rows are copies; keep one of each, since {harm}"
            yield Finding("duplicate", None, text)

    def _given_features(self, sample: Sample) -> list[FeatureName]:
        """Leave out derived features: they cannot leak, and some move with the calendar."""
        left_out = {*self._recipe.derived, *self._recipe.drop}
        return [name for name in sample.block.columns if name not in left_out]


def even_rows(sample: Sample) -> Ints:
    """Thin a sample that favours the rarer classes to one that has them as the stream does."""
    draws = np.random.default_rng(0).random(len(sample.block))
    return np.flatnonzero(draws * sample.stands_for.max() < sample.stands_for)


def warning_findings(stream: object, warnings: Iterable[str]) -> list[Finding]:
    """Return as findings the warnings given when a stream was opened, and these later ones."""
    earlier = stream.warnings if isinstance(stream, Stream) else ()
    return [Finding("input", None, text) for text in dict.fromkeys([*earlier, *warnings])]


class _Repeats:
    """Counts repeated hashes. Of very many it keeps those below a limit, which repeats share."""

    def __init__(self) -> None:
        self._parts = [np.zeros(0, np.uint64)]
        self._limit = np.iinfo(np.uint64).max

    def add(self, hashes: _Hashes) -> None:
        self._parts.append(hashes[hashes <= self._limit])
        if sum(map(len, self._parts)) > _MOST_HASHES:
            self._limit //= 2
            held = np.concatenate(self._parts)
            self._parts = [held[held <= self._limit]]

    def share(self) -> float:
        held = np.sort(np.concatenate(self._parts))
        return float((held[1:] == held[:-1]).sum() / max(len(held), 1))


def _hashes(column: Column) -> _Hashes:
    if isinstance(column, Categorical):
        return column.mapped(list(map(hash, column.values)), 0, np.int64).view(np.uint64)
    return column.astype(np.float64 if column.dtype.kind == "f" else np.int64).view(np.uint64)


def _mixed(hashes: _Hashes) -> _Hashes:
    return (hashes ^ (hashes >> np.uint64(31))) * _MIXER


def _chance_of_a_match(column: Column) -> float:
    """Return the chance that two rows have the same value. Copies among few rows overstate it."""
    shares = np.bincount(as_categorical(column).codes + 1) / len(column)
    return float(shares @ shares)


def _leaks(sample: Sample, features: list[FeatureName], sure: bool) -> Iterator[Finding]:
    """Judge each feature by what one half of the rows teaches about the other."""
    sides = _sides(sample)
    for feature in features if sides else ():
        column = sample.block.columns[feature]
        symptom = _leak_by_gaps(not_missing(column), sides)
        if sample.numeric:
            symptom = symptom or _leak_by_order(_bins(column), numbers_of(sample.block))
        else:
            symptom = symptom or _leak_by_value(_bins(column), sides, sample.stands_for, sure)
            symptom = symptom or _leak_by_absence(column, sides)
        if symptom:
            advice = f"unless it is known when a row is asked, say {option('drop', [feature])}"
            text = f"column {feature!r} may give the outcome away: {symptom}; {advice}"
            yield Finding("leak", feature, text)


def _sides(sample: Sample) -> _Sides:
    """Return those outcomes that have enough rows. A number is cut at its median."""
    if sample.numeric:
        targets = numbers_of(sample.block)
        middle = float(np.median(targets))
        sides = {f"above {format_value(middle)}": targets > middle}
    else:
        labels = {sample.classes[row]: label for row, label in sample.block.labels.first_rows()}
        codes = np.argsort(np.bincount(sample.classes, sample.stands_for))[-_MOST_CLASSES:]
        sides = {repr(labels[c]): sample.classes == c for c in codes.tolist() if c in labels}
    return {
        name: hits for name, hits in sides.items() if min(hits.sum(), (~hits).sum()) >= _LEAST_ROWS
    }


def _leak_by_gaps(filled: Flags, sides: _Sides) -> str | None:
    """Say if a column is filled in, or empty, almost only for one outcome."""
    for words, rows in (("filled in", filled), ("empty", ~filled)):
        for outcome, hits in sides.items():
            share, of_others = rows[hits].mean(), rows[~hits].mean()
            is_much = share >= _MUCH_OF_A_CLASS
            is_telling = share * min(hits.sum(), (~hits).sum()) >= _LEAST_ROWS
            if is_much and is_telling and of_others <= 3 * _STRAYS * share:
                return (
                    f"it is {words} for {share:.0%} of the rows whose outcome is {outcome}, and "
                    f"for {of_others:.1%} of the others"
                )
    return None


def _leak_by_value(bins: Ints, sides: _Sides, stands_for: Floats, sure: bool) -> str | None:
    """Say if a column alone tells the classes apart, or singles out much of the rarest."""
    rarest, hits = next(iter(sides.items()))
    has_many = len(sides) > 2
    judged = sides.values() if has_many else [hits]
    auc = np.mean([formulas.auc(_held_out_means(bins, side), side) for side in judged])
    doubt = 2 * math.sqrt(max(auc * (1 - auc), 0) / hits.sum())  # At least two standard errors.
    if auc - sure * doubt >= (_TOO_WELL_FOR_MANY if has_many else _TOO_WELL):
        return f"alone it tells the outcomes apart with an AUC of {auc:.2f}"
    pure = _held_out_means(bins, hits) > 0.95
    strays = stands_for[pure & ~hits].sum() / max(stands_for[pure].sum(), 1)
    share = pure[hits].mean()
    if has_many or pure.sum() < _LEAST_ROWS or share < _MUCH_OF_A_CLASS or strays > _STRAYS:
        return None
    rows = f"{share:.0%} of the rows whose outcome is {rarest}"
    return f"{rows} have values that hardly any other row has"


def _leak_by_absence(column: Column, sides: _Sides) -> str | None:
    """Say if a number is above 0 in many rows, and yet never with the rarer of two outcomes."""
    if isinstance(column, Categorical) or len(sides) != 2 or (column < 0).any():
        return None
    (rarest, hits), is_set = next(iter(sides.items())), column > 0
    n_expected = is_set[~hits].mean() * hits.sum()
    if n_expected < _MANY_EXPECTED or is_set[hits].sum() > n_expected * _STRAYS / 3:
        return None
    return (
        f"it is above 0 for {is_set[~hits].mean():.0%} of the other rows, and for next to none "
        f"whose outcome is {rarest}"
    )


def _leak_by_order(bins: Ints, targets: Floats) -> str | None:
    ranks = np.asarray(pd.Series(targets).rank(), np.float64)
    explained = 1 - ((_held_out_means(bins, ranks) - ranks) ** 2).mean() / ranks.var()
    return f"alone it explains {explained:.0%} of the target's order" if explained >= 0.95 else None


def _bins(column: Column) -> Ints:
    if isinstance(column, Categorical):
        return column.codes + 1
    filled = not_missing(column)
    known = np.sort(column[filled])
    cuts = np.unique(known[np.arange(_BINS) * len(known) // _BINS]) if len(known) else known
    # A value that is itself a cut, as a common one is, gets a bin of its own.
    return np.where(filled, 1 + cuts.searchsorted(column) + cuts.searchsorted(column, "right"), 0)


def _held_out_means(bins: Ints, outcomes: Floats | Flags) -> Floats:
    """Return for each row the mean outcome of its bin in the other half of the rows."""
    cells = 2 * bins + np.random.default_rng(0).integers(2, size=len(bins))
    n_cells = 2 * bins.max() + 2
    sums, counts = np.bincount(cells, outcomes, n_cells), np.bincount(cells, None, n_cells)
    means = (sums + 0.1 * outcomes.mean()) / (counts + 0.1)
    return np.asarray(means[cells ^ 1])


class ClassOrder:
    """Counts how often the label changes from one row to the next."""

    def __init__(self) -> None:
        self._has_times = False
        self._counts = np.zeros(0)
        self._changes = 0
        self._last = -1
        self._has_gaps = False

    def observe(self, codes: Ints, n_classes: int, stamps: Stamps | None) -> None:
        """Take in the classes of the next rows, with -1 for no label."""
        self._has_times |= bool(stamps and stamps.times is not None)
        if codes.min() < 0:
            self._has_gaps = True
            codes = codes[codes >= 0]
        if len(codes):
            self._changes += self._last not in (-1, codes[0])
            self._changes += int(np.count_nonzero(codes[1:] != codes[:-1]))
            self._counts = enlarged(self._counts, (n_classes,))
            self._counts += np.bincount(codes, minlength=n_classes)
            self._last = codes[-1]

    @property
    def in_runs(self) -> bool:
        """Whether the labels are sorted, or change far more seldom than shuffled ones would."""
        rows = self._counts.sum()
        if_shuffled = rows - (self._counts**2).sum() / max(rows, 1)
        is_sorted = self._changes < np.count_nonzero(self._counts)
        return bool(0 < self._changes * (8 if is_sorted else _LONG_RUNS) <= if_shuffled)

    def finding(self) -> Finding | None:
        """Say if the labels are all of one class, sorted, or in long runs."""
        rows, n_classes = self._counts.sum(), np.count_nonzero(self._counts)
        if n_classes == 1 and self._has_gaps:
            text = (
                "every label is of one class, so the scores say nothing; if an empty label means "
                f"the other class, name that with {option('otherwise')}"
            )
            return Finding("label_order", None, text)
        if not self.in_runs:
            return None
        is_sorted = self._changes < n_classes
        remedy = f"if the order means nothing, read the file with {option('shuffle', True)}"
        if self._has_times:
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

    def __init__(self, timing: Timing, *, learns: bool) -> None:
        self._timing = timing
        self._learns = learns  # It does in a run, and not in a validation.
        self._sample = np.zeros((0, 4))  # class, waits until it is due and known, time so far
        self._stride = 1
        self._rows = 0
        self._first = self._last = 0.0  # times
        self._scale: TimeScale | None = None

    def observe(self, codes: Ints, stamps: Stamps | None) -> None:
        """Take in the classes of the next rows. Only those with times and label times count."""
        if not stamps or stamps.times is None or stamps.label_times is None:
            return
        times, due_times = stamps.times, self._timing.due_times(stamps)
        assert due_times is not None
        if not self._rows:
            self._first = times[0]
        self._scale, self._last = stamps.scale, times[-1]
        rows = np.arange(-self._rows % self._stride, len(codes), self._stride)
        rows = rows[codes[rows] >= 0]
        self._rows += len(codes)
        waits = [ends[rows] - times[rows] for ends in (due_times, stamps.label_times)]
        added = np.column_stack([codes[rows], *waits, times[rows] - self._first])
        self._sample = np.vstack([self._sample, added])
        if len(self._sample) > 2 * _SAMPLED_WAITS:
            self._sample = self._sample[::2]
            self._stride *= 2

    def finding(self, classes: list[Label]) -> Finding | None:
        """Say if one class's labels come sooner than another's."""
        if (scale := self._scale) is None or not len(self._sample):
            return None
        codes, until_due, until_known, elapsed = self._sample.T
        row_gap = (self._last - self._first) / self._rows
        # Labels that all come before the next row, or within a delay in rows, keep their order.
        waits = np.maximum(until_due, row_gap * max(self._timing.delay_rows, 1))
        if (extremes := _quickest_and_slowest(waits, codes)) is None:
            return None
        has_unit = bool(scale.dates or scale.unit)
        early, late = (
            rounded_duration(scale.seconds(wait), 1) if has_unit else f"{wait:.3g}"
            for wait in (until_known[codes == code].mean() for code in extremes)
        )
        quickest, slowest = (classes[code] for code in extremes)
        enough = np.quantile(until_known, 0.99)
        delay = option("delay", rounded_duration(scale.seconds(enough)) if has_unit else None)
        share = (elapsed < enough if self._learns else elapsed.max() - elapsed < enough).mean()
        harm = "be asked before any label is due" if self._learns else "be too recent to judge by"
        by_delay = f"say {delay}, though {share:.0%} of these rows would then {harm}; or "
        text = (
            f"labels arrive in order of outcome: {quickest!r} after {early} on average, "
            f"and {slowest!r} after {late}, so the latest labels are never a fair sample. "
            f"To mend that, {by_delay if share < 0.9 else ''}give a {option('label_time')} at "
            "which either outcome would be known, such as the end of a term"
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
