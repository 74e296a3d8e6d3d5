"""A map of a rule set's answers over two features, with the outlines of its rules.

The rule set itself answers for the middle of each cell of a grid, whose lines include every
threshold. So the map is right for any way of combining rules, and the outlines are exact.
"""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from streamrules import arguments, drawing
from streamrules.data.ranges import Range, is_range
from streamrules.data.values import FeatureName, Row, display_order, format_value
from streamrules.errors import InputError, unknown
from streamrules.jit.arrays import Floats
from streamrules.rules import scoring
from streamrules.rules.card.plots import short_labels
from streamrules.rules.combinations import FirstHit, Total
from streamrules.rules.population import ANY_OTHER
from streamrules.rules.rule import Gaussian, categories_in, thresholds_in

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

_STEPS, _CARD_STEPS = 80, 300  # A card answers a whole table at once, so it can afford more.
_MOST_CATEGORIES, _MOST_HELD = 12, 8
_EQUALS = "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"


class _MapAxis(NamedTuple):
    """One side of the grid: the edges of its cells, and the feature's value in each cell."""

    edges: Floats
    values: Sequence[Any]
    labels: Sequence[str] = ()  # Only categories have any.


def draw(
    rules: RuleSet,
    x: FeatureName,
    y: FeatureName,
    at: Row,
    limits: Mapping[FeatureName, Sequence[Any]],
    ax: Axes | None,
    width: float | None,
) -> Axes:
    """Draw the map that `RuleSet.plot` describes."""
    target, numeric = rules.recipe.target, (*rules.numeric, *rules.numeric_features())
    rules = replace(rules.without_recipe(), numeric=numeric)  # The grid holds finished features.
    x, y = _chosen_features(rules, x, y, at, limits)
    width = 5.0 if width is None else arguments.number("width", width, 2, 30)
    across, up = (_scale(rules, name, limits.get(name)) for name in (x, y))
    others = [name for name in rules.features() if name not in (x, y, *at)]
    held = {**at, **{name: usual_value(rules, name) for name in others}}
    grid = pd.MultiIndex.from_product([up.values, across.values]).to_frame(index=False)
    grid = pd.DataFrame({**held, y: grid[0], x: grid[1]})
    answers = scoring.predictions if isinstance(rules.combination, Total) else scoring.verdicts
    answered = answers(rules, grid)  # A bad value is refused here, before there is a figure.

    ax = ax or drawing.shown_axes((width, width + 0.1))
    size = 8 if drawing.is_narrow(ax) else 10
    if isinstance(answered, pd.Series):
        numbers = answered.to_numpy().reshape(len(up.values), -1)
        mesh = ax.pcolormesh(across.edges, up.edges, numbers, rasterized=True)
        bar = ax.figure.colorbar(mesh, ax=ax, format=lambda tick, _: drawing.in_full(tick))
        bar.set_label(drawing.literal(str(target or "Prediction")), size=size)
        bar.ax.tick_params(labelsize=size)
    else:
        _paint_classes(ax, rules, *answered, across, up)
    _outline_rules(ax, rules, grid, across, up)
    for axis, name, scale in ((ax.xaxis, x, across), (ax.yaxis, y, up)):
        axis.set_label_text("" if name is None else drawing.literal(format_value(name)), size=size)
        axis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5]), major_formatter=drawing.in_full)
        if scale.labels:
            axis.set_ticks(scale.edges[1:] - 0.5, scale.labels)
    ax.tick_params(labelsize=size - 1)
    if sum(map(len, across.labels)) > drawing.letters_across(ax, size) / 2:
        ax.tick_params("x", labelrotation=90)
    drawing.add_legend(ax, handle=0.9)
    guessed = [name for name in (x, y) if name not in (None, *limits) and not rules.spread(name)]
    _add_note(ax, held, guessed, size - 1.5)
    return ax


