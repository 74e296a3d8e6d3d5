"""The page for a model's owner."""

import asyncio
import math
from typing import Any

import pandas as pd

from streamrules import drawing
from streamrules.data.values import figure
from streamrules.errors import InputError, listing
from streamrules.measures.meanings import title
from streamrules.rules import RuleSet, ScaledPoints
from streamrules.rules.card import phrases
from streamrules.rules.export import page
from streamrules.serving.engine import Engine
from streamrules.serving.http.server import FORM_KEY
from streamrules.serving.http.service import RecordingService, Service
from streamrules.serving.http.status import status_of
from streamrules.serving.store import assessing, schema, versions, why

_RULES_SHOWN, _VERSIONS_SHOWN, _AUDIT_SHOWN = 50, 6, 20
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


async def render(service: Service, row_id: str, may_approve: bool) -> str:
    """Return the page as it is now. `row_id` is that of a decision to look up, or is empty."""
    engine, assessment = service.engine, await service.assessment()
    status, rules = status_of(service, assessment), engine.answerer.rules()
    history, store, changes = assessment.history, None, None
    if engine.answerer.learner:
        service.review_rules()
        changes = pd.DataFrame(
            reversed(service.monitor.changes), columns=["Seen", "Change", "Rule"]
        )
    if isinstance(service, RecordingService):
        if not service.engine.serving.learns:
            history = await service.measured(assessing.over_time, service.engine.serving)
        store = await _records(service, row_id, may_approve)
    charts = {heading: _chart(history, names) for heading, names in _CHARTS.items()}
    facts = _facts(engine, status, rules)

    def rendered() -> str:
        return page.template("streamrules.serving.http", "dashboard.html").render(
            title=engine.path.name,
            status=status,
            facts=facts,
            takes_outcomes=engine.takes_outcomes,
            otherwise=engine.recipe.otherwise,
            store=store,
            measures=assessment.table(),
            charts={heading: chart for heading, chart in charts.items() if chart},
            stability=_stability(status, rules),
            rules=page.section(rules, _RULES_SHOWN, plots=False),
            changes=changes,
        )

    return await asyncio.to_thread(rendered)


def _facts(engine: Engine, status: dict[str, Any], rules: RuleSet) -> dict[str, str]:
    kind = "a fixed card" if rules.score_names else "fixed rules"
    if engine.answerer.learner:
        kind = "a model that learns" + ("" if rules.has_learned else " and has learned nothing yet")
    predicts = phrases.purpose(rules).removeprefix("It predicts ")
    if engine.answerer.classes and not isinstance(rules.combination, ScaledPoints):
        predicts = f"{predicts[:-1]}, which is one of {listing(engine.answerer.classes)}."
    last_row, scale = _when(status["last_row"]), engine.recipe.scale
    if engine.recipe.time is not None and engine.feed.last_row is not None:
        last_row += f", for {scale.written(scale.at(engine.feed.last_row)).partition('.')[0]}"
    last_outcome = _when(status["last_outcome"])
    return {
        "It predicts": predicts,
        "Version": f"{status['version']}, {kind}. {phrases.origin(rules)}",
        "Last row": last_row,
        "Last outcome": last_outcome if engine.takes_outcomes else "It takes none without --store",
    }


def _when(time: str | None) -> str:
    return "None has come" if time is None else f"{time[:16]} UTC"


def _stability(status: dict[str, Any], rules: RuleSet) -> pd.DataFrame:
    lines = [
        [phrases.title(rules, feature), figures["psi"], *(f"{figures[key]:.0%}" for key in _SHARES)]
        for feature, figures in status["stability"].items()
    ]
    return pd.DataFrame(lines, columns=["Feature", "Stability index", *_SHARES.values()])


async def _records(service: RecordingService, row_id: str, may_approve: bool) -> dict[str, Any]:
    """Return the parts of the page that come from the store."""
    store, accounts, fault = service.store, [], None
    try:
        accounts = why.accounts(store.sql, store.terms, row_id.strip()) if row_id else []
    except InputError as error:
        fault = str(error)
    others = [
        each for each in reversed(versions.every(store.sql)) if each.state != versions.SERVING
    ]
    others.sort(key=lambda version: (version.state == versions.RETIRED, version.since is None))
    standings = [
        (version, "" if version.learns else _in_words(await service.comparison(version)))
        for version in others[:_VERSIONS_SHOWN]
    ]
    audit = []
    for entry in schema.audit_trail(store.sql, f"1 ORDER BY number DESC LIMIT {_AUDIT_SHOWN}"):
        what = f"{entry['action']} of {entry['version'] or entry['id']}"
        audit.append([_when(entry["time"]), entry["who"], what, entry["note"]])
    return {
        "row_id": row_id,
        "accounts": accounts,
        "fault": fault,
        "serving": service.engine.serving,
        "versions": standings,
        "form_key": may_approve and FORM_KEY,
        "refit_fault": store.state.get("refit_fault"),
        "audit": pd.DataFrame(audit, columns=["When", "Who", "What", "Note"]),
    }


def _in_words(comparison: dict[str, Any]) -> str:
    if "error" in comparison:
        return f"It has no score, as {comparison['error']}."
    low, high = comparison["interval"]
    if not math.isfinite(high - low):
        return (
            "It cannot be compared yet: too few decisions since it was fitted have their outcomes."
        )
    return (
        f"{comparison['verdict'].capitalize()}. On the same {comparison['rows']:,} decisions, its "
        f"{title(comparison['measure'])} is {figure(comparison['own'])}, against "
        f"{figure(comparison['serving'])}. The difference is {_signed(comparison['difference'])}, "
        f"with a 95% interval of {_signed(low)} to {_signed(high)}."
    )


def _signed(number: float) -> str:
    return f"+{figure(number)}" if number > 0 else figure(number)


def _chart(history: list[dict[str, float]], names: tuple[str, ...]) -> dict[str, object] | None:
    """Lay out curves for inline SVG. matplotlib would hold up other requests for a second."""
    names = (names[0], *(name for name in names[1:] if any(name in point for point in history)))
    points = [point for point in history if all(name in point for name in names)]
    if len(points) < 2:
        return None
    first, last = points[0]["labels"], points[-1]["labels"]
    values = [point[name] for point in points for name in names]
    low, high = min(values), max(values)

    def position(point: dict[str, float], name: str) -> str:
        up = (point[name] - low) / (high - low) if high > low else 0.5
        return f"{_WIDTH * (point['labels'] - first) / (last - first):.1f},{_HEIGHT * (1 - up):.1f}"

    curves = [
        {
            "name": _GUESSES.get(name) or title(name),
            "colour": colour,
            "points": " ".join(position(point, name) for point in points),
        }
        for name, colour in zip(names, drawing.COLOURS, strict=False)
    ]
    ends = {"low": figure(low), "high": figure(high), "first": int(first), "last": int(last)}
    return {"curves": curves, "width": _WIDTH, "height": _HEIGHT, **ends}
