"""The results of an evaluation: one learner's, and a comparison of several."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import InitVar, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evaluators.reporting.tables import (
    format_table,
    html_table,
    in_reading_order,
    note,
    shown_columns,
)
from evaluators.scoring.history import changes_along
from evaluators.scoring.measures import DETAILS, HEADLINE, RARE_CLASS, Counts, without_nan
from evaluators.scoring.recovery import recovery_frame
from evaluators.setting import Setting
from streamrules import arguments
from streamrules.errors import InputError
from streamrules.files import write_text
from streamrules.rules.ensemble import Rules
from streamrules.rules.values import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(repr=False, eq=False, kw_only=True)
class Result:
    """One learner's measures. Rates run from 0 to 1, and an undefined measure is NaN.

    docs/evaluation.md defines each attribute.

    >>> from evaluators import prequential
    >>> from streamrules import IDRA
    >>> result = prequential(IDRA(), [({"age": 40}, "yes")] * 10, window=5)
    >>> result.accuracy, result.windows["accuracy"].tolist()
    (0.9, [0.8, 1.0])
    """

    name: str
    rows: int
    rows_read: int
    unlabelled: int
    unanswered: int
    auc: float
    rules: int | None
    seconds: float
    route: str
    metrics: dict[str, float]
    drifts: tuple[int, ...]
    drift_widths: tuple[int, ...]
    history: dict[int, Rules]
    counts: InitVar[Counts]
    pending: int = 0
    warnings: tuple[str, ...] = ()
    times: Any = None
    setting: Setting = Setting()  # noqa: RUF009, it is immutable.

    # These need two classes, or `positive`.
    average_precision = ks = brier = f1 = g_mean = math.nan
    mean_probability = positive_rate = top_precision = top_lift = math.nan

    def __post_init__(self, counts: Counts) -> None:
        self._counts = counts
        overall = counts.overall()
        self.accuracy = overall["accuracy"]
        self.fading_accuracy = overall["fading_accuracy"]
        self.balanced_accuracy = overall["balanced_accuracy"]
        self.kappa = overall["kappa"]
        self.kappa_t = overall["kappa_t"]
        self.kappa_m = overall["kappa_m"]
        self.log_loss = overall["log_loss"]
        self.calibration_error = overall["calibration_error"]
        self.g_mean = overall["g_mean"]
        for name, value in counts.two_class.overall.items() if counts.two_class else ():
            setattr(self, name, value)
        self.cost = self.metrics.get("cost", math.nan)
        self.mae = self.metrics.get("mae", math.nan)
        self.nmi = self.metrics.get("nmi", math.nan)
        self.baselines = {name: overall[name] for name in ("majority", "no_change")}

    @property
    def positive(self) -> Label:
        """The class that the two-class measures are about, or None."""
        return self._counts.two_class.positive if self._counts.two_class else None

    def precision_at(self, share: float) -> float:
        """Return the share of positives among this share of the rows, those ranked highest."""
        share, ranked = arguments.number("share", share, 0, 1, above=True), self._counts.two_class
        return ranked.precision_at(share) if ranked else math.nan

    # Tables are built on demand: that takes longer than learning 10,000 rows.

    @cached_property
    def windows(self) -> pd.DataFrame:
        """The measures of each window, with the row and any time at which it ends."""
        frame = self._counts.window_frame()
        if self.times is not None and "time" not in frame:
            frame.insert(1, "time", self.times)
        return frame

    @cached_property
    def lift(self) -> pd.DataFrame:
        """The positives in each tenth of the ranking, highest first. Empty without `positive`."""
        return self._counts.two_class.lift_frame() if self._counts.two_class else pd.DataFrame()

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """True classes down, predictions across. Rows without an answer are left out."""
        return self._counts.confusion_frame()

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """Each class's precision, recall and support."""
        return self._counts.per_class_frame()

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Mean confidence against accuracy, in ten bins of confidence."""
        return self._counts.calibration_frame()

    @cached_property
    def recovery(self) -> pd.DataFrame:
        """For each known drift, the drop in accuracy and the rows needed to recover."""
        return recovery_frame(self.windows, self.drifts, self.drift_widths)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The rules that came, went or changed between snapshots. This needs `history=True`."""
        return changes_along(self.history)

    def report(self, path: str | os.PathLike[str], title: str = "streamrules report") -> None:
        """Write an HTML page; see `Comparison.report`."""
        Comparison({self.name: self}).report(path, title)

    def table(self) -> pd.DataFrame:
        """Return the main measures as a table of one row."""
        return pd.DataFrame([self._headline()], pd.Index([self.name], name="learner"))

    def plot(self, measure: str = "accuracy", *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw a column of `windows` along the stream; see `Comparison.plot`."""
        return Comparison({self.name: self}).plot(measure, ax=ax, **options)

    def to_dict(self) -> dict[str, Any]:
        """Return every measure but the windows, ready for JSON: undefined ones are None."""
        fields = {
            "name": self.name,
            **self._headline(),
            **{name: getattr(self, name) for name in DETAILS},
            "positive": self.positive,
            "lift": self.lift.reset_index().to_dict("records"),
            "per_class": self.per_class.reset_index().to_dict("records"),
            "calibration": self.calibration.to_dict("records"),
            "recovery": self.recovery.to_dict("records"),
            "confusion": {
                "classes": self.confusion.index.tolist(),
                "counts": self.confusion.to_numpy().tolist(),
            },
        }
        return {name: without_nan(value) for name, value in fields.items()}

    def _headline(self) -> dict[str, Any]:
        first, rest = (
            {name: getattr(self, name) for name in names} for names in (HEADLINE, RARE_CLASS)
        )
        line = {**first, **self.metrics, "rules": self.rules, "seconds": self.seconds}
        return in_reading_order(
            {**line, "unanswered": self.unanswered, **rest, **self.metrics}, self.positive_rate
        )

    def __repr__(self) -> str:
        return f"{format_table(shown_columns(self.table(), self))}\n{note(self)}".rstrip()

    def _repr_html_(self) -> str:
        return html_table(shown_columns(self.table(), self), note(self))


class Comparison(Mapping[str, Result]):
    """The results of several learners on one stream, by name.

    >>> from evaluators import compare
    >>> from streamrules import CREA, IDRA
    >>> results = compare({"a": IDRA(), "b": CREA()}, [({"age": 40}, "yes")] * 10)
    >>> results.table()["accuracy"].to_dict()
    {'a': 0.9, 'b': 0.9}
    """

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def _first(self) -> Result:
        return next(iter(self.values()))

    @property
    def baselines(self) -> dict[str, float]:
        """The accuracy of guessing the commonest label so far, and of repeating the last."""
        return self._first.baselines

    def table(self, *, baselines: bool = False) -> pd.DataFrame:
        """Return the main measures with a row per learner, and per baseline if asked."""
        rows = [(name, result._headline()) for name, result in self.items()]
        if baselines:
            rows += [
                (f"({name.replace('_', ' ')})", {"accuracy": accuracy})
                for name, accuracy in self.baselines.items()
            ]
        names = pd.Index([name for name, _ in rows], name="learner")
        return pd.DataFrame([row for _, row in rows], names).astype(float)

    def plot(
        self,
        measure: str = "accuracy",
        *,
        ax: Axes | None = None,
        cumulative: bool = False,
        baselines: bool = False,
    ) -> Axes:
        """Draw one curve per learner, with known drifts marked, and return the axes.

        `measure` is a column of `Result.windows`; `cumulative` picks the cumulative accuracy.
        `"lift"` draws the lift by tenth instead.
        """
        from evaluators.reporting import plots

        if measure == "lift" and self._first.positive is not None:
            return plots.lift({name: result.lift for name, result in self.items()}, ax)
        curves = {name: result.windows for name, result in self.items()}
        drifts = self._first.drifts
        if cumulative and measure != "accuracy":
            raise InputError(f"only accuracy has a cumulative curve, not {measure!r}")
        measure = "cumulative_accuracy" if cumulative else measure
        return plots.curves(curves, measure, drifts, ax, baselines)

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
            "baselines": without_nan(self.baselines),
            "learners": [result.to_dict() for result in self.values()],
        }

    def __repr__(self) -> str:
        table = shown_columns(self.table(baselines=True), self._first)
        return f"{format_table(table)}\n{note(self._first)}".rstrip()

    def _repr_html_(self) -> str:
        return html_table(shown_columns(self.table(baselines=True), self._first), note(self._first))
