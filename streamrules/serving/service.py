"""A model in service for many clients. All of it runs on one event loop, so nothing overlaps."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic_core import to_json

from streamrules.core.inspection import classes_of, innermost, rules_of
from streamrules.errors import InputError, RowError, listing, option, warn
from streamrules.rules import RuleSet
from streamrules.serving import alerts
from streamrules.serving.answering import CardAnswers, LearnerAnswers
from streamrules.serving.messages import FieldError, Message
from streamrules.serving.monitor import Monitor, log
from streamrules.serving.requests import Plan, Planner, messages_in
from streamrules.serving.session import Session
from streamrules.serving.store import Entry, Store
from streamrules.values.labels import as_label

TICK = 0.25
_LONGEST_UNSAVED = 60.0
_LARGEST_JOURNAL = 256 * 2**20
_RULES_EVERY = 30.0


class _Request(NamedTuple):
    kind: str
    items: list[Message]
    reply: "asyncio.Future[Any]"


class Service:
    """Answers, learns and watches. Given a `RuleSet` and no store, it only answers and watches."""

    def __init__(
        self,
        name: str,
        source: Store | RuleSet,
        checkpoint_every: int = 100_000,
        clock: Callable[[], float] = time.time,
        new_classes: bool = True,
    ) -> None:
        self.name, self._every, self._clock = name, checkpoint_every, clock
        self._store = source if isinstance(source, Store) else None
        self._card = source if isinstance(source, RuleSet) else None
        self._session = session = self._store.session if self._store else None
        answers = (
            CardAnswers(source)
            if isinstance(source, RuleSet)
            else LearnerAnswers(source.session.model)
        )
        self.monitor = Monitor(
            answers, self._card, self._store.saved.get("monitor", {}) if self._store else {}
        )
        self._planner = Planner(answers, self.monitor, session, new_classes)
        self._queue: deque[_Request] = deque()
        self._unsaved = self._unsaved_bytes = 0
        self._saved_at = self._rules_at = time.monotonic()
        self._learned_at_rules, self._disk_fault = -1, ""
        if self._store and session:
            self._check_otherwise(session)
            session.on_outcome = self.monitor.see_outcome
            self.monitor.other_alerts = lambda: alerts.of_waiting(session, clock())
            if count := self._store.recover():
                log.info("recovered %s requests from the journal", f"{count:,}")
            self._store.checkpoint(monitor=self.monitor.to_saved())
            self._store.start_journal()
            self._look_at_rules()

    async def predict(self, body: Any) -> Any:
        items = messages_in(body, ("id", "x"))
        if self._store and any("id" in item for item in items):
            replies = await self._enqueue("ask", items)
        else:
            replies = self._planner.ask(items).reply
        return replies if isinstance(body, list) else replies[0]

    async def learn(self, body: Any) -> Any:
        items = messages_in(body, ("id", "x", "y", "w"))
        return await self._enqueue("learn", items) if self._store else self._planner.learn(items)

    def rules(self) -> RuleSet:
        found = self._card if self._session is None else rules_of(self._session.model)
        assert isinstance(found, RuleSet)
        return found

    def status(self) -> dict[str, Any]:
        self.monitor.review()
        session = self._session
        counts = {name: getattr(session, name, 0) for name in ("learned", "expired", "timed_out")}
        measures = dict(self.monitor.measures())
        baselines = {n: measures.pop(n) for n in ("majority", "mean", "no_change") if n in measures}
        return {
            "asked": self.monitor.asked,
            **counts,
            "waiting": len(session.waiting) if session else 0,
            "positive": self.monitor.performance.positive,
            "measures": measures,
            "baselines": baselines,
            "stability": self.monitor.stability(),
            "alerts": [alert.text for alert in self.monitor.alerts]
            + [self._disk_fault] * bool(self._disk_fault),
        }

    def tick(self) -> None:
        """Do what time brings: labels that fall due, a look at the model, and checkpoints."""
        if not self._store:
            return
        with contextlib.suppress(OSError):  # It is logged, and tried again.
            self._advance()
        if self._unsaved:
            self.monitor.review()
        if time.monotonic() - self._rules_at > _RULES_EVERY:
            self._look_at_rules()
        overdue = self._unsaved and time.monotonic() - self._saved_at > _LONGEST_UNSAVED
        if overdue or self._unsaved >= self._every or self._unsaved_bytes > _LARGEST_JOURNAL:
            self._checkpoint()

    def changes(self) -> list[list[Any]]:
        """Return the latest changes to the rules, newest first."""
        self._look_at_rules()
        return list(reversed(self.monitor.changes))

    def close(self) -> None:
        if self._store and self._checkpoint():
            self._store.close()

    def _check_otherwise(self, session: Session) -> None:
        """Refuse an `otherwise` that could not be learned, before any row depends on it."""
        assert self._store is not None
        if (label := self._store.policy.otherwise) is None:
            return
        learner = innermost(session.model)
        known = classes_of(learner)
        try:
            learner.validate_examples([({}, label := as_label(label, known))])
        except RowError as error:
            raise InputError(f"{option('otherwise')}: {error.cause}") from None
        if len(known) > 1 and label not in known:
            warn(f"{option('otherwise', label)} adds a class to {listing(known)}")

    def _look_at_rules(self) -> None:
        self._rules_at = time.monotonic()
        if self._session and self._session.learned != self._learned_at_rules:
            self._learned_at_rules = self._session.learned
            self.monitor.see_rules(self.rules())

    def _checkpoint(self) -> bool:
        assert self._store is not None
        try:
            self._store.checkpoint(monitor=self.monitor.to_saved())
            return True
        except OSError as error:
            log.error("no checkpoint was made, and the journal keeps everything: %s", error)
            return False
        finally:  # After a failure, try again only when the next one would have been due.
            self._unsaved, self._unsaved_bytes, self._saved_at = 0, 0, time.monotonic()

    def _enqueue(self, kind: str, items: list[Message]) -> "asyncio.Future[Any]":
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._work)  # By then, all requests that are ready have joined.
        self._queue.append(_Request(kind, items, loop.create_future()))
        return self._queue[-1].reply

    def _work(self) -> None:
        while self._queue:
            group: list[tuple[_Request, Plan]] = []
            try:
                with contextlib.suppress(OSError):
                    self._advance()
                self._gather(group)
                # Labels go first, or a new row might push out one that has just got its label.
                group.sort(key=lambda pair: pair[0].kind == "ask")
                now = self._clock()
                self._commit([(own.kind, now, plan.items) for own, plan in group if plan.items])
            except Exception as error:
                unavailable = FieldError("", f"{error}; nothing was changed, so try again", 503)
                for request, _ in group:
                    _answer(request, unavailable if isinstance(error, OSError) else error)
            else:
                for request, plan in group:
                    _answer(request, plan.reply)

    def _gather(self, group: list[tuple[_Request, Plan]]) -> None:
        """Plan requests for as long as none depends on an earlier one of the group."""
        ids: set[Any] = set()
        while self._queue:
            own = {item["id"] for item in self._queue[0].items if "id" in item}
            if not ids.isdisjoint(own):
                return
            request, ids = self._queue.popleft(), ids | own
            try:
                plan = (self._planner.ask if request.kind == "ask" else self._planner.learn)(
                    request.items
                )
            except Exception as error:
                _answer(request, error)
                continue
            group.append((request, plan))
            if plan.changes_schema:
                return

    def _advance(self) -> None:
        if self._session and self._session.is_due(now := self._clock()):
            self._commit([("tick", now, [])])

    def _commit(self, entries: list[Entry]) -> None:
        if not entries or not self._store:
            return
        written = [to_json(entry) for entry in entries]
        try:
            self._store.commit(entries, written)
        except OSError as error:
            if not self._disk_fault:
                log.error("%s; rows with an id, and labels, are refused until it can", error)
            self._disk_fault = f"Labels are being refused: {error}"
            raise
        self._disk_fault = ""
        self._unsaved += len(entries)
        self._unsaved_bytes += sum(map(len, written))


def _answer(request: _Request, outcome: Any) -> None:
    if request.reply.done():  # Its client has gone.
        return
    if isinstance(outcome, Exception):
        request.reply.set_exception(outcome)
    else:
        request.reply.set_result(outcome)
