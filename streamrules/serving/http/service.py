"""The engine among many clients. All of it runs on one event loop, so nothing overlaps."""

import asyncio
import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from streamrules.errors import InputError
from streamrules.rules import RuleSet
from streamrules.rules.loading import parsed_rules
from streamrules.serving import database, messages, refusals
from streamrules.serving.engine import Engine
from streamrules.serving.intake import Plan
from streamrules.serving.messages import KEYS, ROW_KEYS, Fault, FieldError, Message, messages_in
from streamrules.serving.store import assessing, versions
from streamrules.serving.store.assessing import Comparison
from streamrules.serving.store.engine import RecordingEngine
from streamrules.serving.store.versions import Version
from streamrules.serving.watching.monitor import Monitor, log
from streamrules.serving.watching.window import Assessment

TICK = 0.25
_LONGEST_UNSAVED = 60.0
_LARGEST_JOURNAL = 2 * 2**20
"""Bytes. A restart after a crash must replay them, and a checkpoint must delete them."""
_MOST_UNSAVED_LABELS = 5000
"""Labels that fall due take almost no room in the journal, but a restart must learn them again."""
_RULES_EVERY, _WATCH_EVERY = 30.0, 1.0
_OUTCOMES_AT_ONCE = 250


class _Request(NamedTuple):
    kind: str
    items: list[Message]
    who: str
    reply: "asyncio.Future[Any]"


