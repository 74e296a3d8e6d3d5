"""How well a served version does on its latest outcomes.

Models and cards are both judged by a `Window` of outcomes. A card's come from its store; see
`store.assessing`. A model that learns keeps its own, in `Performance`.
"""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamrules.data.meaning import as_label, same_value
from streamrules.data.values import Label, format_measure
from streamrules.data.vocabulary import Meanings
from streamrules.measures import formulas, meanings
from streamrules.measures.findings import Finding
from streamrules.measures.outcomes import Window, defined
from streamrules.measures.stability import WINDOW
from streamrules.serving.answering import Answer
from streamrules.serving.clock import DAY, WEEK
from streamrules.streams.targets import as_target

ASSESS_EVERY = 250
"""A model is assessed after each so many labels."""
_MOST_POINTS = 200
_STRAY_SHARE = 0.1
_GUESSES = ("usual", "latest")
Forecast = dict[str, Any]
"""What was said of a row, as it is saved: the `prediction`, its `spread`, which is the pairs of
class and probability or else the interval, and the baselines' `usual` and `latest` labels."""


class Assessment(NamedTuple):
    """All that is known of how well a version does. `usual` is what it is held to."""

    window: Window | None
    measures: dict[str, float]
    usual: dict[str, float]
    usual_from: str  # In words, as the heading of a column.
    history: list[dict[str, float]]
    counts: dict[str, Any]
    longer: Window | None = None  # More of the latest outcomes, by which a lapse is dated.
    findings: Sequence[Finding] = ()  # Those that need the rows' features.

    def table(self) -> pd.DataFrame:
        """Return the measures for the owner's page, beside what is usual."""
        now = {name: value for name, value in self.measures.items() if name in meanings.MEASURES}
        ranges = {}
        if self.window and len(self.window.times) > 1:
            estimates, scored = self.window.estimates(), self.window.scored()
            now = {name: estimate.value for name, estimate in estimates.items()}
            now["rows"] = len(self.window.times)
            ranges = {name: scored.interval(name, estimates[name]) for name in estimates}
        columns = {
            "Now": {name: format_measure(value) for name, value in now.items()},
            "95% interval": {name: meanings.interval_text(*ends) for name, ends in ranges.items()},
            self.usual_from: {
                name: format_measure(self.usual[name]) for name in self.usual.keys() - {"rows"}
            },
        }
        return meanings.measures_table(columns, "Meaning")


