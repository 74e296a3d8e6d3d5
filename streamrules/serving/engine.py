"""The one engine behind `live` and `serve`. Each call ends before the next begins."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from streamrules.core.timing.horizon import HorizonMeter
from streamrules.errors import InputError, RowError, listing, option, warn
from streamrules.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.serving.answering import Answer, Answerer, CardAnswers
from streamrules.serving.intake import Plan, RowIntake
from streamrules.serving.learning import replacing
from streamrules.serving.learning.files import ModelFiles
from streamrules.serving.learning.labels import LabelIntake
from streamrules.serving.learning.session import Session
from streamrules.serving.learning.upgrading import RunningLag
from streamrules.serving.messages import Fault, FieldError, Message
from streamrules.serving.replies import reply
from streamrules.serving.watching import alerts
from streamrules.serving.watching.monitor import Monitor, log
from streamrules.values.labels import as_label


class Policy(NamedTuple):
    """What a service is told at its start. `timing` overrides the model's recipe."""

    max_waiting: int = 100_000
    timing: Recipe = Recipe()
    new_classes: bool = True
    reused_ids: bool = False
    monitored: bool = True


class Engine:
    """Answers, learns and watches. Given a `RuleSet` and no files, it only answers and watches.

    A request is first planned, which changes nothing, and then committed. Several plans may share
    one write to the disk, if none depends on another.
    """

    def __init__(
        self, source: ModelFiles | RuleSet, policy: Policy, clock: Callable[[], float] = time.time
    ) -> None:
        self._clock, self.unsaved, self.unsaved_bytes = clock, 0, 0
        self.files = source if isinstance(source, ModelFiles) else None
        self.session: Session | None = None
        self.answers: Answerer
        if isinstance(source, RuleSet):
            self.answers = CardAnswers(source)
        else:
            self.session = Session(source.model, source.room, source.saved)
            self.answers = self.session.answers
        saved = self.files.saved.get("monitor", {}) if self.files else {}
        self.monitor = Monitor(self.answers, saved) if policy.monitored else None
        if self.session and self.files:
            self._recover(self.session, self.files)
            self._follow(self.session, policy)
        self._rows = RowIntake(self.answers, self.session)
        self._labels = self.session and LabelIntake(
            self._rows, self.session, policy.new_classes, policy.reused_ids
        )

    def ask(self, items: list[Message]) -> list[Answer]:
        """Answer rows. Those with an id then wait for their labels."""
        return self._do(self.plan("ask", items))  # type: ignore[no-any-return]

    def learn(self, items: list[Message]) -> dict[str, int]:
        """Take labels, and return how many were `accepted` and how many `repeated`."""
        self.tick(strictly=True)
        return self._do(self.plan("learn", items))  # type: ignore[no-any-return]

    def tick(self, strictly: bool = False) -> None:
        """Learn the labels that are due by now, or `strictly` before: one may yet come in time."""
        if self.session:
            now = self.session.now(self._clock())
            if strictly:
                now = now - 1 if isinstance(now, int) else math.nextafter(now, -math.inf)
            if self.session.is_due(now):
                self.commit([Plan({"kind": "tick", "now": now}, durable=True)])

    def plan(self, kind: str, items: list[Message]) -> Plan:
        if kind == "ask":
            return self._rows.plan(items, self._clock())
        if not self._labels:
            cause = "a frozen card only answers; serve a model file to learn"
            raise FieldError("", cause, Fault.CONFLICT)
        return self._labels.plan(items, self._clock())

    def commit(self, plans: Sequence[Plan]) -> list[Any]:
        """Return each plan's reply, or its error. An OSError means that nothing was changed."""
        if self.files and (durable := [plan.entry for plan in plans if plan.durable]):
            self.unsaved_bytes += self.files.append(durable)
            self.unsaved += len(durable)
        return [self._outcome(plan) for plan in plans]

    def answer_only(self, plan: Plan) -> list[Answer]:
        """Answer the rows of a plan with the model as it stands."""
        if self.session:
            self.session.count(plan.entry["rows"], plan.entry["now"], for_good=False)
        return reply(self.answers, self.monitor, plan.entry["rows"])

    def checkpoint(self, **more: Any) -> None:
        if self.files and self.session:
            self.unsaved = self.unsaved_bytes = 0  # After a failure too, so that it is not retried.
            more |= {"monitor": self.monitor.to_saved()} if self.monitor else {}
            self.files.checkpoint(**self.session.to_saved(), **more)

    def close(self, **more: Any) -> None:
        """Save everything, and leave the model file free to be moved or replaced."""
        if self.files:
            self.checkpoint(**more)
            self.files.remove_journal()
            replacing.keep_apart(self.files.path, self.files.room, self.files.saved)

    def _do(self, plan: Plan) -> Any:
        if isinstance(outcome := self.commit([plan])[0], InputError):
            raise outcome
        return outcome

    def _outcome(self, plan: Plan) -> Any:
        try:
            if self.session is None:
                return self.answer_only(plan)
            if plan.durable or plan.entry["kind"] == "ask":
                return self.session.apply(plan.entry)
            return {"accepted": 0, "repeated": plan.entry["repeated"]}
        except InputError as error:
            return error

    def _recover(self, session: Session, files: ModelFiles) -> None:
        """Replay the journal, under the options that it was written with."""
        learner, room, session.monitor = session.learner, session.room, self.monitor
        if old := files.saved.pop("release_2", None):
            learner.recipe = learner.recipe.overridden(Recipe(**old["timing"]), quietly=True)
            session.follow_recipe(session.max_waiting)
            meter, room.meter = room.meter, RunningLag(room.meter.rows, old["lag"], old["before"])
        before = files.saved["entries"]
        for entry in files.entries():
            with contextlib.suppress(InputError):  # Its caller was told at the time.
                session.apply(entry)
        if count := files.saved["entries"] - before:
            log.info("recovered %s requests from the journal", f"{count:,}")
        if old:
            session.tell_horizon()
            room.meter = meter if meter.rows == room.meter.rows else HorizonMeter(room.meter.rows)

    def _follow(self, session: Session, policy: Policy) -> None:
        session.learner.recipe = _with_timing(session.learner.recipe, policy.timing)
        session.follow_recipe(policy.max_waiting)
        _check_otherwise(session)
        if self.monitor:
            full = [alerts.of_full_room(policy.max_waiting)]
            self.monitor.other_alerts = lambda: full * session.is_full(self._clock())


def _with_timing(recipe: Recipe, given: Recipe) -> Recipe:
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
