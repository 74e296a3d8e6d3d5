"""One pass over a table of events, by what a recipe remembers of it or by what it shows."""

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from streamrules.data.block import Categorical, as_categorical
from streamrules.data.meaning import spells_number
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, option, options_of_events, unknown
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.events.columns import EventBatch, EventColumns
from streamrules.logs.events.coverage import EventCoverage
from streamrules.logs.events.tables import EventTable
from streamrules.logs.history.names import DAY
from streamrules.logs.recipe import Recipe, saved_name
from streamrules.logs.times import TimeReader
from streamrules.readers.columns.cells import DATE
from streamrules.readers.events import Events
from streamrules.readers.log import time_reader
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.readers.reading import FeatureReader
from streamrules.readers.settling import Expected
from streamrules.readers.sources import as_source, open_table, source_name
from streamrules.readers.table import Kind, Table, TableChunk

_NAMED_AS_CODES = re.compile(r"(?i:(^|[\W_])(id|no|nr|code|sku|zip))$|[a-z](Id|ID|No|Code)$")
_CODE = re.compile(r"[A-Za-z]+[-_/]?\d{3,}\w*|\d{3,}[A-Za-z]{1,2}")
_LEAST_SERIALS = 200
_IN_STEP = 0.95
"""Whole numbers that correlate with time as well as this are serial numbers, as of invoices."""


class EventReader:
    """Reads a table of events for rows that have these options.

    Of a table that is `known`, only these `columns` are read, each as the kind that it had.
    `scale` is that of the rows' times, and then of the events' own.
    """

    def __init__(
        self,
        events: Events,
        rows: ReadOptions,
        known: EventTable | None = None,
        columns: Collection[FeatureName] = (),
        scale: TimeScale | None = None,
    ) -> None:
        self._events, self._rows, self._known, self.scale = events, rows.recipe, known, scale
        given = dict(events.options)
        self._source = as_source(events.source, given.pop("connection", None))
        self.name, self._wanted = source_name(self._source), columns
        stated = rows.for_companion(self._source).stated()
        shared = ("missing", "time_format", "separator", "decimal", "thousands", "encoding")
        inherited = {name: stated[name] for name in shared if name in stated}
        self._remembered = Recipe(**known.spelling) if known else Recipe(time=rows.recipe.time)
        options = ReadOptions.from_keywords(**inherited | given)
        spelling = self._remembered.to_dict() | options.recipe.to_dict()
        spelling.setdefault("date_order", rows.recipe.date_order)
        self._options = replace(options, recipe=Recipe(**spelling, key=rows.recipe.key))
        self.by_day = bool(known and known.by_day)

    @contextlib.contextmanager
    def opened(self, only_wanted: bool = False) -> Iterator[Iterator[EventBatch]]:
        """Give the events. `keys`, `numbers` and `categories` then name the columns in use."""
        events, layout = self._events, self._options.layout
        named = [*self._rows.key, *self._wanted, *events.nominal, *events.drop, *layout.numeric]
        times = [name for name in (events.time, self._remembered.time) if name is not None]
        with (
            options_of_events(self.name),
            open_table(self._source, self._options, [*named, *times[:1]]) as table,
        ):
            self._table = table
            self._find_columns(table, times, only_wanted or bool(self._known))
            yield self._batches(table)

    def _batches(self, table: Table) -> Iterator[EventBatch]:
        reader = None
        for chunk in table.chunks(may_be_empty=self._known is not None):
            reader = reader or self._feature_reader(table, chunk)
            yield self._batch(chunk, reader)

    def described(self, events: EventColumns, coverage: EventCoverage | None) -> EventTable:
        """Return what a recipe is to remember of a new table, all of which has been read."""
        if coverage is None:
            raise InputError(f"{self.name}: no event has a {listing(self.keys)}")
        stated = self._options.layout.numeric
        numbers = [
            name
            for name in self.numbers
            if name in stated or not _are_serial(events.columns[name], events.times)
        ]
        values = ((saved_name(name), *events.common_values(name)) for name in self.categories)
        recipe = replace(self._options.recipe, **self._table.spellings.to_remember(self._table))
        spelling = {name: getattr(recipe, name) for name in ("marks", "spellings", "fractions")}
        return EventTable(
            self._events.name,
            saved_name(self._clock.name),
            tuple(map(saved_name, self.keys)),
            tuple(map(saved_name, numbers)),
            tuple(common for common in values if common[1:]),
            self._events.lag or "0s",
            coverage.first,
            coverage.last,
            coverage.pause,
            events.size(self.keys[0], coverage.first, coverage.last),
            by_day=bool((events.times % DAY == DAY - 1).all()),
            missing=recipe.missing or (),
            time_format=recipe.time_format,
            date_order=self._clock.order,
            **spelling,
        )

    def _find_columns(self, table: Table, times: list[FeatureName], only_wanted: bool) -> None:
        events, rows, known = self._events, self._rows, self._known
        time = times[0]
        if time not in table.names and events.time is None and rows.time in table.names:
            time = rows.time
        if time not in table.names:
            advice = f"; name it with {option('time', 'COLUMN')}" * (events.time is None)
            raise InputError(f"{unknown('time column', time, table.names)}{advice}")
        self.keys = [key for key in (known.keys if known else rows.key) if key in table.names]
        if not self.keys:
            raise InputError(
                f"it has no column {listing(known.keys if known else rows.key)}, which would tie "
                f"its events to the rows; its columns are {listing(table.names)}"
            )
        table.require("column", *events.nominal, *events.drop, *self._options.layout.numeric)
        others = [name for name in table.names if name not in (time, *rows.key, *events.drop)]
        if not only_wanted and {rows.target, rows.label_time} <= {*others}:
            raise InputError(
                f"it has the outcome {rows.target!r}, which is not yet known at {time!r}; leave "
                f"that out with {option('drop', [rows.target, rows.label_time])}, and count "
                "earlier outcomes with the rows' option history"
            )
        self._others = [name for name in others if not only_wanted or name in self._wanted]
        self.numbers = [name for name in self._others if known and name in known.numbers]
        self.categories = [name for name in self._others if known and name in known.categories]
        table.verbatim.append(time)
        table.ignored = [n for n in table.names if n not in (time, *self.keys, *self._others)]
        self._clock = time_reader(time, table, self._options.with_recipe(time=time))

    def _feature_reader(self, table: Table, first: TableChunk) -> FeatureReader:
        codes = [*self.keys, *self.categories, *self._events.nominal]
        if not self._known:
            codes += (name for name in self._others if _are_codes(name, first))
            self._others = [
                name for name in self._others if name in self._wanted or not _are_dates(name, first)
            ]
        kinds = dict.fromkeys(codes, Kind.CATEGORY)
        kinds |= dict.fromkeys([*self.numbers, *self._options.layout.numeric], Kind.NUMBER)
        expected = Expected(kinds, learned=bool(self._known), recipe=self._remembered)
        return FeatureReader(table, self._options, expected._replace(learns=True))

    def _batch(self, chunk: TableChunk, reader: FeatureReader) -> EventBatch:
        times, columns = self._times(chunk), reader.read(chunk, [*self.keys, *self._others])
        kinds = {name: reader.readers[name].kind for name in self._others}
        self.numbers = [name for name in kinds if kinds[name] is Kind.NUMBER]
        self.categories = [name for name in kinds if kinds[name] not in (None, Kind.NUMBER)]
        self._table.numeric.update(self.numbers)
        if chunk.at_start:
            self._table.check_header()
        if self._table.spellings.may_group_by_points:
            self._table.numeric.clear()
        return EventBatch(
            times,
            {key: as_categorical(columns[key]) for key in self.keys},
            {name: np.asarray(columns[name]) for name in self.numbers},
            {name: as_categorical(columns[name]) for name in self.categories},
        )

    def _times(self, chunk: TableChunk) -> Ints:
        """Read the times in microseconds. A date alone stands for the last moment of its day."""
        clock, name = self._clock, self._clock.name
        times = clock.read_outcomes(chunk.series(name), chunk.place, self.by_day)
        if times is None or clock.scale is None or (times == clock.scale.never).any():
            row = 0 if times is None else int(times.argmax())
            advice = f"fill it in, or {chunk.how_to_leave_out(row)}"
            raise chunk.fault(row, name, f"the time is missing; {advice}")
        scale = clock.scale
        if self.scale and self.scale.zoned:
            rows = TimeReader.for_recipe(self._rows.time, self._rows)
            rows.zone, rows.has_hours = self._rows.zone or "UTC", True
            times, scale = rows.beside_rows(times, scale)
        if self.scale and (scale.dates, scale.zoned) != (self.scale.dates, self.scale.zoned):
            raise InputError(f"the times of the events {scale.unlike(self.scale)}")
        self.scale, self.zone = self.scale or scale, clock.zone
        return scale.microseconds(times)


