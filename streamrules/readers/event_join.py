"""Giving rows the features of their keys' events."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from streamrules.data import tables
from streamrules.data.block import Block
from streamrules.data.meaning import is_code
from streamrules.data.names import matching_names
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName
from streamrules.data.vocabulary import other_zeros
from streamrules.errors import InputError, lacking, listing, option, warn
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.events.columns import EventColumns, key_of
from streamrules.logs.events.coverage import EventCoverage
from streamrules.logs.events.index import EventIndex
from streamrules.logs.events.tables import EventFeature, EventTable, microseconds
from streamrules.logs.features import FeatureMaker, no_events
from streamrules.logs.history.names import DAY
from streamrules.logs.history.state import key_column, moments_of
from streamrules.logs.recipe import Recipe
from streamrules.logs.timing import scale_of, stamps_of
from streamrules.readers.event_reader import EventReader
from streamrules.readers.events import Events
from streamrules.readers.options import ReadOptions

if TYPE_CHECKING:
    from streamrules.rules import RuleSet

_FEW_KEYS = 30
"""If a table has none of so many keys, they are not all new customers."""
_MOST_NEW = 0.3  # Of the rows, where nearly none was new in the fit.
_DOUBLED = 1.3  # Late entries add fewer events than this.
_MANY_EVENTS = 1000  # So many have some value in each column that a model uses.


def matched(
    given: Iterable[Events], known: Collection[EventTable], used: Collection[str]
) -> list[tuple[Events, EventTable | None]]:
    """Pair tables with those that a recipe knows. Its only one in use needs no name."""
    by_name, given = {table.name: table for table in known}, list(given)
    names = {name: name for name in by_name} | matching_names((e.name for e in given), by_name)
    strangers = [events.name for events in given if events.name not in names]
    if len(given) == len(strangers) == len(only := used or by_name) == 1:
        names[strangers[0]] = next(iter(only))
    pairs = [(events, by_name.get(str(names.get(events.name)))) for events in given]
    return [(events, table and _with_lag(table, events.lag)) for events, table in pairs]


def _with_lag(table: EventTable, lag: str | None) -> EventTable:
    if lag not in (None, table.lag):
        raise InputError(
            f"the model has learned from {table.name!r} with lag={table.lag}, so its features "
            f"would mean something else with lag={lag}; leave the lag out, or fit again"
        )
    return table


@dataclasses.dataclass
class _JoinedKey:
    """One table by one of its keys. `used` are those of its features that a model depends on."""

    table: EventTable
    key: FeatureName
    index: EventIndex
    coverage: EventCoverage | None
    used: list[EventFeature]
    twins: dict[str, str]  # The keys that start with zeros, by what is left without those.
    is_doubled: bool


class EventJoin:
    """The tables of the option `events`, read once for rows that have these options and this start.

    The `needed` features must be among those that result. Unless `only_those`, so are all that the
    tables can give. `recipe` then knows each of the tables.
    """

    def __init__(
        self,
        options: ReadOptions,
        needed: Collection[FeatureName],
        first: Block,
        *,
        only_those: bool = False,
    ) -> None:
        self.recipe = recipe = options.recipe
        scale = scale_of(first)
        has_hours = scale.dates and not scale.zoned and (moments_of(first) % DAY).any()
        self._joined: list[_JoinedKey] = []
        self.names: list[FeatureName] = []
        used = [feature for name, feature in recipe.event_features.items() if name in needed]
        pairs = matched(options.events or (), recipe.event_tables, {f.table for f in used})
        if absent := {f.table for f in used} - {table.name for _, table in pairs if table}:
            raise no_events(absent, [events.name for events, table in pairs if not table])
        for events, table in pairs:
            of_table = [feature for feature in used if table and feature.table == table.name]
            if only_those and not of_table:
                continue
            wanted = of_table if only_those else recipe.event_features.values()
            reader = EventReader(events, options, table, {f.column for f in wanted} - {None}, scale)
            with reader.opened() as batches:
                columns = EventColumns(batches)
            if has_hours:  # Or else a row would see the events of later in its day.
                columns.take_midnights_for_dates()
            coverage = columns.coverage()
            if table is None:
                table = reader.described(columns, coverage)
                tables = (*self.recipe.event_tables, table)
                self.recipe = dataclasses.replace(self.recipe, event_tables=tables)
            present = {None, *reader.keys, *reader.numbers, *reader.categories}
            _check_columns(reader.name, columns, present, of_table)
            is_doubled = bool(of_table) and _is_doubled(columns, table)
            features = of_table if only_those else self.recipe.event_features.values()
            features = [f for f in features if f.table == table.name and f.column in present]
            for name in columns.columns.keys() - {*reader.keys, *(f.column for f in features)}:
                del columns.columns[name]
            for key in reader.keys:
                of_key = [feature for feature in features if feature.key == key]
                strict = [] if events.short_history else [f for f in of_table if f.key == key]
                index = EventIndex(columns, key, of_key, microseconds(table.lag))
                twins = {code.lstrip("0"): code for code in index.codes if code[0] == "0"}
                self._joined.append(
                    _JoinedKey(table, key, index, coverage, strict, twins, is_doubled)
                )
                self.names += (feature.name for feature in of_key)

    def over(
        self, blocks: Iterable[Block], is_strict: bool, is_new: bool = False
    ) -> Iterator[Block]:
        """Add to each block the features that it does not bring.

        If that `is_strict`, events that fall short of what a model had are refused. If the recipe
        `is_new`, it is not known what they should hold, and they are only compared with the rows.
        """
        # The first keys that each table lacks, and how many rows have one that it has or lacks.
        strangers: list[set[str]] = [set() for _ in self._joined]
        counts, latest = np.zeros((len(self._joined), 2), np.int64), np.zeros(0, np.int64)
        for block in blocks:
            added: dict[FeatureName, Floats] = {}
            times, scale = moments_of(block), scale_of(block)
            keys = {key: _keys_in(block, key) for key in self.recipe.key}
            for joined, unknown, count in zip(self._joined, strangers, counts, strict=True):
                given = list(filter(None, keys[joined.key]))
                new = list(itertools.filterfalse(joined.index.codes.__contains__, given))
                _check_zeros(joined, new, set(given))
                unknown.update(new if len(unknown) < _FEW_KEYS else ())
                count += len(given) - len(new), len(new)
                if is_strict and joined.used:
                    _check_coverage(joined, times, scale)
                added |= joined.index.features(keys[joined.key], times)
            latest, cells = times[-1:], np.array(list(keys.values()), object).T
            stamps = dataclasses.replace(stamps_of(block), event_keys=cells)
            columns = block.columns | {n: added[n] for n in added if n not in block.columns}
            yield dataclasses.replace(block, columns=columns, stamps=stamps)
        for joined, unknown, (n_known, n_new) in zip(self._joined, strangers, counts, strict=True):
            is_checked = len(unknown) >= _FEW_KEYS and (is_new or (is_strict and joined.used))
            if is_checked and not n_known:
                raise _no_match(joined, unknown)
            if is_checked and joined.table.is_everyones and n_new > _MOST_NEW * (n_known + n_new):
                raise _too_little(
                    f"{n_new / (n_known + n_new):.0%} of the rows have no event in "
                    f"{joined.table.name!r}, where nearly all of those in the fit had one"
                )
        for joined in self._joined if is_new and len(latest) else ():
            table, coverage = joined.table, joined.coverage
            features = [f for f in self.recipe.event_features.values() if f.table == table.name]
            if coverage and (cause := coverage.lack(table, features, latest, scale)):
                warn(f"{cause}; if there were later ones, give those too")


def _check_coverage(joined: _JoinedKey, times: Ints, scale: TimeScale) -> None:
    if joined.is_doubled:
        raise InputError(
            f"{joined.table.name!r} has far more events than it had in the fit, for the same time "
            "and keys; give each event once, or if these are all different, say "
            f"{option('short_history', True)}"
        )
    if joined.coverage is None:
        raise _too_little(f"there are no events in {joined.table.name!r}")
    if cause := joined.coverage.lack(joined.table, joined.used, times, scale):
        raise _too_little(cause)


def _check_columns(
    source: str, events: EventColumns, present: set[FeatureName], used: list[EventFeature]
) -> None:
    """Refuse a table in which a column that a model uses is absent, or plainly lost."""
    if absent := {name for feature in used for name in (feature.key, feature.column)} - present:
        raise InputError(f"{source}: the model needs the missing column {listing(absent)}")
    in_use = {feature.column for feature in used} & events.columns.keys()
    if len(events) >= _MANY_EVENTS and (empty := list(filter(events.is_empty, in_use))):
        raise InputError(f"{source}: the model needs {listing(empty)}, which is empty")


def _is_doubled(events: EventColumns, table: EventTable) -> bool:
    """Tell whether the time that a model knows now has far more events, in all and for each key."""
    if not table.size or table.keys[0] not in events.columns:
        return False
    n_events, n_keys = np.divide(events.size(table.keys[0], table.first, table.last), table.size)
    return bool(n_events >= _DOUBLED * max(n_keys, 1))


def _too_little(cause: str) -> InputError:
    waiver = option("short_history", True)
    return InputError(f"{cause}; give all the events, or if there are no others, say {waiver}")


def _keys_in(block: Block, name: FeatureName) -> list[str | None]:
    column = key_column(block, name)
    return column.mapped(list(map(key_of, column.values)), None, object).tolist()  # type: ignore[no-any-return]


def _check_zeros(joined: _JoinedKey, new: list[str], keys: set[str]) -> None:
    """Refuse a new key that the events have with other leading zeros, unless the rows have both."""
    codes = joined.index.codes
    for key in (key for key in new if joined.twins or is_code(key)):
        bare = key.lstrip("0")
        twin = bare if bare in codes else joined.twins.get(bare)
        if key.isdecimal() and twin is not None and twin not in keys:
            raise other_zeros(f"the key {joined.key!r} of {joined.table.name!r}", key, twin)


def _no_match(joined: _JoinedKey, keys: set[str]) -> InputError:
    ours, theirs = (listing(sorted(each)[:2]) or "none" for each in (keys, joined.index.codes))
    return InputError(
        f"no event in {joined.table.name!r} has the {joined.key!r} of a row: the rows have keys "
        f"such as {ours}, and the events such as {theirs}; write both in the same way"
    )


def check_keys(recipe: Recipe, needed: Iterable[FeatureName], columns: Collection[Any]) -> None:
    """Refuse a table that lacks the time, or a key by which these features are looked up."""
    keys = [recipe.event_features[name].key for name in needed]
    if absent := [name for name in dict.fromkeys([recipe.time, *keys]) if name not in columns]:
        raise InputError(f"the events need the missing column {lacking(absent, columns)}")


def features_of_table(
    card: RuleSet, frame: pd.DataFrame, needed: list[FeatureName], events: Any, is_strict: bool
) -> dict[FeatureName, Any]:
    """Return these features for each row of a table, which may be in any order."""
    check_keys(recipe := card.recipe, needed, frame.columns)
    tables.check_distinct(frame)
    block = FeatureMaker(recipe).log_block(frame, labelled=False)
    options = ReadOptions(recipe, events=events)
    join = EventJoin(options, needed, block, only_those=True)
    (block,) = join.over([block], is_strict)
    return {name: block.columns[name] for name in needed}
