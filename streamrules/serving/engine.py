"""The engine behind `live` and `serve`. Each call ends before the next begins."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from streamrules.base.readable import ReadableLearner
from streamrules.data.meaning import as_label
from streamrules.errors import InputError, RowError, listing, option, warn
from streamrules.logs.recipe import NO_RECIPE, Recipe, settle
from streamrules.logs.slips import Pace
from streamrules.measures.findings import Finding
from streamrules.rules import RuleSet
from streamrules.serving.answering import Answer, Answerer, CardAnswers, reply
from streamrules.serving.clock import LEAP, Doubts, SteadyClock
from streamrules.serving.intake import LabelIntake, RequestPlan, RowIntake
from streamrules.serving.learning.files import Entry, ModelFiles, keep_apart
from streamrules.serving.learning.session import SLICE, Session
from streamrules.serving.messages import Message
from streamrules.serving.refusals import FieldError, OutcomeResult
from streamrules.serving.watching import alerts
from streamrules.serving.watching.monitor import Feed, Monitor, log

_MOST_IN_THE_FILE = 100_000
"""With more rows waiting, a service that stops leaves them in its journal, to restart quickly."""


class ServiceOptions(NamedTuple):
    """What a service is told at its start. Most are the flags of `serve`."""

    max_waiting: int | None = None  # By default, as when the model was last served.
    timing: Recipe = NO_RECIPE  # A delay and an `otherwise`, in the place of the model's.
    new_classes: bool | None = None  # By default, until the model has met its classes.
    strict: bool = False
    checkpoint_every: int = 100_000
    store: Path | None = None
    keep: timedelta | None = None
    refit: timedelta | None = None
    max_step: timedelta | None = None
    reused_ids: bool = False
    monitored: bool = True
    regressor: Callable[[], ReadableLearner] | None = None  # If a new model is sent amounts.
    clock: Callable[[], float] = time.time


RequestKind = Literal["ask", "learn", "outcomes"]
Reply = list[Answer] | dict[str, int] | list[OutcomeResult] | InputError
"""What a request of each kind gets, or the error that refuses it."""


class Engine:
    """Answers, learns and watches. Given a card, it only answers and watches.

    A request is first planned, which changes nothing, and then committed. Several plans may share
    one write to the disk, if none depends on another. `starting.open_engine` builds one.
    """

    def __init__(self, path: Path, source: ModelFiles | RuleSet, options: ServiceOptions) -> None:
        self.path, self.options, self._clock = path, options, options.clock
        self.n_unsaved = self.unsaved_bytes = self.n_writes = 0
        self.disk_faults: dict[str, str] = {}  # Why the journal, or the store, cannot be written.
        self.files = source if isinstance(source, ModelFiles) else None
        self.doubts = Doubts(self.files.saved.get("doubts", {}) if self.files else {})
        self.takes_outcomes = bool(self.files or options.store)
        self.answerer: Answerer
        self.session: Session | None = None
        self._labels: LabelIntake | None = None
        if isinstance(source, ModelFiles):
            self._open_model(source)
        else:
            self.answerer, self.version = CardAnswers(source), source.fingerprint
            self.monitor = Monitor(self.answerer, {})
            self.monitor.other_alerts = self._alerts
            self._rows = RowIntake(self.answerer, source.recipe, self.doubts, options, None)

    def _open_model(self, files: ModelFiles) -> None:
        options = self.options
        self.session = session = Session(files)
        self.answerer = session.answers
        self.monitor = Monitor(session.answers, files.saved.get("monitor", {}))
        session.monitor = self.monitor if options.monitored else None
        self.review_rules()
        saved_at = files.path.stat().st_mtime if files.path.exists() else self._clock()
        self.doubts.take_up(session.room.pace.merged(Pace(*session.learner.pace)), saved_at)
        self._replay_journal(session, files, saved_at)
        session.learner.recipe = recipe = with_timing(session.learner.recipe, options.timing)
        session.follow_recipe(options.max_waiting or session.max_waiting)
        _check_otherwise(session)
        self.monitor.scale, self.monitor.other_alerts = session.room.scale, self._alerts
        self.review_rules()
        self.version, self._learned_at_start = self.answerer.rules().fingerprint, self.n_learned
        self._rows = RowIntake(self.answerer, recipe, self.doubts, options, session)
        self._labels = LabelIntake(self._rows, session, options)

    def _replay_journal(self, session: Session, files: ModelFiles, saved_at: float) -> None:
        """Do again what came after the last checkpoint, under the options of that time."""
        before = files.saved["entries"]
        for entry in files.entries():
            with contextlib.suppress(InputError):  # Its caller was told at the time.
                session.apply(entry)
            if rows := entry.get("rows"):
                seconds = session.room.scale.seconds
                self.doubts.latest = seconds(rows[-1].get("time", entry["now"]))
                times = np.sort([seconds(row["time"]) for row in rows if "time" in row])
                self.doubts.take_up(self.doubts.pace.after(times), saved_at)
            session.tidy()
        if n_entries := files.saved["entries"] - before:
            log.info("recovered %s requests from the journal", f"{n_entries:,}")

    @property
    def n_learned(self) -> int:
        return self.session.counts["learned"] if self.session else 0

    @property
    def recipe(self) -> Recipe:
        """How rows are read, and when their outcomes count."""
        return self.answerer.recipe

    @property
    def feed(self) -> Feed:
        return self.monitor.feed

    @property
    def serving_version(self) -> str:
        """The fingerprint. A model's is followed by the labels that it has learned since."""
        learned = self.n_learned - self._learned_at_start if self.session else 0
        return f"{self.version}+{learned}" if learned else self.version

    def now(self) -> float:
        """Return how far time has come, on the recipe's scale."""
        return (self.session.now if self.session else self.recipe.scale.at)(self._wall_time())

    def is_behind(self) -> bool:
        """Tell whether any label is due and not yet learned."""
        return bool(self.session and self.session.is_due(Engine.now(self)))

    def ask(self, messages: list[Message]) -> list[Answer]:
        """Answer rows. Those with an id then wait for their labels."""
        return self._do("ask", messages)  # type: ignore[return-value]

    def learn(self, messages: list[Message]) -> dict[str, int]:
        """Take labels, all or none, and return how many were `accepted` and `repeated`."""
        self.tick(strictly=True)
        return self._do("learn", messages)  # type: ignore[return-value]

    def _do(self, kind: RequestKind, messages: list[Message]) -> Reply:
        if isinstance(response := self.commit([self.plan(kind, messages)])[0], InputError):
            raise response
        return response

    def tick(self, strictly: bool = False) -> None:
        """Learn labels that are due by now, or `strictly` before: one may yet come in time."""
        now = Engine.now(self)
        if strictly:
            now = now - 1 if isinstance(now, int) else math.nextafter(now, -math.inf)
        if self.session and self.session.is_due(now):
            entry = {"kind": "tick", "now": now}
            entry |= {"most": SLICE} if self.session.room.clock is None else {}
            Engine.commit(self, [RequestPlan(entry, durable=True)])  # A store has no part in it.

    def plan(self, kind: RequestKind, messages: list[Message], who: str = "") -> RequestPlan:
        """Check a request that `who` has sent, and return what would carry it out."""
        if kind == "ask":
            return self._rows.plan(messages, self._clock())
        self._choose_task(messages)
        if self._labels is None:
            cure = "serve a model file to learn" if kind == "learn" else "give --store for outcomes"
            raise FieldError("", f"a frozen card only answers; {cure}", 409)
        plan = self._labels.plan_all if kind == "learn" else self._labels.plan_each
        return plan(messages, self._wall_time())

    def _choose_task(self, messages: list[Message]) -> None:
        """Start again with a regressor, if the first labels of a new model have fractions."""
        files, session, regressor = self.files, self.session, self.options.regressor
        if not (files and session and regressor) or self.answerer.classes or self.answerer.numeric:
            return
        labels = (message.get("y") for message in messages)
        if not session.held and any(type(label) is float and label % 1 for label in labels):
            self.checkpoint()
            files.model, files.saved["monitor"] = regressor(), {}
            files.model.recipe = self.answerer.recipe
            self._open_model(files)
            self.checkpoint()
            log.info("the labels are amounts, so the new model predicts a number")

    def commit(self, plans: Sequence[RequestPlan]) -> list[Reply]:
        """Carry out plans, and reply to each. An OSError means that nothing was changed."""
        entries = [plan.entry for plan in plans if plan.durable]
        for entry in [entry for entry in entries if "most" in entry][1:]:
            entry["most"] = 1  # A group waits for one slice of a backlog, not one for each request.
        self._append(entries)
        replies = [self._carry_out(plan) for plan in plans]
        if self.session:
            with contextlib.suppress(OSError):  # The rows stay in memory for now.
                self.session.tidy()
        return replies

    def _carry_out(self, plan: RequestPlan) -> Reply:
        try:
            if self.session is None:
                return self.answer_only(plan)
            if plan.entry["kind"] == "ask":
                return self._signed(self.session.apply(plan.entry))
            all_repeated = {"accepted": 0, "repeated": plan.entry.get("repeated", 0)}
            counts = self.session.apply(plan.entry) if plan.durable else all_repeated
            if self.session.monitor and counts["accepted"]:
                self.session.monitor.feed.outcome_came = self._clock()
            return counts if plan.results is None else plan.results
        except InputError as error:
            return error

    def answer_only(self, plan: RequestPlan) -> list[Answer]:
        """Answer the rows of a plan with the model as it stands, and remember none of them."""
        rows, now = plan.entry["rows"], plan.entry["now"]
        if self.session:
            self.session.count(rows, now, for_good=False)
        return self._signed(reply(self.answerer, self.monitor, rows, now))

    def _signed(self, answers: list[Answer]) -> list[Answer]:
        version = self.serving_version
        for answer in answers:
            answer["version"] = version
        self.monitor.feed.row_came = self._clock()
        return answers

    def review_rules(self) -> None:
        """Note how a model's rules have changed, and which features they now use."""
        if self.session and self.session.monitor:
            self.session.monitor.see_rules(rules := self.session.answers.rules())
            self.session.answers.review_inputs(rules)

    def save_watch(self) -> None:
        """Put on the disk what the monitor has seen."""
        if self.session and self.session.monitor:
            self._append([{"kind": "watch", "monitor": self.session.monitor.watched()}])

    def start_journal(self) -> None:
        """From now on, put each request that changes the model on the disk before replying."""
        if self.files and self.session:
            self.checkpoint()
            self.files.start_journal()
            self.session.follow_recipe(self.session.max_waiting)
            self.checkpoint(running=True)

    def checkpoint(self, **state: Any) -> None:
        """Save the model file, with any more `state` of the service, and empty the journal."""
        if self.files and self.session:
            self.n_unsaved = self.unsaved_bytes = 0  # Even if it fails, or it is retried at once.
            self.session.tidy(at_once=True)
            if self.session.monitor:
                state["monitor"] = self.session.monitor.to_saved()
            self.files.checkpoint(**self.session.to_saved(), doubts=self.doubts.to_saved(), **state)

    def end_journal(self, most_waiting: float = math.inf, **state: Any) -> None:
        """Move everything into the model file, except the waiting rows if they are too many."""
        if self.files and self.session:
            if len(self.session.waiting) <= most_waiting:
                self.session.unshelve()
                self.files.shelves = {}
                self.session.follow_recipe(self.session.max_waiting)
            self.checkpoint(**state, running=False)
            self.files.end_journal()

    def close(self, **state: Any) -> None:
        """Save everything, and leave the model file free to be moved or replaced."""
        if self.files:
            self.end_journal(_MOST_IN_THE_FILE, **state)
            keep_apart(self.files.path, self.files.room, self.files.saved)

    def _append(self, entries: list[Entry]) -> None:
        if self.files and entries:
            with self._minding("journal"):
                self.unsaved_bytes += self.files.append(entries)
            self.n_unsaved += len(entries)

    @contextlib.contextmanager
    def _minding(self, file: str) -> Iterator[None]:
        """Keep track of whether the disk takes what the block writes to a file."""
        try:
            yield
        except OSError as error:
            if not self.disk_faults:
                log.error("%s; what must be recorded is refused until it can", error)
            self.disk_faults[file] = f"Requests are being refused: {error}"
            raise
        self.disk_faults.pop(file, None)
        self.n_writes += 1

    def _wall_time(self) -> float:
        """Return the real time, or the last that was believed if it has leapt since."""
        wall_time, latest = self._clock(), self.doubts.latest
        return latest if latest is not None and wall_time - latest > LEAP else wall_time

    def _alerts(self) -> Iterator[Finding]:
        """Yield the alerts that the monitor cannot see for itself."""
        jump = self.doubts.jump
        if isinstance(self._clock, SteadyClock) and self._clock.ahead:
            yield alerts.clock_jumped(self._clock.ahead)
        elif jump is not None and 0 < jump < LEAP:
            yield alerts.step_taken_back(jump, learns=self.session is not None)
        elif jump is not None:
            yield alerts.clock_jumped(jump)
        if self.session and self.session.is_full(self._wall_time()):
            yield alerts.room_is_full(self.session.max_waiting)
        if self.takes_outcomes:
            timing = self.recipe.timing.without_row_delay()
            now, delay = timing.scale.seconds(self.now()), timing.duration.total_seconds()
            population = None if self.answerer.learner else self.answerer.rules().population
            rare_share = min(population.class_shares, default=None) if population else None
            if silence := self.feed.silence(now, delay, timing.assumes_label, rare_share):
                yield alerts.feed_is_silent(silence, self.feed.rows_since, timing.otherwise)


