"""The results of several learners on one stream, and their table as text and as HTML."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evaluators.scoring.drifts import DETECTION_MEASURES
from streamrules.data.values import spell
from streamrules.errors import InputError
from streamrules.files import write_text
from streamrules.measures import without_nan
from streamrules.measures.findings import Finding
from streamrules.measures.meanings import is_rare
from streamrules.pickling import picklable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evaluators.results.evaluation import Evaluation

_HIDDEN = ("positive_rate", "top_precision", "top_lift")
_HIDDEN_IF_RARE = (*_HIDDEN, "kappa", "kappa_t", "kappa_m", "balanced_accuracy")
_HIDDEN_IF_COMMON = (*_HIDDEN, "ks", "brier", "f1", "g_mean")
_LAST = ("rules", "seconds", "unanswered")
_FORMATS = {
    **dict.fromkeys(["rules", "unanswered", *DETECTION_MEASURES], ",.0f"),
    **dict.fromkeys(["rmse", "interval_width"], ".5g"),
    "cost": ",.1f",
    "seconds": ".2f",
}


@picklable
class Comparison(Mapping[str, Any]):
    """The results of several learners on one stream, by name.

    >>> from evaluators import compare
    >>> from streamrules import CREA, IDRA
    >>> results = compare({"a": IDRA(), "b": CREA()}, [({"age": 40}, "yes")] * 10)
    >>> results.table()["accuracy"].to_dict()
    {'a': 0.9, 'b': 0.9}
    """

    def __init__(self, results: Mapping[str, Any]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Any:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def _first(self) -> Any:
        return next(iter(self.values()))

    @property
    def baselines(self) -> dict[str, float]:
        """The accuracy, or for a number the RMSE, of two guesses that know no feature."""
        return dict(self._first.baselines)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Those of all the learners, once each."""
        return tuple(dict.fromkeys(each for result in self.values() for each in result.findings))

    def table(self, *, baselines: bool = False) -> pd.DataFrame:
        """Return the main measures with a row per learner, and per baseline if asked."""
        rows = [(name, result.headline()) for name, result in self.items()]
        if baselines:
            lines = self._first.baseline_lines().items()
            rows += [(f"({name.replace('_', ' ')})", line) for name, line in lines]
        names = pd.Index([name for name, _ in rows], name="learner")
        return pd.DataFrame([row for _, row in rows], names).astype(float)

    def plot(
        self,
        measure: str = "accuracy",
        *,
        ax: Axes | None = None,
        cumulative: bool = False,
        baselines: bool = False,
        width: float | None = None,
        learners: Iterable[str] | None = None,
    ) -> Axes:
        """Draw one curve per learner, with known drifts and alarms marked, and return the axes.

        `measure` is a column of `Result.windows`; `cumulative` picks the cumulative accuracy.
        `"lift"` draws the lift by tenth instead. For regressors the default is `"rmse"`.
        `width` is that of a new figure in inches, and `learners` names those to draw.
        """
        from evaluators.reporting import chosen_learners, figure_size, plots

        measure = "rmse" if measure == "accuracy" and "rmse" in self._first.windows else measure
        if cumulative and measure != "accuracy":
            raise InputError(f"only accuracy has a cumulative curve, not {measure!r}")
        shown = {name: self[name] for name in chosen_learners(self, learners)}
        ax = ax or plots.shown_axes(figure_size(width))
        if measure == "lift" and self._first.positive is not None:
            return plots.lift({name: result.lift for name, result in shown.items()}, ax)
        curves = {name: result.windows for name, result in shown.items()}
        measure = "cumulative_accuracy" if cumulative else measure
        plots.curves(curves, measure, self._first.spans, ax, baselines)
        alarms = {name: result.alarms for name, result in shown.items()}
        plots.mark_alarms(ax, self._first.windows, alarms)
        return ax

    def report(self, path: str | os.PathLike[str], title: str = "streamrules report") -> None:
        """Write one self-contained HTML page. With `history=True` it has the rules too."""
        from evaluators.reporting import report

        write_text(Path(path), report.render(self, title))

    def to_dict(self) -> dict[str, Any]:
        """Return what `streamrules run --json` prints."""
        first = self._first
        return {
            "rows": first.rows,
            "rows_read": first.rows_read,
            "unlabelled": first.unlabelled,
            "pending": first.pending,
            "warnings": list(first.warnings),
            "findings": [finding._asdict() for finding in self.findings],
            "baselines": without_nan(self.baselines),
            "learners": [result.to_dict() for result in self.values()],
        }

    def __repr__(self) -> str:
        return as_text(self.table(baselines=True), self._first)

    def _repr_html_(self) -> str:
        return as_html(self.table(baselines=True), self._first)


def shown_columns(table: pd.DataFrame, result: Evaluation) -> pd.DataFrame:
    """Keep the measures that suit a result's stream, and all that the user asked for."""
    hidden = _HIDDEN_IF_RARE if is_rare(result.positive_rate) else _HIDDEN_IF_COMMON
    kept = [name for name in table if name not in (*hidden, *_LAST) or name in result.metrics]
    return table[[*kept, *_LAST]].dropna(axis="columns", how="all")


def footnote(result: Evaluation) -> str:
    """Say what a table's coverage is, or which class its two-class measures are about."""
    if getattr(result, "coverage", -1) >= 0:
        return "Coverage is the share of targets within the 90% prediction intervals."
    if result.positive is None:
        return ""
    label, rate = spell(result.positive), result.positive_rate
    return f"The positive class is {label}: its true rate is {rate:.4f}."


def as_text(table: pd.DataFrame, result: Evaluation) -> str:
    """Write for a terminal a table of measures on this result's stream."""
    lines = _formatted(shown_columns(table, result)).to_string().splitlines()
    return "\n".join([*(line.rstrip() for line in lines), footnote(result)]).rstrip()


def as_html(table: pd.DataFrame, result: Evaluation) -> str:
    """Write for a notebook a table of measures on this result's stream."""
    cells = _formatted(shown_columns(table, result))
    return f"{cells.to_html(border=0)}<p>{html.escape(footnote(result))}</p>"


def _formatted(table: pd.DataFrame) -> pd.DataFrame:
    formats = {**_FORMATS, "mae": ".5g"} if "rmse" in table else _FORMATS
    columns = {
        name: ["" if pd.isna(v) else format(v, formats.get(str(name), ".4f")) for v in values]
        for name, values in table.items()
    }
    return pd.DataFrame(columns, table.index.rename(None))
