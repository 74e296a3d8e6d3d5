"""The engine behind `live` and `serve`: it answers, takes labels, and has a model learn them.

All that a request changes is one transaction of the database. A model learns after the commit.
Only where a later row of the same transaction needs it does it learn before, and if that
transaction then fails, the model is made again from its checkpoint and the committed lessons.
"""

import contextlib
import itertools
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json

from streamrules.base import modelfile
from streamrules.errors import InputError
from streamrules.logs.recipe import NO_RECIPE, Recipe
from streamrules.logs.room import REQUEST, WaitingRow
from streamrules.measures.findings import Finding
from streamrules.readers.events import Events
from streamrules.serving import handover, intake, refusals
from streamrules.serving.answering import Answer, AskedRow, answer
from streamrules.serving.clock import Reading, SteadyClock, elapsed
from streamrules.serving.database import remove
from streamrules.serving.learning import Lateness, Learning
from streamrules.serving.messages import Message
from streamrules.serving.outcomes import LabelMatcher, Match
from streamrules.serving.refusals import REPEATED, Blame, FieldError
from streamrules.serving.served import Served
from streamrules.serving.store import schema, versions
from streamrules.serving.store.events import StoredEvents, used_by
from streamrules.serving.store.history import StoredHistory
from streamrules.serving.store.rows import Store, StoredRow
from streamrules.serving.store.waiting import Lesson, Waiting
from streamrules.serving.watching import alerts
from streamrules.serving.watching.monitor import log

SLICE = 100
"""The most labels that are learned at once when they fall due by the real clock."""


class ServiceOptions(NamedTuple):
    """What a service is told at its start. Most are the flags of `serve`."""

    max_waiting: int | None = None
    timing: Recipe = NO_RECIPE  # A delay and an `otherwise`, in the place of the model's.
    new_classes: bool | None = None  # By default, until the model has met its classes.
    strict: bool = False
    checkpoint_every: int = 100_000
    store: Path | None = None
    keep: timedelta | None = None
    refit: timedelta | None = None
    max_step: timedelta | None = None
    short_history: bool = False
    events: tuple[Events, ...] = ()
    is_live: bool = False  # Then ids may be reused, nothing is watched, and checkpoints commit.
    may_be_regressor: bool = False  # If a new model is sent amounts.
    clock: Callable[[], float] = time.time
    elapsed: Callable[[], float] = elapsed


class Request(NamedTuple):
    """Rows to answer, labels that stand or fall together, or outcomes that each stand alone."""

    kind: Literal["ask", "learn", "outcomes"]
    messages: list[Message]
    who: str = ""


