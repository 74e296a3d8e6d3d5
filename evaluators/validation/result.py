"""The result of validating a card: its measures, its findings, and a summary in sentences."""

from __future__ import annotations

import math
import os
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from evaluators.validation import concerns, tables
from evaluators.validation.evidence import Evidence, Rival
from evaluators.validation.tables import Flagging, effect_of
from streamrules.data.values import FeatureName, format_measure
from streamrules.files import write_text
from streamrules.measures import choices, meanings
from streamrules.measures.findings import KINDS, Finding, Rates
from streamrules.measures.meanings import LEADING
from streamrules.measures.scored import Estimate
from streamrules.pickling import picklable
from streamrules.rules import RuleSet
from streamrules.rules.card import phrases
from streamrules.rules.design import Capacity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLES = ("bands", "lines", "periods", "segments", "cutoffs", "decisions", "comparison")
_FOR_MANY_CLASSES = ("accuracy", "balanced_accuracy", "log_loss", "cost", "fixed_cost")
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

        saving = tables.saving(evidence, flagging, estimates)
        lapses = [
            concerns.lapse_of_skill(evidence),
            concerns.harsh_policy(evidence)
            or concerns.lapse_of_calibration(evidence)
            or concerns.miscalibration(evidence, self.bands),
            concerns.group_finding(evidence),
        ]
        has_lapsed = any(map(concerns.is_grave, filter(None, lapses)))
        checked = [
            *(findings or ()),
            *lapses,
            *weak_lines,
            *inequalities,
            *concerns.input_findings(evidence, has_lapsed),
            concerns.overlap(evidence, data),
            concerns.lack_of_skill(evidence, estimates),
            choices.loss_finding(saving)
            or choices.misdirected(evidence.card, evidence.window, evidence.typical_cells),
            concerns.rival_finding(other, self.comparison) if other else None,
        ]
        ordered = sorted(
            filter(None, checked), key=lambda f: (not concerns.is_grave(f), KINDS.index(f.kind))
        )
        notes = {(each.kind, each.feature): each.note for each in evidence.card.blueprint.accepted}
        self.findings = tuple(each for each in ordered if each[:2] not in notes)
        self.accepted = tuple((each, notes[each[:2]]) for each in ordered if each[:2] in notes)
        self.summary = Summary(
            card=evidence.card,
            outcome=evidence.outcome,
            verdict=concerns.verdict(self.findings, bool(self.accepted)),
            data=_about_rows(self, evidence, data),
            results=[
                *_about_skill(self, evidence),
                *_about_use(self, evidence, flagging, saving, other),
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
            "findings": [finding.to_dict() for finding in self.findings],
            "accepted": [finding.to_dict() | {"note": note} for finding, note in self.accepted],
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
    decimals = 1 if min(result.mean_probability, result.positive_rate) > 0.002 else 3
    share = f"{{:.{decimals}%}}".format
    rates = (
        f"It gave {evidence.outcome} a mean chance of {share(result.mean_probability)}, and that "
        f"happened to {likely('positive_rate', share)} of the rows."
    )
    ranking = (
        f"Given one row with {evidence.outcome} and one without, it tells which is which "
        f"{likely('auc', '{:.0%}'.format)} of the time, where a coin has 50%. That is its "
        f"AUC. On scales where 0 is chance and 1 is perfect, its Gini is {result.gini:.2f} and its "
        f"KS {result.ks:.2f}."
    )
    return [rates] if math.isnan(result.auc) else [ranking, rates]


def _about_use(
    result: Validation,
    evidence: Evidence,
    flagging: Flagging | None,
    saving: Estimate | None,
    rival: Rival | None,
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
    elif evidence.positive is not None:
        yield "Nearly all rows have the same score, so it singles out none."
    if saving is not None:
        yield _about_money(result, evidence, flagging, saving)
    elif not evidence.numeric:
        yield "No costs were given, so what it earns or loses was not assessed."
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
        return f"There are none of {flagging.words}."
    rate = evidence.scored.mean(evidence.scored.outcomes).value
    caught = f" and catches {effect.recall:.0%} of the cases" if effect.recall >= 0 else ""
    right, by_chance = Rates(effect.precision, rate).written(0)
    return (
        f"Flagging {flagging.words} takes {effect.flagged:.1%} of all rows{caught}. Of the flags, "
        f"{right} are right, where random flags would have {by_chance}."
    )


def _about_money(
    result: Validation, evidence: Evidence, flagging: Flagging | None, saving: Estimate
) -> str:
    subject, limit, cost, fixed = "Its decisions", "", result.cost, result.fixed_cost
    if flagging and flagging.capacity:
        subject, limit = "That would", " and has that capacity"
        cost, fixed = effect_of(flagging, evidence).iloc[0][["cost", "fixed_cost"]]
    outcome, baseline = (
        f"{'earn' if x < 0 else 'cost'} {format_measure(abs(x))}" for x in (cost, fixed)
    )
    low, high = saving.interval()
    text = f"{subject} {outcome}, where the best policy that knows no feature{limit} would"
    way = "loses" if saving.value < 0 else "saves"
    text += f" {baseline}. So the card {way} {format_measure(abs(saving.value))}"
    if not high > low:
        return f"{text}."
    ends = [
        f"a {'loss' if end < 0 else 'saving'} of {format_measure(float(f'{abs(end):.3g}'))}"
        for end in (low, high)
    ]
    doubt = ", so that may be luck" * (low < 0 < high)
    return f"{text}, likely between {ends[0]} and {ends[1]}{doubt}."


def _about_rival(table: pd.DataFrame, rival: str) -> str:
    measure, chief = table.index[0], table.iloc[0]
    is_ahead = meanings.is_improvement(measure, chief.low, chief.high)
    if is_ahead is None:
        verdict = "The difference could be chance."
    elif is_ahead or concerns.is_far_behind(table):
        verdict = f"{'This card' if is_ahead else 'The other'} is the better, by more than chance."
    else:
        verdict = "The other is the better, but the gap may well be under 1% of that figure."
    aside = ", a model of many trees that nobody can read," if rival == "boosting" else ""
    return (
        f"On the same rows, the {meanings.title(measure)} of {rival}{aside} is "
        f"{format_measure(chief.other)}, and this card's is {format_measure(chief.card)}. {verdict}"
    )
