"""How well a served model has done on its latest labels, beside baselines that know no feature."""

import math
import statistics
from collections import deque
from typing import Any

import numpy as np
from scipy.stats import rankdata

from streamrules.core.training.targets import as_target
from streamrules.core.vocabulary import Meanings
from streamrules.serving.answering import Answer
from streamrules.values import Label

WINDOW = 1000
_EVERY = 250
_MOST_POINTS = 200
_STRAY_SHARE = 0.1
_LEAST_PROBABILITY = 1e-15


class Performance:
    """Keeps the latest outcomes, each with what was said when its row was asked.

    A forecast is the prediction, the probabilities or the interval, and the two baselines' guesses.
    For a row that was asked when few labels had come, the baselines guess as its label arrives.
    """

    def __init__(self, numeric: bool, saved: dict[str, Any]) -> None:
        self._numeric = numeric
        self._outcomes: deque[Any] = deque(saved.get("outcomes", ()), WINDOW)
        self._classes, self._counts = Meanings(saved.get("classes", ())), saved.get("counts", [])
        self._guesses: list[Any] = saved.get("guesses", [None, None])
        self.history: list[dict[str, float]] = saved.get("history", [])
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
        }

    def forecast(self, answer: Answer) -> list[Any]:
        guesses = self._guesses if self.labels >= _EVERY else (None, None)
        if self._numeric:
            return [answer["prediction"], answer["interval"], *guesses]
        said, shares = answer["prediction"], answer["probabilities"]
        if shares and said not in shares:  # Costs may decide on something that is no class.
            said = max(shares, key=shares.get)
        return [said, list(shares.items()), *guesses]

    def add(self, forecast: Any, label: Label) -> None:
        self.labels += 1
        if self._numeric:
            label, mean = as_target(label), self._guesses[0] or 0.0
            usual = mean + label / self.labels - mean / self.labels
        else:
            code = self._classes.add(label)
            self._counts += [0] * (code == len(self._counts))
            self._counts[code] += 1
            usual = self._classes.by_code[self._counts.index(max(self._counts))]
        if forecast and forecast[0] is not None and self.labels > 1:
            guesses = self._guesses if forecast[2] is None else forecast[2:]
            self._outcomes.append([label, *forecast[:2], *guesses])
        self._guesses = [usual, label]
        if self.labels % self._stride == 0 and len(self._outcomes) >= _EVERY:
            self.history.append({"labels": self.labels, **self.measures()})
            if len(self.history) >= _MOST_POINTS:
                self.history, self._stride = self.history[1::2], 2 * self._stride

    @property
    def positive(self) -> Label:
        """The rarer of two classes, or None. A few stray labels make no third."""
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

    def usual(self, measure: str) -> float:
        """Return the median of a measure before the latest window, or NaN if that is too short."""
        earlier = [
            p[measure] for p in self.history if measure in p and p["labels"] <= self.labels - WINDOW
        ]
        return statistics.median(earlier) if len(earlier) > 3 else math.nan

    def _errors(self) -> dict[str, Any]:
        truths, own, ends, means, latest = zip(*self._outcomes, strict=True)
        errors = np.array([own, means, latest], float) - truths
        rmse = np.sqrt((errors**2).mean(axis=1))
        covered = [own[0] <= y <= own[1] for y, own in zip(truths, ends, strict=True) if own]
        return {
            **dict(zip(("rmse", "mean", "no_change"), rmse, strict=True)),
            "mae": abs(errors[0]).mean(),
            "r2": 1 - rmse[0] ** 2 / np.var(truths),
            "coverage": np.mean(covered) if covered else math.nan,
        }

    def _hits(self) -> dict[str, Any]:
        code, shares = self._classes.get, np.zeros((len(self._outcomes), len(self._counts) + 1))
        codes = np.array([[code(y, -1) for y in (o[0], o[1], o[3], o[4])] for o in self._outcomes])
        for line, outcome in zip(shares, self._outcomes, strict=True):
            for label, share in outcome[2]:
                line[code(label, -1)] = share
        truths, rights = codes[:, 0], (codes[:, 1:] == codes[:, :1]).mean(axis=0)
        found = dict(zip(("accuracy", "majority", "no_change"), rights, strict=True))
        given = shares[np.arange(len(truths)), truths].clip(_LEAST_PROBABILITY)
        found["log_loss"] = -np.log(given).mean()
        if (positive := self.positive) is not None:
            hits, own = truths == code(positive), shares[:, code(positive)]
            wins = rankdata(own)[hits].sum() - hits.sum() * (hits.sum() + 1) / 2
            found["auc"] = wins / (hits.sum() * (~hits).sum())
            found |= {"mean_probability": own.mean(), "positive_rate": hits.mean()}
        return found
