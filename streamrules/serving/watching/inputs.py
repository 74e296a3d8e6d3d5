"""How the latest rows differ from those that a model was fitted to.

Many features rise and fall with the hour and the weekday, so beside the last 1,000 rows there is a
second window, of a whole week.
"""

import dataclasses
from typing import Any

import numpy as np

from streamrules.base.protocols import KeepsCard, offers
from streamrules.data.block import columns_of
from streamrules.data.values import Row
from streamrules.measures.stability import (
    MOST_FEATURES,
    WINDOW,
    Figures,
    Part,
    Reference,
    Stability,
    kinds_of,
)
from streamrules.serving.answering import Answerer
from streamrules.serving.clock import DAY, WEEK

SCORE = "(score)"
_ROWS_PER_PART, _SECONDS_PER_PART = 250, DAY // 4
_LEAST_FITTED = 250


class Inputs:
    """Follows a model's own features, and its score. Times are in seconds."""

    def __init__(self, answers: Answerer, saved: dict[str, Any]) -> None:
        self._answers, fitted = answers, _references(answers)
        self._used = set(answers.rules().features()) if answers.learner is None else None
        self.was_fitted = saved.get("was_fitted", bool(fitted))
        self.features, self.score = Stability(fitted), Stability()
        self.restore(saved)

    def restore(self, saved: dict[str, Any]) -> None:
        for key, stability in (("features", self.features), ("score", self.score)):
            references = {name: Reference(**own) for name, own in saved.get(key, ())}
            stability.references = references or stability.references
            stability.parts.clear()
            stability.parts.extend(map(_opened, saved.get(f"latest_{key}", ())))
            stability.rows = sum(n_rows for n_rows, _ in stability.parts)
        self._week = [(start, _opened(own)) for start, own in saved.get("week", ())]
        self._start, self._end = saved.get("start", 0.0), saved.get("end", 0.0)
        self._rows: list[Row] = list(saved.get("rows", ()))
        self._scores: list[Any] = list(saved.get("scores", ()))

    def to_saved(self) -> dict[str, Any]:
        saved: dict[str, Any] = {"was_fitted": self.was_fitted, "start": self._start}
        for key, stability in (("features", self.features), ("score", self.score)):
            saved[key] = [[n, dataclasses.asdict(own)] for n, own in stability.references.items()]
            saved[f"latest_{key}"] = list(map(_saved, stability.parts))
        saved["week"] = [[start, _saved(own)] for start, own in self._week]
        rows = [{n: own for n, own in x.items() if self._is_own(n)} for x in self._rows]
        return saved | {"rows": rows, "scores": self._scores, "end": self._end}

    def see_one(self, x: Row, score: Any, time: float) -> bool:
        """Return whether the figures have changed."""
        self._start = self._start if self._rows else time
        self._rows.append(x)
        self._scores.append(score)
        if is_whole := len(self._rows) >= _ROWS_PER_PART or time - self._start > _SECONDS_PER_PART:
            self.see_many(columns_of(self._rows), self._scores, self._start, time)
            self._rows, self._scores = [], []
        return is_whole

    def see_many(self, columns: Any, scores: list[Any], start: float, end: float) -> None:
        learner = self._answers.learner
        columns = {name: own for name, own in columns.items() if self._is_own(name)}
        parts = self.features.observe(
            columns, len(scores), kinds_of(learner.schema) if learner else {}
        )
        for number, part in enumerate(parts):
            self._add_to_week(start + (end - start) * number / len(parts), part)
        self._end, week = end, self._week
        while week[1:] and week[1][0] <= end - WEEK and sum(n for _, (n, _) in week[1:]) >= WINDOW:
            del week[0]
        numbers = np.array(scores, float)
        numbers = numbers[np.isfinite(numbers)]
        self.score.observe({SCORE: numbers}, len(numbers), {})

    @property
    def spans_week(self) -> bool:
        return bool(self._week) and self._week[0][0] <= self._end - WEEK

    def of_week(self) -> dict[Any, Figures]:
        """Return the figures of the last week, or of more if it had few rows."""
        totals = _sum([part for _, part in self._week])[1] if self.spans_week else {}
        return {name: self.features.references[name].figures(own) for name, own in totals.items()}

    def _is_own(self, name: Any) -> bool:
        if self._used is not None:
            return name in self._used
        known = self._answers.learner.schema.names
        return name in known or not known  # A new model has no features before its first label.

    def _add_to_week(self, start: float, part: Part) -> None:
        week = self._week
        if week and start < week[-1][0] - WEEK:  # Time has gone back.
            week.clear()
        if week and start - week[-1][0] < _SECONDS_PER_PART:
            week[-1] = week[-1][0], _sum([week[-1][1], part])
        else:
            week.append((start, part))


def _references(answers: Answerer) -> dict[Any, Reference]:
    learner = answers.learner
    if offers(learner, KeepsCard):
        population, numeric = learner.population(), learner.schema.numeric_names()
    else:
        population, numeric = (card := answers.rules()).population, card.numeric_features()
    if not population or population.rows < _LEAST_FITTED:
        return {}
    spreads = population.spreads[:MOST_FEATURES]
    return {own.feature: Reference.of_spread(own, own.feature in numeric) for own in spreads}


def _sum(parts: list[Part]) -> Part:
    totals: dict[Any, Any] = {}
    for _, counts in parts:
        for name, own in counts.items():
            totals[name] = totals.get(name, 0) + own
    return sum(n_rows for n_rows, _ in parts), totals


def _saved(part: Part) -> list[Any]:
    return [part[0], [[name, own.astype(int).tolist()] for name, own in part[1].items()]]


def _opened(saved: list[Any]) -> Part:
    return saved[0], {name: np.array(own, float) for name, own in saved[1]}
