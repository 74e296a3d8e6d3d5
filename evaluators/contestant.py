"""One learner's passage through a stream."""

import math
from typing import Any

import numpy as np

from evaluators.batches import Batch
from evaluators.history import History
from evaluators.ordinal import OrdinalScore
from evaluators.tally import Tally
from streamrules.core.arrays import Records
from streamrules.core.block import Answers
from streamrules.core.compiled import Stopwatch
from streamrules.core.learner import RuleLearner
from streamrules.core.routes import Route
from streamrules.core.schema import Vocabulary
from streamrules.core.unwrapping import innermost


class Contestant:
    """Runs a learner, times it, and closes its windows."""

    def __init__(
        self,
        learner: Any,
        tally: Tally,
        clock: Stopwatch,
        ordinal: OrdinalScore | None,
        history: bool,
    ) -> None:
        self._route = Route(learner)
        self._innermost = innermost(learner)
        self._tally = tally
        self._ordinal = ordinal
        self._history = History(learner) if history and _has_rules(learner) else None
        self._clock = clock
        self._seconds = 0.0
        self._seconds_reported = 0.0
        self._row = 0
        self._row_reported = 0
        self._by_block = False

    def take(
        self, asked: Batch, taught: Batch, outcomes: Records, classes: Vocabulary, ends: range
    ) -> Answers:
        """Answer and score a batch. Windows close after each number of its rows in `ends`."""
        marks: list[tuple[float, float]] = []

        def pause() -> None:
            marks.append((self._clock.now(), self._n_rules()))
            if self._history and len(marks) > 1:
                with self._clock.stopped():
                    self._history.at_window_end(self._row + ends[len(marks) - 2])

        started = self._clock.now()
        answers = self._route.run(asked, taught, [0, *ends], pause)
        finished = self._clock.now()
        ready, _ = marks.pop(0)
        self._by_block = self._route.by_block(asked)
        self._tally.begin(outcomes, classes, answers)
        if self._ordinal:
            self._ordinal.begin(asked, outcomes["weight"], answers)
        start = 0
        for end, (time, rules) in zip(ends, marks, strict=True):
            self._score(start, end)
            # The batch was encoded all at once; each window bears its share of that.
            spent = time - ready + (ready - started) * end / len(asked)
            self._close_window(self._row + end, self._seconds + spent, rules)
            start = end
        self._score(start, len(asked))
        self._seconds += finished - started
        self._row += len(asked)
        return answers

    def finish(self, waiting: list[Batch]) -> dict[str, Any]:
        """Close the last window, teach the labels still on their way, and sum up."""
        if self._row > self._row_reported:
            self._close_window(self._row, self._seconds, self._n_rules(), short=True)
        started = self._clock.now()
        for batch in waiting:
            self._route.run(batch[:0], batch, (), lambda: None)
        self._seconds += self._clock.now() - started
        rules = self._n_rules()
        summary = self._tally.summary(self._route.has_probabilities)
        if self._ordinal:
            summary["metrics"].update(self._ordinal.overall())
            summary["counts"].lines.update({k: np.array(v) for k, v in self._ordinal.lines.items()})
        return {
            **summary,
            "seconds": self._seconds,
            "rules": None if math.isnan(rules) else int(rules),
            "history": self._history.finish(self._row) if self._history else {},
            "route": "blocks" if self._by_block else "rows",
        }

    def _score(self, start: int, stop: int) -> None:
        self._tally.score(start, stop)
        if self._ordinal:
            self._ordinal.score(start, stop)

    def _close_window(self, row: int, seconds: float, rules: float, short: bool = False) -> None:
        self._tally.close_window(row, rules, seconds - self._seconds_reported, short=short)
        if self._ordinal:
            self._ordinal.close_window()
        self._row_reported, self._seconds_reported = row, seconds

    def _n_rules(self) -> float:
        count = getattr(self._innermost, "n_rules", None)
        return math.nan if count is None else float(count)


def _has_rules(learner: Any) -> bool:
    return issubclass(type(getattr(learner, "_wrapped_model", learner)), RuleLearner) and hasattr(
        learner, "rules"
    )
