"""How a card does in each band of scores, stretch of time and segment."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evaluators.findings import Finding
from evaluators.validation.decisions import Policy
from evaluators.validation.evidence import Evidence
from streamrules.data.block import Categorical, Column, as_categorical, present
from streamrules.data.meaning import is_blank, meaning
from streamrules.jit.arrays import Flags, Ints
from streamrules.measures import intervals, ratio
from streamrules.measures.intervals import Estimate
from streamrules.measures.scored import Scored
from streamrules.rules.card import labels

LEAST_ROWS, LEAST_OF_A_CLASS = 100, 10
_BANDS, _PERIODS, _MOST_VALUES, _FEW_NUMBERS, _RANGES = 10, 8, 100, 24, 5
_FOUR_FIFTHS = 0.8
_WORSE_AUC, _WORSE_RATE = 0.05, 0.25


def bands(evidence: Evidence) -> pd.DataFrame:
    """Cut the rows into about tenths, likeliest first. Equal scores stay together."""
    scored = evidence.scored
    cuts = np.unique(
        np.quantile(
            scored.forecasts,
            np.arange(1, _BANDS) / _BANDS,
            method="inverted_cdf",
            weights=scored.weights,
        )
    )
    sums: dict[str, Any] = {
        "predicted_rate": scored.forecasts,
        "true_rate": scored.outcomes,
        "weight": 1.0,
    }
    columns = {name: own * scored.weights for name, own in sums.items()}
    table = pd.DataFrame({**columns, "rows": evidence.sample.stands_for, "score": evidence.scores})
    by_band = table.groupby(-cuts.searchsorted(scored.forecasts))
    totals, ends = by_band.sum(), by_band.score.agg(score_from="min", score_to="max")
    rates = totals[["predicted_rate", "true_rate"]].div(totals.weight, axis="index")
    found = pd.concat([ends, totals.rows.round().astype(np.int64), rates], axis="columns")
    if scored.positive is not None:
        found["caught"] = totals.true_rate.cumsum() * ratio(1, totals.true_rate.sum())
    return found.set_axis(pd.RangeIndex(1, len(found) + 1, name="band"))


def periods(evidence: Evidence, policy: Policy | None) -> pd.DataFrame:
    count = int(np.clip(len(evidence.scored) // (3 * LEAST_ROWS), 1, _PERIODS))
    lines, places = [], evidence.sample.places
    for rows in _split(intervals.stretches_of(*evidence.units, count=count, least=min(count, 3))):
        stretches = intervals.stretches_of(*(unit[rows] for unit in evidence.units))
        scored, ends = replace(evidence.scored[rows], stretches=stretches), places[rows[[0, -1]]]
        start, end = evidence.scale.shown(ends) if evidence.scale else ends + 1
        lines.append({"start": start, "end": end, **_line(evidence, rows, scored, policy)})
    return pd.DataFrame(lines)


def segments(
    evidence: Evidence, columns: list[Any], policy: Policy | None
) -> tuple[pd.DataFrame, list[Finding]]:
    tables, findings = [], list[Finding]()
    for name in columns:
        values, lines = _grouped(evidence.sample.block.columns[name]), []
        for rows in _split(values.codes):
            line = _line(evidence, rows, evidence.scored[rows], policy)
            lines.append({"segment": name, "value": values.values[values.codes[rows[0]]], **line})
        table = pd.DataFrame(lines).astype({"value": object})
        if policy:
            place = list(table).index("flagged_high") + 1
            table.insert(
                place, "flagged_ratio", table.flagged / table.flagged[~table.too_small].max()
            )
        tables.append(table)
        findings += _concerns(name, table[~table.too_small], evidence)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(), findings


def _split(codes: Ints) -> list[Ints]:
    order = codes.astype(np.int16).argsort(kind="stable")
    return [rows for rows in np.split(order, np.bincount(codes).cumsum()[:-1]) if len(rows)]


def _line(evidence: Evidence, rows: Ints, scored: Scored, policy: Policy | None) -> dict[str, Any]:
    line: dict[str, Any] = {"rows": round(evidence.sample.stands_for[rows].sum())}

    def add(name: str, own: Estimate, n_rows: Any = rows.size) -> None:
        low, high = own.interval() if scored.numeric else own.share_interval(n_rows)
        line.update({name: own.value, f"{name}_low": low, f"{name}_high": high})

    add("true_rate", scored.mean(scored.outcomes))
    add("predicted_rate", scored.mean(scored.forecasts))
    hits, too_small = scored.outcomes > 0, len(rows) < LEAST_ROWS
    if scored.numeric:
        add("mae", scored.mean(abs(scored.forecasts - scored.outcomes)))
    elif policy:
        flagged: Flags = policy.flagged[rows]
        add("flagged", scored.mean(flagged))
        add("false_alarms", scored.mean(flagged, ~hits), (~hits).sum())
        add("misses", scored.mean(~flagged, hits), hits.sum())
        add("auc", scored.ranking()["auc"], hits.sum())
        too_small |= min(hits.sum(), (~hits).sum()) < LEAST_OF_A_CLASS
    return line | {"too_small": bool(too_small)}


def _grouped(column: Column) -> Categorical:
    """Name each row's group: its value, a range of many numbers, "other values" or "missing"."""
    if not isinstance(column, Categorical) and len(np.unique(column)) > _FEW_NUMBERS:
        shares, filled = np.arange(1, _RANGES) / _RANGES, present(column)
        cuts = np.unique(np.quantile(column[filled], shares, method="lower"))
        ends = [labels.number(float(cut)) for cut in cuts]
        middle = (f"over {low}, up to {high}" for low, high in itertools.pairwise(ends))
        names = (f"up to {ends[0]}", *middle, f"over {ends[-1]}", "(missing)")
        return Categorical(np.where(filled, cuts.searchsorted(column), len(names) - 1), names)
    own = as_categorical(column)
    first = {meaning(value): value for value in own.values[::-1]}
    own = own.recoded([None if is_blank(v) else first[meaning(v)] for v in own.values])
    counts = np.bincount(own.codes + 1, minlength=len(own.values) + 1)[1:]
    common = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    common = common if isinstance(column, Categorical) else np.sort(common)
    codes = np.append(np.full(len(counts), len(common)), len(common) + 1)
    codes[common] = np.arange(len(common))
    values = [own.values[code] for code in common]
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return Categorical(codes[own.codes], (*values, "(other values)", "(missing)"))


