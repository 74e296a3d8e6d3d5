"""Judging a card by its outcomes, for the evidence and the service alike: whether, and since when.

Each limit lies several deviations beyond what chance does, so a card that holds raises nothing.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from streamrules.data.times import TimeScale
from streamrules.data.values import Label, format_measure
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.slips import DAY
from streamrules.measures import formulas
from streamrules.measures.findings import Rates
from streamrules.measures.scored import Estimate, Scored, stretches_of

LEAST_JUDGED = 250
_DEVIATIONS = 5.0
_RATE_TOLERANCE = 0.35
DOUBLED_ODDS = math.log(2) / _RATE_TOLERANCE
_BIAS = 0.25
"""How far a mean prediction may be off, in deviations of the truth."""
_LEAST_AUC = 0.57
_WORSE = 0.5
"""By what share the errors of a number must grow."""


class Window(NamedTuple):
    """Settled outcomes beside their forecasts, as in `Scored`. Times are seconds, and in order."""

    times: Floats
    outcomes: Floats
    forecasts: Floats
    numeric: bool
    positive: Label
    spans_week: bool = False

    def rows(self, rows: slice | Ints) -> "Window":
        """Return some of its rows."""
        return Window(self.times[rows], self.outcomes[rows], self.forecasts[rows], *self[3:5])

    def scored(self) -> Scored:
        """Return the rows in stretches of whole days, if there are enough of those."""
        stretches = stretches_of(self.times // DAY, self.times)
        return Scored(self.outcomes, self.forecasts, np.ones(len(self.times)), stretches)

    def estimates(self) -> dict[str, Estimate]:
        """Return the measures that matter most, the chief one first."""
        scored = self.scored()
        if self.numeric:
            return scored.error_measures()
        if self.positive is None:
            return {"accuracy": scored.mean(self.outcomes)}
        ranking = scored.ranking_measures()
        likelihoods = np.where(self.outcomes > 0, self.forecasts, 1 - self.forecasts)
        return {
            "auc": ranking["auc"],
            "log_loss": scored.mean(formulas.log_losses(likelihoods)),
            "mean_probability": ranking["mean_probability"],
            "positive_rate": ranking["positive_rate"],
        }

    def values(self) -> dict[str, float]:
        """Return the values of those `estimates` that are defined."""
        return defined({name: estimate.value for name, estimate in self.estimates().items()})

    def point(self) -> dict[str, float]:
        """Return its `time`, and its measures with the ends of their intervals, for a curve."""
        point, scored = {"time": float(self.times[len(self.times) // 2])}, self.scored()
        for name, estimate in self.estimates().items():
            low, high = scored.interval(name, estimate)
            point |= {name: estimate.value, f"{name}_low": low, f"{name}_high": high}
        return defined(point)

    def promised(self) -> dict[str, float]:
        """Return what the chief measure would be if the forecast chances were true."""
        if self.numeric:
            return {}
        if self.positive is None:
            return {"accuracy": float(self.forecasts.mean())}
        return defined({"auc": formulas.auc(self.forecasts, self.forecasts)})


def defined(measures: Mapping[str, float]) -> dict[str, float]:
    """Leave out the measures that are NaN or infinite."""
    return {name: value for name, value in measures.items() if math.isfinite(value)}


class Lapse(NamedTuple):
    """How some rows fall short, in words, and that as a multiple of the limit."""

    words: str
    size: float


def miscalibration(window: Window, outcome: str, factor: float = 1.0) -> Lapse | None:
    """Say how the forecasts of an `outcome` are off, if they clearly are.

    Each limit is multiplied by `factor`.
    """
    rates = Rates(float(window.forecasts.mean()), float(window.outcomes.mean()))
    if window.numeric:
        gap = window.scored().mean(window.forecasts - window.outcomes)
        least = _BIAS * float(window.outcomes.std())
        if not abs(gap.value) > factor * max(gap.margin(0.99), least) > 0:
            return None
        words = "it predicts {} on average, and the truth is {}".format(*map(format_measure, rates))
        return Lapse(words, abs(gap.value) / (least or abs(gap.value)))
    if window.positive is None:
        return None
    if_independent = _DEVIATIONS * math.sqrt(max(*rates, 0.005) / len(window.times))
    by_stretch = window.scored().mean(window.forecasts - window.outcomes).margin(0.99)
    margin = max(if_independent, by_stretch)
    if not rates.are_apart(factor * margin, factor * _RATE_TOLERANCE):
        return None
    predicted, true = rates.written()
    words = f"it gives {outcome} a mean chance of {predicted}, and {true} come true"
    return Lapse(words, size_of(rates))


def size_of(rates: Rates) -> float:
    """Return the gap between two rates in log odds, as a multiple of the least that is told."""
    return float(abs(np.diff(special.logit(np.clip(rates, 1e-4, 1 - 1e-4)))[0]) / _RATE_TOLERANCE)


def staleness(window: Window, usual: Mapping[str, float], factor: float = 1.0) -> Lapse | None:
    """Say how the chief measure has fallen below the `usual` one, if it clearly has.

    Each limit is multiplied by `factor`.
    """
    now = window.values()
    if window.numeric:
        most, names = 1 + _WORSE * factor, usual.keys() & {"rmse", "mae"}
        # Errors grow with the target's own spread, in a storm say, though the ranking holds.
        has_skill = now.get("r2", 0) > max(usual.get("r2", 0), 0) / 2
        has_grown = "rmse" in names and all(now.get(n, 0) > most * usual[n] for n in names)
        if has_skill or not has_grown:
            return None
        error, usual_error = format_measure(now["rmse"]), format_measure(usual["rmse"])
        size = now["rmse"] / (usual["rmse"] or 1) / (1 + _WORSE)
        return Lapse(f"its error is {error}, and should be about {usual_error}", size)
    measure = "accuracy" if window.positive is None else "auc"
    if measure not in now or measure not in usual:
        return None
    n_rows, n_positives = len(window.times), window.outcomes.sum()
    by_chance, least = _DEVIATIONS * 0.4 / math.sqrt(n_rows), 0.1
    if measure == "auc":  # A weak card can lose all its skill without losing 0.1.
        by_chance = 3.5 * math.sqrt((1 / n_positives + 1 / (n_rows - n_positives)) / 12)
        least = min(max((usual[measure] - 0.5) * 0.6, 0.05), 0.15)
        if max(usual[measure], now[measure] + factor * by_chance / 2) < _LEAST_AUC:
            return Lapse(f"its AUC is {now[measure]:.2f}, which is hardly better than chance", 1.0)
    if (loss := usual[measure] - now[measure]) <= factor * max(by_chance, least):
        return None
    name = measure.replace("auc", "AUC")
    words = f"its {name} is {now[measure]:.2f}, and should be about {usual[measure]:.2f}"
    return Lapse(words, loss / least)


def onset(errors: Floats) -> int:
    """Return the row from which on some errors lean one way most clearly, or 0 if all do."""
    n_after = np.arange(len(errors), 0, -1)
    return int((errors[::-1].cumsum()[::-1] ** 2 / n_after).argmax())


def rank_errors(window: Window, usual: Mapping[str, float]) -> Floats:
    """Return how much each row falls short of the usual chief measure."""
    outcomes, forecasts = window.outcomes, window.forecasts
    if window.numeric:
        return np.asarray(abs(outcomes - forecasts) - usual.get("mae", 0.8 * usual["rmse"]))
    if window.positive is None:
        return usual["accuracy"] - outcomes
    is_positive, errors = outcomes > 0, np.zeros(len(outcomes))
    for side, sign in ((is_positive, 1), (~is_positive, -1)):
        others, ranked = np.sort(sign * forecasts[~side]), sign * forecasts[side]
        beaten = (others.searchsorted(ranked) + others.searchsorted(ranked, "right")) / 2
        errors[side] = (usual["auc"] - beaten / max(len(others), 1)) / side.mean()
    return errors


class Dated(NamedTuple):
    """A lapse, with the row at which it began."""

    lapse: Lapse
    start: int


def dated(window: Window, errors: Floats, check: Callable[[Window], Lapse | None]) -> Dated | None:
    """Find since when a check fails: from where the errors lean most, or else in the last rows."""
    n_rows = len(window.times)
    for start in (onset(errors), n_rows * 3 // 4, n_rows * 7 // 8):
        start = int(window.times.searchsorted(window.times[start]))
        if n_rows - start >= LEAST_JUDGED and (lapse := check(window.rows(slice(start, None)))):
            return Dated(lapse, start)
    return None


def time_in_words(seconds: float, last: float, scale: TimeScale | None) -> str:
    """Word a time as a reader would. Without a `scale`, it is the number of a row."""
    if scale is None:
        return f"row {int(seconds) + 1:,}"
    if not scale.dates:
        return f"the time {format_measure(scale.at(seconds))}"
    written = scale.written(scale.at(seconds))
    return written[:10] if last - seconds > 2 * DAY else written[:16]
