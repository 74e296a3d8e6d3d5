"""The results of an experiment, and the files that hold them."""

import dataclasses
import json
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evaluators.experiments.cell import Record
from evaluators.experiments.ranks import Ranks, friedman
from evaluators.reporting.tables import is_rare
from evaluators.scoring.measures import without_nan
from streamrules.errors import InputError, unknown
from streamrules.files import write_text
from streamrules.rules.export.spreadsheet import to_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
_NAMES = ["learner", "stream", "seed"]
_ERRORS = {
    "log_loss",
    "mae",
    "mmae",
    "nmi",
    "cost",
    "brier",
    "unanswered",
    "rmse",
    "interval_width",
}
_LOWER_IS_BETTER = {*_ERRORS, "seconds", "rules", "cumulative_range"}


@dataclass(frozen=True)
class Presentation:
    """The `[report]` table: which measures to show (the first is ranked), and which curve."""

    tables: list[str] | None = None
    curve: str = "accuracy"
    control: str | None = None


class Study:
    """Every cell of an experiment.

    Attributes
    ----------
    results
        A tidy table with the columns learner, stream, seed, measure and value.
    curves, recovery
        The windows and the drifts of each cell.
    failures
        The cells that failed, with their errors.

    docs/experiments.md has an example.
    """

    def __init__(self, records: list[Record], presentation: Presentation) -> None:
        self._records, self._presentation = records, presentation
        lines = [
            [*(record[name] for name in _NAMES), measure, value]
            for record in records
            for measure, value in _with_nan(record.get("measures", {})).items()
        ]
        self.results = pd.DataFrame(lines, columns=[*_NAMES, "measure", "value"])
        self.curves, self.recovery = self._stacked("curve"), self._stacked("recovery")
        failed = [record for record in records if "error" in record]
        self.failures = pd.DataFrame(failed, columns=[*_NAMES, "error"])

    @property
    def measures(self) -> list[str]:
        return list(self.results["measure"].unique())

    @property
    def warnings(self) -> list[str]:
        """What the evaluator warned of, once for each stream."""
        each = (f"{r['stream']}: {text}" for r in self._records for text in r.get("warnings", ()))
        return list(dict.fromkeys(each))

    def table(self, measure: str | None = None, statistic: str = "mean") -> pd.DataFrame:
        """Return streams by learners: the `"mean"` or `"std"` of a measure over the seeds."""
        measure = measure or self._leading
        if measure not in self.measures:
            raise unknown("measure", measure, self.measures)
        values = self.results[self.results["measure"] == measure]
        table = values.groupby(["stream", "learner"])["value"].agg(statistic).unstack()
        streams, learners = (
            list(dict.fromkeys(r[n] for r in self._records)) for n in _NAMES[1::-1]
        )
        return table.reindex(index=streams, columns=learners)

    def ranks(self, measure: str | None = None) -> Ranks:
        """Rank the learners over the streams by their means."""
        measure = measure or self._leading
        return friedman(
            self.table(measure).dropna(axis="columns", how="all"),
            higher_is_better=measure not in _LOWER_IS_BETTER,
            control=self._presentation.control,
        )

    def plot(self, stream: str, measure: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each learner's curve on one stream, averaged over the seeds."""
        from evaluators.reporting import plots

        if stream not in (streams := list(self.curves["stream"].unique())):
            raise unknown("stream with curves", stream, streams)
        own = self.curves[self.curves["stream"] == stream]
        means = {
            str(name): curves.groupby("row", as_index=False).mean(numeric_only=True)
            for name, curves in own.drop(columns="time", errors="ignore").groupby(
                "learner", sort=False
            )
        }
        if "time" in own and len(times := own.groupby("row")["time"].first().dropna()):
            if isinstance(times.iloc[0], str):
                times = pd.to_datetime(times, format="ISO8601")
            means = {name: mean.assign(time=mean["row"].map(times)) for name, mean in means.items()}
        drifts: Any = self.recovery[self.recovery["stream"] == stream].get("drift", [])
        return plots.curves(means, measure or self._curve_of(own), sorted(set(drifts)), ax)

    def __str__(self) -> str:
        parts = []
        for measure in self._shown:
            means = self.table(measure)
            cells = means.map("{:.4f}".format)
            if self.results["seed"].nunique() > 1:
                cells += " ±" + self.table(measure, "std").map("{:.4f}".format)
            cells = cells.where(means.notna(), "-")
            parts.append(f"{measure}\n{cells.rename_axis(index=None, columns=None).to_string()}")
        if ranks := self._ranks_if_any():
            parts.append(f"Ranks by {self._shown[0]}\n{ranks}")
        return "\n\n".join(parts)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write study.json, which `load_study` reads, and tables and figures for people."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        document = {
            "format": FORMAT_VERSION,
            "report": dataclasses.asdict(self._presentation),
            "cells": self._records,
        }
        write_text(folder / "study.json", json.dumps(without_nan(document), allow_nan=False))
        summary = self.results.groupby(["measure", "stream", "learner"], sort=False)["value"]
        ranks = self._ranks_if_any()
        tables = {
            "results": self.results,
            "summary": summary.agg(["mean", "std", "count"]).reset_index(),
            "curves": self.curves,
            "recovery": self.recovery,
            "failures": self.failures,
            "ranks": ranks.table.reset_index(names="learner") if ranks else pd.DataFrame(),
        }
        for name, table in tables.items():
            write_text(folder / f"{name}.csv", to_csv(table))
        notes = "".join(f"\nwarning: {text}\n" for text in self.warnings)
        write_text(folder / "tables.txt", f"{self}\n{notes}")
        self._save_figures(folder / "figures")

    def _save_figures(self, folder: Path) -> None:
        from evaluators.reporting import plots

        folder.mkdir(exist_ok=True)
        for stale in folder.glob("curve-*.png"):
            stale.unlink()
        streams = (
            self.curves["stream"].unique() if self._curve_of(self.curves) in self.curves else ()
        )
        for number, stream in enumerate(streams, 1):
            name = re.sub(r"\W+", "-", stream)[:80]
            plots.save(
                self.plot(stream, ax=plots.blank_axes()), folder / f"curve-{number}-{name}.png"
            )

    @property
    def _shown(self) -> list[str]:
        wanted = [m for m in self._presentation.tables or () if m in self.measures]
        rates = self.results["value"][self.results["measure"] == "positive_rate"]
        if not wanted and len(rates) and all(map(is_rare, rates)):
            wanted = [m for m in ("auc", "average_precision", "log_loss") if m in self.measures]
        return (
            wanted or sorted(self.measures, key=lambda name: name not in ("accuracy", "rmse"))[:1]
        )

    @property
    def _leading(self) -> str:
        if not self._shown:
            raise InputError("no cell of this study has finished; see its failures")
        return self._shown[0]

    def _curve_of(self, curves: pd.DataFrame) -> str:
        """Return the measure to plot. Regressors have no accuracy."""
        measure, numeric = (
            self._presentation.curve,
            "rmse" in curves and curves["rmse"].notna().any(),
        )
        return "rmse" if measure == "accuracy" and numeric else measure

    def _ranks_if_any(self) -> Ranks | None:
        try:
            return self.ranks()
        except InputError:  # Too few learners finished.
            return None

    def _stacked(self, part: str) -> pd.DataFrame:
        frames = [
            pd.DataFrame({**{name: record[name] for name in _NAMES}, **_with_nan(record[part])})
            for record in self._records
            if any(record.get(part, {}).values())
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_NAMES)


def _with_nan(value: Any) -> Any:
    """Undo `without_nan`, within a part that holds only figures."""
    if isinstance(value, dict):
        return {key: _with_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nan(item) for item in value]
    return math.nan if value is None else value


def load_study(folder: str | os.PathLike[str]) -> Study:
    """Open the results that an experiment wrote to a folder."""
    path = Path(folder) / "study.json"
    try:
        document: Any = json.loads(path.read_bytes())
        if (version := document["format"]) <= FORMAT_VERSION:
            return Study(document["cells"], Presentation(**document["report"]))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not a study") from None
    raise InputError(f"{path} has format {version}, which needs a newer streamrules")
