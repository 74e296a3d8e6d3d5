"""Deciding what a model's owner must be told, and what to do about it, in plain words.

Each limit lies several deviations beyond what chance does, so a steady stream raises nothing. An
alert that stands has an easier limit, so that it does not come and go.
"""

import functools
import math
import re
from collections.abc import Callable, Container, Iterator, Mapping

from streamrules.data import durations
from streamrules.data.values import FeatureName, Label, figure
from streamrules.errors import listing
from streamrules.logs.recipe import Recipe, running_counts
from streamrules.measures.findings import Finding, Rates, ShiftLimits, shift_alert_text
from streamrules.measures.stability import CHANGED_SHARE, SHIFTED, WINDOW, Figures
from streamrules.rules import RuleSet
from streamrules.rules.card import phrases
from streamrules.serving.watching.inputs import InputWatch
from streamrules.serving.watching.performance import LEAST_JUDGED, Window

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
        meaning = f" ({phrases.title(rules(), name)})" if name in recipe.counted else ""
        figures, during = latest, f"the last {inputs.features.rows:,} rows"
        if kind == "shifted" and name in week:
            figures, during = week[name], "the last week or more"
        yield Finding(
            kind, str(name), shift_alert_text(f"`{name}`{meaning}", kind, figures, during)
        )


def score_alerts(inputs: InputWatch) -> Iterator[Finding]:
    """Yield an alert if the answers have shifted from the first ones."""
    during = f"the last {inputs.score.rows:,} rows"
    for figures in inputs.score.figures().values():
        if "shifted" in ShiftLimits().exceeded_by(figures):
            yield Finding("score", "", shift_alert_text("The score", "shifted", figures, during))


def outcome_alerts(
    window: Window, usual: Mapping[str, float], timed: bool, standing: Standing
) -> Iterator[Finding]:
    """Yield alerts if the chances are off, or the chief measure is worse than `usual`."""
    if (n_rows := len(window.times)) < LEAST_JUDGED:
        return
    during = "the last week or more" if window.spans_week else f"the last {n_rows:,} labels"
    strictness = 2 if timed and not window.spans_week else 1  # A part of a week may be unusual.
    if rates := _rates_if_apart(window, strictness * _ease("calibration", "", standing)):
        yield Finding("calibration", "", rates.alert_text(window.positive, during))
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
    """Say that time has jumped by so many seconds."""
    way = f"{durations.spelled(abs(gap))} {'ahead' if gap > 0 else 'back'}"
    text = (
        f"The clock, or the time of a row, has jumped {way}. No delay was cut short by one such "
        "row. Please check the machine's clock and the times that are sent"
    )
    return Finding("clock", "", text)


def step_taken_back(gap: float, learns: bool) -> Finding:
    """Say that a row's time was believed, and has turned out to be wrong."""
    text = f"A row was dated {durations.spelled(gap)} ahead of those around it"
    text += ", and ended the delays within that time. "
    if learns:
        text += "The model has learned those rows early, so you may want to restore a backup"
    else:
        text += "They are running again, and the history has been mended"
    return Finding("clock", "", f"{text}. Please check the times that are sent")


def feed_is_silent(seconds: float, n_rows: int, otherwise: Label) -> Finding:
    """Say that outcomes have stopped coming."""
    text = f"The feed of outcomes is silent: none has come for {durations.spelled(seconds)}"
    text += f", in which {n_rows:,} rows were asked"
    if otherwise is not None:
        text += f". Each row is assumed to be `{otherwise}` when its delay ends"
    return Finding("silent", "", f"{text}. Please check what sends them")


def _ease(kind: str, feature: str, standing: Standing) -> float:
    """Return the factor on an alert's limit."""
    return _EASIER if (kind, feature) in standing else 1.0


def _most_psi(name: FeatureName, recipe: Recipe, has_week: bool) -> float:
    """Return the index above which a feature has shifted. Some move with time by their nature."""
    if name in recipe.counted:
        return math.inf if name in running_counts(recipe.history) else _HISTORY_SHIFTED
    cycles = _SLOW_CYCLE.search(str(name)) or (not has_week and _QUICK_CYCLE.search(str(name)))
    return math.inf if cycles or name in recipe.derived else SHIFTED


def _kind_of_change(
    name: str, latest: Figures, longer: Figures | None, most_psi: float, standing: Standing
) -> str | None:
    """Return the gravest change in a feature that is either drastic, or both recent and lasting."""
    limits = ShiftLimits(
        missing=CHANGED_SHARE * _ease("missing", name, standing),
        unseen=CHANGED_SHARE * _ease("unseen", name, standing),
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


def _rates_if_apart(window: Window, factor: float) -> Rates | None:
    if window.positive is None:
        return None
    rates = Rates(float(window.forecasts.mean()), float(window.outcomes.mean()))
    if_independent = _DEVIATIONS * math.sqrt(max(*rates, 0.005) / len(window.times))
    by_stretch = window.scored().mean(window.forecasts - window.outcomes).margin(0.99)
    margin = max(if_independent, by_stretch)
    return rates if rates.are_apart(factor * margin, factor * _RATE_TOLERANCE) else None


def _staleness(window: Window, usual: Mapping[str, float], ease: float) -> str | None:
    """Say how the chief measure has worsened, if it clearly has."""
    now = window.values()
    if window.numeric:
        most = 1 + _WORSE * ease
        if not all(now.get(name, 0) > most * usual.get(name, math.inf) for name in ("rmse", "mae")):
            return None
        return f"error has been {figure(now['rmse'])}; it should be about {figure(usual['rmse'])}"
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
