"""Watching a served model: its rows, its answers, its outcomes and its rules."""

import dataclasses
import logging
from collections import deque
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamrules.core.block import Answers, Block, Estimates, columns_of
from streamrules.core.protocols import KeepsCard, offers
from streamrules.measures import without_nan
from streamrules.measures.stability import (
    MOST_FEATURES,
    WINDOW,
    Reference,
    Stability,
    kinds_of,
    scores_of,
)
from streamrules.rules import RuleSet
from streamrules.serving.answering import Answer, Answerer
from streamrules.serving.watching import alerts
from streamrules.serving.watching.performance import Performance
from streamrules.values import Label, Row

log = logging.getLogger("streamrules")
SCORE = "(score)"
_ROWS_PER_PART = 250
_CHANGES_KEPT = 30


class Monitor:
    """Compares the latest rows with those that the model learned, or the first it was asked."""

    def __init__(self, answers: Answerer, saved: dict[str, Any]) -> None:
        card = answers.rules() if answers.learner is None else None
        self._answers, self._frozen = answers, card is not None
        self._used = set(card.features() if card is not None else ())
        self.performance = Performance(
            answers.numeric, answers.recipe.positive, saved.get("performance", {})
        )
        self.asked: int = saved.get("asked", 0)
        self.alerts: list[alerts.Alert] = []
        self.other_alerts: Callable[[], Iterable[alerts.Alert]] = tuple
        self._n_classes, self._came_trained = len(answers.classes), len(answers.classes) > 1
        self._new_classes: dict[Label, int] = dict(saved.get("new_classes", ()))
        self.changes: deque[list[Any]] = deque(saved.get("changes", ()), _CHANGES_KEPT)
        features, score = (
            {n: Reference(**own) for n, own in saved.get(key, ())} for key in ("features", "score")
        )
        self._features, self._score = (
            Stability(features or self._references(card)),
            Stability(score),
        )
        self._rows: list[Row] = []
        self._scores: list[float] = []
        self._rules: RuleSet | None = None
        self._measured: tuple[int, dict[str, float]] = (-1, {})

    def to_saved(self) -> dict[str, Any]:
        references = {
            key: [[name, dataclasses.asdict(own)] for name, own in stability.references.items()]
            for key, stability in (("features", self._features), ("score", self._score))
        }
        return {
            **references,
            "performance": self.performance.to_saved(),
            "asked": self.asked,
            "changes": list(self.changes),
            "new_classes": list(self._new_classes.items()),
        }

    def see_outcome(self, forecast: Any, label: Label) -> None:
        """Score a label that the model has just learned, and note it if it is a new class."""
        self.performance.add(forecast, label)
        if (n_classes := len(self._answers.classes)) > self._n_classes:
            self._n_classes = n_classes
            # A model that starts empty must meet its classes first.
            if n_classes > 2 and (self._came_trained or self.performance.labels > WINDOW):
                self._new_classes[label] = self.performance.labels

    def see_one(self, x: Row, answer: Answer) -> None:
        self.asked += 1
        self._rows.append(x)
        shares = answer.get("probabilities")
        self._scores.append(
            answer["prediction"] if shares is None else next(iter(shares.values()), np.nan)
        )
        if len(self._rows) == _ROWS_PER_PART:
            self._observe(columns_of(self._rows), np.array(self._scores, float))
            self._rows, self._scores = [], []

    def see_many(self, block: Block, found: Answers | Estimates) -> None:
        self.asked += len(block)
        self._observe(block.columns, scores_of(found, next(iter(self._answers.classes), None)))

    def see_rules(self, rules: RuleSet) -> None:
        if self._rules is not None:
            time = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
            found = rules.changes_since(self._rules).head(_CHANGES_KEPT // 3)
            self.changes.extend(
                [time, change, rule]
                for change, rule in zip(found["change"], found["rule"], strict=True)
            )
        self._rules = rules

    def measures(self) -> dict[str, float]:
        if self._measured[0] != self.performance.labels:
            self._measured = self.performance.labels, self.performance.measures()
        return self._measured[1]

    def stability(self) -> dict[str, dict[str, Any]]:
        figures = {**self._features.figures(), **self._score.figures()}
        return {str(name): without_nan(own._asdict()) for name, own in figures.items()}

    def review(self, measure: bool = True) -> None:
        """Bring the alerts up to date, and log those that have come or gone."""
        found = list(alerts.of_features(self._features.figures(), self._features.rows))
        # A model that learns moves its own score, so there that is no fault.
        for figures in self._score.figures().values() if self._frozen else ():
            found += alerts.of_score(figures, self._score.rows)
        found += alerts.of_performance(
            self.performance, self.measures() if measure else self._measured[1]
        )
        found += alerts.of_new_classes(self._new_classes, self.performance.labels)
        found += self.other_alerts()
        before, now = ({own[:2]: own.text for own in each} for each in (self.alerts, found))
        for key in now.keys() - before.keys():
            log.warning("alert: %s", _printable(now[key]))
        for key in before.keys() - now.keys():
            log.info("no longer so: %s", _printable(before[key]))
        self.alerts = found

    def _observe(self, columns: Any, scores: Any) -> None:
        learner = self._answers.learner
        kinds = kinds_of(learner.schema) if learner else {}
        if self._frozen:
            columns = {name: columns[name] for name in columns if name in self._used}
        self._features.observe(columns, len(scores), kinds)
        scores = scores[np.isfinite(scores)]
        self._score.observe({SCORE: scores}, len(scores), {})
        self.review(measure=False)

    def _references(self, card: RuleSet | None) -> dict[Any, Reference]:
        learner: Any = self._answers.learner
        population = None if card is None else card.population
        if offers(learner, KeepsCard):
            population = learner.population()
        if not population or population.rows < WINDOW:
            return {}
        numeric = card.numeric_features() if card is not None else learner.schema.numeric_names()
        spreads = population.spreads[:MOST_FEATURES]
        return {own.feature: Reference.of_spread(own, own.feature in numeric) for own in spreads}


def _printable(text: str) -> str:
    """A feature's name comes from a caller, and must not start a line of the log."""
    return text if text.isprintable() else repr(text)
