"""A key's model and waiting rows, which take each micro-batch as a chain takes a file."""

import io
import time
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from streamrules.base import inspection, modelfile
from streamrules.base.routes import BatchRunner
from streamrules.data import tables
from streamrules.data.block import Block, Categorical, Stamps, checked_weights, extended_period
from streamrules.data.meaning import as_key, folded
from streamrules.errors import InputError, RowError, lacking
from streamrules.jit.arrays import Flags, Ints
from streamrules.logs.counting import Counting
from streamrules.logs.recipe import Recipe
from streamrules.logs.room import Handover, WaitingRoom, count_labels
from streamrules.logs.schedule import Schedule
from streamrules.logs.slips import Pace, StepLimit, seconds_of
from streamrules.logs.times import TimeReader
from streamrules.logs.timing import Times, stamps_of
from streamrules.streams.targets import REGRESSION, task_of_learner

_IDS_KEPT = 10_000
"""Besides those that wait, so many of a key's latest rows are known again by their ids."""


@dataclass(frozen=True)
class KeyOptions:
    """The arguments of `predict_by_key` that a key's model needs."""

    keys: list[str]
    order: str
    target: str
    features: list[str]
    weight: str | None = None
    max_step: timedelta | None = None
    new_classes: bool = False
    skip_unknown: bool = False


def recipe_columns(recipe: Recipe, columns: Collection[str]) -> list[Any]:
    """Return the columns that a recipe reads, and refuse a table that lacks one."""
    if not recipe.event_features.keys() <= {*columns}:
        raise InputError(
            "a stream in Spark cannot look up the model's events; score with its `to_sql`, or give "
            "the rows their features with `streamrules features`"
        )
    needed = [source for name, source in recipe.derived.items() if name not in columns]
    if _goes_by_time(recipe) or recipe.history:
        if recipe.time is None:
            raise InputError("the model's recipe needs time=, the column of each row's time")
        needed += [recipe.time, recipe.label_time]
    if recipe.timing.assumes_label:  # Without its id, a row would miss a label that comes later.
        needed.append(recipe.id)
    if absent := [name for name in dict.fromkeys(needed) if name not in (None, *columns)]:
        raise InputError(f"the model's recipe needs the missing column {lacking(absent, columns)}")
    return [name for name in dict.fromkeys([*needed, recipe.id]) if name in columns]


def _goes_by_time(recipe: Recipe) -> bool:
    return bool(recipe.timing.duration) or recipe.label_time is not None


