"""Each line of a card, when it was fitted and now."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from evaluators.findings import Finding
from evaluators.validation.evidence import Evidence
from evaluators.validation.groups import LEAST_ROWS
from streamrules.jit.arrays import Flags, Floats
from streamrules.measures import intervals, ratio
from streamrules.rules import RuleSet, Spread
from streamrules.rules.card import labels
from streamrules.rules.card.layout import size_of_points
from streamrules.rules.card.lines import Lines
from streamrules.rules.card.scaling import log_odds
from streamrules.rules.card.wording import Line
from streamrules.rules.columns import Columns

_LEAST_CLAIM = 0.1
"""In log odds, or in deviations of a numeric target. A smaller effect is too slight to judge."""
_COLUMNS = (
    "feature",
    "line",
    "points",
    "share_then",
    "rate_then",
    "share_now",
    "rate_now",
    "holds",
)


def compared(evidence: Evidence) -> tuple[pd.DataFrame, list[Finding]]:
    """A line no longer holds if it has clearly lost over half of the effect that it claims."""
    if evidence.totals is None:
        return pd.DataFrame(list(_of_rules(evidence)), columns=_COLUMNS), []
    card, printed = evidence.card, Lines(evidence.card)
    found, findings, misfit = [], [], _Misfit(evidence)
    applying = (pair for pair in printed.of_table(evidence.columns) if not pair[0].continues)
    for feature, group in itertools.groupby(applying, lambda pair: pair[0].feature):
        lines, rows = zip(*group, strict=True)
        then, failed = _then(card, printed, feature, len(lines)), []
        points = np.array([line.rules[0].outcome.given({})[0] for line in lines])
        for place, (line, own) in enumerate(zip(lines, rows, strict=True)):
            others = np.delete(np.nan_to_num(then[:, 0]), place)
            rest = ratio(np.delete(points, place) @ others, others.sum())
            holds = misfit.holds(own, points[place] - (0 if isinstance(feature, tuple) else rest))
            amount = printed.printed(line, line.rules[0].outcome.given({})).points
            share, rate = _now(evidence, own)
            before = line.rules[0].support if math.isnan(then[place, 0]) else then[place, 0]
            found.append([feature, line.words, amount, before, then[place, 1], share, rate, holds])
            if not holds:
                failed.append(place)
        # A line of 0 points fails only by its contrast with others, which then say it better.
        named = [place for place in failed if points[place]] or failed[:1]
        findings += [_finding(card, lines[place]) for place in named]
    table = pd.DataFrame(found, columns=_COLUMNS).astype({"share_then": float, "holds": bool})
    if evidence.positive is not None and card.population and _rates_are_of_the_rest(evidence):
        table["rate_then"] = 1 - table.rate_then
    return table, findings


def _rates_are_of_the_rest(evidence: Evidence) -> bool:
    population = evidence.card.population
    if not (population and population.rate and evidence.positive is not None):
        return False
    share = population.class_shares[evidence.positive]
    return abs(1 - population.rate - share) < abs(population.rate - share)


def _now(evidence: Evidence, rows: Flags) -> tuple[float, float]:
    scored = evidence.scored
    weight = float(scored.weights @ rows)
    return weight / scored.weights.sum(), ratio(
        float((scored.weights * rows) @ scored.outcomes), weight
    )


def _then(card: RuleSet, printed: Lines, feature: Any, n_lines: int) -> Floats:
    """Return each line's share and rate among the rows that the card was fitted to."""
    spread: Spread | None = card.population.spread(feature) if card.population else None
    if spread is None:
        return np.full((n_lines, 2), np.nan)
    cells = {feature: np.array([*spread.values, None], object)}
    columns = Columns(cells, len(spread.values) + 1, replace(card, population=None))
    own = [
        (line, rows)
        for line, rows in printed.of_table(columns)
        if line.feature == feature and not line.continues
    ]
    shares, applies = (
        np.array([*spread.shares, spread.missing]),
        np.array([rows for _, rows in own]),
    )
    rates = [*spread.rates, spread.missing_rate or 0.0] if spread.rates else np.nan
    sums = np.column_stack([applies @ shares, applies @ (shares * rates)])
    if spread.rates and card.population and card.population.rate is not None:  # Unlisted values.
        sums[[line.is_rest for line, _ in own], 1] += card.population.rate - shares @ rates
    sums[[line.is_rest for line, _ in own], 0] += max(1 - shares.sum(), 0)
    return np.array(
        [[share, ratio(total, share) if share > 1e-4 else np.nan] for share, total in sums]
    )


class _Misfit:
    """Measures by how much some rows' outcomes differ from the card's, beyond the other rows'."""

    def __init__(self, evidence: Evidence) -> None:
        card, self._scored = evidence.card, (scored := evidence.scored)
        self._per_point, self._errors = math.nan, scored.outcomes - scored.forecasts
        self._slopes = np.full(len(scored), size_of_points(card))
        if evidence.numeric:
            self._per_point = 1 / size_of_points(card)
        elif scored.positive is not None and len(card.classes) == 2 and len(card.score_names) == 1:
            self._per_point, chances = log_odds(card, scored.positive)[1][0], scored.forecasts
            rates = np.array([scored.mean(own).value for own in (scored.outcomes, chances)])
            odds = np.exp(np.subtract(*special.logit(rates.clip(1e-9, 1 - 1e-9))))
            chances = odds * chances / (odds * chances + 1 - chances)  # At today's base rate.
            self._errors, self._slopes = scored.outcomes - chances, chances * (1 - chances)
        self._errors, self._slopes = self._errors * scored.weights, self._slopes * scored.weights

    def holds(self, rows: Flags, points: float) -> bool:
        claim = points * self._per_point
        if not abs(claim) > _LEAST_CLAIM or min(rows.sum(), (~rows).sum()) < LEAST_ROWS:
            return True
        cells, size = 2 * self._scored.stretches + rows, 2 * self._scored.stretches[-1] + 2
        parts = {"errors": self._errors, "slopes": self._slopes}
        sums = {name: np.bincount(cells, own, size).reshape(-1, 2) for name, own in parts.items()}
        gap = intervals.estimates(
            sums, lambda own: {"": np.diff(own["errors"] / own["slopes"])[:, 0]}
        )[""]
        # A rare outcome's error cannot fall below minus one slope, so compare on that scale.
        half = (
            -claim / 2
            if self._scored.numeric
            else -math.copysign(1 - math.exp(-abs(claim) / 2), claim)
        )
        return not (gap.is_clear() and gap.value / half > 1)


def _finding(card: RuleSet, line: Line) -> Finding:
    title = "" if isinstance(line.feature, tuple) else f"{labels.title(card, line.feature)}: "
    text = (
        f"the line '{title}{line.words}' no longer holds: its rows now differ from the others by "
        "less than half of what the card's points say; fit the card again"
    )
    return Finding("weak_line", line.feature, text)


def _of_rules(evidence: Evidence) -> Iterator[list[Any]]:
    for rule in evidence.card.merged():
        words = labels.of_conditions(rule.conditions, evidence.card)
        now = _now(evidence, evidence.columns.covered(rule))
        yield [rule.features, words, math.nan, rule.support, math.nan, *now, True]