def _chosen_features(
    rules: RuleSet, x: FeatureName, y: FeatureName, at: Row, limits: Row
) -> tuple[FeatureName, FeatureName]:
    """Check the features that were named, and fill in those tested most. A lone one has no `y`."""
    if not (isinstance(at, Mapping) and isinstance(limits, Mapping)):
        raise InputError("at and limits must be dicts by feature, as in limits={'age': (18, 90)}")
    tests = Counter(name for rule in rules for name in rule.features)
    known = list(dict.fromkeys([*rules.features(), *rules.numeric]))
    if not known:
        raise InputError("there is no map to draw, since the rules use no feature yet")
    for name in (x, y, *at, *limits):
        if name is not None and name not in known:
            raise unknown("feature", name, known)
    if any(name is not None and (name in at or x == y) for name in (x, y)):
        raise InputError("x and y must be two different features, and not among those in at")
    free = [name for name in known if name not in (x, y, *at)]
    most_tested = sorted(free, key=lambda name: -tests[name])[: [x, y].count(None)]
    by_name = iter(sorted(most_tested, key=str))  # So the axes do not swap between snapshots.
    x, y = (next(by_name, None) if name is None else name for name in (x, y))
    return x, y


def _known_values(rules: RuleSet, feature: FeatureName) -> tuple[list[Any], list[float]]:
    """Return values of a feature, with weights: its population's, or else those the rules name."""
    if (spread := rules.spread(feature)) and spread.values:
        return list(spread.values), list(spread.shares)
    models = [m for rule in (*rules, rules.fallback) for m in rule.evidence if m.feature == feature]
    weights: Counter[Any] = Counter()
    for rule in rules:
        named = thresholds_in if feature in rules.numeric else categories_in
        weights.update(dict.fromkeys(named([rule], feature), rule.support or 1e-9))
    for model in models:
        if isinstance(model, Gaussian):
            weights.update(model.means)
        else:
            weights.update(dict(zip(model.categories, map(sum, model.likelihoods), strict=True)))
    return list(weights), list(weights.values())


def usual_value(rules: RuleSet, feature: FeatureName) -> Any:
    """Return the median of a feature's known numbers, or the commonest of its categories."""
    values, weights = _known_values(rules, feature)
    if not values or feature not in rules.numeric:
        return values[np.argmax(weights)] if values else None
    return float(f"{np.quantile(values, 0.5, weights=weights, method='inverted_cdf'):.4g}")


def _scale(rules: RuleSet, feature: FeatureName, limits: Sequence[Any] | None) -> _MapAxis:
    if feature is None:
        return _MapAxis(np.arange(2.0), [None], [""])
    values, weights = _known_values(rules, feature)
    ranges = {value: (Range(value).low, Range(value).high) for value in values if is_range(value)}
    if feature not in rules.numeric and not ranges:
        if limits is not None and np.ndim(limits) != 1:
            raise InputError(f"the limits of {feature!r} must be a list of categories")
        commonest = [values[i] for i in np.argsort(np.negative(weights))[:_MOST_CATEGORIES]]
        shown = list(limits or [commonest[i] for i in display_order(commonest)] or [None])
        labels = short_labels(list(map(_in_words, shown)))
        return _MapAxis(np.arange(len(shown) + 1.0), shown, labels)
    ends = sorted({end for pair in ranges.values() for end in pair if np.isfinite(end)})
    cuts = ends if ranges else thresholds_in(rules.rules, feature)
    if limits is None:
        known = ends if ranges else values
        if not known:
            raise InputError(f"the rules say nothing of {feature!r}; give its two ends in limits")
        margin = np.ptp(known) / 8 or abs(known[0]) / 2 or 1
        limits = min(known) - margin, max(known) + margin
        if rules.spread(feature) and not ranges:  # Long tails would squeeze all the rest.
            low, high = np.quantile(known, [0.02, 0.98], weights=weights, method="inverted_cdf")
            limits = (low, high) if low < high else limits
    is_pair = np.shape(limits) == (2,) and all(map(arguments.is_finite_number, limits))
    if not (is_pair and limits[0] < limits[1]):
        raise InputError(f"the limits of {feature!r} must be two rising numbers, not {limits!r}")
    steps = np.linspace(limits[0], limits[1], _CARD_STEPS if rules.score_names else _STEPS)
    edges = np.union1d(steps, np.clip(cuts, *limits))
    middles = ((edges[:-1] + edges[1:]) / 2).tolist()
    if ranges:
        holding = ([r for r, (low, high) in ranges.items() if low < n <= high] for n in middles)
        return _MapAxis(edges, [texts[0] if texts else ANY_OTHER for texts in holding])
    return _MapAxis(edges, middles)


def _in_words(value: Any) -> str:
    return "missing" if value is None else "other" if value == ANY_OTHER else format_value(value)


