"""The engine among many clients. All of it runs on one event loop, so nothing overlaps."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamrules.serving.engine import Engine
from streamrules.serving.intake import Plan
from streamrules.serving.learning.session import COUNTS
from streamrules.serving.messages import KEYS, ROW_KEYS, Fault, FieldError, Message, messages_in
from streamrules.serving.watching.monitor import log

TICK = 0.25
_LONGEST_UNSAVED = 60.0
_LARGEST_JOURNAL = 256 * 2**20
_RULES_EVERY = 30.0


class _Request(NamedTuple):
    kind: str
    items: list[Message]
    reply: "asyncio.Future[Any]"


class Service:
    """Lets requests that are ready together share one write to the disk, and does the upkeep."""

    def __init__(self, name: str, engine: Engine, checkpoint_every: int = 100_000) -> None:
        assert engine.monitor is not None
        self.name, self.engine, self.monitor = name, engine, engine.monitor
        self.rules, self._every = engine.answers.rules, checkpoint_every
        self._queue: deque[_Request] = deque()
        self._saved_at = self._rules_at = time.monotonic()
        self._learned_at_rules, self._disk_fault = -1, ""
        if engine.files:
            engine.checkpoint()
            engine.files.start_journal()
            self._look_at_rules()

    async def predict(self, body: Any) -> Any:
        items = messages_in(body, ROW_KEYS)
        if self.engine.files and any("id" in item for item in items):
            replies = await self._enqueue("ask", items)
        else:
            try:
                replies = self.engine.ask(items)
            except OSError:  # The labels that are due must wait, but these rows need not.
                replies = self.engine.answer_only(self.engine.plan("ask", items))
        return replies if isinstance(body, list) else replies[0]

    async def learn(self, body: Any) -> Any:
        return await self._enqueue("learn", messages_in(body, KEYS))

    def status(self) -> dict[str, Any]:
        self.monitor.review()
        session, measures = self.engine.session, dict(self.monitor.measures())
        baselines = {n: measures.pop(n) for n in ("majority", "mean", "no_change") if n in measures}
        return {
            "asked": self.monitor.asked,
            **(session.counts if session else dict.fromkeys(COUNTS, 0)),
            "waiting": len(session.room.rows) if session else 0,
            "positive": self.monitor.performance.positive,
            "measures": measures,
            "baselines": baselines,
            "stability": self.monitor.stability(),
            "alerts": [alert.text for alert in self.monitor.alerts]
            + [self._disk_fault] * bool(self._disk_fault),
        }

    def tick(self) -> None:
        """Do what time brings: labels that fall due, a look at the model, and checkpoints."""
        engine = self.engine
        with contextlib.suppress(OSError):  # It is logged, and tried again.
            self._writing(engine.tick)
        if engine.unsaved:
            self.monitor.review()
        if time.monotonic() - self._rules_at > _RULES_EVERY:
            self._look_at_rules()
        overdue = engine.unsaved and time.monotonic() - self._saved_at > _LONGEST_UNSAVED
        if overdue or engine.unsaved >= self._every or engine.unsaved_bytes > _LARGEST_JOURNAL:
            self._save(engine.checkpoint)

    def changes(self) -> list[list[Any]]:
        """Return the latest changes to the rules, newest first."""
        self._look_at_rules()
        return list(reversed(self.monitor.changes))

    def close(self) -> None:
        self._save(self.engine.close)

    def _look_at_rules(self) -> None:
        self._rules_at, session = time.monotonic(), self.engine.session
        if session and session.counts["learned"] != self._learned_at_rules:
            self._learned_at_rules = session.counts["learned"]
            self.monitor.see_rules(self.rules())

    def _save(self, save: Callable[[], None]) -> None:
        try:
            save()
        except OSError as error:
            log.error("no checkpoint was made, and the journal keeps everything: %s", error)
        self._saved_at = time.monotonic()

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
                    self._writing(self.engine.tick, True)
                self._gather(group)
                # Labels go first, or a new row might push out one that has just got its label.
                group.sort(key=lambda pair: pair[0].kind == "ask")
                outcomes: Sequence[Any] = self._writing(self.engine.commit, [p for _, p in group])
            except OSError as error:
                cause = f"{error}; nothing was changed, so try again"
                outcomes = [FieldError("", cause, Fault.UNAVAILABLE)] * len(group)
            except Exception as error:
                outcomes = [error] * len(group)
                if not group:  # The upkeep failed, and would again.
                    _answer(self._queue.popleft(), error)
            for (request, _), outcome in zip(group, outcomes, strict=True):
                _answer(request, outcome)

    def _gather(self, group: list[tuple[_Request, Plan]]) -> None:
        """Plan requests for as long as none depends on an earlier one of the group."""
        ids: set[str] = set()
        while self._queue:
            own = {str(item["id"]) for item in self._queue[0].items if "id" in item}
            if not ids.isdisjoint(own):
                return
            request, ids = self._queue.popleft(), ids | own
            try:
                plan = self.engine.plan(request.kind, request.items)
            except Exception as error:
                _answer(request, error)
                continue
            group.append((request, plan))
            if plan.changes_schema:
                return

    def _writing(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Do what may write to the journal, and keep track of whether the disk takes it."""
        before = self.engine.unsaved
        try:
            result = action(*arguments)
        except OSError as error:
            if not self._disk_fault:
                log.error("%s; rows with an id, and labels, are refused until it can", error)
            self._disk_fault = f"Labels are being refused: {error}"
            raise
        if self.engine.unsaved > before:
            self._disk_fault = ""
        return result


def _answer(request: _Request, outcome: Any) -> None:
    if request.reply.done():  # Its client has gone.
        return
    if isinstance(outcome, Exception):
        request.reply.set_exception(outcome)
    else:
        request.reply.set_result(outcome)