def with_timing(remembered: Recipe, given: Recipe) -> Recipe:
    """Put a service's delay and `otherwise` into a recipe, and say what it cannot honour."""
    recipe = settle(remembered, given)
    delay, before = recipe.timing.delay, remembered.timing.delay
    if recipe.otherwise is not None and given.otherwise is None and delay != before:
        warn(f"{option('otherwise', recipe.otherwise)} went with the earlier delay; give it again")
        recipe = replace(recipe, otherwise=None)
    if isinstance(delay, int):
        if given.otherwise is not None:
            raise InputError("--otherwise needs to know how long to wait for a label; give --delay")
        unmet = {"delay": delay or None, "otherwise": recipe.otherwise}
        if flags := [option(name, value) for name, value in unmet.items() if value is not None]:
            warn(
                f"the model was trained with {' '.join(flags)}, but a service waits by the clock: "
                "it learns each label as it comes, unless --delay gives a duration"
            )
    return recipe


def _check_otherwise(session: Session) -> None:
    """Refuse an `otherwise` that could not be learned, before any row depends on it."""
    if session.timing.otherwise is None:
        return
    classes = session.answers.classes
    label = as_label(session.timing.otherwise, classes)
    try:
        session.learner.validate_examples([({}, label)])
    except RowError as error:
        raise InputError(f"{option('otherwise')}: {error.cause}") from None
    if len(classes) > 1 and label not in classes:
        warn(f"{option('otherwise', label)} adds a class to {listing(classes)}")
