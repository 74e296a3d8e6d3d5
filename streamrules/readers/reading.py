"""One pass over a table: from chunks of cells to blocks of features, labels and weights."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamrules.data.block import Block, Categorical, Column, checked_weights
from streamrules.data.schema import MAX_CLASSES, check_class_count
from streamrules.data.values import FeatureName
from streamrules.data.vocabulary import Vocabulary
from streamrules.errors import InputError, listing, no_feature_among, option, unknown, warn
from streamrules.jit.arrays import Floats
from streamrules.logs.recipe import Recipe, history_names
from streamrules.readers.columns import type_inference
from streamrules.readers.columns.features import FeatureReader
from streamrules.readers.columns.kinds import ColumnReader, Place
from streamrules.readers.columns.totals import Totals
from streamrules.readers.expected import Expected
from streamrules.readers.log import LogReader
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.readers.outcomes import OutcomeTable
from streamrules.readers.table import Chunk, Kind, Table, check_width
from streamrules.streams.targets import REGRESSION

_MANY_CLASSES = 100


class Reading:
    """Gives each column its role and its reader."""

    def __init__(
        self,
        table: Table,
        options: ReadOptions,
        expected: Expected,
        outcomes: OutcomeTable | None = None,
    ) -> None:
        self.table, self._expected = table, expected
        joined = outcomes.columns if outcomes else []
        self.given = options = options.spelled_as([*table.names, *joined])
        stated_dates = options.calendar
        options = options.with_recipe(expected.recipe, [*table.names, *joined])
        self._check_history(options, stated=options.history != list(expected.recipe.history))
        options.check_times()
        self._renamed = expected.names_for(table.names)
        kinds = {
            n: expected.kinds[own] for n, own in self._renamed.items() if own in expected.kinds
        }
        kinds = {**expected.kinds, **kinds}
        self.target = table.default_target
        if self.target in (aside := [*(n for _, n in options.log_columns), *options.calendar]):
            self.target = next((n for n in table.names[::-1] if n not in aside), self.target)
        if outcomes:
            self.target = outcomes.target
        elif options.past is not None and options.target not in (None, *table.names):
            self.target = options.target  # Only the past has labels.
        elif options.target is not None:
            self.target = self._column("target column", options.target)
        elif expected.recipe.target is not None and self.target in {*kinds, *aside, *options.drop}:
            self.target = expected.recipe.target  # The source has no labels.
        if not table.names:
            raise InputError("there are no columns")
        if self.target is None:
            raise InputError(
                f"no column is clearly the last, as in a folder with partitions; name the target "
                f"with {option('target')}"
            )
        self.rows = 0
        self.classes = Vocabulary()
        self._warn_of_blanks = options.missing is None and not (table.typed or table.declared)
        self._weight = None if options.weight is None else self._column("weight", options.weight)
        dropped = [
            self._column("column to drop", n)
            for n in options.drop
            if n not in options.recipe.counted
        ]
        if self.target in (*dropped, self._weight):
            raise InputError(
                f"{self.target!r} is the target, so it cannot also be dropped or be the weight; "
                f"name another with {option('target')}"
            )
        table.ensure([self.target, self._weight, *kinds])
        table.ignored += [name for name in dropped if name != self._weight]
        nominal = {self._column("nominal column", name): Kind.CATEGORY for name in options.nominal}
        self._kinds = {**table.declared, **kinds, **nominal}
        self._features = FeatureReader(table, options, expected, self._kinds)
        self._cells = self._features.cells
        self.options = options = replace(options, target=self.target)
        dates = [n for n in self._features.dated if n in table.names or n in stated_dates]
        unneeded = [options.label_time] * (self.target not in table.names)
        elsewhere = {*joined, *unneeded} - {*table.names}
        own = [pair for pair in options.log_columns if pair[1] not in elsewhere]
        self._set_aside([*own, *(("calendar", name) for name in dates)])
        self._log = LogReader(table, options, expected, outcomes)
        self._lookalikes_found = False

    @property
    def task(self) -> str | None:
        return self._log.task

    def blocks(self) -> Iterator[Block]:
        """While most labels are new, read ahead: learning them would only delay the refusal."""
        held: list[Block] = []
        for block in self._blocks():
            held.append(block)
            if len(self.classes) <= max(_MANY_CLASSES, self.rows // 2):
                yield Block.join(held) if len(held) > 1 else block
                held.clear()
        if held:
            yield Block.join(held)

    def _blocks(self) -> Iterator[Block]:
        numeric, totals = set[FeatureName](), Totals()
        for chunk in self.table.chunks(numeric):
            place = Place(self.table.unit, chunk.lines, at_start=self.rows == 0)
            columns, own = self._read_features(chunk, place), self._features.own
            numeric.update(name for name in own if own[name].kind is Kind.NUMBER)
            log = self._log.read(chunk, place)
            labels = log.labels
            numeric.update([self.target] * (self.task == REGRESSION and not place.at_start))
            if place.at_start:
                self._review({name: columns[name] for name in own}, labels, numeric)
            if self.task != REGRESSION:
                self._note_classes(labels)
            self.rows += len(labels)
            totals.add({name: columns[name] for name in own if name in columns})
            columns = {**columns, **log.columns}
            columns = {self._renamed.get(name, name): cells for name, cells in columns.items()}
            if place.at_start and self._expected.learned:
                self._check_features([*columns, *self.options.recipe.counted])
            yield Block(columns, labels, self._weights(chunk, place), log.events)
        if self.rows == 0:
            raise InputError("there is a header, but no rows")
        totals.warn_of_last(place.of(-1), self.table.how_to_skip(place.lines[-1]))

    def _check_history(self, options: ReadOptions, stated: bool) -> None:
        """A source need not have a remembered key if it brings the features that are made of it."""
        for key in options.history:
            brought = [name for name in history_names(key) if name in self.table.names]
            if stated:
                self._column("history key", key)
            elif key not in self.table.names and not brought:
                raise InputError(f"the history needs the missing column {key!r}")

    def _check_features(self, columns: list[FeatureName]) -> None:
        learned = self._expected.kinds
        if learned and not any(name in columns for name in learned):
            raise InputError(no_feature_among(learned, columns))
        if absent := [name for name in learned if name not in columns]:
            warn(f"the model has learned {listing(absent)}, which this source does not give it")

    def _column(self, role: str, name: Any) -> FeatureName:
        if name not in self.table.names:
            raise unknown(role, name, self.table.names)
        return name  # type: ignore[no-any-return]

    def _set_aside(self, columns: list[tuple[str, FeatureName]]) -> None:
        table = self.table
        for role, name in columns:
            if self._column(f"{role} column", name) in (self.target, self._weight):
                raise InputError(
                    f"{name!r} is the target or the weight, so it cannot also be the {role}; "
                    f"name another with {option('target')}"
                )
            table.verbatim.append(name)
        table.ignored = [name for name in table.ignored if name not in table.verbatim]

    @property
    def kinds(self) -> list[Kind | None]:
        """The kind of each feature, or None while it has been empty."""
        own = [reader.kind for reader in self._features.own.values()]
        keys = [key for key in self.options.history if key not in self.options.drop]
        counted = self.options.recipe.counted.keys() - {*self._features.own, *self.options.drop}
        return (
            own
            + [Kind.CATEGORY] * len(keys)
            + [Kind.NUMBER] * (len(self._features.made) + len(counted))
        )

    def recipe(self, given: Recipe) -> Recipe:
        """Add to the given options what the leading rows have shown."""
        scales = [self._log.events.scale, *(dates.scale for dates in self._features.dates)]
        unstated = set(self._features.dated) - {*given.calendar, *self._expected.recipe.calendar}
        return replace(
            given,
            target=self.target,
            missing=given.missing
            and (*given.missing, *self._cells.missing.words - {*given.missing}),
            calendar=tuple(self._features.dated) if unstated else given.calendar,
            marks=tuple(sorted({own.mark for own in self._features.own.values() if own.mark})),
            numeric_times=bool(scales[0] and not scales[0].dates),
            zoned_times=any(scale and scale.zoned for scale in scales),
        )

    def _read_features(self, chunk: Chunk, place: Place) -> dict[FeatureName, Column]:
        others = {
            self.target,
            self._weight,
            *self.options.history,
            *self.table.ignored,
            *self.table.verbatim,
        }
        names = [name for name in chunk.columns if name not in others]
        check_width(len({*self._features.own, *names}))
        if not (names or self._features.own or self._features.made or self.options.history):
            raise InputError("no column is left to learn from")
        return self._features.read(chunk, place, names)

    def _weights(self, chunk: Chunk, place: Place) -> Floats | None:
        if self._weight is None:
            return chunk.weights
        reader = ColumnReader(self._weight, Kind.NUMBER, self._cells, self.table)
        weights = np.asarray(reader.read(chunk.columns[self._weight], place))
        if (wrong := ~(weights >= 0)).any():
            raise InputError(
                f"{place.of(int(wrong.argmax()))}, column {self._weight!r}: "
                "a weight cannot be missing or negative"
            )
        return checked_weights(weights)

    def _review(
        self, columns: dict[FeatureName, Column], labels: Categorical, numeric: set[FeatureName]
    ) -> None:
        self.table.check_header(numeric)
        for name, column in columns.items():
            type_inference.warn_of_feature(
                name, column[:LEADING_ROWS], self._cells, self.options.time is not None
            )
        for name, column in {**columns, self.target: labels}.items():
            if self._warn_of_blanks and isinstance(column, Categorical):
                type_inference.warn_of_kept_blanks(name, column.values)

    def _note_classes(self, labels: Categorical) -> None:
        if len(self.classes) > MAX_CLASSES or all(label in self.classes for label in labels.values):
            return
        for _, label in labels.first_rows():
            self.classes.add(label)
        if self.task or any(isinstance(label, str) for label in self.classes):
            check_class_count(len(self.classes))  # Otherwise they may be for a regressor.
        if not self._lookalikes_found:
            self._lookalikes_found = type_inference.warn_of_lookalikes("labels", self.classes)
