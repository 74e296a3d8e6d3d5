"""A validation as one HTML page that needs nothing else."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from evaluators.reporting import plots
from evaluators.validation import summary
from streamrules import drawing
from streamrules.data.values import figure
from streamrules.drawing import COLOURS, GREY
from streamrules.measures import meanings
from streamrules.rules import ScaledPoints
from streamrules.rules.card import labels
from streamrules.rules.export import page

_FINDINGS_FIRST, _RULES_SHOWN, _GROUPS_SHOWN = 5, 100, 30
_SHARES_FLAGGED = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75)


def render(result: Any, title: str | None) -> str:
    card = result.summary.card
    words = _Words(result)
    by_segment = result.segments.groupby("segment", sort=False) if len(result.segments) else ()
    return page.template("evaluators.validation", "validation.html").render(
        title=title or f"{page.title_of(card, 'The card')}: the evidence",
        result=result,
        summary=result.summary,
        grave=any(own.kind in summary.GRAVE for own in result.findings),
        n_first=_FINDINGS_FIRST,
        rules=page.section(card, _RULES_SHOWN),
        words=words,
        measures=_measures(result),
        comparison=_comparison(result),
        figures=of(result, words.true, words.predicted),
        bands=words.bands(result.bands),
        cutoffs=words.cutoffs(result.cutoffs),
        periods=words.groups(result.periods, _periods(result.periods)),
        segments={
            labels.visible(name): (
                words.groups(own[:_GROUPS_SHOWN], own.value.map(labels.visible).rename("Value")),
                len(own) - _GROUPS_SHOWN,
            )
            for name, own in by_segment
        },
        lines=words.lines(result.lines[:_RULES_SHOWN], card),
    )


def _measures(result: Any) -> pd.DataFrame:
    lines = [
        [
            meanings.title(name),
            own,
            " to ".join(map(figure, result.intervals[name])),
            meanings.meaning(name),
        ]
        for name, own in result.measures.items()
        if own == own
    ]
    return pd.DataFrame(lines, columns=["Measure", "Value", "95% interval", "What it means"])


def _comparison(result: Any) -> pd.DataFrame:
    if (table := result.comparison).empty:
        return pd.DataFrame()
    columns = {
        "Measure": table.index.map(meanings.title),
        "This card": table.card,
        "The other": table.other,
        "Difference": table.difference,
        "95% interval": table.low.map(figure) + " to " + table.high.map(figure),
    }
    shown = table.card.notna() & table.index.isin([*summary.LEADING, *table.index[:1]])
    found: pd.DataFrame = pd.DataFrame(columns)[shown]
    return found


def _periods(table: pd.DataFrame) -> pd.Series:
    if table.start.dtype.kind != "M":
        return (table.start.map(figure) + " to " + table.end.map(figure)).rename("Rows or times")
    form = "%Y-%m-%d" if table.start.dt.date.is_unique else "%Y-%m-%d %H:%M"
    return pd.Series(
        table.start.dt.strftime(form) + " to " + table.end.dt.strftime(form), name="Period"
    )


def _percent(share: float) -> str:
    return "" if share != share else f"{share:.{1 + (0 < share < 0.001)}%}"


def _hundredths(number: float) -> str:
    return "" if number != number else f"{number:.2f}"


class _Words:
    """Words the tables for what is predicted: one class, any of many, or a number."""

    def __init__(self, result: Any) -> None:
        card = result.summary.card
        self.numeric, self.ranks = not card.classes, result.positive is not None
        self._rate = figure if self.numeric else _percent
        self.true, self.predicted = (
            ("True mean", "Mean prediction")
            if self.numeric
            else ("True rate", "Predicted rate")
            if self.ranks
            else ("Share right", "Confidence")
        )
        self.has_score = len(card.score_names) == 1
        self._whole = isinstance(card.combination, ScaledPoints)

    def bands(self, table: pd.DataFrame) -> pd.DataFrame:
        scores = table.score_from.map(self._score) + " to " + table.score_to.map(self._score)
        columns = {"Total" if self.has_score else "Chance": scores, "Rows": table.rows}
        columns |= {
            self.predicted: table.predicted_rate.map(self._rate),
            self.true: table.true_rate.map(self._rate),
        }
        return pd.DataFrame(
            columns | ({"Caught so far": table.caught.map(_percent)} if self.ranks else {})
        )

    def cutoffs(self, table: pd.DataFrame) -> pd.DataFrame:
        if table.empty:
            return table
        own = table[table.cutoff.notna()]
        rows: set[Any] = {(own.flagged - share).abs().idxmin() for share in _SHARES_FLAGGED}
        rows |= {own.cost.idxmin()} if "cost" in own else set()
        table = table.loc[[*sorted(rows), *table.index[len(own) :]]]
        side = (
            " or less"
            if self.has_score and own.cutoff.iloc[0] < own.cutoff.iloc[-1]
            else " or more"
        )
        cuts = (table.cutoff.map(self._score) + side).where(table.cutoff.notna(), "by capacity")
        columns = {
            "Flag a total of" if self.has_score else "Flag a chance of": cuts,
            "Rows": table.rows.round(),
        }
        names = {
            "flagged": "Share flagged",
            "precision": "Flags that are right",
            "recall": "Cases caught",
        }
        columns |= {words: table[name].map(_percent) for name, words in names.items()}
        names = {"cost": "Cost", "fixed_cost": "Cost with no features", "saving": "Saving"}
        return pd.DataFrame(columns | {words: table[n] for n, words in names.items() if n in table})

    def groups(self, table: pd.DataFrame, first: pd.Series) -> pd.DataFrame:
        def ranged(name: str, form: Any) -> pd.Series:
            ends = (table[f"{name}_{end}"].map(form) for end in ("low", "high"))
            text = " (" + next(ends).str.removesuffix("%") + "\N{EN DASH}" + next(ends) + ")"
            return table[name].map(form) + text.where(table[f"{name}_low"].notna(), "")

        columns = {
            first.name: first[table.index] + np.where(table.too_small, " (too small to judge)", ""),
            "Rows": table.rows,
        }
        columns |= {
            self.true: ranged("true_rate", self._rate),
            self.predicted: table.predicted_rate.map(self._rate),
        }
        if self.numeric:
            columns["Mean absolute error"] = ranged("mae", figure)
        if self.ranks:
            columns |= {
                "AUC": ranged("auc", _hundredths),
                "Flagged": table.flagged.map(_percent),
            }
        if "flagged_ratio" in table:
            columns["Ratio"] = table.flagged_ratio.map(_hundredths)
            columns |= {
                "False alarms": table.false_alarms.map(_percent),
                "Misses": table.misses.map(_percent),
            }
        return pd.DataFrame(columns)

    def lines(self, table: pd.DataFrame, card: Any) -> pd.DataFrame:
        titles = [
            "" if isinstance(own, tuple) else f"{labels.title(card, own)}: "
            for own in table.feature
        ]
        marks = np.where(table.holds, "", " (no longer holds)")
        columns: Any = {
            "Line": [f"{t}{line}{m}" for t, line, m in zip(titles, table.line, marks, strict=True)]
        }
        columns |= {"Points": table.points} if self.has_score else {}
        columns |= {
            f"Rows {when}": table[f"share_{when}"].map(_percent) for when in ("then", "now")
        }
        for when in (when for when in ("then", "now") if table[f"rate_{when}"].notna().any()):
            columns[f"{self.true} {when}"] = table[f"rate_{when}"].map(self._rate)
        return pd.DataFrame(columns)

    def _score(self, score: float) -> str:
        return figure(score) if self.has_score else _percent(score)


_SIZE = (4.6, 2.9)
_BASELINE: Any = {"color": GREY, "linewidth": 0.9, "linestyle": "--", "zorder": 1}


def of(result: Any, true: str, predicted: str) -> dict[str, tuple[str, str, str]]:
    """Return each figure's heading, caption and picture, by name."""
    found = {
        "bands": (
            "Predicted and true, by band",
            "The points should lie on the dashed line.",
            _bands(result, true, predicted),
        ),
        "rates": (
            f"{true} over time",
            "The shade is its 95% interval.",
            _rates(result, true, predicted),
        ),
    }
    if result.positive is not None and not np.isnan(result.auc):
        found["gains"] = (
            "Cases caught",
            "The further above the dashed line, the better.",
            _gains(result),
        )
        found["auc"] = ("AUC over time", "The shade is its 95% interval.", _auc(result))
    return {
        n: (heading, caption, drawing.svg(ax.figure)) for n, (heading, caption, ax) in found.items()
    }


