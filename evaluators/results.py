"""The results of evaluating a classifier, a regressor, or several learners on one stream."""

from __future__ import annotations

import abc
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import InitVar, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import pandas as pd

from evaluators.scoring import drifts
from evaluators.scoring.drifts import DETECTION_MEASURES, Detection, Span
from evaluators.scoring.measures import DETAILS, HEADLINE, RARE_CLASS, Counts
from evaluators.scoring.tables import LAST_COLUMNS, as_html, as_text
from streamrules import arguments, drawing
from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.files import write_text
from streamrules.measures.findings import Finding, Rates, calibration_finding
from streamrules.measures.meanings import is_rare, without_nan
from streamrules.pickling import picklable
from streamrules.rules.ensemble_rules import Rules

if TYPE_CHECKING:
    from matplotlib.axes import Axes

REGRESSION_MEASURES = ("rmse", "mae", "r2", "coverage", "interval_width")
_LEADING_IF_RARE = (
    *("auc", "average_precision", "log_loss", "ks"),
    *("brier", "f1", "g_mean", "mean_probability"),
)


@picklable
class Setting(NamedTuple):
    """A learner with its arguments, and facts about its stream by heading."""

    learner: str = ""
    stream: Mapping[str, str] = {}


@picklable
@dataclass(repr=False, eq=False, kw_only=True)
class Evaluation(abc.ABC):
    """What every learner's result has. docs/evaluation.md defines each attribute."""

    name: str
    rows: int
    rows_read: int
    unlabelled: int
    unanswered: int
    rules: int | None
    seconds: float
    route: str
    metrics: dict[str, float]
    drifts: tuple[int, ...]
    drift_widths: tuple[int, ...]
    history: dict[int, Rules]
    pending: int = 0
    warnings: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    times: Any = None  # at which the windows end, in the stream's own type
    sizes: dict[int, int | None] | None = None
    stability: pd.DataFrame | None = None
    setting: Setting = Setting()  # noqa: RUF009, it is immutable.
    alarms: list[int] = field(default_factory=list)
    has_detector: bool = False
    knows_drifts: bool = False
    max_delay: int | None = None
    told_horizon: bool = False
    rule_log: pd.DataFrame | None = None  # `rule_events`, with each `verdict` and `member`
    events_left_out: int = 0
    rule_coverage: float = math.nan
    rule_length: float = math.nan
    rule_curves: dict[str, list[float]] | None = None

    positive_rate = math.nan

    @property
    @abc.abstractmethod
    def windows(self) -> pd.DataFrame:
        """The measures of each window, with the row and any time at which it ends."""

    @abc.abstractmethod
    def headline(self) -> dict[str, float | None]:
        """Return the main measures, in the order of a table's columns."""

    @abc.abstractmethod
    def baseline_lines(self) -> dict[str, dict[str, float]]:
        """Return those measures that each baseline has."""

    @property
    def positive(self) -> Label:
        """The class that the two-class measures are about. A numeric target has none."""
        return None

    @property
    def spans(self) -> list[Span]:
        """The `begin`, `middle` and `end` of each known drift."""
        return drifts.spans_of(self.drifts, self.drift_widths)

    @property
    def detection_delay(self) -> float:
        """The mean number of rows from a drift's beginning to its alarm, if it had one."""
        delays = self._detection.delays if self._detection else []
        return float(pd.Series(delays, dtype=float).mean())

    @property
    def missed_drifts(self) -> float:
        """The number of known drifts that had no alarm."""
        return sum(map(math.isnan, self._detection.delays)) if self._detection else math.nan

    @property
    def false_alarms(self) -> float:
        """The number of alarms that no known drift accounts for."""
        return self._detection.false_alarms if self._detection else math.nan

    @cached_property
    def recovery(self) -> pd.DataFrame:
        """For each known drift, the drop in accuracy or R², and the rows needed to recover."""
        frame = drifts.recovery_frame(self.windows, self.spans)
        return frame.assign(detection_delay=self._detection.delays) if self._detection else frame

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The rules that came, went or changed between snapshots. This needs `history=True`."""
        return drifts.changes_along(self.history)

    @property
    def rule_events(self) -> pd.DataFrame:
        """What happened to each rule, in order of time. This needs `history`."""
        log = self._checked_log()
        return log.drop(columns=["verdict"] if (log["member"] > 1).any() else ["verdict", "member"])

    def plot(self, measure: str = "accuracy", *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw a column of `windows` along the stream; see `Comparison.plot`."""
        return Comparison({self.name: self}).plot(measure, ax=ax, **options)

    def plot_rules(self, n: int = 12, *, width: float | None = None) -> Axes:
        """Draw the lives of the `n` chief rules under the curve, and return their axes.

        `width` is that of the figure in inches. This needs `history`.
        """
        from evaluators.reporting import lives
        from evaluators.reporting.options import figure_size

        self._checked_log()
        return lives.draw(self, arguments.whole("n", n, 1, 100), figure_size(width)[0])

    def report(self, path: str | os.PathLike[str], title: str = "streamrules report") -> None:
        """Write an HTML page; see `Comparison.report`."""
        Comparison({self.name: self}).report(path, title)

    def table(self) -> pd.DataFrame:
        """Return the main measures as a table of one row."""
        return pd.DataFrame([self.headline()], pd.Index([self.name], name="learner"))

    def __repr__(self) -> str:
        return as_text(self.table(), self)

    def _repr_html_(self) -> str:
        return as_html(self.table(), self)

    @property
    def _detection(self) -> Detection | None:
        is_scored = self.has_detector and (self.knows_drifts or self.drifts)
        return drifts.detect(self.alarms, self.spans, self.max_delay) if is_scored else None

    def _checked_log(self) -> pd.DataFrame:
        if self.rule_log is None:
            advice = "evaluate a learner that has rules, with history=True"
            raise InputError(f"{self.name} has no rule events; {advice}")
        return self.rule_log

    def _closing_columns(self) -> dict[str, float | None]:
        """Return the last measures of `headline`, which classifiers and regressors both have."""
        line: dict[str, float | None] = dict(self.metrics)
        if self.has_detector:
            line["n_alarms"] = len(self.alarms)
        if self._detection:
            line |= {name: getattr(self, name) for name in DETECTION_MEASURES[1:]}
        line |= {"rule_coverage": self.rule_coverage, "rule_length": self.rule_length}
        return line | {"rules": self.rules, "seconds": self.seconds, "unanswered": self.unanswered}

    def _with_time_and_size(self, windows: pd.DataFrame) -> pd.DataFrame:
        if self.times is not None and "time" not in windows:
            windows.insert(1, "time", self.times)
        sizes = windows["row"].map(self.sizes or {}).astype(float)
        return windows.assign(size=windows["rules"].fillna(sizes), **(self.rule_curves or {}))


