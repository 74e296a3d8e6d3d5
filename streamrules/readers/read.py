"""A file, a table or a query as a stream."""

import itertools
import os
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from river.datasets.base import REG

from streamrules.data import tables
from streamrules.data.block import Block
from streamrules.data.values import FeatureName
from streamrules.errors import DataWarning, InputError, listing, recording, warn
from streamrules.logs.history.counting import Counting
from streamrules.logs.history.outcomes import usual_positive
from streamrules.logs.recipe import OPTIONS, TIMING, Recipe
from streamrules.readers.expected import NOTHING, Expected
from streamrules.readers.log import read_past
from streamrules.readers.options import COMPANIONS, LEADING_ROWS, ReadOptions
from streamrules.readers.outcomes import OutcomeTable
from streamrules.readers.reading import Reading
from streamrules.readers.reordering import reordered
from streamrules.readers.sources import Source, as_source, is_read_once, open_table, source_name
from streamrules.readers.table import Kind
from streamrules.streams.stream import Stream, check_ends, first_rows
from streamrules.streams.targets import REGRESSION

_NOT_OPTIONS = ("source", "connection")


class TableStream(Stream):
    """The rows of a source. Its leading rows are read, and checked, at once."""

    _held: list[Block] | None = None  # All the rows, if they were sorted or shuffled.
    outcomes: OutcomeTable | None = None
    _feature_names: Sequence[FeatureName] = ()

    def __init__(self, source: Source, options: ReadOptions, expected: Expected = NOTHING) -> None:
        self._source, self._options, self._expected = source, options, expected
        self._once = is_read_once(source)
        self.file_name = source.name if isinstance(source, Path) and not self._once else None
        options.with_recipe(expected.recipe).check_times()
        with recording() as said:
            self.outcomes = None if options.outcomes is None else OutcomeTable(options, expected)
            if options.sort or options.shuffle:
                self._held = reordered(self._read(), options)
            first = next(blocks := iter(self._held) if self._held else self._read())
        self.warnings = tuple(said)
        self.drifts, self.drift_widths = tuple(options.drifts), (0,) * len(options.drifts)
        self._unread = itertools.chain([first], blocks) if self._once else None
        self.target, self.leading_labels = self._latest.target, first.labels.values
        self._options = options = self._latest.given
        self.recipe = self._latest.recipe(options.recipe)
        self._complete = self._latest.options
        if options.history and not expected.recipe.history and self._latest.task != REGRESSION:
            self._choose_positive(first)
        counted = self._complete.recipe.counted
        names = dict.fromkeys([*first.columns, *counted])
        self._feature_names = [name for name in names if name not in self._complete.drop]
        self.declared_values = self._latest.table.declared_values
        n_samples = len(source) if isinstance(source, pd.DataFrame) else None
        super().__init__(n_samples=n_samples, n_features=len(self._feature_names))
        self.known_task = self._latest.task
        if self.known_task == REGRESSION:
            self.task = REG

    def blocks(self) -> Iterator[Block]:
        return self.counted(Counting(self._complete.recipe, since=self._expected.since), None)

    def counted(self, counting: Counting, limit: int | None) -> Iterator[Block]:
        blocks = first_rows(self._uncounted(), limit)
        if counting.recipe.history:
            blocks = counting.over(blocks, self.past())
        yield from blocks
        if self.outcomes and limit is None:
            self.outcomes.warn_of_strays()

    def past(self) -> Iterator[Block] | None:
        expected = self._expected._replace(task=self.known_task)
        return read_past(self._complete, expected, self.outcomes)

    def _choose_positive(self, first: Block) -> None:
        if (options := self._complete).positive is None:
            counts = Counter(y for y in first.labels[:LEADING_ROWS].tolist() if y is not None)
            options.positive = usual_positive(options.otherwise, counts)
            self.recipe = replace(self.recipe, positive=options.positive)

    def _uncounted(self) -> Iterator[Block]:
        if self._held:
            yield from self._held
            return
        if self._once:
            unread, self._unread = self._unread, None
            if unread is None:
                raise InputError(f"{source_name(self._source)} can be read only once")
            yield from unread
            return
        blocks = self._read()
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # Already given.
            first = next(blocks)
        yield first
        yield from blocks

    @property
    def replayable(self) -> bool:
        return bool(self._held) or not self._once

    def for_seed(self, seed: int) -> "TableStream":
        """Return the stream for one of a study's seeds, which decides any shuffling."""
        if not self._options.shuffle or self._options.seed:
            return self
        return TableStream(self._source, replace(self._options, seed=seed), self._expected)

    def read_for(self, remembered: Recipe, keep: Collection[FeatureName] = ()) -> "TableStream":
        return (self.following(remembered) if remembered else self).keeping(keep)

    def following(self, recipe: Recipe) -> "TableStream":
        now, wanted = (
            self._options.with_recipe(own).recipe.to_dict()
            for own in (self._expected.recipe, recipe)
        )
        now["target"] = self.target
        now["positive"] = self._complete.positive
        wanted.pop("marks", None)
        free = ("delay", "otherwise") if self._complete.history else TIMING
        if all(now.get(name) == own for name, own in wanted.items() if name not in free):
            return self
        if self._once:
            warn(f"this source can be read only once, so give `read` the model's own {recipe}")
            return self
        return TableStream(self._source, self._options, self._expected._replace(recipe=recipe))

    def keeping(self, columns: Collection[FeatureName]) -> "TableStream":
        """Return the stream with these columns among its features, even if they are dropped."""
        if not {*columns} & {*self._complete.drop}:
            return self
        if self._once:
            raise InputError(
                f"this source can be read only once, so do not drop {listing(columns)}"
            )
        drop = [name for name in self._complete.drop if name not in columns]
        recipe = replace(self._expected.recipe, drop=tuple(drop))
        expected = self._expected._replace(recipe=recipe)
        return TableStream(self._source, replace(self._options, drop=drop), expected)

    def read_by(self, recipe: Recipe) -> "TableStream":
        """Return the stream by this recipe alone, whatever options of a recipe it was given."""
        none: Any = dict.fromkeys(OPTIONS)
        expected = Expected(
            text_labels=self._expected.text_labels, task=self.known_task, recipe=recipe
        )
        return TableStream(self._source, replace(self._options, **none), expected)

    def earlier(self) -> "TableStream | None":
        """Return the rows of `past` with all their features, if that is given."""
        if self._options.past is None:
            return None
        source = as_source(self._options.past)
        options = replace(self._complete.for_companion(source, alike=True), past=None)
        return TableStream(source, options, self._expected._replace(since=None))

    def account(self, rows: int | None = None) -> str:
        """Say in one line what the latest pass has read. `rows` is how many of them were used."""
        reading = self._latest
        kinds = reading.kinds
        numeric, empty = kinds.count(Kind.NUMBER), kinds.count(None)
        return (
            f"{source_name(self._source)}: {reading.rows if rows is None else rows:,} rows, "
            f"{numeric:,} numeric and {len(kinds) - numeric - empty:,} categorical columns"
            f"{f', {empty:,} empty' if empty else ''}, "
            + (
                f"regression on {self.target!r}"
                if reading.task == REGRESSION
                else f"{len(reading.classes):,} classes in {self.target!r}"
            )
        )

    def facts(self) -> dict[str, str]:
        """Describe the source for a report."""
        options, names = self._options, self._feature_names
        values = {name: getattr(options, name) for name in options.given() if name != "target"}
        values |= {n: source_name(as_source(values[n])) for n in COMPANIONS if n in values}
        given = [f"{name}={value!r}" for name, value in values.items()]
        facts = {"Data": source_name(self._source), "Target": str(self.target)}
        facts["Features"] = listing(names).replace("'", "")
        return facts | ({"Read with": ", ".join(given)} if given else {})

    def _read(self) -> Iterator[Block]:
        with open_table(self._source, self._options.with_recipe(self._expected.recipe)) as table:
            self._latest = Reading(table, self._options, self._expected, self.outcomes)
            yield from self._latest.blocks()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_latest": None}  # A pass holds an open file.

    def __repr__(self) -> str:
        return f"read({source_name(self._source)!r}, target={self.target!r})"


