"""The result of validating a card: its measures, its findings, and a summary in sentences."""

from __future__ import annotations

import math
import os
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from evaluators.findings import even_rows
from evaluators.validation import tables
from evaluators.validation.evidence import Evidence, Rival
from evaluators.validation.tables import Flagging, effect_of
from streamrules.data.meaning import MissingCodes
from streamrules.data.values import FeatureName, format_measure
from streamrules.errors import option
from streamrules.files import write_text
from streamrules.logs.times import TimeReader
from streamrules.measures import meanings
from streamrules.measures.findings import (
    INVALIDATING_KINDS,
    KINDS,
    Finding,
    Rates,
    calibration_finding,
    shift_finding,
)
from streamrules.measures.meanings import LEADING
from streamrules.measures.scored import Estimate
from streamrules.measures.stability import MOST_FEATURES, WINDOW, Reference
from streamrules.pickling import picklable
from streamrules.rules import RuleSet
from streamrules.rules.card import phrases
from streamrules.rules.design import Capacity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLES = ("bands", "lines", "periods", "segments", "cutoffs", "decisions", "comparison")
_FEW_ROWS = 50
_MOST_BIAS = 0.1
"""How far a mean prediction may be off, as a share of the true mean or deviation."""
_REFIT = "the ranking may still be sound, and `fit` can keep its lines and give them new points"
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