def _paint_classes(
    ax: Axes, rules: RuleSet, choices: NDArray[Any], shares: Floats, across: _MapAxis, up: _MapAxis
) -> None:
    """Colour each cell by its answer, the deeper the surer, and draw the border between answers."""
    labels = rules.costs.decisions if rules.costs else rules.classes
    if rules.costs:
        choices = rules.costs.decide_many(rules.classes, shares)
    order = display_order(labels)  # So a class has one colour in all snapshots.
    palette = to_rgba_array(drawing.COLOURS)[np.argsort(order) % len(drawing.COLOURS), :3]
    depth = np.interp(shares.max(axis=1), [1 / len(rules.classes), 1], [0.15, 0.7])
    colours = 1 - (1 - palette[choices]) * (0.5 if rules.costs else depth[:, None])
    ax.pcolormesh(across.edges, up.edges, colours.reshape(len(up.values), -1, 3), rasterized=True)
    for position in filter(set(choices).__contains__, order):
        label = drawing.literal(format_value(labels[position]))
        ax.fill([], [], color=palette[position], alpha=0.7, linewidth=0, label=label)
    _outline(ax, [choices], across, up, color="black", linewidth=1.1, zorder=3)


def _outline_rules(
    ax: Axes, rules: RuleSet, grid: pd.DataFrame, across: _MapAxis, up: _MapAxis
) -> None:
    """Outline where each rule applies, and hatch the cells that none covers."""
    columns = scoring.Columns.from_table(grid, rules)
    uncovered, regions = np.ones(len(grid), np.bool_), []
    for rule in rules:
        region = columns.covered(rule)
        if isinstance(rules.combination, FirstHit):  # An earlier rule hides a later one.
            region = region & uncovered
        if region.any():
            regions.append(region)
            uncovered &= ~region
    _outline(ax, regions, across, up, color="white", linewidth=0.7)
    ax.set(xlim=across.edges[[0, -1]], ylim=up.edges[[0, -1]])
    if uncovered.any() and not rules.score_names:
        # With each cell's value at both its edges, the contour follows the cells exactly.
        corners = uncovered.reshape(len(up.values), -1).repeat(2, axis=0).repeat(2, axis=1)
        places = [scale.edges.repeat(2)[1:-1] for scale in (across, up)]
        hatched = ax.contourf(*places, corners, [0.5, 1.5], colors="none", hatches=["////"])
        hatched.set(edgecolor="white", linewidth=0)
        ax.fill([], [], fc="#AAAAAA", ec="white", hatch="////", linewidth=0, label="no rule")


def _outline(
    ax: Axes, regions: Sequence[NDArray[Any]], across: _MapAxis, up: _MapAxis, **look: Any
) -> None:
    """Draw a line between each two neighbouring cells that differ in any of the regions."""
    xs, ys = across.edges, up.edges
    stacked = np.reshape(regions, (len(regions), len(up.values), len(across.values)))
    beside = np.diff(stacked, axis=2).any(axis=0)
    above = np.diff(stacked, axis=1).any(axis=0)
    lines = [[(xs[i + 1], ys[j]), (xs[i + 1], ys[j + 1])] for j, i in np.argwhere(beside)]
    lines += [[(xs[i], ys[j + 1]), (xs[i + 1], ys[j + 1])] for j, i in np.argwhere(above)]
    ax.add_collection(LineCollection(lines, capstyle="projecting", **look))


def _add_note(ax: Axes, held: Row, guessed: Sequence[FeatureName], size: float) -> None:
    """Say below the axes where the other features are held, and if limits had to be guessed."""
    values = [_EQUALS.join([format_value(name), _in_words(held[name])]) for name in held]
    if len(values) > _MOST_HELD:
        values[_MOST_HELD:] = [f"and {len(values) - _MOST_HELD} more at usual values"]
    sentences = [f"At {', '.join(values)}."] if values else []
    if guessed:
        sentences.append("Axis limits are from the rules.")
    note = drawing.literal(textwrap.fill(" ".join(sentences), drawing.letters_across(ax, size)))
    below: dict[str, Any] = {"xycoords": (ax.yaxis.label, ax.xaxis.label), "va": "top"}
    ax.annotate(note, (0, 0), (0, -3), textcoords="offset points", size=size, color="#555", **below)
