"""The engine with a store: each decision is recorded, and the version that answers can change."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from streamrules.errors import InputError
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.serving import refusals
from streamrules.serving.answering import Answer, CardAnswers
from streamrules.serving.clock import Doubts
from streamrules.serving.engine import Engine, Policy
from streamrules.serving.intake import Plan, RowIntake
from streamrules.serving.learning.files import ModelFiles
from streamrules.serving.messages import Fault, FieldError, Message
from streamrules.serving.replies import reply
from streamrules.serving.store import decisions, outcomes, schema, versions
from streamrules.serving.store.history import StoredHistory
from streamrules.serving.store.opening import Store, terms_for
from streamrules.serving.watching.feed import Feed
from streamrules.serving.watching.monitor import Monitor

_ROWS_REPLAYED = 2000


class RecordingEngine(Engine):
    """Answers with the store's approved version.

    A model that learns is one version among the cards. While a card serves, it goes on learning.
    """

    def __init__(
        self,
        source: ModelFiles | RuleSet,
        policy: Policy,
        path: Path,
        named: Path,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`named` is the file that the source came from."""
        super().__init__(source, policy, clock)
        self.store = store = Store(
            path, named, terms_for(self.answers, policy.timing), policy.timing
        )
        self._model = (self.answers, self.monitor, self._rows) if self.session else None
        if self.session is None:
            self.doubts = Doubts(store.state.get("doubts", {}))
        self._feed = Feed(**store.state.get("feed", {}))
        self._history: StoredHistory | None = None
        self.first = store.introduce(
            source if isinstance(source, RuleSet) else None, self.version, clock()
        )
        self._serve(schema.fact(store.sql, "monitor"))

    @property
    def recipe(self) -> Recipe:
        return self.store.terms.recipe

    @property
    def feed(self) -> Feed:
        return self._feed

    @property
    def serving_version(self) -> str:
        return super().serving_version if self.serving.learns else self.serving.version

    def now(self) -> Any:
        own = self.store.state.get("clock")
        return self.recipe.scale.at(self._wall()) if own is None else own

    def plan(self, kind: str, items: list[Message], who: str = "") -> Plan:
        if kind != "ask":
            inner = super().plan(kind, items) if self.session or kind == "learn" else None
            return Plan(
                {"kind": kind, "items": items, "who": who},
                True,
                results=inner,
                changes_schema=bool(inner and inner.changes_schema),
            )
        found = decisions.sort_out(self.store.sql, items, self.store.terms, self.now())
        try:
            inner = (self._model[2] if self._model else self._rows).plan(found.new, self._clock())
        except FieldError as error:
            error.item = found.places[error.item or 0]
            raise
        return Plan({"kind": kind, "sorted": found}, True, results=inner)

    def commit(self, plans: Sequence[Plan]) -> list[Any]:
        """Outcomes come before rows in a group. All of it is one write to the store."""
        inner = [plan.results for plan in plans]
        done = super().commit(inner) if self.session else [None] * len(plans)
        n_labels = sum(plan.entry["kind"] != "ask" for plan in plans)
        with self._writing():
            pairs = list(zip(plans, done, strict=True))
            found = [self._take(*own) for own in pairs[:n_labels]]
            return found + self._decide(pairs[n_labels:])

    def answer_only(self, plan: Plan) -> list[Answer]:
        raise FieldError("", "the decision cannot be recorded, so try again", Fault.UNAVAILABLE)

    def upload(self, card: RuleSet, who: str, note: str = "") -> versions.Version:
        with self._writing():
            return self.store.add(card, who, self._clock(), note)

    def add_refitted(self, card: RuleSet, who: str, now: Any) -> versions.Version:
        with self._writing() as sql:
            if not versions.named(sql, card.fingerprint):
                versions.retire_challengers(sql, who)
            self.store.state |= {"refitted": now, "refit_fault": None}
            return self.store.add(card, who, self._clock(), "fitted to the stored decisions")

    def note_refit(self, now: Any, fault: str) -> None:
        with self._writing():
            self.store.state |= {"refitted": now, "refit_fault": fault}

    def approve(self, version: versions.Version, who: str, note: str, measures: Any = None) -> None:
        """Let a version serve. `measures` on stored decisions stand in for a missing validation."""
        if version.learns and self._model is None:
            raise InputError("this version is a model that learns; start the service with its file")
        if version.state != versions.SERVING:
            with self._writing() as sql:
                versions.approve(sql, version, who, self._clock(), note)
                if measures:
                    versions.set_validation(sql, version.version, measures)
            self._serve({})

    def purge(self, keep: timedelta) -> bool:
        """Delete some of the decisions that are too old. Return whether there were any."""
        scale, now = self.recipe.scale, self.now()
        now = min(now, scale.at(self._wall())) if scale.dates else now  # A row may be misdated.
        before = now - scale.span(keep)
        if numbers := decisions.expired(self.store.sql, before):
            with self._writing() as sql:
                decisions.purge(sql, numbers, self.store.terms)
        return bool(numbers)

    def save_watch(self) -> None:
        super().save_watch()
        with self._writing() as sql:
            if self.monitor and not self.serving.learns:
                (last,) = sql.execute("SELECT max(number) FROM decisions").fetchone()
                own = {"version": self.serving.version, "last": last or 0}
                schema.set_fact(sql, "monitor", self.monitor.watched() | own)

    def close(self, **more: Any) -> None:
        self.save_watch()
        super().close(**more)
        self.store.database.close()

    def _open(self, source: ModelFiles | RuleSet) -> None:
        super()._open(source)
        if getattr(self, "_model", None):  # A new model has become a regressor.
            self._model = self.answers, self.monitor, self._rows

    def _serve(self, watched: dict[str, Any]) -> None:
        store, terms = self.store, self.store.terms
        self.serving = version = versions.serving(store.sql)
        if version.learns:
            if self._model is None:
                raise InputError(f"{store.path} serves a model that learns; name its file")
            self.answers, self.monitor, self._rows = self._model
            return
        card = versions.card_of(store.sql, version)
        shared = ("time", "time_format", "history", "delay", "numeric_times", "zoned_times")
        recipe = replace(card.recipe, **{name: getattr(terms.recipe, name) for name in shared})
        self.answers = CardAnswers(card)
        self._rows = RowIntake(self.answers, None, self.doubts, self._policy.strict, recipe)
        watched = watched if watched.get("version") == version.version else {}
        self.monitor = monitor = Monitor(self.answers, watched)
        monitor.scale = recipe.scale
        self._replay(monitor, watched.get("last", 0), recipe)
        monitor.feed, monitor.other_alerts = self._feed, self._other_alerts
        if terms.recipe.history and not self._model and self._history is None:
            self._history = StoredHistory(store.sql, terms)

    def _replay(self, monitor: Monitor, after: int, recipe: Recipe) -> None:
        """Show a monitor the latest decisions that it has not seen."""
        query = (
            "SELECT time, x, derived FROM decisions WHERE number > ? ORDER BY number DESC LIMIT ?"
        )
        found = self.store.sql.execute(query, [after, _ROWS_REPLAYED]).fetchall()[::-1]
        needed, terms = set(self.answers.rules().features()), self.store.terms
        with contextlib.suppress(InputError):  # An earlier version may have taken what this cannot.
            rows = [
                {"time": time, "x": recipe.apply(decisions.features_in(x, derived, terms), needed)}
                for time, x, derived in found
            ]
            for start in range(0, len(rows), 250):
                reply(self.answers, monitor, rows[start : start + 250], 0)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Any]:
        """Write in one transaction, with the counts. If that fails, memory goes back too."""
        state, feed = dict(self.store.state), dict(vars(self._feed))
        try:
            with self.store.database.writing() as sql:
                yield sql
                own = {
                    "feed": vars(self._feed),
                    "doubts": self.doubts.to_saved(),
                    "now": self.now(),
                }
                schema.set_fact(sql, "state", self.store.state | own)
        except Exception:
            self.store.state = state
            vars(self._feed).update(feed)
            if self._history:
                self._history.clear()
            raise
        self.n_writes += 1

    def _take(self, plan: Plan, learned: Any) -> Any:
        """Record outcomes. `learned` is what a model has made of them."""
        if isinstance(learned, InputError):
            return learned
        store, items, wall = self.store, plan.entry["items"], self._clock()
        of_model = learned if isinstance(learned, list) else [{}] * len(items)
        places = [
            n
            for n, own in enumerate(of_model)
            if own.get("result") != refusals.REFUSED and "id" in items[n]
        ]
        if self._model and (self._model[0].classes, self._model[0].numeric) != (
            store.terms.classes,
            store.terms.numeric,
        ):
            store.follow(terms_for(self._model[0], Recipe()))
        terms, now = store.terms, store.latest_time(self.now())
        chosen, time_of = [items[place] for place in places], self._rows.time_of_label
        found, changes = outcomes.match(
            store.sql, chosen, terms, now, time_of, any_class=bool(self._model)
        )
        outcomes.record(store.sql, changes, terms, plan.entry["who"], wall)
        if n_new := sum(own.is_decision and own.earlier is None for own in changes):
            self._feed.see_outcomes(n_new, terms.recipe.scale.seconds(now))
            self._feed.outcome_came = wall
        if self._history:
            for own in (own for own in changes if own.earlier):
                self._history.correct(own.keys)
            self._history.add_outcomes(
                [(*own[1:5], *own.keys) for own in changes if not own.earlier]
            )
        if plan.entry["kind"] == "learn":
            return learned
        merged = list(of_model)
        for place, result in zip(places, found, strict=True):
            if result["result"] != refusals.UNKNOWN or not merged[place]:
                merged[place] = merged[place] | result
        return merged

    def _decide(self, asks: list[tuple[Plan, Any]]) -> list[Any]:
        """Answer and record the rows of several requests at once, or if one is faulty, of each."""
        if not asks:
            return []
        try:
            replies = self._answer(asks)
        except FieldError as error:
            if len(asks) > 1:
                return [self._decide([own])[0] for own in asks]
            error.item = asks[0][0].entry["sorted"].places[error.item or 0]
            return [error]
        found, start = [], 0
        for plan, _ in asks:
            own = plan.entry["sorted"]
            found.append([replies[start + n] if isinstance(n, int) else n for n in own.replies])
            start += len(own.new)
        return found

    def _answer(self, asks: list[tuple[Plan, Any]]) -> list[Answer]:
        rows, replies, now = list[Any](), list[Answer](), asks[-1][0].results.entry["now"]
        for plan, answered in asks:
            if isinstance(answered, InputError):
                raise FieldError("x", answered, item=getattr(answered, "item", None))
            rows += self._rows_of(plan, now)
            replies += answered or ()
        if not rows:
            return []
        if not self.serving.learns:
            replies = self._by_card(rows, now)
        if self.monitor is None or self.monitor.feed is not self._feed:
            seconds = self.recipe.scale.seconds
            self._feed.see_rows(len(rows), seconds(rows[0]["at"]), seconds(rows[-1]["at"]))
        self._feed.row_came = wall = self._clock()
        decisions.record(self.store.sql, rows, replies, self.serving.number, self.store.terms, wall)
        self.store.see(rows)
        return replies

    def _rows_of(self, plan: Plan, now: Any) -> Iterator[dict[str, Any]]:
        found = plan.entry["sorted"]
        for row, item in zip(plan.results.entry["rows"], found.new, strict=True):
            own = {**row, "raw": item["x"], "at": row.get("stated", row.get("time", now))}
            if twin := found.in_the_past and found.in_the_past.get(str(item["id"])):
                own |= {"twin": True} if twin[0] == own["at"] or not twin[1] else {}
            yield own | {"cells": own["raw"], "asked_at": own["at"], "in_past": "twin" in own}

    def _by_card(self, rows: list[Any], now: Any) -> list[Answer]:
        recipe, asked = self.answers.recipe, rows
        if self._model:  # The rows have the model's features, and the card may need others.
            needed, gaps = set(self.answers.rules().features()), dict.fromkeys(self.recipe.counted)
            made = (
                {n: own for n, own in row["x"].items() if n in self.recipe.derived} for row in rows
            )
            asked = [
                row | {"x": recipe.apply(gaps | own | row["raw"], needed)}
                for row, own in zip(rows, made, strict=True)
            ]
        try:
            if self._history:
                self._history.count(rows)
            replies = reply(self.answers, self.monitor, asked, now)
        except InputError:
            if self._history:
                for row in rows:
                    self._history.forget(row["keys"])
            raise
        for own in replies:
            own["version"] = self.serving.version
        return replies
