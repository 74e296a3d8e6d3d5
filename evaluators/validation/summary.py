"""A validation in plain sentences, for the terminal and for the first sheet of its report."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from evaluators.validation.decisions import Flagging, effect_of
from evaluators.validation.evidence import Evidence
from evaluators.validation.rival import is_far_behind
from streamrules.data.values import figure
from streamrules.measures import meanings
from streamrules.pickling import picklable
from streamrules.rules import RuleSet
from streamrules.rules.card import phrases

if TYPE_CHECKING:
    from evaluators.validation.result import Validation

GRAVE = ("leak", "duplicate", "overlap", "few_rows", "no_skill")
"""With one of these findings, the evidence cannot be taken as it stands."""
LEADING = (
    *("auc", "gini", "ks", "average_precision", "log_loss", "mean_probability", "positive_rate"),
    *("rmse", "mae", "r2", "mean_prediction", "mean_target", "cost", "fixed_cost"),
)
_FOR_MANY_CLASSES = ("accuracy", "balanced_accuracy", "kappa", "log_loss", "cost", "fixed_cost")
_WIDTH = 100


@picklable
class Summary(NamedTuple):
    """The card, and what there is to say of it."""

    card: RuleSet
    outcome: str
    verdict: str
    data: list[str]  # Sentences about the rows.
    results: list[str]
    flagged: str | None  # Whom the tables count as flagged.
    rival: str | None


def summarise(
    result: Validation,
    evidence: Evidence,
    file_name: str | None,
    flagging: Flagging | None,
    rival: str | None,
) -> Summary:
    """Put into words a validation whose measures, tables and findings are ready."""
    kinds = {finding.kind for finding in result.findings}
    verdict = "Nothing that was checked speaks against this card."
    if kinds & {*GRAVE}:
        verdict = "Do not sign on this evidence until the first of the findings below is settled."
    elif kinds:
        verdict = "The card is better than chance, but read the findings below before you sign."
    results = _about_skill(result, evidence)
    if flagging:
        results.append(_about_flags(evidence, flagging))
    if "cost" in result.measures and not (flagging and flagging.capacity):
        results.append(_about_money("Its decisions", result.cost, result.fixed_cost))
    for name, groups in result.segments.groupby("segment") if len(result.segments) else ():
        if (~groups.too_small).sum() < 2:
            results.append(f"The values of {name} cannot be compared: too few have enough rows.")
    if rival:
        results.append(_about_rival(result.comparison, rival))
    rows = _about_rows(result, evidence, file_name)
    flagged = flagging.words if flagging else None
    return Summary(evidence.card, evidence.outcome, verdict, rows, results, flagged, rival)


def as_text(result: Validation) -> str:
    """Write a validation for the terminal."""
    summary = result.summary
    names = _FOR_MANY_CLASSES if summary.card.classes and result.positive is None else LEADING
    lines = [f"Validation of the card {result.fingerprint}"]
    lines += [textwrap.fill(text, _WIDTH) for text in (" ".join(summary.data), *summary.results)]
    lines += ["", f"{'':<30}   95% interval"]
    for name in (name for name in names if name in result.measures):
        interval = meanings.interval_text(*result.intervals[name])
        lines.append(f"{name:<18}{figure(result.measures[name]):>12}   {interval}")
    if "capacity" in result.cutoffs and "cost" in result.measures:
        lines.append("Those costs are with no limit on the capacity.")
    lines += ["", summary.verdict]
    for finding in result.findings:
        lines.append(textwrap.fill(f"{finding.kind}: {finding}", _WIDTH, subsequent_indent="  "))
    return "\n".join(lines)


def _about_rows(result: Validation, evidence: Evidence, file_name: str | None) -> list[str]:
    places, scale, population = evidence.sample.places, evidence.scale, evidence.card.population
    source = f" of {phrases.visible(file_name)}" if file_name else ""
    during = phrases.during(tuple(map(scale.written, places[[0, -1]].tolist()))) if scale else ""
    sentences = [f"It was tested on {result.rows:,} rows{source}{during}."]
    if left_out := result.unsettled:
        sentences.append(f"{left_out:,} more are left out, as their outcome is not settled.")
    if len(places) < result.rows:
        sentences.append(f"The figures are estimated from a random {len(places):,} of them.")
    if not (population and (population.period or population.data)):
        sentences.append("The card does not say which rows it was fitted to.")
    return sentences


def _about_skill(result: Validation, evidence: Evidence) -> list[str]:
    def likely(measure: str, written: Callable[[float], str]) -> str:
        low, high = result.intervals[measure]
        text = written(result.measures[measure])
        return f"{text} (likely {written(low)} to {written(high)})" if low < high else text

    if evidence.numeric:
        return [
            f"Its predictions miss by {likely('mae', figure)} on average. They explain "
            f"{likely('r2', '{:.0%}'.format)} of the variance, where the mean alone has 0%.",
            f"They average {figure(result.mean_prediction)}, and the truth "
            f"{likely('mean_target', figure)}.",
        ]
    if evidence.positive is None:
        text = f"It is right for {likely('accuracy', '{:.1%}'.format)} of the rows."
        if result.kappa_m < 1:
            majority = (result.accuracy - result.kappa_m) / (1 - result.kappa_m)
            text += f" The commonest class alone has {majority:.1%}."
        return [text]
    rates = (
        f"It gave {evidence.outcome} a mean chance of {result.mean_probability:.1%}, and that "
        f"happened to {likely('positive_rate', '{:.1%}'.format)} of the rows."
    )
    ranking = (
        f"Given one row with {evidence.outcome} and one without, it tells which is which "
        f"{likely('auc', '{:.0%}'.format)} of the time, where a coin has 50%. That is its "
        f"AUC. On scales where 0 is chance and 1 is perfect, its Gini is {result.gini:.2f} and its "
        f"KS {result.ks:.2f}."
    )
    return [rates] if math.isnan(result.auc) else [ranking, rates]


def _about_flags(evidence: Evidence, flagging: Flagging) -> str:
    effect = effect_of(flagging, evidence).iloc[0]
    if not effect.rows:
        return f"Flagging {flagging.words} flags none."
    rate = evidence.scored.mean(evidence.scored.outcomes).value
    caught = f" and catches {effect.recall:.0%} of the cases" if effect.recall >= 0 else ""
    text = (
        f"Flagging {flagging.words} takes {effect.flagged:.1%} of all rows{caught}. Of the flags, "
        f"{effect.precision:.0%} are right, where random flags would have {rate:.0%}."
    )
    if not (flagging.capacity and "cost" in effect):
        return text
    money = _about_money("That would", effect.cost, effect.fixed_cost, " and has that capacity")
    return f"{text} {money}"


def _about_money(subject: str, cost: float, fixed: float, limit: str = "") -> str:
    way = "saves" if cost <= fixed else "loses"
    return (
        f"{subject} cost {figure(cost)}, against {figure(fixed)} for the best policy that knows no "
        f"feature{limit}, so the card {way} {figure(abs(fixed - cost))}."
    )


def _about_rival(table: pd.DataFrame, rival: str) -> str:
    measure, chief = table.index[0], table.iloc[0]
    is_ahead = meanings.is_improvement(measure, chief.low, chief.high)
    if is_ahead is None:
        verdict = "The difference could be chance."
    elif is_ahead or is_far_behind(table):
        verdict = f"{'This card' if is_ahead else 'The other'} is the better, by more than chance."
    else:
        verdict = "The other is the better, but the gap may well be under 1% of that figure."
    aside = ", a model of many trees that nobody can read," if rival == "boosting" else ""
    return (
        f"On the same rows, the {meanings.title(measure)} of {rival}{aside} is "
        f"{figure(chief.other)}, and this card's is {figure(chief.card)}. {verdict}"
    )
