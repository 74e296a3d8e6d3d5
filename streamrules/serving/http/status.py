"""A service's status: as JSON, in the terms of Prometheus, and as a page for its owner."""

import asyncio
import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamrules import drawing
from streamrules.data.values import format_measure
from streamrules.errors import InputError, listing
from streamrules.measures.meanings import title
from streamrules.measures.stability import WINDOW
from streamrules.rules import RuleSet, ScaledPoints
from streamrules.rules.card import phrases
from streamrules.rules.export import page
from streamrules.serving.engine import Engine
from streamrules.serving.http.service import Service
from streamrules.serving.store import assessing, decisions, schema, versions
from streamrules.serving.store.schema import real_time
from streamrules.serving.watching.performance import LEAST_JUDGED, Assessment

_BASELINES = ("majority", "mean", "no_change")
_COUNTERS = {
    "asked": "Rows that have been answered.",
    "received": "Outcomes that have been recorded.",
    "learned": "Labels that have been learned.",
    "expired": "Rows that stopped waiting without being learned.",
    "timed_out": "Rows that got the label of --otherwise.",
}
_BY_NAME = {"measure": "On the latest labels.", "baseline": "The same of a guess."}
_BY_FEATURE = {
    "psi": "The population stability index of the latest rows.",
    "missing": "The share of the latest rows without a value.",
    "unseen": "The share of the latest rows with a category that the model has not seen.",
}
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


def status_of(engine: Engine, assessment: Assessment) -> dict[str, Any]:
    """Return the body of `/status`, from which the page and the metrics are made too."""
    monitor, window = engine.served.monitor, assessment.window
    measures = dict(assessment.measures)
    baselines = {name: measures.pop(name) for name in _BASELINES if name in measures}
    counts = (
        dict.fromkeys(("learned", "expired", "timed_out", "waiting", "held"), 0) | assessment.counts
    )
    until = counts.pop("held_until", None)
    alerts = [*(alert.text for alert in monitor.alerts), *filter(None, [engine.disk_fault])]
    unchecked = list(_unchecked(engine, n_settled=len(window.times) if window else 0))
    return {
        "state": "needs attention" if alerts else "not checked yet" if unchecked else "healthy",
        "version": engine.version_name,
        "target": engine.recipe.target,
        "last_row": real_time(engine.store.feed.row_came),
        "last_outcome": real_time(engine.store.feed.outcome_came),
        "asked": engine.store.feed.rows,
        "received": engine.store.feed.received,
        **counts,
        "held_until": engine.recipe.scale.written(until) if counts["held"] and until else None,
        "positive": window.positive if window else monitor.performance.positive,
        "measures": measures,
        "baselines": baselines,
        "stability": monitor.stability(),
        "alerts": alerts,
        "unchecked": unchecked,
    }


def _unchecked(engine: Engine, n_settled: int) -> Iterator[str]:
    """Say which checks have too few rows as yet."""
    inputs = engine.served.monitor.inputs
    if not inputs.features.figures() and (inputs.features.references or not inputs.was_fitted):
        n_rows = WINDOW if inputs.was_fitted else 2 * WINDOW
        yield f"Its inputs are checked once {n_rows:,} rows have been answered"
    if engine.remembers and n_settled < LEAST_JUDGED:
        n_labels = 2 * WINDOW if engine.served.answerer.learner else LEAST_JUDGED
        yield f"Its answers are checked once {n_labels:,} of their outcomes are settled"


