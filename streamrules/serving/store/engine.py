"""The engine with a store: each decision is recorded, and the version that answers can change."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamrules.errors import InputError
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.serving.answering import Answer, AskedRow, CardAnswers, RowToRecord, reply
from streamrules.serving.clock import Doubts
from streamrules.serving.engine import Engine, Reply, RequestKind, ServiceOptions
from streamrules.serving.intake import RequestPlan, RowIntake
from streamrules.serving.learning.files import ModelFiles
from streamrules.serving.messages import Message
from streamrules.serving.refusals import UNKNOWN, FieldError, OutcomeResult
from streamrules.serving.store import decisions, schema, versions
from streamrules.serving.store.history import StoredHistory
from streamrules.serving.store.versions import Version
from streamrules.serving.store.writer import Store, Triage
from streamrules.serving.watching.monitor import Feed, Monitor

_ROWS_REPLAYED, _REPLAYED_AT_ONCE, _PURGED_AT_ONCE = 2000, 250, 200
_AT_THE_START, _REFITTER = "the command line", "the service"
_SHARED_OPTIONS = ("time", "time_format", "history", "delay", "numeric_times", "zoned_times")
"""What any card that serves takes from the store's recipe."""
_SEEN = ("date_order", "zone")
"""What it takes from there if the store knows it."""