def _concerns(name: Any, table: pd.DataFrame, evidence: Evidence) -> Iterator[Finding]:
    """Name the worst group in each respect, if its whole interval is bad."""
    if len(table) < 2:
        return
    scored, advice = evidence.scored, "check that it may be used for this group"
    usual = scored.mean(scored.outcomes).value - scored.mean(scored.forecasts).value
    wanted, margin = table.predicted_rate + usual, table.true_rate_high - table.true_rate_low
    gaps = (table.true_rate - wanted).abs() - np.maximum(
        margin, _WORSE_RATE * table.true_rate.abs()
    )
    if gaps.max() > 0:
        own, form = table.iloc[gaps.argmax()], ".4g" if scored.numeric else ".1%"
        seen = f"it predicts {own.predicted_rate:{form}}, but the truth is {own.true_rate:{form}}"
        yield Finding("segment", name, f"where {name} is {own.value}, {seen}; {advice}")
    if "auc" not in table:
        return
    usual = np.average(table.auc, weights=table.rows)
    if (own := table.iloc[table.auc_high.argmin()]).auc_high < usual - _WORSE_AUC:
        seen = (
            f"it ranks worse, with an AUC of {own.auc:.2f} against {usual:.2f} in the average group"
        )
        yield Finding("segment", name, f"where {name} is {own.value}, {seen}; {advice}")
    least, most = table.iloc[table.flagged_high.argmin()], table.iloc[table.flagged_low.argmax()]
    if least.flagged_high < _FOUR_FIFTHS * most.flagged_low:
        text = (
            f"it flags {most.flagged:.1%} of the rows where {name} is {most.value}, and "
            f"{least.flagged:.1%} where it is {least.value}, while their true rates are "
            f"{most.true_rate:.1%} and {least.true_rate:.1%}; check that this difference is fair"
        )
        yield Finding("segment", name, text)
