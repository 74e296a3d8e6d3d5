"""One pass over a table, from chunks of cells to blocks."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from streamrules.data.block import Block, Categorical, Column, checked_weights
from streamrules.data.meaning import spells_number
from streamrules.data.schema import MAX_CLASSES, check_class_count
from streamrules.data.times import SEVERAL_ZONES
from streamrules.data.values import FeatureName
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError, listing, no_feature_among, option
from streamrules.jit.arrays import Floats
from streamrules.logs.calendars import calendar_of_column
from streamrules.logs.dates import common_zone
from streamrules.logs.recipe import Recipe, saved_name
from streamrules.readers.columns import checks
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.columns.kinds import ColumnReader, LearnedReader
from streamrules.readers.log import LogReader, OutcomeTable, time_reader
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.readers.settling import Expected
from streamrules.readers.spelling import Spellings
from streamrules.readers.table import ROWS_AHEAD, Kind, Table, TableChunk, check_width
from streamrules.streams.targets import REGRESSION

_MANY_CLASSES = 100
_Columns = dict[FeatureName, Column]


class FeatureReader:
    """Reads a table's features, and makes the calendar features that it lacks.

    `readers` has each column that has been met. The features `made` come from the `dates`.
    `renamed` gives the model's name for each column that it knows. For `scoring`, the model alone
    says what kind a column is.
    """

    def __init__(
        self, table: Table, options: ReadOptions, expected: Expected, scoring: bool = False
    ) -> None:
        recipe = options.recipe
        self._table = table
        self.renamed = expected.features_in(table.names)
        self._kinds = {column: expected.kinds[name] for column, name in self.renamed.items()}
        if not scoring:
            nominal = dict.fromkeys(recipe.nominal, Kind.CATEGORY)
            numeric = dict.fromkeys(options.layout.numeric, Kind.NUMBER)
            self._kinds = {**table.declared, **numeric, **expected.kinds, **self._kinds, **nominal}
        self._reader_class = LearnedReader if scoring else ColumnReader
        self._derived = recipe.derived
        self._marks = expected.recipe.marks if expected.learned else None
        self._is_settled = bool(expected.learned or expected.recipe) and not expected.learns
        table.spellings = Spellings(options, expected.model)  # Its names are settled by now.
        self._derived_parser = CellParser(options.layout)  # No missing code hides a derived value.
        self.parser = CellParser(options.layout, recipe.missing)
        self.readers: dict[FeatureName, ColumnReader] = {}

        kept = set(table.names) - set(recipe.drop)
        absent = [name for name in recipe.calendar_features if name not in kept]
        self.made = [name for name in absent if recipe.calendar_features[name] in table.names]
        columns = dict.fromkeys(recipe.calendar_features[name] for name in self.made)
        self.dates = [time_reader(column, table, options) for column in columns]

    def read(self, chunk: TableChunk, names: Iterable[FeatureName]) -> _Columns:
        """Return these columns of the table, and then the features that are made from dates."""
        features = {name: self._reader_of(name).read(chunk.columns[name], chunk) for name in names}
        for dates in self.dates:
            parts = calendar_of_column(dates, chunk.series(dates.name), chunk.place)
            features |= {name: part for name, part in parts.items() if name in self.made}
        return features

    def _reader_of(self, name: FeatureName) -> ColumnReader:
        if name not in self.readers:
            parser = self._derived_parser if name in self._derived else self.parser
            reader = self._reader_class(name, self._kinds.get(name), parser, self._table)
            reader.learned_marks, reader.refuses_doubts = self._marks, not self._is_settled
            self.readers[name] = reader
        return self.readers[name]


class BlockReader:
    """Turns a table into blocks, by the options that `for_table` has settled for it."""

    def __init__(
        self, table: Table, options: ReadOptions, expected: Expected, outcomes: OutcomeTable | None
    ) -> None:
        self.table = table
        self.classes = Meanings(exact=options.recipe.target in options.recipe.nominal)
        self.n_rows = 0
        self._recipe = recipe = options.recipe
        self._expected = expected
        self._columns: list[FeatureName] = []  # The features of the leading rows.
        self._features = FeatureReader(table, options, expected)

        table.include([recipe.target, recipe.weight, *self._features.renamed])
        aside = (*options.log_columns.values(), *recipe.calendar)
        table.verbatim += [name for name in aside if name in table.names]
        dropped = [
            name for name in recipe.drop if name != recipe.weight and name not in recipe.derived
        ]
        table.ignored = [name for name in (*table.ignored, *dropped) if name not in table.verbatim]
        self._log = LogReader(table, options, expected, outcomes)
        self._weight_reader = ColumnReader(recipe.weight, Kind.NUMBER, self._features.parser, table)

    @property
    def task(self) -> str | None:
        """The task, if it is stated or the labels have shown it."""
        return self._log.task

    def describe_columns(self, n_of_events: int) -> str:
        """Say how many features there are of each kind."""
        recipe, readers = self._recipe, self._features.readers
        kinds = Counter(reader.kind for reader in readers.values())
        n_counted = len(recipe.history_features.keys() - {*readers, *recipe.drop})
        n_keys = len({*recipe.history} - recipe.set_aside)
        n_numeric = kinds[Kind.NUMBER] + len(self._features.made) + n_counted + n_of_events
        n_categorical = kinds[Kind.CATEGORY] + kinds[Kind.BOOLEAN] + n_keys
        empty = f", {kinds[None]:,} empty" if kinds[None] else ""
        return f"{n_numeric:,} numeric and {n_categorical:,} categorical columns{empty}"

    def blocks(self) -> Iterator[Block]:
        """Yield the rows.

        While most labels are distinct, blocks are held back: the target may soon be refused for
        having too many classes, and learning them first would waste time.
        """
        held: list[Block] = []
        for block in self._blocks():
            held.append(block)
            self.n_rows += len(block)
            if len(self.classes) <= max(_MANY_CLASSES, self.n_rows // 2):
                yield Block.join(held) if len(held) > 1 else block
                held.clear()
        if held:
            yield Block.join(held)

    def recipe_additions(self, given: Recipe) -> dict[str, Any]:
        """Return what the header and the leading rows add to the given recipe."""
        time_scale = self._log.time.scale
        scales = [time_scale, *(dates.scale for dates in self._features.dates)]
        shown = {
            "target": saved_name(self._recipe.target),
            **self.table.spellings.to_remember(self.table),
            "numeric_times": bool(time_scale and not time_scale.dates),
            "zoned_times": any(scale and scale.zoned for scale in scales),
            "date_order": self._date_order(),
            "zone": self._zone(),
        }
        declared = self.table.declared_values
        if codes := [name for name in declared if Meanings(declared[name]).twins]:
            shown["nominal"] = tuple(dict.fromkeys([*self._recipe.nominal, *codes]))
        if given.missing:  # A code such as -9,5 must be known in a file with other marks too.
            respelled = self._features.parser.missing.words - {*given.missing}
            shown["missing"] = (*given.missing, *respelled)
        if {*self._recipe.calendar} - {*given.calendar, *self._expected.recipe.calendar}:
            shown["calendar"] = self._recipe.calendar
        return shown

    def _date_order(self) -> str | None:
        """Return the order that a model remembers, or else the one in which all the dates are."""
        readers = (self._log.time, self._log.label_time, *self._features.dates)
        orders = {reader.order for reader in readers if reader.order}
        return self._recipe.date_order or (orders.pop() if len(orders) == 1 else None)

    def _zone(self) -> str | None:
        """Return the zone of all the times. That of a calendar may change later, as in spring."""
        for dates in self._features.dates:
            n_rows = 0
            for cells in self.table.ahead(dates.name) if dates.zone else ():
                dates.note_zones(cells)
                n_rows += len(cells)
                if dates.zone == SEVERAL_ZONES or (n_rows >= ROWS_AHEAD and ":" in str(dates.zone)):
                    return SEVERAL_ZONES
        readers = (self._log.time, *self._features.dates)
        return common_zone([self._recipe.zone, *(reader.zone for reader in readers)])

    def _blocks(self) -> Iterator[Block]:
        readers, renamed = self._features.readers, self._features.renamed
        recipe, numeric = self._recipe, self.table.numeric
        for chunk in self.table.chunks(may_be_empty=self._expected.learns):  # A quiet day.
            features = self._read_features(chunk)
            logged = self._log.read(chunk)
            numeric.update(name for name, reader in readers.items() if reader.kind is Kind.NUMBER)
            if chunk.at_start:
                not_derived = {name: features[name] for name in readers if name in features}
                self._check_leading_rows(not_derived, logged.labels)
            if self.task != REGRESSION:
                self._note_classes(logged.labels, chunk)
            elif not chunk.at_start:
                numeric.add(recipe.target)
            features |= logged.columns
            columns = {renamed.get(name, name): column for name, column in features.items()}
            if chunk.at_start:
                self._columns = [*columns, *recipe.history_features, *recipe.event_features]
                if (expected := self._expected).learned:
                    weight = [expected.recipe.weight] if expected.learns else []
                    self.check_features([*expected.kinds, *weight], expected.recipe)
            weights = self._weights(chunk)
            if self.table.spellings.may_group_by_points:
                numeric.clear()
            yield Block(columns, logged.labels, weights, logged.stamps)

    def _read_features(self, chunk: TableChunk) -> _Columns:
        recipe, table = self._recipe, self.table
        keys = recipe.history + recipe.key
        others = {recipe.target, recipe.weight, *keys, *table.ignored, *table.verbatim}
        names = [name for name in chunk.columns if name not in others]
        check_width(len({*self._features.readers, *names}))
        if not (names or self._features.readers or self._features.made or keys):
            raise InputError("no column is left to learn from")
        return self._features.read(chunk, names)

    def _weights(self, chunk: TableChunk) -> Floats | None:
        if (name := self._recipe.weight) is None:
            return chunk.weights
        weights = np.asarray(self._weight_reader.read(chunk.columns[name], chunk))
        if (wrong := ~(weights >= 0)).any():
            raise chunk.fault(int(wrong.argmax()), name, "a weight cannot be missing or negative")
        return checked_weights(weights)

    def _check_leading_rows(self, columns: _Columns, labels: Categorical) -> None:
        """Check the header, and warn of leading rows that may not mean what they seem to."""
        recipe, table = self._recipe, self.table
        table.check_header()
        is_timed = recipe.time is not None
        for name, column in columns.items():
            checks.warn_of_feature(name, column[:LEADING_ROWS], self._features.parser, is_timed)
        if recipe.missing is None and not (table.typed or table.declared):
            for name, column in {**columns, recipe.target: labels}.items():
                if isinstance(column, Categorical):
                    checks.warn_of_kept_blanks(name, column.values)

    def check_features(self, learned: Collection[FeatureName], remembered: Recipe) -> None:
        """Refuse a table that lacks what a model has `learned` from, unless options say so."""
        recipe, table, columns = self._recipe, self.table, {*self._columns}
        features = [name for name in learned if name != remembered.weight]
        if not columns:
            return
        if features and columns.isdisjoint(features):
            raise InputError(no_feature_among(features, self._columns))
        excused = {None, *remembered.drop, *recipe.drop, *table.names}
        excused |= remembered.derived.keys() - recipe.derived.keys()
        if table.is_sparse:  # An absent key is a gap.
            excused.update(features)
        if recipe.weight is not None or recipe.target not in table.names:
            excused.add(remembered.weight)
        needed = (recipe.derived.get(name, name) for name in learned if name not in columns)
        if absent := [name for name in dict.fromkeys(needed) if name not in excused]:
            advice = f", or go on without it with {option('drop', [*recipe.drop, *absent])}"
            raise InputError(
                f"the model needs the missing column {listing(absent)}; add it"
                + (advice if self._expected.learns else ", empty if need be")
            )

    def _note_classes(self, labels: Categorical, chunk: TableChunk) -> None:
        if len(self.classes) > MAX_CLASSES or all(label in self.classes for label in labels.values):
            return
        target = self._recipe.target
        are_stated = self.classes.exact or target in self.table.declared_values
        for row, label in labels.first_rows():
            doubt = self.classes.warning_of_lookalike(label, self.classes.add(label))
            if doubt and not (are_stated or spells_number(label)):  # 01 and 1 may be two codes.
                advice = f"otherwise say {option('nominal', [target])}"
                raise chunk.fault(row, target, f"the target {doubt}; {advice}")
        if self.task or any(isinstance(label, str) for label in self.classes):
            check_class_count(len(self.classes))  # Otherwise they may be for a regressor.
        if chunk.at_start and not are_stated:
            checks.warn_of_lookalikes("labels", labels.values)