@dataclass(repr=False, eq=False, kw_only=True)
class Result(Evaluation):
    """One learner's measures. Rates run from 0 to 1, and an undefined measure is NaN.

    docs/evaluation.md defines each attribute.

    >>> from evaluators import prequential
    >>> from streamrules import IDRA
    >>> result = prequential(IDRA(), [({"age": 40}, "yes")] * 10, window=5)
    >>> result.accuracy, result.windows["accuracy"].tolist()
    (0.9, [0.8, 1.0])
    """

    numeric: ClassVar[Literal[False]] = False
    auc: float
    fixed_cost: float = math.nan
    counts: InitVar[Counts]

    accuracy = fading_accuracy = balanced_accuracy = math.nan
    kappa = kappa_t = kappa_m = log_loss = calibration_error = math.nan
    # These need two classes, or `positive`.
    average_precision = ks = brier = f1 = g_mean = math.nan
    mean_probability = top_precision = top_lift = math.nan

    def __post_init__(self, counts: Counts) -> None:
        self._counts = counts
        overall = counts.overall()
        self.baselines = {name: overall.pop(name) for name in ("majority", "no_change")}
        vars(self).update(overall, **(counts.two_class.overall if counts.two_class else {}))
        self.cost = self.metrics.get("cost", math.nan)
        self.mae = self.metrics.get("mae", math.nan)
        self.nmi = self.metrics.get("nmi", math.nan)
        if finding := self._miscalibration():
            self.findings += (finding,)

    def _miscalibration(self) -> Finding | None:
        advice = f"do not take those of {self.name} at face value"
        rate = self.positive_rate
        variance = rate * (1 - rate) if 0 < rate < 1 else 0.25
        margin = 4 * math.sqrt(variance / max(self.rows, 1))
        bias = Rates(self.mean_probability, rate).finding(margin, repr(self.positive), advice)
        return bias or calibration_finding(self.calibration_error, self.rows, advice)

    @property
    def positive(self) -> Label:
        """The class that the two-class measures are about, or None."""
        return self._counts.two_class.positive if self._counts.two_class else None

    def precision_at(self, share: float) -> float:
        """Return the share of positives among this share of the rows, those ranked highest."""
        share = arguments.number("share", share, 0, 1, above=True)
        return self._counts.two_class.precision_at(share) if self._counts.two_class else math.nan

    # Tables are built on demand: that takes longer than learning 10,000 rows.

    @cached_property
    def windows(self) -> pd.DataFrame:
        """The measures of each window, with the row and any time at which it ends."""
        return self._with_time_and_size(self._counts.window_frame())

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

    def headline(self) -> dict[str, float | None]:
        """Return the main measures. Those of ranking come first if one class is rare."""
        # pandas prints the two ends of a wide table, so the less usual measures go between them.
        unusual = [name for name in RARE_CLASS if name not in self.metrics]
        line = {name: getattr(self, name) for name in (*HEADLINE, *unusual)}
        line |= self._closing_columns()
        leading = _LEADING_IF_RARE if is_rare(self.positive_rate) else ()
        return {name: line[name] for name in leading} | line

    def baseline_lines(self) -> dict[str, dict[str, float]]:
        lines = {name: {"accuracy": accuracy} for name, accuracy in self.baselines.items()}
        if not math.isnan(self.fixed_cost):
            lines["one_decision"] = {"cost": self.fixed_cost}
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Return every measure but the windows, ready for JSON: undefined ones are None."""
        fields = {
            "name": self.name,
            **self.headline(),
            **{name: getattr(self, name) for name in DETAILS},
            "positive": self.positive,
            "fixed_cost": self.fixed_cost,
            "alarms": self.alarms,
            "told_horizon": self.told_horizon,
            "lift": self.lift.reset_index().to_dict("records"),
            "per_class": self.per_class.reset_index().to_dict("records"),
            "calibration": self.calibration.to_dict("records"),
            "recovery": self.recovery.to_dict("records"),
            "confusion": {
                "classes": self.confusion.index.tolist(),
                "counts": self.confusion.to_numpy().tolist(),
            },
        }
        return without_nan(fields)


@dataclass(repr=False, eq=False, kw_only=True)
class RegressionResult(Evaluation):
    """One regressor's errors. An undefined measure is NaN; docs/regression.md defines each.

    >>> from evaluators import prequential
    >>> from streamrules import ScorecardRegressor
    >>> rows = [({"odd": n % 2}, 3.0 * (n % 2)) for n in range(999)]
    >>> result = prequential(ScorecardRegressor(), rows)
    >>> result.rmse < result.baselines["mean"] < result.baselines["no_change"]
    True
    """

    numeric: ClassVar[Literal[True]] = True
    rmse: float
    mae: float
    r2: float
    coverage: float
    interval_width: float
    baseline_measures: dict[str, dict[str, float]]
    lines: dict[str, list[float]]

    @property
    def baselines(self) -> dict[str, float]:
        """The RMSE of the mean of the labels so far, and of the latest one."""
        return {name: line["rmse"] for name, line in self.baseline_measures.items()}

    @cached_property
    def windows(self) -> pd.DataFrame:
        """The measures of each window, with the row and any time at which it ends."""
        return self._with_time_and_size(pd.DataFrame(self.lines))

    def plot(self, measure: str = "rmse", *, ax: Axes | None = None, **options: Any) -> Axes:
        return super().plot(measure, ax=ax, **options)

    def headline(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in REGRESSION_MEASURES} | self._closing_columns()

    def baseline_lines(self) -> dict[str, dict[str, float]]:
        return self.baseline_measures

    def to_dict(self) -> dict[str, Any]:
        """Return every measure but the windows, ready for JSON: undefined ones are None."""
        fields = {"name": self.name, **self.headline(), "rows": self.rows, "route": self.route}
        details = {"alarms": self.alarms, "told_horizon": self.told_horizon}
        return without_nan({**fields, **details, "recovery": self.recovery.to_dict("records")})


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
        table = pd.DataFrame([row for _, row in rows], names).astype(float)
        return table[[*table.columns.drop(list(LAST_COLUMNS)), *LAST_COLUMNS]]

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
        from evaluators.reporting import plots
        from evaluators.reporting.options import chosen_learners, figure_size

        measure = "rmse" if measure == "accuracy" and "rmse" in self._first.windows else measure
        if cumulative and measure != "accuracy":
            raise InputError(f"only accuracy has a cumulative curve, not {measure!r}")
        shown = {name: self[name] for name in chosen_learners(self, learners)}
        ax = ax or drawing.shown_axes(figure_size(width))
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
            "findings": [finding.to_dict() for finding in self.findings],
            "baselines": without_nan(self.baselines),
            "learners": [result.to_dict() for result in self.values()],
        }

    def _printed(self) -> pd.DataFrame:
        return self.table(baselines=True)

    def __repr__(self) -> str:
        return as_text(self._printed(), self._first)

    def _repr_html_(self) -> str:
        return as_html(self._printed(), self._first)
