"""A service's status in the terms of Prometheus."""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamrules.serving.watching.alerts import Alert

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
