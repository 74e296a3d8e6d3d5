"""Deciding what a model's owner must be told, and what to do about it, in plain words.

Each limit lies several deviations beyond what chance does, so a steady stream raises nothing. An
alert that stands has an easier limit, so that it does not come and go.
"""

import functools
import math
import re
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from streamrules.data import durations
from streamrules.data.values import Label, figure
from streamrules.errors import listing
from streamrules.logs.recipe import Recipe, running_counts
from streamrules.measures.findings import Finding
from streamrules.measures.stability import CHANGED_SHARE, SHIFTED, WINDOW, Figures
from streamrules.rules import RuleSet
from streamrules.rules.card import labels
from streamrules.serving.watching.inputs import Inputs
from streamrules.serving.watching.performance import LEAST_JUDGED, Window

_DEVIATIONS = 5.0
_WORSE = 1.5
_EASIER = 0.7
_OFF_BY = 1.35
_HISTORY_SHIFTED = 1.0
"""All the rows of a busy key share one count or rate, so the index swings far more by chance."""
_SLOW_CYCLE = re.compile(
    r"(^|[\W_])(month|season|quarter|year|week|day|dom|doy|date)($|[\W_])", re.I
)
_QUICK_CYCLE = re.compile(r"hour|weekday|weekend|dow($|[\W_])|day_?of_?week|time_?of", re.I)
_CHECK_SOURCE = "check what sends it"


Alert = Finding
Standing = Container[tuple[str, object]]
"""The kind and the feature of each alert that stands."""


def of_features(
    inputs: Inputs, recipe: Recipe, rules: Callable[[], RuleSet], standing: Standing
) -> Iterator[Alert]:
    """Yield at most one alert for each cell of a row, however many features are made from it."""
    week, told = inputs.of_week(), set[Any]()
    used = functools.cache(lambda: rules().features())
    for name, latest in inputs.features.figures().items():
        # With no week yet, rows that have times may show only a part of each cycle.
        longer = week.get(name, latest if recipe.time is None else None)
        limit = _shift_limit(name, recipe, name in week)
        if not inputs.was_fitted and latest.missing_before > 0.5:
            continue  # The first rows had it by mistake, or hardly at all.
        found = _of_feature(str(name), latest, longer, limit, standing, inputs.features.rows)
        cell = recipe.derived.get(name, name)
        if found and cell not in told and name in used():
            told.add(cell)
            meaning = f" ({labels.title(rules(), name)})" if name in recipe.counted else ""
            yield found._replace(text=f"`{name}`{meaning} {found.text}")


def _shift_limit(name: Any, recipe: Recipe, has_week: bool) -> float:
    """Return the index above which a feature has shifted. Some move with time by their nature."""
    if name in recipe.counted:
        return math.inf if name in running_counts(recipe.history) else _HISTORY_SHIFTED
    cycles = _SLOW_CYCLE.search(str(name)) or (not has_week and _QUICK_CYCLE.search(str(name)))
    return math.inf if cycles or name in recipe.derived else SHIFTED


def _of_feature(
    name: str, latest: Figures, longer: Figures | None, most: float, standing: Standing, rows: int
) -> Alert | None:
    """The text lacks its subject. `most` is the limit on the index."""

    def has_risen(kind: str) -> bool:
        now, before = getattr(latest, kind), getattr(latest, f"{kind}_before")
        limit = before + CHANGED_SHARE * (_EASIER if (kind, name) in standing else 1)
        is_broken = (before < 0.1 and now > 0.6) or (before < 0.2 and now > 0.995)
        is_lasting = (kind, name) in standing or (longer and getattr(longer, kind) > limit)
        return bool(is_broken or (now > limit and is_lasting))

    lately = f"of the last {rows:,} rows"
    if has_risen("missing"):
        text = (
            f"has been missing in {latest.missing:.0%} {lately}; it was {latest.missing_before:.0%}"
        )
        return Alert("missing", name, f"{text}. Please {_CHECK_SOURCE}")
    if has_risen("unseen"):
        text = f"has had a category that the model has never seen in {latest.unseen:.0%} {lately}"
        return Alert("unseen", name, f"{text}. Please {_CHECK_SOURCE}, or fit a new card")
    limit = most * (_EASIER if ("shifted", name) in standing else 1)
    if longer and longer.psi > limit and latest.psi > SHIFTED / 4:
        during = f"the last {rows:,} rows" if longer is latest else "the last week or more"
        return Alert("shifted", name, _shifted(longer, during))
    return None


def of_score(figures: Figures, rows: int) -> Iterator[Alert]:
    if figures.psi > SHIFTED:
        yield Alert("score", "", f"The score {_shifted(figures, f'the last {rows:,} rows')}")


