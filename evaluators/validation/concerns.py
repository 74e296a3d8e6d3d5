"""The findings about a card as a whole: overlap, lack of skill, calibration and shifts."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from evaluators.findings import Finding, calibration, shifts
from evaluators.validation.evidence import Evidence
from streamrules.data.meaning import MissingCodes
from streamrules.errors import option
from streamrules.logs.times import TimeReader
from streamrules.measures.intervals import Estimate
from streamrules.measures.stability import MOST_FEATURES, WINDOW, Reference
from streamrules.rules.card import labels

_FEW = 50
_BIAS = 0.1
_REFIT = "the ranking may still be sound, and `fit` can keep its lines and give them new points"


def of_overlap(evidence: Evidence, data: str | None) -> Iterator[Finding]:
    """Count the rows that the card may have been fitted to. `data` names their file."""
    population, places, scale = evidence.card.population, evidence.sample.places, evidence.scale
    if population is None:
        return
    if population.period and scale:
        reader = TimeReader("period", None, MissingCodes())
        first, last = map(reader.read_one, population.period)
        alike = reader.scale and reader.scale.dates == scale.dates
        seen = (places >= first) & (places <= last) & bool(alike)
        why = "are from the period that the card was fitted to"
    else:
        rate = evidence.scored.outcomes[: population.rows].mean()
        same_rate = population.rate is not None and np.isclose(
            rate, population.rate, rtol=1e-4, atol=0
        )
        same_start = places[0] == 0 and len(places) >= population.rows and same_rate
        seen = (places < population.rows) & bool(same_start or (data and data == population.data))
        why = "seem to be those that the card was fitted to"
    if count := round(evidence.sample.stands_for[seen].sum()):
        text = (
            f"{count:,} of these rows {why}, so the measures overlap the fit and flatter it; "
            f"judge it on later rows, with {option('since')}"
        )
        yield Finding("overlap", None, text)


def of_skill(evidence: Evidence, measures: Mapping[str, Estimate]) -> Iterator[Finding]:
    scored = evidence.scored
    count, what = len(scored), "rows"
    if scored.positive is not None:
        count, what = (
            int(min(scored.outcomes.sum(), (1 - scored.outcomes).sum())),
            "rows of the rarer class",
        )
    if count < _FEW:
        text = f"there are only {count:,} {what}, which is too few to judge by; wait for more"
        yield Finding("few_rows", None, text)
        return
    name = next(name for name in ("gini", "r2", "kappa") if name in measures)
    if not scored.interval(name, measures[name])[0] > 0:
        text = "these rows do not show that the card is better than a guess that knows no feature"
        yield Finding("no_skill", None, f"{text}; find better features, or more rows")


def of_calibration(evidence: Evidence, bands: pd.DataFrame) -> Iterator[Finding]:
    scored = evidence.scored
    true, predicted = scored.mean(scored.outcomes), scored.mean(scored.forecasts)
    gap = predicted - true
    if scored.numeric:
        size = min(abs(true.value), float(scored.outcomes.std())) or float(scored.outcomes.std())
        if abs(gap.value) > max(gap.margin(), _BIAS * size):
            seen = f"the predictions average {predicted.value:.4g}, but the truth {true.value:.4g}"
            yield Finding("calibration", None, f"{seen}; {_REFIT}")
        return
    what = "being right" if scored.positive is None else evidence.outcome
    error = float(np.average(abs(bands.predicted_rate - bands.true_rate), weights=bands.rows))
    found = calibration.of_rate(predicted.value, true.value, gap.margin(), what, _REFIT)
    yield from filter(
        None, [found or calibration.of_gap(error - gap.margin() / 2, len(scored), _REFIT)]
    )


def of_shifts(evidence: Evidence) -> Iterator[Finding]:
    card, sample = evidence.card, evidence.sample
    if not card.population or min(card.population.rows, len(sample.block)) < WINDOW / 4:
        return
    draws = np.random.default_rng(0).random(len(sample.block)) * sample.stands_for.max()
    rows, used = np.flatnonzero(draws < sample.stands_for), card.features()
    rows = rows[:: len(rows) // (50 * WINDOW) + 1]
    for spread in [own for own in card.population.spreads if own.feature in used][:MOST_FEATURES]:
        if (column := sample.block.columns.get(spread.feature)) is not None:
            before = Reference.of_spread(spread, spread.feature in card.numeric_features())
            figures = before.figures(before.count(column[rows], None))
            if spread.feature in card.recipe.counted and figures.missing < figures.missing_before:
                continue  # A history fills up as it ages, which is no change in the rows.
            advice = "check that it still means the same, and that its lines still hold"
            title = labels.title(card, spread.feature)
            if found := shifts.of(
                spread.feature, figures, "when the card was fitted", advice, title
            ):
                yield found
