"""How a study is shown: which measures, under what names, and as LaTeX for booktabs.

pandas' LaTeX would not do. It leaves `<`, `>`, `|`, line breaks and a leading `[` unescaped.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from evaluators.scoring.measures import RARE_CLASS
from streamrules.errors import InputError, unknown
from streamrules.measures.meanings import is_rare
from streamrules.pickling import picklable

_Outcome = TypeVar("_Outcome")
Point = dict[str, str]
"""The value, in words, of each key of a grid. An entry without a grid has an empty point."""
CURVES = (
    *("accuracy", "cumulative_accuracy", "kappa", "log_loss", "auc", *RARE_CLASS),
    *("rmse", "mae", "r2", "coverage", "size", "rule_coverage", "rule_length"),
)
"""The measures that a cell keeps for each window."""
DIGITS = {
    **dict.fromkeys(["rules", "size", "memory", "detection_delay", "rows_to_recover"], 0),
    **dict.fromkeys(["n_alarms", "missed_drifts", "false_alarms", "unrecovered"], 1),
}
"""The measures that count something, and so are printed with fewer digits."""
_ESCAPES = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # After \\ they would be read as its arguments.
    **dict.fromkeys("\n\r", " "),
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


@picklable
@dataclass(frozen=True)
class Presentation:
    """The `[report]` table: which measures to show (the first is ranked), and how to draw."""

    tables: list[str] | None = None
    curve: str = "accuracy"
    control: str | None = None
    width: float | None = None
    learners: list[str] | None = None
    bands: bool = True

    def shown(self, results: pd.DataFrame) -> list[str]:
        """Return the measures that get a table: those asked for, or else those that suit."""
        measures = list(results["measure"].unique())
        wanted = [m for m in self.tables or () if m in measures]
        rates = results["value"][results["measure"] == "positive_rate"]
        if not wanted and len(rates) and all(map(is_rare, rates)):
            wanted = [m for m in ("auc", "average_precision", "log_loss") if m in measures]
        return wanted or [m for m in ("accuracy", "rmse") if m in measures] or measures[:1]

    def plotted(self, curves: pd.DataFrame) -> str:
        """Return the measure to plot. Regressors have no accuracy."""
        is_regression = "rmse" in curves.dropna(axis=1, how="all")
        return "rmse" if self.curve == "accuracy" and is_regression else self.curve


def if_enough(test: Callable[[], _Outcome]) -> _Outcome | None:
    """Run a study's test, or return None if too few of its learners finished for that."""
    try:
        return test()
    except InputError:
        return None


def in_words(point: Point) -> str:
    """Write a point like `fading=0.7, bins=5`."""
    return ", ".join(f"{key}={word}" for key, word in point.items())


def name_ending(point: Point) -> str:
    """Return what a point adds to the name of a learner or a stream."""
    return f" ({in_words(point)})" if point else ""


def curve_name(learner: str, setting: str | None) -> str:
    """Name a learner's curve in one setting of the evaluator."""
    return f"{learner}, {setting}" if setting else learner


def means_along(
    results: pd.DataFrame, records: Sequence[Mapping[str, Any]], key: str | None
) -> tuple[str, pd.DataFrame]:
    """Return a grid's key, by default the first, and each curve's mean at each of its values.

    The means are over the streams. A stream that some point of a curve lacks is left out of that
    whole curve. The cells' `records` say where on its grid each learner and setting lies.
    """
    learners = {r["learner"]: r.get("learner_point", {}) for r in records}
    settings = {r.get("setting", ""): r.get("setting_point", {}) for r in records}
    table = results.assign(setting=results.get("setting", ""))
    points = [settings[n] for n in table["setting"]] + [learners[n] for n in table["learner"]]
    if not (keys := list(dict.fromkeys(itertools.chain.from_iterable(points)))):
        raise InputError("this study has no grid, in its evaluator or in these learners")
    key = key or keys[0]
    if key not in keys:
        raise unknown("key of a grid", key, keys)

    def place(learner: str, setting: str) -> tuple[str, str | None]:
        """Return the name of the curve, which leaves out the key, and the key's value."""
        of_learner, of_setting = dict(learners[learner]), dict(settings[setting])
        word = of_setting.pop(key, of_learner.pop(key, None))
        name = learner.removesuffix(name_ending(learners[learner])) + name_ending(of_learner)
        return curve_name(name, in_words(of_setting)), word

    table[["curve", "point"]] = list(map(place, table["learner"], table["setting"]))
    table = table.dropna(subset=["point", "value"])
    n_points = table.groupby(["curve", "stream"])["point"].transform("nunique")
    table = table[n_points == table.groupby("curve")["point"].transform("nunique")]
    by_seed = table.groupby(["curve", "point", "seed"], sort=False)["value"].mean()
    return key, by_seed.groupby(["curve", "point"], sort=False).agg(["mean", "std"]).reset_index()


def latex_means(
    means: pd.DataFrame,
    deviations: pd.DataFrame,
    ranks: "pd.Series[float] | None",
    higher_is_better: bool | None,
    digits: int,
) -> str:
    """Write streams by learners. With `higher_is_better` None, nothing is in bold."""
    lines = [
        _line(stream, _cells(line, spread, higher_is_better, digits))
        for (stream, line), spread in zip(means.iterrows(), deviations.to_numpy(), strict=True)
    ]
    if ranks is not None:
        ranks = ranks.reindex(means.columns)
        lines += [r"\midrule", _line("Mean rank", _cells(ranks, ranks * float("nan"), False, 2))]
    return _tabular("l" + "r" * means.shape[1], ["Stream", *means], lines)


def latex_table(table: pd.DataFrame) -> str:
    """Write any table as it is, with its fractions to three digits."""
    alignments = "".join("r" if dtype.kind in "if" else "l" for dtype in table.dtypes)
    titles = ["p" if name == "p" else str(name).replace("_", " ").capitalize() for name in table]
    lines = [
        _line(name, [f"{c:.3g}" if isinstance(c, float) else _escaped(c) for c in cells])
        for name, *cells in table.itertuples(index=False)
    ]
    return _tabular(alignments, titles, lines)


def _escaped(text: object) -> str:
    return "".join(_ESCAPES.get(letter, letter) for letter in str(text))


def _tabular(alignments: str, titles: Sequence[object], lines: list[str]) -> str:
    head = _line(titles[0], map(_escaped, titles[1:]))
    top = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*top, *lines, r"\bottomrule", r"\end{tabular}", ""])


def _line(name: object, cells: Iterable[str]) -> str:
    return " & ".join([_escaped(name), *cells]) + r" \\"


def _cells(
    means: "pd.Series[float]", deviations: Iterable[float], higher: bool | None, digits: int
) -> list[str]:
    """Write each mean ± its deviation. All that print like the best are bold."""
    best = None if higher is None else _number(means.max() if higher else means.min(), digits)
    cells = []
    for mean, deviation in zip(means, deviations, strict=True):
        text = "--" if pd.isna(mean) else _number(mean, digits)
        text = rf"\textbf{{{text}}}" if text == best else text
        cells.append(text if pd.isna(deviation) else rf"{text} $\pm$ {_number(deviation, digits)}")
    return cells


def _number(number: float, digits: int) -> str:
    return f"{number:z,.{digits}f}".replace("-", "$-$")