def _bands(result: Any, true: str, predicted: str) -> Axes:
    ax, bands = plots.blank_axes(_SIZE), result.bands
    ends = np.quantile(bands[["predicted_rate", "true_rate"]], [0, 1])
    ax.plot(bands.predicted_rate, bands.true_rate, "o-", color=COLOURS[0], label="this card")
    ax.plot(ends, ends, label="as predicted", **_BASELINE)
    return _finished(ax, result, predicted, true, ax.xaxis, ax.yaxis)


def _gains(result: Any) -> Axes:
    ax, own = plots.blank_axes(_SIZE), result.cutoffs.dropna(subset="cutoff")
    ax.plot([0, *own.flagged], [0, *own.recall], color=COLOURS[0], label="this card")
    ax.plot([0, 1], [0, 1], label="at random", **_BASELINE)
    return _finished(ax, result, "Share of the rows flagged", "Cases caught", ax.xaxis, ax.yaxis)


def _rates(result: Any, true: str, predicted: str) -> Axes:
    ax, along = _over_time(result.periods, "true_rate", true)
    ax.plot(
        along,
        result.periods.predicted_rate,
        "s--",
        color=COLOURS[1],
        markersize=4,
        label=predicted.lower(),
    )
    return _finished(ax, result, "", true, ax.yaxis)


def _auc(result: Any) -> Axes:
    ax, _ = _over_time(result.periods, "auc", "this card")
    ax.axhline(0.5, label="at random", **_BASELINE)
    return _finished(ax, result, "", "AUC")


def _over_time(periods: Any, name: str, label: str) -> tuple[Axes, Any]:
    ax, along = plots.blank_axes(_SIZE), periods.start + (periods.end - periods.start) / 2
    ax.plot(along, periods[name], "o-", color=COLOURS[0], markersize=4, label=label.lower())
    ax.fill_between(
        along,
        periods[f"{name}_low"],
        periods[f"{name}_high"],
        color=COLOURS[0],
        alpha=0.15,
        linewidth=0,
    )
    plots.mark_places(ax, along)
    return ax, along


def _finished(ax: Axes, result: Any, x_title: str, y_title: str, *of_rates: Any) -> Axes:
    for axis in of_rates:
        axis.set_major_formatter(
            PercentFormatter(1.0) if result.summary.card.classes else plots.in_full
        )
    ax.locator_params(axis="both" if ax.xaxis in of_rates else "y", nbins=5)
    plots.finish(ax, x_title, y_title)
    return ax
