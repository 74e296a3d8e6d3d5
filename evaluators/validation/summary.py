"""A validation in plain sentences, for the terminal and for the first sheet of its report."""

import math
import textwrap
from typing import Any, NamedTuple

from evaluators.validation import decisions
from evaluators.validation.evidence import Evidence
from evaluators.validation.rival import is_far_behind
from streamrules.data.values import figure
from streamrules.measures import meanings
from streamrules.pickling import picklable
from streamrules.rules import RuleSet
from streamrules.rules.card import labels, notes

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
    card: RuleSet
    outcome: str
    verdict: str
    data: list[str]
    results: list[str]
    flagged: str | None  # Whom the tables count as flagged.
    rival: str | None


def of(
    result: Any, evidence: Evidence, data: str | None, policy: Any, capacity: Any, rival: Any
) -> Summary:
    kinds = {own.kind for own in result.findings}
    verdict = "Nothing that was checked speaks against this card."
    if kinds & {*GRAVE}:
        verdict = "Do not sign on this evidence until the first of the findings below is settled."
    elif kinds:
        verdict = "The card is better than chance, but read the findings below before you sign."
    results = _of_numbers(result) if evidence.numeric else _of_classes(result, evidence)
    if policy:
        results.append(_of_policy(evidence, policy, capacity is not None))
    if "cost" in result.measures and not capacity:
        results.append(_of_money(result.cost, result.fixed_cost, "Its decisions"))
    for name, groups in result.segments.groupby("segment") if len(result.segments) else ():
        if (~groups.too_small).sum() < 2:
            results.append(f"The values of {name} cannot be compared: too few have enough rows.")
    if rival:
        results.append(_of_rival(result.comparison, rival))
    rows = _of_rows(result, evidence, data)
    return Summary(
        evidence.card, evidence.outcome, verdict, rows, results, policy and policy.words, rival
    )


def _of_rows(result: Any, evidence: Evidence, data: str | None) -> list[str]:
    places, source = evidence.sample.places, f" of {labels.visible(data)}" if data else ""
    during = (
        notes.during(tuple(map(evidence.written, places[[0, -1]].tolist())))
        if evidence.scale
        else ""
    )
    found = [f"It was tested on {result.rows:,} rows{source}{during}."]
    if result.unsettled:
        found.append(f"{result.unsettled:,} more are left out, as their outcome is not settled.")
    if len(places) < result.rows:
        found.append(f"The figures are estimated from a random {len(places):,} of them.")
    population = evidence.card.population
    if not (population and (population.period or population.data)):
        found.append("The card does not say which rows it was fitted to.")
    return found


def _range(result: Any, name: str, form: Any) -> str:
    low, high = result.intervals[name]
    return f"{form(result.measures[name])}" + f" (likely {form(low)} to {form(high)})" * bool(
        low < high
    )


def _of_classes(result: Any, evidence: Evidence) -> list[str]:
    if evidence.positive is None:
        usual = (
            (result.accuracy - result.kappa_m) / (1 - result.kappa_m)
            if result.kappa_m < 1
            else math.nan
        )
        return [
            f"It is right for {_range(result, 'accuracy', '{:.1%}'.format)} of the rows."
            + f" The commonest class alone has {usual:.1%}." * (usual == usual)
        ]
    rates = (
        f"It gave {evidence.outcome} a mean chance of {result.mean_probability:.1%}, and that "
        f"happened to {_range(result, 'positive_rate', '{:.1%}'.format)} of the rows."
    )
    ranking = (
        f"Given one row with {evidence.outcome} and one without, it tells which is which "
        f"{_range(result, 'auc', '{:.0%}'.format)} of the time, where a coin has 50%. That is its "
        f"AUC. On scales where 0 is chance and 1 is perfect, its Gini is {result.gini:.2f} and its "
        f"KS {result.ks:.2f}."
    )
    return [rates] if math.isnan(result.auc) else [ranking, rates]


def _of_numbers(result: Any) -> list[str]:
    return [
        f"Its predictions miss by {_range(result, 'mae', figure)} on average. They explain "
        f"{_range(result, 'r2', '{:.0%}'.format)} of the variance, where the mean alone has 0%.",
        f"They average {figure(result.mean_prediction)}, and the truth "
        f"{_range(result, 'mean_target', figure)}.",
    ]


def _of_policy(evidence: Evidence, policy: decisions.Policy, limited: bool) -> str:
    own = decisions.of_policy(evidence, policy, limited).iloc[0]
    if not own.rows:
        return f"Flagging {policy.words} flags none."
    text = f"Flagging {policy.words} takes {own.flagged:.1%} of all rows"
    text += f" and catches {own.recall:.0%} of the cases" * bool(own.recall >= 0)
    text += f". Of the flags, {own.precision:.0%} are right"
    rate = evidence.scored.mean(evidence.scored.outcomes).value
    text += f", where random flags would have {rate:.0%}."
    return (
        f"{text} {_of_money(own.cost, own.fixed_cost, 'That would', ' and has that capacity')}"
        if limited and "cost" in own
        else text
    )


def _of_money(cost: float, fixed: float, subject: str, limit: str = "") -> str:
    way = "saves" if cost <= fixed else "loses"
    return (
        f"{subject} cost {figure(cost)}, against {figure(fixed)} for the best policy that knows no "
        f"feature{limit}, so the card {way} {figure(abs(fixed - cost))}."
    )


def _of_rival(table: Any, rival: str) -> str:
    name, own = table.index[0], table.iloc[0]
    verdict = "The difference could be chance."
    if own.low > 0 or own.high < 0:
        ours = (own.low > 0) != (name in meanings.LOWER_IS_BETTER)
        verdict = f"{'This card' if ours else 'The other'} is the better, by more than chance."
        if not ours and not is_far_behind(table):
            verdict = "The other is the better, but the gap may well be under 1% of that figure."
    about = ", a model of many trees that nobody can read," * (rival == "boosting")
    return (
        f"On the same rows, the {meanings.title(name)} of {rival}{about} is {figure(own.other)}, "
        f"and this card's is {figure(own.card)}. {verdict}"
    )


def as_text(result: Any) -> str:
    own = result.summary
    names = _FOR_MANY_CLASSES if own.card.classes and result.positive is None else LEADING
    lines = [
        f"{name:<18}{figure(result.measures[name]):>12}   "
        + " to ".join(map(figure, result.intervals[name]))
        for name in names
        if name in result.measures
    ]
    sentences = [textwrap.fill(text, _WIDTH) for text in (" ".join(own.data), *own.results)]
    findings = [
        textwrap.fill(f"{each.kind}: {each.text}", _WIDTH, subsequent_indent="  ")
        for each in result.findings
    ]
    if "capacity" in result.cutoffs and "cost" in names:
        lines += ["Those costs are with no limit on the capacity."] * ("cost" in result.measures)
    heading = f"{'':<30}   95% interval"
    start = f"Validation of the card {result.fingerprint}"
    return "\n".join([start, *sentences, "", heading, *lines, "", own.verdict, *findings])
