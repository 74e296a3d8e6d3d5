"""A service's status: the body of `/status`, and the same in the terms of Prometheus."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamrules.measures.findings import Finding
from streamrules.measures.stability import WINDOW
from streamrules.serving.http.service import Service
from streamrules.serving.learning.session import COUNTS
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


def status_of(service: Service, assessment: Assessment) -> dict[str, Any]:
    """Return the body of `/status`, from which the page and the metrics are made too."""
    engine, monitor, window = service.engine, service.monitor, assessment.window
    measures = dict(assessment.measures)
    baselines = {name: measures.pop(name) for name in _BASELINES if name in measures}
    counts = dict.fromkeys((*COUNTS, "waiting", "held"), 0) | assessment.counts
    until = counts.pop("held_until", None)
    alerts = [alert.text for alert in monitor.alerts]
    if service.disk_fault:
        alerts.append(service.disk_fault)
    unchecked = list(_unchecked(service, n_settled=len(window.times) if window else 0))
    return {
        "state": "needs attention" if alerts else "not checked yet" if unchecked else "healthy",
        "version": engine.serving_version,
        "target": engine.recipe.target,
        "last_row": real_time(engine.feed.row_came),
        "last_outcome": real_time(engine.feed.outcome_came),
        "asked": engine.feed.rows,
        "received": engine.feed.received,
        **counts,
        "held_until": engine.recipe.scale.written(until) if counts["held"] and until else None,
        "positive": window.positive if window else monitor.performance.positive,
        "measures": measures,
        "baselines": baselines,
        "stability": monitor.stability(),
        "alerts": alerts,
        "unchecked": unchecked,
    }


def _unchecked(service: Service, n_settled: int) -> Iterator[str]:
    """Say which checks have too few rows as yet."""
    engine, inputs = service.engine, service.monitor.inputs
    if not inputs.features.figures() and (inputs.features.references or not inputs.was_fitted):
        n_rows = WINDOW if inputs.was_fitted else 2 * WINDOW
        yield f"Its inputs are checked once {n_rows:,} rows have been answered"
    if engine.takes_outcomes and n_settled < LEAST_JUDGED:
        n_labels = 2 * WINDOW if engine.answerer.learner else LEAST_JUDGED
        yield f"Its answers are checked once {n_labels:,} of their outcomes are settled"


class StatusCollector(Collector):
    """Gives Prometheus the `status` and the `alerts` that it was last handed."""

    def __init__(self) -> None:
        self.status: dict[str, Any] = {}
        self.alerts: list[Finding] = []

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics."""
        status = self.status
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
        standing = {(alert.kind, alert.feature): 1 for alert in self.alerts}
        yield _gauge("alert", "1 for each alert that stands.", ["kind", "feature"], standing)


def _gauge(
    name: str, meaning: str, labels: list[str], values: Mapping[Any, float | None]
) -> Metric:
    gauge = GaugeMetricFamily(f"streamrules_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        if value is not None:
            gauge.add_metric(label_values, value)
    return gauge
