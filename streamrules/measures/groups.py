"""Where a card goes wrong: the rule of one or two conditions that holds most of its excess error.

Every such rule is tried from each of several starts on. Its evidence is the likelihood ratio of its
rows' own rate against the card's chances, and must be too large for the best of so many by luck.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from streamrules.data.block import Categorical, Column
from streamrules.data.meaning import is_blank
from streamrules.data.values import FeatureName, format_measure
from streamrules.jit.arrays import Flags, Floats
from streamrules.logs.slips import DAY
from streamrules.measures.findings import ALERT, NOTE, Rates
from streamrules.measures.outcomes import Window, onset
from streamrules.measures.stability import WINDOW
from streamrules.rules import RuleSet
from streamrules.rules.card import phrases
from streamrules.rules.rule import thresholds_in
from streamrules.rules.scoring import Columns

MOST_ROWS = 30_000
_MOST_CONDITIONS, _MOST_CATEGORIES = 500, 50
_LEVELS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
_TAILS = np.array([1, 0.85, 0.7, 0.55, 0.42, 0.3, 0.2, 0.13, 0.08, 0.04, 0.02, 0])
"""The shares of the rows that lie after each start."""
_FALSE_ALARM, _DISTINCT_STARTS = 0.02, 4
_LEAST_ROWS, _LEAST_RECENT, _LEAST_SPAN, _ALARMING = 50, 5, 2 * DAY, 1.5
_PLAINER = 12.0
"""The evidence that a rule must add to that of one with a condition less."""
_LEAST_GAP, _LEAST_GAP_IF_RARE, _LEAST_DEVIATIONS = 0.08, 0.03, 0.5


class _Test(NamedTuple):
    feature: FeatureName
    words: str
    rows: Flags


class Group(NamedTuple):
    """Rows that a card mispredicts, from the row `start` on."""

    features: tuple[FeatureName, ...]
    words: str
    start: int
    size: float  # The gap, as a multiple of the least that is told.
    level: str


def worst_group(
    card: RuleSet, window: Window, columns: Mapping[FeatureName, Column]
) -> Group | None:
    """Return the rows that hold most of the excess error, if luck cannot explain them."""
    if len(window.times) < 2 * _LEAST_ROWS or not (window.numeric or window.positive is not None):
        return None
    tests = [_Test(None, "", np.ones(len(window.times), np.bool_)), *_tests(card, columns)]
    expected, observed = window.forecasts, window.outcomes
    if card.policy:  # Its points are a choice, and no forecast.
        cells = Columns(columns, len(expected), card)
        is_ruled = np.logical_or.reduce([cells.covered(card[place]) for place in card.policy])
        tests = [test._replace(rows=test.rows & ~is_ruled) for test in tests]
    if window.numeric:  # A few huge errors are no pattern.
        errors = np.clip(observed - expected, *np.quantile(observed - expected, [0.01, 0.99]))
        expected, observed = 0 * errors, errors / (errors.std() or 1)
    holds = np.array([test.rows for test in tests])
    evidence = _evidence(holds, expected, observed, window.numeric)
    of_all, n_tests = evidence[0, 0], len(tests)
    single = int(evidence[0].argmax())
    pair = divmod(int(evidence.argmax()), n_tests)
    choices = [(pair, n_tests**2 / 2, evidence[0, single]), ((0, single), n_tests, of_all)]
    for places, n_tried, to_beat in choices:
        by_luck = special.chdtri(1, _FALSE_ALARM / (n_tried * _DISTINCT_STARTS))
        if evidence[places] > max(by_luck, to_beat + _PLAINER):
            chosen = [tests[n] for n in dict.fromkeys(places) if n]
            return _group(chosen, window, observed - expected)
    return None


def _evidence(holds: Flags, expected: Floats, observed: Floats, numeric: bool) -> Floats:
    """Return the evidence against each pair of conditions, from its likeliest start on."""
    ends = ((1 - _TAILS) * holds.shape[1]).astype(int)
    best, sums = np.zeros((len(holds),) * 2), np.zeros((3, len(holds), len(holds)))
    for start, stop in zip(ends[-2::-1], ends[:0:-1], strict=True):
        part = holds[:, start:stop].astype(np.float32)
        sums[0] += part @ part.T
        for total, values in zip(sums[1:], (expected, observed), strict=True):
            total += part * values[start:stop].astype(np.float32) @ part.T
        n_rows, promised, seen = sums[0].clip(1), sums[1], sums[2]
        if numeric:
            ratio = seen**2 / n_rows
        else:
            promised, seen = promised.clip(1e-6, n_rows - 1e-6), seen.clip(0, n_rows)
            of_others = special.rel_entr(n_rows - seen, n_rows - promised)
            ratio = 2 * (special.rel_entr(seen, promised) + of_others)
        best = np.maximum(best, ratio * (n_rows >= _LEAST_ROWS))
    return best


def _group(tests: list[_Test], window: Window, errors: Floats) -> Group | None:
    """Date and word a rule, if its gap matters, is more than a few days' luck, and still lasts."""
    rows = np.flatnonzero(np.logical_and.reduce([test.rows for test in tests]))
    rows = rows[min(onset(errors[rows]), len(rows) - _LEAST_ROWS) :]
    part, gap = window.rows(rows), errors[rows].mean()
    rates = Rates(float(part.forecasts.mean()), float(part.outcomes.mean()))
    least = _LEAST_DEVIATIONS
    if not window.numeric:
        least = min(max(1.5 * min(*rates, 1 - max(rates)), _LEAST_GAP_IF_RARE), _LEAST_GAP)
    is_lasting = errors[rows[-len(rows) // 4 :]].mean() / gap > 1 / 3
    is_small = abs(gap) < least or abs(gap) < part.scored().mean(errors[rows]).margin(0.99)
    if is_small or not is_lasting:
        return None
    if window.numeric:
        seen = "it predicts {} and the truth is {}".format(*map(format_measure, rates))
    else:
        seen = "it expects {} and {} happen".format(*rates.written(0))
    features = tuple(dict.fromkeys(test.feature for test in tests))
    first, *others = (test.words for test in tests)
    if others and len(features) == 1:
        others = [others[0].removeprefix(first.rpartition(" is ")[0] + " is ")]
    words = f"where {' and '.join([first, *others])}, {seen} ({len(rows):,} rows); find out why"
    # A few rows, one bad day, or rows that no longer come are no cause for alarm.
    is_brief = np.ptp(part.times) < min(_LEAST_SPAN, np.ptp(window.times) / 2)
    has_ended = (rows >= len(errors) - WINDOW).sum() < _LEAST_RECENT
    is_slight = abs(gap) < _ALARMING * least or len(rows) < 2 * _LEAST_ROWS
    level = NOTE if is_brief or has_ended or is_slight else ALERT
    return Group(features, words, int(rows[0]), abs(gap) / least, level)


def _tests(card: RuleSet, columns: Mapping[FeatureName, Column]) -> list[_Test]:
    """Return the conditions to try: on the card's features first, and then on the other cells."""
    unused = {*card.recipe.set_aside, *card.recipe.derived} - {*card.features()}
    names = [name for name in dict.fromkeys([*card.features(), *columns]) if name not in unused]
    tests: list[_Test] = []
    for name in (name for name in names if name in columns):
        title = phrases.title(card, name)
        for words, rows in _sides(card, name, columns[name]):
            if _LEAST_ROWS <= rows.sum() <= len(rows) - _LEAST_ROWS:
                tests.append(_Test(name, f"{title} is {words}", rows))
        if len(tests) >= _MOST_CONDITIONS:
            break
    return tests


def _sides(card: RuleSet, name: FeatureName, column: Column) -> Iterator[tuple[str, Flags]]:
    if isinstance(column, Categorical):
        sizes = np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:]
        yield "missing", column.mapped(list(map(is_blank, column.values)), True, np.bool_)
        for code in np.argsort(-sizes, kind="stable")[:_MOST_CATEGORIES].tolist():
            if not is_blank(column.values[code]):
                yield phrases.category(column.values[code]), column.codes == code
        return
    yield "missing", (gaps := np.isnan(column))
    if gaps.all():
        return
    quantiles = np.quantile(column[~gaps], _LEVELS, method="lower").tolist()
    cuts = [float(f"{cut:.2g}") if cut % 1 else cut for cut in quantiles]
    write = phrases.writer(card, name)
    for cut in dict.fromkeys([*thresholds_in(card.rules, name)[:12], *cuts]):
        yield f"up to {write(cut)}", column <= cut
        yield f"over {write(cut)}", column > cut
