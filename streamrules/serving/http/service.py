"""The engine among many clients, and its upkeep. It runs on one event loop, so nothing overlaps."""

import asyncio
import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from streamrules.errors import InputError
from streamrules.rules.loading import parsed_rules
from streamrules.serving import database, messages, refusals
from streamrules.serving.answering import Answer
from streamrules.serving.engine import Engine, Reply, RequestKind
from streamrules.serving.intake import RequestPlan
from streamrules.serving.messages import Message
from streamrules.serving.refusals import FieldError, OutcomeResult
from streamrules.serving.store import assessing, versions
from streamrules.serving.store.engine import RecordingEngine
from streamrules.serving.store.versions import Version
from streamrules.serving.watching.monitor import Monitor, log
from streamrules.serving.watching.performance import Assessment

# In seconds. Between slices of a backlog there is only a breath, in which requests are answered.
_TICK, _BREATH = 0.25, 0.005
_WATCH_EVERY, _RULES_EVERY, _ASSESS_EVERY, _LONGEST_UNSAVED = 1.0, 30.0, 30.0, 60.0
_LARGEST_JOURNAL = 2 * 2**20
"""Bytes. A restart after a crash must replay them, and a checkpoint must delete them."""
_MOST_UNSAVED_LABELS = 5000
"""Labels that fall due take almost no room in the journal, but a restart must learn them again."""
_OUTCOMES_CHECKED_AT_ONCE, _OUTCOMES_AT_ONCE = 5000, 250  # Then other requests have their turn.
_Figures = TypeVar("_Figures")


class _Queued(NamedTuple):
    """A request that waits for its turn."""

    kind: RequestKind
    messages: list[Message]
    who: str
    reply: asyncio.Future[Any]

    def resolve(self, reply: Reply | Exception) -> None:
        if not self.reply.done():  # Or its client has gone.
            self.reply.set_result(reply)


