"""Each feature's points against its values. Nothing here changes matplotlib's global settings."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamrules.data.values import display_order, spell
from streamrules.drawing import COLOURS, GREY, literal
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import FeatureRanges
from streamrules.rules.card.printing import Wording
from streamrules.rules.predictor import Predictor

PANEL = (3.6, 2.3)
_ACROSS = 3
_MOST_BARS, _LONGEST_LABEL = 12, 44


def figure_of(card: Predictor) -> Figure:
    wording = Wording(card)
    tables = wording.layout.tables
    across = 2 if len(tables) == 4 else min(max(len(tables), 1), _ACROSS)
    down = max(math.ceil(len(tables) / across), 1)
    figure = Figure((PANEL[0] * across, PANEL[1] * down + 0.3), dpi=130, layout="constrained")
    limits = shared_limits(tables)
    for number, table in enumerate(tables, 1):
        draw(ax := figure.add_subplot(down, across, number), card, table, limits)
        ax.set_title(
            literal(phrases.title(card, table.feature)), loc="left", fontsize=10, fontweight="bold"
        )
    title = (
        f"Points for {wording.scores[0]}"
        if wording.heading and len(wording.scores) == 1
        else "Points"
    )
    others = "; combinations of features are not drawn" * bool(wording.others)
    figure.suptitle(literal(title + others), x=0.01, ha="left", fontsize=10, color=GREY)
    return figure


def shared_limits(tables: Sequence[FeatureRanges]) -> tuple[float, float]:
    """Return one scale for all features, so that their sizes can be compared."""
    ends = [[own.points, own.points + own.rise] for table in tables for own in table.ranges]
    low, high = float(np.min(ends, initial=0.0)), float(np.max(ends, initial=0.0))
    margin = (high - low) * 0.06 or 1.0
    return low - margin, high + margin


def draw(ax: Axes, card: Predictor, table: FeatureRanges, limits: tuple[float, float]) -> None:
    scores = display_order(card.score_names)
    if table.ranges[0].is_interval:
        _curves(ax, table, scores, limits)
    else:
        _bars(ax, card, table, scores, limits)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)
    if len(scores) > 1:
        handles = ax.get_legend_handles_labels()[0]
        names = list(map(literal, _distinct([spell(card.score_names[own]) for own in scores])))
        ax.legend(
            handles, names, fontsize=7, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )


def _curves(ax: Axes, table: FeatureRanges, scores: list[int], limits: tuple[float, float]) -> None:
    ranges = [own for own in table.ranges if own.is_interval]
    known = [
        *(own.high for own in ranges[:-1]),
        *(table.spread.values[1:-1] if table.spread else ()),
    ]
    low, high = min(known, default=0.0), max(known, default=0.0)
    margin = (high - low) * 0.06 or 1.0
    places = np.clip([[own.low, own.high] for own in ranges], low - margin, high + margin).ravel()
    points = np.array([[own.points, own.points + own.rise] for own in ranges])
    ax.axhline(0, color=GREY, linewidth=0.6)
    for number, score in enumerate(scores):
        ax.plot(
            places, points[:, :, score].ravel(), color=COLOURS[number % len(COLOURS)], label="line"
        )
    ax.set(xlim=(places[0], places[-1]), ylim=limits)
    ax.locator_params(nbins=4)


def _bars(
    ax: Axes, card: Predictor, table: FeatureRanges, scores: list[int], limits: tuple[float, float]
) -> None:
    widest = sorted(table.ranges, key=lambda own: -abs(own.points).max())[:_MOST_BARS]
    ranges = [own for own in table.ranges if any(own is other for other in widest)]
    places, height = np.arange(len(ranges)), 0.7 / len(scores)
    ax.axvline(0, color=GREY, linewidth=0.6)
    for number, score in enumerate(scores):
        shift, points = height * (number + 0.5) - 0.35, [own.points[score] for own in ranges]
        ax.barh(places + shift, points, height, color=COLOURS[number % len(COLOURS)], label="bar")
    words = _distinct([phrases.of_range(card, table, own) for own in ranges])
    ax.set_yticks(places, list(map(literal, words)))
    ax.set(xlim=limits, ylim=(len(ranges) - 0.4, -0.6))


def _distinct(names: list[str]) -> list[str]:
    """Wrap labels. A long one loses its middle, and gets a number if it then looks like another."""
    half = _LONGEST_LABEL // 2
    short = [own if len(own) <= _LONGEST_LABEL else f"{own[:half]}…{own[-half:]}" for own in names]
    short = [f"{own} ({n})" if short.count(own) > 1 else own for n, own in enumerate(short, 1)]
    return [textwrap.fill(own, 20 if own.isascii() else 14) for own in short]
