"""The one engine behind `live` and `serve`. Each call ends before the next begins."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from streamrules.data.meaning import as_label
from streamrules.errors import InputError, RowError, listing, option, warn
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.serving.answering import Answer, Answerer, CardAnswers
from streamrules.serving.clock import LEAP, Doubts, SteadyClock
from streamrules.serving.intake import LabelIntake, Plan, RowIntake
from streamrules.serving.learning import replacing
from streamrules.serving.learning.files import ModelFiles
from streamrules.serving.learning.journal import Entry
from streamrules.serving.learning.session import SLICE, Session
from streamrules.serving.messages import Fault, FieldError, Message
from streamrules.serving.replies import reply
from streamrules.serving.watching import alerts
from streamrules.serving.watching.feed import Feed
from streamrules.serving.watching.monitor import Monitor, log

_MOST_IN_THE_FILE = 100_000
"""With more rows waiting, a service that stops leaves them in its journal, to restart quickly."""


class Policy(NamedTuple):
    """What a service is told at its start. `timing` overrides the model's recipe."""

    max_waiting: int = 100_000
    timing: Recipe = Recipe()
    new_classes: bool = True
    reused_ids: bool = False
    monitored: bool = True
    strict: bool = False
    regressor: Callable[[], Any] | None = None  # For a new model, if its first labels are amounts.


