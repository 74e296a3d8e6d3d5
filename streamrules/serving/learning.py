"""A model in service: its last checkpoint, and what each lesson since then does to it.

Nothing here reads a clock, so the same lessons always make the same model.
"""

import bisect
import contextlib
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import streamrules
from streamrules.base import modelfile
from streamrules.base.inspection import tell_horizon
from streamrules.data.meaning import as_label
from streamrules.data.values import Label, Row
from streamrules.errors import InputError
from streamrules.logs.room import WaitingRoom
from streamrules.serving.answering import AskedRow, LearnerAnswers
from streamrules.serving.store.waiting import Lesson
from streamrules.serving.watching.monitor import Monitor, log

VERSION = 3
"""The layout of what a model file holds as `service`."""
_TIMES_KEPT, _ROWS_KEPT = 100_000, 32
_ASSUMED_LATENESS = 1000
"""Rows. To take late labels for instant ones does far more harm than the reverse."""


class Learning:
    """The model of the file at `path`, with the `extra` that the file holds beside it.

    `saved` is the service's part of that. Of the `room`, only the meter is kept up.
    """

    def __init__(self, path: Path, model: Any, extra: dict[str, Any], monitored: bool) -> None:
        self.path, self._extra = path, {**extra, "waiting": None}
        self.answers = LearnerAnswers(model)
        self.saved: dict[str, Any] = extra.get("service", {})
        self.room = WaitingRoom.from_saved(extra.get("waiting"))
        self.counts = {name: self.saved.get(name, 0) for name in ("learned", "timed_out")}
        self.monitor = Monitor(self.answers, self.saved.get("monitor", {}))
        self.is_monitored = monitored
        self._told_horizon: int | None = None

    @property
    def position(self) -> int:
        """That of the last lesson which its file has had."""
        return self.saved.get("position", 0)  # type: ignore[no-any-return]

    @property
    def version(self) -> str:
        """The fingerprint that it had when it was first served, and its labels since then."""
        n_labels = self.counts["learned"] - self.saved["named_at"]
        return f"{self.saved['name']}+{n_labels}" if n_labels else self.saved["name"]

    def as_regressor(self) -> "Learning":
        """Return it with a regressor in the place of a model that has learned nothing."""
        (model := streamrules.ScorecardRegressor()).recipe = self.answers.recipe
        beside = {"waiting": self.room.to_saved(), "service": self.saved | {"monitor": {}}}
        return Learning(self.path, model, self._extra | beside, self.is_monitored)

    def catch_up(self, lessons: Iterable[Lesson], watched: dict[str, Any]) -> None:
        """Have the lessons that came after the checkpoint. The database now has all the rest."""
        self.room.rows.clear()
        self.saved["labelled"], self.answers.learner.key_history = {}, None
        self.monitor.scale = self.room.scale
        if watched:
            self.monitor.restore(watched)
        for lesson in lessons:
            self.take(lesson, is_replay=True)
        self.review_rules()

    def review_rules(self) -> None:
        """Note how the rules have changed, and which features they now use."""
        if self.is_monitored:
            self.monitor.see_rules(rules := self.answers.rules())
            self.answers.review_inputs(rules)

    def take(self, lesson: Lesson, is_replay: bool = False) -> None:
        """Do what a lesson says. A replay raises no alerts, since they were raised at the time."""
        self.count_turns(lesson.turns)
        if lesson.kind == "lateness":
            self.room.meter.waited_elsewhere += lesson.waited
        elif lesson.kind == "correction":
            self.monitor.correct(str(lesson.id), lesson.label)
        else:
            is_assumed = lesson.kind == "assumed"
            label = as_label(lesson.label, self.answers.classes) if is_assumed else lesson.label
            try:
                self._learn(lesson.x or {}, label, lesson.weight)
            except InputError as error:  # The model has reached a limit while the label was held.
                log.error("the label of %r could not be learned: %r", lesson.id, str(error))
                return
            self.room.meter.learn(lesson.turn)
            self.counts["learned"] += 1
            self.counts["timed_out"] += is_assumed
            if self.is_monitored and lesson.weight:
                time = None if lesson.time is None else self.room.scale.seconds(lesson.time)
                self.monitor.see_outcome(lesson.forecast, label, lesson.id, time, is_replay)

    def count_turns(self, turns: int) -> None:
        """Tell the meter how many rows have begun to wait."""
        meter = self.room.meter
        while meter.rows < turns:
            meter.ask(min(turns, meter.end) - meter.rows)

    def save(self, **state: Any) -> None:
        """Write the model file, with this state of the service."""
        saved = self.saved | self.counts | state | {"version": VERSION}
        if self.is_monitored:
            saved["monitor"] = self.monitor.to_saved()
        beside = {"waiting": self.room.to_saved(), "service": saved}
        modelfile.write(self.path, self.answers.model, self._extra | beside)
        self.saved = saved | {"labelled": {}}

    def _learn(self, x: Row, label: Label, weight: float) -> None:
        answers, horizon = self.answers, self.room.meter.horizon
        if horizon is not None and horizon != self._told_horizon:
            tell_horizon(answers.model, horizon)
            self._told_horizon = horizon
        try:
            x = answers.learner.schema.renamed(x)
            answers.model.learn_one(answers.prepared(x), label, weight)
        except InputError as error:
            # A feature that was new when the row was answered has since come to be of another kind.
            log.warning("a row is learned as it was answered, without a cell: %r", str(error))
            answers.model.learn_one(answers.prepared(self._usable(x)), label, weight)

    def _usable(self, x: Row) -> Row:
        usable = {}
        for name, cell in x.items():
            with contextlib.suppress(InputError):
                self.answers.check({name: cell})
                usable[name] = cell
        return usable


class Lateness:
    """Tells how late a label is if it brings its own row, from the latest rows that were asked."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=_TIMES_KEPT)
        self._latest: deque[Row] = deque(maxlen=_ROWS_KEPT)

    def see(self, rows: Sequence[AskedRow]) -> None:
        """Note rows that have been asked, with or without ids."""
        self._times.extend([row.time for row in rows])
        self._latest.extendleft([row.x for row in rows[-_ROWS_KEPT:]])

    def rows_since(self, row: AskedRow, horizon: int | None) -> int:
        """Return how many rows have been asked since this one, or else a guess."""
        if row.is_timed and self._times and row.time <= self._times[-1]:
            if row.time == self._times[-1]:  # The times may be out of order.
                return 0
            return len(self._times) - bisect.bisect(self._times, row.time)
        if row.x in self._latest:
            return self._latest.index(row.x)
        return horizon or _ASSUMED_LATENESS
