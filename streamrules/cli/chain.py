"""What `run` takes from the model file that it resumes, and leaves in the one that it saves."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamrules.cli import models
from streamrules.core import modelfile
from streamrules.core.inspection import classes_of
from streamrules.core.timing.handover import Handover
from streamrules.core.timing.room import WaitingRoom
from streamrules.core.training.targets import task_of_learner
from streamrules.errors import InputError
from streamrules.readers.expected import Expected
from streamrules.serving import replacing, upgrading


class Chain:
    """One link in a chain of runs, each of which resumes the model of the one before."""

    def __init__(self, resume: Path | None, save: Path | None, continues: bool) -> None:
        if continues and not save:
            raise InputError("--continues keeps the waiting rows in the model file; give --save")
        self._resume, self._save, self._continues = resume, save, continues
        self.model: Any
        self.model, extra = models.open_model(resume) if resume else (None, {})
        self._extra = upgrading.extra(extra)
        self._room = WaitingRoom.from_saved(self._extra.get("waiting"))
        self._before = set(self._room.rows)

    def expected(self) -> Expected:
        own = Expected.of(self.model, task_of_learner(models.bare(self.model)))
        return own.with_rows((row.x, row.label) for row in self._room.rows.values())

    def around(self, stream: Iterable[Any]) -> Iterable[Any]:
        if not (self._resume or self._save):
            return stream
        return Handover(stream, self._room, self._continues, classes_of(self.model))

    def save(self, model: Any) -> None:
        if ended := len(self._before - self._room.rows.keys()):
            print(f"{ended:,} rows of earlier files were learned", file=sys.stderr)
        if self._save is None:
            return
        in_place = self._resume is not None and self._resume.resolve() == self._save.resolve()
        if not in_place:
            replacing.rescue(self._save)
        modelfile.write(self._save, model, {**self._extra, "waiting": self._room.to_saved()})
        if in_place:
            replacing.refresh(self._save, self._room, self._extra.get("service", {}))
        if self._room.rows:
            print(f"{len(self._room.rows):,} rows wait in {self._save}", file=sys.stderr)