class KeyModel:
    """A key's state, which is a model file, opened for one micro-batch."""

    def __init__(self, state: bytes, options: KeyOptions) -> None:
        self.model, extra = modelfile.from_file(io.BytesIO(state), "its state")
        self._options, self._learner = options, inspection.innermost(self.model)
        self._recipe = recipe = inspection.recipe_of(self.model)
        self._by_time = _goes_by_time(recipe)
        self.waits = self._by_time or bool(recipe.history) or recipe.delay is not None
        self._room = WaitingRoom.from_saved(extra.get("waiting"))
        self._ids: dict[str, list[Any]] = extra.get("ids", {})  # Each row's digest and label.
        self._idle = max(time.time() - extra.get("saved_at", np.inf), 0)
        self._clock = TimeReader.for_recipe(recipe.time, recipe)
        self._clock.zone, self._clock.has_hours = recipe.zone, extra.get("has_hours", False)

    def to_bytes(self) -> bytes:
        """Return the state as it is now."""
        old = {*list(self._ids)[:-_IDS_KEPT]} - {row.id for row in self._room.rows.values()}
        ids = {row_id: row for row_id, row in self._ids.items() if row_id not in old}
        extra = {"ids": ids, "has_hours": self._clock.has_hours, "saved_at": time.time()}
        return modelfile.to_bytes(self.model, extra | {"waiting": self._room.to_saved()})

    def answers(self, rows: pd.DataFrame) -> Iterator[tuple[Ints, Any]]:
        """Yield the new rows' places and answers. `rows` are sorted, and indexed by their order."""
        recipe, options = self._recipe, self._options
        recipe_columns(recipe, rows.columns)
        given = tables.block_from(rows[[]], rows[options.target]).labels
        labels = given.recoded([None if y in recipe.codes else y for y in given.values]).tolist()
        ids = [as_key(cell) for cell in rows.get(recipe.id, [None] * len(rows))]
        is_new, label_places = self._sort_out(rows, ids, labels)
        if not options.new_classes:
            met = dict.fromkeys(labels[p] for p in [*is_new.nonzero()[0], *label_places.values()])
            waiting = {row.label for row in self._room.rows.values()}
            self._learner.check_classes([y for y in met if y is not None], waiting)

        stamps = self._stamps(rows, ids, is_new)
        sources = np.arange(len(rows))  # The row that brings each row's label.
        for place in np.flatnonzero(is_new).tolist() if label_places else ():
            if label_places.get(ids[place], np.inf) < (len(rows) if self._by_time else place):
                sources[place] = label_places.pop(ids[place])
        block = self._block(rows, Categorical.of(labels)[sources], is_new)
        known = None if stamps.label_times is None else stamps.label_times[sources]
        block = replace(block, stamps=replace(stamps, label_times=known))

        # Unless labels are due by time, each is taken at its own place between the rows.
        stops = np.flatnonzero(is_new[:-1] & ~is_new[1:]) + 1
        for places in np.split(np.arange(len(rows)), 1 if self._by_time else stops):
            late = {ids[p]: p for p in places.tolist() if label_places.get(ids[p]) == p}
            self._label_waiting_rows(late, labels, known)
            if len(asked := places[is_new[places]]):
                if stamps.times is not None:
                    asked = asked[stamps.times[asked].argsort(kind="stable")]
                yield from self._run(block.take(asked), asked)
        try:  # Once a bad label waits in the state, no filter can take it out.
            labelled = [row for row in self._room.rows.values() if row.label is not None]
            self._learner.validate_examples((row.x, row.label) for row in labelled)
        except RowError as error:
            raise InputError(str(error.cause)) from None

    def _sort_out(
        self, rows: pd.DataFrame, ids: list[str | None], labels: list[Any]
    ) -> tuple[Flags, dict[str | None, int]]:
        """Flag the new rows, and find the other rows that first bring the label of an id."""
        recipe, options = self._recipe, self._options
        is_new, label_places = np.ones(len(rows), np.bool_), dict[str | None, int]()
        if recipe.id is None or not (self.waits or recipe.id in rows):
            return is_new, label_places
        shared = {*options.keys, options.order, recipe.id, recipe.time, recipe.label_time}
        features = rows[sorted({*options.features, *recipe_columns(recipe, rows.columns)} - shared)]
        is_empty = features.isna().all(axis=1).to_numpy() & (features.shape[1] > 0)
        is_label = is_empty & pd.notna(labels)
        if not self.waits and is_label.any():
            raise InputError("no row waits for its label; give the recipe a delay, if only '0s'")
        digests = [zlib.crc32(str([*map(as_key, x)]).encode()) for x in features.to_numpy(object)]
        for place in np.flatnonzero(~is_label).tolist() if self.waits else ():
            if (row_id := ids[place]) is not None:
                is_new[place] = row_id not in self._ids
                digest, _ = self._ids.setdefault(row_id, [digests[place], labels[place]])
                if digest != digests[place]:
                    raise InputError(f"id {row_id} comes again with other features; change its id")
        is_new &= ~is_label
        for place in np.flatnonzero(~is_new & pd.notna(labels)).tolist():
            row_id, label = ids[place], labels[place]
            if row_id not in self._ids:
                if not options.skip_unknown:
                    raise InputError(
                        f"a label's {recipe.id!r} is {row_id}, which no recent row has; send each "
                        "row before its label, or leave such labels out with skip_unknown=True"
                    )
            elif (earlier := self._ids[row_id][1]) is None:
                self._ids[row_id][1], label_places[row_id] = label, place
            elif folded(earlier) != folded(label):
                raise InputError(f"id {row_id} has two outcomes, {earlier!r} and {label!r}")
        return is_new, label_places

    def _stamps(self, rows: pd.DataFrame, ids: list[str | None], is_new: Flags) -> Stamps:
        """Read the ids and the times. A label row without a label time is known as it arrives."""
        recipe, scale = self._recipe, self._recipe.scale
        stamps = Stamps(rows.index.to_numpy(), f"the row whose {self._options.order} is")
        if self.waits and recipe.id in rows:
            stamps = Stamps(np.array(ids, object), "id", np.array(ids, object))
        if not (self._by_time or recipe.history):
            return stamps
        times = self._clock.read(rows[recipe.time], stamps.place)
        times = known = np.full(len(rows), scale.never) if times is None else times
        scales = {self._clock.scale or scale}
        if recipe.label_time is not None:
            reader = TimeReader.for_recipe(recipe.label_time, recipe)
            stated = reader.read_outcomes(rows[recipe.label_time], stamps.place)
            stated = np.full(len(rows), scale.never) if stated is None else stated
            known, label_scale = self._clock.beside_rows(stated, reader.scale or scale)
            scales.add(label_scale)
        for other in scales - {scale}:
            raise InputError(f"some times {other.unlike(scale).replace('the rows', 'the recipe')}")
        if (gaps := is_new & (times == scale.never)).any():
            raise InputError(f"{stamps.place(int(gaps.argmax()))} has no {recipe.time!r}")
        arrivals = times
        if recipe.time != self._options.order:  # Just after the latest row, which must not see it.
            start = times.min() if self._room.clock is None else self._room.clock
            latest = np.maximum.accumulate(np.where(is_new, times, start).clip(start))
            arrivals = latest + scale.span(timedelta(microseconds=1))
        is_untimed = ~is_new & ((known == scale.never) | (recipe.label_time is None))
        known = np.where(is_untimed, arrivals, known)
        return replace(stamps, times=times, label_times=known, scale=scale)

    def _block(self, rows: pd.DataFrame, labels: Categorical, is_new: Flags) -> Block:
        """Make the features, apart from those of a history, whose keys are kept for `Counting`."""
        recipe, options = self._recipe, self._options
        needed = {*options.features, *recipe.calendar_features, *recipe.history}
        kept = replace(recipe, drop=tuple({*recipe.drop} - {*recipe.history}))
        X = kept.apply(rows, needed)
        block = tables.block_from(X[[name for name in X if name in needed]]).relabelled(labels)
        if options.weight is None:
            return block
        may_wait = self.waits and (recipe.id in rows or recipe.timing.assumes_label)
        counts = is_new & (may_wait | (labels.codes >= 0))
        return replace(block, weights=checked_weights(rows[options.weight].where(counts, 0)))

    def _label_waiting_rows(
        self, places: dict[str | None, int], labels: list[Any], known: Times | None
    ) -> None:
        """Give waiting rows the labels at their ids' places. One that has timed out gets none."""
        timing, history = self._recipe.timing, inspection.history_of(self.model)
        rows = [row for row in self._room.rows.values() if row.id in places] if places else []
        for row in rows:
            row.label = labels[places[row.id]]
            if known is not None and row.time is not None:
                row.label_time = known[places[row.id]].item()
                _check_label_time(f"id {row.id}", row.time, row.label_time)
        if rows and history and timing.delay_rows:
            raise InputError("a history takes labels by id only if the delay is a duration")
        count_labels(history, timing, rows)

    def _run(self, block: Block, places: Ints) -> Iterator[tuple[Ints, Any]]:
        """Answer new rows, and learn the labels that fall due meanwhile."""
        recipe, model, stamps = self._recipe, self.model, stamps_of(block)
        if stamps.times is not None and stamps.label_times is not None:
            first = int((stamps.label_times < stamps.times).argmax())
            _check_label_time(stamps.place(first), stamps.times[first], stamps.label_times[first])
            self._check_pace(block)
        if not self._by_time:
            block = replace(block, stamps=replace(stamps, label_times=None))
        if recipe.history:
            unused = [key for key in recipe.history if key not in self._options.features]
            counting = Counting(
                replace(recipe, drop=tuple({*recipe.drop, *unused})),
                inspection.history_of(model),
                overlap="refused" if self._room.clock is None else "checked",
            )
            (block,) = counting.over([block])
            inspection.keep_history(model, counting.history)
        handover = Handover((), self._room, True, inspection.classes_of(model))
        numeric = task_of_learner(model) == REGRESSION
        schedule = Schedule(recipe.timing, numeric=numeric, handover=handover)
        for batch in schedule.batches([block]):
            inspection.tell_horizon(model, batch.horizon)
            yield places[: len(batch.test)], BatchRunner(model).run_batch(batch)
            places = places[len(batch.test) :]
        schedule.finish()

    def _check_pace(self, block: Block) -> None:
        """Refuse a row that leaps from the key's earlier rows, and note how far these reach."""
        learner, stamps, scale = self._learner, stamps_of(block), self._recipe.scale
        pace = Pace(*learner.pace)._replace(latest=self._room.pace.latest)
        limit = StepLimit(self._options.max_step, now := time.time(), pace.latest + self._idle)
        if self._room.clock is None:  # A first row has only the real time to leap from.
            limit.steps(Pace(now, pace.longest_gap or 1), stamps[:1])
        step = limit.max_step.total_seconds() if limit.max_step else pace.longest_step
        is_stale = (seconds_of(stamps) < pace.latest - step) & (block.labels.codes < 0)
        if (scale.dates or scale.unit) and is_stale.any():
            raise InputError(
                f"{stamps.place(int(is_stale.argmax()))} is dated long before the latest row; mend "
                "its time, or if it is that late, give a longer max_step"
            )
        learner.pace = tuple(limit.steps(pace, stamps))
        learner.period = extended_period(learner.period, stamps)


def _check_label_time(place: str, asked: Any, known: Any) -> None:
    if known < asked:
        raise InputError(f"{place}: the outcome comes before its row; mend its time")