def _shifted(figures: Figures, during: str) -> str:
    return (
        f"has shifted: over {during} {figures.change} before (a stability index of "
        f"{figures.psi:.2f}). Please check that it still means the same; if so, the measures "
        "will show whether the change does harm"
    )


def of_new_classes(came_at: Mapping[Label, int], n_labels: int) -> Iterator[Alert]:
    if new := [label for label, count in came_at.items() if n_labels - count < WINDOW]:
        text = f"The model has learned a new class: {listing(new)}. If that is a slip, restore it"
        yield Alert("class", "", f"{text} from a copy and serve it with --no-new-classes")


def room_is_full(most: int) -> Alert:
    text = f"More than {most:,} rows have come within one delay"
    return Alert("full", "", f"{text}, so some will never be learned; raise --max-waiting")


def clock_jumped(gap: float) -> Alert:
    way = f"{durations.spelled(abs(gap))} {'ahead' if gap > 0 else 'back'}"
    return Alert(
        "clock",
        "",
        f"The clock, or the time of a row, has jumped {way}. No delay was cut short by one such "
        "row. Please check the machine's clock and the times that are sent",
    )


def step_taken_back(gap: float, learns: bool) -> Alert:
    text = f"A row was dated {durations.spelled(gap)} ahead of those around it"
    text += ", and ended the delays within that time. "
    if learns:
        text += "The model has learned those rows early, so you may want to restore a backup"
    else:
        text += "They are running again, and the history has been mended"
    return Alert("clock", "", f"{text}. Please check the times that are sent")


def feed_is_silent(seconds: float, n_rows: int, otherwise: Label) -> Alert:
    text = f"The feed of outcomes is silent: none has come for {durations.spelled(seconds)}"
    text += f", in which {n_rows:,} rows were asked"
    if otherwise is not None:
        text += f". Each row is assumed to be `{otherwise}` when its delay ends"
    return Alert("silent", "", f"{text}. Please check what sends them")


def of_outcomes(
    window: Window, usual: Mapping[str, float], timed: bool, standing: Standing
) -> Iterator[Alert]:
    if (n_rows := len(window.times)) < LEAST_JUDGED:
        return
    lately = (
        "Over the last week or more" if window.spans_week else f"Over the last {n_rows:,} labels"
    )
    ease = _EASIER if ("calibration", "") in standing else 1.0
    if fault := _miscalibration(window, ease * (1 if window.spans_week or not timed else 2)):
        yield Alert("calibration", "", f"{lately} {fault}. If it lasts, fit new points")
    if fault := _staleness(window, usual, _EASIER if ("stale", "") in standing else 1.0):
        yield Alert(
            "stale", "", f"{lately} the {fault}. Please check the outcomes, or fit a new card"
        )


def _miscalibration(window: Window, ease: float) -> str | None:
    if window.positive is None:
        return None
    said, rate = window.forecasts.mean(), window.outcomes.mean()
    gap = window.scored().mean(window.forecasts - window.outcomes)
    chance = _DEVIATIONS * math.sqrt(max(said, rate, 0.005) / len(window.times))
    least = (_OFF_BY - 1) * min(said, rate, 1 - said, 1 - rate)
    if abs(gap.value) <= ease * max(chance, least, gap.margin(0.99)):
        return None
    gave = f"the model gave `{window.positive}` {said:.1%} on average"
    return f"{gave}, but its true rate was {rate:.1%}"


def _staleness(window: Window, usual: Mapping[str, float], ease: float) -> str | None:
    now = {name: own.value for name, own in window.measures().items()}
    if window.numeric:
        limit = 1 + (_WORSE - 1) * ease
        if all(now[name] > limit * usual.get(name, math.inf) for name in ("rmse", "mae")):
            return (
                f"error has been {figure(now['rmse'])}; it should be about {figure(usual['rmse'])}"
            )
        return None
    n_rows, n_hits = len(window.times), window.outcomes.sum()
    if (measure := next(iter(now))) not in usual:
        return None
    chance, least = _DEVIATIONS * 0.4 / math.sqrt(n_rows), 0.1
    if measure == "auc":  # A weak card can lose all its skill without losing 0.1.
        chance = 3.5 * math.sqrt((1 / max(n_hits, 1) + 1 / max(n_rows - n_hits, 1)) / 12)
        least = min(max((usual[measure] - 0.5) * 0.6, 0.05), 0.15)
    if now[measure] < usual[measure] - ease * max(chance, least):
        name = measure.replace("auc", "AUC")
        return f"{name} has been {now[measure]:.2f}; it should be about {usual[measure]:.2f}"
    return None


of_clock = clock_jumped
of_step_taken_back = step_taken_back
of_full_room = room_is_full
of_silence = feed_is_silent
