"""What `run` takes from the model file that it resumes, and leaves in the one that it saves."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamrules.base import modelfile
from streamrules.base.inspection import classes_of, history_of, recipe_of
from streamrules.cli import models
from streamrules.data.block import Block, Categorical, Events
from streamrules.errors import InputError
from streamrules.logs.room import Handover, WaitingRoom, count_labels
from streamrules.logs.timing import events_of
from streamrules.readers.log import OutcomeTable
from streamrules.readers.read import TableStream
from streamrules.readers.settling import Expected
from streamrules.serving.learning import files
from streamrules.streams.targets import task_of_learner


class Chain:
    """One link in a chain of runs, each of which resumes the model of the one before."""

    def __init__(self, resume: Path | None, save: Path | None, continues: bool) -> None:
        if continues and not save:
            raise InputError("--continues keeps the waiting rows in the model file; give --save")
        self._resume, self._save, self._continues = resume, save, continues
        self.model: Any
        self.model, extra = models.open_model(resume) if resume else (None, {})
        self._extra = files.upgraded(extra)
        self._room = WaitingRoom.from_saved(self._extra.get("waiting"))
        self._inherited = set(self._room.rows)

    def expected(self) -> Expected:
        """Return what the model and its waiting rows expect of the next file."""
        expected = Expected.of(self.model, task_of_learner(models.bare(self.model)))
        return expected.with_rows((row.x, row.label) for row in self._room.rows.values())

    def around(self, stream: Iterable[Any]) -> Iterable[Any]:
        """Return the stream together with the rows that earlier runs left waiting."""
        if not (self._resume or self._save):
            return stream
        if isinstance(stream, TableStream) and stream.outcomes:
            self._label_waiting_rows(stream.outcomes)
        return Handover(stream, self._room, self._continues, classes_of(self.model))

    def _label_waiting_rows(self, outcomes: OutcomeTable) -> None:
        """Give the waiting rows without a label those that the table has for their ids."""
        scale = self._room.scale
        rows = [row for row in self._room.rows.values() if row.id is not None]
        if not rows:
            return
        ids, times = np.array([row.id for row in rows], object), [row.time for row in rows]
        events = Events(np.arange(len(rows)), "row", ids)
        if None not in times:
            events = replace(events, times=np.array(times), scale=scale)
        joined = outcomes.joined(Block({}, Categorical.of(row.label for row in rows), None, events))
        known = events_of(joined).label_times
        label_times = [None] * len(rows) if known is None else known.tolist()
        labelled = []
        for row, label, time in zip(rows, joined.labels.tolist(), label_times, strict=True):
            if row.label is None and label is not None:
                if time == scale.never:
                    raise InputError(f"the outcome of id {row.id!r} in {outcomes.name} has no time")
                row.label, row.label_time = label, time
                labelled.append(row)
        count_labels(history_of(self.model), recipe_of(self.model).timing, labelled)

    def save(self, model: Any) -> None:
        """Save the model with the rows that still wait, if there is a file to save it in."""
        if n_learned := len(self._inherited - self._room.rows.keys()):
            print(f"{n_learned:,} rows of earlier files were learned", file=sys.stderr)
        if self._save is None:
            return
        in_place = self._resume is not None and self._resume.resolve() == self._save.resolve()
        if not in_place:
            files.rescue_waiting_rows(self._save)
        modelfile.write(self._save, model, {**self._extra, "waiting": self._room.to_saved()})
        if in_place:
            files.refresh_waiting_rows(self._save, self._room, self._extra.get("service", {}))
        if self._room.rows:
            print(f"{len(self._room.rows):,} rows wait in {self._save}", file=sys.stderr)
