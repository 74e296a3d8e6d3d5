"""The engine among many clients, and its upkeep. It runs on one event loop, so nothing overlaps.

What is slow is done in a thread, or in a process of its own.
"""

import asyncio
import contextlib
import functools
import sys
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from streamrules.errors import InputError
from streamrules.measures.findings import NOTE, Finding
from streamrules.rules import RuleSet
from streamrules.rules.loading import parsed_rules
from streamrules.serving import events, messages, refusals
from streamrules.serving.answering import Answer
from streamrules.serving.database import Database
from streamrules.serving.engine import Engine, Request
from streamrules.serving.messages import Message
from streamrules.serving.refusals import FieldError, OutcomeResult
from streamrules.serving.store import assessing, schema, versions
from streamrules.serving.store.versions import Version
from streamrules.serving.watching.monitor import log
from streamrules.serving.watching.performance import Assessment

# In seconds. Between slices of a backlog there is only a breath, in which requests are answered.
_TICK, _BREATH = 0.25, 0.005
_WATCH_EVERY, _RULES_EVERY, _ASSESS_EVERY, _LONGEST_UNSAVED = 1.0, 30.0, 30.0, 60.0
_MOST_UNSAVED_LESSONS, _MOST_UNSAVED_ROWS = 5000, 100_000
"""A restart after a crash must go through them again."""
_OUTCOMES_CHECKED_AT_ONCE, _OUTCOMES_AT_ONCE = 5000, 250  # Then other requests have their turn.
_REFITTER = "the service"
_Figures = TypeVar("_Figures")