class Performance:
    """Keeps a learning model's latest outcomes, each with the `Forecast` that its row was given.

    A row that was asked before the baselines had enough labels takes their guesses from the moment
    when its label is learned.
    """

    def __init__(self, numeric: bool, positive: Label, saved: dict[str, Any]) -> None:
        self._numeric = numeric
        self._stated_positive = positive
        self.labels: int = saved.get("labels", 0)
        self._outcomes: deque[Forecast] = deque(saved.get("outcomes", ()), WINDOW)
        self._classes = Meanings(saved.get("classes", ()))
        self._class_counts: list[int] = saved.get("counts", [])
        self._guesses = dict(zip(_GUESSES, saved.get("guesses", [None, None]), strict=True))
        # The measures after every so many labels.
        self.history: list[dict[str, float]] = saved.get("history", [])
        self._history_stride: int = saved.get("stride", ASSESS_EVERY)
        # From so many labels on it has been stale, and its measures do not count as usual.
        self.stale_from: int | None = None
        # Every so many outcomes of the last week, each as a `_window_row` for one positive class.
        self._week: list[list[float]] = saved.get("week", [])
        self._week_stride: int = saved.get("week_stride", 1)
        self._week_positive: Label = saved.get("week_of")

    def to_saved(self) -> dict[str, Any]:
        """Return what the constructor takes up."""
        return {
            "outcomes": list(self._outcomes),
            "classes": self._classes.by_code,
            "counts": self._class_counts,
            "guesses": list(self._guesses.values()),
            "history": self.history,
            "labels": self.labels,
            "stride": self._history_stride,
            "week": self._week,
            "week_stride": self._week_stride,
            "week_of": self._week_positive,
        }

    @property
    def positive(self) -> Label:
        """The recipe's, or the rarer of two classes, or None. A few stray labels make no third."""
        if self._stated_positive is not None:
            label = as_label(self._stated_positive, self._classes)
            return label if label in self._classes else None
        counts = self._class_counts
        commonest_first = sorted(range(len(counts)), key=lambda code: -counts[code])
        strays = sum(counts[code] for code in commonest_first[2:])
        if len(counts) < 2 or strays > _STRAY_SHARE * counts[commonest_first[1]]:
            return None
        return self._classes.by_code[commonest_first[1]]

    def forecast(self, answer: Answer) -> Forecast:
        """Return what must be kept of an answer until its outcome comes."""
        prediction, chances = answer["prediction"], answer.get("probabilities")
        if chances and prediction not in chances:  # Costs may decide on something that is no class.
            prediction = max(chances, key=chances.__getitem__)
        spread = answer["interval"] if chances is None else list(chances.items())
        guesses = self._guesses if self.labels >= ASSESS_EVERY else dict.fromkeys(_GUESSES)
        return {"prediction": prediction, "spread": spread, **guesses}

    def add(
        self, forecast: Forecast | None, label: Label, key: str | None, time: float | None
    ) -> None:
        """Score a label that the model has learned, and teach it to the baselines."""
        self.labels += 1
        label = as_target(label) if self._numeric else label
        usual_label = self._count(label)
        if forecast and forecast["prediction"] is not None and self.labels > 1:
            guesses = self._guesses if forecast["usual"] is None else {}
            self._outcomes.append({"label": label, **forecast, **guesses, "id": key, "time": time})
            if time is not None and self.labels % self._week_stride == 0:
                self._add_to_week(time)
        self._guesses = {"usual": usual_label, "latest": label}
        if self.labels % self._history_stride == 0 and len(self._outcomes) >= ASSESS_EVERY:
            window = self._latest_window()
            measures = window.point() | self._measures(window)
            is_stale = self.stale_from is not None and self.labels > self.stale_from
            self.history.append({"labels": self.labels, **measures, "stale": is_stale})
            if len(self.history) >= _MOST_POINTS:
                self.history = self.history[1::2]
                self._history_stride *= 2

    def correct(self, key: str, label: Label) -> None:
        """Change the label of the latest row with this id, if that is still kept."""
        for outcome in reversed(self._outcomes):
            if outcome.get("id") == key:
                numeric = self._numeric
                outcome["label"] = as_target(label) if numeric else as_label(label, self._classes)
                return

    def assess(self) -> Assessment:
        """Measure the latest outcomes. Alerts go by a whole week of them, if there is one."""
        latest, week = self._latest_window(), self._week
        if self.labels < 2 * WINDOW:  # A new model may err.
            judged = None
        elif len(week) >= WINDOW and week[-1][0] - week[0][0] >= WEEK - DAY:
            judged = self._window_of(week)._replace(spans_week=True)
        else:
            judged = latest if len(self._outcomes) >= WINDOW else None
        names = ("auc", "accuracy", "log_loss", "rmse", "mae")
        usual = defined({name: self._usual(name) for name in names})
        return Assessment(judged, self._measures(latest), usual, "Usually", self.history, {})

    def _count(self, label: Label) -> Label:
        """Count a new label, and return the mean or the commonest one so far."""
        if self._numeric:
            mean = self._guesses["usual"] or 0.0
            return mean + label / self.labels - mean / self.labels
        code, counts = self._classes.add(label), self._class_counts
        if code == len(counts):
            counts.append(0)
        counts[code] += 1
        return self._classes.by_code[counts.index(max(counts))]

    def _usual(self, measure: str) -> float:
        """Return the median of a measure before the latest window, or NaN if that is too short."""
        earlier = (point for point in self.history if point["labels"] <= self.labels - WINDOW)
        sound = [point[measure] for point in earlier if measure in point and not point.get("stale")]
        return statistics.median(sound) if len(sound) > 3 else math.nan

    def _window_row(self, outcome: Forecast, positive: Label) -> list[float]:
        """Return an outcome's time, and what happened and was forecast, as a `Window` has them."""
        time = outcome.get("time") or 0.0
        if self._numeric:
            return [time, outcome["label"], outcome["prediction"]]
        asked = outcome["prediction"] if positive is None else positive
        return [time, float(same_value(outcome["label"], asked)), _chance_of(asked, outcome)]

    def _add_to_week(self, time: float) -> None:
        if (positive := self.positive) != self._week_positive:
            self._week, self._week_positive = [], positive
        self._week.append(self._window_row(self._outcomes[-1], positive))
        if len(self._week) % ASSESS_EVERY:
            return
        n_recent = sum(when > time - WEEK for when, _, _ in self._week)
        self._week = self._week[-max(n_recent + 1, WINDOW) :]
        if n_recent >= 3 * WINDOW:
            self._week = self._week[::2]
            self._week_stride *= 2
        elif n_recent < WINDOW / 2:
            self._week_stride = max(self._week_stride // 2, 1)

    def _latest_window(self) -> Window:
        positive = self.positive
        return self._window_of([self._window_row(outcome, positive) for outcome in self._outcomes])

    def _window_of(self, rows: list[list[float]]) -> Window:
        table = np.array(rows, float).reshape(-1, 3)
        times, outcomes, forecasts = table[table[:, 0].argsort(kind="stable")].T
        return Window(times, outcomes, forecasts, self._numeric, self.positive)

    def _measures(self, latest: Window) -> dict[str, float]:
        """Return the defined measures of the latest outcomes, and those of the baselines."""
        if not self._outcomes:
            return {}
        names = ("label", "prediction", *_GUESSES)
        columns = [[outcome[name] for outcome in self._outcomes] for name in names]
        measures = self._errors(columns) if self._numeric else self._hits(columns, latest)
        return defined({"rows": len(self._outcomes), **measures})

    def _errors(self, columns: list[list[Label]]) -> dict[str, float]:
        targets, predictions, mean, latest = np.array(columns, float)
        intervals = np.array([each["spread"] or (None, None) for each in self._outcomes], float)
        guesses = {formulas.MODEL: predictions, "mean": mean, "no_change": latest}
        parts = formulas.error_parts(targets, guesses, targets[0], intervals)
        with np.errstate(all="ignore"):
            sums = {name: part.sum(keepdims=True) for name, part in parts.items()}
        return formulas.as_floats(formulas.errors_beside_baselines(sums))

    def _hits(self, columns: list[list[Label]], latest: Window) -> dict[str, float]:
        """Measure the classes that were predicted, by the model and by the two baselines."""
        truths, *guesses = np.array([[self._classes.get(y, -1) for y in each] for each in columns])
        accuracies = [(guessed == truths).mean() for guessed in guesses]
        measures = dict(zip(("accuracy", "majority", "no_change"), accuracies, strict=True))
        likelihoods = np.array([_chance_of(each["label"], each) for each in self._outcomes])
        measures["log_loss"] = formulas.log_losses(likelihoods).mean()  # Of all the classes.
        return measures | {name: v for name, v in latest.values().items() if name not in measures}


def _chance_of(label: Label, forecast: Forecast) -> float:
    chances: dict[Label, float] = dict(forecast["spread"])
    if label in chances:
        return chances[label]
    return next((chance for each, chance in chances.items() if same_value(each, label)), 0.0)
