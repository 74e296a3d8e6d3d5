"""The findings about a card as a whole: overlap, lack of skill, calibration and shifts."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from evaluators.findings.checks import even_rows
from evaluators.validation.evidence import Evidence
from streamrules.data.meaning import MissingCodes
from streamrules.errors import option
from streamrules.logs.times import TimeReader
from streamrules.measures.findings import Finding, Rates, calibration_finding, shift_finding
from streamrules.measures.scored import Estimate
from streamrules.measures.stability import MOST_FEATURES, WINDOW, Reference
from streamrules.rules.card import phrases

_FEW_ROWS = 50
_MOST_BIAS = 0.1
"""How far a mean prediction may be off, as a share of the true mean or deviation."""
_REFIT = "the ranking may still be sound, and `fit` can keep its lines and give them new points"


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
        text = f"there are only {count:,} {what}, which is too few to judge by; wait for more"
        return Finding("few_rows", None, text)
    skill = next(name for name in ("gini", "r2", "kappa") if name in measures)
    if scored.interval(skill, measures[skill])[0] > 0:
        return None
    text = "these rows do not show that the card is better than a guess that knows no feature"
    return Finding("no_skill", None, f"{text}; find better features, or more rows")


def miscalibration(evidence: Evidence, bands: pd.DataFrame) -> Finding | None:
    """Say if the forecasts are off on the whole, or band by band."""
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


def shifts(evidence: Evidence) -> Iterator[Finding]:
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
        if feature in card.recipe.counted and figures.missing < figures.missing_before:
            continue  # A history fills up as it ages, which is no change in the rows.
        title = phrases.title(card, feature)
        if finding := shift_finding(feature, figures, "when the card was fitted", advice, title):
            yield finding
