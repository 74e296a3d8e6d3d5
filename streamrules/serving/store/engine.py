"""The engine with a store: each decision is recorded, and the version that answers can change."""

import contextlib
import itertools
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from streamrules.errors import InputError
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.serving import refusals
from streamrules.serving.answering import Answer, AskedRow, CardAnswers, RowToRecord, reply
from streamrules.serving.clock import Doubts
from streamrules.serving.engine import Engine, Reply, RequestKind, ServiceOptions
from streamrules.serving.intake import RequestPlan, RowIntake
from streamrules.serving.learning.files import ModelFiles
from streamrules.serving.messages import Message
from streamrules.serving.refusals import FieldError, OutcomeResult
from streamrules.serving.store import decisions, outcomes, schema, versions
from streamrules.serving.store.history import StoredHistory
from streamrules.serving.store.opening import Store
from streamrules.serving.store.versions import Version
from streamrules.serving.watching.monitor import Feed, Monitor

_ROWS_REPLAYED, _REPLAYED_AT_ONCE = 2000, 250
_SHARED_OPTIONS = ("time", "time_format", "history", "delay", "numeric_times", "zoned_times")
"""What any card that serves takes from the store's recipe."""


@dataclass(kw_only=True)
class _DecisionPlan(RequestPlan):
    """A plan for those rows of a request that are no retries."""

    triage: decisions.Triage


@dataclass(kw_only=True)
class _OutcomePlan(RequestPlan):
    """A model's plan for labels, with what the store needs to record them."""

    messages: list[Message]
    who: str


