"""Reading the labels, ids, times and keys of a log and of its past, and ordering its rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.block import Block, Categorical, Stamps, as_categorical, join_columns
from streamrules.data.meaning import as_key, folded
from streamrules.data.times import EXCEL, TimeScale
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, lacking, listing, option, warn
from streamrules.jit.arrays import Ints
from streamrules.logs.dates import order_shown
from streamrules.logs.recipe import Recipe
from streamrules.logs.times import TimeReader
from streamrules.readers.columns import checks
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.columns.kinds import ColumnReader, LabelReader, TargetReader
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.readers.settling import Expected, named_columns, spelled_as
from streamrules.readers.sources import as_source, open_table, source_name
from streamrules.readers.table import Kind, Table, TableChunk
from streamrules.streams.targets import REGRESSION, look_measured

MAX_CELLS = 100_000_000
"""The most cells that are sorted or shuffled, which is done in memory."""


class TargetColumn:
    """Reads the target, as classes or as numbers. If the table lacks it, no row has a label.

    `task` is None until it is stated, or the leading rows show that the target is a number.
    """

    def __init__(self, table: Table, options: ReadOptions, expected: Expected) -> None:
        recipe = options.recipe
        self.task = recipe.task or expected.task
        self._name = name = recipe.target
        parser = CellParser(options.layout, recipe.missing)
        known_kind = expected.kinds.get(name, table.declared.get(name))
        self._are_codes = name in recipe.nominal or known_kind is Kind.CATEGORY
        as_text = expected.text_labels or name in recipe.nominal
        self._classes = LabelReader(name, Kind.CATEGORY if as_text else None, parser, table)
        self._numbers = TargetReader(name, Kind.NUMBER, parser, table)
        if not as_text and (values := table.declared_values.get(name)):
            self._classes.kind = self._classes.infer_kind(Categorical.of(values), declared=True)

    def read(self, chunk: TableChunk) -> Categorical:
        """Return the labels of a chunk."""
        column = chunk.columns.get(self._name, Categorical.missing(len(chunk)))
        if self.task != REGRESSION:
            labels = self._classes.read(column, chunk)
            if self.task or not chunk.at_start:
                return labels
            leading = [label for _, label in labels[:LEADING_ROWS].first_rows()]
            if self._are_codes or not look_measured(leading):
                checks.check_classes(self._name, leading, self._are_codes)
                return labels
            self.task = REGRESSION
        return as_categorical(self._numbers.read(column, chunk))


def time_reader(name: FeatureName, table: Table, options: ReadOptions) -> TimeReader:
    """Return the reader of a column of times. A pattern that the table declares comes first."""
    recipe = options.recipe
    parser = CellParser(options.layout, recipe.missing)
    pattern = table.time_formats.get(name, recipe.time_format)
    first_day = table.first_day if pattern == EXCEL else 0

    def day_number(cell: object) -> float | None:
        return None if (number := parser.number(cell)) is None else number + first_day

    def shown_by(*columns: FeatureName) -> str | None:
        parts = (cells for column in columns for cells in table.ahead(column))
        return next(filter(None, map(order_shown, parts)), None)

    def look_ahead() -> str | None:
        all_dates = (recipe.time, recipe.label_time, *recipe.calendar)
        return shown_by(name) or recipe.date_order or shown_by(*all_dates)

    number = day_number if first_day else parser.number
    return TimeReader(
        name, pattern, parser.missing, number, zone=recipe.zone, look_ahead=look_ahead
    )


class OutcomeTable:
    """The table given as `outcomes`: each id's label and label time, to be joined to a log.

    `columns` are those that it adds to a log: the target, and then the label time if it has that.
    """

    def __init__(self, options: ReadOptions, expected: Expected) -> None:
        source = as_source(options.outcomes)
        if options.recipe.id is None:
            raise InputError(f"{option('outcomes')} are matched to rows by id; give {option('id')}")
        self.name = source_name(source)
        self.row_times: TimeReader | None = None  # What has read the times of the latest rows.
        with open_table(source, options.for_companion(source), expected.columns) as table:
            options = spelled_as(options, table.names)
            target = _outcome_column(table, options.recipe)
            self.has_times = options.recipe.label_time in table.names
            self.columns = [target, options.recipe.label_time] if self.has_times else [target]
            self._read(table, options.with_recipe(target=target), expected)
            self._merge_repeats()
        self._matched = np.zeros(len(self._ids), np.bool_)

    def joined(self, block: Block) -> Block:
        """Give rows their outcomes by id, refusing one that contradicts a row's own label."""
        stamps = block.stamps
        assert stamps is not None and stamps.ids is not None
        places = self._ids.get_indexer(pd.Index(list(map(as_key, stamps.ids)), dtype=object))
        has_outcome = places >= 0
        self._matched[places[has_outcome]] = True
        codes = np.append(self._labels.codes, -1)[places]
        outcomes = Categorical(codes, self._labels.values).compact()
        _refuse_conflicts(stamps.ids, block.labels, outcomes)
        both = as_categorical(join_columns([block.labels, outcomes]))
        labels = both[np.arange(len(block)) + len(block) * has_outcome]
        return replace(block, labels=labels, stamps=self._with_label_times(stamps, places))

    def check_ids(self, rows: Iterable[Block] = ()) -> None:
        """Refuse outcomes of which none has met its row, even once these `rows` are read."""
        unread = iter(rows)
        while len(self._ids) and not self._matched.any():
            if next(unread, None) is None:
                raise InputError(
                    f"no outcome in {self.name} has the id of a row; write ids such as "
                    f"{self._ids[0]!r} as the rows do, or leave out {option('outcomes')}"
                )

    def warn_of_strays(self) -> None:
        """Warn of the outcomes whose id no row has had."""
        if not len(self._ids):
            warn(f"{self.name} holds no outcomes")
        if strays := self._ids[~self._matched].tolist():
            warn(
                f"{len(strays):,} of the {len(self._ids):,} outcomes in {self.name} have no row "
                f"here or waiting, and are not used; their ids include {listing(strays[:3])}"
            )

    def _with_label_times(self, stamps: Stamps, places: Ints) -> Stamps:
        """Give each row the earlier of its label time and that of the outcome at its place."""
        scale = stamps.scale
        if not self.has_times or scale is None or stamps.times is None or stamps.ids is None:
            return stamps
        times = never = np.full(len(places), scale.never)
        if self._scale and self.row_times:
            known = np.append(self._times, self._scale.never)[places]
            times, outcome_scale = self.row_times.beside_rows(known, self._scale)
            if outcome_scale != scale:
                raise InputError(f"the times of {self.name} {outcome_scale.unlike(scale)}")
        if (early := times < stamps.times).any():
            row = int(early.argmax())
            raise InputError(
                f"{self.name} has the outcome of id {stamps.ids[row]!r} at "
                f"{scale.written(times[row])}, which is before its row at "
                f"{scale.written(stamps.times[row])}"
            )
        in_log = never if stamps.label_times is None else stamps.label_times
        return replace(stamps, label_times=np.minimum(in_log, times))

    def _read(self, table: Table, options: ReadOptions, expected: Expected) -> None:
        recipe = options.recipe
        table.verbatim += [recipe.id, *self.columns[1:]]
        table.ignored = [name for name in table.names if name not in (recipe.id, *self.columns)]
        target = TargetColumn(table, options, expected)
        clock = time_reader(recipe.label_time, table, options)
        ids: list[object] = []
        labels = [Categorical.missing(0)]
        times: list[NDArray[Any]] = []
        for chunk in table.chunks(may_be_empty=True):
            chunk_labels = target.read(chunk)
            rows = np.flatnonzero(chunk_labels.codes >= 0)
            chunk_ids = list(map(as_key, chunk.series(recipe.id).iloc[rows].tolist()))
            if None in chunk_ids:
                row = rows[chunk_ids.index(None)]
                raise InputError(f"{chunk.place(row)}: an outcome has no id")
            ids += chunk_ids
            labels.append(chunk_labels[rows])
            if self.has_times:
                arrived = clock.read_outcomes(chunk.series(clock.name), chunk.place)
                times += [] if arrived is None else [arrived[rows]]
        self.task = target.task
        self._scale = clock.scale
        self._ids = pd.Index(ids, dtype=object)
        self._labels = as_categorical(join_columns(labels))
        n_untimed = len(ids) - sum(map(len, times))  # Those in the chunks before the first time.
        never = clock.scale.never if clock.scale else 0
        self._times = np.concatenate([np.full(n_untimed, never), *times])

    def _merge_repeats(self) -> None:
        """Keep each id's earliest outcome, if the others agree with it."""
        order = self._times.argsort(kind="stable")
        ids, labels = self._ids[order], self._labels[order]
        first: Ints = np.flatnonzero(~ids.duplicated())
        _refuse_conflicts(ids, labels[first[ids[first].get_indexer(ids)]], labels)
        self._ids, self._labels, self._times = ids[first], labels[first], self._times[order][first]


