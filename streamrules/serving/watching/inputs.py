"""Following the inputs of what is served: their counts in the latest rows, and in the last week."""

import dataclasses
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrules.base.inspection import KeepsCard, offers
from streamrules.data.block import Column, columns_of
from streamrules.data.values import FeatureName, Row
from streamrules.measures import stability
from streamrules.measures.inputs import references_of
from streamrules.measures.stability import WINDOW, BinCounts, Reference, Stability
from streamrules.serving.answering import Answerer
from streamrules.serving.clock import DAY, WEEK

_ROWS_PER_PART, _SECONDS_PER_PART = 100, DAY // 4
_Scores = list[float | None]


class InputWatch:
    """Follows the features that a model uses, and its score. Times are in seconds."""

    def __init__(self, answers: Answerer, saved: dict[str, Any]) -> None:
        self._learner = answers.learner
        self._card_features = set() if self._learner else set(answers.rules().features())
        references = _fitted_references(answers)
        self.was_fitted: bool = saved.get("was_fitted", bool(references))
        self.features = Stability(references, parts_recent=True)
        self.score = Stability()
        self.restore(saved)

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `to_saved` returned."""
        for key, watched in (("features", self.features), ("score", self.score)):
            references = {name: Reference(**fields) for name, fields in saved.get(key, ())}
            watched.references = references or watched.references
            watched.parts = deque(map(_restored_counts, saved.get(f"latest_{key}", ())))
            watched.rows = sum(part.n_rows for part in watched.parts)
        self._week = [(start, _restored_counts(part)) for start, part in saved.get("week", ())]
        self._end: float = saved.get("end", 0.0)  # of the week
        # Single rows wait here until they make a part.
        self._rows: list[Row] = list(saved.get("rows", ()))
        self._scores: _Scores = list(saved.get("scores", ()))
        self._start: float = saved.get("start", 0.0)

    def to_saved(self) -> dict[str, Any]:
        """Return the references, the counts and the waiting rows as JSON."""
        saved: dict[str, Any] = {"was_fitted": self.was_fitted, "start": self._start}
        for key, watched in (("features", self.features), ("score", self.score)):
            references = watched.references.items()
            saved[key] = [[name, dataclasses.asdict(reference)] for name, reference in references]
            saved[f"latest_{key}"] = list(map(_saved_counts, watched.parts))
        saved["week"] = [[start, _saved_counts(part)] for start, part in self._week]
        rows = [{name: x[name] for name in x if self._is_followed(name)} for x in self._rows]
        return saved | {"rows": rows, "scores": self._scores, "end": self._end}

    def see_one(self, x: Row, score: float | None, time: float) -> bool:
        """Take in one row, and return whether the figures have changed."""
        if not self._rows:
            self._start = time
        self._rows.append(x)
        self._scores.append(score)
        if len(self._rows) < _ROWS_PER_PART and time - self._start <= _SECONDS_PER_PART:
            return False
        self.see_many(columns_of(self._rows), self._scores, self._start, time)
        self._rows, self._scores = [], []
        return True

    def see_many(
        self, columns: Mapping[FeatureName, Column], scores: _Scores, start: float, end: float
    ) -> None:
        """Take in rows that came between two times."""
        followed = {name: column for name, column in columns.items() if self._is_followed(name)}
        known = stability.known_categories(self._learner.schema if self._learner else None)
        parts = self.features.observe(followed, len(scores), known)
        for number, part in enumerate(parts):
            self._add_to_week(start + (end - start) * number / len(parts), part)
        self._end = end
        while self._spans_week(rest := self._week[1:]) and sum(p.n_rows for _, p in rest) >= WINDOW:
            self._week = rest
        numbers = np.array(scores, float)
        numbers = numbers[np.isfinite(numbers)]
        self.score.observe({stability.SCORE: numbers}, len(numbers), {})

    def week(self) -> BinCounts | None:
        """Return the counts of the last week, or of more if it had few rows."""
        total = BinCounts.total(part for _, part in self._week)
        return total if self._spans_week(self._week) and total.n_rows >= WINDOW else None

    def _spans_week(self, parts: list[tuple[float, BinCounts]]) -> bool:
        return bool(parts) and parts[0][0] <= self._end - WEEK

    def _is_followed(self, name: FeatureName) -> bool:
        if self._learner is None:
            return name in self._card_features
        known = self._learner.schema.names
        return name in known or not known  # A new model has no features before its first label.

    def _add_to_week(self, start: float, part: BinCounts) -> None:
        week = self._week
        if week and start < week[-1][0] - WEEK:  # Time has gone back.
            week.clear()
        if week and start - week[-1][0] < _SECONDS_PER_PART:
            start, last_part = week.pop()
            part = BinCounts.total([last_part, part])
        week.append((start, part))


def _fitted_references(answers: Answerer) -> dict[FeatureName, Reference]:
    """Return each feature's shares in the rows that a model or a card was fitted to, if known."""
    if not offers(learner := answers.learner, KeepsCard):
        return references_of(answers.rules())
    card = dataclasses.replace(learner.current_card(), population=learner.population())
    return references_of(dataclasses.replace(card, numeric=learner.schema.numeric_names()))


def _saved_counts(part: BinCounts) -> list[Any]:
    pairs = [[name, counts.astype(int).tolist()] for name, counts in part.by_feature.items()]
    return [part.n_rows, pairs]


def _restored_counts(saved: list[Any]) -> BinCounts:
    n_rows, pairs = saved
    return BinCounts(n_rows, {name: np.array(counts, float) for name, counts in pairs})