def stream_of(source: Any, expected: Expected, **options: Any) -> Iterable[Any]:
    """Read a file or a table with these options of `read`, or else check a stream that is given."""
    if isinstance(source, str | os.PathLike) or tables.is_table(source):
        return TableStream(as_source(source), ReadOptions.from_keywords(**options), expected)
    if options:
        raise InputError(f"this source is read already, so give {listing(options)} to `read`")
    check_ends(source)
    stream: Iterable[Any] = source
    return stream


def read(
    source: Any,
    target: FeatureName = None,
    *,
    drop: Iterable[FeatureName] | None = None,
    weight: FeatureName = None,
    nominal: Iterable[FeatureName] | None = None,
    missing: Iterable[str] | None = None,
    format: str | None = None,
    separator: str | None = None,
    decimal: str = ".",
    thousands: str | None = None,
    encoding: str = "utf-8",
    skip: int = 0,
    skip_lines: Iterable[int] | None = None,
    header: bool | None = None,
    id: FeatureName = None,
    time: FeatureName = None,
    label_time: FeatureName = None,
    calendar: Iterable[FeatureName] | None = None,
    time_format: str | None = None,
    sort: bool = False,
    shuffle: bool = False,
    seed: int = 0,
    drifts: Iterable[int] | None = None,
    sheet: str | None = None,
    connection: Any = None,
    task: str | None = None,
    delay: Any = None,
    otherwise: Any = None,
    positive: Any = None,
    outcomes: Any = None,
    history: Iterable[FeatureName] | None = None,
    past: Any = None,
) -> TableStream:
    """Read a file, a table or the result of a query as a stream, a chunk at a time.

    Parameters
    ----------
    source
        A file, a folder of Parquet files, or standard input (`"-"`); a table of pandas, polars or
        Arrow, or a NumPy array; a SQL query, with `connection`; or a cursor that has run one.
    target
        The column to predict; by default the last.
    drop
        Columns to leave out.
    weight
        A column of row weights.
    nominal
        Columns to read as categories whatever they look like, so that `007` stays `007`.
    missing
        The spellings of a missing value, in any column. An empty cell always is one. By default
        `?`, `NA`, `null` and the like are missing among numbers, and are text among text.
    format
        The file's format, if its name does not tell.
    separator
        By default, whichever of comma, semicolon, tab and bar the header has most of.
    decimal, thousands
        The marks within numbers.
    encoding
        The text encoding.
    skip, skip_lines
        How many leading lines to pass over, and the numbers (from 1) of any others.
    header
        Whether the first row holds names. Without, columns are `column1`, `column2` and so on.
        By default it must, and a first row that looks like data is refused.
    id
        A column that names the row. It is not a feature, and is passed on to the outputs.
    time, label_time
        The columns that say when a row was asked, and when its label became known. They are not
        features. The rows must be in order of `time`.
    calendar
        Date columns, each replaced by `<name>_hour`, `<name>_weekday` and `<name>_month`.
    time_format
        A `strftime` pattern for times that are not ISO 8601, the unit of plain numbers, or
        `"excel"` for a spreadsheet's day numbers.
    sort, shuffle, seed
        Put the rows in order of `time`, or in a random order. Both read the whole source first.
    drifts
        The rows at which the source is known to drift.
    sheet
        The name of a sheet in an Excel file; by default the first.
    connection
        A DB-API connection. The query is run anew for each pass.
    task
        `"classification"` or `"regression"`. By default a target with fractions and many distinct
        values is a number to predict. Whole numbers then suit a learner of either kind.
    delay, otherwise, positive
        As for `compare`, whose own arguments override them.
    outcomes
        A second file or table, with the `id`, the target and perhaps `label_time`, in any order.
    history
        Key columns, such as a customer. Each adds seven features, which count that key's earlier
        rows and outcomes. A key is a category, and stays a feature unless `drop` names it.
    past
        A file or table of earlier rows, which count only towards the history.

    Examples
    --------
    >>> frame = pd.DataFrame({"age": [31, None], "job": ["cook", "nurse"], "y": ["no", "yes"]})
    >>> list(read(frame))
    [({'age': 31.0, 'job': 'cook'}, 'no'), ({'job': 'nurse'}, 'yes')]
    """
    given = {name: value for name, value in locals().items() if name not in _NOT_OPTIONS}
    return TableStream(as_source(source, connection), ReadOptions(**given))
