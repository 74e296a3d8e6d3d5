"""A validation as one HTML page that needs nothing else."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from evaluators.reporting import plots
from evaluators.validation.concerns import is_grave
from evaluators.validation.tables import line_prefix
from streamrules.data.values import format_measure
from streamrules.drawing import COLOURS, GREY, in_full, notebook_table, shown_figure, svg
from streamrules.measures import meanings
from streamrules.rules.card import phrases
from streamrules.rules.export import page

if TYPE_CHECKING:
    from evaluators.validation.result import Validation

_FINDINGS_FIRST, _RULES_SHOWN, _GROUPS_SHOWN = 5, 100, 30
_SHARES_FLAGGED = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75)
_SHARE_HEADINGS = {
    "flagged": "Share flagged",
    "precision": "Flags that are right",
    "recall": "Cases caught",
}
_FOR_RESEARCH = ("kappa", "kappa_t", "kappa_m", "g_mean")
_SIZE = (4.6, 2.9)
_BASELINE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": "--", "zorder": 1}


def render(result: Validation, title: str | None) -> str:
    """Return the HTML of the report on a validation."""
    card = result.summary.card
    ending = ", with its evidence" if card.blueprint.outcome else ": the evidence"
    return page.template("evaluators.validation", "validation.html").render(
        title=title or page.title_of(card, "The card") + ending,
        result=result,
        grave=any(map(is_grave, result.findings)),
        n_first=_FINDINGS_FIRST,
        rules=page.section(card, _RULES_SHOWN),
        exhibits=_Exhibits(result),
    )


def figure_of(result: Validation) -> Figure:
    """Draw the figures of a report side by side."""
    panels = _Exhibits(result).panels()
    figure = shown_figure((2 * _SIZE[0], len(panels) / 2 * (_SIZE[1] + 0.4)))
    for number, (heading, _, draw) in enumerate(panels.values(), 1):
        draw(ax := figure.add_subplot(len(panels) // 2, 2, number))
        ax.set_title(heading, loc="left", pad=22, fontsize=10, fontweight="bold")
    return figure


def for_notebook(result: Validation) -> str:
    """Return the verdict, the measures and the findings as HTML."""
    verdict, measures = result.summary.verdict, _Exhibits(result).measures()
    texts = [f"{each.kind}: {each}." for each in result.findings]
    texts += [f'Accepted {each.kind}: {each}. "{note}"' for each, note in result.accepted]
    about = " ".join([*result.summary.data, *result.summary.results])
    html = notebook_table(measures, verdict, about, index=False, float_format=format_measure)
    if texts:
        html += notebook_table(pd.DataFrame({"Findings": texts}), index=False, justify="left")
    return html


def _percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.{2 if 0 < share < 0.001 else 1}%}"


def _hundredths(number: float) -> str:
    return "" if math.isnan(number) else f"{number:.2f}"


def _with_interval(table: pd.DataFrame, name: str, written: Callable[[float], str]) -> pd.Series:
    table = table.reindex(columns=[name, f"{name}_low", f"{name}_high"])  # No group may have it.
    low, high = table[f"{name}_low"], table[f"{name}_high"]
    ends = low.map(written).str.removesuffix("%") + "\N{EN DASH}" + high.map(written)
    return table[name].map(written) + (" (" + ends + ")").where(low.notna(), "")


class _Exhibits:
    """A report's tables and figures, worded for two classes, for many, or for a number."""

    def __init__(self, result: Validation) -> None:
        self._result = result
        self._card = result.summary.card
        self._numeric = not self._card.classes
        self.ranks = result.positive is not None
        self._has_total = len(self._card.score_names) == 1
        self._rate = format_measure if self._numeric else _percent
        self._score = format_measure if self._has_total else _percent
        if self._numeric:
            self._true, self._predicted = "True mean", "Mean prediction"
        elif self.ranks:
            self._true, self._predicted = "True rate", "Predicted rate"
        else:
            self._true, self._predicted = "Share right", "Confidence"

    def measures(self) -> pd.DataFrame:
        """List those measures that are defined, with their intervals."""
        measures, intervals = self._result.measures, self._result.intervals
        shown = [name for name in measures if name not in _FOR_RESEARCH]
        defined = {name: measures[name] for name in shown if not math.isnan(measures[name])}
        ranges = {name: meanings.interval_text(*ends) for name, ends in intervals.items()}
        return meanings.measures_table({"Value": defined, "95% interval": ranges})

    def comparison(self) -> pd.DataFrame:
        """Set the leading measures beside the rival's."""
        table = self._result.comparison
        table = table[table.card.notna() & table.index.isin([*meanings.LEADING, table.index[0]])]
        columns = {
            "This card": table.card,
            "The other": table.other,
            "Difference": table.difference,
            "95% interval": table.low.combine(table.high, meanings.interval_text),
        }
        return meanings.measures_table({key: dict(cells) for key, cells in columns.items()}, None)

    def bands(self) -> pd.DataFrame:
        table = self._result.bands
        scores = table.score_from.map(self._score) + " to " + table.score_to.map(self._score)
        columns = {
            "Total" if self._has_total else "Chance": scores,
            "Rows": table.rows,
            self._predicted: table.predicted_rate.map(self._rate),
            self._true: table.true_rate.map(self._rate),
        }
        if self.ranks:
            columns["Caught so far"] = table.caught.map(_percent)
        return pd.DataFrame(columns)

    def cutoffs(self) -> pd.DataFrame:
        """Keep the cut-offs that flag some round shares, the cheapest, and that of a capacity."""
        table = self._result.cutoffs
        by_score = table[table.cutoff.notna()]
        shown = {int((by_score.flagged - share).abs().argmin()) for share in _SHARES_FLAGGED}
        if "cost" in table:
            shown.add(int(by_score.cost.argmin()))
        is_of_card = table.get("of_card", pd.Series(False, table.index))
        shown.update(table.index[is_of_card])
        table = table.loc[[*sorted(shown), *table.index[len(by_score) :]]]
        low_is_likely = self._has_total and by_score.cutoff.iloc[0] < by_score.cutoff.iloc[-1]
        cuts = table.cutoff.map(self._score) + (" or less" if low_is_likely else " or more")
        cuts = cuts.mask(is_of_card[table.index], cuts + ", as the card does")
        heading = "Flag a total of" if self._has_total else "Flag a chance of"
        columns = {heading: cuts.where(table.cutoff.notna(), "by capacity")}
        columns["Rows"] = table.rows.round()
        columns |= {words: table[name].map(_percent) for name, words in _SHARE_HEADINGS.items()}
        if "cost" in table:
            sign, noun = (-1, "Profit") if table.fixed_cost.max() < 0 else (1, "Cost")
            columns[noun] = sign * table.cost
            columns[f"{noun} with no features"] = sign * table.fixed_cost
            columns["Saving"] = table.saving
        return pd.DataFrame(columns)

    def periods(self) -> pd.DataFrame:
        table = self._result.periods
        if table.start.dtype.kind != "M":
            names = table.start.map(format_measure) + " to " + table.end.map(format_measure)
            return self._groups(table, "Rows or times", names)
        form = "%Y-%m-%d" if table.start.dt.date.is_unique else "%Y-%m-%d %H:%M"
        names = table.start.dt.strftime(form) + " to " + table.end.dt.strftime(form)
        return self._groups(table, "Period", names)

    def segments(self) -> dict[str, tuple[pd.DataFrame, int]]:
        """Return each column's largest groups and any that a finding names. Count the rest."""
        table, tables = self._result.segments, {}
        for name, groups in table.groupby("segment", sort=False) if len(table) else ():
            is_large = groups.rows.rank(method="first", ascending=False) <= _GROUPS_SHOWN
            shown = groups[is_large | groups.get("named", False)]
            worded = self._groups(shown, "Value", groups.value.map(phrases.visible)[shown.index])
            tables[phrases.visible(name)] = worded, len(groups) - len(shown)
        return tables

    def lines(self) -> pd.DataFrame:
        table = self._result.lines[:_RULES_SHOWN]
        columns: dict[str, object] = {}
        columns["Line"] = [
            f"{line_prefix(self._card, feature)}{words}{'' if holds else ' (no longer holds)'}"
            for feature, words, holds in zip(table.feature, table.line, table.holds, strict=True)
        ]
        if self._has_total:
            columns["Points"] = table.points
        for when in ("then", "now"):
            columns[f"Rows {when}"] = table[f"share_{when}"].map(_percent)
        for when in ("then", "now"):
            if table[f"rate_{when}"].notna().any():
                columns[f"{self._true} {when}"] = table[f"rate_{when}"].map(self._rate)
        if "predicted_now" in table and table.predicted_now.notna().any():
            columns["Predicted now"] = table.predicted_now.map(self._rate)
        return pd.DataFrame(columns)

    def decisions(self) -> pd.DataFrame:
        table = self._result.decisions
        columns = {"Decision": table.decision.map(phrases.visible), "Rows": table.rows}
        columns |= {"By a policy line": table.by_rule} if table.by_rule.any() else {}
        columns["Share"] = table.share.map(_percent)
        columns[self._predicted] = table.predicted_rate.map(_percent)
        columns[self._true] = table.true_rate.map(_percent)
        return pd.DataFrame(columns)

    def panels(self) -> dict[str, tuple[str, str, Callable[[Axes], None]]]:
        """Return each figure's heading, its caption and what draws it, by name."""
        on_line = "The points should lie on the dashed line."
        above_line = "The further above the dashed line, the better."
        shade = "The shade is its 95% interval."
        panels: dict[str, tuple[str, str, Callable[[Axes], None]]] = {
            "bands": ("Predicted and true, by band", on_line, self._draw_bands),
            "rates": (f"{self._true} over time", shade, self._draw_rates),
        }
        if self.ranks and not math.isnan(self._result.auc):
            panels["gains"] = "Cases caught", above_line, self._draw_gains
            panels["auc"] = "AUC over time", shade, self._draw_auc
        return panels

    def figures(self) -> dict[str, tuple[str, str, str]]:
        """Return the `panels`, each with its picture."""
        figures = {}
        for name, (heading, caption, draw) in self.panels().items():
            draw(ax := plots.blank_axes(_SIZE))
            figures[name] = heading, caption, svg(ax.figure)
        return figures

    def _groups(self, table: pd.DataFrame, heading: str, names: pd.Series) -> pd.DataFrame:
        columns = {
            heading: names + np.where(table.too_small, " (too small to judge)", ""),
            "Rows": table.rows,
            self._true: _with_interval(table, "true_rate", self._rate),
            self._predicted: table.predicted_rate.map(self._rate),
        }
        if self._numeric:
            columns["Mean absolute error"] = _with_interval(table, "mae", format_measure)
        if self.ranks:
            columns["AUC"] = _with_interval(table, "auc", _hundredths)
        if "flagged" in table:
            columns["Flagged"] = table.flagged.map(_percent)
        if "flagged_ratio" in table:
            columns["Ratio"] = table.flagged_ratio.map(_hundredths)
            columns["False alarms"] = table.false_alarms.map(_percent)
            columns["Misses"] = table.misses.map(_percent)
        return pd.DataFrame(columns)

    def _draw_bands(self, ax: Axes) -> None:
        bands = self._result.bands
        ends = np.quantile(bands[["predicted_rate", "true_rate"]], [0, 1])
        ax.plot(bands.predicted_rate, bands.true_rate, "o-", color=COLOURS[0], label="this card")
        ax.plot(ends, ends, label="as predicted", **_BASELINE)
        self._finish(ax, self._predicted, self._true, ax.xaxis, ax.yaxis)

    def _draw_gains(self, ax: Axes) -> None:
        cutoffs = self._result.cutoffs.dropna(subset="cutoff")
        ax.plot([0, *cutoffs.flagged], [0, *cutoffs.recall], color=COLOURS[0], label="this card")
        ax.plot([0, 1], [0, 1], label="at random", **_BASELINE)
        self._finish(ax, "Share of the rows flagged", "Cases caught", ax.xaxis, ax.yaxis)

    def _draw_rates(self, ax: Axes) -> None:
        middles = self._over_time(ax, "true_rate", self._true.lower())
        predicted, label = self._result.periods.predicted_rate, self._predicted.lower()
        ax.plot(middles, predicted, "s--", color=COLOURS[1], markersize=4, label=label)
        self._finish(ax, "", self._true, ax.yaxis)

    def _draw_auc(self, ax: Axes) -> None:
        self._over_time(ax, "auc", "this card")
        ax.axhline(0.5, label="at random", **_BASELINE)
        self._finish(ax, "", "AUC")

    def _over_time(self, ax: Axes, measure: str, label: str) -> pd.Series:
        """Draw a measure of the periods with its interval, and return the periods' middles."""
        names = ["start", "end", measure, f"{measure}_low", f"{measure}_high"]
        periods = self._result.periods.reindex(columns=names)
        middles = periods.start + (periods.end - periods.start) / 2
        low, high = periods[f"{measure}_low"], periods[f"{measure}_high"]
        ax.plot(middles, periods[measure], "o-", color=COLOURS[0], markersize=4, label=label)
        ax.fill_between(middles, low, high, color=COLOURS[0], alpha=0.15, linewidth=0)
        plots.mark_places(ax, middles)
        return middles

    def _finish(self, ax: Axes, x_title: str, y_title: str, *axes_of_rates: Axis) -> None:
        for axis in axes_of_rates:
            axis.set_major_formatter(in_full if self._numeric else PercentFormatter(1.0))
        ax.locator_params(axis="both" if ax.xaxis in axes_of_rates else "y", nbins=5)
        plots.finish(ax, x_title, y_title)