class Engine:
    """Serves the approved version of a database. `starting.open_engine` builds one.

    A model that is `learning` is one of the versions. While a card serves, it goes on learning.
    """

    def __init__(
        self, path: Path, store: Store, learning: Learning | None, options: ServiceOptions
    ) -> None:
        self.path, self.store, self.options = path, store, options
        self.remembers = bool(learning or store.on_record)
        reading, delay = Reading(*store.state.reading), store.terms.timing.duration
        self.clock = SteadyClock(options.clock, options.elapsed, reading, delay.total_seconds())
        self.n_writes = self.n_changes = 0  # Commits, and the requests in them.
        self.disk_fault: str | None = None
        self.on_expiry: Callable[[str | None], None] = lambda row_id: None
        self.waiting, self._lateness = Waiting(store), Lateness()
        self._history = StoredHistory(store) if self.remembers and self.recipe.history else None
        self._to_watch: list[Callable[[], None]] = []  # Monitors see only what has been committed.
        self._has_counted = self._is_ahead = False  # Whether the history, or the model, has moved.
        self.learning: Learning | None = None
        if learning:
            self._resume(learning, schema.fact(store.database, "model monitor"))
        self.serve_approved(schema.fact(store.database, "monitor"))

    @property
    def recipe(self) -> Recipe:
        """How rows are read, and when their outcomes count."""
        return self.store.terms.recipe

    def now(self, wall: float | None = None) -> float:
        """Return the latest row's own time, or if it brought none, the real time."""
        if (latest := self.store.state.clock) is not None:
            return latest
        return self.recipe.scale.at(self.clock.for_delays(self.clock() if wall is None else wall))

    def serve_approved(self, watched: dict[str, Any]) -> None:
        """Answer with the approved version. `watched` is what a card's monitor last saved."""
        store, version = self.store, versions.serving(self.store.database)
        wanted = dict(self.recipe.event_features) if self.learning else {}
        if not version.learns:
            self.served = Served.card(store, version, watched, self.remembers)
            if not self.learning:
                self._matcher = LabelMatcher(store, self.served.reader, None, self.options)
            self.served.monitor.other_alerts = self._alerts
            wanted |= used_by(self.served.answerer.rules())
        elif self.learning:
            self.served = self._model._replace(version=version)
        else:
            raise InputError(f"{store.path} serves a model that learns; name its file")
        self.events = StoredEvents(store.database, self.recipe, wanted if store.on_record else {})

    @property
    def version_name(self) -> str:
        """A card's fingerprint, or a model's name and its count of labels."""
        version = self.served.version
        return self.learning.version if self.learning and version.learns else version.version

    # Requests

    def run(self, requests: Sequence[Request]) -> list[Any]:
        """Carry out requests that share no id, and return each one's reply or its refusal.

        If this raises an error, nothing was changed.
        """
        replies: dict[int, Any] = {}
        asks: dict[int, list[AskedRow | bytes]] = {}
        with self.transaction():
            wall = self.clock()
            # Labels go first, or a new row might push out one that has just got its label.
            for place in sorted(range(len(requests)), key=lambda n: requests[n].kind == "ask"):
                try:
                    if requests[place].kind == "ask":
                        asks[place] = self._admit(requests[place].messages, wall)
                    else:
                        replies[place] = self._take_labels(requests[place], wall)
                except FieldError as error:  # It has changed nothing.
                    replies[place] = error
            if asks:
                replies |= self._answer_all(asks, wall)
            self.n_changes += len(requests) * self.store.database.has_changes
        return [replies[place] for place in range(len(requests))]

    def do(self, kind: Any, messages: list[Message]) -> Any:
        """Carry out one request, and return its reply."""
        if isinstance(reply := self.run([Request(kind, messages)])[0], InputError):
            raise reply
        return reply

    def tick(self) -> None:
        """Learn some of the labels that are due by now."""
        if self.is_behind():
            with self.transaction():
                self.waiting.release(self.now(), most=self._slice())

    def is_behind(self) -> bool:
        """Tell whether any label is due and not yet learned."""
        return bool(self.learning) and self.waiting.first_due <= self.now()

    def _admit(self, messages: list[Message], wall: float) -> list[AskedRow | bytes]:
        """Check rows. Return what stands for each: a row to answer, or a recorded reply."""
        reader = (self._model if self.learning else self.served).reader
        rows = reader.read_all(messages, wall, self.options.strict)
        results: list[AskedRow | bytes] = [*rows]
        if not self.remembers:
            return results
        if any(row.key is not None for row in rows):
            results = intake.triage(self.store, reader, rows, self.now(wall), self.options.is_live)
        if self.learning and (self._history or (rows[:1] and rows[0].is_timed) or self.is_behind()):
            with Blame("x") as blame:  # Otherwise answering them is the first step, and tells.
                for blame.place, row in enumerate(rows):
                    self.learning.answers.check(row.x)
        intake.check_steps(self.store, list(enumerate(rows)), self.options.max_step, wall)
        if self.store.on_record:
            prefix = f"d-{os.urandom(10).hex()}"  # New ids that share a start are quick to index.
            for place, row in enumerate(rows):
                if row.key is None:
                    row.id = row.key = f"{prefix}-{place}"
        return results

    def _answer_all(self, asks: dict[int, list[AskedRow | bytes]], wall: float) -> dict[int, Any]:
        """Answer the rows of several requests as one list, and return each one's answers."""
        listed = [result for results in asks.values() for result in results]
        rows = list({id(row): row for row in listed if isinstance(row, AskedRow)}.values())
        answers: list[Answer] = []
        try:
            for run in self._runs(rows, wall) if rows else ():
                answers += self._answer(run, wall)
        except FieldError as error:
            faulty = rows[len(answers) + (error.place or 0)]
            error.place = next(place for place, row in enumerate(listed) if row is faulty)
            raise
        by_row = dict(zip(map(id, rows), answers, strict=True))
        return {
            place: [
                from_json(each) if isinstance(each, bytes) else by_row[id(each)] for each in results
            ]
            for place, results in asks.items()
        }

    def _runs(self, rows: list[AskedRow], wall: float) -> Iterator[list[AskedRow]]:
        """Yield rows in runs, each after the labels that are due by its start have been learned."""
        store, seconds, timing = self.store, self.recipe.scale.seconds, self.store.terms.timing
        store.feed.see_rows(len(rows), seconds(rows[0].time), seconds(rows[-1].time))
        store.feed.row_came = wall
        if self.remembers:
            intake.move_clock(store, rows)
        self._count(rows)
        start, first_due, most = 0, self.waiting.first_due, SLICE
        real_time = self.recipe.scale.at(self.clock.for_delays(wall))
        for place, row in enumerate(rows if self.learning else ()):
            now = row.time if row.is_timed else real_time
            if now >= first_due and (row.is_timed or most):
                if place:
                    yield rows[start:place]
                self.waiting.release(now, most=None if row.is_timed else most)
                self._teach(is_committed=False)
                start, first_due, most = place, self.waiting.first_due, 0
            if timing.assumes_label and row.is_timed:
                first_due = min(first_due, timing.deadline(row.time))
        yield rows[start:]
        if self.learning:
            store.state.period = (store.state.period or [rows[0].time])[0], rows[-1].time
            self._to_watch.append(lambda: self._lateness.see(rows))

    def _count(self, rows: list[AskedRow]) -> None:
        """Give rows the features of their history and of their events."""
        if self._history:
            self._has_counted = True
            self._history.count(rows)
        if self.events.features:
            recipe, may_be_short = self.served.answerer.recipe, self.options.short_history
            intake.look_up_events(self.events, rows, recipe, may_be_short)
        for row in rows if self._history or self.events.features else ():
            row.x = row.with_counted(row.x)

    def _answer(self, rows: list[AskedRow], wall: float) -> list[Answer]:
        """Answer rows with the serving version, and store those that are to be remembered."""
        by_model = self._watched(self._model, rows) if self.learning else []
        if self.learning and self.served.version.learns:
            answers = by_model
        else:
            for_card = self.served.read_again(rows, wall) if by_model else rows
            answers = self._watched(self.served, for_card)
        version = self.version_name
        replies: list[Answer] = [
            {"id": row.id, **each, "warnings": row.warnings, "version": version}
            for row, each in zip(rows, answers, strict=True)
        ]
        if self.store.on_record:
            self.store.record(rows, replies, self.served.version.number, wall)
        if self.learning:
            pairs = zip(rows, by_model, strict=True)
            if lessons := [pair for pair in pairs if pair[0].key is not None and pair[0].is_lesson]:
                self._hold([row for row, _ in lessons], [each for _, each in lessons], wall)
        return replies

    def _watched(self, served: Served, rows: list[AskedRow]) -> list[Answer]:
        answers, block = answer(served.answerer, [row.x for row in rows])
        if not self.options.is_live:
            self._to_watch.append(lambda: served.monitor.see(rows, answers, block))
        return answers

    def _hold(self, rows: Sequence[AskedRow], answers: Sequence[Answer], wall: float) -> None:
        """Let answered rows wait for their labels, as far as there is room."""
        if not self.store.on_record:
            for row in rows:
                row.digest = intake.digest_of(row.cells) if row.is_timed else None
            self.store.record(rows, answers, self.served.version.number, wall)
        self._wait(rows, answers)
        if most := self.options.max_waiting:
            for row_id in self.waiting.overflow(most, len(rows), rows[-1].time):
                self.on_expiry(row_id)

    def _wait(self, rows: Sequence[AskedRow], answers: Sequence[Answer]) -> None:
        state, performance, waiting = self.store.state, self._model.monitor.performance, []
        if replaced := [row.replaces for row in rows if row.replaces]:
            self.waiting.give_up(replaced)
        for turn, (row, each) in enumerate(zip(rows, answers, strict=True), state.turns):
            forecast = None if self.options.is_live else performance.forecast(each)
            fields = row.key, row.time, None, None, row.weight, REQUEST, forecast
            waiting.append((row.number, WaitingRow(turn, row.x, *fields)))
        self.waiting.hold(waiting)
        state.turns += len(rows)

    def _take_labels(self, request: Request, wall: float) -> Any:
        """Take labels. Return how many were accepted, or for outcomes the result of each."""
        store, messages, each = self.store, request.messages, request.kind == "outcomes"
        if not (self.learning or (each and store.on_record)):
            cure = "give --store for outcomes" if each else "serve a model file to learn"
            raise FieldError("", f"a frozen card only answers; {cure}", 409)
        now = self.now(wall)
        if self.learning:
            self._choose_task(messages)
            # A label may yet come in time for a row that is due at this very moment.
            before = now - 1 if isinstance(now, int) else math.nextafter(now, -math.inf)
            self.waiting.release(before, most=self._slice())
        if not store.feed.rows and store.state.clock is None:  # It is then as late as the past.
            now = schema.fact(store.database, "past").get("last") or now
        matches, faults = self._matcher.match(messages, now, wall, each)
        if taken := [match for match in matches if match.result != REPEATED]:
            self._give(taken, request.who, now, wall)
        if not each:
            return {"accepted": len(taken), "repeated": len(matches) - len(taken)}
        results = {match.place: (match.result, match.note) for match in matches}
        return [
            refusals.result_for(message, *results.get(place) or (faults[place],))
            for place, message in enumerate(messages)
        ]

    def _give(self, matches: list[Match], who: str, now: float, wall: float) -> None:
        """Give labels to their rows, and make lessons of those that are due."""
        store, state = self.store, self.store.state
        if brought := [(match.place, match.brought) for match in matches if match.brought]:
            intake.check_steps(store, brought, self.options.max_step, wall)
            if state.clock is not None:
                now = state.clock = max([now, *(row.time for _, row in brought if row.is_timed)])
        # A brought row's history has the labels of those before it.
        ends = [place for place, match in enumerate(matches) if match.brought and self._history]
        for start, stop in itertools.pairwise([0, *ends, len(matches)]):
            self._bring([match for match in matches[start:stop] if match.brought], wall)
            changes = [change for match in matches[start:stop] for change in match.changes()]
            store.give_outcomes(changes, who, wall)
            if self._history:
                self._has_counted = True
                self._history.take_outcomes(changes)
            if self.learning:
                self.waiting.take_outcomes(changes)
        last_rows = [match.rows[-1] for match in matches]
        unlabelled = (row for row in last_rows if row.label is None)
        if n_new := sum(row.is_request or bool(row.origin) for row in unlabelled):
            store.feed.see_outcomes(n_new, self.recipe.scale.seconds(now))
            store.feed.outcome_came = wall
        if self.learning:
            most = self._slice()
            self.waiting.release(now, max(row.number for row in last_rows), most and most + n_new)
            if self._matcher.changes_schema:  # Later requests are judged by it.
                self._teach(is_committed=False)

    def _bring(self, matches: list[Match], wall: float) -> None:
        """Let rows that came with their labels wait, as if they had been asked."""
        if not (rows := [match.brought for match in matches if match.brought]):
            return
        assert self.learning is not None
        self._count(rows)
        horizon, turns = self.learning.room.meter.horizon, self.store.state.turns
        for turn, row in enumerate(rows, turns):
            if waited := self._lateness.rows_since(row, horizon):
                self.waiting.note(Lesson("lateness", turn, waited=waited))
        model: Any = self._model.answerer
        is_live = self.options.is_live
        answers = [Answer(prediction=None) if is_live else model.one(row.x, False) for row in rows]
        self.store.record(rows, answers, None, wall)
        self._wait(rows, answers)
        for match, row in zip(matches, rows, strict=True):
            match.rows = [StoredRow(row.number, row.key, row.time, origin=REQUEST, keys=row.keys)]
            match.weight = row.weight if match.weight is None else match.weight

    def _choose_task(self, messages: list[Message]) -> None:
        """Start again with a regressor, if the first labels of a new model have fractions."""
        model = self._model.answerer
        if not self.options.may_be_regressor or model.numeric or self.store.state.position:
            return
        has_fractions = any(type(y := each.get("y")) is float and y % 1 for each in messages)
        if has_fractions and not (model.classes or self.store.state.held) and self.learning:
            self._is_ahead = True
            self._resume(self.learning.as_regressor(), {})
            self.serve_approved({})
            self.store.follow(self._model.answerer)
            log.info("the labels are amounts, so the new model predicts a number")

    def _slice(self) -> int | None:
        return SLICE if self.store.state.clock is None else None

    # Transactions, and the model

    @contextlib.contextmanager
    def transaction(self, commits: bool = False) -> Iterator[Store]:
        """Change all or nothing, on the disk and in memory. `live` waits until one `commits`."""
        store, database = self.store, self.store.database
        before = store.terms, vars(store.state).copy(), vars(store.feed).copy()
        try:
            if self._is_ahead:
                self._restore()
            yield store
            if database.has_changes and (commits or not self.options.is_live):
                self._commit()
        except BaseException as cause:
            if self.options.is_live and isinstance(cause, InputError):
                raise  # It has changed nothing, and the earlier lines must stay.
            error = database.roll_back(cause)
            self._undo(*before)
            if isinstance(error, OSError):
                if not self.disk_fault:
                    log.error("%s; what must be recorded is refused until it can", error)
                self.disk_fault = f"Requests are being refused: {error}"
            raise error from None
        self._has_counted = self._is_ahead = False
        to_watch, self._to_watch = self._to_watch, []
        for watch in to_watch:
            watch()
        self._teach(is_committed=True)

    def _commit(self) -> None:
        store = self.store
        if self.learning:
            store.follow(self.learning.answers)
        store.state.now, store.state.reading = self.now(), self.clock.reading()
        store.save_state()
        store.database.commit()
        self.disk_fault = None
        self.n_writes += 1

    def _undo(self, terms: schema.StoreTerms, state: dict[str, Any], feed: dict[str, Any]) -> None:
        store = self.store
        store.terms, self._to_watch = terms, []
        vars(store.state).update(state)
        vars(store.feed).update(feed)
        if self._history and self._has_counted:
            self._history.clear()
        if self.recipe.key:
            self.events.clear()
        self.waiting = Waiting(store)
        if self._is_ahead:
            with contextlib.suppress(OSError):  # The next transaction tries again.
                self._restore()

    def _teach(self, is_committed: bool) -> None:
        if self.learning and (lessons := self.waiting.new_lessons):
            self.waiting.new_lessons, self._is_ahead = [], True
            for lesson in lessons:
                self.learning.take(lesson)
            self._is_ahead = not is_committed

    def _restore(self) -> None:
        """Make the model again, as the database has it."""
        learning = Learning(self.path, *modelfile.read(self.path), not self.options.is_live)
        self._resume(learning, self._model.monitor.watched())
        if self.served.version.learns:
            self.serve_approved({})
        self._is_ahead = False

    def _resume(self, learning: Learning, watched: dict[str, Any]) -> None:
        """Serve a checkpoint, once it has had the lessons that came after it."""
        if self.store.terms.numeric and not (learning.answers.numeric or learning.answers.classes):
            learning = learning.as_regressor()
        missed = self.waiting.lessons_after(learning.position)
        learning.catch_up((lesson for _, lesson in missed), watched)
        self.learning = learning
        learning.monitor.other_alerts = self._alerts
        self._model = Served.model(self.store, learning)
        self._matcher = LabelMatcher(self.store, self._model.reader, learning.answers, self.options)

    def checkpoint(self, most_waiting: float | None = None) -> None:
        """Save the model file. With `most_waiting`, it is made whole; see `handover.save`."""
        with self.transaction(commits=True) as store:
            if self.options.is_live:
                store.save_state()
        if self.learning:
            handover.save(self.learning, self.store, self.waiting, most_waiting)
            with self.transaction(commits=True):
                self.waiting.forget_lessons()

    def save_watch(self) -> None:
        """Put on the disk what the monitors have seen."""
        with self.transaction() as store:
            if self.learning:
                schema.set_fact(store.database, "model monitor", self.learning.monitor.watched())
            if not self.served.version.learns and self.remembers:
                schema.set_fact(store.database, "monitor", self.served.watched(store))

    def close(self, most_waiting: float = handover.MOST_IN_THE_FILE) -> None:
        """Save everything, and leave the model file free to be moved or replaced."""
        with contextlib.closing(self.store.database):
            if not self.options.is_live:
                self.save_watch()
            self.checkpoint(most_waiting)
            is_needed = self.store.on_record or self.recipe.history or self.waiting.has_requests()
        if self.learning and not is_needed and not self.learning.saved["left"]:
            remove(self.store.path)

    def _alerts(self) -> Iterator[Finding]:
        """Yield the alerts that a monitor cannot see for itself."""
        now, timing, feed = self.now(), self.store.terms.timing, self.store.feed
        if self.clock.jump:
            yield alerts.clock_jumped(self.clock.jump)
        if self.options.max_waiting and now - self.store.state.turned_away < timing.span:
            yield alerts.room_is_full(self.options.max_waiting)
        if self.remembers:
            answerer, delay = self.served.answerer, timing.duration.total_seconds()
            population = None if answerer.learner else answerer.rules().population
            rare_share = min(population.class_shares, default=None) if population else None
            seconds = timing.scale.seconds(now)
            if silence := feed.silence(seconds, delay, timing.assumes_label, rare_share):
                yield alerts.feed_is_silent(silence, feed.rows_since, timing.otherwise)
