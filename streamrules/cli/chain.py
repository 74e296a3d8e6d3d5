"""What `run` takes from the model file that it resumes, and leaves in the one that it saves."""

import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from streamrules.base import modelfile
from streamrules.base.inspection import classes_of, history_of, innermost, recipe_of
from streamrules.base.readable import ReadableLearner
from streamrules.cli import models
from streamrules.data.block import Block, Categorical, Chunk, Stamps
from streamrules.data.meaning import as_label, position_of
from streamrules.errors import InputError
from streamrules.logs.recipe import NO_RECIPE, settle
from streamrules.logs.repeats import RowsHad
from streamrules.logs.room import Handover, WaitingRoom, count_labels
from streamrules.logs.slips import Pace, StepLimit, placing_labels
from streamrules.logs.timing import stamps_of
from streamrules.readers.log import OutcomeTable
from streamrules.readers.read import TableStream
from streamrules.readers.settling import Expected
from streamrules.serving import handover
from streamrules.serving.refusals import unknown_class
from streamrules.streams.targets import task_of_learner


class Chain:
    """One link in a chain of runs, each of which resumes the model of the one before.

    It refuses what the model could not unlearn: rows that it has had, stray labels, leaps in time.
    """

    def __init__(
        self,
        resume: Path | None,
        save: Path | None,
        continues: bool,
        new_classes: bool | None,
        max_step: timedelta | None,
    ) -> None:
        if continues and not save:
            raise InputError("--continues keeps the waiting rows in the model file; give --save")
        self._resume, self._save, self._continues = resume, save, continues
        self.model: Any
        self.model, extra = models.open_model(resume) if resume else (None, {})
        self._extra = handover.to_resume(resume, extra) if resume and extra else extra
        self._room = WaitingRoom.from_saved(self._extra.get("waiting"))
        self._inherited = set(self._room.rows)
        self._new_classes, self._max_step = new_classes, max_step
        self._accepted = {row.label for row in self._room.rows.values()}  # They are no slips.
        self._pace = self._room.pace
        if resume:
            self._take_up_pace(innermost(self.model))
        self._rows_had = RowsHad(self._extra.get("rows_had", {}), self._pace.latest)

    def _take_up_pace(self, learner: ReadableLearner) -> None:
        """Find how far the log has come. A service or an earlier release notes only its clocks."""
        self._pace = self._pace.merged(Pace(*learner.pace))
        if learner.key_history and learner.key_history.clock is not None:
            self._pace = self._pace.merged(Pace(learner.key_history.clock / 1e6))
        if self._pace != Pace():
            learner.pace = tuple(self._pace)

    def expected(self) -> Expected:
        """Return what the model and its waiting rows expect of the next file."""
        expected = Expected.of(self.model, task_of_learner(models.bare(self.model)))
        return expected.with_rows((row.x, row.label) for row in self._room.rows.values())

    def around(self, stream: Iterable[Any]) -> Handover:
        """Return the stream together with the rows that earlier runs left waiting."""
        given = getattr(stream, "recipe", NO_RECIPE)
        self._timing = settle(recipe_of(self.model), given, quietly=True).timing
        if isinstance(stream, TableStream):
            self._accepted |= {stream.recipe.positive, stream.recipe.otherwise}
            self._accepted.update(stream.declared_values.get(stream.target, ()))
            if stream.outcomes:
                self._label_waiting_rows(stream.outcomes)
        checked = functools.partial(self._checked, stream)
        classes = classes_of(self.model)
        self._handover = Handover(stream, self._room, self._continues, classes, checked)
        return self._handover

    def _check_labels(self, labels: Categorical, place: Callable[[int], str]) -> None:
        """Refuse a label that the resumed model would take for a new class, unless it may."""
        if self._new_classes or not (classes := classes_of(self.model)):
            return
        met = [label for _, label in labels.first_rows()]
        for row, label in labels.first_rows() if self._new_classes is False else ():
            if position_of(as_label(label, classes), classes) is None:
                raise InputError(f"{place(row)}: {unknown_class(label, classes)}")
        with placing_labels(labels, place):
            innermost(self.model).check_classes(met, self._accepted)
        self._accepted.update(met)

    def _checked(self, stream: object, chunks: Iterator[Any]) -> Iterator[Chunk]:
        """Pass on the rows of this run, unless they would spoil the model."""
        now, pace, n_before = time.time(), self._pace, 0
        idle = max(now - self._resume.stat().st_mtime, 0) if self._resume else 0
        limit = StepLimit(self._max_step, now, pace.latest + idle)
        if isinstance(stream, TableStream) and (self._save or pace != Pace()):
            recipes = stream.recipe, recipe_of(self.model)
            counted = {name for r in recipes for name in (*r.history_features, *r.event_features)}
            chunks = self._rows_had.checked(chunks, counted)
        for rows in chunks:
            numbers = np.arange(n_before, n_before := n_before + len(rows)) + 1
            stamps = rows.stamps or Stamps(numbers, "row")
            self._check_labels(rows.labels, stamps.place_and_id)
            pace = limit.steps(pace, stamps) if self._resume else pace
            limit.check_label_times(rows.labels, stamps, self._timing, stamps.place_and_id)
            yield rows

    def _label_waiting_rows(self, outcomes: OutcomeTable) -> None:
        """Give the waiting rows without a label those that the table has for their ids."""
        scale = self._room.scale
        rows = [row for row in self._room.rows.values() if row.id is not None]
        if not rows:
            return
        ids, times = np.array([row.id for row in rows], object), [row.time for row in rows]
        stamps = Stamps(np.arange(len(rows)), "row", ids)
        if None not in times:
            stamps = replace(stamps, times=np.array(times), scale=scale)
        joined = outcomes.joined(Block({}, Categorical.of(row.label for row in rows), None, stamps))
        known = stamps_of(joined).label_times
        label_times = [None] * len(rows) if known is None else known.tolist()
        labelled, was_unlabelled = [], np.array([row.label is None for row in rows])
        for row, label, label_time in zip(rows, joined.labels.tolist(), label_times, strict=True):
            if row.label is None and label is not None:
                if label_time == scale.never:
                    raise InputError(f"the outcome of id {row.id!r} in {outcomes.name} has no time")
                row.label, row.label_time = label, label_time
                labelled.append(row)
        arrived = joined[np.flatnonzero(was_unlabelled & (joined.labels.codes >= 0))]

        def place_of(number: int) -> str:
            return f"id {labelled[number].id} in {outcomes.name}"

        self._check_labels(arrived.labels, place_of)
        limit = StepLimit(self._max_step, now := time.time(), now)
        limit.check_label_times(arrived.labels, stamps_of(arrived), self._timing, place_of)
        with placing_labels(arrived.labels, place_of):
            count_labels(history_of(self.model), recipe_of(self.model).timing, labelled)

    def save(self, model: Any) -> None:
        """Save the model with the rows that still wait, if there is a file to save it in."""
        if n_learned := len(self._inherited - self._room.rows.keys()):
            print(f"{n_learned:,} rows of earlier files were learned", file=sys.stderr)
        if n_foreseen := self._handover.n_foreseen:
            print(
                f"{n_foreseen:,} rows were not scored, since the model had learned labels that "
                "were due after them; to score all, run each file with --continues",
                file=sys.stderr,
            )
        if self._save is None:
            return
        beside = {"waiting": self._room.to_saved(), "rows_had": self._rows_had.to_saved()}
        modelfile.write(self._save, model, self._extra | beside)
        if self._room.rows:
            print(f"{len(self._room.rows):,} rows wait in {self._save}", file=sys.stderr)
