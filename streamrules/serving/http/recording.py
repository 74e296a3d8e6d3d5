"""The service with a store. What is slow is done in a thread, or in a process of its own."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from streamrules.errors import InputError
from streamrules.rules.loading import parsed_rules
from streamrules.serving import database
from streamrules.serving.http.service import Service
from streamrules.serving.messages import Fault, FieldError, Message
from streamrules.serving.store import assessing, versions
from streamrules.serving.store.assessing import Comparison
from streamrules.serving.store.engine import RecordingEngine
from streamrules.serving.store.versions import Version
from streamrules.serving.watching.monitor import log
from streamrules.serving.watching.window import Assessment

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
