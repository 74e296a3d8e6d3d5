"""A service's status: as JSON, and in the terms of Prometheus."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamrules.measures.findings import ALERT, Finding
from streamrules.measures.outcomes import LEAST_JUDGED
from streamrules.measures.stability import RECENT, WINDOW
from streamrules.serving.engine import Engine
from streamrules.serving.store.schema import real_time
from streamrules.serving.watching.performance import Assessment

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


def status_of(engine: Engine, assessment: Assessment) -> dict[str, Any]:
    """Return the body of `/status`, from which the page and the metrics are made too."""
    monitor, window = engine.served.monitor, assessment.window
    measures = dict(assessment.measures)
    baselines = {name: measures.pop(name) for name in _BASELINES if name in measures}
    counts = dict.fromkeys(("learned", "expired", "timed_out", "waiting", "held"), 0)
    counts |= assessment.counts
    until = counts.pop("held_until", None)
    findings = list(monitor.findings)
    findings += [Finding("disk", "", engine.disk_fault)] if engine.disk_fault else []
    alerts = [finding.text for finding in findings if finding.level == ALERT]
    unchecked = list(_unchecked(engine, n_settled=len(window.times) if window else 0))
    state = "not checked yet" if unchecked else "healthy"
    state = "known problems" if any(map(monitor.acknowledgement, findings)) else state
    state = "needs attention" if alerts else state
    return {
        "state": state,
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
        "findings": list(map(finding_of, findings)),
        "unchecked": unchecked,
    }


def finding_of(finding: Finding) -> dict[str, Any]:
    """Return a finding as `/status` lists it."""
    standing = {"since": finding.since, "level": finding.level}
    return finding.to_dict() | {"feature": finding.feature or None, **standing}


def _unchecked(engine: Engine, n_settled: int) -> Iterator[str]:
    """Say which checks have too few rows as yet."""
    inputs = engine.served.monitor.inputs
    if not inputs.features.figures() and (inputs.features.references or not inputs.was_fitted):
        n_rows = WINDOW if inputs.was_fitted else 2 * WINDOW
        early = f", and for breaks after {RECENT}" * inputs.was_fitted
        yield f"Its inputs are checked once {n_rows:,} rows have been answered{early}"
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
