"""A validation's tables: how a card does by cut-off, band, period, segment, line and rival."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from evaluators.validation.evidence import Evidence, Rival
from streamrules.data.block import Categorical, Column, as_categorical, not_missing
from streamrules.data.meaning import is_blank, meaning
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.measures.findings import Finding
from streamrules.measures.formulas import TOP_SHARE, ratio, ratios
from streamrules.measures.scored import Estimate, Scored, jackknife, stretches_of
from streamrules.rules import RuleSet, decisions
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import log_odds, size_of_points
from streamrules.rules.card.lines import CardScorer, Line
from streamrules.rules.design import Capacity
from streamrules.rules.scoring import Columns

_MOST_CUTOFFS = 400
_TOO_FEW_FLAGGED = 0.01
_PERIOD_NAMES = {"1d": "day", "1h": "hour", "1w": "week"}
_LEAST_ROWS, _LEAST_OF_A_CLASS = 100, 10
"""A smaller group is too small to judge."""
_BANDS, _MOST_PERIODS, _MOST_VALUES = 10, 8, 100
_FEW_NUMBERS, _RANGES = 24, 5
"""A column with more different numbers than the first is cut into so many ranges."""
_FOUR_FIFTHS = 0.8
_WORSE_AUC, _WORSE_RATE = 0.05, 0.25
_SAME_FOR_ANY_MODEL = ("positive_rate", "mean_target", "fixed_cost")
_LEAST_CLAIM = 0.1
"""In log odds, or in deviations of a numeric target. A smaller effect is too slight to judge."""
_GROSS, _PLAIN = 0.15, 10.0
"""In nats, for each row and for all: a gap between two rates that no day's luck explains."""
_LINE_COLUMNS = (
    *("feature", "line", "points"),
    *("share_then", "rate_then", "share_now", "rate_now", "holds", "predicted_now"),
)


def _within(capacity: Capacity, evidence: Evidence) -> Flags:
    """Flag the likeliest rows of each period. Of equals, the earlier comes first."""
    sample, scale = evidence.sample, evidence.scale
    if isinstance(capacity.per, int):
        periods = (sample.stands_for.cumsum() - sample.stands_for) // capacity.per
    elif scale is None:
        raise InputError(f"{option('capacity', capacity.written)} needs {option('time')}")
    else:
        periods = sample.places // scale.span(capacity.per)
    order = np.lexsort((-evidence.scored.forecasts, periods))
    taken = sample.stands_for[order].cumsum()
    taken_before_period = np.append(0, taken)[periods.searchsorted(periods)]
    flags = np.zeros(len(order), np.bool_)
    flags[order] = taken - taken_before_period <= capacity.n_rows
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
        words = f"the {count} rows of each {per} that are likeliest to have {evidence.outcome}"
        return Flagging(words, _within(capacity, evidence), capacity)
    flagged = evidence.choices(evidence.answers, card.classes) == evidence.positive
    if card.cutoffs:
        answers = decisions.answers_of(card)
        taken = np.unique(evidence.decided(evidence.answers, card.classes)[flagged])
        names = [phrases.category(answers[n]) for n in taken] or card.blueprint.decision_names[:1]
        return Flagging(f"the rows whose decision is {' or '.join(names)}", flagged)
    if card.costs:
        return Flagging(f"the rows on which it pays to act on {evidence.outcome}", flagged)
    if scored.mean(flagged).value >= _TOO_FEW_FLAGGED:
        return Flagging(f"the rows for which {evidence.outcome} is the likeliest outcome", flagged)
    order = np.argsort(-scored.forecasts)
    last = order[scored.weights[order].cumsum().searchsorted(TOP_SHARE * scored.weights.sum())]
    flagged, words = scored.forecasts >= scored.forecasts[last], "about the tenth of the rows"
    if scored.mean(flagged).value > 2 * TOP_SHARE:  # Very many rows share that score.
        flagged, words = scored.forecasts > scored.forecasts[last], "the few rows"
    words += f" likeliest to have {evidence.outcome}"
    return Flagging(words, flagged) if flagged.any() else None