def _outcome_column(table: Table, recipe: Recipe) -> FeatureName:
    """Return the target of a table of outcomes, which by default is its only other column."""
    others = [name for name in table.names if name not in (recipe.id, recipe.label_time)]
    table.require("id column", recipe.id)
    table.require("target column", recipe.target)
    if recipe.target is None and len(others) != 1:
        raise InputError(
            f"name the column of outcomes with {option('target')}; besides the id and the "
            f"label time there is {listing(others) or 'none'}"
        )
    return others[0] if recipe.target is None else recipe.target


def _refuse_conflicts(
    ids: NDArray[Any] | pd.Index, first: Categorical, second: Categorical
) -> None:
    """Refuse a row that has a label in both columns, unless the two mean the same."""
    labels = as_categorical(join_columns([first, second]))
    one, other = np.split(labels.recoded(list(map(folded, labels.values))).codes, 2)
    if (differ := (one != other) & (one >= 0) & (other >= 0)).any():
        row = int(differ.argmax())
        both = " and ".join(repr(each.values[each.codes[row]]) for each in (first, second))
        raise InputError(f"id {ids[row]!r} has two outcomes, {both}; keep only one")


class LogReader:
    """Reads each row's id, times and label, and its keys, by settled options."""

    def __init__(
        self, table: Table, options: ReadOptions, expected: Expected, outcomes: OutcomeTable | None
    ) -> None:
        recipe, remembered = options.recipe, expected.recipe
        if outcomes and recipe.id not in table.names:
            raise InputError(f"{option('outcomes')} need the missing column {recipe.id!r}")
        needs_label_times = not outcomes.has_times if outcomes else recipe.target in table.names
        if needs_label_times and recipe.label_time not in (None, *table.names):
            raise InputError(
                f"the column {recipe.label_time!r} is missing, which says when outcomes count"
            )
        self._options, self._outcomes = options, outcomes
        learned_times = expected.learned and remembered.time is not None
        self._needs_dates = learned_times and remembered.scale.dates
        columns = {role: name for role, name in options.log_columns.items() if name in table.names}
        self._id = columns.get("id")
        self.time = time_reader(columns.get("time"), table, options)
        self.label_time = time_reader(columns.get("label_time"), table, options)
        self._latest_time: float | None = None
        self._target = TargetColumn(table, options, expected)
        parser = CellParser(options.layout, recipe.missing)
        keys = [key for key in dict.fromkeys(recipe.history + recipe.key) if key in table.names]
        self._keys = [ColumnReader(key, Kind.CATEGORY, parser, table) for key in keys]
        table.include([recipe.target, *keys])

    @property
    def task(self) -> str | None:
        """The task, if it is stated or the labels have shown it."""
        return self._target.task or (self._outcomes.task if self._outcomes else None)

    def read(self, chunk: TableChunk) -> Block:
        """Return a chunk's labels and stamps, in a block whose only columns are the keys."""
        keys = {key.name: key.read(chunk.column(key.name), chunk) for key in self._keys}
        stamps = self._stamps(chunk)
        if self._needs_dates and stamps and stamps.scale == TimeScale(dates=False):
            raise InputError(
                "the model learned from dates, but these times are plain numbers; say what they "
                f"count, as in {option('time_format', 'ms')} or {option('time_format', 'excel')}"
            )
        block = Block(keys, self._target.read(chunk), None, stamps)
        if self._outcomes is None:
            return block
        self._outcomes.row_times = self.time
        return self._outcomes.joined(block)

    def _stamps(self, chunk: TableChunk) -> Stamps | None:
        """Return the stamps of a chunk, or None if the table has neither ids nor times."""
        lines = np.asarray(chunk.lines)
        ids = None if self._id is None else _as_given(chunk.series(self._id))
        if self.time.name is None:
            return None if ids is None else Stamps(lines, chunk.unit, ids)
        cells = chunk.series(self.time.name)
        times = self._times(cells, chunk)
        has_label_times = self._options.recipe.label_time is not None
        label_times = self._label_times(chunk, times) if has_label_times else None
        return Stamps(lines, chunk.unit, ids, _as_given(cells), times, label_times, self.time.scale)

    def _times(self, cells: pd.Series, chunk: TableChunk) -> NDArray[Any]:
        """Read the rows' times, refusing one that is missing or out of order."""
        times = self.time.read(cells, chunk.place)
        name, scale = self.time.name, self.time.scale
        if times is None or scale is None or (gaps := times == scale.never).any():
            row = 0 if times is None else int(gaps.argmax())
            advice = f"fill it in, or {chunk.how_to_leave_out(row)}"
            raise chunk.fault(row, name, f"the time is missing; {advice}")
        before = times[:1] if self._latest_time is None else self._latest_time
        if not self._options.sort and (backwards := times < np.append(before, times[:-1])).any():
            row = int(backwards.argmax())
            problem = f"{cells.iloc[row]} is out of order, being earlier than the row before it"
            raise chunk.fault(row, name, f"{problem}; sort the rows, or say {option('sort', True)}")
        self._latest_time = times[-1]
        return times

    def _label_times(self, chunk: TableChunk, times: NDArray[Any]) -> NDArray[Any]:
        """Read when each label became known, which is never if its cell or column is missing."""
        name, scale = self.label_time.name, self.time.scale
        assert scale is not None
        cells = None if name is None else chunk.series(name)
        known = None if cells is None else self.label_time.read_outcomes(cells, chunk.place)
        if cells is None or known is None or self.label_time.scale is None:
            return np.full(len(times), scale.never)
        label_times, label_scale = self.time.beside_rows(known, self.label_time.scale)
        if label_scale != scale:
            what = "a time zone" if label_scale.dates == scale.dates else "dates"
            raise InputError(
                f"{chunk.place(int((label_times != label_scale.never).argmax()))}: only one of "
                f"{self.time.name!r} and {name!r} has {what}; write both in the same way"
            )
        if (early := label_times < times).any():
            row = int(early.argmax())
            asked = chunk.series(self.time.name).iloc[row]
            message = (
                f"the outcome at {cells.iloc[row]} is before its row at {asked}; mend or leave out "
                f"the row, or check that {option('time')} and {option('label_time')} are not "
                "swapped"
            )
            raise chunk.fault(row, name, message)
        return label_times