@picklable
class Validation:
    """A card's measures on later rows, each an attribute, with their `intervals` and `findings`.

    docs/validation.md defines them, and the tables `bands`, `lines`, `periods`, `segments`,
    `cutoffs`, `decisions` and `comparison`. `accepted` has the findings that the card's design has
    answered, each with its note.

    References
    ----------
    Siddiqi, "Intelligent Credit Scoring", 2017, for the tables. Kott, "The Delete-a-Group
    Jackknife", 2001, for the intervals.

    Examples
    --------
    >>> from evaluators import validate
    >>> from generators import Bookings
    >>> from streamrules import fit_card
    >>> log = Bookings(length=8000, seed=1)
    >>> result = validate(fit_card(log, until="2025-02-10"), log, since="2025-02-10")
    >>> result.intervals["auc"][0] < result.auc < result.intervals["auc"][1], result.rows
    (True, 2240)
    """

    accepted: tuple[tuple[Finding, str], ...] = ()  # A pickle of an earlier release lacks these.
    decisions = pd.DataFrame()

    def __init__(
        self,
        evidence: Evidence,
        *,
        fingerprint: str,
        data: str | None = None,
        unsettled: int = 0,
        segment: list[FeatureName] | None = None,
        capacity: Capacity | None = None,
        other: Rival | None = None,
        findings: list[Finding] | None = None,
    ) -> None:
        self.fingerprint = fingerprint
        self.unsettled = unsettled
        self.rows = round(evidence.sample.stands_for.sum())
        self.positive = None if evidence.positive is None else evidence.classes[evidence.positive]
        estimates = evidence.measures(evidence.answers, evidence.card.classes)
        self.measures = {name: estimate.value for name, estimate in estimates.items()}
        interval = evidence.scored.interval
        self.intervals = {name: interval(name, estimate) for name, estimate in estimates.items()}

        flagging = tables.choose_flagging(evidence, capacity)
        self.bands = tables.bands(evidence)
        self.periods = tables.periods(evidence, flagging)
        self.cutoffs = tables.cutoffs(evidence, flagging)
        self.decisions = tables.by_decision(evidence)
        self.lines, weak_lines = tables.compare_lines(evidence)
        self.segments, inequalities = tables.segments(evidence, segment or [], flagging)
        self.comparison = tables.comparison(other, evidence, estimates) if other else pd.DataFrame()

        checked = [
            *(findings or ()),
            *weak_lines,
            *inequalities,
            *_shifts(evidence),
            _overlap(evidence, data),
            _lack_of_skill(evidence, estimates),
            _miscalibration(evidence, self.bands),
            _rival_finding(other, self.comparison) if other else None,
        ]
        ordered = sorted(filter(None, checked), key=lambda each: KINDS.index(each.kind))
        notes = {(each.kind, each.feature): each.note for each in evidence.card.blueprint.accepted}
        self.findings = tuple(each for each in ordered if each[:2] not in notes)
        self.accepted = tuple((each, notes[each[:2]]) for each in ordered if each[:2] in notes)
        self.summary = Summary(
            card=evidence.card,
            outcome=evidence.outcome,
            verdict=_verdict(self.findings, bool(self.accepted)),
            data=_about_rows(self, evidence, data),
            results=[
                *_about_skill(self, evidence),
                *_about_use(self, evidence, flagging, other),
                *about_design_cost(evidence.card),
            ],
            flagged=flagging.words if flagging else None,
            rival=other.name if other else None,
        )

    def __getattr__(self, name: str) -> float:
        try:
            return float(vars(self)["measures"][name])
        except KeyError:
            raise AttributeError(f"this validation has no {name!r}") from None

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write one self-contained HTML page: a summary, the card, the evidence and the signing."""
        write_text(Path(path), self.to_html(title))

    def to_html(self, title: str | None = None) -> str:
        """Return the page that `report` writes."""
        from evaluators.validation import report

        return report.render(self, title)

    def plot(self) -> Figure:
        """Return a figure of the calibration, the cases caught, and the rates and AUC over time."""
        from evaluators.validation import report

        return report.figure_of(self)

    def _repr_html_(self) -> str:
        from evaluators.validation import report

        return report.for_notebook(self)

    def to_dict(self) -> dict[str, Any]:
        """Return what `streamrules validate --json` prints. An undefined measure is None."""
        document = {
            "fingerprint": self.fingerprint,
            "rows": self.rows,
            "unsettled": self.unsettled,
            "positive": self.positive,
            **self.measures,
            "intervals": {name: list(ends) for name, ends in self.intervals.items()},
            "findings": [finding._asdict() for finding in self.findings],
            "accepted": [finding._asdict() | {"note": note} for finding, note in self.accepted],
            "design_cost": self.summary.card.design_cost or None,
        }
        for name in _TABLES:
            table = getattr(self, name)
            table = table.reset_index() if table.index.name else table
            times = table.select_dtypes(["datetime", "datetimetz"])
            document[name] = table.astype(dict.fromkeys(times, str)).to_dict("records")
        return meanings.without_nan(document)

    def __repr__(self) -> str:
        return _as_text(self)


def _overlap(evidence: Evidence, file_name: str | None) -> Finding | None:
    """Count the rows that the card may have been fitted to."""
    population, places, scale = evidence.card.population, evidence.sample.places, evidence.scale
    if population is None:
        return None
    if population.period and scale:
        reader = TimeReader("period", None, MissingCodes())
        first, last = map(reader.read_one, population.period)
        is_comparable = bool(reader.scale and reader.scale.dates == scale.dates)
        seen = (places >= first) & (places <= last) & is_comparable
        why = "are from the period that the card was fitted to"
    else:
        rate, n_fitted = population.rate, population.rows
        starts_alike = places[0] == 0 and len(places) >= n_fitted and rate is not None
        rate_here = evidence.scored.outcomes[:n_fitted].mean()
        starts_alike = starts_alike and np.isclose(rate_here, rate or 0, rtol=1e-4, atol=0)
        is_same_file = file_name and file_name == population.data
        seen = (places < n_fitted) & bool(starts_alike or is_same_file)
        why = "seem to be those that the card was fitted to"
    if not (count := round(evidence.sample.stands_for[seen].sum())):
        return None
    text = (
        f"{count:,} of these rows {why}, so the measures overlap the fit and flatter it; "
        f"judge it on later rows, with {option('since')}"
    )
    return Finding("overlap", None, text)


def _lack_of_skill(evidence: Evidence, measures: Mapping[str, Estimate]) -> Finding | None:
    """Say if the rows are too few, or do not show that the card is better than chance."""
    scored = evidence.scored
    count, what = len(scored), "rows"
    if evidence.positive is not None:
        n_positives = int(scored.outcomes.sum())
        count, what = min(n_positives, count - n_positives), "rows of the rarer class"
    if count < _FEW_ROWS:
        text = f"there are only {count:,} {what}, which is too few to judge by; wait for more"
        return Finding("few_rows", None, text)
    skill = next(name for name in ("gini", "r2", "kappa") if name in measures)
    if scored.interval(skill, measures[skill])[0] > 0:
        return None
    text = "these rows do not show that the card is better than a guess that knows no feature"
    return Finding("no_skill", None, f"{text}; find better features, or more rows")


def _miscalibration(evidence: Evidence, bands: pd.DataFrame) -> Finding | None:
    scored = evidence.scored
    true, predicted = scored.mean(scored.outcomes), scored.mean(scored.forecasts)
    gap = predicted - true
    if evidence.numeric:
        deviation = float(scored.outcomes.std())
        size = min(abs(true.value), deviation) or deviation
        if not abs(gap.value) > max(gap.margin(), _MOST_BIAS * size):
            return None
        seen = f"the predictions average {predicted.value:.4g}, but the truth {true.value:.4g}"
        return Finding("calibration", None, f"{seen}; {_REFIT}")
    outcome = "being right" if evidence.positive is None else evidence.outcome
    error = float(np.average(abs(bands.predicted_rate - bands.true_rate), weights=bands.rows))
    bias = Rates(predicted.value, true.value).finding(gap.margin(), outcome, _REFIT)
    return bias or calibration_finding(error - gap.margin() / 2, len(scored), _REFIT)


def _shifts(evidence: Evidence) -> Iterator[Finding]:
    """Compare each of the card's features with the rows that it was fitted to."""
    card, block = evidence.card, evidence.sample.block
    if not card.population or min(card.population.rows, len(block)) < WINDOW / 4:
        return
    rows = even_rows(evidence.sample)
    rows = rows[:: len(rows) // (50 * WINDOW) + 1]
    used = card.features()
    spreads = [spread for spread in card.population.spreads if spread.feature in used]
    advice = "check that it still means the same, and that its lines still hold"
    for spread in spreads[:MOST_FEATURES]:
        if (feature := spread.feature) not in block.columns:
            continue
        before = Reference.of_spread(spread, feature in card.numeric_features())
        figures = before.figures(before.count(block.columns[feature][rows]))
        if feature in card.recipe.history_features and figures.missing < figures.missing_before:
            continue  # A history fills up as it ages, which is no change in the rows.
        title = phrases.title(card, feature)
        if finding := shift_finding(feature, figures, "when the card was fitted", advice, title):
            yield finding


def _is_far_behind(table: pd.DataFrame) -> bool:
    """Tell whether the card is surely over 1% worse than its rival, by the chief measure."""
    chief = table.iloc[0]
    least_gap = chief.low if table.index[0] in meanings.LOWER_IS_BETTER else -chief.high
    return bool(least_gap > 0.01 * abs(chief.other))


def _rival_finding(rival: Rival, table: pd.DataFrame) -> Finding | None:
    if not _is_far_behind(table):
        return None
    title, chief = meanings.title(table.index[0]), table.iloc[0]
    text = (
        f"{rival.name} does better on the same rows: its {title} is {chief.other:.3g}, against "
        f"{chief.card:.3g}; decide whether this card is worth that gap"
    )
    return Finding("rival", None, text)


def _verdict(findings: Sequence[Finding], has_accepted: bool) -> str:
    if any(finding.kind in INVALIDATING_KINDS for finding in findings):
        return "Do not sign on this evidence until the first of the findings below is settled."
    if findings:
        return "The card is better than chance, but read the findings below before you sign."
    rest = " The findings that its design accepts are below." * has_accepted
    return f"Nothing that was checked speaks against this card.{rest}"


def _as_text(result: Validation) -> str:
    summary = result.summary
    names = _FOR_MANY_CLASSES if summary.card.classes and result.positive is None else LEADING
    lines = [f"Validation of the card {result.fingerprint}"]
    lines += [textwrap.fill(text, _WIDTH) for text in (" ".join(summary.data), *summary.results)]
    lines += ["", f"{'':<30}   95% interval"]
    for name in (name for name in names if name in result.measures):
        interval = meanings.interval_text(*result.intervals[name])
        lines.append(f"{name:<18}{format_measure(result.measures[name]):>12}   {interval}")
    if "capacity" in result.cutoffs and "cost" in result.measures:
        lines.append("Those costs are with no limit on the capacity.")
    lines += ["", summary.verdict]
    for finding in result.findings:
        lines.append(textwrap.fill(f"{finding.kind}: {finding}", _WIDTH, subsequent_indent="  "))
    for finding, note in result.accepted:
        text = f'accepted {finding.kind}: {finding}. The note says: "{phrases.visible(note)}"'
        lines.append(textwrap.fill(text, _WIDTH, subsequent_indent="  "))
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
            f"Its predictions miss by {likely('mae', format_measure)} on average. They explain "
            f"{likely('r2', '{:.0%}'.format)} of the variance, where the mean alone has 0%.",
            f"They average {format_measure(result.mean_prediction)}, and the truth "
            f"{likely('mean_target', format_measure)}.",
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


def _about_use(
    result: Validation, evidence: Evidence, flagging: Flagging | None, rival: Rival | None
) -> Iterator[str]:
    """Yield sentences on the flags, the costs, the segments and the rival, where there are any."""
    if shown := [line for line in result.decisions.itertuples() if line.rows]:
        parts = (
            f"{phrases.category(line.decision)} for {line.share:.1%} of the rows, of which "
            f"{line.true_rate:.1%} had {evidence.outcome if line is shown[0] else 'it'}"
            for line in shown
        )
        yield f"The decision is {'; '.join(parts)}."
    if flagging:
        yield _about_flags(evidence, flagging)
    if "cost" in result.measures and not (flagging and flagging.capacity):
        yield _about_money("Its decisions", result.cost, result.fixed_cost)
    for name, groups in result.segments.groupby("segment") if len(result.segments) else ():
        if (~groups.too_small).sum() < 2:
            yield f"The values of {name} cannot be compared: too few have enough rows."
    if rival:
        yield _about_rival(result.comparison, rival.name)


def about_design_cost(card: RuleSet) -> list[str]:
    """Say what a card's design cost it, if that was measured when it was fitted."""
    if not (cost := card.design_cost):
        return []
    rows = "that were kept back" if cost["kept_back"] else "that both were fitted to"
    title, gap = meanings.title(cost["measure"]), round(cost["difference"], 3)
    verdict = f"costs {gap:.3f} of {title}" if gap > 0 else f"costs no {title}"
    return [
        f"Its design {verdict}. At the fit it had {cost['card']:.3f}, and the free card "
        f"{cost['free']:.3f}, on the rows {rows}."
    ]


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
        f"{subject} cost {format_measure(cost)}, against {format_measure(fixed)} for the best "
        f"policy that knows no feature{limit}, so the card {way} "
        f"{format_measure(abs(fixed - cost))}."
    )


def _about_rival(table: pd.DataFrame, rival: str) -> str:
    measure, chief = table.index[0], table.iloc[0]
    is_ahead = meanings.is_improvement(measure, chief.low, chief.high)
    if is_ahead is None:
        verdict = "The difference could be chance."
    elif is_ahead or _is_far_behind(table):
        verdict = f"{'This card' if is_ahead else 'The other'} is the better, by more than chance."
    else:
        verdict = "The other is the better, but the gap may well be under 1% of that figure."
    aside = ", a model of many trees that nobody can read," if rival == "boosting" else ""
    return (
        f"On the same rows, the {meanings.title(measure)} of {rival}{aside} is "
        f"{format_measure(chief.other)}, and this card's is {format_measure(chief.card)}. {verdict}"
    )