def saving(
    evidence: Evidence, flagging: Flagging | None, measures: Mapping[str, Estimate]
) -> Estimate | None:
    """Estimate what the decisions, or the flags of a capacity, save over knowing no feature."""
    if "cost" not in measures:
        return None
    if flagging is None or flagging.capacity is None:
        return measures["fixed_cost"] - measures["cost"]
    if (prices := _prices(evidence)) is None:
        return None
    scored, flagged = evidence.scored, flagging.flagged
    idle, act = prices[:, prices.argmin(axis=1)][scored.outcomes.astype(int)].T
    at_random = scored.mean(flagged).value * (scored.mean(idle - act).value > 0)
    return scored.mean((idle - act) * (flagged - at_random) * scored.weights.sum())


def _prices(evidence: Evidence) -> Floats | None:
    """Return any costs of two classes, as [is positive, decision].

    The cheapest decision for a positive row is to act, and that for any other is to stay idle.
    """
    costs, positive = evidence.card.costs, evidence.positive
    if not costs or len(evidence.classes) != 2 or positive is None:
        return None
    return np.array([costs.line(evidence.classes[place]) for place in (1 - positive, positive)])


def cutoffs(evidence: Evidence, flagging: Flagging | None) -> pd.DataFrame:
    """Return a line for flagging each score and all the likelier ones, and one for a capacity."""
    if evidence.positive is None:
        return pd.DataFrame()
    scored = evidence.scored
    chances = np.unique(scored.forecasts)[::-1]
    ranks = len(chances) - 1 - chances[::-1].searchsorted(scored.forecasts)
    scores = np.zeros(len(chances))
    scores[ranks] = evidence.scores
    flagged = np.bincount(ranks, scored.weights).cumsum()
    caught = np.bincount(ranks, scored.weights * scored.outcomes).cumsum()
    shown, of_card = np.arange(len(chances)), _card_cutoffs(evidence, ranks, scores)
    if len(chances) > _MOST_CUTOFFS:
        percentiles = flagged.searchsorted(np.arange(1, 101) / 100 * flagged[-1])
        shown = np.unique([*percentiles.clip(0, shown[-1]), *of_card])
    table = _effects(evidence, flagged[shown], caught[shown], is_limited=False)
    table.insert(0, "cutoff", scores[shown])
    table.insert(1, "probability", chances[shown])
    table["of_card"] = np.isin(shown, of_card)
    if flagging is None or flagging.capacity is None:
        return table
    written = flagging.capacity.written
    by_capacity = effect_of(flagging, evidence).assign(capacity=written, of_card=False)
    return pd.concat([table, by_capacity], ignore_index=True)


def _card_cutoffs(evidence: Evidence, ranks: Ints, scores: Floats) -> list[int]:
    """Return the ranks of the last scores before the card's own decision changes."""
    card = evidence.card
    if card.cutoffs:
        return np.flatnonzero(np.diff(np.searchsorted(card.cutoffs, scores))).tolist()
    if not card.costs:
        return []
    decided = np.zeros(len(scores), np.int64)
    decided[ranks] = card.costs.decide_many(card.classes, evidence.answers)
    return np.flatnonzero(np.diff(decided)).tolist()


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
    scored = evidence.scored
    n_rows, n_positives = scored.weights.sum(), float(scored.weights @ scored.outcomes)
    table = pd.DataFrame({"rows": flagged, "flagged": flagged / n_rows, "caught": caught})
    table = table.assign(precision=table.caught / table.rows, recall=caught * ratio(1, n_positives))
    if (prices := _prices(evidence)) is None:
        return table
    if_not, if_positive = prices
    idle, act = prices.argmin(axis=1)
    for_all = n_positives * if_positive + (n_rows - n_positives) * if_not
    of_acting = caught * (if_positive[act] - if_positive[idle])
    of_acting += (flagged - caught) * (if_not[act] - if_not[idle])
    fixed_cost = for_all.min()
    if is_limited:  # With no features, a capacity can only be spent at random, or not at all.
        at_random = (for_all[act] - for_all[idle]) * flagged[0] / n_rows
        fixed_cost = for_all[idle] + min(at_random, 0)
    table = table.assign(cost=for_all[idle] + of_acting, fixed_cost=fixed_cost)
    return table.assign(saving=table.fixed_cost - table.cost)


