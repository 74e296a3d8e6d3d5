"""The lives of a learner's chief rules, drawn under its curve."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluators.reporting import plots
from streamrules import drawing
from streamrules.data.values import display_order, format_measure, format_value
from streamrules.drawing import COLOURS, GREY, literal
from streamrules.logs.recipe import PreparedRow
from streamrules.rules.ensemble_rules import Rules
from streamrules.rules.maps import usual_value
from streamrules.rules.ruleset import RuleSet

if TYPE_CHECKING:
    from evaluators.results import Evaluation

_CURVE, _SCORES, _LANE, _MARGINS = 1.0, 0.7, 0.2, 0.7  # Heights, in inches.
_PERIODS = 4
_MARKS = {"born": "o", "changed": "|", "removed": "x"}
_LONG_NUMBER = re.compile(r"(?<!\S)-?\d+\.\d{5,}(?!\S)")


def chief_lives(log: pd.DataFrame, last_row: int, n: int) -> list[pd.DataFrame]:
    """Return the events of the `n` chief rules, oldest first. Each event holds `until` a row.

    A rule counts by the rows that it covered while it decided, four times if its verdict ever
    changed. Else rules that no drift touched would fill the picture. The periods of the run take
    turns to choose, so that none is left blank.
    """
    rule = log.groupby(["member", "rule"], sort=False).ngroup()
    log = log.assign(until=log["row"].groupby(rule).shift(-1, fill_value=last_row))
    log["decides"] = ~log["event"].isin(["demoted", "removed"])
    has_flipped = log["verdict"].groupby(rule).nunique() > 1
    support = log["support"].astype(float).groupby(rule).median().fillna(1)
    rankings = []
    for start, end in itertools.pairwise(np.linspace(0, last_row, _PERIODS + 1)):
        rows = (log["until"].clip(start, end) - log["row"].clip(start, end)) * log["decides"]
        weights = rows.groupby(rule).sum() * support * (1 + 3 * has_flipped)
        rankings.append(weights[weights > 0].nlargest(n).index)
    by_turns = itertools.chain(*itertools.zip_longest(*rankings), support.index)
    chosen = [number for number in dict.fromkeys(by_turns) if number is not None][:n]
    return [log[rule == number] for number in sorted(chosen)]


def draw(result: Evaluation, n: int, width: float, is_shown: bool = True) -> Axes:
    """Draw the figure that `plot_rules` describes, and return its lower axes."""
    assert result.rule_log is not None
    lives = chief_lives(result.rule_log, result.rows_read, n)
    scores = _usual_scores(result.history)
    heights = [_CURVE, *([_SCORES] if scores else []), (_LANE + width / 75) * max(len(lives), 5)]
    new_axes = drawing.shown_axes if is_shown else plots.blank_axes
    curve = new_axes((width, sum(heights) + _MARGINS))
    grid = curve.figure.add_gridspec(len(heights), height_ratios=heights, hspace=0)
    curve.set_subplotspec(grid[0])
    ax = curve.figure.add_subplot(grid[-1], sharex=curve)
    measure = "rmse" if "rmse" in result.windows else "accuracy"
    plots.curves({result.name: result.windows}, measure, result.spans, curve)
    plots.mark_alarms(curve, result.windows, {result.name: result.alarms})
    plots.mark_drifts(ax, result.windows, result.spans)
    if scores:
        _draw_scores(curve.figure.add_subplot(grid[1], sharex=curve), scores, result)
    ax.set(ylim=(max(len(lives), 1) - 0.6, -0.8), yticks=[], xlim=curve.get_xlim())
    verdicts = list(result.rule_log["verdict"].dropna().unique())
    colours = dict(zip((verdicts[i] for i in display_order(verdicts)), itertools.cycle(COLOURS)))
    for lane, life in enumerate(lives):
        _draw_life(ax, lane, life, result.windows, colours)
    for line in curve.lines:
        if line.get_color() == COLOURS[0]:  # Colours stand for verdicts here.
            line.set(color="black", label="_curve")
    n_rules = len(result.rule_log[["member", "rule"]].drop_duplicates())
    title = f"{result.name}: {len(lives)} of {n_rules:,} rules"
    plots.finish(ax, curve.get_xlabel(), literal(title))
    for panel in (curve, ax):  # One legend, above the curve, serves both.
        panel.legend([], []).remove()
    _add_key(curve, lives, colours)
    curve.set(xlabel="", ylabel=curve.get_ylabel().replace("Windowed a", "A"))
    curve.tick_params(labelbottom=False)
    ax.figure.figure.draw_without_rendering()  # Labels are fitted to the room that is left.
    for lane, life in enumerate(lives):
        _label(ax, lane, life, result.windows)
    return ax


def _usual_scores(history: Mapping[int, Rules]) -> dict[int, float]:
    """Return one usual row's total in each snapshot of a card that has a single score.

    A card often follows a drift by moving its points, while its rules live on.
    """
    cards = {
        row: rules
        for row, rules in history.items()
        if isinstance(rules, RuleSet) and len(rules.score_names) == 1
    }
    latest = {name: card for card in cards.values() for name in card.features()}
    x = PreparedRow({name: usual_value(card, name) for name, card in latest.items()})
    totals = {row: sum(line.points for line in card.lines_for(x)) for row, card in cards.items()}
    return totals if len(totals) > 1 else {}


def _draw_scores(ax: Axes, scores: dict[int, float], result: Evaluation) -> None:
    along = plots.positions(ax, result.windows, list(scores))
    ax.plot(along, list(scores.values()), color="black", lw=1)
    plots.mark_drifts(ax, result.windows, result.spans)
    plots.finish(ax, "", "A usual\nrow's score")
    ax.legend([], []).remove()
    ax.tick_params(labelbottom=False)


def _draw_life(
    ax: Axes, lane: int, life: pd.DataFrame, windows: pd.DataFrame, colours: dict[Any, str]
) -> None:
    """Draw a line in the colour of each verdict, thin while the rule only counts, and its marks."""
    for step in life.to_dict("records"):
        start, end = plots.positions(ax, windows, [step["row"], step["until"]])
        colour = colours.get(step["verdict"], GREY)
        if step["event"] != "removed":
            thickness = 2.4 if step["decides"] else 0.6
            ax.plot([start, end], [lane, lane], color=colour, lw=thickness, solid_capstyle="butt")
        if marker := _MARKS.get(step["event"]):
            ax.plot(start, lane, marker, color="black", ms=2.5 if marker == "o" else 4, zorder=3)


def _add_key(ax: Axes, lives: list[pd.DataFrame], colours: dict[Any, str]) -> None:
    """Give the legend an entry for each verdict and each mark that is drawn."""
    verdicts = {verdict for life in lives for verdict in life["verdict"]}
    events = {event for life in lives for event in life["event"]}
    if "demoted" in events:
        ax.plot([], [], color=GREY, lw=0.6, label="demoted")
    for event in filter(events.__contains__, _MARKS):
        ax.plot([], [], _MARKS[event], color="black", ms=3.5, label=event)
    for verdict in filter(verdicts.__contains__, colours):
        ax.plot([], [], color=colours[verdict], lw=2.4, label=literal(format_value(verdict)))
    drawing.add_legend(ax)


def _label(ax: Axes, lane: int, life: pd.DataFrame, windows: pd.DataFrame) -> None:
    """Write a rule's last text above its line, and the reason for its end where that fits."""
    size = 6 if drawing.is_narrow(ax) else 7.5
    last, right = life.iloc[-1], ax.transAxes.transform((0.96, 0))[0]
    born, ended = plots.positions(ax, windows, [life["row"].iloc[0], last["row"]])
    look: dict[str, Any] = {"textcoords": "offset points", "size": size, "in_layout": False}
    look["bbox"] = {"facecolor": "white", "linewidth": 0, "pad": 0.2, "alpha": 0.8}
    words = _LONG_NUMBER.sub(lambda number: format_measure(float(number[0])), last["text"])
    letters = drawing.letters_across(ax, size) * 9 // 10  # Digits and AND are wide.
    words = literal(textwrap.shorten(words.removeprefix("IF "), letters, placeholder=" …"))
    text = ax.annotate(words, (born, lane), (0, 3.8), annotation_clip=False, **look)
    if text.get_window_extent().x1 > right:
        text.xy = ax.get_xlim()[1], lane
        text.set_horizontalalignment("right")
    if last["event"] == "removed":
        look |= {"va": "center", "style": "italic", "color": "#555"}
        reason = ax.annotate(literal(last["reason"]), (ended, lane), (4, -0.7), **look)
        reason.set_visible(reason.get_window_extent().x1 <= right)
