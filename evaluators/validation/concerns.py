"""What speaks against a card, in its evidence. The service makes several of the same checks."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from evaluators.validation.evidence import Evidence, Rival
from streamrules.data.meaning import MissingCodes
from streamrules.errors import option
from streamrules.logs.times import TimeReader
from streamrules.measures import meanings, outcomes
from streamrules.measures.findings import (
    ALERT,
    INVALIDATING_KINDS,
    NOTE,
    Finding,
    Rates,
    calibration_finding,
)
from streamrules.measures.groups import worst_group
from streamrules.measures.inputs import LIMIT_AFTER_A_LAPSE, CountedRows, InputJudge, references_of
from streamrules.measures.scored import Estimate
from streamrules.measures.stability import RECENT, WINDOW
from streamrules.rules import RuleSet, ScaledPoints, Total
from streamrules.rules.card.lines import CardScorer

_FEW_ROWS, _MOST_PARTS = 50, 12
_MOST_BIAS = 0.1
"""How far a mean prediction may be off, as a share of the true mean or deviation."""


def is_grave(finding: Finding) -> bool:
    """Tell whether a finding must be settled before anyone signs."""
    if finding.kind == "calibration":
        return finding.size > outcomes.DOUBLED_ODDS
    return finding.kind in (*INVALIDATING_KINDS, "shift") and finding.level == ALERT


def overlap(evidence: Evidence, file_name: str | None) -> Finding | None:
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


def lack_of_skill(evidence: Evidence, measures: Mapping[str, Estimate]) -> Finding | None:
    """Say if the rows are too few, or do not show that the card is better than chance."""
    scored = evidence.scored
    count, what = len(scored), "rows"
    if evidence.positive is not None:
        n_positives = int(scored.outcomes.sum())
        count, what = min(n_positives, count - n_positives), "rows of the rarer class"
    if count < _FEW_ROWS:
        few = (
            f"is only 1 {what.replace('rows', 'row')}"
            if count == 1
            else f"are only {count:,} {what}"
        )
        text = f"there {few}, which is too few to judge by; wait for more"
        return Finding("few_rows", None, text)
    skill = next(name for name in ("gini", "r2", "kappa") if name in measures)
    if scored.interval(skill, measures[skill])[0] > 0:
        return None
    text = "these rows do not show that the card is better than a guess that knows no feature"
    return Finding("no_skill", None, f"{text}; find better features, or more rows")


def miscalibration(evidence: Evidence, bands: pd.DataFrame) -> Finding | None:
    """Say if the forecasts are too high or too low, on the whole or in their bands."""
    scored = evidence.scored
    true, predicted = scored.mean(scored.outcomes), scored.mean(scored.forecasts)
    gap, advice = predicted - true, _refit(evidence.card)
    if evidence.numeric:
        deviation = float(scored.outcomes.std())
        size = min(abs(true.value), deviation) or deviation
        if not abs(gap.value) > max(gap.margin(), _MOST_BIAS * size):
            return None
        seen = f"the predictions average {predicted.value:.4g}, but the truth {true.value:.4g}"
        return Finding("calibration", None, f"{seen}; {advice}")
    outcome = "being right" if evidence.positive is None else evidence.outcome
    error = float(np.average(abs(bands.predicted_rate - bands.true_rate), weights=bands.rows))
    rates = Rates(predicted.value, true.value)
    if bias := rates.finding(gap.margin(), outcome, advice):
        return bias._replace(size=outcomes.size_of(rates))
    return calibration_finding(error - gap.margin() / 2, len(scored), advice)


def harsh_policy(evidence: Evidence) -> Finding | None:
    """Name a policy rule whose points make the chances wrong. New points cannot mend that."""
    card, window = evidence.card, evidence.window
    if window.positive is None or not card.policy:
        return None
    errors = window.forecasts - window.outcomes
    covered = {place: evidence.typical_cells.covered(card[place]) for place in card.policy}
    place = max(covered, key=lambda place: abs(errors[covered[place]].sum()))
    rows = window.rows(np.flatnonzero(covered[place]))
    is_chief = errors[covered[place]].sum() / (errors.sum() or 1) > 0.5
    if not (is_chief and (lapse := outcomes.miscalibration(rows, evidence.outcome))):
        return None
    words = CardScorer(card).words_of(card[place])
    text = f"for the {len(rows.times):,} rows under the policy rule {words!r}, {lapse.words}"
    advice = "give the rule fewer points, or a decision in their place, or accept this finding"
    return Finding("calibration", None, f"{text}; {advice}")


def _refit(card: RuleSet) -> str:
    if isinstance(card.combination, ScaledPoints | Total):
        return "the ranking may still be sound, and `fit --like` can give its lines new points"
    return "the ranking may still be sound, but it needs fitting again"


def lapse_of_calibration(evidence: Evidence) -> Finding | None:
    """Say since when the forecasts are off, if they are in the later rows."""
    window = evidence.window
    check = functools.partial(outcomes.miscalibration, outcome=evidence.outcome)
    lasting = outcomes.dated(window, window.outcomes - window.forecasts, check)
    if lasting is None or lasting.start < len(window.times) / 10:
        return None
    text = f"{evidence.since(lasting.start)}, {lasting.lapse.words}; {_refit(evidence.card)}"
    return Finding("calibration", None, text, size=lasting.lapse.size)


def lapse_of_skill(evidence: Evidence) -> Finding | None:
    """Say since when the card does clearly worse than at its validation, or than at first."""
    window = evidence.window
    if len(window.times) < outcomes.LEAST_JUDGED:
        return None
    at_first = window.rows(slice(len(window.times) // 3)).values()
    promised = {} if evidence.card.policy else window.promised()
    for usual in (evidence.card.validation or promised, at_first):
        if usual.keys() & {"rmse", "accuracy" if window.positive is None else "auc"}:
            check = functools.partial(outcomes.staleness, usual=usual)
            if lasting := outcomes.dated(window, outcomes.rank_errors(window, usual), check):
                text = f"{evidence.since(lasting.start)}, {lasting.lapse.words}"
                return Finding("stale", None, f"{text}; check the outcomes, or fit a new card")
    return _past_lapse(evidence, evidence.card.validation or window.values())


def _past_lapse(evidence: Evidence, usual: Mapping[str, float]) -> Finding | None:
    """Say if the card did clearly worse for a while, though it has recovered."""
    window = evidence.window
    n_parts = min(len(window.times) // outcomes.LEAST_JUDGED, _MOST_PARTS)
    parts = np.array_split(np.arange(len(window.times)), n_parts)
    failed = [outcomes.staleness(window.rows(part), usual) is not None for part in parts]
    if not any(failed):
        return None
    start = failed.index(True)
    rows = np.concatenate(parts[start : [*failed, False].index(False, start)])
    if (lapse := outcomes.staleness(window.rows(rows), usual)) is None:
        return None
    first, last = (
        outcomes.time_in_words(window.times[n], math.inf, evidence.scale) for n in rows[[0, -1]]
    )
    text = f"from {first} to {last}, {lapse.words.replace(' is ', ' was ', 1)}"
    return Finding("stale", None, f"{text}; find out what happened then", NOTE)


def group_finding(evidence: Evidence) -> Finding | None:
    """Name the rows that hold most of the excess error, if any do."""
    if group := worst_group(evidence.card, evidence.window, evidence.typical_columns):
        text = f"{evidence.since(group.start)}, {group.words}"
        return Finding("group", group.features[0], text)
    return None


def input_findings(evidence: Evidence, has_lapsed: bool) -> Iterator[Finding]:
    """Compare each of the card's features with the rows that it was fitted to, and in the end."""
    card, rows = evidence.card, evidence.typical
    if len(rows) < RECENT:
        return
    columns, references = evidence.sample.block.columns, references_of(card)
    references = {name: references[name] for name in card.features() if name in references}

    def counted(part: slice, words: str) -> CountedRows:
        counts = {name: each.count(columns[name][rows[part]]) for name, each in references.items()}
        return CountedRows(counts, words)

    judge, n_last = InputJudge(card, references), max(len(rows) // 8, RECENT)
    every = counted(slice(None), "the rows")
    last = counted(slice(-n_last, None), "the last rows")
    findings = [*judge.broken(every), *judge.broken(last)]
    if len(rows) >= WINDOW / 4:
        limits = dict.fromkeys(references, LIMIT_AFTER_A_LAPSE if has_lapsed else 1.0)
        findings += judge.shifted(every._replace(words="these rows"), limits)
    if n_last >= WINDOW:
        findings += [finding for finding in judge.shifted(last, {}) if finding.level == ALERT]
    told = set()
    for finding in sorted(findings, key=lambda finding: finding.level != ALERT):
        if finding.feature not in told:
            told.add(finding.feature)
            feature = None if finding.feature == "" else finding.feature
            yield finding._replace(kind="shift", feature=feature)


def is_far_behind(table: pd.DataFrame) -> bool:
    """Tell whether the card is surely over 1% worse than its rival, by the chief measure."""
    chief = table.iloc[0]
    least_gap = chief.low if table.index[0] in meanings.LOWER_IS_BETTER else -chief.high
    return bool(least_gap > 0.01 * abs(chief.other))


def rival_finding(rival: Rival, table: pd.DataFrame) -> Finding | None:
    """Say if the rival is clearly better."""
    if not is_far_behind(table):
        return None
    title, chief = meanings.title(table.index[0]), table.iloc[0]
    text = (
        f"{rival.name} does better on the same rows: its {title} is {chief.other:.3g}, against "
        f"{chief.card:.3g}; decide whether this card is worth that gap"
    )
    return Finding("rival", None, text)


def verdict(findings: Sequence[Finding], has_accepted: bool) -> str:
    """Sum the findings up in a sentence for those who sign."""
    if any(map(is_grave, findings)):
        return "Do not sign on this evidence until the first of the findings below is settled."
    if findings:
        return "The card is better than chance, but read the findings below before you sign."
    rest = " The findings that its design accepts are below." * has_accepted
    return f"Nothing that was checked speaks against this card.{rest}"
