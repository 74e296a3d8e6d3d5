"""A file, a table or a query as a stream."""

import inspect
import itertools
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from river.datasets.base import REG

from streamrules.data import tables
from streamrules.data.block import Block, Example
from streamrules.data.names import matching_names
from streamrules.data.values import FeatureName, format_value
from streamrules.data.vocabulary import Meanings
from streamrules.errors import DataWarning, InputError, listing, option, recording, unknown
from streamrules.logs.counting import Counting
from streamrules.logs.history.state import usual_positive
from streamrules.logs.recipe import OPTIONS, TIMING, Recipe, with_options
from streamrules.pickling import picklable
from streamrules.readers.event_join import EventJoin, check_keys
from streamrules.readers.log import OutcomeTable, read_past, reordered
from streamrules.readers.options import COMPANIONS, KEYWORDS, LEADING_ROWS, ReadOptions
from streamrules.readers.reading import BlockReader
from streamrules.readers.settling import (
    NOTHING,
    Expected,
    for_table,
    named_columns,
    spelled_as,
    with_remembered,
)
from streamrules.readers.sources import (
    Source,
    are_paths,
    as_source,
    is_read_once,
    open_table,
    source_name,
)
from streamrules.streams.stream import Names, Stream, check_ends, first_rows
from streamrules.streams.targets import REGRESSION


