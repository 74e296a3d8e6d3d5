"""Following a model's inputs, and deciding what its owner must be told, in plain words.

Each limit lies several deviations beyond what chance does, so a steady stream raises nothing. An
alert that stands has an easier limit, so that it does not come and go.
"""

import dataclasses
import functools
import math
import re
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import numpy as np

from streamrules.base.inspection import KeepsCard, offers
from streamrules.data import times
from streamrules.data.block import Column, columns_of
from streamrules.data.values import FeatureName, Label, Row, format_measure
from streamrules.errors import listing
from streamrules.logs.recipe import Recipe, running_counts
from streamrules.measures import stability
from streamrules.measures.findings import Finding, Rates, ShiftLimits
from streamrules.measures.stability import SHIFTED, WINDOW, BinCounts, Figures, Reference, Stability
from streamrules.rules import RuleSet
from streamrules.rules.card import phrases
from streamrules.serving.answering import Answerer
from streamrules.serving.clock import DAY, WEEK
from streamrules.serving.watching.performance import LEAST_JUDGED, Window

_ROWS_PER_PART, _SECONDS_PER_PART = 250, DAY // 4
_LEAST_FITTED = 250
_DEVIATIONS = 5.0
_WORSE = 0.5
"""By what share the errors of a number must grow."""
_EASIER = 0.7
_RATE_TOLERANCE = 0.35
_HISTORY_SHIFTED = 1.0
"""All the rows of a busy key share one count or rate, so the index swings far more by chance."""
_SLOW_CYCLE = re.compile(
    r"(^|[\W_])(month|season|quarter|year|week|day|dom|doy|date)($|[\W_])", re.I
)
_QUICK_CYCLE = re.compile(r"hour|weekday|weekend|dow($|[\W_])|day_?of_?week|time_?of", re.I)
Standing = Container[tuple[str, FeatureName]]
"""The kind and the feature of each alert that stands. An alert about no feature has ""."""


class InputWatch:
    """Follows the features that a model uses, and its score. Times are in seconds."""

    def __init__(self, answers: Answerer, saved: dict[str, Any]) -> None:
        self._learner = answers.learner
        self._card_features = set() if self._learner else set(answers.rules().features())
        references = _fitted_references(answers)
        self.was_fitted: bool = saved.get("was_fitted", bool(references))
        self.features = Stability(references)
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
        self._scores: list[float | None] = list(saved.get("scores", ()))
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
        self,
        columns: Mapping[FeatureName, Column],
        scores: list[float | None],
        start: float,
        end: float,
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

    def week_figures(self) -> dict[FeatureName, Figures]:
        """Return the figures of the last week, or of more if it had few rows."""
        if not self._spans_week(self._week):
            return {}
        totals = BinCounts.total(part for _, part in self._week).by_feature
        return {name: self.features.references[name].figures(totals[name]) for name in totals}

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
    if offers(learner := answers.learner, KeepsCard):
        population, numeric = learner.population(), learner.schema.numeric_names()
    else:
        card = answers.rules()
        population, numeric = card.population, card.numeric_features()
    if not population or population.rows < _LEAST_FITTED:
        return {}
    return {
        spread.feature: Reference.of_spread(spread, spread.feature in numeric)
        for spread in population.spreads[: stability.MOST_FEATURES]
    }


def _saved_counts(part: BinCounts) -> list[Any]:
    pairs = [[name, counts.astype(int).tolist()] for name, counts in part.by_feature.items()]
    return [part.n_rows, pairs]


def _restored_counts(saved: list[Any]) -> BinCounts:
    n_rows, pairs = saved
    return BinCounts(n_rows, {name: np.array(counts, float) for name, counts in pairs})


