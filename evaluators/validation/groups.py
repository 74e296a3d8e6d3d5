"""How a card does in each band of scores, stretch of time and segment."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from evaluators.validation.decisions import Flagging
from evaluators.validation.evidence import Evidence
from streamrules.data.block import Categorical, Column, as_categorical, present
from streamrules.data.meaning import is_blank, meaning
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Ints
from streamrules.measures import ratio
from streamrules.measures.findings import Finding
from streamrules.measures.scored import Estimate, Scored, stretches_of
from streamrules.rules.card import phrases

LEAST_ROWS, LEAST_OF_A_CLASS = 100, 10
"""A smaller group is too small to judge."""
_BANDS, _MOST_PERIODS, _MOST_VALUES = 10, 8, 100
_FEW_NUMBERS, _RANGES = 24, 5
"""A column with more different numbers than the first is cut into so many ranges."""
_FOUR_FIFTHS = 0.8
_WORSE_AUC, _WORSE_RATE = 0.05, 0.25


def bands(evidence: Evidence) -> pd.DataFrame:
    """Cut the rows into about tenths, likeliest first. Equal scores stay together."""
    scored = evidence.scored
    tenths = np.arange(1, _BANDS) / _BANDS
    cuts = np.quantile(scored.forecasts, tenths, method="inverted_cdf", weights=scored.weights)
    parts = {
        "predicted_rate": scored.forecasts * scored.weights,
        "true_rate": scored.outcomes * scored.weights,
        "weight": scored.weights,
        "rows": evidence.sample.stands_for,
        "score": evidence.scores,
    }
    by_band = pd.DataFrame(parts).groupby(-np.unique(cuts).searchsorted(scored.forecasts))
    totals = by_band.sum()
    ends = by_band.score.agg(score_from="min", score_to="max")
    rates = totals[["predicted_rate", "true_rate"]].div(totals.weight, axis="index")
    table = pd.concat([ends, totals.rows.round().astype(np.int64), rates], axis="columns")
    if evidence.positive is not None:
        table["caught"] = totals.true_rate.cumsum() * ratio(1, totals.true_rate.sum())
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="band"))


def periods(evidence: Evidence, flagging: Flagging | None) -> pd.DataFrame:
    """Measure up to eight stretches of time."""
    count = int(np.clip(len(evidence.scored) // (3 * LEAST_ROWS), 1, _MOST_PERIODS))
    lines = []
    for rows in _rows_by_code(stretches_of(*evidence.units, count=count, least=min(count, 3))):
        stretches = stretches_of(*(unit[rows] for unit in evidence.units))
        scored = replace(evidence.scored[rows], stretches=stretches)
        ends = evidence.sample.places[rows[[0, -1]]]
        start, end = evidence.scale.shown(ends) if evidence.scale else ends + 1
        lines.append({"start": start, "end": end, **_measured(evidence, rows, scored, flagging)})
    return pd.DataFrame(lines)


def segments(
    evidence: Evidence, columns: list[FeatureName], flagging: Flagging | None
) -> tuple[pd.DataFrame, list[Finding]]:
    """Measure the rows with each value of these columns, and name the groups that fare worst."""
    tables = []
    findings: list[Finding] = []
    for name in columns:
        groups = _grouped(evidence.sample.block.columns[name])
        lines = [
            {"segment": name, "value": groups.values[groups.codes[rows[0]]]}
            | _measured(evidence, rows, evidence.scored[rows], flagging)
            for rows in _rows_by_code(groups.codes)
        ]
        table = pd.DataFrame(lines).astype({"value": object})
        if flagging:
            ratios = table.flagged / table.flagged[~table.too_small].max()
            table.insert(list(table).index("flagged_high") + 1, "flagged_ratio", ratios)
        tables.append(table)
        texts = _inequalities(name, table[~table.too_small], evidence)
        findings += [Finding("segment", name, text) for text in texts]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(), findings


def _rows_by_code(codes: Ints) -> list[Ints]:
    order = codes.astype(np.int16).argsort(kind="stable")
    return [rows for rows in np.split(order, np.bincount(codes).cumsum()[:-1]) if len(rows)]


def _measured(
    evidence: Evidence, rows: Ints, scored: Scored, flagging: Flagging | None
) -> dict[str, float]:
    """Return a line of measures with their intervals, for the `rows` that `scored` holds."""
    line: dict[str, float] = {"rows": round(evidence.sample.stands_for[rows].sum())}

    def add(name: str, estimate: Estimate, n_rows: int = rows.size) -> None:
        low, high = estimate.interval() if evidence.numeric else estimate.share_interval(n_rows)
        line.update({name: estimate.value, f"{name}_low": low, f"{name}_high": high})

    add("true_rate", scored.mean(scored.outcomes))
    add("predicted_rate", scored.mean(scored.forecasts))
    too_small = len(rows) < LEAST_ROWS
    if evidence.numeric:
        add("mae", scored.error_measures()["mae"])
    elif flagging:
        flagged, is_positive = flagging.flagged[rows], scored.outcomes > 0
        n_positives = int(is_positive.sum())
        n_rest = len(rows) - n_positives
        add("flagged", scored.mean(flagged))
        add("false_alarms", scored.mean(flagged, ~is_positive), n_rest)
        add("misses", scored.mean(~flagged, is_positive), n_positives)
        add("auc", scored.ranking_measures()["auc"], n_positives)
        too_small |= min(n_positives, n_rest) < LEAST_OF_A_CLASS
    return line | {"too_small": too_small}


def _grouped(column: Column) -> Categorical:
    """Name each row's group: its value, a range of many numbers, "other values" or "missing"."""
    if not isinstance(column, Categorical) and len(np.unique(column)) > _FEW_NUMBERS:
        filled = present(column)
        cuts = np.unique(
            np.quantile(column[filled], np.arange(1, _RANGES) / _RANGES, method="lower")
        )
        ends = [phrases.number(float(cut)) for cut in cuts]
        middle = (f"over {low}, up to {high}" for low, high in itertools.pairwise(ends))
        names = (f"up to {ends[0]}", *middle, f"over {ends[-1]}", "(missing)")
        return Categorical(np.where(filled, cuts.searchsorted(column), len(names) - 1), names)
    cells = as_categorical(column)
    first_spelling = {meaning(cell): cell for cell in cells.values[::-1]}
    cells = cells.recoded(
        [None if is_blank(v) else first_spelling[meaning(v)] for v in cells.values]
    )
    counts = np.bincount(cells.codes + 1, minlength=len(cells.values) + 1)[1:]
    common = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    common = common if isinstance(column, Categorical) else np.sort(common)
    group_of = np.append(np.full(len(counts), len(common)), len(common) + 1)
    group_of[common] = np.arange(len(common))
    values = [cells.values[code] for code in common]
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return Categorical(group_of[cells.codes], (*values, "(other values)", "(missing)"))