class Service:
    """Lets requests that are ready together share one write to the disk, and does the upkeep."""

    def __init__(self, name: str, engine: Engine, checkpoint_every: int = 100_000) -> None:
        self.name, self.engine, self._every = name, engine, checkpoint_every
        self._queue: deque[_Request] = deque()
        self._saved_at = self._rules_at = self._watch_at = time.monotonic()
        self._learned_at_rules, self.disk_fault = -1, ""
        self._watched, self._learned_at_save = self._watch_mark(), engine.n_learned
        engine.start_journal()

    @property
    def monitor(self) -> Monitor:
        assert self.engine.monitor is not None
        return self.engine.monitor

    def rules(self) -> RuleSet:
        return self.engine.answers.rules()

    async def predict(self, body: Any, who: str = "") -> Any:
        replies = await self._ask(messages_in(body, ROW_KEYS))
        return replies if isinstance(body, list) else replies[0]

    async def learn(self, body: Any, who: str = "") -> Any:
        return await self._enqueue("learn", messages_in(body, KEYS), who)

    async def outcomes(self, body: Any, who: str = "") -> Any:
        """Take outcomes in parts, between which other requests have their turn."""
        items, found, good = body if isinstance(body, list) else [body], {}, []
        for place, item in enumerate(items):
            try:
                good.append((place, messages.checked_outcome(item)))
            except InputError as error:
                found[place] = refusals.refusal(item, error)
            if place % 5000 == 4999:
                await asyncio.sleep(0)
        good = self._in_order(good)
        for start in range(0, max(len(good), 1), _OUTCOMES_AT_ONCE):
            part = dict(good[start : start + _OUTCOMES_AT_ONCE])
            found |= zip(part, await self._enqueue("outcomes", [*part.values()], who), strict=True)
        return {"results": [found[place] for place in range(len(items))]}

    async def assessment(self) -> Assessment:
        """Measure what is served, and bring the alerts up to date."""
        found, session = self.monitor.assessment(), self.engine.session
        self.monitor.review(found)
        if session is None:
            return found
        counts = {"waiting": len(session.waiting), "held": session.held}
        return found._replace(counts=session.counts | counts | {"held_until": session.held_until})

    def tick(self) -> None:
        """Do what time brings: labels that fall due, a look at the model, and checkpoints."""
        engine, now = self.engine, time.monotonic()
        with contextlib.suppress(OSError):  # It is logged, and tried again.
            self._writing(engine.tick)
            if now - self._watch_at > _WATCH_EVERY:
                self._watch_at = now
                self._save_watch()
        if now - self._rules_at > _RULES_EVERY:
            self._look_at_rules()
        if (
            (engine.unsaved and now - self._saved_at > _LONGEST_UNSAVED)
            or engine.unsaved >= self._every
            or engine.unsaved_bytes > _LARGEST_JOURNAL
            or engine.n_learned - self._learned_at_save >= _MOST_UNSAVED_LABELS
        ):
            self._save(engine.checkpoint)

    async def upkeep(self) -> bool:
        """Do a slice of what is to be done. Return whether more is waiting."""
        self.tick()
        return self.engine.is_behind and not self.disk_fault

    def changes(self) -> list[list[Any]]:
        """Return the latest changes to the rules, newest first."""
        self._look_at_rules()
        return list(reversed(self.monitor.changes))

    def close(self) -> None:
        self._save(self.engine.close)

    async def _ask(self, items: list[Message]) -> Any:
        if self.engine.files and any("id" in item for item in items):
            return await self._enqueue("ask", items)
        try:
            return self.engine.ask(items)
        except OSError:  # The labels that are due must wait, but these rows need not.
            return self.engine.answer_only(self.engine.plan("ask", items))

    def _in_order(self, outcomes: list[tuple[int, Message]]) -> list[tuple[int, Message]]:
        """Sort a model's outcomes as their rows were asked, or the parts might be by class."""
        if (session := self.engine.session) is None or len(outcomes) <= _OUTCOMES_AT_ONCE:
            return outcomes
        return sorted(outcomes, key=lambda own: session.waiting.number_of(str(own[1]["id"])))

    def _watch_mark(self) -> Any:
        return self.monitor.feed.rows, self.monitor.alerts, list(self.monitor.changes)[-1:]

    def _save_watch(self) -> None:
        self.monitor.review()
        if self._watched != (mark := self._watch_mark()):
            self._writing(self.engine.save_watch)
            self._watched = mark
        if self.engine.files:
            self.engine.files.sweep()

    def _look_at_rules(self) -> None:
        self._rules_at = time.monotonic()
        if self.engine.n_learned != self._learned_at_rules:
            self._learned_at_rules = self.engine.n_learned
            self.engine.look_at_rules()

    def _save(self, save: Callable[[], None]) -> None:
        try:
            save()
        except OSError as error:
            log.error("no checkpoint was made, and the journal keeps everything: %s", error)
        self._saved_at, self._learned_at_save = time.monotonic(), self.engine.n_learned

    def _enqueue(self, kind: str, items: list[Message], who: str = "") -> "asyncio.Future[Any]":
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._work)  # By then, all requests that are ready have joined.
        self._queue.append(_Request(kind, items, who, loop.create_future()))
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
                plan = self.engine.plan(request.kind, request.items, request.who)
            except Exception as error:
                _answer(request, error)
                continue
            group.append((request, plan))
            if plan.changes_schema:
                return

    def _writing(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Do what may write to the journal, and keep track of whether the disk takes it."""
        before = self.engine.n_writes
        try:
            result = action(*arguments)
        except OSError as error:
            if not self.disk_fault:
                log.error("%s; what must be recorded is refused until it can", error)
            self.disk_fault = f"Requests are being refused: {error}"
            raise
        if self.engine.n_writes > before:
            self.disk_fault = ""
        return result


def _answer(request: _Request, outcome: Any) -> None:
    if request.reply.done():  # Its client has gone.
        return
    if isinstance(outcome, Exception):
        request.reply.set_exception(outcome)
    else:
        request.reply.set_result(outcome)


REFITTER = "the service"
_ASSESS_EVERY = 30.0


class RecordingService(Service):
    """Also measures versions, fits challengers, and deletes the decisions that are too old."""

    engine: RecordingEngine

    def __init__(
        self,
        name: str,
        engine: RecordingEngine,
        checkpoint_every: int = 100_000,
        keep: timedelta | None = None,
        refit: timedelta | None = None,
    ) -> None:
        super().__init__(name, engine, checkpoint_every)
        self.store, self._keep, self._refit = engine.store, keep, refit
        self._assessed_at, self._cache = time.monotonic(), dict[Any, tuple[Any, Any]]()
        self._tasks: dict[str, asyncio.Task[Any]] = {}
        self._one_job, self._one_reader = asyncio.Lock(), asyncio.Lock()

    async def assessment(self) -> Assessment:
        while not (serving := self.engine.serving).learns:
            found: Assessment = await self._measured(assessing.assess, serving)
            if serving == self.engine.serving:  # Or another was approved meanwhile.
                self.monitor.review(found)
                self._save_alerts()
                return found
        return await super().assessment()

    async def over_time(self) -> list[dict[str, Any]]:
        return await self._measured(assessing.over_time, self.engine.serving)  # type: ignore[no-any-return]

    async def comparison(self, version: Version) -> Comparison:
        return await self._measured(assessing.compare, version)  # type: ignore[no-any-return]

    async def standing(self, version: Version) -> dict[str, Any]:
        """Return a version's comparison with the serving one, or the `error` that prevents it."""
        try:
            found = await self.comparison(version)
        except InputError as error:
            return {"error": str(error)}
        own = {
            name: getattr(found, name) for name in ("rows", "measure", "own", "serving", "verdict")
        }
        return own | {"difference": found.own - found.serving, "interval": [found.low, found.high]}

    def version(self, name: str) -> Version:
        if (found := versions.named(self.store.sql, name)) is None:
            raise FieldError("version", "there is no such version", Fault.UNKNOWN_ID)
        return found

    def upload(self, content: bytes, who: str, note: str = "") -> Version:
        return self._writing(self.engine.upload, parsed_rules(content), who, note)  # type: ignore[no-any-return]

    async def approve(self, name: str, who: str, note: str) -> Version:
        version, measures = self.version(name), None
        if version.state == versions.CHALLENGER and not (version.learns or version.validation):
            measures = (await self.comparison(version)).validation
        self._writing(self.engine.approve, self.version(name), who, note, measures)
        log.info("version %s serves, approved by %r", name, who)
        return self.version(name)

    async def job(self, name: str, version: str = "") -> bytes:
        module = "streamrules.serving.store.jobs"
        command = sys.executable, "-P", "-m", module, name, str(self.store.path.resolve()), version
        async with self._one_job:
            process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
            try:
                output, _ = await process.communicate()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
        if process.returncode:
            raise InputError(output.decode() or f"the {name} failed; the service's log says why")
        return output

    async def upkeep(self) -> bool:
        is_behind = await super().upkeep()
        if time.monotonic() - self._assessed_at > _ASSESS_EVERY:
            self._assessed_at = time.monotonic()
            self._start("assessment", self.assessment)
        if self._is_time_to_refit():
            self._start("refit", self.refit)
        with contextlib.suppress(OSError):
            is_behind |= bool(self._keep and self._writing(self.engine.purge, self._keep))
        return is_behind

    async def refit(self) -> None:
        """Fit a challenger, which takes the place of any earlier one that the service fitted."""
        now = self.engine.now()
        try:
            card = parsed_rules(await self.job("refit"))
            version = self.engine.add_refitted(card, REFITTER, now)
            log.info("version %s has been fitted, and is a challenger", version.version)
        except InputError as error:
            log.warning("no challenger was fitted: %r", str(error))
            self.engine.note_refit(now, str(error))

    async def _ask(self, items: list[Message]) -> Any:
        return await self._enqueue("ask", items)

    def _save_alerts(self) -> None:
        if self._watched[1] != self.monitor.alerts:
            with contextlib.suppress(OSError):
                self._save_watch()

    def _is_time_to_refit(self) -> bool:
        first, scale = self.engine.feed.first_row, self.engine.recipe.scale
        if self._refit is None or first is None:
            return False
        last = self.store.state.get("refitted", scale.at(first))
        return bool(abs(self.engine.now() - last) >= scale.span(self._refit))

    def _start(self, name: str, work: Callable[[], Any]) -> None:
        if (task := self._tasks.get(name)) is None or task.done():
            self._tasks[name] = asyncio.create_task(work())
            if task and not task.cancelled() and (error := task.exception()):
                log.error("the last %s failed: %r", name, error)

    async def _measured(self, measure: Callable[..., Any], version: Version) -> Any:
        """Measure on a snapshot of the store, unless nothing has changed since the last time."""

        def measured() -> Any:
            with database.snapshot(self.store.path) as sql:
                return measure(sql, self.store.terms, version, now)

        async with self._one_reader:
            key, now = (measure, version.number), self.engine.now()
            mark = self.engine.n_writes, int(10 * self.engine.recipe.scale.seconds(now))
            if self._cache.get(key, (None,))[0] != mark:
                self._cache[key] = mark, await asyncio.to_thread(measured)
            return self._cache[key][1]