def feature_alerts(
    inputs: InputWatch, recipe: Recipe, rules: Callable[[], RuleSet], standing: Standing
) -> Iterator[Finding]:
    """Yield at most one alert for each cell of a row, however many features are made from it."""
    week = inputs.week_figures()
    used = functools.cache(lambda: rules().features())
    cells_told = set()
    for name, latest in inputs.features.figures().items():
        if not inputs.was_fitted and latest.missing_before > 0.5:
            continue  # The first rows had it by mistake, or hardly at all.
        # With no week yet, rows that have times may show only a part of each cycle.
        longer = week.get(name, latest if recipe.time is None else None)
        most_psi = _most_psi(name, recipe, has_week=name in week)
        kind = _kind_of_change(str(name), latest, longer, most_psi, standing)
        cell = recipe.derived.get(name, name)
        if kind is None or cell in cells_told or name not in used():
            continue
        cells_told.add(cell)
        meaning = f" ({phrases.title(rules(), name)})" if name in recipe.history_features else ""
        figures, during = latest, f"the last {inputs.features.rows:,} rows"
        if kind == "shifted" and name in week:
            figures, during = week[name], "the last week or more"
        yield Finding(kind, str(name), _shift_text(f"`{name}`{meaning}", kind, figures, during))


def score_alerts(inputs: InputWatch) -> Iterator[Finding]:
    """Yield an alert if the answers have shifted from the first ones."""
    during = f"the last {inputs.score.rows:,} rows"
    for figures in inputs.score.figures().values():
        if figures.psi > SHIFTED:
            yield Finding("score", "", _shift_text("The score", "shifted", figures, during))


def outcome_alerts(
    window: Window, usual: Mapping[str, float], timed: bool, standing: Standing
) -> Iterator[Finding]:
    """Yield alerts if the chances are off, or the chief measure is worse than `usual`."""
    if (n_rows := len(window.times)) < LEAST_JUDGED:
        return
    during = "the last week or more" if window.spans_week else f"the last {n_rows:,} labels"
    strictness = 2 if timed and not window.spans_week else 1  # A part of a week may be unusual.
    if fault := _miscalibration(window, strictness * _ease("calibration", "", standing)):
        yield Finding("calibration", "", f"Over {during} the {fault}. If it lasts, fit new points")
    if fault := _staleness(window, usual, _ease("stale", "", standing)):
        text = f"Over {during} the {fault}. Please check the outcomes, or fit a new card"
        yield Finding("stale", "", text)


def class_alerts(came_at: Mapping[Label, int], n_labels: int) -> Iterator[Finding]:
    """Yield an alert if a class is new, given how many labels there were when each one came."""
    if new := [label for label, count in came_at.items() if n_labels - count < WINDOW]:
        text = f"The model has learned a new class: {listing(new)}. If that is a slip, restore it"
        yield Finding("class", "", f"{text} from a copy and serve it with --no-new-classes")


def room_is_full(most: int) -> Finding:
    """Say that more rows wait for their outcomes than may."""
    text = f"More than {most:,} rows have come within one delay"
    return Finding("full", "", f"{text}, so some will never be learned; raise --max-waiting")


def clock_jumped(gap: float) -> Finding:
    """Say that the machine's clock has jumped by so many seconds."""
    way = f"{times.rounded_duration(abs(gap))} {'ahead' if gap > 0 else 'back'}"
    text = f"The machine's clock has jumped {way}, and the service counts on from before that"
    return Finding("clock", "", f"{text}. Please check the clock, and if it is right, restart")


def feed_is_silent(seconds: float, n_rows: int, otherwise: Label) -> Finding:
    """Say that outcomes have stopped coming."""
    text = f"The feed of outcomes is silent: none has come for {times.rounded_duration(seconds)}"
    text += f", in which {n_rows:,} rows were asked"
    if otherwise is not None:
        text += f". Each row is assumed to be `{otherwise}` when its delay ends"
    return Finding("silent", "", f"{text}. Please check what sends them")


def _shift_text(subject: str, kind: str, figures: Figures, during: str) -> str:
    """Word one of the changes that `ShiftLimits` finds. `during` names the rows that show it."""
    if kind == "missing":
        return (
            f"{subject} has been missing in {figures.missing:.0%} of {during}; it was "
            f"{figures.missing_before:.0%}. Please check what sends it"
        )
    if kind == "unseen":
        return (
            f"{subject} has had a category that the model has never seen in {figures.unseen:.0%} "
            f"of {during}. Please check what sends it, or fit a new card"
        )
    return (
        f"{subject} has shifted: over {during} {figures.change} before (a stability index of "
        f"{figures.psi:.2f}). Please check that it still means the same; if so, the measures "
        "will show whether the change does harm"
    )