class Engine:
    """Answers, learns and watches. Given a `RuleSet` and no files, it only answers and watches.

    A request is first planned, which changes nothing, and then committed. Several plans may share
    one write to the disk, if none depends on another.
    """

    def __init__(
        self, source: ModelFiles | RuleSet, policy: Policy, clock: Callable[[], float] = time.time
    ) -> None:
        self._clock, self._policy = clock, policy
        self.unsaved = self.unsaved_bytes = self.n_writes = 0
        self.files = source if isinstance(source, ModelFiles) else None
        self.session: Session | None = None
        self.doubts = Doubts(self.files.saved.get("doubts", {}) if self.files else {})
        self._open(source)

    def _open(self, source: ModelFiles | RuleSet) -> None:
        policy = self._policy
        self.answers: Answerer
        if isinstance(source, RuleSet):
            self.answers, self.version = CardAnswers(source), source.fingerprint
        else:
            self.session = Session(source)
            self.answers = self.session.answers
        saved = self.files.saved.get("monitor", {}) if self.files else {}
        self.monitor = Monitor(self.answers, saved) if policy.monitored else None
        if self.session and self.files:
            self.session.monitor = self.monitor
            self.look_at_rules()
            self._recover(self.session, self.files)
            self._follow(self.session, policy)
            self.version, self._learned_at_start = self.answers.rules().fingerprint, self.n_learned
        if self.monitor:
            self.monitor.other_alerts = self._other_alerts
        self._rows = RowIntake(self.answers, self.session, self.doubts, policy.strict)
        self._labels = self.session and LabelIntake(
            self._rows, self.session, policy.new_classes, policy.reused_ids
        )

    @property
    def n_learned(self) -> int:
        return self.session.counts["learned"] if self.session else 0

    @property
    def recipe(self) -> Recipe:
        """How rows are read, and when their outcomes count."""
        return self.answers.recipe

    @property
    def feed(self) -> Feed:
        assert self.monitor is not None
        return self.monitor.feed

    @property
    def takes_outcomes(self) -> bool:
        return self._rows.counts

    @property
    def serving_version(self) -> str:
        """The fingerprint. A model's is followed by the labels that it has learned since."""
        learned = self.n_learned - self._learned_at_start if self.session else 0
        return f"{self.version}+{learned}" if learned else self.version

    def now(self) -> Any:
        """Return how far time has come, on the recipe's scale."""
        return (
            self.session.now(self._wall()) if self.session else self.recipe.scale.at(self._wall())
        )

    def look_at_rules(self) -> None:
        """Note how a model's rules have changed, and which features they now use."""
        if self.session and (monitor := self.session.monitor):
            monitor.see_rules(rules := self.session.answers.rules())
            self.session.answers.review_inputs(rules)

    def ask(self, items: list[Message]) -> list[Answer]:
        """Answer rows. Those with an id then wait for their labels."""
        return self._do(self.plan("ask", items))  # type: ignore[no-any-return]

    def learn(self, items: list[Message]) -> dict[str, int]:
        """Take labels, and return how many were `accepted` and how many `repeated`."""
        self.tick(strictly=True)
        return self._do(self.plan("learn", items))  # type: ignore[no-any-return]

    def tick(self, strictly: bool = False) -> None:
        """Learn labels that are due by now, or `strictly` before: one may yet come in time."""
        if self.session:
            now = self.session.now(self._wall())
            if strictly:
                now = now - 1 if isinstance(now, int) else math.nextafter(now, -math.inf)
            if self.session.is_due(now):
                entry = {"kind": "tick", "now": now}
                entry |= {"most": SLICE} if self.session.room.clock is None else {}
                Engine.commit(self, [Plan(entry, durable=True)])

    @property
    def is_behind(self) -> bool:
        return bool(self.session and self.session.is_due(self.session.now(self._wall())))

    def plan(self, kind: str, items: list[Message], who: str = "") -> Plan:
        """`kind` is `ask`, `learn` or `outcomes`."""
        if kind == "ask":
            return self._rows.plan(items, self._clock())
        self._choose_task(items)
        if not self._labels:
            advice = (
                "serve a model file to learn" if kind == "learn" else "give --store for outcomes"
            )
            raise FieldError("", f"a frozen card only answers; {advice}", Fault.CONFLICT)
        plan = self._labels.plan if kind == "learn" else self._labels.plan_each
        return plan(items, self._wall())

    def commit(self, plans: Sequence[Plan]) -> list[Any]:
        """Return each plan's reply, or its error. An OSError means that nothing was changed."""
        entries = [plan.entry for plan in plans if plan.durable]
        for entry in [own for own in entries if "most" in own][1:]:
            entry["most"] = 1  # A group waits for one slice of a backlog, not one for each request.
        self._append(entries)
        outcomes = [self._outcome(plan) for plan in plans]
        if self.session:
            with contextlib.suppress(OSError):  # The rows stay in memory for now.
                self.session.tidy()
        return outcomes

    def answer_only(self, plan: Plan) -> list[Answer]:
        """Answer the rows of a plan with the model as it stands."""
        rows, now = plan.entry["rows"], plan.entry["now"]
        if self.session:
            self.session.count(rows, now, for_good=False)
        return self._signed(reply(self.answers, self.monitor, rows, now))

    def save_watch(self) -> None:
        """Put on the disk what the monitor has seen."""
        if self.session and self.session.monitor:
            self._append([{"kind": "watch", "monitor": self.session.monitor.watched()}])

    def start_journal(self) -> None:
        if self.files and self.session:
            self.checkpoint()
            self.files.start_journal()
            self.session.follow_recipe(self.session.max_waiting)
            self.checkpoint(running=True)

    def checkpoint(self, **more: Any) -> None:
        if self.files and (session := self.session):
            self.unsaved = self.unsaved_bytes = 0  # After a failure too, so that it is not retried.
            session.tidy(at_once=True)
            more |= {"monitor": session.monitor.to_saved()} if session.monitor else {}
            self.files.checkpoint(**session.to_saved(), doubts=self.doubts.to_saved(), **more)

    def end_journal(self, most: float = math.inf, **more: Any) -> None:
        """Move all into the model file, unless more than so many rows wait."""
        if self.files and self.session:
            if len(self.session.waiting) <= most:
                self.session.unshelve()
                self.files.shelves = {}
                self.session.follow_recipe(self.session.max_waiting)
            Engine.checkpoint(self, **more, running=False)
            self.files.end_journal()

    def close(self, **more: Any) -> None:
        """Save everything, and leave the model file free to be moved or replaced."""
        if self.files:
            self.end_journal(_MOST_IN_THE_FILE, **more)
            replacing.keep_apart(self.files.path, self.files.room, self.files.saved)

    def _append(self, entries: list[Entry]) -> None:
        if self.files and entries:
            self.unsaved_bytes += self.files.append(entries)
            self.unsaved, self.n_writes = self.unsaved + len(entries), self.n_writes + 1

    def _wall(self) -> float:
        """Return the real time, or the last that was believed if it has leapt since."""
        wall, latest = self._clock(), self.doubts.latest
        return latest if latest is not None and wall - latest > LEAP else wall

    def _signed(self, replies: list[Answer]) -> list[Answer]:
        version = self.serving_version
        for own in replies:
            own["version"] = version
        if self.monitor:
            self.monitor.feed.row_came = self._clock()
        return replies

    def _choose_task(self, items: list[Message]) -> None:
        """Start again with a regressor, if the first labels of a new model have fractions."""
        files, make = self.files, self._policy.regressor
        if not (files and make and self.session) or self.answers.classes or self.answers.numeric:
            return
        if not self.session.held and any(
            type(y := own.get("y")) is float and y % 1 for own in items
        ):
            recipe = self.answers.recipe
            self.checkpoint()
            files.model, files.saved["monitor"] = make(), {}
            files.model.recipe = recipe
            self._open(files)
            self.checkpoint()
            log.info("the labels are amounts, so the new model predicts a number")

    def _other_alerts(self) -> Iterator[alerts.Alert]:
        clock, doubts, recipe = self._clock, self.doubts, self.recipe
        if isinstance(clock, SteadyClock) and clock.ahead:
            yield alerts.of_clock(clock.ahead)
        elif doubts.jump is not None and 0 < doubts.jump < LEAP:
            yield alerts.of_step_taken_back(doubts.jump, learns=self.session is not None)
        elif doubts.jump is not None:
            yield alerts.of_clock(doubts.jump)
        if self.session and self.session.is_full(self._wall()):
            yield alerts.of_full_room(self.session.max_waiting)
        if self.takes_outcomes:
            delay = recipe.wait.total_seconds() if isinstance(recipe.wait, timedelta) else 0
            otherwise, feed = recipe.otherwise if delay else None, self.feed
            now = recipe.scale.seconds(self.now())
            if quiet := feed.silence(now, delay, otherwise is not None, self._rare_share()):
                yield alerts.of_silence(quiet, feed.rows_since, otherwise)

    def _rare_share(self) -> float | None:
        population = None if self.answers.learner else self.answers.rules().population
        return min(population.class_shares, default=None) if population else None

    def _do(self, plan: Plan) -> Any:
        if isinstance(outcome := self.commit([plan])[0], InputError):
            raise outcome
        return outcome

    def _outcome(self, plan: Plan) -> Any:
        try:
            if self.session is None:
                return self.answer_only(plan)
            if plan.entry["kind"] == "ask":
                return self._signed(self.session.apply(plan.entry))
            counts = {"accepted": 0, "repeated": plan.entry.get("repeated")}
            counts = self.session.apply(plan.entry) if plan.durable else counts
            if self.session.monitor and counts["accepted"]:
                self.session.monitor.feed.outcome_came = self._clock()
            return counts if plan.results is None else plan.results
        except InputError as error:
            return error

    def _recover(self, session: Session, files: ModelFiles) -> None:
        """Replay the journal, under the options that it was written with."""
        learner, room = session.learner, session.room
        if old := files.saved.pop("release_2", None):
            learner.recipe = learner.recipe.overridden(Recipe(**old["timing"]), quietly=True)
            session.follow_recipe(session.max_waiting)
        before = files.saved["entries"]
        for entry in files.entries():
            with contextlib.suppress(InputError):  # Its caller was told at the time.
                session.apply(entry)
            for row in entry.get("rows", ())[-1:]:
                self.doubts.latest = room.scale.seconds(row.get("time", entry["now"]))
            session.tidy()
        if count := files.saved["entries"] - before:
            log.info("recovered %s requests from the journal", f"{count:,}")

    def _follow(self, session: Session, policy: Policy) -> None:
        session.learner.recipe = with_timing(session.learner.recipe, policy.timing)
        session.follow_recipe(policy.max_waiting)
        _check_otherwise(session)
        if self.monitor:
            self.monitor.scale = session.room.scale
        self.look_at_rules()


