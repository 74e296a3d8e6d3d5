"""Plots of each feature's points against its values. They change no setting of matplotlib."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamrules.data.values import display_order, format_value
from streamrules.drawing import COLOURS, GREY, literal, shown_figure, svg
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import FeatureRanges
from streamrules.rules.card.lines import PrintedCard

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

_WIDTH, _HEIGHT = 3.6, 2.3  # Of one panel, in inches.
_MOST_ACROSS, _MOST_BARS, _LONGEST_LABEL = 3, 12, 44


def figure_of(card: RuleSet) -> Figure:
    """Return one figure with a panel for each feature."""
    printed = PrintedCard(card)
    n_panels = len(printed.sections)
    across = 2 if n_panels == 4 else min(max(n_panels, 1), _MOST_ACROSS)
    down = max(math.ceil(n_panels / across), 1)
    figure = shown_figure((_WIDTH * across, _HEIGHT * down + 0.3), dpi=130)
    limits = _shared_limits(printed)
    for number, section in enumerate(printed.sections, 1):
        ax = figure.add_subplot(down, across, number)
        _draw(ax, card, section.table, limits)
        ax.set_title(literal(section.title), loc="left", fontsize=10, fontweight="bold")
    title = "Points"
    if printed.heading and len(printed.scores) == 1:
        title += f" for {printed.scores[0]}"
    if printed.others or printed.policy:
        title += "; combinations of features are not drawn"
    figure.suptitle(literal(title), x=0.01, ha="left", fontsize=10, color=GREY)
    return figure


def pictures_of(card: RuleSet, printed: PrintedCard, long_legend: bool) -> list[str]:
    """Return an SVG for each feature, to stand beside its lines on a page."""
    pictures, limits = [], _shared_limits(printed)
    for _, table, _ in printed.sections:
        width = _WIDTH
        height = 1.7 if table.ranges[0].is_interval else min(0.6 + 0.42 * len(table.ranges), 4.6)
        if long_legend:
            width, height = width * 1.4, height + 0.16 * len(printed.scores)
        figure = Figure((width, height), layout="constrained")
        _draw(figure.subplots(), card, table, limits)
        pictures.append(svg(figure))
    return pictures


def _shared_limits(printed: PrintedCard) -> tuple[float, float]:
    """Return one scale for all features, so that their sizes can be compared."""
    ranges = [part for section in printed.sections for part in section.table.ranges]
    ends = [[part.points, part.points + part.rise] for part in ranges]
    return _with_margin(float(np.min(ends, initial=0.0)), float(np.max(ends, initial=0.0)))


def _with_margin(low: float, high: float) -> tuple[float, float]:
    margin = (high - low) * 0.06 or 1.0
    return low - margin, high + margin


def _draw(ax: Axes, card: RuleSet, table: FeatureRanges, limits: tuple[float, float]) -> None:
    scores = display_order(card.score_names)
    ax.set_prop_cycle(color=COLOURS)
    if table.ranges[0].is_interval:
        _draw_curves(ax, table, scores)
        ax.set_ylim(limits)
    else:
        _draw_bars(ax, card, table, scores)
        ax.set_xlim(limits)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)
    if len(scores) > 1:
        handles = ax.get_legend_handles_labels()[0]
        names = short_labels([format_value(card.score_names[score]) for score in scores])
        ax.legend(
            handles, names, fontsize=7, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )


def _draw_curves(ax: Axes, table: FeatureRanges, scores: list[int]) -> None:
    ranges = [part for part in table.ranges if part.is_interval]
    known = [part.high for part in ranges[:-1]]
    codes = [code for part in ranges for code in part.excluded]
    known += [v for v in table.spread.values if v not in codes][1:-1] if table.spread else ()
    left, right = _with_margin(min(known, default=0.0), max(known, default=0.0))
    places = np.clip([[part.low, part.high] for part in ranges], left, right).ravel()
    points = np.array([[part.points, part.points + part.rise] for part in ranges])
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.plot(places, points[:, :, scores].reshape(len(places), -1), label="line")
    ax.set_xlim(places[0], places[-1])
    ax.locator_params(nbins=4)


def _draw_bars(ax: Axes, card: RuleSet, table: FeatureRanges, scores: list[int]) -> None:
    sizes = np.array([abs(part.points).max() for part in table.ranges])
    ranges = [table.ranges[i] for i in sorted(np.argsort(-sizes, kind="stable")[:_MOST_BARS])]
    places, height = np.arange(len(ranges)), 0.7 / len(scores)
    ax.axvline(0, color=GREY, linewidth=0.6)
    for number, score in enumerate(scores):
        shift = height * (number + 0.5) - 0.35
        ax.barh(places + shift, [part.points[score] for part in ranges], height, label="bar")
    ax.set_yticks(places, short_labels([phrases.range_words(card, table, r) for r in ranges]))
    ax.set_ylim(len(ranges) - 0.4, -0.6)


def short_labels(names: list[str]) -> list[str]:
    """Wrap labels. A long one loses its middle, and gets a number if it then looks like another."""
    half = _LONGEST_LABEL // 2
    cut = [f"{name[:half]}…{name[-half:]}" if len(name) > 2 * half else name for name in names]
    distinct = [f"{name} ({n})" if cut.count(name) > 1 else name for n, name in enumerate(cut, 1)]
    return [literal(textwrap.fill(name, 20 if name.isascii() else 14)) for name in distinct]