def metrics_of(engine: Engine, assessment: Assessment) -> Iterator[Metric]:
    """Yield the status in the terms of Prometheus."""
    status = status_of(engine, assessment)
    for name, meaning in _COUNTERS.items():
        yield CounterMetricFamily(f"streamrules_{name}", meaning, status[name])
    yield _gauge("waiting", "Rows that await a label.", [], {(): status["waiting"]})
    yield _gauge("alerts", "Alerts that stand.", [], {(): len(status["alerts"])})
    for name, meaning in _BY_NAME.items():
        values = {(measure,): value for measure, value in status[f"{name}s"].items()}
        yield _gauge(name, meaning, ["name"], values)
    for name, meaning in _BY_FEATURE.items():
        values = {(feature,): figures[name] for feature, figures in status["stability"].items()}
        yield _gauge(f"feature_{name}", meaning, ["feature"], values)
    standing = {(alert.kind, alert.feature): 1 for alert in engine.served.monitor.alerts}
    yield _gauge("alert", "1 for each alert that stands.", ["kind", "feature"], standing)


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, Any]) -> Metric:
    gauge = GaugeMetricFamily(f"streamrules_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        if value is not None:
            gauge.add_metric(label_values, value)
    return gauge


async def page_of(service: Service, row_id: str, form_key: str) -> str:
    """Return the owner's page, with any decision to look up. Its forms need a `form_key`."""
    engine, assessment = service.engine, await service.assessment()
    status, rules = status_of(engine, assessment), engine.served.answerer.rules()
    history, store, changes = assessment.history, None, None
    if engine.served.answerer.learner:
        service.review_rules()
        newest_first = reversed(engine.served.monitor.changes)
        changes = pd.DataFrame(newest_first, columns=["Seen", "Change", "Rule"])
    if service.store.on_record:
        if not engine.served.version.learns:
            history = await service.measured(assessing.over_time, engine.served.version)
        store = await _records(service, row_id, form_key)
    charts = {heading: _chart(history, names) for heading, names in _CHARTS.items()}
    parts = {"status": status, "charts": charts, "engine": engine, "store": store}
    parts |= {"title": engine.path.name, "facts": _facts(engine, status, rules), "changes": changes}
    parts |= {"figure": format_measure, "title_of": title, "is_finite": math.isfinite}

    def rendered() -> str:
        tables = {"measures": assessment.table(), "stability": _stability(status, rules)}
        template = page.template("streamrules.serving.http", "dashboard.html")
        return template.render(parts | tables, rules=page.section(rules, _RULES_SHOWN, plots=False))

    return await asyncio.to_thread(rendered)


def _facts(engine: Engine, status: dict[str, Any], rules: RuleSet) -> dict[str, str]:
    kind = "a fixed card" if rules.score_names else "fixed rules"
    if engine.served.answerer.learner:
        kind = "a model that learns" + ("" if rules.has_learned else " and has learned nothing yet")
    predicts = phrases.purpose(rules).removeprefix("It predicts ")
    if engine.served.answerer.classes and not isinstance(rules.combination, ScaledPoints):
        predicts = f"{predicts[:-1]}, which is one of {listing(engine.served.answerer.classes)}."
    last_row, scale = _when(status["last_row"]), engine.recipe.scale
    if engine.recipe.time is not None and engine.store.feed.last_row is not None:
        last_row += f", for {scale.written(scale.at(engine.store.feed.last_row)).partition('.')[0]}"
    last_outcome = _when(status["last_outcome"])
    return {
        "It predicts": predicts,
        "Version": f"{status['version']}, {kind}. {phrases.origin(rules)}",
        "Last row": last_row,
        "Last outcome": last_outcome if engine.remembers else "It takes none without --store",
    }


def _when(time: str | None) -> str:
    return "None has come" if time is None else f"{time[:16]} UTC"


def _stability(status: dict[str, Any], rules: RuleSet) -> pd.DataFrame:
    lines = [
        [phrases.title(rules, feature), figures["psi"], *(f"{figures[key]:.0%}" for key in _SHARES)]
        for feature, figures in status["stability"].items()
    ]
    return pd.DataFrame(lines, columns=["Feature", "Stability index", *_SHARES.values()])


async def _records(service: Service, row_id: str, form_key: str) -> dict[str, Any]:
    """Return the parts of the page that come from the store."""
    store, records = service.store, dict[str, Any](row_id=row_id, form_key=form_key, accounts=[])
    try:
        if row_id:
            records["accounts"] = decisions.accounts(store.database, store.terms, row_id.strip())
    except InputError as error:
        records["fault"] = str(error)
    others = [
        each for each in versions.every(store.database)[::-1] if each.state != versions.SERVING
    ]
    others.sort(key=lambda version: (version.state == versions.RETIRED, version.since is None))
    records["versions"] = [
        (version, None if version.learns else await service.comparison(version))
        for version in others[:_VERSIONS_SHOWN]
    ]
    audit = []
    for entry in schema.audit_trail(store.database, f"1 ORDER BY number DESC LIMIT {_AUDIT_SHOWN}"):
        what = f"{entry['action']} of {entry['version'] or entry['id']}"
        audit.append([_when(entry["time"]), entry["who"], what, entry["note"]])
    records["audit"] = pd.DataFrame(audit, columns=["When", "Who", "What", "Note"])
    return records | {"refit_fault": store.state.refit_fault}


def _chart(history: list[dict[str, float]], names: tuple[str, ...]) -> dict[str, object] | None:
    """Lay out curves for inline SVG. matplotlib would hold up other requests for a second."""
    names = (names[0], *(name for name in names[1:] if any(name in point for point in history)))
    points = [point for point in history if all(name in point for name in names)]
    if len(points) < 2:
        return None
    first, last = points[0]["labels"], points[-1]["labels"]
    values = [point[name] for point in points for name in names]
    low, high = min(values), max(values)
    across = [_WIDTH * (point["labels"] - first) / (last - first) for point in points]
    curves = []
    for name, colour in zip(names, drawing.COLOURS, strict=False):
        up = [(point[name] - low) / (high - low) if high > low else 0.5 for point in points]
        path = " ".join(f"{x:.1f},{_HEIGHT * (1 - y):.1f}" for x, y in zip(across, up, strict=True))
        curves.append({"name": _GUESSES.get(name) or title(name), "colour": colour, "points": path})
    ends = {
        "low": format_measure(low),
        "high": format_measure(high),
        "first": int(first),
        "last": int(last),
    }
    return {"curves": curves, "width": _WIDTH, "height": _HEIGHT, **ends}
