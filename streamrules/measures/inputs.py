"""Judging a card's inputs by their harm, for the evidence and the service alike.

A broken input is an alert at once. A shifted one is measured by the points that it moves the mean
score, and is a note until that is large.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from streamrules.data.float32 import reach
from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName, format_measure
from streamrules.jit.arrays import Floats
from streamrules.logs.recipe import running_counts
from streamrules.measures.findings import ALERT, NOTE, Finding
from streamrules.measures.stability import (
    CHANGED_SHARE,
    MOST_FEATURES,
    SHIFTED,
    FeatureCounts,
    Reference,
)
from streamrules.rules import RuleSet, Total
from streamrules.rules.card import layout, phrases
from streamrules.rules.card.layout import FeatureRanges

BROKEN = ("missing", "unseen", "outside", "collapsed")
_LEAST_FITTED = 250
_NOTED, _LARGE = 0.15, math.log(2)
"""Moves of the mean score, in log odds or a number's deviations. The second doubles the odds."""
LIMIT_AFTER_A_LAPSE = 0.35
"""The share of a large shift that is an alert, once the outcomes show that the card has lapsed."""
_LARGE_INDEX = 0.75
"""Where the rules have no points, the stability index that counts as a large shift."""
_ALL, _MOST, _STRAYS, _LEAST_STRAYS = 0.98, 0.8, 0.25, 5
_CHECK = "check what sends it"


def references_of(card: RuleSet) -> dict[FeatureName, Reference]:
    """Describe each feature as it was in the rows that a card was fitted to, if it knows those."""
    if not card.population or card.population.rows < _LEAST_FITTED:
        return {}
    tables = layout.lay_out(card).tables if len(card.score_names) == 1 else []
    by_feature, numeric = {table.feature: table for table in tables}, card.numeric_features()
    references, habits = {}, card.habits
    for spread in card.population.spreads[:MOST_FEATURES]:
        name, table = spread.feature, by_feature.get(spread.feature)
        codes = [code for part in table.ranges for code in part.excluded] if table else []
        reference = Reference.of_spread(spread, name in numeric, codes)
        if table:
            reference = _over_lines(card, table, reference)
        is_steady = None if habits is None else str(name) not in habits["clumped"]
        grows = name in running_counts(card.recipe.history)
        grows |= bool((f := card.recipe.event_features.get(name)) and f.grows)
        grows |= habits is not None and str(name) in habits["growing"]
        if grows or name in card.recipe.derived:
            is_steady = is_steady and not (grows or name in card.recipe.calendar_features)
            reference, is_steady = replace(reference, limits=[]), bool(is_steady)
        references[name] = replace(reference, is_steady=is_steady)
    return references


def _over_lines(card: RuleSet, table: FeatureRanges, usual: Reference) -> Reference:
    """Bin a feature by the card's own lines, and give each bin its points."""
    assert table.spread is not None
    values, parts = table.spread.values, table.ranges
    of_missing = next((part.points[0] for part in parts if part.missing), 0.0)
    if usual.edges is None:
        groups = [part for part in parts if part.categories and not part.is_rest]
        line_of = {meaning(name): n for n, part in enumerate(groups) for name in part.categories}
        groups.append(next(part for part in parts if part.is_rest))
        bins = [line_of.get(meaning(value), len(groups) - 1) for value in values]
        points = [part.points[0] for part in groups]
        words = [phrases.range_words(card, table, part) for part in groups]
        usual = replace(usual, categories=[*line_of], lines=[*line_of.values()], words=words)
    else:
        ranges, codes = [part for part in parts if part.is_interval], usual.special
        edges = {reach(part.high) for part in ranges[:-1]} | {*codes, *np.nextafter(codes, -np.inf)}
        edges |= {*usual.edges} if any(part.is_sloped for part in ranges) else set()
        usual = replace(usual, edges=(rising := sorted(map(float, edges))))
        bins = np.searchsorted(rising, values).tolist()
        inside = [*rising, math.nextafter(rising[-1], math.inf) if rising else 0.0]
        for place, value in zip(bins, values, strict=True):  # A slope needs a typical value.
            inside[place] = value
        points = [_points_at(table, value) for value in inside]
    filled = max(1 - usual.missing, 1e-9)
    shares = np.bincount(np.array(bins, int), table.spread.shares, len(points)) / filled
    shares[-1] += max(1 - shares.sum(), 0) * (usual.edges is None)
    return replace(usual, shares=shares.tolist(), points=[*map(float, (*points, of_missing))])


def _points_at(table: FeatureRanges, value: float) -> float:
    for part in sorted(table.ranges, key=lambda part: part.is_interval):
        if value in part.categories or (part.is_interval and value <= reach(part.high)):
            rise = part.rate[0] * (value - part.low) if part.is_sloped else 0
            return float(part.points[0] + rise)
    return 0.0


class CountedRows(NamedTuple):
    """Some rows, as each feature's counts, and the words for them."""

    counts: Mapping[FeatureName, Floats]
    words: str