def by_decision(evidence: Evidence) -> pd.DataFrame:
    """Measure the rows that get each decision of a card's design."""
    card = evidence.card
    if not card.blueprint.decision_names:
        return pd.DataFrame()
    places, lines = evidence.decided(evidence.answers, card.classes), []
    is_ruled = sum(evidence.columns.covered(rule) for rule, _ in decisions.overruling(card)) > 0
    for place, name in enumerate(decisions.answers_of(card)):
        if (rows := places == place).any() or name in card.blueprint.decision_names:
            share, rate, predicted = _share_and_rates(evidence, rows)
            counts = (round(evidence.sample.stands_for @ each) for each in (rows, rows & is_ruled))
            lines.append([name, *counts, share, predicted, rate])
    columns = ["decision", "rows", "by_rule", "share", "predicted_rate", "true_rate"]
    return pd.DataFrame(lines, columns=columns)


def bands(evidence: Evidence) -> pd.DataFrame:
    """Cut the rows into about tenths, likeliest first. Equal scores stay together."""
    scored = evidence.scored
    tenths = np.arange(1, _BANDS) / _BANDS
    cuts = np.quantile(scored.forecasts, tenths, method="inverted_cdf", weights=scored.weights)
    parts = {
        "predicted_rate": scored.forecasts * scored.weights,
        "true_rate": scored.outcomes * scored.weights,
        "weight": scored.weights,
        "rows": evidence.sample.stands_for,
        "score": evidence.scores,
    }
    by_band = pd.DataFrame(parts).groupby(-np.unique(cuts).searchsorted(scored.forecasts))
    totals = by_band.sum()
    ends = by_band.score.agg(score_from="min", score_to="max")
    rates = totals[["predicted_rate", "true_rate"]].div(totals.weight, axis="index")
    table = pd.concat([ends, totals.rows.round().astype(np.int64), rates], axis="columns")
    if evidence.positive is not None:
        table["caught"] = totals.true_rate.cumsum() * ratio(1, totals.true_rate.sum())
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="band"))


