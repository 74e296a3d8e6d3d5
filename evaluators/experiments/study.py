"""The results of an experiment."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evaluators.experiments import latex, outputs
from evaluators.experiments.presentation import Presentation, ranks_if_any
from evaluators.experiments.ranks import Ranks, friedman
from evaluators.experiments.records import Record
from streamrules import arguments
from streamrules.errors import InputError, unknown
from streamrules.files import write_text
from streamrules.measures import without_nan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
_NAMES = ["learner", "stream", "seed"]
_COUNTS = ("rules", "size", "memory", "unanswered")
_LOWER_IS_BETTER = {
    *("log_loss", "brier", "mae", "mmae", "rmse", "interval_width", "nmi", "cost"),
    *("seconds", "cumulative_range", *_COUNTS),
}
_NEITHER_IS_BETTER = ("coverage", "mean_probability", "positive_rate")
_SIZE_TITLES = {"size": "Rules or nodes", "memory": "Bytes"}


class Study:
    """Every cell of an experiment. `experiment` and `load_study` return one.

    Attributes
    ----------
    results
        A tidy table with the columns learner, stream, seed, measure and value. If the evaluator has
        a grid, this and the other tables have a `setting` too.
    curves, recovery
        The windows and the drifts of each cell.
    failures
        The cells that failed, with their errors.

    References
    ----------
    Demšar, "Statistical Comparisons of Classifiers over Multiple Data Sets", 2006.

    Examples
    --------
    >>> import tempfile
    >>> from evaluators import experiment
    >>> plan = {"learners": {"a": "idra", "b": "crea"}, "streams": {"SEA": "sea"}}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     study = experiment(plan, output=folder)
    >>> study.table("accuracy").shape
    (1, 2)
    """

    def __init__(self, records: list[Record], presentation: Presentation) -> None:
        self._records, self._presentation = records, presentation
        names = self._names
        lines = [
            [*(record[name] for name in names), measure, value]
            for record in records
            for measure, value in _with_nan(record.get("measures", {})).items()
        ]
        self.results = pd.DataFrame(lines, columns=[*names, "measure", "value"])
        self.curves, self.recovery = self._stacked("curve"), self._stacked("recovery")
        failed = [record for record in records if "error" in record]
        self.failures = pd.DataFrame(failed, columns=[*names, "error"])

    @property
    def measures(self) -> list[str]:
        """The names of the measures that the cells have."""
        return list(self.results["measure"].unique())

    @property
    def warnings(self) -> list[str]:
        """What the evaluator warned of, once for each stream."""
        each = (f"{r['stream']}: {text}" for r in self._records for text in r.get("warnings", ()))
        return list(dict.fromkeys(each))

    @property
    def provenance(self) -> pd.DataFrame:
        """What made each cell: its specs and seeds, hashes of data and code, and versions."""
        known = [record for record in self._records if "provenance" in record]
        lines = [{**{name: r[name] for name in self._names}, **r["provenance"]} for r in known]
        return pd.DataFrame(lines, columns=None if lines else self._names)

    @property
    def settings(self) -> dict[str, Study]:
        """A study for each point of the evaluator's grid, by a name such as `"delay=1000"`."""
        parts: dict[str, list[Record]] = {}
        for record in map(dict, self._records):
            if setting := record.pop("setting", None):
                parts.setdefault(setting, []).append(record)
        return {name: Study(records, self._presentation) for name, records in parts.items()}

    def table(self, measure: str | None = None, statistic: str = "mean") -> pd.DataFrame:
        """Return streams by learners: the `"mean"` or `"std"` of a measure over the seeds.

        If there are `settings`, each seed's results are first averaged over them. A learner that
        failed on a stream with any seed has a gap there, since its other seeds are no fair sample.
        """
        measure = measure or self._leading
        if measure not in self.measures:
            raise unknown("measure", measure, self.measures)
        values = self.results[self.results["measure"] == measure].groupby(_NAMES)["value"]
        whole = values.mean()[values.size() >= len(self._distinct("setting"))]
        cells = whole.groupby(["stream", "learner"]).agg(statistic)
        failed = pd.MultiIndex.from_frame(self.failures[["stream", "learner"]])
        table = cells.mask(cells.index.isin(failed)).unstack()
        return table.reindex(index=self._distinct("stream"), columns=self._distinct("learner"))

    def ranks(self, measure: str | None = None) -> Ranks:
        """Rank the learners over the streams by their means."""
        measure = measure or self._leading
        return friedman(
            self.table(measure).dropna(axis="columns", how="all"),
            higher_is_better=measure not in _LOWER_IS_BETTER,
            control=self._presentation.control,
        )

    def to_latex(self, measure: str | None = None, *, digits: int | None = None) -> str:
        """Return a booktabs table of mean ± deviation, with the best in bold, and mean ranks."""
        measure = measure or self._leading
        digits = _digits(measure, 3) if digits is None else arguments.whole("digits", digits, 0, 15)
        higher = None if measure in _NEITHER_IS_BETTER else measure not in _LOWER_IS_BETTER
        ranks = None if higher is None else ranks_if_any(self, measure)
        means = self.table(measure).dropna(how="all")
        deviations = self.table(measure, "std").loc[means.index]
        mean_ranks = ranks.table["mean_rank"] if ranks and len(means) > 1 else None
        return latex.tabular(means, deviations, mean_ranks, higher, digits)

    def plot(self, stream: str, measure: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw each learner's curve on one stream: the mean over the seeds, and their deviation."""
        from evaluators.experiments import figures

        if stream not in (streams := list(self.curves["stream"].unique())):
            raise unknown("stream with curves", stream, streams)
        own = self.curves[self.curves["stream"] == stream]
        if "setting" in own:
            own = own.assign(learner=own["learner"] + ", " + own["setting"])
        measure = measure or self._presentation.plotted(own)
        return figures.curves(own, measure, self._drifts_of(stream), ax)

    def plot_ranks(
        self, measure: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None
    ) -> Axes:
        """Draw the critical-difference diagram; see `Ranks.plot`."""
        return self.ranks(measure).plot(alpha=alpha, ax=ax)

    def plot_size(self, measure: str = "size", *, ax: Axes | None = None) -> Axes:
        """Draw each model's final `"size"` or `"memory"` against its seconds, on each stream."""
        from evaluators.experiments import figures

        title = _SIZE_TITLES[arguments.one_of("measure", measure, *_SIZE_TITLES)]
        return figures.size_against_time(self.table(measure), self.table("seconds"), title, ax)

    def __str__(self) -> str:
        if settings := self.settings:
            return "\n\n".join(f"With {name}\n\n{part}" for name, part in settings.items())
        parts = []
        for measure in self._presentation.shown(self.results):
            means, style = self.table(measure), f"{{:.{_digits(measure, 4)}f}}".format
            cells = means.map(style)
            if self.results["seed"].nunique() > 1:
                cells += " ±" + self.table(measure, "std").map(style)
            cells = cells.where(means.notna(), "-")
            parts.append(f"{measure}\n{cells.rename_axis(index=None, columns=None).to_string()}")
        if ranks := ranks_if_any(self):
            parts.append(f"Ranks by {self._leading}\n{ranks}")
        return "\n\n".join(parts)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write study.json, which `load_study` reads, and tables and figures for people."""
        (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
        document = {
            "format": FORMAT_VERSION,
            "report": dataclasses.asdict(self._presentation),
            "cells": self._records,
        }
        write_text(folder / "study.json", json.dumps(without_nan(document), allow_nan=False))
        outputs.write(self, self._presentation, folder)

    @property
    def _names(self) -> list[str]:
        return [*_NAMES, "setting"] if any("setting" in r for r in self._records) else _NAMES

    def _distinct(self, name: str) -> list[Any]:
        return list(dict.fromkeys(record.get(name) for record in self._records))

    @property
    def _leading(self) -> str:
        if not (shown := self._presentation.shown(self.results)):
            raise InputError("no cell of this study has finished; see its failures")
        return shown[0]

    def _drifts_of(self, stream: str) -> list[int]:
        """Return where a stream drifts. Thinning moves that a little with the seed."""
        own = self.recovery[self.recovery["stream"] == stream]
        if own.empty:
            return []
        places = own["drift"].groupby(own.groupby(self._names).cumcount()).mean()
        return [round(place) for place in places]

    def _stacked(self, part: str) -> pd.DataFrame:
        names = self._names
        frames = [
            pd.DataFrame({**{name: record[name] for name in names}, **_with_nan(record[part])})
            for record in self._records
            if any(record.get(part, {}).values())
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)


def _digits(measure: str, usual: int) -> int:
    return 0 if measure in ("size", "memory") else usual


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