class RecordingEngine(Engine):
    """Answers with the store's approved version.

    A model that learns is one version among the cards. While a card serves, it goes on learning.
    """

    def __init__(
        self,
        path: Path,
        source: ModelFiles | RuleSet,
        options: ServiceOptions,
        clock: Callable[[], float],
    ) -> None:
        super().__init__(path, source, options, clock)
        assert options.store is not None
        self.store = store = Store(options.store, path, self.answerer, options.timing)
        if self.session is None:
            self.doubts = Doubts(store.state.get("doubts", {}))
        self._feed = Feed(**store.state.get("feed", {}))
        self._history: StoredHistory | None = None  # A model counts its own.
        card = source if isinstance(source, RuleSet) else None
        self.named_version = store.introduce(card, self.version, clock())
        self._serve(schema.fact(store.sql, "monitor"))

    @property
    def recipe(self) -> Recipe:
        """The store's recipe, which all its versions share."""
        return self.store.terms.recipe

    @property
    def feed(self) -> Feed:
        """When rows and outcomes have come, whichever version served."""
        return self._feed

    @property
    def serving_version(self) -> str:
        """The name of the approved version."""
        return super().serving_version if self.serving.learns else self.serving.version

    def now(self) -> float:
        """Return the latest row's own time, or if it brought none, the real time."""
        clock: float | None = self.store.state.get("clock")
        return self.recipe.scale.at(self._wall_time()) if clock is None else clock

    def plan(self, kind: RequestKind, messages: list[Message], who: str = "") -> RequestPlan:
        """Check a request against the store, and against the model if there is one."""
        if kind == "ask":
            triage = decisions.triage(self.store.sql, messages, self.store.terms, self.now())
            try:
                return _DecisionPlan(**vars(super().plan(kind, triage.new)), triage=triage)
            except FieldError as error:
                raise triage.located(error) from None
        if kind == "outcomes" and self.session is None:
            return _OutcomePlan({}, durable=False, messages=messages, who=who)
        return _OutcomePlan(**vars(super().plan(kind, messages)), messages=messages, who=who)

    def commit(self, plans: Sequence[RequestPlan]) -> list[Reply]:
        """Carry out plans in one write to the store. Those of outcomes must come first."""
        by_model: Sequence[Any] = super().commit(plans) if self.session else [None] * len(plans)
        replies, asks = [], []
        with self._writing():
            for plan, model_reply in zip(plans, by_model, strict=True):
                if isinstance(plan, _OutcomePlan):
                    replies.append(self._take(plan, model_reply))
                elif isinstance(plan, _DecisionPlan):
                    asks.append((plan, model_reply))
            return replies + self._decide(asks)

    def _take(self, plan: _OutcomePlan, model_reply: Any) -> Reply:
        """Record the outcomes that the model, if there is one, has not refused."""
        if isinstance(model_reply, InputError):
            return model_reply
        if self.session:
            self.store.follow(self.session.answers)
        if self.session and plan.results is None:  # They are labels, and all have been accepted.
            self._record([label for label in plan.messages if "id" in label], plan.who)
            return model_reply  # type: ignore[no-any-return]
        if plan.results is None:
            return self._record(plan.messages, plan.who)
        pairs = zip(plan.messages, plan.results, strict=True)
        taken = [(outcome, result) for outcome, result in pairs if "error" not in result]
        stored = self._record([outcome for outcome, _ in taken], plan.who)
        for (_, result), in_store in zip(taken, stored, strict=True):
            if in_store["result"] != refusals.UNKNOWN:  # A row may have waited before the store.
                result.update(in_store)
        return plan.results

    def _record(self, messages: list[Message], who: str) -> list[OutcomeResult]:
        sql, terms, wall_time = self.store.sql, self.store.terms, self._clock()
        now, any_class = self.store.latest_time(self.now()), self.session is not None
        results, changes = outcomes.match(
            sql, messages, terms, now, self._rows.label_time, any_class
        )
        outcomes.record(sql, changes, terms, who, wall_time)
        if n_new := sum(row.is_decision and row.earlier is None for row in changes):
            self._feed.see_outcomes(n_new, terms.recipe.scale.seconds(now))
            self._feed.outcome_came = wall_time
        if self._history:
            self._history.take_outcomes(changes)
        return results

    def _decide(self, asks: list[tuple[_DecisionPlan, Any]]) -> list[Reply]:
        """Answer and record the rows of several requests at once, or if one is faulty, of each."""
        try:
            answers = iter(self._answer(asks) if asks else ())
        except FieldError as error:
            if len(asks) > 1:
                return [self._decide([ask])[0] for ask in asks]
            return [asks[0][0].triage.located(error)]
        triages = (plan.triage for plan, _ in asks)
        return [each.all_answers([*itertools.islice(answers, len(each.new))]) for each in triages]

    def _answer(self, asks: list[tuple[_DecisionPlan, Any]]) -> list[Answer]:
        """Record new rows with the answers of the serving version. Each plan has the model's."""
        rows: list[RowToRecord] = []
        answers: list[Answer] = []
        now = asks[-1][0].entry["now"]
        for plan, model_reply in asks:
            if isinstance(model_reply, InputError):
                raise FieldError("x", model_reply, place=getattr(model_reply, "place", None))
            rows += _rows_to_record(plan, now)
            answers += model_reply or ()
        if not rows:
            return []
        if not self.serving.learns:
            answers = self._answer_by_card(rows, now)
        if self.monitor.feed is not self._feed:  # A model's monitor has a feed of its own.
            first, last = (
                self.recipe.scale.seconds(row["asked_at"]) for row in (rows[0], rows[-1])
            )
            self._feed.see_rows(len(rows), first, last)
        self._feed.row_came = wall_time = self._clock()
        store = self.store
        decisions.record(store.sql, rows, answers, self.serving.number, store.terms, wall_time)
        store.see(rows)
        return answers

    def _answer_by_card(self, rows: list[RowToRecord], now: float) -> list[Answer]:
        asked = self._for_card(rows) if self.session else list[AskedRow](rows)
        try:
            if self._history:
                self._history.count(rows)
            answers = reply(self.answerer, self.monitor, asked, now)
        except InputError:
            if self._history:
                for row in rows:
                    self._history.forget(row["keys"])
            raise
        for answer in answers:
            answer["version"] = self.serving.version
        return answers

    def _for_card(self, rows: list[RowToRecord]) -> list[AskedRow]:
        """Give rows that have a model's features those of the serving card, which may be others."""
        needed, gaps = set(self.answerer.rules().features()), dict.fromkeys(self.recipe.counted)
        remade: list[AskedRow] = []
        for row in rows:
            derived = {name: row["x"][name] for name in row["x"] if name in self.recipe.derived}
            x = self.answerer.recipe.apply({**gaps, **derived, **row["cells"]}, needed)
            remade.append(row.copy())
            remade[-1]["x"] = x
        return remade

    def upload(self, card: RuleSet, who: str) -> Version:
        """Add a card as a challenger."""
        with self._writing():
            return self.store.add(card, who, self._clock(), "")

    def add_refitted(self, card: RuleSet, who: str, now: float) -> Version:
        """Add a card that was fitted at `now`, in the place of the earlier challengers of `who`."""
        with self._writing() as sql:
            if not versions.named(sql, card.fingerprint):
                versions.retire_challengers(sql, who)
            self.store.state |= {"refitted": now, "refit_fault": None}
            return self.store.add(card, who, self._clock(), "fitted to the stored decisions")

    def note_failed_refit(self, now: float, fault: str) -> None:
        """Remember why no card could be fitted at `now`."""
        with self._writing():
            self.store.state |= {"refitted": now, "refit_fault": fault}

    def approve(
        self, version: Version, who: str, note: str, measures: dict[str, float] | None
    ) -> None:
        """Let a version serve. `measures` on stored decisions stand in for a missing validation."""
        if version.learns and self.session is None:
            raise InputError("this version is a model that learns; start the service with its file")
        if version.state != versions.SERVING:
            with self._writing() as sql:
                versions.approve(sql, version, who, self._clock(), note)
                if measures:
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
        recipe = replace(card.recipe, **shared)
        watched = watched if watched.get("version") == self.serving.version else {}
        self.answerer = CardAnswers(card)
        self.monitor = Monitor(self.answerer, watched)
        self.monitor.scale = recipe.scale
        self._catch_up(watched.get("last", 0), recipe)
        self.monitor.feed, self.monitor.other_alerts = self._feed, self._alerts
        if session is None:
            self._rows = RowIntake(self.answerer, None, self.doubts, self.options.strict, recipe)
            if recipe.history and self._history is None:
                self._history = StoredHistory(store.sql, store.terms)

    def _catch_up(self, last_seen: int, recipe: Recipe) -> None:
        """Show a card's monitor the latest decisions that it has not seen."""
        query = (
            "SELECT time, x, derived FROM decisions WHERE number > ? ORDER BY number DESC LIMIT ?"
        )
        stored = self.store.sql.execute(query, [last_seen, _ROWS_REPLAYED]).fetchall()
        needed, rows = set(self.answerer.rules().features()), []
        with contextlib.suppress(InputError):  # An earlier version may have taken what this cannot.
            for time, cells, derived in reversed(stored):
                x = decisions.features_in(cells, derived, self.store.terms)
                rows.append(AskedRow(x=recipe.apply(x, needed), time=time))
            for start in range(0, len(rows), _REPLAYED_AT_ONCE):
                reply(self.answerer, self.monitor, rows[start : start + _REPLAYED_AT_ONCE], 0)

    def purge(self, keep: timedelta) -> bool:
        """Delete some of the decisions that are too old. Return whether there were any."""
        scale, now = self.recipe.scale, self.now()
        if scale.dates:
            now = min(now, scale.at(self._wall_time()))  # A row may be misdated.
        if numbers := decisions.older_than(self.store.sql, now - scale.span(keep)):
            with self._writing() as sql:
                decisions.purge(sql, numbers, self.store.terms)
        return bool(numbers)

    def save_watch(self) -> None:
        """Put on the disk what the monitors of the model and of the serving card have seen."""
        super().save_watch()
        with self._writing() as sql:
            if not self.serving.learns:
                (last,) = sql.execute("SELECT max(number) FROM decisions").fetchone()
                position = {"version": self.serving.version, "last": last or 0}
                schema.set_fact(sql, "monitor", self.monitor.watched() | position)

    def close(self, **state: Any) -> None:
        """Save everything, and close the store."""
        self.save_watch()
        super().close(**state)
        self.store.database.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """Write in one transaction, with the counts. If that fails, memory goes back too."""
        state_before, feed_before = dict(self.store.state), dict(vars(self._feed))
        try:
            with self.store.database.writing() as sql:
                yield sql
                latest = {"feed": vars(self._feed), "doubts": self.doubts.to_saved()}
                schema.set_fact(sql, "state", self.store.state | latest | {"now": self.now()})
        except Exception:
            self.store.state = state_before
            vars(self._feed).update(feed_before)
            if self._history:
                self._history.clear()
            raise
        self.n_writes += 1


def _rows_to_record(plan: _DecisionPlan, now: float) -> Iterator[RowToRecord]:
    for row, message in zip(plan.entry["rows"], plan.triage.new, strict=True):
        asked_at = row.get("stated", row.get("time", now))
        in_past = plan.triage.is_in_past(str(message["id"]), asked_at)
        yield row | {"cells": message["x"], "asked_at": asked_at, "in_past": in_past}