def _leading_texts(name: FeatureName, chunk: TableChunk) -> list[str]:
    column = chunk.columns[name][:LEADING_ROWS]
    cells = column.first_rows() if isinstance(column, Categorical) else ()
    return [text for _, cell in cells if (text := str(cell).strip())]


def _are_codes(name: FeatureName, first: TableChunk) -> bool:
    """Tell whether a column names things, as `store_id` does, or as 536365 beside C536379 does."""
    texts = _leading_texts(name, first)
    has_code = any(_CODE.fullmatch(text) and not spells_number(text) for text in texts)
    return bool(_NAMED_AS_CODES.search(str(name))) or (has_code and all(map(str.isalnum, texts)))


def _are_dates(name: FeatureName, first: TableChunk) -> bool:
    """Tell whether a column has further times, such as that of a delivery, which may be later."""
    return bool(texts := _leading_texts(name, first)) and all(map(DATE.fullmatch, texts))


def _are_serial(numbers: Floats, times: Ints) -> bool:
    step = len(times) // 100_000 + 1
    numbers, times = numbers[::step], times[::step]
    numbers, times = numbers[numbers == numbers], times[numbers == numbers]
    if (numbers % 1).any() or len(np.unique(numbers)) < _LEAST_SERIALS or not np.ptp(times):
        return False
    ranks = (cells.argsort(kind="stable").argsort() for cells in (numbers, times))
    return bool(np.corrcoef(*ranks)[0, 1] > _IN_STEP)
