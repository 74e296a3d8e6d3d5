"""Watching what is served: its rows, its answers, its outcomes and its rules."""

import dataclasses
import functools
import logging
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from streamrules.data.block import Block
from streamrules.data.values import Label
from streamrules.measures import without_nan
from streamrules.measures.stability import NUMBERS, WINDOW
from streamrules.rules import RuleSet
from streamrules.serving.answering import Answer, Answerer
from streamrules.serving.clock import DAY
from streamrules.serving.watching import alerts
from streamrules.serving.watching.alerts import Alert
from streamrules.serving.watching.inputs import Inputs
from streamrules.serving.watching.performance import Assessment, Performance

_LONG_WEEKEND, _FIRST_WAIT = 4 * DAY, 30 * DAY
_LEAST_MISSED = 10
_USUAL_RATE = 0.1


@dataclass
class Feed:
    """Times are in seconds on the rows' own clock. Those that end in `came` are real times."""

    first_row: float | None = None
    last_row: float | None = None
    last_outcome: float | None = None
    row_came: float | None = None
    outcome_came: float | None = None
    rows: int = 0
    received: int = 0
    rows_since: int = 0  # the last outcome
    longest_gap: float = 0.0

    def see_rows(self, count: int, first: float, last: float) -> None:
        self.first_row = first if self.first_row is None else self.first_row
        self.last_row, self.rows, self.rows_since = last, self.rows + count, self.rows_since + count

    def see_outcomes(self, count: int, now: float) -> None:
        if self.last_outcome is not None:
            self.longest_gap = max(self.longest_gap, now - self.last_outcome)
        self.last_outcome, self.received, self.rows_since = now, self.received + count, 0

    def silence(self, now: float, delay: float, assumes: bool, rate: float | None) -> float | None:
        """Return for how long no outcome has come, if that is too long.

        With `assumes`, only the rarer class is reported, at about this `rate`.
        """
        since = self.first_row if self.last_outcome is None else self.last_outcome
        if since is None:
            return None
        patience = max(
            2 * self.longest_gap, min(delay, _LONG_WEEKEND) if assumes else _LONG_WEEKEND
        )
        if self.last_outcome is None:
            patience = delay if assumes else delay + _LONG_WEEKEND if delay else _FIRST_WAIT
            share = (rate or _USUAL_RATE) if assumes else 1.0
        else:
            share = self.received / max(self.rows - self.rows_since, 1)
        is_silent = now - since > patience and self.rows_since * min(share, 1) >= _LEAST_MISSED
        return now - since if is_silent else None


log = logging.getLogger("streamrules")
_CHANGES_KEPT = 30
_OF_OUTCOMES = ("calibration", "stale")
_OF_THE_ENGINE = ("clock", "full", "silent")