def _ease(kind: str, feature: str, standing: Standing) -> float:
    """Return the factor on an alert's limit."""
    return _EASIER if (kind, feature) in standing else 1.0


def _most_psi(name: FeatureName, recipe: Recipe, has_week: bool) -> float:
    """Return the index above which a feature has shifted. Some move with time by their nature."""
    if name in recipe.history_features:
        return math.inf if name in running_counts(recipe.history) else _HISTORY_SHIFTED
    cycles = _SLOW_CYCLE.search(str(name)) or (not has_week and _QUICK_CYCLE.search(str(name)))
    return math.inf if cycles or name in recipe.derived else SHIFTED


def _kind_of_change(
    name: str, latest: Figures, longer: Figures | None, most_psi: float, standing: Standing
) -> str | None:
    """Return the gravest change in a feature that is either drastic, or both recent and lasting."""
    limits = ShiftLimits(
        missing=stability.CHANGED_SHARE * _ease("missing", name, standing),
        unseen=stability.CHANGED_SHARE * _ease("unseen", name, standing),
        psi=most_psi * _ease("shifted", name, standing),
    )
    recent = limits.exceeded_by(latest)
    lasting = limits.exceeded_by(longer) if longer else set()
    for kind, before, now in (
        ("missing", latest.missing_before, latest.missing),
        ("unseen", latest.unseen_before, latest.unseen),
    ):
        is_drastic = (before < 0.1 and now > 0.6) or (before < 0.2 and now > 0.995)
        if is_drastic or (kind in recent and (kind in lasting or (kind, name) in standing)):
            return kind
    return "shifted" if "shifted" in lasting and latest.psi > SHIFTED / 4 else None


def _miscalibration(window: Window, factor: float) -> str | None:
    """Say how the chances are off, if they clearly are. `factor` scales the limits."""
    if window.positive is None:
        return None
    rates = Rates(float(window.forecasts.mean()), float(window.outcomes.mean()))
    if_independent = _DEVIATIONS * math.sqrt(max(*rates, 0.005) / len(window.times))
    by_stretch = window.scored().mean(window.forecasts - window.outcomes).margin(0.99)
    margin = max(if_independent, by_stretch)
    if not rates.are_apart(factor * margin, factor * _RATE_TOLERANCE):
        return None
    given = f"`{window.positive}` {rates.predicted:.1%} on average"
    return f"model gave {given}, but its true rate was {rates.true:.1%}"


def _staleness(window: Window, usual: Mapping[str, float], ease: float) -> str | None:
    """Say how the chief measure has worsened, if it clearly has."""
    now = window.values()
    if window.numeric:
        most = 1 + _WORSE * ease
        if not all(now.get(name, 0) > most * usual.get(name, math.inf) for name in ("rmse", "mae")):
            return None
        error, usual_error = format_measure(now["rmse"]), format_measure(usual["rmse"])
        return f"error has been {error}; it should be about {usual_error}"
    measure = "accuracy" if window.positive is None else "auc"
    if measure not in now or measure not in usual:
        return None
    n_rows, n_positives = len(window.times), window.outcomes.sum()
    by_chance, least = _DEVIATIONS * 0.4 / math.sqrt(n_rows), 0.1
    if measure == "auc":  # A weak card can lose all its skill without losing 0.1.
        by_chance = 3.5 * math.sqrt((1 / n_positives + 1 / (n_rows - n_positives)) / 12)
        least = min(max((usual[measure] - 0.5) * 0.6, 0.05), 0.15)
    if now[measure] >= usual[measure] - ease * max(by_chance, least):
        return None
    name = measure.replace("auc", "AUC")
    return f"{name} has been {now[measure]:.2f}; it should be about {usual[measure]:.2f}"
