"""Who is flagged at each cut-off or under a capacity, what is caught, and what that costs."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluators.validation.evidence import Evidence
from streamrules import arguments
from streamrules.data.durations import rows_or_duration
from streamrules.errors import InputError, option
from streamrules.jit.arrays import Flags, Floats
from streamrules.measures import ratio
from streamrules.measures.classes import TOP_SHARE
from streamrules.measures.intervals import Estimate
from streamrules.rules import Costs

_MOST_CUTOFFS = 400
_TOO_FEW = 0.01


class Capacity(NamedTuple):
    count: int  # type: ignore[assignment]
    per: int | timedelta
    written: str

    @classmethod
    def parse(cls, text: Any) -> "Capacity":
        count, _, per = (part.strip() for part in str(text).partition("/"))
        if not (count.isdecimal() and per):
            raise InputError(f"{option('capacity', text)} must be like 200/1d, for 200 rows a day")
        length = int(per) if per.isdecimal() else per if per[0].isdigit() else f"1{per}"
        own = arguments.whole("capacity", int(count), 1), rows_or_duration("capacity", length, 1)
        return cls(*own, f"{count}/{length}")

    @classmethod
    def of(cls, text: str) -> "Capacity":
        return cls.parse(text)

    def flagged(self, evidence: Evidence) -> Flags:
        """Flag the likeliest rows of each period. Of equals, the earlier comes first."""
        sample, scale = evidence.sample, evidence.scale
        if isinstance(self.per, int):
            periods = (sample.stands_for.cumsum() - sample.stands_for) // self.per
        elif scale is None:
            raise InputError(f"{option('capacity', self.written)} needs {option('time')}")
        else:
            periods = sample.places // scale.span(self.per)
        order = np.lexsort((-evidence.scored.forecasts, periods))
        taken, flags = sample.stands_for[order].cumsum(), np.zeros(len(order), np.bool_)
        flags[order] = taken - np.append(0, taken)[periods.searchsorted(periods)] <= self.count
        return flags


class Policy(NamedTuple):
    """Whom to flag, which is how the segments are compared."""

    words: str
    flagged: Flags


def policy(evidence: Evidence, capacity: Capacity | None) -> Policy | None:
    scored = evidence.scored
    if scored.positive is None:
        if capacity:
            raise InputError(f"{option('capacity')} needs two classes, or {option('positive')}")
        return None
    if capacity:
        count, _, per = capacity.written.partition("/")
        per = {"1d": "day", "1h": "hour", "1w": "week"}.get(per, per + " rows" * per.isdecimal())
        return Policy(f"the {count} likeliest rows of each {per}", capacity.flagged(evidence))
    flagged = scored.choices == scored.positive
    if evidence.card.costs:
        return Policy("the rows on which it pays to act", flagged)
    if scored.mean(flagged).value >= _TOO_FEW:
        return Policy(f"the rows for which {evidence.outcome} is the likeliest outcome", flagged)
    order = np.argsort(-scored.forecasts)
    last = order[scored.weights[order].cumsum().searchsorted(TOP_SHARE * scored.weights.sum())]
    return Policy(
        "about the likeliest tenth of the rows", scored.forecasts >= scored.forecasts[last]
    )


def cutoffs(evidence: Evidence, capacity: Capacity | None, chosen: Policy | None) -> pd.DataFrame:
    """Return a line for flagging each score and all the likelier ones, and one for a capacity."""
    if (scored := evidence.scored).positive is None or chosen is None:
        return pd.DataFrame()
    chances = np.unique(scored.forecasts)[::-1]
    ranks = len(chances) - 1 - chances[::-1].searchsorted(scored.forecasts)
    scores, hits = np.zeros(len(chances)), scored.weights * scored.outcomes
    scores[ranks] = evidence.scores
    flagged, caught = (np.bincount(ranks, own).cumsum() for own in (scored.weights, hits))
    shown = np.arange(len(chances))
    if len(chances) > _MOST_CUTOFFS:
        shown = np.unique(
            flagged.searchsorted(np.arange(1, 101) / 100 * flagged[-1]).clip(0, shown[-1])
        )
    table = _outcomes(evidence, flagged[shown], caught[shown], limited=False)
    table.insert(0, "cutoff", scores[shown])
    table.insert(1, "probability", chances[shown])
    if capacity is None:
        return table
    return pd.concat(
        [table, of_policy(evidence, chosen, True).assign(capacity=capacity.written)],
        ignore_index=True,
    )


def of_policy(evidence: Evidence, chosen: Policy, limited: bool) -> pd.DataFrame:
    weights = evidence.scored.weights * chosen.flagged
    return _outcomes(
        evidence,
        weights.sum(keepdims=True),
        np.array([weights @ evidence.scored.outcomes]),
        limited,
    )


def _outcomes(evidence: Evidence, flagged: Any, caught: Any, limited: bool) -> pd.DataFrame:
    scored = evidence.scored
    n_rows, n_hits = scored.weights.sum(), scored.weights @ scored.outcomes
    table = pd.DataFrame({"rows": flagged, "flagged": flagged / n_rows, "caught": caught})
    table = table.assign(
        precision=table.caught / table.rows, recall=caught * ratio(1, float(n_hits))
    )
    if not (costs := evidence.card.costs) or len(evidence.classes) != 2 or scored.positive is None:
        return table
    if_hit, if_not = (
        np.array(costs.line(evidence.classes[own]))
        for own in (scored.positive, 1 - scored.positive)
    )
    act, idle, fixed = (
        if_hit.argmin(),
        if_not.argmin(),
        n_hits * if_hit + (n_rows - n_hits) * if_not,
    )
    gains = caught * (if_hit[act] - if_hit[idle]) + (flagged - caught) * (
        if_not[act] - if_not[idle]
    )
    # With no features, a limited capacity can only be spent at random.
    best = min(fixed[idle], fixed[idle] + (fixed[act] - fixed[idle]) * flagged[0] / n_rows)
    table = table.assign(cost=fixed[idle] + gains, fixed_cost=best if limited else fixed.min())
    return table.assign(saving=table.fixed_cost - table.cost)


def money(evidence: Evidence, answers: Floats, classes: Any, costs: Costs) -> dict[str, Estimate]:
    """Total the costs of a model's own decisions, and of the best one that is the same for all."""
    scored = evidence.scored
    prices, n_rows = (
        np.array([costs.line(label) for label in evidence.classes]),
        scored.weights.sum(),
    )
    fixed = (np.bincount(scored.truths, scored.weights, len(prices)) @ prices).argmin()
    decisions = {"cost": costs.decide_many(classes, answers), "fixed_cost": fixed}
    return {n: scored.mean(prices[scored.truths, own] * n_rows) for n, own in decisions.items()}
