"""How well a served model has done on its latest labels, beside baselines that know no feature."""

import math
import statistics
from collections import deque
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamrules.data.meaning import as_label, same
from streamrules.data.values import Label, figure
from streamrules.data.vocabulary import Meanings
from streamrules.jit.arrays import Floats
from streamrules.measures import errors, intervals, meanings
from streamrules.measures.intervals import Estimate
from streamrules.measures.scored import Scored
from streamrules.serving.answering import Answer
from streamrules.serving.clock import DAY, WEEK
from streamrules.streams.targets import as_target

LEAST_JUDGED = 250


class Window(NamedTuple):
    """Rows as in `Scored`, in order of time, which is in seconds."""

    times: Floats
    outcomes: Floats
    forecasts: Floats
    numeric: bool
    positive: Label
    spans_week: bool = False

    def scored(self) -> Scored:
        stretches = intervals.stretches_of(self.times // DAY, self.times)
        return Scored(self.outcomes, self.forecasts, np.ones(len(self.times)), stretches)

    def measures(self) -> dict[str, Estimate]:
        """Return those that matter most, the chief one first."""
        scored = self.scored()
        if self.numeric:
            return scored.measures()
        if self.positive is None:
            return {"accuracy": scored.mean(self.outcomes)}
        chances = np.where(self.outcomes > 0, self.forecasts, 1 - self.forecasts).clip(1e-15)
        return {
            "auc": scored.ranking()["auc"],
            "log_loss": scored.mean(-np.log(chances)),
            "mean_probability": scored.mean(self.forecasts),
            "positive_rate": scored.mean(self.outcomes),
        }

    def promised(self) -> dict[str, float]:
        """Return what the chief measure would be if the forecast chances were true."""
        if self.numeric:
            return {}
        if self.positive is None:
            return {"accuracy": float(self.forecasts.mean())}
        chances, counts = np.unique(self.forecasts, return_counts=True)
        hits, others = counts * chances, counts * (1 - chances)
        pairs = max(hits.sum() * others.sum(), 1e-300)
        return {"auc": float(hits @ (others.cumsum() - others / 2) / pairs)}


class Assessment(NamedTuple):
    """All that is known of how well a version does. `usual` is what it is held to."""

    window: Window | None
    measures: dict[str, float]
    usual: dict[str, float]
    usual_from: str  # In words, as the heading of a column.
    history: list[dict[str, Any]]
    counts: dict[str, Any]

    def table(self) -> pd.DataFrame:
        """Return the measures for the owner's page, beside what is usual."""
        now = {name: value for name, value in self.measures.items() if name in meanings.MEASURES}
        ranges = {}
        if self.window and len(self.window.times) > 1:
            estimates, scored = self.window.measures(), self.window.scored()
            now = {name: estimate.value for name, estimate in estimates.items()}
            now["rows"] = len(self.window.times)
            ranges = {name: scored.interval(name, each) for name, each in estimates.items()}
        columns = {
            "Now": {name: figure(value) for name, value in now.items()},
            "95% interval": {name: meanings.interval_text(*ends) for name, ends in ranges.items()},
            self.usual_from: {name: figure(value) for name, value in self.usual.items()},
        }
        return meanings.measures_table(columns, "Meaning")


WINDOW = 1000
_EVERY = 250
_MOST_POINTS = 200
_STRAY_SHARE = 0.1
_GUESSES = ("usual", "latest")


class Performance:
    """Keeps the latest outcomes, each with what was said when its row was asked.

    A forecast has the `prediction`, its `spread` (the probabilities or the interval), and the
    baselines' `usual` and `latest` labels. Where few labels had come, they guess as the row's does.
    """

    def __init__(self, numeric: bool, positive: Label, saved: dict[str, Any]) -> None:
        self._numeric, self._positive = numeric, positive
        self._outcomes: deque[Any] = deque(saved.get("outcomes", ()), WINDOW)
        self._classes, self._counts = Meanings(saved.get("classes", ())), saved.get("counts", [])
        self._guesses: list[Any] = saved.get("guesses", [None, None])
        self.history: list[dict[str, float]] = saved.get("history", [])
        self._week: list[Any] = saved.get("week", [])  # Every so many outcomes, as `_judged`.
        self._week_stride, self._week_of = saved.get("week_stride", 1), saved.get("week_of")
        self.is_stale = False  # While it is, its figures do not count towards what is usual.
        self.labels, self._stride = saved.get("labels", 0), saved.get("stride", _EVERY)

    def to_saved(self) -> dict[str, Any]:
        own = {
            "outcomes": list(self._outcomes),
            "classes": self._classes.by_code,
            "counts": self._counts,
        }
        return {
            **own,
            "guesses": self._guesses,
            "history": self.history,
            "labels": self.labels,
            "stride": self._stride,
            "week": self._week,
            "week_stride": self._week_stride,
            "week_of": self._week_of,
        }

    def forecast(self, answer: Answer) -> dict[str, Any]:
        said, shares = answer["prediction"], answer.get("probabilities")
        if shares and said not in shares:  # Costs may decide on something that is no class.
            said = max(shares, key=shares.get)
        spread = answer["interval"] if shares is None else list(shares.items())
        guesses = self._named_guesses() if self.labels >= _EVERY else dict.fromkeys(_GUESSES)
        return {"prediction": said, "spread": spread, **guesses}

    def add(self, forecast: Any, label: Label, key: str | None, time: float | None) -> None:
        self.labels += 1
        if self._numeric:
            label, mean = as_target(label), self._guesses[0] or 0.0
            usual = mean + label / self.labels - mean / self.labels
        else:
            code = self._classes.add(label)
            self._counts += [0] * (code == len(self._counts))
            self._counts[code] += 1
            usual = self._classes.by_code[self._counts.index(max(self._counts))]
        if forecast and forecast["prediction"] is not None and self.labels > 1:
            guesses = self._named_guesses() if forecast["usual"] is None else {}
            self._outcomes.append({"label": label, **forecast, **guesses, "id": key, "time": time})
            if time is not None and self.labels % self._week_stride == 0:
                self._add_to_week(time)
        self._guesses = [usual, label]
        if self.labels % self._stride == 0 and len(self._outcomes) >= _EVERY:
            self.history.append({"labels": self.labels, **self.measures(), "stale": self.is_stale})
            if len(self.history) >= _MOST_POINTS:
                self.history, self._stride = self.history[1::2], 2 * self._stride

    def correct(self, key: str, label: Label) -> None:
        for outcome in (own for own in reversed(self._outcomes) if own.get("id") == key):
            outcome["label"] = as_target(label) if self._numeric else as_label(label, self._classes)
            break

    def assess(self) -> Assessment:
        names = ("auc", "accuracy", "log_loss", "rmse", "mae")
        usual = {name: own for name in names if (own := self._usual(name)) == own}
        window = self._window() if self.labels >= 2 * WINDOW else None  # A new model may err.
        return Assessment(window, self.measures(), usual, "Usually", self.history, {})

    @property
    def positive(self) -> Label:
        """The recipe's, or the rarer of two classes, or None. A few stray labels make no third."""
        if self._positive is not None:
            own = as_label(self._positive, self._classes)
            return own if own in self._classes else None
        codes = sorted(range(len(self._counts)), key=lambda code: -self._counts[code])
        strays = sum(self._counts[code] for code in codes[2:])
        if len(codes) < 2 or strays > _STRAY_SHARE * self._counts[codes[1]]:
            return None
        return self._classes.by_code[codes[1]]

    def measures(self) -> dict[str, float]:
        """Return those that are defined."""
        if not self._outcomes:
            return {}
        with np.errstate(all="ignore"):
            found = self._errors() if self._numeric else self._hits()
        found = {"rows": len(self._outcomes), **found}
        return {name: float(value) for name, value in found.items() if math.isfinite(value)}

    def _usual(self, measure: str) -> float:
        """Return the median of a measure before the latest window, or NaN if that is too short."""
        earlier = [
            point[measure]
            for point in self.history
            if measure in point
            and point["labels"] <= self.labels - WINDOW
            and not point.get("stale")
        ]
        return statistics.median(earlier) if len(earlier) > 3 else math.nan

    def _judged(self, outcome: dict[str, Any], positive: Label) -> list[float]:
        """Return an outcome's time, and what happened and was forecast, as a `Window` has them."""
        time, label, said = outcome.get("time") or 0.0, outcome["label"], outcome["prediction"]
        if self._numeric:
            return [time, label, said]
        asked = said if positive is None else positive
        share = next((own for each, own in outcome["spread"] if each == asked), 0.0)
        return [time, float(same(label, asked)), share]

    def _add_to_week(self, time: float) -> None:
        if (positive := self.positive) != self._week_of:
            self._week, self._week_of = [], positive
        self._week.append(self._judged(self._outcomes[-1], positive))
        if len(week := self._week) % _EVERY == 0:
            n_recent = sum(own[0] > time - WEEK for own in week)
            self._week = week[-max(n_recent + 1, WINDOW) :]
            if n_recent >= 3 * WINDOW:
                self._week, self._week_stride = self._week[::2], 2 * self._week_stride
            elif n_recent < WINDOW / 2:
                self._week_stride = max(self._week_stride // 2, 1)

    def _window(self) -> Window | None:
        week, positive = self._week, self.positive
        spans_week = len(week) >= WINDOW and week[-1][0] - week[0][0] >= WEEK - DAY
        rows = week if spans_week else [self._judged(own, positive) for own in self._outcomes]
        if len(rows) < WINDOW:
            return None
        table = np.array(rows, float)
        times, outcomes, forecasts = table[table[:, 0].argsort(kind="stable")].T
        return Window(times, outcomes, forecasts, self._numeric, positive, spans_week)

    def _named_guesses(self) -> dict[str, Any]:
        return dict(zip(_GUESSES, self._guesses, strict=True))

    def _columns(self) -> list[list[Any]]:
        return [
            [own[name] for own in self._outcomes] for name in ("label", "prediction", *_GUESSES)
        ]

    def _errors(self) -> dict[str, Any]:
        truths, *guesses = np.array(self._columns(), float)
        intervals = np.array([own["spread"] or (None, None) for own in self._outcomes], float)
        totals = errors.parts(truths, guesses, intervals, truths[0]).sum(axis=1)
        baselines = {name: errors.of_guess(totals, name)["rmse"] for name in errors.BASELINES}
        return errors.of_learner(totals) | baselines

    def _hits(self) -> dict[str, Any]:
        code, shares = self._classes.get, np.zeros((len(self._outcomes), len(self._counts) + 1))
        truths, *guesses = np.array([[code(y, -1) for y in own] for own in self._columns()])
        for line, outcome in zip(shares, self._outcomes, strict=True):
            for label, share in outcome["spread"]:
                line[code(label, -1)] = share
        rights = [(own == truths).mean() for own in guesses]
        found = dict(zip(("accuracy", "majority", "no_change"), rights, strict=True))
        positive = None if (label := self.positive) is None else code(label)
        rest = np.ones(len(truths)), np.zeros(len(truths), np.int64)
        own = Scored.of_classes(truths, shares, shares.argmax(axis=1), positive, *rest).measures()
        names = ("log_loss", "auc", "mean_probability", "positive_rate")
        return found | {name: own[name].value for name in names if name in own}