def with_timing(recipe: Recipe, given: Recipe) -> Recipe:
    """Apply a service's own options, and say what it cannot honour."""
    found = recipe.overridden(given)
    if found.otherwise is not None and given.otherwise is None and found.wait != recipe.wait:
        warn(f"{option('otherwise', found.otherwise)} went with the earlier delay; give it again")
        found = replace(found, otherwise=None)
    if isinstance(found.wait, int):
        if given.otherwise is not None:
            raise InputError("--otherwise needs to know how long to wait for a label; give --delay")
        unmet = {"delay": found.wait or None, "otherwise": found.otherwise}
        if stated := [option(name, own) for name, own in unmet.items() if own is not None]:
            warn(
                f"the model was trained with {' '.join(stated)}, but a service waits by the clock: "
                "it learns each label as it comes, unless --delay gives a duration"
            )
    return found


def _check_otherwise(session: Session) -> None:
    """Refuse an `otherwise` that could not be learned, before any row depends on it."""
    if session.otherwise is None:
        return
    label = as_label(session.otherwise, known := session.answers.classes)
    try:
        session.learner.validate_examples([({}, label)])
    except RowError as error:
        raise InputError(f"{option('otherwise')}: {error.cause}") from None
    if len(known) > 1 and label not in known:
        warn(f"{option('otherwise', label)} adds a class to {listing(known)}")
