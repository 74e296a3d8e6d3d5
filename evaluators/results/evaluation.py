"""What the result of any evaluation has, whether of classes or of numbers."""

from __future__ import annotations

import abc
import math
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from evaluators.findings import Finding
from evaluators.reporting.tables import (
    format_table,
    html_table,
    note,
    shown_columns,
)
from evaluators.results.comparison import Comparison
from evaluators.results.setting import Setting
from evaluators.scoring import detection
from evaluators.scoring.detection import Detection, detect
from evaluators.scoring.history import changes_along
from evaluators.scoring.recovery import Span, recovery_frame, spans_of
from streamrules.pickling import picklable
from streamrules.rules.ensemble import Rules


@picklable
@dataclass(repr=False, eq=False, kw_only=True)
class Evaluation(abc.ABC):
    """One learner's way through a stream. docs/evaluation.md defines each attribute."""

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
    times: Any = None
    sizes: dict[int, int | None] | None = None
    stability: pd.DataFrame | None = None
    setting: Setting = Setting()  # noqa: RUF009, it is immutable.
    alarms: list[int] = field(default_factory=list)
    has_detector: bool = False
    knows_drifts: bool = False
    max_delay: int | None = None
    told_horizon: bool = False

    @abc.abstractmethod
    def headline(self) -> dict[str, Any]:
        """Return the main measures, in the order of a table's columns."""

    @abc.abstractmethod
    def baseline_lines(self) -> dict[str, dict[str, float]]:
        """Return those measures that each baseline has."""

    @property
    def spans(self) -> list[Span]:
        """The `begin`, `middle` and `end` of each known drift."""
        return spans_of(self.drifts, self.drift_widths)

    @cached_property
    def _detection(self) -> Detection | None:
        is_scored = self.has_detector and (self.knows_drifts or self.drifts)
        return detect(self.alarms, self.spans, self.max_delay) if is_scored else None

    @property
    def detection_delay(self) -> float:
        """The mean number of rows from a drift's beginning to its alarm, if it had one."""
        return float(pd.Series(self._detection and self._detection.delays, dtype=float).mean())

    @property
    def missed_drifts(self) -> float:
        """The number of known drifts that had no alarm."""
        return sum(map(math.isnan, self._detection.delays)) if self._detection else math.nan

    @property
    def false_alarms(self) -> float:
        """The number of alarms that no known drift accounts for."""
        return self._detection.false_alarms if self._detection else math.nan

    def _detection_line(self) -> dict[str, float]:
        scores = {name: getattr(self, name) for name in detection.MEASURES[1:] if self._detection}
        return {"n_alarms": len(self.alarms), **scores} if self.has_detector else {}

    def _recovery(self, windows: pd.DataFrame) -> pd.DataFrame:
        frame = recovery_frame(windows, self.spans)
        return frame.assign(detection_delay=self._detection.delays) if self._detection else frame

    def _with_time_and_size(self, windows: pd.DataFrame) -> pd.DataFrame:
        if self.times is not None and "time" not in windows:
            windows.insert(1, "time", self.times)
        sizes = windows["row"].map(self.sizes or {}).astype(float)
        return windows.assign(size=windows["rules"].fillna(sizes))

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The rules that came, went or changed between snapshots. This needs `history=True`."""
        return changes_along(self.history)

    def report(self, path: str | os.PathLike[str], title: str = "streamrules report") -> None:
        """Write an HTML page; see `Comparison.report`."""
        Comparison({self.name: self}).report(path, title)

    def table(self) -> pd.DataFrame:
        """Return the main measures as a table of one row."""
        return pd.DataFrame([self.headline()], pd.Index([self.name], name="learner"))

    def __repr__(self) -> str:
        return f"{format_table(shown_columns(self.table(), self))}\n{note(self)}".rstrip()

    def _repr_html_(self) -> str:
        return html_table(shown_columns(self.table(), self), note(self))
