"""The page for a model's owner."""

import asyncio
import math
from typing import Any

import pandas as pd

from streamrules import drawing
from streamrules.data.values import figure
from streamrules.errors import InputError, listing
from streamrules.measures.meanings import MEANINGS, meaning, title
from streamrules.rules import RuleSet, ScaledPoints
from streamrules.rules.card import labels, notes
from streamrules.rules.export import page
from streamrules.serving.http.server import FORM_KEY
from streamrules.serving.http.service import RecordingService, Service
from streamrules.serving.http.status import status_of
from streamrules.serving.store import schema, versions, why
from streamrules.serving.watching.window import Assessment

_RULES_SHOWN, _VERSIONS_SHOWN = 50, 6
_SHARES = {"missing": "Missing", "missing_before": "Missing before", "unseen": "New categories"}
_GUESSES = {"majority": "Commonest class", "mean": "Mean so far", "no_change": "Latest label"}
_CHARTS = {
    "Accuracy": ("accuracy", "majority", "no_change"),
    "AUC": ("auc",),
    "Predicted and true rate": ("mean_probability", "positive_rate"),
    "Root mean squared error": ("rmse", "mean", "no_change"),
    "Coverage of the 90% intervals": ("coverage",),
}
_WIDTH, _HEIGHT = 360, 130


async def render(service: Service, key: str, may_approve: bool) -> str:
    """`key` is the id of a decision to look up, or is empty."""
    assessment = await service.assessment()
    status, rules, history = status_of(service, assessment), service.rules(), assessment.history
    parts: dict[str, Any] = {"store": None, "changes": None}
    if service.engine.answers.learner:
        parts["changes"] = pd.DataFrame(service.changes(), columns=["Seen", "Change", "Rule"])
    if isinstance(service, RecordingService):
        history = history if service.engine.serving.learns else await service.over_time()
        parts["store"] = await _of_store(service, key, may_approve)
    charts = {name: _chart(history, own) for name, own in _CHARTS.items()}
    parts |= {"facts": _facts(service, status, rules), "status": status, "title": service.name}
    parts |= {"charts": {name: chart for name, chart in charts.items() if chart}}
    parts |= {"otherwise": service.engine.recipe.otherwise, "takes": service.engine.takes_outcomes}

    def rendered() -> str:
        return page.template("streamrules.serving.http", "dashboard.html").render(
            **parts,
            measures=_measures(assessment, status),
            stability=_stability(status, rules),
            rules=page.section(rules, _RULES_SHOWN, plots=False),
        )

    return await asyncio.to_thread(rendered)


def _facts(service: Service, status: dict[str, Any], rules: RuleSet) -> dict[str, str]:
    engine, kind = service.engine, "a fixed card" if rules.score_names else "fixed rules"
    if engine.answers.learner:
        kind = "a model that learns" + " and has learned nothing yet" * (not rules.has_learned)
    predicts = notes.purpose(rules).removeprefix("It predicts ")
    if engine.answers.classes and not isinstance(rules.combination, ScaledPoints):
        predicts = f"{predicts[:-1]}, which is one of {listing(engine.answers.classes)}."
    row, feed = _when(status["last_row"]), engine.feed
    if engine.recipe.time is not None and feed.last_row is not None:
        scale = engine.recipe.scale
        row += f", for {scale.written(scale.at(feed.last_row)).partition('.')[0]}"
    outcome = (
        _when(status["last_outcome"]) if engine.takes_outcomes else "It takes none without --store"
    )
    return {
        "It predicts": predicts,
        "Version": f"{status['version']}, {kind}. {notes.origin(rules)}",
        "Last row": row,
        "Last outcome": outcome,
    }


def _when(time: str | None) -> str:
    return "None has come" if time is None else f"{time[:16]} UTC"


