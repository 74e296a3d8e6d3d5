"""The body of `/status`, from which the page and the metrics are made too."""

from typing import Any

from streamrules.measures.stability import WINDOW
from streamrules.serving.http.service import Service
from streamrules.serving.learning.session import COUNTS
from streamrules.serving.store.schema import real_time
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
