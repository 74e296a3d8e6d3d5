"""What the result of any evaluation has, whether of classes or of numbers."""

from __future__ import annotations

import abc
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from evaluators.comparison import Comparison
from evaluators.findings import Finding
from evaluators.reporting.tables import (
    format_table,
    html_table,
    note,
    shown_columns,
)
from evaluators.scoring.history import changes_along
from evaluators.setting import Setting
from streamrules.rules.ensemble import Rules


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

    @abc.abstractmethod
    def headline(self) -> dict[str, Any]:
        """Return the main measures, in the order of a table's columns."""

    @abc.abstractmethod
    def baseline_lines(self) -> dict[str, dict[str, float]]:
        """Return those measures that each baseline has."""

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