@picklable
class TableStream(Stream):
    """The stream that `read` returns. Its leading rows are read and checked when it is made.

    Its `recipe` holds the `given` options and what those rows show. Options that only an
    `expected` model remembers are used for reading, but are not added to it.
    """

    _options: ReadOptions  # Those that the rows are read by.

    def __init__(self, source: Source, given: ReadOptions, expected: Expected = NOTHING) -> None:
        self.source = source
        self.given = given
        self.expected = expected
        self._read_once = is_read_once(source)
        self._header: list[FeatureName] | None = None
        self._unsettled = with_remembered(given, expected.recipe)
        self._unsettled.check_roles()
        needs_key = given.events and (expected.learns or not expected.recipe)
        if needs_key and not self._unsettled.recipe.key:
            raise InputError(
                f"{option('events')} needs {option('key')}, the column that ties them to the rows"
            )
        with recording() as messages:
            has_outcomes = given.outcomes is not None
            self.outcomes = OutcomeTable(self._unsettled, expected) if has_outcomes else None
            reorders = given.sort or given.shuffle
            self._reordered = reordered(self._read(), given) if reorders else None
            blocks = self._read() if self._reordered is None else iter(self._reordered)
            first = next(blocks, Block.of([]))
            self._complete_recipe(first)
            self._events = self._read_events(first)
        self._unread = itertools.chain(filter(len, [first]), blocks) if self._read_once else None

        recipe, of_events = self._options.recipe, self._events.names if self._events else ()
        names = dict.fromkeys([*first.columns, *of_events, *recipe.history_features])
        self._feature_names = [name for name in names if name not in recipe.drop + recipe.key]
        n_rows = len(source) if isinstance(source, pd.DataFrame) else None
        super().__init__(n_samples=n_rows if len(first) else 0, n_features=len(self._feature_names))
        self.known_task = self._reader.task
        if self.known_task == REGRESSION:
            self.task = REG
        self.target, header = recipe.target, self._header or ()
        self.lacks_target = not (expected.learns or has_outcomes or self.target in header)
        self.leading_labels = first.labels.values
        self.declared_values = self._reader.table.declared_values
        self.file_name = source.name if isinstance(source, Path) and not self._read_once else None
        self.warnings = tuple(messages)
        self.drifts = given.drifts
        self.drift_widths = (0,) * len(given.drifts)
        self._as_opened = {name: value for name, value in vars(self).items() if name[0] != "_"}

    @property
    def replayable(self) -> bool:
        """Whether the rows can be read more than once."""
        return bool(self._reordered) or not self._read_once

    def blocks(self) -> Iterator[Block]:
        return self.counted(Counting(self._options.recipe, needs=self.expected.needs), None)

    def counted(self, counting: Counting, limit: int | None) -> Iterator[Block]:
        outcomes = self.outcomes
        may_have_labels = self.expected.learns or self.target in (self._header or ())
        needs_match = counting.recipe.otherwise is not None or not may_have_labels
        if outcomes and needs_match and self.replayable:  # Look before any row is learned.
            outcomes.check_ids(itertools.chain(self._uncounted(), self.past() or ()))
        blocks = first_rows(self._uncounted(), limit)
        if self._events:
            is_new = bool(self.recipe.event_tables) and not self.expected.recipe.event_tables
            blocks = self._events.over(blocks, counting.checks_events, is_new and limit is None)
        if counting.recipe.history:
            if counting.recipe.counts_at_once and not self.expected.recipe.counts_at_once:
                raise InputError(
                    f"{option('history')} must know when each outcome became known, or it would "
                    f"give the future away; give {option('label_time')} or {option('delay')}, "
                    f"which is {option('delay', '0s')} if outcomes are known at once"
                )
            blocks = counting.over(blocks, self.past())
        yield from map(self._without_keys, blocks) if self._options.recipe.key else blocks
        if outcomes and limit is None:
            if needs_match:
                outcomes.check_ids()
            outcomes.warn_of_strays()

    def _without_keys(self, block: Block) -> Block:
        """Leave out the keys of the events, and those of their features that are dropped."""
        recipe = self._options.recipe
        unwanted = {*recipe.key, *recipe.event_features.keys() & recipe.drop}
        unwanted.difference_update(self.expected.keep)
        return replace(block, columns={n: c for n, c in block.columns.items() if n not in unwanted})

    def _read_events(self, first: Block) -> EventJoin | None:
        """Read the tables of events, if any are given or needed."""
        options, expected = self._options, self.expected
        known = options.recipe.event_features
        needed = [name for name in expected.columns if name in known and name not in first.columns]
        needed = [name for name in needed if name not in options.recipe.drop]
        if not (len(first) and options.recipe.key and (needed or options.events)):
            return None
        check_keys(options.recipe, needed, self._header or ())
        options = options.with_recipe(zone=self.recipe.zone or options.recipe.zone)
        join = EventJoin(options, needed, first)
        tables = join.recipe.event_tables
        self._options = self._options.with_recipe(event_tables=tables)
        if tables != expected.recipe.event_tables:
            self.recipe = with_options(self.recipe, event_tables=tables)
        droppable = {*self._options.recipe.derived, *(self._header or ()), *expected.columns}
        for name in set(options.recipe.drop) - droppable:
            raise unknown("column to drop", name, join.names)
        return join

    def past(self) -> Iterator[Block] | None:
        """Return what a history needs of the rows of the option `past`, if that is given."""
        expected = self.expected._replace(task=self.known_task)
        return read_past(self._options, expected, self.outcomes)

    def past_stream(self) -> "TableStream | None":
        """Return the rows of the option `past` with all their features, if that is given."""
        if self.given.past is None:
            return None
        source = as_source(self.given.past)
        options = replace(self._options.for_companion(source, alike=True), past=None)
        return TableStream(source, options, self.expected._replace(needs=None))

    def for_seed(self, seed: int) -> "TableStream":
        """Return the stream for one of a study's seeds, which decides any shuffling."""
        if not self.given.shuffle or self.given.seed:
            return self
        return TableStream(self.source, replace(self.given, seed=seed), self.expected)

    def read_for(self, remembered: Recipe, keep: Names = (), features: Names = ()) -> "TableStream":
        follows = self._follows(remembered)
        keeps = set(keep).isdisjoint(self._options.recipe.drop + self._options.recipe.key)
        if self._read_once and not follows:
            raise InputError(
                f"this source can be read only once, so give `read` the model's own {remembered}"
            )
        if self._read_once and not keeps:
            raise InputError(f"this source can be read only once, so do not drop {listing(keep)}")
        renames = matching_names(self._header or (), [*features, *named_columns(remembered)])
        stream = self
        # Only a stream that knows a model's features can tell if the events suffice for them.
        follows_events = not remembered.event_tables or {*features} <= {*self.expected.columns}
        if not self._read_once and (renames or not (follows and keeps and follows_events)):
            recipe = self.expected.recipe if follows and follows_events else remembered
            expected = self.expected._replace(recipe=recipe, keep=keep, features=features)
            stream = TableStream(self.source, self.given, expected)
        stream._reader.check_features(features, remembered)
        return stream

    def account(self, rows: int | None = None) -> str:
        """Summarise the latest pass in one line. `rows` is how many were used, if not all."""
        n_rows = self._reader.n_rows if rows is None else rows
        if self._reader.task == REGRESSION:
            target = f"regression on {self.target!r}"
        else:
            target = f"{len(self._reader.classes):,} classes in {self.target!r}"
        columns = self._reader.describe_columns(len(self._events.names) if self._events else 0)
        return f"{source_name(self.source)}: {n_rows:,} rows, {columns}, {target}"

    def facts(self) -> dict[str, str]:
        """Describe the source for a report."""
        stated = self.given.stated()
        names = list(inspect.signature(read).parameters)[2:]  # All but the source and the target.
        options = {name: stated[name] for name in names if name in stated}
        for name in (name for name in COMPANIONS if name in stated):
            options[name] = source_name(as_source(options.pop(name)))
        if self.given.events:
            options["events"] = [events.name for events in self.given.events]
        read_with = ", ".join(f"{name}={value!r}" for name, value in options.items())
        facts = {"Data": source_name(self.source), "Target": str(self.target)}
        facts["Features"] = listing(self._feature_names, format_value)
        return facts | ({"Read with": read_with} if options else {})

    def _read(self) -> Iterator[Block]:
        """Make one pass. The options are settled anew only if the source has other columns now."""
        joined = self.outcomes.columns if self.outcomes else []
        with open_table(self.source, self._unsettled, [*self.expected.columns, *joined]) as table:
            if table.names != self._header:
                self.given = spelled_as(self.given, [*table.names, *joined])
                self._settled = for_table(table, self.given, self.expected, joined)
                self._header = list(table.names)
            self._reader = BlockReader(table, self._settled, self.expected, self.outcomes)
            yield from self._reader.blocks()

    def _uncounted(self) -> Iterator[Block]:
        """Yield the rows without their history."""
        if self._reordered:
            yield from self._reordered
        elif self._read_once:
            unread, self._unread = self._unread, None
            if unread is None:
                raise InputError(f"{source_name(self.source)} can be read only once")
            yield from unread
        else:
            blocks = self._read()
            with warnings.catch_warnings(action="ignore", category=DataWarning):  # Already given.
                leading = list(itertools.islice(blocks, 1))
            yield from leading
            yield from blocks

    def _complete_recipe(self, first: Block) -> None:
        """Add what only the leading rows can show, such as the class that a new history counts."""
        given, settled = self.given.recipe, self._settled.recipe
        shown = self._reader.recipe_additions(given)
        is_new_history = given.history and not self.expected.recipe.history
        positive = settled.positive
        if positive is None and is_new_history and self._reader.task != REGRESSION:
            labels = [y for y in first.labels[:LEADING_ROWS].tolist() if y is not None]
            counts = Counter(map(Meanings().spelling, labels))
            positive = shown["positive"] = usual_positive(settled.otherwise, counts)
        self.recipe = with_options(given, **shown)
        self._options = self._settled.with_recipe(positive=positive, date_order=shown["date_order"])

    def _follows(self, remembered: Recipe) -> bool:
        """Tell whether the rows are already read as they would be for a model with this recipe."""
        if not remembered or remembered == self.expected.recipe:
            return True
        decides_numbers = remembered.spelled or (self.recipe.fractions and "%" in remembered.marks)
        if decides_numbers and not self._read_once:
            return False
        if remembered.event_tables not in ((), self._options.recipe.event_tables):
            return False
        if remembered.counts_at_once and self._options.recipe.counts_at_once:
            return False  # Only the model can vouch for that.
        now = with_remembered(self.given, self.expected.recipe).recipe.to_dict()
        now |= {"target": self.target, "positive": self._options.recipe.positive}
        columns = self._header if self._read_once else None  # It cannot be given those it lacks.
        wanted = with_remembered(self.given, remembered, columns).recipe.to_dict()
        left_to_evaluator = ("delay", "otherwise") if self._options.recipe.history else TIMING
        names = wanted.keys() & {*OPTIONS} - {*left_to_evaluator}
        return all(now.get(name) == wanted[name] for name in names)

    def __getstate__(self) -> dict[str, Any]:
        """Return the arguments of `read` and what a user has set since, but no open file."""
        if self._read_once or self.expected is not NOTHING:
            raise InputError(f"{self} cannot be pickled; save its rows as a file, and read that")
        assigned = {
            name: value
            for name, value in vars(self).items()
            if not name.startswith("_") and value is not self._as_opened.get(name)
        }
        assigned.pop("given", None)
        options = self.given.stated()
        if self.given.events:
            options["events"] = [events.to_dict() for events in self.given.events]
        return {"source": self.source, "options": options, "assigned": assigned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        TableStream.__init__(self, state["source"], ReadOptions.from_keywords(**state["options"]))
        vars(self).update(state["assigned"])

    def __copy__(self) -> "TableStream":
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __repr__(self) -> str:
        return f"read({source_name(self.source)!r}, target={self.target!r})"


def stream_of(source: Any, expected: Expected, **options: Any) -> Iterable[Example]:
    """Read a file or a table with these options of `read`, or else check a stream that is given."""
    if isinstance(source, str | os.PathLike) or are_paths(source) or tables.is_table(source):
        return TableStream(as_source(source), ReadOptions.from_keywords(**options), expected)
    if options:
        raise InputError(f"this source is read already, so give {listing(options)} to `read`")
    check_ends(source)
    return source  # type: ignore[no-any-return]


def read(
    source: Any,
    target: FeatureName = None,
    *,
    drop: Iterable[FeatureName] | None = None,
    weight: FeatureName = None,
    nominal: Iterable[FeatureName] | None = None,
    numeric: Iterable[FeatureName] | None = None,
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
    events: Any = None,
    key: Iterable[FeatureName] | None = None,
    windows: Iterable[Any] | None = None,
) -> TableStream:
    """Read a file, a table or the result of a query as a stream, a chunk at a time.

    Parameters
    ----------
    source
        A file, or standard input (`"-"`); a list of files, a folder or a pattern such as
        `"logs/*.csv"`, read as one; a table of pandas, polars or Arrow, or a NumPy array; a SQL
        query, with `connection`; or a cursor that has run one.
    target
        The column to predict; by default the last.
    drop
        Columns to leave out.
    weight
        A column of row weights.
    nominal, numeric
        Columns to read as categories, or as numbers, whatever they look like, as with `007`.
    missing
        Further spellings of a missing value, in any column. An empty cell always is one, and among
        numbers so are `?`, `NA`, `null` and the like.
    format
        The file's format, if its name does not tell.
    separator
        By default, whichever of comma, semicolon, tab and bar the header has most of.
    decimal, thousands
        The marks within numbers.
    encoding
        The text encoding.
    skip, skip_lines
        How many leading lines to pass over, and the numbers (from 1) of any others. A title above
        the header and a last row of totals need neither.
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
        A `strftime` pattern for times whose spelling the file does not show, the unit of plain
        numbers, or `"excel"` for a spreadsheet's day numbers.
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
    events
        Tables of what each key did, such as order lines: a list of sources or of `Events`, or a
        dict of them by name. Each adds features such as the sum of an amount in the last 30 days.
    key
        The columns that tie a row to its events. They are not features.
    windows
        The lengths of time over which events are counted; by default 7, 30, 90 and 365 days.

    Examples
    --------
    >>> frame = pd.DataFrame({"age": [31, None], "job": ["cook", "nurse"], "y": ["no", "yes"]})
    >>> list(read(frame))
    [({'age': 31.0, 'job': 'cook'}, 'no'), ({'job': 'nurse'}, 'yes')]
    """
    options = {name: value for name, value in locals().items() if name in KEYWORDS}
    return TableStream(as_source(source, connection), ReadOptions.from_keywords(**options))
