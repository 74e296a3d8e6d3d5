"""A session: a model in service with its waiting rows, and what each entry does to them.

Nothing here reads a clock, so the same entries always make the same model.
"""

import itertools
import math
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from streamrules.base.inspection import history_of, keep_history, tell_horizon
from streamrules.data.meaning import as_label
from streamrules.data.values import FeatureName, Label
from streamrules.errors import InputError, warn
from streamrules.logs.history.state import Counted, History, history_block
from streamrules.logs.room import REQUEST, WaitingRow, count_labels
from streamrules.serving.answering import Answer, AskedRow, LearnerAnswers, reply
from streamrules.serving.learning.files import Entry, ModelFiles
from streamrules.serving.learning.waiting import Lateness, RecentLabels, RowSchedule
from streamrules.serving.watching.monitor import Monitor

_LEAST_REMEMBERED = 100_000
COUNTS = ("learned", "expired", "timed_out")
SLICE = 100
"""The most labels that are learned at once when they fall due by the real clock."""


class Session:
    """Answers rows, keeps each by its id until its label is due, and has the model learn it.

    `held` labels have come but are not yet due. The last of them will be by `held_until`.
    """

    def __init__(self, files: ModelFiles) -> None:
        self._files, self.model, self.room = files, files.model, files.room
        self.answers = LearnerAnswers(self.model)
        self.learner = self.answers.learner
        self.lateness = Lateness()
        self.monitor: Monitor | None = None
        self.on_expiry: Callable[[str | None], None] = lambda row_id: None
        saved = files.saved
        self.counts = {name: saved.get(name, 0) for name in COUNTS}
        self.labelled = RecentLabels(saved.get("labelled", {}))
        self.held = saved.get("held", sum(r.label is not None for r in self.room.rows.values()))
        self.held_until = saved.get("held_until")
        self._turned_away_at = -math.inf
        self._told_horizon: int | None = None
        self._shelved_by = saved.get("shelved_by")
        self.follow_recipe(saved.get("max_waiting", _LEAST_REMEMBERED))

    def follow_recipe(self, max_waiting: int) -> None:
        """Schedule the waiting rows by the model's recipe as it is now."""
        recipe, self.max_waiting = self.learner.recipe, max_waiting
        self.timing = timing = recipe.timing.without_row_delay()
        self._history: History | None = history_of(self.learner) if recipe.history else None
        is_usable = self._history and self._history.suits(recipe.history, recipe.positive)
        if recipe.history and not is_usable:
            warn("the model has no history of its own yet, so every key starts as a new one")
            self._history = History(recipe.history, recipe.positive)
            keep_history(self.learner, self._history)
        self.labelled.most = max(max_waiting, _LEAST_REMEMBERED)
        self.labelled.shelf = self._files.shelves.get("labelled")
        shelf = self._files.shelves.get("waiting")
        shelved_by = [timing.duration.total_seconds(), timing.assumes_label, repr(timing.scale)]
        if shelved_by != self._shelved_by:  # The shelf knows its rows by when they are due.
            RowSchedule(self.room, timing, shelf).unshelve()
            self._shelved_by = shelved_by
        self.room.rescale(timing.scale)
        self.waiting = RowSchedule(self.room, timing, shelf)
        self.is_due = self.waiting.is_due

    def tidy(self, at_once: bool = False) -> None:
        """Move to the disk what need not be in memory. `at_once` comes before a checkpoint."""
        self.waiting.tidy(at_once)
        self.labelled.tidy(at_once)

    def unshelve(self) -> None:
        """Bring back into memory all that `tidy` has moved."""
        self.waiting.unshelve()
        self.labelled.unshelve()

    def to_saved(self) -> dict[str, Any]:
        """Return what a checkpoint holds of it, beside the model and the waiting room."""
        limits = {"max_waiting": self.max_waiting, "shelved_by": self._shelved_by}
        held = {"held": self.held, "held_until": self.held_until}
        return {**self.counts, **limits, **held, "labelled": self.labelled.to_saved()}

    def now(self, wall: float) -> float:
        """Return the latest row's own time, or if it brought none, the real time."""
        return self.room.scale.at(wall) if self.room.clock is None else self.room.clock

    def is_full(self, wall: float) -> bool:
        """Tell whether a row has found no room within the last delay."""
        return bool(self.now(wall) - self._turned_away_at < self.timing.span)

    def apply(self, entry: Entry) -> Any:
        """Carry out an entry. Return the answers to its rows, or the counts of its labels."""
        if entry["kind"] == "ask":
            return self._ask(entry["rows"], entry["now"], entry.get("most"))
        if entry["kind"] == "watch":
            if self.monitor:
                self.monitor.restore(entry["monitor"])
            return None
        numbers = [self._take_label(label, entry["now"]) for label in entry.get("labels", ())]
        for correction in entry.get("corrections", ()):
            self._correct(correction["id"], correction["y"])
        self.room.clock = entry.get("clock", self.room.clock)
        if self.monitor and numbers:
            self.monitor.feed.see_outcomes(len(numbers), self.room.scale.seconds(entry["now"]))
        most = entry.get("most") and entry["most"] + len(numbers)
        self._learn_due(entry["now"], max(numbers, default=math.inf), most)
        return {"accepted": len(numbers), "repeated": entry.get("repeated", 0)}

    def count(self, rows: Sequence[AskedRow], now: float, for_good: bool = True) -> None:
        """Give rows their history. One counts for later rows if it has an id, and is new."""
        if self._history is None:
            return
        seen: set[str | None] = {None}

        def counts(row: AskedRow) -> bool:
            row_id = str(row["id"]) if "id" in row else None
            earlier = self.waiting.find(row_id)
            if earlier and (earlier.origin == REQUEST or earlier.time == row.get("time")):
                row["x"] = {**row["x"], **{name: earlier.x.get(name) for name in row["uncounted"]}}
                row["uncounted"] = []
                return False
            is_new = row_id not in seen
            seen.add(row_id)
            return for_good and is_new

        for is_counted, run in itertools.groupby(rows, counts):
            self._give_history(self._history, list(run), now, is_counted)

    def _give_history(
        self, history: History, rows: list[AskedRow], now: float, is_counted: bool
    ) -> None:
        keys = zip(history.columns, zip(*(row["keys"] for row in rows), strict=True), strict=True)
        times, ids = [row.get("time", now) for row in rows], [row.get("id") for row in rows]
        block = history_block(dict(keys), self.timing.scale, times, ids)
        counted = (history.add if is_counted else history.peek)(block, self.timing)
        fill_history(rows, counted, self.learner.recipe.drop)

    def _ask(self, rows: list[AskedRow], now: float, most: int | None) -> list[Answer]:
        """Answer rows in runs, between which the labels that fall due are learned."""
        replies: list[Answer] = []
        unanswered: dict[int, WaitingRow] = {}  # Those that wait, by their places.
        self.count(rows, now)

        def answer_up_to(stop: int) -> None:
            replies.extend(reply(self.answers, self.monitor, rows[len(replies) : stop], now))
            while self.monitor and unanswered:
                place, waiting = unanswered.popitem()
                waiting.forecast = self.monitor.performance.forecast(replies[place])

        for place, row in enumerate(rows):
            time = row.get("time", now)
            if self.is_due(time):
                answer_up_to(place)
                self._learn_due(time, most=None if "time" in row else most)
                most = most and 1  # A list does not wait for a slice at each row.
            if "id" in row and (waiting := self._hold(row, str(row["id"]), time)):
                unanswered[place] = waiting
                self._make_room(waiting, time)
        answer_up_to(len(rows))
        self.lateness.see(rows, now)
        if rows:
            self.room.clock = rows[-1].get("time")
        if rows and self.learner.recipe.time is not None:
            first, last = rows[0].get("time", now), rows[-1].get("time", now)
            written, period = self.room.scale.written, self.learner.period
            self.learner.period = period[0] if period else written(first), written(last)
        return replies

    def _hold(self, asked: AskedRow, row_id: str | None, time: float | None) -> WaitingRow | None:
        """Let a row wait, and return it unless it was waiting already."""
        row = WaitingRow(self.room.meter.rows, asked["x"], row_id, time, origin=REQUEST)
        row.weight, row.keys = asked.get("weight", 1.0), asked.get("keys")
        if not self.waiting.hold(row, asked.get("waited", 0)):
            return None
        self.labelled.forget(row_id)
        return row

    def _make_room(self, newest: WaitingRow, now: float) -> None:
        for row in self.waiting.overflow(self.max_waiting, newest, now):
            self.counts["expired"] += 1
            if row is newest:
                self._turned_away_at = now
            self.on_expiry(row.id)

    def _take_label(self, label: dict[str, Any], now: float) -> float:
        """Give a label to its row, and return the row's number, or infinity if there is none."""
        row_id = str(label["id"]) if "id" in label else None
        brought = label.get("row")
        row = self._hold_brought(brought, row_id, now) if brought else self.waiting.find(row_id)
        if row is None:  # After a crash, `run --resume` may have learned it before the replay.
            return math.inf
        row.weight = label.get("w", row.weight)
        self.held += row.label is None
        self.waiting.label(row, label["y"], label.get("time"), now)
        if row.time is not None:
            due = self.timing.due(row.time, row.label_time)
            self.held_until = max(due, self.held_until or due)
        count_labels(self._history, self.timing, [row])
        self.labelled.add(row_id, label["y"], label.get("digest"))
        return row.number

    def _hold_brought(self, asked: AskedRow, row_id: str | None, now: float) -> WaitingRow | None:
        """Let a row wait that came with its label, as if it had been asked."""
        if self._history:
            asked = {**asked, "id": row_id}
            self._give_history(self._history, [asked], now, is_counted=True)
        row = self._hold(asked, row_id, asked.get("time", now if self._history else None))
        if row and self.monitor:
            row.forecast = self.monitor.performance.forecast(self.answers.one(row.x, False))
        return row

    def _correct(self, row_id: str, label: Label) -> None:
        """Put a label in the place of an earlier one. What has been learned stays learned."""
        if row := self.waiting.find(row_id):
            row.label = label
            count_labels(self._history, self.timing, [row])
        elif self.monitor:
            self.monitor.correct(row_id, label)
        self.labelled.add(row_id, label)

    def _learn_due(self, now: float, last: float = math.inf, most: int | None = None) -> None:
        for row, had_label in itertools.islice(self.waiting.release(now, last), most):
            self.held = max(self.held - had_label, 0)
            if row.label is None:
                row.label = as_label(self.timing.otherwise, self.answers.classes)
                self.counts["timed_out"] += 1
            if self.labelled.get(row.id)[0] is None:
                self.labelled.add(row.id, row.label)
            self._learn(row)

    def _learn(self, row: WaitingRow) -> None:
        horizon = self.room.meter.horizon
        if horizon is not None and horizon != self._told_horizon:
            tell_horizon(self.model, horizon)
            self._told_horizon = horizon
        try:
            self.model.learn_one(row.x, row.label, row.weight)
        except InputError as error:  # One of its features has become a number meanwhile.
            self.counts["expired"] += 1
            warn(f"a waiting row could not be learned: {error}")
            return
        self.room.meter.learn(row.number)
        self.counts["learned"] += 1
        if self.monitor and row.weight:
            time = None if row.time is None else self.room.scale.seconds(row.time)
            self.monitor.see_outcome(row.forecast, row.label, row.id, time)


def fill_history(rows: Sequence[AskedRow], counted: Counted, drop: Container[FeatureName]) -> None:
    """Give rows the history features that they have left `uncounted`. A gap is left out."""
    for row, values in zip(rows, np.column_stack([*counted.values()]).tolist(), strict=True):
        x, features = dict(row["x"]), dict(zip(counted, values, strict=True))
        for name in row["uncounted"]:
            x.pop(name, None)
            if not math.isnan(features[name]) and name not in drop:
                x[name] = features[name]
        row["x"] = x