def periods(evidence: Evidence, flagging: Flagging | None) -> pd.DataFrame:
    """Measure up to eight stretches of time."""
    count = int(np.clip(len(evidence.scored) // (3 * _LEAST_ROWS), 1, _MOST_PERIODS))
    lines = []
    for rows in _rows_by_code(stretches_of(*evidence.units, count=count, least=min(count, 3))):
        stretches = stretches_of(*(unit[rows] for unit in evidence.units))
        scored = replace(evidence.scored[rows], stretches=stretches)
        ends = evidence.sample.places[rows[[0, -1]]]
        start, end = evidence.scale.shown(ends) if evidence.scale else ends + 1
        lines.append({"start": start, "end": end, **_measured(evidence, rows, scored, flagging)})
    return pd.DataFrame(lines)


def segments(
    evidence: Evidence, columns: list[FeatureName], flagging: Flagging | None
) -> tuple[pd.DataFrame, list[Finding]]:
    """Measure the rows with each value of these columns, and name the groups that fare worst."""
    tables = []
    findings: list[Finding] = []
    for name in columns:
        groups = _grouped(evidence.sample.block.columns[name])
        lines = [
            {"segment": name, "value": groups.values[groups.codes[rows[0]]]}
            | _measured(evidence, rows, evidence.scored[rows], flagging)
            for rows in _rows_by_code(groups.codes)
        ]
        table = pd.DataFrame(lines).astype({"value": object})
        if flagging:
            relative = table.flagged / table.flagged[~table.too_small].max()
            table.insert(list(table).index("flagged_high") + 1, "flagged_ratio", relative)
        faults = list(_inequalities(name, table[~table.too_small], evidence))
        named = [group.name for _, *worst in faults for group in worst]
        tables.append(table.assign(named=table.index.isin(named)))
        findings += [Finding("segment", name, text) for text, *_ in faults]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(), findings


def _rows_by_code(codes: Ints) -> list[Ints]:
    order = codes.astype(np.int16).argsort(kind="stable")
    return [rows for rows in np.split(order, np.bincount(codes).cumsum()[:-1]) if len(rows)]


def _measured(
    evidence: Evidence, rows: Ints, scored: Scored, flagging: Flagging | None
) -> dict[str, float]:
    """Return a line of measures with their intervals, for the `rows` that `scored` holds."""
    line: dict[str, float] = {"rows": round(evidence.sample.stands_for[rows].sum())}

    def add(name: str, estimate: Estimate, n_rows: int = rows.size) -> None:
        low, high = estimate.interval() if evidence.numeric else estimate.share_interval(n_rows)
        line.update({name: estimate.value, f"{name}_low": low, f"{name}_high": high})

    add("true_rate", scored.mean(scored.outcomes))
    add("predicted_rate", scored.mean(scored.forecasts))
    too_small = len(rows) < _LEAST_ROWS
    if evidence.numeric:
        add("mae", scored.error_measures()["mae"])
    elif flagging:
        flagged, is_positive = flagging.flagged[rows], scored.outcomes > 0
        n_positives = int(is_positive.sum())
        n_rest = len(rows) - n_positives
        add("flagged", scored.mean(flagged))
        add("false_alarms", scored.mean(flagged, ~is_positive), n_rest)
        add("misses", scored.mean(~flagged, is_positive), n_positives)
        add("auc", scored.ranking_measures()["auc"], n_positives)
        too_small |= min(n_positives, n_rest) < _LEAST_OF_A_CLASS
    return line | {"too_small": too_small}


def _grouped(column: Column) -> Categorical:
    """Name each row's group: its value, a range of many numbers, "other values" or "missing"."""
    if not isinstance(column, Categorical) and len(np.unique(column)) > _FEW_NUMBERS:
        filled = not_missing(column)
        shares = np.arange(1, _RANGES) / _RANGES
        cuts = np.unique(np.quantile(column[filled], shares, method="lower"))
        ends = [phrases.number(float(cut)) for cut in cuts]
        middle = (f"over {low}, up to {high}" for low, high in itertools.pairwise(ends))
        names = (f"up to {ends[0]}", *middle, f"over {ends[-1]}", "(missing)")
        return Categorical(np.where(filled, cuts.searchsorted(column), len(names) - 1), names)
    cells = as_categorical(column)
    first_spelling = {meaning(cell): cell for cell in cells.values[::-1]}
    spellings = [None if is_blank(cell) else first_spelling[meaning(cell)] for cell in cells.values]
    cells = cells.recoded(spellings)
    counts = np.bincount(cells.codes + 1, minlength=len(cells.values) + 1)[1:]
    common = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    common = common if isinstance(column, Categorical) else np.sort(common)
    group_of = np.append(np.full(len(counts), len(common)), len(common) + 1)
    group_of[common] = np.arange(len(common))
    values = [cells.values[code] for code in common]
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return Categorical(group_of[cells.codes], (*values, "(other values)", "(missing)"))


def _inequalities(
    name: FeatureName, table: pd.DataFrame, evidence: Evidence
) -> Iterator[tuple[Any, ...]]:
    """Yield words for the worst group in each respect, with the lines of the groups they name."""
    if len(table) < 2:
        return
    scored, advice = evidence.scored, "check that it may be used for this group"
    usual_gap = scored.mean(scored.outcomes).value - scored.mean(scored.forecasts).value
    width = table.true_rate_high - table.true_rate_low
    allowed = np.maximum(width, _WORSE_RATE * table.true_rate.abs())
    excess = (table.true_rate - table.predicted_rate - usual_gap).abs() - allowed
    if excess.max() > 0:
        worst, form = table.iloc[excess.argmax()], ".4g" if evidence.numeric else ".1%"
        seen = f"{worst.predicted_rate:{form}}, but the truth is {worst.true_rate:{form}}"
        yield f"where {name} is {worst.value}, it predicts {seen}; {advice}", worst
    if "auc" not in table:
        return
    worst = table.iloc[table.auc_high.argmin()]
    usual_auc = np.average(table.auc, weights=table.rows)
    if worst.auc_high < usual_auc - _WORSE_AUC:
        seen = f"an AUC of {worst.auc:.2f} against {usual_auc:.2f} in the average group"
        yield f"where {name} is {worst.value}, it ranks worse, with {seen}; {advice}", worst
    least, most = table.iloc[table.flagged_high.argmin()], table.iloc[table.flagged_low.argmax()]
    if least.flagged_high < _FOUR_FIFTHS * most.flagged_low:
        yield (
            f"it flags {most.flagged:.1%} of the rows where {name} is {most.value}, and "
            f"{least.flagged:.1%} where it is {least.value}, while their true rates are "
            f"{most.true_rate:.1%} and {least.true_rate:.1%}; check that this difference is fair",
            most,
            least,
        )


def compare_lines(evidence: Evidence) -> tuple[pd.DataFrame, list[Finding]]:
    """Return a table of the card's lines, and a finding for each that no longer holds."""
    if evidence.totals is None:
        return pd.DataFrame(list(_rule_records(evidence)), columns=_LINE_COLUMNS), []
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
            if not (holds := line.is_policy or residuals.bear_out(rows, contrast)):
                failed.append(place)
            printed = scorer.by_score(line.rules[0].points)
            share = line.rules[0].support if math.isnan(shares[place]) else shares[place]
            *now, predicted = _share_and_rates(evidence, rows)
            then = share, rates[place]
            records.append([feature, line.words, printed, *then, *now, holds, predicted])
        # A line of 0 points fails only by its contrast with others, which then say it better.
        named = [place for place in failed if points[place]] or failed[:1]
        findings += [_weak_line(card, lines[place]) for place in named]
    table = pd.DataFrame(records, columns=_LINE_COLUMNS)
    table = table.astype({"share_then": float, "holds": bool})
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


def _share_and_rates(evidence: Evidence, rows: Flags) -> tuple[float, float, float]:
    """Return some rows' share of the weight, their true rate, and their predicted rate."""
    scored = evidence.scored
    weight, weights = float(scored.weights @ rows), scored.weights * rows
    true, predicted = float(weights @ scored.outcomes), float(weights @ scored.forecasts)
    return weight / scored.weights.sum(), ratio(true, weight), ratio(predicted, weight)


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
        if not abs(claim) > _LEAST_CLAIM or min(rows.sum(), (~rows).sum()) < _LEAST_OF_A_CLASS:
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
        is_clear = min(rows.sum(), (~rows).sum()) >= _LEAST_ROWS and gap["gap"].is_clear()
        if not (is_clear or self._numeric):  # Its rows may be few, or lie in a few stretches.
            true = self._scored.mean(self._scored.outcomes, rows).value
            expected = true - self._scored.mean(self._errors, rows).value
            surprise = special.rel_entr([true, 1 - true], [expected, 1 - expected]).sum()
            is_clear = surprise > _GROSS and surprise * rows.sum() > _PLAIN
        return not (is_clear and gap["gap"].value / half_lost > 1)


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
        *now, _ = _share_and_rates(evidence, evidence.columns.covered(rule))
        yield [rule.features, words, math.nan, rule.support, math.nan, *now, True, math.nan]


def comparison(rival: Rival, evidence: Evidence, measures: Mapping[str, Estimate]) -> pd.DataFrame:
    """Return the card's `measures` beside the rival's, with the interval of each difference."""
    of_rival = evidence.measures(rival.answers, rival.classes)
    lines = {}
    for name, of_card in measures.items():
        if name not in _SAME_FOR_ANY_MODEL:
            gap = of_card - of_rival[name]
            lines[name] = [of_card.value, of_rival[name].value, gap.value, *gap.interval()]
    columns = ["card", "other", "difference", "low", "high"]
    return pd.DataFrame.from_dict(lines, "index", columns=columns).rename_axis("measure")