class InputJudge(NamedTuple):
    """Finds what is wrong with a card's inputs. `before` words when its references were taken."""

    card: RuleSet
    references: Mapping[FeatureName, Reference]
    before: str = "when it was fitted"

    def broken(self, latest: CountedRows) -> Iterator[Finding]:
        """Yield an alert for each input that is absent, of a new kind, outside, or collapsed."""
        for name, reference in self.references.items():
            counts = latest.counts.get(name)
            if counts is not None and (fault := _fault(reference, FeatureCounts.of(counts))):
                kind, seen, usual, size = fault
                usual = usual and f", {usual} {self.before}"
                text = f"{self.named(name)} {seen} of {latest.words}{usual}"
                yield Finding(kind, name, f"{text}; {_CHECK}", size=size)

    def shifted(self, rows: CountedRows, limits: Mapping[FeatureName, float]) -> Iterator[Finding]:
        """Yield each input that has shifted, and the score if it has moved far.

        A shift is an alert beyond its feature's entry in `limits`, where 1 is a doubling of the
        odds. The entry "" is for all the shifts together.
        """
        unit, moves = layout.size_of_points(self.card), {}
        for name, reference in self.references.items():
            if (counts := rows.counts.get(name)) is None:
                continue
            figures = reference.figures(counts)
            moves[name] = moved = reference.moved(counts)
            size = abs(moved) / unit / _LARGE if reference.points else figures.psi / _LARGE_INDEX
            if abs(figures.missing - figures.missing_before) > CHANGED_SHARE:
                change = f"it is missing in {figures.missing:.0%} of the rows"
                change += f", against {figures.missing_before:.0%}"
            elif figures.unseen - figures.unseen_before > CHANGED_SHARE:
                change = f"it has a new category in {figures.unseen:.0%} of the rows"
                change += f", against {figures.unseen_before:.0%}"
            elif figures.psi > SHIFTED or abs(moved) > _NOTED * unit:
                change = figures.change
            else:
                continue
            if name in self.card.recipe.derived and abs(moved) < _LARGE * unit:
                continue  # A date and a history move by their nature.
            harm = f"Its stability index is {figures.psi:.2f}"
            if reference.points:
                harm = f"That {self._moving(moved)}"
            text = f"{self.named(name)} has shifted: in {rows.words} {change} {self.before}. {harm}"
            level = ALERT if size > limits.get(name, 1.0) else NOTE
            yield Finding("shifted", name, text, level, size=size if size > 0 else 0.0)
        size = abs(total := sum(moves.values())) / unit / _LARGE
        if size > limits.get("", 1.0) and max(map(abs, moves.values())) < _LARGE * unit:
            text = f"in {rows.words}, several inputs have shifted"
            text += f". Together, that {self._moving(total)}"
            yield Finding("score", "", text, size=size)

    def named(self, feature: FeatureName) -> str:
        """Name a feature for a reader, and also as its column is called if that differs."""
        title, column = phrases.title(self.card, feature), phrases.visible(feature)
        return f"'{title}'" if title == column else f"'{title}' ({column})"

    def _moving(self, points: float) -> str:
        if isinstance(self.card.combination, Total):
            return f"moves the mean prediction by {'+' * (points > 0)}{format_measure(points)}"
        digits = 1 + layout.printed_decimals(self.card) // 2
        return f"moves the mean score by {round(points, digits) + 0.0:+.{digits}f} points"


def _fault(usual: Reference, now: FeatureCounts) -> tuple[str, str, str, float] | None:
    """Return how an input is broken: the kind, what is seen, what was usual, and the share."""
    n_present = now.by_bin.sum()
    missing = now.missing / (n_present + now.missing)
    is_rare = usual.missing <= (0.5 if usual.is_steady is False else 0.95)
    is_gone = is_rare and missing >= 1 - (1 - _ALL) * (1 - usual.missing)
    if is_gone or (usual.is_steady and missing > usual.missing + 0.5):
        return "missing", f"is missing in {missing:.0%}", f"against {usual.missing:.0%}", missing
    if n_present < 10 * _LEAST_STRAYS and not now.outside:
        return None
    unseen = now.unseen / n_present
    if unseen > min(usual.unknown + 0.5, _ALL) and usual.unknown < _MOST:
        return "unseen", f"has a category that is new to the rules in {unseen:.0%}", "", unseen
    if now.outside >= max(_LEAST_STRAYS, _STRAYS * now.nonzero):
        low, high = map(format_measure, usual.span)
        is_high = now.by_bin.cumsum().sum() / n_present < np.cumsum(usual.shares).sum()
        side = "above" if is_high else "below"
        seen = f"is far {side} its usual values in {now.outside / n_present:.0%}"
        before = f"against a range of about {low} to {high}"
        return "outside", seen, before, now.outside / now.nonzero
    line = int(now.by_bin.argmax())
    n_in_line, share = now.by_bin[line], usual.shares[line]
    is_diverse = now.distinct > _STRAYS * n_present
    may_collapse = is_diverse if usual.is_steady is None else usual.is_steady
    by_luck = special.bdtr(n_present * (1 - _ALL) // 1, int(n_present), 1 - min(share, 1))
    if may_collapse and n_in_line >= _ALL * n_present and share <= _MOST and by_luck < 1e-9:
        seen = f"has collapsed: it is {usual.bin_words(line)} in {n_in_line / n_present:.0%}"
        return "collapsed", seen, f"against {share:.0%}", 1.0
    return None