class Service:
    """Lets requests that are ready together share one write to the disk, and does the upkeep."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._queue: deque[_Queued] = deque()
        self._saved_at = self._rules_at = self._watch_at = time.monotonic()
        self._learned_at_rules, self._learned_at_save = -1, engine.n_learned
        self._watched = self._watch_mark()
        engine.start_journal()

    @property
    def monitor(self) -> Monitor:
        return self.engine.monitor

    async def predict(self, body: object, who: str = "") -> Answer | list[Answer]:
        """Answer a row, or a list of them. A row with an id then waits for its label."""
        engine, questions = self.engine, messages.checked(_as_list(body), messages.Question)
        if engine.options.store or (engine.files and any("id" in row for row in questions)):
            answers: list[Answer] = await self._enqueue("ask", questions, who)
        else:
            try:
                answers = engine.ask(questions)
            except OSError:  # The labels that are due must wait, but these rows need not.
                answers = engine.answer_only(engine.plan("ask", questions))
        return answers if isinstance(body, list) else answers[0]

    async def learn(self, body: object, who: str = "") -> Any:
        """Take a label, or a list of them. After a reply of 200 it would survive a crash."""
        return await self._enqueue(
            "learn", messages.checked(_as_list(body), messages.LearnRequest), who
        )

    async def outcomes(self, body: object, who: str = "") -> dict[str, list[OutcomeResult]]:
        """Take outcomes by id, as JSON or CSV. Each is recorded, or is told why not."""
        sent, session = _as_list(body), self.engine.session
        results: dict[int, OutcomeResult] = {}
        sound: list[tuple[int, Message]] = []
        for place, outcome in enumerate(sent):
            try:
                sound.append((place, messages.checked_outcome(outcome)))
            except InputError as error:
                results[place] = refusals.result_for(outcome, error)
            if (place + 1) % _OUTCOMES_CHECKED_AT_ONCE == 0:
                await asyncio.sleep(0)
        if session and len(sound) > _OUTCOMES_AT_ONCE:  # Or the parts might be sorted by class.
            sound.sort(key=lambda pair: session.waiting.number_of(str(pair[1]["id"])))
        for start in range(0, max(len(sound), 1), _OUTCOMES_AT_ONCE):
            part = dict(sound[start : start + _OUTCOMES_AT_ONCE])
            taken = await self._enqueue("outcomes", list(part.values()), who)
            results.update(zip(part, taken, strict=True))
        return {"results": [results[place] for place in range(len(sent))]}

    async def _enqueue(self, kind: RequestKind, sent: list[Message], who: str) -> Any:
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._work)  # By then, all requests that are ready have joined.
        self._queue.append(_Queued(kind, sent, who, loop.create_future()))
        if isinstance(reply := await self._queue[-1].reply, Exception):
            raise reply
        return reply

    def _work(self) -> None:
        while self._queue:
            group: list[tuple[_Queued, RequestPlan]] = []
            replies: Sequence[Reply | Exception]
            try:
                with contextlib.suppress(OSError):
                    self.engine.tick(strictly=True)
                # Labels go first, or a new row might push out one that has just got its label.
                group = sorted(self._next_group(), key=lambda pair: pair[0].kind == "ask")
                replies = self.engine.commit([plan for _, plan in group])
            except OSError as error:
                refusal = FieldError("", f"{error}; nothing was changed, so try again", 503)
                replies = [refusal] * len(group)
            except Exception as error:
                replies = [error] * len(group)
                if not group:  # The tick failed, and would again.
                    self._queue.popleft().resolve(error)
            for (request, _), reply in zip(group, replies, strict=True):
                request.resolve(reply)

    def _next_group(self) -> Iterator[tuple[_Queued, RequestPlan]]:
        """Plan queued requests for as long as none depends on an earlier one of the group."""
        taken: set[str] = set()
        while self._queue:
            ids = {str(message["id"]) for message in self._queue[0].messages if "id" in message}
            if not taken.isdisjoint(ids):
                return
            taken |= ids
            request = self._queue.popleft()
            try:
                plan = self.engine.plan(request.kind, request.messages, request.who)
            except Exception as error:
                request.resolve(error)
                continue
            yield request, plan
            if plan.changes_schema:
                return

    async def assessment(self) -> Assessment:
        """Measure what is served, and bring the alerts up to date."""
        assessment, session = self.monitor.assessment(), self.engine.session
        self.monitor.review(assessment)
        if session is None:
            return assessment
        counts = {**session.counts, "waiting": len(session.waiting), "held": session.held}
        return assessment._replace(counts=counts | {"held_until": session.held_until})

    def review_rules(self) -> None:
        """Have the monitor look at the rules, if the model has learned since it last did."""
        self._rules_at = time.monotonic()
        if self.engine.n_learned != self._learned_at_rules:
            self._learned_at_rules = self.engine.n_learned
            self.engine.review_rules()

    async def keep_up(self) -> None:
        """Do the upkeep until cancelled."""
        is_behind = False
        while True:
            await asyncio.sleep(_BREATH if is_behind else _TICK)
            try:
                is_behind = await self.upkeep()
            except Exception:  # Or checkpoints would end without a word.
                is_behind = False
                log.exception("the service's upkeep failed")

    async def upkeep(self) -> bool:
        """Do a slice of what is to be done. Return whether more is waiting."""
        self.tick()
        return self.engine.is_behind() and not self.engine.disk_faults

    def tick(self) -> None:
        """Do what time brings: labels that fall due, a look at the model, and checkpoints."""
        engine, now = self.engine, time.monotonic()
        with contextlib.suppress(OSError):  # It is logged, and tried again.
            engine.tick()
            if now - self._watch_at > _WATCH_EVERY:
                self._watch_at = now
                self._save_watch()
        if now - self._rules_at > _RULES_EVERY:
            self.review_rules()
        is_stale = engine.n_unsaved and now - self._saved_at > _LONGEST_UNSAVED
        is_long = engine.n_unsaved >= engine.options.checkpoint_every
        is_slow_to_replay = engine.n_learned - self._learned_at_save >= _MOST_UNSAVED_LABELS
        if is_stale or is_long or is_slow_to_replay or engine.unsaved_bytes > _LARGEST_JOURNAL:
            self._save(engine.checkpoint)

    def close(self) -> None:
        """Save everything, or log why that failed."""
        self._save(self.engine.close)

    def _save(self, save: Callable[[], None]) -> None:
        try:
            save()
        except OSError as error:
            log.error("no checkpoint was made, and the journal keeps everything: %s", error)
        self._saved_at, self._learned_at_save = time.monotonic(), self.engine.n_learned

    def _watch_mark(self) -> tuple[object, ...]:
        return self.monitor.alerts, self.monitor.feed.rows, list(self.monitor.changes)[-1:]

    def _save_watch(self) -> None:
        self.monitor.review()
        if self._watched != (mark := self._watch_mark()):
            self.engine.save_watch()
            self._watched = mark
        if self.engine.files:
            self.engine.files.sweep()


class RecordingService(Service):
    """A service with a store. It also measures versions, refits, and deletes old decisions.

    What is slow is done in a thread, or in a process of its own.
    """

    engine: RecordingEngine

    def __init__(self, engine: RecordingEngine) -> None:
        super().__init__(engine)
        self.store, self._assessed_at = engine.store, time.monotonic()
        self._cache: dict[object, tuple[object, Any]] = {}
        self._tasks: dict[str, asyncio.Task[object]] = {}
        self._one_job, self._one_reader = asyncio.Lock(), asyncio.Lock()

    async def assessment(self) -> Assessment:
        """Measure a card that serves on its stored decisions, and a model as it measures itself."""
        while not (serving := self.engine.serving).learns:
            assessment = await self.measured(assessing.assess, serving)
            if serving == self.engine.serving:  # Or another was approved meanwhile.
                self.monitor.review(assessment)
                if self._watched[0] != self.monitor.alerts:
                    with contextlib.suppress(OSError):
                        self._save_watch()
                return assessment
        return await super().assessment()

    async def measured(self, measure: Callable[..., _Figures], version: Version) -> _Figures:
        """Measure a version on a snapshot, unless nothing has changed since the last time."""

        def on_a_snapshot(now: float) -> _Figures:
            with database.snapshot(self.store.path) as sql:
                return measure(sql, self.store.terms, version, now)

        async with self._one_reader:
            key, now = (measure, version.number), self.engine.now()
            mark = self.engine.n_writes, int(10 * self.engine.recipe.scale.seconds(now))
            if key not in self._cache or self._cache[key][0] != mark:
                self._cache[key] = mark, await asyncio.to_thread(on_a_snapshot, now)
            return self._cache[key][1]  # type: ignore[no-any-return]

    async def comparison(self, version: Version) -> dict[str, Any]:
        """Compare a card with the version that serves, or give the `error` that prevents it."""
        try:
            return (await self.measured(assessing.compare, version)).to_dict()
        except InputError as error:
            return {"error": str(error)}

    def version(self, name: str) -> Version:
        """Return the version with this fingerprint, or refuse the request."""
        if (version := versions.named(self.store.sql, name)) is None:
            raise FieldError("version", "there is no such version", 404)
        return version

    async def approve(self, name: str, who: str, note: str) -> Version:
        """Let a version serve. A card without a validation is held to its stored decisions."""
        version, measures = self.version(name), None
        if version.state == versions.CHALLENGER and not (version.learns or version.validation):
            measures = (await self.measured(assessing.compare, version)).validation
        self.engine.approve(self.version(name), who, note, measures or {})
        log.info("version %s serves, approved by %r", name, who)
        return self.version(name)

    async def job(self, name: str, version: str = "") -> bytes:
        """Run one of `store.jobs` in a process of its own, and return what it writes."""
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
        """Also start an assessment or a refit if it is time, and delete some old decisions."""
        is_behind = await super().upkeep()
        if time.monotonic() - self._assessed_at > _ASSESS_EVERY:
            self._assessed_at = time.monotonic()
            self._start("assessment", self.assessment)
        if self._is_time_to_refit():
            self._start("refit", self.refit)
        with contextlib.suppress(OSError):
            is_behind |= self.engine.purge()
        return is_behind

    async def refit(self) -> None:
        """Fit a challenger, which takes the place of any earlier one that the service fitted."""
        now = self.engine.now()
        try:
            version = self.engine.add_refitted(parsed_rules(await self.job("refit")), now)
            log.info("version %s has been fitted, and is a challenger", version.version)
        except InputError as error:
            log.warning("no challenger was fitted: %r", str(error))
            self.engine.note_failed_refit(now, str(error))

    def _is_time_to_refit(self) -> bool:
        every, first_row = self.engine.options.refit, self.engine.feed.first_row
        if every is None or first_row is None:
            return False
        scale = self.engine.recipe.scale
        last: float = self.store.state.get("refitted", scale.at(first_row))
        return abs(self.engine.now() - last) >= scale.span(every)

    def _start(self, name: str, work: Callable[[], Coroutine[None, None, object]]) -> None:
        """Start a task in the background, unless the last of this name is still at work."""
        if (last := self._tasks.get(name)) is None or last.done():
            self._tasks[name] = asyncio.create_task(work())
            if last and not last.cancelled() and (error := last.exception()):
                log.error("the last %s failed: %r", name, error)


def _as_list(body: object) -> list[Any]:
    return body if isinstance(body, list) else [body]