class RecordingEngine(Engine):
    """Answers with the store's approved version.

    A model that learns is one version among the cards. While a card serves, it goes on learning.
    """

    def __init__(self, path: Path, source: ModelFiles | RuleSet, options: ServiceOptions) -> None:
        super().__init__(path, source, options)
        assert options.store is not None
        self.store = store = Store(options.store, path, self.answerer, options.timing)
        if self.session is None:
            self.doubts = Doubts(store.state.get("doubts", {}))
        self._feed = Feed(**store.state.get("feed", {}))
        self._history: StoredHistory | None = None  # A model counts its own.
        with store.database.writing():
            self.named_version = self._introduce(source)
        self._serve(schema.fact(store.sql, "monitor"))

    def _introduce(self, source: ModelFiles | RuleSet) -> Version:
        """Make a version of what the command line names, unless it is one."""
        sql, name = self.store.sql, self.version
        if isinstance(source, RuleSet):
            try:
                return self._add(source, _AT_THE_START, self.path.name)
            except InputError as error:
                raise InputError(f"{self.path} cannot join {self.store.path}: {error}") from None
        if not (known := versions.every(sql)):
            return versions.add(sql, name, None, _AT_THE_START, self._clock(), self.path.name)
        if not any(version.learns for version in known):
            raise InputError(f"{self.store.path} serves cards; give a model a store of its own")
        sql.execute("UPDATE OR IGNORE versions SET version = ? WHERE card IS NULL", [name])
        return next(version for version in versions.every(sql) if version.learns)

    def _add(self, card: RuleSet, who: str, note: str) -> Version:
        """Return a card's version, which is added if it is new and can score the stored rows."""
        if known := versions.named(sql := self.store.sql, card.fingerprint):
            return known
        if versions.every(sql):
            versions.check(card, self.store.terms, self.store.cells)
        return versions.add(sql, card.fingerprint, card, who, self._clock(), note)

    @property
    def recipe(self) -> Recipe:
        return self.store.terms.recipe

    @property
    def feed(self) -> Feed:
        return self._feed

    @property
    def serving_version(self) -> str:
        return super().serving_version if self.serving.learns else self.serving.version

    def now(self) -> float:
        """Return the latest row's own time, or if it brought none, the real time."""
        clock: float | None = self.store.state.get("clock")
        return self.recipe.scale.at(self._wall_time()) if clock is None else clock

    def plan(self, kind: RequestKind, messages: list[Message], who: str = "") -> RequestPlan:
        if kind != "ask":
            by_model = self.session or kind == "learn"
            plan = super().plan(kind, messages) if by_model else RequestPlan({}, durable=False)
            plan.for_store = messages, who
            return plan
        triage = self.store.triage(messages, self.now())
        try:
            plan = super().plan(kind, triage.new)
        except FieldError as error:
            error.place = triage.places[error.place or 0]
            raise
        plan.for_store = triage
        return plan

    def commit(self, plans: Sequence[RequestPlan]) -> list[Reply]:
        """Carry out plans in one write to the store. Those of outcomes must come first."""
        by_model = super().commit(plans) if self.session else [[] for _ in plans]
        pairs = list(zip(plans, by_model, strict=True))
        n_outcomes = sum(not isinstance(plan.for_store, Triage) for plan in plans)
        with self._writing():
            taken = [self._take(*pair) for pair in pairs[:n_outcomes]]
            return taken + self._decide(pairs[n_outcomes:])

    def _take(self, plan: RequestPlan, by_model: Reply) -> Reply:
        """Record the outcomes that the model, if there is one, has not refused."""
        messages, who = plan.for_store
        if isinstance(by_model, InputError):
            return by_model
        if self.session is None:
            return self._record_outcomes(messages, who)
        self.store.follow(self.session.answers)
        results = plan.results or [{} for _ in messages]
        places = [place for place, result in enumerate(results) if "error" not in result]
        places = [place for place in places if "id" in messages[place]]
        stored = self._record_outcomes([messages[place] for place in places], who)
        for place, result in zip(places, stored, strict=True):
            if result["result"] != UNKNOWN:  # A row may have waited since before the store.
                results[place] |= result
        return by_model

    def _record_outcomes(self, messages: list[Message], who: str) -> list[OutcomeResult]:
        store, now, wall_time = self.store, self.now(), self._clock()
        if "clock" not in store.state:  # Before any row, an outcome is as late as the past.
            now = schema.fact(store.sql, "past").get("last") or now
        results, changes = store.match(messages, now, self._rows.label_time, bool(self.session))
        store.apply(changes, who, wall_time)
        if n_new := sum(row.is_decision and row.earlier is None for row in changes):
            self._feed.see_outcomes(n_new, self.recipe.scale.seconds(now))
            self._feed.outcome_came = wall_time
        if self._history:
            self._history.take_outcomes(changes)
        return results

    def _decide(self, asks: list[tuple[RequestPlan, Any]]) -> list[Reply]:
        """Answer and record the rows of several requests at once, or if one is faulty, of each."""
        triages: list[Triage] = [plan.for_store for plan, _ in asks]
        try:
            answers = self._answer(asks)
        except FieldError as error:
            if len(asks) > 1:
                return [self._decide([ask])[0] for ask in asks]
            error.place = triages[0].places[error.place or 0]
            return [error]
        starts = itertools.accumulate((len(triage.new) for triage in triages), initial=0)
        return [
            [answers[start + each] if isinstance(each, int) else each for each in triage.answers]
            for triage, start in zip(triages, starts, strict=False)
        ]

    def _answer(self, asks: list[tuple[RequestPlan, Any]]) -> list[Answer]:
        """Record new rows with the answers of the serving version. Each plan has the model's."""
        rows, answers = list[RowToRecord](), list[Answer]()
        for plan, by_model in asks:
            if isinstance(by_model, InputError):
                raise FieldError("x", by_model, place=getattr(by_model, "place", None))
            now = asks[-1][0].entry["now"]
            rows += _rows_to_record(plan.entry["rows"], plan.for_store, now)
            answers += by_model
        if not rows:
            return []
        if not self.serving.learns:
            answers = self._answer_by_card(rows, now)
        if self.monitor.feed is not self._feed:  # A model's monitor has a feed of its own.
            first, last = (self.recipe.scale.seconds(rows[end]["asked_at"]) for end in (0, -1))
            self._feed.see_rows(len(rows), first, last)
        self._feed.row_came = wall_time = self._clock()
        self.store.record(rows, answers, self.serving.number, wall_time)
        return answers

    def _answer_by_card(self, rows: list[RowToRecord], now: float) -> list[Answer]:
        asked: list[AskedRow] = [row.copy() for row in rows] if self.session else [*rows]
        if self.session:  # The rows have the model's features, and the card may need others.
            needed, gaps = (
                set(self.answerer.rules().features()),
                dict.fromkeys(self.recipe.history_features),
            )
            for copy, row in zip(asked, rows, strict=True):
                derived = {name: row["x"][name] for name in row["x"] if name in self.recipe.derived}
                copy["x"] = self.answerer.recipe.apply({**gaps, **derived, **row["cells"]}, needed)
        try:
            if self._history:
                self._history.count(rows)
            return self._signed(reply(self.answerer, self.monitor, asked, now))
        except InputError:
            if self._history:
                for row in rows:
                    self._history.forget(row["keys"])
            raise

    def upload(self, card: RuleSet, who: str) -> Version:
        """Add a card as a challenger."""
        with self._writing():
            return self._add(card, who, "")

    def add_refitted(self, card: RuleSet, now: float) -> Version:
        """Add a card that the service fitted at `now`, in the place of its earlier challengers."""
        with self._writing() as sql:
            if not versions.named(sql, card.fingerprint):
                query = "UPDATE versions SET state = ? WHERE state = ? AND who = ?"
                sql.execute(query, [versions.RETIRED, versions.CHALLENGER, _REFITTER])
            self.store.state |= {"refitted": now, "refit_fault": None}
            return self._add(card, _REFITTER, "fitted to the stored decisions")

    def note_failed_refit(self, now: float, fault: str) -> None:
        """Remember why no card could be fitted at `now`."""
        with self._writing():
            self.store.state |= {"refitted": now, "refit_fault": fault}

    def approve(self, version: Version, who: str, note: str, measures: dict[str, float]) -> None:
        """Let a version serve. `measures` on stored decisions stand in for a missing validation."""
        if version.learns and self.session is None:
            raise InputError("this version is a model that learns; start the service with its file")
        if version.state != versions.SERVING:
            with self._writing() as sql:
                versions.approve(sql, version.version, who, self._clock(), note)
                versions.set_validation(sql, version.version, measures)
            self._serve({})

    def _serve(self, watched: dict[str, Any]) -> None:
        """Answer with the approved version. `watched` is what a card's monitor last saved."""
        store, session = self.store, self.session
        self.serving = versions.serving(store.sql)
        if self.serving.learns:
            if not (session and session.monitor):
                raise InputError(f"{store.path} serves a model that learns; name its file")
            self.answerer, self.monitor = session.answers, session.monitor
            return
        card = versions.card_of(store.sql, self.serving)
        shared = {name: getattr(self.recipe, name) for name in _SHARED_OPTIONS}
        shared |= {name: getattr(self.recipe, name) or getattr(card.recipe, name) for name in _SEEN}
        recipe = replace(card.recipe, **shared)
        watched = watched if watched.get("version") == self.serving.version else {}
        self.answerer = CardAnswers(card)
        self.monitor = Monitor(self.answerer, watched)
        self.monitor.scale = recipe.scale
        self._catch_up(watched.get("last", 0), recipe)
        self.monitor.feed, self.monitor.other_alerts = self._feed, self._alerts
        if session is None:
            self._rows = RowIntake(self.answerer, recipe, self.doubts, self.options, store)
            if recipe.history and self._history is None:
                self._history = StoredHistory(store.sql, store.terms)

    def _catch_up(self, last_seen: int, recipe: Recipe) -> None:
        """Show a card's monitor the latest decisions that it has not seen."""
        query = "SELECT time, x, derived FROM decisions WHERE number > ? ORDER BY number DESC"
        stored = self.store.sql.execute(f"{query} LIMIT {_ROWS_REPLAYED}", [last_seen]).fetchall()
        needed, rows = set(self.answerer.rules().features()), []
        with contextlib.suppress(InputError):  # An earlier version may have taken what this cannot.
            for time, cells, derived in reversed(stored):
                x = decisions.features_in(cells, derived, self.store.terms)
                rows.append(AskedRow(x=recipe.apply(x, needed), time=time))
            for start in range(0, len(rows), _REPLAYED_AT_ONCE):
                reply(self.answerer, self.monitor, rows[start : start + _REPLAYED_AT_ONCE], 0)

    def purge(self) -> bool:
        """Delete some of the decisions that are too old. Return whether there were any."""
        if (keep := self.options.keep) is None:
            return False
        scale, now = self.recipe.scale, self.now()
        now = min(now, scale.at(self._wall_time())) if scale.dates else now  # One may be misdated.
        query = f"SELECT number FROM decisions WHERE time < ? LIMIT {_PURGED_AT_ONCE}"
        if numbers := self.store.sql.execute(query, [now - scale.span(keep)]).fetchall():
            with self._writing() as sql:  # A history keeps their ids, times, keys and outcomes.
                for table in ("decisions",) if self.recipe.history else ("decisions", "rows"):
                    sql.executemany(f"DELETE FROM {table} WHERE number = ?", numbers)
        return bool(numbers)

    def save_watch(self) -> None:
        super().save_watch()
        with self._writing() as sql:
            if not self.serving.learns:
                (last,) = sql.execute("SELECT max(number) FROM decisions").fetchone()
                position = {"version": self.serving.version, "last": last or 0}
                schema.set_fact(sql, "monitor", self.monitor.watched() | position)

    def close(self, **state: Any) -> None:
        self.save_watch()
        super().close(**state)
        self.store.database.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """Write in one transaction, with the counts. If that fails, memory goes back too."""
        state_before, feed_before = dict(self.store.state), dict(vars(self._feed))
        try:
            with self._minding("store"), self.store.database.writing() as sql:
                yield sql
                latest = {"feed": vars(self._feed), "doubts": self.doubts.to_saved()}
                schema.set_fact(sql, "state", self.store.state | latest | {"now": self.now()})
        except Exception:
            self.store.state = state_before
            vars(self._feed).update(feed_before)
            if self._history:
                self._history.clear()
            raise


def _rows_to_record(rows: list[AskedRow], triage: Triage, now: float) -> Iterator[RowToRecord]:
    for row, message in zip(rows, triage.new, strict=True):
        asked_at = row.get("stated", row.get("time", now))
        # A later use of an id that has had its outcome is another row.
        time_in_past, has_outcome = triage.past.get(str(message["id"]), (None, True))
        in_past = time_in_past == asked_at or not has_outcome
        yield {**row, "cells": message["x"], "asked_at": asked_at, "in_past": in_past}
