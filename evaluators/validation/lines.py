"""Each line of a card, when it was fitted and now."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from evaluators.validation.evidence import Evidence
from evaluators.validation.groups import LEAST_ROWS
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Flags, Floats
from streamrules.measures import ratio
from streamrules.measures.findings import Finding
from streamrules.measures.formulas import ratios
from streamrules.measures.scored import jackknife
from streamrules.rules import RuleSet
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import size_of_points
from streamrules.rules.card.lines import CardScorer
from streamrules.rules.card.printing import Line
from streamrules.rules.card.scaling import log_odds
from streamrules.rules.scoring import Columns

_LEAST_CLAIM = 0.1
"""In log odds, or in deviations of a numeric target. A smaller effect is too slight to judge."""
_COLUMNS = (
    *("feature", "line", "points"),
    *("share_then", "rate_then", "share_now", "rate_now", "holds"),
)


def compare_lines(evidence: Evidence) -> tuple[pd.DataFrame, list[Finding]]:
    """Return a table of the card's lines, and a finding for each that no longer holds."""
    if evidence.totals is None:
        return pd.DataFrame(list(_rule_records(evidence)), columns=_COLUMNS), []
    card, scorer, residuals = evidence.card, CardScorer(evidence.card), _Residuals(evidence)
    records, findings = [], []
    coverage = (pair for pair in scorer.coverage(evidence.columns) if not pair[0].continues)
    for feature, pairs in itertools.groupby(coverage, lambda pair: pair[0].feature):
        lines, covered = zip(*pairs, strict=True)
        shares, rates = _when_fitted(card, scorer, feature, len(lines))
        points = np.array([line.rules[0].points[0] for line in lines])
        failed = []
        for place, (line, rows) in enumerate(zip(lines, covered, strict=True)):
            others = np.delete(np.nan_to_num(shares), place)
            of_others = ratio(np.delete(points, place) @ others, others.sum())
            contrast = points[place] - (0 if isinstance(feature, tuple) else of_others)
            if not (holds := residuals.bear_out(rows, contrast)):
                failed.append(place)
            printed = scorer.by_score(line.rules[0].points)
            share = line.rules[0].support if math.isnan(shares[place]) else shares[place]
            now = _share_and_rate(evidence, rows)
            records.append([feature, line.words, printed, share, rates[place], *now, holds])
        # A line of 0 points fails only by its contrast with others, which then say it better.
        named = [place for place in failed if points[place]] or failed[:1]
        findings += [_weak_line(card, lines[place]) for place in named]
    table = pd.DataFrame(records, columns=_COLUMNS).astype({"share_then": float, "holds": bool})
    if _rates_are_of_the_rest(evidence):
        table["rate_then"] = 1 - table.rate_then
    return table, findings


def line_prefix(card: RuleSet, feature: FeatureName) -> str:
    """Return what goes before a line's words. A line of several features names them itself."""
    return "" if isinstance(feature, tuple) else f"{phrases.title(card, feature)}: "


def _rates_are_of_the_rest(evidence: Evidence) -> bool:
    """Tell whether the rates that the card carries are of the class that is not positive here."""
    population = evidence.card.population
    if not (population and population.rate and evidence.positive is not None):
        return False
    share = population.class_shares[evidence.positive]
    return abs(1 - population.rate - share) < abs(population.rate - share)


def _share_and_rate(evidence: Evidence, rows: Flags) -> tuple[float, float]:
    scored = evidence.scored
    weight = float(scored.weights @ rows)
    total = float((scored.weights * rows) @ scored.outcomes)
    return weight / scored.weights.sum(), ratio(total, weight)


def _when_fitted(
    card: RuleSet, scorer: CardScorer, feature: FeatureName, n_lines: int
) -> tuple[Floats, Floats]:
    """Return the share and the rate of a feature's lines in the rows the card was fitted to."""
    population = card.population
    if population is None or (spread := population.spread(feature)) is None:
        return np.full(n_lines, np.nan), np.full(n_lines, np.nan)
    cells = np.array([*spread.values, None], object)
    columns = Columns({feature: cells}, len(cells), replace(card, population=None))
    coverage = [
        (line, rows)
        for line, rows in scorer.coverage(columns)
        if line.feature == feature and not line.continues
    ]
    covers = np.array([rows for _, rows in coverage])
    is_rest = [line.is_rest for line, _ in coverage]  # It has the values that are not listed.
    cell_shares = np.array([*spread.shares, spread.missing])
    cell_rates = [*spread.rates, spread.missing_rate or 0.0] if spread.rates else np.nan
    shares, totals = covers @ cell_shares, covers @ (cell_shares * cell_rates)
    shares[is_rest] += max(1 - cell_shares.sum(), 0)
    if spread.rates and population.rate is not None:
        totals[is_rest] += population.rate - cell_shares @ cell_rates
    return shares, ratios(totals, np.where(shares > 1e-4, shares, 0))


class _Residuals:
    """The card's errors, and how fast each row's forecast moves with its score."""

    def __init__(self, evidence: Evidence) -> None:
        card, scored, positive = evidence.card, evidence.scored, evidence.positive
        self._scored = scored
        self._numeric = evidence.numeric
        self._per_point = math.nan  # With many classes, no line is judged.
        self._errors = scored.outcomes - scored.forecasts
        self._slopes = np.full(len(scored), size_of_points(card))
        if evidence.numeric:
            self._per_point = 1 / size_of_points(card)
        elif positive is not None and len(card.classes) == 2 and len(card.score_names) == 1:
            self._per_point = log_odds(card, positive)[1][0]
            rates = [scored.mean(scored.outcomes).value, scored.mean(scored.forecasts).value]
            true, predicted = special.logit(np.clip(rates, 1e-9, 1 - 1e-9))
            raised = np.exp(true - predicted) * scored.forecasts
            chances = raised / (raised + 1 - scored.forecasts)  # At today's base rate.
            self._errors = scored.outcomes - chances
            self._slopes = chances * (1 - chances)

    def bear_out(self, rows: Flags, points: float) -> bool:
        """Tell whether some rows have not clearly lost over half of the effect of their points."""
        claim = points * self._per_point
        if not abs(claim) > _LEAST_CLAIM or min(rows.sum(), (~rows).sum()) < LEAST_ROWS:
            return True
        sides = rows.astype(np.int64)
        sums = {
            "errors": self._scored.sums_by(sides, 2, self._errors),
            "slopes": self._scored.sums_by(sides, 2, self._slopes),
        }
        gap = jackknife(sums, lambda sums: {"gap": np.diff(sums["errors"] / sums["slopes"])[:, 0]})
        half_lost = -claim / 2
        if not self._numeric:  # A rare outcome's error cannot fall below minus one slope.
            half_lost = -math.copysign(1 - math.exp(-abs(claim) / 2), claim)
        return not (gap["gap"].is_clear() and gap["gap"].value / half_lost > 1)


def _weak_line(card: RuleSet, line: Line) -> Finding:
    text = (
        f"the line '{line_prefix(card, line.feature)}{line.words}' no longer holds: its rows now "
        "differ from the others by less than half of what the card's points say; fit the card again"
    )
    return Finding("weak_line", line.feature, text)


def _rule_records(evidence: Evidence) -> Iterator[list[object]]:
    """Yield the table's lines for rules that are no card, and so claim no points."""
    for rule in evidence.card.merged():
        words = phrases.condition_words(evidence.card, rule.conditions)
        now = _share_and_rate(evidence, evidence.columns.covered(rule))
        yield [rule.features, words, math.nan, rule.support, math.nan, *now, True]