def _as_given(column: pd.Series) -> NDArray[Any]:
    """Return cells for the outputs. Whole numbers stay whole, even where a format made floats."""
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        return np.array([None if pd.isna(cell) else int(cell) for cell in column], object)
    cells: NDArray[Any] = column.to_numpy(object)
    return np.where(column.isna(), np.array(None), cells) if column.hasnans else cells


def check_history_columns(table: Table, recipe: Recipe) -> None:
    """Refuse a table that lacks the time or a key, without which its rows cannot be counted."""
    if absent := [name for name in (recipe.time, *recipe.history) if name not in table.names]:
        raise InputError(f"the history needs the missing column {lacking(absent, table.names)}")


def read_past(
    options: ReadOptions, expected: Expected, outcomes: OutcomeTable | None
) -> Iterator[Block] | None:
    """Return the keys, labels and stamps of the option `past`, if it is given."""

    def blocks() -> Iterator[Block]:
        alike = options.for_companion(source, alike=True)
        with open_table(source, alike, named_columns(options.recipe)) as table:
            check_history_columns(table, options.recipe)
            table.verbatim += [name for name in options.log_columns.values() if name in table.names]
            table.ignored = [name for name in table.names if name not in table.verbatim]
            reader = LogReader(table, options, expected, outcomes)
            needs_outcomes = expected.needs is None or expected.needs.outcomes
            if needs_outcomes and outcomes is None and options.recipe.target not in table.names:
                raise InputError(
                    f"the past has no {options.recipe.target!r}, so its outcomes would be missing "
                    f"from the history; add that column, or give {option('outcomes')}"
                )
            yield from map(reader.read, table.chunks(may_be_empty=True))

    if options.past is None:
        return None
    source = as_source(options.past)
    return iter(reordered(blocks(), options)) if options.sort else blocks()


def reordered(blocks: Iterator[Block], options: ReadOptions) -> list[Block]:
    """Return the rows by time, with ties as they came, or in a random order."""
    parts = []
    n_cells = 0
    for block in blocks:
        parts.append(block)
        n_cells += len(block) * (len(block.columns) + 1)
        if n_cells > MAX_CELLS:
            raise InputError(
                f"{option('sort' if options.sort else 'shuffle', True)} works in memory, on up to "
                f"{MAX_CELLS:,} cells; put a larger file in order beforehand, in a database for one"
            )
    if not parts:
        return []
    size = max(map(len, parts))
    whole = Block.join(parts)
    parts.clear()
    if whole.stamps and whole.stamps.times is not None:
        order = whole.stamps.times.argsort(kind="stable")
    else:
        order = np.random.default_rng(options.seed).permutation(len(whole))
    return [whole.take(order[start : start + size]) for start in range(0, len(order), size)]
