"""A session: a model in service with its waiting rows, and what each entry does to them.

Nothing here reads a clock, so the same entries always make the same model.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from streamrules.base.inspection import history_of, keep_history, tell_horizon
from streamrules.data.meaning import as_label
from streamrules.data.values import Label
from streamrules.errors import InputError, warn
from streamrules.logs.history import late
from streamrules.logs.room import REQUEST, WaitingRow
from streamrules.serving import counting
from streamrules.serving.answering import Answer, LearnerAnswers
from streamrules.serving.learning.files import Entry, ModelFiles
from streamrules.serving.learning.waiting import Labelled, Lateness, ShelvedSchedule
from streamrules.serving.replies import reply
from streamrules.serving.watching.monitor import Monitor

_LEAST_REMEMBERED = 100_000
COUNTS = ("learned", "expired", "timed_out")
SLICE = 100
"""The most labels that are learned at once when they fall due by the real clock."""


class Session:
    """Answers rows, keeps each by its id until its label is due, and has the model learn it."""

    def __init__(self, files: ModelFiles) -> None:
        model, room, saved, self._files = files.model, files.room, files.saved, files
        self.model, self.room, self.answers = model, room, LearnerAnswers(model)
        self.learner, self.lateness = self.answers.learner, Lateness()
        self.monitor: Monitor | None = None
        self.on_expiry: Callable[[Any], None] = lambda key: None
        self.counts = {name: saved.get(name, 0) for name in COUNTS}
        self.labelled = Labelled(saved.get("labelled", {}), None)
        self.held, self.held_until = saved.get("held", 0), saved.get("held_until")
        if "held" not in saved:
            self.held = sum(row.label is not None for row in room.rows.values())
        self._turned_away_at: Any = -math.inf
        self._told: int | None = None
        self._shelved_by = saved.get("shelved_by")
        self.follow_recipe(saved.get("max_waiting", _LEAST_REMEMBERED))

    def follow_recipe(self, max_waiting: int) -> None:
        """Schedule the waiting rows by the model's recipe as it is now."""
        recipe, self.max_waiting = self.learner.recipe, max_waiting
        self.delay = recipe.wait if isinstance(recipe.wait, timedelta) else timedelta()
        self.otherwise = recipe.otherwise if self.delay else None
        self._timing = replace(recipe, delay=self.delay or None, otherwise=self.otherwise)
        self.history: Any = history_of(self.learner) if recipe.history else None
        if recipe.history and not (self.history and self.history.suits(recipe)):
            from streamrules.logs.history.state import History

            warn("the model has no history of its own yet, so every key starts as a new one")
            keep_history(self.learner, history := History(recipe))
            self.history = history
        self.labelled.most = max(max_waiting, _LEAST_REMEMBERED)
        self.labelled.shelf, shelf = map(self._files.shelves.get, ("labelled", "waiting"))
        timing = [self.delay.total_seconds(), self.otherwise is not None, repr(recipe.scale)]
        if timing != self._shelved_by:  # The shelf knows its rows by when they are due.
            ShelvedSchedule(self.room, self.delay, False, shelf).unshelve()
        self.room.rescale(recipe.scale)
        self.waiting = ShelvedSchedule(self.room, self.delay, self.otherwise is not None, shelf)
        self._shelved_by, self.is_due = timing, self.waiting.is_due

    def tidy(self, at_once: bool = False) -> None:
        """Move to the disk what need not be in memory. `at_once` comes before a checkpoint."""
        self.waiting.tidy(at_once)
        self.labelled.tidy(at_once)

    def unshelve(self) -> None:
        self.waiting.unshelve()
        self.labelled.unshelve()

    def to_saved(self) -> dict[str, Any]:
        own = {"max_waiting": self.max_waiting, "shelved_by": self._shelved_by}
        own |= {"held": self.held, "held_until": self.held_until}
        return {**self.counts, **own, "labelled": self.labelled.to_saved()}

    def now(self, wall: float) -> Any:
        """Return the latest row's own time, or if it brought none, the real time."""
        return self.room.scale.at(wall) if self.room.clock is None else self.room.clock

    def is_full(self, wall: float) -> bool:
        """Tell whether a row has found no room within the last delay."""
        return bool(self.now(wall) - self._turned_away_at < self.room.scale.span(self.delay))

    def apply(self, entry: Entry) -> Any:
        """Carry out an entry, and return its reply."""
        if entry["kind"] == "ask":
            return self._ask(entry["rows"], entry["now"], entry.get("most"))
        if entry["kind"] == "watch":
            if self.monitor:
                self.monitor.restore(entry["monitor"])
            return None
        numbers = [self._take(label, entry["now"]) for label in entry.get("labels", ())]
        for own in entry.get("corrections", ()):
            self._correct(own["id"], own["y"])
        self.room.clock = entry.get("clock", self.room.clock)
        if self.monitor and numbers:
            self.monitor.feed.see_outcomes(len(numbers), self.room.scale.seconds(entry["now"]))
        most = entry.get("most") and entry["most"] + len(numbers)
        self._advance(entry["now"], max(numbers, default=math.inf), most)
        return {"accepted": len(entry.get("labels", ())), "repeated": entry.get("repeated", 0)}

    def tell_horizon(self) -> None:
        if (found := self.room.meter.horizon) is not None and found != self._told:
            tell_horizon(self.model, found)
            self._told = found

    def _ask(self, rows: list[dict[str, Any]], now: Any, most: int | None) -> list[Answer]:
        """Answer rows in runs, between which the labels that fall due are learned."""
        replies, held, clock = list[Answer](), dict[int, WaitingRow](), self.room.clock
        self.count(rows, now)

        def answer_up_to(stop: int) -> None:
            replies.extend(reply(self.answers, self.monitor, rows[len(replies) : stop], now))
            while self.monitor and held:
                place, own = held.popitem()
                own.forecast = self.monitor.performance.forecast(replies[place])

        for place, row in enumerate(rows):
            if self.is_due(time := row.get("time", now)):
                answer_up_to(place)
                self._advance(time, most=None if "time" in row else most)
                most = most and 1  # A list does not wait for a slice at each row.
            clock = row.get("time")
            if "id" in row and (own := self._hold(row, str(row["id"]), time)):
                held[place] = own
                self._make_room(own, time)
        answer_up_to(len(rows))
        self.lateness.see(rows, now)
        self.room.clock = clock
        if rows and self.learner.recipe.time is not None:
            first, last = (row.get("time", now) for row in (rows[0], rows[-1]))
            written, period = self.room.scale.written, self.learner.period
            self.learner.period = period[0] if period else written(first), written(last)
        return replies

    def count(self, rows: list[dict[str, Any]], now: Any, for_good: bool = True) -> None:
        """Give rows their history. One counts for later rows if it has an id, and is new."""

        def is_new(row: dict[str, Any]) -> bool:
            key = str(row["id"]) if "id" in row else None
            earlier = self.waiting.find(key)
            if earlier and (earlier.origin == REQUEST or earlier.time == row.get("time")):
                row["x"] = {**row["x"], **{n: earlier.x.get(n) for n in row["uncounted"]}}
                row["uncounted"] = []
                return False
            fresh = for_good and key is not None and key not in seen
            seen.add(key)
            return fresh

        seen: set[str | None] = set()
        for new, run in itertools.groupby(rows if self.history else (), is_new):
            count = self.history.add if new else self.history.peek
            counting.complete([*run], now, self._timing, count)

    def _hold(self, row: dict[str, Any], key: str | None, time: Any) -> WaitingRow | None:
        own = WaitingRow(
            self.room.meter.rows, row["x"], key, time, origin=REQUEST, keys=row.get("keys")
        )
        own.weight = row.get("weight", 1.0)
        if not self.waiting.hold(own, row.get("waited", 0)):
            return None
        self.labelled.forget(key)
        return own

    def _make_room(self, newest: WaitingRow, now: Any) -> None:
        for row in self.waiting.overflow(self.max_waiting, newest, now):
            self.counts["expired"] += 1
            self._turned_away_at = now if row is newest else self._turned_away_at
            self.on_expiry(row.id)

    def _take(self, label: dict[str, Any], now: Any) -> float:
        """Give a label to its row, and return the row's number."""
        key = str(label["id"]) if "id" in label else None
        if own := label.get("row"):
            if self.history:
                counting.complete([own := {**own, "id": key}], now, self._timing, self.history.add)
            row = self._hold(own, key, own.get("time", now if self.history else None))
            if row and self.monitor:
                row.forecast = self.monitor.performance.forecast(self.answers.one(row.x, False))
        else:
            row = self.waiting.find(key)
        if row:  # After a crash, `run --resume` may have learned it before the journal is replayed.
            row.weight = label.get("w", row.weight)
            self.held += row.label is None
            self.waiting.label(row, label["y"], label.get("time"), now)
            if row.time is not None:
                ends = row.time + self.room.scale.span(self.delay)
                self.held_until = max(ends, row.label_time or ends, self.held_until or ends)
            late.count_labels(self.history, self._timing, [row])
            self.labelled.add(key, label["y"], label.get("digest"))
        return row.number if row else math.inf

    def _correct(self, key: str, label: Label) -> None:
        """Put a label in the place of an earlier one. What has been learned stays learned."""
        if row := self.waiting.find(key):
            row.label = label
            late.count_labels(self.history, self._timing, [row])
        elif self.monitor:
            self.monitor.correct(key, label)
        self.labelled.add(key, label)

    def _advance(self, now: Any, last: float = math.inf, most: int | None = None) -> None:
        for row, had_label in itertools.islice(self.waiting.release(now, last), most):
            self.held = max(self.held - had_label, 0)
            if row.label is None:
                row.label = as_label(self.otherwise, self.answers.classes)
                self.counts["timed_out"] += 1
            if self.labelled.get(row.id)[0] is None:
                self.labelled.add(row.id, row.label)
            self._learn(row)

    def _learn(self, row: WaitingRow) -> None:
        self.tell_horizon()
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
