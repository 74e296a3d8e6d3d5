"""Who is flagged at each cut-off or under a capacity, what is caught, and what that costs."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from evaluators.validation.evidence import Evidence
from streamrules import arguments
from streamrules.data.durations import rows_or_duration
from streamrules.errors import InputError, option
from streamrules.jit.arrays import Flags, Floats
from streamrules.measures import ratio
from streamrules.measures.formulas import TOP_SHARE

_MOST_CUTOFFS = 400
_TOO_FEW = 0.01
_PERIOD_NAMES = {"1d": "day", "1h": "hour", "1w": "week"}


class Capacity(NamedTuple):
    """How many rows can be acted on, in each number of rows or length of time."""

    n_rows: int
    per: int | timedelta
    written: str

    @classmethod
    def parse(cls, text: object) -> "Capacity":
        """Read a capacity such as `200/1d`, `200/d` or `5/100`."""
        count, _, per = (part.strip() for part in str(text).partition("/"))
        if not (count.isdecimal() and per):
            raise InputError(f"{option('capacity', text)} must be like 200/1d, for 200 rows a day")
        length = int(per) if per.isdecimal() else per if per[0].isdigit() else f"1{per}"
        n_rows = arguments.whole("capacity", int(count), 1)
        return cls(n_rows, rows_or_duration("capacity", length, 1), f"{count}/{length}")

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
        taken = sample.stands_for[order].cumsum()
        taken_before_period = np.append(0, taken)[periods.searchsorted(periods)]
        flags = np.zeros(len(order), np.bool_)
        flags[order] = taken - taken_before_period <= self.n_rows
        return flags


class Flagging(NamedTuple):
    """Whom to act on, by which the periods and the segments are compared."""

    words: str
    flagged: Flags
    capacity: Capacity | None = None


def choose_flagging(evidence: Evidence, capacity: Capacity | None) -> Flagging | None:
    """Flag by the capacity, or else by the card's decisions, unless those flag hardly any row."""
    scored, card = evidence.scored, evidence.card
    if evidence.positive is None:
        if capacity:
            raise InputError(f"{option('capacity')} needs two classes, or {option('positive')}")
        return None
    if capacity:
        count, _, per = capacity.written.partition("/")
        per = f"{per} rows" if per.isdecimal() else _PERIOD_NAMES.get(per, per)
        words = f"the {count} likeliest rows of each {per}"
        return Flagging(words, capacity.flagged(evidence), capacity)
    flagged = evidence.choices(evidence.answers, card.classes) == evidence.positive
    if card.costs:
        return Flagging("the rows on which it pays to act", flagged)
    if scored.mean(flagged).value >= _TOO_FEW:
        return Flagging(f"the rows for which {evidence.outcome} is the likeliest outcome", flagged)
    order = np.argsort(-scored.forecasts)
    last = order[scored.weights[order].cumsum().searchsorted(TOP_SHARE * scored.weights.sum())]
    flagged = scored.forecasts >= scored.forecasts[last]
    return Flagging("about the likeliest tenth of the rows", flagged)


def cutoffs(evidence: Evidence, flagging: Flagging | None) -> pd.DataFrame:
    """Return a line for flagging each score and all the likelier ones, and one for a capacity."""
    if flagging is None:
        return pd.DataFrame()
    scored = evidence.scored
    chances = np.unique(scored.forecasts)[::-1]
    ranks = len(chances) - 1 - chances[::-1].searchsorted(scored.forecasts)
    scores = np.zeros(len(chances))
    scores[ranks] = evidence.scores
    flagged = np.bincount(ranks, scored.weights).cumsum()
    caught = np.bincount(ranks, scored.weights * scored.outcomes).cumsum()
    shown = np.arange(len(chances))
    if len(chances) > _MOST_CUTOFFS:
        percentiles = flagged.searchsorted(np.arange(1, 101) / 100 * flagged[-1])
        shown = np.unique(percentiles.clip(0, shown[-1]))
    table = _effects(evidence, flagged[shown], caught[shown], is_limited=False)
    table.insert(0, "cutoff", scores[shown])
    table.insert(1, "probability", chances[shown])
    if flagging.capacity is None:
        return table
    by_capacity = effect_of(flagging, evidence).assign(capacity=flagging.capacity.written)
    return pd.concat([table, by_capacity], ignore_index=True)


def effect_of(flagging: Flagging, evidence: Evidence) -> pd.DataFrame:
    """Return one line like those of `cutoffs`, for acting on the rows that are flagged."""
    weights = evidence.scored.weights * flagging.flagged
    caught = np.array([weights @ evidence.scored.outcomes])
    is_limited = flagging.capacity is not None
    return _effects(evidence, weights.sum(keepdims=True), caught, is_limited=is_limited)


def _effects(
    evidence: Evidence, flagged: Floats, caught: Floats, *, is_limited: bool
) -> pd.DataFrame:
    """Tabulate what follows from flagging so many rows, and catching so many positives."""
    scored, costs, positive = evidence.scored, evidence.card.costs, evidence.positive
    n_rows, n_positives = scored.weights.sum(), float(scored.weights @ scored.outcomes)
    table = pd.DataFrame({"rows": flagged, "flagged": flagged / n_rows, "caught": caught})
    table = table.assign(precision=table.caught / table.rows, recall=caught * ratio(1, n_positives))
    if not costs or len(evidence.classes) != 2 or positive is None:
        return table
    if_positive = np.array(costs.line(evidence.classes[positive]))  # by decision
    if_not = np.array(costs.line(evidence.classes[1 - positive]))
    act, idle = if_positive.argmin(), if_not.argmin()
    for_all = n_positives * if_positive + (n_rows - n_positives) * if_not
    of_acting = caught * (if_positive[act] - if_positive[idle])
    of_acting += (flagged - caught) * (if_not[act] - if_not[idle])
    fixed_cost = for_all.min()
    if is_limited:  # With no features, a capacity can only be spent at random, or not at all.
        at_random = (for_all[act] - for_all[idle]) * flagged[0] / n_rows
        fixed_cost = for_all[idle] + min(at_random, 0)
    table = table.assign(cost=for_all[idle] + of_acting, fixed_cost=fixed_cost)
    return table.assign(saving=table.fixed_cost - table.cost)
