"""The results of an experiment."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evaluators.experiments import drawing, latex, outputs
from evaluators.experiments.directions import NEITHER_IS_BETTER, digits_of, higher_is_better
from evaluators.experiments.presentation import Presentation, ranks_if_any
from evaluators.experiments.ranks import Ranks, friedman, wilcoxon
from evaluators.experiments.records import Record
from streamrules import arguments
from streamrules.errors import InputError, unknown
from streamrules.files import write_text
from streamrules.measures import without_nan
from streamrules.pickling import picklable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
_NAMES = ["learner", "stream", "seed"]
_DRAWING = ("width", "learners", "bands")
_SIZE_TITLES = {"size": "Rules or nodes", "memory": "Bytes"}


@picklable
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
    def learners(self) -> pd.DataFrame:
        """Whether each learner was `told_horizon`: how late its labels come. None if unknown."""
        told = dict.fromkeys(self._distinct("learner"))
        told |= {r["learner"]: r["told_horizon"] for r in self._records if "told_horizon" in r}
        return pd.DataFrame({"told_horizon": told}).rename_axis("learner")

    @property
    def alarms(self) -> pd.DataFrame:
        """The `row` of each alarm of each cell."""
        names = self._names
        lines = [[*map(r.get, names), row] for r in self._records for row in r.get("alarms", ())]
        return pd.DataFrame(lines, columns=[*names, "row"])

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
            higher_is_better=higher_is_better(measure, self._records),
            control=self._presentation.control,
        )

    def wilcoxon(self, measure: str | None = None) -> pd.DataFrame:
        """Test each pair of learners over the streams, with Holm's correction."""
        measure = measure or self._leading
        higher = higher_is_better(measure, self._records)
        return wilcoxon(self.table(measure), higher_is_better=higher)

    def to_latex(self, measure: str | None = None, *, digits: int | None = None) -> str:
        """Return a booktabs table of mean ± deviation, with the best in bold, and mean ranks."""
        measure = measure or self._leading
        digits = (
            digits_of(measure, 3) if digits is None else arguments.whole("digits", digits, 0, 15)
        )
        higher = None if measure in NEITHER_IS_BETTER else higher_is_better(measure, self._records)
        ranks = None if higher is None else ranks_if_any(self, measure)
        means = self.table(measure)  # A stream where nothing was detected is a result too.
        means = means if measure == "detection_delay" else means.dropna(how="all")
        deviations = self.table(measure, "std").loc[means.index]
        mean_ranks = ranks.table["mean_rank"] if ranks and len(means) > 1 else None
        return latex.tabular(means, deviations, mean_ranks, higher, digits)

    def plot(
        self,
        stream: str,
        measure: str | None = None,
        *,
        ax: Axes | None = None,
        width: float | None = None,
        learners: Iterable[str] | None = None,
        bands: bool | None = None,
    ) -> Axes:
        """Draw each learner's curve on one stream: the mean over the seeds, and their deviation.

        `width` is in inches, `learners` names those to draw, and `bands=False` leaves out the
        deviation. By default they are those of the study's `[report]`.
        """
        from evaluators.experiments import figures

        if stream not in (streams := list(self.curves["stream"].unique())):
            raise unknown("stream with curves", stream, streams)
        own = self.curves[self.curves["stream"] == stream]
        own = drawing.rows_of(self._drawn(learners), own)
        if own.empty:
            raise InputError(f"none of these learners has finished on {stream!r}")
        if "setting" in own:
            own = own.assign(learner=list(map(drawing.curve_name, own["learner"], own["setting"])))
        measure = measure or self._presentation.plotted(own)
        records = [record for record in self._records if record["stream"] == stream]
        marks = drawing.spans(records), drawing.alarms(records)
        return figures.curves(own, measure, *marks, self._axes(ax, width), self._has_bands(bands))

    def plot_grid(
        self,
        measure: str | None = None,
        key: str | None = None,
        *,
        stream: str | None = None,
        ax: Axes | None = None,
        width: float | None = None,
        learners: Iterable[str] | None = None,
        bands: bool | None = None,
    ) -> Axes:
        """Draw a measure against the values of a grid's `key`, such as `"delay"`.

        It is the mean over the streams, unless one is named. The rest is as in `plot`.
        """
        from evaluators.experiments import figures

        measure = measure or self._leading
        if stream not in (None, *(streams := self.table(measure).index)):
            raise unknown("stream", stream, streams)
        own = self.results[self.results["measure"] == measure]
        own = own[own["stream"].isin([stream] if stream else streams)]
        drawn = self._drawn(learners)
        key, points = drawing.grid_points(drawing.rows_of(drawn, own), key)
        ax = self._axes(ax, width)
        return figures.against_grid(points, key, measure, drawn, ax, self._has_bands(bands))

    def plot_ranks(
        self,
        measure: str | None = None,
        *,
        alpha: float = 0.05,
        ax: Axes | None = None,
        width: float | None = None,
    ) -> Axes:
        """Draw the critical-difference diagram; see `Ranks.plot`."""
        return self.ranks(measure).plot(alpha=alpha, ax=ax, width=width or self._presentation.width)

    def plot_size(
        self,
        measure: str = "size",
        *,
        ax: Axes | None = None,
        width: float | None = None,
        learners: Iterable[str] | None = None,
    ) -> Axes:
        """Draw each model's final `"size"` or `"memory"` against its seconds, on each stream."""
        from evaluators.experiments import figures

        title = _SIZE_TITLES[arguments.one_of("measure", measure, *_SIZE_TITLES)]
        sizes = self.table(measure)[self._drawn(learners)]
        return figures.size_against_time(sizes, self.table("seconds"), title, self._axes(ax, width))

    def __str__(self) -> str:
        if settings := self.settings:
            return "\n\n".join(f"With {name}\n\n{part}" for name, part in settings.items())
        parts = []
        for measure in self._presentation.shown(self.results):
            means, style = self.table(measure), f"{{:.{digits_of(measure, 4)}f}}".format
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
        report = dataclasses.asdict(self._presentation)
        document = {
            "format": FORMAT_VERSION,
            "figures": {name: report.pop(name) for name in _DRAWING},
            "report": report,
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

    def _axes(self, ax: Axes | None, width: float | None) -> Axes:
        from evaluators.reporting import plots

        return ax or plots.shown_axes(plots.size_for(width or self._presentation.width))

    def _drawn(self, learners: Iterable[str] | None) -> list[str]:
        from evaluators.reporting import plots

        return plots.chosen(self._distinct("learner"), learners or self._presentation.learners)

    def _has_bands(self, bands: bool | None) -> bool:
        return self._presentation.bands if bands is None else arguments.flag("bands", bands)

    def _stacked(self, part: str) -> pd.DataFrame:
        names = self._names
        frames = [
            pd.DataFrame({**{name: record[name] for name in names}, **_with_nan(record[part])})
            for record in self._records
            if any(record.get(part, {}).values())
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)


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
            shown = Presentation(**document["report"], **document.get("figures", {}))
            return Study(document["cells"], shown)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not a study") from None
    raise InputError(f"{path} has format {version}, which needs a newer streamrules")
