"""A validation as one HTML page that needs nothing else."""

from typing import Any

import numpy as np
import pandas as pd

from evaluators.validation import figures, summary
from streamrules.data.values import figure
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
        figures=figures.of(result, words.true, words.predicted),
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
