"""The page for a model's owner."""

from typing import Any

import pandas as pd

from streamrules import drawing
from streamrules.rules.export import page
from streamrules.serving.http.service import Service

_RULES_SHOWN = 50
_CHARTS = {
    "Accuracy": ("accuracy", "majority", "no_change"),
    "AUC": ("auc",),
    "Mean probability and true rate": ("mean_probability", "positive_rate"),
    "Root mean squared error": ("rmse", "mean", "no_change"),
    "Coverage of the 90% intervals": ("coverage",),
}
_WIDTH, _HEIGHT = 360, 130


def render(service: Service) -> str:
    status, history = service.status(), service.monitor.performance.history
    figures = {**status["measures"], **{f"({n})": own for n, own in status["baselines"].items()}}
    stability = pd.DataFrame(status["stability"], dtype=float).T.rename_axis("feature")
    charts = {title: _chart(history, names) for title, names in _CHARTS.items()}
    return page.template("streamrules.serving.http", "dashboard.html").render(
        title=service.name,
        status=status,
        measures=pd.DataFrame({"measure": list(figures), "value": list(figures.values())}),
        charts={title: chart for title, chart in charts.items() if chart},
        stability=stability.reset_index(),
        rules=page.section(service.rules(), _RULES_SHOWN, plots=False),
        changes=pd.DataFrame(service.changes(), columns=["seen", "change", "rule"]),
    )


def _chart(history: list[dict[str, float]], names: tuple[str, ...]) -> dict[str, Any] | None:
    """Lay out curves for inline SVG. matplotlib would hold up other requests for a second."""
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
            "name": name.replace("_", " "),
            "colour": colour,
            "points": " ".join(place(p, name) for p in points),
        }
        for name, colour in zip(names, drawing.COLOURS, strict=False)
    ]
    ends = {"low": f"{low:.3g}", "high": f"{high:.3g}", "first": int(first), "last": int(last)}
    return {"curves": curves, "width": _WIDTH, "height": _HEIGHT, **ends}