class Monitor:
    """Keeps the figures of one version, and the alerts that follow from them."""

    def __init__(self, answers: Answerer, saved: dict[str, Any]) -> None:
        self._answers, self._frozen = answers, answers.learner is None
        self.inputs = Inputs(answers, saved)
        self.performance = Performance(
            answers.numeric, answers.recipe.positive, saved.get("performance", {})
        )
        # Until the engine has started and can say, its alerts stand.
        self.other_alerts: Callable[[], Iterable[Alert]] = lambda: self._standing(_OF_THE_ENGINE)
        self.scale = answers.recipe.scale
        self._n_classes, self._came_trained = len(answers.classes), len(answers.classes) > 1
        self._new_classes: dict[Label, int] = dict(saved.get("new_classes", ()))
        self._rules: RuleSet | None = None
        self._assessed: Assessment | None = None
        self.restore(saved)

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `watched` returned."""
        self.inputs.restore(saved)
        self.feed = Feed(**saved.get("feed", {"rows": saved.get("asked", 0)}))
        self.alerts = [Alert(*own) for own in saved.get("alerts", ())]
        self.changes: deque[list[Any]] = deque(saved.get("changes", ()), _CHANGES_KEPT)
        self.performance.is_stale = any(own.kind == "stale" for own in self.alerts)

    def watched(self) -> dict[str, Any]:
        """Return the part of its state that a journal's entries would not bring back."""
        own = {"feed": dataclasses.asdict(self.feed), "alerts": list(map(list, self.alerts))}
        return {**self.inputs.to_saved(), **own, "changes": list(self.changes)}

    def to_saved(self) -> dict[str, Any]:
        new_classes, performance = list(self._new_classes.items()), self.performance.to_saved()
        return {**self.watched(), "performance": performance, "new_classes": new_classes}

    def see(self, rows: list[Any], block: Block | None, answers: list[Answer], now: Any) -> None:
        """Take in answered rows, which may have been gathered into a block."""
        seconds, key = self.scale.seconds, next(iter(self._answers.classes), None)
        first, last = (seconds(row.get("time", now)) for row in (rows[0], rows[-1]))
        self.feed.see_rows(len(rows), first, last)
        if self._answers.numeric:
            scores = [own["prediction"] for own in answers]
        else:
            scores = [own["probabilities"].get(key) for own in answers]
        if block is not None:
            self.inputs.see_many(block.columns, scores, first, last)
        elif not sum(
            self.inputs.see_one(row["x"], score, seconds(row.get("time", now)))
            for row, score in zip(rows, scores, strict=True)
        ):
            return
        self.review()

    def see_outcome(self, forecast: Any, label: Label, key: str | None, time: Any) -> None:
        """Score a label that the model has just learned, and note it if it is a new class."""
        self.performance.add(forecast, label, key, time)
        if self.performance.labels % (WINDOW // 4) == 0:
            self.review(self.performance.assess())
        self._assessed = None
        if (n_classes := len(self._answers.classes)) > self._n_classes:
            self._n_classes = n_classes
            # A model that starts empty must meet its classes first.
            if n_classes > 2 and (self._came_trained or self.performance.labels > WINDOW):
                self._new_classes[label] = self.performance.labels

    def correct(self, key: str, label: Label) -> None:
        self.performance.correct(key, label)
        self._assessed = None

    def see_rules(self, rules: RuleSet) -> None:
        if self._rules is not None:
            time = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
            found = rules.changes_since(self._rules).head(_CHANGES_KEPT // 3)
            seen = [own[1:] for own in list(self.changes)[-len(found) :]]
            pairs = map(list, zip(found["change"], found["rule"], strict=True))
            self.changes.extend([time, *own] for own in pairs if own not in seen)
        self._rules = rules

    def assessment(self) -> Assessment:
        """Return that of the labels which the model has learned."""
        self._assessed = self._assessed or self.performance.assess()
        return self._assessed

    def stability(self) -> dict[str, dict[str, Any]]:
        figures = {**self.inputs.features.figures(), **self.inputs.score.figures()}
        return {
            str(name): without_nan(dict(zip(NUMBERS, own, strict=False)))
            for name, own in figures.items()
        }

    def review(self, assessment: Assessment | None = None) -> None:
        """Bring the alerts up to date, and log those that have come or gone.

        Those about outcomes stay as they are without an assessment, or while the feed is silent.
        """
        before, inputs, recipe = (
            {own[:2]: own.text for own in self.alerts},
            self.inputs,
            self._answers.recipe,
        )
        rules = functools.cache(self._answers.rules)
        found = list(alerts.of_features(inputs, recipe, rules, before))
        # The first rows are no reference for a card that knows its own, nor for a moving score.
        for own in (
            inputs.score.figures().values() if self._frozen and not inputs.was_fitted else ()
        ):
            found += alerts.of_score(own, inputs.score.rows)
        others = list(self.other_alerts())
        window = assessment and assessment.window
        if assessment and window and all(own.kind != "silent" for own in others):
            found += alerts.of_outcomes(window, assessment.usual, recipe.time is not None, before)
        else:
            found += self._standing(_OF_OUTCOMES)
        found += [*alerts.of_new_classes(self._new_classes, self.performance.labels), *others]
        now = {own[:2]: own.text for own in found}
        for key in now.keys() - before.keys():
            log.warning("alert: %s", _printable(now[key]))
        for key in before.keys() - now.keys():
            log.info("this alert has ended: %s", _printable(" ".join(map(str, key)).strip()))
        self.alerts, self.performance.is_stale = found, ("stale", "") in now

    def _standing(self, kinds: tuple[str, ...]) -> list[Alert]:
        return [own for own in self.alerts if own.kind in kinds]


def _printable(text: str) -> str:
    """A feature's name comes from a caller, and must not start a line of the log."""
    return text if text.isprintable() else repr(text)