def _measures(assessment: Assessment, status: dict[str, Any]) -> pd.DataFrame:
    window, lines = assessment.window, []
    now: dict[str, Any] = {
        name: (own, None) for name, own in status["measures"].items() if name in MEANINGS
    }
    if window and len(window.times) > 1:
        judged = window.measures().items()
        now = {name: (own.value, window.scored().interval(name, own)) for name, own in judged}
        now["rows"] = len(window.times), None
    for name, (value, ends) in now.items():
        usual = assessment.usual.get(name)
        is_known = ends and math.isfinite(ends[1] - ends[0])
        interval = " to ".join(map(figure, ends)) if ends and is_known else ""
        own = "" if value != value else f"{value:,.0f}" if name == "rows" else figure(value)
        lines.append(
            [title(name), own, interval, "" if usual is None else figure(usual), meaning(name)]
        )
    columns = ["Measure", "Now", "95% interval", assessment.usual_from, "Meaning"]
    table = pd.DataFrame(lines, columns=columns)
    return table.loc[:, (table != "").any()]


def _stability(status: dict[str, Any], rules: RuleSet) -> pd.DataFrame:
    lines = [
        [labels.title(rules, name), own["psi"], *(f"{own[key]:.0%}" for key in _SHARES)]
        for name, own in status["stability"].items()
    ]
    return pd.DataFrame(lines, columns=["Feature", "Stability index", *_SHARES.values()])


async def _of_store(service: RecordingService, key: str, may_approve: bool) -> dict[str, Any]:
    store, found = service.store, dict[str, Any](key=key, form_key=may_approve and FORM_KEY)
    try:
        found["accounts"] = why.accounts(store.sql, store.terms, key.strip()) if key else []
    except InputError as error:
        found |= {"accounts": [], "fault": str(error)}
    others = [own for own in versions.every(store.sql)[::-1] if own.state != versions.SERVING]
    others.sort(key=lambda own: (own.state == versions.RETIRED, own.since is None))
    found["versions"] = [
        (own, "" if own.learns else _in_words(await service.standing(own)))
        for own in others[:_VERSIONS_SHOWN]
    ]
    trail = schema.audit_trail(store.sql, "1 ORDER BY number DESC LIMIT 20")
    lines = [
        [
            _when(own["time"]),
            own["who"],
            f"{own['action']} of {own['version'] or own['id']}",
            own["note"],
        ]
        for own in trail
    ]
    found["audit"] = pd.DataFrame(lines, columns=["When", "Who", "What", "Note"])
    return found | {
        "refit_fault": store.state.get("refit_fault"),
        "serving": service.engine.serving,
    }


def _in_words(own: dict[str, Any]) -> str:
    if "error" in own:
        return f"It has no score, as {own['error']}."
    if not math.isfinite((ends := own["interval"])[1] - ends[0]):
        return (
            "It cannot be compared yet: too few decisions since it was fitted have their outcomes."
        )
    low, high, gap = (f"{'+' * (each > 0)}{figure(each)}" for each in (*ends, own["difference"]))
    return (
        f"{own['verdict'].capitalize()}. On the same {own['rows']:,} decisions, its "
        f"{title(own['measure'])} is {figure(own['own'])}, against {figure(own['serving'])}. "
        f"The difference is {gap}, with a 95% interval of {low} to {high}."
    )


def _chart(history: list[dict[str, float]], names: tuple[str, ...]) -> dict[str, Any] | None:
    """Lay out curves for inline SVG. matplotlib would hold up other requests for a second."""
    names = tuple(name for name in names if name == names[0] or any(name in p for p in history))
    points = [point for point in history if all(name in point for name in names)]
    if len(points) < 2:
        return None
    first, last = points[0]["labels"], points[-1]["labels"]
    values = [point[name] for point in points for name in names]
    low, high = min(values), max(values)

    def place(point: dict[str, float], name: str) -> str:
        up = (point[name] - low) / (high - low) if high > low else 0.5
        return f"{_WIDTH * (point['labels'] - first) / (last - first):.1f},{_HEIGHT * (1 - up):.1f}"

    curves = [
        {
            "name": _GUESSES.get(name) or title(name),
            "colour": colour,
            "points": " ".join(place(p, name) for p in points),
        }
        for name, colour in zip(names, drawing.COLOURS, strict=False)
    ]
    ends = {"low": figure(low), "high": figure(high), "first": int(first), "last": int(last)}
    return {"curves": curves, "width": _WIDTH, "height": _HEIGHT, **ends}