def _inequalities(name: FeatureName, table: pd.DataFrame, evidence: Evidence) -> Iterator[str]:
    """Describe the worst group in each respect, if its whole interval is bad."""
    if len(table) < 2:
        return
    scored, advice = evidence.scored, "check that it may be used for this group"
    usual_gap = scored.mean(scored.outcomes).value - scored.mean(scored.forecasts).value
    width = table.true_rate_high - table.true_rate_low
    allowed = np.maximum(width, _WORSE_RATE * table.true_rate.abs())
    excess = (table.true_rate - table.predicted_rate - usual_gap).abs() - allowed
    if excess.max() > 0:
        worst, form = table.iloc[excess.argmax()], ".4g" if evidence.numeric else ".1%"
        yield (
            f"where {name} is {worst.value}, it predicts {worst.predicted_rate:{form}}, but the "
            f"truth is {worst.true_rate:{form}}; {advice}"
        )
    if "auc" not in table:
        return
    worst, usual_auc = (
        table.iloc[table.auc_high.argmin()],
        np.average(table.auc, weights=table.rows),
    )
    if worst.auc_high < usual_auc - _WORSE_AUC:
        yield (
            f"where {name} is {worst.value}, it ranks worse, with an AUC of {worst.auc:.2f} "
            f"against {usual_auc:.2f} in the average group; {advice}"
        )
    least, most = table.iloc[table.flagged_high.argmin()], table.iloc[table.flagged_low.argmax()]
    if least.flagged_high < _FOUR_FIFTHS * most.flagged_low:
        yield (
            f"it flags {most.flagged:.1%} of the rows where {name} is {most.value}, and "
            f"{least.flagged:.1%} where it is {least.value}, while their true rates are "
            f"{most.true_rate:.1%} and {least.true_rate:.1%}; check that this difference is fair"
        )
