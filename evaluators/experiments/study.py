"""`Study`: the results of an experiment, as tables, tests and figures."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evaluators.experiments import presentation
from evaluators.experiments.presentation import DIGITS, Presentation, if_enough
from evaluators.experiments.ranks import Ranks, friedman, wilcoxon
from evaluators.reporting.options import chosen_learners, figure_size
from streamrules import arguments, drawing
from streamrules.errors import InputError, unknown
from streamrules.files import write_text
from streamrules.measures.meanings import LOWER_IS_BETTER, NEITHER_IS_BETTER, without_nan
from streamrules.pickling import picklable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evaluators.experiments.cell import Record

FORMAT_VERSION = 1
_KEYS = ["learner", "stream", "seed"]
_DRAWING = ("width", "learners", "bands")  # study.json keeps these under `figures`.
_ERRORS = {"CrossEntropy", "LogLoss", "MAE", "MAPE", "MSE", "RMSE", "RMSLE", "SMAPE"}
"""River's names for errors, which a user's evaluator may give to its measures."""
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
        keys = self._cell_keys
        lines = [
            [*(record[key] for key in keys), measure, math.nan if value is None else value]
            for record in records
            for measure, value in record.get("measures", {}).items()
        ]
        self.results = pd.DataFrame(lines, columns=[*keys, "measure", "value"])
        self.curves, self.recovery = self._stacked("curve"), self._stacked("recovery")
        failed = [record for record in records if "error" in record]
        self.failures = pd.DataFrame(failed, columns=[*keys, "error"])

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
        lines = [{**{name: r[name] for name in self._cell_keys}, **r["provenance"]} for r in known]
        return pd.DataFrame(lines, columns=None if lines else self._cell_keys)

    @property
    def learners(self) -> pd.DataFrame:
        """Whether each learner was `told_horizon`: how late its labels come. None if unknown."""
        told = dict.fromkeys(self._distinct("learner"))
        told |= {r["learner"]: r["told_horizon"] for r in self._records if "told_horizon" in r}
        return pd.DataFrame({"told_horizon": told}).rename_axis("learner")

    @property
    def alarms(self) -> pd.DataFrame:
        """The `row` of each alarm of each cell."""
        keys = self._cell_keys
        lines = [[*map(r.get, keys), row] for r in self._records for row in r.get("alarms", ())]
        return pd.DataFrame(lines, columns=[*keys, "row"])

    @property
    def rules(self) -> pd.DataFrame:
        """The `text` of each learner's final rules on each stream, for the first seed."""
        keys = self._cell_keys
        lines = [[*map(r.get, keys), r["rules"]] for r in self._records if "rules" in r]
        return pd.DataFrame(lines, columns=[*keys, "text"])

    @property
    def settings(self) -> dict[str, Study]:
        """A study for each point of the evaluator's grid, by a name such as `"delay=1000"`."""
        parts: dict[str, list[Record]] = {}
        for record in map(dict, self._records):
            if setting := record.pop("setting", None):
                parts.setdefault(setting, []).append(record | {"setting_point": {}})
        return {name: Study(records, self._presentation) for name, records in parts.items()}

    def table(self, measure: str | None = None, statistic: str = "mean") -> pd.DataFrame:
        """Return streams by learners: the `"mean"` or `"std"` of a measure over the seeds.

        If there are `settings`, each seed's results are first averaged over them. A learner that
        failed on a stream with any seed has a gap there, since its other seeds are no fair sample.
        """
        measure = measure or self._main_measure
        if measure not in self.measures:
            raise unknown("measure", measure, self.measures)
        values = self.results[self.results["measure"] == measure].groupby(_KEYS)["value"]
        by_seed = values.mean()[values.size() >= len(self._distinct("setting"))]
        cells = by_seed.groupby(["stream", "learner"]).agg(statistic)
        failed = pd.MultiIndex.from_frame(self.failures[["stream", "learner"]])
        table = cells.mask(cells.index.isin(failed)).unstack()
        return table.reindex(index=self._distinct("stream"), columns=self._distinct("learner"))

    def ranks(self, measure: str | None = None) -> Ranks:
        """Rank the learners over the streams by their means."""
        measure = measure or self._main_measure
        return friedman(
            self.table(measure).dropna(axis="columns", how="all"),
            higher_is_better=self._higher_is_better(measure),
            control=self._presentation.control,
        )

    def wilcoxon(self, measure: str | None = None) -> pd.DataFrame:
        """Test each pair of learners over the streams, with Holm's correction."""
        measure = measure or self._main_measure
        return wilcoxon(self.table(measure), higher_is_better=self._higher_is_better(measure))

    def to_latex(self, measure: str | None = None, *, digits: int | None = None) -> str:
        """Return a booktabs table of mean ± deviation, with the best in bold, and mean ranks."""
        measure = measure or self._main_measure
        digits = DIGITS.get(measure, 3) if digits is None else digits
        arguments.whole("digits", digits, 0, 15)
        higher = None if measure in NEITHER_IS_BETTER else self._higher_is_better(measure)
        means = self.table(measure)
        if measure != "detection_delay":  # Its gaps are results too: nothing was detected.
            means = means.dropna(how="all")
        ranks = None if higher is None else if_enough(lambda: self.ranks(measure))
        mean_ranks = ranks.table["mean_rank"] if ranks and len(means) > 1 else None
        deviations = self.table(measure, "std").loc[means.index]
        return presentation.latex_means(means, deviations, mean_ranks, higher, digits)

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
        from evaluators.experiments import outputs

        if stream not in (streams := list(self.curves["stream"].unique())):
            raise unknown("stream with curves", stream, streams)
        windows = _lines_of(self._drawn(learners), self.curves[self.curves["stream"] == stream])
        if windows.empty:
            raise InputError(f"none of these learners has finished on {stream!r}")
        measure = measure or self._presentation.plotted(windows)
        records = [record for record in self._records if record["stream"] == stream]
        ax = self._axes(ax, width)
        return outputs.curves(windows, measure, records, ax, self._has_bands(bands))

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
        from evaluators.experiments import outputs

        measure = measure or self._main_measure
        streams = self.table(measure).index
        if stream not in (None, *streams):
            raise unknown("stream", stream, streams)
        drawn = self._drawn(learners)
        results = _lines_of(drawn, self.results[self.results["measure"] == measure])
        results = results[results["stream"].isin([stream] if stream else streams)]
        key, points = presentation.means_along(results, self._records, key)
        ax = self._axes(ax, width)
        return outputs.against_grid(points, key, measure, drawn, ax, self._has_bands(bands))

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
        from evaluators.experiments import outputs

        title = _SIZE_TITLES[arguments.one_of("measure", measure, *_SIZE_TITLES)]
        sizes = self.table(measure)[self._drawn(learners)]
        return outputs.size_against_time(sizes, self.table("seconds"), title, self._axes(ax, width))

    def __str__(self) -> str:
        if settings := self.settings:
            return "\n\n".join(f"With {name}\n\n{part}" for name, part in settings.items())
        parts = [f"{measure}\n{cells.to_string()}" for measure, cells in self._printed_tables()]
        if ranks := if_enough(self.ranks):
            parts.append(f"Ranks by {self._main_measure}\n{ranks}")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        if settings := self.settings:
            parts = [f"<h4>With {escape(n)}</h4>{s._repr_html_()}" for n, s in settings.items()]
        else:
            parts = [drawing.notebook_table(cells, name) for name, cells in self._printed_tables()]
        return "".join(parts)

    def _printed_tables(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each reported measure with its means, and their deviations over the seeds."""
        for measure in self._presentation.shown(self.results):
            means = self.table(measure)
            style = f"{{:.{DIGITS.get(measure, 4)}f}}".format
            cells = means.map(style)
            if self.results["seed"].nunique() > 1:
                cells += " ±" + self.table(measure, "std").map(style)
            yield measure, cells.where(means.notna(), "-").rename_axis(index=None, columns=None)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write study.json, which `load_study` reads, and tables and figures for people."""
        from evaluators.experiments import outputs

        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        report = dataclasses.asdict(self._presentation)
        document = {
            "format": FORMAT_VERSION,
            "figures": {name: report.pop(name) for name in _DRAWING},
            "report": report,
            "cells": self._records,
        }
        write_text(folder / "study.json", json.dumps(without_nan(document), allow_nan=False))
        grid_keys = list(self._records[0].get("setting_point", ())) if self._records else []
        outputs.write(self, self._presentation, grid_keys, folder)

    @property
    def _cell_keys(self) -> list[str]:
        """The columns that say which cell a line is from."""
        return [*_KEYS, "setting"] if any("setting" in r for r in self._records) else _KEYS

    def _distinct(self, name: str) -> list[Any]:
        return list(dict.fromkeys(record.get(name) for record in self._records))

    def _higher_is_better(self, measure: str) -> bool:
        for record in self._records:
            if measure in record.get("bigger_is_better", ()):
                return bool(record["bigger_is_better"][measure])
        return measure not in LOWER_IS_BETTER | _ERRORS

    @property
    def _main_measure(self) -> str:
        """The first measure that is shown, by which the learners are ranked."""
        if not (shown := self._presentation.shown(self.results)):
            raise InputError("no cell of this study has finished; see its failures")
        return shown[0]

    def _axes(self, ax: Axes | None, width: float | None) -> Axes:
        return ax or drawing.shown_axes(figure_size(width or self._presentation.width))

    def _drawn(self, learners: Iterable[str] | None) -> list[str]:
        return chosen_learners(self._distinct("learner"), learners or self._presentation.learners)

    def _has_bands(self, bands: bool | None) -> bool:
        return self._presentation.bands if bands is None else arguments.flag("bands", bands)

    def _stacked(self, part: str) -> pd.DataFrame:
        """Join the table that each cell has under this key."""
        keys = self._cell_keys
        frames = [
            pd.DataFrame({key: record[key] for key in keys} | _with_nan(record[part]))
            for record in self._records
            if any(record.get(part, {}).values())
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=keys)


def _lines_of(learners: list[str], table: pd.DataFrame) -> pd.DataFrame:
    """Return these learners' lines, in the learners' order."""
    return pd.concat([table[table["learner"] == name] for name in learners])


def _with_nan(columns: dict[str, list[object]]) -> dict[str, list[object]]:
    """Put back the NaNs that JSON holds as nulls."""
    return {name: [math.nan if c is None else c for c in cells] for name, cells in columns.items()}


def load_study(folder: str | os.PathLike[str]) -> Study:
    """Open the results that an experiment wrote to a folder."""
    path = Path(folder) / "study.json"
    try:
        document: Any = json.loads(path.read_bytes())
        if (version := document["format"]) <= FORMAT_VERSION:
            records = document["cells"]
            if any("learner_point" not in record for record in records):
                from streamrules.migrations.studies import with_points

                records = list(map(with_points, records))
            return Study(records, Presentation(**document["report"], **document.get("figures", {})))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not a study") from None
    raise InputError(f"{path} has format {version}, which needs a newer streamrules")
