"""The body of `/status`, from which the page and the metrics are made too."""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamrules.measures.stability import WINDOW
from streamrules.serving.http.service import Service
from streamrules.serving.learning.session import COUNTS
from streamrules.serving.store.schema import real_time
from streamrules.serving.watching.alerts import Alert
from streamrules.serving.watching.window import LEAST_JUDGED, Assessment

HEALTHY, NEEDS_ATTENTION, NOT_CHECKED = "healthy", "needs attention", "not checked yet"


def status_of(service: Service, assessment: Assessment) -> dict[str, Any]:
    engine, monitor, measures = service.engine, service.monitor, dict(assessment.measures)
    baselines = {n: measures.pop(n) for n in ("majority", "mean", "no_change") if n in measures}
    counts = dict.fromkeys((*COUNTS, "waiting", "held"), 0) | assessment.counts
    until, feed, window = counts.pop("held_until", None), engine.feed, assessment.window
    alerts = [alert.text for alert in monitor.alerts] + [service.disk_fault] * bool(
        service.disk_fault
    )
    unchecked = _unchecked(service, assessment)
    return {
        "state": NEEDS_ATTENTION if alerts else NOT_CHECKED if unchecked else HEALTHY,
        "version": engine.serving_version,
        "target": engine.recipe.target,
        "last_row": real_time(feed.row_came),
        "last_outcome": real_time(feed.outcome_came),
        "asked": feed.rows,
        "received": feed.received,
        **counts,
        "held_until": engine.recipe.scale.written(until) if counts["held"] and until else None,
        "positive": window.positive if window else monitor.performance.positive,
        "measures": measures,
        "baselines": baselines,
        "stability": monitor.stability(),
        "alerts": alerts,
        "unchecked": unchecked,
    }


def _unchecked(service: Service, assessment: Assessment) -> list[str]:
    engine, inputs, found = service.engine, service.monitor.inputs, []
    if not inputs.features.figures() and (inputs.features.references or not inputs.was_fitted):
        n_rows = WINDOW * (1 if inputs.was_fitted else 2)
        found += [f"Its inputs are checked once {n_rows:,} rows have been answered"]
    if (
        engine.takes_outcomes
        and len(assessment.window.times if assessment.window else ()) < LEAST_JUDGED
    ):
        n_labels = 2 * WINDOW if engine.answers.learner else LEAST_JUDGED
        found += [f"Its answers are checked once {n_labels:,} of their outcomes are settled"]
    return found


_COUNTERS = {
    "asked": "Rows that have been answered.",
    "received": "Outcomes that have been recorded.",
    "learned": "Labels that have been learned.",
    "expired": "Rows that stopped waiting without being learned.",
    "timed_out": "Rows that got the label of --otherwise.",
}
_BY_FEATURE = {
    "psi": "The population stability index of the latest rows.",
    "missing": "The share of the latest rows without a value.",
    "unseen": "The share of the latest rows with a category that the model has not seen.",
}


class StatusCollector(Collector):
    """Gives the `status` and the `alerts` that it was last handed."""

    def __init__(self) -> None:
        self.status: dict[str, Any] = {}
        self.alerts: list[Alert] = []

    def collect(self) -> Iterator[Metric]:
        status = self.status
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"streamrules_{name}", meaning, status[name])
        yield GaugeMetricFamily(
            "streamrules_waiting", "Rows that await a label.", status["waiting"]
        )
        yield GaugeMetricFamily("streamrules_alerts", "Alerts that stand.", len(status["alerts"]))
        for name, meaning in (
            ("measure", "On the latest labels."),
            ("baseline", "The same of a guess."),
        ):
            yield _gauge(name, meaning, ["name"], {(k,): v for k, v in status[f"{name}s"].items()})
        for name, meaning in _BY_FEATURE.items():
            values = {(feature,): own[name] for feature, own in status["stability"].items()}
            yield _gauge(f"feature_{name}", meaning, ["feature"], values)
        standing = {(alert.kind, alert.feature): 1 for alert in self.alerts}
        yield _gauge("alert", "1 for each alert that stands.", ["kind", "feature"], standing)


def _gauge(name: str, meaning: str, labels: list[str], values: dict[Any, Any]) -> Metric:
    gauge = GaugeMetricFamily(f"streamrules_{name}", meaning, labels=labels)
    for key, value in values.items():
        if value is not None:
            gauge.add_metric(key, value)
    return gauge