class Service:
    """Lets requests that are ready together share one write to the disk, and does the upkeep."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.store = engine, engine.store
        self._queue: deque[tuple[Request, asyncio.Future[Any]]] = deque()
        self._saved_at = self._rules_at = self._watch_at = self._assessed_at = time.monotonic()
        self._position_at_rules, self._saved = -1, self._progress()
        self._watched = self._watch_mark()
        self._cache: dict[object, tuple[object, Any]] = {}
        self._scrutinised: tuple[int, int, list[Finding]] = 0, 0, []  # A version, and its rows.
        self._tasks: dict[str, asyncio.Task[object]] = {}
        self._one_job, self._one_reader = asyncio.Lock(), asyncio.Lock()

    async def predict(self, body: object, who: str = "") -> Answer | list[Answer]:
        """Answer a row, or a list of them. A row with an id then waits for its label."""
        engine, questions = self.engine, messages.checked(_as_list(body), messages.Question)
        if self.store.on_record or (engine.learning and any("id" in row for row in questions)):
            answers: list[Answer] = await self._enqueue(Request("ask", questions, who))
        else:
            try:
                answers = engine.do("ask", questions)
            except OSError:  # The labels that are due must wait, but these rows need not.
                with engine.waiting.paused():
                    answers = engine.do("ask", questions)
        return answers if isinstance(body, list) else answers[0]

    async def learn(self, body: object, who: str = "") -> Any:
        """Take a label, or a list of them. After a reply of 200 it would survive a crash."""
        labels = messages.checked(_as_list(body), messages.LearnRequest)
        return await self._enqueue(Request("learn", labels, who))

    async def outcomes(self, body: object, who: str = "") -> dict[str, list[OutcomeResult]]:
        """Take outcomes by id, as JSON or CSV. Each is recorded, or is told why not."""
        sent, results = _as_list(body), dict[int, OutcomeResult]()
        sound: list[tuple[int, Message]] = []
        for place, outcome in enumerate(sent):
            try:
                sound.append((place, messages.checked_outcome(outcome)))
            except InputError as error:
                results[place] = refusals.result_for(outcome, error)
            if (place + 1) % _OUTCOMES_CHECKED_AT_ONCE == 0:
                await asyncio.sleep(0)
        if self.engine.learning and len(sound) > _OUTCOMES_AT_ONCE:  # They may be sorted by class.
            numbers = self.store.numbers_of([str(outcome["id"]) for _, outcome in sound])
            sound.sort(key=lambda pair: numbers.get(str(pair[1]["id"]), 0))
        for start in range(0, max(len(sound), 1), _OUTCOMES_AT_ONCE):
            part = dict(sound[start : start + _OUTCOMES_AT_ONCE])
            try:
                taken = await self._enqueue(Request("outcomes", list(part.values()), who))
            except FieldError as error:
                if not start:
                    raise
                taken = [refusals.result_for(outcome, error) for outcome in part.values()]
            results.update(zip(part, taken, strict=True))
        return {"results": [results[place] for place in range(len(sent))]}

    async def take_events(self, table: str, body: object, key: str | None) -> dict[str, int]:
        """Store the events of a request. After a reply of 200 they would survive a crash."""
        engine = self.engine
        read = functools.partial(events.delivery, engine.events, engine.recipe)
        sent = await asyncio.to_thread(read, table, body, key)
        with engine.transaction() as store:
            return events.take(store, engine.events, sent, engine.clock())

    async def _enqueue(self, request: Request) -> Any:
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._work)  # By then, all requests that are ready have joined.
        self._queue.append((request, future := loop.create_future()))
        if isinstance(reply := await future, Exception):
            raise reply
        return reply

    def _work(self) -> None:
        while self._queue:
            group, taken = [], set[str]()
            while self._queue:  # One that shares an id with an earlier one depends on it.
                ids = {str(each["id"]) for each in self._queue[0][0].messages if "id" in each}
                if not taken.isdisjoint(ids):
                    break
                taken |= ids
                group.append(self._queue.popleft())
            for (_, future), reply in zip(group, self._replies([r for r, _ in group]), strict=True):
                if not future.done():  # Or its client has gone.
                    future.set_result(reply)

    def _replies(self, requests: list[Request]) -> list[Any]:
        """Carry out requests together. If that fails for one of them, each has its own turn."""
        try:
            return self.engine.run(requests)
        except OSError as error:
            refusal = FieldError("", f"{error}; nothing was changed, so try again", 503)
            return [refusal] * len(requests)
        except Exception as error:
            return [error] if len(requests) == 1 else [self._replies([r])[0] for r in requests]

    # Measures and versions

    async def assessment(self) -> Assessment:
        """Measure what is served, and bring the alerts up to date.

        A card is measured on its stored decisions, and a model as it measures itself.
        """
        engine, state = self.engine, self.store.state
        while self.store.on_record and not (version := engine.served.version).learns:
            assessment = await self.measured(assessing.assess, version)
            assessment = assessment._replace(findings=await self._scrutiny(version, assessment))
            if version == engine.served.version:  # Or another was approved meanwhile.
                break
        else:
            names = ("waiting", "held", "held_until", "expired")
            counts = {name: getattr(state, name) for name in names}
            counts |= engine.learning.counts if engine.learning else {}
            assessment = engine.served.monitor.assessment()._replace(counts=counts)
        engine.served.monitor.review(assessment)
        if self._watched[0] != engine.served.monitor.findings:
            with contextlib.suppress(OSError):
                self._save_watch()
        return assessment

    async def _scrutiny(self, version: Version, assessment: Assessment) -> list[Finding]:
        """Go through the decisions again, once enough more of their outcomes are settled."""
        n_settled = self.store.feed.rows - assessment.counts["waiting"]
        number, n_before, findings = self._scrutinised
        enough = min(max(n_settled / 50, 20), 200)
        if number != version.number or abs(n_settled - n_before) >= enough:
            findings = await self.measured(assessing.scrutinise, version)
            self._scrutinised = version.number, n_settled, findings
        return findings

    async def measured(self, measure: Callable[..., _Figures], version: Version) -> _Figures:
        """Measure a version on a snapshot, unless nothing has changed since the last time."""

        def on_a_snapshot(now: float) -> _Figures:
            with Database.snapshot(self.store.path) as database:
                return measure(database, self.store.terms, version, now)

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
        if (version := versions.named(self.store.database, name)) is None:
            raise FieldError("version", "there is no such version", 404)
        return version

    def upload(self, card: RuleSet, who: str, name: str = "", note: str = "") -> Version:
        """Add a card as a challenger, perhaps with a name and a note."""
        engine = self.engine
        with engine.transaction() as store:
            if engine.learning:
                store.follow(engine.learning.answers)
            costs = engine.served.answerer.rules().costs
            added = versions.add_card(store, card, who, engine.clock(), note, costs)
            if name and not added.name and added.state == versions.CHALLENGER:
                versions.set_name(store.database, added.version, name)
        return self.version(added.version)

    async def approve(self, name: str, who: str, note: str, seen: object = None) -> str | None:
        """Let a version serve. If it does already, keep the note and return who approved it.

        `seen` is the version that served when the approver looked, and this one's state then. A
        card without a validation is held to its stored decisions.
        """
        engine, version, measures = self.engine, self.version(name), None
        if version.learns and not engine.learning:
            raise InputError("this version is a model that learns; start the service with its file")
        if version.state == versions.CHALLENGER and not (version.learns or version.validation):
            measures = (await self.measured(assessing.compare, version)).validation
        serving, version = engine.served.version.version, self.version(name)
        if serving == name:
            news = self._latest_choice()
            self._add_to_audit(who, "endorsement", note, name)
            return f"{news}; your note is in the audit trail too"
        if seen not in (None, f"{serving} {version.state}"):
            news = f"meanwhile {self._latest_choice()}; compare them again. Your note was: {note}"
            raise FieldError("version", news, 409)
        with engine.transaction() as store:
            versions.approve(store.database, name, who, engine.clock(), note)
            versions.set_validation(store.database, name, measures or {})
        engine.serve_approved(engine.served.monitor.handed_over())
        log.info("version %s serves, approved by %r", name, who)
        return None

    def _add_to_audit(self, who: str, action: str, note: str, name: str) -> None:
        with self.engine.transaction() as store:
            wall = self.engine.clock()
            schema.add_to_audit(store.database, wall, who, action, note, version=name)

    def _latest_choice(self) -> str:
        verbs = {"start": "started", "approval": "approved", "rejection": "rejected"}
        condition = "action IN (?, ?, ?) ORDER BY number DESC LIMIT 1"
        (entry,) = schema.audit_trail(self.store.database, condition, *verbs)
        what = f"{verbs[entry['action']]} version {entry['version']}"
        return f"{entry['who']} has {what}, on {entry['time'][:16]} UTC"

    def reject(self, name: str, who: str, note: str) -> None:
        """Turn down a version that does not serve."""
        if self.version(name).state == versions.SERVING:
            raise FieldError("version", "this version serves; approve another in its place", 409)
        with self.engine.transaction() as store:
            versions.reject(store.database, name, who, self.engine.clock(), note)

    async def acknowledge(self, kind: object, feature: object, who: str, note: str) -> Finding:
        """Make an alert a note until it gets worse, and put that into the audit trail."""
        await self.assessment()
        engine, key = self.engine, (kind, "" if feature is None else str(feature))
        if not (alerts := [each for each in engine.served.monitor.findings if each[:2] == key]):
            cause = "no alert of this kind and feature stands; it may have ended"
            raise FieldError("kind", cause, 404)
        text = f"{note} (The alert: {alerts[0].text})"
        self._add_to_audit(who, "acknowledgement", text, engine.served.version.version)
        engine.served.monitor.acknowledge(alerts[0], who, note)
        self._save_watch()
        return alerts[0]._replace(level=NOTE)

    async def refit(self) -> None:
        """Fit a challenger, which takes the place of any earlier one that the service fitted."""
        engine, now = self.engine, self.engine.now()
        try:
            card = parsed_rules(await self.job("refit"))
            with engine.transaction() as store:
                if not versions.named(store.database, card.fingerprint):
                    versions.retire_challengers(store.database, _REFITTER)
                note = "fitted to the stored decisions"
                versions.add_card(store, card, _REFITTER, engine.clock(), note)
                store.note_refit(now, None)
            log.info("version %s has been fitted, and is a challenger", card.fingerprint)
        except InputError as error:
            log.warning("no challenger was fitted: %r", str(error))
            with engine.transaction() as store:
                store.note_refit(now, str(error))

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

    # Upkeep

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
        engine, has_purged = self.engine, False
        self.tick()
        if self.store.on_record and time.monotonic() - self._assessed_at > _ASSESS_EVERY:
            self._assessed_at = time.monotonic()
            self._start("assessment", self.assessment)
        if self._is_time_to_refit():
            self._start("refit", self.refit)
        if keep := engine.options.keep:
            scale, now = engine.recipe.scale, engine.now()
            now = min(now, scale.at(engine.clock())) if scale.dates else now  # One may be misdated.
            with contextlib.suppress(OSError), engine.transaction() as store:
                has_purged = store.purge(now - scale.span(keep))
        return (has_purged or engine.is_behind()) and not engine.disk_fault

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
        n_lessons, n_rows, n_writes = map(int.__sub__, self._progress(), self._saved)
        is_stale = (n_lessons or n_rows) and now - self._saved_at > _LONGEST_UNSAVED
        is_long = n_lessons >= _MOST_UNSAVED_LESSONS or n_rows >= _MOST_UNSAVED_ROWS
        if engine.learning and (is_stale or is_long or n_writes >= engine.options.checkpoint_every):
            self._save(engine.checkpoint)

    def review_rules(self) -> None:
        """Have the monitor look at a model's rules, if it has learned since it last did."""
        self._rules_at = time.monotonic()
        if self.engine.learning and self.store.state.position != self._position_at_rules:
            self._position_at_rules = self.store.state.position
            self.engine.learning.review_rules()

    def close(self) -> None:
        """Save everything, or log why that failed."""
        self._save(self.engine.close)

    def _save(self, save: Callable[[], None]) -> None:
        try:
            save()
        except OSError as error:
            log.error("no checkpoint was made, and the database keeps everything: %s", error)
        self._saved_at, self._saved = time.monotonic(), self._progress()

    def _progress(self) -> tuple[int, int, int]:
        return self.store.state.position, self.store.state.turns, self.engine.n_changes

    def _watch_mark(self) -> tuple[object, ...]:
        monitor = self.engine.served.monitor
        return monitor.findings, self.store.feed.rows, list(monitor.changes)[-1:]

    def _save_watch(self) -> None:
        self.engine.served.monitor.review()
        if self._watched != (mark := self._watch_mark()):
            self.engine.save_watch()
            self._watched = mark

    def _is_time_to_refit(self) -> bool:
        every, first_row = self.engine.options.refit, self.store.feed.first_row
        if every is None or first_row is None:
            return False
        scale, last = self.engine.recipe.scale, self.store.state.refitted
        since = scale.at(first_row) if last is None else last
        return abs(self.engine.now() - since) >= scale.span(every)

    def _start(self, name: str, work: Callable[[], Coroutine[None, None, object]]) -> None:
        """Start a task in the background, unless the last of this name is still at work."""
        if (last := self._tasks.get(name)) is None or last.done():
            self._tasks[name] = asyncio.create_task(work())
            if last and not last.cancelled() and (error := last.exception()):
                log.error("the last %s failed: %r", name, error)


def _as_list(body: object) -> list[Any]:
    return body if isinstance(body, list) else [body]
